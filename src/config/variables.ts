import { resolve } from "node:path";
import { type Json, isObject } from "../core/json.js";
import type { Environment } from "../core/settings.js";

/** A setting that the configuration leaves out and a variable gives. */
export interface ImpliedSetting {
  readonly path: readonly string[];
  readonly variable: string;
}

type Parser = (text: string, context: { env: Environment; cwd: string }) => Json;

const asIs: Parser = (text) => text;
const asPath: Parser = (text, { cwd }) => resolve(cwd, text);

const BOOLEANS: Readonly<Record<string, boolean>> = {
  true: true,
  yes: true,
  1: true,
  false: false,
  no: false,
  0: false,
};

/** Where two variables give one key, the earlier wins. Providers read their vendors' variables themselves. */
const VARIABLES: readonly (readonly [variable: string, key: string, read: Parser])[] = [
  ["KEYWARD_REGION", "region", asIs],
  ["NOETL_SERVER_REGION", "region", asIs],
  ["KEYWARD_LISTEN", "listen", asIs],
  ["KEYWARD_BEHIND_PROXY", "behind_proxy", (text) => BOOLEANS[text.toLowerCase()] ?? text],
  ["KEYWARD_DATA", "data", asPath],
  ["KEYWARD_SANDBOX", "engine.sandbox", (text) => text.toLowerCase()],
  ["KEYWARD_MASTER_KEY", "master_key", () => ({ env: "KEYWARD_MASTER_KEY" })],
  ["NOETL_TLS_CERT", "tls", noetlTls],
  ["NOETL_TLS_KEY", "tls", noetlTls],
  ["NOETL_TLS_CLIENT_CA", "tls", noetlTls],
];

type Written = Readonly<Record<string, unknown>>;

/** The settings with those added that variables give, and which those are. */
export function withVariables(
  given: Written,
  env: Environment,
  cwd: string,
): { written: Written; implied: ImpliedSetting[] } {
  let written = given;
  const implied: ImpliedSetting[] = [];
  for (const [variable, key, read] of VARIABLES) {
    const text = env[variable]?.trim();
    const path = key.split(".");
    const filled = text ? withDefault(written, path, read(text, { env, cwd })) : undefined;
    if (!filled) continue;
    written = filled;
    implied.push({ path, variable });
  }
  return { written, implied };
}

/** Undefined if the path has a value already. */
function withDefault(settings: Written, [key = "", ...rest]: readonly string[], value: Json): Written | undefined {
  if (rest.length === 0) return settings[key] === undefined ? { ...settings, [key]: value } : undefined;
  const section = settings[key] ?? {};
  const filled = isObject(section) ? withDefault(section, rest, value) : undefined;
  return filled && { ...settings, [key]: filled };
}

/** NoETL's client CA makes a certificate compulsory, so it does here too. */
function noetlTls(_: string, { env, cwd }: { env: Environment; cwd: string }): Json {
  const { NOETL_TLS_CERT: cert, NOETL_TLS_KEY: key, NOETL_TLS_CLIENT_CA: clientCa } = env;
  return {
    ...(cert && { cert: resolve(cwd, cert) }),
    ...(key && { key: resolve(cwd, key) }),
    ...(clientCa && { client_ca: resolve(cwd, clientCa), require_certificate: true }),
  };
}
