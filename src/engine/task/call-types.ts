import type { Author, Caller } from "../../core/caller.js";
import type { Credential } from "../../core/credential.js";
import type { Json, JsonObject } from "../../core/json.js";
import type { PlaybookEntries } from "../../keychain/entries/playbook-entries.js";
import type { Needs, Scope, UndefinedPolicy } from "../../template/types.js";
import type { Outcome } from "../machine/outcome.js";
import type { Task } from "../playbook/model.js";
import type { ToolCall } from "../tools/tool.js";
import type { StoredLabel } from "./data-labels.js";
import type { KnownSecret, SecretSet } from "./secret-set.js";

/** What replaces real credentials and servers, for a run with no cloud. */
export interface Fixtures {
  /** Values by entry name. */
  readonly entries: JsonObject;
  /** Origins, each mapped to one on loopback. */
  readonly origins: Readonly<Record<string, string>>;
  /** For a test, which must not reach a real server that happens to be on loopback. */
  readonly listedOnly?: boolean;
}

/** What an execution's calls in this process leave for its later ones. It is in memory only. */
export interface CallHistory {
  /** The values that a warning has named, so that a loop warns once and not for each item. */
  readonly warnedTooShort: Set<string>;
  /** The secrets that code was handed lately, newest first. */
  handedToCode: readonly KnownSecret[];
  /** The minted tokens that a service has lately answered with 401. */
  refusedTokens?: readonly string[];
  /** Tokens that were refused when new, so that another login would not help. */
  refusedWhenNew?: readonly string[];
}

/** One attempt of one task, with all that it may read. */
export interface Call extends Pick<
  ToolCall,
  | "executionId"
  | "step"
  | "key"
  | "idempotencyKey"
  | "recordedAt"
  | "workspace"
  | "signal"
  | "results"
  | "checkpoint"
  | "afterJournal"
> {
  readonly task: Task;
  /** The step's unrendered `input`, which lies under the task's own. */
  readonly stepInput: JsonObject;
  /** Values for the input: an arc's `args` below the step's, and the loop's variables below both. */
  readonly inputValues: JsonObject;
  /** The starter's current grants, in the region of this process. */
  readonly caller: Caller;
  /** In a retry, the others whose grants bind it. */
  readonly earlierStarters?: readonly Caller[];
  readonly authors?: readonly Author[];
  readonly entries: PlaybookEntries;
  readonly workload: JsonObject;
  readonly fixtures?: Fixtures;
  /** Secrets that the execution's data already holds. This call is masked against them too. */
  readonly knownSecrets: SecretSet;
  /** The labels of the stored values that `inputValues` and `scope` have loaded so far. */
  readonly storedLabels: readonly StoredLabel[];
  readonly history: CallHistory;
  readonly onUndefined: UndefinedPolicy;
  /** An undefined value is never an error. */
  readonly lenient: boolean;
  /** Loads the names that templates need, or all of them. */
  scope(needs: Needs | "all"): Promise<Scope>;
  /** Is told the secrets of a call of code before it runs, since it may write them to a file. */
  noteHandedToCode?(secrets: readonly KnownSecret[]): void;
  /** Both receive masked text only. */
  output(stream: "stdout" | "stderr", chunk: Buffer): void;
  emit(type: string, context: JsonObject): void;
}

export interface UsedEntry extends Pick<Credential, "tokenIds"> {
  readonly name: string;
  readonly requestId: string;
  readonly outcome: string;
}

export interface CallResult {
  /** `data` and `facts` are intact, for later steps. The error is masked. */
  readonly outcome: Outcome;
  /** `data` as people may see it. Undefined when masking changed nothing. */
  readonly maskedData?: Json;
  /** After a failure, the statement, command or request as it was rendered. It is masked. */
  readonly request?: string;
  /** To be stored beside `data`. */
  readonly labels?: readonly StoredLabel[];
  /** Secrets newly found in the outcome. They must be stored with it and join `knownSecrets`. */
  readonly foundSecrets: readonly KnownSecret[];
  /** The entries that the call resolved, for the execution's record. */
  readonly used: readonly UsedEntry[];
}

/**
 * Renders a task, resolves its credentials, runs its tool and masks what comes back. It never rejects.
 * For the kind `playbook` the outcome's data is the rendered fields with `input`, from which a driver starts the child.
 */
export type CallTool = (call: Call) => Promise<CallResult>;
