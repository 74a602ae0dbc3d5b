import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parseDocument } from "yaml";
import { readTestFile } from "../../src/app/playbook-test/file.js";
import { verifyExport } from "../../src/audit/evidence/verify-export.js";
import { parseConfig } from "../../src/config/index.js";
import { KeywardError } from "../../src/core/errors.js";
import { parseYaml } from "../../src/core/yaml.js";
import { readPlaybook } from "../../src/engine/playbook/index.js";
import { appendMany, exportOf, testLog } from "../audit/support.js";
import { startTools } from "../engine/tools/harness.js";
import { scratch } from "../support/scratch.js";
import { PLANTED, cases, mutantsOf, soupOf, unlessRefused } from "./support.js";

test("any YAML gives plain JSON, or a problem that quotes nothing", () => {
  const marks = [
    ..."[]{},\"'\\|>#!&*?%@`\t",
    ": ",
    "- ",
    "\n",
    "\n  ",
    "---\n",
    "%YAML 1.1\n---\n",
    "<<",
    "&a ",
    "*a ",
  ];
  const text = soupOf(
    [...marks, "!!set ", "!!binary ", "!!merge ", "!!int ", "a", "a: ", "1", "2026-01-01", PLANTED],
    8,
  );
  const survives = (source: string) => {
    const { value, problems } = parseYaml(source, "f.yaml");
    expect(JSON.stringify(problems)).not.toContain(PLANTED);
    if (problems.length === 0) expect(JSON.parse(JSON.stringify(value))).toEqual(value);
  };
  fc.assert(fc.property(text, survives), cases(1_500));
});

test("anchors, aliases and merges give what the parser's own conversion gives", () => {
  const value = fc.constantFrom("1", "*x", "*y", "[*x, *y]", "{ a: 2, b: 3 }", "{ <<: *x, a: 4 }", "{ a: 5, <<: *y }");
  const line = fc.tuple(fc.constantFrom("a", "b", "c", "d", "<<", "'<<'"), value);
  const agrees = (lines: [string, string][]) => {
    const text = `x: &x { a: 0 }\ny: &y { b: &x { c: 1 } }\n${lines.map((pair) => pair.join(": ")).join("\n")}`;
    const { value, problems } = parseYaml(text, "f.yaml");
    if (problems.length > 0) expect(problems[0].message).toMatch(/unique|not a mapping/);
    else expect(value).toEqual(parseDocument(text, { merge: true, uniqueKeys: false }).toJS());
  };
  fc.assert(fc.property(fc.array(line, { maxLength: 4 }), agrees), cases(200));
});

test("any file of test cases is read, or refused", () => {
  const sample = parseDocument(readFileSync("examples/nightly-etl/orders.test.yaml", "utf8")).toJS();
  const survives = (text: string) => void unlessRefused(() => readTestFile(text, "t.yaml"));
  fc.assert(fc.property(mutantsOf(sample), survives), cases(150));
});

test("any playbook is read, or refused with the place of each problem", () => {
  const host = { profile: "local", entryNames: ["db"], kinds: startTools().toolbox.kinds } as const;
  const rules = [
    { when: "{{ error }}", then: { do: "retry", attempts: 2 } },
    { else: { then: { do: "jump", to: "a" } } },
  ];
  const playbook = {
    ...{ apiVersion: "noetl.io/v2", kind: "Playbook", metadata: { name: "p" }, workload: { rows: [1] } },
    executor: { profile: "local", requires: { tools: ["http"] }, spec: { final_step: "end" } },
    keychain: [{ name: "api", kind: "static", map: { token: "{{ keychain.db.password }}" } }],
    workbook: [{ name: "fetch", tool: { kind: "http", url: "https://example.com", auth: "api" } }],
    workflow: [
      {
        step: "start",
        loop: { in: "{{ rows }}", iterator: "row", spec: { mode: "parallel", max_in_flight: 2 } },
        tool: [
          { a: { kind: "workbook", name: "fetch", spec: { policy: { rules } } } },
          { name: "b", kind: "postgres", auth: "db", command: "SELECT 1" },
          { name: "c", kind: "rhai", code: "1" },
          { name: "d", kind: "python", code: "result = 1", input: { row: "{{ row }}" } },
          { name: "f", kind: "nats", auth: "db", operation: "publish", subject: "a" },
        ],
        set: { "ctx.n": "{{ output }}" },
        next: { spec: { mode: "inclusive" }, arcs: [{ step: "end", when: { rhai: "true" } }] },
      },
      { step: "end", spec: { timeout: "1s", on_error: "continue" }, tool: { kind: "playbook", path: "child" } },
    ],
  };
  expect(readPlaybook(JSON.stringify(playbook), "p.yaml", host).problems).toEqual([]);
  const survives = (text: string) => {
    const read = readPlaybook(text, "p.yaml", host);
    expect(read.playbook === undefined).toBe(read.problems.some(({ severity }) => severity === "error"));
    for (const { column, hint } of read.problems) expect(column <= text.length && hint !== "").toBe(true);
  };
  fc.assert(fc.property(mutantsOf(playbook), survives), cases(200));
});

test("any configuration is read, or refused without a word of a token", () => {
  const options = { cwd: scratch(), env: {} };
  const configuration = {
    ...{ region: "eu-west-1", listen: "127.0.0.1:0", limits: { batch: 5, receive: "1s" }, cache: { ttl: "1m" } },
    providers: { vault: { address: "https://vault.example.com", token: "abcd" }, aws: {} },
    keychain: [{ name: "db", provider: "vault", map: { a: "db#a" }, destinations: ["db.example.com:5432"] }],
    rules: [{ match: "vault:secret/**", region: "eu-west-1", residency: "strict" }],
    brokers: { "us-east-1": { url: "https://us.example.com", token: "abcd" } },
    clients: [{ name: "worker", token: "abcd", allow: ["db", "vault:secret/*"], rate_limit: { per_second: 1 } }],
    engine: { network: { deny: ["10.0.0.0/8"] }, max_in_flight: 2 },
  };
  parseConfig(configuration, options);
  const survives = (text: string) =>
    void unlessRefused(() => parseConfig(text.replaceAll('"token":"abcd"', `"token":"${PLANTED}"`), options));
  fc.assert(fc.property(mutantsOf(configuration), survives), cases(40));
});

test("an export with any part of its manifest or of a record replaced fails, and never crashes", async () => {
  const { audit } = await testLog();
  await appendMany(audit, 1);
  const directory = await exportOf(audit);
  for (const name of ["manifest.json", "records.jsonl"]) {
    const file = join(directory, name);
    const original = readFileSync(file, "utf8");
    const written = JSON.parse(name === "manifest.json" ? original : original.split("\n")[0]);
    const fails = async (text: string) => {
      fc.pre(text !== JSON.stringify(written));
      writeFileSync(file, `${text}\n`);
      const verdict = await verifyExport(directory).catch((error) => error);
      expect(verdict instanceof KeywardError || verdict.ok === false || verdict).toBe(true);
    };
    await fc.assert(fc.asyncProperty(mutantsOf(written), fails), cases(60));
    writeFileSync(file, original);
  }
});
