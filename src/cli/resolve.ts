import type { Command } from "commander";
import { type Credential, revealForTemplate } from "../core/credential.js";
import { mapValues, stringifyJson } from "../core/json.js";
import { Secret } from "../core/secret.js";
import { command, jsonOption, setOption } from "./command.js";
import { printTable } from "./table.js";
import { withSecrets } from "./target/index.js";
import type { OpenedRelease } from "./target/types.js";
import { print, printJson, remark, styled, warn } from "./terminal.js";

interface Options {
  readonly set?: Record<string, string>;
  readonly reveal?: boolean;
  readonly json?: boolean;
}

export function resolveCommand(): Command {
  return command(
    "resolve",
    "Resolve a keychain entry or stored credential",
    "keyward resolve orders_db --set tenant=acme",
    "keyward resolve signing_key --reveal > key.pem",
  )
    .argument("<name>", "the entry's name")
    .addOption(setOption())
    .option("--reveal", "show the values, which are otherwise masked")
    .addOption(jsonOption())
    .action(async (name: string, options: Options, self: Command) => {
      const release = await withSecrets(self, (secrets) => secrets.resolve([name], { workload: options.set }));
      if (release.outcome === "advisory") {
        warn(`\`${name}\` was released outside its allowed regions, and that is recorded as a violation.`);
      }
      if (release.stale) warn(`The provider of \`${name}\` is unavailable, so this value is older than its \`ttl\`.`);
      await (options.json ? printReply(release, options) : printValues(release, options));
    });
}

function printReply(
  { name, credential, outcome, region, expiresAt, stale, requestId }: OpenedRelease,
  options: Options,
): Promise<void> {
  return printJson({
    name,
    data: options.reveal ? revealForTemplate(credential) : masked(credential),
    outcome,
    region: region ?? null,
    expires_at: expiresAt === undefined ? undefined : new Date(expiresAt).toISOString(),
    stale,
    request_id: requestId,
  });
}

async function printValues(
  { credential, outcome, region, requestId }: OpenedRelease,
  { reveal }: Options,
): Promise<void> {
  const { value } = credential;
  if (!(value instanceof Secret)) {
    const rows = Object.entries(value).map(([key, secret]) => [key, reveal ? asText(secret) : String(secret)]);
    await printTable(["key", "value"], rows);
  } else if (reveal && !process.stdout.isTTY) {
    // A file or a pipe gets the exact bytes, with no newline added.
    process.stdout.write(value.reveal());
  } else {
    await print(reveal ? asText(value) : String(value));
  }
  const home = region === undefined ? "" : `, home region ${region}`;
  remark(styled("dim", `${outcome}${home}, recorded as ${requestId}`));
}

function masked({ value }: Credential): string | Record<string, string> {
  return value instanceof Secret ? String(value) : mapValues(value, String);
}

function asText(secret: Secret): string {
  return secret.isText ? secret.revealText() : stringifyJson(secret.revealJson());
}
