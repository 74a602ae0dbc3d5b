import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { expect, test } from "vitest";
import { Secret } from "../../../src/core/secret.js";
import { EXECUTION_TABLES, pruneExecutions } from "../../../src/store/engine/prune.js";
import { type World, type WorldOptions, operator } from "../support.js";

export const shell = (command: string, outputs: string[] = [], rest = "") =>
  `outputs: ${JSON.stringify(outputs)}\nworkflow:\n  - { step: start, tool: { kind: shell, command: ${JSON.stringify(command)}${rest} } }`;

export const withKey = (entry = {}) => ({
  env: { KEY: "osprey-2291-basalt" },
  config: { keychain: [{ name: "key", value: { env: "KEY" }, ...entry }] },
});

export const outputOf = async ({ engine }: World, id: string, name: string) =>
  buffer((await engine.executions.output(id, name)).content);

export const pruneAll = ({ store }: World, signal?: AbortSignal) =>
  pruneExecutions(store, { before: new Date(Date.now() + 60_000).toISOString(), signal }, async () => {});

/** The tables that still hold something of an execution. */
export async function tracesOf({ store: { database } }: World, id: string) {
  const places = [
    ...Object.keys(EXECUTION_TABLES).map((table) => [table, "execution_id", id]),
    ["executions", "id", id],
    ["pruned_executions", "id", id],
    ["data_keys", "owner", `execution:${id}`],
  ];
  const found = [];
  for (const [table, column, value] of places)
    if ((await database.query(`SELECT 1 FROM ${table} WHERE ${column} = ?`, [value!])).length > 0) found.push(table);
  return found;
}

/** What every driver promises of files and of pruning. */
export function filesContract(open: (options?: WorldOptions) => Promise<World>) {
  test("keeps outputs masked, names what it discards, and prunes all of it", async () => {
    const world = await open();
    const command =
      "mkdir out; seq 400000 > out/big.txt; echo key={{ key }} > out/key.txt; : > empty.csv; echo x | tee notes";
    const secrets = { key: new Secret("heron-7731-quartz") };
    const result = await world.run(shell(command, ["out", "*.csv", "*.pdf"]), { secrets });
    const id = result.execution_id;
    const big = Array.from({ length: 400_000 }, (_, n) => `${n + 1}\n`).join("");
    expect(result).toMatchObject({
      status: "COMPLETED",
      outputs: [
        { name: "empty.csv", size: 0 },
        {
          name: "out/big.txt",
          size: big.length,
          masked: false,
          sha256: createHash("sha256").update(big).digest("hex"),
        },
        { name: "out/key.txt", masked: true },
      ],
    });
    expect(result.warnings?.map(({ message }) => message)).toEqual([
      "A secret was replaced by [secret] in 1 output: `out/key.txt`.",
      "1 file that the execution wrote was discarded: `notes`.",
      "The output `*.pdf` matches no file that the execution wrote.",
    ]);
    expect(String(await outputOf(world, id, "out/big.txt")) === big).toBe(true);
    expect(String(await outputOf(world, id, "out/key.txt"))).toBe("key=[secret]\n");
    await expect.poll(() => existsSync(join(world.directory, "work", id)), { timeout: 20_000 }).toBe(false);

    expect(await tracesOf(world, id)).toEqual(expect.arrayContaining(["execution_file_chunks", "execution_logs"]));
    expect(await pruneAll(world)).toBe(1);
    expect(await tracesOf(world, id)).toEqual([]);
  });

  test("an execution whose output cannot be kept fails", async () => {
    const { run, engine } = await open({ engine: { max_output_bytes: 10 } });
    const result = await run(shell("echo small > a.txt; echo too large for it > b.txt", ["*.txt"]));
    expect(result).toMatchObject({
      status: "FAILED",
      error: { code: "OUTPUT_NOT_KEPT", message: expect.stringMatching(/10 bytes: `b.txt`/) },
      outputs: [{ name: "a.txt" }],
    });
    const { events } = await engine.executions.events(result.execution_id, { limit: 2 });
    expect(events.map((event) => event.event_type)).toEqual(["playbook.failed", "step.exit"]);
  });

  test("a strict secret in a file is masked in a retry too, and on a cluster is not stored for it", async () => {
    const world = await open(withKey({ region: "eu-west-1", residency: "strict" }));
    const { execution_id: id, warnings } = await world.run(`
outputs: [a.txt]
workflow:
  - { step: start, tool: { kind: shell, auth: key, command: "echo $AUTH > a.txt" }, next: end }
  - { step: end, tool: { kind: http, url: "not a URL" } }`);
    expect(String(await outputOf(world, id, "a.txt"))).toBe("[secret]\n");
    const retry = await world.engine.result(await world.engine.retry({ id, retrier: operator }));
    if (world.engine.cluster) {
      expect([warnings?.at(-1)?.message, retry.outputs]).toEqual([
        "A retry will lack 1 discarded file: `a.txt`.",
        undefined,
      ]);
    } else expect(String(await outputOf(world, retry.execution_id, "a.txt"))).toBe("[secret]\n");
  });

  test("a retry has the files of the steps that had finished", async () => {
    let calls = 0;
    const world = await open({ probe: () => ({ ok: ++calls > 2 }) });
    const first = await world.run(`
outputs: [all.txt]
workflow:
  - { step: start, tool: { kind: shell, command: "mkdir -p a/empty; echo 'echo one' > a/run; chmod +x a/run" }, next: gate }
  - { step: gate, tool: { kind: probe, eval: [{ expr: "not output.data.ok", do: fail }] }, next: end }
  - { step: end, tool: { kind: shell, command: "{ a/run; ls a; } > all.txt" } }`);
    expect(first).toMatchObject({ status: "FAILED" });
    expect(first.outputs).toBeUndefined();
    const retry = async (id: string) => world.engine.result(await world.engine.retry({ id, retrier: operator }));
    const third = await retry((await retry(first.execution_id)).execution_id);
    expect(third.status).toBe("COMPLETED");
    expect(String(await outputOf(world, third.execution_id, "all.txt"))).toBe("one\nempty\nrun\n");
  });
}
