import { KeywardError } from "../../core/errors.js";
import { type MachineState, STATE_VERSION } from "./state.js";

/**
 * Each step takes a stored state to the next version. Add one whenever a stored field is renamed, or the same events
 * would lead to other commands: the result must replay an older journal exactly as it was first run.
 */
const MIGRATIONS: readonly ((state: MachineState) => MachineState)[] = [
  // In version 1, `on_error` applied to a loop as a whole and never to one item.
  (state) => {
    const steps = state.outline.steps.map((step) => ({ ...step, onItemError: "fail" as const }));
    return { ...state, outline: { ...state.outline, steps } };
  },
];

/** A state that any release stored, as this one reads it. One without a version is of version 1. */
export function upgradeState(stored: Omit<MachineState, "version"> & { readonly version?: number }): MachineState {
  const { version = 1 } = stored;
  checkVersion(version);
  return MIGRATIONS.slice(version - 1).reduce((state, migrate) => migrate(state), {
    ...stored,
    version: STATE_VERSION,
  });
}

export function checkVersion(version: number): void {
  if (version <= STATE_VERSION) return;
  throw new KeywardError(
    "conflict",
    `A newer keyward ran this execution: its state is version ${version}, and this one knows ${STATE_VERSION}.`,
    "Resume it with the newer keyward.",
  );
}
