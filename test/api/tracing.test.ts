import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import { expect, test } from "vitest";
import { PASSWORD, client, dbInVault, serve } from "./support.js";

const TRACE = "4bf92f3577b34da6a3ce929d0e0e4736";
const traceparent = `00-${TRACE}-00f067aa0ba902b7-01`;
const clients = [client("worker", { allow: ["db"] })];

test("a record has the caller's address, and its `traceparent` if that is valid", async () => {
  const api = await serve({ clients });
  for (const sent of [
    traceparent,
    `01-${traceparent.slice(3)}-more`,
    "nonsense",
    traceparent.replace(TRACE, "0".repeat(32)),
  ]) {
    await api.resolve("worker", { name: "db" }, { headers: { traceparent: sent, "x-forwarded-for": "192.0.2.7" } });
  }
  const records = await api.records();
  expect(records.map((record) => record.traceparent)).toEqual([
    traceparent,
    `01-${traceparent.slice(3)}`,
    undefined,
    undefined,
  ]);
  expect(records.map((record) => record.client_address)).toEqual(Array(4).fill("127.0.0.1"));
});

test("behind a proxy, the address is the one that the proxy appended", async () => {
  const api = await serve({ clients, behind_proxy: true });
  for (const forwarded of ["198.51.100.1, 192.0.2.7", "<script>"]) {
    expect(
      (await api.resolve("worker", { name: "other" }, { headers: { "x-forwarded-for": forwarded } })).body,
    ).toMatchObject({ code: "entry_not_found" });
  }
  expect(await api.records()).toMatchObject([
    { outcome: "failed", client_address: "192.0.2.7" },
    { client_address: "127.0.0.1" },
  ]);
});

test("a host that has set up OpenTelemetry gets spans in the caller's trace, with no secret or name", async () => {
  const exporter = new InMemorySpanExporter();
  new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
  const api = await serve({ clients, ...(await dbInVault()) }, { stored: {} });
  await api.resolve("worker", { name: "db" }, { headers: { traceparent } });

  await expect
    .poll(() => exporter.getFinishedSpans().map(({ name }) => name))
    .toEqual(["provider read", "POST /v1/resolve"]);
  const [read, request] = exporter.getFinishedSpans();
  expect(request.parentSpanContext).toMatchObject({ traceId: TRACE, spanId: "00f067aa0ba902b7" });
  expect(read.parentSpanContext?.spanId).toBe(request.spanContext().spanId);
  expect(request.attributes["http.response.status_code"]).toBe(200);
  expect(request.events).toMatchObject([{ name: "resolve", attributes: { "keyward.outcome": "allowed" } }]);
  const told = JSON.stringify([read, request].map(({ attributes, events }) => [attributes, events]));
  expect(told).not.toMatch(new RegExp(`${PASSWORD}|worker|db`));
});
