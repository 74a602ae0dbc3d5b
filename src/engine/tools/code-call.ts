import type { CarriedCredential, Credential } from "../../core/credential.js";
import type { KeywardError } from "../../core/errors.js";
import { WithheldCredential } from "../../egress/placeholders.js";
import type { Relay, RelayUser } from "../../egress/relay/index.js";
import type { Outcome } from "../machine/outcome.js";
import type { Sandbox } from "../sandbox/types.js";
import { splitCredential } from "./placeholder-credential.js";

const MAX_PROBLEMS = 5;

/** One call of a tool that runs code in the sandbox: its placeholders, its limits, and what the relay refused it. */
export class CodeCall {
  readonly #withheld: WithheldCredential[] = [];
  readonly #problems = new Map<string, string | undefined>();
  readonly #undo: (() => void)[] = [];
  readonly #endWatch: () => Promise<KeywardError | undefined>;
  #hasEnded = false;

  private constructor(private readonly sandbox: Sandbox) {
    this.#endWatch = sandbox.watchLimits();
  }

  static async start(sandbox: Sandbox, user: Omit<RelayUser, "report">): Promise<CodeCall> {
    const call = new CodeCall(sandbox);
    const report = (problem: string, hint?: string): void => {
      if (call.#problems.size < MAX_PROBLEMS) call.#problems.set(problem, hint);
    };
    if (sandbox.relay) call.#undo.push(await sandbox.relay.join({ ...user, report }));
    return call;
  }

  get canUsePlaceholders(): boolean {
    return this.sandbox.relay !== undefined;
  }

  /** The copy of a credential that code gets. Its placeholders are valid until the call ends. */
  async placeholdersFor(
    credential: Credential,
    recordUse: (destination: string) => Promise<void>,
    carried?: readonly CarriedCredential[],
  ): Promise<Credential> {
    const relay = this.sandbox.relay as Relay;
    const { shown, withheld } = splitCredential(credential, carried);
    await relay.authority();
    if (this.#hasEnded) return shown;
    const held = new WithheldCredential(credential, withheld, recordUse);
    this.#withheld.push(held);
    this.#undo.push(relay.withhold(held));
    return shown;
  }

  /** Revokes the placeholders. Gives the error to fail the call with, if its code passed a limit. */
  end(): Promise<KeywardError | undefined> {
    this.#hasEnded = true;
    for (const undo of this.#undo.splice(0)) undo();
    return this.#endWatch();
  }

  /** Code sees only a connection that failed, so a failure says what keyward knows about it. */
  explain(outcome: Outcome): Outcome {
    if (outcome.status !== "error") return outcome;
    const unused = this.#withheld
      .filter(({ wasUsed }) => !wasUsed)
      .map(({ credential: { name, destinations } }) => {
        const places = destinations.map((list) => list.join(", ")).join("; and within ");
        return `Code has only placeholders for \`${name}\`, and used none where they are valid: ${places}.`;
      });
    const { message, hint } = outcome.error;
    const problems = [...this.#problems.keys()];
    const hints = [...new Set([...this.#problems.values(), hint, ...unused])].filter((text) => text !== undefined);
    if (problems.length + unused.length === 0) return outcome;
    const ended = problems.length === 0 || /[.!?]$/.test(message) ? message : `${message}.`;
    return { ...outcome, error: { ...outcome.error, message: [ended, ...problems].join(" "), hint: hints.join(" ") } };
  }
}
