import { expect, test } from "vitest";
import { render } from "../../src/template/index.js";
import { gate, testEngine } from "../engine/support.js";
import { errorOf } from "../template/support.js";

const returning = (result: string) => `workflow: [{ step: start, tool: { kind: noop, result: "${result}" } }]`;
const aliases = Array.from({ length: 20 }, (_, n) => `l${n + 1}: &l${n + 1} [${`*l${n},`.repeat(9)}]`);
const nesting = "{% set n = namespace(x=1) %}{% for i in range(300) %}{% set n.x = [n.x] %}{% endfor %}{{ n.x }}";

test("bad input of each kind stops with its cause, while another execution is under way and then completes", async () => {
  const { open, opened } = gate();
  const world = await testEngine({ engine: { max_result_bytes: 10_000 }, probe: () => opened });
  const other = await world.start("workflow: [{ step: start, tool: { kind: probe } }]");
  await world.called(1);
  for (const [body, code, cause] of [
    [returning("{% for i in range(999) %}{% set s = 'x' * 10 ** 6 %}{% endfor %}"), "too_large", "10000000 steps"],
    [returning("{{ 'x' * 10001 }}"), "too_large", "larger than 10000 bytes"],
    [returning(nesting), "too_large", "nested more than 200"],
    [`workload: { l0: &l0 x, ${aliases.join(", ")} }\n${returning("")}`, "invalid_playbook", "aliases repeat"],
  ]) {
    const { error } = await world.run(body).catch((error) => ({ error }));
    expect(error).toMatchObject({ code, message: expect.stringContaining(cause) });
  }
  open();
  expect((await world.engine.result(other)).status).toBe("COMPLETED");
});

test("a tool call's events and its failure's message are cut at their limits", async () => {
  const { run, events } = await testEngine({
    probe: ({ emit }) => Array.from({ length: 1_001 }).forEach(() => emit("probe.note", {})),
  });
  const { steps } = await run(
    `workflow: [{ step: start, tool: { kind: probe, fail: hard, message: ${"x".repeat(9_000)} } }]`,
  );
  expect(steps.start.error?.message).toBe(`${"x".repeat(8_000)}…`);
  expect(events.filter(({ event_type }) => event_type === "probe.note")).toHaveLength(1_000);
});

test("only so many unknown names get a suggestion, and each is still an error", async () => {
  const { start } = await testEngine();
  const { problems } = await start(
    `workflow: [{ step: start, tool: { kind: noop }, next: [${"strat,".repeat(201)}] }]`,
  ).catch((error) => error);
  expect(problems.slice(199).map(({ hint }: any) => hint)).toEqual([
    "Did you mean `start`?",
    "Declare it under `workflow`.",
  ]);
});

test("a precision past its limit is refused", () => {
  expect(errorOf(() => render("{{ 1.5 | round(101) }}", {})).code).toBe("invalid_template");
});

test("large results are stored in parts and come back whole, but are not joined past the limit", async () => {
  const text = "é😀x".repeat(200_000);
  const first = await testEngine({ engine: { max_result_bytes: 1_500_000 }, probe: () => text });
  const one = await first.run("workflow: [{ step: start, tool: { kind: probe } }]");
  expect(one.steps.start.data === text).toBe(true);
  const [{ most }] = await first.store.database.query<any>("SELECT max(length(body)) AS most FROM execution_values");
  expect(most).toBeLessThan(600_000);

  const many = await first.run(`
workflow:
  - { step: start, loop: { in: "{{ 6 }}", iterator: n }, tool: { kind: probe }, next: end }
  - { step: end, tool: { kind: noop, result: "{{ start.results | length }}" } }`);
  expect(many.error).toMatchObject({ code: "too_large", step: "end" });
});
