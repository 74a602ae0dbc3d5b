import { readFileSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { parse } from "yaml";
import { freePort } from "../../scripts/free-port.mjs";
import { KeywardError } from "../../src/core/errors.js";
import { admin, client, serve } from "../api/support.js";

const { rules } = parse(readFileSync("examples/prometheus-alerts.yaml", "utf8")).groups[0];

test("each example alert selects a series that changes when its trouble comes, with the labels that it names", async () => {
  const api = await serve({
    providers: { vault: { type: "vault", address: `http://127.0.0.1:${await freePort()}`, token: "unused-token" } },
    keychain: [
      { name: "down", provider: "vault", ref: "secret/db" },
      ...["strict", "advisory"].map((residency) => ({
        name: residency,
        value: "canary-1",
        region: "eu-west-1",
        residency,
      })),
    ],
    clients: [admin, client("stranger")],
  });
  for (const name of ["strict", "advisory", "down"]) await api.resolve("admin", { name });
  await api.resolve("stranger");
  vi.spyOn(api.keyward.store.database, "commit").mockRejectedValueOnce(new KeywardError("store_unavailable", "Full."));
  expect((await api.resolve("admin")).status).toBe(503);
  api.noteReload(false);

  const risen = (await api.call("admin", "GET /metrics")).text
    .split("\n")
    .filter((line) => / [1-9]\d*$|_successful 0$/.test(line));
  // Prometheus itself supplies `up` and `instance`.
  for (const { alert, expr, annotations } of rules.filter(({ expr }: any) => !expr.startsWith("up{"))) {
    const [, metric, matchers = ""] = /(keyward_\w+)(?:\{(.*?)\})?/.exec(expr)!;
    const grouped = /by \((.*?)\)/.exec(expr)?.[1].split(", ") ?? [];
    const shown = [...JSON.stringify(annotations).matchAll(/\$labels\.(\w+)/g)].map(([, label]) => label);
    const labels = [...grouped, ...shown].filter((label) => label !== "instance").map((label) => `${label}="`);
    const series = risen.filter((line) => line.split(/[{ ]/)[0] === metric);
    const parts = [...matchers.split(","), ...labels];
    expect(
      series.filter((line) => parts.every((part) => line.includes(part))),
      alert,
    ).not.toEqual([]);
  }
});
