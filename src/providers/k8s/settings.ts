import { existsSync, statSync } from "node:fs";
import { delimiter, join } from "node:path";
import type { SecretSetting, SettingsContext } from "../../core/settings.js";
import type { CommonSettings, SettingsShape } from "../provider.js";
import { address, text } from "../setting-types.js";
import { Variables } from "../variables.js";
import { loginFilesOf } from "./kubeconfig.js";

export const POD_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount";

export const NAMESPACE = /^[a-z0-9][a-z0-9-]{0,62}$/;

export interface KubernetesSettings {
  readonly server?: string;
  readonly endpoint?: string;
  readonly token?: SecretSetting;
  readonly namespace?: string;
  readonly kubeconfig?: string;
  readonly context?: string;
}

/** What the environment offers, for when the settings name no cluster. */
export interface AmbientClusters {
  readonly kubeconfigs?: readonly string[];
  readonly variables?: Variables;
  /** Lets a reload see that a kubeconfig has changed. */
  readonly modified?: readonly number[];
  readonly pod?: { readonly server: string; readonly token: SecretSetting };
}

export function kubernetesSettings(context: SettingsContext): SettingsShape<KubernetesSettings> {
  return {
    server: address.describe("The API server. Default: the kubeconfig's, or the pod's own cluster."),
    endpoint: address.describe("Another name for `server`."),
    token: context.secret.describe("A bearer token. Default: the kubeconfig's user, or the pod's service account."),
    namespace: text.regex(NAMESPACE, "must be a namespace's name").describe("For references that name none."),
    kubeconfig: context.path.describe("Default: KUBECONFIG, else ~/.kube/config."),
    context: text.describe("A context of the kubeconfig. Default: its current one."),
  };
}

export function kubernetesDefaults(
  context: SettingsContext,
  written: KubernetesSettings = {},
): KubernetesSettings & AmbientClusters & Pick<CommonSettings, "ca"> {
  const variables = new Variables(context);
  const named = variables.address("NOETL_K8S_API_URL");
  const server = named ?? podServer(variables);
  const kubeconfigs = named ? undefined : variables.text("KUBECONFIG")?.split(delimiter).filter(Boolean);
  const files = written.kubeconfig
    ? [written.kubeconfig]
    : (kubeconfigs ?? [variables.inHome(".kube", "config") ?? ""]);
  // They are keyward's own logins, which the sandbox must hide.
  for (const file of written.kubeconfig ? loginFilesOf(written.kubeconfig) : []) variables.secretAt(file);
  return {
    token: variables.secret("NOETL_K8S_TOKEN") ?? variables.secretFile("NOETL_K8S_TOKEN_FILE"),
    ca: variables.certificate("NOETL_K8S_CA_FILE"),
    namespace: variables.text("NOETL_K8S_NAMESPACE"),
    kubeconfigs,
    modified:
      (written.server ?? written.endpoint)
        ? undefined
        : files.filter((file) => existsSync(file)).map((file) => statSync(file).mtimeMs),
    variables,
    pod: server ? { server, token: context.secretFrom({ file: join(POD_ACCOUNT, "token") }) } : undefined,
  };
}

function podServer(variables: Variables): string | undefined {
  const host = variables.text("KUBERNETES_SERVICE_HOST");
  const port = variables.text("KUBERNETES_SERVICE_PORT") ?? "443";
  return host && `https://${host.includes(":") ? `[${host}]` : host}:${port}`;
}
