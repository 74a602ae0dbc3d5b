import type { Credential } from "../../../core/credential.js";
import { credentialText, ownCredentials, singleText } from "../credentials.js";
import { configError } from "../errors.js";
import { libpqParameters } from "../postgres/login.js";
import { identifier } from "../sql/names.js";
import type { ToolCall } from "../tool.js";

interface SecretSpec {
  readonly type: string;
  /** The extension that defines this type. */
  readonly extension?: string;
  readonly options: Readonly<Record<string, string | undefined>>;
}

const ENDPOINT_KEYS = ["endpoint", "endpoint_url"];

/** Statements that make a temporary DuckDB secret of each credential. A lone one becomes its type's default. */
export function secretStatements(call: Pick<ToolCall, "credentials" | "conceal">): string[] {
  return ownCredentials(call).flatMap(([name, credential]) => {
    const { type, extension, options } = specOf(credential);
    const isInString = type === "postgres" && credentialText(credential, "password", "db_password") === undefined;
    if (isInString && options.PASSWORD !== undefined) call.conceal(options.PASSWORD);
    // The masker knows an endpoint only as the credential spells it.
    if (options.ENDPOINT !== undefined && !ENDPOINT_KEYS.some((key) => credential.publicKeys.includes(key))) {
      call.conceal(options.ENDPOINT);
    }
    const settings = Object.entries({ ...options, SCOPE: credentialText(credential, "scope") }).flatMap(
      ([key, value]) => {
        if (value?.includes("'")) call.conceal(literal(value).slice(1, -1));
        return value === undefined ? [] : [`${key} ${literal(value)}`];
      },
    );
    const label = name === "auth" ? "" : ` ${identifier(name)}`;
    const create = `CREATE OR REPLACE TEMPORARY SECRET${label} (${[`TYPE ${type}`, ...settings].join(", ")})`;
    return extension ? [`LOAD ${extension}`, create] : [create];
  });
}

export function literal(text: string): string {
  return `'${text.replaceAll("'", "''")}'`;
}

function specOf(credential: Credential): SecretSpec {
  const key = (...names: string[]): string | undefined => credentialText(credential, ...names);
  switch (credential.type ?? (key("key_id") === undefined ? undefined : "hmac")) {
    case "postgres": {
      const given = Object.entries(libpqParameters(credential));
      const options = Object.fromEntries(given.map(([name, value]) => [name.toUpperCase(), value]));
      return { type: "postgres", extension: "postgres", options };
    }
    case "aws":
    case "s3": {
      const endpoint = key(...ENDPOINT_KEYS);
      const options = {
        KEY_ID: key("access_key_id", "aws_access_key_id", "key_id"),
        SECRET: key("secret_access_key", "aws_secret_access_key", "secret_key"),
        SESSION_TOKEN: key("session_token", "aws_session_token"),
        REGION: key("region"),
        // DuckDB takes an endpoint without its scheme.
        ENDPOINT: endpoint?.replace(/^https?:\/\/|\/$/gi, ""),
        USE_SSL: /^http:\/\//i.test(endpoint ?? "") ? "false" : undefined,
        URL_STYLE: key("url_style") ?? (endpoint === undefined ? undefined : "path"),
      };
      return { type: "s3", extension: "httpfs", options };
    }
    case "gcs":
    case "gcs_hmac":
    case "hmac": {
      const options = {
        KEY_ID: key("key_id", "access_key_id"),
        SECRET: key("secret_key", "secret_access_key", "secret"),
      };
      if (options.KEY_ID !== undefined) return { type: "gcs", extension: "httpfs", options };
      throw configError(
        `The credential \`${credential.name}\` has no \`key_id\`.`,
        "DuckDB reaches GCS with an HMAC key.",
      );
    }
    case "snowflake": {
      const names = ["account", "user", "password", "database", "warehouse", "role"];
      const options = Object.fromEntries(names.map((name) => [name.toUpperCase(), key(`sf_${name}`, name)]));
      return { type: "snowflake", extension: "snowflake", options };
    }
    case "bearer":
      return { type: "http", options: { BEARER_TOKEN: singleText(credential) ?? key("token", "access_token") } };
    default:
      throw configError(
        `DuckDB has no kind of secret for the credential \`${credential.name}\`.`,
        "Give its entry a `type`: postgres, s3, hmac, snowflake or bearer.",
      );
  }
}
