import { KeywardError } from "../../core/errors.js";
import { mapValues } from "../../core/json.js";
import { type MachineState, type Pending, STATE_VERSION } from "./state.js";

/**
 * Each step takes a stored state to the next version. Add one whenever a stored field is renamed, or the same events
 * would lead to other commands: the result must replay an older journal exactly as it was first run.
 */
const MIGRATIONS: readonly ((state: MachineState) => MachineState)[] = [fromVersion1];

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

/** In version 1, `on_error` applied to a loop as a whole and never to one item, and two fields had other names. */
function fromVersion1(state: MachineState): MachineState {
  const steps = state.outline.steps.map((step) => ({ ...step, onItemError: "fail" as const }));
  const withLocation = <T extends object>(value: T): T => renameKey(value, "site", "location");
  const upgradePending = ({ command, ...waiter }: Pending): Pending => ({
    ...waiter,
    command:
      command.type === "evaluate" ? { ...command, question: withLocation(command.question) } : withLocation(command),
  });
  return {
    ...state,
    outline: { ...state.outline, steps },
    counts: renameKey(state.counts, "notices", "events"),
    pending: mapValues(state.pending, upgradePending),
    questions: state.questions.map((waiter) => ({ ...waiter, question: withLocation(waiter.question) })),
    inbox: state.inbox.map(({ pending, reply }) => ({ pending: upgradePending(pending), reply })),
  };
}

/** A stored object, with the key that 0.1.0 wrote under its present name. */
export function renameKey<T extends object>(stored: T, old: string, present: string): T {
  if (!(old in stored)) return stored;
  const { [old]: value, ...rest } = stored as Record<string, unknown>;
  return { ...rest, [present]: value } as T;
}
