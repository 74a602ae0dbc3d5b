import { type Credential, revealForTemplate } from "../../core/credential.js";
import { KeywardError } from "../../core/errors.js";
import { mapValues } from "../../core/json.js";
import { Secret } from "../../core/secret.js";
import { fieldsOf } from "../../providers/field.js";
import { ifNamed } from "../../providers/local.js";
import { Login } from "../../providers/runtime/login.js";
import type { Credentials } from "../../store/credentials.js";
import { render, renderText } from "../../template/index.js";
import type { Scope } from "../../template/types.js";
import { ungranted } from "../access/grants.js";
import { brokerDecision } from "../access/residency.js";
import type { AuthorizedContext } from "../context.js";
import type { RoutedReferences, CompiledEntry } from "../entries/compiled-entry.js";
import { declaredType } from "../entries/schema.js";
import { entryRendering } from "../entries/templates.js";
import type { BrokerFetcher } from "./broker.js";
import type { CachedReads } from "./cached-reads.js";
import { refuseEmptyParts } from "./empty-parts.js";
import { fixtureFor, refuseUnderFixtures } from "./fixtures.js";
import { renderTokenRequest } from "./oauth2.js";
import { type ResolvedValue, credentialOf, derive } from "./resolved-value.js";
import { type TokenMinter, asToken, checkTokenDestination, isGoogleKey } from "./tokens.js";

export interface Dependencies {
  readonly credentials: Pick<Credentials, "get" | "describe">;
  readonly reads: CachedReads;
  readonly tokens: TokenMinter;
  readonly broker: BrokerFetcher;
}

/** A template's scope with the entries that it reads, and those entries. */
interface Inputs {
  readonly scope: Scope;
  readonly resolved: readonly ResolvedValue[];
  readonly credentials: readonly Credential[];
}

/** An entry that points at a Google key stands for a token. A peer says which of the two it wants. */
export function standsForToken({ form, origin }: CompiledEntry): boolean {
  return form === "credential" && origin !== "peer";
}

export function noSuchEntry(name: string): KeywardError {
  return new KeywardError("entry_not_found", `There is no keychain entry or stored credential named \`${name}\`.`);
}

/** Gets the value of an authorized request. Policy was decided for the entry and its sources, and is not consulted here. */
export class Fetcher {
  readonly #rendering = entryRendering();

  constructor(
    private readonly dependencies: Dependencies,
    private readonly context: AuthorizedContext,
  ) {}

  async fetch(compiled: CompiledEntry, wantsToken: boolean): Promise<ResolvedValue> {
    const { context } = this;
    try {
      const fixture = fixtureFor(compiled, context.request);
      if (fixture) return typed(compiled, fixture);
      const decided = brokerDecision(context.decisions, compiled);
      if (decided && !context.request.fixtures) {
        return await this.dependencies.broker.askAndOpen({
          context,
          compiled,
          policy: decided.compiled.policy,
          asToken: wantsToken,
        });
      }
      if (decided?.compiled === compiled && !compiled.base) refuseUnderFixtures(context.request);

      const resolved = typed(compiled, await this.#byForm(compiled));
      if (!wantsToken || !isGoogleKey(resolved.type)) return resolved;
      const key = credentialOf(compiled, resolved);
      return derive(await this.dependencies.tokens.googleAccess({ context, compiled }, key), [resolved]);
    } catch (error) {
      throw error instanceof KeywardError && compiled.form !== "stored"
        ? error.at(`Entry \`${compiled.entry.name}\``)
        : error;
    }
  }

  #byForm(compiled: CompiledEntry): Promise<ResolvedValue> | ResolvedValue {
    switch (compiled.form) {
      case "provider":
      case "credential":
        return this.#underlying(compiled);
      case "stored":
        return this.#stored(compiled.entry.name);
      case "setting":
        return this.#setting(compiled);
      case "static":
        return this.#static(compiled);
      case "bearer":
        return this.#bearer(compiled);
      case "oauth2":
        return this.#oauth2(compiled);
      case "google_id_token":
        return this.#googleIdToken(compiled);
      case "gcp_adc":
        return this.dependencies.tokens.googleAccess({ context: this.context, compiled }, undefined);
    }
  }

  /** What the entry reads from a provider, or else the credential that it names. */
  #underlying(compiled: CompiledEntry): Promise<ResolvedValue> {
    if (compiled.reading) return this.#fromProvider(compiled, compiled.reading);
    if (compiled.base) return this.fetch(compiled.base, false);
    throw new KeywardError("invalid_reference", "It names no secret and no credential.");
  }

  async #fromProvider(compiled: CompiledEntry, home: RoutedReferences): Promise<ResolvedValue> {
    const { context } = this;
    refuseUnderFixtures(context.request);
    const login = compiled.login && credentialOf(compiled.login, await this.fetch(compiled.login, false));
    const checkLogin = (reading: RoutedReferences): RoutedReferences => {
      if (login?.destinations.length)
        for (const url of endpointsOf(reading)) checkTokenDestination(context, [login], url);
      return reading;
    };
    const replicas = (): RoutedReferences[] =>
      compiled.replicas.filter((replica) => this.#isGranted(compiled, replica)).map(checkLogin);
    return this.dependencies.reads.read({
      home: checkLogin(home),
      replicas,
      login,
      context,
      compiled,
    });
  }

  /** A replica can have another canonical reference than the one that the grants were checked for. */
  #isGranted({ origin, entry }: CompiledEntry, { subjects }: RoutedReferences): boolean {
    const { caller, starter = caller } = this.context.request;
    if (origin === "configuration") return true;
    return [caller, starter].every(({ allow }) => ungranted(allow, origin, entry.name, subjects) === undefined);
  }

  /** Never cached, so a change shows at once, whichever process made it. */
  async #stored(name: string): Promise<ResolvedValue> {
    refuseUnderFixtures(this.context.request);
    const stored = ifNamed(name, await this.dependencies.credentials.get(name));
    if (!stored) throw noSuchEntry(name);
    return {
      value: fieldsOf(stored.data) ?? stored.data,
      type: stored.type.toLowerCase(),
      cached: false,
      versions: [{ ref: `local:${name}`, version: stored.updated_at }],
    };
  }

  #setting({ entry }: CompiledEntry): ResolvedValue {
    refuseUnderFixtures(this.context.request);
    return { value: entry.value?.read() ?? mapValues(entry.values ?? {}, (setting) => setting.read()), cached: false };
  }

  async #static(compiled: CompiledEntry): Promise<ResolvedValue> {
    const { scope, resolved } = await this.#inputs(compiled);
    const value = mapValues(compiled.entry.map ?? {}, (source) =>
      Secret.fromJson(
        typeof source === "string" ? render(source, scope, { ...this.#rendering, keepText: true }) : source,
      ),
    );
    return derive({ value, cached: resolved.length > 0 }, resolved);
  }

  async #bearer(compiled: CompiledEntry): Promise<ResolvedValue> {
    if (compiled.base) {
      const source = await this.fetch(compiled.base, true);
      const login = new Login({ name: compiled.base.entry.name, value: source.value });
      const token =
        source.value instanceof Secret ? source.value.revealText() : login.revealField("token", "access_token");
      return asToken(compiled, {
        ...source,
        value: tokenOf(token),
        ingredients: [credentialOf(compiled.base, source)],
      });
    }
    const { scope, resolved } = await this.#inputs(compiled);
    const value = tokenOf(renderText(compiled.entry.token ?? "", scope, this.#rendering));
    return asToken(compiled, derive({ value, cached: resolved.length > 0 }, resolved));
  }

  async #oauth2(compiled: CompiledEntry): Promise<ResolvedValue> {
    const { scope, resolved, credentials } = await this.#inputs(compiled);
    const request = renderTokenRequest(compiled.entry, scope, this.#rendering);
    const token = await this.dependencies.tokens.oauth2({ context: this.context, compiled }, request, credentials);
    return derive(token, resolved);
  }

  async #googleIdToken(compiled: CompiledEntry): Promise<ResolvedValue> {
    const [key, { scope, resolved }] = await Promise.all([this.#underlying(compiled), this.#inputs(compiled)]);
    const audience = renderText(compiled.entry.target_audience ?? "", scope, this.#rendering);
    // The entry's own destinations are the token's. Those of its rules and its source bind the key too.
    const limits = credentialOf(compiled, key);
    const destinations = limits.destinations.filter((list) => list !== compiled.entry.destinations);
    const read = { context: this.context, compiled };
    const token = await this.dependencies.tokens.googleId(read, { ...limits, destinations }, audience);
    return derive(token, [key, ...resolved]);
  }

  async #inputs({ entry, inputs, scope }: CompiledEntry): Promise<Inputs> {
    const fetched = await Promise.all(
      inputs.map(async (input) => {
        const resolved = await this.fetch(input, standsForToken(input));
        const credential = credentialOf(input, resolved);
        return { resolved: { ...resolved, ingredients: [credential] }, credential };
      }),
    );
    const credentials = fetched.map(({ credential }) => credential);
    const keychain = Object.fromEntries(
      credentials.map((credential) => [credential.name, revealForTemplate(credential)]),
    );
    refuseEmptyParts(entry, keychain);
    return { scope: { ...scope, keychain }, resolved: fetched.map(({ resolved }) => resolved), credentials };
  }
}

function typed({ entry }: CompiledEntry, resolved: ResolvedValue): ResolvedValue {
  // `token_type: bearer` describes the token to come, and must not hide the key that it is minted from.
  const type = entry.type === undefined && isGoogleKey(resolved.type) ? resolved.type : declaredType(entry);
  return type === undefined ? resolved : { ...resolved, type };
}

function tokenOf(text: string | undefined): Secret {
  if (text) return new Secret(text);
  throw new KeywardError(
    "field_not_found",
    "Its token is missing or empty.",
    "Give it a `token` or an `access_token`.",
  );
}

function endpointsOf({ parts }: RoutedReferences): URL[] {
  return parts.map(
    ({ location: { endpoint } }) => new URL(endpoint.includes("://") ? endpoint : `https://${endpoint}`),
  );
}
