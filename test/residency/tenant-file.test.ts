import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { builtInGeography } from "../../src/residency/geography.js";
import { readTenantFile } from "../../src/residency/tenant-file.js";
import { tenantsIn } from "../../src/residency/tenants.js";
import { cases, soupOf } from "../fuzz/support.js";
import { scratch } from "../support/scratch.js";

const read = (content: string | Buffer) =>
  readTenantFile(join(scratch({ "t.csv": content }), "t.csv"), builtInGeography);
const CLEAN = "tenant,region,allowed_regions\nacme,eu-west-1,eu-central-1 in:gb\nglobex,us-east-1,\n";

test.each<[string, string | Buffer]>([
  ["as documented", CLEAN],
  ["with a BOM and CRLF", `\uFEFF${CLEAN.replaceAll("\n", "\r\n")}`],
  ["as UTF-16 with tabs", Buffer.from(`\uFEFF${CLEAN.replaceAll(",", "\t").replaceAll("\n", "\r\n")}`, "utf16le")],
  ["with semicolons and a title", `sep=;\nTenants, by region;;\n;;\n${CLEAN.replaceAll(",", ";")};;\n`],
  ["twice over", CLEAN + CLEAN],
  [
    "with other columns, capitals and quotes",
    'Notes,Allowed Regions, REGION ,Tenant\n"5"" disks,\nmoved","IN:GB, EU-Central-1", EU-West-1 ,Acme\n\nsays 5" ,,us-east-1,globex',
  ],
])("a file saved %s gives the same tenants", async (_, content) => {
  const { tenants, warnings } = await read(content);
  expect([...tenants].map(([name, { region, allowed_regions }]) => [name, region, allowed_regions])).toEqual([
    ["acme", "eu-west-1", ["eu-central-1", "in:gb"]],
    ["globex", "us-east-1", []],
  ]);
  expect(warnings).toEqual([]);
});

test.each([
  ["", /:1:1: No line names the columns/],
  ["tenant,region,region\n", /:1:2: Two columns/],
  [`${CLEAN}\nACME,us-east-1\n`, /:5:1: The tenant `ACME` has other regions on line 2/],
  [`${CLEAN}initech\n`, /:4:1: .*has no region/],
  [`${CLEAN},us-east-1\n`, /:4:1: .*no tenant/],
  [`${CLEAN}initech,in:eu\n`, /:4:2: `in:eu` is not a region/],
  [`${CLEAN}initech,eu-west-1,in:ue\n`, /:4:3: `in:ue` is neither/],
  [`${CLEAN}initech,eu-west-1,eu-west-3,eu-north-1\n`, /:4:1: .*more cells/],
  [`${CLEAN}1.23E+11,eu-west-1\n`, /:4:1: .*rounded/],
  [`${CLEAN}a/b,eu-west-1\n`, /:4:1: .*cannot stand in a reference/],
  [`${CLEAN}"initech,eu-west-1\nhooli,us-east-1\n`, /:4:1: A quote is opened/],
])("the file %j is refused with its line", async (content, message) => {
  await expect(read(content)).rejects.toThrow(message);
});

test("a misspelt region is kept, with a warning", async () => {
  const { tenants, warnings } = await read(`${CLEAN}initech,eu-wset-1\n`);
  expect(tenants.get("initech")?.region).toBe("eu-wset-1");
  expect(warnings).toMatchObject([{ line: 4, hint: expect.stringContaining("`eu-west-1`") }]);
});

test("any text is refused with a coded error, or gives tenants that it names", async () => {
  const file = join(scratch(), "t.csv");
  const text = soupOf(["acme", "eu-west-1", "acme,eu-west-1\n", "in:eu", ...',;\t\r\n" \0\uFEFF']);
  let accepted = 0;
  const holds = async (rows: string) => {
    writeFileSync(file, `tenant,region\n${rows}`);
    const result = await readTenantFile(file, builtInGeography).catch((error) => error);
    if (result instanceof Error) return void expect(result).toMatchObject({ code: "invalid_config" });
    accepted++;
    for (const { region } of result.tenants.values()) expect(rows).toContain(region);
  };
  await fc.assert(fc.asyncProperty(text, holds), cases(200));
  expect(accepted).toBeGreaterThan(10);
});

test.each([
  ["secret/tenants/{tenant}/**", "secret/tenants/acme/a/b", ["acme"]],
  ["*/t-{tenant}", "kv/t-acme", ["acme"]],
  ["kv/{tenant}-db", "kv/acme-eu-db", ["acme-eu"]],
  ["kv/{tenant}-*", "kv/acme-eu-db", ["acme", "acme-eu"]],
])("in %s, %s belongs to %j", (pattern, reference, tenants) => {
  expect(tenantsIn(pattern, reference)).toEqual(tenants);
});
