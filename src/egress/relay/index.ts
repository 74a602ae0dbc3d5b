import { once } from "node:events";
import type { Socket } from "node:net";
import { destinationOf } from "../../core/destination.js";
import { KeywardError } from "../../core/errors.js";
import type { NetworkGuard } from "../guard.js";
import type { WithheldCredential } from "../placeholders.js";
import type { Authority } from "./authority.js";
import type { InterceptedConnection } from "./connection.js";
import { NameServer } from "./name-server.js";
import { opensPostgres } from "./postgres-messages.js";
import { type FixtureOrigins, type RelayRoute, destinationsOf, hostAndPort, routeOnFixtures } from "./routes.js";
import { DirectCopy, nextChunk, splice } from "./sockets.js";

/** Each costs keyward two descriptors. */
const MAX_CONNECTIONS = 2_048;
const MAX_RECORDED_REFUSALS = 100;
const TLS_HANDSHAKE = 0x16;

/** A running call of code. A connection does not say which call opened it, so all of them hear of each problem. */
export interface RelayUser {
  readonly step: string;
  /** Set when the execution runs on fixtures. */
  readonly fixtureOrigins: FixtureOrigins | undefined;
  /** Under fixtures, loopback needs a stand-in too. */
  readonly listedOnly?: boolean | undefined;
  /** `step` is undefined when several are running. */
  recordRefusal(destination: string, step: string | undefined): Promise<void>;
  report(problem: string, hint?: string): void;
}

/** A server that has answered, and is waiting for the client's side of the connection. */
export interface DialledConnection {
  attach(client: Socket): void;
  abandon(): void;
}

/** Carries the connections and DNS queries of one execution's code. It knows nothing of how they reach it. */
export class Relay {
  readonly #names = new NameServer();
  readonly #users = new Set<RelayUser>();
  readonly #credentials = new Set<WithheldCredential>();
  readonly #servers = new Set<Socket>();
  readonly #clients = new Set<Socket>();
  /** By destination, since the last call started. */
  readonly #refusals = new Map<string, Promise<void>>();
  /** It stands for processes that outlive their call. */
  #latest: RelayUser | undefined;
  #authority: Promise<Authority> | undefined;

  constructor(
    private readonly guard: NetworkGuard,
    /** Makes the sandbox trust a certificate authority, given in PEM. */
    private readonly installAuthority: (certificate: string) => Promise<void>,
  ) {}

  /** The function returned ends the call's use. */
  async join(user: RelayUser): Promise<() => void> {
    // Code calls a listed origin by its own name, so keyward has to answer its TLS.
    if (Object.keys(user.fixtureOrigins ?? {}).some((origin) => !origin.startsWith("http:"))) await this.authority();
    this.#users.add((this.#latest = user));
    this.#refusals.clear();
    return () => this.#users.delete(user);
  }

  /** Makes a credential's placeholders valid, until the function returned is called. */
  withhold(credential: WithheldCredential): () => void {
    this.#credentials.add(credential);
    return () => {
      this.#credentials.delete(credential);
      credential.revoke();
    };
  }

  /** Made when it is first needed, which must be before the code that is to trust it starts. */
  authority(): Promise<Authority> {
    return (this.#authority ??= import("./authority.js").then(async ({ createAuthority }) => {
      const authority = await createAuthority();
      await this.installAuthority(authority.certificate);
      return authority;
    }));
  }

  answerQuery(query: Buffer): Promise<Buffer | undefined> {
    return this.#names.answer(query, this.#latest?.fixtureOrigins !== undefined);
  }

  /** Undefined when the address is refused or does not answer. It never rejects. */
  async dial(address: string, port: number): Promise<DialledConnection | undefined> {
    const [newest, ...older] = [...this.#names.namesOf(address), address];
    const asked: RelayRoute = { hosts: [newest, ...older], port };
    const origins = this.#latest?.fixtureOrigins;
    const route = origins ? routeOnFixtures(asked, origins) : asked;
    if (this.#latest?.listedOnly && !route?.standIn) {
      const hint = "Give it a reply under `http`, or stub the step.";
      return this.#refuse(hostAndPort(newest, port), "a test calls nothing real", hint);
    }
    if (!route) {
      const hint = "List it under `origins` in the fixtures file, with a stand-in on loopback.";
      return this.#refuse(
        hostAndPort(newest, port),
        "a run on fixtures reaches only listed origins and loopback",
        hint,
      );
    }
    if (this.#servers.size >= MAX_CONNECTIONS) {
      this.#report(`The execution's code has ${MAX_CONNECTIONS} connections open, which is the most that it may.`);
      return undefined;
    }
    try {
      return await this.#open(route, address);
    } catch (error) {
      if (!(error instanceof KeywardError)) return undefined;
      const destination = hostAndPort(address, port) + (newest === address ? "" : ` (${newest})`);
      return this.#refuse(destination, "it is a link-local, metadata or denied address", error.hint);
    }
  }

  close(): void {
    for (const socket of [...this.#servers, ...this.#clients]) socket.destroy();
  }

  /** Only a connection to a placeholder's destination, or to a fixture's origin, is read. */
  async #open(route: RelayRoute, address: string): Promise<DialledConnection> {
    const standIn = route.standIn && destinationOf(route.standIn);
    const isWithheld =
      this.#credentials.size > 0 && destinationsOf(route).some((url) => this.#credentialsFor(url).length > 0);
    const copy = standIn || isWithheld ? undefined : new DirectCopy();
    const server = this.guard.dial(standIn?.host ?? address, Number(standIn?.port || route.port), copy?.onread);
    await once(track(server, this.#servers).pause(), "connect");
    return {
      attach: (client) => {
        track(client, this.#clients);
        if (copy) copy.start(server, client);
        else this.#intercept(client, server, route).catch(() => [client, server].forEach((socket) => socket.destroy()));
      },
      abandon: () => server.destroy(),
    };
  }

  #credentialsFor(destination: URL): WithheldCredential[] {
    return [...this.#credentials].filter((credential) => credential.allows(destination));
  }

  async #intercept(client: Socket, server: Socket, route: RelayRoute): Promise<void> {
    const opening = await clientsOpening(client, server);
    if (!opening) {
      splice(client, server);
      return;
    }

    const connection: InterceptedConnection = {
      ...{ client, server, route, trust: this.guard.trust },
      credentialsFor: (destination) => this.#credentialsFor(destination),
      secureContext: async () => (await this.authority()).contextFor(route.hosts),
      report: (problem) => this.#report(problem),
    };
    const isTls = opening[0] === TLS_HANDSHAKE;
    if (opensPostgres(opening)) return (await import("./postgres.js")).relayPostgres(connection);
    if (isTls || /^[A-Z-]+(?: [/*h]|\s?$)/.test(opening.toString("latin1", 0, 32))) {
      return (await import("./http.js")).relayHttp(connection, isTls);
    }
    splice(client, server);
  }

  async #refuse(destination: string, reason: string, hint: string): Promise<undefined> {
    this.#report(`keyward refused a connection to ${destination}: ${reason}.`, hint);
    const steps = new Set([...this.#users].map(({ step }) => step));
    const step = steps.size === 1 ? [...steps][0] : undefined;
    // A scan of many addresses must not flood the audit log.
    const recorded = this.#refusals.size < MAX_RECORDED_REFUSALS ? destination : "further addresses";
    if (!this.#refusals.has(recorded) && this.#latest)
      this.#refusals.set(recorded, this.#latest.recordRefusal(recorded, step));
    await this.#refusals.get(recorded)?.catch(() => this.#refusals.delete(recorded));
    return undefined;
  }

  #report(problem: string, hint?: string): void {
    for (const user of this.#users) user.report(problem, hint);
  }
}

function track(socket: Socket, open: Set<Socket>): Socket {
  open.add(socket);
  socket.allowHalfOpen = true;
  // Whoever uses the socket learns of an error by its closing.
  return socket
    .setNoDelay()
    .on("error", () => undefined)
    .once("close", () => open.delete(socket));
}

/** The client's first bytes, which stay to be read. Undefined in a protocol where the server speaks first. */
async function clientsOpening(client: Socket, server: Socket): Promise<Buffer | undefined> {
  const heard = new AbortController();
  const peek = async (socket: Socket): Promise<Buffer | undefined> => {
    const chunk = await nextChunk(socket, 0, heard.signal);
    heard.abort();
    return chunk;
  };
  const [opening] = await Promise.all([peek(client), peek(server)]);
  return opening;
}
