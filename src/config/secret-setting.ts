import { isUtf8 } from "node:buffer";
import { readFileSync, statSync } from "node:fs";
import { KeywardError, systemCause } from "../core/errors.js";
import { Secret } from "../core/secret.js";
import type { Environment, SecretSetting } from "../core/settings.js";

export function literalSecret(text: string): SecretSetting {
  const secret = new Secret(text);
  return { read: () => secret };
}

/** Read on use, so that a command which never needs the variable runs without it. */
export function variableSecret(name: string, env: Environment): SecretSetting {
  return {
    variable: name,
    read(): Secret {
      const value = env[name];
      if (value) return new Secret(value);
      throw new KeywardError(
        "invalid_config",
        `The variable ${name}, which the configuration names, is not set.`,
        `Set ${name} in keyward's environment.`,
      );
    },
  };
}

export function fileSecret(file: string): SecretSetting {
  let last: { version: string; secret: Secret } | undefined;
  return {
    file,
    read(): Secret {
      try {
        // The inode changes when Kubernetes swaps a mounted secret, whatever the times say.
        const { ino, size, mtimeNs, ctimeNs } = statSync(file, { bigint: true });
        const version = [ino, size, mtimeNs, ctimeNs].join();
        if (last?.version !== version) last = { version, secret: asSaved(readFileSync(file)) };
      } catch (error) {
        throw unusable(file, `cannot be read (${systemCause(error)})`, "Check its path and owner.");
      }
      if (last.secret.byteLength === 0) throw unusable(file, "is empty", "Write the secret into it.");
      if (last.secret.isText) return last.secret;
      throw unusable(file, "is not UTF-8 text", "Save it as UTF-8. Write a binary key in base64.");
    },
  };
}

/** Editors add a byte order mark and a final newline, and neither is a part of the secret. */
function asSaved(bytes: Buffer): Secret {
  return new Secret(isUtf8(bytes) ? bytes.toString().replace(/^\uFEFF|\r?\n$/g, "") : bytes);
}

function unusable(file: string, problem: string, hint: string): KeywardError {
  return new KeywardError("invalid_config", `The file ${file}, which the configuration names, ${problem}.`, hint);
}
