import { createHash } from "node:crypto";
import { chmodSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { GoogleAuth } from "google-auth-library";
import { afterEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { startFakeAws } from "../support/fakes/aws.js";
import { startFakeAzure } from "../support/fakes/azure.js";
import { startFakeGoogle } from "../support/fakes/google.js";
import { startFakeKubernetes } from "../support/fakes/kubernetes.js";
import { FAKE_TOKEN, answer, startFake } from "../support/fakes/server.js";
import { startFakeVault } from "../support/fakes/vault.js";
import type { Handler } from "../support/http.js";
import { forwardProxy } from "../support/proxies.js";
import { scratch } from "../support/scratch.js";
import { anywhere, everythingIn, failure, providerFor } from "./support.js";

// The real class asks Azure's metadata address. This one logs in through the transport that it is given, and wraps
// errors as the real one does.
vi.mock("@azure/identity", async () => {
  const { createPipelineRequest } = await import("@azure/core-rest-pipeline");
  class DefaultAzureCredential {
    constructor(private readonly options: any) {}
    async getToken() {
      const url = `${this.options.authorityHost}/tenant/oauth2/v2.0/token`;
      const reply = await this.options.httpClient.sendRequest(
        createPipelineRequest({ url, method: "POST", body: "a=b" }),
      );
      if (reply.status !== 200) throw new Error("authentication failed");
      return { token: JSON.parse(reply.bodyAsText).access_token, expiresOnTimestamp: Date.now() + 3_600_000 };
    }
  }
  return { DefaultAzureCredential };
});

afterEach(() => void (vi.unstubAllEnvs(), vi.restoreAllMocks()));

type State = "working" | "refusing" | "down";

interface Way {
  settings: object;
  env?: Record<string, string>;
  /** An entry's `auth`. */
  login?: object | string;
  /** Sets how whoever checks the login answers. */
  set(state: State): void;
}

const replying =
  (status: number, body: unknown = {}): Handler =>
  (_, response) =>
    answer(response, status, body);
const stsError = (status: number, code: string) =>
  replying(status, `<ErrorResponse><Error><Code>${code}</Code></Error></ErrorResponse>`);

function server(
  issuer: { intercept(handler: Handler, times?: number): void },
  refusal: Handler,
  outage = replying(503),
) {
  return (state: State) => issuer.intercept(state === "down" ? outage : refusal, state === "working" ? 0 : Infinity);
}

/** A program named `name` that prints `output`, or fails in the words of a refusal or of an outage. */
function program(name: string, output: object | string, files: Record<string, string> = {}) {
  const directory = scratch(files);
  const path = join(directory, name);
  const bodies = {
    working: `echo '${typeof output === "string" ? output : JSON.stringify(output)}'`,
    refusing: `echo 'invalid_grant: ${FAKE_TOKEN} is revoked' >&2; exit 1`,
    down: "echo 'dial tcp: connection refused' >&2; exit 1",
  };
  const set = (state: State) => (writeFileSync(path, `#!/bin/sh\n${bodies[state]}\n`), chmodSync(path, 0o755));
  return { directory, path, set };
}

async function ownServer(handler: Handler) {
  const started = await startFake(handler);
  onTestFinished(started.stop);
  return started;
}

const ROLE = "arn:aws:iam::123456789012:role/etl";
const KEYS = "aws_access_key_id = AKIAFAKE\naws_secret_access_key = k\n";
const inAnHour = () => new Date(Date.now() + 3_600_000);
const grantsToken = () => ({ access_token: FAKE_TOKEN, expires_in: 3600 });

const vaultWays: Record<string, (fake: any) => Way> = {
  "a token": (fake) => ({ settings: fake.settings, set: server(fake, replying(403)) }),
  "a token, while Vault is sealed": (fake) => ({
    settings: fake.settings,
    set: server(fake, replying(503, { errors: ["Vault is sealed"] })),
  }),
  "a saved token": (fake) => ({
    settings: { address: fake.url },
    env: { HOME: scratch({ ".vault-token": FAKE_TOKEN }) },
    set: server(fake, replying(403)),
  }),
  "a token helper": (fake) => {
    const { path, set } = program("helper", FAKE_TOKEN);
    return { settings: { address: fake.url }, env: { HOME: scratch({ ".vault": `token_helper = "${path}"\n` }) }, set };
  },
  "an AppRole": (fake) => ({
    settings: { address: fake.url, approle: { role_id: "r", secret_id: fake.url } },
    set: server(fake, replying(400)),
  }),
  "a Kubernetes token": (fake) => ({
    settings: { address: fake.url, kubernetes: { role: "r", jwt: "a.b.c" } },
    set: server(fake, replying(500, { errors: ["lookup failed: service account unauthorized"] }), replying(500)),
  }),
  "an entry's AppRole": (fake) => ({
    settings: { address: fake.url },
    login: { role_id: "entry", secret_id: "s" },
    set: server(fake, replying(403)),
  }),
};

function kubeconfig(fake: any, user: object) {
  const cluster = { server: fake.url, "certificate-authority-data": btoa(fake.settings.ca) };
  return JSON.stringify({
    "current-context": "c",
    clusters: [{ name: "c", cluster }],
    contexts: [{ name: "c", context: { cluster: "c", user: "u" } }],
    users: [{ name: "u", user }],
  });
}

const kubernetesWays: Record<string, (fake: any) => Way> = {
  "a token": (fake) => ({ settings: fake.settings, set: server(fake, replying(401)) }),
  "an entry's token": (fake) => ({ settings: fake.settings, login: FAKE_TOKEN, set: server(fake, replying(401)) }),
  "a kubeconfig's token file": (fake) => {
    const directory = scratch({ config: kubeconfig(fake, { tokenFile: "token" }), token: `${FAKE_TOKEN}\n` });
    return { settings: { kubeconfig: join(directory, "config") }, set: server(fake, replying(401)) };
  },
  "a kubeconfig's plug-in": (fake) => {
    const config = kubeconfig(fake, { exec: { command: "./login" } });
    const { directory, set } = program("login", { status: { token: FAKE_TOKEN } }, { config });
    return { settings: { kubeconfig: join(directory, "config") }, set };
  },
};

/** The SDK reads the process's own variables, so they are set there too. */
function awsMachine(fake: any, files: Record<string, string>, more: Record<string, string> = {}) {
  const HOME = scratch(files);
  const env = { HOME, AWS_CONFIG_FILE: join(HOME, "config"), AWS_ENDPOINT_URL: fake.url, ...more };
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  return { settings: { ambient: true }, env };
}

const awsWays: Record<string, (fake: any) => Way | Promise<Way>> = {
  keys: (fake) => ({
    settings: fake.settings,
    set: server(fake, replying(400, { __type: "UnrecognizedClientException" })),
  }),
  "a role": (fake) => ({
    settings: { ...fake.settings, role_arn: ROLE },
    set: server(fake, stsError(403, "AccessDenied"), stsError(400, "Throttling")),
  }),
  "a web identity": (fake) => ({
    settings: { endpoint: fake.url, web_identity_token: "a.b.c", role_arn: ROLE },
    set: server(fake, stsError(400, "InvalidIdentityToken"), stsError(400, "IDPCommunicationError")),
  }),
  "the machine's web identity": (fake) => {
    const AWS_WEB_IDENTITY_TOKEN_FILE = join(scratch({ token: "a.b.c" }), "token");
    const machine = awsMachine(fake, { config: "" }, { AWS_ROLE_ARN: ROLE, AWS_WEB_IDENTITY_TOKEN_FILE });
    return { ...machine, set: server(fake, stsError(403, "AccessDenied")) };
  },
  "a profile's role": (fake) => {
    const config = `[profile base]\n${KEYS}[profile etl]\nrole_arn = ${ROLE}\nsource_profile = base\n`;
    return {
      ...awsMachine(fake, { config }, { AWS_PROFILE: "etl" }),
      set: server(fake, stsError(403, "AccessDenied")),
    };
  },
  "a profile's process": (fake) => {
    const { path, set } = program("keys", { Version: 1, AccessKeyId: "AKIAFAKE", SecretAccessKey: "k" });
    return { ...awsMachine(fake, { config: `[default]\ncredential_process = ${path}\n` }), set };
  },
  "single sign-on": async (fake) => {
    const portal = await ownServer(({ url }, response) => {
      if (!url.includes("role_name=reader")) return answer(response, 400, {});
      const keys = { accessKeyId: "ASIAFAKE", secretAccessKey: "k", sessionToken: "t" };
      return { roleCredentials: { ...keys, expiration: +inAnHour() } };
    });
    const start = "https://portal.keyward.test/start";
    const files = {
      config: `[default]\nsso_start_url=${start}\nsso_region=eu-west-1\nsso_account_id=1\nsso_role_name=reader\n`,
      [`.aws/sso/cache/${createHash("sha1").update(start).digest("hex")}.json`]: JSON.stringify({
        accessToken: "t",
        expiresAt: inAnHour(),
      }),
    };
    return { ...awsMachine(fake, files, { AWS_ENDPOINT_URL_SSO: portal.url }), set: server(portal, replying(401)) };
  },
};

const googlePlace = (fake: any) => ({ project: "acme", endpoint: fake.url });
const userKey = (token_uri: string) => ({ client_id: "c", client_secret: "s", refresh_token: "r", token_uri });
const invalidGrant = replying(400, { error: "invalid_grant" });

const googleWays: Record<string, (fake: any) => Way | Promise<Way>> = {
  "a token": (fake) => ({ settings: fake.settings, set: server(fake, replying(401)) }),
  "a service account's key": (fake) => ({
    settings: { ...googlePlace(fake), credentials: JSON.stringify(fake.serviceAccountKey()) },
    set: server(fake, invalidGrant),
  }),
  "an entry's refresh token": (fake) => ({
    settings: googlePlace(fake),
    login: userKey(`${fake.url}/token`),
    set: server(fake, replying(200, { error: "bad_token" }), replying(400, { error: "temporarily_unavailable" })),
  }),
  "saved default credentials": (fake) => ({
    settings: { ...googlePlace(fake), ambient: true },
    env: {
      CLOUDSDK_CONFIG: scratch({
        "application_default_credentials.json": JSON.stringify(userKey(`${fake.url}/token`)),
      }),
    },
    set: server(fake, invalidGrant),
  }),
  "a named metadata service": async (fake) => {
    const metadata = await ownServer(grantsToken);
    return { settings: { ...googlePlace(fake), metadata_url: metadata.url }, set: server(metadata, replying(404)) };
  },
  "a federated identity": async (fake) => {
    const sts = await ownServer(({ body }, response) =>
      body.includes("a.b.c") ? grantsToken() : answer(response, 400, {}),
    );
    const key = {
      type: "external_account",
      audience: "pool",
      subject_token_type: "urn:ietf:params:oauth:token-type:jwt",
      token_url: sts.url,
      credential_source: { file: join(scratch({ token: "a.b.c" }), "token") },
    };
    return { settings: { ...googlePlace(fake), credentials: JSON.stringify(key) }, set: server(sts, invalidGrant) };
  },
  "an impersonated account": async (fake) => {
    const iam = await ownServer(() => ({ accessToken: FAKE_TOKEN, expireTime: inAnHour() }));
    const key = {
      type: "impersonated_service_account",
      service_account_impersonation_url: iam.url,
      source_credentials: userKey(`${fake.url}/token`),
    };
    return { settings: { ...googlePlace(fake), credentials: JSON.stringify(key) }, set: server(iam, replying(404)) };
  },
  "gcloud's account": (fake) => {
    // The real search would ask Google's metadata address.
    vi.spyOn(GoogleAuth.prototype, "getClient").mockRejectedValue(new Error("Could not load the default credentials."));
    const files = { "configurations/config_default": "[core]\naccount = me@example.com\n" };
    const { directory, set } = program("gcloud", { credential: { access_token: FAKE_TOKEN } }, files);
    return {
      settings: { ...googlePlace(fake), ambient: true },
      env: { CLOUDSDK_CONFIG: directory, PATH: directory },
      set,
    };
  },
};

const azurePlace = (fake: any) => ({ ...fake.settings, access_token: undefined, authority: fake.url });
const application = { tenant_id: "t", client_id: "c", client_secret: "s" };
const invalidClient = replying(401, { error: "invalid_client" });

const azureWays: Record<string, (fake: any) => Way | Promise<Way>> = {
  "a token": (fake) => ({ settings: fake.settings, set: server(fake, replying(401)) }),
  "a client secret": (fake) => ({
    settings: { ...azurePlace(fake), credentials: application },
    set: server(fake, invalidClient),
  }),
  "an entry's client secret": (fake) => ({
    settings: azurePlace(fake),
    login: application,
    set: server(fake, invalidClient),
  }),
  "a named metadata service": async (fake) => {
    const metadata = await ownServer(grantsToken);
    const set = server(metadata, replying(400, { error: "invalid_request" }), replying(410));
    return { settings: { ...azurePlace(fake), metadata_url: metadata.url }, set };
  },
  "the machine's identity": (fake) => ({
    settings: { ...azurePlace(fake), ambient: true },
    set: server(fake, invalidClient),
  }),
};

describe.each([
  ["vault", startFakeVault, (fake: any) => fake.put("secret/db", { value: "found" }), vaultWays],
  ["k8s", startFakeKubernetes, (fake: any) => fake.put("db", { value: "found" }), kubernetesWays],
  ["aws", startFakeAws, (fake: any) => fake.put("db", "found"), awsWays],
  ["gcp", startFakeGoogle, (fake: any) => fake.put("db", "found"), googleWays],
  ["azure", startFakeAzure, (fake: any) => fake.put("db", "found"), azureWays],
] as const)("%s tells denied, absent and unavailable apart", (type, start, fill, ways) => {
  test.each(Object.entries(ways))("with %s", async (_, arrange) => {
    await using fake = await start();
    fill(fake);
    const { settings, env, login, set } = await arrange(fake);
    // A request for any host but loopback would end here.
    const stray = await forwardProxy(fake.port);
    const options = { env: { ...env, HTTPS_PROXY: stray.address } };
    const { value } = providerFor(type, { ...settings, attempts: 1, timeout: "30s" }, options);
    async function codeWhen(state: State, name: string) {
      set(state);
      const error = await failure(value(name, anywhere, login));
      expect(everythingIn(error)).not.toContain(FAKE_TOKEN);
      return error.code;
    }
    expect(await codeWhen("refusing", "db")).toBe("provider_denied");
    expect(await codeWhen("down", "db")).toBe("provider_unavailable");
    expect(await codeWhen("working", "absent")).toBe("secret_not_found");
    expect(await codeWhen("working", "forbidden")).toBe("provider_denied");
    expect(await value("db", anywhere, login)).toBe("found");
    expect(stray.asked).toEqual([]);
  });
});
