import pg from "pg";
import { configError, toolError } from "../errors.js";
import type { PostgresLogin } from "./login.js";

/** Whatever the server's own settings, these print each value in full and in one form. */
const EXACT_OUTPUT =
  "SET DateStyle = ISO; SET IntervalStyle = postgres; SET extra_float_digits = 3; SET bytea_output = hex";

const IS_READ_ONLY = "current_setting('transaction_read_only')::boolean";
const SESSION_TESTS: Partial<Record<PostgresLogin["sessionKind"], string>> = {
  "read-only": IS_READ_ONLY,
  "read-write": `NOT ${IS_READ_ONLY}`,
  standby: "pg_is_in_recovery()",
  primary: "NOT pg_is_in_recovery()",
};

/** pg's client with the parts of libpq that it lacks: `channel_binding=require` and `target_session_attrs`. */
export class PostgresClient extends pg.Client {
  #bindingOffered = false;
  #serverProved = false;
  #askedInClear = false;

  constructor(
    config: pg.ClientConfig,
    private readonly login: PostgresLogin,
  ) {
    // Given no password, or an empty one, pg would look in PGPASSWORD and ~/.pgpass.
    super({ ...config, password: () => Promise.resolve().then(() => this.#password()) });
    this.connection
      .once("authenticationSASL", ({ mechanisms }: { mechanisms: string[] }) => {
        this.#bindingOffered = Boolean(config.ssl) && mechanisms.includes("SCRAM-SHA-256-PLUS");
      })
      .once("authenticationCleartextPassword", () => (this.#askedInClear = true))
      .once("authenticationSASLFinal", () => (this.#serverProved = true));
    // A connection that breaks fails its query. Without a listener it would also end the process.
    this.on("error", () => undefined);
  }

  /** Replaces pg's own start-up message, which takes `options` and more from keyward's environment. */
  getStartupConf(): Record<string, string> {
    const { user, database, applicationName, options } = this.login;
    return { user, database, application_name: applicationName, ...(options && { options }) };
  }

  /** Checks what the login demands of the session, and sets it up for one call. */
  async prepare(searchPath: string | undefined): Promise<void> {
    const { channelBinding, sessionKind, host } = this.login;
    if (channelBinding === "require" && !this.#serverProved) throw noChannelBinding(host);
    const path = searchPath && `; SELECT set_config('search_path', ${this.escapeLiteral(searchPath)}, false)`;
    await this.query(EXACT_OUTPUT + (path ?? ""));
    const test = SESSION_TESTS[sessionKind];
    if (test === undefined || (await this.query(`SELECT WHERE ${test}`)).rowCount === 1) return;
    const message = `PostgreSQL at ${host} is not ${sessionKind}, and \`target_session_attrs\` demands it.`;
    throw toolError("db_connection", "CONN_ERROR", message, "Check which server the host name leads to.");
  }

  #password(): string {
    const { password, channelBinding, host } = this.login;
    if (channelBinding === "require" && !this.#bindingOffered) throw noChannelBinding(host);
    if (password && this.#askedInClear && !this.login.sendsClearPassword) {
      throw configError(
        `PostgreSQL at ${host} asks for the password in the clear, and has not been verified.`,
        "Give the credential `sslmode: verify-full`. To send it unverified, give it another `sslmode`.",
      );
    }
    if (password) return password;
    throw configError(
      "The server asks for a password, and there is none.",
      "Name a credential that has one in `auth`.",
    );
  }
}

function noChannelBinding(host: string): Error {
  const message = `PostgreSQL at ${host} does not offer channel binding, and \`channel_binding\` demands it.`;
  return configError(message, "It needs TLS and a scram-sha-256 login at the server.");
}
