import type { KeywardError } from "../../core/errors.js";
import { ProviderFailure, asFailure } from "../failure.js";
import type { HttpReply, HttpRequest, Sender } from "./http.js";
import { loginFailure } from "./oauth.js";

/**
 * The transport for a login that an SDK carries out. SDKs wrap or drop the cause of a failed login, so whether it was
 * a refusal or an outage is read from the last exchange.
 */
export class LoginTransport implements Sender {
  /** Undefined when the last request succeeded, or there was none. */
  failure: ProviderFailure | KeywardError | undefined;

  constructor(private readonly http: Sender) {}

  async send(request: HttpRequest): Promise<HttpReply> {
    try {
      const reply = await this.sendUnobserved(request);
      this.failure = loginFailure(reply);
      return reply;
    } catch (error) {
      this.failure = asFailure(error);
      throw error;
    }
  }

  /** Only metadata services are reached over plain HTTP. */
  sendUnobserved(request: HttpRequest): Promise<HttpReply> {
    return this.http.send({ ...request, route: /^http:/i.test(request.url) ? "metadata" : "login" });
  }
}

export const NO_IDENTITY = "no login is configured, and the machine's own identity gave none";

export function identityHint(command: string, logins: string): string {
  return `Run \`${command}\`, or set ${logins}, or run keyward where the machine has an identity.`;
}
