import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Ajv } from "ajv";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { configJsonSchema, loadConfig, parseConfig } from "../../src/config/index.js";
import type { ProblemsError } from "../../src/core/problems.js";
import { scratch } from "../support/scratch.js";

const FULL = `
region: us-east-1
listen: 0.0.0.0:9000
tls: { cert: server.pem, key: server.key, client_ca: ca.pem }
data: state
master_key: { file: master.key }
providers:
  vault:
    address: https://vault.us.example.com
    token: { file: vault.token }
    ca: vault-ca.pem
    regions:
      eu-west-1: { address: https://vault.eu.example.com }
  aws: {}
keychain:
  - name: orders_db
    provider: vault
    map: { password: "secret/{{ workload.tenant }}/db#password" }
    region: eu-west-1
    residency: strict
rules:
  - { match: "vault:secret/*/db", region: eu-west-1, residency: strict }
clients:
  - name: acme-worker
    token: literal-token
    region: eu-west-1
    allow: ["orders_*"]
    workload: { tenant: acme, shard: 3 }
    rate_limit: { per_second: 50 }
  - name: pods
    oidc: { issuer: "https://issuer.example.com", audience: keyward, subject: "system:*", token: issuer-token }
    allow: ['vault:secret/{{ claims["kubernetes.io"].namespace }}/**']
  - name: mesh
    certificate: { uri: "spiffe://example.com/**" }
brokers:
  eu-west-1: { url: https://keyward.eu.example.com, token: { file: peer.token } }
cache: { ttl: 5m, stale: 10m }
engine: { sandbox: auto, sandbox_paths: [shared] }
`;

function problemsOf(text: string, env = {}) {
  try {
    parseConfig(text, { file: "keyward.yaml", env });
  } catch (error) {
    expect(error).toMatchObject({ code: "invalid_config" });
    return (error as ProblemsError).problems.map((p) => `${p.file}:${p.line}:${p.column} ${p.message} ${p.hint}`);
  }
  throw new Error("The configuration was accepted.");
}

describe("finding the file", () => {
  const files = { "keyward.yaml": "region: default", "named.yaml": "region: named", "given.yaml": "region: given" };

  test("takes the given file, else KEYWARD_CONFIG, else keyward.yaml", () => {
    const cwd = scratch(files);
    const env = { KEYWARD_CONFIG: "named.yaml" };
    expect(loadConfig({ cwd, env, file: "given.yaml" }).region).toBe("given");
    expect(loadConfig({ cwd, env }).region).toBe("named");
    expect(loadConfig({ cwd, env: {} })).toMatchObject({ region: "default", file: join(cwd, "keyward.yaml") });
  });

  test("runs on its defaults with no file, an empty one or one of empty keys", () => {
    for (const text of [undefined, "", "# nothing\n", "clients:\nkeychain:\nproviders:\n"]) {
      const cwd = scratch(text === undefined ? {} : { "keyward.yaml": text });
      const { api, data, keychain } = loadConfig({ cwd, env: {} });
      expect([api.listen, data, keychain]).toEqual([{ host: "127.0.0.1", port: 8082 }, join(cwd, ".keyward"), []]);
    }
  });

  test("a named file that is absent is an error, not the defaults", () => {
    expect(() => loadConfig({ cwd: scratch(), env: { KEYWARD_CONFIG: "gone.yaml" } })).toThrow(/gone\.yaml.*ENOENT/);
  });

  test("a file with a byte order mark and CRLF reads like a clean one", () => {
    const cwd = scratch({ "keyward.yaml": `\uFEFF${FULL.replaceAll("\n", "\r\n")}` });
    expect(loadConfig({ cwd, env: {} }).grants).toEqual(parseConfig(FULL, { env: {} }).grants);
  });

  test("paths start at the file, and those in variables at the working directory", () => {
    const cwd = scratch({ "etc/keyward.yaml": "tls: { cert: c.pem, key: ~/k.pem }" });
    const config = loadConfig({ cwd, file: "etc/keyward.yaml", env: { KEYWARD_DATA: "var", HOME: "/home/someone" } });
    expect(config.api.tls).toMatchObject({ cert: join(cwd, "etc/c.pem"), key: "/home/someone/k.pem" });
    expect(config.data).toBe(join(cwd, "var"));
  });
});

describe("problems", () => {
  test("every one is reported in order, with its place and the nearest key", () => {
    const text = "regoin: eu\nclients:\n  - name: a\n    token: t\n    rolse: [resolve]\ncache: { ttl: soon }\n";
    expect(problemsOf(text)).toEqual([
      "keyward.yaml:1:1 Unknown key `regoin`. Did you mean `region`?",
      "keyward.yaml:5:5 Unknown key `clients[0].rolse`. Did you mean `roles`?",
      expect.stringMatching(/^keyward.yaml:6:15 `cache.ttl` must be a duration/),
    ]);
  });

  const oidc = "oidc: { issuer: 'https://i.example.com', audience: k, subject: '*' }";
  test.each([
    ["- a list", /top level must be a mapping/],
    ["listen: 0.0.0.0:8082", /1:9 .*Add `tls`, or `behind_proxy: true`/],
    ["listen: 127.0.0.1.example.com:80", /not a loopback address/],
    ["listen: localhost:99999", /must be an address and a port/],
    ["keychain: [{ name: a }, { name: a }]", /1:33 Two keychain entries/],
    ["keychain: [{ name: a, provider: valt, ref: x }]", /1:33 .*Did you mean `vault`/],
    ["rules: [{ match: 'valt:secret/**' }]", /1:18 .*can match no secret.*Did you mean `vault`/],
    ["rules: [{ match: ['aws:db', 'vault:secret/db#password'] }]", /can match no secret.*Leave out the field/],
    ["rules: [{ match: 'vault:secret/**', provider: valut }]", /1:47 .*no provider `valut`/],
    ["limits: { shutdown: 61m }", /at most 1h/],
    [`clients: [{ name: ${"n".repeat(101)}, token: t }]`, /1 to 100 characters/],
    ["limits: { receive: 0 }", /limits.receive/],
    ["clients: [{ name: a }]", /one way to prove/],
    [`clients: [{ name: a, token: t, ${oidc} }]`, /one way to prove/],
    ["clients: [{ name: a, token: t }, { name: a, token: u }]", /`a` is taken/],
    ["clients: [{ name: operator, token: t }]", /`operator` is taken/],
    ["clients: [{ name: a, token: { env: A, file: b } }]", /either `env` or `file`/],
    ["clients: [{ name: a, token: { evn: A } }]", /Did you mean `env`/],
    ["clients: [{ name: a, token_sha256: abc }]", /64 hexadecimal digits/],
    ["clients: [{ name: a, token: t, roles: [resolv] }]", /Did you mean `resolve`/],
    ["clients: [{ name: a, token: t, region: 'eu west' }]", /must be a region name/],
    ["clients: [{ name: a, token: t, allow: ['{{ claims.sub }}'] }]", /a plain token has none/],
    ["clients: [{ name: a, certificate: { dns: x } }]", /Add `tls.client_ca`/],
    ["clients: [{ name: a, certificate: {} }]", /which certificates/],
    ["clients: [{ name: a, oidc: { issuer: 'https://i.example.com', audience: k } }]", /Say whose tokens/],
    ["clients: [{ name: a, oidc: { issuer: 'http://i.example.com', audience: k, subject: s } }]", /https URL/],
    [`clients: [{ name: a, ${oidc}, allow: ['{{ claims.tenant }}*'] }]`, /touches a `\*`/],
    [`clients: [{ name: a, ${oidc}, allow: ['{{ claims.a }}{{ claims.b }}'] }]`, /touches a `\*` or another claim/],
    [`clients: [{ name: a, ${oidc}, allow: ['{{ claims.a'] }]`, /not a claim/],
    [`clients: [{ name: a, ${oidc}, workload: { t: '{{ workload.t }}' } }]`, /clients\[0\].workload.t` .*not a claim/],
  ])("%s", (text, expected) => expect(problemsOf(text).join("\n")).toMatch(expected));

  test("a grant that can match nothing is a warning", () => {
    const { warnings } = parseConfig("clients: [{ name: a, token: t, allow: [db, 'vault:a/b#key', 'valt:**'] }]", {
      env: {},
    });
    expect(warnings).toMatchObject([
      { severity: "warning", column: 44, hint: expect.stringContaining("Leave out the field") },
      { hint: expect.stringContaining("Did you mean `vault`") },
    ]);
  });

  test("a bad variable is named as the source", () => {
    expect(problemsOf("", { KEYWARD_REGION: "eu west" })[0]).toMatch(/^\$KEYWARD_REGION:.*region name/);
  });

  test("no problem quotes a secret", () => {
    const texts = [
      "clients: [{ name: a, token: 90210555 }]",
      'clients: [{ token: "90210555 }]',
      "master_key: [90210555]",
    ];
    for (const text of texts) expect(problemsOf(text).join()).not.toContain("90210555");
  });

  test("an object is checked like a file", () => {
    expect(() => parseConfig({ lisen: 80 }, { env: {} })).toThrow("Unknown key `lisen`");
    expect(parseConfig(parse(FULL), { env: {} }).api.listen).toEqual({ host: "0.0.0.0", port: 9000 });
  });
});

describe("variables", () => {
  test("the file outranks KEYWARD_REGION, which outranks NOETL_SERVER_REGION", () => {
    const env = { KEYWARD_REGION: "Ours", NOETL_SERVER_REGION: "theirs" };
    expect(parseConfig("region: file", { env }).region).toBe("file");
    expect(parseConfig("", { env }).region).toBe("ours");
    expect(parseConfig("", { env: { ...env, KEYWARD_REGION: "" } }).region).toBe("theirs");
  });

  test("a container needs no file", () => {
    const env = { KEYWARD_LISTEN: "[::]:80", KEYWARD_BEHIND_PROXY: "TRUE", KEYWARD_MASTER_KEY: "key" };
    const { api, master_key } = parseConfig({}, { env });
    expect(api).toMatchObject({ listen: { host: "::", port: 80 }, behind_proxy: true });
    expect((master_key as any).read().revealText()).toBe("key");
  });

  test("KEYWARD_SANDBOX joins the other keys under `engine`, and a wrong word is placed at it", () => {
    const { engine } = parseConfig({ engine: { python: "py" } }, { env: { KEYWARD_SANDBOX: "OFF" } });
    expect(engine).toMatchObject({ python: "py", sandbox: "off" });
    expect(() => parseConfig({}, { env: { KEYWARD_SANDBOX: "no" } })).toThrow("$KEYWARD_SANDBOX");
  });

  test("NoETL's client CA keeps certificates compulsory", () => {
    const env = { NOETL_TLS_CERT: "/c", NOETL_TLS_KEY: "/k", NOETL_TLS_CLIENT_CA: "/ca" };
    expect(parseConfig({}, { env }).api.tls).toEqual({
      cert: "/c",
      key: "/k",
      client_ca: "/ca",
      require_certificate: true,
    });
    expect(problemsOf("", { NOETL_TLS_CLIENT_CA: "/ca" }).join()).toMatch(/`tls.cert` is missing/);
  });
});

describe("secret settings", () => {
  const tokenOf = (source: object, cwd?: string) =>
    parseConfig({ clients: [{ name: "a", token: source }] }, { cwd, env: {} }).api.clients[0].token!;

  test.each(["abc", "abc\n", "abc\r\n", "\uFEFFabc\r\n"])("a file holding %j gives the bare secret", (saved) => {
    expect(
      tokenOf({ file: "t" }, scratch({ t: saved }))
        .read()
        .revealText(),
    ).toBe("abc");
  });

  test("a file is read again when it is replaced", () => {
    const cwd = scratch({ t: "old", next: "new" });
    const token = tokenOf({ file: "t" }, cwd);
    expect(token.read().revealText()).toBe("old");
    renameSync(join(cwd, "next"), join(cwd, "t"));
    expect(token.read().revealText()).toBe("new");
    writeFileSync(join(cwd, "t"), "\n");
    expect(() => token.read()).toThrow("is empty");
  });

  test("what cannot be read fails on use, and names its source", () => {
    const cwd = scratch({ wide: Buffer.from("\uFEFFabc", "utf16le") });
    const [unset, absent, wide] = [{ env: "UNSET" }, { file: "absent" }, { file: "wide" }].map((s) => tokenOf(s, cwd));
    expect(() => unset.read()).toThrow(/UNSET.*not set/);
    expect(() => absent.read()).toThrow(/absent.*ENOENT/);
    expect(() => wide.read()).toThrow("not UTF-8");
  });
});

test("keyward's own files are listed, and what tools share is not", () => {
  const config = parseConfig(FULL, { file: "/etc/kw/keyward.yaml", env: { KUBECONFIG: "/a/kube:/b/kube" } });
  const inDirectory = ["keyward.yaml", "master.key", "peer.token", "server.key", "state", "vault.token"];
  expect(config.ownFiles.toSorted()).toEqual(["/a/kube", "/b/kube", ...inDirectory.map((name) => `/etc/kw/${name}`)]);
});

test.each([{ providers: { k8s: { kubeconfig: "kube" } } }, { jobs: { kubeconfig: "kube", namespaces: { etl: {} } } }])(
  "the token and key files of the kubeconfig in %j are keyward's own",
  (settings) => {
    const users = [{ name: "a", user: { tokenFile: "t", "client-key": "k", "client-certificate": "c" } }];
    const cwd = scratch({ kube: JSON.stringify({ users }) });
    const { ownFiles } = parseConfig(settings, { cwd, env: {} });
    expect(["t", "k", "c"].map((name) => ownFiles.includes(join(cwd, name)))).toEqual([true, true, false]);
  },
);

test("the grants for the policy document hold no token", () => {
  const grants = JSON.stringify(parseConfig(FULL, { env: {} }).grants);
  expect(grants).toContain("orders_*");
  expect(grants).not.toMatch(/literal-token|issuer-token/);
});

test("the JSON Schema takes a full configuration and refuses a misspelt key", () => {
  const validate = new Ajv({ strict: false, validateFormats: false }).compile(configJsonSchema());
  expect(validate(parse(FULL)) || validate.errors).toBe(true);
  expect(validate({})).toBe(true);
  expect(validate(parse(FULL.replace("rate_limit", "rate_limt")))).toBe(false);
});

describe("the manual", () => {
  const pages = ["docs/configuration.md", "docs/clients.md"].map((page) => readFileSync(page, "utf8"));

  test("has examples that load", () => {
    const examples = pages.flatMap((page) => [...page.matchAll(/```yaml\n(.*?)```/gs)].map(([, text]) => text));
    expect(examples.length).toBeGreaterThan(3);
    for (const example of examples) expect(parseConfig(example, { env: {} }).warnings).toEqual([]);
  });

  test("names every top-level key", () => {
    for (const key of Object.keys(configJsonSchema().properties!))
      expect(pages[0]).toMatch(new RegExp(`\\| \`${key}[.\`]`));
  });
});
