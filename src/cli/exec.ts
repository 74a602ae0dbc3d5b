import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import type { Readable, Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import type { Command } from "commander";
import type { Keyward } from "../app/keyward.js";
import type { Credential } from "../core/credential.js";
import { KeywardError, asKeywardError, systemCode } from "../core/errors.js";
import { own } from "../core/json.js";
import { Masker, maskable } from "../core/mask/masker.js";
import { Secret } from "../core/secret.js";
import type { Environment } from "../core/settings.js";
import { didYouMean } from "../core/suggest.js";
import { command, listOption, pairsOption, setOption } from "./command.js";
import { formatError } from "./failure.js";
import { withKeyward } from "./open.js";
import { onSignals } from "./signals.js";
import { remark, warn } from "./terminal.js";

const INHERITED = /^(PATH|HOME|USER|LOGNAME|SHELL|TERM|TMPDIR|TZ|LANG|LANGUAGE|LC_\w+)$/;
const PASSED_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2"] as const;
// As a shell reports them.
const CANNOT_RUN = 126;
const NOT_FOUND = 127;
const SIGNALLED = 128;

interface Options {
  readonly env?: Record<string, string>;
  readonly set?: Record<string, string>;
  readonly passEnv?: string[];
}

interface Injection {
  readonly env: Environment;
  readonly masker: Masker;
}

export function execCommand(): Command {
  return command(
    "exec",
    "Run a command with credentials in its environment and its output masked",
    "keyward exec --env PGPASSWORD=orders_db.password -- psql -h db.example.com -U app",
  )
    .argument("<command...>", "the command and its arguments, after --")
    .addOption(
      pairsOption("--env <var=name.key>", "set a variable from an entry, or from one of its keys (repeatable)"),
    )
    .addOption(setOption())
    .addOption(listOption("--pass-env <name>", "also pass on this variable of keyward's own (repeatable)"))
    .action(async (words: [string, ...string[]], options: Options, self: Command) => {
      const injection = await withKeyward(self, (keyward) => inject(keyward, options));
      process.exitCode = await runMasked(words, injection);
    });
}

async function inject(keyward: Keyward, { env = {}, set: workload, passEnv = [] }: Options): Promise<Injection> {
  const variables = Object.entries(keyward.config.env).filter(
    ([name]) => INHERITED.test(name) || passEnv.includes(name),
  );
  const credentials = new Map<string, Credential>();
  for (const [variable, path] of Object.entries(env)) {
    try {
      const name = await entryNamedBy(keyward, path);
      const request = { name, caller: keyward.operator, workload, inProcess: true, forFreeCode: true };
      const credential = credentials.get(name) ?? (await keyward.keychain.resolve(request)).credential;
      credentials.set(name, credential);
      variables.push([variable, textOf(credential, path.slice(name.length + 1))]);
    } catch (error) {
      throw asKeywardError(error).at(`--env ${variable}`);
    }
  }
  const secrets = [...credentials.values()].flatMap((credential) => {
    const { secrets, tooShort } = maskable(credential);
    for (const label of tooShort) warn(`\`${label}\` is too short to mask, so it may show in the output.`);
    return secrets;
  });
  return { env: Object.fromEntries(variables), masker: new Masker(secrets) };
}

/** Names and keys may both hold dots, so the name is the shortest part that exists. */
async function entryNamedBy({ keychain, operator }: Keyward, path: string): Promise<string> {
  const parts = path.split(".");
  const names = parts.map((_, index) => parts.slice(0, index + 1).join("."));
  for (const name of names) {
    const { error } = await keychain.plan({ name, caller: operator });
    if (error?.code !== "entry_not_found") return name;
  }
  return names[0] ?? path;
}

function textOf({ name, value }: Credential, key: string): string {
  const secret = value instanceof Secret ? (key === "" ? value : undefined) : own(value, key);
  if (!secret) {
    const keys = value instanceof Secret ? [] : Object.keys(value);
    const choices =
      keys.length === 0 ? `Write \`${name}\` alone.` : `Write \`${name}.KEY\` with one of: ${keys.join(", ")}.`;
    const message = key === "" ? `\`${name}\` has several keys.` : `\`${name}\` has no key \`${key}\`.`;
    throw new KeywardError("field_not_found", message, didYouMean(key, keys) ?? choices);
  }
  const text = secret.revealText();
  if (text.includes("\0")) throw new KeywardError("invalid_value", "A variable cannot hold the secret's NUL byte.");
  return text;
}

async function runMasked([program, ...args]: [string, ...string[]], { env, masker }: Injection): Promise<number> {
  const child = spawn(program, args, { env, stdio: ["inherit", "pipe", "pipe"] });
  const stopListening = onSignals(PASSED_SIGNALS, (signal) => child.kill(signal));
  try {
    const [ending] = await Promise.all([
      once(child, "close"),
      copyMasked(child.stdout, process.stdout, masker),
      copyMasked(child.stderr, process.stderr, masker),
    ]);
    const [status, signal] = ending as [number, NodeJS.Signals | null];
    return signal === null ? status : SIGNALLED + constants.signals[signal];
  } catch (error) {
    const code = systemCode(error) ?? "unknown cause";
    const hint = "Check the command's name, and that it is executable and on the PATH.";
    remark(formatError({ code: "invalid_request", message: `Cannot run \`${program}\` (${code}).`, hint }));
    return code === "ENOENT" ? NOT_FOUND : CANNOT_RUN;
  } finally {
    stopListening();
  }
}

function copyMasked(from: Readable, to: Writable, masker: Masker): Promise<void> {
  async function* masked(chunks: AsyncIterable<Buffer>): AsyncIterable<Buffer> {
    const stream = masker.stream();
    for await (const chunk of chunks) yield stream.write(chunk);
    yield stream.end();
  }
  return pipeline(from, masked, to, { end: false });
}
