import type { DamagedRecord } from "../../../audit/damaged-record.js";
import { type HtmlContent, html } from "../../../audit/html/markup.js";
import {
  badge,
  code,
  codes,
  empty,
  facts,
  link,
  number,
  quiet,
  region,
  section,
  time,
} from "../../../audit/html/parts.js";
import { MEANINGS } from "../../../audit/html/totals.js";
import { type AuditRecord, type ReadRecord, isRead } from "../../../audit/record.js";
import { isoTime } from "../../../audit/times.js";
import type { RegionSource } from "../../../core/caller.js";
import { KeywardError } from "../../../core/errors.js";
import { stringifyJson } from "../../../core/json.js";
import { damageNotice } from "../damage.js";
import { type PageHandler, executionHref, hrefOf, recordHref } from "../page.js";
import { decision } from "./decision.js";
import { recordTable } from "./records.js";

/** No index finds a request's records, so they are looked for only this far on either side. */
const REQUEST_SPAN_MS = 120_000;
const MAX_OTHERS = 100;

const SHOWN_IN_DECISION = ["cause", "reason", "decided_by", "rule_numbers", "basis"];

const SOURCES: Readonly<Record<RegionSource, string>> = {
  configured: "as configured",
  claim: "by a verified claim",
  local: "on the server's machine",
  assumed: "assumed, not proved",
};

export const recordPage: PageHandler = async ({ params: { writer = "", seq }, services: { audit } }) => {
  const record = await audit.record(writer, Number(seq));
  if (!record) throw new KeywardError("not_found", "There is no such record.", "It may have been pruned.");
  const at = Date.parse(record.time);
  const around = { since: isoTime(at - REQUEST_SPAN_MS), until: isoTime(at + REQUEST_SPAN_MS + 1) };
  const damaged: DamagedRecord[] = [];
  const { records } = await audit.list(
    { ...around, request: record.request_id },
    // Room for this record, and for one that shows that there are more.
    { limit: MAX_OTHERS + 2, onDamaged: (one) => damaged.push(one) },
  );
  const others = records.filter(({ hash }) => hash !== record.hash);
  const grounds = isRead(record) && decision(record, await audit.policy(record.policy_digest));
  const elsewhere =
    record.outcome === "brokered" && " The other end of a crossing is in the other region's log, under the same id.";
  return {
    title: isRead(record) ? record.name : `${record.operation} ${record.name}`.trim(),
    lead: badge(record.outcome, isRead(record) ? MEANINGS[record.outcome] : record.outcome),
    body: [
      damageNotice(damaged, "It may belong to this request."),
      html`<div class="abreast">${section("What happened", false, whatHappened(record))}${grounds}</div>`,
      section("The same request", link(hrefOf("/records", { request: record.request_id }), code(record.request_id)), [
        others.length > 0
          ? recordTable("Other records of the request", others.slice(0, MAX_OTHERS))
          : empty(["No other record.", elsewhere]),
        others.length > MAX_OTHERS && empty("The request has more records. Its id leads to all of them."),
      ]),
      section("In the chain", false, [
        placeInChain(record),
        html`<details>
          <summary>As JSON</summary>
          <pre>${stringifyJson(record, 2)}</pre>
        </details>`,
      ]),
    ],
  };
};

function whatHappened(record: AuditRecord): HtmlContent {
  const { execution_id: execution, detail = {} } = record;
  const details = Object.entries(detail).filter(([key]) => !isRead(record) || !SHOWN_IN_DECISION.includes(key));
  return facts([
    ["Time", time(record.time, "millisecond")],
    ["Clock read", record.clock && time(record.clock, "millisecond")],
    ["Outcome", html`${record.outcome} ${code(record.code)}`],
    ["Operation", record.operation],
    ["Client", record.client],
    ...(isRead(record) ? readFacts(record) : []),
    ["Execution", execution && link(executionHref(execution), code(execution))],
    ...details.map(
      ([key, value]) => [labelOf(key), code(typeof value === "string" ? value : stringifyJson(value))] as const,
    ),
  ]);
}

function readFacts(record: ReadRecord): [string, HtmlContent][] {
  const source = record.region_source;
  return [
    ["Client region", html`${region(record.client_region)} ${source && quiet(SOURCES[source])}`],
    ["Server region", region(record.server_region)],
    ["Broker region", record.broker_region],
    ["Provider", record.provider],
    ["Secrets", codes(record.refs)],
    ["Endpoint", code(record.endpoint)],
    ["Taken from", record.fixture ? "a fixtures file" : record.cached && "the cache"],
    ["Step", record.step],
  ];
}

function placeInChain({ writer, seq, hash, previous }: AuditRecord): HtmlContent {
  return facts([
    ["Record", html`${number(seq)} of ${code(writer)}`],
    ["Hash", code(hash)],
    ["Previous", link(seq > 1 ? recordHref({ writer, seq: seq - 1 }) : undefined, code(previous))],
  ]);
}

function labelOf(key: string): string {
  return key.charAt(0).toUpperCase() + key.slice(1).replaceAll("_", " ");
}
