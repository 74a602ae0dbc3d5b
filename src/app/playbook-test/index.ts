import { mkdir, writeFile } from "node:fs/promises";
import { dirname, isAbsolute, join, normalize, resolve } from "node:path";
import { text } from "node:stream/consumers";
import { formatDuration } from "../../core/duration.js";
import { asKeywardError } from "../../core/errors.js";
import { type Json, type JsonObject, own } from "../../core/json.js";
import type { Log } from "../../core/log.js";
import { formatPath } from "../../core/problems.js";
import { makeTemporaryDirectory } from "../../core/processes.js";
import type { ExecutionResult } from "../../engine/drivers/engine-types.js";
import { removeTree } from "../../engine/tools/open-workspace.js";
import { type Keyward, createKeyward } from "../keyward.js";
import { CannedHttp, urlParts } from "./canned-http.js";
import { type Difference, differences, differencesInAnyOrder } from "./compare.js";
import { type UserSettings, testConfig } from "./config.js";
import type { CaseExpectations, TestCase, TestFile } from "./file.js";
import { UNLISTED, refusedConnections } from "./refusals.js";
import { Stubs } from "./stubs.js";

const MOST_OUTPUT_CHARACTERS = 4_000;

export interface TestOptions {
  /** The text of the playbook under test. */
  readonly playbook: string;
  readonly user: UserSettings;
  readonly log: Log;
  /** Cancels the case that runs. */
  readonly signal: AbortSignal;
}

export interface TestFailure {
  /** The line of the file that it is about. */
  readonly line: number;
  readonly message: string;
  readonly expected?: string;
  readonly actual?: string;
}

export interface TestResult {
  readonly file: string;
  readonly name: string;
  readonly passed: boolean;
  readonly duration_ms: number;
  readonly failures: readonly TestFailure[];
  /** The end of what its code printed, masked, if it failed. */
  readonly output?: string;
}

/** Normalized, since `..` after a link would read one directory's playbook and open another directory to its code. */
export function playbookFileOf({ file, playbook }: TestFile): string {
  return isAbsolute(playbook) ? normalize(playbook) : join(dirname(file), playbook);
}

/** Runs one case in a directory and a store of its own, and removes both. */
export async function runCase(file: TestFile, testCase: TestCase, options: TestOptions): Promise<TestResult> {
  const started = performance.now();
  const root = await makeTemporaryDirectory();
  const run = new CaseRun(file, testCase, options, await CannedHttp.start(testCase.http));
  const failures = await run.failuresIn(root).finally(() => removeTree(root));
  const passed = failures.length === 0;
  return {
    file: file.file,
    name: testCase.name,
    passed,
    duration_ms: Math.round(performance.now() - started),
    failures,
    ...(!passed && run.output !== "" && { output: run.output }),
  };
}

class CaseRun {
  output = "";
  readonly #stubs: Stubs;

  constructor(
    private readonly file: TestFile,
    private readonly testCase: TestCase,
    private readonly options: TestOptions,
    private readonly http: CannedHttp,
  ) {
    this.#stubs = new Stubs(testCase.stubs);
  }

  async failuresIn(root: string): Promise<TestFailure[]> {
    const { user, log } = this.options;
    let keyward: Keyward | undefined;
    try {
      const config = testConfig(this.file, user, join(root, "data"), this.testCase);
      keyward = await createKeyward(config, {
        log,
        tools: this.#stubs.tools,
        rewritePlaybook: (playbook) => this.#stubs.apply(playbook),
      });
      keyward.toolbox.hide(user.ownFiles);
      keyward.engine.subscribe({
        event: () => undefined,
        output: (_id, _step, _stream, chunk) =>
          (this.output = (this.output + String(chunk)).slice(-MOST_OUTPUT_CHARACTERS)),
      });
      const result = await this.#run(keyward, join(root, "files"));
      return [...(await this.#troubles(keyward, result)), ...(await this.#misses(keyward, result))];
    } catch (thrown) {
      const { message, hint } = asKeywardError(thrown);
      return [{ line: this.#lineOf([]), message: `The case could not run. ${message} ${hint}` }];
    } finally {
      await keyward?.close();
      this.http.close();
    }
  }

  async #run(keyward: Keyward, directory: string): Promise<ExecutionResult> {
    const { file, testCase, options } = this;
    const { payload, lenient, fixtures, files, timeout } = testCase;
    await mkdir(directory);
    for (const [name, content] of Object.entries(files)) {
      await mkdir(dirname(join(directory, name)), { recursive: true });
      await writeFile(join(directory, name), content);
    }
    const playbook = playbookFileOf(file);
    const id = await keyward.start({
      playbook: { content: options.playbook, file: playbook },
      payload,
      lenient,
      catalogDirectory: file.catalog === undefined ? undefined : resolve(dirname(file.file), file.catalog),
      fixtures: { entries: fixtures.entries, origins: { ...fixtures.origins, ...this.http.origins }, listedOnly: true },
      host: { directory, playbookDirectory: dirname(resolve(playbook)) },
    });
    const cancel = (reason: string): void => void keyward.engine.cancel(id, reason).catch(() => undefined);
    const interrupt = (): void => cancel("The test was interrupted.");
    const timer = setTimeout(
      cancel,
      timeout,
      `The case did not end within its \`timeout\` of ${formatDuration(timeout)}.`,
    );
    options.signal.addEventListener("abort", interrupt);
    if (options.signal.aborted) interrupt();
    return keyward.engine.result(id).finally(() => {
      clearTimeout(timer);
      options.signal.removeEventListener("abort", interrupt);
    });
  }

  /** What is wrong with the case itself. The playbook may have handled the error that it got, and so hidden it. */
  async #troubles(keyward: Keyward, { error }: ExecutionResult): Promise<TestFailure[]> {
    const { code, message } = this.testCase.expect.error ?? {};
    const expectsRefusal = (code ?? message) !== undefined && UNLISTED.test(error?.message ?? "");
    const messages = [
      ...this.#stubs.unknown().map(([name, hint]) => `The stub \`${name}\` names no step or task. ${hint}`),
      ...this.#stubs.unanswered,
      ...[...this.http.unanswered].map((request) => `No reply under \`http\` matches ${request}.`),
      ...(expectsRefusal ? [] : await refusedConnections(keyward)),
    ];
    return messages.map((message) => ({ line: this.#lineOf([]), message }));
  }

  async #misses({ engine }: Keyward, result: ExecutionResult): Promise<TestFailure[]> {
    const { expect } = this.testCase;
    const { status = expect.error ? "FAILED" : "COMPLETED", error, steps, outputs, requests, calls = {} } = expect;
    const id = result.execution_id;
    if (result.status !== status)
      return [this.#failure({ path: ["status"], expected: status, actual: endingOf(result) })];

    const { playbook } = await engine.executions.get(id);
    const files: [string, Json][] = [];
    for (const { name } of result.outputs ?? []) {
      const isExpected = Object.hasOwn(outputs ?? {}, name);
      files.push([name, isExpected ? await text((await engine.executions.output(id, name)).content) : null]);
    }
    const actual = {
      error: result.error,
      steps: Object.fromEntries(
        playbook.steps.map(({ name }) => [name, own(result.steps, name) ?? { status: "skipped" }]),
      ),
      outputs: Object.fromEntries(files),
    };
    const expected = Object.fromEntries(Object.entries({ error, steps, outputs }).filter(([, value]) => value));
    const found = [
      ...differences(expected as JsonObject, actual as unknown as JsonObject),
      ...(requests ? differencesInAnyOrder(requests.map(asRecorded), this.http.requests, ["requests"]) : []),
      ...Object.entries(calls).flatMap(([name, wanted]): Difference[] => {
        const made = own(this.#stubs.calls, name);
        if (made) return differencesInAnyOrder(wanted, made, ["calls", name]);
        return [{ path: ["calls", name], expected: "a name under `stubs`", actual: "no stub of that name" }];
      }),
    ];
    return found.map((difference) => this.#failure(difference));
  }

  #failure({ path, expected, actual }: Difference): TestFailure {
    return { line: this.#lineOf(["expect", ...path]), message: formatPath(path), expected, actual };
  }

  #lineOf(path: Difference["path"]): number {
    return this.file.place({ path: [...this.testCase.path, ...path], message: "", hint: "" }).line;
  }
}

function asRecorded(request: NonNullable<CaseExpectations["requests"]>[number]): JsonObject {
  if (typeof request.url !== "string") return request;
  const { url, query } = urlParts(request.url);
  return { ...request, url, query: { ...query, ...request.query } };
}

function endingOf({ status, error }: ExecutionResult): string {
  if (!error) return status;
  const where = error.step === undefined ? "" : ` in step \`${error.step}\``;
  return `${status}${where} [${error.code}]: ${error.message} ${error.hint ?? ""}`.trim();
}
