import { promises as dns } from "node:dns";
import { request } from "undici";
import { expect, onTestFinished, test, vi } from "vitest";
import { Network } from "../../src/core/network/index.js";
import { createNetworkGuard } from "../../src/egress/guard.js";
import { startHttp } from "../support/http.js";
import { forwardProxy } from "../support/proxies.js";
import { scratch } from "../support/scratch.js";
import { makeChain } from "../support/tls.js";

test("a tool's HTTPS goes through the machine's proxy, after the name's addresses are judged", async () => {
  const { intermediate, leaf } = makeChain();
  await using server = await startHttp(() => "reached", leaf);
  const proxy = await forwardProxy(server.port);
  const addresses: Record<string, string[]> = { open: ["127.0.0.2"], mixed: ["127.0.0.2", "127.0.0.3"] };
  const lookup = vi.spyOn(dns, "lookup").mockImplementation(async (host) => {
    const found = addresses[host.split(".")[0]];
    if (!found) throw Object.assign(new Error(host), { code: "ENOTFOUND" });
    return found.map((address) => ({ address, family: 4 })) as any;
  });
  onTestFinished(() => lookup.mockRestore());
  const network = new Network({ HTTPS_PROXY: proxy.address, SSL_CERT_DIR: scratch({ ca: intermediate }) });
  async function get(name: string, deny: string[]) {
    const dispatcher = await createNetworkGuard({ allow: [], deny }, network).dispatcher();
    return request(`https://${name}.keyward.test`, { dispatcher })
      .then(
        ({ body }) => body.json(),
        ({ code }) => code,
      )
      .finally(() => dispatcher.close());
  }

  expect([await get("open", ["127.0.0.3"]), await get("outside", [])]).toEqual(["reached", "reached"]);
  expect([await get("mixed", ["127.0.0.3"]), await get("outside", ["127.0.0.3"])]).toEqual([
    "destination_forbidden",
    "ENOTFOUND",
  ]);
  expect(proxy.asked).toEqual(["CONNECT open.keyward.test:443", "CONNECT outside.keyward.test:443"]);
});
