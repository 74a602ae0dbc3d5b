import { readdirSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { orUndefined } from "../../core/errors.js";
import { isObject, parseJson } from "../../core/json.js";
import { readOrSkip } from "../../core/network/trust.js";
import type { Environment } from "../../core/settings.js";
import { parseIni } from "../../providers/ini.js";
import { loginFilesOf } from "../../providers/k8s/kubeconfig.js";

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

const ENV_FILE = /^\.env(rc|\.(?!example$|sample$|template$).+)?$/;

/** Where this machine's user keeps logins to clouds and other services. */
export function ambientLogins(env: Environment): string[] {
  return [
    ...UNDER_HOME.map((name) => inHome(env, name)),
    ...NAMED_BY_VARIABLE.flatMap((variable) => pathsIn(env, variable)),
    "/var/run/secrets",
  ];
}

/** The files in which a project keeps its variables, keyward's tokens and master key among them. */
export function envFilesIn(directory: string): string[] {
  try {
    const names = readdirSync(directory).filter((name) => ENV_FILE.test(name));
    // A virtual environment is often called `.env` too.
    return names.map((name) => join(directory, name)).filter(isRegularFile);
  } catch {
    return [];
  }
}

/** The token and key files that those logins point to, which may lie anywhere. Any of `ownFiles` may be a Google login. */
export function filesNamedByLogins(env: Environment, ownFiles: readonly string[]): string[] {
  const places = (variable: string, usual: string): string[] => [...pathsIn(env, variable), inHome(env, usual)];
  const awsFiles = [
    ...places("AWS_CONFIG_FILE", ".aws/config"),
    ...places("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials"),
  ];
  const googleFiles = [
    ...ownFiles.filter(isRegularFile),
    ...pathsIn(env, "GOOGLE_APPLICATION_CREDENTIALS"),
    ...places("CLOUDSDK_CONFIG", ".config/gcloud").map((place) => join(place, "application_default_credentials.json")),
  ];
  return [
    ...places("KUBECONFIG", ".kube/config").flatMap(loginFilesOf),
    ...awsFiles.flatMap(webIdentityFiles),
    ...googleFiles.flatMap(subjectTokenFiles),
  ];
}

/** Reading a pipe would block. */
function isRegularFile(path: string): boolean {
  return orUndefined(() => statSync(path).isFile()) ?? false;
}

function inHome(env: Environment, name: string): string {
  return join(env.HOME ?? homedir(), name);
}

function pathsIn(env: Environment, variable: string): string[] {
  const paths = env[variable]?.split(delimiter).filter(Boolean) ?? [];
  return paths.map((path) => (path.startsWith("~/") ? inHome(env, path.slice(2)) : resolve(path)));
}

function webIdentityFiles(awsFile: string): string[] {
  const profiles = [...parseIni(readOrSkip(awsFile)).values()];
  return profiles.flatMap((profile) => profile.get("web_identity_token_file") ?? []).map((path) => resolve(path));
}

/** A Google `external_account` logs in with the token in another file. */
function subjectTokenFiles(keyFile: string): string[] {
  const key = parseJson(readOrSkip(keyFile));
  const source = isObject(key) ? key.credential_source : undefined;
  return isObject(source) && typeof source.file === "string" ? [resolve(source.file)] : [];
}
