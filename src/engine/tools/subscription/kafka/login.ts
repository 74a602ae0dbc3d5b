import * as z from "zod";
import type { Credential } from "../../../../core/credential.js";
import type { TlsFiles } from "../../../../core/network/index.js";
import { credentialText, refuseUnapplied, requiredText, singleText, soleCredential } from "../../credentials.js";
import { configError } from "../../errors.js";
import { parseFields } from "../../fields.js";
import { addressOf } from "../../own-address.js";
import { declinesTls, parseServers, tlsOf, withCheckedAuthority } from "../../sockets.js";
import type { ToolCall } from "../../tool.js";

const DEFAULT_PORT = 9092;
const MECHANISMS = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] as const;
const PROTOCOLS = ["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"];

/** keyward's names, then those of the Java, librdkafka and Python clients. */
const KEYS = {
  brokers: ["brokers", "bootstrap_servers", "bootstrap.servers"],
  protocol: ["security_protocol", "security.protocol"],
  mechanism: ["sasl_mechanism", "sasl.mechanism", "sasl.mechanisms", "mechanism"],
  username: ["username", "user", "sasl_username", "sasl.username", "sasl_plain_username"],
  password: ["password", "sasl_password", "sasl.password", "sasl_plain_password"],
} as const;

export interface KafkaLogin {
  readonly brokers: readonly URL[];
  readonly tls: TlsFiles | undefined;
  /** Without `tls`, a connection that leaves this machine is encrypted all the same. */
  readonly needsTlsOffHost: boolean;
  readonly sasl:
    | { readonly mechanism: (typeof MECHANISMS)[number]; readonly username: string; readonly password: string }
    | undefined;
}

const schema = z.object({ brokers: z.union([z.string(), z.array(z.string()).transform(String)]).optional() });

export function kafkaLogin(call: ToolCall): KafkaLogin {
  const credential = soleCredential(call)?.[1];
  if (singleText(credential) !== undefined) {
    throw configError("A Kafka credential cannot be a single value.", "Give it `brokers`, `username` and `password`.");
  }
  refuseUnapplied(credential, /^(sasl|security)/i, Object.values(KEYS).flat());
  const written = addressOf(credential, KEYS.brokers, parseFields(schema, call.fields).brokers);
  if (written === undefined) {
    const hint = "Add `auth` with a credential that has `brokers`, or add `brokers`.";
    throw configError("The tool names no Kafka broker.", hint);
  }
  const brokers = parseServers(written, ["kafka"], DEFAULT_PORT);
  if (brokers.some(({ username, password }) => username || password)) {
    throw configError("A broker's address cannot hold a login.", "Put `username` and `password` in the credential.");
  }
  const protocol = credentialText(credential, ...KEYS.protocol)?.toUpperCase() ?? "PLAINTEXT";
  if (!PROTOCOLS.includes(protocol)) {
    throw configError("`security_protocol` is not known.", `Use one of: ${PROTOCOLS.join(", ")}.`);
  }
  const logsIn = protocol.startsWith("SASL") || credentialText(credential, ...KEYS.password, ...KEYS.mechanism);
  const sasl = credential && logsIn ? saslOf(credential) : undefined;
  const guarded = call.carried().filter(({ destinations }) => destinations.length > 0);
  if (credential && sasl?.mechanism === "PLAIN") guarded.push(credential);
  return {
    brokers,
    tls: withCheckedAuthority(call, tlsOf(credential), allowsPlaintext) ?? (protocol.endsWith("SSL") ? {} : undefined),
    needsTlsOffHost: !guarded.every(allowsPlaintext),
    sasl,
  };
}

function allowsPlaintext(credential: Credential): boolean {
  return declinesTls(credential) || /PLAINTEXT$/i.test(credentialText(credential, ...KEYS.protocol) ?? "");
}

function saslOf(credential: Credential): KafkaLogin["sasl"] {
  const wanted = credentialText(credential, ...KEYS.mechanism)?.toUpperCase() ?? "PLAIN";
  const mechanism = MECHANISMS.find((known) => known === wanted);
  if (!mechanism) throw configError("`sasl_mechanism` is not known.", `Use one of: ${MECHANISMS.join(", ")}.`);
  return {
    mechanism,
    username: requiredText(credential, ...KEYS.username),
    password: requiredText(credential, ...KEYS.password),
  };
}
