import { asKeywardError } from "../core/errors.js";
import { compileGlob, splitReference } from "../core/glob.js";
import type { Finding } from "../core/problems.js";
import type { Backends } from "../providers/backend.js";
import type { ResidencySettings } from "./settings.js";
import { TENANT, tenantPatternProblem } from "./tenants.js";

const NO_TENANTS = "Name the file of tenants, as in `tenants: { file: tenants.csv }`.";

/** A rule that can match nothing is an error, since its author believes that it protects something. */
export function checkRules(
  { rules, tenants }: Pick<ResidencySettings, "rules" | "tenants">,
  backends: Backends,
): Finding[] {
  return rules.flatMap(({ match, provider }, index) => {
    const findings = [match].flat().flatMap((glob): Finding[] => {
      const [type, pattern] = splitReference(glob);
      const hint =
        backends.patternProblem(type, pattern.replaceAll(TENANT, "*")) ??
        (pattern.includes(TENANT) ? (tenants ? tenantPatternProblem(pattern) : NO_TENANTS) : undefined);
      return hint === undefined
        ? []
        : [{ path: ["match"], message: `The rule \`${glob}\` can match no secret.`, hint }];
    });
    if (provider !== undefined) findings.push(...checkProvider(provider, [match].flat(), backends));
    return findings.map((finding) => ({ ...finding, path: ["rules", index, ...finding.path] }));
  });
}

function checkProvider(provider: string, globs: readonly string[], backends: Backends): Finding[] {
  try {
    const { name, type } = backends.get(provider);
    const refuse = (message: string, hint: string): Finding[] => [{ path: ["provider"], message, hint }];
    if (name !== provider)
      return refuse("A rule names its provider by its key under `providers`.", `Write \`${name}\`.`);
    const foreign = globs.find((glob) => !compileGlob(splitReference(glob)[0])(type));
    if (foreign === undefined) return [];
    return refuse(`The rule \`${foreign}\` can match no secret of \`${name}\`.`, `Begin it with \`${type}:\`.`);
  } catch (error) {
    const { message, hint } = asKeywardError(error);
    return [{ path: ["provider"], message, hint }];
  }
}
