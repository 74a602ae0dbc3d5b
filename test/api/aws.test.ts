import { createHash } from "node:crypto";
import {
  BatchGetSecretValueCommand,
  DescribeSecretCommand,
  GetSecretValueCommand,
  PutSecretValueCommand,
  SecretsManagerClient,
} from "@aws-sdk/client-secrets-manager";
import { request } from "undici";
import { expect, onTestFinished, test } from "vitest";
import { Secret } from "../../src/core/secret.js";
import { signAwsRequest } from "../../src/core/sigv4.js";
import { startFakeAws } from "../support/fakes/aws.js";
import { PASSWORD, client, serve } from "./support.js";

const sha256 = (text: string) => createHash("sha256").update(text).digest("hex");

async function start() {
  const aws = await startFakeAws();
  onTestFinished(aws.stop);
  const api = await serve({
    providers: { aws: aws.settings },
    rules: [{ match: "aws:payroll/**", region: "eu-west-1", residency: "strict" }],
    keychain: [{ name: "orders", provider: "aws", map: { port: "prod/db#port" } }],
    clients: [
      client("app", { region: "us-east-1", allow: ["orders", "db", "aws:prod/**", "aws:payroll/**"] }),
      { name: "hashed", token_sha256: sha256("hashed"), allow: ["**"] },
    ],
  });
  const sdk = (accessKeyId = "app", secretAccessKey = accessKeyId, more = {}) =>
    new SecretsManagerClient({
      endpoint: api.url,
      region: "eu-west-1",
      maxAttempts: 1,
      credentials: { accessKeyId, secretAccessKey },
      ...more,
    });
  const get = (SecretId: string, more = {}) => sdk().send(new GetSecretValueCommand({ SecretId, ...more }));
  return { aws, api, sdk, get };
}

test("a secret is read by name, ARN, stage or version, as it was stored", async () => {
  const { aws, api, get } = await start();
  const { arn, version } = aws.put("prod/db", "first");
  aws.put("prod/db", '{ "port": 5432.0 }\n');
  aws.put("prod/key", Buffer.from("ff00", "hex"));
  aws.put("prod/pem", Buffer.from("ok"));
  const current = await get("prod/db");
  expect(current).toMatchObject({
    Name: "prod/db",
    SecretString: '{ "port": 5432.0 }\n',
    VersionStages: ["AWSCURRENT"],
  });
  expect((await get(current.ARN!)).SecretString).toBe(current.SecretString);
  expect(await get(arn, { VersionStage: "AWSPREVIOUS" })).toMatchObject({ Name: "prod/db", SecretString: "first" });
  expect(await get("prod/db", { VersionId: version })).toMatchObject({ SecretString: "first", VersionId: version });
  expect([...(await get("prod/key")).SecretBinary!]).toEqual([255, 0]);
  expect([...(await get("prod/pem")).SecretBinary!]).toEqual([111, 107]);
  expect((await api.records())[0]).toMatchObject({ client: "app", refs: ["aws:prod/db"], outcome: "allowed" });
  expect((await get("orders")).SecretString).toBe('{"port":5432.0}');
});

test("an entry's version id changes with its value, which is how caching clients see a rotation", async () => {
  const { api, sdk, get } = await start();
  const described = async () =>
    Object.keys((await sdk().send(new DescribeSecretCommand({ SecretId: "db" }))).VersionIdsToStages!)[0];
  const before = await described();
  expect((await get("db", { VersionId: before })).SecretString).toBe(JSON.stringify({ password: PASSWORD }));
  expect(await described()).toBe(before);
  await api.keyward.store.credentials.set({ name: "db", type: "postgres", data: new Secret('{"password":"new"}') });
  expect(await described()).not.toBe(before);
  await expect(get("db", { VersionId: before })).rejects.toMatchObject({ name: "ResourceNotFoundException" });
  await expect(get("db", { VersionStage: "AWSPREVIOUS" })).rejects.toMatchObject({ name: "ResourceNotFoundException" });
});

test("each secret of a batch is judged and recorded, whatever region the signature claims", async () => {
  const { aws, api, sdk } = await start();
  const SecretIdList = ["db", "payroll/db", "other", "prod/absent"];
  const { SecretValues, Errors } = await sdk().send(new BatchGetSecretValueCommand({ SecretIdList }));
  expect(SecretValues).toMatchObject([{ Name: "db" }]);
  expect(Errors).toMatchObject([
    {
      SecretId: "payroll/db",
      ErrorCode: "AccessDeniedException",
      Message: expect.stringMatching(/^residency_violation/),
    },
    { SecretId: "other", ErrorCode: "AccessDeniedException" },
    { SecretId: "prod/absent", ErrorCode: "ResourceNotFoundException" },
  ]);
  expect((await api.records()).map(({ outcome }) => outcome).sort()).toEqual([
    "allowed",
    "denied",
    "failed",
    "forbidden",
  ]);
  expect(aws.requests).toHaveLength(1);
  const batchOf = (size: number) =>
    sdk().send(new BatchGetSecretValueCommand({ SecretIdList: Array(size).fill("db") }));
  expect((await batchOf(20)).SecretValues).toHaveLength(20);
  await expect(batchOf(21)).rejects.toMatchObject({ name: "InvalidParameterException" });
});

test("a write, a wrong key and a wrong clock are refused", async () => {
  const { api, sdk } = await start();
  const write = new PutSecretValueCommand({ SecretId: "db", SecretString: "x" });
  await expect(sdk().send(write)).rejects.toMatchObject({ name: "InvalidRequestException" });
  const read = new GetSecretValueCommand({ SecretId: "db" });
  const late = sdk("app", "app", { systemClockOffset: -6 * 60_000 });
  for (const each of [
    sdk("app", "wrong"),
    sdk("nobody", "unknown"),
    sdk("hashed"),
    sdk("hashed", sha256("hashed")),
    late,
  ]) {
    await expect(each.send(read)).rejects.toMatchObject({ name: "InvalidSignatureException" });
  }
  expect(await api.records()).toEqual([]);
  expect((await api.records("authentication")).length).toBeGreaterThan(0);
});

test("a signature is good only for its own body and operation", async () => {
  const { api } = await start();
  const body = '{"SecretId":"db"}';
  const target = { "x-amz-target": "secretsmanager.GetSecretValue" };
  async function send(signed: Record<string, string>, sent: string, added = {}) {
    const message = {
      method: "POST",
      url: new URL(api.url),
      headers: signed,
      body,
      region: "x",
      service: "secretsmanager",
    };
    const headers = await signAwsRequest(message, { accessKeyId: "app", secretAccessKey: "app" });
    const reply = await request(api.url, { method: "POST", headers: { ...headers, ...added }, body: sent });
    return ((await reply.body.json()) as any).__type;
  }
  const hashed = { ...target, "x-amz-content-sha256": sha256(body) };
  expect([await send(target, body), await send(hashed, body)]).toEqual([undefined, undefined]);
  expect([
    await send(target, `${body} `),
    await send(hashed, `${body} `),
    await send({}, body, target),
    await send(target, body, { "x-amz-target": "secretsmanager.DescribeSecret" }),
  ]).toEqual(Array(4).fill("InvalidSignatureException"));
});
