import { constants } from "node:os";
import type { Command } from "commander";
import { processEnvironment } from "../../config/process.js";
import type { Credential } from "../../core/credential.js";
import { KeywardError, asKeywardError } from "../../core/errors.js";
import { own } from "../../core/json.js";
import { maskable } from "../../core/mask/masker.js";
import { Secret } from "../../core/secret.js";
import { didYouMean } from "../../core/suggest.js";
import { command, listOption, pairsOption, setOption } from "../command.js";
import { onSignals } from "../signals.js";
import { withSecrets } from "../target/index.js";
import type { SecretsTarget } from "../target/types.js";
import { warn } from "../terminal.js";
import { type ChildOptions, SIGNALLED, startChild } from "./child.js";
import { inherited } from "./inherited.js";
import { RELAYED_SIGNALS } from "./signal-relay.js";

const INHERITED = /^(PATH|HOME|USER|LOGNAME|SHELL|TERM|TMPDIR|TZ|LANG|LANGUAGE|LC_\w+)$/;
const RERAISED = ["SIGHUP", "SIGINT", "SIGTERM"] as const;

interface Options {
  readonly env?: Record<string, string>;
  readonly set?: Record<string, string>;
  readonly passEnv?: string[];
}

type Injection = Pick<ChildOptions, "env" | "secrets">;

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
      const given = inherited(processEnvironment());
      onSignals(given.ignoredSignals, () => undefined);
      const injection = await withSecrets(self, (target) => inject(target, options));
      await run({ words, ...given, ...injection });
    });
}

async function inject(target: SecretsTarget, { env = {}, set: workload, passEnv = [] }: Options): Promise<Injection> {
  const variables = Object.entries(processEnvironment()).filter(
    ([name]) => INHERITED.test(name) || passEnv.includes(name),
  ) as [string, string][];
  const credentials = new Map<string, Credential>();
  for (const [variable, path] of Object.entries(env)) {
    try {
      const names = namesIn(path);
      const known = names.map((name) => credentials.get(name)).find(Boolean);
      const credential = known ?? (await target.resolve(names, { workload, forFreeCode: true })).credential;
      const { name } = credential;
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
  return { env: Object.fromEntries(variables), secrets };
}

/** Names and keys may both hold dots, so the name is the shortest of these that exists. */
function namesIn(path: string): [string, ...string[]] {
  const parts = path.split(".");
  return parts.map((_, index) => parts.slice(0, index + 1).join(".")) as [string, ...string[]];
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

async function run(options: ChildOptions): Promise<void> {
  // When the reader goes away, the command decides what that means.
  process.stdout.removeAllListeners("error");
  const received = new Set<NodeJS.Signals>();
  const stopListening = onSignals(RELAYED_SIGNALS, (signal) => {
    received.add(signal);
    child.signals.relay(signal);
  });
  const child = startChild(options);
  const status = await child.ended.finally(stopListening);
  process.exitCode = status;
  // A shell's loop stops at Ctrl-C, and systemd calls a stop clean, only if the process died of the signal.
  const fatal = RERAISED.find((signal) => received.has(signal) && status === SIGNALLED + constants.signals[signal]);
  if (fatal) process.once("exit", () => process.kill(process.pid, fatal));
}
