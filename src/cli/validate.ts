import type { Command } from "commander";
import { readOffline } from "../app/offline.js";
import { toolboxFor } from "../app/toolbox.js";
import { type Config, configFile, isConfiguration, parseConfig } from "../config/index.js";
import { asKeywardError } from "../core/errors.js";
import { type Problem, ProblemsError, isError, problemsOf } from "../core/problems.js";
import { type PlaybookHost, readPlaybook } from "../engine/playbook/index.js";
import type { Playbook } from "../engine/playbook/model.js";
import { profileOf } from "../engine/settings.js";
import { command, jsonOption } from "./command.js";
import { exitStatus, formatProblem } from "./failure.js";
import { readText } from "./files.js";
import { configOf, configOption } from "./open.js";
import { counted, print, printJson, remark, styled } from "./terminal.js";

interface Validation {
  readonly file: string;
  readonly valid: boolean;
  readonly problems: readonly Problem[];
}

export function validateCommand(): Command {
  return command(
    "validate",
    "Report every error and warning in playbooks and configurations",
    "keyward validate playbooks/*.yaml",
    "keyward validate keyward.yaml --strict",
  )
    .argument("[file...]", "playbooks or configurations; without any, the configuration in use")
    .option("--strict", "fail on warnings too")
    .addOption(jsonOption())
    .action(async (files: string[], options: { json?: boolean; strict?: boolean }, self: Command) => {
      let host: PlaybookHost | undefined;
      const hostOf = (): PlaybookHost => (host ??= playbookHostFor(configOf(self)));
      const results: Validation[] = [];
      for (const file of files.length > 0 ? files : [configFile({ file: configOption(self) })]) {
        const problems = await problemsIn(file, files.length > 0 ? hostOf : undefined);
        results.push({ file, valid: options.strict ? problems.length === 0 : !problems.some(isError), problems });
      }
      if (options.json) await printJson(results);
      else for (const result of results) await printValidation(result);
      if (results.some(({ valid }) => !valid)) process.exitCode = exitStatus.invalid;
    });
}

/** Reads a playbook that a command is about to use, and shows its warnings. */
export function readWithWarnings(content: string, file: string, host: PlaybookHost): Playbook {
  const { playbook, problems } = readPlaybook(content, file, host);
  if (!playbook) throw new ProblemsError("invalid_playbook", problems);
  for (const problem of problems) remark(formatProblem(problem));
  return playbook;
}

export function playbookHostFor(config: Config): PlaybookHost {
  return {
    kinds: toolboxFor(config).kinds,
    profile: profileOf(config.engine),
    entryNames: config.keychain.map(({ name }) => name),
  };
}

/** Without `hostOf`, the file is a configuration whatever it holds. */
async function problemsIn(file: string, hostOf: (() => PlaybookHost) | undefined): Promise<readonly Problem[]> {
  const text = await readText(file).catch(asKeywardError);
  // One unreadable file does not hide the problems in the others.
  if (typeof text !== "string") return problemsOf(text, file);
  // Outside the `try`, since a broken configuration is not a problem of this playbook.
  const host = isConfiguration(text, file) ? undefined : hostOf?.();
  try {
    return host ? readPlaybook(text, file, host).problems : (await readOffline(parseConfig(text, { file }))).warnings();
  } catch (thrown) {
    return problemsOf(asKeywardError(thrown), file);
  }
}

async function printValidation({ file, valid, problems }: Validation): Promise<void> {
  for (const problem of problems) await print(formatProblem(problem, process.stdout));
  const errors = problems.filter(isError).length;
  const warnings = problems.length > errors ? `, ${counted(problems.length - errors, "warning")}` : "";
  const summary = valid
    ? styled("green", "valid", process.stdout)
    : styled("red", errors > 0 ? counted(errors, "error") : "invalid under --strict", process.stdout);
  await print(`${file}: ${summary}${warnings}`);
}
