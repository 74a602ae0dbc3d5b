import { createCipheriv, createDecipheriv, randomBytes } from "node:crypto";
import { KeywardError } from "../../core/errors.js";
import type { DataKey } from "../data-key.js";

export const KEY_BYTES = 32;
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

/** A call for random bytes costs about the same for one nonce as for this many. */
const NONCES_PER_DRAW = 128;

let unusedNonces = Buffer.alloc(0);

function newNonce(): Buffer {
  if (unusedNonces.length === 0) unusedNonces = randomBytes(NONCES_PER_DRAW * NONCE_BYTES);
  const nonce = unusedNonces.subarray(0, NONCE_BYTES);
  unusedNonces = unusedNonces.subarray(NONCE_BYTES);
  return nonce;
}

/** AES-256-GCM as nonce, ciphertext and tag, with the row's name as associated data. */
export function cipherFor(key: Buffer): DataKey {
  return {
    encrypt(plaintext, row) {
      const nonce = newNonce();
      const cipher = createCipheriv("aes-256-gcm", key, nonce).setAAD(Buffer.from(row));
      return Buffer.concat([nonce, cipher.update(plaintext), cipher.final(), cipher.getAuthTag()]);
    },
    decrypt(ciphertext, row) {
      try {
        const nonce = ciphertext.subarray(0, NONCE_BYTES);
        const decipher = createDecipheriv("aes-256-gcm", key, nonce, { authTagLength: TAG_BYTES });
        decipher.setAAD(Buffer.from(row)).setAuthTag(ciphertext.subarray(-TAG_BYTES));
        const plaintext = decipher.update(ciphertext.subarray(NONCE_BYTES, -TAG_BYTES));
        decipher.final();
        return plaintext;
      } catch {
        throw new KeywardError(
          "decryption_failed",
          `The stored value of ${row} was altered, or copied from another row.`,
          "Restore the store from a backup, or store the value again.",
        );
      }
    },
  };
}
