import { hash, randomBytes } from "node:crypto";
import { existsSync, linkSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import type { Caller } from "../core/caller.js";
import { KeywardError, asKeywardError, orUndefined, systemCause } from "../core/errors.js";
import type { Log } from "../core/log.js";
import { callerFor } from "./clients/caller.js";
import type { ClientSettings } from "./clients/settings.js";

const RECHECK_FILES_MS = 1_000;

export function digestOf(token: string): string {
  return hash("sha256", token);
}

/** Finds a client by the digest of its token, so that the time taken says nothing about any token. */
export class TokenIndex {
  readonly #clients: readonly (readonly [ClientSettings, Caller])[];
  readonly #log: Log;
  #callers: ReadonlyMap<string, Caller>;
  #checkedAt = performance.now();
  #lastFaults = "";

  /** Throws `invalid_config` when a token cannot be read or two clients share one. */
  constructor(clients: readonly ClientSettings[], log: Log) {
    this.#log = log;
    this.#clients = clients
      .filter((client) => client.token ?? client.token_sha256)
      .map((client) => [client, callerFor(client)]);
    const { callers, faults } = this.#index();
    if (faults[0]) throw faults[0];
    this.#callers = callers;
  }

  find(digest: string): Caller | undefined {
    if (performance.now() - this.#checkedAt > RECHECK_FILES_MS) this.#recheck();
    return this.#callers.get(digest);
  }

  /** Undefined for a client that has no `token`, or is locked out. */
  tokenOf(name: string): string | undefined {
    const client = this.#clients.find(([settings]) => settings.name === name)?.[0];
    const token = client?.token && orUndefined(() => usableToken(client));
    return token && this.find(digestOf(token))?.name === name ? token : undefined;
  }

  /** A client whose token file can no longer be used is locked out. The others are not affected. */
  #recheck(): void {
    const { callers, faults } = this.#index();
    const summary = faults.map(({ message }) => message).join(" ");
    if (summary !== "" && summary !== this.#lastFaults) this.#log.warn({ code: "invalid_config" }, summary);
    this.#callers = callers;
    this.#lastFaults = summary;
    this.#checkedAt = performance.now();
  }

  #index(): { callers: Map<string, Caller>; faults: KeywardError[] } {
    const callers = new Map<string, Caller>();
    const shared: string[] = [];
    const faults: KeywardError[] = [];
    for (const [client, caller] of this.#clients) {
      try {
        const digest = client.token_sha256 ?? digestOf(usableToken(client));
        const other = callers.get(digest);
        if (other) {
          shared.push(digest);
          throw new KeywardError("invalid_config", `Its token is that of \`${other.name}\`.`, "Give each its own.");
        }
        callers.set(digest, caller);
      } catch (error) {
        faults.push(asKeywardError(error).at(`Client \`${client.name}\``));
      }
    }
    for (const digest of shared) callers.delete(digest);
    return { callers, faults };
  }
}

function usableToken(client: ClientSettings): string {
  const token = client.token?.read().revealText().trim() ?? "";
  if (/^[\x21-\x7e]+$/.test(token)) return token;
  throw new KeywardError(
    "invalid_config",
    "Its token holds a character that a header cannot carry.",
    "Use printable ASCII without spaces, such as the output of `openssl rand -hex 32`.",
  );
}

/** Makes a random token that only the owner can read, unless the file exists. */
export function ensureTokenFile(file: string): void {
  if (existsSync(file)) return;
  const draft = `${file}.${randomBytes(6).toString("hex")}`;
  try {
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    writeFileSync(draft, `kw_${randomBytes(32).toString("base64url")}\n`, { mode: 0o600, flush: true });
    // A link appears whole or not at all, and leaves alone the token of a server that got there first.
    linkSync(draft, file);
  } catch (error) {
    if (existsSync(file)) return;
    throw new KeywardError(
      "invalid_config",
      `The admin token cannot be written to ${file} (${systemCause(error)}).`,
      "Set `data` to a directory that keyward may write, or configure `clients`.",
    );
  } finally {
    if (existsSync(draft)) rmSync(draft);
  }
}
