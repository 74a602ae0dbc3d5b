import { destinationOf } from "../core/destination.js";
import { isLoopback } from "../core/loopback.js";
import type { Environment } from "../core/settings.js";

/** Each names a service that can lend keyward's own identity to whoever connects, as a metadata service does. */
export const IDENTITY_VARIABLES = [
  ...["VAULT_AGENT_ADDR", "VAULT_PROXY_ADDR", "AWS_CONTAINER_CREDENTIALS_FULL_URI"],
  ...["AWS_EC2_METADATA_SERVICE_ENDPOINT", "GCE_METADATA_HOST", "IDENTITY_ENDPOINT", "MSI_ENDPOINT"],
];

/** The loopback ports of such services. */
export function identityPorts(env: Environment): number[] {
  return IDENTITY_VARIABLES.flatMap((variable) => {
    const address = env[variable]?.trim() ?? "";
    const url = URL.parse(address.includes("://") ? address : `http://${address}`);
    return url && isLoopback(url.hostname) ? [Number(destinationOf(url).port)] : [];
  });
}
