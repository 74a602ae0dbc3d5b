import type { Command } from "commander";
import { command, jsonOption } from "../command.js";
import { readText } from "../files.js";
import { withRuns } from "../target/index.js";
import { readWithWarnings } from "../validate.js";
import { follow } from "./follow.js";
import { validationHost } from "./index.js";

interface Options {
  readonly playbook?: string;
  readonly restart?: boolean;
  readonly json?: boolean;
}

export function retryCommand(): Command {
  return command(
    "retry",
    "Go on from what an execution did not finish",
    "keyward retry 3948571203",
    "keyward retry 3948571203 --playbook nightly.yaml",
  )
    .argument("<id>", "the execution's id")
    .option("--playbook <file>", "a corrected playbook; by default, the playbook as it was at the start")
    .option("--restart", "run what failed from its first task, and not from the task that failed")
    .addOption(jsonOption())
    .action(async (id: string, { playbook: file, restart, json }: Options, self: Command) => {
      const playbook = file === undefined ? undefined : { content: await readText(file), file };
      if (playbook) readWithWarnings(playbook.content, playbook.file, validationHost(self));
      await withRuns(self, (runs) => follow(runs, async () => [await runs.retry({ id, playbook, restart })], json));
    });
}
