import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { request as httpRequest } from "node:http";
import { type Socket, connect } from "node:net";
import { buffer, text } from "node:stream/consumers";
import { connect as connectTls } from "node:tls";
import { gzipSync } from "node:zlib";
import packet from "dns-packet";
import fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { revealForTemplate } from "../../src/core/credential.js";
import { KeywardError } from "../../src/core/errors.js";
import { Network } from "../../src/core/network/index.js";
import { signAwsRequest } from "../../src/core/sigv4.js";
import { createNetworkGuard } from "../../src/egress/guard.js";
import { Relay } from "../../src/egress/relay/index.js";
import { message } from "../../src/egress/relay/postgres-messages.js";
import { ReplyCleaner } from "../../src/egress/relay/reply-cleaner.js";
import { routeOnFixtures } from "../../src/egress/relay/routes.js";
import { CodeCall } from "../../src/engine/tools/code-call.js";
import { splitCredential } from "../../src/engine/tools/placeholder-credential.js";
import { credential } from "../engine/tools/harness.js";
import { startHttp } from "../support/http.js";
import { scratch } from "../support/scratch.js";
import { startTcp } from "../support/tcp.js";
import { makeCertificate, testCertificate } from "../support/tls.js";

const TOKEN = 'to/ken+"é" 4417=';
const SENT = Buffer.from(TOKEN).toString("latin1");
const FAILED = { status: "error", hard: false, data: null, error: { message: "It failed." } } as any;

/** A relay whose clients are sockets of the test, where a sandbox would have its programs. */
async function startCall({ deny = [] as string[], fixtureOrigins = undefined as any, trusted = "" } = {}) {
  let authority = "";
  const trust = new Network({ NODE_EXTRA_CA_CERTS: `${scratch({ ca: trusted })}/ca` });
  const relay = new Relay(createNetworkGuard({ allow: [], deny }, trust), async (pem) => void (authority = pem));
  onTestFinished(() => relay.close());
  const records: string[] = [];
  const sandbox = { relay, watchLimits: () => async () => undefined } as any;
  const recordRefusal = async (place: string, step?: string) => void records.push(`refused ${place} in ${step}`);
  const call = await CodeCall.start(sandbox, { step: "s", fixtureOrigins, recordRefusal });

  async function dial(port: number, address = "127.0.0.1") {
    const dialled = await relay.dial(address, port);
    if (!dialled) throw new Error("refused");
    const front = await startTcp((socket) => dialled.attach(socket));
    return connect({ host: "127.0.0.1", port: Number(front.address.split(":")[1]), allowHalfOpen: true });
  }

  async function send(url: string, { headers = {}, body, address, servername, path }: any = {}) {
    const { protocol, host, hostname, port, pathname, search } = new URL(url);
    let socket: Socket = await dial(Number(port || 443), address);
    const name = servername ?? (hostname === "127.0.0.1" ? undefined : hostname);
    if (protocol === "https:") socket = connectTls({ socket, ca: authority, host: hostname, servername: name });
    const options = { method: body ? "POST" : "GET", path: path ?? pathname + search, headers: { host, ...headers } };
    const [reply] = await once(httpRequest({ ...options, createConnection: () => socket }).end(body), "response");
    return { status: reply.statusCode, headers: reply.headers, body: (await buffer(reply)).toString() };
  }

  async function placeholders(value: any, destinations: string[], type?: string, record?: () => Promise<void>) {
    const held = { ...credential(type, value), destinations: [destinations] };
    const recordUse = record ?? (async (place: string) => void records.push(`used at ${place}`));
    return revealForTemplate(await call.placeholdersFor(held, recordUse)) as any;
  }
  return { relay, call, records, dial, send, placeholders };
}

describe("the relay", () => {
  test("takes a composed credential's TLS from its sources", async () => {
    const bound = (value: any) => ({ ...credential("postgres", value), destinations: [["db.keyward.test:5432"]] });
    const source = bound({ password: TOKEN });
    const tlsOf = (keys: object) => {
      const composed = { ...bound({ password: TOKEN, ...keys }), isComposed: true };
      return splitCredential(composed, [composed, source]).withheld.postgres();
    };
    expect(tlsOf({ sslmode: "disable" })).toMatchObject({ sslmode: "disable", offHostMode: "verify-full" });
    expect(() => tlsOf({ ssl_ca: testCertificate().cert })).toThrow("would choose by whom");
  });

  test.each([
    [{}, "`sslmode`, verify-full, demands it"],
    [{ sslmode: "prefer" }, "reached"],
  ])("logs in to PostgreSQL on another machine without TLS only if the credential says so: %j", async (keys, said) => {
    const server = await startTcp((socket) =>
      socket.once("data", () => socket.once("data", () => socket.end(message("E", "reached"))).write("N")),
    );
    // This spelling of our own server's address stands for another machine.
    const fixtureOrigins = { "127.0.0.1:5432": `postgres://${server.address.replace("127.0.0.1", "127.1")}` };
    const { dial, placeholders } = await startCall({ fixtureOrigins });
    const { password } = await placeholders({ password: TOKEN, ...keys }, ["127.0.0.1:5432"], "postgres");
    const client = await dial(5432);
    client.write(Buffer.concat([message("", 3 << 16, "user\0app\0\0"), message("p", `${password}\0`)]));
    expect(await text(client)).toContain(said);
  });

  test("carries any protocol both ways, whoever speaks first, past a half close", async () => {
    const server = await startTcp((socket) => {
      socket.allowHalfOpen = true;
      socket.write("hello;");
      const heard: Buffer[] = [];
      socket.on("data", (chunk) => heard.push(chunk)).on("end", () => socket.end(`heard ${heard.join("")}`));
    });
    const { dial, placeholders } = await startCall();
    const token = await placeholders(TOKEN, [server.address]);
    const socket = await dial(Number(server.address.split(":")[1]));
    await once(socket, "readable");
    expect(await text(socket.end(token))).toBe(`hello;heard ${token}`);
  });

  test("a large download arrives whole at a slow reader", async () => {
    const data = randomBytes(24 * 2 ** 20);
    const server = await startTcp((socket) => socket.end(data));
    const socket = await (await startCall()).dial(Number(server.address.split(":")[1]));
    const hash = createHash("sha256");
    for await (const chunk of socket) await new Promise((resolve) => setImmediate(resolve, hash.update(chunk)));
    expect(hash.digest("hex")).toBe(createHash("sha256").update(data).digest("hex"));
  });

  test("a server that breaks off does not look like one that finished", async () => {
    const server = await startTcp((socket) => socket.once("data", () => socket.resetAndDestroy()));
    const socket = await (await startCall()).dial(Number(server.address.split(":")[1]));
    socket.write("x");
    await expect(text(socket)).rejects.toMatchObject({ code: "ECONNRESET" });
  });

  test("a denied address is refused, recorded once, and named in the call's error", async () => {
    await using server = await startHttp(() => ({}));
    const { dial, call, records } = await startCall({ deny: ["127.0.0.0/8"] });
    for (let tries = 0; tries < 2; tries++) await expect(dial(server.port)).rejects.toThrow("refused");
    expect(records).toEqual([`refused 127.0.0.1:${server.port} (localhost) in s`]);
    expect((call.explain(FAILED) as any).error.message).toContain(`refused a connection to 127.0.0.1:${server.port}`);
  });

  test("on fixtures a listed origin leads to its stand-in, and another name nowhere", async () => {
    await using standIn = await startHttp(({ url }) => ({ url }));
    const { relay, send, records } = await startCall({ fixtureOrigins: { "https://api.shop.test": standIn.url } });
    const addressOf = async (name: string) => {
      const query = packet.encode({ id: 1, type: "query", questions: [{ name, type: "A" }] });
      return (packet.decode((await relay.answerQuery(query))!).answers![0] as any).data;
    };
    const [listed, other] = [await addressOf("API.shop.test"), await addressOf("other.test")];
    expect([listed, other]).toEqual(["127.254.0.1", "127.254.0.2"]);
    expect((await send("https://api.shop.test/a", { address: listed })).body).toBe('{"url":"/a"}');
    expect(await relay.dial(other, standIn.port)).toBeUndefined();
    expect(await relay.dial(listed, standIn.port)).toBeUndefined();
    expect(records).toEqual(["other.test", "api.shop.test"].map((name) => `refused ${name}:${standIn.port} in s`));
    expect((await send(`${standIn.url}/b`)).body).toBe('{"url":"/b"}');
    expect(routeOnFixtures({ hosts: ["192.0.2.1"], port: 443 }, {})).toBeUndefined();
  });

  test("no bytes make the name server throw", async () => {
    const { relay } = await startCall({ fixtureOrigins: {} });
    const query = packet.encode({ id: 1, type: "query", questions: [{ name: "a.test", type: "A" }] });
    const damage = fc.array(fc.tuple(fc.nat(query.length - 1), fc.nat(255)), { maxLength: 4 });
    const property = fc.asyncProperty(damage, async (changes) => {
      const bytes = Buffer.from(query);
      for (const [at, byte] of changes) bytes[at] = byte;
      expect((await relay.answerQuery(bytes))?.length ?? 0).toBeLessThanOrEqual(512);
    });
    await fc.assert(property, { seed: 14, numRuns: 300 });
  });
});

describe("a placeholder over HTTP", () => {
  test.each(["http", "https"])(
    "%s: headers, Basic and the query get the value, and replies lose it",
    async (scheme) => {
      const recordsAtArrival: number[] = [];
      const tls = scheme === "https" ? testCertificate() : undefined;
      await using server = await startHttp(({ url, headers, body }, response) => {
        recordsAtArrival.push(records.length);
        response.setHeader("x-echo", headers["x-key"] ?? "");
        const login = Buffer.from(headers.authorization?.slice(6) ?? "", "base64").toString();
        return { url, body, login, authorization: headers.authorization };
      }, tls);
      const origin = `${scheme}://localhost:${server.port}`;
      const { send, placeholders, records } = await startCall({ trusted: tls?.cert });
      const token = await placeholders(TOKEN, [origin]);
      const authorization = `Basic ${btoa(`me:${token}`)}`;

      const reply = await send(`${origin}/${token}?key=${token}`, {
        headers: { "x-key": token, authorization },
        body: token,
      });
      expect(server.requests[0]).toMatchObject({
        url: `/${token}?key=${encodeURIComponent(TOKEN)}`,
        headers: { "x-key": SENT, authorization: `Basic ${Buffer.from(`me:${TOKEN}`).toString("base64")}` },
        body: token,
      });
      expect(JSON.parse(reply.body)).toEqual({
        url: `/${token}?key=${token}`,
        body: token,
        login: `me:${token}`,
        authorization,
      });
      expect(reply.headers["x-echo"]).toBe(token);
      await send(origin, { headers: { "x-key": token } });
      expect([records, recordsAtArrival]).toEqual([[`used at ${origin}`], [1, 1]]);
    },
  );

  test("it is only text at another port, under another Host or TLS name, and after its call", async () => {
    await using listed = await startHttp(() => ({}), testCertificate());
    await using other = await startHttp(() => ({}));
    await using plain = await startHttp(() => ({}));
    const { send, placeholders, call, records } = await startCall({ trusted: testCertificate().cert });
    const token = await placeholders(TOKEN, [listed.url, plain.url]);
    const headers = { "x-key": token };
    await send(other.url, { headers });
    await send(plain.url, { headers: { ...headers, host: "elsewhere.test" } });
    await send(plain.url, { headers, path: "http://elsewhere.test/" });
    await send(listed.url, { headers: { ...headers, host: `localhost:${listed.port}` } });
    await send(listed.url, { headers, servername: "localhost" });
    const password = await placeholders(TOKEN, [`127.0.0.1:${plain.port}`], "postgres");
    await send(plain.url, { headers: { "x-key": password } });
    expect(plain.requests.pop()?.headers["x-key"]).toBe(password);
    expect((call.explain(FAILED) as any).error.hint).toContain(`used none where they are valid: ${listed.url}`);
    await call.end();
    await send(plain.url, { headers });
    const seen = [other, plain, listed].flatMap(({ requests }) => requests.map((request) => request.headers["x-key"]));
    expect([seen, records]).toEqual([Array(6).fill(token), []]);
  });

  test("nothing is sent to a server that keyward does not trust, or without a record", async () => {
    await using stranger = await startHttp(() => ({}), makeCertificate());
    await using plain = await startHttp(() => ({}));
    const { send, placeholders, records } = await startCall();
    const token = await placeholders(TOKEN, [stranger.url]);
    const unrecorded = await placeholders(TOKEN, [plain.url], undefined, async () => {
      throw new KeywardError("audit_unavailable", "The audit log is full.");
    });
    const broken = await placeholders("line\r\nx-more: 1", [plain.url]);
    const replies = [
      await send(stranger.url, { headers: { "x-key": token } }),
      await send(plain.url, { headers: { "x-key": unrecorded } }),
      await send(plain.url, { headers: { "x-key": broken } }),
    ];
    expect(replies).toMatchObject(
      ["SELF_SIGNED", "audit log is full", "no header can carry"].map((cause) => ({
        status: 502,
        body: expect.stringContaining(cause),
      })),
    );
    expect([stranger.requests, plain.requests, records]).toEqual([[], [], []]);
  });

  test("the client is told when the server will not keep the connection", async () => {
    const server = await startTcp((socket) =>
      socket.once("data", () => socket.end("HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nok")),
    );
    const { send, placeholders } = await startCall();
    const headers = { "x-key": await placeholders(TOKEN, [server.address]), connection: "keep-alive" };
    expect(await send(`http://${server.address}`, { headers })).toMatchObject({
      body: "ok",
      headers: { connection: "close" },
    });
  });

  test("a reply is cleaned when it is compressed, split or large", async () => {
    const padding = "x".repeat(2 ** 21);
    await using server = await startHttp(({ url }, response) => {
      if (url === "/gzip") return response.setHeader("content-encoding", "gzip").end(gzipSync(`a ${TOKEN} b`));
      if (url === "/zstd") return response.setHeader("content-encoding", "zstd").end(TOKEN);
      if (url === "/large") return response.end(padding + TOKEN);
      response.write(TOKEN.slice(0, 5), () => setTimeout(() => response.end(`${TOKEN.slice(5)} to`), 20));
    });
    const { send, placeholders } = await startCall();
    const token = await placeholders(TOKEN, [server.url]);
    const get = (path: string) => send(server.url + path, { headers: { "x-key": token } });
    expect((await get("/gzip")).body).toBe(`a ${token} b`);
    expect((await get("/split")).body).toBe(`${token} to`);
    expect((await get("/zstd")).status).toBe(502);
    const large = await get("/large");
    expect([large.body.slice(padding.length), large.headers["content-length"]]).toEqual([
      "*".repeat(SENT.length),
      `${padding.length + SENT.length}`,
    ]);
  });

  test("an echo is found in a login redirect and in Python's spellings, and an odd encoding is judged", async () => {
    const secret = "it's/a+token=4417";
    await using server = await startHttp(({ url, headers }, response) => {
      if (url.startsWith("/login")) return response.setHeader("location", `/?next=${encodeURIComponent(url)}`).end();
      if (url === "/coded") return response.setHeader("transfer-encoding", "gzip, chunked").end(gzipSync(secret));
      response.setHeader("content-encoding", "UTF-8");
      return response.end(["&#x27;", "\\'"].map((quote) => String(headers["x-key"]).replace("'", quote)).join(" "));
    });
    const { send, placeholders } = await startCall();
    const [token, fromFile] = [await placeholders(secret, [server.url]), await placeholders("saved\n", [server.url])];
    const headers = { "x-key": token, "x-saved": fromFile, te: "gzip" };
    expect((await send(`${server.url}/login?key=${token}`)).headers.location).toBe(`/?next=%2Flogin%3Fkey%3D${token}`);
    expect((await send(server.url, { headers })).body).toBe(`${token} ${token}`);
    expect([server.requests[1]?.headers["x-saved"], server.requests[1]?.headers.te]).toEqual(["saved", undefined]);
    expect((await send(`${server.url}/coded`, { headers })).status).toBe(502);
  });

  test.each([
    ["execute-api", "/gzip"],
    ["s3", "/plain"],
  ])("a session token that the signer added is taken out of a reply from %s", async (service, path) => {
    await using server = await startHttp(({ url, headers }, response) => {
      const echo = String(headers["x-amz-security-token"]);
      return url === "/gzip" ? response.setHeader("content-encoding", "gzip").end(gzipSync(echo)) : response.end(echo);
    });
    const { send, placeholders } = await startCall();
    const real = { access_key_id: "AKIAREAL", secret_access_key: "real-secret-key", session_token: "real-session" };
    const given = await placeholders(real, [server.url], "aws");
    const key = { accessKeyId: given.access_key_id, secretAccessKey: given.secret_access_key };
    const url = new URL(server.url + path);
    const headers = await signAwsRequest({ method: "GET", url, region: "eu-west-1", service }, key);
    expect((await send(url.href, { headers })).body).toBe("[secret]");
  });

  test("cleaning a stream gives what cleaning the whole gives, however it is cut", async () => {
    const cleaner = new ReplyCleaner([
      ["abab", "1"],
      ["ababc", "2"],
      ["cc", "abab"],
    ]);
    const pieces = fc.array(fc.string({ unit: fc.constantFrom(..."abc"), maxLength: 6 }));
    const property = fc.asyncProperty(pieces, async (chunks) => {
      const stream = cleaner.stream();
      for (const chunk of chunks) stream.write(chunk);
      const expected = chunks
        .join("")
        .replace(/ababc|abab|cc/g, (found) => ({ abab: "1", ababc: "2" })[found] ?? "abab");
      expect(await text(stream.end())).toBe(expected);
    });
    await fc.assert(property, { seed: 14, numRuns: 500 });
  });

  test.each(["s3", "sqs"])("an AWS request to %s is signed anew, and the secret key is never sent", async (service) => {
    await using server = await startHttp(() => ({}));
    const { send, placeholders } = await startCall();
    const real = { access_key_id: "AKIAREAL", secret_access_key: "real-secret-key", session_token: "real-session" };
    const given = await placeholders({ ...real, region: "eu-west-1" }, [server.url], "aws");
    const keyOf = (keys: typeof real) => ({
      accessKeyId: keys.access_key_id,
      secretAccessKey: keys.secret_access_key,
      sessionToken: keys.session_token,
    });
    const request = {
      method: "POST",
      url: new URL(`${server.url}/a%20b?x=1`),
      body: "data",
      region: given.region,
      service,
    };
    const headers = await signAwsRequest(request, keyOf(given));
    await send(request.url.href, { headers: { ...headers, "x-leak": given.secret_access_key }, body: "data" });

    const arrived = server.requests[0]!;
    const time = new Date(String(arrived.headers["x-amz-date"]).replace(/(....)(..)(..T..)(..)/, "$1-$2-$3:$4:"));
    expect(arrived.headers).toMatchObject({
      ...(await signAwsRequest({ ...request, time }, keyOf(real))),
      "x-leak": given.secret_access_key,
    });
    expect([arrived.body, JSON.stringify(given).includes("real")]).toEqual(["data", false]);
    if (service === "s3")
      expect(arrived.headers["x-amz-content-sha256"]).toBe(createHash("sha256").update("data").digest("hex"));
  });
});

describe("the relay's limits", () => {
  const portOf = ({ address }: { address: string }) => Number(address.split(":")[1]);

  test("2,048 connections are open at once, and one more is refused until one closes", async () => {
    const port = portOf(await startTcp());
    const { relay, call } = await startCall();
    const open = [];
    for (let count = 0; count <= 2_048; count++) open.push(await relay.dial("127.0.0.1", port));
    expect(open.indexOf(undefined)).toBe(2_048);
    expect(JSON.stringify(call.explain(FAILED))).toContain("2048 connections open");
    open[0]!.abandon();
    await expect.poll(() => relay.dial("127.0.0.1", port)).toBeDefined();
  });

  test("100 refused addresses are recorded singly, and the rest as one", async () => {
    const { relay, records } = await startCall({ deny: ["127.0.0.0/8"] });
    for (let count = 0; count < 102; count++) await relay.dial("127.0.0.1", portOf(await startTcp()));
    expect(records.slice(99)).toEqual([expect.stringContaining("127.0.0.1:"), "refused further addresses in s"]);
  });

  // Node does not count the few separators.
  test.each([
    ["request", "HTTP/1.1 431"],
    ["reply", ""],
  ])("the head of a %s may have 256 KiB, and a larger one gets %j", async (side, refusal) => {
    const answerTo = async (bytes: number) => {
      const padded = (head: string, is: string) =>
        `${`${head}\r\nx: `.padEnd(is === side ? bytes - 4 : 0, "x")}\r\n\r\n`;
      const server = await startTcp((socket) =>
        socket.on("data", (chunk) => chunk.includes("\r\n\r\n") && socket.end(padded("HTTP/1.1 204 OK", "reply"))),
      );
      const { dial, placeholders } = await startCall();
      await placeholders(TOKEN, [server.address]);
      const client = (await dial(portOf(server))).on("error", () => undefined);
      client.write(padded(`GET / HTTP/1.1\r\nhost: ${server.address}`, "request"));
      const [first = ""] = await Promise.race([once(client, "data"), once(client, "end")]).catch(() => []);
      return String(first).slice(0, 12);
    };
    expect([await answerTo(256 * 1_024), await answerTo(256 * 1_024 + 64)]).toEqual(["HTTP/1.1 204", refusal]);
  });

  test("a body of 64 MiB is hashed and signed, and one more byte gets status 502", async () => {
    await using server = await startHttp(() => ({}));
    const { send, placeholders } = await startCall();
    const given = await placeholders({ access_key_id: "AKIAREAL", secret_access_key: "real" }, [server.url], "aws");
    const headers = await signAwsRequest(
      { method: "POST", url: new URL(server.url), region: "eu-west-1", service: "sqs" },
      { accessKeyId: given.access_key_id, secretAccessKey: given.secret_access_key },
    );
    const statusOf = async (bytes: number) => (await send(server.url, { headers, body: Buffer.alloc(bytes) })).status;
    expect([await statusOf(2 ** 26), await statusOf(2 ** 26 + 1), server.requests.length]).toEqual([200, 502, 1]);
  });
});

describe("what code is shown of a credential", () => {
  function shown(value: any) {
    const held = {
      ...credential(undefined, value),
      publicKeys: ["tier"],
      destinations: [["db.test:5432", "https://api.test"]],
    };
    const split = splitCredential(held);
    return JSON.parse(JSON.stringify(revealForTemplate(split.shown)).replace(/keyward[0-9a-f]{32}/g, "*"));
  }

  test.each([
    [
      { host: "db.test", user: "app", password: "pw", tier: "gold" },
      { host: "db.test", user: "app", password: "*", tier: "gold" },
    ],
    [
      { sslmode: "verify-full", ssl_ca: "PEM", ssl_key: "PEM" },
      { sslmode: "require", ssl_ca: "", ssl_key: "" },
    ],
    ['{"user": "app", "token": "t"}', '{"user":"app","token":"*"}'],
    [
      "postgres://app:p%40w@db.test/shop?sslmode=verify-ca&channel_binding=require",
      "postgres://app:*@db.test/shop?sslmode=require",
    ],
    ["jdbc:postgresql://db.test/shop?user=app&password=pw", "jdbc:postgresql://db.test/shop?user=app&password=*"],
    [
      { options: "-c a=b", connect_timeout: "token" },
      { options: "-c a=b", connect_timeout: "*" },
    ],
    ["host=db.test user=app password='p w'", "host='db.test' user='app' password='*'"],
    ["host=db.test token=t", "*"],
    [
      { database: { host: "db.test", password: "pw", tls: true }, api: { keys: ["a", "b"] } },
      { database: { host: "db.test", password: "*", tls: true }, api: { keys: ["*", "*"] } },
    ],
    ['{"db": {"password": "pw"}}', '{"db":{"password":"*"}}'],
    [
      { database: "postgres://app:pw@db.test/shop", db: "app:pw@tcp(db.test)/shop", header: "Bearer abcdefgh" },
      { database: "postgres://app:*@db.test/shop", db: "*", header: "*" },
    ],
    [
      { endpoint: "api.test", server: "db.test:5432", other: "other.test", user: "oidc:ann@shop.test" },
      { endpoint: "api.test", server: "db.test:5432", other: "*", user: "oidc:ann@shop.test" },
    ],
    ["https://app:pw@api.test/shop.git", "https://app:*@api.test/shop.git"],
    ["https://short-token:X@api.test/", "https://*:*@api.test/"],
    ["https://a-token-as-the-user-name:x@api.test/", "https://*:*@api.test/"],
    [
      { url: "https://api.test", hook: "https://api.test/T0/secret", far: "https://other.test" },
      { url: "https://api.test", hook: "*", far: "*" },
    ],
  ])("%j", (value, expected) => expect(shown(value)).toEqual(expected));
});
