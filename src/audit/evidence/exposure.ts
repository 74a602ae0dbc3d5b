import { type GlobMatcher, compileGlob } from "../../core/glob.js";
import { UNKNOWN_REGION, isWithin } from "../filter.js";
import { type Group, Groups } from "../groups.js";
import { type AuditRecord, type ReadRecord, isRead, isRelease } from "../record.js";

/** The two ends of a crossing have their own clocks, so one may fall just outside the period. */
const EDGE_MS = 60_000;

/** The claim to test: no secret from these home regions was released in those places. Both are globs. */
export interface AttestedClaim {
  readonly home: readonly string[];
  readonly notIn: readonly string[];
  readonly since?: string | undefined;
  readonly until?: string | undefined;
}

export interface Violation extends Pick<
  ReadRecord,
  "time" | "request_id" | "name" | "client" | "outcome" | "residency" | "home_region" | "writer" | "seq"
> {
  /** Where the value was in the clear. Null is an unknown region. */
  readonly region: string | null;
}

export interface ExposureSummary {
  /** Releases of secrets from the home regions. A crossing counts once. */
  readonly releases: Readonly<Record<ReadRecord["residency"], number>>;
  /** The same releases by where their value was in the clear, which shows a `notIn` that misses its regions. */
  readonly released_in: Readonly<Record<string, number>>;
  readonly violations: readonly Violation[];
  readonly crossings: { readonly paired: number; readonly unpaired: readonly Violation[] };
  /** Releases that pass only because the client's region was assumed, or the secret's home is unknown. */
  readonly assumed: readonly Group[];
  readonly unknown_home: readonly Group[];
}

interface Crossing {
  asked?: ReadRecord;
  served?: ReadRecord;
}

/** Sorts releases by where their value was in the clear, whatever the policy said of it. */
export class Exposure {
  readonly #claim: AttestedClaim;
  readonly #isHome: GlobMatcher;
  readonly #isBarred: GlobMatcher;
  readonly #releases = { none: 0, advisory: 0, strict: 0 };
  readonly #places = new Map<string, number>();
  readonly #violations: Violation[] = [];
  readonly #assumed = new Groups();
  readonly #unknownHome = new Groups();
  readonly #halves = new Map<string, Crossing>();
  #paired = 0;

  constructor(claim: AttestedClaim) {
    this.#claim = claim;
    this.#isHome = anyOf(claim.home);
    this.#isBarred = anyOf(claim.notIn);
  }

  add(record: AuditRecord): void {
    if (!isRead(record) || !isRelease(record.outcome) || record.fixture) return;
    if (!isWithin(record.time, this.#claim) && !isWithin(record.clock, this.#claim)) return;
    if (record.home_region === null) this.#unknownHome.addRecord(record);
    else if (!this.#isHome(record.home_region)) return;
    else if (record.operation === "broker_serve") this.#addHalf(record, "served");
    else if (record.outcome === "brokered") this.#addHalf(record, "asked");
    else this.#judge([record]);
  }

  /** `edges` are the ends of the evidence. A broker records before it replies, so a lone asker means a gap. */
  finish(edges: readonly string[]): ExposureSummary & { readonly gaps: readonly string[] } {
    const alone = [...this.#halves.values()].flatMap(({ asked, served }) => asked ?? served ?? []);
    for (const record of alone) this.#judge([record]);
    const unserved = alone.filter(
      ({ operation, time }) =>
        operation === "resolve" && edges.every((edge) => Math.abs(Date.parse(time) - Date.parse(edge)) > EDGE_MS),
    );
    const brokers = new Set(unserved.map(({ broker_region, home_region }) => broker_region ?? home_region));
    return {
      releases: this.#releases,
      released_in: Object.fromEntries(this.#places),
      violations: this.#violations.sort((a, b) => Date.parse(a.time) - Date.parse(b.time)),
      crossings: { paired: this.#paired, unpaired: alone.map((record) => violationOf(record, record.client_region)) },
      assumed: this.#assumed.list(),
      unknown_home: this.#unknownHome.list(),
      gaps: [...brokers].map(
        (region) => `The broker in ${String(region)} served requests of which no evidence holds its record.`,
      ),
    };
  }

  #addHalf(record: ReadRecord, half: keyof Crossing): void {
    // A request leaves a record for each home region that it reads from.
    const key = `${record.request_id} ${String(record.home_region)}`;
    const crossing = this.#halves.get(key) ?? {};
    const earlier = crossing[half];
    // Two such records on one side are two releases.
    if (earlier) this.#judge([earlier]);
    crossing[half] = record;
    this.#halves.set(key, crossing);
    if (!crossing.asked || !crossing.served) return;
    this.#halves.delete(key);
    this.#paired++;
    this.#judge([crossing.asked, crossing.served]);
  }

  /** Judges one release, which one record or both ends of a crossing describe. */
  #judge(records: readonly [ReadRecord, ...ReadRecord[]]): void {
    const [first] = records;
    this.#releases[first.residency]++;
    const places = records.flatMap(placesOf);
    for (const place of new Set(places.map((one) => one ?? UNKNOWN_REGION))) {
      this.#places.set(place, (this.#places.get(place) ?? 0) + 1);
    }
    const region = places.find((place) => place === null || this.#isBarred(place));
    if (region !== undefined) this.#violations.push(violationOf(first, region));
    else if (first.region_source === "assumed") this.#assumed.addRecord(first);
  }
}

/**
 * The server holds the value too, unless it only passed on what a broker had sealed. A broker's client is the
 * asking server, which says where the recipient is, and could have named a key of its own.
 */
function placesOf({ operation, outcome, client_region, server_region, detail }: ReadRecord): (string | null)[] {
  if (operation === "resolve") return outcome === "brokered" ? [client_region] : [client_region, server_region];
  const recipient = detail?.recipient_region;
  return [...(typeof recipient === "string" ? [recipient.toLowerCase()] : []), client_region, server_region];
}

function violationOf(record: ReadRecord, region: string | null): Violation {
  const { time, request_id, name, client, outcome, residency, home_region, writer, seq } = record;
  return { time, request_id, name, client, outcome, residency, home_region, region, writer, seq };
}

function anyOf(globs: readonly string[]): GlobMatcher {
  const matchers = globs.map((glob) => compileGlob(glob.toLowerCase()));
  return (region) => matchers.some((matches) => matches(region));
}
