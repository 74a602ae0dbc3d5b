import { spawn } from "node:child_process";
import { once } from "node:events";
import type { Server, Socket } from "node:net";
import { networkInterfaces } from "node:os";
import { createInterface } from "node:readline";
import type { Readable, Writable } from "node:stream";
import { text } from "node:stream/consumers";
import { programPath } from "../../core/programs.js";
import type { Environment } from "../../core/settings.js";
import type { DialledConnection, Relay } from "../../egress/relay/index.js";
import { DEFAULT_PATH, findOnPath } from "./bubblewrap.js";
import type { Shortfall } from "./fallback.js";

const START_TIMEOUT_MS = 30_000;
/** How long a server that has answered waits for a client that may have given up meanwhile. */
const ATTACH_TIMEOUT_MS = 10_000;

const NEW_NAMESPACES = ["--user", "--map-current-user", "--keep-caps", "--net"];
const PACKAGES = { unshare: "util-linux", nsenter: "util-linux", ip: "iproute2", nft: "nftables", python3: "python3" };

export type RelayEnd = Pick<Relay, "dial" | "answerQuery">;

/** A network namespace whose only way out is a relay. */
export interface PrivateNetwork {
  /** What goes before a command to run it in the namespace. */
  enter(): string[];
  close(): Promise<unknown>;
}

/** private_network.py explains the mechanism. */
export async function openPrivateNetwork(relay: RelayEnd, env: Environment): Promise<PrivateNetwork | Shortfall> {
  const programs = findPrograms(env);
  if ("part" in programs) return programs;
  const { unshare, nsenter, ip, nft, python3 } = programs;
  const addresses = Object.values(networkInterfaces()).flatMap((list = []) => list.filter(({ internal }) => !internal));
  const program = [python3, "-I", "-S", programPath("private_network.py")];
  const helper = spawn(
    unshare,
    [...NEW_NAMESPACES, ...program, ip, nft, ...addresses.map(({ address }) => address)],
    // Detached, so that Ctrl-C does not end it before keyward has stopped the steps.
    { env: {}, cwd: "/", detached: true, stdio: ["pipe", "pipe", "pipe", "ipc"] },
  );
  const [stdin, stdout, stderr] = helper.stdio as unknown as [Writable, Readable, Readable];
  for (const source of [helper, stdin]) source.on("error", () => undefined);
  const complaint = text(stderr).catch(() => "");
  const exited = once(helper, "exit").catch(() => undefined);
  const router = new Router(relay, (...words) => stdin.write(`${words.join(" ")}\n`));
  createInterface({ input: stdout }).on("line", (line) => router.hear(line));

  const timer = setTimeout(() => helper.kill("SIGKILL"), START_TIMEOUT_MS);
  const handedOver = new Promise<Server>((resolve) => helper.once("message", (_, handle) => resolve(handle as Server)));
  const listener = await Promise.race([handedOver, exited.then(() => undefined)]).finally(() => clearTimeout(timer));
  if (!listener) {
    const said = (await complaint).trim().split("\n")[0] ?? "";
    const hint = "See docs/sandbox.md for what the kernel must allow.";
    return { part: "network", reason: `it cannot be set up (${said})`, hint };
  }
  listener.on("connection", (client) => router.accept(client)).on("error", () => undefined);

  let isRunning = true;
  void exited.then(() => (isRunning = false));
  return {
    // Once the helper has ended, its process id may come to mean another process.
    enter: () => [
      nsenter,
      `--target=${isRunning ? String(helper.pid) : "none"}`,
      "--user",
      "--net",
      "--preserve-credentials",
    ],
    close() {
      listener.close();
      helper.kill("SIGKILL");
      return exited;
    },
  };
}

/** The system's own programs come first: they run outside the sandbox, and a version manager's shim is slow. */
function findPrograms(env: Environment): Record<keyof typeof PACKAGES, string> | Shortfall {
  const path = `${DEFAULT_PATH}:/usr/sbin:/sbin:${env.PATH ?? ""}`;
  const found = Object.entries(PACKAGES).map(([name, from]) => ({ name, from, file: findOnPath(name, path) }));
  const missing = found.filter(({ file }) => file === undefined);
  if (missing.length > 0) {
    const list = (names: string[]): string => [...new Set(names)].map((name) => `\`${name}\``).join(" and ");
    const reason = `it needs ${list(missing.map(({ name }) => name))}`;
    return { part: "network", reason, hint: `Install ${list(missing.map(({ from }) => from))}.` };
  }
  return Object.fromEntries(found.map(({ name, file }) => [name, file])) as Record<keyof typeof PACKAGES, string>;
}

/** Pairs each connection that a program opens with the one that the relay dialled for it. */
class Router {
  /** By `SOURCE_PORT ADDRESS PORT`. Undefined while the relay is dialling. */
  readonly #opening = new Map<string, { dialled: DialledConnection; timer: NodeJS.Timeout } | undefined>();

  constructor(
    private readonly relay: RelayEnd,
    private readonly tell: (...words: string[]) => void,
  ) {}

  hear(line: string): void {
    const [verb, data = "", ...rest] = line.split(" ");
    if (verb === "syn") void this.#open(data, rest);
    else
      void this.relay
        .answerQuery(Buffer.from(data, "hex"))
        .then((reply) => reply && this.tell("dns", reply.toString("hex"), ...rest));
  }

  accept(client: Socket): void {
    const key = [client.remotePort, client.localAddress?.replace(/^::ffff:(?=.*\.)/, ""), client.localPort].join(" ");
    const waiting = this.#opening.get(key);
    if (!waiting) return void client.destroy();
    this.#opening.delete(key);
    clearTimeout(waiting.timer);
    waiting.dialled.attach(client);
  }

  async #open(packet: string, [sourcePort, address = "", port]: readonly string[]): Promise<void> {
    const key = [sourcePort, address, port].join(" ");
    // A program repeats its first packet until it is answered.
    if (this.#opening.get(key)) this.tell("accept", packet);
    if (this.#opening.has(key)) return;
    this.#opening.set(key, undefined);
    const dialled = await this.relay.dial(address, Number(port));
    if (dialled) {
      const expire = (): void => {
        this.#opening.delete(key);
        dialled.abandon();
      };
      this.#opening.set(key, { dialled, timer: setTimeout(expire, ATTACH_TIMEOUT_MS).unref() });
    } else this.#opening.delete(key);
    this.tell(dialled ? "accept" : "reject", packet);
  }
}
