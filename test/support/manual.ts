import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { freePort } from "../../scripts/free-port.mjs";

export function codeBlocks(markdown: string) {
  return [...markdown.matchAll(/^```(\w*)\n(.*?)^```$/gms)].map(([, language, text]) => ({ language, text }));
}

/**
 * Does what a page says, in `cwd`: saves each block that starts with a file's name, runs each `$` line, and expects the
 * lines under it among its output. `…` stands for any text. Gives the number of commands.
 */
export async function followPage(page: string, cwd: string, path: string) {
  const address = `127.0.0.1:${await freePort()}`;
  const markdown = readFileSync(page, "utf8")
    .replaceAll("127.0.0.1:8082", address)
    .replaceAll("127.0.0.1:8083", `127.0.0.1:${await freePort()}`)
    .replaceAll("127.0.0.1:8200", `127.0.0.1:${await freePort()}`);
  const env = { ...process.env, PATH: path, KEYWARD_LISTEN: address };
  const exports: string[] = [];
  let commands = 0;

  for (const { language, text } of codeBlocks(markdown)) {
    const file = /^(?:#|\/\/) ([\w-]+\.\w+)\n/.exec(text)?.[1];
    if (file) writeFileSync(join(cwd, file), text);
    if (language !== "console") continue;
    for (const session of text.split(/^\$ /m).slice(1)) {
      const [command, ...lines] = session.trimEnd().split("\n");
      if (command.startsWith("export ")) exports.push(command);
      const inBackground = command.endsWith(" &");
      const script = [...exports, inBackground ? `exec ${command.slice(0, -2)}` : command].join("\n");
      const child = spawn("sh", ["-ec", script], { cwd, env, stdio: ["ignore", "pipe", "pipe"] });
      const ended = once(child, "close");
      onTestFinished(async () => void (child.kill() && (await ended)));
      let output = "";
      for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (output += chunk));

      if (inBackground) {
        await expect.poll(() => output, { timeout: 50_000 }).toMatch(patternOf(lines[0]));
      } else {
        const [status] = await ended;
        expect(status !== 0, `${command}\n${output}`).toBe(lines.some((line) => line.startsWith("error ")));
      }
      for (const line of lines) expect(output, command).toMatch(patternOf(line));
      commands++;
    }
  }
  return commands;
}

function patternOf(line: string) {
  const literal = line.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  return new RegExp(`^${literal.replace(/ +/g, " +").replaceAll("…", ".*")}$`, "m");
}
