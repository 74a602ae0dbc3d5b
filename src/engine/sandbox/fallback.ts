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
    optOut: "To run code that you trust without it, set `engine.sandbox: off` or KEYWARD_SANDBOX=off.",
    lost:
      "Python, shell and DuckDB steps run as keyward's own user: they can read its configuration, keys and " +
      "environment, your cloud logins and other executions' secrets, and reach any address.",
  },
  network: {
    missing: "The sandbox has no private network",
    optOut: "To run code without it, set `engine.network.private: false`.",
    lost:
      "Python, shell and DuckDB steps can reach any address, the machine's cloud identity included, " +
      "and cannot use a credential that has `destinations`.",
  },
} as const;

/** Code may lack only what the operator switched off. */
export function statusOf(shortfall: Shortfall | undefined): SandboxStatus {
  if (!shortfall) return { active: true, privateNetwork: true };
  const { part, reason, hint, isChosen = false } = shortfall;
  const { missing, optOut, lost } = PARTS[part];
  const state = { active: part === "network", privateNetwork: false } as const;
  if (isChosen) return { ...state, message: `${missing}: ${reason}. ${lost}`, hint };
  const message = `${missing}: ${reason}. Steps that run code or read a file are refused.`;
  return { ...state, message, hint: `${hint} ${optOut}` };
}

/** Throws unless the operator switched that part off. */
export function checkShortfall(shortfall: Shortfall): void {
  const status = statusOf(shortfall);
  if (status.privateNetwork || shortfall.isChosen) return;
  throw new KeywardError("missing_dependency", status.message, status.hint);
}
