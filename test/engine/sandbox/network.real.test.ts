import { once } from "node:events";
import { createServer } from "node:net";
import { hostname } from "node:os";
import { describe, expect, onTestFinished, test } from "vitest";
import { freePort } from "../../../scripts/free-port.mjs";
import { serve } from "../../support/command.js";
import { startHttp } from "../../support/http.js";
import { scratch } from "../../support/scratch.js";
import { testCertificate } from "../../support/tls.js";
import { playbookOf, startSandboxed } from "./support.js";

test.each(["the configuration", "the playbook"])(
  "a step that began before a placeholder of %s was made still trusts its destination",
  async (place) => {
    await using server = await startHttp((_, response) => response.end("reached"), testCertificate());
    const keychain = [{ name: "api", kind: "static", map: { token: "real-token" }, destinations: [server.url] }];
    const isOwn = place === "the playbook";
    const { keyward } = await startSandboxed(isOwn ? {} : { keychain }, testCertificate().cert);
    const waitFor = (file: string) => `until [ -e ~/${file} ]; do sleep 0.02; done`;
    const shell = (command: string, more = {}) => ({ kind: "shell", command, ...more });
    const early = `cp "$SSL_CERT_FILE" ~/ca; touch ~/loaded; ${waitFor("held")}; curl -sS --cacert ~/ca ${server.url} 2>&1; touch ~/done`;
    const workflow = [
      {
        step: "start",
        tool: { kind: "noop" },
        next: { spec: { mode: "inclusive" }, arcs: [{ step: "early" }, { step: "wait" }] },
      },
      { step: "early", tool: shell(early) },
      { step: "wait", tool: shell(waitFor("loaded")), next: "late" },
      { step: "late", tool: shell(`touch ~/held; ${waitFor("done")}`, { auth: "api" }) },
    ];
    const content = JSON.stringify({ ...JSON.parse(playbookOf([], isOwn ? keychain : [])), workflow });
    const { steps }: any = await keyward.run({ playbook: { content } });
    expect(steps.early.data.stdout).toBe("reached");
  },
);

describe("the private network", () => {
  test("programs connect as they would outside, to the machine's servers and to their own", async () => {
    await using server = await startHttp(({ url }) => url);
    const abstract = createServer().listen(`\0keyward-test-${server.port}`);
    onTestFinished(() => void abstract.close());
    await once(abstract, "listening");
    const code = `import socket, threading, urllib.request
from concurrent.futures import ThreadPoolExecutor
def attempt(action):
    try:
        return action() and "done"
    except OSError as error:
        return os.strerror(error.errno)
get = lambda host, path: json.load(urllib.request.urlopen(f"http://{host}:{port}/{path}"))
own = socket.create_server(("", closed))
result = {
    "paths": [get("127.0.0.1", "a"), get("localhost", "b")],
    "at_once": list(ThreadPoolExecutor(50).map(lambda n: get("127.0.0.1", n), range(200))) == [f"/{n}" for n in range(200)],
    "own": attempt(lambda: socket.create_connection(("localhost", closed)) and own.accept()),
    "closed": own.close() or attempt(lambda: socket.create_connection(("127.0.0.1", closed))),
    "abstract": attempt(lambda: socket.socket(socket.AF_UNIX).connect(f"\\0keyward-test-{port}")),
    "vsock": attempt(lambda: socket.socket(socket.AF_VSOCK)),
    "interfaces": [name for _, name in socket.if_nameindex() if name.startswith(("lo", "e", "w")) and name != "erspan0"],
}`;
    const { run } = await startSandboxed();
    const result = await run([{ kind: "python", code, input: { port: server.port, closed: await freePort() } }]);
    expect(result.error ?? result.steps.start.data).toEqual({
      paths: ["/a", "/b"],
      at_once: true,
      own: "done",
      closed: "Connection refused",
      abstract: "Connection refused",
      vsock: "Address family not supported by protocol",
      interfaces: ["lo"],
    });
  });

  test("a name resolves as it does for keyward", async () => {
    const { promises } = await import("node:dns");
    const { address } = await promises.lookup(hostname(), { family: 4 });
    const { sh } = await startSandboxed();
    expect(await sh(`getent ahostsv4 ${hostname()}`)).toContain(`${address} `);
  });

  test("a denied address is refused, recorded and named, unless the operator shares the network", async () => {
    await using server = await startHttp(() => ({}));
    const tool = { kind: "python", code: `import socket\nsocket.create_connection(("127.0.0.1", ${server.port}))` };
    const { run, records } = await startSandboxed({ engine: { network: { deny: ["127.0.0.0/8"] } } });
    const { error, execution_id } = await run([tool]);
    expect(error).toMatchObject({
      code: "PY_ConnectionRefusedError",
      message: expect.stringContaining(`keyward refused a connection to 127.0.0.1:${server.port}`),
    });
    expect(await records("connection")).toMatchObject([
      { outcome: "forbidden", execution_id, name: `127.0.0.1:${server.port} (localhost)`, detail: { step: "start" } },
    ]);
    const shared = await startSandboxed({ engine: { network: { deny: ["127.0.0.0/8"], private: false } } });
    expect((await shared.run([tool])).status).toBe("COMPLETED");
  });

  test("on fixtures, code reaches listed origins and loopback, and nothing else", async () => {
    await using standIn = await startHttp(({ url, headers }) => `${url} ${headers["x-key"] === "fixture-token"}`);
    const keychain = [
      { name: "api", kind: "static", map: { token: "real-token" }, destinations: ["https://api.shop.test"] },
    ];
    const { sh, records } = await startSandboxed({ keychain });
    const fixtures = {
      entries: { api: { token: "fixture-token" } },
      origins: { "https://api.shop.test": standIn.url },
    };
    const listed = `curl -sS -H "x-key: $AUTH_TOKEN" https://api.shop.test/a ${standIn.url}/b`;
    expect(await sh(listed, { auth: "api" }, { fixtures })).toBe('"/a true""/b false"');
    expect((await sh("curl -sS https://other.test", {}, { fixtures })).message).toContain(
      "refused a connection to other.test:443",
    );
    expect(await records("connection")).toMatchObject([
      { name: "api", detail: { fixture: true } },
      { name: "other.test:443" },
    ]);
  });
});

describe("placeholders", () => {
  const TOKEN = "real-token-4417-abcdef";

  test("pass through templates, are trusted by Node and by the system's bundle, and hold only for their own call", async () => {
    await using server = await startHttp(({ headers }) => headers["x-key"], testCertificate());
    const keychain = [{ name: "api", kind: "static", map: { token: TOKEN }, destinations: [server.url] }];
    const engine = { sandbox_paths: [process.execPath] };
    const { run, records } = await startSandboxed({ keychain, engine }, testCertificate().cert);
    const fetchIt = `fetch("${server.url}", { headers: { "x-key": process.env.KEY } }).then((reply) => reply.json()).then(console.log)`;
    const { steps, error } = await run([
      { kind: "shell", env: { KEY: "{{ keychain.api.token }}" }, command: `${process.execPath} -e '${fetchIt}'` },
      {
        kind: "shell",
        auth: "api",
        command: `unset SSL_CERT_FILE CURL_CA_BUNDLE; curl -sS -H "x-key: {{ start.stdout | trim }}" ${server.url}`,
      },
    ]);
    const placeholder = (error ?? steps.start.data.stdout).trim();
    expect(placeholder).toMatch(/^keyward[0-9a-f]{32}$/);
    expect(server.requests.map(({ headers }) => headers["x-key"])).toEqual([TOKEN, placeholder]);
    const releases = await records("resolve");
    expect(releases.map(({ detail }) => detail.code_gets)).toEqual(["placeholder", "placeholder"]);
    expect(await records("connection")).toMatchObject([
      {
        outcome: "allowed",
        name: "api",
        request_id: releases[0].request_id,
        detail: { destination: server.url, step: "start" },
      },
    ]);
  });

  test("under serve, the engine's thread records a use and a refusal", async () => {
    await using api = await startHttp(() => ({}));
    const token = "author-token-0123456789abcdef";
    const config = {
      engine: { sandbox: "required", network: { deny: ["127.0.0.9"] } },
      keychain: [{ name: "api", kind: "static", map: { token: TOKEN }, destinations: [api.url] }],
      clients: [{ name: "author", token, roles: ["execute", "audit"], allow: ["api"] }],
    };
    const server = await serve({ cwd: scratch({ "keyward.yaml": JSON.stringify(config) }) });
    const command = `curl -H "x-key: $AUTH_TOKEN" ${api.url} http://127.0.0.9:${api.port}`;
    await server.request("/api/catalog/register", token, {
      content: playbookOf([{ kind: "shell", auth: "api", command }]),
    });
    await server.request("/api/execute", token, { path: "code" });
    const recorded = async () => {
      const { records } = (await server.request("/v1/audit?operation=connection", token)).json;
      return records.map(({ client, outcome, name }: any) => `${client} ${outcome} ${name}`).sort();
    };
    await expect
      .poll(recorded, { timeout: 30_000 })
      .toEqual(["author allowed api", `author forbidden 127.0.0.9:${api.port}`]);
    expect(api.requests[0]?.headers["x-key"]).toBe(TOKEN);
  });

  test("a waiver gives code the value, and the record says so", async () => {
    const entry = { name: "api", kind: "static", map: { token: TOKEN }, destinations: ["https://a.test"] };
    const { sh, records } = await startSandboxed({ keychain: [{ ...entry, allow_free_code: true }] });
    expect(await sh("printf $AUTH_TOKEN | rev", { auth: "api" })).toContain([...TOKEN].reverse().join(""));
    expect(await records("resolve")).toMatchObject([{ detail: { waiver: "allow_free_code" } }]);
  });

  test("code is refused where no placeholder could hide the value", async () => {
    await using server = await startHttp(({ headers }) => headers.authorization);
    const keychain = [{ name: "api", kind: "static", map: { token: TOKEN }, destinations: [server.url] }];
    const { run } = await startSandboxed({ keychain });
    const renamed = [{ name: "mine", kind: "static", map: { user: "{{ keychain.api.token }}" } }];
    const echoed = { kind: "http", url: server.url, headers: { authorization: "{{ keychain.api.token }}" } };
    const results = [
      await run([{ kind: "shell", auth: "mine", command: "env" }], { keychain: renamed }),
      await run([echoed, { kind: "python", auth: "api", input: { seen: "{{ start }}" }, code: "pass" }]),
      await run([{ kind: "python", script: { uri: server.url, source: { type: "http", auth: "api" } } }]),
      await (
        await startSandboxed({ keychain, engine: { network: { private: false } } })
      ).run([{ kind: "shell", auth: "api", command: "env" }]),
    ];
    expect(results.map(({ error }) => error?.code)).toEqual(Array(4).fill("destination_forbidden"));
  });
});

describe("limits on code", () => {
  const code_limits = { memory_bytes: 2 ** 27, processes: 64, work_bytes: 2 ** 23 };

  test.each([
    ["memory_bytes", { kind: "python", code: "import time\nheld = b'x' * 2**28\ntime.sleep(100)" }],
    ["memory_bytes", { kind: "shell", command: "head -c 200M /dev/zero >/dev/shm/file; sleep 100" }],
    ["processes", { kind: "shell", command: "for n in $(seq 80); do sleep 100 & done; wait" }],
    ["work_bytes", { kind: "shell", command: "head -c 6M /dev/zero | tee file >/tmp/file; sleep 100" }],
  ])("code that passes %s is stopped with an error that names it", async (limit, tool) => {
    const { run } = await startSandboxed({ engine: { code_limits } });
    const { error } = await run([{ ...tool, timeout: 60 }]);
    expect(error).toMatchObject({ code: "too_large", hint: expect.stringContaining(`engine.code_limits.${limit}`) });
  });

  test("code that stays under each limit runs to its end", async () => {
    const { run } = await startSandboxed({ engine: { code_limits } });
    // The sandbox's own processes and threads count too.
    const { error } = await run([
      {
        kind: "shell",
        command: "head -c 3900K /dev/zero | tee file >/tmp/file; for n in $(seq 44); do sleep 0.6 & done; wait",
      },
      { kind: "shell", command: "head -c 90M /dev/zero >/dev/shm/file; sleep 0.5" },
    ]);
    expect(error).toBeFalsy();
  });

  test("memory that forked processes share counts once, and the kernel would end code before keyward", async () => {
    const code = `import time
held = b'x' * 2**26
for _ in range(4):
    os.fork() or time.sleep(100)
time.sleep(0.6)
result = int(open("/proc/self/oom_score_adj").read())`;
    const { error, steps } = await (await startSandboxed({ engine: { code_limits } })).run([{ kind: "python", code }]);
    expect(error ?? steps.start.data).toBe(1_000);
  });
});
