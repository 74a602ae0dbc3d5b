import { symlinkSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";
import { expect, test } from "vitest";
import { followPage } from "../support/manual.js";
import { scratch } from "../support/scratch.js";
import { findProgram } from "../support/service.js";

test("the tutorial prints what it shows, with a real Vault", async () => {
  const bin = scratch();
  symlinkSync(resolve("dist/keyward.cjs"), join(bin, "keyward"));
  symlinkSync(findProgram("vault"), join(bin, "vault"));
  expect(await followPage("docs/tutorial.md", scratch(), `${bin}${delimiter}${process.env.PATH}`)).toBeGreaterThan(10);
});
