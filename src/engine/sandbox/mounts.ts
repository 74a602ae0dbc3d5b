import { existsSync, realpathSync, statSync } from "node:fs";
import { dirname, sep } from "node:path";
import { KeywardError } from "../../core/errors.js";

/** What a sandbox is to show and hide. */
export interface MountPlan {
  readonly readable: readonly string[];
  readonly writable: readonly string[];
  /** Never visible, whatever else is. */
  readonly hidden: readonly string[];
  /** Hidden one by one, wherever they would be visible. */
  readonly logins: readonly string[];
  /** Hide each hidden file's whole directory, since a mount over a file is lost when the file is replaced. */
  readonly hideDirectories: boolean;
  /** The execution's own directories by their path inside. They may lie within a hidden one. */
  readonly own: Readonly<Record<string, string>>;
}

interface Mount {
  readonly kind: "read" | "write" | "cover";
  readonly source: string;
  readonly target: string;
}

const SYSTEM_DIRECTORIES = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store"];

/** Not all of /etc, which holds private keys and other services' passwords. */
const SYSTEM_SETTINGS = [
  ...["passwd", "group", "nsswitch.conf", "hosts", "host.conf", "resolv.conf", "gai.conf", "services", "protocols"],
  ...["localtime", "timezone", "os-release", "mime.types", "ld.so.cache", "alternatives", "fonts"],
  ...["ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "crypto-policies"],
  ...["pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf"],
].map((name) => `/etc/${name}`);

export const SYSTEM_PATHS: readonly string[] = [...SYSTEM_DIRECTORIES, ...SYSTEM_SETTINGS];

/** Bubblewrap's arguments for a plan. Paths that do not exist are left out. */
export function mountArguments(plan: MountPlan): string[] {
  const covered = [
    ...plan.hidden.flatMap((path) => placesToCover(path, plan.hideDirectories)),
    ...plan.logins.flatMap((path) => placesToCover(path, false)),
  ];
  const offered = [...bind("read", plan.readable), ...bind("write", plan.writable)];
  const forbidden = [...plan.hidden, ...plan.logins].map(realPath);
  // An interpreter may live below the directory of a hidden file, so only that directory itself is withheld.
  const isShown = ({ source }: Mount): boolean =>
    !covered.includes(source) && !forbidden.some((place) => isWithin(source, place));
  const shown = withoutRepeats(offered.filter(isShown), covered);
  const own = Object.entries(plan.own).map(([target, source]): Mount => ({ kind: "write", source, target }));
  const mounts = [...own, ...shown, ...coversFor(shown, covered)];
  // A parent is mounted before what lies inside it. Among equals the later one wins, so covers come last.
  return [...pinsFor(mounts, shown), ...mounts].sort((a, b) => depth(a.target) - depth(b.target)).flatMap(argumentsOf);
}

export function isWithin(path: string, directory: string): boolean {
  return path === directory || path.startsWith(directory.endsWith(sep) ? directory : directory + sep);
}

export function realPath(path: string): string {
  return existsSync(path) ? realpathSync(path) : path;
}

/** Each path, and its target if it is a link. */
export function withTargets(paths: readonly string[]): string[] {
  return [...new Set([...paths, ...paths.map(realPath)])];
}

/** Both where a link lies and where it leads: a token is rotated by pointing the link at a new neighbour. */
function placesToCover(path: string, hideDirectories: boolean): string[] {
  const isDirectory = existsSync(path) && statSync(path).isDirectory();
  if (isDirectory || !hideDirectories) return existsSync(path) ? [realPath(path)] : [];
  return [dirname(path), dirname(realPath(path))].filter((parent) => existsSync(parent)).map(realPath);
}

function bind(kind: Mount["kind"], paths: readonly string[]): Mount[] {
  return paths.filter((path) => existsSync(path)).map((target) => ({ kind, source: realPath(target), target }));
}

/** Drops a mount whose files another one shows already, in the same place and with the same rights. */
function withoutRepeats(mounts: readonly Mount[], covered: readonly string[]): Mount[] {
  const byTarget = [...new Map(mounts.map((mount) => [mount.target, mount])).values()];
  return byTarget.flatMap((mount) => {
    const around = byTarget.filter((other) => other !== mount && isWithin(mount.target, other.target));
    const [outer] = around;
    if (!outer) return [mount];
    // Where steps can write, one may have replaced the path with a link to anywhere.
    if (around.some(({ kind }) => kind === "write")) return [];
    // A link inside another mount cannot be mounted over. It works once the place that it leads to is there.
    if (mount.source !== outer.source + mount.target.slice(outer.target.length)) {
      return [{ ...mount, target: mount.source }];
    }
    const isCovered = covered.some((place) => isWithin(mount.source, place) && isWithin(place, outer.source));
    return outer.kind === mount.kind && !isCovered ? [] : [mount];
  });
}

function coversFor(shown: readonly Mount[], covered: readonly string[]): Mount[] {
  return shown.flatMap(({ source, target }) => {
    const inside = [...new Set(covered)].filter((place) => isWithin(place, source));
    return inside
      .filter((place) => !inside.some((other) => other !== place && isWithin(place, other)))
      .map((place): Mount => ({ kind: "cover", source: place, target: target + place.slice(source.length) }));
  });
}

/**
 * A step could rename a writable directory that leads to a cover, and the next step would find the file uncovered.
 * A mount point cannot be renamed, so each directory on the way becomes one.
 */
function pinsFor(mounts: readonly Mount[], shown: readonly Mount[]): Mount[] {
  const pins = new Map<string, Mount>();
  for (const mount of mounts) {
    const around = shown.filter(({ target }) => target !== mount.target && isWithin(mount.target, target));
    const [outer] = around.sort((a, b) => depth(b.target) - depth(a.target));
    if (outer?.kind !== "write") continue;
    for (let target = dirname(mount.target); target !== outer.target; target = dirname(target)) {
      const covered = mounts.some((other) => other.kind === "cover" && isWithin(target, other.target));
      if (!covered) pins.set(target, { ...outer, source: outer.source + target.slice(outer.target.length), target });
    }
  }
  return [...pins.values()];
}

function argumentsOf({ kind, source, target }: Mount): string[] {
  if (kind !== "cover") return [kind === "read" ? "--ro-bind" : "--bind", source, target];
  return statSync(source).isDirectory() ? ["--tmpfs", target] : ["--ro-bind", "/dev/null", target];
}

function depth(path: string): number {
  return path.split(sep).length;
}

/** Refuses a path that the person running a playbook asked for and cannot have. */
export function checkExposed(path: string, hidden: readonly string[]): void {
  if (!existsSync(path)) {
    throw new KeywardError("invalid_request", `${path} cannot be exposed: it does not exist.`, "Check the path.");
  }
  if (realPath(path) === "/" || hidden.some((place) => isWithin(realPath(path), realPath(place)))) {
    throw new KeywardError(
      "forbidden",
      `${path} cannot be exposed: it is the whole machine, or one of keyward's own files.`,
      "Expose a narrower path, or hand the step a credential with `auth`.",
    );
  }
}
