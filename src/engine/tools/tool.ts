import type { CarriedCredential, Credential } from "../../core/credential.js";
import type { Json, JsonObject } from "../../core/json.js";
import type { Finding, Path } from "../../core/problems.js";
import type { Outcome } from "../machine/outcome.js";
import type { Workspace } from "./workspace.js";

/** One kind of tool. It never sees the resolver or a template: it is handed values and credentials. */
export interface Tool {
  readonly kind: string;
  /** It runs the playbook's own code, which no list of destinations can hold. */
  readonly freeCode?: boolean;
  /** That code runs in the execution's sandbox, where it has limits and can use a placeholder. */
  readonly sandboxed?: boolean;
  /**
   * Fields that hold a program, by language. They stay text when rendered, and a secret
   * written into shell or SQL text may hold no character that is special there.
   */
  readonly programs?: Readonly<Record<string, "shell" | "sql" | "code">>;
  /** Every field that it reads, besides `auth`, `credential` and `input`. A nested one is dotted. Without it, none is checked. */
  readonly fields?: readonly string[];
  /** Fields whose rendered text is never parsed as JSON, such as `body`. `env.*` stands for each value under `env`. */
  readonly verbatim?: readonly string[];
  /** Fields that it writes where others can read them, such as `job.image`. A secret in one stops the call. */
  readonly published?: readonly string[];
  /** Where, besides `auth` and `credential`, its fields may name a credential, such as `["source", "auth"]`. */
  readonly authPaths?: readonly Path[];
  /** A Google key that it names is exchanged by the resolver, and the tool gets only the access token. */
  readonly takesTokens?: boolean;
  /** Entries that the operator configured for this use, by the local name that it gets each under. */
  impliedAuth?(fields: JsonObject): Readonly<Record<string, string>>;
  /** What is wrong with the fields as written, before any step runs. Paths start at the tool. */
  check?(fields: JsonObject): readonly Finding[];
  /** A soft failure is returned. A hard one is returned, or thrown as a `ToolError` or `KeywardError`. */
  run(call: ToolCall): Promise<Outcome>;
}

export interface ToolCall {
  /** Rendered, without `auth`, `credential` and `input`. */
  readonly fields: JsonObject;
  readonly input: JsonObject;
  /**
   * The credentials that the call names. A lone one is under `auth`, a map's under their local names,
   * and those at `authPaths` under the dotted path.
   */
  readonly credentials: ReadonlyMap<string, Credential>;
  readonly executionId: string;
  readonly step: string;
  /** The same when an attempt is repeated after a crash, and different for every other. */
  readonly key: string;
  /** Like `key`, but a retry of an attempt that failed has the same, so that a service can drop a duplicate. */
  readonly idempotencyKey: string;
  /** The execution's one recorded time, which survives a resume. */
  readonly recordedAt: string;
  readonly workspace: Workspace;
  readonly signal: AbortSignal;
  /** The names that a template would see, without the keychain. Loading them can be costly. */
  context(): Promise<JsonObject>;
  /**
   * Asked before every connection and redirect. It throws `destination_forbidden` if a secret of this call
   * may not go there, and otherwise gives the URL to dial, which differs only under fixtures.
   * `only` narrows the named credentials to those that this connection carries.
   */
  admit(destination: URL, only?: readonly string[]): Promise<URL>;
  /**
   * The credentials whose values such a connection carries, with those that templates read. Only they can lower its TLS.
   * One that came through an earlier step's data has no keys.
   */
  carried(only?: readonly string[]): CarriedCredential[];
  /** Asked before a redirect to another origin, with what would be sent there. It throws if that holds a secret. */
  checkRedirect(
    destination: URL,
    sent: { url: string; headers: Record<string, string>; body: string | Buffer | undefined },
  ): Promise<void>;
  /** The text with this call's secrets masked. */
  mask(text: string): string;
  /** Adds a secret that the tool derived, such as a session token, to what is masked. */
  conceal(secret: string): void;
  /** Output of a child process, for people who are watching. It is masked on the way. */
  output(stream: "stdout" | "stderr", chunk: Buffer): void;
  /** Records an event that people can read. It is masked on the way. */
  emit(type: string, context: JsonObject): void;
  /**
   * Work to do once the journal holds this call's outcome, such as acknowledging messages. It runs at most once:
   * not if the outcome is dropped or the process ends first. It needs its own deadline, as `signal` no longer applies.
   */
  afterJournal(action: () => Promise<void>): void;
  /** What a call notes before a write that must not be repeated, for when it runs again after a crash. */
  readonly checkpoint: {
    /** The last that was saved under this `key`. */
    read(): Promise<JsonObject | undefined>;
    /** Resolves once it is durable. It throws `conflict` if another run of the call has saved one since `read`. */
    save(value: JsonObject): Promise<void>;
  };
  /** The execution's result store. */
  readonly results: {
    get(ref: string): Promise<Json | undefined>;
    put(value: Json, name?: string): Promise<string>;
  };
}
