import { dirname, resolve } from "node:path";
import type { Command } from "commander";
import type { Config } from "../../config/index.js";
import type { StartRequest } from "../../engine/drivers/engine-types.js";
import { command, jsonOption, listOption, pairsOption, setOption } from "../command.js";
import { readText } from "../files.js";
import { configOf, withKeyward } from "../open.js";
import { remark } from "../terminal.js";
import { readWithWarnings } from "../validate.js";
import { readFixtures } from "./fixtures.js";
import { follow } from "./follow.js";
import { readSecrets, readWorkload } from "./inputs.js";

interface Options {
  readonly set?: Record<string, string>;
  readonly secret?: Record<string, string>;
  readonly payload?: string;
  readonly lenient?: boolean;
  readonly catalog?: string;
  readonly fixtures?: string;
  readonly expose?: string[];
  readonly passEnv?: string[];
  readonly json?: boolean;
}

export function runCommand(): Command {
  return command(
    "run",
    "Run a playbook",
    "keyward run report.yaml --set tenant=acme",
    "keyward run report.yaml --fixtures fixtures.yaml --json",
  )
    .argument("<file>", "the playbook")
    .addOption(setOption())
    .addOption(pairsOption("--secret <key=@file>", "set a workload value from a file, and mask it (repeatable)"))
    .option("--payload <json|@file>", "a JSON object to lay over the workload, under --set")
    .option("--lenient", "go on after a tool's error, and print undefined names as nothing, as NoETL does")
    .option("--catalog <directory>", "where else to look for child playbooks, by `metadata.path`")
    .option("--fixtures <file>", "use these values and loopback origins in place of providers and services")
    .addOption(listOption("--expose <path>", "let the playbook's code read this path; audited (repeatable)"))
    .addOption(listOption("--pass-env <name>", "give the playbook's code this variable; audited (repeatable)"))
    .addOption(jsonOption())
    .action(async (file: string, options: Options, self: Command) => {
      const request = await requestFor(file, options, configOf(self));
      await withKeyward(self, (keyward) =>
        follow(keyward.engine, async () => [await keyward.start(request)], options.json),
      );
    });
}

export function resumeCommand(): Command {
  return command(
    "resume",
    "Finish executions that were interrupted",
    "keyward resume",
    "keyward resume 3948571203 --json",
  )
    .argument("[id]", "one execution; by default, all that no process is running")
    .addOption(jsonOption())
    .action((id: string | undefined, options: Options, self: Command) =>
      withKeyward(self, ({ engine }) => {
        const takeUp = async (): Promise<string[]> => {
          const resumed = await engine.resume(id, { includeRuns: true });
          if (id === undefined && resumed.length === 0) remark("There is nothing to resume.");
          return id === undefined ? resumed : [id];
        };
        return follow(engine, takeUp, options.json);
      }),
    );
}

async function requestFor(file: string, options: Options, config: Config): Promise<Omit<StartRequest, "starter">> {
  const content = await readText(file);
  const { workload } = readWithWarnings(content, file, config);
  return {
    playbook: { content, file },
    payload: await readWorkload(options, workload),
    secrets: await readSecrets(options.secret),
    lenient: options.lenient,
    catalogDirectory: options.catalog === undefined ? undefined : resolve(options.catalog),
    fixtures: options.fixtures === undefined ? undefined : await readFixtures(options.fixtures),
    host: {
      directory: process.cwd(),
      playbookDirectory: dirname(resolve(file)),
      expose: options.expose?.map((path) => resolve(path)),
      passEnv: options.passEnv,
    },
  };
}
