import { createHash } from "node:crypto";
import { join } from "node:path";
import * as z from "zod";
import { parseJson } from "../../core/json.js";
import { Secret } from "../../core/secret.js";
import type { SecretSetting } from "../../core/settings.js";
import { garbled, missingSetting } from "../failure.js";
import { type IniSection, parseIni } from "../ini.js";
import type { CommonSettings } from "../provider.js";
import type { AccessToken } from "../runtime/oauth.js";
import { runLoginProgram } from "../runtime/program.js";
import { withoutFinalSlash } from "../setting-types.js";
import { type Variables, fileSetting, isOn, readIfPresent, unsupported } from "../variables.js";

const helperOutput = z.object({
  credential: z.object({ access_token: z.string(), token_expiry: z.string().nullish() }),
});

/** The `gcloud` command's active configuration, under its CLOUDSDK_ variables. */
export class Gcloud {
  /** Lets a reload see that the configuration has changed. */
  readonly digest: string;
  readonly tokenFile: SecretSetting | undefined;
  readonly keyFile: SecretSetting | undefined;
  readonly #variables: Variables;
  readonly #directory: string | undefined;
  readonly #sections: ReadonlyMap<string, IniSection>;

  constructor(variables: Variables) {
    this.#variables = variables;
    this.#directory = variables.text("CLOUDSDK_CONFIG") ?? variables.inHome(".config", "gcloud");
    const active =
      variables.text("CLOUDSDK_ACTIVE_CONFIG_NAME") ?? (this.fileText("active_config").trim() || "default");
    const text = this.fileText("configurations", `config_${active}`);
    this.#sections = parseIni(text);
    this.digest = createHash("sha256").update(text).digest("base64url");
    this.tokenFile = variables.secretAt(this.property("auth/access_token_file"));
    this.keyFile = variables.secretAt(this.property("auth/credential_file_override"));
  }

  /** A file in gcloud's directory. Empty when there is none. */
  fileText(...path: string[]): string {
    return readIfPresent(this.#directory && join(this.#directory, ...path));
  }

  /** `name` is as for `gcloud config get`, such as `core/project`. */
  property(name: string): string | undefined {
    const [section = "", key = ""] = name.split("/");
    return this.#variables.text(`CLOUDSDK_${section}_${key}`.toUpperCase()) ?? this.#sections.get(section)?.get(key);
  }

  endpoint(api: string): string | undefined {
    const url = this.property(`api_endpoint_overrides/${api}`);
    // gcloud's users set a regional endpoint here to reach one region. keyward picks it for each secret.
    return url === undefined || url.includes(".rep.googleapis.com") ? undefined : withoutFinalSlash(url);
  }

  connection(): Pick<CommonSettings, "ca" | "proxy" | "network" | "fault"> {
    const bundle = this.property("core/custom_ca_certs_file");
    return {
      ca: bundle === undefined ? undefined : fileSetting(bundle),
      proxy: this.#proxy(),
      network: this.#variables.networkWithAllProxy,
      fault: this.#fault(),
    };
  }

  /** The token that gcloud itself would send, after any impersonation. */
  async token(signal: AbortSignal): Promise<AccessToken> {
    const args = ["config", "config-helper", "--format=json", "--min-expiry=10m", "--quiet"];
    const program = {
      title: "gcloud",
      command: "gcloud",
      args,
      env: this.#variables.env,
      hint: "Run `gcloud auth login`.",
    };
    const { credential } = helperOutput.safeParse(parseJson(await runLoginProgram(program, signal))).data ?? {};
    if (!credential) throw garbled();
    return {
      token: new Secret(credential.access_token),
      expiresAt: Date.parse(credential.token_expiry ?? "") || undefined,
    };
  }

  #proxy(): SecretSetting | undefined {
    const [type, address, port, user, password] = ["type", "address", "port", "username", "password"].map((key) =>
      this.property(`proxy/${key}`),
    );
    if ((type ?? address ?? port) === undefined) return undefined;
    const read = (): Secret => {
      if (!type || !address || !port) {
        throw missingSetting("gcloud's proxy is set only in part.", "Set proxy/type, proxy/address and proxy/port.");
      }
      if (!/^(http|socks5)/.test(type)) throw unsupported(`gcloud's proxy/type ${type}`, "Use http or socks5.");
      const login = user ? `${encodeURIComponent(user)}:${encodeURIComponent(password ?? "")}@` : "";
      return new Secret(`${type === "socks5" ? type : "http"}://${login}${address}:${port}`);
    };
    return { read };
  }

  #fault(): CommonSettings["fault"] {
    const universe = this.#variables.text("GOOGLE_CLOUD_UNIVERSE_DOMAIN") ?? this.property("core/universe_domain");
    if (universe !== undefined && universe !== "googleapis.com") {
      return unsupported(
        "another universe than googleapis.com, in core/universe_domain or GOOGLE_CLOUD_UNIVERSE_DOMAIN",
      );
    }
    if (!isOn(this.property("context_aware/use_client_certificate"))) return undefined;
    const remedy =
      "Set CLOUDSDK_CONTEXT_AWARE_USE_CLIENT_CERTIFICATE=false, and the provider's `cert`, `key` and `endpoint`.";
    return unsupported("gcloud's context_aware/use_client_certificate", remedy);
  }
}
