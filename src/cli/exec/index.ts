import type { Command } from "commander";
import { processEnvironment } from "../../config/process.js";
import { KeywardError, asKeywardError } from "../../core/errors.js";
import { command, listOption, pairsOption, setOption } from "../command.js";
import { type RefreshResult, intervalOption, keepCurrent } from "../keep-current.js";
import { onSignals } from "../signals.js";
import { withSecrets } from "../target/index.js";
import type { SecretsTarget } from "../target/types.js";
import { remark } from "../terminal.js";
import { inherited } from "./inherited.js";
import { Supervisor } from "./supervisor.js";
import { type VariableOptions, resolveVariables } from "./variables.js";

interface Options extends VariableOptions {
  readonly restartOnChange?: boolean;
  readonly interval: number;
}

export function execCommand(): Command {
  return command(
    "exec",
    "Run a command with credentials in its environment and its output masked",
    "keyward exec --env PGPASSWORD=orders_db.password -- psql -h db.example.com -U app",
    "keyward exec --env API_TOKEN=orders_api.token --restart-on-change -- node server.js",
  )
    .argument("<command...>", "the command and its arguments, after --")
    .addOption(
      pairsOption("--env <var=name.key>", "set a variable from an entry, or from one of its keys (repeatable)"),
    )
    .addOption(setOption())
    .addOption(listOption("--pass-env <name>", "also pass on this variable of keyward's own (repeatable)"))
    .option("--restart-on-change", "stop the command and start it again when a value changes")
    .addOption(intervalOption())
    .action(async (words: string[], options: Options, self: Command) => {
      const given = inherited(processEnvironment());
      onSignals(given.ignoredSignals, () => undefined);
      if (options.restartOnChange ? !options.env : self.getOptionValueSource("interval") === "cli") {
        throw new KeywardError("invalid_request", "There is nothing to watch.", "Give --restart-on-change and --env.");
      }
      const supervisor = new Supervisor(words, given);
      if (options.restartOnChange) await withSecrets(self, (target) => runRestarting(supervisor, target, options));
      else await supervisor.run(await withSecrets(self, (target) => resolveVariables(target, options)));
    });
}

/** While the values cannot be renewed, the command runs on with those that it has. */
async function runRestarting(supervisor: Supervisor, target: SecretsTarget, options: Options): Promise<void> {
  let current = await resolveVariables(target, options);
  const ended = new AbortController();
  const { signal } = ended;

  async function refresh(): Promise<RefreshResult> {
    try {
      const next = await resolveVariables(target, options, { earlier: current, signal });
      const changed = Object.keys(next.env).filter((name) => next.env[name] !== current.env[name]);
      const emptied = changed.find((name) => next.env[name] === "");
      if (emptied)
        throw new KeywardError("invalid_value", `--env ${emptied}: The new value is empty.`, "Store a value.");
      current = next;
      if (changed.length > 0) {
        remark(`keyward: ${changed.join(", ")} changed, so the command restarts.`);
        supervisor.restart(next);
      }
      return { failures: [], expiresAt: Math.min(...next.credentials.map(({ expiresAt = Infinity }) => expiresAt)) };
    } catch (error) {
      return { failures: [asKeywardError(error)], expiresAt: Infinity };
    }
  }

  const names = current.credentials.map(({ name }) => name);
  await Promise.all([
    supervisor.run(current).finally(() => ended.abort()),
    keepCurrent(target, names, refresh, { ...options, signal }),
  ]);
}
