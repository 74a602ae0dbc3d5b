import * as z from "zod";
import type { SettingsContext } from "../../core/settings.js";
import { isAddressRange } from "../../egress/addresses.js";

export type SandboxSettings = z.output<z.ZodObject<ReturnType<typeof sandboxSettings>>>;

/** With the default for memory worked out. */
export type CodeLimits = Record<keyof SandboxSettings["code_limits"], number>;

const addressRanges = z
  .array(z.string().refine(isAddressRange, "must be an IP address or a range such as 10.0.0.0/8"))
  .default([]);

const network = z.strictObject({
  allow: addressRanges.describe(
    "Addresses that tools and code may dial although they are link-local, metadata or denied.",
  ),
  deny: addressRanges.describe("Further addresses that tools and code may not dial."),
  private: z
    .boolean()
    .default(true)
    .describe("Whether code has a network of its own, which leads only through keyward."),
});

const codeLimits = z.strictObject({
  memory_bytes: z
    .int()
    .min(2 ** 25)
    .optional()
    .describe("Memory. Default: three quarters of the machine's or container's."),
  processes: z.int().min(32).default(8_192).describe("Processes and threads."),
  work_bytes: z
    .int()
    .min(2 ** 20)
    .default(64 * 2 ** 30)
    .describe("Files in the work directory and /tmp."),
});

/** The keys under `engine` that concern the sandbox, to be spread into its schema. */
// eslint-disable-next-line @typescript-eslint/explicit-function-return-type -- the settings' type is inferred from it
export function sandboxSettings({ path }: Pick<SettingsContext, "path">) {
  return {
    sandbox: z
      .enum(["auto", "required", "off"])
      .default("auto")
      .describe("Whether a playbook's code runs inside bubblewrap. Where there is none, only `off` lets code run."),
    sandbox_paths: z.array(path).default([]).describe("Further paths that every sandbox may read."),
    env: z.array(z.string().min(1)).default([]).describe("Names of keyward's variables that child processes get too."),
    network: network.prefault({}).describe("Which addresses tools and code may dial."),
    code_limits: codeLimits.prefault({}).describe("Limits on all the code of one execution."),
  };
}
