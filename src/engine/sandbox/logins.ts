import { homedir } from "node:os";
import { delimiter, isAbsolute, join } from "node:path";
import type { Environment } from "../../core/settings.js";

const UNDER_HOME = [
  ...[".aws", ".azure", ".config/gcloud", ".boto", ".gsutil", ".oci", ".kube", ".vault-token", ".terraform.d"],
  ...[".ssh", ".gnupg", ".docker", ".config/gh", ".git-credentials", ".netrc", ".npmrc", ".pypirc"],
  ...[".pgpass", ".snowflake", ".snowsql", ".duckdb/stored_secrets"],
];

const NAMED_BY_VARIABLE = [
  ...["AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE"],
  ...["AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_CONFIG"],
  ...["AZURE_CONFIG_DIR", "AZURE_FEDERATED_TOKEN_FILE", "AZURE_CLIENT_CERTIFICATE_PATH", "KUBECONFIG"],
];

/** Where this machine's user keeps logins to clouds and other services. */
export function ambientLogins(env: Environment): string[] {
  const named = NAMED_BY_VARIABLE.flatMap((name) => env[name]?.split(delimiter) ?? []).filter(Boolean);
  return [
    ...UNDER_HOME.map((name) => join(env.HOME ?? homedir(), name)),
    ...named.map((path) => (isAbsolute(path) ? path : join(process.cwd(), path))),
    "/var/run/secrets",
  ];
}
