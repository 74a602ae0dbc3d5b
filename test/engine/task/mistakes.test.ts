import { describe, expect, test } from "vitest";
import { stringifyJson } from "../../../src/core/json.js";
import { renderWorkload } from "../../../src/engine/task/begin.js";
import { GapPaths } from "../../../src/engine/task/gap-paths.js";
import { startHttp } from "../../support/http.js";
import { type World, testEngine } from "../support.js";

/** The step `use` runs after `start`, whose result is `{prefix: "a", rows: [{id: 1}], empty: null}`. */
const after = (tool: string, start = "", step = "") => `
workload: { tenant: acme }
workflow:
  - { step: start, tool: { kind: noop, result: { prefix: a, rows: [{ id: 1 }], empty: null } }, next: use, ${start} }
  - { step: use, tool: { kind: probe, ${tool} }, ${step} }`;

const warnings = ({ events }: World) =>
  events.filter(({ event_type }) => event_type === "warning").map(({ result }) => result.context.message);

describe("an undefined name", () => {
  test.each([
    [`query: "DELETE FROM t WHERE id LIKE '{{ start.prefx }}%'"`, "", "`start.prefix`"],
    [`command: ["ls", "rm -r /data/{{ tenatn }}"]`, "", "`tenant`"],
    [`code: "{{ ctx.tenatn | upper }}"`, "", "`ctx.tenant`"],
    [`url: "https://h/{{ strat.prefix ~ '' }}"`, "", "`start`"],
    [`url: "{{ nothing_like_it }}"`, "", "Check the name"],
    [`source: { query: "{% for row in start.row %}x{% endfor %}" }`, "", "`start.rows`"],
    [`query: "IN ({{ start.rows | map(attribute='idd') | join(',') }})"`, "", "`default`"],
    [`query: "{{ start.prefx | upper | default('z') }}"`, "", "`start.prefix`"],
    [`query: "{% set p = start.prefx %}{{ p }}"`, "", "`default`"],
    [`query: "{{ false or start.prefx }}"`, "", "`start.prefix`"],
    [`params: { id: "{{ start.prefx }}" }`, "", "`start.prefix`"],
    [`params: ["{{ nothing_like_it }}"]`, "", "Check the name"],
    [`env: { DIR: "{{ nothing_like_it }}" }`, "", "Check the name"],
    [`json: { p: "{{ start.prefx }}" }`, "", "`start.prefix`"],
    [`headers: { X-Tenant: "{{ tenatn }}" }`, "", "`tenant`"],
    [`query: "{{ start.rows | rejectattr('idd') | length }}"`, "", "Did you mean `id`?"],
    [`query: "IN ({{ start.rows | join(',', attribute='key') }})"`, "", "Check the name"],
    [`json: "{{ start.rows | unique(attribute='ids') }}"`, "", "Did you mean `id`?"],
    [`destination: "gs://b/{{ nothing_like_it }}/f"`, "", "Check the name"],
    [`query: "LIKE '{{ p }}%'", input: { p: "{{ start.other }}" }`, "", "where `p` is set"],
    [`query: "LIKE '{{ ctx.p }}%'"`, `set: { p: "{{ output.other }}" }`, "where `p` is set"],
    [`query: "WHERE {{ w }}"`, `set: { w: "id LIKE '{{ output.other }}%'" }`, "where `w` is set"],
    [`query: "LIKE '{{ p }}%'"`, "set: { p: null }", "Give it a value"],
    [`query: "LIKE '{{ start.empty }}%'"`, "", "Give it a value"],
    [`query: "LIKE '{{ start.empty | replace('_', '') }}%'"`, "", "Give it a value"],
    [`url: "{{ 'https://h/users/' ~ start.empty }}"`, "", "Give it a value"],
    [`path: "/data/{{ start.empty }}"`, "", "Give it a value"],
    [`query: "LIKE '{{ workload.get('tenatn') }}%'"`, "", "`workload.tenant`"],
    [`query: "{% if workload.get('tenatn') %}WHERE tenant = 1{% endif %}"`, "", "`workload.tenant`"],
    [`query: "LIKE '{{ start.get('prefx') }}%'"`, "", "`start.prefix`"],
    [`query: "LIKE '{{ start | get('other') | lower }}%'"`, "", "Give it a value"],
    [`query: "LIKE '{{ start.get('empty', 'z') ~ '%' }}'"`, "", "Give it a value"],
    [`query: "LIKE '{{ start.other or start.empty }}%'"`, "", "Give it a value"],
    [`query: "LIKE '{{ start.empty if tenant else 'z' }}%'"`, "", "Give it a value"],
    [`query: "LIKE '{{ start.other | default(start.empty) }}%'"`, "", "Give it a value"],
    [`query: "LIKE '{{ start.empty | upper | default('z') }}%'"`, "", "Give it a value"],
    [`query: "LIKE '{{ [start.empty] | max }}%'"`, "", "Give it a value"],
    [`query: "LIKE '{{ start.empty | split('/') | last }}%'"`, "", "Give it a value"],
    [`query: "LIKE '{{ '%s%%' | format(start.empty) }}'"`, "", "Give it a `default`"],
    [`query: "LIKE '{{ '%(empty)s%%' % start }}'"`, "", "Give it a `default`"],
    [`query: "LIKE '{{ '{}%'.format(start.get('other')) }}'"`, "", "Give it a `default`"],
    [`query: "LIKE '{{ 'X%' | replace('X', start.empty) }}'"`, "", "Give it a `default`"],
    [`command: "rm -r {{ ['/data', start.empty] | join('/') }}"`, "", "`reject('none')`"],
    [`command: "rm -r {{ '/'.join(['/data', start.empty]) }}"`, "", "`reject('none')`"],
    [`command: "rm -r {{ ['/data', start.empty] | map('string') | join('/') }}"`, "", "`reject('none')`"],
    [`url: "https://h/?{{ {'id': start.empty} | urlencode }}"`, "", "Give it a `default`"],
    [`query: "LIKE '{{ (start.empty ~ '%') or 'z' }}'"`, "", "Give it a value"],
    [`query: "{% set c = [] %}{% set _ = c.append(start.empty ~ '%') %}{{ c | join }}"`, "", "Give it a value"],
    [`query: "{% set p = start.empty ~ '%' %}LIKE '{{ p }}'"`, "", "Give it a value"],
    [`query: "LIKE '{{ p }}'", input: { p: "{{ start.empty }}%" }`, "", "Where the text is made"],
    [`query: "LIKE '{{ input.f.p }}'", input: { f: { p: "{{ start.other }}%" } }`, "", "Where the text is made"],
    [`params: ["{{ ctx.get('p') }}"]`, `set: { p: "{{ output.empty }}%" }`, "Where the text is made"],
    [`query: "LIKE '{{ p or 'z' }}'"`, `set: { p: "{{ output.get('other') }}%" }`, "Where the text is made"],
    [`query: "LIKE '{{ f.p[0] }}'"`, `set: { f: { p: ["{{ output.empty }}%"] } }`, "Where the text is made"],
    [`params: "{{ list }}"`, `set: { list: [a, "{{ output.empty }}%"] }`, "Where the text is made"],
    [`query: "LIKE '{{ f.p }}'"`, `set: { f: "{{ {'p': output.empty ~ '%'} }}" }`, "Where the text is made"],
    [`path: "{{ q }}", input: { q: "{{ vars.p }}/" }`, `vars: { p: "/{{ output.empty }}" }`, "Where the text is made"],
    [`query: "DELETE FROM t {% if start.rows.length %}WHERE id = 1{% endif %}"`, "", "`start.rows | length`"],
    [`input: { p: "{{ start.prefx }}" }`, "", "`start.prefix`"],
    [`query: "DELETE FROM t {% if start.prfix %}WHERE id = 1{% endif %}"`, "", "`start.prefix`"],
    [`query: "{% if ctx.row_cnt %}1{% endif %}"`, "set: { row_count: 1 }", "`ctx.row_count`"],
    [`query: "DELETE FROM t {% if tenatn %}WHERE tenant = 1{% endif %}"`, "", "`tenant`"],
    ["", `set: { kept: "{{ output.rows | rejectattr('idd') }}" }`, "Did you mean `id`?"],
    ["", `loop: { in: "{{ [{'is_test': true}] | rejectattr('test') }}", iterator: n }`, "Did you mean `is_test`?"],
  ])("stops the call before it runs: %s", async (tool, start, hint) => {
    const { run, calls } = await testEngine();
    const { status, error } = await run(after(tool, start));
    expect([status, error?.code, calls.length]).toEqual(["FAILED", "invalid_template", 0]);
    expect(error?.hint).toContain(hint);
    expect((await run(after(tool, start), { lenient: true })).status).toBe("COMPLETED");
  });

  test("is allowed under `default`, in a test and as a part of a body that is left out", async () => {
    const world = await testEngine();
    const query = `{{ a | default('1') }}{{ a.b | first | default('2') }}{{ a or '3' }}{{ '!' if a }}{% if a is defined %}{{ a }}{% endif %}{{ start.empty | default('') }}{{ '!' if start.empty | lower }}{{ start.rows | selectattr('late') | join }}`;
    await world.run(
      after(`query: "${query}", params: { cursor: "{{ iter.cursor | default(none) }}" }, json: { b: "{{ b }}" }`),
    );
    expect(world.calls[0]?.fields).toEqual({ query: "123", params: { cursor: null }, json: { b: null } });
    expect(warnings(world)).toEqual(["Step `use`: `b` is undefined. If it may be absent, give it a `default`."]);
  });

  test.each([
    ["{{ start.get('other', '') }}{{ start.get('empty', '') }}{{ start.get('prefx') | default('z') }}", "z"],
    ["{{ start.get('other') or 'z' }}{{ start.empty and 'y' }}{{ 'y' if start.empty else none }}", "z"],
    ["{{ start.other | default(none) }}{{ start.other | lower | default('') }}{{ start.empty | trim | int }}", "0"],
    ["{% set ids = [] %}{{ ids.append(1) }}{{ ids | join }}", "1"],
    ["{{ [start.empty, 'a'] | map('trim') | select | join }}{{ [start.empty] | map('default', 'z') | join }}", "az"],
    ["{{ '%(prefix)s' % start }}{{ start.prefix | default('z' ~ start.empty) }}{{ start.empty | tojson }}", "aanull"],
    ["{% set p = start.get('other') | trim %}{% if p %}{{ p }}{% else %}z{% endif %}", "z"],
    ["{{ f.whole }}{{ blank | default('z', true) }}{{ '!' if blank }}", "az"],
  ])("is no fault where the template allows for it or for a null: %s", async (query, sent) => {
    const world = await testEngine();
    const set = `set: { f: { whole: a, gap: "{{ output.empty }}%" }, blank: "{{ output.empty | trim }}" }`;
    await world.run(after(`query: "${query}", json: { note: "{{ f.gap }}" }`, set));
    expect([world.calls[0]?.fields, warnings(world)]).toEqual([{ query: sent, json: { note: "%" } }, []]);
  });

  test.each([
    ["{{ like }}", ""],
    ["{{ workload.longer.text }}", ""],
    ["{{ vars.like }}", ""],
    ["{{ item }}", `loop: { in: ["{{ prefix }}%"], iterator: item }`],
    ["{{ item }}", `loop: { in: "{{ workload.list }}", iterator: item }`],
    ["{{ item }}", `loop: { in: "{{ [prefix ~ '%'] }}", iterator: item }`],
    ["{{ item.value }}", `loop: { in: "{{ longer }}", iterator: item }`],
    ["{{ copy.list[0] }}", ""],
    ["{{ list[-1] }}", ""],
    ["{{ list | first }}", ""],
    ["{{ '%(text)s' % longer }}", ""],
    ["{{ longer['te' ~ 'xt'] }}", ""],
    ["{% for text in list %}{{ text }}{% endfor %}", ""],
    ["{% set l = longer %}{{ l.text }}", ""],
  ])("or a null that left a gap in a default or a loop's item stops the call: %s", async (pattern, loop) => {
    const { run, calls } = await testEngine();
    const flow = `
workload:
  { prefix: null, like: "{{ prefix }}%", longer: { text: "{{ like }}" }, list: ["{{ like }}"], copy: "{{ workload }}" }
vars: { like: "{{ workload.prefix }}%" }
workflow: [{ step: start, tool: { kind: probe, query: "LIKE '${pattern}'" }, ${loop} }]`;
    expect([(await run(flow)).error?.message, calls]).toEqual([expect.stringContaining("printed as nothing"), []]);
    await run(flow, { payload: { prefix: "a" } });
    expect(calls[0]?.fields.query).toBe("LIKE 'a%'");
  });

  const GAP = `"{{ output.empty }}%"`;
  const MIXED = `set: { l: [${GAP}, "b%"], m: { p: ${GAP}, t: tbl }, k: t, w: "%", text: "x{{ output.empty }}",
    rows: [{ label: "users{{ output.empty }}", table: users, note: "{{ output.empty | trim }}", suffix: "" }] }`;
  test.each([
    `query: "{{ l | join(',') }}"`,
    `query: "{{ ','.join(l) }}"`,
    `query: "{{ m.values() | join }}"`,
    `query: "{{ rows | join(',', attribute='label') }}"`,
    `query: "{{ rows | map(attribute='label') | map('upper') | first }}"`,
    `query: "{{ (l + ['c'])[0] }}"`,
    `query: "{{ l[-2] or 'z' }}"`,
    `query: "{{ m | get('p') }}"`,
    `query: "{% for key, value in m.items() %}{{ value }}{% endfor %}"`,
    `query: "{% for row in rows | sort(attribute='table') %}{{ row.label }}{% endfor %}"`,
    `query: "{% for name in ['m'] %}{{ ctx[name].p }}{% endfor %}"`,
    `query: "{% set a, b = l %}{{ a }}"`,
    `url: "https://h/?{{ m | urlencode }}"`,
    `target: "{{ {'query': text} }}"`,
    `query: "{{ p }}", input: "{{ m }}"`,
    `params: "{{ input }}", input: { a: "{{ start.empty }}%" }`,
    `params: "{{ {'like': [text]} }}"`,
  ])("or a null stops the call when its text is an item: %s", async (tool) => {
    const { run, calls } = await testEngine();
    const { error } = await run(after(tool, MIXED));
    expect([error?.message, calls]).toEqual([expect.stringContaining("printed as nothing"), []]);
  });

  test.each([
    ["{{ m[k] }} {{ m.get(k) }} {{ l[-1] }} {{ l[l | length - 1] }} {{ l | last }}", "tbl tbl b% b% b%"],
    ["{{ l | length }} {{ l[1:] | join }} {{ w }} {{ '%' }}", "2 b% % %"],
    ["{{ row.table }}{{ row.get('other', '') }}{{ row.suffix | upper }}", "users"],
    ["{% for r in rows %}{% set t = r.table %}{{ t | replace('-', '') }}{{ r.suffix }}{% endfor %}", "users"],
    ["{{ rows | map(attribute='table') | join }} {{ rows | join(',', 'table') }}", "users users"],
    ["{% for r in rows %}{{ 's.{}'.format(r.table) }} {{ ['s', r.table] | join('.') }}{% endfor %}", "s.users s.users"],
    ["{% for key in m %}{{ key }}{% endfor %}{{ '!' if l }}{{ '!' if '%' in l }}", "pt!!"],
  ])("or a null spoils no other item: %s", async (query, sent) => {
    const { run, calls } = await testEngine();
    await run(after(`query: "${query}"`, MIXED, `loop: { in: "{{ rows }}", iterator: row }`));
    expect(calls[0]?.fields.query).toBe(sent);
  });

  const many = (count: number, item: (n: number) => string) => Array.from({ length: count }, (_, n) => item(n)).join();
  test.each([
    ["a list", `[${many(100, () => `{ like: "{{ output.empty }}%", table: t }`)}]`, "f[99].like"],
    ["a mapping", `{ ${many(200, (n) => `k${n}: ${GAP}`)} }`, "f.k199"],
  ])("or a null is remembered in the last of many texts in %s", async (_, value, last) => {
    const { run, calls } = await testEngine();
    const { error } = await run(after(`query: "LIKE '{{ ${last} }}'"`, `set: { f: ${value} }`));
    expect([error?.message, calls]).toEqual([expect.stringContaining("printed as nothing"), []]);
  });

  test.each([1, 100])("or a null spoils no other text in a list of %i", async (count) => {
    const { run, calls } = await testEngine();
    const set = `set: { f: [${many(count, () => `{ note: "{{ output.empty }}!", table: t }`)}] }`;
    const tables = "{{ row.table }}{% for r in f[:1] %}{{ r.table }}{% endfor %}{{ f[:1] | join(attribute='table') }}";
    await run(after(`query: "${tables}", json: "{{ row }}"`, set, `loop: { in: "{{ f[-1:] }}", iterator: row }`));
    expect(calls.map(({ fields }) => fields)).toEqual([{ query: "ttt", json: { note: "!", table: "t" } }]);
  });

  test.each(["start.rows.id", "start.id"])("gets a warning in a guard that leaves out the row: %s", async (path) => {
    const world = await testEngine();
    await world.run(after("", "", `when: "${path} > 0"`));
    expect(warnings(world)).toEqual([expect.stringContaining("Did you mean `start.rows[0].id`?")]);
  });

  test("gets only a warning where `get` asks a record for a key that resembles another", async () => {
    const world = await testEngine();
    await world.run(after(`query: "{{ start.get('prefixes') or 'z' }}"`));
    expect([world.calls[0]?.fields.query, warnings(world)]).toEqual(["z", [expect.stringContaining("`start.prefix`")]]);
  });

  test.each([
    ["updated_at", "created_at"],
    ["next_page", "per_page"],
    ["address2", "address1"],
    ["max_price", "min_price"],
    ["price_b", "price_a"],
  ])("is no misspelling where a record lacks `%s` and has `%s`", async (absent, present) => {
    const world = await testEngine();
    const tests = `{{ row.${absent} or row.${present} }}{% if row.${absent} %}!{% endif %}{{ [row] | selectattr('${absent}') | length }}`;
    const loop = `loop: { in: [{ ${present}: x }], iterator: row }`;
    await world.run(after(`query: "${tests}"`, "", loop));
    expect([world.calls[0]?.fields.query, warnings(world)]).toEqual(["x0", []]);
    await world.run(after(`json: { at: "{{ row.${absent} }}" }`, "", loop));
    expect([world.calls[1]?.fields.json, warnings(world).length]).toEqual([{ at: null }, 1]);
  });

  test("gets one warning in a guard, where it looks misspelt", async () => {
    const world = await testEngine();
    const rules = `eval: [{ expr: "output.error.retryable or output.data.staus == 1", do: fail }]`;
    await world.run(after(`result: { status: 1 }, ${rules}`, "", `loop: { in: [1, 2], iterator: n }`));
    await world.run(after("", "", `when: "start.prefx == 'a' or start.other"`));
    expect(warnings(world)).toEqual([
      "Step `use`: Rule 1: `output.data.staus` is undefined. Did you mean `output.data.status`?",
      "Step `use`: `when`: `start.prefx` is undefined. Did you mean `start.prefix`?",
    ]);
  });

  test("that is a step's which has not run gets no warning in a guard", async () => {
    const world = await testEngine();
    await world.run(`${after("", "", "when: starts, next: starts")}\n  - { step: starts, tool: { kind: noop } }`);
    expect([world.entered(), warnings(world)]).toEqual([["start", "starts"], []]);
  });

  test("that is misspelt in a workload's default stops the start", async () => {
    const { run } = await testEngine();
    const flow = `workload: { prefix: a, like: "{{ prefx }}%" }\nworkflow: [{ step: start, tool: { kind: noop } }]`;
    await expect(run(flow)).rejects.toMatchObject({ hint: expect.stringContaining("`prefix`") });
  });
});

test("a payload key that resembles one of the workload's is refused, unless the playbook reads it", async () => {
  const { run } = await testEngine();
  await expect(run(after(""), { payload: { tenatn: "x" } })).rejects.toMatchObject({
    code: "invalid_request",
    hint: expect.stringContaining("Did you mean `tenant`?"),
  });
  const { steps } = await run(after(`result: "{{ tenants }}"`), { payload: { tenants: "x", unrelated: 1 } });
  expect(steps.use?.data).toBe("x");
});

test("a rule reads an HTTP body under `output.data`, and is refused a key that the result hides", async () => {
  await using api = await startHttp(() => ({ items: [1, 2], url: "next" }));
  const { run } = await testEngine();
  const flow = (url: string) => `
workflow:
  - step: start
    tool:
      - kind: http
        url: "${api.url}"
        eval:
          - else: { set: { got: "{{ [output.data.items, ${url}, output.data.status_code] }}" } }
      - { name: last, kind: noop, result: "{{ got }}" }
    next: end
  - { step: end, tool: { kind: noop, result: "{{ [start.results.last, start.results is defined] }}" } }`;
  for (const url of ["output.data.data.url", "output.data.body.url"])
    expect((await run(flow(url))).steps.end?.data).toEqual([[[1, 2], "next", 200], true]);
  expect((await run(flow("output.data.get('items')"))).steps.end?.data).toEqual([[[1, 2], [1, 2], 200], true]);
  const asked = flow("'items' in output.data, output.data.get('result')");
  expect((await run(asked)).steps.end?.data).toEqual([[[1, 2], true, null, 200], true]);
  expect((await run(flow("output.data.url"))).error?.hint).toContain("write `output.data.body.url`");
});

describe("in a rule, `output.data` without a key", () => {
  const flow = (url: string, rule: string) => `
workflow:
  - step: start
    tool:
      - { name: fetch, kind: http, url: "${url}", eval: [${rule}] }
      - { name: last, kind: noop, result: { got: "{{ got | default(none) }}" } }`;
  const setting = (template: string) => `{ else: { set: { got: "${template}" } } }`;

  test.each([
    [[7, 8], "[output.data | length, output.data[0], output.data[-1], output.data[1:]]", [2, 7, 8, [8]]],
    [[7, 8], "[[6] + output.data, output.data | default([]) | sum, output.data | join('-')]", [[6, 7, 8], 15, "7-8"]],
    [[7, 8], "[8 in output.data, 9 not in output.data, output.data is sequence]", [true, true, true]],
    [
      [],
      "[output.data == [], not output.data, output.data or 'none', output.data.status_code]",
      [true, true, "none", 200],
    ],
    [{ n: 1 }, "[output.data.keys(), output.result | length, output.data | get('status_code')]", [["n"], 1, 200]],
    [{ n: 1 }, "[(output.data or {}).status_code, (output.data | default({})).data.n]", [200, 1]],
    [null, "[output.data is none, output.data | default([]) | length, output.data.status_code]", [true, 0, 200]],
    [{}, "[not output.data, output.data == {}, 'headers' in output.data]", [true, true, true]],
    ["ready", "[output.data == 'ready', output.data | upper, 'ead' in output.data]", [true, "READY", true]],
  ])("is an HTTP body of %j where it is looked into: %s", async (body, expression, expected) => {
    await using api = await startHttp(() => body);
    const { run } = await testEngine();
    const { steps, error } = await run(flow(api.url, setting(`{{ ${expression} }}`)));
    expect([error, steps.start?.data]).toMatchObject([undefined, { got: expected }]);
  });

  test.each([
    [[7], "output.data.len() == 1 && output.data[0] == 7 && output.data == [7] && 7 in output.data"],
    [{ n: 1 }, "let r = output.data; r.n == 1 && r.data.n == 1 && r.contains(`headers`) && r.status_code == 200"],
  ])("is an HTTP body of %j in Rhai too", async (body, script) => {
    await using api = await startHttp(() => body);
    const { run } = await testEngine();
    const { steps } = await run(flow(api.url, `{ when: { rhai: "${script}" }, then: { set: { got: true } } }`));
    expect(steps.start?.data).toMatchObject({ got: true });
  });

  test("ends a pagination at the first empty page", async () => {
    const pages = [[1, 2], [3], []];
    await using api = await startHttp((_, response) => pages.shift() ?? response.destroy());
    const { run } = await testEngine();
    const got = "{{ got | default('') }}{% for n in output.data %}#{{ n }}{% endfor %}";
    const more = `{ when: "output.data | length > 0", then: { do: jump, to: fetch, set: { got: "${got}" } } }`;
    const { steps } = await run(flow(api.url, more));
    expect([steps.start?.data, api.requests.length]).toMatchObject([{ got: "#1#2#3" }, 3]);
  });

  test.each(["{{ output.data }}", "{{ [output.data] }}", "{{ output.data | tojson }}", "got {{ output.data }}"])(
    "is refused where the result and the body could both be meant: %s",
    async (template) => {
      await using api = await startHttp(() => [7]);
      const { run } = await testEngine();
      expect((await run(flow(api.url, setting(template)))).error?.hint).toContain("write `output.data.body`");
    },
  );

  test("is the result within a variable that holds all of `output`", async () => {
    await using api = await startHttp(() => [7]);
    const { run } = await testEngine();
    const reading = flow(api.url, setting("{{ output }}")).replace("got | default(none)", "got.data");
    expect((await run(reading)).steps.start?.data).toMatchObject({ got: { status_code: 200, data: [7] } });
  });

  test.each([
    [[7], true],
    [{ n: 7 }, false],
  ])("is passed on as the result, with a warning, over a body of %j where lenient is %s", async (body, lenient) => {
    await using api = await startHttp(() => body);
    const world = await testEngine();
    const { steps } = await world.run(flow(api.url, setting("{{ output.data }}")), { lenient });
    expect(steps.start?.data).toMatchObject({ got: { status_code: 200, data: body } });
    expect(warnings(world)).toEqual([expect.stringContaining("write `output.data.body`")]);
  });
});

test("a variable that has yet to be set is no misspelling", async () => {
  const { run } = await testEngine();
  const flow = after(`query: "{{ 'next' if ctx.tenants else 'first' }}"`, "", "set: { tenants: [1] }");
  expect((await run(flow)).status).toBe("COMPLETED");
});

test("an arc's `cond` is its guard", async () => {
  const world = await testEngine();
  await world.run(`
workflow:
  - { step: start, tool: { kind: noop, result: { n: 2 } }, next: [{ step: a, cond: output.n == 1 }, { step: b, cond: output.n == 2 }] }
  - { step: a, tool: { kind: noop } }
  - { step: b, tool: { kind: noop } }`);
  expect(world.entered()).toEqual(["start", "b"]);
});

test.each([
  ["retry: 2", 2, "FAILED"],
  ["retry: { max_attempts: 5, retry_on_status: [503] }", 3, "COMPLETED"],
  ["retry: { retry_on: [timeout, connection_error] }", 1, "FAILED"],
  ["retry: { attempts: '{{ 1 + 1 }}', retry_on: [server_error] }, eval: [{ else: { do: continue } }]", 2, "COMPLETED"],
])("a tool's %s", async (retry, requests, status) => {
  let seen = 0;
  await using api = await startHttp((_, response) => response.writeHead(++seen < 3 ? 503 : 200).end());
  const { run } = await testEngine();
  const ended = await run(`workflow: [{ step: start, tool: { kind: http, url: "${api.url}", ${retry} } }]`);
  expect([seen, ended.status]).toEqual([requests, status]);
});

test.each([
  ["loop: { in: [1], iterator: n },", "{}", "map(attribute='a')"],
  ["", "{ results: [1] }", "Leave out `results`"],
])("`results.<task>` gives the right spelling where it cannot give the value: %s %s", async (loop, result, hint) => {
  const { run } = await testEngine();
  const { error } = await run(`
workflow:
  - { step: start, ${loop} tool: [{ name: a, kind: noop, result: ${result} }], next: end }
  - { step: end, tool: { kind: noop, result: "{{ start.results.a }}" } }`);
  expect(error?.hint).toContain(hint);
});

test("a whole result is sent on with no key added, and code still finds `data` in it", async () => {
  await using api = await startHttp(() => ({}));
  const { run } = await testEngine();
  const post = `method: POST, url: "${api.url}/{{ start.data.prefix }}", json: ["{{ start }}", "{{ start | tojson }}"]`;
  await run(after(post).replace("probe", "http"));
  const whole = { prefix: "a", rows: [{ id: 1 }], empty: null };
  expect(api.requests).toMatchObject([{ url: "/a", body: JSON.stringify([whole, JSON.stringify(whole)]) }]);
  const code = `{ kind: rhai, input: { got: "{{ start }}" }, code: "got.data.prefix" }`;
  expect((await run(after("").replace("{ kind: probe,  }", code))).steps.use?.data).toBe("a");
});

test("templates read the idempotency key, unless the playbook has that name", async () => {
  const { run, calls } = await testEngine();
  const flow = after(`result: "{{ idempotency_key }}"`);
  expect((await run(flow)).steps.use?.data).toBe(calls[0]?.key);
  expect((await run(flow, { payload: { idempotency_key: "mine" } })).steps.use?.data).toBe("mine");
});

test("numbers and JSON text reach a service as written, and are stored so", async () => {
  await using api = await startHttp((_, response) =>
    response.setHeader("content-type", "application/json").end('{"amount": 1234.123456789012345678}'),
  );
  const { run } = await testEngine();
  const { steps } = await run(`
workload: { version: 3.10, n: 1 }
workflow:
  - { step: start, tool: { kind: http, method: POST, url: "${api.url}/{{ version }}", body: "{\\"id\\": {{ n }}}\\n" }, next: end }
  - { step: end, tool: { kind: http, method: POST, url: "${api.url}", json: { a: "{{ start.data.amount }}", p: 1.10 } } }`);
  expect(api.requests.map(({ url, body }) => [url, body])).toEqual([
    ["/3.10", '{"id": 1}\n'],
    ["/", '{"a":1234.123456789012345678,"p":1.10}'],
  ]);
  expect(stringifyJson(steps.start?.data)).toContain("1234.123456789012345678");
});

test.each([
  ["start.rows[0].id == '1'", 1],
  ["start.rows | selectattr('id', 'in', ['1'])", 1],
  ["true != 'True'", 1],
  ["1 in [1, '1'] and 1 != '01'", 0],
])("text that is compared with the value that it spells gets a warning: %s", async (guard, count) => {
  const world = await testEngine();
  await world.run(after("", "", `when: "${guard}"`));
  expect(warnings(world)).toEqual(Array(count).fill(expect.stringContaining("Convert one side")));
});

test("a loop takes a result's own entries, and refuses what would give stray items", async () => {
  await using api = await startHttp(() => [1, 2]);
  const { run } = await testEngine();
  const over = (items: string) =>
    after('result: "{{ item.key }}"', "", `loop: { in: "{{ ${items} }}", iterator: item }`);
  expect((await run(over("start"))).steps.use?.data).toMatchObject({ results: ["prefix", "rows", "empty"] });
  expect((await run(over("'[1, 2,'"))).error?.message).toContain("no JSON list");
  const fetched = over("start").replace(/kind: noop, result: .*null \}/, `kind: http, url: "${api.url}"`);
  expect((await run(fetched)).error?.hint).toBe("Add `.data`.");
});

test("a payload's text must fit a default that is a boolean or a number", async () => {
  const { run } = await testEngine();
  const flow = "workload: { full: false, n: 1 }\nworkflow: [{ step: start, tool: { kind: noop } }]";
  await expect(run(flow, { payload: { full: "N" } })).rejects.toThrow("must be a boolean");
  await expect(run(flow, { payload: { n: "n/a" } })).rejects.toThrow("must be a number");
  const reading = flow.replace("noop", 'noop, result: "{{ workload }}"');
  const { steps } = await run(reading, { payload: { full: "False", n: "007" } });
  expect(steps.start?.data).toEqual({ full: false, n: "007" });
});

test("a word that lacks its quotes fails the comparison that it would decide", async () => {
  const { run } = await testEngine();
  expect((await run(after("", "", "when: tenant != acme"))).error?.hint).toContain("write `'acme'`");
});

test("a negative number after a minus opens no comment in SQL", async () => {
  const { run } = await testEngine();
  const query = "SELECT 5-{{ -1 }} AS n, 'chat-{{ -1 }}' AS id";
  const { steps } = await run(`workflow: [{ step: start, tool: { kind: duckdb, query: "${query}" } }]`);
  expect(steps.start?.data).toMatchObject({ rows: [{ n: 6, id: "chat--1" }] });
});

test("a comment may not swallow a line of folded SQL", async () => {
  const { run } = await testEngine();
  const flow = (style: string, first: string) =>
    `workflow:\n  - step: start\n    tool:\n      kind: probe\n      query: ${style}\n        ${first}\n        WHERE id = 1\n`;
  await expect(run(flow(">", "DELETE FROM t -- one row"))).rejects.toThrow("takes in the next line");
  for (const text of [flow("|", "DELETE FROM t -- one row"), flow(">", "SELECT '--' FROM t")])
    expect((await run(text)).status).toBe("COMPLETED");
});

test.each([
  [`result: "{{ {1: 'a', '1': 'b'} }}"`, "same as text"],
  [`result: { "{{ tenant }}": 1, acme: 2 }`, "same text"],
  [`result: "{{ 'n/a' | float }}"`, "not a number"],
  [`result: "{{ start.rows | int }}"`, "not a number"],
  [`result: "{{ '10000000000000000001' + '10000000000000000002' }}"`, "held as text"],
])("what would lose or invent a value fails: %s", async (tool, message) => {
  const { run } = await testEngine();
  expect((await run(after(tool))).error?.message).toContain(message);
});

test("a tool's `assert` checks its input before it runs, and its result after", async () => {
  const { run, calls } = await testEngine();
  const flow = (input: string, returns: string) =>
    after(`input: { a: ${input} }, assert: { expects: [a], returns: [${returns}] }`);
  expect([(await run(flow("null", "a"))).error?.message, calls]).toEqual([expect.stringContaining("input `a`"), []]);
  expect((await run(flow("0", "b"))).error?.code).toBe("ASSERTION_FAILED");
  expect((await run(flow("0", "a"))).status).toBe("COMPLETED");
  const entry = `workbook: [{ name: w, tool: { kind: probe }, assert: { returns: [b] } }]`;
  expect((await run(entry + after("name: w").replace("probe", "workbook"))).error?.code).toBe("ASSERTION_FAILED");
});

test("a tool's `iterator` runs it for each item", async () => {
  const { run } = await testEngine();
  const { steps } = await run(after(`result: "{{ n * 2 }}", iterator: { items: "{{ [1, 2] }}", item: n }`));
  expect(steps.use?.data).toEqual({ results: [2, 4], count: 2 });
});

test("the stored path of a text with a gap has no computed key, which may be a secret", () => {
  const gaps = new GapPaths();
  const defaults = { none_given: null, map: "{{ {'like': none_given ~ '%', token: none_given ~ '%'} }}" };
  renderWorkload(defaults, { token: "canary-4417" }, {}, { gaps });
  expect(gaps.list).toEqual([
    ["workload", "map"],
    ["workload", "map", "like"],
  ]);
});
