import { createPrivateKey } from "node:crypto";
import { readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { credentialObject, openCredential } from "../../src/core/credential-object.js";
import { type Credential, revealForTemplate } from "../../src/core/credential.js";
import { stringifyJson } from "../../src/core/json.js";
import { newKeyPair, open, parseRecipient, seal } from "../../src/core/sealed.js";
import { Secret } from "../../src/core/secret.js";

const vectors = JSON.parse(readFileSync("docs/sealed-vectors.json", "utf8"));
const invalidEnvelope = expect.objectContaining({ code: "invalid_envelope" });

const PKCS8_HEAD = Buffer.from("302e020100300506032b656e04220420", "hex");
const privateKeyOf = (base64: string) =>
  createPrivateKey({ format: "der", type: "pkcs8", key: Buffer.concat([PKCS8_HEAD, Buffer.from(base64, "base64")]) });

test.each<any>(vectors.valid)("the vector $name is sealed byte for byte, and opens", (vector) => {
  const plaintext = Buffer.from(vector.plaintext_b64, "base64");
  const ephemeral = { privateKey: privateKeyOf(vector.ephemeral_private_key_b64), publicKey: vector.envelope.eph_pub };
  expect(seal(plaintext, parseRecipient(vector.recipient_public_key_b64), ephemeral)).toEqual(vector.envelope);
  expect(open(vector.envelope, privateKeyOf(vector.recipient_private_key_b64))).toEqual(plaintext);
});

test.each<any>(vectors.tampered)("the tampered vector $name is refused", (vector) => {
  expect(() => open(vector.envelope, privateKeyOf(vector.recipient_private_key_b64))).toThrow(invalidEnvelope);
});

const { publicKey, privateKey } = newKeyPair();
const sealText = (text: string) => seal(Buffer.from(text), parseRecipient(publicKey));

test("no two envelopes share a key, whether it was made on the spot or ahead of time", async () => {
  const envelopes = [];
  for (let round = 0; round < 10; round++) {
    envelopes.push(...Array.from({ length: 20 }, () => sealText("same")));
    await new Promise((resolve) => setTimeout(resolve, 5));
  }
  expect(new Set(envelopes.map((envelope) => envelope.eph_pub)).size).toBe(200);
  expect(envelopes.map((envelope) => `${open(envelope, privateKey)}`)).toEqual(Array(200).fill("same"));
});

test.each([
  "00".repeat(32),
  `01${"00".repeat(31)}`,
  "e0eb7a7c3b41b8ae1656e3faf19fc46ada098deb9c32b1fd866205165f49b800",
  "5f9c95bca3508c24b1d0b1559c83ef5b04445cc4581c8e86d8224eddd09f1157",
  `ec${"ff".repeat(30)}7f`,
  `ed${"ff".repeat(30)}7f`,
  `${"00".repeat(31)}80`,
])("the low-order key %s is refused at both ends", (hex) => {
  const key = Buffer.from(hex, "hex").toString("base64");
  expect(() => parseRecipient(key)).toThrow(expect.objectContaining({ code: "invalid_request" }));
  expect(() => open({ ...sealText("x"), eph_pub: key }, privateKey)).toThrow(invalidEnvelope);
});

test("an envelope with any field replaced is refused with a coded error", () => {
  const envelope: any = sealText("payload");
  const property = fc.property(
    fc.constantFrom(...Object.keys(envelope)),
    fc.oneof(fc.jsonValue(), fc.base64String()),
    (key, value) => {
      fc.pre(value !== envelope[key]);
      expect(() => open({ ...envelope, [key]: value }, privateKey)).toThrow(invalidEnvelope);
    },
  );
  fc.assert(property, { seed: 2, numRuns: 500 });
});

const sealCredential = (changes: Partial<Credential>) => {
  const credential = {
    name: "db",
    type: undefined,
    value: new Secret("v"),
    publicKeys: [],
    destinations: [],
    ...changes,
  };
  return { credential, envelope: sealText(stringifyJson(credentialObject({ credential, requestId: "7" }))) };
};

test.each<Partial<Credential>>([
  { value: new Secret("line\n") },
  { value: new Secret(Buffer.from([0, 0xff, 0x80, 0x0a])) },
  {
    value: {
      value: new Secret("1.10", true),
      lookalike: new Secret('{"base64":"AA=="}', true),
      id: new Secret("9007199254740993", true),
    },
  },
  {
    type: "basic",
    value: { user: new Secret("u") },
    publicKeys: ["user"],
    destinations: [["a.test:1"]],
    expiresAt: 1_900_000_000_000,
  },
])("a credential arrives exactly as it left", (changes) => {
  const { credential, envelope } = sealCredential(changes);
  const opened = openCredential(envelope, privateKey, { name: "db", requestId: "7" });
  const bytes = ({ value }: Credential) =>
    (value instanceof Secret ? [value] : Object.values(value)).map((each) => each.reveal());
  expect(opened).toEqual(credential);
  expect([bytes(opened), revealForTemplate(opened)]).toEqual([bytes(credential), revealForTemplate(credential)]);
});

test("an envelope for another entry or another request is refused", () => {
  const { envelope } = sealCredential({});
  expect(() => openCredential(envelope, privateKey, { name: "other", requestId: "7" })).toThrow("another credential");
  expect(() => openCredential(envelope, privateKey, { name: "db", requestId: "8" })).toThrow("another request");
});

test("a lone value has the object `data` and the `type` that NoETL's worker takes", () => {
  expect(JSON.parse(`${open(sealCredential({}).envelope, privateKey)}`)).toMatchObject({
    id: "0",
    type: "bearer",
    data: { token: "v" },
  });
});
