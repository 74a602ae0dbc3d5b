import type { Command } from "commander";
import { processEnvironment } from "../../config/process.js";
import { KeywardError } from "../../core/errors.js";

/** The server that the command is aimed at: `--url`, else `KEYWARD_URL` unless `--config` is given. */
export function serverUrl(command: Command): string | undefined {
  const { url, config } = command.optsWithGlobals<{ url?: string; config?: string }>();
  if (url !== undefined && config !== undefined) {
    throw new KeywardError("invalid_request", "--url names a server, and --config a local store.", "Give one of them.");
  }
  const text = url ?? (config === undefined ? processEnvironment().KEYWARD_URL?.trim() || undefined : undefined);
  if (text === undefined) return undefined;
  const parsed = URL.parse(text);
  if (parsed && /^https?:$/.test(parsed.protocol) && !(parsed.username + parsed.search + parsed.hash))
    return parsed.href;
  throw new KeywardError(
    "invalid_request",
    `${url === undefined ? "KEYWARD_URL" : "--url"} is not the http or https URL of a server.`,
    "Write it as https://keyward.example.com:8082, with the token in KEYWARD_TOKEN.",
  );
}

/** For a command that a server does not offer. It would otherwise act on another store than the user has in mind. */
export function refuseServer(command: Command): void {
  if (serverUrl(command) === undefined) return;
  const words = [command.parent?.name(), command.name()].filter((word) => word !== "keyward").join(" ");
  throw new KeywardError(
    "invalid_request",
    `\`keyward ${words}\` does not work against a server, and --url or KEYWARD_URL names one.`,
    "Run it where the server's configuration is, and name that with --config.",
  );
}
