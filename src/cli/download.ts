import { createHash, randomUUID } from "node:crypto";
import { lstat, mkdir, rename, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Command } from "commander";
import { KeywardError, systemCause } from "../core/errors.js";
import { isPlainPath } from "../core/path-globs.js";
import type { OutputFile } from "../engine/task/files/list.js";
import { command, jsonOption } from "./command.js";
import { cannotWrite } from "./files.js";
import { withRuns } from "./target/index.js";
import type { RunsTarget } from "./target/types.js";
import { counted, print, printJson, printable, remark, warn } from "./terminal.js";

interface Options {
  readonly out: string;
  readonly force?: boolean;
  readonly json?: boolean;
}

export function downloadCommand(): Command {
  return command("download", "Save an execution's outputs", "keyward executions download 3948571203 --out reports")
    .argument("<id>", "the execution's id")
    .requiredOption("--out <directory>", "where to save them; it is created if need be")
    .option("--force", "replace files that exist")
    .addOption(jsonOption())
    .action((id: string, options: Options, self: Command) => withRuns(self, (runs) => download(runs, id, options)));
}

async function download({ executions }: RunsTarget, id: string, { out, force, json }: Options): Promise<void> {
  const { status, outputs = [], warnings = [] } = await executions.progress(id, { data: false });
  if (status === "RUNNING")
    throw new KeywardError("conflict", `Execution ${id} is still running.`, "Its outputs are kept when it ends.");
  for (const { message, hint } of warnings) warn(message, hint);
  if (outputs.length === 0) {
    const hint = "It keeps the files that match the `outputs` of its playbook. A child playbook has its own.";
    throw new KeywardError("not_found", `Execution ${id} has no outputs.`, hint);
  }
  if (status !== "COMPLETED") warn(`The execution ended as ${status}, so its outputs may be incomplete.`);
  for (const { name } of outputs) await checkTarget(out, name, force);
  for (const file of outputs) {
    const path = join(out, file.name);
    await save(path, file, (await executions.output(id, file.name)).content);
    if (!json) await print(printable(path));
  }
  if (json) await printJson(outputs.map((file) => ({ ...file, path: join(out, file.name) })));
  else remark(`Saved ${counted(outputs.length, "file")}.`);
}

/** The name may come from a server, and the directory may hold links. Neither may lead out of it. */
async function checkTarget(out: string, name: string, force: boolean | undefined): Promise<void> {
  if (!isPlainPath(name))
    throw new KeywardError(
      "invalid_value",
      `The output \`${name}\` is not a plain relative path.`,
      "Check the server.",
    );
  const parts = name.split("/");
  for (let depth = 1; depth <= parts.length; depth++) {
    const path = join(out, ...parts.slice(0, depth));
    const found = await lstat(path).catch(() => undefined);
    if (!found) return;
    if (depth < parts.length ? found.isDirectory() : force && !found.isDirectory()) continue;
    throw depth < parts.length
      ? new KeywardError("conflict", `${path} is a link or a file, and not a directory.`, "Choose another --out.")
      : new KeywardError("conflict", `${path} exists.`, "Choose another --out, or replace files with --force.");
  }
}

/** The file gets its name only once it is whole. */
async function save(path: string, { sha256 }: OutputFile, content: AsyncIterable<Uint8Array>): Promise<void> {
  const partial = join(dirname(path), `.keyward-${randomUUID()}`);
  const hash = createHash("sha256");
  async function* hashed(): AsyncGenerator<Uint8Array> {
    for await (const chunk of content) {
      hash.update(chunk);
      yield chunk;
    }
  }
  try {
    await mkdir(dirname(path), { recursive: true });
    await writeFile(partial, hashed(), { flag: "wx", mode: 0o600 });
    if (hash.digest("hex") !== sha256)
      throw new KeywardError("invalid_value", `${path} did not arrive whole.`, "Download it again.");
    await rename(partial, path);
  } catch (error) {
    await rm(partial, { force: true }).catch(() => undefined);
    throw error instanceof KeywardError ? error : cannotWrite(path, systemCause(error));
  }
}
