import { expect, test } from "vitest";
import { Secret } from "../../../../src/core/secret.js";
import { startHttp } from "../../../support/http.js";
import { startTcp } from "../../../support/tcp.js";
import { testCertificate } from "../../../support/tls.js";
import { testEngine } from "../../support.js";

const TOKEN = "tulip-42-zebra";
const PEM = JSON.stringify(testCertificate().cert);
const body = (tool: string, ...entries: string[]) =>
  `keychain: [${entries.join(", ")}]\nworkflow: [{ step: start, tool: { ${tool} } }]`;
const composed = (name: string, from: string, more: string) =>
  `{ name: ${name}, kind: static, map: { token: "{{ keychain.${from}.token }}", ${more} } }`;
/** This spelling of our own server's address stands for another machine. */
const asRemote = (address: string) => address.replace("127.0.0.1", "127.1");

test("an entry built on another of the playbook's cannot turn verification off", async () => {
  await using api = await startHttp(() => ({}), testCertificate());
  const { run } = await testEngine({ config: { keychain: [{ name: "api", values: { token: TOKEN } }] } });
  const entries = [composed("inner", "api", 'verify_ssl: "false"'), composed("outer", "inner", 'verify_ssl: "false"')];
  const { error } = await run(body(`kind: http, url: "${api.url}", verify_ssl: false, auth: outer`, ...entries));
  expect([error?.code, api.requests]).toEqual(["CONN_ERROR", []]);
});

test("a bound credential goes under an authority that was stored, and under none that the playbook wrote", async () => {
  await using api = await startHttp(() => ({}), testCertificate());
  const destinations = [`127.0.0.1:${api.port}`];
  const keychain = [
    { name: "api", values: { token: TOKEN }, destinations },
    { name: "pki", values: { ssl_ca: testCertificate().cert } },
  ];
  const { run } = await testEngine({ config: { keychain } });
  const http = `kind: http, url: "${api.url}"`;
  const own = composed("own", "api", `password: p, user: u, ssl_ca: ${PEM}`);
  for (const written of [
    body(`${http}, auth: own`, own),
    body(`${http}, auth: alias`, own, "{ name: alias, kind: credential, credential: own }"),
    body(`${http}, auth: { a: api, b: ca }`, `{ name: ca, kind: static, map: { ssl_ca: ${PEM} } }`),
    body(`kind: postgres, host: 127.0.0.1, port: ${api.port}, auth: own, command: SELECT 1`, own),
    body(
      `kind: nats, url: "nats://${destinations[0]}", operation: kv_keys, bucket: b, auth: nats`,
      composed("nats", "api", `ssl_ca: ${PEM}`),
    ),
    body(`kind: subscription, source: kafka, brokers: "${destinations[0]}", topic: t, group: g, auth: own`, own),
  ]) {
    expect((await run(written)).error?.message, written).toContain("`api` has the server verified");
  }
  expect(api.requests).toEqual([]);

  const stored = composed("own", "api", 'ssl_ca: "{{ keychain.pki.ssl_ca }}"');
  for (const written of [body(`${http}, auth: { a: api, b: pki }`), body(`${http}, auth: own`, stored)]) {
    expect((await run(written)).error, written).toBeUndefined();
  }
  expect(api.requests.map(({ headers }) => headers.authorization)).toEqual([`Bearer ${TOKEN}`, `Bearer ${TOKEN}`]);
});

test("a playbook's `map` lowers TLS only with what the secret itself says under that key", async () => {
  await using api = await startHttp(() => ({}), testCertificate());
  const server = await startTcp((socket) => socket.once("data", () => socket.end("N")));
  const [host, port] = asRemote(server.address).split(":");
  const rules = [{ match: "local:api*", destinations: [`127.0.0.1:${api.port}`, `${host}:${port}`] }];
  const { run, store } = await testEngine({ config: { rules } });
  const stored = {
    api: { token: TOKEN, debug: "false", cache: "disable" },
    api_lax: { token: "lax-token-7781", verify_ssl: "false" },
    api_private: { token: "private-token-5512", ssl_ca: testCertificate().cert },
    pki: { ssl_ca: testCertificate().cert },
    mine: { verify_ssl: "false", sslmode: "disable", ssl_ca: testCertificate().cert },
  };
  for (const [name, data] of Object.entries(stored)) {
    await store.credentials.set({ name, type: "generic", data: Secret.fromJson(data) });
  }
  const own = (map: string) => `{ name: own, provider: local, map: { ${map} } }`;
  const withToken = (more: string) => own(`token: "api#token", ${more}`);
  const http = `kind: http, url: "${api.url}", verify_ssl: false`;
  const postgres = `kind: postgres, host: "${host}", port: ${port}, command: SELECT 1, auth: own`;
  const alias = "{ name: alias, credential: own }";
  for (const [written, refusal] of [
    [body(`${http}, auth: own`, withToken('verify_ssl: "mine#verify_ssl"')), "SELF_SIGNED_CERT"],
    [body(`${http}, auth: alias`, withToken('verify_ssl: "api#debug"'), alias), "SELF_SIGNED_CERT"],
    [body(`${http}, auth: own`, withToken('ssl_ca: "mine#ssl_ca"')), "has the server verified"],
    [body(`${http}, auth: { a: api, b: own }`, own('ssl_ca: "mine#ssl_ca"')), "has the server verified"],
    [body(`${http}, auth: { a: api, b: { provider: local, key: pki, type: tls } }`), "has the server verified"],
    [body(postgres, own('password: "api#token", sslmode: "mine#sslmode"')), "does not offer TLS"],
    [body(postgres, own('password: "api#token", sslmode: "api#cache"')), "does not offer TLS"],
  ] as const) {
    expect((await run(written)).error?.message, written).toContain(refusal);
  }
  expect(api.requests).toEqual([]);

  await run(body(`${http}, auth: own`, own('token: "api_lax#token", verify_ssl: "api_lax#verify_ssl"')));
  await run(body(`${http}, auth: own`, own('token: "api_private#token", ssl_ca: "api_private#ssl_ca"')));
  const sent = api.requests.map(({ headers }) => headers.authorization);
  expect(sent).toEqual(["Bearer lax-token-7781", "Bearer private-token-5512"]);
});

test("`fields` cannot lower TLS under another spelling, and a source need not be a PostgreSQL login", async () => {
  const firstCodes: number[] = [];
  const server = await startTcp((socket) =>
    socket.once("data", (first: Buffer) => (firstCodes.push(first.readUInt32BE(4)), socket.end("N"))),
  );
  const address = asRemote(server.address);
  const keychain = [
    { name: "db", values: { password: TOKEN }, destinations: [address] },
    { name: "odd", value: "https://example.com/not-a-login", destinations: [address] },
  ];
  const { run } = await testEngine({ config: { keychain } });
  const fields = `{ dsn: "postgres://app@${address}/db?%73slmode=disable" }`;
  for (const login of [
    `auth: { key: db, fields: ${fields} }`,
    `connection_string: "postgres://app@${address}/db", password: "{{ keychain.odd }}"`,
  ]) {
    const { error } = await run(body(`kind: postgres, command: SELECT 1, ${login}`));
    expect(error?.message, login).toContain("does not offer TLS");
  }
  const SSL_REQUEST = 80877103;
  expect(firstCodes).toEqual([SSL_REQUEST, SSL_REQUEST]);
});
