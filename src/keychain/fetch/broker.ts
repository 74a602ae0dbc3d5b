import { openCredential } from "../../core/credential-object.js";
import { type KeyPair, newKeyPair } from "../../core/sealed.js";
import type { Policy } from "../../residency/decide.js";
import type { BrokerReply, BrokerRequest } from "../../residency/wire.js";
import type { ResolveContext } from "../context.js";
import { type CompiledEntry, portablePart } from "../entries/compiled-entry.js";
import { referencesOf } from "../entries/peer-entry.js";
import { declaredType } from "../entries/schema.js";
import type { LeaseHolders } from "../revoke/brokered.js";
import { isPerExecution } from "./cached-reads.js";
import { type ResolvedValue, publicKeysOf } from "./resolved-value.js";

/** One entry to be read by the keyward of its home region. */
export interface BrokeredRead {
  readonly context: ResolveContext;
  readonly compiled: CompiledEntry;
  /** The policy that this server does not satisfy. */
  readonly policy: Policy;
  readonly asToken: boolean;
}

/** The asking side. Nothing is cached, so that the broker judges and records every crossing. */
export class BrokerFetcher {
  #ownKeys: KeyPair | undefined;

  constructor(
    private readonly serverRegion: string | undefined,
    private readonly ask: (request: BrokerRequest) => Promise<BrokerReply>,
    private readonly holders: Pick<LeaseHolders, "add"> | undefined,
  ) {}

  /** The reply is sealed to `recipient`, and this server cannot read it. */
  async askFor(recipient: string, read: BrokeredRead): Promise<BrokerReply> {
    read.context.brokerRegion = read.policy.home;
    const request = this.#requestFor(recipient, read);
    const { leased, ...reply } = await this.ask(request);
    if (leased && reply.expires_at !== undefined) {
      const { caller, executionId = "" } = read.context.request;
      const holder = { broker: request.expected_entry_region, client: caller.name, identity: caller.identity };
      const execution_id = request.per_execution ? executionId : "";
      const { origin, entry } = read.context.declared;
      const names = { entry: request.alias, requested: origin === "configuration" ? entry.name : "" };
      await this.holders?.add({ ...holder, ...names, execution_id }, Date.parse(reply.expires_at));
    }
    return reply;
  }

  /** This process is the recipient, with a key that never leaves its memory. */
  async askAndOpen(read: BrokeredRead): Promise<ResolvedValue> {
    const { publicKey, privateKey } = (this.#ownKeys ??= newKeyPair());
    const expected = { name: read.compiled.entry.name, requestId: read.context.requestId };
    const reply = await this.askFor(publicKey, read);
    return {
      ...openCredential(reply, privateKey, expected),
      cached: false,
      stale: reply.stale,
      versions: reply.versions,
    };
  }

  #requestFor(recipient: string, { context, compiled, policy, asToken }: BrokeredRead): BrokerRequest {
    const { caller, executionId, forFreeCode } = context.request;
    const portable = portablePart(compiled) ?? compiled;
    return {
      alias: compiled.entry.name,
      worker_public_key_b64: recipient,
      worker_id: caller.name,
      execution_id: executionId,
      per_execution: isPerExecution({ context, compiled: portable }) || undefined,
      expected_entry_region: policy.home ?? "",
      requesting_region: this.serverRegion ?? "",
      recipient_region: caller.region,
      request_id: context.requestId,
      for_free_code: context.asPlaceholder ? undefined : forFreeCode,
      as_token: asToken,
      entry: {
        ...referencesOf(portable),
        type: typeOf(compiled),
        public: [...publicKeysOf(compiled)],
        residency: policy.mode,
        allowed_regions: [...policy.allowed],
      },
    };
  }
}

function typeOf({ entry, base }: CompiledEntry): string | undefined {
  return declaredType(entry) ?? (base && typeOf(base));
}
