import * as z from "zod";
import { KeywardError } from "../../core/errors.js";
import { watchEntries } from "../../keychain/watch.js";
import { type Route, route } from "../route.js";
import { JSON_LINES } from "../server/json-lines.js";
import { entryName, jsonObject } from "../shapes.js";

/** A watch is judged only when it opens, so it must not last. */
const MAX_WATCH_MS = 300_000;

export const watchRoute: Route = route({
  method: "POST",
  path: "/v1/watch",
  summary: "Wait until an entry may have changed. Streams {data: {watching}}, then {data: {changed}}, and no value",
  roles: ["resolve"],
  body: z.strictObject({
    names: z.array(entryName).min(1).describe("Each is judged as a sealed read of it would be."),
    workload: jsonObject.nullish().describe("Values for the entries' templates."),
  }),
  reply: JSON_LINES,
  async handle({ caller, body: { names, workload } }, { limits, services, streams }) {
    if (names.length > limits.batch) {
      throw new KeywardError(
        "too_large",
        `The watch names more than ${limits.batch} entries.`,
        "Raise `limits.batch`.",
      );
    }
    const over = new AbortController();
    const end = (): void => over.abort();
    const request = { names, caller, workload: workload ?? undefined, signal: over.signal };
    const { changed } = await watchEntries(services.keychain, request);
    const reply = streams.open(caller, async (send, closed) => {
      const timer = setTimeout(end, MAX_WATCH_MS);
      closed.addEventListener("abort", end);
      try {
        await send({ watching: names });
        await send({ changed: await changed });
      } finally {
        clearTimeout(timer);
        closed.removeEventListener("abort", end);
        end();
      }
    });
    reply.catch(end);
    return reply;
  },
});
