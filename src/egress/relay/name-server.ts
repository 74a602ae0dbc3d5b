import { createSocket } from "node:dgram";
import { type LookupAddress, promises as dns } from "node:dns";
import { once } from "node:events";
import { isIP } from "node:net";
import type { Answer, Question } from "dns-packet";
import { systemCode } from "../../core/errors.js";

const [NO_ERROR, SERVER_FAILURE, NO_SUCH_NAME] = [0, 2, 3];
const TTL_SECONDS = 5;
const FORWARD_TIMEOUT_MS = 5_000;
const MAX_REPLY_BYTES = 512;
const MAX_PENDING = 64;
const MAX_ADDRESSES = 65_000;
const MAX_NAMES_PER_ADDRESS = 32;
const HOST_NAME = /^(?:[\w-]+\.)*[\w-]*[a-z_-][\w-]*$/;

/** Under fixtures every name gets its own address here, so that none is looked up and none leads off the machine. */
export const FIXTURE_PREFIX = "127.254";

/** Answers the DNS queries of one sandbox, and remembers which names led to which address. */
export class NameServer {
  readonly #names = new Map<string, string[]>([
    ["127.0.0.1", ["localhost"]],
    ["::1", ["localhost"]],
  ]);
  readonly #fixtureAddresses = new Map<string, string>();
  /** A resolver asks for both address families at once, and one lookup answers both. */
  readonly #lookups = new Map<string, Promise<LookupAddress[]>>();
  #pending = 0;

  namesOf(address: string): readonly string[] {
    return this.#names.get(address) ?? [];
  }

  /** Undefined for a query that is dropped, which a resolver repeats. It never rejects. */
  async answer(query: Buffer, onFixtures: boolean): Promise<Buffer | undefined> {
    if (this.#pending >= MAX_PENDING) return undefined;
    this.#pending++;
    return this.#answer(query, onFixtures)
      .catch(() => undefined)
      .finally(() => this.#pending--);
  }

  async #answer(query: Buffer, onFixtures: boolean): Promise<Buffer | undefined> {
    const { default: packet } = await import("dns-packet");
    const { id, questions: [question] = [] } = packet.decode(query);
    if (!question) return undefined;
    if (!onFixtures && question.type !== "A" && question.type !== "AAAA") return forward(query);

    const { code, answers } = await this.#resolve(question, onFixtures);
    const flags = packet.RECURSION_DESIRED | packet.RECURSION_AVAILABLE | code;
    const reply = { id, type: "response" as const, flags, questions: [question], answers };
    while (packet.encodingLength(reply) > MAX_REPLY_BYTES) answers.pop();
    return packet.encode(reply);
  }

  async #resolve({ name, type }: Question, onFixtures: boolean): Promise<{ code: number; answers: Answer[] }> {
    const host = name.toLowerCase();
    if (!HOST_NAME.test(host) || !URL.canParse(`http://${host}`)) return { code: NO_SUCH_NAME, answers: [] };
    try {
      const found = onFixtures ? this.#fixtureAddress(host) : await this.#lookUp(host);
      const answers = found.flatMap(({ address, family }) => {
        const kind = family === 4 ? ("A" as const) : ("AAAA" as const);
        return kind === type ? [{ name, type: kind, ttl: TTL_SECONDS, data: address }] : [];
      });
      for (const { data } of answers) this.#remember(data, host);
      return { code: NO_ERROR, answers };
    } catch (error) {
      return { code: systemCode(error) === "ENOTFOUND" ? NO_SUCH_NAME : SERVER_FAILURE, answers: [] };
    }
  }

  #lookUp(host: string): Promise<LookupAddress[]> {
    const lookup = this.#lookups.get(host) ?? dns.lookup(host, { all: true }).finally(() => this.#lookups.delete(host));
    this.#lookups.set(host, lookup);
    return lookup;
  }

  #fixtureAddress(host: string): LookupAddress[] {
    const number = this.#fixtureAddresses.size + 1;
    if (number >= MAX_ADDRESSES - 2) return [];
    const address = this.#fixtureAddresses.get(host) ?? `${FIXTURE_PREFIX}.${number >> 8}.${number & 255}`;
    this.#fixtureAddresses.set(host, address);
    return [{ address, family: 4 }];
  }

  #remember(address: string, host: string): void {
    if (!this.#names.has(address) && this.#names.size >= MAX_ADDRESSES) return;
    this.#names.set(address, [...new Set([host, ...this.namesOf(address)])].slice(0, MAX_NAMES_PER_ADDRESS));
  }
}

/** Other records, such as SRV and TXT, come from the machine's own name server. */
async function forward(query: Buffer): Promise<Buffer> {
  const [server = "127.0.0.1"] = dns.getServers();
  const [, host = server, port = "53"] = (isIP(server) ? null : /^\[?(.*?)\]?:(\d+)$/.exec(server)) ?? [];
  const socket = createSocket(isIP(host) === 6 ? "udp6" : "udp4");
  try {
    socket.connect(Number(port), host, () => socket.send(query));
    const [reply] = (await once(socket, "message", { signal: AbortSignal.timeout(FORWARD_TIMEOUT_MS) })) as [Buffer];
    return reply;
  } finally {
    socket.close();
  }
}
