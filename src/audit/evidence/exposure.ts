import { isObject, parseJson } from "../../core/json.js";
import { type Answer, ClaimJudge, type PlaceClaim } from "../../residency/claim.js";
import { Geography, builtInGeography } from "../../residency/geography.js";
import { authorsIn } from "../authors.js";
import { UNKNOWN_REGION, isWithin } from "../filter.js";
import { geographyOf } from "../geographies.js";
import { type Group, Groups } from "../groups.js";
import { type AuditRecord, type ReadRecord, isRead, isRelease } from "../record.js";

/** The two ends of a crossing have their own clocks, so one may fall just outside the period. */
const EDGE_MS = 60_000;
const MAX_DOUBTS = 100;

export interface AttestedClaim extends PlaceClaim {
  /** The countries of regions that the recorded policies leave without one. */
  readonly countries?: Readonly<Record<string, string>> | undefined;
  readonly since?: string | undefined;
  readonly until?: string | undefined;
}

export interface Violation extends Pick<
  ReadRecord,
  "time" | "request_id" | "name" | "client" | "outcome" | "residency" | "home_region" | "writer" | "seq"
> {
  /** Where the value was in the clear. Null is an unknown region. */
  readonly region: string | null;
  /** Set when that is the region of the playbook's author, who could have read the value. */
  readonly author?: string;
}

export interface ExposureSummary {
  /** Releases of secrets from the home regions. A crossing counts once. */
  readonly releases: Readonly<Record<ReadRecord["residency"], number>>;
  /** How many of them used an exception. They are judged like any other. */
  readonly excepted: number;
  /** The same releases by where their value was in the clear. */
  readonly released_in: Readonly<Record<string, number>>;
  /** The releases to playbooks, by the region of their authors. */
  readonly authors: Readonly<Record<string, number>>;
  /** How many of those were sent by keyward alone, so that no author could read them. */
  readonly withheld_from_authors: number;
  readonly violations: readonly Violation[];
  readonly crossings: { readonly paired: number; readonly unpaired: readonly Violation[] };
  /** Releases that pass only because release 0.1 assumed the client's region. */
  readonly assumed: readonly Group[];
  readonly unknown_home: readonly Group[];
}

interface Crossing {
  asked?: ReadRecord;
  served?: ReadRecord;
}

/** A claim, applied to the geography of one recorded policy. */
interface PolicyJudge {
  readonly geography: Geography;
  readonly claim: ClaimJudge;
}

/** Sorts releases by where their value was in the clear, whatever the policy said of it. */
export class Exposure {
  readonly #claim: AttestedClaim;
  /** By policy digest. */
  readonly #judges = new Map<string, PolicyJudge>();
  readonly #defaultJudge: PolicyJudge;
  readonly #releases = { none: 0, advisory: 0, strict: 0 };
  readonly #places = new Map<string, number>();
  readonly #authors = new Map<string, number>();
  readonly #violations: Violation[] = [];
  readonly #doubts = new Set<string>();
  readonly #assumed = new Groups();
  readonly #unknownHome = new Groups();
  readonly #halves = new Map<string, Crossing>();
  #paired = 0;
  #excepted = 0;
  #withheld = 0;

  constructor(claim: AttestedClaim) {
    this.#claim = claim;
    this.#defaultJudge = this.#judgeFor(builtInGeography);
  }

  /** Records under this policy are judged by its geography. Call it before adding them. */
  addPolicy(digest: string, text: string): void {
    if (!this.#judges.has(digest)) this.#judges.set(digest, this.#judgeFor(geographyOf(parseJson(text))));
  }

  add(record: AuditRecord): void {
    if (!isRead(record) || !isRelease(record.outcome) || record.fixture) return;
    if (!isWithin(record.time, this.#claim) && !isWithin(record.clock, this.#claim)) return;
    if (record.home_region === null) this.#unknownHome.addRecord(record);
    if (record.operation === "broker_serve") this.#addHalf(record, "served");
    else if (record.outcome === "brokered") this.#addHalf(record, "asked");
    else this.#judge([record]);
  }

  /**
   * `edges` are the ends of the evidence. A broker records before it replies,
   * so a request without its broker's record means that evidence is missing.
   */
  finish(edges: readonly string[]): ExposureSummary & { readonly gaps: readonly string[] } {
    const alone = [...this.#halves.values()]
      .flatMap(({ asked, served }) => asked ?? served ?? [])
      .filter((record) => this.#judge([record]));
    const unserved = alone.filter(
      ({ operation, time }) =>
        operation === "resolve" && edges.every((edge) => Math.abs(Date.parse(time) - Date.parse(edge)) > EDGE_MS),
    );
    const brokers = new Set(unserved.map(({ broker_region, home_region }) => broker_region ?? home_region));
    return {
      releases: this.#releases,
      excepted: this.#excepted,
      released_in: Object.fromEntries(this.#places),
      authors: Object.fromEntries(this.#authors),
      withheld_from_authors: this.#withheld,
      violations: this.#violations.sort((a, b) => Date.parse(a.time) - Date.parse(b.time)),
      crossings: { paired: this.#paired, unpaired: alone.map((record) => violationOf(record, record.client_region)) },
      assumed: this.#assumed.list(),
      unknown_home: this.#unknownHome.list(),
      gaps: [
        ...[...brokers].map(
          (region) => `The broker in ${String(region)} served requests of which no evidence holds its record.`,
        ),
        ...this.#doubts,
      ],
    };
  }

  #judgeFor({ table }: Geography): PolicyJudge {
    const geography = new Geography({ ...table, regions: { ...this.#claim.countries, ...table.regions } });
    return { geography, claim: new ClaimJudge(this.#claim, geography) };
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
    if (this.#judge([crossing.asked, crossing.served])) this.#paired++;
  }

  /** Judges one release, which one record or both ends of a crossing describe. Returns whether the claim is about it. */
  #judge(records: readonly [ReadRecord, ...ReadRecord[]]): boolean {
    const [first] = records;
    const judges = records.map(({ policy_digest }) => this.#judges.get(policy_digest) ?? this.#defaultJudge);
    // One end of a crossing may not know the country of the other's region.
    const claimFor = (region: string | null): ClaimJudge =>
      (judges.find(({ geography }) => geography.countryOf(region ?? "")) ?? judges[0] ?? this.#defaultJudge).claim;
    const home = first.home_region;
    const isHome = claimFor(home).isHome(home);
    if (isHome === false) return false;

    const authors = authorsIn(first);
    const isWithheld = first.detail?.withheld_from_author === true;
    const ownPlaces = records.flatMap(placesOf);
    const places = [...new Set([...ownPlaces, ...(isWithheld ? [] : authors.map(({ region }) => region))])];
    const answers = places.map((region) => ({ region, isBarred: claimFor(region).isBarred(region) }));
    for (const { region, isBarred } of answers) {
      if (isBarred !== false && claimFor(region).matters(home, region)) this.#noteDoubts([isHome, isBarred]);
    }
    if (isHome !== true) return false;

    this.#releases[first.residency]++;
    if (first.outcome === "excepted") this.#excepted++;
    for (const place of places.map((one) => one ?? UNKNOWN_REGION)) {
      this.#places.set(place, (this.#places.get(place) ?? 0) + 1);
    }
    if (isWithheld) this.#withheld++;
    for (const place of new Set(authors.map(({ region }) => region ?? UNKNOWN_REGION))) {
      this.#authors.set(place, (this.#authors.get(place) ?? 0) + 1);
    }
    const barred = answers.find(({ isBarred }) => isBarred === true);
    const author = authors.find(({ region }) => region === barred?.region && !ownPlaces.includes(region))?.name;
    if (barred)
      this.#violations.push({ ...violationOf(first, barred.region), ...(author !== undefined && { author }) });
    else if (first.region_source === "assumed") this.#assumed.addRecord(first);
    return true;
  }

  #noteDoubts(answers: readonly Answer[]): void {
    for (const answer of answers) {
      if (typeof answer === "object" && this.#doubts.size < MAX_DOUBTS) this.#doubts.add(answer.doubt);
    }
  }
}

/**
 * The server holds the value too, unless it only passed on what a broker had sealed. A broker's client is the
 * asking server, which says where the recipient is, and could have named a key of its own.
 */
function placesOf({ operation, outcome, client_region, server_region, detail }: ReadRecord): (string | null)[] {
  if (operation === "resolve") return outcome === "brokered" ? [client_region] : [client_region, server_region];
  const recipient = (isObject(detail?.claimed) ? detail.claimed : detail)?.recipient_region;
  return [...(typeof recipient === "string" ? [recipient.toLowerCase()] : []), client_region, server_region];
}

function violationOf(record: ReadRecord, region: string | null): Violation {
  const { time, request_id, name, client, outcome, residency, home_region, writer, seq } = record;
  return { time, request_id, name, client, outcome, residency, home_region, region, writer, seq };
}
