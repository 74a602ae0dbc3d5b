import { Counter, type CounterConfiguration, Gauge, Histogram, Registry, collectDefaultMetrics } from "prom-client";
import { outcomes } from "../audit/record.js";
import { SECONDS, requestDurations } from "./durations.js";
import { type Route, type RouteDescription, route } from "./route.js";
import { Reply } from "./server/reply.js";
import type { RequestGuard } from "./server/request-guard.js";
import type { Services } from "./services.js";

const MAX_LABEL_VALUES = 64;

/** What Prometheus scrapes. No label holds the name of an entry or a client. */
export class Metrics {
  readonly #registry = new Registry();
  readonly #durationsOf = requestDurations(this.#registry);

  readonly route: Route = route({
    method: "GET",
    path: "/metrics",
    summary: "Metrics in Prometheus's text format",
    roles: ["audit"],
    reply: "text/plain",
    handle: async () => new Reply(await this.#registry.metrics(), { type: this.#registry.contentType }),
  });

  constructor(gate: RequestGuard) {
    const registers = [this.#registry];
    collectDefaultMetrics({ register: this.#registry });
    new Gauge({
      name: "keyward_http_requests_in_flight",
      help: "Requests in progress, which `limits.in_flight` bounds.",
      registers,
      collect(): void {
        this.set(gate.inFlight);
      },
    });
    watchKeychain(gate.services, registers);
    watchAudit(gate.services, registers);
  }

  observer({ method, path }: RouteDescription): (status: number, seconds: number) => void {
    return this.#durationsOf(`${method} ${path.replace("{.+}", "")}`);
  }
}

function watchKeychain({ keychain }: Services, registers: Registry[]): void {
  const counter = (name: string, help: string, labelNames: string[]): Counter =>
    new Counter({ name, help, labelNames, registers });
  const histogram = (name: string, help: string, labelNames: string[]): Histogram =>
    new Histogram({ name, help, labelNames, buckets: SECONDS, registers });

  const resolves = tally({ name: "keyward_resolves_total", help: "Resolves, by outcome.", registers }, "outcome");
  const errors = counter("keyward_resolve_errors_total", "Resolves that released nothing.", [
    "code",
    "provider",
    "region",
  ]);
  const cache = tally(
    { name: "keyward_cache_events_total", help: "Hits, misses, stale reads and refreshes.", registers },
    "event",
  );
  const providerCalls = histogram("keyward_provider_call_duration_seconds", "Reads of providers.", [
    "provider",
    "code",
  ]);
  const brokerCalls = histogram("keyward_broker_call_duration_seconds", "Calls to brokers.", ["region", "code"]);
  // A series that first appears at 1 shows no increase, and the first denial would raise no alert.
  for (const outcome of outcomes) resolves(outcome, 0);

  const [providerLabel, regionLabel] = [boundedLabel(), boundedLabel()];
  keychain.observe({
    resolved({ outcome, code, provider, region }): void {
      resolves(outcome);
      if (code) errors.inc({ code, provider: providerLabel(provider), region: regionLabel(region) });
    },
    cache,
    providerCall: ({ provider, code = "ok", seconds }) =>
      providerCalls.observe({ provider: providerLabel(provider), code }, seconds),
    brokerCall: ({ region, code = "ok", seconds }) =>
      brokerCalls.observe({ region: regionLabel(region), code }, seconds),
  });
}

function watchAudit({ audit }: Services, registers: Registry[]): void {
  const written = new Counter({ name: "keyward_audit_records_total", help: "Audit records made durable.", registers });
  const failed = new Counter({
    name: "keyward_audit_failures_total",
    help: "Audit records that could not be written.",
    registers,
  });
  audit.observe((drafts, durable) => (durable ? written : failed).inc(drafts.length));
}

/** A counter with one label, kept in plain numbers until a scrape: prom-client's checks cost more than a cache hit. */
function tally(about: CounterConfiguration<string>, label: string): (value: string, amount?: number) => void {
  const counts = new Map<string, number>();
  new Counter({
    ...about,
    labelNames: [label],
    collect(): void {
      for (const [value, count] of counts) this.inc({ [label]: value }, count);
      counts.clear();
    },
  });
  return (value, amount = 1) => counts.set(value, (counts.get(value) ?? 0) + amount);
}

/** A playbook can name any region, and every value of a label costs memory for good. */
function boundedLabel(): (value: string | undefined) => string {
  const seen = new Set<string>();
  return (value = "none") => {
    if (seen.size < MAX_LABEL_VALUES) seen.add(value);
    return seen.has(value) ? value : "other";
  };
}
