import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { wrapped } from "../../src/api/console/graph/text.js";
import { testPolicy } from "../../src/app/policy-test.js";
import { typedSetting } from "../../src/cli/run/typed-setting.js";
import { parseConfig } from "../../src/config/index.js";
import { KeywardError } from "../../src/core/errors.js";
import { proxyFor } from "../../src/core/network/proxy.js";
import { PathGlobs } from "../../src/core/path-globs.js";
import { CronTimes, cronProblem } from "../../src/engine/schedules/times.js";
import { FROM_DUCKDB, TO_DUCKDB, changeNested } from "../../src/engine/tools/transfer/duckdb-nested.js";
import { parseIni } from "../../src/providers/ini.js";
import { readContext } from "../../src/providers/k8s/kubeconfig.js";
import { scratch } from "../support/scratch.js";
import { PLANTED, cases, mutantsOf, soupOf, unlessRefused } from "./support.js";

test("whatever comes before a section of an INI file, that section is read", () => {
  const holds = (soup: string) =>
    void expect(parseIni(`${soup}\n[last]\nkey = value`).get("last")).toEqual(new Map([["key", "value"]]));
  fc.assert(fc.property(soupOf([..."[]=:#; \t\n\r\"'a", "__proto__"], 20), holds), cases(1_000));
});

test("a kubeconfig is read, or refused without its token", () => {
  const file = join(scratch(), "config");
  const kubeconfig = {
    "current-context": "a",
    clusters: [{ name: "a", cluster: { server: "https://127.0.0.1:1", "certificate-authority": "ca.pem" } }],
    contexts: [{ name: "a", context: { cluster: "a", user: "a" } }],
    users: [{ name: "a", user: { token: PLANTED, exec: { command: "./login", args: ["a"] } } }],
  };
  const holds = (mutant: string) => {
    // A token that stands where a name belongs is quoted as that name.
    writeFileSync(file, mutant.replace(new RegExp(`(?<!"token":)"${PLANTED}"`, "g"), '"b"'));
    unlessRefused(() => readContext([file], undefined));
  };
  fc.assert(fc.property(mutantsOf(kubeconfig), holds), cases(200));
});

test("proxy variables give a proxy or none, or are refused without their password", () => {
  const proxy = soupOf(["http://", "socks5h://", `u:${PLANTED}@`, "proxy", ":3128", ":", "[", "/", " "], 4);
  const exempt = soupOf(["10.0.0.0", "::1", "fe80::1%1", "/8", "/999", "/", "[", "]", ":443", "*", ".", "a", ","], 6);
  const url = fc.constantFrom("https://10.1.2.3", "https://[2001:db8::1]", "https://a.a");
  const holds = (HTTPS_PROXY: string, NO_PROXY: string, target: string) =>
    void expect(unlessRefused(() => proxyFor(new URL(target), { HTTPS_PROXY, NO_PROXY }))?.hostname).not.toBe("");
  fc.assert(fc.property(proxy, exempt, url, holds), cases(1_000));
});

test("a cron expression is refused, or its times rise, through a change of the clocks too", () => {
  const field = fc.oneof({ arbitrary: fc.constant("*"), weight: 2 }, soupOf([..."*/,-012L#?", "30", "SUN"], 3));
  const start = fc.constantFrom("2026-03-29T00:30Z", "2026-10-25T00:30Z", "2026-10-25T01:10Z").map(Date.parse);
  let read = 0;
  const holds = (fields: string[], from: number) => {
    const text = fields.join(" ").trim();
    if (cronProblem(text)) return;
    read++;
    const times = new CronTimes(text, "Europe/Berlin");
    const next = times.after(from);
    expect(next).toBeGreaterThan(from);
    if (next < Infinity) expect(times.after(next)).toBeGreaterThan(next);
  };
  fc.assert(fc.property(fc.array(field, { minLength: 5, maxLength: 6 }), start, holds), cases(150));
  expect(read).toBeGreaterThan(10);
});

test("a glob of outputs matches a hidden name only by spelling its dot", () => {
  const glob = fc.array(fc.constantFrom("**", "*", "a", "*a", "a*"), { minLength: 1, maxLength: 4 });
  const path = fc.array(fc.constantFrom("a", "aa", ".a"), { minLength: 1, maxLength: 4 });
  const holds = (parts: string[], names: string[]) => {
    const { matched } = names.reduce((globs, name) => globs.enter(name), PathGlobs.of([parts.join("/")]));
    if (names.includes(".a")) expect(matched).toEqual([]);
  };
  fc.assert(fc.property(glob, path, holds), cases(500));
});

test("--set gives a value of its default's type, or is refused without quoting it", () => {
  const text = soupOf([...'[]{}":,.+-01e ', "true", "null", PLANTED], 6);
  const holds = (usual: any, given: string) => {
    const value = unlessRefused(() => typedSetting("key", given, { key: usual }));
    if (value === undefined || /^0\d+$/.test(given)) return;
    expect([typeof value?.valueOf(), Array.isArray(value)]).toEqual([typeof usual, Array.isArray(usual)]);
  };
  fc.assert(fc.property(fc.constantFrom<unknown>(true, 1, "a", [], {}), text, holds), cases(1_000));
});

test("any DuckDB type leaves a cell as JSON, or refuses it", () => {
  const type = soupOf(["STRUCT(", "MAP(", "a ", '"', "JSON", "BLOB", "VARCHAR", ", ", ")", "[]", "[2]"], 7);
  const holds = (written: string, value: unknown) => {
    for (const leaves of [FROM_DUCKDB, TO_DUCKDB]) {
      const rows = [[JSON.stringify(value)]];
      unlessRefused(() => changeNested(rows, [written], leaves));
      expect(() => JSON.parse(rows[0][0])).not.toThrow();
    }
  };
  fc.assert(fc.property(type, fc.jsonValue({ maxDepth: 2 }), holds), cases(500));
});

test("a name in a graph keeps to its lines, and loses letters only behind an ellipsis", () => {
  const holds = (name: string, width: number, most: number) => {
    const lines = wrapped(name, width, most);
    expect(lines.length).toBeLessThanOrEqual(most);
    if (!lines.join("").includes("…")) expect(lines.join("")).toBe(name);
  };
  const name = soupOf([..."aW_ 漢", "👩‍👩‍👧", "e\u0301"], 40);
  fc.assert(fc.property(name, fc.integer({ min: 1, max: 30 }), fc.integer({ min: 1, max: 4 }), holds), cases(200));
});

test("a file of policy cases is judged, or refused", async () => {
  const keychain = [{ name: "db", provider: "vault", ref: "secret/{{ tenant }}/db" }];
  const clients = [{ name: "app", token: PLANTED.repeat(3), allow: ["**"] }];
  const config = parseConfig({ keychain, clients }, { cwd: scratch(), env: {} });
  const written = [{ client: "app", entry: "db", claims: { a: "b" }, workload: { tenant: "a" }, expect: "allowed" }];
  const holds = (mutant: string) =>
    testPolicy(config, mutant, "cases.yaml").then(
      (results) => void expect(results).toHaveLength(1),
      (error) => void expect([error instanceof KeywardError, error.code === "internal"], error).toEqual([true, false]),
    );
  await fc.assert(fc.asyncProperty(mutantsOf(written), holds), cases(100));
});
