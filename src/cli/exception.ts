import type { Command } from "commander";
import { parseShape } from "../core/shape.js";
import { exceptionRequestSchema } from "../residency/exception-request.js";
import { command, jsonOption, pairsOption } from "./command.js";
import { printTable } from "./table.js";
import { withExceptions } from "./target/exceptions.js";
import { print, printJson, printable, remark } from "./terminal.js";

const GRANT_EXAMPLE =
  'keyward exception grant --entry orders_db --set tenant=acme --client support-us --for 2h --owner security --reason "INC-42"';

interface GrantOptions {
  readonly entry: string;
  readonly set?: Record<string, string>;
  readonly client: string;
  readonly for: string;
  readonly owner: string;
  readonly reason: string;
  readonly json?: boolean;
}

export function exceptionCommand(): Command {
  return command("exception", "Let one client read one entry outside its regions, for a time", GRANT_EXAMPLE)
    .addCommand(grantCommand())
    .addCommand(listCommand())
    .addCommand(revokeCommand());
}

function grantCommand(): Command {
  return command("grant", "Grant an exception on every server of the store, and print its id", GRANT_EXAMPLE)
    .requiredOption("--entry <name>", "a configured entry or a stored credential")
    .addOption(pairsOption("--set <key=value>", "only for requests with this workload value (repeatable)"))
    .requiredOption("--client <name>", "a configured client, or one subject of it as client/subject")
    .requiredOption("--for <duration>", "how long it lasts, at most 30d")
    .requiredOption("--owner <text>", "who answers for it")
    .requiredOption("--reason <text>", "why it is needed")
    .addOption(jsonOption())
    .action(async ({ set: workload, json, ...options }: GrantOptions, self: Command) => {
      const request = parseShape(exceptionRequestSchema, { ...options, workload }, "invalid_request");
      const granted = await withExceptions(self, (exceptions) => exceptions.grant(request));
      if (json) return printJson(granted);
      remark(printable(`${granted.client} may read ${granted.entry} until ${granted.expires_at}.`));
      return print(granted.id);
    });
}

function listCommand(): Command {
  return command("list", "List the exceptions in force", "keyward exception list --all")
    .option("--all", "those that expired or were revoked too")
    .addOption(jsonOption())
    .action(async (options: { all?: boolean; json?: boolean }, self: Command) => {
      const all = await withExceptions(self, (exceptions) => exceptions.list(options.all));
      if (options.json) return printJson(all);
      const rows = all.map(({ id, status, entry, workload, client, expires_at, owner, reason }) => {
        const values = Object.entries(workload).map((pair) => pair.join("="));
        return [id, status, [entry, ...values].join(" "), client, expires_at, owner, reason];
      });
      return printTable(["id", "status", "entry", "client", "expires", "owner", "reason"], rows);
    });
}

function revokeCommand(): Command {
  return command("revoke", "End an exception now", "keyward exception revoke 261234567890123456")
    .argument("<id>", "from `exception grant` or `exception list`")
    .addOption(jsonOption())
    .action(async (id: string, options: { json?: boolean }, self: Command) => {
      const revoked = await withExceptions(self, (exceptions) => exceptions.revoke(id));
      if (options.json) await printJson(revoked);
      else remark(printable(`Revoked the exception of ${revoked.client} for ${revoked.entry}.`));
    });
}
