import { KeywardError } from "../core/errors.js";
import type { DenialReason, Policy, Situation } from "./decide.js";

const REMEDIES: Readonly<Record<DenialReason, string>> = {
  no_broker_fallback: "Use it from an allowed region: `no_broker_fallback` keeps it there.",
  brokering_off: "Use it from an allowed region: brokering is off on this server.",
  not_sealed: "Use it from an allowed region, or send a `recipient` key so that it can be brokered.",
  client_abroad: "Ask from a client whose configured `region` is allowed, or through that region's own keyward.",
  no_broker: "Use it from an allowed region, or have the operator allow this one or set up a broker.",
};

export function violation(name: string, policy: Policy, situation: Situation, obstacle: DenialReason): KeywardError {
  const { serverRegion, clientRegion } = situation;
  const caller = clientRegion === serverRegion ? "" : ` and the caller is in ${spell(clientRegion)}`;
  return new KeywardError(
    "residency_violation",
    `Residency violation: credential '${name}' is region-locked to ${spell(policy.home)}; ` +
      `this server is in ${spell(serverRegion)}${caller}.`,
    policy.home === undefined ? "Give the entry a `region`, or set the server's." : REMEDIES[obstacle],
  );
}

function spell(region: string | undefined): string {
  return region === undefined ? "an unknown region" : `'${region}'`;
}
