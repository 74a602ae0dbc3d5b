import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { promisify } from "node:util";
import type { CodeDirectories, Sandbox } from "../sandbox/types.js";
import { toolError } from "./errors.js";
import type { Resource, Workspace } from "./workspace.js";

interface WorkspaceOptions extends Pick<
  Workspace,
  "settings" | "network" | "reserve" | "reserveFirstChunk" | "holding" | "root"
> {
  readonly openSandbox: () => Promise<Sandbox & Resource>;
  readonly directories: () => Promise<CodeDirectories>;
}

export function openWorkspace({ openSandbox, directories, ...given }: WorkspaceOptions): Workspace {
  const { root } = given;
  const resources = new Map<string, Promise<Resource>>();
  let closed = false;
  let codeEnded = false;
  const ended = (): Promise<never> => Promise.reject(toolError("unknown", "CANCELLED", "The execution has ended."));

  function shared<T extends Resource>(key: string, open: () => Promise<T>): Promise<T> {
    if (closed) return ended();
    const known = resources.get(key);
    if (known) return known as Promise<T>;
    const opening = open();
    resources.set(key, opening);
    opening.catch(() => resources.delete(key));
    return opening;
  }

  return {
    ...given,
    shared,
    sandbox: () => (codeEnded ? ended() : shared("sandbox", openSandbox)),
    async endCode() {
      codeEnded = true;
      const sandbox = resources.get("sandbox");
      resources.delete("sandbox");
      await sandbox?.then((opened) => opened.close()).catch(() => undefined);
      return existsSync(root) ? directories() : undefined;
    },
    async close({ finished }) {
      closed = true;
      await Promise.allSettled([...resources.values()].map(async (resource) => (await resource).close()));
      resources.clear();
      if (finished && existsSync(root)) await removeTree(root);
    },
  };
}

export async function removeTree(root: string): Promise<void> {
  await rm(root, { recursive: true, force: true, maxRetries: 3 }).catch(async () => {
    // A step may leave directories that their owner cannot write to, or paths longer than a system call takes.
    const { execFile } = await import("node:child_process");
    await promisify(execFile)("/bin/sh", ["-c", 'chmod -R u+rwX "$0"; rm -rf "$0"', root], { env: {} });
  });
}
