import { dirname, resolve } from "node:path";
import { type Config, parseConfig } from "../../config/index.js";
import { ProblemsError } from "../../core/problems.js";
import type { Environment } from "../../core/settings.js";
import { IDENTITY_VARIABLES } from "../../egress/identity-ports.js";
import type { TestCase, TestFile } from "./file.js";

/** Any other variable could name the user's store, key, logins or proxy. The identity services' only close their ports. */
const PASSED_VARIABLES = ["PATH", "HOME", "LANG", "LC_ALL", "TZ", "KEYWARD_SANDBOX", ...IDENTITY_VARIABLES];

/** What a test takes from the user's own configuration: how code runs on this machine, and the files to hide from it. */
export type UserSettings = Pick<Config, "env" | "engine" | "generation" | "ownFiles">;

export function passedVariables(env: Environment): Environment {
  return Object.fromEntries(PASSED_VARIABLES.map((name) => [name, env[name]]));
}

/** The settings of a case whose store is in `data`. Throws `invalid_config`. */
export function testConfig(file: TestFile, user: UserSettings, data: string, testCase?: TestCase): Config {
  const config = writtenConfig(file, user.env, data);
  const { sandbox, sandbox_paths, python, duckdb_extensions, code_limits } = user.engine;
  // Without `origins` a case reaches only its canned replies, on loopback, which the user's rules may deny.
  const reachesServers = Object.keys(testCase?.fixtures.origins ?? {}).length > 0;
  const network = reachesServers ? user.engine.network : { ...user.engine.network, allow: [], deny: [] };
  return {
    ...config,
    engine: { ...config.engine, sandbox, sandbox_paths, python, duckdb_extensions, code_limits, network },
    generation: { ...config.generation, families: user.generation.families },
  };
}

function writtenConfig({ file, config, place }: TestFile, env: Environment, data: string): Config {
  try {
    return parseConfig({ ...config, data }, { cwd: resolve(dirname(file)), env: passedVariables(env) });
  } catch (error) {
    if (!(error instanceof ProblemsError)) throw error;
    const placed = error.problems.map(({ message, hint }) => place({ path: ["config"], message, hint }));
    throw new ProblemsError("invalid_config", placed);
  }
}
