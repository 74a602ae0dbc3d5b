import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";
import { promisify } from "node:util";
import { KeywardError } from "../../core/errors.js";
import type { Environment } from "../../core/settings.js";
import type { Shortfall } from "./fallback.js";
import { SYSTEM_PATHS, type MountPlan, mountArguments } from "./mounts.js";
import type { SandboxSettings } from "./settings.js";

export const DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin";

const PROBE_TIMEOUT_MS = 30_000;

/**
 * Root keeps its capabilities in a sandbox unless they are dropped, and could then unmount what hides keyward's files.
 * The network that is shared is the one that bubblewrap starts in: the execution's private one.
 */
const ISOLATION = ["--unshare-all", "--share-net", "--cap-drop", "ALL", "--die-with-parent"];

/** Tries bubblewrap out, since it can be installed and still be refused namespaces. */
export async function findBubblewrap(mode: SandboxSettings["sandbox"], env: Environment): Promise<string | Shortfall> {
  if (mode === "off") return unavailable(mode, "`engine.sandbox` is `off`", "Remove that setting to use the sandbox.");
  if (process.platform !== "linux") {
    return unavailable(mode, "it needs Linux", "Run the playbook on Linux.");
  }
  const bubblewrap = findOnPath("bwrap", env.PATH);
  if (!bubblewrap) return unavailable(mode, "bubblewrap is not installed", "Install the package `bubblewrap`.");
  const plan = { readable: SYSTEM_PATHS, writable: [], hidden: [], logins: [], hideDirectories: false, own: {} };
  try {
    const trial = [...bubblewrapArguments(plan, "/"), "/bin/sh", "-c", ":"];
    await promisify(execFile)(bubblewrap, trial, { env: {}, timeout: PROBE_TIMEOUT_MS });
    return bubblewrap;
  } catch (error) {
    const said = (error as { stderr?: string }).stderr?.trim().split("\n")[0] ?? "";
    return unavailable(mode, `bubblewrap cannot start (${said})`, "Allow it user namespaces; see docs/sandbox.md.");
  }
}

/** All that goes between `bwrap` and the command. */
export function bubblewrapArguments(plan: MountPlan, directory: string, more: readonly string[] = []): string[] {
  return [
    ...ISOLATION,
    "--dev",
    "/dev",
    ...mountArguments(plan),
    ...more,
    "--proc",
    "/proc",
    "--chdir",
    directory,
    "--",
  ];
}

export function findOnPath(name: string, path: string = DEFAULT_PATH): string | undefined {
  return path
    .split(delimiter)
    .map((directory) => join(directory, name))
    .find((file) => isAbsolute(file) && existsSync(file));
}

function unavailable(mode: SandboxSettings["sandbox"], reason: string, hint: string): Shortfall {
  if (mode === "required") {
    throw new KeywardError("invalid_config", `\`engine.sandbox\` is \`required\`, but ${reason}.`, hint);
  }
  return { part: "sandbox", reason, hint, isChosen: mode === "off" };
}
