import type { TestCertificate } from "../tls.js";
import { FAKE_TOKEN, Versions, answer, startFake } from "./server.js";

/** Vault's KV engines and logins. Paths are written as for `vault kv put`, and those with `forbidden` are denied. */
export async function startFakeVault(mounts: Record<string, 1 | 2> = { secret: 2 }, tls?: TestCertificate) {
  const secrets = new Versions<{ json: string; deletionTime: string }>();
  const tokens = new Set([FAKE_TOKEN]);
  const logins = { count: 0, renewals: 0, seconds: 3600 };
  const mountOf = (path: string) => Object.keys(mounts).find((mount) => path.startsWith(`${mount}/`));

  const server = await startFake((request, response) => {
    const url = new URL(request.url, "http://vault");
    const path = decodeURIComponent(url.pathname.slice("/v1/".length));
    if (/^auth\/.*\/login$/.test(path)) {
      if (request.body.includes("wrong")) return answer(response, 400, { errors: ["invalid role or secret ID"] });
      const client_token = `${FAKE_TOKEN}-${++logins.count}`;
      tokens.add(client_token);
      return { auth: { client_token, lease_duration: logins.seconds, renewable: true } };
    }
    const isKnown = tokens.has(String(request.headers["x-vault-token"]));
    if (!isKnown || path.includes("forbidden")) return answer(response, 403, { errors: ["permission denied"] });
    if (path === "auth/token/renew-self") {
      logins.renewals++;
      return { auth: { lease_duration: logins.seconds, renewable: true } };
    }
    if (path === "auth/token/lookup-self") return { data: { ttl: 0 } };

    const asked = /^sys\/internal\/ui\/mounts\/(.*)/.exec(path)?.[1];
    const mount = mountOf(asked ?? path);
    if (!mount) return answer(response, asked ? 403 : 404, { errors: [] });
    if (asked) return { data: { path: `${mount}/`, type: "kv", options: { version: `${mounts[mount]}` } } };

    const isVersioned = mounts[mount] === 2;
    const name = isVersioned ? path.replace(`${mount}/data/`, `${mount}/`) : path;
    const found = secrets.find(name, Number(url.searchParams.get("version")) || undefined);
    if (!found || (isVersioned && name === path)) return answer(response, 404, { errors: [] });
    if (!isVersioned) return answer(response, 200, `{"lease_duration":2764800,"data":${found.json}}`);
    const metadata = JSON.stringify({
      deletion_time: found.deletionTime,
      version: secrets.get(name)!.indexOf(found) + 1,
    });
    return answer(response, 200, `{"lease_duration":0,"data":{"data":${found.json},"metadata":${metadata}}}`);
  }, tls);

  return {
    ...server,
    settings: { address: server.url, token: FAKE_TOKEN },
    tokens,
    logins,
    /** Text is taken as JSON. Gives the new version. */
    put: (path: string, data: object | string, deletionTime = "") =>
      `${secrets.add(path, { json: typeof data === "string" ? data : JSON.stringify(data), deletionTime })}`,
  };
}
