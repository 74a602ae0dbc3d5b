import { KeywardError } from "../../core/errors.js";
import { type Field, parseField } from "../field.js";
import type { ProviderType } from "../provider.js";
import { type Reference, badReference, checked, pathSegments } from "../reference.js";
import { findCluster } from "./cluster.js";
import { type KubernetesTarget, openSession } from "./session.js";
import { type KubernetesSettings, NAMESPACE, kubernetesDefaults, kubernetesSettings } from "./settings.js";

const SECRET_NAME = /^[a-z0-9][a-z0-9.-]{0,252}$/;

/** Kubernetes Secrets: `<secret>`, `[<namespace>/]<secret>/<key>` or `[<namespace>/]<secret>#<key>`. */
export const kubernetes: ProviderType<KubernetesSettings, KubernetesTarget> = {
  type: "k8s",
  aliases: ["kubernetes"],
  example: "prod/db/password",
  settings: kubernetesSettings,
  defaults: kubernetesDefaults,
  alternatives: [
    ["server", "endpoint", "context"],
    ["server", "endpoint", "kubeconfig"],
  ],
  patternProblem(pattern) {
    if (/[^a-z0-9.*/-]/.test(pattern)) return "Kubernetes names have only lower-case letters, digits, `-` and `.`.";
    const slashes = pattern.split("/").length - 1;
    const fits = slashes === 1 || (slashes === 0 && pattern.includes("**"));
    return fits ? undefined : "Write `<namespace>/<secret>`, without a key.";
  },
  create(settings, http) {
    const found = findCluster(settings);
    const [cluster, fault] = found instanceof KeywardError ? [{ server: "" }, found] : [found, undefined];
    return {
      parse(reference) {
        const { namespace = settings.namespace ?? cluster.namespace ?? "default", name, field } = partsOf(reference);
        return {
          canonical: `${namespace}/${name}`,
          endpoint: cluster.server,
          fault,
          namespace: checked(namespace, NAMESPACE, "namespace"),
          name: checked(name, SECRET_NAME, "secret name: Kubernetes takes lower-case letters, digits, `-` and `.`"),
          version: reference.version,
          field,
          unwrap: true,
        };
      },
      connect: (_target, login, signal) =>
        openSession(cluster, { token: settings.token, connection: http.connection, login }, signal),
    };
  },
};

function partsOf({ name, fragment }: Reference): { namespace?: string; name: string; field: Field } {
  const [first = "", second, third, extra] = pathSegments(name);
  const field = parseField(fragment);
  if (extra !== undefined) throw badReference("has more than a namespace, a secret and a key");
  if (second === undefined) return { name: first, field };
  if (third === undefined) {
    return fragment === undefined ? { name: first, field: [second] } : { namespace: first, name: second, field };
  }
  if (field === "*") throw badReference("names a key and `#*`");
  return { namespace: first, name: second, field: [third, ...field] };
}
