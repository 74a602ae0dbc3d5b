import { describe, expect, test } from "vitest";
import type { JsonObject } from "../../../src/core/json.js";
import { startHttp } from "../../support/http.js";
import { scratch } from "../../support/scratch.js";
import { credential, startTools } from "./harness.js";
import { sleeper } from "./processes.js";

describe("python", () => {
  test("the calling rules", async () => {
    const { run } = startTools();
    const examples: [string | JsonObject, unknown][] = [
      ["result = [n, args['n'], input_data['n'], execution_id, step]", [2, 2, 2, "1", "step"]],
      ["def double(): return n * 2\nresult = [double() for _ in 'a']", [4]],
      ["def more(): return total + 1\ntotal: int = n\nif n:\n    return more()\nreturn 0", 3],
      ["from math import *\nn += 1\ntry:\n    return floor(n)\nexcept:\n    return 'caught'", 3],
      ["result = 5\nif n: return\nresult = 6", 5],
      ["def main(n, absent=7): return n + absent", 9],
      ["def main(input_data, **rest): return [input_data, rest]", [{ n: 2 }, { n: 2 }]],
      ["import asyncio\nasync def main(n):\n    await asyncio.sleep(0)\n    return n", 2],
      ["runs = []\ndef main():\n    runs.append(1)\n    return len(runs)\nif __name__ == '__main__': main()", 1],
      ["def main(): print('once')\nmain()", { stdout: "once\n", stderr: "" }],
      ["import asyncio\nasync def main(n): return n\nasyncio.run(main(5))", 5],
      ["def main(n): return n\nmain(5)\nreturn", 5],
      ["def main(n): return n + 1\nif False: main(5)", 3],
      ["result = False\ndef main(): return 1", false],
      ["result = {'status': 'error'}", { status: "error" }],
      ["result = 1\nsys.exit(0)", 1],
      ["print('out'); print('err', file=sys.stderr, end='')", { stdout: "out\n", stderr: "err" }],
      ["print('{\"result\": 1}')\nresult = 2", 2],
      ["result = {(1, 2): float('nan'), 'day': datetime.date(2024, 2, 29)}", { "(1, 2)": null, day: "2024-02-29" }],
      ["import pickle\nclass A: v = 1\nresult = pickle.loads(pickle.dumps(A())).v", 1],
      ["x = 1\r\nresult = '''a\r\nb'''\r\n", "a\nb"],
      [{ code_b64: btoa("result = 'encoded'") }, "encoded"],
      [
        { code: "result = [m.floor(1.5), P('a').name]", libs: { m: "math", P: { from: "pathlib", import: "Path" } } },
        [1, "a"],
      ],
      [{ code: "result = os.environ['A']", env: { A: 1 }, libs: ["ignored"] }, "1"],
    ];
    for (const [given, expected] of examples) {
      const { data, error } = await run("python", typeof given === "string" ? { code: given } : given, {
        input: { n: 2 },
      });
      expect({ given, data, error }).toEqual({ given, data: expected });
    }
  });

  test("values travel exactly in both directions", async () => {
    const value = { id: 9007199254740993n, text: "é\0😀\ud800", rows: Array.from({ length: 200_000 }, (_, n) => n) };
    const { data } = await startTools().run(
      "python",
      { code: "value['id'] += 2\nresult = value" },
      { input: { value } },
    );
    expect(data).toEqual({ ...value, id: 9007199254740995n });
  });

  test("the context is loaded only for code that names it", async () => {
    const { run } = startTools();
    let loads = 0;
    const context = async () => ({ earlier: { loads: ++loads } });
    await run("python", { code: "import contextlib" }, { context });
    expect((await run("python", { code: "result = context['earlier']" }, { context })).data).toEqual({ loads: 1 });
  });

  test("an exception names its line, and keeps what was printed", async () => {
    const outcome = await startTools().run("python", { code: "print('before')\nif True:\n    int('x')\nreturn 1" });
    expect(outcome.error.message).toMatch(/^ValueError: .* \(line 3\)$/);
    expect(outcome.facts.py).toEqual({ exception: "ValueError", traceback: expect.stringContaining("int('x')") });
    expect(outcome.facts.py.traceback).not.toContain("python_step");
    expect(outcome.data.stdout).toBe("before\n");
  });

  test("steps share files and nothing in memory", async () => {
    const { run } = startTools();
    const code = "json.left = os.environ['LEFT'] = 'x'\nfile = open('note', 'w')\nfile.write('unflushed')";
    await run("python", { code });
    const { data } = await run("python", {
      code: "result = [hasattr(json, 'left'), 'LEFT' in os.environ, open('note').read()]",
    });
    expect(data).toEqual([false, false, "unflushed"]);
  });

  test("concurrent steps each get their own input and credential", async () => {
    const { run } = startTools();
    const numbers = Array.from({ length: 20 }, (_, n) => `${n}`);
    const step = (n: string) =>
      run(
        "python",
        { code: "result = [n, os.environ['AUTH']]" },
        { input: { n }, credentials: { auth: credential(undefined, n) } },
      );
    expect((await Promise.all(numbers.map(step))).map(({ data }) => data)).toEqual(numbers.map((n) => [n, n]));
  });

  test("a step cannot pose as a worker to be handed the next step's request", async () => {
    const code = `import socket, python_step
posing = socket.socket(socket.AF_UNIX)
posing.connect(python_step.server.socket_path)
posing.sendall(b"0" * 32 + bytes([0]))
result = len(posing.recv(1))`;
    expect((await startTools().run("python", { code })).data).toBe(0);
  });

  test("a step's processes end with it, and a lost fork server is replaced", async () => {
    const { run } = startTools();
    const { command, isRunning } = sleeper();
    expect(
      (await run("python", { code: `import subprocess\nsubprocess.Popen("${command}".split())\nresult = 1` })).data,
    ).toBe(1);
    await expect.poll(isRunning, { timeout: 30_000 }).toBe(false);
    const server = (await run("python", { code: "result = os.getppid()" })).data;
    process.kill(server, "SIGKILL");
    await expect
      .poll(async () => (await run("python", { code: "result = os.getppid()" })).data, { timeout: 30_000 })
      .toSatisfy((pid) => typeof pid === "number" && pid > 1 && pid !== server);
  });

  test("output and results stop at their limits", async () => {
    const { run } = startTools({ settings: { tool_limits: { output_bytes: 1_000, response_bytes: 1_000 } } });
    expect((await run("python", { code: "while True: print('x')" })).error.code).toBe("too_large");
    expect((await run("python", { code: "result = 'x' * 2000" })).error.code).toBe("too_large");
  });

  test("a missing interpreter is reported with its remedy", async () => {
    const { error } = await startTools({ settings: { python: "no-such-python" } }).run("python", { code: "pass" });
    expect(error).toMatchObject({ code: "UNAVAILABLE", hint: expect.stringContaining("engine.python") });
  });

  test("a Google key is a file in memory", async () => {
    const key = { type: "service_account", private_key: "pem\n" };
    const code =
      "path = os.environ['GOOGLE_APPLICATION_CREDENTIALS']\nresult = [json.load(open(path)), os.readlink(path)[:7]]";
    expect(
      (await startTools().run("python", { code }, { credentials: { auth: credential("gcp", key) } })).data,
    ).toEqual([key, "/memfd:"]);
  });
});

describe("a script", () => {
  test("comes from the playbook, the current directory or the playbook's directory, and outranks `code`", async () => {
    const directory = scratch({ "a.py": "\uFEFFresult = 'here'\r\n" });
    const playbookDirectory = scratch({ "a.py": "result = 'shadowed'", "b.py": "result = '{{ beside }}'" });
    const { run } = startTools({ host: { directory, playbookDirectory } });
    const load = (script: JsonObject) => run("python", { script, code: "result = 'code'" });
    expect((await load({ source: { type: "inline", code: "result = 'inline'" } })).data).toBe("inline");
    expect((await load({ uri: "./a.py", source: { type: "file" } })).data).toBe("here");
    expect((await load({ uri: "b.py" })).data).toBe("{{ beside }}");
    expect((await load({ uri: "c.py" })).error.code).toBe("SCRIPT_NOT_FOUND");
    expect((await load({ uri: "a.py", source: { type: "fiel" } })).error.hint).toBe("Did you mean `file`?");
  });

  test("is fetched with its own credential, which the code does not get", async () => {
    await using api = await startHttp(({ url }, response) =>
      url === "/lib/a.py"
        ? response.end("result = [name for name in os.environ if 'AUTH' in name]")
        : response.writeHead(404).end(),
    );
    const { run } = startTools();
    const credentials = {
      "script.source.auth": credential("bearer", "for-script"),
      auth: credential("bearer", "for-code"),
    };
    const load = (uri: string) =>
      run("python", { script: { uri, source: { type: "http", endpoint: `${api.url}/lib/` } } }, { credentials });
    expect((await load("a.py")).data).toEqual(["AUTH"]);
    expect(api.requests[0]?.headers.authorization).toBe("Bearer for-script");
    expect(await load("b.py")).toMatchObject({ hard: true, error: { code: "HTTP_404" } });
  });
});

test("a value that JSON lacks is text where that is all of it, and otherwise fails with its place", async () => {
  const { run } = startTools();
  const code = `import decimal, pathlib
result = [datetime.date(2024, 2, 3), decimal.Decimal("1.10"), uuid.UUID(int=1), pathlib.Path("a/b"), b"\\x00\\xff", -float("inf")]`;
  expect((await run("python", { code })).data).toEqual([
    ...["2024-02-03", "1.10", "00000000-0000-0000-0000-000000000001", "a/b", { base64: "AP8=", size: 2 }, "-Infinity"],
  ]);
  for (const value of ["{1}", "object()", "(n for n in [1])"]) {
    expect((await run("python", { code: `result = {"a": [0, ${value}]}` })).error).toMatchObject({
      code: "PY_TypeError",
      message: expect.stringMatching(/result\['a'\]\[1\] is a \w+, which has no JSON form/),
    });
  }
});
