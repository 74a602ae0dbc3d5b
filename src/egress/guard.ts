import { lookup, promises as dns } from "node:dns";
import { type LookupFunction, type OnReadOpts, type Socket, connect, isIP } from "node:net";
import type { ConnectionOptions } from "node:tls";
import type { Agent, Dispatcher } from "undici";
import { KeywardError } from "../core/errors.js";
import { Network, type TlsFiles } from "../core/network/index.js";
import type { Environment } from "../core/settings.js";
import { type AddressRules, addressFilter } from "./addresses.js";
import { identityPorts } from "./identity-ports.js";

/**
 * Outgoing connections to places that a playbook chose. Each is judged on the address that is dialled,
 * so a name that resolves elsewhere the second time gains nothing. A refusal is `destination_forbidden`.
 */
export interface NetworkGuard {
  /** For `net.connect`, which calls it for names only: pair it with `checkLiteral`. */
  readonly lookup: LookupFunction;
  /** Throws if the host is a refused IP address. A name passes. */
  checkLiteral(host: string): void;
  /** A socket that is connecting. A refusal is thrown for an address, and is the socket's error for a name. */
  dial(host: string, port: number, onread?: OnReadOpts): Socket;
  /**
   * A new pool of HTTP connections, which the caller closes. HTTPS follows the machine's proxy rules. Plain HTTP never
   * does: a proxy resolves the name again, and could be led to its own metadata service, which speaks only that.
   */
  dispatcher(tls?: Pick<ConnectionOptions, "rejectUnauthorized"> & TlsFiles): Promise<Agent>;
  /** The machine's trust store. */
  readonly trust: Pick<Network, "authorities" | "secureContext">;
}

/** The guard for all that a playbook can have keyward dial, in a process with this environment. */
export function guardFor(rules: AddressRules, env: Environment): NetworkGuard {
  return createNetworkGuard(rules, new Network(env), identityPorts(env));
}

/** `closedPorts` are refused on loopback, unless `rules` allows the address. */
export function createNetworkGuard(
  rules: AddressRules = { allow: [], deny: [] },
  trust: Network = new Network({}),
  closedPorts: readonly number[] = [],
): NetworkGuard {
  const mayDial = addressFilter(rules);
  const usual = checksOf(mayDial);
  const closed = checksOf(addressFilter({ ...rules, deny: [...rules.deny, "127.0.0.0/8", "::1"] }));
  const checksAt = (port: number): AddressChecks => (closedPorts.includes(port) ? closed : usual);

  /** The proxy may dial any of a name's addresses. Behind a proxy, outside names often do not resolve here at all. */
  async function checkProxied(host: string): Promise<void> {
    const found = await dns.lookup(bareHost(host), { all: true }).catch((error: unknown) => {
      if (rules.deny.length > 0) throw error;
      return [];
    });
    if (!found.every(({ address }) => mayDial(address))) throw refusal(host);
  }

  return {
    ...usual,
    trust,
    dial(host, port, onread) {
      const checks = checksAt(port);
      checks.checkLiteral(host);
      return connect({ host: bareHost(host), port, lookup: checks.lookup, onread });
    },
    async dispatcher(tls = {}) {
      const { Agent, Pool, buildConnector } = await import("undici");
      const connectors = new Map<string, ReturnType<typeof buildConnector>>();
      const proxiedPool = await trust.poolFactory(tls);
      return new Agent({
        factory(origin, options) {
          const url = new URL(origin);
          if (url.protocol !== "https:" || !trust.proxyFor(url)) return new Pool(origin, options);
          return proxiedPool(url).compose(after(() => checkProxied(url.hostname)));
        },
        connect(options, done) {
          try {
            const isSecure = options.protocol === "https:";
            const checks = checksAt(Number(options.port || (isSecure ? 443 : 80)));
            checks.checkLiteral(options.hostname);
            const key = `${options.protocol} ${checks === closed}`;
            const dial =
              connectors.get(key) ??
              buildConnector({
                ...(isSecure && { ...tls, secureContext: trust.secureContext(tls) }),
                lookup: checks.lookup,
              });
            connectors.set(key, dial);
            dial(options, done);
          } catch (error) {
            done(error as Error, null);
          }
        },
      });
    },
  };
}

type AddressChecks = Pick<NetworkGuard, "lookup" | "checkLiteral">;

function checksOf(mayDial: (address: string) => boolean): AddressChecks {
  const guardedLookup: LookupFunction = (host, options, done) => {
    lookup(host, { ...options, all: true }, (error, found) => {
      if (error) {
        done(error, []);
        return;
      }
      const permitted = found.filter(({ address }) => mayDial(address));
      if (!permitted[0]) done(refusal(host), []);
      else if (options.all) done(null, permitted);
      else done(null, permitted[0].address, permitted[0].family);
    });
  };

  function checkLiteral(host: string): void {
    if (isIP(bareHost(host)) !== 0 && !mayDial(bareHost(host))) throw refusal(host);
  }

  return { lookup: guardedLookup, checkLiteral };
}

/** Holds each request back until `check` has passed. */
function after(check: () => Promise<void>): Dispatcher.DispatcherComposeInterceptor {
  return (dispatch) => (request, handler) => {
    check().then(
      () => dispatch(request, handler),
      (error: unknown) => handler.onResponseError?.(undefined as never, error as Error),
    );
    return true;
  };
}

/** A URL's `hostname` keeps the brackets of an IPv6 address, which sockets do not take. */
export function bareHost(host: string): string {
  return host.replace(/^\[(.*)\]$/, "$1");
}

function refusal(host: string): KeywardError {
  return new KeywardError(
    "destination_forbidden",
    `${host} is a link-local, metadata or denied address.`,
    "If it is meant to be reached, ask the operator to list it under `engine.network.allow`.",
  );
}
