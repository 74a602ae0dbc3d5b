import { lookup } from "node:dns";
import { type LookupFunction, type Socket, connect, isIP } from "node:net";
import type { ConnectionOptions } from "node:tls";
import type { Agent } from "undici";
import { KeywardError } from "../core/errors.js";
import { Network, type TlsFiles } from "../core/network/index.js";
import { type AddressRules, addressFilter } from "./addresses.js";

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
  connect(host: string, port: number): Socket;
  /** A new pool of HTTP connections, which the caller closes. It uses no proxy, which would hide the address. */
  dispatcher(tls?: Pick<ConnectionOptions, "rejectUnauthorized"> & TlsFiles): Promise<Agent>;
  /** The machine's trust store. */
  readonly trust: Pick<Network, "authorities" | "secureContext">;
}

export function createNetworkGuard(
  rules: AddressRules = { allow: [], deny: [] },
  trust: NetworkGuard["trust"] = new Network({}),
): NetworkGuard {
  const mayDial = addressFilter(rules);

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

  return {
    lookup: guardedLookup,
    checkLiteral,
    trust,
    connect(host, port) {
      checkLiteral(host);
      return connect({ host: bareHost(host), port, lookup: guardedLookup });
    },
    async dispatcher(tls = {}) {
      const { Agent, buildConnector } = await import("undici");
      const plain = buildConnector({ lookup: guardedLookup });
      let secure: typeof plain | undefined;
      return new Agent({
        connect(options, done) {
          try {
            checkLiteral(options.hostname);
            if (options.protocol !== "https:") return plain(options, done);
            secure ??= buildConnector({ ...tls, secureContext: trust.secureContext(tls), lookup: guardedLookup });
            secure(options, done);
          } catch (error) {
            done(error as Error, null);
          }
        },
      });
    },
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
