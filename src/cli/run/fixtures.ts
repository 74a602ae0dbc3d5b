import * as z from "zod";
import type { JsonObject } from "../../core/json.js";
import { isLoopback } from "../../core/loopback.js";
import { ProblemsError } from "../../core/problems.js";
import { checkShape } from "../../core/shape.js";
import { parseYaml } from "../../core/yaml.js";
import type { Fixtures } from "../../engine/task/call-types.js";
import { readText } from "../files.js";

const origin = z.string().refine(isOrigin, {
  error: "must be an origin",
  params: { hint: "Write a scheme, a host and perhaps a port, with no path: https://api.example.com." },
});

const loopbackOrigin = origin.refine((text) => !isOrigin(text) || isLoopback(new URL(text).hostname), {
  error: "must be on loopback",
  params: { hint: "Start the stand-in on this machine, and write its origin: http://127.0.0.1:8080." },
});

const fixturesSchema = z.strictObject({
  entries: z.record(z.string(), z.unknown()).default({}),
  origins: z.record(origin, loopbackOrigin).default({}),
});

/** The file is YAML or JSON. */
export async function readFixtures(file: string): Promise<Fixtures> {
  const source = parseYaml(await readText(file), file);
  if (source.problems.length > 0) throw new ProblemsError("invalid_request", source.problems);
  const checked = checkShape(fixturesSchema, source.value ?? {});
  if (checked.findings) {
    throw new ProblemsError(
      "invalid_request",
      checked.findings.map((finding) => source.place(finding)),
    );
  }
  return { entries: checked.value.entries as JsonObject, origins: checked.value.origins };
}

function isOrigin(text: string): boolean {
  const url = URL.parse(text);
  return url !== null && url.host !== "" && /^\/?$/.test(url.pathname + url.search + url.hash + url.username);
}
