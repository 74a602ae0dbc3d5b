import type { ReadDraft, SecretVersion } from "../audit/record.js";
import type { Author, Caller } from "../core/caller.js";
import type { Credential } from "../core/credential.js";
import type { KeywardError } from "../core/errors.js";
import type { JsonObject } from "../core/json.js";
import type { Envelope } from "../core/sealed.js";
import type { Entry } from "./entries/schema.js";

export interface ResolveRequest {
  readonly name: string;
  readonly caller: Caller;
  /** Who started the execution that `caller` names, if that was someone else. The grants and pins of both apply. */
  readonly starter?: Caller;
  readonly workload?: Readonly<JsonObject>;
  /** A playbook's own entries, which come before the configuration's. */
  readonly entries?: readonly Entry[];
  readonly executionId?: string;
  readonly step?: string;
  /** Values by entry name that stand in for providers. Policy still applies. */
  readonly fixtures?: Readonly<JsonObject>;
  /** Under fixtures, a token endpoint on loopback needs a stand-in too. */
  readonly listedOnly?: boolean | undefined;
  /** Under fixtures, the loopback origin that stands in for each token endpoint's. */
  readonly origins?: Readonly<Record<string, string>>;
  /**
   * The value is opened in this process, for a task or a command, and goes into no reply.
   * It can then be brokered like a sealed one. A plain reply never is.
   */
  readonly inProcess?: boolean;
  /** A Google key or refresh token is exchanged for an access token, as `token()` needs. */
  readonly asToken?: boolean;
  /** The value goes to a playbook's own code, which no list of destinations can hold. */
  readonly forFreeCode?: boolean;
  /** That code reaches the network only through keyward, so it can be given a placeholder. */
  readonly canUsePlaceholder?: boolean;
  /** The value goes to a tool as its `auth:`, and no template reads it. */
  readonly throughAuth?: boolean;
  /** The authors of the playbook that asks, and of those that called it. */
  readonly authors?: readonly Author[];
  /** The `tokenIds` of credentials that a service has refused. A cached one is dropped, and a new one minted. */
  readonly refusedTokens?: readonly string[];
  /** Ends this caller's wait. A read that others share goes on. */
  readonly signal?: AbortSignal;
}

export interface SealedRequest extends ResolveRequest {
  /** An X25519 public key in base64. */
  readonly recipient: string;
}

interface Released {
  readonly name: string;
  readonly requestId: string;
  readonly outcome: "allowed" | "advisory" | "brokered" | "excepted";
  /** The secret's home region. */
  readonly region: string | undefined;
  readonly expiresAt?: number;
  /** Its provider is unavailable, and the value is past its `ttl`. */
  readonly stale?: true | undefined;
  readonly versions?: readonly SecretVersion[] | undefined;
}

export interface Release extends Released {
  readonly credential: Credential;
  /** The only regions where a strict secret may rest. Undefined when it is not strict. */
  readonly confinedTo?: readonly string[];
  /** Code must be given a placeholder, and never the value. */
  readonly asPlaceholder?: boolean;
  /** An author of the playbook may not read it, so no template or result may hold the value. */
  readonly withheldFromAuthor?: boolean;
  /** The record of this release, to be passed to `recordUse`. */
  readonly receipt: ReadDraft;
}

export interface SealedRelease extends Released {
  readonly sealed: Envelope;
}

/** What a resolve would do, decided without reading a secret or writing a record. */
export interface Plan {
  readonly name: string;
  readonly provider: string | undefined;
  readonly refs: readonly string[];
  readonly endpoint: string | undefined;
  readonly residency: "none" | "advisory" | "strict";
  readonly homeRegion: string | undefined;
  readonly allowedRegions: readonly string[];
  /** The same regions as people write them, such as `in:eu`. */
  readonly allowedPlaces: readonly string[];
  readonly rules: readonly string[];
  readonly destinations: Credential["destinations"];
  readonly outcome: "allowed" | "advisory" | "brokered" | "excepted" | "denied" | "forbidden" | "failed";
  readonly asPlaceholder?: boolean;
  /** Code would get the value although it has destinations. */
  readonly waiver?: "allow_free_code";
  /** Set when the outcome is a refusal or a failure. */
  readonly error?: KeywardError;
}

/** The holder of a credential is about to send it to `destination`, or was stopped from doing so. */
export interface CredentialUse {
  readonly destination: string;
  readonly outcome: "allowed" | "forbidden";
}

/** A connection that a playbook's code was not allowed to make. It need not have held a credential. */
export interface RefusedConnection {
  readonly client: string;
  readonly executionId: string;
  readonly step: string | undefined;
  readonly destination: string;
}

/** Every credential for every route, command and tool comes from `resolve`. */
export interface Resolver {
  plan(request: ResolveRequest | SealedRequest): Promise<Plan>;
  resolve(request: SealedRequest): Promise<SealedRelease>;
  resolve(request: ResolveRequest): Promise<Release>;
  /** Resolves once the record is durable. */
  recordUse(receipt: ReadDraft, use: CredentialUse): Promise<void>;
  recordRefusedConnection(refusal: RefusedConnection): Promise<void>;
}
