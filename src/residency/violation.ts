import { KeywardError } from "../core/errors.js";
import type { DenialReason, Policy, Situation } from "./decide.js";

const REMEDIES: Readonly<Record<DenialReason, string>> = {
  unlisted_tenant: "Add a row with the tenant and its region to the file that `tenants.file` names.",
  no_broker_fallback:
    "Use it from an allowed region: `no_broker_fallback` keeps it there, and no exception lifts that.",
  brokering_off: "Use it from an allowed region: brokering is off on this server.",
  not_sealed: "Use it from an allowed region, or send a `recipient` key so that it can be brokered.",
  client_abroad: "Ask from a client whose configured `region` is allowed, or through that region's own keyward.",
  no_broker: "Use it from an allowed region, or have the operator allow this one or set up a broker.",
};

export function violation(name: string, policy: Policy, situation: Situation, cause: DenialReason): KeywardError {
  if (cause === "unlisted_tenant") {
    const message = `Residency violation: credential '${name}' belongs to the tenant '${String(policy.unlistedTenant)}', which is not listed.`;
    return new KeywardError("residency_violation", message, REMEDIES[cause]);
  }
  const { serverRegion, clientRegion } = situation;
  const caller = clientRegion === serverRegion ? "" : ` and the caller is in ${spell(clientRegion)}`;
  return new KeywardError(
    "residency_violation",
    `Residency violation: credential '${name}' is region-locked to ${spell(policy.home)}; ` +
      `this server is in ${spell(serverRegion)}${caller}.`,
    remedy(policy, situation, cause),
  );
}

function remedy({ home }: Policy, { serverRegion, clientRegion }: Situation, cause: DenialReason): string {
  if (home === undefined) return "Give the entry a `region`, or set the server's.";
  if (clientRegion !== undefined || serverRegion === undefined) return REMEDIES[cause];
  return "Give the client a `region`; for `noetl-internal`, set KEYWARD_INTERNAL_CLIENT_REGION. Loopback does not count.";
}

function spell(region: string | undefined): string {
  return region === undefined ? "an unknown region" : `'${region}'`;
}
