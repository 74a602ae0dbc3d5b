import { appendFile, mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { rootCertificates } from "node:tls";
import { systemBundle } from "../../core/network/trust.js";
import { realPath } from "./mounts.js";

const INSIDE = "/.keyward";

/** Clients that bring their own list of authorities read another from these. */
const BUNDLE_VARIABLES = [
  "SSL_CERT_FILE",
  "REQUESTS_CA_BUNDLE",
  "CURL_CA_BUNDLE",
  "AWS_CA_BUNDLE",
  "HTTPLIB2_CA_CERTS",
];
const EXTRA_VARIABLE = "NODE_EXTRA_CA_CERTS";

/** What a sandbox on a private network has in place of the machine's name resolution and trust store. */
export interface NetworkFiles {
  /** Read-only files, by their path inside. */
  readonly mounts: Readonly<Record<string, string>>;
  readonly env: Readonly<Record<string, string>>;
  /** Programs that are running see it too, since the files are appended to and not replaced. */
  addAuthority(certificate: string): Promise<void>;
}

/** `passed` is the sandbox's environment so far. Authorities that its variables name stay trusted. */
export async function writeNetworkFiles(
  directory: string,
  passed: Readonly<Record<string, string>>,
): Promise<NetworkFiles> {
  const system = systemBundle();
  const read = (file: string): Promise<string> => readFile(file, "utf8").catch(() => "");
  const named = new Set([...BUNDLE_VARIABLES, EXTRA_VARIABLE].flatMap((name) => passed[name] ?? []));
  const extra = (await Promise.all([...named].map(read))).map((text) => `${text}\n`).join("");
  const contents = {
    hosts: "127.0.0.1 localhost\n::1 localhost\n",
    "resolv.conf": "nameserver 127.0.0.53\noptions edns0\n",
    "extra.pem": extra,
    "bundle.pem": `${system ? await read(system) : rootCertificates.join("\n")}\n${extra}`,
  };
  const file = (name: keyof typeof contents): string => join(directory, name);
  await mkdir(directory, { recursive: true, mode: 0o700 });
  await Promise.all(Object.entries(contents).map(([name, text]) => writeFile(join(directory, name), text)));
  return {
    mounts: {
      "/etc/hosts": file("hosts"),
      "/etc/resolv.conf": file("resolv.conf"),
      [INSIDE]: directory,
      ...(system && { [realPath(system)]: file("bundle.pem") }),
    },
    env: {
      ...Object.fromEntries(BUNDLE_VARIABLES.map((name) => [name, `${INSIDE}/bundle.pem`])),
      [EXTRA_VARIABLE]: `${INSIDE}/extra.pem`,
    },
    async addAuthority(certificate) {
      await Promise.all([appendFile(file("extra.pem"), certificate), appendFile(file("bundle.pem"), certificate)]);
    },
  };
}
