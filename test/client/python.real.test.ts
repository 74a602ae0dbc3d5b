import { execFile } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { freePort } from "../../scripts/free-port.mjs";
import { credentialObject } from "../../src/core/credential-object.js";
import { errorCodes } from "../../src/core/errors.js";
import { stringifyJson } from "../../src/core/json.js";
import { parseRecipient, seal } from "../../src/core/sealed.js";
import { Secret } from "../../src/core/secret.js";
import { startHttp } from "../support/http.js";
import { scratch } from "../support/scratch.js";
import { SERVERS } from "../support/service.js";
import { testCertificate } from "../support/tls.js";
import { relayTo, serveWorker } from "./support.js";

/** The oldest Python that the client supports. The system's has the oldest `cryptography`. */
const PYTHON = `${SERVERS}-python/bin/python`;
const run = promisify(execFile);
const root = mkdtempSync(join(tmpdir(), "keyward-python-"));
const site = join(root, "site");

beforeAll(async () => {
  cpSync("clients/python", join(root, "source"), { recursive: true });
  const offline = ["--no-index", "--no-build-isolation", "--no-deps"];
  await run(PYTHON, ["-m", "pip", "install", ...offline, "--target", site, join(root, "source")]);
});
afterAll(() => rmSync(root, { recursive: true }));

const PRELUDE = `
from keyward import *
def code(call):
    try: call()
    except KeywardError as error: return error.code
`;

async function python(script: string, env: Record<string, string> = {}, program = PYTHON) {
  const { stdout } = await run(program, ["-c", PRELUDE + script], { env: { PYTHONPATH: site, ...env } });
  return stdout.trimEnd().split("\n");
}

test("it refuses plain HTTP beyond loopback unless that is allowed", async () => {
  const script = 'print(code(lambda: Client("HTTP://keyward.test", "token")))';
  expect(await python(script)).toEqual(["invalid_config"]);
  expect(await python(script, { KEYWARD_ALLOW_HTTP: "true" })).toEqual(["None"]);
});

test("the installed package is typed, and knows every error code", async () => {
  expect(existsSync(join(site, "keyward/py.typed"))).toBe(true);
  const known = await python(`import typing; print(*typing.get_args(ErrorCode), sep="\\n")`);
  expect(known.sort(), "Add the code to clients/python/src/keyward/_errors.py").toEqual([...errorCodes].sort());
});

test("it gets exact values and coded errors, and a relay can neither read nor swap a reply", async () => {
  const { url } = await serveWorker();
  const honest = await relayTo(url);
  const swapping = await relayTo(url, { request: (body) => ({ ...body, name: "db" }) });
  const unsealing = await relayTo(url, { request: ({ name }) => ({ name }) });
  const token = join(scratch({ token: "\uFEFFworker-token\r\n" }), "token");
  const script = `
db = Client().resolve("db", execution_id=7)
print(db.data, db.outcome, db.region, "tulip" in repr(db))
found, absent = Client().resolve_all([Request("password", {"tenant": "db"}), "absent"])
print(repr(found.data), absent.code, absent.status)
print(code(lambda: Client().resolve("abroad")), code(lambda: Client(token="wrong").resolve("db")))
print(code(lambda: Client("${swapping.url}").resolve("password")), code(lambda: Client("${unsealing.url}").resolve("db")))
print(code(lambda: Client(token="a\\nb").resolve("db")), code(lambda: Client("localhost:8082")))`;
  const env = {
    KEYWARD_URL: honest.url,
    KEYWARD_TOKEN_FILE: token,
    http_proxy: `http://127.0.0.1:${await freePort()}`,
  };
  expect(await python(script, env, "/usr/bin/python3")).toEqual([
    "{'password': 'tulip-42-zebra\\n', 'id': 9007199254740993} allowed eu-west-1 False",
    "'tulip-42-zebra\\n' entry_not_found 404",
    "residency_violation unauthenticated",
    "invalid_envelope invalid_envelope",
    "invalid_config invalid_config",
  ]);
  expect(JSON.stringify(honest.replies)).not.toContain("tulip");
  expect(honest.replies, "a refusal is not retried").toHaveLength(4);

  const example = /```python\n(.*?)```/s.exec(readFileSync("clients/python/README.md", "utf8"))![1]!;
  expect(await python(example.replace("orders_db", "db"), env)).toEqual(["allowed ['id', 'password']"]);
});

test("it retries only what may pass, waits for Retry-After, and checks the certificate", async () => {
  const value = { key: new Secret(Buffer.of(0xff, 0)), pi: new Secret("3.14159265358979323846", true) };
  const sealedFor = ({ name, recipient }: any) => {
    const credential = { name, type: undefined, value, publicKeys: [], destinations: [] };
    const plaintext = Buffer.from(stringifyJson(credentialObject({ credential, requestId: "1" })));
    const facts = { outcome: "brokered", request_id: "1", expires_at: "2030-01-02T03:04:05.000Z", stale: true };
    return { ...facts, sealed: seal(plaintext, parseRecipient(recipient)) };
  };
  const down = { error: "Down.", status: 502, code: "broker_unavailable", hint: "Wait." };
  const asked: [number, string[]][] = [];
  const server = await startHttp(({ body }, response) => {
    const { requests } = JSON.parse(body);
    asked.push([Date.now(), requests.map(({ name }: any) => name)]);
    if (asked.length === 1) return response.writeHead(503, { "retry-after": "1" }).end("<html>Restarting");
    return { results: requests.map((each: any) => (each.name === "down" ? down : sealedFor(each))) };
  }, testCertificate());
  onTestFinished(server.stop);
  const script = `
import os, ssl, time
client = Client(attempts=3, ssl_context=ssl.create_default_context(cadata=os.environ["CA"]))
up, down = client.resolve_all(["up", "down"])
print(up.data, up.expires_at, up.stale, down)
time.sleep = None
print(Client().resolve_all(["up"])[0].message)
os.environ["KEYWARD_CA"] = "${join(scratch({ "ca.pem": testCertificate().cert }), "ca.pem")}"
trusted = Client().resolve_all(["by_variable"])[0]
os.environ["KEYWARD_CA"] += ".absent"
print(trusted.outcome, code(Client))`;
  const env = { KEYWARD_URL: server.url, CA: testCertificate().cert };
  const [results, untrusted, byVariable] = await python(script, env);
  expect(byVariable).toBe("brokered invalid_config");
  expect(results).toBe(
    "{'key': b'\\xff\\x00', 'pi': Decimal('3.14159265358979323846')} 2030-01-02 03:04:05+00:00 True broker_unavailable: Down. Wait.",
  );
  expect(asked.map(([, names]) => names)).toEqual([["up", "down"], ["up", "down"], ["down"], ["by_variable"]]);
  expect(asked[1]![0] - asked[0]![0]).toBeGreaterThanOrEqual(1000);
  expect(untrusted).toContain("CERTIFICATE_VERIFY_FAILED");
});
