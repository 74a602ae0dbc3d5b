import type * as Kubernetes from "@kubernetes/client-node";
import { type ConnectionOptions, Network } from "../../core/network/index.js";
import { parseProxy } from "../../core/network/proxy.js";
import type { SecretSetting } from "../../core/settings.js";
import { missingSetting } from "../failure.js";
import { Http, type HttpReply } from "../runtime/http.js";
import { type Login, revealToken } from "../runtime/login.js";
import type { KubernetesCluster } from "./cluster.js";
import { type KubeconfigCluster, type KubeconfigContext, pemOf, readContext } from "./kubeconfig.js";
import { type ClusterIdentity, identityOf } from "./user.js";

type Sdk = typeof Kubernetes;

/** What keyward's own settings say. Each part replaces the kubeconfig's. */
export interface ClusterLogin {
  readonly token?: SecretSetting;
  readonly connection: ConnectionOptions;
  readonly login?: Login;
}

export interface ClusterConnection {
  readonly sdk: Sdk;
  /** When the login ends, in milliseconds since the epoch. */
  readonly expiresAt?: number;
  /** For one of the SDK's APIs. `refusal` makes the error for a reply that is no success. */
  configure(signal: AbortSignal, refusal: (reply: HttpReply) => Error): Kubernetes.Configuration;
  close(): Promise<void>;
}

export async function connect(
  cluster: KubernetesCluster,
  own: ClusterLogin,
  signal?: AbortSignal,
): Promise<ClusterConnection> {
  const context = currentContext(cluster);
  const identity = await logIn(cluster, context, own, signal);
  const inherited = context ? connectionTo(context.cluster) : { ca: cluster.ca?.read().revealText() };
  const { ca = inherited.ca, servername = inherited.servername, proxy = inherited.proxy } = own.connection;
  const { cert, key } = identity;
  const options = { ...inherited, ca, servername, proxy, cert, key };
  const http = new Http(cluster.variables?.network ?? new Network({}), () => options);
  const sdk = await import("@kubernetes/client-node");

  return {
    sdk,
    expiresAt: identity.expiresAt,
    configure(signal, refusal) {
      // The SDK's own transport opens a connection for every call, follows redirects and quotes replies in its errors.
      const send = async (request: Kubernetes.RequestContext): Promise<Kubernetes.ResponseContext> => {
        const reply = await http.send({
          url: request.getUrl(),
          method: request.getHttpMethod(),
          headers: {
            accept: "application/json",
            "content-type": request.getHeaders()["Content-Type"],
            ...identity.headers(),
          },
          body: request.getBody() as string | undefined,
          signal,
        });
        if (reply.status >= 300) throw refusal(reply);
        const body = { text: () => Promise.resolve(reply.body.toString()), binary: () => Promise.resolve(reply.body) };
        const type = request.getUrl().includes("/log?") ? "text/plain" : "application/json";
        return new sdk.ResponseContext(reply.status, { "content-type": type }, body);
      };
      return sdk.createConfiguration({
        baseServer: new sdk.ServerConfiguration(cluster.server, {}),
        httpApi: { send: (request) => new sdk.Observable(send(request)) },
      });
    },
    close: () => http.close(),
  };
}

/** Read again for each login, since `kubectl config` and cloud CLIs rewrite a user's token in place. */
function currentContext({ kubeconfig, server }: KubernetesCluster): KubeconfigContext | undefined {
  const context = kubeconfig && readContext(kubeconfig.files, kubeconfig.context);
  if (!context || context.server === server) return context;
  throw missingSetting(`The context \`${context.name}\` now names another server.`, "Reload keyward to use it.");
}

function connectionTo(cluster: KubeconfigCluster): ConnectionOptions {
  const proxy = cluster["proxy-url"];
  return {
    ca: pemOf(cluster["certificate-authority-data"], cluster["certificate-authority"]),
    servername: cluster["tls-server-name"],
    rejectUnauthorized: cluster["insecure-skip-tls-verify"] !== true,
    proxy: proxy === undefined ? undefined : parseProxy(proxy, "The kubeconfig's `proxy-url`"),
  };
}

/** The API server prefers a certificate to a token, so an entry's login is sent without keyward's certificate. */
async function logIn(
  cluster: KubernetesCluster,
  context: KubeconfigContext | undefined,
  { login, token = cluster.token, connection: { cert, key } }: ClusterLogin,
  signal: AbortSignal | undefined,
): Promise<ClusterIdentity> {
  if (login) {
    const given = login.revealToken();
    if (given === undefined) throw login.unusable("a `token`");
    return { headers: () => ({ authorization: `Bearer ${given}` }) };
  }
  if (token ?? cert) {
    const headers = (): Record<string, string | undefined> => ({
      authorization: token && `Bearer ${revealToken(token)}`,
    });
    return { headers, cert: cert?.toString(), key: key?.toString() };
  }
  if (!context) throw missingSetting("No login is configured.", "Set the provider's `token`.");
  return identityOf(context, cluster.variables?.env ?? {}, signal);
}
