import { isUtf8 } from "node:buffer";
import { basename } from "node:path";
import * as z from "zod";
import { type Outcome, failure } from "../../machine/outcome.js";
import { findOnPath } from "../../sandbox/bubblewrap.js";
import type { Sandbox } from "../../sandbox/types.js";
import { textOrBytes } from "../bytes.js";
import { childVariables, refuseNul } from "../child-environment.js";
import { captureOutput } from "../child-output.js";
import { untilSettled, withDeadline } from "../deadline.js";
import { flag, jsonObject, parseFields, refuseSeveral, text, timeoutFields, timeoutOf } from "../fields.js";
import type { ToolCall } from "../tool.js";

const DEFAULT_TIMEOUT_MS = 600_000;

/** YAML reads the commands `true` and `false` as booleans. */
const command = z.union([text, z.boolean().transform(String)]);

const schema = z.object({
  command: z.union([command.transform((one) => [one]), z.array(command).min(1)]),
  shell: z
    .string()
    .regex(/^(\/[\w./-]*\/)?(sh|bash|dash|ash|ksh|zsh)$/, "must be sh, bash, dash, ash, ksh or zsh")
    .optional(),
  cwd: text.optional(),
  env: jsonObject.default({}),
  capture: flag.default(true),
  ...timeoutFields,
});

type Finished = Record<"exit_code" | "returncode" | "duration_ms", number> & { stdout: Buffer; stderr: string };

export async function runShell(call: ToolCall): Promise<Outcome> {
  const { cmds, cmd, command } = call.fields;
  refuseSeveral({ command, cmds, cmd }, ["command", "cmds", "cmd"]);
  const fields = parseFields(schema, { ...call.fields, command: cmds ?? cmd ?? command ?? null });
  const preamble = preambleOf(childVariables(call, fields.env), fields.cwd);
  const sandbox = await call.workspace.sandbox();
  const shell = shellCommand(sandbox, fields.shell);
  const deadline = { signal: call.signal, ms: timeoutOf(fields, DEFAULT_TIMEOUT_MS), what: "The command" };

  const commands: Finished[] = [];
  for (const script of fields.command) {
    refuseNul("The command", script);
    const finished = await withDeadline(deadline, async (signal) => {
      const started = performance.now();
      const child = sandbox.launch(shell);
      const output = captureOutput(call, child);
      child.stdin.end(`${preamble} eval ${quote(withUnixLineEnds(script))}`);
      const status = await untilSettled(signal, () => child.kill(), child.ended);
      signal.throwIfAborted();
      return {
        exit_code: status,
        returncode: status,
        ...output(),
        duration_ms: Math.round(performance.now() - started),
      };
    });
    commands.push(fields.capture ? finished : { ...finished, stdout: Buffer.alloc(0), stderr: "" });
    if (finished.exit_code !== 0) break;
  }
  if (!commands.every(({ stdout }) => isUtf8(stdout))) {
    const message = `Step \`${call.step}\`: \`stdout\` is not UTF-8, so it is \`{base64, size}\`. For text, pipe it through iconv.`;
    call.emit("warning", { message });
  }
  return outcomeOf(commands, fields.command.length);
}

/** The shell reads its whole script from standard input, so that none of it is ever an argument. */
function shellCommand({ env }: Sandbox, asked: string | undefined): string[] {
  const shell = asked ?? (findOnPath("bash", env.PATH) ? "bash" : "sh");
  // bash takes a socket on standard input for a remote login, and would read its start-up files.
  return [shell, ...(basename(shell) === "bash" ? ["--norc"] : []), "-c", 'eval "$(cat)"'];
}

function preambleOf(variables: Readonly<Record<string, string>>, directory: string | undefined): string {
  const exports = Object.entries(variables).map(([name, value]) => `export ${name}=${quote(value)};`);
  const change = directory === undefined ? [] : [`cd -- ${quote(directory)} || exit;`];
  return ["exec </dev/null;", ...exports, ...change].join(" ");
}

function quote(word: string): string {
  return `'${word.replaceAll("'", "'\\''")}'`;
}

/** A script that was saved on Windows would otherwise have a carriage return in each line's last word. */
function withUnixLineEnds(script: string): string {
  return /(?<!\r)\n/.test(script) ? script : script.replaceAll("\r\n", "\n");
}

function outcomeOf(commands: Finished[], total: number): Outcome {
  const status = commands.at(-1)?.exit_code ?? 0;
  const data = {
    exit_code: status,
    returncode: status,
    stdout: textOrBytes(Buffer.concat(commands.map(({ stdout }) => stdout))),
    stderr: commands.map(({ stderr }) => stderr).join(""),
    duration_ms: commands.reduce((sum, { duration_ms }) => sum + duration_ms, 0),
    commands: commands.map((finished) => ({ ...finished, stdout: textOrBytes(finished.stdout) })),
  };
  if (status === 0) return { status: "success", data };
  const which = total > 1 ? `Command ${commands.length} of ${total}` : "The command";
  const hint =
    status === 127
      ? "A program was not found. If it is outside the system's directories, see docs/sandbox.md."
      : "Its `stderr` may say why.";
  const error = failure("unknown", `EXIT_${status}`, `${which} exited with status ${status}.`, hint);
  return { status: "error", hard: false, error, data };
}
