import { testCertificate } from "../tls.js";
import { FAKE_TOKEN, Versions, answer, bearerOf, startFake } from "./server.js";

/** One key vault named `acme` and Entra's token endpoint, over TLS. Names with `forbidden` are denied. */
export async function startFakeAzure() {
  const secrets = new Versions<{ value: string; attributes: { enabled?: boolean; exp?: number; nbf?: number } }>();
  const server = await startFake((request, response) => {
    const { pathname } = new URL(request.url, "https://vault");
    if (pathname.endsWith("/oauth2/v2.0/token")) {
      if (request.body.includes("wrong")) return answer(response, 401, { error: "invalid_client" });
      return { access_token: FAKE_TOKEN, expires_in: 3599, token_type: "Bearer" };
    }
    if (bearerOf(request) !== FAKE_TOKEN) {
      const challenge = `Bearer authorization="${server.url}/tenant", resource="https://vault.azure.net"`;
      return answer(response, 401, { error: { code: "Unauthorized" } }, { "www-authenticate": challenge });
    }
    const [, , name, version] = pathname.toLowerCase().split("/");
    if (!name) return { value: [] };
    if (name.includes("forbidden")) return answer(response, 403, { error: { code: "Forbidden" } });
    const found = secrets.find(name, Number(version) || undefined);
    if (!found) return answer(response, 404, { error: { code: "SecretNotFound" } });
    if (found.attributes.enabled === false) {
      return answer(response, 403, { error: { code: "Forbidden", innererror: { code: "SecretDisabled" } } });
    }
    return {
      ...found,
      id: `${server.url}/secrets/${name}/${`${secrets.get(name)!.indexOf(found) + 1}`.padStart(32, "0")}`,
    };
  }, testCertificate());

  return {
    ...server,
    settings: { vault: "acme", endpoint: server.url, access_token: FAKE_TOKEN, ca: testCertificate().cert },
    /** Gives the new version. */
    put: (name: string, value: string, attributes = {}) =>
      `${secrets.add(name.toLowerCase(), { value, attributes })}`.padStart(32, "0"),
  };
}
