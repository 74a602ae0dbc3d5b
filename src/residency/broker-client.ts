import type { Dispatcher } from "undici";
import * as z from "zod";
import { type ErrorCode, KeywardError, asKeywardError, isErrorCode } from "../core/errors.js";
import { exchange } from "../core/http-exchange.js";
import { type Json, isObject, own, parseJson, stringifyJson } from "../core/json.js";
import { newKeyPair, open } from "../core/sealed.js";
import { revealToken } from "../providers/runtime/login.js";
import {
  BROKER_REVOKE_PATH,
  type PeerRevocation,
  type PeerRevocationReply,
  peerRevocationReplySchema,
} from "./revocation-wire.js";
import type { Broker } from "./settings.js";
import {
  BROKER_PATH,
  type BrokerReply,
  type BrokerRequest,
  type HomeConflict,
  MAX_STATED_HOMES,
  type StatedHome,
  homeConflictsSchema,
} from "./wire.js";

const MAX_REPLY_BYTES = 16 * 1024 * 1024;

/** The broker's answers about the secret, which become ours. Any other error is a fault of the link. */
const REASONS: Partial<Record<ErrorCode, string>> = {
  residency_violation: "refused it under its own residency rules",
  forbidden: "does not grant it to this server",
  destination_forbidden: "does not hand it to a playbook's own code",
  invalid_reference: "cannot use the reference, or gives it another home",
  entry_not_found: "has no such entry",
  secret_not_found: "found no such secret",
  field_not_found: "found no such field",
  provider_denied: "was refused by its provider",
  provider_unavailable: "could not reach its provider",
};

const replySchema = z.object({
  alg: z.string(),
  v: z.number(),
  eph_pub: z.string(),
  ciphertext: z.string(),
  expires_at: z.iso.datetime({ offset: true }).optional().catch(undefined),
  stale: z.literal(true).optional().catch(undefined),
  leased: z.literal(true).optional().catch(undefined),
  versions: z
    .array(z.object({ ref: z.string(), version: z.string() }))
    .optional()
    .catch(undefined),
});

export interface BrokerHealth {
  readonly region: string;
  readonly error?: KeywardError;
  readonly conflicts: readonly HomeConflict[];
}

/** Asks the keyward of a secret's home region. Errors name the region, never the URL or the reply's text. */
export class BrokerClient {
  readonly #pools = new Map<string, { identity: string; agent: Promise<Dispatcher> }>();

  constructor(private readonly brokers: Readonly<Record<string, Broker>>) {}

  async ask(request: BrokerRequest): Promise<BrokerReply> {
    const region = request.expected_entry_region;
    const reply = replySchema.safeParse(await this.post(region, BROKER_PATH, request));
    if (!reply.success) throw unavailable(region, "did not answer with an envelope");
    return reply.data;
  }

  async revoke(request: PeerRevocation): Promise<PeerRevocationReply> {
    const region = request.expected_entry_region;
    const reply = peerRevocationReplySchema.safeParse(await this.post(region, BROKER_REVOKE_PATH, request));
    if (!reply.success) throw unavailable(region, "did not say what it revoked");
    return reply.data;
  }

  /** Posts to a route of the broker, and gives up after `withinMs` if its own deadline is longer. */
  async post(region: string, path: string, request: object, withinMs = Infinity): Promise<Json | undefined> {
    const broker = own(this.brokers, region);
    if (!broker) throw unavailable(region, "is not configured");
    const token = broker.token && revealToken(broker.token);
    const { status, text } = await exchange(
      {
        url: new URL(broker.url + path),
        method: "POST",
        headers: { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) },
        body: stringifyJson(request),
        dispatcher: await this.#pool(region, broker),
        timeoutMs: Math.min(broker.timeout, withinMs),
        maxBytes: MAX_REPLY_BYTES,
      },
      (why) => unavailable(region, why),
    );
    if (status !== 200) throw errorOf(region, status, parseJson(text));
    return parseJson(text);
  }

  /** Whether each broker answers, takes this server for a peer, is in its region and agrees with `homes`. */
  check(homes: readonly StatedHome[]): Promise<BrokerHealth[]> {
    const checks = Object.keys(this.brokers).map((region) =>
      this.#probe(region, homes).then(
        (conflicts) => ({ region, conflicts }),
        (error: unknown) => ({ region, conflicts: [], error: explainProbe(region, asKeywardError(error)) }),
      ),
    );
    return Promise.all(checks);
  }

  async #probe(region: string, homes: readonly StatedHome[]): Promise<HomeConflict[]> {
    const { publicKey, privateKey } = newKeyPair();
    const probe = { alias: "probe", probe: true, worker_public_key_b64: publicKey, expected_entry_region: region };
    const conflicts: HomeConflict[] = [];
    for (let start = 0; start === 0 || start < homes.length; start += MAX_STATED_HOMES) {
      const reply = await this.ask({ ...probe, homes: homes.slice(start, start + MAX_STATED_HOMES) });
      const { data = [] } = homeConflictsSchema.safeParse(parseJson(open(reply, privateKey).toString()));
      conflicts.push(...data.map((conflict) => ({ ...conflict, index: start + conflict.index })));
    }
    return conflicts;
  }

  /** Calls in flight finish first. */
  async close(): Promise<void> {
    const pools = [...this.#pools.values()];
    this.#pools.clear();
    await Promise.all(pools.map(async ({ agent }) => (await agent).close()));
  }

  /** A renewed certificate gets a new pool. */
  #pool(region: string, broker: Broker): Promise<Dispatcher> {
    const [ca, cert, key] = [broker.ca, broker.cert, broker.key].map((setting) => setting?.read().revealText());
    const identity = [ca, cert, key].join("\n");
    const known = this.#pools.get(region);
    if (known?.identity === identity) return known.agent;
    void known?.agent.then((old) => old.close());
    const agent = broker.network.dispatcher({ ca, cert, key, timeout: broker.timeout });
    this.#pools.set(region, { identity, agent });
    return agent;
  }
}

function explainProbe(region: string, error: KeywardError): KeywardError {
  if (error.code === "forbidden") return unknownPeer(region);
  return error.code === "residency_violation"
    ? unavailable(region, "is in another region, or has brokering off")
    : error;
}

function errorOf(region: string, status: number, reply: Json | undefined): KeywardError {
  const code = isObject(reply) ? reply.code : undefined;
  const reason = isErrorCode(code) && REASONS[code];
  if (reason) {
    const hint = "The broker's audit log has the reason, under the same request id.";
    return new KeywardError(code, `The broker for '${region}' ${reason}.`, hint);
  }
  return status === 401 ? unknownPeer(region) : unavailable(region, `answered ${status}`);
}

function unknownPeer(region: string): KeywardError {
  const hint = `Give \`brokers.${region}\` the token or certificate of a \`peer\` client there.`;
  return new KeywardError(
    "broker_unavailable",
    `The broker for '${region}' does not know this server as a peer.`,
    hint,
  );
}

function unavailable(region: string, why: string): KeywardError {
  return new KeywardError("broker_unavailable", `The broker for '${region}' ${why}.`);
}
