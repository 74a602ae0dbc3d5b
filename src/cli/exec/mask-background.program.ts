// Masks what the background jobs of a finished `keyward exec` write, from descriptor 3 to standard output.
import { closeSync } from "node:fs";
import { Socket } from "node:net";
import { json } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { Masker } from "../../core/mask/masker.js";
import { Secret } from "../../core/secret.js";

/** Arrives on standard input. Bytes are in base64. */
export interface Handover {
  readonly secrets: readonly (readonly [bytes: string, structured: boolean])[];
  /** The last output that keyward read, which may end in the first half of a secret. */
  readonly recent: string;
}

const { secrets, recent } = (await json(process.stdin)) as Handover;
const mask = new Masker(
  secrets.map(([bytes, structured]) => new Secret(Buffer.from(bytes, "base64"), structured)),
).stream();
// keyward has shown what this returns.
mask.write(Buffer.from(recent, "base64"));

async function* masked(chunks: AsyncIterable<Buffer>): AsyncIterable<Buffer> {
  for await (const chunk of chunks) yield mask.write(chunk);
  yield mask.end();
}

// At exit Node restores the settings of a terminal that it has open, and by then another program is using it.
process.on("exit", () => closeSync(1));
await pipeline(new Socket({ fd: 3, readable: true, writable: false }), masked, process.stdout, { end: false });
