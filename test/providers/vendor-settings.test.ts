import { once } from "node:events";
import { chmodSync, readFileSync, utimesSync, writeFileSync } from "node:fs";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { SecretsManagerClient } from "@aws-sdk/client-secrets-manager";
import { STSClient } from "@aws-sdk/nested-clients/sts";
import { describe, expect, onTestFinished, test } from "vitest";
import { settingsContext } from "../../src/config/context.js";
import { serviceUrl } from "../../src/providers/aws/region.js";
import { parseIni } from "../../src/providers/ini.js";
import { isSameSettings } from "../../src/providers/runtime/same-settings.js";
import { providersSettings } from "../../src/providers/settings.js";
import { startFakeAws } from "../support/fakes/aws.js";
import { startFakeGoogle, startFakeGoogleGrpc } from "../support/fakes/google.js";
import { startFakeKubernetes } from "../support/fakes/kubernetes.js";
import { FAKE_TOKEN } from "../support/fakes/server.js";
import { startFakeVault } from "../support/fakes/vault.js";
import { forwardProxy } from "../support/proxies.js";
import { scratch } from "../support/scratch.js";
import { makeChain, testCertificate } from "../support/tls.js";
import { anywhere, failure, home, providerFor } from "./support.js";

const chain = makeChain();

test("an INI file reads the same however it was saved", () => {
  const saved =
    '# ours\r\n[ profile  "a b" ] ; note\r\n  Region : "eu-west-1" # checked\r\r\n  sts =\r\n    url = http://x:1/#y\r\n;k=v\r\n  z=1';
  expect([...parseIni(saved).get("profile a b")!]).toEqual([
    ["region", "eu-west-1"],
    ["sts.url", "http://x:1/#y"],
    ["z", "1"],
  ]);
});

describe("vault", () => {
  test("takes the authority from a directory or a variable, with a proxy, a server name and headers", async () => {
    await using fake = await startFakeVault({ secret: 2 }, chain.leaf);
    fake.put("secret/db", { password: "p" });
    const proxy = await forwardProxy(fake.port);
    const env = {
      VAULT_ADDR: "https://elsewhere.test:8200",
      VAULT_TLS_SERVER_NAME: "vault.keyward.test",
      VAULT_PROXY_ADDR: `http://${proxy.address}`,
      VAULT_TOKEN: FAKE_TOKEN,
      VAULT_HEADERS: '{"CF-Access-Token":"gate"}',
    };
    const directory = scratch({ "below/ca.pem": chain.intermediate });
    for (const trust of [
      { VAULT_CAPATH: directory },
      { VAULT_CACERT_BYTES: chain.intermediate },
      { SSL_CERT_DIR: join(directory, "below") },
    ]) {
      expect(await providerFor("vault", undefined, { env: { ...env, ...trust } as any }).value("db")).toBe("p");
    }
    expect(proxy.asked).toEqual(Array(3).fill("CONNECT elsewhere.test:8200"));
    expect(fake.requests[0].headers["cf-access-token"]).toBe("gate");
  });

  test("presents a client certificate, and follows a renewed one", async () => {
    const server = createServer(
      { ...testCertificate(), ca: testCertificate().cert, requestCert: true },
      (_, response) => response.end('{"data":{"data":{"password":"p"},"metadata":{}}}'),
    );
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void server.close().closeAllConnections());
    const settings = {
      address: `https://127.0.0.1:${(server.address() as AddressInfo).port}`,
      token: "t",
      ca: testCertificate().cert,
      attempts: 1,
    };

    const directory = scratch(chain.leaf);
    const env = { VAULT_CLIENT_CERT: join(directory, "cert"), VAULT_CLIENT_KEY: join(directory, "key") };
    const { value } = providerFor("vault", settings, { env });
    await failure(value("db"));
    for (const [name, pem] of Object.entries(testCertificate())) writeFileSync(join(directory, name), pem);
    expect(await value("db")).toBe("p");
  });

  test("sends no token to an agent that has its own", async () => {
    await using fake = await startFakeVault();
    fake.intercept(() => ({ data: { data: { password: "p" }, metadata: {} } }));
    const env = { VAULT_AGENT_ADDR: fake.url, VAULT_ADDR: "http://127.0.0.1:1" };
    expect(await providerFor("vault", undefined, { env }).value("db")).toBe("p");
    expect(fake.requests[0].headers).not.toHaveProperty("x-vault-token");
  });

  test.each([
    ["VAULT_WRAP_TTL", "5m"],
    ["VAULT_SRV_LOOKUP", "true"],
    ["VAULT_RATE_LIMIT", "10:20"],
    ["VAULT_ADDR", "unix:///run/agent.sock"],
    ["VAULT_HEADERS", '{"X-Vault-Token":"t"}'],
  ])("refuses %s=%s by name", async (name, value) => {
    await using fake = await startFakeVault();
    const env = { VAULT_ADDR: fake.url, VAULT_TOKEN: FAKE_TOKEN, [name]: value };
    const error = await failure(providerFor("vault", undefined, { env }).read("db"));
    expect([error.code, error.message, fake.requests]).toEqual(["invalid_config", expect.stringContaining(name), []]);
  });
});

describe("aws", () => {
  const regions =
    "eu-west-1 cn-north-1 us-gov-west-1 eusc-de-east-1 us-iso-east-1 us-isob-east-1 eu-isoe-west-1 us-isof-south-1";

  test.each([
    ["secretsmanager", SecretsManagerClient],
    ["sts", STSClient],
  ] as const)("routes %s as the SDK does", (service, Client) => {
    const { endpointProvider } = new Client({ region: "eu-west-1", defaultsMode: "legacy" }).config;
    for (const Region of regions.split(" ")) {
      for (const [fips, dualstack] of [
        [false, false],
        [true, false],
        [false, true],
        [true, true],
      ]) {
        const { url } = endpointProvider({ Region, UseFIPS: fips, UseDualStack: dualstack });
        expect(serviceUrl(service, Region, { fips, dualstack })).toBe(url.origin);
      }
    }
  });

  test("takes the region and the switches from a variable, else from each region's profile", () => {
    const config =
      "\uFEFF[default]\r\nregion = eu-west-2\r\n[profile gov]\r\nregion=us-gov-west-1\r\nuse_fips_endpoint=True\r\n";
    const HOME = scratch({ ".aws/config": config });
    const endpoint = (env: object, route = anywhere) =>
      providerFor("aws", { regions: { us: { profile: "gov" } } }, { env: { HOME, ...env } }).locate("db", route)
        .endpoint;
    expect(endpoint({})).toBe("https://secretsmanager.eu-west-2.amazonaws.com");
    expect(endpoint({ AWS_REGION: "us-east-2", AWS_USE_FIPS_ENDPOINT: "true" })).toBe(
      "https://secretsmanager-fips.us-east-2.amazonaws.com",
    );
    expect(endpoint({}, home("us"))).toBe("https://secretsmanager-fips.us-gov-west-1.amazonaws.com");
  });

  test("reads at a profile's endpoint, also with FIPS on in the process", async () => {
    await using fake = await startFakeAws();
    fake.put("db", "found", "eu-west-2");
    const HOME = scratch({
      ".aws/config": `[profile dev]\nregion = eu-west-2\nservices = local\n[services local]\nsecrets_manager =\n  endpoint_url = ${fake.url}/\n`,
      ".aws/credentials": "[dev]\naws_access_key_id = AKIAFAKE\naws_secret_access_key = k\n",
    });
    const env = { HOME, AWS_DEFAULT_PROFILE: "dev" };
    process.env.AWS_USE_FIPS_ENDPOINT = "true";
    onTestFinished(() => void delete process.env.AWS_USE_FIPS_ENDPOINT);
    const { locate, value } = providerFor("aws", undefined, { env });
    expect(locate("db").endpoint).toBe(fake.url);
    expect(await value("db")).toBe("found");
    const ignoring = providerFor("aws", undefined, { env: { ...env, AWS_IGNORE_CONFIGURED_ENDPOINT_URLS: "true" } });
    expect(ignoring.locate("db").endpoint).toBe("https://secretsmanager.eu-west-2.amazonaws.com");
  });

  test("a profile without a login does not hand the machine's identity to an emulator", async () => {
    await using fake = await startFakeAws();
    const env = { HOME: scratch({ ".aws/config": "[profile bare]\nregion = eu-west-2\n" }), AWS_PROFILE: "bare" };
    expect((await failure(providerFor("aws", { endpoint: fake.url }, { env }).read("db"))).hint).toContain(
      "ambient: true",
    );
  });

  test("names a profile that is missing, or that asks for a code", async () => {
    await using fake = await startFakeAws();
    const env = {
      HOME: scratch({ ".aws/config": "[profile mfa]\nrole_arn = a\nsource_profile = b\nmfa_serial = c\n" }),
    };
    const message = async (profile: string) =>
      (await failure(providerFor("aws", { endpoint: fake.url, profile }, { env }).read("db"))).message;
    expect([await message("mfa"), await message("typo")]).toEqual([
      expect.stringContaining("`mfa_serial`"),
      expect.stringContaining("no AWS profile `typo`"),
    ]);
  });
});

describe("gcloud", () => {
  test("gives its active configuration's project, endpoint, token and quota project", async () => {
    await using fake = await startFakeGoogle();
    fake.put("db", "found");
    const token = join(scratch({ token: `${FAKE_TOKEN}\n` }), "token");
    const HOME = scratch({
      ".config/gcloud/active_config": "work\n",
      ".config/gcloud/configurations/config_work": `[core]\nproject = acme\n[billing]\nquota_project = payer\n[auth]\naccess_token_file = ${token}\n[api_endpoint_overrides]\nsecretmanager = ${fake.url}/\n`,
    });
    expect(await providerFor("gcp", { ambient: true }, { env: { HOME } }).value("db")).toBe("found");
    expect(fake.requests[0].headers["x-goog-user-project"]).toBe("payer");
    const locate = (env: object) => providerFor("gcp", undefined, { env: { HOME, ...env } }).locate("db");
    expect(locate({ CLOUDSDK_CORE_PROJECT: "other" }).canonical).toBe("projects/other/secrets/db");
    expect(locate({ CLOUDSDK_CORE_UNIVERSE_DOMAIN: "example.test" }).fault?.message).toContain("core/universe_domain");
    const regional = { CLOUDSDK_API_ENDPOINT_OVERRIDES_SECRETMANAGER: "https://secretmanager.us.rep.googleapis.com/" };
    expect(locate(regional).endpoint).toBe("https://secretmanager.googleapis.com");
  });

  test("gRPC goes through its proxy, and trusts its authority", async () => {
    await using fake = await startFakeGoogleGrpc();
    fake.put("db", "found");
    const { ca, ...settings } = fake.settings as any;
    const proxy = await forwardProxy(Number(settings.endpoint.split(":")[1]));
    const env = {
      CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE: join(scratch({ ca }), "ca"),
      CLOUDSDK_PROXY_TYPE: "http",
      CLOUDSDK_PROXY_ADDRESS: "127.0.0.1",
      CLOUDSDK_PROXY_PORT: `${proxy.port}`,
      CLOUDSDK_PROXY_USERNAME: "me",
      CLOUDSDK_PROXY_PASSWORD: "p@ss",
    };
    expect(await providerFor("gcp", settings, { env }).value("db")).toBe("found");
    expect([proxy.asked, proxy.logins]).toEqual([[`CONNECT ${settings.endpoint}`], [`Basic ${btoa("me:p@ss")}`]]);
  });
});

test("az's cloud gives the vault's domain and the authority", () => {
  const clouds =
    "[Stack]\nendpoint_active_directory = https://login.stack.test/\nsuffix_keyvault_dns = .vault.stack.test\n";
  const HOME = scratch({ ".azure/config": "[cloud]\nname = AzureChinaCloud\n", ".azure/clouds.config": clouds });
  const endpoints = (env: object) => [
    providerFor("azure", undefined, { env: { HOME, ...env } }).locate("acme/db").endpoint,
    providerFor("azure_oauth", undefined, { env: { HOME, ...env } }).locate("default").endpoint,
  ];
  expect(endpoints({})).toEqual(["https://acme.vault.azure.cn", "https://login.chinacloudapi.cn"]);
  expect(endpoints({ AZURE_CLOUD_NAME: "Stack" })).toEqual([
    "https://acme.vault.stack.test",
    "https://login.stack.test",
  ]);
  expect(
    providerFor("azure", undefined, { env: { AZURE_CLOUD_NAME: "Lost" } }).locate("a/db").fault?.message,
  ).toContain("`Lost`");
});

test("a kubeconfig's plug-in is told about its cluster, and runs again before its token ends", async () => {
  await using fake = await startFakeKubernetes();
  fake.put("db", { password: "p" });
  const apiVersion = "client.authentication.k8s.io/v1";
  const exec = {
    apiVersion,
    command: "./login",
    args: ["now"],
    env: [{ name: "TEAM", value: "a" }],
    provideClusterInfo: true,
  };
  const config = JSON.stringify({
    "current-context": "c",
    clusters: [{ name: "c", cluster: { server: fake.url, "certificate-authority": "ca" } }],
    contexts: [{ name: "c", context: { cluster: "c", user: "u" } }],
    users: [{ name: "u", user: { exec, as: "reader", "as-groups": ["x", "y"] } }],
  });
  const status = { token: FAKE_TOKEN, expirationTimestamp: new Date(Date.now() + 5_000) };
  const login = `#!/bin/sh\necho "$1 $TEAM $KUBERNETES_EXEC_INFO" >> "$0.log"\necho '${JSON.stringify({ status })}'\n`;
  const directory = scratch({ config, login, ca: fake.settings.ca });
  chmodSync(join(directory, "login"), 0o755);
  const { value } = providerFor("k8s", { timeout: "30s" }, { env: { KUBECONFIG: join(directory, "config") } });
  expect([await value("db"), await value("db")]).toEqual(["p", "p"]);

  const runs = readFileSync(join(directory, "login.log"), "utf8").trim().split("\n");
  expect(runs).toHaveLength(2);
  const cluster = { server: fake.url, "certificate-authority-data": btoa(fake.settings.ca), config: null };
  expect(JSON.parse(runs[0].replace("now a ", ""))).toEqual({
    kind: "ExecCredential",
    apiVersion,
    spec: { interactive: false, cluster },
  });
  expect(fake.requests[0].headers).toMatchObject({ "impersonate-user": "reader", "impersonate-group": "x, y" });
});

test.each([
  ["k8s", ".kube/config", "current-context: other"],
  ["gcp", ".config/gcloud/configurations/config_default", "[core]\naccount = other@example.com"],
  ["aws", ".aws/config", "[default]\nregion = eu-west-2"],
  ["azure", ".azure/config", "[cloud]\nname = AzureChinaCloud"],
])("a reload sees that %s's %s has changed", (type, file, text) => {
  const HOME = scratch({ [file]: "" });
  utimesSync(join(HOME, file), 1, 1);
  const load = () => providersSettings(settingsContext("/", { HOME }, new Set())).parse({ [type]: {} })[0];
  const before = load();
  expect(isSameSettings(before, load())).toBe(true);
  writeFileSync(join(HOME, file), text);
  expect(isSameSettings(before, load())).toBe(false);
});
