import { expect, test } from "vitest";
import type { JsonObject } from "../../../../src/core/json.js";
import { perform } from "./harness.js";

const base64 = (text: string) => Buffer.from(text).toString("base64");
const value = {
  token: "tulip_42_zebra",
  other: "walnut_77_otter",
  pin: 48291736,
  short: "3600",
  tier: "live",
  settings: "Server=db1;Pwd=hunter-two",
  pair: base64("alice:pair-password"),
  packed: base64('{"user": "orders-user", "password": "inside-secret", "code": 90817263}'),
};
const UNPACKED = "(keychain.s.packed | b64decode | fromjson)";

/** What shows of `said` when a step with these templates prints it. */
async function shown(said: string, fields: JsonObject, input: JsonObject | string = {}) {
  const { output, error } = await perform(
    fields,
    { s: { value } },
    {
      input,
      scope: {
        rows: [{ city: "Lisbon" }],
        many: Array.from({ length: 500 }, (_, n) => n),
        place: "Lisbon",
        started: 1700036000,
      },
      run: (call) => (call.output("stdout", Buffer.from(said)), null),
    },
  );
  expect(error).toBeUndefined();
  return output;
}

const unpacking: [template: string, made: string][] = [
  [`{{ ${UNPACKED}.password }}`, "inside-secret"],
  [`{{ ${UNPACKED}.code }}`, "90817263"],
  [`{{ ${UNPACKED} }}`, "inside-secret"],
  [`{% set login = ${UNPACKED} %}{{ login.password }} for {{ place }}`, "inside-secret"],
  [`{% for n in many %}{{ ${UNPACKED}.password }}{% endfor %} {{ place }}`, "inside-secret"],
  [
    "{% for n in many %}{{ ([keychain.s.packed | b64decode] | map('fromjson') | first).password }} {% endfor %}",
    "inside-secret",
  ],
  ["{{ (keychain.s.pair | b64decode).split(':')[1] }}", "pair-password"],
  ["{{ (keychain.s.pair | b64decode).split(':') }}", "pair-password"],
  ["{{ {keychain.s.other | upper: 'Lisbon'} }}", "WALNUT_77_OTTER"],
  ["{% set user, password = (keychain.s.pair | b64decode).split(':') %}{{ password }} {{ place }}", "pair-password"],
  ["{% for letter in keychain.s.other %}{{ letter | upper }}{% endfor %}", "WALNUT_77_OTTER"],
  [`{{ {'city': place, 'password': ${UNPACKED}.password} }}`, "inside-secret"],
  ["{% for k, v in keychain.s.settings.split(';') | map('split', '=') %}{{ v | upper }} {% endfor %}", "HUNTER-TWO"],
  ["{{ keychain.s.pin + 1 }}", "48291737"],
  ["{{ keychain.s.other | upper }} for {{ keychain.s.other | reverse }}", "retto_77_tunlaw"],
  ["{{ (keychain.s.other | upper) ~ ':' ~ (keychain.s.other | reverse) }}", "retto_77_tunlaw"],
  [`{{ ${UNPACKED}.password }}{{ '' if place == 'inside-secret' }}`, "inside-secret"],
];

test.each(unpacking)("what %s makes is masked, with the step's other secrets and nothing else", async (a, made) => {
  const fields = { a, b: "{{ keychain.s.token | upper }}" };
  expect(await shown(`${made} for TULIP_42_ZEBRA in Lisbon`, fields)).toBe("[secret] for [secret] in Lisbon");
});

test("a whole mapping that comes out of a secret is masked, but for its connection facts", async () => {
  expect(await shown("orders-user inside-secret", {}, `{{ ${UNPACKED} }}`)).toBe("orders-user [secret]");
  expect(await shown("orders-user inside-secret", { a: `{{ ${UNPACKED} }}` })).toBe("orders-user [secret]");
});

test.each([
  ["{{ rows if keychain.s.token == 'tulip_42_zebra' else [] }}", "Lisbon"],
  ["{{ ['orders'] if keychain.s.token.startswith('tulip') else [] }}", "orders"],
  ["{% if keychain.s.token.startswith('tulip') %}{{ place | upper }}{% endif %}", "LISBON"],
  [`{% if ${UNPACKED}.password %}Deploying{% endif %}`, "Deploying"],
  [`{{ {'status': 'pending', 'city': place | upper, 'password': ${UNPACKED}.password} }}`, "pending LISBON"],
  [`https://{{ ${UNPACKED}.user }}@example.com`, "orders-user"],
  ["{% set list = [] %}{% do list.append(place | upper) %}{{ list }} {{ keychain.s.token }}", "LISBON"],
  ["{% if keychain.s.short | int %}Deploying {{ place }}{% endif %}", "Deploying Lisbon"],
  ["{{ {'live': 'api.example.com'}[keychain.s.tier] }}", "api.example.com"],
  ['{"pin": {{ keychain.s.short }}, "city": "{{ place }}", "status": "pending"}', "city Lisbon pending"],
  ["{{ [keychain.s.token, 'orders', 'payments'] | sort }}", "orders and payments"],
  ["{{ started + 86400 }} {{ keychain.s.token }}", "1700122400"],
])("what stands beside a secret in %s stays in view", async (a, said) => {
  expect(await shown(said, { a })).toBe(said);
});

test.each([
  "{{ 'same' if keychain.s.token == 'tulip_42_zebra' else keychain.absent.token }}",
  "{% for letter in keychain.s.short %}{% if loop.index > 4 %}{{ keychain.absent.token }}{% endif %}{% endfor %}",
])("an entry in a branch that the secret does not take is never resolved (%#)", async (a) => {
  expect(await perform({ a }, { s: { value } })).toMatchObject({ asked: ["s"], error: undefined });
});
