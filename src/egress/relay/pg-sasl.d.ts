/** pg's own SCRAM client, which the package exports without types. */
declare module "pg/lib/crypto/sasl.js" {
  import type { TLSSocket } from "node:tls";

  interface ScramSession {
    readonly mechanism: string;
    readonly response: string;
  }

  const sasl: {
    startSession(mechanisms: string[], channel?: TLSSocket): ScramSession;
    continueSession(session: ScramSession, password: string, challenge: string, channel?: TLSSocket): Promise<void>;
    finalizeSession(session: ScramSession, signature: string): void;
  };
  export default sasl;
}
