import {
  type KeyObject,
  type KeyPairKeyObjectResult,
  type X25519KeyPairKeyObjectOptions,
  createCipheriv,
  createDecipheriv,
  createPublicKey,
  diffieHellman,
  generateKeyPair,
  generateKeyPairSync,
  hkdfSync,
} from "node:crypto";
import { promisify } from "node:util";
import { KeywardError } from "./errors.js";

const ALGORITHM = "x25519-hkdf-sha256-chacha20-poly1305";
const VERSION = 1;
const CIPHER = "chacha20-poly1305";
const NO_SALT = Buffer.alloc(0);
const INFO = Buffer.from("noetl-sealed-v1");
const ASSOCIATED_DATA = Buffer.from(`${ALGORITHM}|v=${VERSION}`);
const KEY_BYTES = 32;
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

export interface Envelope {
  readonly alg: string;
  readonly v: number;
  readonly eph_pub: string;
  readonly ciphertext: string;
}

export interface KeyPair {
  /** The raw 32 bytes in base64, as requests and envelopes carry them. */
  readonly publicKey: string;
  readonly privateKey: KeyObject;
}

/** Encoding the public half at once is faster than exporting it. Node's types know no such mixed result. */
const PUBLIC_AS_JWK = { publicKeyEncoding: { format: "jwk" } } as X25519KeyPairKeyObjectOptions;

const generateOnThreadPool = promisify(generateKeyPair);

export function newKeyPair(): KeyPair {
  return keyPairOf(generateKeyPairSync("x25519", PUBLIC_AS_JWK));
}

/** For a server, whose event loop would spend a fifth of a sealed resolve on the key. */
export async function newKeyPairInBackground(): Promise<KeyPair> {
  return keyPairOf(await generateOnThreadPool("x25519", PUBLIC_AS_JWK));
}

function keyPairOf({ publicKey, privateKey }: KeyPairKeyObjectResult): KeyPair {
  const { x } = publicKey as unknown as { x: string };
  return { publicKey: Buffer.from(x, "base64url").toString("base64"), privateKey };
}

let probe: KeyObject | undefined;

/** Refuses the low-order points too: anyone could open what is sealed to one. */
export function parseRecipient(base64: string): KeyObject {
  const publicKey = importPublicKey(base64);
  probe ??= newKeyPair().privateKey;
  if (publicKey && sharedSecret(probe, publicKey)) return publicKey;
  throw new KeywardError(
    "invalid_request",
    "The recipient is not a usable X25519 public key.",
    "Generate an X25519 key pair, and send the 32 bytes of its public key in standard base64.",
  );
}

/** The nonce derives from the keys, so an `ephemeral` pair must never seal twice. */
export function seal(plaintext: Buffer, recipient: KeyObject, ephemeral: KeyPair = newKeyPair()): Envelope {
  const { key, nonce } = deriveKey(diffieHellman({ privateKey: ephemeral.privateKey, publicKey: recipient }));
  const cipher = createCipheriv(CIPHER, key, nonce, { authTagLength: TAG_BYTES });
  cipher.setAAD(ASSOCIATED_DATA, { plaintextLength: plaintext.length });
  const ciphertext = Buffer.concat([cipher.update(plaintext), cipher.final(), cipher.getAuthTag()]);
  return { alg: ALGORITHM, v: VERSION, eph_pub: ephemeral.publicKey, ciphertext: ciphertext.toString("base64") };
}

export function open(envelope: Envelope, privateKey: KeyObject): Buffer {
  if (envelope.alg !== ALGORITHM || envelope.v !== VERSION) throw unopenable("has an unknown `alg` or `v`");
  const sender = importPublicKey(envelope.eph_pub);
  const secret = sender && sharedSecret(privateKey, sender);
  if (!secret) throw unopenable("has an unusable `eph_pub`");
  const sealed = decodeBase64(envelope.ciphertext);
  if (!sealed || sealed.length < TAG_BYTES) throw unopenable("has a malformed `ciphertext`");

  const { key, nonce } = deriveKey(secret);
  const decipher = createDecipheriv(CIPHER, key, nonce, { authTagLength: TAG_BYTES });
  decipher.setAAD(ASSOCIATED_DATA, { plaintextLength: sealed.length - TAG_BYTES });
  decipher.setAuthTag(sealed.subarray(-TAG_BYTES));
  try {
    return Buffer.concat([decipher.update(sealed.subarray(0, -TAG_BYTES)), decipher.final()]);
  } catch {
    throw unopenable("was altered, or sealed to another key");
  }
}

export function unopenable(fault: string): KeywardError {
  return new KeywardError("invalid_envelope", `The envelope ${fault}.`);
}

function deriveKey(secret: Buffer): { key: Buffer; nonce: Buffer } {
  const derived = Buffer.from(hkdfSync("sha256", secret, NO_SALT, INFO, KEY_BYTES + NONCE_BYTES));
  return { key: derived.subarray(0, KEY_BYTES), nonce: derived.subarray(KEY_BYTES) };
}

/** Undefined for a low-order point, whose all-zero result OpenSSL refuses. */
function sharedSecret(privateKey: KeyObject, publicKey: KeyObject): Buffer | undefined {
  try {
    return diffieHellman({ privateKey, publicKey });
  } catch {
    return undefined;
  }
}

function importPublicKey(base64: string): KeyObject | undefined {
  const raw = decodeBase64(base64);
  if (raw?.length !== KEY_BYTES) return undefined;
  return createPublicKey({ format: "jwk", key: { kty: "OKP", crv: "X25519", x: raw.toString("base64url") } });
}

/** Node's decoder skips what it does not know, so only text that survives a round trip is base64. */
function decodeBase64(text: unknown): Buffer | undefined {
  const bytes = typeof text === "string" ? Buffer.from(text, "base64") : undefined;
  return bytes?.toString("base64") === text ? bytes : undefined;
}
