import { TextDecoder } from "node:util";
import { orUndefined } from "../../core/errors.js";

const BYTE_ORDER_MARKS = Object.entries({ efbbbf: "utf-8", fffe: "utf-16le", feff: "utf-16be" });

/** The charset that a `Content-Type` names, as browsers call it. UTF-8 if it names none that is known. */
export function charsetIn(contentType: string | undefined): string {
  const label = /charset\s*=\s*["']?([\w.:-]+)/i.exec(contentType ?? "")?.[1];
  return orUndefined(() => new TextDecoder(label).encoding) ?? "utf-8";
}

/** A decoder that throws on bytes outside the charset. As in a browser, a byte order mark outranks `charset`. */
export function decoderFor(start: Buffer, charset: string): TextDecoder {
  const [, marked] = BYTE_ORDER_MARKS.find(([mark]) => start.toString("hex", 0, 3).startsWith(mark)) ?? [];
  return new TextDecoder(marked ?? charset, { fatal: true });
}

/** Undefined if the bytes are not text in that charset. */
export function decodeText(bytes: Buffer, charset: string = "utf-8"): string | undefined {
  const decoder = decoderFor(bytes, charset);
  // Unless it is streaming, Node 20 reads windows-1252 as ISO 8859-1, which has no euro sign.
  return orUndefined(() => decoder.decode(bytes, { stream: decoder.encoding !== "utf-8" }) + decoder.decode());
}

/** Undefined if the text has a character that takes more than one byte in that charset, or that it lacks. */
export function encodeText(text: string, charset: string): Buffer | undefined {
  const table = new Map(Array.from({ length: 256 }, (_, byte) => [decodeText(Buffer.of(byte), charset), byte]));
  const bytes = Buffer.alloc(text.length);
  for (let at = 0; at < text.length; at++) {
    const byte = table.get(text[at]);
    if (byte === undefined) return undefined;
    bytes[at] = byte;
  }
  return bytes;
}
