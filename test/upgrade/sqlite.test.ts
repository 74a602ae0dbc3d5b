import { expect, test } from "vitest";
import { STATE_VERSION } from "../../src/engine/machine/state.js";
import { upgradeState } from "../../src/engine/machine/upgrade.js";
import { checkUpgrade, unzipped } from "./contract.js";

test("a SQLite store of 0.1.0 opens whole: its runs resume, and its log and export verify", () =>
  checkUpgrade("0.1.0/sqlite", { files: { "data/keyward.db": unzipped("0.1.0/sqlite/keyward.db.gz") } }));

test("the state of a newer release is refused", () => {
  expect(() => upgradeState({ version: STATE_VERSION + 1 } as any)).toThrow("A newer keyward ran this execution");
});
