import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import * as z from "zod";
import type { GenerationAdapter } from "../../../src/engine/tools/generate/adapter.js";
import { generate } from "../../../src/engine/tools/generate/index.js";
import { generationSettings } from "../../../src/engine/tools/generate/settings.js";
import { startHttp } from "../../support/http.js";
import { scratch } from "../../support/scratch.js";
import { CANARY, toolContract } from "./contract.js";
import { credential, startTools } from "./harness.js";

const risks = { type: "array", items: { type: "string" } };
const stored = {
  type: "object",
  properties: { risks, at: { type: "string", format: "date-time" } },
  required: ["risks", "at"],
};
const strict = {
  $schema: "http://json-schema.org/draft-07/schema#",
  type: "object",
  properties: { risks },
  required: ["risks"],
  additionalProperties: false,
};
const FILES = {
  "stored.json": `\uFEFF${JSON.stringify(stored)}`,
  "strict.json": JSON.stringify(strict),
  "invalid.json": '{"type": "thing"}',
  "risks.mjs": `
    export const normalize = (value, { recordedAt, input }) => ({ ...value, at: input.at ?? recordedAt });
    export const check = ({ risks }) => (risks.length > 0 ? [] : [{ path: "/risks", message: "name at least one" }]);`,
  "empty.mjs": "export const other = 1;",
  "broken.mjs": "export const check = ;",
  "throwing.cjs": "exports.check = () => { throw new Error('No table.'); };",
};
const FAMILIES = {
  risks: { schema_ref: "risks/v1", schema: "stored.json", generation_schema: "strict.json", module: "risks.mjs" },
  loose: { schema_ref: "risks/v1", schema: "stored.json", module: "risks.mjs" },
  absent: { schema_ref: "risks/v1", schema: "absent.json" },
  invalid: { schema_ref: "risks/v1", schema: "invalid.json" },
  broken: { schema_ref: "risks/v1", schema: "stored.json", module: "broken.mjs" },
  empty: { schema_ref: "risks/v1", schema: "stored.json", module: "empty.mjs" },
  throwing: { schema_ref: "risks/v1", schema: "strict.json", module: "throwing.cjs" },
};

const fields = { family: "risks", schema_ref: "risks/v1", prompt: "List the risks." };
const holding = (token: string) => ({ model: credential("bearer", token) });
const saying = (content: unknown, finish_reason = "stop") => ({
  choices: [
    {
      finish_reason,
      message: { role: "assistant", content: typeof content === "string" ? content : JSON.stringify(content) },
    },
  ],
});
const GOOD = saying({ risks: ["flood"] });

/** A chat API that gives these replies in turn, and then good ones. Some prompts make it misbehave. */
async function startModel(replies: object[] = [], adapter?: GenerationAdapter) {
  let waiting = 0;
  const api = await startHttp((request, response) => {
    if (request.url !== "/v1/chat/completions") return response.writeHead(404).end();
    if (request.headers.authorization !== `Bearer ${CANARY}`) return response.writeHead(401).end();
    const prompt = JSON.parse(request.body).messages[1].content;
    if (prompt === "throttle") return response.writeHead(429).end();
    if (prompt === "garble") return response.end("<html>");
    if (prompt === "ramble") return saying("Certainly!");
    if (prompt === "hang") return (waiting++, response.on("close", () => waiting--));
    const reply = replies.shift() ?? GOOD;
    if ("error" in reply) response.statusCode = 400;
    return reply;
  });
  onTestFinished(api.stop);
  const directory = scratch(FILES);
  const models = { default: { base_url: `${api.url}/v1/`, model: "some-model", auth: "llm_key" } };
  const settings = generationSettings({ path: z.string().transform((file) => join(directory, file)) }).parse({
    models,
    families: FAMILIES,
  });
  const tool = generate(settings, adapter);
  return {
    tool,
    sent: () => api.requests.map(({ body }) => JSON.parse(body)),
    isRunning: () => waiting > 0,
    run: (changes = {}, input = {}) =>
      startTools({ extraTools: [tool] }).run(
        "generate",
        { ...fields, ...changes },
        { credentials: holding(CANARY), input },
      ),
  };
}

let current: Awaited<ReturnType<typeof startModel>>;

toolContract({
  kind: "generate",
  dials: true,
  bench: async () => ({ extraTools: [(current = await startModel()).tool] }),
  works: (secret) => ({ fields, credentials: holding(secret), data: { value: { risks: ["flood"] }, attempts: 1 } }),
  hangs: () => ({ fields: { ...fields, prompt: "hang" }, credentials: holding(CANARY), isRunning: current.isRunning }),
  failures() {
    const failing = (changes: object, error: any) => ({
      fields: { ...fields, ...changes },
      credentials: holding(CANARY),
      hard: true,
      error,
    });
    return [
      failing({ max_attempts: 11 }, { code: "CONFIG" }),
      failing({ prompt: "throttle" }, { kind: "rate_limit", code: "HTTP_429", retryable: true }),
      failing({ prompt: "garble" }, { kind: "parse", code: "BAD_REPLY" }),
      failing({ prompt: "ramble" }, { kind: "schema", code: "GENERATION_REJECTED", retryable: false }),
    ];
  },
});

test("asks for the stricter schema, and normalizes with the recorded time", async () => {
  const model = await startModel([saying('```json\n{"risks": ["fire"]}\n```')]);
  const { data } = await model.run({}, { site: "dock" });
  expect(data).toEqual({
    family: "risks",
    schema_ref: "risks/v1",
    attempts: 1,
    value: { risks: ["fire"], at: "2025-01-02T03:04:05.000Z" },
  });
  expect(model.sent()).toMatchObject([
    {
      model: "some-model",
      response_format: { type: "json_schema", json_schema: { name: "risks", schema: strict, strict: true } },
    },
  ]);
  expect(model.sent()[0].messages[1].content).toContain('{"site":"dock"}');
  expect(model.tool.impliedAuth!(fields)).toEqual({ model: "llm_key" });
});

test("without a generation schema it asks for the stored one, which `normalize` may complete", async () => {
  const model = await startModel();
  expect((await model.run({ family: "loose" })).data.attempts).toBe(1);
  expect(model.sent()[0].response_format.json_schema).toEqual({ name: "loose", schema: stored, strict: false });
});

test.each([
  ["the generation schema", saying({ risks: ["a"], extra: 1 }), '/: must NOT have additional properties ("extra")'],
  ["the family's check", saying({ risks: [] }), "/risks: name at least one"],
  ["a cut-off answer", saying({ risks: ["a"] }, "length"), "cut off"],
  ["a refusal", { choices: [{ message: { content: null, refusal: "Not that." } }] }, "The model refused: Not that."],
  [
    "the provider's validation",
    { error: { code: "json_validate_failed", message: "risks is missing" } },
    "/: risks is missing",
  ],
])("findings from %s are recorded, and guide the next attempt", async (_, reply, finding) => {
  const model = await startModel([reply]);
  const { data, events } = await model.run();
  expect(data).toMatchObject({ attempts: 2, value: { risks: ["flood"] } });
  expect(events).toMatchObject([
    { type: "generation.rejected", context: { attempt: 1, findings: [expect.stringContaining(finding)] } },
  ]);
  expect(model.sent()[1].messages.at(-1).content).toContain(finding);
});

test("the normalized value must satisfy the stored schema", async () => {
  const { error, data } = await (await startModel()).run({ max_attempts: 1 }, { at: "yesterday" });
  expect([error.details.findings, data]).toEqual([['/at: must match format "date-time"'], null]);
});

test("attempts and findings are bounded, and a malformed answer is never a result", async () => {
  const model = await startModel(Array(5).fill(saying({ risks: Array(50).fill(0) })));
  const { error, data, events } = await model.run();
  expect([error.code, error.details.findings.length, data]).toEqual(["GENERATION_REJECTED", 20, null]);
  expect([model.sent().length, events.length]).toEqual([3, 3]);
});

test.each([
  [{ family: "risk" }, "The family `risk` is not configured."],
  [{ family: "{{ chosen }}" }, "is not configured"],
  [{ schema_ref: "risks/v2" }, "has the schema `risks/v1`"],
  [{ model: "large" }, "The model `large` is not configured."],
  [{ family: "absent" }, "cannot be read (ENOENT)"],
  [{ family: "invalid" }, "is not valid"],
  [{ family: "broken" }, "cannot be loaded (SyntaxError)"],
  [{ family: "empty" }, "exports neither"],
])("%j fails validation, and asks no model", async (changes, message) => {
  const model = await startModel();
  expect(model.tool.check!({ ...fields, ...changes })).toMatchObject([{ message: expect.stringContaining(message) }]);
  expect((await model.run(changes)).error.code).toBe("CONFIG");
  expect(model.sent()).toEqual([]);
});

test("a module that throws ends the step, and uses no further attempt", async () => {
  const model = await startModel();
  const { error } = await model.run({ family: "throwing" });
  expect(error).toMatchObject({ code: "FAMILY_FAILED", message: expect.stringContaining("No table.") });
  expect(model.sent()).toHaveLength(1);
});

test("an adapter's findings count when its value is undefined", async () => {
  const model = await startModel([], async () => ({
    value: undefined,
    findings: [{ path: "/risks", message: "absent" }],
  }));
  expect((await model.run()).error.details.findings).toEqual(["/risks: absent"]);
});

test("a finding is kept whole up to 2,000 characters, and replaced past that", async () => {
  const findings = [1_997, 1_998].map((length) => ({ path: "/", message: "x".repeat(length) }));
  const model = await startModel([], async () => ({ value: undefined, findings }));
  expect((await model.run()).error.details.findings).toEqual([
    `/: ${"x".repeat(1_997)}`,
    "/: A finding was too long to keep.",
  ]);
});

test("a generation has up to 10 attempts, and keeps up to 20 findings", async () => {
  const outcomeOf = async (max_attempts: number, length: number) => {
    const findings = Array.from({ length }, (_, n) => ({ path: "/", message: String(n) }));
    const { error, events } = await (
      await startModel([], async () => ({ value: undefined, findings }))
    ).run({ max_attempts });
    return [events.length, error.details?.findings.length ?? error.code];
  };
  expect([await outcomeOf(10, 20), await outcomeOf(1, 21), await outcomeOf(11, 1)]).toEqual([
    [10, 20],
    [1, 20],
    [0, "CONFIG"],
  ]);
});

test("a host's own adapter is held to the same checks", async () => {
  const model = await startModel([], async ({ messages }) => ({
    value: { risks: messages.length > 2 ? ["theft"] : "none" },
  }));
  expect((await model.run()).data).toMatchObject({ attempts: 2, value: { risks: ["theft"] } });
  expect(model.sent()).toEqual([]);
});
