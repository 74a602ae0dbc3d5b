import { randomBytes } from "node:crypto";
import { mkdir, readFile, rmdir, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { systemCode } from "../../core/errors.js";
import { retry } from "../../core/retry.js";
import type { CodeLimits } from "./settings.js";
import { readOrEmpty } from "./usage.js";

/** Being able to write to a cgroup does not make it keyward's, least of all for root. Running in this leaf does. */
const OWN_LEAF = "keyward-main";

/** The version 2 cgroup that was delegated to keyward, with the controllers turned on. Undefined if there is none. */
export async function delegatedCgroup(
  membership: string = "/proc/self/cgroup",
  root: string = "/sys/fs/cgroup",
): Promise<string | undefined> {
  try {
    const own = /^0::(\/.*)$/m.exec(await readFile(membership, "utf8"))?.[1] ?? "";
    if (basename(own) !== OWN_LEAF) return undefined;
    const parent = join(root, dirname(own));
    await writeFile(join(parent, "cgroup.subtree_control"), "+memory +pids", { flag: "r+" });
    return parent;
  } catch {
    return undefined;
  }
}

/** One execution's cgroup, in which the kernel holds memory and processes to their limits. */
export class Cgroup {
  readonly #seen = { memory_bytes: 0, processes: 0 };

  private constructor(private readonly path: string) {}

  static async create(parent: string, limits: CodeLimits): Promise<Cgroup> {
    const path = join(parent, `code-${randomBytes(8).toString("hex")}`);
    await mkdir(path);
    await writeFile(join(path, "memory.max"), String(limits.memory_bytes));
    await writeFile(join(path, "pids.max"), String(limits.processes));
    // A kernel without swap has no such file.
    await writeFile(join(path, "memory.swap.max"), "0").catch(() => undefined);
    return new Cgroup(path);
  }

  /** A process joins by writing its id here. */
  get membersFile(): string {
    return join(this.path, "cgroup.procs");
  }

  /** The limit that the kernel has enforced since this was last asked. */
  enforced(): "memory_bytes" | "processes" | undefined {
    const counts = {
      memory_bytes: this.#count("memory.events", "oom_kill"),
      processes: this.#count("pids.events", "max"),
    };
    const limit = (["memory_bytes", "processes"] as const).find((name) => counts[name] > this.#seen[name]);
    Object.assign(this.#seen, counts);
    return limit;
  }

  /** Processes that were killed take a moment to leave it. */
  remove(): Promise<void> {
    return retry(() => rmdir(this.path), {
      retryIf: (error) => systemCode(error) === "EBUSY",
      attempts: 8,
      pauseMs: 10,
    });
  }

  #count(file: string, event: string): number {
    return Number(new RegExp(`^${event} (\\d+)`, "m").exec(readOrEmpty(join(this.path, file)))?.[1] ?? 0);
  }
}
