import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";
import { promisify } from "node:util";
import { KeywardError } from "../../core/errors.js";
import type { Environment } from "../../core/settings.js";
import { SYSTEM_PATHS, type MountPlan, mountArguments } from "./mounts.js";
import type { SandboxSettings } from "./settings.js";
import type { SandboxStatus } from "./types.js";

export const DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin";

const PROBE_TIMEOUT_MS = 30_000;
const LOST =
  "Python, shell and DuckDB steps run as keyward's own user: they can read its configuration, keys and " +
  "environment, your cloud logins and other executions' secrets.";

/** Root keeps its capabilities in a sandbox unless they are dropped, and could then unmount what hides keyward's files. */
const ISOLATION = ["--unshare-all", "--share-net", "--cap-drop", "ALL", "--die-with-parent"];

export type Isolation = { readonly status: SandboxStatus; readonly bubblewrap?: string };

/** Tries bubblewrap out, since it can be installed and still be refused namespaces. */
export async function detectIsolation(mode: SandboxSettings["sandbox"], env: Environment): Promise<Isolation> {
  if (mode === "off") return unavailable(mode, "`engine.sandbox` is `off`", "Remove that setting to use the sandbox.");
  if (process.platform !== "linux") {
    return unavailable(mode, "it needs Linux", "Run only playbooks that you trust here.");
  }
  const bubblewrap = findOnPath("bwrap", env.PATH);
  if (!bubblewrap) return unavailable(mode, "bubblewrap is not installed", "Install the package `bubblewrap`.");
  const plan = { readable: SYSTEM_PATHS, writable: [], hidden: [], logins: [], hideDirectories: false, own: {} };
  try {
    const trial = [...bubblewrapArguments(plan, "/"), "/bin/sh", "-c", ":"];
    await promisify(execFile)(bubblewrap, trial, { env: {}, timeout: PROBE_TIMEOUT_MS });
    return { status: { active: true }, bubblewrap };
  } catch (error) {
    const said = (error as { stderr?: string }).stderr?.trim().split("\n")[0] ?? "";
    return unavailable(mode, `bubblewrap cannot start (${said})`, "Allow it user namespaces; see docs/sandbox.md.");
  }
}

/** All that goes between `bwrap` and the command. */
export function bubblewrapArguments(plan: MountPlan, directory: string): string[] {
  return [...ISOLATION, "--dev", "/dev", ...mountArguments(plan), "--proc", "/proc", "--chdir", directory, "--"];
}

export function findOnPath(name: string, path: string = DEFAULT_PATH): string | undefined {
  return path
    .split(delimiter)
    .map((directory) => join(directory, name))
    .find((file) => isAbsolute(file) && existsSync(file));
}

function unavailable(mode: SandboxSettings["sandbox"], reason: string, hint: string): Isolation {
  if (mode === "required") {
    throw new KeywardError("invalid_config", `\`engine.sandbox\` is \`required\`, but ${reason}.`, hint);
  }
  return { status: { active: false, message: `There is no sandbox: ${reason}. ${LOST}`, hint } };
}
