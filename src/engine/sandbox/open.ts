import { mkdir, realpath, writeFile } from "node:fs/promises";
import { release } from "node:os";
import { join, resolve } from "node:path";
import type { Environment } from "../../core/settings.js";
import type { NetworkGuard } from "../../egress/guard.js";
import { Relay } from "../../egress/relay/index.js";
import { DEFAULT_PATH, bubblewrapArguments } from "./bubblewrap.js";
import { Cgroup } from "./cgroup.js";
import { startChild } from "./child.js";
import { checkShortfall } from "./fallback.js";
import { LimitWatcher, codeLimits } from "./limits.js";
import { envFilesIn } from "./logins.js";
import { SYSTEM_PATHS, type MountPlan, checkExposed, isWithin, realPath, withTargets } from "./mounts.js";
import { writeNetworkFiles } from "./network-files.js";
import { openPrivateNetwork } from "./private-network.js";
import { socketFilter } from "./seccomp.js";
import type { SandboxSettings } from "./settings.js";
import type { SandboxSupport } from "./support.js";
import type { CodeDirectories, SandboxProcess, HostAccess, Sandbox } from "./types.js";

export interface SandboxOptions {
  readonly settings: SandboxSettings;
  readonly env: Environment;
  readonly support: SandboxSupport;
  readonly guard: NetworkGuard;
  readonly host: HostAccess;
  /** The execution's directory, which no child sees whole. */
  readonly root: string;
  /** Make the certificate authority before any code runs, since a program reads its trust store only once. */
  readonly expectsPlaceholders: boolean;
}

const INHERITED = ["LANG", "LC_ALL", "TZ"];
const FILTER_DESCRIPTOR = 9;

/**
 * Runs before each program, outside its sandbox. Its arguments are the cgroup's file, the most processes and the
 * filter's file, each of which may be empty, and the command. When memory runs out, the kernel ends code before keyward.
 */
const PREPARE = `
{ echo 1000 >/proc/self/oom_score_adj; [ -z "$2" ] || ulimit -u "$2" || ulimit -p "$2"; } 2>/dev/null
[ -z "$1" ] || echo $$ >"$1" || exit
[ -z "$3" ] || exec ${FILTER_DESCRIPTOR}<"$3"
shift 3; exec "$@"`;

/** Each launch gets its own process namespace over the same files, so one step's processes are hidden from the next. */
export async function openSandbox(options: SandboxOptions): Promise<Sandbox & { close(): Promise<unknown> }> {
  const { host, root, support } = options;
  const { bubblewrap, hidden } = support;
  if (support.shortfall) checkShortfall(support.shortfall);
  const [workDirectory, temporary] = await Promise.all([privateDirectory(root, "work"), privateDirectory(root, "tmp")]);
  const plan = mountPlan(options, { [workDirectory]: workDirectory, "/tmp": temporary });
  const currentDirectory = offeredDirectory(host.directory, hidden) ?? workDirectory;
  const passed = baseEnvironment(options);
  const network = support.shortfall ? undefined : await openNetwork(options, passed);
  const env = { ...passed, ...network?.env, HOME: workDirectory, TMPDIR: bubblewrap ? "/tmp" : temporary };

  const limits = codeLimits(options.settings);
  const cgroup = await (support.cgroup === undefined ? undefined : Cgroup.create(support.cgroup, limits))?.catch(
    () => undefined,
  );
  const running = new Set<SandboxProcess>();
  const killAll = (): void => running.forEach((child) => child.kill());
  const pids = (): number[] => [...running].flatMap(({ pid }) => pid ?? []);
  const watcher = new LimitWatcher(limits, { directories: [workDirectory, temporary], cgroup, pids, killAll });
  // It stops a fork bomb between two checks. It is above the limit, so that a check finds the excess and names it.
  const backstop = network && countsProcessesByNamespace() ? String(limits.processes * 2) : "";
  const prepare = ["/bin/sh", "-c", PREPARE, "keyward", cgroup?.membersFile ?? "", backstop, network?.filterFile ?? ""];
  let closed = false;

  return {
    workDirectory,
    scriptDirectories: [currentDirectory, ...(host.playbookDirectory ? [realPath(host.playbookDirectory)] : [])],
    env,
    limits,
    relay: network?.relay,
    watchLimits: () => watcher.watch(),
    launch(command, readable = []) {
      const widened = { ...plan, readable: [...plan.readable, ...readable] };
      const confine = bubblewrap
        ? [bubblewrap, ...bubblewrapArguments(widened, currentDirectory, network?.arguments)]
        : [];
      const wrapped = [...(network?.enter() ?? []), ...prepare, ...confine, ...command];
      const child = startChild(wrapped, currentDirectory, env);
      running.add(child);
      void child.ended.then(() => running.delete(child));
      if (closed) child.kill();
      return child;
    },
    async close() {
      closed = true;
      watcher.close();
      killAll();
      await Promise.all([network?.close(), ...[...running].map((child) => child.ended)]);
      await cgroup?.remove();
    },
  };
}

export async function codeDirectories(
  root: string,
  host: HostAccess,
  support: SandboxSupport,
): Promise<CodeDirectories> {
  const { hidden, logins } = support;
  const work = await privateDirectory(root, "work");
  return {
    work,
    current: offeredDirectory(host.directory, hidden) ?? work,
    hidden: [...hidden, ...logins, ...envFilesOf(host)].map(realPath),
  };
}

interface SandboxNetwork {
  readonly relay: Relay;
  readonly env: Readonly<Record<string, string>>;
  readonly filterFile: string | undefined;
  /** For bubblewrap. */
  readonly arguments: readonly string[];
  enter(): string[];
  close(): Promise<unknown>;
}

async function openNetwork(
  options: SandboxOptions,
  passed: Readonly<Record<string, string>>,
): Promise<SandboxNetwork | undefined> {
  const files = await writeNetworkFiles(join(options.root, "network"), passed);
  const filter = socketFilter();
  const filterFile = filter && join(options.root, "filter");
  if (filterFile) await writeFile(filterFile, filter);
  const relay = new Relay(options.guard, (certificate) => files.addAuthority(certificate));
  const [network] = await Promise.all([
    openPrivateNetwork(relay, options.env),
    // A failure shows in the step that needs a placeholder.
    options.expectsPlaceholders && relay.authority().catch(() => undefined),
  ]);
  if ("part" in network) {
    checkShortfall(network);
    return undefined;
  }
  return {
    ...{ relay, filterFile, env: files.env },
    arguments: [
      ...Object.entries(files.mounts).flatMap(([target, source]) => ["--ro-bind", source, target]),
      ...(filter ? ["--seccomp", String(FILTER_DESCRIPTOR)] : []),
    ],
    enter: () => network.enter(),
    close() {
      relay.close();
      return network.close();
    },
  };
}

/** Before Linux 5.14 the kernel's limit counts all processes of a user, keyward's own included. */
function countsProcessesByNamespace(): boolean {
  return release().localeCompare("5.14", "en", { numeric: true }) >= 0;
}

function mountPlan({ settings, support, host }: SandboxOptions, own: MountPlan["own"]): MountPlan {
  const { hidden } = support;
  const exposed = (host.expose ?? []).map((path) => resolve(host.directory ?? "", path));
  for (const path of exposed) checkExposed(path, hidden);
  const asked = [...exposed, ...settings.sandbox_paths].map(realPath);
  const logins = [
    ...[...support.logins, ...envFilesOf(host)].filter(
      (login) => !asked.some((path) => isWithin(path, realPath(login))),
    ),
    ...support.namedByLogins.filter((file) => !asked.some((path) => isWithin(realPath(file), path))),
  ];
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

function envFilesOf({ directory, playbookDirectory }: HostAccess): string[] {
  return [directory, playbookDirectory].flatMap((place) => (place === undefined ? [] : envFilesIn(place)));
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

async function privateDirectory(root: string, name: string): Promise<string> {
  const path = join(root, name);
  await mkdir(path, { recursive: true, mode: 0o700 });
  return realpath(path);
}
