import type { SASLOptions } from "kafkajs";
import * as z from "zod";
import type { Credential } from "../../../../core/credential.js";
import type { TlsFiles } from "../../../../core/network/index.js";
import { credentialText, requiredText, soleCredential } from "../../credentials.js";
import { configError } from "../../errors.js";
import { parseFields } from "../../fields.js";
import { addressOf } from "../../own-address.js";
import { parseServers, tlsOf } from "../../sockets.js";
import type { ToolCall } from "../../tool.js";

const DEFAULT_PORT = 9092;
const MECHANISMS = ["plain", "scram-sha-256", "scram-sha-512"] as const;

export interface KafkaLogin {
  readonly brokers: readonly URL[];
  readonly tls: TlsFiles | undefined;
  readonly sasl: SASLOptions | undefined;
}

const schema = z.object({ brokers: z.union([z.string(), z.array(z.string()).transform(String)]).optional() });

export function kafkaLogin(call: ToolCall): KafkaLogin {
  const credential = soleCredential(call)?.[1];
  const brokers = addressOf(credential, ["brokers"], parseFields(schema, call.fields).brokers);
  if (brokers === undefined) {
    throw configError(
      "The tool names no Kafka broker.",
      "Add `auth` with a credential that has `brokers`, or add `brokers`.",
    );
  }
  return {
    brokers: parseServers(brokers, ["kafka"], DEFAULT_PORT),
    tls: tlsOf(credential),
    sasl: credential && saslOf(credential),
  };
}

function saslOf(credential: Credential): SASLOptions | undefined {
  const password = credentialText(credential, "password");
  if (password === undefined) return undefined;
  const wanted = credentialText(credential, "sasl_mechanism")?.toLowerCase() ?? "plain";
  const mechanism = MECHANISMS.find((known) => known === wanted);
  if (!mechanism) throw configError("`sasl_mechanism` is not known.", `Use one of: ${MECHANISMS.join(", ")}.`);
  return { mechanism, username: requiredText(credential, "username", "user"), password };
}
