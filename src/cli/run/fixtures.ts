import { checkShape } from "../../core/shape.js";
import { parseYamlAs } from "../../core/yaml.js";
import type { Fixtures } from "../../engine/task/call-types.js";
import { fixturesSchema } from "../../engine/task/fixtures.js";
import { readText } from "../files.js";

/** The file is YAML or JSON. */
export async function readFixtures(file: string): Promise<Fixtures> {
  return parseYamlAs(await readText(file), file, (value) => checkShape(fixturesSchema, value ?? {})).value;
}
