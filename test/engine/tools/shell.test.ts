import { describe, expect, test } from "vitest";
import { credential, startTools } from "./harness.js";
import { sleeper } from "./processes.js";

describe("shell", () => {
  test("each command gets a new shell, and the first failure ends the list", async () => {
    const { data, error } = await startTools().run("shell", {
      cmds: ["A=1; [[ $A ]] && echo one", 'echo "two$A"; exit 2', "echo three"],
    });
    expect(data).toMatchObject({
      exit_code: 2,
      returncode: 2,
      stdout: "one\ntwo\n",
      commands: [{ exit_code: 0 }, { exit_code: 2 }],
    });
    expect(error.message).toBe("Command 2 of 3 exited with status 2.");
  });

  test("a step sees its own credential and the base variables, and nothing else of keyward's", async () => {
    const env = { PATH: process.env.PATH, OTHER_TOKEN: "other", HTTPS_PROXY: "proxy", PASSED: "yes" };
    const { run } = startTools({ env, settings: { env: ["HTTPS_PROXY"] }, host: { passEnv: ["PASSED"] } });
    const credentials = { auth: credential("bearer", { token: "t" }) };
    const expected = [
      "AUTH_TOKEN",
      "HOME",
      "HTTPS_PROXY",
      "KEYWARD_IDEMPOTENCY_KEY",
      "LANG",
      "PASSED",
      "PATH",
      "TMPDIR",
    ];
    const setByShells = ["PWD", "OLDPWD", "SHLVL", "_", "__CF_USER_TEXT_ENCODING"];
    const listed = (names: string[]) => names.filter((name) => !setByShells.includes(name)).sort();
    const inShell = await run("shell", { command: "env | cut -d= -f1" }, { credentials });
    expect(listed(inShell.data.stdout.trim().split("\n"))).toEqual(expected);
    const inPython = await run("python", { code: "result = list(os.environ)" }, { credentials });
    expect(listed(inPython.data)).toEqual(expected);
  });

  test("variables arrive exactly, under their own names and their vendor's", async () => {
    const value = 'it\'s $(echo) `x` \\ "é"\r\n\n';
    const credentials = { "my-db": credential("postgres", { db_password: value }), key: credential(undefined, "k") };
    const command = 'printf "%s|" "$MY_DB_DB_PASSWORD" "$PGPASSWORD" "$KEY" "$OWN"';
    const { data } = await startTools().run("shell", { command, env: { OWN: { a: 1 } } }, { credentials });
    expect(data.stdout).toBe(`${value}|${value}|k|{"a":1}|`);
  });

  test("what a variable cannot carry is refused", async () => {
    const { run } = startTools();
    expect((await run("shell", { command: "true", env: { "A;B": "x" } })).error.code).toBe("CONFIG");
    expect((await run("shell", { command: "true", env: { A: "x\0y" } })).error.code).toBe("invalid_value");
  });

  test("colours and progress lines pass through unchanged, from a pipe", async () => {
    const command = String.raw`printf '\033[31mred\033[0m\n50%%\r'; [ -p /dev/stdout ] && printf '\377' > /dev/stderr`;
    const { printed } = await startTools().run("shell", { command });
    expect(printed).toEqual({ stdout: Buffer.from("\u001B[31mred\u001B[0m\n50%\r"), stderr: Buffer.from([0xff]) });
  });

  test("a script saved with CRLF runs, standard input is empty, and `cwd` and `shell` apply", async () => {
    const { run } = startTools();
    expect((await run("shell", { command: "mkdir sub\r\ncat\r\necho a\r\n" })).data.stdout).toBe("a\n");
    expect((await run("shell", { command: 'basename "$PWD"; echo $0', cwd: "sub", shell: "sh" })).data.stdout).toBe(
      "sub\nsh\n",
    );
    expect((await run("shell", { command: "echo ran", cwd: "absent" })).data).toMatchObject({
      exit_code: 1,
      stdout: "",
    });
  });

  test.each(["", "trap '' TERM;"])("a background job ends with its command: %j", async (prefix) => {
    const { command, isRunning } = sleeper();
    const { data } = await startTools().run("shell", { command: `${prefix} ${command} & head -c 1000000 /dev/zero` });
    expect([data.exit_code, data.stdout.length]).toEqual([0, 1_000_000]);
    await expect.poll(isRunning, { timeout: 30_000 }).toBe(false);
  });

  test("endless output stops at the limit", async () => {
    const { run } = startTools({ settings: { tool_limits: { output_bytes: 10_000 } } });
    expect((await run("shell", { command: "yes" })).error.code).toBe("too_large");
  });
});

test("a command that ends at once loses no output, however busy the machine", async () => {
  const { run } = startTools();
  const runs = Array.from({ length: 100 }, async () => (await run("shell", { command: "echo said" })).data.stdout);
  expect(new Set(await Promise.all(runs))).toEqual(new Set(["said\n"]));
});
