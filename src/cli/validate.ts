import type { Command } from "commander";
import { toolboxFor } from "../app/toolbox.js";
import type { Config } from "../config/index.js";
import { asKeywardError } from "../core/errors.js";
import { type Problem, ProblemsError, isError } from "../core/problems.js";
import { type PlaybookHost, readPlaybook } from "../engine/playbook/index.js";
import type { Playbook } from "../engine/playbook/model.js";
import { profileOf } from "../engine/settings.js";
import { command, jsonOption } from "./command.js";
import { exitStatus, formatProblem } from "./failure.js";
import { readText } from "./files.js";
import { configOf } from "./open.js";
import { counted, print, printJson, remark, styled } from "./terminal.js";

interface Validation {
  readonly file: string;
  readonly valid: boolean;
  readonly problems: readonly Problem[];
}

export function validateCommand(): Command {
  return command("validate", "Report every error and warning in playbooks", "keyward validate playbooks/*.yaml")
    .argument("<file...>", "the playbooks")
    .option("--strict", "fail on warnings too")
    .addOption(jsonOption())
    .action(async (files: string[], options: { json?: boolean; strict?: boolean }, self: Command) => {
      const host = playbookHostFor(configOf(self));
      const results: Validation[] = [];
      for (const file of files) {
        const problems = await problemsIn(file, host);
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

async function problemsIn(file: string, host: PlaybookHost): Promise<Problem[]> {
  try {
    return readPlaybook(await readText(file), file, host).problems;
  } catch (thrown) {
    // One unreadable file does not hide the problems in the others.
    const { message, hint } = asKeywardError(thrown);
    return [{ severity: "error", file, line: 1, column: 1, message, hint }];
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
