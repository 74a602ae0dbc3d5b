import { mkdir, realpath } from "node:fs/promises";
import { join, resolve } from "node:path";
import type { Environment } from "../../core/settings.js";
import { DEFAULT_PATH, type Isolation, bubblewrapArguments, detectIsolation } from "./bubblewrap.js";
import { startChild } from "./child.js";
import { ambientLogins } from "./logins.js";
import { SYSTEM_PATHS, type MountPlan, checkExposed, isWithin, realPath, withTargets } from "./mounts.js";
import type { SandboxSettings } from "./settings.js";
import type { SandboxProcess, HostAccess, Sandbox } from "./types.js";

/** What all of a process's sandboxes have in common. */
export interface SandboxSupport extends Isolation, Pick<MountPlan, "hidden" | "logins"> {}

export interface SandboxOptions {
  readonly settings: SandboxSettings;
  readonly env: Environment;
  readonly support: SandboxSupport;
  readonly host: HostAccess;
  /** The execution's directory, which no child sees whole. */
  readonly root: string;
}

const INHERITED = ["LANG", "LC_ALL", "TZ"];

/** Links are followed before any step has run, since a step could remove one to uncover what it led to. */
export async function detectSandboxSupport(
  mode: SandboxSettings["sandbox"],
  env: Environment,
  hidden: readonly string[],
): Promise<SandboxSupport> {
  return {
    ...(await detectIsolation(mode, env)),
    hidden: withTargets(hidden),
    logins: withTargets(ambientLogins(env)),
  };
}

/** Each launch gets its own process namespace over the same files, so one step's processes are hidden from the next. */
export async function openSandbox(options: SandboxOptions): Promise<Sandbox & { close(): Promise<unknown> }> {
  const { host } = options;
  const { bubblewrap, hidden } = options.support;
  const workDirectory = await privateDirectory(join(options.root, "work"));
  const temporary = await privateDirectory(join(options.root, "tmp"));
  const plan = mountPlan(options, { [workDirectory]: workDirectory, "/tmp": temporary });
  const currentDirectory = offeredDirectory(host.directory, hidden) ?? workDirectory;
  const env = { ...baseEnvironment(options), HOME: workDirectory, TMPDIR: bubblewrap ? "/tmp" : temporary };
  const running = new Set<SandboxProcess>();
  let closed = false;

  return {
    workDirectory,
    currentDirectory,
    scriptDirectories: [currentDirectory, ...(host.playbookDirectory ? [realPath(host.playbookDirectory)] : [])],
    env,
    launch(command, readable = []) {
      const widened = { ...plan, readable: [...plan.readable, ...readable] };
      const prefix = bubblewrap ? [bubblewrap, ...bubblewrapArguments(widened, currentDirectory)] : [];
      const child = startChild([...prefix, ...command], currentDirectory, env);
      running.add(child);
      void child.ended.then(() => running.delete(child));
      if (closed) child.kill();
      return child;
    },
    close() {
      closed = true;
      for (const child of running) child.kill();
      return Promise.all([...running].map((child) => child.ended));
    },
  };
}

function mountPlan({ settings, support, host }: SandboxOptions, own: MountPlan["own"]): MountPlan {
  const { hidden } = support;
  const exposed = (host.expose ?? []).map((path) => resolve(host.directory ?? "", path));
  for (const path of exposed) checkExposed(path, hidden);
  const asked = [...exposed, ...settings.sandbox_paths].map(realPath);
  const logins = support.logins.filter((login) => !asked.some((path) => isWithin(path, realPath(login))));
  const directory = offeredDirectory(host.directory, hidden);
  const scripts = offeredDirectory(host.playbookDirectory, hidden);
  const writable = [...(directory ? [directory] : []), ...withTargets(exposed)];
  return {
    readable: [...SYSTEM_PATHS, ...settings.sandbox_paths, ...(scripts ? [scripts] : [])],
    writable,
    hidden,
    logins,
    hideDirectories: host.directory === undefined,
    own,
  };
}

/** A container often starts in `/`, which is not meant as an offer of the whole machine. */
function offeredDirectory(directory: string | undefined, hidden: readonly string[]): string | undefined {
  if (directory === undefined) return undefined;
  const path = realPath(directory);
  return path === "/" || hidden.some((place) => isWithin(path, realPath(place))) ? undefined : path;
}

function baseEnvironment({ settings, env, host }: SandboxOptions): Record<string, string> {
  const passed = [...INHERITED, ...settings.env, ...(host.passEnv ?? [])].flatMap((name) =>
    env[name] === undefined ? [] : [[name, env[name]] as const],
  );
  return { PATH: env.PATH ?? DEFAULT_PATH, LANG: "C.UTF-8", ...Object.fromEntries(passed) };
}

async function privateDirectory(path: string): Promise<string> {
  await mkdir(path, { recursive: true, mode: 0o700 });
  return realpath(path);
}
