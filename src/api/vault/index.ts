import { Hono } from "hono";
import { KeywardError } from "../../core/errors.js";
import { type HttpContext, type HttpEnv, type ServerParts, endpoint } from "../endpoint.js";
import { Reply } from "../server/reply.js";
import { VaultSecrets } from "./secrets.js";
import { VaultTokens } from "./tokens.js";
import { refuseUnsupportedHeaders, vaultError } from "./wire.js";

const MOUNTS = "/v1/sys/internal/ui/mounts/";

/** Clients choose features by the version, so it names the Vault whose API this is. */
const STATUS = { initialized: true, sealed: false, standby: false, version: "2.0.0+keyward" };

/** The part of Vault's HTTP API that an application reads secrets with. */
export function createVaultApp(parts: ServerParts): Hono<HttpEnv> {
  const { guard } = parts;
  const tokens = new VaultTokens(guard);
  const secrets = new VaultSecrets(guard.services.keychain);
  const app = new Hono<HttpEnv>();

  function on(methods: string[], path: string, label: string, handle: (context: HttpContext) => Promise<object>): void {
    const checked = async (context: HttpContext): Promise<object> => {
      refuseUnsupportedHeaders(context.env.incoming);
      return handle(context);
    };
    app.on(methods, path, endpoint(parts, `vault ${label}`, checked, vaultError));
  }

  async function unsupported({ env, req }: HttpContext): Promise<never> {
    await tokens.identify(env.incoming);
    const hint = req.path.startsWith("/v1/auth/token/create")
      ? "Use the token as it is. For Terraform, set `skip_child_token = true`."
      : "Send this request to Vault itself.";
    throw new KeywardError("method_not_allowed", "keyward serves only Vault's reads of single secrets.", hint);
  }

  on(["GET"], "/v1/sys/health", "health", () => guard.services.audit.ready().then(() => STATUS));
  on(["GET"], "/v1/sys/seal-status", "health", () => Promise.resolve(STATUS));
  on(["GET"], "/v1/auth/token/lookup-self", "token", ({ env }) => tokens.lookUp(env.incoming));
  on(["POST", "PUT"], "/v1/auth/token/revoke-self", "token", async ({ env }) => {
    await tokens.revoke(env.incoming);
    return new Reply("", { status: 204 });
  });
  on(["POST", "PUT"], "/v1/auth/:mount{.+}/login", "login", ({ env }) => tokens.logIn(env.incoming));
  on(["GET"], `${MOUNTS}:path{.+}`, "mounts", async ({ env, req }) => {
    const caller = await tokens.identify(env.incoming);
    return guard.inSlot(() => secrets.describeMount(caller, req.param("path") ?? ""));
  });
  on(["ALL"], "/v1/sys/*", "other", unsupported);
  on(["ALL"], "/v1/auth/*", "other", unsupported);
  on(["GET"], "/v1/:path{.+}", "read", async ({ env, req }) => {
    const caller = await tokens.identify(env.incoming);
    return guard.inSlot(() => secrets.read(caller, req.param("path") ?? "", req.queries()));
  });
  on(["ALL"], "*", "other", unsupported);
  return app;
}
