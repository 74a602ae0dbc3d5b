import { asKeywardError } from "../../core/errors.js";
import { compileGlob, refOf } from "../../core/glob.js";
import { type JsonObject, isObject, own } from "../../core/json.js";
import type { Finding, Path } from "../../core/problems.js";
import { needsOf } from "../../template/index.js";
import type { KeychainSettings } from "../settings.js";
import { Compiler, type CompileContext } from "./compile.js";
import type { CompiledEntry } from "./compiled-entry.js";
import { templatesOf, workloadReads } from "./templates.js";

/** Stands for any workload value. It is valid in every provider's names, and matches only wildcards in rules. */
const ANY = "anyvalue";

/** Where the configuration is valid, but probably does not do what its author meant. */
export function warningsOf(settings: KeychainSettings, library: CompileContext): Finding[] {
  const workload = standInWorkload(settings);
  const findings: Finding[] = [];
  const warn = (path: Path, message: string, hint: string): void =>
    void findings.push({ severity: "warning", path, message, hint });

  const entryCache = settings.keychain.flatMap((entry, index): CompiledEntry[] => {
    const compiler = new Compiler(library, undefined, workload);
    try {
      const compiled = compiler.compile({ entry, origin: "configuration" });
      const loose = compiled.policy.mode === "strict" ? unruled(compiled, library) : undefined;
      if (loose !== undefined) {
        const message = `\`${entry.name}\` is strict, but no strict rule covers \`${loose}\`, so another entry can read it from anywhere.`;
        warn(["keychain", index], message, "Add a strict rule that matches it.");
      }
      return [compiled];
    } catch (error) {
      // With a real workload, an entry that reads one may still work.
      const { message, hint } = asKeywardError(error);
      if (compiler.keysRead.size === 0) warn(["keychain", index], message, hint);
      return [];
    }
  });

  for (const [index, rule] of settings.rules.entries()) {
    for (const glob of [rule.match].flat()) {
      if (!glob.startsWith("local:") && !entryCache.some((compiled) => reaches(compiled, glob))) {
        const hint = "Check its spelling. It still binds the entries of playbooks and peers.";
        warn(["rules", index, "match"], `The rule \`${glob}\` matches no configured entry.`, hint);
      }
    }
  }
  return findings;
}

/** A secret of the entry, or of the one that it stands for, that no strict rule binds. */
function unruled({ base, reading, subjects }: CompiledEntry, library: CompileContext): string | undefined {
  const loose = subjects.find((subject) =>
    library.rules
      .matching(reading?.backend.name ?? "local", [subject])
      .every(({ rule }) => rule.residency !== "strict"),
  );
  return loose ? refOf(loose).replaceAll(ANY, "*") : base && unruled(base, library);
}

/** A rule for one tenant's secret is reached by an entry for any tenant. */
function reaches({ summary }: CompiledEntry, glob: string): boolean {
  return summary.rules.includes(glob) || summary.refs.some((ref) => compileGlob(ref.replaceAll(ANY, "**"))(glob));
}

function standInWorkload({ keychain }: KeychainSettings): JsonObject {
  const paths = keychain.flatMap(templatesOf).flatMap(({ source }) => workloadReads(needsOf(source)));
  const fill = (object: JsonObject, [key, ...below]: readonly string[]): JsonObject => {
    if (key === undefined) return object;
    const inner = own(object, key);
    return { ...object, [key]: below.length > 0 ? fill(isObject(inner) ? inner : {}, below) : (inner ?? ANY) };
  };
  return paths.reduce(fill, {});
}
