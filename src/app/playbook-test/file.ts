import { METHODS, validateHeaderName, validateHeaderValue } from "node:http";
import * as z from "zod";
import { type Json, type JsonObject, isObject } from "../../core/json.js";
import { isPlainPath } from "../../core/path-globs.js";
import type { Path } from "../../core/problems.js";
import { complain, duration } from "../../core/settings.js";
import { type Checked, checkShape } from "../../core/shape.js";
import { type YamlSource, parseYamlAs } from "../../core/yaml.js";
import { FAILURE_KINDS } from "../../engine/playbook/failure-kinds.js";
import { fixturesSchema } from "../../engine/task/fixtures.js";

const MAX_FILE_MIB = 8;
const LONGEST_CASE_MS = 86_400_000;

const json = z.unknown() as z.ZodType<Json>;
const mapping = z.record(z.string(), json) as z.ZodType<JsonObject>;
const text = z.union([z.string(), z.number(), z.boolean()]).transform(String);
const anyCase = <const T extends string>(words: readonly [T, ...T[]]): z.ZodType<T> =>
  z.preprocess(
    (given) => words.find((word) => typeof given === "string" && word.toLowerCase() === given.toLowerCase()) ?? given,
    z.enum(words),
  );

const method = z
  .string()
  .toUpperCase()
  .refine((name) => METHODS.includes(name), "must be an HTTP method, such as GET");

const request = z.strictObject({
  method: method.optional(),
  url: json.optional(),
  query: z.record(z.string(), z.union([text, z.array(text), mapping])).optional(),
  headers: z
    .record(z.string(), z.union([text, mapping]))
    .transform((headers) =>
      Object.fromEntries(Object.entries(headers).map(([name, value]) => [name.toLowerCase(), value])),
    )
    .optional(),
  json: json.optional(),
  form: z.record(z.string(), z.union([text, z.array(text), mapping])).optional(),
  body: json.optional(),
});

const reply = z
  .strictObject({
    url: z.string().refine((url) => /^https?:$/.test(URL.parse(url)?.protocol ?? ""), {
      error: "must be an http or https URL",
      params: { hint: "Write it whole, as the playbook calls it: https://api.example.com/orders?page=1." },
    }),
    method: method.optional(),
    when: request.omit({ method: true, url: true }).optional(),
    times: z.int().min(1).optional(),
    status: z
      .preprocess((given) => (typeof given === "string" ? Number(given) : given), z.int().min(200).max(599))
      .default(200),
    headers: z.record(z.string(), text).refine(areHeaders, "must be valid HTTP headers").default({}),
    json: json.optional(),
    body: z.string().optional(),
  })
  .refine((given) => given.json === undefined || given.body === undefined, "must have `json` or `body`, and not both");

const stubReply = z.strictObject({
  when: mapping.optional(),
  times: z.int().min(1).optional(),
  result: json.optional(),
  error: z
    .strictObject({
      message: z.string(),
      code: text.default("STUB"),
      kind: z.enum(FAILURE_KINDS).default("unknown"),
      hard: z.boolean().default(false),
    })
    .optional(),
});

const expectedError = z.strictObject({
  code: text.optional(),
  kind: z.string().optional(),
  message: z
    .string()
    .transform((contains) => ({ contains }))
    .optional(),
});

const expectations = z.strictObject({
  status: anyCase(["COMPLETED", "FAILED"]).optional(),
  error: expectedError.extend({ step: z.string().optional() }).optional(),
  steps: z
    .record(
      z.string(),
      z.strictObject({
        status: anyCase(["success", "error", "skipped"]).optional(),
        data: json.optional(),
        error: expectedError.optional(),
      }),
    )
    .optional(),
  requests: z.array(request).optional(),
  calls: z.record(z.string(), z.array(mapping)).optional(),
  outputs: z.record(z.string(), z.union([z.string(), z.strictObject({ contains: z.string() })])).optional(),
});

/** At the top of the file they hold for every case, under the case's own. */
const inputs = {
  payload: mapping.optional(),
  fixtures: fixturesSchema.optional(),
  files: z.record(z.string().refine(isPlainPath, "must be a relative path with no `..`"), z.string()).optional(),
  http: z.array(reply).optional(),
  stubs: z.record(z.string(), z.union([stubReply.transform((one) => [one]), z.array(stubReply).min(1)])).optional(),
  lenient: z.boolean().optional(),
  timeout: duration.refine((ms) => ms > 0 && ms <= LONGEST_CASE_MS, "must be between 1ms and 1d").optional(),
};

const testCase = z.strictObject({ name: text.pipe(z.string().min(1)), ...inputs, expect: expectations.prefault({}) });

const settings = z.strictObject({
  region: json.optional(),
  providers: json.optional(),
  keychain: json.optional(),
  rules: json.optional(),
  generation: mappingWithOnly(/^models$/).optional(),
  engine: mappingWithOnly(/^(errors|max_\w+|tool_limits)$/).optional(),
});

const testFile = z.strictObject({
  playbook: z.string().min(1),
  catalog: z.string().min(1).optional(),
  config: settings.optional(),
  ...inputs,
  cases: z.array(testCase).min(1),
});

export type CannedReply = z.output<typeof reply>;
export type StubReply = z.output<typeof stubReply>;
export type CaseExpectations = z.output<typeof expectations>;

/** A case with the file's shared inputs laid under its own. */
export interface TestCase extends Required<z.output<typeof testCase>> {
  /** Its place in the file. */
  readonly path: Path;
}

export interface TestFile extends Pick<z.output<typeof testFile>, "playbook" | "catalog" | "config"> {
  readonly file: string;
  readonly cases: readonly TestCase[];
  readonly place: YamlSource["place"];
}

/** Throws a `ProblemsError` with every mistake in it. */
export function readTestFile(content: string, file: string): TestFile {
  const { value: shared, place } = parseYamlAs(content, file, checkTestFile, MAX_FILE_MIB);
  const cases = shared.cases.map((own, index): TestCase => ({
    ...own,
    path: ["cases", index],
    payload: { ...shared.payload, ...own.payload },
    fixtures: {
      entries: { ...shared.fixtures?.entries, ...own.fixtures?.entries },
      origins: { ...shared.fixtures?.origins, ...own.fixtures?.origins },
    },
    files: { ...shared.files, ...own.files },
    http: [...mostSpecificFirst(own.http), ...mostSpecificFirst(shared.http)],
    stubs: { ...shared.stubs, ...own.stubs },
    lenient: own.lenient ?? shared.lenient ?? false,
    timeout: own.timeout ?? shared.timeout ?? 60_000,
  }));
  return { file, playbook: shared.playbook, catalog: shared.catalog, config: shared.config, cases, place };
}

function checkTestFile(value: Json): Checked<z.output<typeof testFile>> {
  if (!isObject(value) || !("workflow" in value)) return checkShape(testFile, value ?? {});
  const hint = "Write a file with `playbook`, which names this one, and `cases`.";
  return { findings: [{ path: [], message: "This is a playbook, and not a file of test cases.", hint }] };
}

/** The other keys could run a program or open a file outside the sandbox, and the file's author may be anybody. */
function mappingWithOnly(allowed: RegExp): z.ZodType<JsonObject> {
  return mapping.superRefine((given, context) => {
    for (const key of Object.keys(given).filter((each) => !allowed.test(each))) {
      complain(context, [key], "is not for a test file to set", "Remove it, or move it to your own configuration.");
    }
  });
}

/** So that `/orders` does not answer for `/orders?page=2` merely because it is written first. */
function mostSpecificFirst(replies: readonly CannedReply[] = []): CannedReply[] {
  const conditions = ({ url, when }: CannedReply): number =>
    new URL(url).searchParams.size + Object.keys(when ?? {}).length;
  return replies.toSorted((a, b) => conditions(b) - conditions(a));
}

function areHeaders(headers: Readonly<Record<string, string>>): boolean {
  try {
    for (const [name, value] of Object.entries(headers)) {
      validateHeaderName(name);
      validateHeaderValue(name, value);
    }
    return true;
  } catch {
    return false;
  }
}
