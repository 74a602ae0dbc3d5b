import type { IncomingMessage } from "node:http";
import { type Attributes, SpanKind, SpanStatusCode, context, propagation, trace } from "@opentelemetry/api";
import type { ResolverObserver } from "../keychain/keychain-types.js";
import type { Reply } from "./server/reply.js";

// These do nothing unless the host has registered an OpenTelemetry SDK. No span names an entry, a reference or a client.

const tracer = trace.getTracer("keyward");

/** Runs `answer` in a server span, under the caller's `traceparent`. */
export function traced(route: string, incoming: IncomingMessage, answer: () => Promise<Reply>): Promise<Reply> {
  const active = context.active();
  // A host that instruments node:http has started a span under the caller's already.
  const parent = trace.getSpan(active) ? active : propagation.extract(active, incoming.headers);
  const span = tracer.startSpan(route, { kind: SpanKind.SERVER }, parent);
  if (!span.isRecording()) return answer();
  return context.with(trace.setSpan(parent, span), async () => {
    const reply = await answer();
    span.setAttributes({ "http.request.method": incoming.method, "http.response.status_code": reply.status });
    if (reply.status >= 500) span.setStatus({ code: SpanStatusCode.ERROR });
    span.end();
    return reply;
  });
}

/** Adds each resolve's outcome to its request's span, and a child span for each call to a provider or a broker. */
export const resolverSpans: ResolverObserver = {
  resolved({ outcome, code, provider, region }): void {
    trace.getActiveSpan()?.addEvent("resolve", {
      "keyward.outcome": outcome,
      "keyward.code": code,
      "keyward.provider": provider,
      "keyward.home_region": region,
    });
  },
  cache: () => undefined,
  providerCall: ({ provider, code, seconds }) =>
    addCall("provider read", { "keyward.provider": provider }, code, seconds),
  brokerCall: ({ region, code, seconds }) => addCall("broker call", { "keyward.home_region": region }, code, seconds),
};

function addCall(name: string, attributes: Attributes, code: string | undefined, seconds: number): void {
  const span = tracer.startSpan(name, { kind: SpanKind.CLIENT, attributes, startTime: Date.now() - seconds * 1000 });
  if (code) span.setStatus({ code: SpanStatusCode.ERROR, message: code });
  span.end();
}
