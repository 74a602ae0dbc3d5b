import * as z from "zod";
import type { SettingsContext } from "../../core/settings.js";
import { sandboxSettings } from "../sandbox/settings.js";

const MIB = 2 ** 20;

export type ToolSettings = z.output<z.ZodObject<ReturnType<typeof toolSettings>>>;

const limits = z.strictObject({
  response_bytes: byteLimit(64).describe("The largest HTTP response, query result or Python result."),
  output_bytes: byteLimit(16).describe("The most that a child process may print on each of its two streams."),
  buffered_bytes: z
    .int()
    .min(1)
    .default(256 * MIB)
    .describe(
      "Replies being read, large inputs and results not yet stored, of all calls in the process. Further ones wait.",
    ),
  wasm_memory_bytes: byteLimit(256).describe("The most memory that a WebAssembly module may have."),
  connections: z.int().min(1).default(10).describe("Connections of one execution to one PostgreSQL login."),
});

/** The keys under `engine` that concern tools, to be spread into its schema. */
// eslint-disable-next-line @typescript-eslint/explicit-function-return-type -- the settings' type is inferred from it
export function toolSettings({ path }: Pick<SettingsContext, "path">) {
  return {
    ...sandboxSettings({ path }),
    python: z
      .string()
      .min(1)
      .default("python3")
      .describe("The Python interpreter: a name on PATH or an absolute path."),
    duckdb_extensions: path.optional().describe("The only directory that DuckDB loads extensions from."),
    tool_limits: limits.prefault({}).describe("Limits on tool calls."),
  };
}

function byteLimit(mebibytes: number): z.ZodDefault<z.ZodInt> {
  return z
    .int()
    .min(1)
    .max(500 * MIB)
    .default(mebibytes * MIB);
}
