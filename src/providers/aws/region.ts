import { splitAt } from "../../core/text.js";
import { missingSetting } from "../failure.js";
import type { Routing, Target } from "../provider.js";
import { AWS_REGION, type AwsSettings } from "./settings.js";

/** By the start of a region's name: the partition's domain, and its domain for dual-stack endpoints. */
const PARTITIONS = [
  ["cn-", "amazonaws.com.cn", "api.amazonwebservices.com.cn"],
  ["eusc-", "amazonaws.eu", "api.amazonwebservices.eu"],
  ["us-iso-", "c2s.ic.gov", "api.aws.ic.gov"],
  ["us-isob-", "sc2s.sgov.gov", "api.aws.scloud"],
  ["eu-isoe-", "cloud.adc-e.uk", "api.cloud-aws.adc-e.uk"],
  ["us-isof-", "csp.hci.ic.gov", "api.aws.hci.ic.gov"],
] as const;

type AwsService = "secretsmanager" | "sts";

export interface AwsTarget extends Target {
  /** The region that requests are signed for. */
  readonly scope: string;
}

/** Takes `<region>:` off the front. Only a prefix in the form of an AWS region is one. */
export function splitRegion(name: string): [region: string | undefined, rest: string] {
  const [prefix, rest] = splitAt(name, ":");
  return rest !== undefined && AWS_REGION.test(prefix) ? [prefix.toLowerCase(), rest] : [undefined, name];
}

/**
 * The endpoint that the SDK's rules choose; a test compares the two for every partition. It is worked out here because
 * a reference is routed, judged and recorded before any SDK is loaded.
 */
export function serviceUrl(service: AwsService, region: string, { fips, dualstack }: AwsSettings): string {
  const partition = PARTITIONS.find(([prefix]) => region.startsWith(prefix));
  const [prefix, domain, dualStackDomain] = partition ?? ["", "amazonaws.com", "api.aws"];
  const usualHasIpv6 = service === "secretsmanager" && (prefix === "" || (prefix === "cn-" && !fips));
  const usualIsFips = service === "sts" && region.startsWith("us-gov-") && !dualstack;
  const host = fips && !usualIsFips ? `${service}-fips` : service;
  return `https://${host}.${region}.${dualstack && !usualHasIpv6 ? dualStackDomain : domain}`;
}

/** The home region picks the endpoint. One that AWS does not know, such as `eu`, needs a `region` setting. */
export function routeAws(
  service: AwsService,
  settings: AwsSettings,
  { region: home, strict, dedicated }: Routing,
): Pick<AwsTarget, "endpoint" | "scope" | "fault"> {
  const isAwsRegion = home !== undefined && AWS_REGION.test(home);
  // A strict secret is not read from whatever region the defaults happen to name.
  const mayUseSetting = !strict || dedicated || settings.endpoint !== undefined;
  const region = isAwsRegion ? home : mayUseSetting ? settings.region : undefined;
  if (region !== undefined)
    return { scope: region, endpoint: settings.endpoint ?? serviceUrl(service, region, settings) };
  // An emulator takes any region.
  if (settings.endpoint !== undefined) return { scope: "us-east-1", endpoint: settings.endpoint };
  const fault =
    home === undefined
      ? missingSetting("No AWS region is known.", "Set the entry's `region`, the provider's `region` or AWS_REGION.")
      : missingSetting(`${home} is not an AWS region.`, `Set \`regions.${home}.region\` in the provider's settings.`);
  return { scope: "", endpoint: "", fault };
}
