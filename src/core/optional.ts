import { createRequire } from "node:module";
import { KeywardError, orUndefined } from "./errors.js";

/** The error to give when one of these optional peer packages is not installed. Loads none of them. A name may end in `@version`. */
export function missingPackages(purpose: string, packages: readonly string[]): KeywardError | undefined {
  const missing = packages.filter((name) => !isInstalled(name));
  if (missing.length === 0) return undefined;
  return new KeywardError(
    "missing_dependency",
    `${purpose} needs ${missing.join(", ")}, which is not installed.`,
    `Run \`npm install ${missing.join(" ")}\` where keyward is installed.`,
  );
}

function isInstalled(name: string): boolean {
  return orUndefined(() => createRequire(import.meta.url).resolve(name.replace(/(?<=.)@.*/, ""))) !== undefined;
}
