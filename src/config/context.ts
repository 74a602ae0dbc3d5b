import { homedir } from "node:os";
import { resolve } from "node:path";
import * as z from "zod";
import { Network } from "../core/network/index.js";
import type { Environment, SecretSetting, SettingsContext } from "../core/settings.js";
import { fileSecret, literalSecret, variableSecret } from "./secret-setting.js";

const secretSource = z.union([
  z.string().min(1),
  z
    .strictObject({
      env: z.string().min(1).optional().describe("The variable that holds it."),
      file: z.string().min(1).optional().describe("The file that holds it, read again when it changes."),
    })
    .refine(({ env, file }) => (env === undefined) !== (file === undefined), {
      error: "must have either `env` or `file`",
      params: { hint: "Write {env: NAME}, {file: PATH} or the value itself." },
    }),
]);

/** The helpers that settings schemas are built with. `files` collects every file that the settings name. */
export function settingsContext(directory: string, env: Environment, files: Set<string>): SettingsContext {
  const locate = (path: string): string => {
    const absolute = resolve(directory, path.replace(/^~(?=\/|$)/, env.HOME ?? homedir()));
    files.add(absolute);
    return absolute;
  };
  const secretFrom = (source: z.output<typeof secretSource>): SecretSetting => {
    if (typeof source === "string") return literalSecret(source);
    return source.file === undefined ? variableSecret(source.env ?? "", env) : fileSecret(locate(source.file));
  };
  const path = z.string().min(1).transform(locate);
  return { env, network: new Network(env), secretFrom, secret: secretSource.transform(secretFrom), path };
}
