import { BlockList, SocketAddress, isIP } from "node:net";

/** Addresses and CIDR ranges. `allow` outranks both `deny` and the built-in refusals. */
export interface AddressRules {
  readonly allow: readonly string[];
  readonly deny: readonly string[];
}

interface Range {
  readonly address: string;
  readonly bits: number;
}

/** Metadata services give the machine's cloud identity to any caller. */
const LINK_LOCAL_AND_METADATA = [
  "169.254.0.0/16",
  "fe80::/10",
  "fd00:ec2::/32", // AWS
  "fd20:ce::254", // Google
  "168.63.129.16", // Azure
  "100.100.100.200", // Alibaba
  "192.0.0.192", // Oracle
];

/** Dialling the unspecified address reaches this machine. */
const LOOPBACK_ALIASES = new Map([
  ["0.0.0.0", "127.0.0.1"],
  ["::ffff:0.0.0.0", "127.0.0.1"],
  ["::", "::1"],
]);

export function isAddressRange(text: string): boolean {
  return parseRange(text) !== undefined;
}

/** Returns a test of whether an IP address may be dialled. */
export function addressFilter({ allow, deny }: AddressRules): (address: string) => boolean {
  const allowed = listOf(parseRanges(allow));
  const refused = listOf(parseRanges([...LINK_LOCAL_AND_METADATA, ...deny]).flatMap(withTunnelledForms));
  return (written) => {
    const [bare = ""] = written.split("%");
    if (isIP(bare) === 0) return false;
    const canonical = new SocketAddress({ address: bare, family: familyOf(bare) }).address;
    const address = LOOPBACK_ALIASES.get(canonical) ?? canonical;
    return allowed.check(address, familyOf(address)) || !refused.check(address, familyOf(address));
  };
}

function parseRange(text: string): Range | undefined {
  const [, address = "", bits] = /^([^/%]+)(?:\/(\d{1,3}))?$/.exec(text) ?? [];
  const width = isIP(address) === 4 ? 32 : 128;
  return isIP(address) !== 0 && Number(bits ?? width) <= width ? { address, bits: Number(bits ?? width) } : undefined;
}

function parseRanges(texts: readonly string[]): Range[] {
  return texts.flatMap((text) => parseRange(text) ?? []);
}

/** NAT64, 6to4 and IPv4-compatible addresses carry an IPv4 one. `BlockList` knows the IPv4-mapped form itself. */
function withTunnelledForms(range: Range): Range[] {
  if (isIP(range.address) === 6) return [range];
  const hex = Buffer.from(range.address.split(".").map(Number)).toString("hex");
  const groups = `${hex.slice(0, 4)}:${hex.slice(4)}`;
  return [
    range,
    { address: `::${groups}`, bits: 96 + range.bits },
    { address: `64:ff9b::${groups}`, bits: 96 + range.bits },
    { address: `2002:${groups}::`, bits: 16 + range.bits },
  ];
}

function listOf(ranges: readonly Range[]): BlockList {
  const list = new BlockList();
  for (const { address, bits } of ranges) list.addSubnet(address, bits, familyOf(address));
  return list;
}

function familyOf(address: string): "ipv4" | "ipv6" {
  return isIP(address) === 4 ? "ipv4" : "ipv6";
}
