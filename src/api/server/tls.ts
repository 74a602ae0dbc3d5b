import { X509Certificate, createPrivateKey } from "node:crypto";
import { type SecureContextOptions, createSecureContext } from "node:tls";
import { readSettingFile } from "../../auth/setting-files.js";
import { KeywardError } from "../../core/errors.js";
import { certificatesIn } from "../../core/network/trust.js";
import type { TlsSettings } from "../settings.js";

/** OpenSSL's trust settings for a certificate, in DER: trusted for `clientAuth`. */
const TRUSTED_FOR_CLIENTS = Buffer.from("300c300a06082b06010505070302", "hex");

/** Reads and checks the files. Throws `invalid_config`. */
export function loadTls(settings: TlsSettings): SecureContextOptions & { readonly ca: string[] } {
  const cert = readCertificates(settings.cert, "tls.cert");
  const key = readSettingFile(settings.key, "tls.key");
  if (!isKeyOf(cert, key)) {
    throw new KeywardError(
      "invalid_config",
      "`tls.key` is not the key of `tls.cert`, or is too weak.",
      "Give the certificate's own private key, in PEM and without a passphrase.",
    );
  }
  // Left undefined, `ca` would mean every public CA.
  const ca =
    settings.client_ca === undefined ? [] : [withAnchors(readCertificates(settings.client_ca, "tls.client_ca"))];
  return { cert, key, ca, minVersion: "TLSv1.2" };
}

/**
 * OpenSSL trusts a chain only up to a self-signed root, and Node 20's servers ignore `allowPartialTrustChain`.
 * An intermediate that is marked as trusted ends a chain too.
 */
function withAnchors(pem: string): string {
  return certificatesIn(pem).reduce((all, text) => {
    const { raw, subject, issuer } = new X509Certificate(text);
    if (subject === issuer) return all;
    const base64 = Buffer.concat([raw, TRUSTED_FOR_CLIENTS])
      .toString("base64")
      .replace(/.{1,64}/g, "$&\n");
    // In front, since OpenSSL keeps the first of two equal certificates.
    return `-----BEGIN TRUSTED CERTIFICATE-----\n${base64}-----END TRUSTED CERTIFICATE-----\n${all}`;
  }, pem);
}

function isKeyOf(cert: string, key: string): boolean {
  try {
    // This refuses a weak pair, but takes an empty key or one of another type and then fails every handshake.
    createSecureContext({ cert, key });
    return new X509Certificate(cert).checkPrivateKey(createPrivateKey(key));
  } catch {
    return false;
  }
}

function readCertificates(file: string, setting: string): string {
  const text = readSettingFile(file, setting);
  try {
    new X509Certificate(text);
  } catch {
    throw new KeywardError(
      "invalid_config",
      `\`${setting}\` names ${file}, which holds no certificate.`,
      "Save it in PEM.",
    );
  }
  return text;
}
