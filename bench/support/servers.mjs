import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const here = (path) => fileURLToPath(new URL(path, import.meta.url));

/** The tests' own way of starting Temporal and PostgreSQL. */
export async function importServers() {
  const contents = 'export * from "./postgres.ts"; export * from "./temporal.ts";';
  const outfile = here("../../.cache/bench-servers.mjs");
  const stdin = { contents, resolveDir: here("../../test/support") };
  await build({ stdin, outfile, bundle: true, format: "esm", platform: "node", packages: "external" });
  return import(outfile);
}
