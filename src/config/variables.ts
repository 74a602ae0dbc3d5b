import { resolve } from "node:path";
import type { Json } from "../core/json.js";
import type { Environment } from "../core/settings.js";

/** A top-level setting that the configuration leaves out and a variable gives. */
export interface ImpliedSetting {
  readonly key: string;
  readonly variable: string;
  readonly value: Json;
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
  ["KEYWARD_MASTER_KEY", "master_key", () => ({ env: "KEYWARD_MASTER_KEY" })],
  ["NOETL_TLS_CERT", "tls", noetlTls],
  ["NOETL_TLS_KEY", "tls", noetlTls],
  ["NOETL_TLS_CLIENT_CA", "tls", noetlTls],
];

export function impliedSettings(written: object, env: Environment, cwd: string): ImpliedSetting[] {
  const implied: ImpliedSetting[] = [];
  for (const [variable, key, read] of VARIABLES) {
    const text = env[variable]?.trim();
    if (!text || Object.hasOwn(written, key) || implied.some((earlier) => earlier.key === key)) continue;
    implied.push({ key, variable, value: read(text, { env, cwd }) });
  }
  return implied;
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
