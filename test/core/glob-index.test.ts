import fc from "fast-check";
import { expect, test } from "vitest";
import { GlobIndex } from "../../src/core/glob-index.js";
import { compileGlob } from "../../src/core/glob.js";

const textOf = (...units: string[]) => fc.string({ unit: fc.constantFrom(...units), maxLength: 8 });

test("the index finds exactly the globs that match", () => {
  let found = 0;
  const globs = fc.array(textOf("a", "b", "/", "*", "**"), { maxLength: 30 });
  const property = fc.property(globs, textOf("a", "b", "/"), (globs, text) => {
    const index = new GlobIndex<string>();
    for (const glob of globs) index.add(glob, glob);
    found += index.matching(text).length;
    expect(index.matching(text).sort()).toEqual(globs.filter((glob) => compileGlob(glob)(text)).sort());
  });
  fc.assert(property, { seed: 13, numRuns: 1_000 });
  expect(found).toBeGreaterThan(500);
});
