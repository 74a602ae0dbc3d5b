import { dirname, resolve } from "node:path";
import type { Command } from "commander";
import { type UserSettings, passedVariables, testConfig } from "../../app/playbook-test/config.js";
import { type TestFile, readTestFile } from "../../app/playbook-test/file.js";
import { type TestResult, playbookFileOf, runCase } from "../../app/playbook-test/index.js";
import { configFile, loadConfig, parseConfig } from "../../config/index.js";
import { processEnvironment } from "../../config/process.js";
import { KeywardError, asKeywardError } from "../../core/errors.js";
import { type Log, silentLog } from "../../core/log.js";
import { ProblemsError } from "../../core/problems.js";
import { command, jsonOption } from "../command.js";
import { exitStatus } from "../failure.js";
import { readText, writeText } from "../files.js";
import { configOption } from "../open.js";
import { onSignals } from "../signals.js";
import { counted, print, printJson, printable, styled, warn } from "../terminal.js";
import { playbookHostFor, readWithWarnings } from "../validate.js";
import { explanation, junit } from "./report.js";

/** Where keyward keeps its store unless it is configured otherwise. */
const USUAL_DATA = ".keyward";

interface Options {
  readonly only?: string;
  readonly junit?: string;
  readonly json?: boolean;
}

export function testCommand(): Command {
  return command(
    "test",
    "Run playbooks on fixtures, canned replies and stubs; exit 1 if a case fails",
    "keyward test orders.test.yaml",
    "keyward test tests/*.yaml --junit results.xml",
  )
    .argument("<file...>", "files of test cases")
    .option("--only <text>", "run only the cases whose name holds this text")
    .option("--junit <file>", "also write the results as JUnit XML")
    .addOption(jsonOption())
    .action(async (files: string[], options: Options, self: Command) => {
      const user = userSettings(self);
      const results = await runAll(await readAll(files, user, options.only), user, options.json);
      if (options.junit !== undefined) await writeText(options.junit, junit(results));
      const failed = results.filter(({ passed }) => !passed).length;
      if (failed > 0) process.exitCode = exitStatus.failed;
      if (options.json) await printJson(results);
      else await print(`${counted(results.length, "case")}: ${results.length - failed} passed, ${failed} failed`);
    });
}

/** Every file and playbook is checked before any case runs. */
async function readAll(
  files: readonly string[],
  user: UserSettings,
  only: string = "",
): Promise<[TestFile, playbook: string][]> {
  const suites: [TestFile, string][] = [];
  for (const name of files) {
    const file = readTestFile(await readText(name), name);
    const playbook = await readText(playbookFileOf(file)).catch((error: unknown) => {
      const { message } = asKeywardError(error);
      const finding = { path: ["playbook"], message, hint: "Write its path from this file's directory." };
      throw new ProblemsError("invalid_request", [file.place(finding)]);
    });
    readWithWarnings(playbook, playbookFileOf(file), playbookHostFor(testConfig(file, user, USUAL_DATA)));
    suites.push([{ ...file, cases: file.cases.filter((each) => each.name.includes(only)) }, playbook]);
  }
  if (suites.some(([{ cases }]) => cases.length > 0)) return suites;
  throw new KeywardError("invalid_request", `No case has \`${only}\` in its name.`, "Check --only.");
}

async function runAll(
  suites: readonly [TestFile, string][],
  user: UserSettings,
  json: boolean | undefined,
): Promise<TestResult[]> {
  const interrupted = new AbortController();
  const stopListening = onSignals(["SIGINT", "SIGTERM", "SIGHUP"], () => {
    stopListening();
    interrupted.abort(new KeywardError("overloaded", "The tests were interrupted.", "Run them again."));
  });
  const shared = { user, log: warningOnce(), signal: interrupted.signal };
  const results: TestResult[] = [];
  for (const [file, playbook] of suites) {
    if (!json && file.cases.length > 0) await print(printable(file.file));
    for (const testCase of file.cases) {
      const result = await runCase(file, testCase, { ...shared, playbook });
      interrupted.signal.throwIfAborted();
      results.push(result);
      if (!json) await printResult(result);
    }
  }
  stopListening();
  return results;
}

async function printResult(result: TestResult): Promise<void> {
  const mark = result.passed ? styled("green", "✓", process.stdout) : styled("red", "✗", process.stdout);
  await print(`  ${mark} ${printable(result.name)}`);
  for (const line of explanation(result)) await print(`      ${printable(line)}`);
}

/** A test needs little of the configuration, so one that lacks its variables here is no obstacle. */
function userSettings(self: Command): UserSettings {
  const file = configOption(self);
  try {
    return loadConfig({ file });
  } catch (error) {
    warn(
      `The tests run on the default settings, as the configuration cannot be used. ${asKeywardError(error).message}`,
    );
    const ownFiles = [resolve(configFile({ file })), resolve(dirname(configFile({ file })), USUAL_DATA)];
    return { ...parseConfig({}, { env: passedVariables(processEnvironment()) }), ownFiles };
  }
}

/** Each case has an engine of its own, and each would repeat the same warnings. */
function warningOnce(): Log {
  const said = new Set<string>();
  const say: Log["warn"] = (_, message) => {
    if (!said.has(message)) warn(message);
    said.add(message);
  };
  return { ...silentLog, warn: say, error: say };
}
