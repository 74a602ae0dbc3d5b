import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { expect, test } from "vitest";

const { satisfies } = createRequire(import.meta.url)("semver");
const read = (file: string) => JSON.parse(readFileSync(file, "utf8"));

test("the AWS SDK cannot move to a release that needs Node 22", () => {
  const isAws = ([name]: [string, unknown]) => /@(aws-sdk|smithy)\//.test(name);
  const locked = Object.entries<any>(read("package-lock.json").packages).filter(isAws);
  expect(locked.length).toBeGreaterThan(10);
  expect(locked.filter(([, { engines }]) => !satisfies("20.19.0", engines?.node ?? "*"))).toEqual([]);
  const { dependencies } = read("package.json");
  for (const [name, range] of Object.entries(dependencies).filter(([name]) => name.startsWith("@aws-sdk/"))) {
    expect(range, name).toMatch(/^\d+\.\d+\.\d+$/);
  }
});
