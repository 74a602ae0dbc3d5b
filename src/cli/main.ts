import { type Command, CommanderError } from "commander";
import manifest from "../../package.json" with { type: "json" };
import { systemCode } from "../core/errors.js";
import { agentCommand } from "./agent/index.js";
import { auditCommand } from "./audit/index.js";
import { command } from "./command.js";
import { credentialCommand } from "./credential.js";
import { doctorCommand } from "./doctor.js";
import { exceptionCommand } from "./exception.js";
import { execCommand } from "./exec/index.js";
import { executionsCommand } from "./executions.js";
import { explainCommand } from "./explain/index.js";
import { exitStatus, reportFailure } from "./failure.js";
import { initCommand } from "./init/index.js";
import { keysCommand } from "./keys.js";
import { logsCommand } from "./logs.js";
import { policyCommand } from "./policy.js";
import { resolveCommand } from "./resolve.js";
import { revokeCommand } from "./revoke.js";
import { resumeCommand, runCommand } from "./run/index.js";
import { retryCommand } from "./run/retry.js";
import { scheduleCommand } from "./schedule.js";
import { serveCommand } from "./serve.js";
import { storeCommand } from "./store.js";
import { testCommand } from "./test/index.js";
import { validateCommand } from "./validate.js";
import { workerCommand } from "./worker.js";

const commands = [
  initCommand,
  serveCommand,
  workerCommand,
  resolveCommand,
  execCommand,
  agentCommand,
  validateCommand,
  explainCommand,
  policyCommand,
  testCommand,
  runCommand,
  resumeCommand,
  retryCommand,
  logsCommand,
  executionsCommand,
  scheduleCommand,
  credentialCommand,
  exceptionCommand,
  revokeCommand,
  auditCommand,
  keysCommand,
  storeCommand,
  doctorCommand,
];

const program = command("keyward", manifest.description, "keyward init", "keyward run playbook.yaml")
  .version(manifest.version)
  .option("--config <file>", "the configuration; by default $KEYWARD_CONFIG, else ./keyward.yaml")
  .option("--url <url>", "act against this server, with $KEYWARD_TOKEN; by default $KEYWARD_URL");
for (const create of commands) program.addCommand(create());
shareSettings(program);

// A reader that has seen enough, such as `head`, is no failure.
process.stdout.on("error", (error) => process.exit(systemCode(error) === "EPIPE" ? undefined : exitStatus.failed));
// Node's own report would print the error whole, and errors from libraries can hold secrets.
process.on("uncaughtException", (error) => {
  reportFailure(error);
  process.exit();
});

program.parseAsync().catch((error: unknown) => {
  if (!(error instanceof CommanderError)) reportFailure(error);
  else if (error.exitCode !== exitStatus.done) process.exitCode = exitStatus.invalid;
});

function shareSettings(parent: Command): void {
  parent.exitOverride().showHelpAfterError("Add --help for the usage and an example.");
  parent.configureHelp({ showGlobalOptions: true });
  for (const child of parent.commands) shareSettings(child);
}
