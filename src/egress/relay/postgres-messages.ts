import type { Socket } from "node:net";
import { RelayError } from "../placeholders.js";
import { readBytes } from "./sockets.js";

export const SSL_REQUEST = 80877103;
export const GSS_REQUEST = 80877104;
export const CANCEL_REQUEST = 80877102;

/** PostgreSQL itself takes less than this before a login. */
const MAX_MESSAGE_BYTES = 65_536;

export interface PostgresMessage {
  readonly type: string;
  readonly body: Buffer;
}

/** Whether these first bytes of a connection are a startup message or a request for encryption. */
export function opensPostgres(bytes: Buffer): boolean {
  if (bytes.length < 8 || bytes.readUInt32BE(0) > MAX_MESSAGE_BYTES) return false;
  return isStartup(bytes.subarray(4)) || [SSL_REQUEST, GSS_REQUEST, CANCEL_REQUEST].includes(bytes.readUInt32BE(4));
}

export function isStartup(body: Buffer): boolean {
  return body.readUInt16BE(0) === 3;
}

/** A client's first messages have no type. */
export async function readUntyped(socket: Socket): Promise<Buffer> {
  const length = (await readBytes(socket, 4)).readUInt32BE();
  if (length < 4 || length > MAX_MESSAGE_BYTES)
    throw new RelayError("The login does not follow PostgreSQL's protocol.");
  return readBytes(socket, length - 4);
}

export async function readMessage(socket: Socket): Promise<PostgresMessage> {
  return { type: (await readBytes(socket, 1)).toString("latin1"), body: await readUntyped(socket) };
}

/** A number is written in four bytes. `type` is empty for a message that has none. */
export function message(type: string, ...fields: readonly (Buffer | string | number)[]): Buffer {
  const bytes = (field: Buffer | string | number): Buffer => {
    if (typeof field !== "number") return Buffer.from(field);
    const word = Buffer.alloc(4);
    word.writeUInt32BE(field);
    return word;
  };
  const body = Buffer.concat(fields.map(bytes));
  return Buffer.concat([bytes(type), bytes(body.length + 4), body]);
}

/** `08004` is "the server rejected the connection". */
export function fatalError(text: string): Buffer {
  return message("E", `SFATAL\0VFATAL\0C08004\0M${text}\0\0`);
}
