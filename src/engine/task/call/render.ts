import { type Credential, revealForTemplate } from "../../../core/credential.js";
import { KeywardError } from "../../../core/errors.js";
import { type Json, type JsonObject, isObject, mapValues } from "../../../core/json.js";
import { isShownKey } from "../../../core/mask/masker.js";
import type { Path } from "../../../core/problems.js";
import { Secret } from "../../../core/secret.js";
import type { Release } from "../../../keychain/resolver-types.js";
import { renderValue } from "../../../template/index.js";
import {
  type MissingKeyHook,
  type RenderOptions,
  type Scope,
  type UndefinedPolicy,
  missingKey,
} from "../../../template/types.js";
import { credentialText, keysOf, singleText } from "../../tools/credentials.js";
import { configError } from "../../tools/errors.js";
import type { Tool } from "../../tools/tool.js";
import type { DataLabels } from "../data-labels.js";
import { GapPaths } from "../gap-paths.js";
import type { CredentialOrigin } from "./auth.js";
import type { CallCredentials } from "./call-credentials.js";
import { fieldRendering } from "./field-rendering.js";
import { labelSourceOf } from "./redactor.js";
import type { TaskTemplates } from "./task-templates.js";

/** Where the scope has one of these, an input key of the same name is read only as `input.<key>`. */
const RESERVED_NAMES = ["workload", "ctx", "steps", "iter", "execution_id", "catalog_id"];

/** What a task's templates can read. */
export interface RenderInputs {
  readonly scope: Scope;
  readonly inputValues: JsonObject;
  readonly callCredentials: Pick<CallCredentials, "read">;
  readonly labels: DataLabels;
  readonly onUndefined: UndefinedPolicy;
  /** An undefined value is never an error. */
  readonly lenient: boolean;
}

export interface Rendered {
  readonly input: JsonObject;
  readonly fields: JsonObject;
  readonly auth: JsonObject;
}

/** Renders what the playbook wrote. Values, whether from data or from the keychain, are never rendered. */
export class TaskRenderer {
  readonly #keychain: JsonObject & MissingKeyHook;
  readonly #options: RenderOptions;
  /** For each key of the rendered input, whether it was made from an undefined value. */
  readonly #incomplete = new Map<string, boolean>();
  /** For each key of the rendered input, the texts with a gap in the block that gave it. */
  readonly #gaps = new Map<string, GapPaths>();
  readonly #labelled = new Set<Release>();

  constructor(private readonly values: RenderInputs) {
    this.#keychain = { [missingKey]: (name) => revealForTemplate(this.#read({ from: "entry", name })) };
    const now = new Date().toISOString();
    const functions = {
      now: (): Json => now,
      token: (name: Json | undefined): Json => this.#token(name),
    };
    this.#options = { functions, strictRoots: ["keychain"], labels: values.labels };
  }

  task(stepInput: JsonObject, templates: TaskTemplates, tool: Pick<Tool, "programs" | "verbatim">): Rendered {
    this.#incomplete.clear();
    this.#gaps.clear();
    const input = this.#layInput(this.#layInput(this.values.inputValues, stepInput), templates.input.value);
    const scope = this.#scopeWith(input);
    const policy = this.#policyWith(input);
    const optionsAt = (path: Path): RenderOptions => {
      const { refuse, ...rendering } = fieldRendering(tool, path);
      const refuseBelow = (below: Path): typeof refuse => fieldRendering(tool, [...path, ...below]).refuse;
      const onUndefined = this.values.lenient ? policy : { ...policy, refuse, refuseBelow };
      return { ...this.#options, ...rendering, onUndefined };
    };
    return {
      input,
      fields: mapValues(templates.fields.value, (value, key) =>
        renderValue(value, scope, this.#options, (path) => optionsAt([key, ...path])),
      ),
      auth: mapValues(templates.auth.value, (value) =>
        renderValue(value, scope, { ...this.#options, keepText: true, onUndefined: policy }),
      ),
    };
  }

  /** Renders a part that does not depend on the rendered input. */
  early(value: Json): Json {
    const early = renderValue(value, this.#scopeWith(this.values.inputValues), { ...this.#options, keepText: true });
    // It may be taken as a credential's name, which goes into the audit log.
    this.values.labels.maskFromNowOn(early);
    return early;
  }

  #layInput(under: JsonObject, written: Json): JsonObject {
    if (isObject(written) && Object.keys(written).length === 0) return under;
    const policy = this.#policyWith(under);
    const incomplete = new Set<string>();
    const gaps = new GapPaths();
    const input = renderValue(written, this.#scopeWith(under), this.#options, (path) => {
      const [key] = path;
      const note: UndefinedPolicy["note"] = (use) => {
        if (!use.tested) incomplete.add(String(key));
        policy.note(use);
      };
      return gaps.noting({ ...this.#options, onUndefined: { ...policy, note } }, path);
    });
    if (!isObject(input)) throw configError("`input` is not a mapping.", "Write it as names, each with a value.");
    for (const key of Object.keys(input)) {
      this.#incomplete.set(key, incomplete.has(key));
      this.#gaps.set(key, gaps);
    }
    return { ...under, ...input };
  }

  #policyWith(input: JsonObject): UndefinedPolicy {
    const { names, isIncomplete, hasGap, note } = this.values.onUndefined;
    return {
      refuse: this.values.lenient ? undefined : "misspelt",
      note,
      names: () => [...Object.keys(input), ...names()],
      isIncomplete: (name) => this.#incomplete.get(name) ?? isIncomplete(name),
      hasGap: (path) => {
        const [name = "", ...below] = path.slice(path[0] === "input" ? 1 : 0);
        return this.#gaps.get(name)?.has([name, ...below]) ?? hasGap?.(path) ?? false;
      },
    };
  }

  #scopeWith(input: JsonObject): Scope {
    const { scope } = this.values;
    const names: Record<string, Json | undefined> = { ...scope, ...input, input, keychain: this.#keychain };
    for (const name of RESERVED_NAMES) if (scope[name] !== undefined) names[name] = scope[name];
    return names;
  }

  /** Gives the credential, with its values labelled. */
  #read(source: CredentialOrigin): Credential {
    const { callCredentials, labels } = this.values;
    labels.maskFromNowOn(source.name);
    const release = callCredentials.read(source);
    const { value, publicKeys } = release.credential;
    // A placeholder is no secret, and is worthless once the call has ended.
    if (this.#labelled.has(release) || release.asPlaceholder) return release.credential;
    this.#labelled.add(release);
    for (const [key, secret] of value instanceof Secret ? [["", value] as const] : Object.entries(value)) {
      // A key that may be shown can still hold a secret, as when an entry was built from another.
      if (isShownKey(key, secret, publicKeys)) labels.search(secret.revealJson());
      else labels.markAll(secret.revealJson(), [{ start: 0, end: 0, sources: [labelSourceOf([release])] }]);
    }
    return release.credential;
  }

  #token(name: Json | undefined): Json {
    if (typeof name !== "string" || name === "") {
      throw configError(
        "`token()` names no credential.",
        "Give it an entry's name, and set any variable that it reads.",
      );
    }
    const credential = this.#read({ from: "token", name });
    const key = ["access_token", "token", "id_token"].find((known) => credentialText(credential, known) !== undefined);
    if (key === undefined && singleText(credential) === undefined) {
      const hint = "Name a credential that has `access_token`, `token` or `id_token`, or a Google key.";
      throw new KeywardError("field_not_found", `The credential \`${name}\` holds no token.`, hint);
    }
    return revealForTemplate(key === undefined ? credential : withOnly(credential, key));
  }
}

function withOnly(credential: Credential, key: string): Credential {
  return { ...credential, value: keysOf(credential)[key] ?? credential.value };
}
