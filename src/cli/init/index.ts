import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Command } from "commander";
import { playbookJsonSchema } from "../../app/playbook-schema.js";
import { configJsonSchema } from "../../config/index.js";
import { KeywardError, systemCode } from "../../core/errors.js";
import { stringifyJson } from "../../core/json.js";
import { command } from "../command.js";
import { remark } from "../terminal.js";
import { CONFIG_SCHEMA_FILE, PLAYBOOK_SCHEMA_FILE, starterConfig, starterPlaybook } from "./starter.js";

const NEXT_STEPS = `
Try:
  keyward resolve example_api --reveal
  keyward run playbook.yaml
  keyward resolve eu_orders_db          # refused: the secret stays in eu-west-1
  keyward audit list`;

export function initCommand(): Command {
  return command("init", "Write a starter configuration and playbook, with schemas for your editor", "keyward init")
    .argument("[directory]", "where to write them", ".")
    .action((directory: string) => {
      for (const [name, text] of Object.entries({ "keyward.yaml": starterConfig, "playbook.yaml": starterPlaybook })) {
        const file = join(directory, name);
        if (existsSync(file)) remark(`Kept ${file}, which already exists.`);
        else write(file, text);
      }
      // The schemas are ours, so running this again after an upgrade renews them.
      write(join(directory, CONFIG_SCHEMA_FILE), `${stringifyJson(configJsonSchema(), 2)}\n`);
      write(join(directory, PLAYBOOK_SCHEMA_FILE), `${stringifyJson(playbookJsonSchema(), 2)}\n`);
      remark(NEXT_STEPS);
    });
}

function write(file: string, text: string): void {
  try {
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, text);
  } catch (error) {
    const message = `Cannot write ${file} (${systemCode(error) ?? "unknown cause"}).`;
    throw new KeywardError("invalid_request", message, "Name a directory that you may write to.");
  }
  remark(`Wrote ${file}`);
}
