import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Client, Connection } from "@temporalio/client";
import { freePort } from "../../scripts/free-port.mjs";
import { startService } from "./service.js";

/** A real Temporal on loopback. Only a `durable` one, whose database is a file, survives `restart`. */
export async function startTemporal({ durable = false, workflowTaskTimeout = "10s" } = {}) {
  const directory = mkdtempSync(join(tmpdir(), "keyward-temporal-"));
  const port = await freePort();
  const address = `127.0.0.1:${port}`;
  const connection = Connection.lazy({
    address,
    channelArgs: {
      "grpc.max_receive_message_length": 2 ** 25,
      "grpc.initial_reconnect_backoff_ms": 100,
      "grpc.max_reconnect_backoff_ms": 100,
    },
  });
  const client = new Client({ connection });
  const args = ["server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", `${port}`, "--log-level", "error"];
  args.push("--dynamic-config-value", `history.defaultWorkflowTaskTimeout="${workflowTaskTimeout}"`);
  if (durable) args.push("--db-filename", join(directory, "temporal.db"));
  const request = { namespace: "default", taskQueue: { name: "ready" } };
  const ready = () => client.workflowService.describeTaskQueue(request).then(Boolean);
  const start = () => startService("temporal", args, { ready, env: { HOME: directory } });
  let service = await start();
  return {
    address,
    client,
    /** The events of each history that an execution has had, oldest first, as Temporal stores them. */
    async histories(executionId: string) {
      const found = [];
      for (let runId: string | undefined; ;) {
        const events = (await client.workflow.getHandle(`keyward-${executionId}`, runId).fetchHistory()).events!;
        found.unshift(events);
        runId = events[0]!.workflowExecutionStartedEventAttributes!.continuedExecutionRunId!;
        if (!runId) return found;
      }
    },
    /** Kills the server, and starts it again after `meanwhile`. */
    async restart(meanwhile?: () => Promise<unknown>) {
      await service.stop();
      try {
        await meanwhile?.();
      } finally {
        service = await start();
      }
    },
    async stop() {
      await connection.close();
      await service.stop();
      rmSync(directory, { recursive: true, force: true });
    },
  };
}

/** Every string and run of bytes in a value. */
export function bytesIn(value: unknown): Buffer {
  if (typeof value === "string" || value instanceof Uint8Array) return Buffer.from(value as string);
  return Buffer.concat(Object.values(value && typeof value === "object" ? value : {}).map(bytesIn));
}

export function payloadsIn(value: any): any[] {
  if (typeof value !== "object" || value === null || value instanceof Uint8Array) return [];
  return value.metadata?.encoding ? [value] : Object.values(value).flatMap(payloadsIn);
}
