import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { keyward, spawnKeyward } from "../support/command.js";
import { scratch } from "../support/scratch.js";

const config = `
region: us-east-1
keychain:
  - { name: db.main, kind: static, map: { tls.key: "p@ss/w!rd 7", pin: "1" } }
  - { name: bound, kind: static, map: { token: bound-token-1 }, destinations: ["https://api.example.com"] }
  - { name: eu, kind: static, map: { token: eu-token-1 }, region: eu-west-1, residency: strict }
`;
const project = () => ({ cwd: scratch({ "keyward.yaml": config }) });
const exec = (script: string, ...flags: string[]) => [
  "exec",
  "--env",
  "P=db.main.tls.key",
  ...flags,
  "--",
  "sh",
  "-c",
  script,
];

test("the command gets the exact value, and its output is masked on both streams", async () => {
  const script = `[ "$P" = 'p@ss/w!rd 7' ] && echo ready; echo "$P"; printf %s "$P" | base64 >&2`;
  const { stdout, stderr } = await keyward(exec(script), project());
  expect(stdout).toBe("ready\n[secret]\n");
  expect(stderr).toMatch(/^\[secret\]/m);
  expect(stderr).toContain("`db.main.pin` is too short to mask");
});

test("keyward's own variables are passed on only by name", async () => {
  const env = { OTHER_TOKEN: "other", WANTED: "wanted" };
  const { stdout } = await keyward(exec('echo "[$OTHER_TOKEN][$WANTED]"', "--pass-env", "WANTED"), {
    ...project(),
    env,
  });
  expect(stdout).toBe("[][wanted]\n");
});

test("input, colour escapes and carriage returns pass through unchanged", async () => {
  const input = "\x1b[31mred\x1b[0m 50%\r";
  expect((await keyward(exec("cat"), { ...project(), input })).stdout).toBe(input);
});

test.each([
  ["exit 7", 7],
  ["kill -TERM $$", 143],
  ["kill -34 $$", 162],
])("the exit status of `%s` is passed on", async (script, status) => {
  expect((await keyward(exec(script), project())).status).toBe(status);
});

test("a signal reaches the command", async () => {
  const running = spawnKeyward(exec("trap 'echo bye; exit 5' TERM; echo up; while :; do sleep 0.05; done"), project());
  await running.printed(/up/);
  running.child.kill("SIGTERM");
  expect(await running.ended).toMatchObject({ status: 5, stdout: "up\nbye\n" });
});

test.each([
  ["eu.token", 3, "residency_violation"],
  ["bound.token", 3, "destination_forbidden"],
  ["db.main.tls.kye", 1, "Did you mean `tls.key`?"],
  ["absent.token", 1, "entry_not_found"],
])("with %s the command never starts", async (path, status, said) => {
  const result = await keyward(["exec", "--env", `X=${path}`, "--", "echo", "ran"], project());
  expect(result).toMatchObject({ status, stdout: "", stderr: expect.stringContaining(said) });
});

test("a command that does not exist gives the shell's status", async () => {
  expect((await keyward(["exec", "--", "no-such-program"], project())).status).toBe(127);
});

const BIN = resolve("dist/keyward.cjs");

/** Runs a script in which `kx` is the installed command's `exec`, with the secret in $P. */
function inShell(script: string, cwd = project().cwd) {
  const prelude = `kx() { "$BIN" exec --env P=db.main.tls.key -- "$@"; }\n`;
  const env = { ...process.env, BIN, PATH: `${dirname(process.execPath)}:${process.env.PATH}` };
  return promisify(execFile)("sh", ["-c", prelude + script], { cwd, env });
}

const WAITING = "while [ ! -e go ]; do sleep 0.02; done";
const COUNTING = `
let count = 0;
process.on("SIGINT", () => (console.log("INT", ++count), fs.writeFileSync(String(count), "")));
process.on("SIGUSR2", () => process.exit(count));
console.log("up", process.pid);
setInterval(() => {}, 1000);`;

/** As an interactive shell starts a job: in a process group of its own. */
async function startJob(...words: string[]) {
  const { cwd } = project();
  const job = spawn(process.execPath, [BIN, "exec", "--", ...words], { cwd, detached: true });
  onTestFinished(() => void job.kill("SIGKILL"));
  let shown = "";
  job.stdout.on("data", (chunk) => (shown += chunk));
  const printed = (text: string) => expect.poll(() => shown, { timeout: 60_000 }).toContain(text);
  await printed("up");
  return { job, cwd, printed, pid: Number(/up (\d+)/.exec(shown)?.[1]), ended: once(job, "exit") };
}

test.each([[[]], [["setsid"]]])("a signal to the group, or to keyward, arrives once under %j", async (prefix) => {
  const { job, cwd, printed, ended } = await startJob(...prefix, process.execPath, "-e", COUNTING);
  // The round trip shows that keyward has the command's pid.
  job.kill("SIGINT");
  await printed("INT 1");
  // Two signals that are pending together count as one, so keyward is held until the command has handled the first.
  job.kill("SIGSTOP");
  process.kill(-job.pid!, "SIGINT");
  if (prefix.length === 0) await expect.poll(() => existsSync(join(cwd, "2")), { timeout: 60_000 }).toBe(true);
  job.kill("SIGCONT");
  await printed("INT 2");
  job.kill("SIGUSR2");
  expect(await ended).toEqual([2, null]);
});

test("keyward dies of the Ctrl-C that ends the command, so that a shell's loop stops", async () => {
  const { job, ended } = await startJob("sh", "-c", "echo up; exec sleep 100");
  process.kill(-job.pid!, "SIGINT");
  expect(await ended).toEqual([null, "SIGINT"]);
});

test("the command does not outlive a keyward that is killed", async () => {
  const { job, pid, printed } = await startJob(process.execPath, "-e", COUNTING);
  job.kill("SIGINT");
  await printed("INT 1");
  job.kill("SIGKILL");
  await expect.poll(() => existsSync(`/proc/${pid}`), { timeout: 60_000 }).toBe(false);
});

test("under nohup a hang-up ends neither keyward nor the command", async () => {
  const { stdout } = await inShell(`
    nohup "$BIN" exec -- sh -c 'echo $$ > pid; ${WAITING}; echo lived' & job=$!
    while [ ! -s pid ]; do sleep 0.02; done
    kill -HUP $job $(cat pid); touch go; wait $job; echo $?`);
  expect(stdout).toBe("lived\n0\n");
});

test("a background job does not hold keyward up, and what it writes later is masked too", async () => {
  const { cwd } = project();
  const job = `printf 'started %.5s' "$P"; (${WAITING}; echo "\${P#?????} and $P") &`;
  await inShell(`kx sh -c "$(cat <<'END'\n${job}\nEND\n)" > out 2> /dev/null`, cwd);
  const shown = () => readFileSync(join(cwd, "out"), "utf8");
  expect(shown()).toBe("started ");
  writeFileSync(join(cwd, "go"), "");
  await expect.poll(shown, { timeout: 60_000 }).toBe("started [secret] and [secret]\n");
});

test("the command has the caller's descriptors, can open /dev/stdout, and keeps the order of 2>&1", async () => {
  const { stdout } = await inShell(`
    echo given > in
    kx sh -c 'cat <&7; echo kept >&3; for n in 1 2 3; do echo o$n > /dev/stdout; echo e$n >&2; done' 3> out 7< in 2>&1
    cat out`);
  expect(stdout.replace(/^warning.*\n/, "")).toBe("given\no1\ne1\no2\ne2\no3\ne3\nkept\n");
});

test("a reader that leaves gives the command SIGPIPE, and a slow one gets every byte", async () => {
  const { stdout } = await inShell(`
    { kx yes; echo $? > status; } | head -1; cat status
    kx sh -c 'head -c 3000000 /dev/zero' | { sleep 0.3; wc -c; }`);
  expect(stdout).toBe("y\n141\n3000000\n");
});

test("output that cannot be written is a failure, though the command could not notice", async () => {
  await expect(inShell("kx echo lost > /dev/full")).rejects.toMatchObject({
    code: 1,
    stderr: expect.stringContaining("ENOSPC"),
  });
});

test("a variable may have a name that a shell would drop", async () => {
  const check = `console.log(process.env["db.pass-word"].length, Object.keys(process.env).join().includes("KEYWARD"))`;
  const args = ["exec", "--env", "db.pass-word=db.main.tls.key", "--", process.execPath, "-e", check];
  expect((await keyward(args, project())).stdout).toBe("11 false\n");
});

test("a secret that is too large for a variable is refused with the limit", async () => {
  const cwd = scratch({
    "keyward.yaml": `keychain: [{ name: big, kind: static, map: { k: ${"ab".repeat(70_000)} } }]`,
  });
  const result = await keyward(["exec", "--env", "BIG=big.k", "--", "echo", "ran"], { cwd });
  expect(result).toMatchObject({ status: 1, stdout: "" });
  expect(result.stderr).toMatch(/too_large.*BIG takes 140005 bytes.*128 KiB/);
});
