import type { Credential } from "../../core/credential.js";
import { KeywardError } from "../../core/errors.js";
import type { JsonObject } from "../../core/json.js";
import { Secret } from "../../core/secret.js";
import { credentialText, keysOf, ownCredentials } from "./credentials.js";
import { ToolError, configError } from "./errors.js";
import { asText } from "./fields.js";
import { libpqParameters } from "./postgres/login.js";
import type { ToolCall } from "./tool.js";

type Variables = Readonly<Record<string, readonly string[]>>;

const AWS: Variables = {
  AWS_ACCESS_KEY_ID: ["access_key_id"],
  AWS_SECRET_ACCESS_KEY: ["secret_access_key"],
  AWS_SESSION_TOKEN: ["session_token"],
  AWS_DEFAULT_REGION: ["region"],
  AWS_REGION: ["region"],
};

/** By credential type: the variables that a vendor's own clients read, and the keys that fill each. */
const VENDOR_VARIABLES = new Map<string | undefined, Variables>([
  ["aws", AWS],
  ["s3", AWS],
  ["azure", { AZURE_STORAGE_CONNECTION_STRING: ["connection_string"] }],
]);

/** What a child gets on top of the base environment: the credentials under `auth`, then the tool's `env`. */
export function childVariables(call: ToolCall, env: JsonObject): Record<string, string> {
  const written = Object.entries(env).filter(([, value]) => value !== null);
  const variables: [string, string][] = [
    ["KEYWARD_IDEMPOTENCY_KEY", call.idempotencyKey],
    ...ownCredentials(call).flatMap(([name, credential]) => [...vendors(call, credential), ...named(name, credential)]),
    ...written.map(([name, value]): [string, string] => [name, asText(value)]),
  ];
  for (const [name, value] of variables) {
    if (!/^[A-Za-z_]\w*$/.test(name)) {
      throw configError(`\`${name}\` cannot be a variable's name.`, "Use letters, digits and `_`, and no digit first.");
    }
    refuseNul(`The variable ${name}`, value);
  }
  return Object.fromEntries(variables);
}

export function refuseNul(what: string, value: string): void {
  if (!value.includes("\0")) return;
  throw new KeywardError("invalid_value", `${what} holds a NUL byte, which it cannot carry.`, "Pass it as base64.");
}

function named(name: string, credential: Credential): [string, string][] {
  const whole: [string, Secret][] = credential.value instanceof Secret ? [[name, credential.value]] : [];
  const parts = Object.entries(keysOf(credential)).map(([key, secret]): [string, Secret] => [`${name}_${key}`, secret]);
  return [...whole, ...parts].map(([label, secret]) => [label.toUpperCase().replace(/\W/g, "_"), secret.revealText()]);
}

function vendors(call: ToolCall, credential: Credential): [string, string][] {
  if (credential.type === "postgres") return libpqVariables(call, credential);
  return Object.entries(VENDOR_VARIABLES.get(credential.type) ?? {}).flatMap(([variable, keys]): [string, string][] => {
    const value = credentialText(credential, ...keys);
    return value === undefined ? [] : [[variable, value]];
  });
}

/** All of the credential's parameters or none, so that a client never connects with one missing. */
function libpqVariables(call: ToolCall, credential: Credential): [string, string][] {
  try {
    const parameters = libpqParameters(credential);
    // Inside a connection string it may be escaped, and then the masker does not know it.
    if (parameters.password !== undefined) call.conceal(parameters.password);
    return Object.entries(parameters).flatMap(([name, value]): [string, string][] => {
      const variable = `PG${name.replace("application_", "app").replace(/_(?!timeout)/g, "")}`.toUpperCase();
      return value === undefined ? [] : [[variable, value]];
    });
  } catch (error) {
    // The code can still read the credential's own variables.
    if (error instanceof ToolError) return [];
    throw error;
  }
}
