import { delimiter, resolve } from "node:path";
import type { Environment } from "../core/settings.js";

/** Settings whose files hold nothing secret, and may be ones that a tool needs too, such as the system's CAs. */
const SHARED_SETTINGS = new Set(["ca", "cert", "client_ca", "sandbox_paths", "duckdb_extensions"]);

/** Variables through which the vendors' SDKs find keyward's logins. */
const LOGIN_FILE_VARIABLES = [
  "AWS_CONFIG_FILE",
  "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
  "AWS_SHARED_CREDENTIALS_FILE",
  "AWS_WEB_IDENTITY_TOKEN_FILE",
  "AZURE_CLIENT_CERTIFICATE_PATH",
  "AZURE_FEDERATED_TOKEN_FILE",
  "GOOGLE_APPLICATION_CREDENTIALS",
  "KUBECONFIG",
];

/** Of the files that the settings name, those that a playbook's code must not see, with the vendors' login files. */
export function ownFiles(settings: object, named: ReadonlySet<string>, env: Environment, cwd: string): string[] {
  const [shared, secret] = [new Set<string>(), new Set<string>()];
  visitStrings(settings, false, (text, isShared) => named.has(text) && (isShared ? shared : secret).add(text));
  const logins = LOGIN_FILE_VARIABLES.flatMap((variable) => env[variable]?.split(delimiter) ?? []).filter(Boolean);
  // One PEM file may serve as both `cert` and `key`.
  const kept = [...named].filter((file) => secret.has(file) || !shared.has(file));
  return [...new Set([...kept, ...logins.map((file) => resolve(cwd, file))])];
}

/** `visit` is also told whether the string is under a shared setting. */
function visitStrings(value: unknown, isShared: boolean, visit: (text: string, isShared: boolean) => unknown): void {
  if (typeof value === "string") visit(value, isShared);
  if (typeof value !== "object" || value === null) return;
  for (const [key, item] of Object.entries(value)) {
    // The keys of an entry's `values` are arbitrary, and may look like a setting.
    if (key !== "values") visitStrings(item, isShared || SHARED_SETTINGS.has(key), visit);
  }
}
