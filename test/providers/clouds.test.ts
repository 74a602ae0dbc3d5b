import { join } from "node:path";
import { decodeJwt } from "jose";
import { describe, expect, test, vi } from "vitest";
import { crc32c } from "../../src/providers/gcp/crc32c.js";
import { logIn } from "../../src/providers/gcp/login.js";
import { mintAccessToken, mintIdToken } from "../../src/providers/gcp/mint.js";
import { Login } from "../../src/providers/runtime/login.js";
import { startFakeAws } from "../support/fakes/aws.js";
import { startFakeAzure } from "../support/fakes/azure.js";
import { startFakeGoogle, startFakeGoogleGrpc } from "../support/fakes/google.js";
import { startFakeKubernetes } from "../support/fakes/kubernetes.js";
import { FAKE_TOKEN } from "../support/fakes/server.js";
import { startHttp } from "../support/http.js";
import { scratch } from "../support/scratch.js";
import { anywhere, credential, failure, home, providerFor, revealed } from "./support.js";

const formOf = ({ body }: { body: string }) => Object.fromEntries(new URLSearchParams(body));
const minutesLeft = ({ expiresAt }: { expiresAt?: number }) => Math.ceil((expiresAt! - Date.now()) / 60_000);
const ROLE = "arn:aws:iam::123456789012:role/etl";

test.each(["aws", "gcp", "azure"])(
  "%s does not look for the machine's identity for a loopback endpoint",
  async (type) => {
    await using server = await startHttp(() => ({}));
    const { read } = providerFor(type, { endpoint: server.url, ...(type === "gcp" && { project: "acme" }) });
    expect(await failure(read("db"))).toMatchObject({
      code: "invalid_config",
      hint: expect.stringContaining("ambient: true"),
    });
    expect(server.requests).toEqual([]);
  },
);

describe("AWS", () => {
  test("sends each name unchanged, signed for its region", async () => {
    await using fake = await startFakeAws();
    const { value } = providerFor("aws", fake.settings);
    const names = ["billing", "billing/", "eu/billing/db", "a/../b", "me@example.com"];
    for (const name of names) fake.put(name, `value of ${name}`);
    for (const name of names) expect(await value(name)).toBe(`value of ${name}`);
    const { arn } = fake.put("billing", "european", "eu-west-1");
    for (const read of [value("billing", home("eu-west-1")), value("eu-west-1:billing"), value(arn)]) {
      expect(await read).toBe("european");
    }
  });

  test("refuses an incomplete ARN that would be judged under another name", async () => {
    await using fake = await startFakeAws();
    const { arn } = fake.put("shop-tokens", "guarded");
    const { value, locate } = providerFor("aws", fake.settings);
    expect([locate(arn).canonical, await value(arn)]).toEqual(["shop-tokens", "guarded"]);
    expect((await failure(value(arn.slice(0, -7)))).code).toBe("invalid_reference");
  });

  test("runs on the usual variables, assumes a role once, and takes an entry's `auth`", async () => {
    await using fake = await startFakeAws();
    fake.put("db", "old", "eu-west-2");
    fake.put("db", "new", "eu-west-2");
    const env = {
      AWS_ACCESS_KEY_ID: "AKIAFAKE",
      AWS_SECRET_ACCESS_KEY: "k",
      AWS_REGION: "eu-west-2",
      NOETL_AWS_SM_ENDPOINT: fake.url,
    };
    const { value } = providerFor("aws", { role_arn: ROLE, external_id: "x1" }, { env });
    expect([await value("db"), await value("db?version=AWSPREVIOUS")]).toEqual(["new", "old"]);
    expect(fake.requests).toHaveLength(3);
    expect(formOf(fake.requests[0])).toMatchObject({ Action: "AssumeRole", RoleArn: ROLE, ExternalId: "x1" });
    expect(fake.requests[1].headers["x-amz-security-token"]).toBe("assumed-session-token");
    expect((await failure(value("db", anywhere, { access_key_id: "wrong", secret_access_key: "k" }))).code).toBe(
      "provider_denied",
    );
  });

  test("finds the machine's identity through the SDK", async ({ onTestFinished }) => {
    await using fake = await startFakeAws();
    fake.put("db", "found");
    const directory = scratch({ credentials: "[default]\naws_access_key_id=AKIAFAKE\naws_secret_access_key=k\n" });
    vi.stubEnv("AWS_SHARED_CREDENTIALS_FILE", join(directory, "credentials"));
    onTestFinished(() => void vi.unstubAllEnvs());
    expect(await providerFor("aws", { endpoint: fake.url, ambient: true }).value("db")).toBe("found");
    expect(await providerFor("aws", { endpoint: fake.url, profile: "default" }).value("db")).toBe("found");
  });

  test("aws_sts trades a web identity for keys that expire", async () => {
    await using fake = await startFakeAws();
    const env = {
      AWS_ROLE_ARN: ROLE,
      AWS_WEB_IDENTITY_TOKEN_FILE: join(scratch({ token: "a.b.c\n" }), "token"),
      NOETL_AWS_STS_ENDPOINT_OVERRIDE: fake.url,
      NOETL_AWS_STS_DURATION_SECS: "900",
    };
    const { locate, value } = providerFor("aws_sts", undefined, { env });
    expect(minutesLeft(await locate("default#nightly").read())).toBe(15);
    expect(formOf(fake.requests[0])).toMatchObject({
      RoleArn: ROLE,
      RoleSessionName: "nightly",
      WebIdentityToken: "a.b.c",
    });
    expect(await value(`${ROLE}#session_token`)).toBe("assumed-session-token");
    expect(locate(`${ROLE}#access_key_id`).cacheKey).toBe(locate(`${ROLE}#secret_access_key`).cacheKey);
    expect((await failure(value(`${ROLE}-forbidden`))).code).toBe("provider_denied");
  });
});

describe.each(Object.entries({ REST: startFakeGoogle, gRPC: startFakeGoogleGrpc }))("Google over %s", (_, start) => {
  test("a disabled latest version is an error, and stepping back is asked for", async () => {
    await using fake = await start();
    fake.put("db", "one");
    fake.put("db", "two", { enabled: false });
    const { value } = providerFor("gcp", fake.settings);
    expect(await failure(value("db"))).toMatchObject({
      code: "secret_not_found",
      message: expect.stringContaining("disabled"),
    });
    expect(await value("db?version=latest-enabled")).toBe("one");
  });

  test("a regional secret is read at the regional endpoint under the regional name", async () => {
    await using global = await start();
    await using regional = await start();
    for (const fake of [global, regional]) fake.put("db", "global");
    regional.put("projects/acme/locations/europe-west4/secrets/db", "regional");
    const { value } = providerFor("gcp", { ...global.settings, regions: { "europe-west4": regional.settings } });
    expect(await value("db", home("europe-west4"))).toBe("regional");
    expect(await value("projects/acme/locations/europe-west4/secrets/db")).toBe("regional");
    expect(global.requests).toEqual([]);
  });

  test("a payload that does not match its checksum is not released", async () => {
    await using fake = await start();
    fake.put("db", "damaged", { checksum: 7 });
    expect((await failure(providerFor("gcp", { ...fake.settings, attempts: 1 }).read("db"))).message).toContain(
      "checksum",
    );
  });
});

describe("Google", () => {
  test("prints no payload under the SDK's logging variable", async ({ onTestFinished }) => {
    await using fake = await startFakeGoogleGrpc({ plain: true });
    fake.put("db", "found");
    vi.stubEnv("GOOGLE_SDK_NODE_LOGGING", "all");
    (await import("google-logging-utils")).setBackend(undefined);
    const printed = vi.spyOn(console, "error").mockImplementation(() => undefined);
    onTestFinished(() => void (vi.unstubAllEnvs(), printed.mockRestore()));
    expect(await providerFor("gcp", fake.settings).value("db")).toBe("found");
    expect(printed).not.toHaveBeenCalled();
  });

  test("reads on past an empty page of versions", async () => {
    await using fake = await startFakeGoogle();
    fake.put("db", "found");
    fake.intercept(() => ({ nextPageToken: "more" }), 1);
    expect(await providerFor("gcp", fake.settings).value("db?version=latest-enabled")).toBe("found");
    expect(fake.requests[1].url).toContain("pageToken=more");
  });

  test("computes CRC-32C", () => expect(crc32c(Buffer.from("123456789"))).toBe(0xe3069283));

  test("logs in with a key file, a named metadata service or an entry's `auth`", async () => {
    await using fake = await startFakeGoogle();
    await using metadata = await startHttp(() => ({ access_token: FAKE_TOKEN, expires_in: 3600 }));
    fake.put("db", "found");
    const key = fake.serviceAccountKey();
    const file = join(scratch({ "key.json": JSON.stringify(key) }), "key.json");
    const env = { GCP_PROJECT: "acme", NOETL_GCP_SM_ENDPOINT: `${fake.url}/v1` };
    const using = (login: object) => providerFor("gcp", undefined, { env: { ...env, ...login } });
    expect(await using({ GOOGLE_APPLICATION_CREDENTIALS: file }).value("db")).toBe("found");
    expect(await using({ NOETL_GCP_METADATA_TOKEN_URL: metadata.url }).value("db")).toBe("found");
    expect(metadata.requests[0].headers["metadata-flavor"]).toBe("Google");
    expect(await using({}).value("db", anywhere, key)).toBe("found");
    const federated = { type: "external_account", credential_source: { file } };
    expect((await failure(using({}).read("db", anywhere, federated))).code).toBe("invalid_value");
  });

  test("an entry's `auth` goes to no token endpoint but Google's or the provider's own", async () => {
    const send = vi.fn();
    const attempt = (token_uri: string) => {
      const login = new Login(credential({ client_id: "c", client_secret: "s", refresh_token: "r", token_uri }));
      const request = { endpoint: "https://secretmanager.googleapis.com", login, signal: new AbortController().signal };
      return logIn({}, { ...request, http: { send } as any });
    };
    for (const url of ["https://storage.googleapis.com/bucket", "https://auth.example.com", "http://127.0.0.1/token"]) {
      await expect(attempt(url)).rejects.toMatchObject({ code: "invalid_value" });
    }
    expect(send).not.toHaveBeenCalled();
    send.mockResolvedValue({ status: 200, body: Buffer.from('{"access_token":"t"}') });
    expect((await attempt("https://oauth2.googleapis.com/token")).token.revealText()).toBe("t");
  });

  test("mints access and ID tokens from a key in any of its forms, or a refresh token", async () => {
    await using fake = await startFakeGoogle();
    const key = fake.serviceAccountKey();
    const user = { client_id: "c", client_secret: "s", refresh_token: "r", token_uri: key.token_uri };
    for (const login of [key, JSON.stringify(key), { service_account_json: JSON.stringify(key) }, user]) {
      const access = await mintAccessToken(credential(login), ["a", "b"]);
      expect([revealed(access.content), minutesLeft(access)]).toEqual([
        { access_token: FAKE_TOKEN, token_type: "Bearer" },
        60,
      ]);
      const identity = await mintIdToken(credential(login), "https://app.example.com");
      expect([decodeJwt(revealed(identity.content).id_token).aud, minutesLeft(identity)]).toEqual([
        "https://app.example.com",
        60,
      ]);
    }
    expect(decodeJwt(formOf(fake.requests[0]).assertion)).toMatchObject({ scope: "a b", iss: key.client_email });
    expect((await failure(mintAccessToken(credential({ ...user, refresh_token: "wrong" })))).code).toBe(
      "provider_denied",
    );
    expect((await failure(mintAccessToken(credential({ ...key, private_key: "junk" })))).code).toBe("invalid_value");
  });

  test("gcp_iam gives another account's token for the scopes that are named", async () => {
    await using fake = await startFakeGoogle();
    const { locate } = providerFor("gcp_iam", { endpoint: fake.url, access_token: FAKE_TOKEN, lifetime: "20m" });
    const location = locate("etl@acme.iam.gserviceaccount.com#https://www.googleapis.com/auth/bigquery");
    const minted = await location.read();
    expect([revealed(location.pick(minted)), minutesLeft(minted)]).toEqual(["impersonated-token", 20]);
    expect(fake.requests[0]).toMatchObject({
      url: "/v1/projects/-/serviceAccounts/etl@acme.iam.gserviceaccount.com:generateAccessToken",
      body: '{"scope":["https://www.googleapis.com/auth/bigquery"],"lifetime":"1200s"}',
    });
    expect(location.cacheKey).not.toBe(locate("etl@acme.iam.gserviceaccount.com").cacheKey);
  });
});

describe("Azure", () => {
  test("takes a version or a field after `#`", async () => {
    await using fake = await startFakeAzure();
    const version = fake.put("db", '{"face":"old"}');
    fake.put("db", '{"face":"new"}');
    const { value } = providerFor("azure", fake.settings);
    expect([await value("DB#face"), await value(`db#${version}#face`), await value(`acme/db#${version}`)]).toEqual([
      "new",
      "old",
      '{"face":"old"}',
    ]);
  });

  test("honours a version's state and dates", async () => {
    await using fake = await startFakeAzure();
    const now = Math.floor(Date.now() / 1000);
    const { locate } = providerFor("azure", fake.settings);
    for (const [attributes, reason] of [
      [{ enabled: false }, "disabled"],
      [{ exp: now - 5 }, "expired"],
      [{ nbf: now + 600 }, "not valid before"],
    ] as const) {
      fake.put("db", "v", attributes);
      expect(await failure(locate("db").read())).toMatchObject({
        code: "secret_not_found",
        message: expect.stringContaining(reason),
      });
    }
    fake.put("db", "v", { exp: now + 600 });
    expect((await locate("db").read()).expiresAt).toBe((now + 600) * 1000);
  });

  test("logs in with a client secret or a named metadata service", async () => {
    await using fake = await startFakeAzure();
    await using metadata = await startHttp(() => ({ access_token: FAKE_TOKEN, expires_in: "3599" }));
    fake.put("db", "found");
    const { access_token: _, ...place } = fake.settings;
    const env = {
      AZURE_TENANT_ID: "t1",
      AZURE_CLIENT_ID: "c",
      AZURE_CLIENT_SECRET: "s",
      NOETL_AZURE_AAD_HOST: fake.url,
    };
    expect(await providerFor("azure", place, { env }).value("db")).toBe("found");
    expect(formOf(fake.requests[0]).scope).toBe("https://vault.azure.net/.default");
    expect(await providerFor("azure", { ...place, metadata_url: metadata.url }).value("db")).toBe("found");
    expect(metadata.requests[0].url).toBe("/?api-version=2018-02-01&resource=https%3A%2F%2Fvault.azure.net");
  });

  test("asks for no compression", async () => {
    await using fake = await startFakeAzure();
    fake.put("db", "found");
    await providerFor("azure", fake.settings).value("db");
    expect(fake.requests[0].headers["accept-encoding"]).toBe("identity");
  });

  test("takes a URL that ends in a slash for the latest version", () => {
    const { locate } = providerFor("azure");
    expect(locate("https://acme.vault.azure.net/secrets/db/").cacheKey).toBe(locate("acme/db").cacheKey);
  });

  test("reads over plain HTTP on loopback", async () => {
    await using server = await startHttp(() => ({ value: "found", id: "https://acme.vault.azure.net/secrets/db/1" }));
    expect(await providerFor("azure", { endpoint: server.url, token: "t" }).value("db")).toBe("found");
  });

  test("azure_oauth does not take a scope's scheme for a tenant", async () => {
    await using fake = await startFakeAzure();
    const credentials = { tenant_id: "t1", client_id: "c", client_secret: "s" };
    const { locate, value } = providerFor("azure_oauth", { endpoint: fake.url, ca: fake.settings.ca, credentials });
    expect(minutesLeft(await locate("api://app/.default").read())).toBe(60);
    expect(await value("t2:api://app/.default")).toBe(FAKE_TOKEN);
    expect(fake.requests.map((request) => `${request.url} ${formOf(request).scope}`)).toEqual([
      "/t1/oauth2/v2.0/token api://app/.default",
      "/t2/oauth2/v2.0/token api://app/.default",
    ]);
    expect((await failure(value("default", anywhere, { ...credentials, client_secret: "wrong" }))).code).toBe(
      "provider_denied",
    );
  });
});

describe("Kubernetes", () => {
  test("takes each region's cluster, namespace and login from a context of merged kubeconfigs", async () => {
    await using us = await startFakeKubernetes();
    await using eu = await startFakeKubernetes();
    us.put("db", { password: "us" });
    eu.put("db", { password: "eu" }, "prod");
    const kubeconfig = (name: string, server: string, namespace?: string) =>
      JSON.stringify({
        "current-context": name,
        clusters: [{ name, cluster: { server, "certificate-authority": "ca.pem" } }],
        contexts: [{ name, context: { cluster: name, user: name, namespace } }],
        users: [{ name, user: { token: FAKE_TOKEN } }],
      });
    const directory = scratch({
      us: kubeconfig("us", us.url),
      eu: kubeconfig("eu", eu.url, "prod"),
      "ca.pem": us.settings.ca,
    });
    const env = { KUBECONFIG: `${directory}/us:${directory}/eu` };
    const regions = { "eu-west-1": { context: "eu" }, lost: { context: "typo" } };
    const { value, locate } = providerFor("k8s", { regions }, { env });
    expect([await value("db/password"), await value("db", home("eu-west-1"))]).toEqual(["us", "eu"]);
    expect(locate("db", home("eu-west-1"))).toMatchObject({ canonical: "prod/db", endpoint: eu.url });
    expect((await failure(value("db", anywhere, { token: "wrong" }))).code).toBe("provider_denied");
    expect((await failure(value("db", home("lost")))).hint).toContain("us, eu");
  });

  test("runs on NoETL's variables", async () => {
    await using fake = await startFakeKubernetes();
    fake.put("db", { password: "p", empty: "" }, "jobs");
    const ca = join(scratch({ ca: fake.settings.ca }), "ca");
    const env = {
      NOETL_K8S_API_URL: fake.url,
      NOETL_K8S_TOKEN: FAKE_TOKEN,
      NOETL_K8S_CA_FILE: ca,
      NOETL_K8S_NAMESPACE: "jobs",
    };
    expect(await providerFor("kubernetes", undefined, { env }).value("db")).toEqual({ password: "p", empty: "" });
  });

  test("in a pod, goes to the pod's own cluster", () => {
    const env = { KUBERNETES_SERVICE_HOST: "::1", KUBERNETES_SERVICE_PORT: "6443" };
    expect(providerFor("k8s", undefined, { env }).locate("db").endpoint).toBe("https://[::1]:6443");
  });
});
