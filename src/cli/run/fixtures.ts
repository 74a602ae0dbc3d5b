import { ProblemsError } from "../../core/problems.js";
import { checkShape } from "../../core/shape.js";
import { parseYaml } from "../../core/yaml.js";
import type { Fixtures } from "../../engine/task/call-types.js";
import { fixturesSchema } from "../../engine/task/fixtures.js";
import { readText } from "../files.js";

/** The file is YAML or JSON. */
export async function readFixtures(file: string): Promise<Fixtures> {
  const source = parseYaml(await readText(file), file);
  if (source.problems.length > 0) throw new ProblemsError("invalid_request", source.problems);
  const checked = checkShape(fixturesSchema, source.value ?? {});
  if (checked.findings) {
    throw new ProblemsError(
      "invalid_request",
      checked.findings.map((finding) => source.place(finding)),
    );
  }
  return checked.value;
}
