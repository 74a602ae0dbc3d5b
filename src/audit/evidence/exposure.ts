import { isObject, parseJson } from "../../core/json.js";
import { type Answer, ClaimJudge, type PlaceClaim } from "../../residency/claim.js";
import { Geography, builtInGeography } from "../../residency/geography.js";
import { authorsIn } from "../authors.js";
import type { ClockJump } from "../clock-jumps.js";
import { UNKNOWN_REGION, isWithin } from "../filter.js";
import { sampleStart } from "../finding.js";
import { geographyOf } from "../geographies.js";
import { type Group, Groups } from "../groups.js";
import { type AuditRecord, type ReadRecord, isRead, isRelease } from "../record.js";
import { CrossingPairs, type RequestRecords, isCrossingEnd } from "./crossings.js";

/** The two ends of a crossing have their own clocks, so one may fall just outside the period. */
const EDGE_MS = 60_000;
const MAX_DOUBTS = 100;
const MAX_LISTED = 10_000;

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
  readonly violation_count: number;
  /** The earliest of them, up to a limit. */
  readonly violations: readonly Violation[];
  readonly crossings: {
    readonly paired: number;
    readonly unpaired_count: number;
    readonly unpaired: readonly Violation[];
  };
  /** Releases that pass only because release 0.1 assumed the client's region. */
  readonly assumed: readonly Group[];
  readonly unknown_home: readonly Group[];
}

export interface EvidenceFacts {
  readonly jumps: readonly ClockJump[];
  /** Routine reads are left out of some of the evidence. */
  readonly findingsOnly: boolean;
}

/** Counts violations, and keeps the earliest. */
class Listing {
  #items: Violation[] = [];
  count = 0;

  add(item: Violation): void {
    this.count++;
    if (this.#items.push(item) >= 2 * MAX_LISTED) this.#items = this.list();
  }

  list(): Violation[] {
    return this.#items.sort((a, b) => Date.parse(a.time) - Date.parse(b.time)).slice(0, MAX_LISTED);
  }
}

/** A claim, applied to the geography of one recorded policy. */
interface PolicyJudge {
  readonly geography: Geography;
  readonly claim: ClaimJudge;
}

/** Sorts releases by where their value was in the clear, whatever the policy said of it. */
export class Exposure {
  /** By policy digest. */
  readonly #judges = new Map<string, PolicyJudge>();
  readonly #defaultJudge: PolicyJudge;
  /** The servers' regions. One with no country is in no table, and its reads at home are no findings. */
  readonly #servers = new Set<string>();
  readonly #releases = { none: 0, advisory: 0, strict: 0 };
  readonly #places = new Map<string, number>();
  readonly #authors = new Map<string, number>();
  readonly #violations = new Listing();
  readonly #doubts = new Set<string>();
  readonly #assumed = new Groups();
  readonly #unknownHome = new Groups();
  readonly #pairs = new CrossingPairs();
  #paired = 0;
  #excepted = 0;
  #withheld = 0;

  constructor(
    private readonly claim: AttestedClaim,
    private readonly evidence: EvidenceFacts,
  ) {
    this.#defaultJudge = this.#judgeFor(builtInGeography);
  }

  /** Records under this policy are judged by its geography. Call it before adding them. */
  addPolicy(digest: string, text: string): void {
    if (this.#judges.has(digest)) return;
    const policy = parseJson(text);
    this.#judges.set(digest, this.#judgeFor(geographyOf(policy)));
    if (isObject(policy) && typeof policy.region === "string") this.#servers.add(policy.region);
  }

  add(record: AuditRecord): void {
    if (record.operation === "policy_change" && this.evidence.findingsOnly && isWithin(record.time, this.claim)) {
      for (const digest of [record.detail?.from, record.detail?.to])
        if (typeof digest === "string") this.#judgeOf(digest);
    }
    if (!isRead(record) || record.fixture) return;
    if (record.sample) this.#doubtEarlierSample(record);
    const records = isCrossingEnd(record) ? this.#pairs.add(record) : ([record] as const);
    if (records && this.#judge(records) && records.length > 1) this.#paired++;
  }

  /** Both servers record a crossing, so one record alone means that evidence is missing, unless it is near an edge. */
  finish(edges: {
    since: string | null;
    until: string | null;
  }): ExposureSummary & { readonly gaps: readonly string[] } {
    const unpaired = new Listing();
    const missing = new Set<string>();
    for (const record of this.#pairs.unpaired()) {
      if (!this.#judge([record])) continue;
      const { operation, time, broker_region, home_region, client_region } = record;
      unpaired.add(violationOf(record, client_region));
      // The broker writes first.
      const edge = operation === "resolve" ? edges.since : edges.until;
      if (edge !== null && Math.abs(Date.parse(time) - Date.parse(edge)) <= EDGE_MS) continue;
      missing.add(
        operation === "resolve"
          ? `The broker in ${String(broker_region ?? home_region)} served requests of which no evidence holds its record.`
          : `A server in ${client_region ?? "an unknown region"} was served secrets, and no evidence holds its record of where they went.`,
      );
    }
    if (this.evidence.findingsOnly) this.#doubtDomesticReleases();
    return {
      releases: this.#releases,
      excepted: this.#excepted,
      released_in: Object.fromEntries(this.#places),
      authors: Object.fromEntries(this.#authors),
      withheld_from_authors: this.#withheld,
      violation_count: this.#violations.count,
      violations: this.#violations.list(),
      crossings: { paired: this.#paired, unpaired_count: unpaired.count, unpaired: unpaired.list() },
      assumed: this.#assumed.list(),
      unknown_home: this.#unknownHome.list(),
      gaps: [...missing, ...this.#doubts],
    };
  }

  #judgeFor({ table }: Geography): PolicyJudge {
    const geography = new Geography({ ...table, regions: { ...this.claim.countries, ...table.regions } });
    return { geography, claim: new ClaimJudge(this.claim, geography) };
  }

  /** A missing policy may have put a region in another country than the built-in table does. */
  #judgeOf(digest: string): PolicyJudge {
    const judge = this.#judges.get(digest);
    if (!judge)
      this.#noteDoubts([{ doubt: `The evidence lacks the policy ${digest}, which was in force in the period.` }]);
    return judge ?? this.#defaultJudge;
  }

  /** A record that a clock dated ahead was written no later than the jump was noticed. */
  #isInPeriod({ writer, seq, time, clock }: ReadRecord): boolean {
    const isMisdated = (jump: ClockJump): boolean =>
      jump.writer === writer && seq <= jump.seq && time > jump.clock && isWithin(jump.clock, this.claim);
    return isWithin(time, this.claim) || isWithin(clock, this.claim) || this.evidence.jumps.some(isMisdated);
  }

  /** A sample stands for the rest of its hour, which can lie inside the period. */
  #doubtEarlierSample({ time, home_region }: ReadRecord): void {
    const { since } = this.claim;
    if (
      !this.evidence.findingsOnly ||
      since === undefined ||
      !isWithin(time, { since: sampleStart(since), until: since })
    )
      return;
    if ([this.#defaultJudge, ...this.#judges.values()].every(({ claim }) => claim.isHome(home_region) === false))
      return;
    this.#doubts.add("Releases to an unknown region were under way as the period began. Start it on the full hour.");
  }

  /** Findings leave out the releases that stayed in their home's country, so the claim must allow those. */
  #doubtDomesticReleases(): void {
    for (const { geography, claim } of [this.#defaultJudge, ...this.#judges.values()]) {
      const named = this.claim.home.filter((place) => !/[*:]/.test(place));
      for (const home of [...named, ...this.#servers, ...Object.keys(geography.table.regions)]) {
        const barred =
          claim.isHome(home) === true && [...geography.sameCountry(home)].find((one) => claim.isBarred(one) === true);
        if (!barred) continue;
        this.#doubts.add(
          `Findings cannot show that no secret from ${home} was released in ${barred}, which is in the same country. Name whole countries, or use complete exports.`,
        );
        return;
      }
    }
  }

  /** Judges one request, which one record or both ends of a crossing describe. Returns whether the claim is about it. */
  #judge(ends: RequestRecords): boolean {
    const records = ends.filter(({ outcome }) => isRelease(outcome));
    const [first] = records;
    if (!first || !records.some((record) => this.#isInPeriod(record))) return false;
    if (first.home_region === null) this.#unknownHome.addRecord(first);
    const judges = records.map(({ policy_digest }) => this.#judgeOf(policy_digest));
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
    if (barred) this.#violations.add({ ...violationOf(first, barred.region), ...(author !== undefined && { author }) });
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
