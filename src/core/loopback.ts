const LOOPBACK = /^(?:localhost|(?:::ffff:)?127(?:\.\d{1,3}){3}|::1|\[::1\])$/i;

/** Whether a host or a peer's address can only be this machine. */
export function isLoopback(host: string): boolean {
  return LOOPBACK.test(host);
}

export function isLoopbackUrl(url: string): boolean {
  return isLoopback(URL.parse(url)?.hostname ?? "");
}

/** Plain HTTP to another machine, which anyone on the network path can read. */
export function isExposed(url: string): boolean {
  return /^http:/i.test(URL.parse(url)?.href ?? url) && !isLoopbackUrl(url);
}
