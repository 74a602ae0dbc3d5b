import * as z from "zod";
import { KeywardError } from "../../core/errors.js";
import { parseUntrusted } from "../chain.js";
import { isPublicKey } from "../identity.js";
import { readLines } from "../lines.js";

export const rosterLine = z.object({ writer: z.string().min(1), public_key: z.string().refine(isPublicKey) });

export type RosterEntry = z.infer<typeof rosterLine>;

/** The lines that `keyward audit key` prints, from any number of stores. `#` starts a comment. */
export async function readRoster(file: string): Promise<RosterEntry[]> {
  const roster: RosterEntry[] = [];
  const hint = "Append the output of `keyward audit key` from each store.";
  let line = 0;
  for await (const lines of readLines(file)) {
    for (const text of lines) {
      line++;
      if (/^\s*(#|$)/.test(text)) continue;
      const { data } = rosterLine.safeParse(parseUntrusted(text));
      if (!data)
        throw new KeywardError("invalid_request", `${file}:${line} is not a writer with its public key.`, hint);
      roster.push(data);
    }
  }
  if (roster.length === 0) throw new KeywardError("invalid_request", `${file} names no writer.`, hint);
  return roster;
}
