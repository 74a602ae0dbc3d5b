import { expect, test } from "vitest";
import { PlaybookEntries } from "../../src/keychain/entries/playbook-entries.js";

const entries = new PlaybookEntries([
  { name: "token", kind: "oauth2", endpoint: "https://id.example", data: { secret: "{{ keychain.client.secret }}" } },
  { name: "client", provider: "gcp", auth: " login ", map: { secret: "client-secret" } },
  { name: "login", kind: "credential", ref: "stored" },
  { name: "chosen", kind: "credential", ref: "{{ which }}" },
  { name: "other", kind: "static", map: { value: "unused" } },
]);

test.each([
  ["token", ["token", "client", "login"]],
  ["other", ["other"]],
  ["configured", []],
  ["chosen", ["token", "client", "login", "chosen", "other"]],
])("a request for %s carries the playbook's entries %j", (name, reached) => {
  expect(entries.reachedFrom(name).map((entry) => entry.name)).toEqual(reached);
});
