import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { brotliCompressSync, gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { KeywardError } from "../../../src/core/errors.js";
import type { JsonObject } from "../../../src/core/json.js";
import { startHttp } from "../../support/http.js";
import { testCertificate } from "../../support/tls.js";
import { testEngine } from "../support.js";
import { credential, startTools } from "./harness.js";

async function sent(fields: JsonObject, auth?: ReturnType<typeof credential>) {
  await using api = await startHttp(() => ({}));
  const outcome = await startTools().run(
    "http",
    { url: `${api.url}/p?a=%7e`, ...fields },
    { credentials: auth ? { auth } : {} },
  );
  return { outcome, request: api.requests[0]! };
}

describe("an HTTP request", () => {
  const post = { method: "post" };
  const form = "application/x-www-form-urlencoded";

  test.each<[JsonObject, object]>([
    [{ params: { n: 1, no: null, list: ["x y", true] } }, { url: "/p?a=%7e&n=1&list=x+y&list=true" }],
    [
      { method: "DELETE", params: { id: 0, q: "" } },
      { method: "DELETE", url: "/p?a=%7e&id=0&q=" },
    ],
    [{ data: { q: "&" } }, { method: "GET", url: "/p?a=%7e&q=%26", body: "" }],
    [
      { ...post, json: { id: 9007199254740993n }, form: null },
      { method: "POST", body: '{"id":9007199254740993}' },
    ],
    [
      { ...post, form: { a: "1&2" }, data: null },
      { body: "a=1%262", headers: { "content-type": form } },
    ],
    [
      { ...post, data: { query: { q: 1 }, body: [2] } },
      { url: "/p?a=%7e&q=1", body: "[2]" },
    ],
    [
      { ...post, data: { query: "{ me }" } },
      { body: '{"query":"{ me }"}', headers: { "content-type": "application/json" } },
    ],
    [{ ...post, payload: { a: 1 }, headers: { "Content-Type": form } }, { body: "a=1" }],
    [
      { ...post, body: "as is\n", headers: { "X-N": 5, "X-None": null } },
      { body: "as is\n", headers: { "x-n": "5" } },
    ],
    [{ ...post, json: "plain" }, { body: '"plain"' }],
    [
      { ...post, body: "5 €", headers: { "Content-Type": "text/csv; charset=windows-1252" } },
      { bytes: Buffer.of(53, 32, 128) },
    ],
    [{ ...post, json: { base64: "AP8=", size: 2 } }, { body: '{"base64":"AP8=","size":2}' }],
  ])("carries the fields of example %#", async (fields, expected) =>
    expect((await sent(fields)).request).toMatchObject(expected),
  );

  test.each<JsonObject>([
    { json: '{"a": 1,}' },
    { body: "日本", headers: { "content-type": "text/plain; charset=latin1" } },
    { params: { file: { base64: "AP8=", size: 2 } } },
    { method: "delete", params: { tenant: "a", id: null } },
    { method: "DELETE", data: { id: [null] } },
    { method: "PATCH", params: { id: [] } },
    { files: { a: { filname: "x", content: "x" } } },
    { files: { a: "x" }, json: 1 },
  ])("is not sent with %j", async (fields) => {
    expect(await sent({ ...post, ...fields })).toMatchObject({
      outcome: { error: { code: "CONFIG" } },
      request: undefined,
    });
  });

  test("uploads a file of the work directory", async () => {
    await using api = await startHttp(() => ({}));
    const { run, workspace } = startTools();
    writeFileSync(join((await workspace.sandbox()).workDirectory, "a.bin"), Buffer.of(0, 255));
    await run("http", { ...post, url: api.url, files: { doc: { path: "a.bin" } } });
    const [{ bytes, headers }] = api.requests as [any];
    const file = (await new Response(bytes, { headers }).formData()).get("doc") as File;
    expect([file.name, Buffer.from(await file.arrayBuffer())]).toEqual(["a.bin", Buffer.of(0, 255)]);
  });

  test("presents a credential's certificate and trusts its authority, for that origin only", async () => {
    const { cert, key } = testCertificate();
    await using away = await startHttp(() => ({}), testCertificate());
    const mutual = { cert, key, ca: cert, requestCert: true };
    await using api = await startHttp(
      ({ url }, response) => (url === "/" ? {} : response.writeHead(302, { location: away.url }).end()),
      mutual,
    );
    const call = (url: string, keys: JsonObject) =>
      startTools().run("http", { url }, { credentials: { auth: credential(undefined, { ssl_ca: cert, ...keys }) } });
    expect((await call(api.url, { ssl_cert: cert, ssl_key: key })).status).toBe("success");
    expect((await call(api.url, {})).error.code).toBe("CONN_ERROR");
    expect((await call(`${api.url}/away`, { ssl_cert: cert, ssl_key: key })).error.hint).toContain("certificate");
  });

  test("a multipart form keeps its names and values as text", async () => {
    const { request } = await sent({
      ...post,
      payload: { 'a"b': "x\r\n--y" },
      headers: { "content-type": "multipart/form-data" },
    });
    const parsed = await new Response(request.body, {
      headers: { "content-type": request.headers["content-type"]! },
    }).formData();
    expect([...parsed]).toEqual([['a"b', "x\r\n--y"]]);
  });

  test.each<[string | undefined, string | JsonObject, object]>([
    ["bearer", { access_token: "t0" }, { authorization: "Bearer t0" }],
    [undefined, "t1", { authorization: "Bearer t1" }],
    ["oauth2", '{"token": "t2"}', { authorization: "Bearer t2" }],
    ["basic", { user: "ü", password: "p:w" }, { authorization: "Basic w7w6cDp3" }],
    ["api_key", { key: "k0" }, { "x-api-key": "k0", authorization: "mine" }],
    ["api_key", { header: "X-Mine", api_key: "k1" }, { "x-mine": "k1" }],
    ["api_key", { key: "X-Named", value: "k2" }, { "x-named": "k2" }],
    ["header", { "X-One": "1", "X-Two": 2 }, { "x-one": "1", "x-two": "2" }],
  ])("applies a credential of type %s: %j", async (type, value, headers) => {
    const { request } = await sent({ headers: { Authorization: "mine" } }, credential(type, value));
    expect(request.headers).toMatchObject(headers);
  });

  test.each<[string, JsonObject, object]>([
    ["bearer", { token: "tulip-42-zebra\n" }, { code: "invalid_value", hint: expect.stringContaining("trim") }],
    ["bearer", { pasword: "x" }, { code: "CONFIG" }],
    ["postgres", { user: "u", password: "p" }, { code: "CONFIG" }],
    ["bearer", { token: "t", base_url: "https://api.example.com" }, { code: "destination_forbidden" }],
  ])("is not sent with the %s credential %j", async (type, value, error) => {
    expect(await sent({}, credential(type, value))).toMatchObject({ outcome: { error }, request: undefined });
  });

  test("goes where `admit` says", async () => {
    await using standIn = await startHttp(() => ({}));
    const admit = async (url: URL) => new URL(url.pathname, standIn.url);
    const { data } = await startTools().run("http", { endpoint: "https://api.invalid/x" }, { admit });
    expect([data.url, standIn.requests[0]?.url]).toEqual(["https://api.invalid/x", "/x"]);
  });

  test("checks the server's certificate unless told not to", async () => {
    await using api = await startHttp(() => ({}), testCertificate());
    const { run } = startTools();
    expect((await run("http", { url: api.url, verify_ssl: "false" })).status).toBe("success");
    expect((await run("http", { url: api.url })).error).toMatchObject({
      code: "CONN_ERROR",
      hint: expect.stringContaining("certificate"),
    });
  });

  test("a gateway posts the request's id, status and data", async () => {
    await using api = await startHttp(() => ({}));
    await startTools().run("gateway", { url: api.url, request_id: "r1" }, { input: { data: [1] } });
    expect(api.requests).toMatchObject([{ method: "POST", body: '{"request_id":"r1","status":"success","data":[1]}' }]);
  });
});

describe("a redirect", () => {
  const redirecting = () =>
    startHttp(({ url }, response) => {
      const query = new URL(url, "http://here").searchParams;
      return query.has("to")
        ? response.writeHead(Number(query.get("status") ?? 302), { location: query.get("to")! }).end()
        : {};
    });
  const credentials = { auth: credential("api_key", { key: "k" }) };
  const headers = { "X-Templated": "secret", Cookie: "c=1", Accept: "text/x" };

  test("keeps every header within an origin, takes no secret to another, and admits each hop", async () => {
    await using home = await redirecting();
    await using away = await redirecting();
    const url = `${home.url}/?to=${encodeURIComponent(`/?to=${away.url}/end`)}`;
    const { admitted, data } = await startTools().run("http", { url, headers }, { credentials });
    expect(home.requests[1]?.headers).toMatchObject({ "x-api-key": "k", "x-templated": "secret" });
    expect(Object.keys(away.requests[0]!.headers).sort()).toEqual(["accept", "connection", "host", "user-agent"]);
    expect([admitted.length, admitted[2], data.url]).toEqual([3, `${away.url}/end`, `${away.url}/end`]);
  });

  test("is not followed to a place that is not admitted", async () => {
    await using home = await redirecting();
    await using away = await redirecting();
    const admit = async (url: URL) =>
      url.origin === home.url ? url : Promise.reject(new KeywardError("destination_forbidden", "No."));
    const { error } = await startTools().run("http", { url: `${home.url}/?to=${away.url}` }, { admit });
    expect([error.code, away.requests]).toEqual(["destination_forbidden", []]);
  });

  test.each([
    [302, "GET", ""],
    [303, "GET", ""],
    [307, "POST", "[1]"],
  ])("with status %i continues as %s", async (status, method, body) => {
    await using api = await redirecting();
    await startTools().run("http", { url: `${api.url}/?status=${status}&to=/end`, method: "POST", json: [1] });
    expect(api.requests[1]).toMatchObject({ url: "/end", method, body });
  });

  test("ends at a loop, at another scheme, or when the playbook does not follow", async () => {
    await using api = await redirecting();
    const codeOf = async (fields: JsonObject) => (await startTools().run("http", fields)).error.code;
    expect(await codeOf({ url: `${api.url}/?to=%23again` })).toBe("TOO_MANY_REDIRECTS");
    expect(await codeOf({ url: `${api.url}/?to=file:///x` })).toBe("CONFIG");
    expect(await codeOf({ url: `${api.url}/?to=/end`, follow_redirects: false })).toBe("HTTP_302");
  });
});

describe("an HTTP response", () => {
  async function received(body: string | Buffer, headers = {}, fields = {}, status = 200) {
    await using api = await startHttp((_, response) => response.writeHead(status, headers).end(body));
    return await startTools({ settings: { tool_limits: { response_bytes: 1_000 } } }).run("http", {
      url: api.url,
      ...fields,
    });
  }

  test.each<[string | Buffer, object, object, unknown]>([
    ['\uFEFF{"id": 9007199254740993}', {}, {}, { id: 9007199254740993n }],
    ["[1]", {}, { response_type: "text" }, "[1]"],
    [Buffer.from([0xe9]), { "content-type": "text/plain; charset=ISO-8859-1" }, {}, "é"],
    [Buffer.from([0, 0xff, 0x80, 10]), {}, {}, { base64: "AP+ACg==", size: 4 }],
    [gzipSync("[2]"), { "content-encoding": "gzip" }, {}, [2]],
    [brotliCompressSync("[3]"), { "content-encoding": "br" }, {}, [3]],
    ["", { "content-encoding": "gzip" }, {}, ""],
  ])("is decoded in example %#", async (body, headers, fields, value) => {
    const { data } = await received(body, headers, fields);
    expect([data.data, data.body]).toEqual([value, value]);
  });

  test("that is not the text it was asked to be is an error", async () => {
    expect((await received(Buffer.of(0xe9), {}, { response_type: "text" })).error.code).toBe("BAD_ENCODING");
  });

  test.each(["a", "\n\0", "\xff"])(
    "of exactly the limit, made of %j, fits in a result of twice the limit",
    async (filling) => {
      const limit = 2 ** 16;
      await using api = await startHttp(({ url }, response) =>
        response.end(Buffer.alloc(Number(url.slice(1)), filling, "latin1")),
      );
      const { run } = await testEngine({
        engine: { max_result_bytes: 2 * limit, tool_limits: { response_bytes: limit } },
      });
      const get = (size: number) => run(`workflow: [{ step: start, tool: { kind: http, url: "${api.url}/${size}" } }]`);
      expect([(await get(limit)).status, (await get(limit + 1)).error?.code]).toEqual(["COMPLETED", "too_large"]);
    },
  );

  test("keeps its body and headers when the status is an error", async () => {
    expect(await received("slow down", { "Retry-After": "7" }, { response_type: "json" }, 429)).toMatchObject({
      data: { data: "slow down" },
      error: { details: { retry_after: 7 } },
      facts: { http: { status: 429, headers: { "retry-after": "7" } } },
    });
  });

  test("is refused past the limit, compressed or not, and when it is not the JSON that was asked for", async () => {
    expect((await received("x".repeat(1_001))).error.code).toBe("too_large");
    expect((await received(gzipSync("[2]").subarray(0, 12), { "content-encoding": "gzip" })).error.code).toBe(
      "BAD_ENCODING",
    );
    expect((await received(gzipSync("x".repeat(100_000)), { "content-encoding": "gzip" })).error.code).toBe(
      "too_large",
    );
    expect((await received("<html>", {}, { response_type: "json" })).error.kind).toBe("parse");
  });
});
