import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

export interface TestCertificate {
  key: string;
  cert: string;
}

/** A new self-signed certificate for loopback. It is its own authority, and serves a server or a client. */
export function makeCertificate(
  commonName = "localhost",
  altNames = "IP:127.0.0.1,DNS:localhost",
  extensions: string[] = [],
): TestCertificate {
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -keyout -".split(" ");
  const names = [
    "-subj",
    `/CN=${commonName}`,
    "-addext",
    `subjectAltName=${altNames}`,
    ...extensions.flatMap((each) => ["-addext", each]),
  ];
  const pem = execFileSync("openssl", [...request, ...names], {
    encoding: "utf8",
    stdio: ["ignore", "pipe", "ignore"],
  });
  const start = pem.indexOf("-----BEGIN CERTIFICATE-----");
  return { key: pem.slice(0, start), cert: pem.slice(start) };
}

let shared: TestCertificate | undefined;

/** One certificate for all the loopback servers of a test file. */
export const testCertificate = () => (shared ??= makeCertificate());

/** A leaf for loopback and for `*.keyward.test`, signed by an intermediate whose root is thrown away. */
export function makeChain() {
  const directory = mkdtempSync(join(tmpdir(), "keyward-chain-"));
  const issue = (name: string, ...more: string[]) => {
    const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=${name}`;
    const args = [...`${request} -keyout ${name}.key -out ${name}.pem`.split(" "), ...more];
    execFileSync("openssl", args, { cwd: directory, stdio: "ignore" });
    const read = (file: string) => readFileSync(join(directory, file), "utf8");
    return { key: read(`${name}.key`), cert: read(`${name}.pem`) };
  };
  const signedBy = (name: string) => ["-CA", `${name}.pem`, "-CAkey", `${name}.key`];
  try {
    issue("root");
    const intermediate = issue("intermediate", ...signedBy("root")).cert;
    const names = "subjectAltName=IP:127.0.0.1,DNS:*.keyward.test,URI:spiffe://example.com/ns/leaf";
    const leaf = issue("leaf", ...signedBy("intermediate"), "-addext", names, "-addext", "basicConstraints=CA:FALSE");
    const sibling = issue("sibling", ...signedBy("root"), "-addext", names, "-addext", "basicConstraints=CA:FALSE");
    return { intermediate, leaf, sibling };
  } finally {
    rmSync(directory, { recursive: true });
  }
}
