import { SignJWT, exportJWK, generateKeyPair } from "jose";

const ISSUER = "https://issuer.example.com";

export async function signingKey(kid: string) {
  const { publicKey, privateKey } = await generateKeyPair("ES256");
  const sign = (claims: object) =>
    new SignJWT({ iss: ISSUER, aud: "keyward", sub: "worker", exp: Math.floor(Date.now() / 1000) + 7200, ...claims })
      .setProtectedHeader({ alg: "ES256", kid })
      .sign(privateKey);
  return { sign, jwk: { ...(await exportJWK(publicKey)), kid } };
}

const key = await signingKey("first");

/** An OIDC issuer whose keys are in `files`, with a client's `oidc` settings for it. */
export const issuer = {
  ...key,
  files: { "keys.json": JSON.stringify({ keys: [key.jwk] }) },
  settings: { issuer: ISSUER, audience: "keyward", subject: "**", jwks_file: "keys.json" },
};
