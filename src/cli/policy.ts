import type { Command } from "commander";
import { type CaseResult, testPolicy } from "../app/policy-test.js";
import { stringifyJson } from "../core/json.js";
import { command, jsonOption } from "./command.js";
import { exitStatus } from "./failure.js";
import { readText } from "./files.js";
import { configOf } from "./open.js";
import { counted, print, printJson, printable, styled } from "./terminal.js";

const EXAMPLE = "keyward policy test policy-cases.yaml";

export function policyCommand(): Command {
  const test = command("test", "Judge cases by the configuration, with no store or secret; exit 1 on a miss", EXAMPLE)
    .argument("<file>", "a list of {client, claims, entry, workload, expect}")
    .addOption(jsonOption())
    .action(async (file: string, options: { json?: boolean }, self: Command) => {
      const results = await testPolicy(configOf(self), await readText(file), file);
      const misses = results.filter(({ passed }) => !passed);
      if (misses.length > 0) process.exitCode = exitStatus.failed;
      if (options.json) return printJson(results);
      for (const result of results) await printResult(file, result);
      return print(
        `${counted(results.length, "case")}: ${results.length - misses.length} passed, ${misses.length} missed`,
      );
    });
  return command("policy", "Test the configuration's grants and residency", EXAMPLE).addCommand(test);
}

async function printResult(file: string, result: CaseResult): Promise<void> {
  const { line, name, client, entry, workload, expect, outcome, passed, reason } = result;
  const subject = name ?? `${client} reads ${entry}${workload ? ` ${stringifyJson(workload)}` : ""}`;
  const mark = passed ? styled("green", "✓", process.stdout) : styled("red", "✗", process.stdout);
  const miss = `${file}:${line}: ${subject}: expected ${expect}, got ${outcome}. ${reason ?? ""}`;
  await print(`${mark} ${printable(passed ? `${subject}: ${outcome}` : miss.trimEnd())}`);
}
