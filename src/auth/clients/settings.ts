import * as z from "zod";
import { roles } from "../../core/caller.js";
import type { Json } from "../../core/json.js";
import { isLoopback } from "../../core/loopback.js";
import { type SettingsContext, regionName } from "../../core/settings.js";
import { type ClaimPath, type ClaimTemplate, claimTemplate, parseClaimPath, pathsIn } from "./claims.js";

/** A claim that must match one of some globs. */
export interface ClaimCondition {
  readonly path: ClaimPath;
  readonly globs: readonly string[];
}

/** A pinned value: text that claims may fill, or any other value as it stands. */
export type Pin = { readonly template: ClaimTemplate } | { readonly value: Json };

export type ClientSettings = z.output<ReturnType<typeof clientSettings>> & {
  /** The generated admin, whose `region` is the server's. */
  readonly isLocal?: true;
};
export type OidcSettings = NonNullable<ClientSettings["oidc"]>;

const PROOFS = ["token", "token_sha256", "oidc", "certificate"] as const;

/** The claims of a client certificate, the most specific first. */
const certificateClaims = ["uri", "dns", "common_name", "organization", "organizational_unit", "sha256"] as const;

/** Other tools read a leading `!` as an exclusion. Here it would match nothing, and so exclude nobody. */
const plainGlob = z
  .string()
  .min(1)
  .refine((glob) => !glob.startsWith("!"), {
    error: "starts with `!`, and a glob cannot exclude",
    abort: true,
    params: { hint: "List only what is meant. Nothing but `*` and `**` is special." },
  });

const globs = z.union([plainGlob, z.array(plainGlob).min(1)]).transform((value) => [value].flat());

const sha256 = z
  .string()
  .transform((digest) => digest.replaceAll(":", "").toLowerCase())
  .pipe(z.string().regex(/^[0-9a-f]{64}$/, "must be a SHA-256 digest: 64 hexadecimal digits"));

const keysUrl = z.string().refine(isSafeUrl, {
  error: "must be an https URL",
  params: { hint: "Whoever can alter the issuer's keys can sign in, so plain http is for loopback only." },
});

const pin = z.custom<Json>().transform((value, context): Pin => {
  if (typeof value !== "string") return { value };
  const parsed = claimTemplate.safeParse(value);
  for (const issue of parsed.error?.issues ?? []) context.addIssue({ ...issue });
  return parsed.success ? { template: parsed.data } : z.NEVER;
});

const rateLimit = z
  .strictObject({
    per_second: z.number().positive().describe("Requests a second, on average."),
    burst: z.int().min(1).optional().describe("Requests at once. By default, one second's worth."),
  })
  .transform(({ per_second, burst }) => ({ perSecond: per_second, burst: burst ?? Math.ceil(per_second) }));

const certificate = z
  .strictObject({
    uri: globs.optional().describe("Globs over the URI names, such as a SPIFFE id."),
    dns: globs.optional().describe("Globs over the DNS names."),
    common_name: globs.optional().describe("Globs over the subject's common name."),
    organization: globs.optional().describe("Globs over the subject's organization."),
    organizational_unit: globs.optional().describe("Globs over the subject's organizational unit."),
    sha256: sha256.optional().describe("The certificate's SHA-256 fingerprint."),
  })
  .refine((names) => Object.keys(names).length > 0, {
    error: "must say which certificates it means",
    params: { hint: 'Add `uri`, `dns` or `common_name`. `common_name: "**"` takes any that the CA signed.' },
  })
  .transform((names) => ({
    conditions: Object.entries(names).map(([name, value]): ClaimCondition => ({ path: [name], globs: [value].flat() })),
  }));

// eslint-disable-next-line @typescript-eslint/explicit-function-return-type -- The settings' type is inferred from it.
function oidcSettings({ path, secret, network }: SettingsContext) {
  return z
    .strictObject({
      issuer: z.string().min(1).describe("The token's `iss`, exactly."),
      audience: globs.describe("The token's `aud` must hold one of these."),
      subject: globs.optional().describe("Globs over the token's `sub`."),
      claims: z.record(z.string(), globs).default({}).describe("Globs that further claims must match."),
      jwks_uri: keysUrl.optional().describe("Where the issuer's keys are. By default, found by discovery."),
      jwks_file: path.optional().describe("A file that holds the issuer's keys."),
      ca: path.optional().describe("The CA that signed the issuer's TLS certificate."),
      token: secret.optional().describe("A bearer token for fetching the keys, as Kubernetes asks for."),
    })
    .superRefine((oidc, context) => {
      const refuse = (key: string, message: string, hint: string): void =>
        context.addIssue({ code: "custom", path: [key], message, params: { hint } });
      if (oidc.subject === undefined && Object.keys(oidc.claims).length === 0) {
        refuse("subject", "is missing", 'Say whose tokens are meant. "**" takes everyone that the issuer signs for.');
      }
      if (oidc.jwks_uri && oidc.jwks_file) refuse("jwks_file", "cannot be used with `jwks_uri`", "Keep one of them.");
      if (!oidc.jwks_uri && !oidc.jwks_file && !isSafeUrl(oidc.issuer)) {
        refuse("issuer", "must be an https URL for its keys to be discovered", "Or set `jwks_uri` or `jwks_file`.");
      }
    })
    .transform(({ subject = ["**"], claims, ...rest }) => ({
      ...rest,
      network,
      conditions: [
        { path: ["sub"], globs: subject },
        ...Object.entries(claims).map(([name, globs]) => ({ path: parseClaimPath(name) ?? [name], globs })),
      ] satisfies ClaimCondition[],
    }));
}

// eslint-disable-next-line @typescript-eslint/explicit-function-return-type -- The settings' type is inferred from it.
export function clientSettings(context: SettingsContext) {
  return z
    .strictObject({
      name: z
        .string()
        .regex(/^[^/\p{Cc}]{1,100}$/u, "must be 1 to 100 characters long, without `/`")
        .describe("What audit records call the client."),
      token: context.secret.optional().describe("Its bearer token."),
      token_sha256: sha256.optional().describe("The SHA-256 digest of its bearer token, in hexadecimal."),
      oidc: oidcSettings(context).optional().describe("It presents a token that an OIDC issuer signed."),
      certificate: certificate.optional().describe("It presents a certificate that `tls.client_ca` signed."),
      roles: z.array(z.enum(roles)).min(1).default(["resolve"]).describe("The routes that it may call."),
      region: claimTemplate.optional().describe("Where it opens the values that it receives."),
      allow: z
        .array(plainGlob.pipe(claimTemplate))
        .default([])
        .describe("Globs over entry names and `provider:` references."),
      workload: z.record(z.string(), pin).default({}).describe("Pinned values: a request that differs is forbidden."),
      team: z
        .string()
        .regex(/^[\w.-]{1,100}$/, "must be 1 to 100 letters, digits, dots, hyphens or underscores")
        .optional()
        .describe("A team has its own catalog, and its members see each other's runs."),
      sealed_only: z.boolean().default(false).describe("It receives values only sealed to a key."),
      rate_limit: rateLimit.optional().describe("How often it may call. Each subject has its own allowance."),
    })
    .superRefine((client, issues) => {
      const refuse = (path: string[], message: string, hint: string): void =>
        issues.addIssue({ code: "custom", path, message, params: { hint } });
      if (PROOFS.filter((proof) => client[proof] !== undefined).length !== 1) {
        refuse(
          [],
          "must have one way to prove who it is",
          "Give it one of `token`, `token_sha256`, `oidc` or `certificate`.",
        );
      }
      if (client.region?.length === 1 && !regionName.safeParse(client.region[0]).success) {
        refuse(["region"], "must be a region name such as eu-west-1", "Correct the value.");
      }
      const used = claimsUsedBy(client).map(([name]) => name);
      if (used.length > 0 && !client.oidc && !client.certificate) {
        refuse([], "uses claims, and a plain token has none", "Identify it by `oidc` or `certificate`.");
      }
      if (client.certificate && used.some((name) => !certificateClaims.some((known) => known === name))) {
        refuse([], "uses a claim that certificates do not have", `They have: ${certificateClaims.join(", ")}.`);
      }
    });
}

/** The claims that fill a client's region, grants and pinned values. */
export function claimsUsedBy(client: {
  readonly region?: ClaimTemplate | undefined;
  readonly allow: readonly ClaimTemplate[];
  readonly workload: Readonly<Record<string, Pin>>;
}): ClaimPath[] {
  const pinned = Object.values(client.workload).flatMap((value) => ("template" in value ? [value.template] : []));
  return [client.region ?? [], ...client.allow, ...pinned].flatMap(pathsIn);
}

export function isSafeUrl(text: string): boolean {
  const url = URL.parse(text);
  return url?.protocol === "https:" || (url?.protocol === "http:" && isLoopback(url.hostname));
}
