import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Command } from "commander";
import { playbookJsonSchema } from "../../app/playbook-schema.js";
import { configJsonSchema } from "../../config/index.js";
import { stringifyJson } from "../../core/json.js";
import { command } from "../command.js";
import { writeText } from "../files.js";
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
    .action(async (directory: string) => {
      for (const [name, text] of Object.entries({ "keyward.yaml": starterConfig, "playbook.yaml": starterPlaybook })) {
        const file = join(directory, name);
        if (existsSync(file)) remark(`Kept ${file}, which already exists.`);
        else await write(file, text);
      }
      // The schemas are ours, so running this again after an upgrade renews them.
      await write(join(directory, CONFIG_SCHEMA_FILE), `${stringifyJson(configJsonSchema(), 2)}\n`);
      await write(join(directory, PLAYBOOK_SCHEMA_FILE), `${stringifyJson(playbookJsonSchema(), 2)}\n`);
      remark(NEXT_STEPS);
    });
}

async function write(file: string, text: string): Promise<void> {
  await writeText(file, text);
  remark(`Wrote ${file}`);
}
