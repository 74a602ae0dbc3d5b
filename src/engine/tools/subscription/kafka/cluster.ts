import type { Socket } from "node:net";
import { Duplex, PassThrough } from "node:stream";
import kafkajs, { type Cluster, type ISocketFactory } from "kafkajs";
import { KeywardError } from "../../../../core/errors.js";
import { untilAborted } from "../../../../core/http-exchange.js";
import { Sockets, parseServers } from "../../sockets.js";
import type { ToolCall } from "../../tool.js";
import { kafkaError } from "./errors.js";
import type { KafkaLogin } from "./login.js";

/** For a connection's TCP and TLS, each of which has a shorter limit of its own. */
const CONNECT_TIMEOUT_MS = 30_000;

/** Lends `work` connections of its own, which end with it or when the signal fires. Errors come out classified. */
export async function withCluster<T>(
  call: Pick<ToolCall, "admit" | "workspace">,
  login: KafkaLogin,
  signal: AbortSignal,
  work: (cluster: Cluster) => Promise<T>,
): Promise<T> {
  const sockets = new Sockets(call);
  const refusal = new AbortController();
  // kafkajs keeps only the text of a socket's error, and would try again where keyward has refused.
  let lastFailure: unknown;
  const open = async (broker: string): Promise<Socket> => {
    try {
      const [server] = parseServers(broker, ["kafka"], 0) as [URL];
      const { socket, reached } = await sockets.dial(server);
      return login.tls ? await sockets.secure(socket, reached, login.tls) : socket;
    } catch (error) {
      if (error instanceof KeywardError) refusal.abort(error);
      lastFailure = error;
      throw error;
    }
  };
  const cluster = createCluster(login, socketFactory(open));
  try {
    const working = cluster.connect().then(() => work(cluster));
    return await untilAborted(untilAborted(working, refusal.signal), signal);
  } catch (error) {
    signal.throwIfAborted();
    throw kafkaError(error, lastFailure);
  } finally {
    sockets.close();
    await cluster.disconnect().catch(() => undefined);
  }
}

/** kafkajs hands out its view of the cluster only to a partition assigner, which a consumer creates at once. */
function createCluster({ brokers, sasl }: KafkaLogin, factory: ISocketFactory): Cluster {
  const kafka = new kafkajs.Kafka({
    clientId: "keyward",
    brokers: brokers.map(({ host }) => host),
    sasl,
    socketFactory: factory,
    connectionTimeout: CONNECT_TIMEOUT_MS,
    // Enough to try each broker, and to outlast a brief election. The rest is for the playbook's policy.
    retry: { retries: brokers.length + 2, initialRetryTime: 50, maxRetryTime: 200 },
    logLevel: kafkajs.logLevel.NOTHING,
  });
  const clusters: Cluster[] = [];
  kafka.consumer({
    groupId: "unused",
    allowAutoTopicCreation: false,
    partitionAssigners: [
      (context) => {
        clusters.push(context.cluster);
        return kafkajs.PartitionAssigners.roundRobin(context);
      },
    ],
  });
  if (clusters[0]) return clusters[0];
  throw new KeywardError("missing_dependency", "This version of kafkajs is not supported.", "Install kafkajs 2.2.");
}

/** kafkajs wants a socket at once, and admitting a broker takes time. So it gets a stream that is joined to one later. */
function socketFactory(open: (broker: string) => Promise<Socket>): ISocketFactory {
  return ({ host, port, onConnect }) => {
    const [readable, writable] = [new PassThrough(), new PassThrough()];
    const stream = Duplex.from({ readable, writable });
    const fail = (error: unknown): Duplex => stream.destroy(error as Error);
    open(`${host.includes(":") && !host.startsWith("[") ? `[${host}]` : host}:${port}`).then((socket) => {
      writable.pipe(socket.on("error", fail)).pipe(readable);
      onConnect();
    }, fail);
    return Object.assign(stream, { unref: () => stream }) as Socket;
  };
}
