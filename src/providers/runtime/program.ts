import { execFile } from "node:child_process";
import { systemCode } from "../../core/errors.js";
import type { Environment } from "../../core/settings.js";
import { ProviderFailure, missingSetting } from "../failure.js";

/** How Go, Python, Node and curl word a server that cannot be reached or is failing. */
const OUTAGE = new RegExp(
  [
    "\\bE(CONNREFUSED|CONNRESET|TIMEDOUT|NOTFOUND|AI_AGAIN|NETUNREACH|HOSTUNREACH)\\b",
    "connection (refused|reset|aborted)|(could not|failed to) (connect|resolve)|max retries exceeded",
    "no such host|name resolution|network is unreachable|timed out|i/o timeout|TimeoutError|deadline exceeded",
    "(status|status code|http|error):? (5\\d\\d|429)\\b|(service|temporarily)[ _]unavailable|bad gateway",
  ].join("|"),
  "i",
);

export interface LoginProgram {
  /** What errors call it, such as "the kubeconfig's plug-in". */
  readonly title: string;
  readonly command: string;
  readonly args: readonly string[];
  readonly env: Environment;
  /** What to do when it fails. */
  readonly hint: string;
}

/** Runs a program that the operator's own files name as the source of a login, and gives its output. */
export function runLoginProgram(
  { title, command, args, env, hint }: LoginProgram,
  signal?: AbortSignal,
): Promise<string> {
  return new Promise((resolve, reject) => {
    const child = execFile(command, args, { env, signal, killSignal: "SIGKILL" }, (error, stdout, stderr) => {
      const code = systemCode(error);
      if (!error) resolve(stdout);
      else if (code === "ENOENT" || code === "EACCES") {
        reject(
          missingSetting(`${command}, which is ${title}, cannot be run (${code}).`, "Install it, or correct its path."),
        );
      } else reject(failureInText(stderr, `${title} gave no login`, hint));
    });
    child.stdin?.end();
  });
}

/**
 * Programs, and SDKs that run them, report a failed login only in words. It counts as an outage when the words say
 * so, and otherwise as a refusal. The words are not passed on, since they may quote a token.
 */
export function failureInText(text: string, reason: string, hint: string): ProviderFailure {
  return OUTAGE.test(text)
    ? new ProviderFailure("transient", `${reason}, because a server could not be reached`, { hint })
    : new ProviderFailure("denied", reason, { hint });
}
