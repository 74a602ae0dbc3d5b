import type { Command } from "commander";
import type { Keyward } from "../app/keyward.js";
import { isEmpty, lastReloadFailure } from "../app/reload.js";
import { describeJump } from "../audit/clock-jumps.js";
import { asKeywardError } from "../core/errors.js";
import { isError, placeOf } from "../core/problems.js";
import { ToolError } from "../engine/tools/errors.js";
import { findInterpreter } from "../engine/tools/python/interpreter.js";
import { OTHER_LOGS_HINT, RESTORE_HINT, describeOtherLogs } from "./audit/witnesses.js";
import { command, jsonOption } from "./command.js";
import { exitStatus } from "./failure.js";
import { withKeyward } from "./open.js";
import { counted, hintLine, print, printJson, printable, styled } from "./terminal.js";

interface Check {
  readonly subject: string;
  readonly status: "ok" | "warning" | "failed";
  readonly message: string;
  readonly hint?: string;
}

const JUMPS_SHOWN_MS = 90 * 86_400_000;
const MARKS = { ok: ["green", "✓"], warning: ["yellow", "!"], failed: ["red", "✗"] } as const;

export function doctorCommand(): Command {
  return command(
    "doctor",
    "Check the configuration, store, providers, brokers, witnesses, Temporal and sandbox; reads no secret",
    "keyward doctor",
  )
    .addOption(jsonOption())
    .action(async (options: { json?: boolean }, self: Command) => {
      const checks = await withKeyward(self, examine);
      if (options.json) await printJson(checks);
      else for (const check of checks) await printCheck(check);
      if (checks.some(({ status }) => status === "failed")) process.exitCode = exitStatus.failed;
    });
}

async function examine(keyward: Keyward): Promise<Check[]> {
  const groups = await Promise.all([
    checkStore(keyward).catch((error: unknown) => failed("store", error)),
    checkProviders(keyward),
    checkBrokers(keyward),
    checkWitnesses(keyward).catch((error: unknown) => failed("witnesses", error)),
    checkClock(keyward).catch((error: unknown) => failed("clock", error)),
    checkTemporal(keyward).catch((error: unknown) => failed("temporal", error)),
    checkSandbox(keyward).catch((error: unknown) => failed("sandbox", error)),
    // Only playbooks need Python.
    checkPython(keyward).catch((error: unknown): Check => ({ ...failed("python", error), status: "warning" })),
  ]);
  return [...checkConfiguration(keyward), ...groups.flat()];
}

function checkConfiguration(keyward: Keyward): Check[] {
  const { config } = keyward;
  const region: Check =
    config.region === undefined
      ? { subject: "region", status: "warning", message: "None is set.", hint: "Set `region`: strict entries need it." }
      : { subject: "region", status: "ok", message: config.region };
  const warnings = keyward.warnings().map((problem): Check => {
    const { message, hint } = problem;
    return { subject: placeOf(problem), status: isError(problem) ? "failed" : "warning", message, hint };
  });
  return [
    config.file !== undefined && isEmpty(config)
      ? { subject: "configuration", status: "warning", message: `${config.file} is empty, so the defaults apply.` }
      : { subject: "configuration", status: "ok", message: config.file ?? "none, so the defaults apply" },
    ...checkLastReload(keyward),
    region,
    ...warnings,
  ];
}

function checkLastReload({ config }: Keyward): Check[] {
  const failure = lastReloadFailure(config);
  if (!failure) return [];
  const message = `The server refused a reload at ${failure.time}, and kept its old configuration. ${failure.message}`;
  return [
    { subject: "reload", status: "failed", message, hint: "Correct the file and send SIGHUP again, or restart." },
  ];
}

async function checkStore({ audit, store, config }: Keyward): Promise<Check> {
  await audit.ready();
  const where = store.database.dialect === "sqlite" ? `SQLite in ${config.data}` : "PostgreSQL";
  return { subject: "store", status: "ok", message: `${where} takes records, and the master key opens it` };
}

async function checkProviders({ backends, config }: Keyward): Promise<Check[]> {
  const checks = backends.configured.map(async (backend) =>
    (await backend.check(config.region)).map(({ region, endpoint = "its endpoint", outcome, error }): Check => {
      const subject = `provider ${backend.name}${region === undefined ? "" : ` (${region})`}`;
      if (outcome === "failed") return failed(subject, error);
      if (outcome === "ok") return { subject, status: "ok", message: `${endpoint} accepts the login` };
      const hint = "Resolve one of its entries to try it.";
      return { subject, status: "warning", message: "It cannot be tried without reading a secret.", hint };
    }),
  );
  return (await Promise.all(checks)).flat();
}

async function checkBrokers({ keychain }: Keyward): Promise<Check[]> {
  const hint =
    "Make the two configurations agree. If these are two secrets of one name, give their providers two names.";
  return (await keychain.checkBrokers()).flatMap(({ region, error, disagreements }): Check[] => {
    const subject = `broker ${region}`;
    if (error) return [failed(subject, error)];
    const shown = disagreements.toSorted((a, b) => Number(b.isCertain) - Number(a.isCertain)).slice(0, 20);
    const more = disagreements.length - shown.length;
    return [
      { subject, status: "ok", message: "accepts this server as a peer" },
      ...shown.map(({ message, isCertain }): Check => ({
        subject,
        status: isCertain ? "failed" : "warning",
        message,
        hint,
      })),
      ...(more > 0 ? [{ subject, status: "warning", message: `${counted(more, "more home")} differ.` } as const] : []),
    ];
  });
}

async function checkWitnesses({ audit, config }: Keyward): Promise<Check[]> {
  const overdue = Date.now() - 3 * config.audit.checkpoints.every;
  return (await audit.evidence.witnesses.ask()).flatMap((witness): Check[] => {
    const { region, state, unwitnessed, unwitnessed_since: since, other_logs } = witness;
    const subject = `witness ${region}`;
    if (state === "disagrees") return [{ subject, status: "failed", message: witness.message, hint: RESTORE_HINT }];
    const gap = since === null ? "" : ` Not countersigned: ${counted(unwitnessed, "record")}, since ${since}.`;
    const message = witness.message + gap;
    const isBehind = state === "unreachable" || (since !== null && Date.parse(since) < overdue);
    const hint = "A running server catches up once it reaches the witness, and so does `keyward audit export`.";
    const others = { subject, message: describeOtherLogs(region, other_logs), hint: OTHER_LOGS_HINT };
    return [
      isBehind ? { subject, status: "warning", message, hint } : { subject, status: "ok", message },
      ...(other_logs.length > 0 ? [{ ...others, status: "warning" } as const] : []),
    ];
  });
}

async function checkClock({ audit }: Keyward): Promise<Check[]> {
  const hint = "Check the time service of every host that uses this store. Later records are dated by the clock.";
  const jumps = await audit.evidence.clockJumps({ since: new Date(Date.now() - JUMPS_SHOWN_MS).toISOString() });
  return jumps.slice(-5).map((jump) => ({ subject: "clock", status: "warning", message: describeJump(jump), hint }));
}

async function checkTemporal({ engine: { cluster } }: Keyward): Promise<Check[]> {
  if (!cluster) return [];
  const workers = await cluster.countWorkers();
  const message = `${counted(workers, "worker")} lately on the queue ${cluster.queue}`;
  if (workers > 0) return [{ subject: "temporal", status: "ok", message }];
  return [{ subject: "temporal", status: "warning", message, hint: "Start `keyward worker` in this region." }];
}

async function checkSandbox({ toolbox }: Keyward): Promise<Check> {
  const status = await toolbox.sandboxStatus();
  if (status.privateNetwork) {
    return { subject: "sandbox", status: "ok", message: "bubblewrap isolates a playbook's code, on a private network" };
  }
  return { subject: "sandbox", status: "warning", message: status.message, hint: status.hint };
}

async function checkPython({ config }: Keyward): Promise<Check> {
  const { executable } = await findInterpreter(config.engine.python, config.env);
  return { subject: "python", status: "ok", message: executable };
}

function failed(subject: string, thrown: unknown): Check {
  const { message, hint } = thrown instanceof ToolError ? thrown.failure : asKeywardError(thrown);
  return { subject, status: "failed", message, hint };
}

async function printCheck({ subject, status, message, hint }: Check): Promise<void> {
  const [style, mark] = MARKS[status];
  await print(`${styled(style, mark, process.stdout)} ${printable(`${subject}: ${message}`)}`);
  if (hint !== undefined) await print(hintLine(hint, process.stdout));
}
