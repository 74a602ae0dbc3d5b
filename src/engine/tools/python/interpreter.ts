import { execFile } from "node:child_process";
import { dirname, isAbsolute } from "node:path";
import { promisify } from "node:util";
import type { Environment } from "../../../core/settings.js";
import { realPath } from "../../sandbox/mounts.js";
import { toolError } from "../errors.js";

export interface PythonInterpreter {
  /** The interpreter itself, and not a shim that looks for it anew at every start. */
  readonly executable: string;
  /** Packages installed with `pip install --user`, which a child's own home directory does not have. */
  readonly userPackages: string;
  /** All that it needs to read. */
  readonly paths: readonly string[];
}

const TIMEOUT_MS = 60_000;
const DESCRIBE = `import site, sys
assert sys.version_info >= (3, 8)
user = site.USER_SITE if site.USER_SITE in sys.path else ""
print(sys.executable, user, sys.prefix, sys.base_prefix, *sys.path, sep="\\0", end="")`;

export async function findInterpreter(command: string, env: Environment): Promise<PythonInterpreter> {
  const { stdout } = await promisify(execFile)(command, ["-E", "-c", DESCRIBE], { env, timeout: TIMEOUT_MS }).catch(
    () => {
      throw toolError(
        "schema",
        "UNAVAILABLE",
        `\`${command}\` did not start as Python 3.8 or later.`,
        "Install Python, or name an interpreter in `engine.python`.",
      );
    },
  );
  const [executable = command, userPackages = "", ...places] = stdout.split("\0");
  const paths = [...places, dirname(realPath(executable))].filter((path) => isAbsolute(path) && path !== "/");
  return { executable, userPackages, paths };
}
