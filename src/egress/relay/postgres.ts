import { createHash } from "node:crypto";
import type { Socket } from "node:net";
import { TLSSocket } from "node:tls";
import sasl from "pg/lib/crypto/sasl.js";
import { isLoopback } from "../../core/loopback.js";
import { bareHost } from "../guard.js";
import { type PostgresTls, RelayError, type WithheldCredential } from "../placeholders.js";
import { type InterceptedConnection, describeFailure } from "./connection.js";
import {
  GSS_REQUEST,
  type PostgresMessage,
  SSL_REQUEST,
  fatalError,
  isStartup,
  message,
  readMessage,
  readUntyped,
} from "./postgres-messages.js";
import { hostAndPort, urlOf } from "./routes.js";
import { ConnectionEnded, acceptTls, readBytes, splice, startTls } from "./sockets.js";

const [OK, CLEARTEXT, MD5, SASL, SASL_CONTINUE, SASL_FINAL] = [0, 3, 5, 10, 11, 12];

interface Candidate {
  readonly credential: WithheldCredential;
  readonly destination: URL;
}

interface Login {
  readonly user: string;
  readonly password: string;
  /** Only SCRAM that is bound to the TLS connection will do. */
  readonly needsBinding: boolean;
}

/**
 * Asks code for its password in the clear, on a connection that never leaves the machine, and logs in to the server
 * with the value that it stands for. After the login, bytes are only copied.
 */
export async function relayPostgres(connection: InterceptedConnection): Promise<void> {
  const { hosts, port } = connection.route;
  const candidates = hosts.flatMap((host) => {
    const destination = urlOf("postgres:", host, port);
    return connection.credentialsFor(destination).map((credential) => ({ credential, destination }));
  });
  if (candidates.length === 0) {
    splice(connection.client, connection.server);
    return;
  }

  let { client } = connection;
  try {
    const wantsTls = candidates.some(({ credential }) => credential.withheld.postgres().offHostMode !== "disable");
    const offersTls = wantsTls && (await asksForTls(connection.server));
    let startup = await readUntyped(client);
    if (startup.readUInt32BE() === GSS_REQUEST) {
      client.write("N");
      startup = await readUntyped(client);
    }
    if (startup.readUInt32BE() === SSL_REQUEST) {
      // Code that demands TLS gets it only where the server has it too.
      const context = offersTls ? await connection.secureContext() : undefined;
      client.write(context ? "S" : "N");
      if (context) client = acceptTls(client, context);
      startup = await readUntyped(client);
    }
    splice(client, await openSession(connection, client, startup, candidates, offersTls));
  } catch (error) {
    connection.server.destroy();
    // A client with no password at hand hangs up when it is asked for one.
    if (error instanceof ConnectionEnded) return void client.destroy();
    const problem = describeFailure(error, hostAndPort(hosts[0], port));
    connection.report(problem);
    client.end(fatalError(`keyward: ${problem}`));
    client.destroySoon();
  }
}

async function asksForTls(server: Socket): Promise<boolean> {
  server.write(message("", SSL_REQUEST));
  return (await readBytes(server, 1)).toString() === "S";
}

/** Gives the connection to the server, with the end of the login passed on to the client. */
async function openSession(
  connection: InterceptedConnection,
  client: Socket,
  startup: Buffer,
  candidates: readonly Candidate[],
  offersTls: boolean,
): Promise<Socket> {
  const given = isStartup(startup) ? await askForPassword(client) : undefined;
  const match = candidates.find(({ credential }) => credential.withheld.values.has(given ?? ""));
  const { route } = connection;
  const host = bareHost((route.standIn ?? match?.destination)?.hostname ?? route.hosts[0]);
  const tls = match?.credential.withheld.postgres() ?? tlsForOwnLogin(candidates);
  const server = await secure(connection, host, offersTls, tls);
  await match?.credential.authorize(match.destination, client);
  server.write(message("", startup));
  // A request to cancel a query needs no login.
  if (given === undefined) return server;

  const password = match?.credential.withheld.values.get(given)?.revealText() ?? given;
  const login = { user: userOf(startup), password, needsBinding: tls.channelBinding === "require" };
  // The password is in no query, so only the messages of the login can quote it.
  const pass = ({ type, body }: PostgresMessage): void => {
    const mayQuote = (type === "E" || type === "N") && match !== undefined && password !== "";
    client.write(message(type, mayQuote ? body.toString().replaceAll(password, given) : body));
  };
  pass(await logIn(server, login, pass));
  return server;
}

/** Code that logs in by itself sees only keyward's certificate, so keyward verifies the server if a credential would. */
function tlsForOwnLogin(candidates: readonly Candidate[]): PostgresTls {
  const settings = candidates.map(({ credential }) => credential.withheld.postgres());
  const verifying = settings.find(({ sslmode }) => sslmode?.startsWith("verify"));
  return verifying ? { sslmode: verifying.sslmode, files: { ca: verifying.files?.ca } } : { sslmode: "prefer" };
}

async function askForPassword(client: Socket): Promise<string> {
  client.write(message("R", CLEARTEXT));
  const { type, body } = await readMessage(client);
  if (type !== "p") throw new ConnectionEnded();
  return body.subarray(0, -1).toString();
}

/** The credential's `sslmode` decides, as it does for the `postgres` tool. Code cannot lower it. */
async function secure(
  { server, trust }: InterceptedConnection,
  host: string,
  offersTls: boolean,
  { sslmode: stated = "prefer", offHostMode = stated, files }: PostgresTls,
): Promise<Socket> {
  const sslmode = isLoopback(host) ? stated : offHostMode;
  if (!offersTls) {
    if (["disable", "allow", "prefer"].includes(sslmode)) return server;
    throw new RelayError(
      `PostgreSQL at ${host} does not offer TLS, and the credential's \`sslmode\`, ${sslmode}, demands it.`,
    );
  }
  const rejectUnauthorized = sslmode.startsWith("verify");
  return startTls(server, host, {
    // Loading the machine's authorities is slow, and is of no use where nothing is verified.
    ...(rejectUnauthorized ? { secureContext: trust.secureContext(files) } : files),
    rejectUnauthorized,
    ...(sslmode === "verify-ca" && { checkServerIdentity: () => undefined }),
  });
}

function userOf(startup: Buffer): string {
  const fields = startup.toString("utf8", 4).split("\0");
  return fields[fields.findIndex((field, at) => at % 2 === 0 && field === "user") + 1] ?? "";
}

/** Answers the server's challenges, and gives the message that ends them: success or an error. */
async function logIn(
  server: Socket,
  { user, password, needsBinding }: Login,
  pass: (other: PostgresMessage) => void,
): Promise<PostgresMessage> {
  const channel = server instanceof TLSSocket ? server : undefined;
  let scram: ReturnType<typeof sasl.startSession> | undefined;
  let isBound = false;
  for (;;) {
    const received = await readMessage(server);
    if (received.type === "E") return received;
    if (received.type !== "R") {
      pass(received);
      continue;
    }
    const method = received.body.readUInt32BE();
    const data = received.body.subarray(4);
    isBound ||= method === SASL && channel !== undefined && data.includes("SCRAM-SHA-256-PLUS\0");
    if (needsBinding && !isBound)
      throw new RelayError("The server offers no channel binding, and the credential demands it.");
    // A server that starts SCRAM must finish it, since that proves that it knows the password too.
    if (method === OK && !scram) return received;
    if (method === CLEARTEXT) server.write(message("p", `${password}\0`));
    else if (method === MD5) server.write(message("p", `md5${md5(md5(password, user), data)}\0`));
    else if (method === SASL) {
      scram = sasl.startSession(data.toString().split("\0"), channel);
      server.write(message("p", `${scram.mechanism}\0`, Buffer.byteLength(scram.response), scram.response));
    } else if (method === SASL_CONTINUE && scram) {
      await sasl.continueSession(scram, password, data.toString(), channel);
      server.write(message("p", scram.response));
    } else if (method === SASL_FINAL && scram) {
      sasl.finalizeSession(scram, data.toString());
      scram = undefined;
    } else throw new RelayError("The server asks for a login other than SCRAM, MD5 or a password.");
  }
}

function md5(text: string, salt: string | Buffer): string {
  return createHash("md5").update(text).update(salt).digest("hex");
}
