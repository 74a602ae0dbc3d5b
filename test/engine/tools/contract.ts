import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { formatDuration } from "../../../src/core/duration.js";
import { KeywardError } from "../../../src/core/errors.js";
import { type JsonObject, stringifyJson } from "../../../src/core/json.js";
import { UNWANTED } from "../../../src/engine/tools/deadline.js";
import { watchTimers } from "../../support/deadlines.js";
import { type Bench, type Extras, filesUnder, startTools } from "./harness.js";
import { commandLines } from "./processes.js";

/** The secret that a fixture's service accepts and its credentials hold. */
export const CANARY = "canary-7Qw9-plover-e41d";

export interface Example extends Pick<Extras, "credentials" | "input"> {
  fields: JsonObject;
}

type Later<T> = T | Promise<T>;

/** What the contract needs to know about one kind. Each function is called inside a test. */
export interface ToolFixture {
  kind: string;
  bench?(): Later<Bench>;
  /**
   * A call that succeeds. If the kind takes credentials, only when `secret` is the canary.
   * Absent only for a kind that needs something that the tests lack.
   */
  works?(secret: string): Later<Example & { data: object }>;
  /** A call that holds the canary and does not end by itself. Absent for a kind that never waits. */
  hangs?(): Later<Example & { isRunning(): Later<boolean> }>;
  /** Fields that give `hangs` a short deadline. */
  shortTimeout?: JsonObject;
  /** Calls that fail, each with the parts of its error that rules read. Absent for a kind that cannot fail. */
  failures?(): Later<(Example & { hard: boolean; error: { code: string; kind?: string; retryable?: boolean } })[]>;
  /** False for a kind that uses no credential. */
  authenticates?: boolean;
  /** keyward itself connects to a loopback service for `works`. */
  dials?: boolean;
}

const WAIT = { timeout: 30_000, interval: 50 };
/** A server that does not greet is given up before the call's own time is over. */
const CONNECT_WITHIN_MS = 15_000;
const SPELLINGS = [CANARY, ...(["hex", "base64url"] as const).map((form) => Buffer.from(CANARY).toString(form))];

/** The kind's default `timeout` as the manual gives it, in milliseconds. */
function documentedTimeout(kind: string) {
  const rows = readFileSync("docs/limits.md", "utf8").split("**Time of a tool call**")[1];
  const [, count, unit] = new RegExp(`\`${kind}\`[^|]*\\| (\\d+) (s|min|h) \\|`).exec(rows)!;
  return Number(count) * { s: 1_000, min: 60_000, h: 3_600_000 }[unit]!;
}

/** Makes a call whose large reply finds no room until its `timeout`, and any other deadlines, have passed. */
export async function afterWaitingForRoom(
  kind: string,
  fields: JsonObject,
  extras: Extras = {},
  otherDeadlines: number[] = [],
) {
  const { run, toolbox } = startTools();
  const free = toolbox.budget.holdUntilStored(2 ** 30);
  const reserve = vi.spyOn(toolbox.budget, "reserve");
  const timers = watchTimers();
  const running = run(kind, { ...fields, timeout: "50s" }, extras);
  await expect.poll(() => reserve.mock.results.some(({ value }) => value.waitedMs > 0), WAIT).toBe(true);
  // The clock moves too, so the wait is as long as the time that has passed.
  const now = performance.now.bind(performance);
  const clock = vi.spyOn(performance, "now").mockImplementation(() => now() + 50_000);
  onTestFinished(() => clock.mockRestore());
  for (const ms of [...otherDeadlines, 50_000]) expect(timers.fire(ms)).toBe(1);
  free();
  return running;
}

/** What every kind of tool promises. */
export function toolContract(fixture: ToolFixture) {
  async function start(settings = {}) {
    const bench = (await fixture.bench?.()) ?? {};
    const tools = startTools({ ...bench, settings: { ...bench.settings, ...settings } });
    const run = ({ fields, credentials, input = {} }: Example, extras: Extras = {}) =>
      tools.run(fixture.kind, fields, { credentials, input, ...extras });
    return { ...tools, run };
  }

  function expectNoCanary(outcome: any, workRoot: string) {
    const { error, events, printed } = outcome;
    const shown = [stringifyJson([error, events]), `${printed.stdout}${printed.stderr}`, ...filesUnder(workRoot)];
    for (const spelling of SPELLINGS) expect(shown.filter((text) => text.includes(spelling))).toEqual([]);
  }

  describe(`${fixture.kind} keeps the contract of a tool`, () => {
    const { works, failures } = fixture;
    if (failures) {
      test("each failure has its class, and quotes no secret", async () => {
        const { run, workRoot } = await start();
        for (const { hard, error, ...example } of await failures()) {
          const outcome = await run(example);
          expect(outcome).toMatchObject({ status: "error", hard, error });
          expect(outcome.error.message).not.toBe("");
          expectNoCanary(outcome, workRoot);
        }
      });
    }
    if (!works) return;

    test("a valid call passes the check, succeeds and leaves no secret behind", async () => {
      const { run, toolbox, workRoot } = await start();
      const example = await works(CANARY);
      expect(toolbox.kinds.get(fixture.kind)?.check?.(example.fields) ?? []).toEqual([]);
      const outcome = await run(example);
      expect(outcome.error).toBeUndefined();
      expect(outcome).toMatchObject({ status: "success", data: example.data });
      expectNoCanary(outcome, workRoot);
    });

    if (fixture.authenticates !== false) {
      test("a call has the credentials that it names, and none from the call before", async () => {
        const { run } = await start();
        expect((await run(await works(CANARY))).status).toBe("success");
        expect((await run(await works("another-secret-0000"))).status).toBe("error");
        expect((await run({ ...(await works(CANARY)), credentials: {} })).status).toBe("error");
      });
    }

    if (fixture.dials) {
      test("a destination that is not admitted is refused", async () => {
        const { run } = await start();
        const admit = () => Promise.reject(new KeywardError("destination_forbidden", "Not there."));
        expect((await run(await works(CANARY), { admit })).error?.code).toBe("destination_forbidden");
      });

      test("a denied address is not dialled", async () => {
        const { run } = await start({ network: { deny: ["127.0.0.0/8", "::1"] } });
        expect((await run(await works(CANARY))).error?.code).toBe("destination_forbidden");
      });
    }

    const { hangs, shortTimeout = { timeout: "500ms" } } = fixture;
    if (!hangs) return;

    test("cancellation stops the work, and no process had the secret as an argument", async () => {
      const { run } = await start();
      const example = await hangs();
      const controller = new AbortController();
      const running = run(example, { signal: controller.signal }).catch((error) => error);
      await expect.poll(example.isRunning, WAIT).toBe(true);
      expect(commandLines().filter((line) => line.includes(CANARY))).toEqual([]);
      controller.abort(UNWANTED);
      expect(await running).toBe(controller.signal.reason);
      await expect.poll(example.isRunning, WAIT).toBe(false);
      expect((await run(await works(CANARY))).status).toBe("success");
    });

    test("a time-out stops the work, and may be retried", async () => {
      const { run, workRoot } = await start();
      const example = await hangs();
      const outcome = await run({ ...example, fields: { ...example.fields, ...shortTimeout } });
      expect(outcome).toMatchObject({ status: "error", hard: true, error: { kind: "timeout", retryable: true } });
      await expect.poll(example.isRunning, WAIT).toBe(false);
      expectNoCanary(outcome, workRoot);
    });

    test("without a `timeout`, the documented one stops the work, and no shorter one", async () => {
      const { run } = await start();
      const example = await hangs();
      const ms = documentedTimeout(fixture.kind);
      const timers = watchTimers();
      const running = run(example);
      await expect.poll(example.isRunning, WAIT).toBe(true);
      if (timers.fire(CONNECT_WITHIN_MS + 1, ms - 1) > 0) await sleep(50);
      expect(timers.fire(ms)).toBeGreaterThan(0);
      expect((await running).error).toMatchObject({
        kind: "timeout",
        message: expect.stringContaining(`within ${formatDuration(ms)}`),
      });
      await expect.poll(example.isRunning, WAIT).toBe(false);
    });
  });
}
