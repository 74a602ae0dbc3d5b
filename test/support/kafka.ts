import { execFileSync, spawn } from "node:child_process";
import { createHash, createHmac, pbkdf2Sync } from "node:crypto";
import { once } from "node:events";
import { type Socket, connect } from "node:net";
import { createInterface } from "node:readline";
import { findProgram } from "./service.js";
import { startTcp } from "./tcp.js";
import type { TestCertificate } from "./tls.js";

const [FETCH, SASL_HANDSHAKE, SASL_AUTHENTICATE] = [1, 17, 36];
const SASL_AUTHENTICATION_FAILED = 58;

/** librdkafka's mock cluster, which lives in an idle kcat. Its topics have four partitions. */
export async function startKafka() {
  const kcat = findProgram("kcat");
  const child = spawn(kcat, ["-P", "-t", "idle", "-b", "127.0.0.1:1", "-X", "test.mock.num.brokers=2"]);
  let brokers = "";
  for await (const line of createInterface(child.stderr))
    if ((brokers = /replaced with (\S+)/.exec(line)?.[1] ?? "")) break;
  if (!brokers) throw new Error("kcat did not start its mock cluster.");
  return {
    brokers,
    /** One message for each line. */
    produce: (topic: string, lines: string[], ...options: string[]) =>
      execFileSync(kcat, ["-P", "-b", brokers, "-t", topic, ...options], { input: lines.join("\n") }),
    async stop() {
      child.kill("SIGKILL");
      await once(child, "exit");
    },
  };
}

/** The mock has neither logins nor TLS. This stands before one of its brokers, and asks for SASL/PLAIN or SCRAM. */
export function startKafkaGate(broker: string, password: string, tls?: TestCertificate) {
  const words = (...values: number[]) => Buffer.from(Int16Array.from(values).buffer).swap16();
  return startTcp((client) => {
    const upstream = connectUpstream(client, broker);
    let [loggedIn, mechanism, exchanged] = [false, "", ""];
    /** The server's next message, or undefined to refuse. */
    function respond(said: string) {
      if (mechanism === "PLAIN") {
        loggedIn = said === `\0app\0${password}`;
        return loggedIn ? "" : undefined;
      }
      if (exchanged === "") {
        const challenge = `r=${/,r=([^,]+)/.exec(said)![1]}more,s=${btoa("salt")},i=4096`;
        exchanged = `${said.slice("n,,".length)},${challenge}`;
        return challenge;
      }
      const hash = `sha${mechanism.slice(-3)}`;
      const hmac = (key: Buffer, text: string) => createHmac(hash, key).update(text).digest();
      const [final, proof] = said.split(",p=");
      const salted = pbkdf2Sync(password, "salt", 4096, Number(mechanism.slice(-3)) / 8, hash);
      const key = hmac(salted, "Client Key");
      const signature = hmac(createHash(hash).update(key).digest(), `${exchanged},${final}`);
      loggedIn = Buffer.from(proof!, "base64").equals(key.map((byte, at) => byte ^ signature[at]!));
      return loggedIn ? `v=${hmac(hmac(salted, "Server Key"), `${exchanged},${final}`).toString("base64")}` : undefined;
    }
    onFrames(upstream, (reply) => send(client, reply));
    onFrames(client, (request) => {
      const [api, id, body] = [
        request.readInt16BE(0),
        request.subarray(4, 8),
        request.subarray(10 + request.readInt16BE(8)),
      ];
      if (api === SASL_HANDSHAKE) {
        mechanism = body.toString("latin1", 2);
        return send(client, id, words(0, 0, 1), body);
      }
      if (api !== SASL_AUTHENTICATE) return loggedIn ? send(upstream, request) : client.destroy();
      const next = respond(body.toString("latin1", 4));
      send(
        client,
        id,
        words(next === undefined ? SASL_AUTHENTICATION_FAILED : 0, -1, 0, next?.length ?? 0),
        Buffer.from(next ?? ""),
      );
    });
  }, tls);
}

/** The mock never compacts. Through this, the one-record batch "kept" at offset 0 of partition 0 spans offsets 0 to 2. */
export function startCompactingProxy(broker: string) {
  const [HEADERS_BEFORE_VALUE, LAST_OFFSET_DELTA] = [67, 23];
  return startTcp((client) => {
    const upstream = connectUpstream(client, broker);
    onFrames(client, (request) => {
      for (const offset of request.readInt16BE(0) === FETCH ? ["01", "02"] : []) {
        const at = request.indexOf(`00000000ffffffff00000000000000${offset}`, 0, "hex");
        if (at !== -1) request[at + 15] = 0;
      }
      send(upstream, request);
    });
    onFrames(upstream, (reply) => {
      if (reply.includes("kept"))
        reply.writeInt32BE(2, reply.indexOf("kept") - HEADERS_BEFORE_VALUE + LAST_OFFSET_DELTA);
      send(client, reply);
    });
  });
}

function connectUpstream(client: Socket, broker: string) {
  const upstream = connect(Number(broker.split(":")[1]), "127.0.0.1").on("error", () => client.destroy());
  client.on("close", () => upstream.destroy());
  return upstream;
}

function send(socket: Socket, ...parts: Buffer[]) {
  const frame = Buffer.concat([Buffer.alloc(4), ...parts]);
  frame.writeInt32BE(frame.length - 4);
  socket.write(frame);
}

function onFrames(socket: Socket, handle: (frame: Buffer) => unknown) {
  let pending = Buffer.alloc(0);
  socket.on("data", (chunk: Buffer) => {
    pending = Buffer.concat([pending, chunk]);
    while (pending.length >= 4 && pending.length >= 4 + pending.readInt32BE()) {
      const end = 4 + pending.readInt32BE();
      handle(pending.subarray(4, end));
      pending = pending.subarray(end);
    }
  });
}
