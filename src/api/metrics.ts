import { Counter, Gauge, Histogram, Registry, collectDefaultMetrics } from "prom-client";
import { outcomes } from "../audit/record.js";
import type { ScheduleStatus } from "../engine/schedules/index.js";
import { type Route, route } from "./route.js";
import type { Outbox } from "./server/outbox.js";
import { Reply } from "./server/reply.js";
import type { RequestGuard } from "./server/request-guard.js";
import type { Services } from "./services.js";

const MAX_LABEL_VALUES = 64;
const SECONDS = [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10];

/** What Prometheus scrapes. No label holds the name of an entry or a client. */
export class Metrics {
  readonly #registry = new Registry();
  readonly #requests = new Histogram({
    name: "keyward_http_request_duration_seconds",
    help: "Requests to each route, by status.",
    labelNames: ["route", "status"],
    buckets: SECONDS,
    registers: [this.#registry],
  });

  readonly #lastReload = new Gauge({
    name: "keyward_config_last_reload_successful",
    help: "0 from a refused reload until one succeeds.",
    registers: [this.#registry],
  });

  readonly route: Route = route({
    method: "GET",
    path: "/metrics",
    summary: "Metrics in Prometheus's text format",
    roles: ["metrics", "audit"],
    answersUnderOverload: true,
    reply: "text/plain",
    handle: async ({ caller }, { services }) => {
      // The other metrics matter most while the store is away.
      const schedules = await services.schedules.list(caller.team === undefined ? undefined : caller).catch(() => []);
      const all = Registry.merge([this.#registry, scheduleStates(schedules)]);
      return new Reply(await all.metrics(), { type: all.contentType });
    },
  });

  constructor(guard: RequestGuard, outbox: Outbox) {
    const registers = [this.#registry];
    this.noteReload(true);
    collectDefaultMetrics({ register: this.#registry });
    const gauge = (name: string, help: string, read: () => number): Gauge => {
      const metric: Gauge = new Gauge({ name, help, registers, collect: () => metric.set(read()) });
      return metric;
    };
    gauge(
      "keyward_http_requests_in_flight",
      "Requests in progress, which `limits.in_flight` bounds.",
      () => guard.inFlight,
    );
    gauge(
      "keyward_http_unsent_bytes",
      "Bytes of replies that clients have not read yet, which `limits.reply_bytes` bounds.",
      () => outbox.unsentBytes,
    );
    countEvents(guard.services, registers);
  }

  noteReload(succeeded: boolean): void {
    this.#lastReload.set(Number(succeeded));
  }

  observeRequest(route: string, status: number, seconds: number): void {
    this.#requests.observe({ route, status }, seconds);
  }
}

function countEvents({ keychain, audit }: Services, registers: Registry[]): void {
  const counter = (name: string, help: string, labelNames: string[] = []): Counter =>
    new Counter({ name, help, labelNames, registers });
  const histogram = (name: string, help: string, labelNames: string[]): Histogram =>
    new Histogram({ name, help, labelNames, buckets: SECONDS, registers });

  const resolves = counter("keyward_resolves_total", "Resolves, by outcome.", ["outcome"]);
  const errors = counter("keyward_resolve_errors_total", "Resolves that released nothing.", [
    "code",
    "provider",
    "region",
  ]);
  const cache = counter("keyward_cache_events_total", "Hits, misses, stale reads and refreshes.", ["event"]);
  const providerCalls = histogram("keyward_provider_call_duration_seconds", "Reads of providers.", [
    "provider",
    "code",
  ]);
  const brokerCalls = histogram("keyward_broker_call_duration_seconds", "Calls to brokers.", ["region", "code"]);
  // A series that first appears at 1 shows no increase, and the first denial would raise no alert.
  for (const outcome of outcomes) resolves.inc({ outcome }, 0);

  const [providerLabel, regionLabel] = [boundedLabel(), boundedLabel()];
  keychain.observe({
    resolved({ outcome, code, provider, region }): void {
      resolves.inc({ outcome });
      if (code) errors.inc({ code, provider: providerLabel(provider), region: regionLabel(region) });
    },
    cache: (event) => cache.inc({ event }),
    providerCall: ({ provider, code = "ok", seconds }) =>
      providerCalls.observe({ provider: providerLabel(provider), code }, seconds),
    brokerCall: ({ region, code = "ok", seconds }) =>
      brokerCalls.observe({ region: regionLabel(region), code }, seconds),
  });

  const written = counter("keyward_audit_records_total", "Audit records made durable.");
  const failed = counter("keyward_audit_failures_total", "Audit records that could not be written.");
  audit.observe((drafts, durable) => (durable ? written : failed).inc(drafts.length));
}

/** Made for each request, since a team's scraper sees only its team's schedules. */
function scheduleStates(schedules: readonly ScheduleStatus[]): Registry {
  const registry = new Registry();
  const gauge = new Gauge({
    name: "keyward_schedule_state",
    help: "1 for each schedule's state: cannot_start, failed (its last run), skipped (its last time) or ok.",
    labelNames: ["schedule", "state"],
    registers: [registry],
  });
  for (const { name, problem, last_run, skipped_at } of schedules) {
    const states = {
      cannot_start: problem !== null,
      failed: last_run?.status === "FAILED",
      skipped: skipped_at !== null,
    };
    const ok = !Object.values(states).includes(true);
    for (const [state, holds] of Object.entries({ ...states, ok })) gauge.set({ schedule: name, state }, Number(holds));
  }
  return registry;
}

/** A playbook can name any region, and every value of a label costs memory until the process ends. */
function boundedLabel(): (value: string | undefined) => string {
  const seen = new Set<string>();
  return (value = "none") => {
    if (seen.size < MAX_LABEL_VALUES) seen.add(value);
    return seen.has(value) ? value : "other";
  };
}
