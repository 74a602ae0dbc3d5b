import { existsSync, readFileSync, readdirSync } from "node:fs";
import { delimiter, join } from "node:path";
import { rootCertificates } from "node:tls";
import { orUndefined } from "../errors.js";

/** Where Debian, Red Hat, SUSE, Alpine and macOS keep their authorities. */
const SYSTEM_BUNDLES = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/ca-bundle.pem",
  "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
  "/etc/ssl/cert.pem",
];
const SYSTEM_DIRECTORIES = ["/etc/ssl/certs", "/etc/pki/tls/certs"];

const CERTIFICATE = /-----BEGIN CERTIFICATE-----([\s\w+/=]+)-----END CERTIFICATE-----/g;

/**
 * The authorities that this machine trusts, in PEM: Node's, the system's as Go finds them, and those named for Python.
 * As for Go and Node, a file that cannot be read adds nothing.
 */
export function machineAuthorities(env: Readonly<NodeJS.ProcessEnv>): string[] {
  const bundle = env.SSL_CERT_FILE || systemBundle();
  const directories = env.SSL_CERT_DIR ? env.SSL_CERT_DIR.split(delimiter) : SYSTEM_DIRECTORIES;
  const extra = [env.NODE_EXTRA_CA_CERTS, env.REQUESTS_CA_BUNDLE, env.CURL_CA_BUNDLE];
  const files = [bundle, ...extra, ...directories.flatMap(filesIn)];
  const texts = [...rootCertificates, ...files.map((file) => (file ? readOrSkip(file) : ""))];
  // Most authorities appear several times, and OpenSSL is slow to parse each.
  return [...new Set(texts.flatMap(certificatesIn))];
}

export function systemBundle(): string | undefined {
  return SYSTEM_BUNDLES.find((file) => existsSync(file));
}

/** The certificates in PEM text, each with the same line breaks however the text was saved. */
export function certificatesIn(text: string): string[] {
  return [...text.matchAll(CERTIFICATE)].map(([, base64 = ""]) => {
    const lines = base64.replace(/\s/g, "").replace(/.{1,64}/g, "$&\n");
    return `-----BEGIN CERTIFICATE-----\n${lines}-----END CERTIFICATE-----\n`;
  });
}

function filesIn(directory: string): string[] {
  return orUndefined(() => readdirSync(directory).map((name) => join(directory, name))) ?? [];
}

export function readOrSkip(file: string): string {
  return orUndefined(() => readFileSync(file, "utf8")) ?? "";
}
