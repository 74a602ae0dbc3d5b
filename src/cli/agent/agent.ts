import type { Credential } from "../../core/credential.js";
import { KeywardError, asKeywardError } from "../../core/errors.js";
import { maskable } from "../../core/mask/masker.js";
import type { RefreshResult } from "../keep-current.js";
import type { SecretsTarget } from "../target/types.js";
import { printable, remark } from "../terminal.js";
import { type NotifyOptions, notify } from "./notify.js";
import { replaceFile } from "./secret-file.js";
import { type FileTemplate, renderFile } from "./template.js";

const TRANSIENT_STATUSES = [429, 502, 503];

export interface AgentOptions extends NotifyOptions {
  readonly set?: Record<string, string>;
}

/** Keeps the targets of some templates in step with their entries. */
export class Agent {
  /** The entries that the templates read. */
  readonly names: readonly string[];
  /** What each file was last rendered from, which may be older than the current values. */
  readonly #written = new Map<FileTemplate, readonly Credential[]>();
  #mustNotify = false;

  constructor(
    private readonly target: SecretsTarget,
    private readonly templates: readonly FileTemplate[],
    private readonly options: AgentOptions,
    private readonly signal: AbortSignal,
  ) {
    this.names = [...new Set(templates.flatMap(({ reads }) => reads.map(([name]) => name)))];
  }

  /**
   * A file that cannot be renewed stays as it is, and the others go on. Until every file has been written once, a
   * failure that waiting would not mend is thrown.
   */
  async refresh(): Promise<RefreshResult> {
    const { credentials, failures } = await this.#resolveAll();
    const fail = (error: unknown): void => void failures.push(asKeywardError(error));
    for (const template of this.templates) {
      if (template.reads.every(([name]) => credentials.has(name))) await this.#write(template, credentials).catch(fail);
    }
    const hasWrittenAll = this.#written.size === this.templates.length;
    const lasting = failures.find(({ status }) => !TRANSIENT_STATUSES.includes(status));
    if (lasting && !hasWrittenAll && !this.signal.aborted) throw lasting;
    if (this.#mustNotify && hasWrittenAll) await this.#notify().catch(fail);
    return { failures, expiresAt: Math.min(...[...credentials.values()].map(({ expiresAt = Infinity }) => expiresAt)) };
  }

  async #resolveAll(): Promise<{ credentials: Map<string, Credential>; failures: KeywardError[] }> {
    const options = { workload: this.options.set, forFreeCode: true, signal: this.signal };
    const results = await Promise.all(
      this.names.map((name) => this.target.resolve([name], options).catch(asKeywardError)),
    );
    return {
      credentials: new Map(
        results.flatMap((result) => ("credential" in result ? [[result.name, result.credential]] : [])),
      ),
      failures: results.filter((result) => result instanceof KeywardError),
    };
  }

  async #write(template: FileTemplate, credentials: ReadonlyMap<string, Credential>): Promise<void> {
    const changed = await replaceFile(template.target, renderFile(template, credentials, this.options.set));
    this.#written.set(
      template,
      template.reads.flatMap(([name]) => credentials.get(name) ?? []),
    );
    if (!changed) return;
    this.#mustNotify = true;
    remark(`Wrote ${printable(template.target)}`);
  }

  async #notify(): Promise<void> {
    const secrets = [...this.#written.values()].flat().flatMap((credential) => maskable(credential).secrets);
    await notify(this.options, secrets, this.signal);
    this.#mustNotify = false;
  }
}
