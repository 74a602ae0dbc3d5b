import { type Command, Option } from "commander";
import { KeywardError } from "../../core/errors.js";
import { command, listOption, setOption } from "../command.js";
import { untilAskedToStop } from "../daemon.js";
import { intervalOption, keepCurrent } from "../keep-current.js";
import { withSecrets } from "../target/index.js";
import { Agent, type AgentOptions } from "./agent.js";
import { signalNamed } from "./notify.js";
import { readTemplates } from "./template.js";

interface Options extends AgentOptions {
  readonly template: string[];
  readonly interval: number;
  readonly once?: boolean;
}

export function agentCommand(): Command {
  return command(
    "agent",
    "Render credentials into files, and keep them current",
    "keyward agent --template users.j2:/run/pgbouncer/users.txt --pid-file /run/pgbouncer/pid",
    "keyward agent --template app.env.j2:/run/app/app.env --once",
  )
    .addOption(
      listOption("--template <source:target>", "a Jinja file and where to write it (repeatable)").makeOptionMandatory(),
    )
    .addOption(setOption())
    .option("--on-change <command>", "a shell command to run after each change")
    .option("--pid-file <file>", "send a signal to this process after each change")
    .option("--signal <name>", "that signal (default: HUP)", signalNamed)
    .addOption(intervalOption())
    .addOption(new Option("--once", "write the files and exit").conflicts("interval"))
    .action(async (options: Options, self: Command) => {
      if (options.signal !== undefined && options.pidFile === undefined) {
        throw new KeywardError("invalid_request", "--signal has no process to go to.", "Add --pid-file.");
      }
      const templates = await readTemplates(options.template);
      const stop = new AbortController();
      const { signal } = stop;
      await withSecrets(self, async (target) => {
        const agent = new Agent(target, templates, options, signal);
        if (options.once) {
          const [failure] = (await agent.refresh()).failures;
          if (failure) throw failure;
          return;
        }
        void untilAskedToStop().then(() => stop.abort());
        await keepCurrent(target, agent.names, () => agent.refresh(), { ...options, signal });
      });
    });
}
