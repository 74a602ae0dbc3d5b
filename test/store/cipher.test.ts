import { randomBytes } from "node:crypto";
import { expect, test } from "vitest";
import { KEY_BYTES, cipherFor } from "../../src/store/keys/cipher.js";

test("no two rows are encrypted under one nonce", () => {
  const key = cipherFor(randomBytes(KEY_BYTES));
  const rows = Array.from({ length: 1_000 }, () => key.encrypt(Buffer.from("same"), "row"));
  expect(new Set(rows.map((row) => row.toString("hex", 0, 12))).size).toBe(rows.length);
  expect(new Set(rows.map((row) => key.decrypt(row, "row").toString()))).toEqual(new Set(["same"]));
});
