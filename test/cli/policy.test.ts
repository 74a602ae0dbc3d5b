import { expect, test } from "vitest";
import { testPolicy } from "../../src/app/policy-test.js";
import { parseConfig } from "../../src/config/index.js";
import { keyward } from "../support/command.js";
import { scratch } from "../support/scratch.js";

const CONFIG = `region: eu-west-1
tenants: { file: tenants.csv }
keychain:
  - { name: db, provider: vault, ref: "secret/tenants/{{ tenant }}/db" }
  - { name: api, kind: static, map: { token: not-a-secret } }
rules:
  - { match: "vault:secret/tenants/{tenant}/**", residency: strict }
clients:
  - { name: us, token: { env: UNSET }, region: us-east-1, roles: [resolve, execute], allow: [db], workload: { tenant: acme } }
  - name: pods
    oidc: { issuer: "https://issuer.test", audience: keyward, subject: "pod-*" }
    region: "{{ claims.region }}"
    allow: [db]
    workload: { tenant: "{{ claims.tenant }}" }
`;
const CASES = `- { client: us, entry: db, expect: denied }
- { client: us, entry: db, workload: { tenant: globex }, expect: forbidden }
- { client: pods, claims: { tenant: acme, region: northeurope }, entry: db, expect: allowed }
- { client: pods, claims: { tenant: acme, region: eu-west-2 }, entry: db, expect: allowed }
`;
const PLAYBOOK = `apiVersion: noetl.io/v2
kind: Playbook
metadata: { name: p }
workload: { tenant: demo }
workflow:
  - { step: start, tool: { kind: http, url: "https://api.test", headers: { key: "{{ keychain.db.key }}" } } }
`;
const project = (files = {}) =>
  scratch({ "keyward.yaml": CONFIG, "tenants.csv": "tenant,region,allowed_regions\nacme,eu-west-1,in:eu\n", ...files });

test("`policy test` needs no token or store, and names the line of a miss", async () => {
  const { status, stdout } = await keyward(["policy", "test", "cases.yaml"], { cwd: project({ "cases.yaml": CASES }) });
  expect(status).toBe(1);
  expect(stdout).toMatch(/✗ cases.yaml:4: pods reads db: expected allowed, got denied.*\n4 cases: 3 passed, 1 missed/);
});

test.each([
  ["- { client: su, entry: db, expect: forbidden }", "no client `su`"],
  ["cases: [{ client: us, entry: bd, expect: forbidden }]", "no configured entry `bd`"],
  ["- { client: pods, entry: db, expect: denied }", "is missing"],
  ["- { client: pods, claims: { sub: root, tenant: a, region: b }, entry: db, expect: denied }", "not those of"],
  ["[]", "cases.yaml:1:1"],
])("the cases %s are refused, and do not pass as a refusal", async (text, message) => {
  await expect(testPolicy(parseConfig(CONFIG, { cwd: project(), env: {} }), text, "cases.yaml")).rejects.toThrow(
    message,
  );
});

test("`validate` checks a configuration and its tenant file", async () => {
  const cwd = project({
    "next.yaml": "rules:\n  - { match: 'local:x', region: eu-west-1, allowed_regions: [EU, eu-wset-3] }\n",
    "tenants.csv": "tenant,region\nacme,\n",
  });
  const { status, stdout } = await keyward(["validate", "next.yaml", "keyward.yaml"], { cwd });
  expect(status).toBe(2);
  expect(stdout).toMatch(/`in:eu`[^]*`eu-west-3`[^]*next.yaml: valid, 2 warnings\n.*tenants.csv:2:1.*has no region/);
});

test("`explain --client` judges with that client's pins, as the playbook's author", async () => {
  const { status, stdout, stderr } = await keyward(["explain", "p.yaml", "--client", "us"], {
    cwd: project({ "p.yaml": PLAYBOOK }),
  });
  expect([status, stdout]).toEqual([3, expect.stringMatching(/tenants\/acme\/db.*strict eu-west-1,in:eu.*denied/)]);
  expect(stderr).toContain("author, `us`");
});

test("`--what-if --check` exits 3 only when a recorded release would be refused", async () => {
  const cwd = project({
    "next.yaml": CONFIG.replace("kind: static,", "kind: static, region: eastus, residency: strict,"),
  });
  await keyward(["resolve", "api"], { cwd });
  const statusUnder = async (file: string) =>
    (await keyward(["audit", "report", "--what-if", file, "--check"], { cwd })).status;
  expect(await Promise.all(["keyward.yaml", "next.yaml"].map(statusUnder))).toEqual([0, 3]);
});

test.each([
  ["regions: { eastus: DE }", "is a cloud region in US"],
  ["regions: { dc1: UK }", "ISO 3166"],
  ["jurisdictions: { eu: [in:gb] }", "has a meaning already"],
  ["jurisdictions: { one: [in:two], two: [in:one] }", "includes itself"],
  ["keychain: [{ name: a, region: eu-west-1, allowed_regions: [in:uk] }]", "neither a country nor a jurisdiction"],
  ["rules: [{ match: 'vault:kv/{tenant}/**' }]", "can match no secret"],
  ["{ tenants: { file: t }, rules: [{ match: 'vault:**/{tenant}' }] }", "can match no secret"],
  ["{ tenants: { file: t }, rules: [{ match: 'vault:kv/{tenant}', region: eu-west-1 }] }", "cannot go with {tenant}"],
  ["clients: [{ name: a, token: a, allow: ['**', '!db'] }]", "cannot exclude"],
  ["clients: [{ name: a, oidc: { issuer: 'https://a.test', audience: a, subject: [w-*, '!w-a'] } }]", "cannot exclude"],
])("the configuration %s is refused", (text, message) => {
  expect(() => parseConfig(text, { env: {} })).toThrow(message);
});

test("a client that can supply no value for its entry is pointed out", () => {
  const { warnings } = parseConfig(CONFIG.replace("{ tenant: acme }", "{ tenant_id: acme }"), { env: {} });
  expect(warnings).toMatchObject([{ line: 9, hint: expect.stringContaining("Pin `tenant`") }]);
});
