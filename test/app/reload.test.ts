import { createHash } from "node:crypto";
import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { createKeyward } from "../../src/app/keyward.js";
import { configFrom, parseConfig } from "../../src/config/index.js";
import { packChecked } from "../../src/config/settings.js";
import { atOnce, inSlices } from "../../src/core/slices.js";
import { scratch } from "../support/scratch.js";

const many = <T>(make: (n: number) => T) => Array.from({ length: 2_000 }, (_, n) => make(n));

test("a large reload lets the event loop turn, and switches entries, rules and clients at one instant", async () => {
  const cwd = scratch();
  const configure = (written: object) => parseConfig(written, { cwd, env: {} });
  const keyward = await createKeyward(configure({}));
  onTestFinished(() => keyward.close());
  const strict = { region: "eu-west-1", residency: "strict" };
  const next = configure({
    keychain: many((n) => ({ name: `db${n}`, provider: "vault", ref: `kv/app${n}/db`, ...strict })),
    rules: many((n) => ({ match: `vault:kv/app${n}/**`, ...strict })),
  });
  const { digest: before } = keyward.keychain.policy();
  let [hasSwitched, isDone] = [false, false];
  const reloading = keyward.reload(next, () => (hasSwitched = true)).finally(() => (isDone = true));
  const seen: string[] = [];
  for (; !isDone; await nextTurn()) {
    const { keychain, config } = keyward;
    seen.push([hasSwitched, config === next, keychain.declares("db7"), keychain.policy().digest !== before].join());
  }
  await reloading;
  expect([...new Set(seen)]).toEqual(["false,false,false,false", "true,true,true,true"]);
  expect(seen.lastIndexOf("false,false,false,false")).toBeGreaterThan(2);

  const { text, digest } = keyward.keychain.policy();
  expect(JSON.stringify(await keyward.audit.policy(digest))).toBe(text);
  expect(createHash("sha256").update(text).digest("hex")).toBe(digest);
});

test("a configuration that another thread has checked is the same, with exact numbers", async () => {
  const input = `
keychain:
  - { name: api, kind: static, map: { version: 1.10, id: 0x1F } }
rules:
  - { match: "vault:kv/**", region: EU-west-1, residency: strict }
`;
  const source = { input, cwd: scratch(), env: {} };
  const { config, written } = atOnce(configFrom(source));
  const warnings = [config.place({ severity: "warning", path: ["rules", 0], message: "Odd.", hint: "Look." })];
  const checked = structuredClone(packChecked(written, warnings));
  const { config: again } = await inSlices(configFrom({ ...source, checked }));
  expect([again.keychain, again.rules, again.warnings]).toEqual([config.keychain, config.rules, warnings]);
});
