import { BlockList, isIP } from "node:net";
import { KeywardError } from "../errors.js";
import { isLoopback } from "../loopback.js";

const PROXY_PROTOCOLS = ["http:", "https:", "socks5:"];

/** The proxy that the variables name for `url`, by the rules of Go's `httpproxy`, which `vault` and `kubectl` use. */
export function proxyFor(url: URL, env: Readonly<NodeJS.ProcessEnv>): URL | undefined {
  const isSet = (name: string): boolean => Boolean(env[name]?.trim());
  const variable = (url.protocol === "http:" ? ["HTTP_PROXY", "http_proxy"] : ["HTTPS_PROXY", "https_proxy"]).find(
    isSet,
  );
  if (variable === undefined || isLoopback(url.hostname)) return undefined;
  const host = url.hostname.replace(/^\[|\]$/g, "");
  const port = url.port || (url.protocol === "http:" ? "80" : "443");
  const exemptions = (env.NO_PROXY || env.no_proxy || "").toLowerCase().split(/[\s,]+/);
  if (exemptions.some((entry) => exempts(entry, host, port))) return undefined;
  return parseProxy(env[variable] ?? "", variable);
}

/** An address with no scheme is an HTTP proxy's. Errors name `source` only, since the address may hold a password. */
export function parseProxy(address: string, source: string): URL {
  // keyward always lets a SOCKS proxy resolve the name, which is what `socks5h` asks for.
  const text = address.trim().replace(/^socks5h:/i, "socks5:");
  const url = URL.parse(text.includes("://") ? text : `http://${text}`);
  if (url?.hostname && PROXY_PROTOCOLS.includes(url.protocol)) return url;
  const hint = "Write it as host:port, or as an http, https or socks5 URL.";
  throw new KeywardError("invalid_config", `${source} is not the address of a proxy.`, hint);
}

function exempts(entry: string, host: string, port: string): boolean {
  if (entry === "*") return true;
  const [network = "", bits] = entry.split("/");
  if (isIP(network)) return inNetwork(host, network, bits);
  const [, name = "", onlyPort = port] = /^\[?(.*?)\]?(?::(\d+))?$/.exec(entry) ?? [];
  if (name === "" || onlyPort !== port) return false;
  if (isIP(name) || isIP(host)) return inNetwork(host, name, undefined);
  // `example.com` covers itself and its subdomains; `.example.com` and `*.example.com` cover only the subdomains.
  return host === name || host.endsWith(`.${name.replace(/^\*?\./, "")}`);
}

function inNetwork(host: string, network: string, bits: string | undefined): boolean {
  const family = isIP(network);
  const length = family === 4 ? 32 : 128;
  if (family === 0 || isIP(host) !== family || !/^\d+$/.test(bits ?? "0") || Number(bits) > length) return false;
  const type = family === 4 ? "ipv4" : "ipv6";
  const list = new BlockList();
  list.addSubnet(network, Number(bits ?? length), type);
  return list.check(host, type);
}
