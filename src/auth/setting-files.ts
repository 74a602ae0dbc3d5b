import { readFileSync } from "node:fs";
import { KeywardError, systemCause } from "../core/errors.js";

/** The text of a file that `setting` names, without a byte order mark. */
export function readSettingFile(file: string, setting: string): string {
  try {
    return new TextDecoder().decode(readFileSync(file));
  } catch (error) {
    throw new KeywardError(
      "invalid_config",
      `\`${setting}\` names ${file}, which cannot be read (${systemCause(error)}).`,
      "Check its path and owner.",
    );
  }
}
