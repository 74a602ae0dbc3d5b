import * as z from "zod";
import type { JsonObject } from "../../core/json.js";
import { isLoopback } from "../../core/loopback.js";

const origin = z.string().refine(isOrigin, {
  error: "must be an origin",
  params: { hint: "Write a scheme, a host and perhaps a port, with no path: https://api.example.com." },
});

const loopbackOrigin = origin.refine((text) => !isOrigin(text) || isLoopback(new URL(text).hostname), {
  error: "must be on loopback",
  params: { hint: "Start the stand-in on this machine, and write its origin: http://127.0.0.1:8080." },
});

/** Fixtures as users write them. */
export const fixturesSchema = z.strictObject({
  entries: (z.record(z.string(), z.unknown()) as z.ZodType<JsonObject>).default({}),
  origins: z.record(origin, loopbackOrigin).default({}),
});

function isOrigin(text: string): boolean {
  const url = URL.parse(text);
  return url !== null && url.host !== "" && /^\/?$/.test(url.pathname + url.search + url.hash + url.username);
}
