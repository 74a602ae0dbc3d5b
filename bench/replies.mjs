// A server's memory while a parallel loop fetches large replies. Four times the replies must not take much more.
import { once } from "node:events";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { TOKEN, playbookOf, serve } from "./support/command.mjs";
import { report } from "./support/figures.mjs";

const body = Buffer.alloc(30_000_000, "x");
const origin = createServer((_, reply) => reply.end(body)).listen(0, "127.0.0.1");
await once(origin, "listening");

async function peakFor(replies) {
  const keyward = await serve({ clients: [{ name: "author", token: TOKEN, roles: ["execute"] }] });
  try {
    const loop = { in: `{{ ${replies} }}`, iterator: "n", spec: { mode: "parallel", max_in_flight: replies } };
    const tool = { kind: "http", url: `http://127.0.0.1:${origin.address().port}/` };
    const { path } = await keyward.request("/api/catalog/register", {
      content: playbookOf([{ step: "start", loop, tool }]),
    });
    const { execution_id } = await keyward.request("/api/execute", { path });
    let [status, peak] = ["RUNNING", 0];
    while (status === "RUNNING") {
      await sleep(50);
      peak = Math.max(peak, keyward.megabytes());
      ({ status } = await keyward.request(`/api/executions/${execution_id}/status`));
    }
    if (status !== "COMPLETED") throw new Error(`The loop of ${replies} ended as ${status}.`);
    return peak;
  } finally {
    await keyward.stop();
  }
}

try {
  const [few, many] = [await peakFor(16), await peakFor(64)];
  const peaks = `${many.toFixed(0)} MB against ${few.toFixed(0)}`;
  report("Peak memory for 64 replies of 30 MB at once, in that for 16", many / few, { atMost: 1.5 }, peaks);
} finally {
  origin.close().closeAllConnections();
}
