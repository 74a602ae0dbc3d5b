import { existsSync } from "node:fs";
import type { Command } from "commander";
import { ExportSet } from "../../audit/evidence/export-set.js";
import type { Verification } from "../../audit/evidence/faults.js";
import { readRoster } from "../../audit/evidence/roster.js";
import { type Trust, verifyExport } from "../../audit/evidence/verify-export.js";
import { isPublicKey } from "../../audit/identity.js";
import { describeLoss } from "../../audit/witness/statements.js";
import { KeywardError } from "../../core/errors.js";
import { command, jsonOption, listOption } from "../command.js";
import { exitStatus } from "../failure.js";
import { withAudit } from "../target/index.js";
import { serverUrl } from "../target/server-url.js";
import { counted, print, printJson, printable, styled, warn } from "../terminal.js";
import { describePeriod } from "./groups.js";
import { checkpointsIn, checkpointsOption } from "./options.js";
import { OTHER_LOGS_HINT, RESTORE_HINT, describeOtherLogs } from "./witnesses.js";

interface Options {
  readonly key?: string[];
  readonly checkpoints?: string[];
  readonly json?: boolean;
}

interface Result extends Verification {
  readonly source: string;
  readonly scope?: string;
}

export function verifyCommand(): Command {
  return command(
    "verify",
    "Check that the store's log, or exports of it, are as they were written",
    "keyward audit verify",
    "keyward audit verify evidence/ --key roster.jsonl",
  )
    .argument("[directories...]", "exports to check; no store or configuration is needed for them")
    .addOption(listOption("--key <key>", "a public key that may have signed, or a roster file (repeatable)"))
    .addOption(checkpointsOption())
    .addOption(jsonOption())
    .action(async (directories: string[], options: Options, self: Command) => {
      const publicKeys = options.key && (await Promise.all(options.key.map(keysIn))).flat();
      const trust = { publicKeys, checkpoints: await checkpointsIn(options.checkpoints) };
      const results = directories.length > 0 ? await verifyExports(directories, trust) : [await verifyOwn(self, trust)];
      const ok = results.every((result) => result.ok);
      if (options.json) await printJson({ ok, results });
      else for (const result of results) await printResult(result);
      warnOfWitnesses(results);
      warnOfUnvouched(results);
      if (!ok) process.exitCode = exitStatus.failed;
    });
}

async function keysIn(key: string): Promise<string[]> {
  if (isPublicKey(key)) return [key];
  if (existsSync(key)) return (await readRoster(key)).map(({ public_key }) => public_key);
  const hint = "`keyward audit key` prints both.";
  throw new KeywardError("invalid_request", "--key is neither a public key in base64 nor a roster file.", hint);
}

async function verifyExports(directories: readonly string[], trust: Trust): Promise<Result[]> {
  const results: Result[] = [];
  const together = await ExportSet.open(directories, trust);
  for (const source of directories) {
    const { manifest, ...verification } = await verifyExport(source, together.trust);
    const isProved = verification.chains.every(({ unproved_seq }) => unproved_seq === undefined);
    const findings = verification.ok && isProved ? "all findings" : "findings, not proved complete";
    const kind = manifest?.findings ? findings : manifest?.complete ? "complete" : "filtered";
    const scope = manifest && `${kind}, ${describePeriod(manifest.period)}`;
    results.push({ source, ...verification, ...(scope && { scope }) });
  }
  if (!trust.publicKeys) {
    warn("No key was given, so this does not show who signed.", "Pass --key with the key from `keyward audit key`.");
  }
  return results;
}

async function verifyOwn(self: Command, trust: Trust): Promise<Result> {
  return { source: serverUrl(self) ?? "store", ...(await withAudit(self, (audit) => audit.evidence.verify(trust))) };
}

function warnOfWitnesses(results: readonly Result[]): void {
  for (const { region, state, message, unwitnessed, other_logs } of results.flatMap(({ witnesses }) => witnesses)) {
    if (state === "disagrees") warn(`The store is not the one that '${region}' witnessed.`, RESTORE_HINT);
    if (state === "unreachable") {
      warn(
        `${message} It was not asked, and has not countersigned ${counted(unwitnessed, "record")}.`,
        "Run `keyward doctor`.",
      );
    }
    if (other_logs.length > 0) warn(describeOtherLogs(region, other_logs), OTHER_LOGS_HINT);
  }
}

function warnOfUnvouched(results: readonly Result[]): void {
  const writers = results
    .flatMap(({ ok, chains }) => (ok ? chains : []))
    .flatMap(({ writer, count, vouched_seq }) => (count > 0 && vouched_seq === null ? writer : []));
  if (writers.length === 0) return;
  warn(
    `No checkpoint from outside the store vouches for ${[...new Set(writers)].join(", ")}, so a cut tail or a rewritten log would not show.`,
    "Give the server a broker, which witnesses it, or set `audit.checkpoints.copy_to` and pass your copy of that file with --checkpoints.",
  );
}

async function printResult(result: Result): Promise<void> {
  const { source, scope, ok, count, public_key, chains, faults, witnesses, losses } = result;
  const good = losses.length > 0 ? "intact apart from a restore" : "intact";
  const word = styled(ok ? "green" : "red", ok ? good : "ALTERED", process.stdout);
  await print(`${source}: ${word}, ${counted(count, "record")}${scope ? `, ${scope}` : ""}`);
  for (const { message, line } of faults) await print(`  ${printable(message)}${line ? ` (line ${line})` : ""}`);
  if (!ok) return;
  for (const chain of chains.filter((one) => one.count > 0 || one.unproved_seq !== undefined)) {
    const { writer, first_seq, last_seq, vouched_seq, witnessed_by = [], unproved_seq } = chain;
    const vouched = vouched_seq === null ? "" : `, vouched for from outside up to ${vouched_seq}`;
    const by = witnessed_by.length > 0 ? `, countersigned in ${witnessed_by.join(", ")}` : "";
    await print(printable(`  ${writer}: records ${first_seq} to ${last_seq}${vouched}${by}`));
    if (unproved_seq === undefined) continue;
    await print(
      `  ${printable(writer)}: no checkpoint commits to the findings up to record ${unproved_seq}, so one could be missing`,
    );
  }
  for (const { state, message, unwitnessed } of witnesses) {
    const gap = unwitnessed > 0 ? ` Not yet countersigned: ${counted(unwitnessed, "record")}.` : "";
    if (state === "agrees") await print(`  ${printable(message)}${gap}`);
  }
  for (const loss of losses) await print(`  ${printable(describeLoss(loss))}`);
  for (const { writer, seq, time } of chains.flatMap(({ pruned }) => pruned ?? [])) {
    await print(`  ${printable(writer)}: records up to ${seq}, of ${time}, were pruned`);
  }
  await print(`  public key: ${String(public_key)}`);
}
