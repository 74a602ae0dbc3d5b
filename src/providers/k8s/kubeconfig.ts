import { dirname, resolve } from "node:path";
import * as z from "zod";
import { ifValid } from "../../core/errors.js";
import { parseYaml } from "../../core/yaml.js";
import { missingSetting } from "../failure.js";
import { readVendorFile } from "../variables.js";

/** kubectl writes an unset field as null or as empty text. */
const text = z
  .string()
  .nullish()
  .transform((value) => value || undefined);
const texts = z.array(z.string()).nullish();

const cluster = z.object({
  server: text,
  "certificate-authority": text,
  "certificate-authority-data": text,
  "insecure-skip-tls-verify": z.boolean().nullish(),
  "tls-server-name": text,
  "proxy-url": text,
  extensions: z.array(z.object({ name: z.string(), extension: z.unknown() })).nullish(),
});

const exec = z.object({
  apiVersion: text,
  command: z.string(),
  args: z.array(z.coerce.string()).nullish(),
  env: z.array(z.object({ name: z.string(), value: z.coerce.string() })).nullish(),
  provideClusterInfo: z.boolean().nullish(),
  interactiveMode: text,
});

const user = z.object({
  token: text,
  tokenFile: text,
  username: text,
  password: text,
  "client-certificate": text,
  "client-certificate-data": text,
  "client-key": text,
  "client-key-data": text,
  as: text,
  "as-uid": text,
  "as-groups": texts,
  "as-user-extra": z.record(z.string(), z.array(z.string())).nullish(),
  exec: exec.nullish(),
  "auth-provider": z.object({ name: z.string(), config: z.record(z.string(), z.unknown()).nullish() }).nullish(),
});

const schema = z.object({
  "current-context": text,
  clusters: z.array(z.object({ name: z.string(), cluster })).nullish(),
  contexts: z
    .array(z.object({ name: z.string(), context: z.object({ cluster: text, user: text, namespace: text }) }))
    .nullish(),
  users: z.array(z.object({ name: z.string(), user: user.nullish() })).nullish(),
});

export type KubeconfigCluster = z.output<typeof cluster>;
export type KubeconfigUser = z.output<typeof user>;
export type ExecPlugin = z.output<typeof exec>;

/** One context, with the paths in it made absolute. */
export interface KubeconfigContext {
  readonly name: string;
  readonly server: string;
  readonly namespace: string | undefined;
  readonly cluster: KubeconfigCluster;
  readonly user: Partial<KubeconfigUser>;
}

/** As for kubectl, the first file that defines a name wins. */
export function readContext(files: readonly string[], wanted: string | undefined): KubeconfigContext {
  const configs = files.map(readKubeconfig);
  const name = wanted ?? configs.map((config) => config["current-context"]).find(Boolean) ?? "";
  const contexts = configs.flatMap((config) => config.contexts ?? []);
  const context = contexts.find((each) => each.name === name)?.context;
  const cluster = configs
    .flatMap((config) => config.clusters ?? [])
    .find((each) => each.name === context?.cluster)?.cluster;
  if (!context || !cluster?.server) {
    throw missingSetting(
      `The kubeconfig has no ${name ? `context \`${name}\`` : "current context"} with a server.`,
      `Set the provider's \`context\` to one of: ${contexts.map((each) => each.name).join(", ") || "none"}.`,
    );
  }
  const user = configs.flatMap((config) => config.users ?? []).find((each) => each.name === context.user)?.user ?? {};
  const server = `${cluster.server.includes("://") ? "" : "https://"}${cluster.server.replace(/\/$/, "")}`;
  return { name, server, namespace: context.namespace, cluster, user };
}

/** The files that hold the tokens and keys of a kubeconfig's users. One that cannot be read names none. */
export function loginFilesOf(kubeconfig: string): string[] {
  const users = ifValid(() => readKubeconfig(kubeconfig).users) ?? [];
  return users.flatMap(({ user }) => [user?.tokenFile ?? [], user?.["client-key"] ?? []].flat());
}

/** The PEM text of a field that is given as base64 or as a file. */
export function pemOf(base64: string | undefined, file: string | undefined): string | undefined {
  return base64 === undefined ? file && readVendorFile(file) : Buffer.from(base64, "base64").toString();
}

function readKubeconfig(file: string): z.output<typeof schema> {
  const { value, problems } = parseYaml(readVendorFile(file), file);
  const { data: config, error } = schema.safeParse(value ?? {});
  const [problem] = problems;
  if (problem) throw missingSetting(`${file}:${problem.line}: ${problem.message}`, problem.hint);
  if (!config) {
    const place = error.issues[0]?.path.join(".");
    throw missingSetting(
      `${file} is not a kubeconfig${place ? `: see \`${place}\`` : ""}.`,
      "Check it with `kubectl config view`.",
    );
  }
  const absolute = (path: string): string => resolve(dirname(file), path);
  for (const { cluster } of config.clusters ?? []) {
    cluster["certificate-authority"] &&= absolute(cluster["certificate-authority"]);
  }
  for (const { user } of config.users ?? []) {
    if (!user) continue;
    for (const key of ["tokenFile", "client-certificate", "client-key"] as const) user[key] &&= absolute(user[key]);
    // A bare name is looked up on the PATH.
    if (user.exec?.command.includes("/")) user.exec.command = absolute(user.exec.command);
  }
  return config;
}
