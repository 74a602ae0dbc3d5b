import { createHmac, randomBytes } from "node:crypto";
import { existsSync, readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { KeywardError, systemCause } from "../../core/errors.js";
import { Secret } from "../../core/secret.js";
import type { DataKey } from "../data-key.js";
import { createPrivateFile, makePrivateDirectory } from "../files.js";
import { KEY_BYTES, cipherFor } from "./cipher.js";

/** A secret setting, or a function that asks a provider. It yields 32 bytes in base64. */
export interface MasterKeySource {
  read(): Secret | Promise<Secret>;
}

export interface MasterKey extends DataKey {
  /** Names the key in the store and reveals nothing of it. */
  readonly fingerprint: string;
}

export function parseMasterKey(secret: Secret, place: string): MasterKey {
  const text = secret.reveal().toString().trim();
  if (!/^[\w+/-]{43}=?$/.test(text)) {
    throw new KeywardError(
      "invalid_config",
      `${place} is not ${KEY_BYTES} bytes in base64.`,
      `Make a key with \`openssl rand -base64 ${KEY_BYTES}\`.`,
    );
  }
  const bytes = Buffer.from(text, "base64");
  const fingerprint = createHmac("sha256", bytes).update("keyward master key").digest("hex").slice(0, 16);
  return { ...cipherFor(bytes), fingerprint };
}

/** Each version has a file of its own, which is never changed or deleted: old backups need it. */
export function generateMasterKey(directory: string, version: number): MasterKey {
  const file = join(directory, version === 1 ? "master.key" : `master-${version}.key`);
  makePrivateDirectory(directory);
  createPrivateFile(file, `${randomBytes(KEY_BYTES).toString("base64")}\n`);
  return readKeyFile(file);
}

export function generatedMasterKeys(directory: string): MasterKey[] {
  const names = existsSync(directory) ? readdirSync(directory) : [];
  return names.filter((name) => /^master(-\d+)?\.key$/.test(name)).map((name) => readKeyFile(join(directory, name)));
}

function readKeyFile(file: string): MasterKey {
  let content: Buffer;
  try {
    content = readFileSync(file);
  } catch (error) {
    const message = `The master key ${file} cannot be read (${systemCause(error)}).`;
    throw new KeywardError("decryption_failed", message, "Run keyward as the user who owns the data directory.");
  }
  return parseMasterKey(new Secret(content), file);
}
