import type { CarriedCredential, Credential } from "../../../core/credential.js";
import { KeywardError, hasCode } from "../../../core/errors.js";
import { MASK } from "../../../core/mask/masker.js";
import type { Release, ResolveRequest, Resolver } from "../../../keychain/resolver-types.js";
import type { CodeCall } from "../../tools/code-call.js";
import type { Call, CallResult } from "../call-types.js";
import type { CredentialOrigin } from "./auth.js";
import { boundByStarters } from "./earlier-starters.js";
import { mappedSecrets } from "./mapped-secrets.js";
import type { Redactor } from "./redactor.js";
import { requestFor } from "./requests.js";

/** Thrown through the template evaluator, which cannot wait, when it reads an entry that is not here yet. */
export class Unresolved extends Error {
  constructor(readonly resolving: Promise<Release>) {
    super("A credential is still being resolved.");
  }
}

/** Renders again each time that a credential has arrived, so only entries that a template really reads are resolved. */
export async function withCredentials<T>(render: () => T): Promise<T> {
  for (;;) {
    try {
      return render();
    } catch (error) {
      if (!(error instanceof Unresolved)) throw error;
      await error.resolving;
    }
  }
}

/** The credentials of one call. Each is resolved once, and is masked from the moment that it arrives. */
export class CallCredentials {
  /** The releases that templates have read. */
  readonly templated = new Set<Release>();
  readonly #resolving = new Map<string, Promise<Release>>();
  readonly #released = new Map<string, Release>();
  #code: CodeCall | undefined;

  constructor(
    private readonly resolver: Resolver,
    private readonly call: Call,
    private readonly redactor: Redactor,
    private readonly forFreeCode: boolean,
  ) {}

  get releases(): Release[] {
    return [...this.#released.values()];
  }

  get used(): CallResult["used"] {
    return this.releases.map(({ name, requestId, outcome, credential: { tokenIds } }) => ({
      name,
      requestId,
      outcome,
      tokenIds,
    }));
  }

  /** A credential that the playbook composed, or gave `fields`, comes with its sources, so that they speak for themselves. */
  withSources(credential: Credential): CarriedCredential[] {
    // A local name under `auth:` may also be the name of an entry.
    const released = this.releases.map((release) => release.credential).filter(({ name }) => name === credential.name);
    if (released.some(({ value }) => value === credential.value)) return this.#withIngredients(credential);
    return [{ ...credential, isComposed: true }, ...released.flatMap((each) => this.#withIngredients(each))];
  }

  /** An entry can be reached by many ways, and is given once. */
  #withIngredients(credential: Credential): CarriedCredential[] {
    const { entries } = this.call;
    const found = new Map([[credential.name, credential]]);
    for (const { name, ingredients = [] } of found.values()) {
      if (!entries.has(name)) continue;
      for (const each of ingredients) if (!found.has(each.name)) found.set(each.name, each);
    }
    return [...found.values()].flatMap((each) => [
      { ...each, isComposed: each.mappedKeys !== undefined || entries.composes(each.name) },
      ...mappedSecrets(each),
    ]);
  }

  /** For a call of sandboxed code, before anything is resolved. The caller ends it. */
  async startCode(): Promise<CodeCall> {
    const { workspace, fixtures, step, caller, executionId, entries } = this.call;
    const [{ CodeCall }, sandbox] = await Promise.all([import("../../tools/code-call.js"), workspace.sandbox()]);
    // This step may load its trust store before a concurrent one asks for a placeholder.
    if (entries.haveDestinations) await sandbox.relay?.authority();
    return (this.#code = await CodeCall.start(sandbox, {
      step,
      fixtureOrigins: fixtures?.origins,
      listedOnly: fixtures?.listedOnly,
      recordRefusal: (place, only) => {
        const destination = this.redactor.mask(place);
        return this.resolver.recordRefusedConnection({ client: caller.name, executionId, step: only, destination });
      },
    }));
  }

  /** Sandboxed code gets placeholders for a credential that has `destinations`. */
  resolve(source: CredentialOrigin): Promise<Release> {
    return this.#once(source, this.#code?.canUsePlaceholders ?? false);
  }

  /** For a value that code could come to hold whatever it is given, so that no placeholder can stand for it. */
  resolveValue(source: CredentialOrigin): Promise<Release> {
    return this.#once(source, false);
  }

  #once(source: CredentialOrigin, canUsePlaceholder: boolean, throughAuth: boolean = true): Promise<Release> {
    const key = keyOf(source, canUsePlaceholder);
    const resolving = this.#resolving.get(key) ?? this.#ask(source, canUsePlaceholder, throughAuth);
    this.#resolving.set(key, resolving);
    return resolving;
  }

  /** For a template: the release, or else it throws `Unresolved`. */
  read(source: CredentialOrigin): Release {
    const canUsePlaceholder = this.#code?.canUsePlaceholders ?? false;
    const release = this.#released.get(keyOf(source, canUsePlaceholder));
    if (!release) throw new Unresolved(this.#once(source, canUsePlaceholder, false));
    // It was released for `auth:` alone. The resolver refuses it to a template, and records that.
    if (release.withheldFromAuthor && !release.asPlaceholder) throw new Unresolved(this.#ask(source, false, false));
    if (!release.asPlaceholder) this.templated.add(release);
    return release;
  }

  /** Records that a secret of `entry` was kept from `place`. Only a release can, so an earlier step's entry is resolved again. */
  async recordRefusal(entry: string, place: string): Promise<void> {
    const held = this.releases.find(({ name }) => name === entry);
    const release = held ?? (await this.resolve({ from: "entry", name: entry }));
    await this.resolver.recordUse(release.receipt, { destination: place, outcome: "forbidden" });
  }

  async #ask(source: CredentialOrigin, canUsePlaceholder: boolean, throughAuth: boolean): Promise<Release> {
    const { caller, authors, workload, entries, executionId, step, fixtures, signal } = this.call;
    const base = {
      caller,
      authors,
      throughAuth,
      workload,
      entries: entries.reachedFrom(source.name),
      executionId,
      step,
      signal,
      forFreeCode: this.forFreeCode,
      ...(canUsePlaceholder && { canUsePlaceholder }),
      refusedTokens: this.call.history.refusedTokens,
    };
    const own = await this.#withoutSecrets(source, requestFor(source, base, fixtures));
    const request = await boundByStarters(this.resolver, own, this.call.earlierStarters);
    const release = await this.resolver.resolve(request).catch((error: unknown) => {
      throw source.from === "operator" ? askTheOperator(error, source.name) : error;
    });
    this.redactor.addCredential(release.credential, [release]);
    const given = release.asPlaceholder ? await this.#withPlaceholders(release) : release;
    this.#released.set(keyOf(source, canUsePlaceholder), given);
    return given;
  }

  /** The resolver asks for this only of a call that said that it can. */
  async #withPlaceholders(release: Release): Promise<Release> {
    const recordUse = (destination: string): Promise<void> =>
      this.resolver.recordUse(release.receipt, { destination, outcome: "allowed" });
    const { credential } = release;
    const carried = this.#withIngredients(credential);
    return { ...release, credential: await (this.#code as CodeCall).placeholdersFor(credential, recordUse, carried) };
  }

  /**
   * `auth: "{{ keychain.api.token }}"` gives a value where a name belongs, and the audit log would keep it for good.
   * A name that exists stays as it is, since a weak password may be part of one.
   */
  async #withoutSecrets(source: CredentialOrigin, request: ResolveRequest): Promise<ResolveRequest> {
    if (source.from === "provider" && this.redactor.mask(source.reference) === MASK) {
      const hint = "Write the reference in the playbook or its workload: references go into the audit log.";
      throw new KeywardError("invalid_reference", `The reference of \`${source.name}\` is itself a secret.`, hint);
    }
    const name = this.redactor.mask(request.name);
    if (name === request.name) return request;
    const { error } = await this.resolver.plan(request);
    return error?.code === "entry_not_found" ? { ...request, name } : request;
  }
}

function keyOf(source: CredentialOrigin, canUsePlaceholder: boolean): string {
  return JSON.stringify([...Object.values(source), canUsePlaceholder]);
}

function askTheOperator(error: unknown, name: string): unknown {
  if (!hasCode(error, "entry_not_found")) return error;
  const hint = `A playbook cannot read keyward's own logins or variables. Ask the operator to configure the entry \`${name}\`.`;
  return new KeywardError(error.code, error.message, hint);
}
