import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { rm } from "node:fs/promises";
import { type Server, type Socket, createServer } from "node:net";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { makeTemporaryDirectory } from "../../../core/processes.js";
import { programPath } from "../../../core/programs.js";
import { KILLED } from "../../sandbox/child.js";
import type { SandboxProcess, Sandbox } from "../../sandbox/types.js";
import { toolError } from "../errors.js";
import type { PythonInterpreter } from "./interpreter.js";

const TOKEN_BYTES = 16;
/** A worker opens each of its connections with its token in hex and the connection's number. */
const GREETING_BYTES = TOKEN_BYTES * 2 + 1;
const KEPT_COMPLAINT = 2_000;

/** A forked interpreter that runs one step. */
export interface PythonWorker {
  /** Takes the request and gives the reply. */
  readonly channel: Socket;
  readonly stdout: Socket;
  readonly stderr: Socket;
  /** Its exit status. It never rejects. */
  readonly exited: Promise<number>;
  kill(): void;
}

interface Fork {
  readonly sockets: (Socket | undefined)[];
  connected(): void;
  exited(status: number): void;
}

/** One execution's warm interpreter. It is told only to fork and to kill: a worker gets its request from keyward. */
export class ForkServer {
  readonly #forks = new Map<string, Fork>();
  #process: SandboxProcess | undefined;
  #spare: Promise<PythonWorker> | undefined;
  #complaint = "";

  private constructor(
    private readonly sandbox: Sandbox,
    private readonly interpreter: PythonInterpreter,
    private readonly listener: Server,
    private readonly socketPath: string,
  ) {
    listener.on("connection", (socket) => this.#greet(socket));
  }

  static async open(sandbox: Sandbox, interpreter: PythonInterpreter): Promise<ForkServer> {
    // Not in the work directory, whose path can be longer than a socket's may be.
    const socketPath = join(await makeTemporaryDirectory(), "socket");
    const listener = createServer({ allowHalfOpen: true }).listen(socketPath);
    await once(listener, "listening");
    return new ForkServer(sandbox, interpreter, listener, socketPath);
  }

  /** The next step's worker is forked while this one works. */
  take(): Promise<PythonWorker> {
    const worker = this.#spare ?? this.#fork();
    this.#spare = this.#fork();
    this.#spare.catch(() => undefined);
    return worker;
  }

  async close(): Promise<void> {
    this.listener.close();
    this.#process?.stdin.end();
    await rm(dirname(this.socketPath), { recursive: true, force: true });
  }

  #fork(): Promise<PythonWorker> {
    const { stdin } = (this.#process ??= this.#start());
    const token = randomBytes(TOKEN_BYTES).toString("hex");
    return new Promise((resolve, reject) => {
      const sockets: Fork["sockets"] = [];
      const exited = new Promise<number>((report) => {
        this.#forks.set(token, {
          sockets,
          connected() {
            const [channel, stdout, stderr] = sockets;
            if (channel && stdout && stderr) resolve({ channel, stdout, stderr, exited, kill });
          },
          exited: (status) => {
            this.#forks.delete(token);
            report(status);
            reject(this.#failure());
          },
        });
      });
      const kill = (): void => {
        if (this.#forks.has(token)) stdin.write(`kill ${token}\n`);
        for (const socket of sockets) socket?.destroy();
      };
      stdin.write(`fork ${token}\n`);
    });
  }

  #start(): SandboxProcess {
    const { executable, userPackages, paths } = this.interpreter;
    const program = programPath("fork_server.py");
    const child = this.sandbox.launch(
      [executable, "-B", "-X", "utf8", program, this.socketPath, userPackages],
      [...paths, dirname(program), dirname(this.socketPath)],
    );
    this.#complaint = "";
    child.stderr.on(
      "data",
      (chunk: Buffer) => (this.#complaint = (this.#complaint + String(chunk)).slice(-KEPT_COMPLAINT)),
    );
    createInterface({ input: child.stdout }).on("line", (line) => {
      const [token = "", status] = line.split(" ");
      this.#forks.get(token)?.exited(Number(status));
    });
    void child.ended.then(() => {
      this.#process = this.#spare = undefined;
      for (const fork of this.#forks.values()) fork.exited(KILLED);
    });
    return child;
  }

  /** Other steps can reach the socket too, so a connection counts only with a token that is waiting for it. */
  #greet(socket: Socket): void {
    socket.on("error", () => undefined);
    socket.once("data", (greeting: Buffer) => {
      socket.pause();
      const fork = this.#forks.get(greeting.toString("latin1", 0, GREETING_BYTES - 1));
      const number = greeting.length === GREETING_BYTES ? greeting.readUInt8(GREETING_BYTES - 1) : undefined;
      if (!fork || number === undefined || fork.sockets[number]) return void socket.destroy();
      fork.sockets[number] = socket;
      fork.connected();
    });
    socket.once("end", () => socket.destroy());
  }

  #failure(): Error {
    const said = this.#complaint.trim().split("\n").at(-1);
    const message = `Python ended before it could run the step${said ? `: ${said}` : "."}`;
    return toolError("schema", "UNAVAILABLE", message, "Check `engine.python`, and run `keyward doctor`.");
  }
}
