import { KeywardError } from "../../core/errors.js";
import type { SandboxStatus } from "./types.js";

/** A part of the isolation that code would run without. */
export interface Shortfall {
  readonly part: "sandbox" | "network";
  readonly reason: string;
  readonly hint: string;
  /** The operator switched it off. */
  readonly isChosen?: boolean;
}

const PARTS = {
  sandbox: {
    missing: "There is no sandbox",
    setting: "engine.sandbox: off",
    lost:
      "Python, shell and DuckDB steps run as keyward's own user: they can read its configuration, keys and " +
      "environment, your cloud logins and other executions' secrets, and reach any address.",
  },
  network: {
    missing: "The sandbox has no private network",
    setting: "engine.network.private: false",
    lost:
      "Python, shell and DuckDB steps can reach any address, the machine's cloud identity included, " +
      "and cannot use a credential that has `destinations`.",
  },
} as const;

/** `isRequired` says that code may lack only what the operator switched off. */
export function statusOf(shortfall: Shortfall | undefined, isRequired: boolean): SandboxStatus {
  if (!shortfall) return { active: true, privateNetwork: true };
  const { part, reason, hint, isChosen = false } = shortfall;
  const { missing, setting, lost } = PARTS[part];
  const state = { active: part === "network", privateNetwork: false } as const;
  if (isChosen || !isRequired) return { ...state, message: `${missing}: ${reason}. ${lost}`, hint, refusesCode: false };
  const message = `${missing}: ${reason}. Steps that run code or read a file are refused.`;
  return { ...state, message, hint: `${hint} To run them without it, set \`${setting}\`.`, refusesCode: true };
}

/** Throws where code may not run, and otherwise gives the warning that it runs with less. */
export function warningOrRefusal(
  shortfall: Shortfall | undefined,
  isRequired: boolean,
): { message: string; hint: string } | undefined {
  const status = statusOf(shortfall, isRequired);
  if (status.privateNetwork || shortfall?.isChosen) return undefined;
  if (status.refusesCode) throw new KeywardError("missing_dependency", status.message, status.hint);
  return status;
}
