import * as z from "zod";
import { outcomes } from "../audit/record.js";
import { supposeCaller } from "../auth/clients/index.js";
import type { Config } from "../config/index.js";
import { hasRole } from "../core/caller.js";
import { KeywardError, asKeywardError } from "../core/errors.js";
import { type Json, isObject } from "../core/json.js";
import { type Finding, type Path, ProblemsError } from "../core/problems.js";
import { checkShape } from "../core/shape.js";
import { didYouMean } from "../core/suggest.js";
import { parseYamlAs } from "../core/yaml.js";
import { authorize, outcomeOfError } from "../keychain/access/authorize.js";
import { newContext } from "../keychain/context.js";
import type { EntryCache } from "../keychain/entries/entry-cache.js";
import { readOffline } from "./offline.js";

const mapping = z.record(z.string(), z.custom<Json>());

const casesSchema = z
  .array(
    z.strictObject({
      name: z.string().optional(),
      client: z.string().min(1),
      claims: mapping.optional(),
      entry: z.string().min(1),
      stored: z.boolean().default(false),
      workload: mapping.optional(),
      sealed: z.boolean().default(true),
      expect: z
        .string()
        .toLowerCase()
        .pipe(z.enum(outcomes).exclude(["excepted"])),
    }),
  )
  .min(1);

type PolicyCase = z.output<typeof casesSchema>[number];

export interface CaseResult extends Pick<PolicyCase, "name" | "client" | "entry" | "workload" | "expect"> {
  readonly line: number;
  readonly outcome: (typeof outcomes)[number];
  readonly passed: boolean;
  /** Why it was refused or failed. */
  readonly reason?: string;
}

/** Judges a file of cases by the configuration and its tenant file. Exceptions are in the store, and do not count. */
export async function testPolicy(config: Config, text: string, file: string): Promise<CaseResult[]> {
  let base: Path = [];
  const { value: cases, place } = parseYamlAs(text, file, (value) =>
    isObject(value) && "cases" in value
      ? checkShape(casesSchema, value.cases, (base = ["cases"]))
      : checkShape(casesSchema, value),
  );
  const { entryCache } = await readOffline(config);
  const findings: Finding[] = [];
  const results = cases.flatMap((each, index): CaseResult[] => {
    const path = [...base, index];
    try {
      const { name, client, entry, workload, expect } = each;
      const judged = judgeCase(each, config, entryCache);
      const { line } = place({ path, message: "", hint: "" });
      return [{ line, name, client, entry, workload, expect, ...judged, passed: judged.outcome === expect }];
    } catch (error) {
      const { message, hint } = asKeywardError(error);
      findings.push({ path, message, hint });
      return [];
    }
  });
  if (findings.length > 0) throw new ProblemsError("invalid_request", findings.map(place));
  return results;
}

/** Throws for a misspelt client or entry, which would otherwise pass as a refusal. */
function judgeCase(
  { client, claims, entry, stored, workload, sealed }: PolicyCase,
  config: Config,
  entryCache: EntryCache,
): Pick<CaseResult, "outcome" | "reason"> {
  const caller = supposeCaller(config.api, client, claims);
  const context = newContext({ name: entry, caller, workload, recipient: sealed ? "" : undefined }, entryCache);
  if (context.declared.origin === "stored" && !stored) {
    const hint =
      didYouMean(entry, entryCache.compileContext.configured.keys()) ?? "For a stored credential, add `stored: true`.";
    throw new KeywardError("invalid_request", `There is no configured entry \`${entry}\`.`, hint);
  }
  if (!hasRole(caller, "resolve")) return { outcome: "forbidden", reason: "The client lacks the role `resolve`." };
  const { region: serverRegion, brokering, brokers } = config;
  try {
    authorize(context, entryCache, { serverRegion, brokering, brokers: Object.keys(brokers) });
    return { outcome: context.decisions.deciding.decision.outcome };
  } catch (error) {
    const { code, message } = asKeywardError(error);
    return { outcome: outcomeOfError(code), reason: message };
  }
}
