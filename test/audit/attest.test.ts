import { join } from "node:path";
import { expect, test } from "vitest";
import { attestExports } from "../../src/audit/evidence/attest.js";
import type { ReadDraft } from "../../src/audit/record.js";
import { appendAt, denial, editLines, exportOf, march, read, sha256, testLog } from "./support.js";

const claim = { home: ["EU-*"], notIn: ["us-*"] };
const inUs = { server_region: "us-east-1", client_region: "us-east-1" };

/** Two regions' logs, each with a harmless read on the 1st, 10th and 20th. `extra` is recorded on the 15th. */
async function regions(extra: { eu?: ReadDraft[]; us?: ReadDraft[] } = {}) {
  const [eu, us] = [(await testLog()).audit, (await testLog()).audit];
  for (const day of [1, 10, 15, 20]) {
    await appendAt(eu, march(day), ...(day === 15 ? (extra.eu ?? []) : [read()]));
    await appendAt(us, march(day), ...(day === 15 ? (extra.us ?? []) : [read({ ...inUs, home_region: "us-east-1" })]));
  }
  const roster = [...(await eu.evidence.chains()), ...(await us.evidence.chains())];
  const attestAll = async () => attestExports([await exportOf(eu), await exportOf(us)], { ...claim, roster });
  return { eu, us, roster, attestAll };
}

test("the claim holds when the only attempts abroad were refused", async () => {
  const { attestAll } = await regions({ us: [denial(inUs), read({ ...inUs, fixture: true })] });
  expect(await attestAll()).toMatchObject({ verdict: "upheld", releases: { strict: 3 }, violations: [], gaps: [] });
});

test.each<[string, Partial<ReadDraft>, string | null]>([
  ["with no policy", { residency: "none", client_region: "us-east-1" }, "us-east-1"],
  ["under an advisory policy", { residency: "advisory", outcome: "advisory", ...inUs }, "us-east-1"],
  ["to a client of unknown region", { residency: "none", client_region: null }, null],
  ["through a server abroad", { residency: "none", server_region: "us-west-2" }, "us-west-2"],
])("a release %s breaks the claim", async (_, changes, region) => {
  const { attestAll, us } = await regions({ us: [read(changes)] });
  expect(await attestAll()).toMatchObject({ verdict: "violated", violations: [{ region, time: march(15) }] });
  expect(await us.evidence.attest(claim)).toMatchObject({ verdict: "violated" });
  expect(await us.evidence.attest({ ...claim, since: march(16) })).toMatchObject({ verdict: "upheld" });
});

test("the two records of a crossing are one release, where it was opened", async () => {
  const asked = read({ ...inUs, outcome: "brokered", broker_region: "eu-west-1" });
  const served = { ...asked, operation: "broker_serve", server_region: "eu-west-1" } as const;
  const { attestAll } = await regions({ us: [asked], eu: [served] });
  expect(await attestAll()).toMatchObject({
    releases: { strict: 4 },
    crossings: { paired: 1, unpaired: [] },
    violations: [{ request_id: asked.request_id, region: "us-east-1" }],
  });
});

test("a crossing that the broker's evidence does not hold is a gap", async () => {
  const asked = read({
    server_region: "ap-south-1",
    client_region: "ap-south-1",
    outcome: "brokered",
    broker_region: "eu-west-1",
  });
  const { attestAll } = await regions({ us: [asked] });
  expect(await attestAll()).toMatchObject({
    verdict: "incomplete",
    crossings: { unpaired: [{ request_id: asked.request_id }] },
  });
});

test("a broker's record alone shows where the recipient was, beyond the server that asked", async () => {
  const relayed = { client_region: "ap-south-1", detail: { recipient_region: "us-east-1" } };
  const { attestAll } = await regions({ eu: [read({ operation: "broker_serve", outcome: "brokered", ...relayed })] });
  expect(await attestAll()).toMatchObject({ verdict: "violated", violations: [{ region: "us-east-1" }] });
});

test("assumed regions and unknown homes are flagged", async () => {
  const { attestAll } = await regions({
    eu: [read({ region_source: "assumed", client: "noetl" }), read({ home_region: null })],
  });
  expect(await attestAll()).toMatchObject({
    verdict: "upheld",
    assumed: [{ client: "noetl", count: 1 }],
    unknown_home: [{ count: 1 }],
  });
});

test("exports that adjoin or overlap count each release once, in any order", async () => {
  const { eu, us, roster } = await regions();
  const periods = [
    { since: march(11) },
    { until: march(5) },
    { since: march(5), until: march(21) },
    { since: march(8), until: march(12) },
  ];
  const directories = [await exportOf(us), ...(await Promise.all(periods.map((period) => exportOf(eu, period))))];
  expect(await attestExports(directories, { ...claim, roster })).toMatchObject({
    verdict: "upheld",
    releases: { strict: 3 },
  });
});

test("a missing writer, period or signature, a filter, tampering and pruning each leave the claim open", async () => {
  const { eu, us, roster } = await regions();
  const whole = await exportOf(eu);
  const gapsWith = async (directories: string[], period = {}) => {
    const { verdict, gaps } = await attestExports([whole, ...directories], { ...claim, roster, ...period });
    return verdict === "upheld" ? verdict : gaps.join("\n");
  };
  expect(await gapsWith([])).toContain(`The roster names ${roster[1].writer}`);
  expect(await gapsWith([await exportOf(us, { until: march(12) })])).toContain(`from ${march(12)} to`);
  const halves = [await exportOf(us, { until: march(5) }), await exportOf(us, { since: march(12) })];
  expect(await gapsWith(halves)).toContain(`from ${march(5)} to ${march(12)}`);
  expect(await gapsWith(halves, { since: march(12) })).toBe("upheld");
  expect(await gapsWith([await exportOf(us)], { until: "2999-01-01T00:00:00.000Z" })).toContain("to 2999");
  expect(await gapsWith([await exportOf(us, { outcome: ["denied"] })])).toContain("filtered by more than time");
  expect(await gapsWith([await exportOf(us), await exportOf((await testLog()).audit)])).toContain(
    "not a key that you gave",
  );
  const cut = await exportOf(us);
  editLines(join(cut, "records.jsonl"), (lines) => lines.toSpliced(1, 1));
  expect(await gapsWith([cut])).toContain("Record 2 of");
  await us.evidence.prune({ before: march(12), client: "operator", isRetention: true });
  expect(await gapsWith([await exportOf(us)], { since: march(2) })).toContain(`from ${march(2)} to 2020-03-10`);
  expect(await gapsWith([await exportOf(us)], { since: march(12) })).toBe("upheld");
});

const at = (region: string, home = "eu-west-1") =>
  read({ residency: "none", home_region: home, server_region: region, client_region: region });

async function verdictOn(drafts: ReadDraft[], claimed: object, policy?: object) {
  const { audit } = await testLog();
  const digest = policy ? sha256(JSON.stringify(policy)) : read().policy_digest;
  if (policy) await audit.adoptPolicy({ digest, text: JSON.stringify(policy) }, "operator");
  await Promise.all(drafts.map((draft) => audit.append({ ...draft, policy_digest: digest })));
  const [stored, exported] = [
    await audit.evidence.attest(claimed as any),
    await attestExports([await exportOf(audit)], claimed as any),
  ];
  expect([exported.verdict, exported.gaps]).toEqual([stored.verdict, stored.gaps]);
  return [stored.verdict, ...stored.gaps].join(": ");
}

const inEu = { home: ["in:eu"], onlyIn: ["in:eu"] };

test.each<[string, ReadDraft, object, RegExp]>([
  ["Azure's Ireland", at("northeurope"), inEu, /^upheld$/],
  ["London", at("eu-west-2"), inEu, /^violated$/],
  ["Zürich", at("eu-central-2", "europe-west1"), inEu, /^violated$/],
  ["Norway, for the EEA", at("norwayeast"), { ...inEu, onlyIn: ["in:eea"] }, /^upheld$/],
  ["a region of no country", at("dc1"), inEu, /^violated$/],
  ["a region whose country the auditor gives", at("dc1"), { ...inEu, countries: { dc1: "DE" } }, /^upheld$/],
  ["the US, under an exception", { ...at("us-east-1"), outcome: "excepted" }, inEu, /^violated$/],
  ["the US, of a US secret", at("eastus", "us-east-1"), inEu, /^upheld$/],
  ["a US region that the glob misses", at("eastus"), claim, /^incomplete: `us-\*` leaves out eastus.*`in:us`/],
  ["the US, from a home that the glob misses", at("us-east-1", "europe-west4"), claim, /europe-west4.*`in:eu`/],
  ["London, under a glob", at("eu-west-2"), { ...inEu, onlyIn: ["eu-*"] }, /^incomplete.*outside the EU/],
  ["the US, with `in:` left out", at("us-east-1"), { ...claim, notIn: ["us"] }, /^incomplete.*`in:us`/],
  ["another region than the one named", at("us-west-2"), { ...claim, notIn: ["us-east-1"] }, /^upheld$/],
  ["the US, from a home of no country", at("us-east-1", "dc1"), inEu, /^incomplete: The country of dc1/],
  ["its own home of no country", at("dc1", "dc1"), inEu, /^upheld$/],
  ["the US, from no known home", { ...at("us-east-1"), home_region: null }, inEu, /^incomplete.*no known home/],
  ["the US, for a misspelt home", at("us-east-1"), { ...inEu, home: ["in:ue"] }, /^incomplete: `in:ue` is not/],
])("a release in %s", async (_, draft, claimed, verdict) => {
  expect(await verdictOn([draft], claimed)).toMatch(verdict);
});

test("a release is judged by the geography of the policy that it was made under", async () => {
  const then = {
    geography: { regions: { "eu-west-1": "IE", "eu-west-2": "GB" }, jurisdictions: { eu: ["in:ie", "in:gb"] } },
  };
  expect(await verdictOn([at("eu-west-2")], inEu, then)).toBe("upheld");
  expect(await verdictOn([at("eu-west-3")], inEu, then)).toBe("violated");
  expect(await verdictOn([at("eu-west-3")], inEu, { rules: [] })).toBe("upheld");
});

test("a report lists allowed releases that left the country, also in records that have no mark", async () => {
  const { audit } = await testLog();
  await audit.adoptPolicy({ digest: "d1", text: JSON.stringify({ rules: [] }) }, "operator");
  await audit.adoptPolicy({ digest: "d2", text: JSON.stringify({ geography: {} }) }, "operator");
  const marked = { ...at("eu-west-3"), policy_digest: "d2", crossing: true } as const;
  for (const draft of [at("eastus"), at("northeurope"), marked, { ...at("us-east-1"), outcome: "excepted" } as const])
    await audit.append(draft);
  const regionsIn = async (filter: object) =>
    (await audit.report(filter)).crossings.map(({ client_region }) => client_region).sort();
  expect(await regionsIn({})).toEqual(["eastus", "eu-west-3"]);
  expect(await regionsIn({ client_region: "in:us" })).toEqual(["eastus"]);
  expect((await audit.report({})).exceptions).toMatchObject([{ client_region: "us-east-1", count: 1 }]);
  expect((await audit.list({ client_region: "in:eu" })).records).toHaveLength(2);
  await expect(audit.list({ region: "in:uk" })).rejects.toMatchObject({ hint: "Write `in:gb`." });
});
