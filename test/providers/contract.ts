import { afterAll, beforeAll, describe, expect, test } from "vitest";
import type { Secret } from "../../src/core/secret.js";
import { everythingIn, failure, home, providerFor } from "./support.js";

export interface Subject {
  settings: object;
  /** Stores one value, and gives a reference to it and its version. */
  putValue(name: string, value: string | Buffer): Promise<{ reference: string; version: string }>;
  /** Stores a JSON object, and gives the reference that its fields follow, up to the `#`. */
  putJson(name: string, json: string): Promise<string>;
  /** Absent when the server cannot refuse. */
  denied?: { settings: object; reference: string };
  badLogin?: object;
  stop(): Promise<unknown>;
}

export interface Fixture {
  title: string;
  type: string;
  holdsBytes: boolean;
  keepsVersions: boolean;
  /** The server itself rounds a long number. */
  roundsNumbers?: boolean;
  start(): Promise<Subject>;
}

const PEM = "-----BEGIN KEY-----\r\nAAAA\n-----END KEY-----\n";

export function providerContract({ title, type, holdsBytes, keepsVersions, roundsNumbers, start }: Fixture) {
  describe(title, () => {
    let subject: Subject;
    beforeAll(async () => void (subject = await start()));
    afterAll(() => subject?.stop());
    const provider = (settings = subject.settings) => providerFor(type, settings);

    test.each([
      ["a final newline", "tulip-42-zebra\n"],
      ["a PEM block", PEM],
      ["spaces, a BOM and accents", "\uFEFF  pässwörd 🔑 "],
      ["a template", "{{ workload.other }}"],
      ["digits", "00123456789012345678901234567890"],
    ])("returns %s as stored", async (_, value) => {
      const { reference } = await subject.putValue("exact", value);
      expect(await provider().value(reference)).toBe(value);
    });

    if (holdsBytes) {
      test("returns bytes as stored, and refuses them as text", async () => {
        const bytes = Buffer.from([0x00, 0xff, 0x80, 0x0a]);
        const secret = (await provider().read((await subject.putValue("bytes", bytes)).reference)) as Secret;
        expect(secret.reveal()).toEqual(bytes);
        expect((await failure(() => secret.revealText())).code).toBe("invalid_value");
      });
    }

    test("tells a dotted key from a nested field", async () => {
      const secret = await subject.putJson("dots", '{"tls.key":"A","tls":{"key":"B","a/b":["x","y"]},".env":"C"}');
      const { value } = provider();
      const fields = ["tls.key", "/tls/key", ".env", "/tls/a~1b/1"];
      expect(await Promise.all(fields.map((field) => value(`${secret}#${field}`)))).toEqual(["A", "B", "C", "y"]);
    });

    test("keeps the type and the digits of every field", async () => {
      const json = '{"port":6432,"tls":true,"opts":{"a":1},"id":12345678901234567890123,"none":null}';
      const secret = await subject.putJson("typed", json);
      const { read, value } = provider();
      expect(await value(`${secret}#opts`)).toBe('{"a":1}');
      if (!roundsNumbers) expect(await value(`${secret}#id`)).toBe("12345678901234567890123");
      const typed = async (field: string) => ((await read(`${secret}#${field}`)) as Secret).revealJson();
      expect([await typed("port"), await typed("tls"), await typed("none")]).toEqual([6432, true, null]);
    });

    test("names a missing field, and finds none on a prototype", async () => {
      const secret = await subject.putJson("fields", '{"password":"canary-1187"}');
      const { read } = provider();
      const error = await failure(read(`${secret}#pasword`));
      expect(error).toMatchObject({ code: "field_not_found", hint: "Did you mean `password`?" });
      expect(error.message).toContain("`pasword`");
      expect(everythingIn(error)).not.toContain("canary");
      for (const field of ["constructor", "__proto__", "/password/length"]) {
        expect((await failure(read(`${secret}#${field}`))).code).toBe("field_not_found");
      }
    });

    test("serves all the fields of a secret with one read", async () => {
      const secret = await subject.putJson("shared", '{"user":"u","password":"p"}');
      const other = await subject.putJson("other", '{"user":"u"}');
      const key = (reference: string) => provider().locate(reference).cacheKey;
      expect(key(`${secret}#user`)).toBe(key(`${secret}#password`));
      expect(key(`${secret}#user`)).not.toBe(key(`${other}#user`));
    });

    test("keeps `shop` and `shop-tokens` apart", async () => {
      const long = await subject.putValue("shop-tokens", "long");
      const short = await subject.putValue("shop", "short");
      const { value } = provider();
      expect([await value(long.reference), await value(short.reference)]).toEqual(["long", "short"]);
    });

    test("reads the version that is named, or fails", async () => {
      const first = await subject.putValue("rotated", "old");
      const { reference, version } = await subject.putValue("rotated", "new");
      const { value, locate } = provider();
      const earlier = `${reference}?version=${first.version}`;
      expect([await value(reference), await value(`${reference}?version=${version}`)]).toEqual(["new", "new"]);
      if (keepsVersions) expect(await value(earlier)).toBe("old");
      else expect((await failure(value(earlier))).code).toBe("secret_not_found");
      expect((await locate(reference).read()).version).toBe(version);
      expect(locate(earlier).canonical).toBe(locate(reference).canonical);
      expect(locate(earlier).cacheKey).not.toBe(locate(reference).cacheKey);
    });

    test("tells an absent secret from a denied one and a refused login", async () => {
      expect((await failure(provider().read("absent"))).code).toBe("secret_not_found");
      const { denied, badLogin, settings } = subject;
      if (denied)
        expect((await failure(provider(denied.settings).read(denied.reference))).code).toBe("provider_denied");
      if (badLogin) {
        const refused = provider({ ...settings, ...badLogin });
        expect((await failure(refused.read("absent"))).code).toBe("provider_denied");
        expect(await refused.backend.check()).toMatchObject([
          { outcome: "failed", error: { code: "provider_denied" } },
        ]);
      }
    });

    test("checks each region's login, and refuses a strict read from a region without settings", async () => {
      const { backend, read } = provider({ ...subject.settings, regions: { "eu-west-1": {} } });
      expect(await backend.check()).toMatchObject([{ outcome: "ok" }, { region: "eu-west-1", outcome: "ok" }]);
      expect((await failure(read("absent", home("ap-south-1", true)))).code).toBe("invalid_config");
    });
  });
}
