import type { RequestOptions } from "node:https";
import type * as Kubernetes from "@kubernetes/client-node";
import type { SecretSetting } from "../../core/settings.js";
import { ProviderFailure, missingSetting } from "../failure.js";
import { type ConnectionOptions, Http, type HttpReply } from "../runtime/http.js";
import { type Login, revealToken } from "../runtime/login.js";
import type { KubernetesCluster } from "./cluster.js";

type Sdk = typeof Kubernetes;

export interface ClusterLogin {
  readonly token?: SecretSetting;
  readonly ca: ConnectionOptions["ca"];
  readonly login?: Login;
}

export interface ClusterConnection {
  readonly sdk: Sdk;
  /** For one of the SDK's APIs. `refusal` makes the error for a reply that is no success. */
  configure(signal: AbortSignal, refusal: (reply: HttpReply) => Error): Kubernetes.Configuration;
  close(): Promise<void>;
}

interface Access {
  readonly connection: ConnectionOptions;
  readonly headers: Readonly<Record<string, string>>;
}

export async function connect(
  cluster: KubernetesCluster,
  { token = cluster.token, ca, login }: ClusterLogin,
): Promise<ClusterConnection> {
  const given = login?.revealToken();
  if (login && given === undefined) throw login.unusable("a `token`");
  if (!login && !token && !cluster.kubeconfig) {
    throw missingSetting("No login is configured.", "Set the provider's `token`.");
  }
  const sdk = await import("@kubernetes/client-node");
  const access = await kubeconfigAccess(sdk, cluster, !login && !token);
  const authority = ca ?? access.connection.ca ?? cluster.ca?.read().revealText();
  const http = new Http(() => ({ ...access.connection, ca: authority }));
  const headers = (): Access["headers"] => {
    const bearer = given ?? (token && revealToken(token));
    return bearer === undefined ? access.headers : { authorization: `Bearer ${bearer}` };
  };

  return {
    sdk,
    configure(signal, refusal) {
      // The SDK's own transport opens a connection for every call, follows redirects and quotes replies in its errors.
      const send = async (request: Kubernetes.RequestContext): Promise<Kubernetes.ResponseContext> => {
        const reply = await http.send({
          url: request.getUrl(),
          method: request.getHttpMethod(),
          headers: { accept: "application/json", "content-type": request.getHeaders()["Content-Type"], ...headers() },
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

/** The SDK knows the kubeconfig's logins: certificates, tokens, exec plug-ins and OIDC. */
async function kubeconfigAccess(sdk: Sdk, { kubeconfig }: KubernetesCluster, asItsUser: boolean): Promise<Access> {
  if (!kubeconfig) return { connection: {}, headers: {} };
  const options: RequestOptions = {};
  const config = new sdk.KubeConfig();
  try {
    const parts = kubeconfig.files.map((file) => {
      const part = new sdk.KubeConfig();
      part.loadFromFile(file, { onInvalidEntry: "filter" });
      return part;
    });
    const contexts = parts.flatMap((part) => part.contexts);
    const clusters = parts.flatMap((part) => part.clusters);
    // The SDK applies a cluster's authority only when the context has a user.
    const nameless = contexts.map(({ user }) => ({ name: user }));
    const users = asItsUser ? [...parts.flatMap((part) => part.users), ...nameless] : nameless;
    config.loadFromOptions({ clusters, contexts, users, currentContext: kubeconfig.context });
    await config.applyToHTTPSOptions(options);
  } catch {
    const hint = `Check that \`kubectl --context ${kubeconfig.context} get secrets\` works for keyward's user.`;
    throw new ProviderFailure("broken", "the kubeconfig's login could not be had", { hint });
  }
  const { ca, cert, key, servername, rejectUnauthorized } = options as ConnectionOptions;
  const connection = { ca, cert, key, servername, proxy: config.getCurrentCluster()?.proxyUrl };
  const headers = (options.headers ?? {}) as Access["headers"];
  return { connection: { ...connection, rejectUnauthorized: rejectUnauthorized ?? true }, headers };
}
