import { describe, expect, test } from "vitest";
import { newKeyPair } from "../../src/core/sealed.js";
import { client, serve } from "../api/support.js";
import { denial } from "../audit/support.js";

type Api = Awaited<ReturnType<typeof serve>>;

const strict = { region: "us-east-1", residency: "strict" };
const recipient = newKeyPair().publicKey;
const clients = [
  client("auditor", { roles: ["audit"] }),
  client("home", { region: "us-east-1", allow: ["**"] }),
  client("abroad", { region: "eu-west-1", roles: ["resolve", "execute"], allow: ["**"] }),
  client("narrow", { region: "us-east-1", allow: ["other"] }),
  client("sealed", { region: "us-east-1", allow: ["db"], sealed_only: true }),
];

/** The newest read, with what its page quotes. */
async function newest(api: Api) {
  const record = (await api.records()).at(-1);
  const { text } = await api.call("auditor", `GET /console/records/${record.writer}/${record.seq}`);
  const plain = (markup: string) =>
    markup
      .replace(/<[^>]*>/g, "")
      .replace(/&#(\d+);/g, (_, code) => String.fromCharCode(code))
      .replace(/\s+/g, " ")
      .trim();
  const quotes = [...text.matchAll(/<figure>(.*?)<\/figure>/gs)].map(([, figure]) => plain(figure));
  return { ...record.detail, outcome: record.outcome, quotes, page: plain(text.split("What decided it")[1]) };
}

describe("a record and its page say what decided", () => {
  test("a grant, `sealed_only`, and nothing for an allowed read", async () => {
    const api = await serve({ clients, rules: [{ match: "local:db", ...strict }] });
    await api.resolve("narrow");
    expect(await newest(api)).toMatchObject({
      cause: "not_granted",
      reason: "The client `narrow` is not granted `db`.",
      quotes: [expect.stringMatching(/^Client name: narrow .*allow: - other/)],
    });
    await api.resolve("sealed");
    expect(await newest(api)).toMatchObject({
      cause: "sealed_only",
      page: expect.stringContaining("may only receive sealed replies"),
      quotes: [expect.stringContaining("sealed_only: true")],
    });
    await api.resolve("home");
    expect(Object.keys((await api.records()).at(-1).detail)).toEqual(["versions"]);
    expect((await newest(api)).quotes).toEqual([expect.stringMatching(/^Rule 1 match: local:db/)]);
  });

  test("the one of two rules with the same glob that matched, and no rule that is silent on residency", async () => {
    const rules = [
      { match: "*:db", provider: "vault", region: "eu-west-1", residency: "strict" },
      { match: "*:db", provider: "local", ...strict },
      { match: "local:d*", destinations: ["db.example.com:5432"] },
    ];
    const api = await serve({ clients, rules });
    await api.resolve("abroad");
    expect(await newest(api)).toMatchObject({
      cause: "client_abroad",
      decided_by: [{ kind: "rule", number: 2, match: "*:db" }],
      quotes: [expect.stringMatching(/^Rule 2 .*provider: local/)],
    });
    await api.resolve("home");
    expect((await newest(api)).quotes.map((quote: string) => quote.slice(0, 6))).toEqual(["Rule 2", "Rule 3"]);
  });

  test("the source of a derived entry, and a playbook's entry that has a configured one's name", async () => {
    const keychain = [
      { name: "source", provider: "local", map: { password: "db#password" }, ...strict },
      { name: "derived", kind: "bearer", token: "{{ keychain.source.password }}" },
    ];
    const api = await serve({ clients, keychain }, { stored: { db: { password: "a-long-one" }, own: { a: "b" } } });
    await api.resolve("abroad", { name: "derived" });
    expect(await newest(api)).toMatchObject({
      reason: expect.stringMatching(/^Its source `source` is bound to us-east-1, but the client was in eu-west-1/),
      quotes: [expect.stringMatching(/^Configured entry name: source .*residency: strict/)],
    });

    const content = JSON.stringify({
      apiVersion: "noetl.io/v2",
      kind: "Playbook",
      metadata: { name: "job" },
      keychain: [{ name: "source", provider: "local", map: { a: "own#a" }, region: "ap-south-1", residency: "strict" }],
      workflow: [{ step: "start", tool: { kind: "noop", result: "{{ keychain.source.a }}" } }],
    });
    await api.keyward.run({ playbook: { content } });
    expect(await newest(api)).toMatchObject({
      cause: "no_broker",
      quotes: ["The playbook's entry name: source region: ap-south-1 residency: strict"],
    });
  });

  test("a request that was not sealed, a broker that refused, and one that served", async () => {
    const rules = [{ match: "local:*", ...strict }];
    const peer = client("eu", { roles: ["peer"], region: "eu-west-1", allow: ["local:db"] });
    const us = await serve({ rules, clients: [peer] }, { stored: { db: { password: "a-long-one" }, payroll: {} } });
    const brokers = { "us-east-1": { url: us.url, token: "eu" } };
    const api = await serve({ region: "eu-west-1", rules, clients, brokers }, { stored: { db: {}, payroll: {} } });
    await api.resolve("abroad");
    expect(await newest(api)).toMatchObject({ cause: "not_sealed", page: expect.stringContaining("was not sealed") });
    await api.resolve("abroad", { name: "payroll", recipient });
    expect(await newest(api)).toMatchObject({
      outcome: "forbidden",
      cause: "broker_refused",
      quotes: [`Broker region: us-east-1 url: ${us.url}`],
    });
    expect((await us.records("broker_serve"))[0].detail).toMatchObject({
      decided_by: [{ kind: "client", name: "eu" }],
    });
    await api.resolve("abroad", { name: "db", recipient });
    expect(await newest(api)).toMatchObject({ outcome: "brokered", decided_by: [{ number: 1 }, { kind: "broker" }] });
  });

  test("or that release 0.1.0 kept no reason", async () => {
    const api = await serve({ clients });
    await api.keyward.audit.append(denial());
    expect((await newest(api)).page).toMatch(/^No reason was kept/);
  });
});
