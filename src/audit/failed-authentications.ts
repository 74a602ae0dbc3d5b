import { clip } from "./finding.js";
import { type AdministrativeDraft, administrative } from "./record.js";

const WINDOW_MS = 60_000;
const RECORDS_PER_WINDOW = 10;
const KINDS_PER_SUMMARY = 20;
const ANONYMOUS = "anonymous";

export interface FailedAuthentication {
  /** Known when a client proved who it is and lacks the role. */
  readonly client?: string | undefined;
  readonly code: "unauthenticated" | "forbidden";
  /** Never any part of the token. */
  readonly reason: string;
  /** Where the connection came from. */
  readonly address?: string | undefined;
}

/** Records the first few failures of each minute and one summary of the rest, so a flood cannot fill the disk. */
export class FailedAuthentications {
  #window: { readonly since: string; readonly timer: NodeJS.Timeout } | undefined;
  #seen = 0;
  #byKind = new Map<string, number>();

  constructor(private readonly write: (draft: AdministrativeDraft) => void) {}

  note({ client = ANONYMOUS, code, reason, address }: FailedAuthentication): void {
    this.#window ??= { since: new Date().toISOString(), timer: setTimeout(() => this.flush(), WINDOW_MS).unref() };
    if (++this.#seen <= RECORDS_PER_WINDOW) {
      const detail = { reason: clip(reason), ...(address !== undefined && { address: clip(address) }) };
      const draft = administrative("authentication", { client: clip(client), detail });
      this.write({ ...draft, outcome: code === "forbidden" ? "forbidden" : "failed", code });
      return;
    }
    const kind = `${clip(client)}: ${clip(reason)}`;
    const counted = this.#byKind.has(kind) || this.#byKind.size < KINDS_PER_SUMMARY ? kind : "other";
    this.#byKind.set(counted, (this.#byKind.get(counted) ?? 0) + 1);
  }

  flush(): void {
    if (!this.#window) return;
    clearTimeout(this.#window.timer);
    if (this.#seen > RECORDS_PER_WINDOW) {
      const count = this.#seen - RECORDS_PER_WINDOW;
      const detail = { since: this.#window.since, count, kinds: Object.fromEntries(this.#byKind) };
      this.write({
        ...administrative("authentication", { client: ANONYMOUS, detail }),
        outcome: "failed",
        code: "unauthenticated",
      });
    }
    this.#window = undefined;
    this.#seen = 0;
    this.#byKind = new Map();
  }
}
