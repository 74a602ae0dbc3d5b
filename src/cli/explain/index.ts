import { type Command, Option } from "commander";
import * as z from "zod";
import type { AuditStore } from "../../app/audit-store.js";
import { readOffline } from "../../app/offline.js";
import { toolboxFor } from "../../app/toolbox.js";
import { supposeCaller } from "../../auth/clients/index.js";
import { operatorIn } from "../../core/caller.js";
import { type Json, parseJson } from "../../core/json.js";
import { regionName } from "../../core/settings.js";
import { parseShape } from "../../core/shape.js";
import { type Explanation, explainPlaybook } from "../../engine/task/explain/index.js";
import { createKeychain } from "../../keychain/index.js";
import type { Keychain } from "../../keychain/keychain-types.js";
import { createBackends } from "../../providers/index.js";
import { ExceptionIndex } from "../../residency/exceptions.js";
import type { LivePolicy } from "../../residency/live-policy.js";
import { ExceptionTable } from "../../store/exceptions.js";
import { command, jsonOption, setOption } from "../command.js";
import { exitStatus, wasRefused } from "../failure.js";
import { readText } from "../files.js";
import { withAuditStore } from "../open.js";
import { readWorkload, readFixtures } from "../run/inputs.js";
import { print, printJson } from "../terminal.js";
import { playbookHostFor, readWithWarnings } from "../validate.js";
import { mermaidGraph } from "./mermaid.js";
import { printExplanation } from "./table.js";

const PRINTERS = {
  table: printExplanation,
  json: printJson,
  mermaid: (explanation: Explanation): Promise<void> => print(mermaidGraph(explanation)),
};

const claimsSchema = z.record(z.string(), z.custom<Json>());

interface Options {
  readonly region?: string;
  readonly client?: string;
  readonly claims?: string;
  readonly set?: Record<string, string>;
  readonly payload?: string;
  readonly fixtures?: string;
  readonly format: keyof typeof PRINTERS;
  readonly json?: boolean;
}

export function explainCommand(): Command {
  return command(
    "explain",
    "Show which credentials each step would be given or refused, reading none",
    "keyward explain report.yaml --region eu-west-1 --set tenant=acme",
    "keyward explain report.yaml --format mermaid",
    "keyward explain report.yaml --client etl",
  )
    .argument("<file>", "the playbook")
    .option("--region <region>", "as if keyward ran in this region")
    .option("--client <name>", "as if this client had written and started it")
    .option("--claims <json>", "the claims of its token or certificate, where its settings use any")
    .addOption(setOption())
    .option("--payload <json|@file>", "a JSON object to lay over the workload, under --set")
    .option("--fixtures <file>", "as if it ran on these fixtures")
    .addOption(new Option("--format <format>", "how to print it").choices(Object.keys(PRINTERS)).default("table"))
    .addOption(jsonOption())
    .action(async (file: string, options: Options, self: Command) => {
      const explanation = await withAuditStore(self, (records) => explain(file, options, records));
      await PRINTERS[options.json ? "json" : options.format](explanation);
      const errors = explanation.steps.flatMap(({ entries }) => entries.flatMap(({ error }) => error ?? []));
      if (errors.some(({ code }) => wasRefused(code))) process.exitCode = exitStatus.refused;
      else if (errors.length > 0) process.exitCode = exitStatus.failed;
    });
}

async function explain(file: string, options: Options, { config, store, audit }: AuditStore): Promise<Explanation> {
  const playbook = readWithWarnings(await readText(file), file, playbookHostFor(config));

  const region = parseShape(regionName.optional(), options.region, "invalid_request", ["--region"]) ?? config.region;
  const claims = parseShape(claimsSchema, parseJson(options.claims ?? "{}"), "invalid_request", ["--claims"]);
  const client = options.client === undefined ? undefined : supposeCaller(config.api, options.client, claims);
  const live: LivePolicy = {
    tenants: (await readOffline(config)).entryCache.live.tenants,
    exceptions: new ExceptionIndex(await new ExceptionTable(store.database).inForce(new Date().toISOString())),
  };
  const { credentials } = store;
  const backends = createBackends({ settings: config.providers, credentials });
  const keychains = new Map<string | undefined, Keychain>();
  // Keychains of its own, so that a region that is only supposed never enters the audit log as a policy.
  function keychainIn(region: string | undefined): Keychain {
    const keychain =
      keychains.get(region) ?? createKeychain({ settings: { ...config, region }, backends, credentials, audit, live });
    keychains.set(region, keychain);
    return keychain;
  }
  try {
    return await explainPlaybook({
      playbook,
      // As in a run, the client's pins replace the playbook's defaults.
      payload: { ...client?.workload, ...(await readWorkload(options, playbook.workload)) },
      fixtures: options.fixtures === undefined ? undefined : await readFixtures(options.fixtures),
      env: Object.fromEntries(config.engine.env.map((name) => [name, config.env[name] ?? null])),
      // A task runs in the region of its process, and its author stays in the client's.
      caller: client ? { ...client, region, regionSource: "local" } : operatorIn(region),
      authors: client && [client],
      resolver: keychainIn(region),
      resolverIn: config.engine.temporal && keychainIn,
      kinds: toolboxFor(config).kinds,
      hasPrivateNetwork: config.engine.sandbox !== "off" && config.engine.network.private,
    });
  } finally {
    await Promise.all([...keychains.values(), backends].map((opened) => opened.close()));
  }
}
