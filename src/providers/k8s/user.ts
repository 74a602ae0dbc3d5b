import type { RequestOptions } from "node:https";
import * as z from "zod";
import { parseJson, stringifyJson } from "../../core/json.js";
import type { Environment } from "../../core/settings.js";
import { ProviderFailure } from "../failure.js";
import type { HttpRequest } from "../runtime/http.js";
import { revealToken } from "../runtime/login.js";
import { failureInText, runLoginProgram } from "../runtime/program.js";
import { fileSetting, unsupported } from "../variables.js";
import { type ExecPlugin, type KubeconfigContext, type KubeconfigUser, pemOf } from "./kubeconfig.js";

/** How requests show who they are from. */
export interface ClusterIdentity {
  /** Called for each request, since a token's file may be replaced at any time. */
  headers(): HttpRequest["headers"];
  readonly cert?: string;
  readonly key?: string;
  readonly expiresAt?: number;
}

interface IssuedLogin extends Omit<ClusterIdentity, "headers"> {
  readonly authorization?: string;
}

const execCredential = z.object({
  status: z.object({
    token: z.string().nullish(),
    clientCertificateData: z.string().nullish(),
    clientKeyData: z.string().nullish(),
    expirationTimestamp: z.string().nullish(),
  }),
});

/**
 * Logs in as kubectl does. The SDK is not used for this: it ignores `tokenFile` and impersonated groups, runs a plug-in
 * from the wrong directory and without KUBERNETES_EXEC_INFO, and does not say when the plug-in's token ends.
 */
export async function identityOf(
  context: KubeconfigContext,
  env: Environment,
  signal?: AbortSignal,
): Promise<ClusterIdentity> {
  const { user } = context;
  const cert = pemOf(user["client-certificate-data"], user["client-certificate"]);
  const key = pemOf(user["client-key-data"], user["client-key"]);
  const hint = `Check that \`kubectl --context ${context.name} get secrets\` works for keyward's user.`;
  let issued: IssuedLogin = {};
  if (user["auth-provider"]) issued = await fromAuthProvider(user["auth-provider"], hint);
  else if (user.exec && !cert && !fixedAuthorization(user))
    issued = await fromPlugin(user.exec, context, { env, hint, signal });
  return {
    cert: cert ?? issued.cert,
    key: key ?? issued.key,
    expiresAt: issued.expiresAt,
    headers: () => ({ authorization: fixedAuthorization(user) ?? issued.authorization, ...impersonation(user) }),
  };
}

function fixedAuthorization(user: Partial<KubeconfigUser>): string | undefined {
  const { tokenFile, token, username, password = "" } = user;
  if (tokenFile) return `Bearer ${revealToken(fileSetting(tokenFile))}`;
  if (token) return `Bearer ${token}`;
  return username && `Basic ${Buffer.from(`${username}:${password}`).toString("base64")}`;
}

function impersonation(user: Partial<KubeconfigUser>): HttpRequest["headers"] {
  const extras = Object.entries(user["as-user-extra"] ?? {});
  return {
    "impersonate-user": user.as,
    "impersonate-uid": user["as-uid"],
    "impersonate-group": user["as-groups"] ?? undefined,
    ...Object.fromEntries(extras.map(([name, values]) => [`impersonate-extra-${encodeURIComponent(name)}`, values])),
  };
}

async function fromPlugin(
  plugin: ExecPlugin,
  context: KubeconfigContext,
  { env, hint, signal }: { env: Environment; hint: string; signal?: AbortSignal },
): Promise<IssuedLogin> {
  if (plugin.interactiveMode === "Always") {
    throw unsupported("a kubeconfig plug-in with `interactiveMode: Always`", "Use a login that needs no terminal.");
  }
  const spec = { interactive: false, cluster: plugin.provideClusterInfo ? clusterInfo(context) : undefined };
  const variables = {
    ...env,
    ...Object.fromEntries((plugin.env ?? []).map(({ name, value }) => [name, value])),
    KUBERNETES_EXEC_INFO: stringifyJson({ kind: "ExecCredential", apiVersion: plugin.apiVersion, spec }),
  };
  const title = "the kubeconfig's plug-in";
  const program = { title, command: plugin.command, args: plugin.args ?? [], env: variables, hint };
  const status = execCredential.safeParse(parseJson(await runLoginProgram(program, signal))).data?.status;
  if (!status?.token && !status?.clientCertificateData)
    throw new ProviderFailure("denied", `${title} printed no login`, { hint });
  return {
    authorization: status.token ? `Bearer ${status.token}` : undefined,
    cert: status.clientCertificateData ?? undefined,
    key: status.clientKeyData ?? undefined,
    expiresAt: Date.parse(status.expirationTimestamp ?? "") || undefined,
  };
}

function clusterInfo({ server, cluster }: KubeconfigContext): object {
  const ca = pemOf(cluster["certificate-authority-data"], cluster["certificate-authority"]);
  return {
    server,
    "tls-server-name": cluster["tls-server-name"],
    "insecure-skip-tls-verify": cluster["insecure-skip-tls-verify"] ?? undefined,
    "certificate-authority-data": ca && Buffer.from(ca).toString("base64"),
    "proxy-url": cluster["proxy-url"],
    config: cluster.extensions?.find(({ name }) => name === "client.authentication.k8s.io/exec")?.extension ?? null,
  };
}

/** `oidc`, and the `gcp` and `azure` of old kubeconfigs. */
async function fromAuthProvider(authProvider: KubeconfigUser["auth-provider"], hint: string): Promise<IssuedLogin> {
  const { KubeConfig } = await import("@kubernetes/client-node");
  const config = new KubeConfig();
  config.loadFromClusterAndUser(
    { name: "cluster", server: "https://unused", skipTLSVerify: false },
    { name: "user", authProvider },
  );
  const options: RequestOptions = {};
  const reason = "the kubeconfig's `auth-provider` gave no login";
  await config.applyToHTTPSOptions(options).catch((error: unknown) => {
    throw failureInText(`${String(error)} ${String((error as Error).cause)}`, reason, hint);
  });
  const { Authorization: authorization } = (options.headers ?? {}) as Record<string, string | undefined>;
  if (authorization === undefined) throw new ProviderFailure("denied", reason, { hint });
  return { authorization };
}
