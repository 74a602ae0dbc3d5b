import { status } from "@grpc/grpc-js";
import { describe, expect, onTestFinished, test } from "vitest";
import { MAX_REPLY_BYTES } from "../../src/providers/runtime/http.js";
import { startFakeAws } from "../support/fakes/aws.js";
import { startFakeAzure } from "../support/fakes/azure.js";
import { startFakeGoogle, startFakeGoogleGrpc } from "../support/fakes/google.js";
import { startFakeKubernetes } from "../support/fakes/kubernetes.js";
import { FAKE_TOKEN, answer } from "../support/fakes/server.js";
import { startFakeVault } from "../support/fakes/vault.js";
import { type Handler, startHttp } from "../support/http.js";
import { anywhere, backendsFor, everythingIn, failure, providerFor, revealed } from "./support.js";

const VALUE = "canary-value-7731";

const fakes = {
  vault: [startFakeVault, (fake: any) => fake.put("secret/db", { value: VALUE })],
  k8s: [startFakeKubernetes, (fake: any) => fake.put("db", { value: VALUE })],
  aws: [startFakeAws, (fake: any) => fake.put("db", VALUE)],
  gcp: [startFakeGoogle, (fake: any) => fake.put("db", VALUE)],
  azure: [startFakeAzure, (fake: any) => fake.put("db", VALUE)],
} as const;

const garbage: Record<string, Handler> = {
  "resets the connection": (_, response) => void response.destroy(),
  "stops in mid-reply": (_, response) => {
    response.writeHead(200, { "content-length": 1000 }).write(`{"value":"${VALUE}`, () => response.destroy());
  },
  "sends cut-off JSON": (_, response) => answer(response, 200, `{"value":"${VALUE}`),
  "sends a login page": (_, response) =>
    answer(response, 200, `<html>${VALUE}</html>`, { "content-type": "text/html" }),
  "sends another API's JSON": () => ({ hello: VALUE }),
  "sends null": (_, response) => answer(response, 200, "null"),
  "sends fields of the wrong type": () => ({ data: [1], value: 1, payload: 1, SecretString: [VALUE], metadata: 1 }),
  "quotes the token in a 500": (request, response) => answer(response, 500, { errors: [request.headers, VALUE] }),
  "sends too much": (_, response) => answer(response, 200, " ".repeat(MAX_REPLY_BYTES + 1)),
};

describe.each(Object.entries(fakes))("%s", (type, [start, fill]) => {
  async function arrange(settings: object = {}) {
    const fake = await start();
    onTestFinished(fake.stop);
    fill(fake);
    return { fake, ...providerFor(type, { ...fake.settings, timeout: "30s", ...settings }) };
  }

  test.each(Object.entries(garbage))("is unavailable, and quotes nothing, when it %s", async (_, handler) => {
    const { fake, value } = await arrange({ attempts: 1 });
    fake.intercept(handler, 1);
    const error = await failure(value("db"));
    expect(error.code).toBe("provider_unavailable");
    expect(everythingIn(error)).not.toMatch(new RegExp(`${VALUE}|${FAKE_TOKEN}`));
    expect(await value("db")).toBe(VALUE);
  });

  test("gives up on a server that hangs", async () => {
    const { fake, value } = await arrange({ timeout: "200ms" });
    fake.intercept(() => undefined);
    expect(await failure(value("db"))).toMatchObject({
      code: "provider_unavailable",
      message: expect.stringContaining("200ms"),
    });
  });

  test("outlasts throttling, up to its attempts, and never calls it absence", async () => {
    const { fake, value } = await arrange({ attempts: 3 });
    const throttle: Handler = (_, response) =>
      answer(response, type === "aws" ? 400 : 429, { __type: "ThrottlingException" });
    fake.intercept(throttle, 2);
    expect(await value("db")).toBe(VALUE);
    expect(fake.requests).toHaveLength(3);
    fake.intercept(throttle);
    expect((await failure(value("db"))).code).toBe("provider_unavailable");
    expect(fake.requests).toHaveLength(6);
  });

  test("does not take its token to where a redirect points", async () => {
    await using elsewhere = await startHttp(() => ({}));
    const { fake, value } = await arrange();
    fake.intercept((_, response) => answer(response, 307, {}, { location: elsewhere.url }));
    expect((await failure(value("db"))).message).toContain("redirect");
    expect(elsewhere.requests).toEqual([]);
  });
});

test("does not wait for a Retry-After that lies past the deadline", async () => {
  await using fake = await startFakeVault();
  fake.intercept((_, response) => answer(response, 429, {}, { "retry-after": "3600" }));
  expect((await failure(providerFor("vault", fake.settings).read("db"))).message).toContain("throttling");
  expect(fake.requests).toHaveLength(1);
});

test("a stopped provider fails only its own reads", async () => {
  await using running = await startFakeVault();
  const stopped = await startFakeVault();
  await stopped.stop();
  running.put("secret/db", { value: VALUE });
  const backends = backendsFor({ vault: running.settings, down: { type: "vault", ...stopped.settings, attempts: 1 } });
  const read = (name: string) => backends.get(name).locate("db", anywhere).read();
  expect(await failure(read("down"))).toMatchObject({
    code: "provider_unavailable",
    message: expect.stringContaining("ECONNREFUSED"),
  });
  expect(revealed((await read("vault")).content)).toEqual({ value: VALUE });
});

test("an unknown authority is refused before the token is sent", async () => {
  await using fake = await startFakeKubernetes();
  const error = await failure(providerFor("k8s", { server: fake.url, token: FAKE_TOKEN }).read("db"));
  expect(error).toMatchObject({ code: "provider_unavailable", hint: expect.stringContaining("`ca`") });
  expect(fake.requests).toEqual([]);
});

test.each([status.RESOURCE_EXHAUSTED, status.UNAVAILABLE, status.INTERNAL])(
  "gRPC status %i is retried",
  async (code) => {
    await using fake = await startFakeGoogleGrpc({ plain: true });
    fake.put("db", VALUE);
    const { value } = providerFor("gcp", { ...fake.settings, attempts: 2, timeout: "30s" });
    fake.fail(code, 1);
    expect(await value("db")).toBe(VALUE);
    fake.fail(code);
    const error = await failure(value("db"));
    expect([error.code, fake.requests.length]).toEqual(["provider_unavailable", 4]);
    expect(everythingIn(error)).not.toContain(FAKE_TOKEN);
  },
);
