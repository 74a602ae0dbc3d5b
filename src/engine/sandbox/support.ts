import type { Environment } from "../../core/settings.js";
import { findBubblewrap } from "./bubblewrap.js";
import { delegatedCgroup } from "./cgroup.js";
import type { Shortfall } from "./fallback.js";
import { ambientLogins, filesNamedByLogins } from "./logins.js";
import { type MountPlan, withTargets } from "./mounts.js";
import { openPrivateNetwork } from "./private-network.js";
import type { SandboxSettings } from "./settings.js";

/** What all of a process's sandboxes have in common. */
export interface SandboxSupport extends Pick<MountPlan, "hidden" | "logins"> {
  /** Hidden as `logins` are, except within a directory that was asked for, since a login is useless without them. */
  readonly namedByLogins: readonly string[];
  readonly bubblewrap?: string;
  /** What is known to be missing before a network has been tried. */
  readonly shortfall?: Shortfall;
  readonly cgroup: string | undefined;
}

const NETWORK_OFF: Shortfall = {
  part: "network",
  reason: "`engine.network.private` is `false`",
  hint: "Remove that setting to use it.",
  isChosen: true,
};

/** Links are followed before any step has run, since a step could remove one to uncover what it led to. */
export async function detectSandboxSupport(
  settings: SandboxSettings,
  env: Environment,
  hidden: readonly string[],
): Promise<SandboxSupport> {
  const [found, cgroup] = await Promise.all([findBubblewrap(settings.sandbox, env), delegatedCgroup()]);
  const isolation =
    typeof found === "string"
      ? { bubblewrap: found, ...(!settings.network.private && { shortfall: NETWORK_OFF }) }
      : { shortfall: found };
  return {
    ...isolation,
    cgroup,
    hidden: withTargets(hidden),
    logins: withTargets(ambientLogins(env)),
    namedByLogins: withTargets(filesNamedByLogins(env, hidden)),
  };
}

/** Also hides `paths`, and what keyward's login files point to by now, as after a reload. */
export function alsoHiding(support: SandboxSupport, paths: readonly string[], env: Environment): SandboxSupport {
  const hidden = [...new Set([...support.hidden, ...withTargets(paths)])];
  const namedByLogins = new Set([...support.namedByLogins, ...withTargets(filesNamedByLogins(env, hidden))]);
  return { ...support, hidden, namedByLogins: [...namedByLogins] };
}

/** What code would lack here. It makes a network to see whether the kernel allows one. */
export async function findShortfall({ shortfall }: SandboxSupport, env: Environment): Promise<Shortfall | undefined> {
  if (shortfall) return shortfall;
  const unanswered = (): Promise<undefined> => Promise.resolve(undefined);
  const network = await openPrivateNetwork({ dial: unanswered, answerQuery: unanswered }, env);
  if ("part" in network) return network;
  await network.close();
  return undefined;
}
