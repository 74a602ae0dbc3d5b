import * as z from "zod";
import type { SettingsContext } from "../../core/settings.js";

export type SandboxSettings = z.output<z.ZodObject<ReturnType<typeof sandboxSettings>>>;

/** The keys under `engine` that concern the sandbox, to be spread into its schema. */
// eslint-disable-next-line @typescript-eslint/explicit-function-return-type -- the settings' type is inferred from it
export function sandboxSettings({ path }: Pick<SettingsContext, "path">) {
  return {
    sandbox: z
      .enum(["auto", "required", "off"])
      .default("auto")
      .describe("Whether a playbook's code runs inside bubblewrap. `auto` uses it where it works."),
    sandbox_paths: z.array(path).default([]).describe("Further paths that every sandbox may read."),
    env: z.array(z.string().min(1)).default([]).describe("Names of keyward's variables that child processes get too."),
  };
}
