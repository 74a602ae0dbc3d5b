import type { Credential } from "../../core/credential.js";
import type { KeywardError } from "../../core/errors.js";
import { isExposed } from "../../core/loopback.js";
import type { ConnectionOptions } from "../../core/network/index.js";
import { parseProxy } from "../../core/network/proxy.js";
import type { Lease, Mount } from "../backend.js";
import { ProviderFailure, isFailure, missingSetting } from "../failure.js";
import type { CommonSettings, Provider, ProviderType, Reading, Target } from "../provider.js";
import { Http } from "./http.js";
import { withRetry } from "./retry.js";
import { SessionPool } from "./sessions.js";

/** One provider with the settings of one region: its connections, sessions and retry policy. */
export class RegionalClient {
  readonly provider: Provider;
  readonly #http: Http;
  readonly #sessions: SessionPool;

  constructor(
    private readonly name: string,
    type: ProviderType,
    private readonly settings: CommonSettings,
  ) {
    this.#http = new Http(settings.network, () => connectionOf(settings));
    this.provider = type.create(settings, this.#http);
    this.#sessions = new SessionPool(this.provider, settings.timeout);
  }

  /** Why the target's endpoint may not be used. */
  refusal({ endpoint }: Target): KeywardError | undefined {
    if (this.settings.fault) return this.settings.fault;
    if (/^http/i.test(endpoint) && !URL.canParse(endpoint)) {
      return missingSetting(`The address of \`${this.name}\` is not a URL.`, "Correct the variable that sets it.");
    }
    if (!isExposed(endpoint) || this.settings.allow_http) return undefined;
    return missingSetting(
      `\`${this.name}\` would be reached over plain HTTP, at ${endpoint}.`,
      `Use https, or set \`providers.${this.name}.allow_http: true\` if the network itself encrypts.`,
    );
  }

  read(target: Target, login: Credential | undefined): Promise<Reading> {
    const action = `\`${this.name}\` could not read \`${target.canonical}\``;
    return withRetry(action, this.settings, async (signal) => {
      const found = await this.#sessions.use(target, login, (session) => session.read(target, signal));
      if (!found) throw new ProviderFailure("absent", "there is no such secret");
      return found;
    });
  }

  renewLease(lease: Lease): Promise<Lease | undefined> {
    const action = `\`${this.name}\` could not renew the lease \`${lease.id}\``;
    return withRetry(action, this.settings, (signal) => this.#leases().renew(lease, signal));
  }

  revokeLease(lease: Lease): Promise<void> {
    const action = `\`${this.name}\` could not revoke the lease \`${lease.id}\``;
    return withRetry(action, this.settings, (signal) => this.#leases().revoke(lease, signal));
  }

  mount(target: Target): Promise<Mount | undefined> {
    return withRetry(`\`${this.name}\` could not find the mount of \`${target.canonical}\``, this.settings, (signal) =>
      this.#sessions.use(target, undefined, async (session) => session.mount?.(target, signal)),
    );
  }

  /** False when the provider has no call to try. */
  check(target: Target): Promise<boolean> {
    return withRetry(`\`${this.name}\` cannot be used`, this.settings, (signal) =>
      this.#sessions.use(target, undefined, async (session) => {
        await session.check?.(signal).catch((error: unknown) => {
          if (!isFailure(error, "denied")) throw error;
        });
        return session.check !== undefined;
      }),
    );
  }

  keepAlive(): Promise<void> {
    return this.#sessions.keepAlive();
  }

  async close(): Promise<void> {
    await this.#sessions.close();
    await this.#http.close();
  }

  #leases(): NonNullable<Provider["leases"]> {
    if (this.provider.leases) return this.provider.leases;
    throw missingSetting("It is no longer the provider that issued it.", "Revoke the lease at its issuer.");
  }
}

function connectionOf(settings: CommonSettings): ConnectionOptions {
  const [ca, cert, key, proxy] = [settings.ca, settings.cert, settings.key, settings.proxy].map((setting) =>
    setting?.read().revealText(),
  );
  if (!cert !== !key)
    throw missingSetting("Only one of a client certificate and its key is set.", "Set both, or neither.");
  return {
    ca,
    cert,
    key,
    servername: settings.server_name,
    proxy: proxy ? parseProxy(proxy, "The provider's `proxy`") : undefined,
  };
}
