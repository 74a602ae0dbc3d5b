// Vault's and AWS's own clients, unchanged, against keyward in front of a real Vault and moto.
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { GetSecretValueCommand, SecretsManagerClient } from "@aws-sdk/client-secrets-manager";
import pg from "pg";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { issuer } from "../support/issuer.js";
import { startMoto } from "../support/moto.js";
import { startPostgres } from "../support/postgres.js";
import { scratch } from "../support/scratch.js";
import { SERVERS, findProgram } from "../support/service.js";
import { startVault } from "../support/vault.js";
import { PASSWORD, client, serve } from "./support.js";

// Debian has hvac, and moto brings a boto3 that is new enough to read the endpoint from the environment.
const [HVAC_PYTHON, BOTO3_PYTHON] = ["/usr/bin/python3", join(SERVERS, "moto/bin/python")];

const [vault, moto] = await Promise.all([startVault(), startMoto()]);
afterAll(() => Promise.all([vault.stop(), moto.stop()]));
await vault.put("app/db", { password: "earlier" });
await vault.put("app/db", { password: PASSWORD });
await vault.put("eu/db", { password: "stays-home" });
await vault.call("sys/mounts/old", { type: "kv" });
await vault.call("old/app", { password: "from-v1" });
await moto.put("prod/db", PASSWORD);
await moto.put("payroll/db", "stays-home", "eu-west-1");

const grants = { region: "us-east-1", allow: ["db", "vault:**", "aws:**"] };
const start = () =>
  serve(
    {
      providers: { vault: vault.settings, aws: moto.settings },
      rules: [{ match: ["vault:secret/eu/**", "aws:payroll/**"], region: "eu-west-1", residency: "strict" }],
      clients: [client("app", grants), { name: "pods", oidc: issuer.settings, ...grants }],
    },
    { files: issuer.files },
  );

function run(program: string, args: string[], env: Record<string, string>, cwd = scratch()) {
  return new Promise<{ failed: boolean; stdout: string; stderr: string }>((resolve) => {
    const options = { cwd, env: { HOME: cwd, PATH: process.env.PATH, ...env }, timeout: 60_000 };
    execFile(program, args, options, (error, stdout, stderr) => resolve({ failed: error !== null, stdout, stderr }));
  });
}

const summaries = async (api: Awaited<ReturnType<typeof start>>) => [
  ...new Set((await api.records()).map(({ client, refs, outcome }) => `${client} ${refs} ${outcome}`)),
];

test("vault kv get", async () => {
  const api = await start();
  const get = (...args: string[]) =>
    run(findProgram("vault"), ["kv", "get", ...args], { VAULT_ADDR: api.url, VAULT_TOKEN: "app" });
  expect(JSON.parse((await get("-format=json", "-mount=secret", "app/db")).stdout).data).toMatchObject({
    data: { password: PASSWORD },
    metadata: { version: 2 },
  });
  expect((await get("-field=password", "-version=1", "secret/app/db")).stdout).toBe("earlier");
  expect(JSON.parse((await get("-format=json", "old/app")).stdout).data).toEqual({ password: "from-v1" });
  expect((await get("keychain/db")).stdout).toMatch(new RegExp(`password +${PASSWORD}`));
  expect(await get("secret/eu/db")).toMatchObject({
    failed: true,
    stderr: expect.stringMatching(/Code: 403.*residency_violation/s),
  });
  expect(await summaries(api)).toEqual([
    "app vault:secret/app/db allowed",
    "app vault:old/app allowed",
    "app local:db allowed",
    "app vault:secret/eu/db denied",
  ]);
});

test("vault read of a dynamic credential", async () => {
  const postgres = await startPostgres();
  onTestFinished(postgres.stop);
  await vault.call("sys/mounts/database", { type: "database" });
  const connection = { plugin_name: "postgresql-database-plugin", connection_url: `${postgres.url()}?sslmode=disable` };
  await vault.call("database/config/main", { ...connection, allowed_roles: "app" });
  const creation_statements = `CREATE ROLE "{{name}}" LOGIN PASSWORD '{{password}}'`;
  await vault.call("database/roles/app", { db_name: "main", creation_statements, default_ttl: "1h" });

  const env = { VAULT_ADDR: (await start()).url, VAULT_TOKEN: "app" };
  const { stdout } = await run(findProgram("vault"), ["read", "-format=json", "database/creds/app"], env);
  const { data, ...lease } = JSON.parse(stdout);
  expect(lease).toMatchObject({ lease_id: expect.stringMatching(/^database\/creds\/app\//), renewable: false });
  expect(lease.lease_duration).toSatisfy((seconds: number) => seconds > 3_400 && seconds <= 3_600);
  const database = new pg.Client({ ...postgres.login, user: data.username, password: data.password });
  await database.connect();
  const { rows } = await database.query("SELECT current_user").finally(() => database.end());
  expect(rows).toEqual([{ current_user: data.username }]);
});

test("Vault Agent", async () => {
  const api = await start();
  async function render(method: string, template: string) {
    const cwd = scratch({
      jwt: await issuer.sign({}),
      token: "app",
      "in.tpl": template,
      "agent.hcl": `
        exit_after_auth = true
        vault {
          address = "${api.url}"
          retry { num_retries = -1 }
        }
        auto_auth { ${method} }
        template_config { exit_on_retry_failure = true }
        template {
          source = "in.tpl"
          destination = "out"
        }`,
    });
    return { ...(await run(findProgram("vault"), ["agent", "-config=agent.hcl"], {}, cwd)), file: join(cwd, "out") };
  }
  const kubernetes = 'method "kubernetes" { config = { role = "app", token_path = "jwt" } }';
  const tokenFile = 'method "token_file" { config = { token_file_path = "token" } }';
  const both =
    '{{ with secret "secret/app/db" }}{{ .Data.data.password }}{{ end }} {{ with secret "old/app" }}{{ .Data.password }}{{ end }}';
  const rendered = await render(kubernetes, both);
  expect(rendered.failed, rendered.stderr).toBe(false);
  expect(readFileSync(rendered.file, "utf8")).toBe(`${PASSWORD} from-v1`);

  const refused = await render(tokenFile, '{{ with secret "secret/data/eu/db" }}{{ .Data.data.password }}{{ end }}');
  expect(refused).toMatchObject({ failed: true, stderr: expect.stringContaining("residency_violation") });
  expect((await summaries(api)).sort()).toEqual([
    "app vault:secret/eu/db denied",
    "pods/worker vault:old/app allowed",
    "pods/worker vault:secret/app/db allowed",
  ]);
});

test("hvac", async () => {
  const api = await start();
  const program = `
import hvac, os
client = hvac.Client()
client.token = client.auth.jwt.jwt_login(role="app", jwt=os.environ["JWT"])["auth"]["client_token"]
read = lambda path: client.secrets.kv.v2.read_secret_version(path)
print(client.is_authenticated(), read("app/db")["data"]["data"]["password"])
print(client.secrets.kv.v1.read_secret("app", mount_point="old")["data"]["password"])
for path in "eu/db", "app/absent":
    try:
        read(path)
    except hvac.exceptions.VaultError as error:
        print(type(error).__name__, error.errors[0].split(":")[0])
`;
  const { stdout, stderr } = await run(HVAC_PYTHON, ["-c", program], {
    VAULT_ADDR: api.url,
    JWT: await issuer.sign({}),
  });
  expect(stdout, stderr).toBe(
    `True ${PASSWORD}\nfrom-v1\nForbidden residency_violation\nInvalidPath secret_not_found\n`,
  );
  expect(await summaries(api)).toEqual([
    "pods/worker vault:secret/app/db allowed",
    "pods/worker vault:old/app allowed",
    "pods/worker vault:secret/eu/db denied",
    "pods/worker vault:secret/app/absent failed",
  ]);
});

test("boto3", async () => {
  const api = await start();
  const program = `
import boto3, botocore
client = boto3.client("secretsmanager")
[version] = client.describe_secret(SecretId="prod/db")["VersionIdsToStages"]
print(client.get_secret_value(SecretId="prod/db", VersionId=version)["SecretString"])
try:
    client.get_secret_value(SecretId="payroll/db")
except botocore.exceptions.ClientError as error:
    print(error.response["Error"]["Code"], error.response["Error"]["Message"].split(":")[0])
`;
  const { stdout, stderr } = await run(BOTO3_PYTHON, ["-c", program], {
    AWS_ENDPOINT_URL_SECRETS_MANAGER: api.url,
    AWS_ACCESS_KEY_ID: "app",
    AWS_SECRET_ACCESS_KEY: "app",
    AWS_DEFAULT_REGION: "eu-west-1",
    AWS_EC2_METADATA_DISABLED: "true",
  });
  expect(stdout, stderr).toBe(`${PASSWORD}\nAccessDeniedException residency_violation\n`);
  expect(await summaries(api)).toEqual(["app aws:prod/db allowed", "app aws:payroll/db denied"]);
});

test("AWS's JavaScript SDK", async () => {
  const api = await start();
  const credentials = { accessKeyId: "app", secretAccessKey: "app" };
  const sdk = new SecretsManagerClient({ endpoint: api.url, region: "eu-west-1", credentials });
  const get = (SecretId: string) => sdk.send(new GetSecretValueCommand({ SecretId }));
  const original = await moto.client().send(new GetSecretValueCommand({ SecretId: "prod/db" }));
  expect(await get("prod/db")).toMatchObject({ SecretString: PASSWORD, VersionId: original.VersionId });
  await expect(get("payroll/db")).rejects.toMatchObject({ name: "AccessDeniedException" });
  expect(await summaries(api)).toEqual(["app aws:prod/db allowed", "app aws:payroll/db denied"]);
});
