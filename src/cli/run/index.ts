import { dirname, resolve } from "node:path";
import type { Command } from "commander";
import { parseConfig } from "../../config/index.js";
import { KeywardError } from "../../core/errors.js";
import { listed } from "../../core/suggest.js";
import type { StartRequest } from "../../engine/drivers/engine-types.js";
import type { PlaybookHost } from "../../engine/playbook/index.js";
import { command, jsonOption, listOption, pairsOption, setOption } from "../command.js";
import { readText } from "../files.js";
import { configOf, withKeyward } from "../open.js";
import { withRuns } from "../target/index.js";
import { localRuns } from "../target/local.js";
import { serverUrl } from "../target/server-url.js";
import { remark } from "../terminal.js";
import { playbookHostFor, readWithWarnings } from "../validate.js";
import { follow } from "./follow.js";
import { readSecrets, readWorkload, readFixtures } from "./inputs.js";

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
      if (serverUrl(self) !== undefined) refuseLocalOptions(options);
      const request = await requestFor(file, options, validationHost(self));
      await withRuns(self, (runs) => follow(runs, async () => [await runs.start(request)], options.json));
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
      withKeyward(self, (keyward) => {
        const takeUp = async (): Promise<string[]> => {
          const resumed = await keyward.engine.resume(id, { includeRuns: true });
          if (id === undefined && resumed.length === 0) remark("There is nothing to resume.");
          return id === undefined ? resumed : [id];
        };
        return follow(localRuns(keyward), takeUp, options.json);
      }),
    );
}

/** A server validates the playbook again, against its own settings. */
export function validationHost(self: Command): PlaybookHost {
  if (serverUrl(self) === undefined) return playbookHostFor(configOf(self));
  return { ...playbookHostFor(parseConfig({}, { env: {} })), profile: "distributed" };
}

function refuseLocalOptions({ catalog, fixtures, expose, passEnv }: Options): void {
  const options = { "--catalog": catalog, "--fixtures": fixtures, "--expose": expose, "--pass-env": passEnv };
  const [given] = Object.entries(options).find(([, value]) => value !== undefined) ?? [];
  if (given === undefined) return;
  throw new KeywardError(
    "invalid_request",
    `${given} reaches this machine, and the playbook would run on a server.`,
    "Leave it out, or run the playbook here with --config.",
  );
}

async function requestFor(file: string, options: Options, host: PlaybookHost): Promise<Omit<StartRequest, "starter">> {
  const content = await readText(file);
  const { workload } = readWithWarnings(content, file, host);
  const words = new Set(
    content
      .replaceAll("\\n", " ")
      .split(/[^\w.-]+/)
      .flatMap((word) => [word, ...word.split(/[.-]/)]),
  );
  for (const key of Object.keys(options.set ?? {}).filter((name) => !words.has(name))) {
    remark(
      `warning: --set ${key}: The playbook never mentions it. Its workload has: ${listed(Object.keys(workload))}.`,
    );
  }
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
