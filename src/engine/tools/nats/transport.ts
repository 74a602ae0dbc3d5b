import type { Socket } from "node:net";
import type { TLSSocket } from "node:tls";
import { type NatsConnection, NatsConnectionImpl, type ServerInfo, setTransportFactory } from "@nats-io/transport-node";
import { NodeTransport, nodeResolveHost } from "@nats-io/transport-node/lib/node_transport.js";
import { configError } from "../errors.js";
import type { NatsLogin } from "./login.js";

/** How one connection gets its socket. */
export interface NatsTransport {
  dial(): Promise<Socket>;
  /** Asked once it has dialled. */
  needsTls(): boolean;
  secure(socket: Socket): Promise<TLSSocket>;
}

/** The library takes no socket or `lookup`. Its transport is global, so without a route this one is its own. */
class RoutedTransport extends NodeTransport {
  get #route(): NatsTransport | undefined {
    return (this.options as { route?: NatsTransport }).route;
  }

  override dial(server: { hostname: string; port: number }): Promise<Socket> {
    return this.#route?.dial() ?? super.dial(server);
  }

  /** The library refuses this too, with an error that cannot be told from a broken connection. */
  override async peekInfo(): Promise<ServerInfo> {
    const info = await super.peekInfo();
    if (!this.#route?.needsTls() || info.tls_required === true || info.tls_available === true) return info;
    throw configError(
      "NATS does not offer TLS, and the login demands it.",
      "Turn TLS on at the server. A credential with `destinations` demands it unless it has `tls: false`.",
    );
  }

  override startTLS(): Promise<TLSSocket> {
    return this.#route?.secure(this.socket) ?? super.startTLS();
  }
}

/** One connection, which never reconnects and so never dials a server that the cluster advertises. */
export function connectBy(route: NatsTransport, { tls, auth }: NatsLogin, timeout: number): Promise<NatsConnection> {
  setTransportFactory({ factory: () => new RoutedTransport(), dnsResolveFn: nodeResolveHost });
  const options = {
    ...auth,
    ...(tls && { tls: {} }),
    route,
    timeout,
    name: "keyward",
    // A name that cannot resolve, so that nothing but the route can reach a server.
    servers: "routed.invalid",
    resolve: false,
    reconnect: false,
    ignoreClusterUpdates: true,
  };
  return NatsConnectionImpl.connect(options);
}
