import type * as z from "zod";
import type { KeywardError } from "../core/errors.js";
import type { Network } from "../core/network/index.js";
import type { SecretSetting, SettingsContext } from "../core/settings.js";
import type { Lease, Reading, Location, Mount, RegionRoute } from "./backend.js";
import type { Field } from "./field.js";
import type { Reference } from "./reference.js";
import type { Http } from "./runtime/http.js";
import type { Login } from "./runtime/login.js";
import type { RetryPolicy } from "./runtime/retry.js";

export type { Reading };

/**
 * A kind of backend. It parses references and reads; keyward adds the `regions` overlay, deadlines,
 * retries, logging in again, field selection and the wording of errors.
 */
export interface ProviderType<Settings extends object = object, Where extends Target = Target> {
  /** What `providers`, rules and grants call it. */
  readonly type: string;
  readonly aliases?: readonly string[];
  /** A well-formed reference. Hints show it, and `doctor` routes it without reading it. */
  readonly example: string;
  /** A schema for each key. Any key may be left out, and may be set again under `regions`. */
  settings(context: SettingsContext): SettingsShape<Settings>;
  /** What holds where the configuration is silent, such as the vendor's own variables. `written` is what it says. */
  defaults?(context: SettingsContext, written: Partial<Settings>): Settings & Partial<CommonSettings>;
  /** Groups of keys that replace each other, as two ways to log in do. */
  readonly alternatives?: readonly (readonly string[])[];
  /** Why a rule's or grant's glob can match no canonical reference. */
  patternProblem?(pattern: string): string | undefined;
  /** Called on first use, once for the default settings and once for each of `regions`. */
  create(settings: Settings & CommonSettings, http: Http): Provider<Where>;
}

/** What every provider can be told, beside its own settings. */
export interface CommonSettings extends RetryPolicy {
  readonly ca?: SecretSetting;
  readonly cert?: SecretSetting;
  readonly key?: SecretSetting;
  readonly server_name?: string;
  readonly proxy?: SecretSetting;
  readonly allow_http?: boolean;
  /** Not a key of the configuration. */
  readonly network: Network;
  /** Not a key of the configuration. Names something in the vendor's variables or files that keyward cannot apply. */
  readonly fault?: KeywardError;
}

export type SettingsShape<Settings> = { readonly [Key in keyof Settings]-?: z.ZodType<NonNullable<Settings[Key]>> };

export interface Provider<Where extends Target = Target> {
  /** Makes no call. Throws `invalid_reference`. */
  parse(reference: Reference, routing: Routing): Where;
  /** Logs in, as `login` if there is one. The session then serves every target with this endpoint and scope. */
  connect(target: Where, login: Login | undefined, signal: AbortSignal): Promise<Session<Where>>;
  /** For a backend whose readings have a `lease`. Neither call has a session. */
  readonly leases?: {
    /** Undefined when the backend no longer has the lease. */
    renew(lease: Lease, signal: AbortSignal): Promise<Lease | undefined>;
    revoke(lease: Lease, signal: AbortSignal): Promise<void>;
  };
}

export interface Routing extends RegionRoute {
  /** The settings in use are this region's own. */
  readonly dedicated: boolean;
}

export interface Target extends Pick<
  Location,
  "canonical" | "aliases" | "caseless" | "ambiguity" | "isInDefaultVault" | "region" | "endpoint" | "fault"
> {
  /** What the backend is asked for, where `canonical` and the reference's version do not say it all. */
  readonly resource?: string;
  /** What separates two users of one endpoint, such as the region that requests are signed for. */
  readonly scope?: string;
  /** The part of the secret that is meant, where that is not simply the text after `#`. */
  readonly field?: Field;
  /** With no field named, a secret that has one field stands for that field's value. */
  readonly unwrap?: boolean;
}

/** A call throws a `ProviderFailure` to say what went wrong. Of any other error, only a system code is passed on. */
export interface Session<Where extends Target = Target> {
  /** When the login ends, in milliseconds since the epoch. keyward logs in again ahead of that. */
  readonly expiresAt?: number;
  /** Undefined when the backend has no such secret. */
  read(target: Where, signal: AbortSignal): Promise<Reading | undefined>;
  mount?(target: Where, signal: AbortSignal): Promise<Mount>;
  /** Makes a call that needs the login and returns no secret. A `denied` failure shows that the login works. */
  check?(signal: AbortSignal): Promise<unknown>;
  /** Called every second or so by a running server. Renews the login when that is due. */
  keepAlive?(signal: AbortSignal): Promise<void>;
  close?(): Promise<void>;
}
