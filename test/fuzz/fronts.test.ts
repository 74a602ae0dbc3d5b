import fc from "fast-check";
import { request } from "undici";
import { expect, onTestFinished, test } from "vitest";
import { signAwsRequest } from "../../src/core/sigv4.js";
import { client, serve } from "../api/support.js";
import { startFakeAws } from "../support/fakes/aws.js";
import { startFakeVault } from "../support/fakes/vault.js";
import { PLANTED, cases, mutantsOf, soupOf } from "./support.js";

/** The client is granted the planted secrets, and they are strict in another region. */
async function start() {
  const [vault, aws] = await Promise.all([startFakeVault(), startFakeAws()]);
  onTestFinished(() => Promise.all([vault.stop(), aws.stop()]).then(() => undefined));
  vault.put("secret/eu/db", { password: PLANTED });
  vault.put("secret/db", { password: "open" });
  for (const region of ["us-east-1", "eu-west-1"]) aws.put("eu/db", PLANTED, region);
  return serve({
    providers: { vault: vault.settings, aws: aws.settings },
    rules: [{ match: ["vault:secret/eu/**", "aws:eu/**"], region: "eu-west-1", residency: "strict" }],
    clients: [client("app", { region: "us-east-1", allow: ["**"] })],
  });
}

test("no spelling of a Vault path reaches a strict foreign secret, or breaks the server", async () => {
  const { url } = await start();
  const odd = soupOf(
    [
      "/",
      "/data",
      "/..",
      "/.",
      "%2f",
      "%2e",
      "%25",
      "%23",
      "%3f",
      "%7b",
      "%",
      "%00",
      "%20",
      "*",
      "/eu",
      "?version=1",
      "?a=1&a=2",
    ],
    2,
  );
  const paths = fc
    .tuple(
      fc.constantFrom("secret", "keychain", "sys/internal/ui/mounts/secret", "auth"),
      odd,
      fc.constantFrom("/data/eu", "/eu", "/data", ""),
      odd,
      odd,
    )
    .map(([mount, a, folder, b, c]) => `/v1/${mount}${a}${folder}${b}/db${c}`);
  const statuses = new Set<number>();
  await fc.assert(
    fc.asyncProperty(paths, async (path) => {
      const { statusCode, body } = await request(url + path, { headers: { "x-vault-token": "app" } });
      const text = await body.text();
      statuses.add(statusCode);
      expect([statusCode < 500, text.includes(PLANTED)], text).toEqual([true, false]);
    }),
    cases(200),
  );
  expect([...statuses]).toEqual(expect.arrayContaining([200, 400, 403, 404]));
});

test("nor does any body or signature sent to the AWS API", async () => {
  const url = new URL((await start()).url);
  const prefix = soupOf(
    [
      "us-east-1:",
      "arn:aws:secretsmanager:keyward:000000000000:secret:",
      "arn:aws:secretsmanager:us-east-1:1:secret:",
      " ",
      "{{",
      "/",
    ],
    2,
  );
  const bodies = fc.oneof(
    mutantsOf({ SecretId: "eu/db", VersionStage: "AWSCURRENT", VersionId: "0".repeat(32) }),
    fc
      .tuple(prefix, soupOf(["-Xy12Zq", "#a", "?version=1", "/"], 2))
      .map(([a, b]) => JSON.stringify({ SecretId: `${a}eu/db${b}` })),
  );
  const damage = fc.option(fc.tuple(fc.nat(200), fc.constantFrom("", "/", ";", ",", "=", "__proto__;")), { freq: 2 });
  await fc.assert(
    fc.asyncProperty(bodies, damage, async (body, change) => {
      const message = { method: "POST", url, headers: { "x-amz-target": "secretsmanager.GetSecretValue" }, body };
      const headers = await signAwsRequest(
        { ...message, region: "x", service: "secretsmanager" },
        { accessKeyId: "app", secretAccessKey: "app" },
      );
      if (change)
        headers.authorization =
          headers.authorization.slice(0, change[0]) + change[1] + headers.authorization.slice(change[0] + 1);
      const reply = await request(url, { method: "POST", headers, body });
      const text = await reply.body.text();
      expect([reply.statusCode, text.includes(PLANTED)], text).toEqual([400, false]);
    }),
    cases(150),
  );
});
