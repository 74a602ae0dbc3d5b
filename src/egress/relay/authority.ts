import { KeyObject, randomBytes, webcrypto } from "node:crypto";
import { isIP } from "node:net";
import { type SecureContext, createSecureContext } from "node:tls";
import * as x509 from "@peculiar/x509";
import { LRUCache } from "lru-cache";

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const DAY_MS = 86_400_000;
/** Longer than an execution stays in one process. The key is never stored, and only that execution trusts it. */
const VALID_DAYS = 90;

export interface Authority {
  /** In PEM. */
  readonly certificate: string;
  /** What a TLS server needs to answer for these names and addresses. */
  contextFor(hosts: readonly string[]): Promise<SecureContext>;
}

/** A certificate authority for one sandbox. Python 3.13 demands the key identifiers. */
export async function createAuthority(): Promise<Authority> {
  const [own, server] = await Promise.all([newKeys(), newKeys()]);
  const issuer = `CN=keyward sandbox ${randomBytes(4).toString("hex")}`;
  const issue = async (
    subject: string,
    publicKey: webcrypto.CryptoKey,
    extensions: x509.Extension[],
  ): Promise<string> => {
    const certificate = await x509.X509CertificateGenerator.create({
      ...{ subject, issuer, publicKey, signingKey: own.privateKey, signingAlgorithm: ALGORITHM },
      serialNumber: `01${randomBytes(15).toString("hex")}`,
      notBefore: new Date(Date.now() - DAY_MS),
      notAfter: new Date(Date.now() + VALID_DAYS * DAY_MS),
      extensions: [
        ...extensions,
        await x509.SubjectKeyIdentifierExtension.create(publicKey),
        await x509.AuthorityKeyIdentifierExtension.create(own.publicKey),
      ],
    });
    return `${certificate.toString("pem")}\n`;
  };

  const key = KeyObject.from(server.privateKey).export({ type: "pkcs8", format: "pem" });
  async function newContext(hosts: readonly string[]): Promise<SecureContext> {
    const cert = await issue("CN=keyward relay", server.publicKey, [
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
      new x509.SubjectAlternativeNameExtension(hosts.map((value) => ({ type: isIP(value) ? "ip" : "dns", value }))),
    ]);
    return createSecureContext({ key, cert });
  }

  const contexts = new LRUCache<string, SecureContext>({
    max: 100,
    fetchMethod: (hosts) => newContext(hosts.split(" ")),
  });
  return {
    certificate: await issue(issuer, own.publicKey, [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
    ]),
    contextFor: (hosts) => contexts.forceFetch(hosts.join(" ")),
  };
}

function newKeys(): Promise<webcrypto.CryptoKeyPair> {
  return webcrypto.subtle.generateKey(ALGORITHM, true, ["sign", "verify"]);
}
