import { truncateSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { verifyExport } from "../../src/audit/evidence/verify-export.js";
import { newKeyPair } from "../../src/core/sealed.js";
import { Secret } from "../../src/core/secret.js";
import { builtInGeography } from "../../src/residency/geography.js";
import { readTenantFile } from "../../src/residency/tenant-file.js";
import { admin, client, dbInVault, serve } from "../api/support.js";
import { appendMany, editLines, exportOf, linkTo, read, testLog } from "../audit/support.js";
import { EU, US, client as caller, code, testKeychain } from "../keychain/support.js";
import { directly } from "../store/support.js";
import { keyward } from "../support/command.js";
import { startFakeVault } from "../support/fakes/vault.js";
import { startHttp } from "../support/http.js";
import { issuer } from "../support/issuer.js";
import { scratch } from "../support/scratch.js";

const KIB = 1_024;
const MIB = KIB * KIB;
const x = (length: number) => "x".repeat(length);

async function resolveAs(token: string, settings: object, name = "db") {
  const { status, body } = await (await serve(settings, { files: issuer.files })).resolve(token, { name });
  if (status !== 200) throw body;
}

/** Authenticates with an issuer whose document at `path` has this many bytes. */
async function withDocument(path: string, bytes: number) {
  await using server = await startHttp(({ url }, response) => {
    const document = { issuer: server.url, jwks_uri: `${server.url}/keys`, keys: [issuer.jwk] };
    response.end(JSON.stringify(document).padEnd(url === path ? bytes : 0));
  });
  const oidc = { ...issuer.settings, issuer: server.url, jwks_file: undefined };
  await resolveAs(await issuer.sign({ iss: server.url }), { clients: [{ name: "c", allow: ["db"], oidc }] });
}

// prettier-ignore
test.each<[what: string, limit: number, code: string, attempt: (size: number) => Promise<unknown>]>([
  ["a claim that fills a setting", 253, "unauthenticated", async (n) => resolveAs(await issuer.sign({ tenant: x(n) }), {
    clients: [{ name: "c", allow: ["db", "{{ claims.tenant }}/*"], oidc: issuer.settings }],
  })],
  ["an issuer's discovery document", MIB, "provider_unavailable", (n) => withDocument("/.well-known/openid-configuration", n)],
  ["an issuer's key set", MIB, "provider_unavailable", (n) => withDocument("/keys", n)],
  ["a name that a template made", 512, "too_large", (n) => testKeychain({ keychain: [
    { name: "e", credential: `{{ 'x' * ${n} }}` }, { name: x(512), kind: "static", map: { a: "value" } },
  ] }).read("e")],
  ["thousands of template steps for names, and as many for values,", 499, "too_large", (n) => {
    const work = `{% set s = 'x' * ${n * 1_000 * 16} %}`;
    return testKeychain({ keychain: [
      { name: "e", credential: `${work}source` }, { name: "source", kind: "static", map: { a: `${work}value` } },
    ] }).read("e");
  }],
  ["a provider's failed tries before one succeeds", 3, "provider_unavailable", async (n) => {
    const vault = await startFakeVault();
    onTestFinished(vault.stop);
    vault.put("secret/db", { a: "value" });
    vault.intercept((_, response) => response.writeHead(503).end(), n);
    const keychain = [{ name: "db", provider: "vault", ref: "secret/db" }];
    await resolveAs("admin", { clients: [admin], providers: { vault: vault.settings }, keychain });
  }],
  ["a broker's reply", 16 * MIB, "broker_unavailable", async (n) => {
    await using broker = await startHttp((_, response) => response.end('{"alg":"","v":1,"eph_pub":"","ciphertext":""}'.padEnd(n)));
    const keychain = [{ name: "e", provider: "vault", region: EU, residency: "strict" }];
    const { resolve } = testKeychain({ region: US, keychain, brokers: { [EU]: { url: broker.url } } });
    await resolve("e", { caller: caller({ region: US }), recipient: newKeyPair().publicKey });
  }],
  ["a broker's timeout, in seconds", 600, "invalid_config", async (n) =>
    testKeychain({ region: US, brokers: { [EU]: { url: "https://broker.example", timeout: `${n}s` } } })],
  ["KiB of an audit record", 1_023, "audit_unavailable", async (n) => (await testLog()).audit.append(read({ name: x(n * KIB) }))],
])("%s may be %d, and one more is %s", async (_, limit, expected, attempt) => {
  await attempt(limit);
  await expect(attempt(limit + 1)).rejects.toMatchObject(code(expected));
});

test.each([
  ["POST /v1/auth/jwt/login", {}],
  ["POST /console/sign-in", {}],
  ["POST /", { "x-amz-target": "secretsmanager.GetSecretValue" }],
])("%s takes 64 KiB, and its refusal of more names no setting", async (line, headers) => {
  const { url } = await serve({ clients: [admin] });
  const send = async (bytes: number) =>
    (await fetch(url + line.slice("POST ".length), { method: "POST", headers, body: "{}".padEnd(bytes) })).text();
  expect(await send(64 * KIB)).not.toContain("larger than");
  const refusal = await send(64 * KIB + 1);
  expect([refusal.includes("larger than 65536 bytes"), refusal.includes("body_bytes")]).toEqual([true, false]);
});

test("a worker's name has no control character, and an audit filter has 1,000 characters", async () => {
  const { call } = await serve({ clients: [admin] });
  const replies = [
    await call("admin", "POST /api/worker/pool/register", { name: "a b" }),
    await call("admin", "POST /api/worker/pool/register", { name: "a\tb" }),
    await call("admin", `GET /v1/audit?entry=${x(1_000)}`),
    await call("admin", `GET /v1/audit?entry=${x(1_001)}`),
  ];
  expect(replies.map(({ body }) => body.code)).toEqual([undefined, "invalid_request", undefined, "invalid_request"]);
});

test("watches and audit streams share `limits.streams`", async () => {
  const reader = (name: string) => client(name, { roles: ["audit", "resolve"], allow: ["db"] });
  const { url } = await serve({ ...(await dbInVault()), clients: ["a", "b", "c"].map(reader), limits: { streams: 4 } });
  const replies: Response[] = [];
  for (const [index, token] of [..."aaabbc"].entries()) {
    const headers = { authorization: `Bearer ${token}` };
    replies.push(
      await (index % 2 === 0
        ? fetch(`${url}/v1/audit/stream?follow=true`, { headers })
        : fetch(`${url}/v1/watch`, { method: "POST", headers, body: '{"names":["db"]}' })),
    );
  }
  expect(replies.map(({ status }) => status)).toEqual([200, 200, 503, 200, 200, 503]);
  expect([await replies[2].json(), await replies[5].json()]).toMatchObject(Array(2).fill(code("overloaded")));
});

test("a variable under `exec` takes 128 KiB with its name, `=` and its final NUL", async () => {
  const exec = (bytes: number) => {
    const keychain = [{ name: "big", kind: "static", map: { k: x(bytes - "BIG=\0".length) } }];
    const cwd = scratch({ "keyward.yaml": JSON.stringify({ keychain }) });
    return keyward(["exec", "--env", "BIG=big.k", "--", "sh", "-c", "echo ${#BIG}"], { cwd });
  };
  expect(await Promise.all([exec(128 * KIB), exec(128 * KIB + 1)])).toMatchObject([
    { status: 0, stdout: "131067\n" },
    { status: 1, stdout: "", stderr: expect.stringContaining("too_large") },
  ]);
});

test("a witness keeps 10,000 writers of one peer, and goes on with those", async () => {
  const witness = await testLog();
  directly(witness.directory).exec(
    `WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 9999)
     INSERT INTO audit_witnessed_writers (writer, log, public_key, peer) SELECT 'old-' || n, 'old', '', 'eu' FROM numbers`,
  );
  const [last, further] = await Promise.all([1, 2].map(() => testLog({ witnesses: linkTo(witness.audit) })));
  const statuses = [];
  for (const { audit } of [last, further, last]) {
    await audit.append(read());
    statuses.push(await audit.evidence.sendToWitnesses().catch((error) => error.message));
  }
  expect(statuses).toEqual([undefined, expect.stringContaining("10000 writers"), undefined]);
});

test("a manifest of 200,000 lines is read, and one of more is not", async () => {
  const { audit } = await testLog();
  await appendMany(audit, 1);
  const directory = await exportOf(audit);
  const withLines = async (length: number) => {
    editLines(join(directory, "manifest.json"), (lines) => lines.concat(Array(length - lines.length).fill(" ")));
    return (await verifyExport(directory)).manifest?.count;
  };
  expect([await withLines(200_000), await withLines(200_001)]).toEqual([2, undefined]);
});

test.each([
  ["3 secrets, as `max_entries` says", [1, 1, 1], [1, 1, 1, 1]],
  ["64 MiB, with their keys", [32 * MIB, 32 * MIB - KIB], [32 * MIB, 32 * MIB]],
])("the cache holds %s, and then drops the least recently used", async (_, ...cases) => {
  const readAgain = [];
  for (const sizes of cases) {
    const keychain = sizes.map((_, n) => ({ name: `e${n}`, provider: "vault", ref: `secret/${n}` }));
    const { resolve, secrets, calls } = testKeychain({ keychain, cache: { max_entries: 3 } });
    for (const [n, size] of sizes.entries()) secrets[`secret/${n}`] = new Secret(Buffer.alloc(size, "a"));
    for (const { name } of [...keychain, ...keychain.toReversed()]) await resolve(name);
    readAgain.push(calls.slice(sizes.length).map(({ path }) => path));
  }
  expect(readAgain).toEqual([[], ["secret/0"]]);
});

test("a tenant file of 64 MiB is read, and a larger one is not", async () => {
  const file = join(scratch({ "t.csv": "no,header\n".repeat(200) }), "t.csv");
  const withBytes = (bytes: number) => (truncateSync(file, bytes), readTenantFile(file, builtInGeography));
  await expect(withBytes(64 * MIB)).rejects.toThrow("No line names the columns");
  await expect(withBytes(64 * MIB + 1)).rejects.toThrow("larger than 64 MiB");
});

test("`attest` lists 10,000 violations and unpaired crossings and counts the rest, as a page has 10,000", async () => {
  const { keyward, call } = await serve({ clients: [admin] });
  const { audit } = keyward;
  for (const [added, total] of [
    [10_000, 10_000],
    [1, 10_001],
  ]) {
    await appendMany(audit, added, () => read({ outcome: "brokered", broker_region: EU, client_region: US }));
    const { violations, violation_count, crossings } = await audit.evidence.attest({ home: [EU], notIn: [US] });
    expect([violations.length, crossings.unpaired.length]).toEqual([10_000, 10_000]);
    expect([violation_count, crossings.unpaired_count]).toEqual([total, total]);
    const { body } = await call("admin", "GET /v1/audit?operation=resolve&limit=10001");
    expect([body.records.length, Boolean(body.next_cursor)]).toEqual([10_000, total > 10_000]);
  }
});
