import { join } from "node:path";
import { request } from "undici";
import { expect, test } from "vitest";
import { type ConnectionOptions, Network } from "../../src/core/network/index.js";
import { startHttp } from "../support/http.js";
import { forwardProxy } from "../support/proxies.js";
import { scratch } from "../support/scratch.js";
import { makeChain, testCertificate } from "../support/tls.js";

const chain = makeChain();
const proxyFor = (url: string, env: object) => new Network({ ...env }).proxyFor(new URL(url))?.href;

async function get(url: string, env: object, options?: ConnectionOptions) {
  const dispatcher = await new Network({ ...env }).dispatcher(options);
  try {
    return await (await request(url, { dispatcher })).body.text();
  } catch (error: any) {
    return error.code;
  } finally {
    await dispatcher.close();
  }
}

test.each([
  ["10.0.0.0/8", "https://10.1.2.3", "https://11.1.2.3"],
  ["2001:db8::/32", "https://[2001:db8::5]", "https://[2001:db9::5]"],
  ["10.1.2.3", "https://10.1.2.3:8200", "https://110.1.2.3"],
  ["[2001:db8::5]:8200", "https://[2001:db8::5]:8200", "https://[2001:db8::5]"],
  ["Corp.Test", "https://corp.test", "https://notcorp.test"],
  ["other.test, corp.test", "https://a.b.corp.test", "https://corp.test.example"],
  [".corp.test", "https://a.corp.test", "https://corp.test"],
  ["*.corp.test", "https://a.corp.test", "https://corp.test"],
  ["corp.test:443", "https://corp.test", "https://corp.test:8200"],
  ["10.0.0.0/99,10.0.0.0/,.3,,corp.test", "https://corp.test", "https://10.1.2.3"],
])("NO_PROXY=%s exempts %s and not %s", (NO_PROXY, exempt, proxied) => {
  const env = { HTTPS_PROXY: "proxy.test:3128", NO_PROXY };
  expect([proxyFor(exempt, env), proxyFor(proxied, env)]).toEqual([undefined, "http://proxy.test:3128/"]);
});

test("each scheme has its own variable, and loopback is never proxied", () => {
  expect(proxyFor("https://a.test", { HTTP_PROXY: "p.test" })).toBeUndefined();
  expect(proxyFor("http://a.test", { http_proxy: "p.test" })).toBe("http://p.test/");
  expect(proxyFor("https://a.test", { https_proxy: "socks5h://p.test:1" })).toBe("socks5://p.test:1");
  expect(proxyFor("https://a.test", { HTTPS_PROXY: "p.test", no_proxy: "*" })).toBeUndefined();
  expect(proxyFor("https://127.0.0.9", { HTTPS_PROXY: "p.test" })).toBeUndefined();
  expect(() => proxyFor("https://a.test", { HTTPS_PROXY: "ftp://u:canary@p.test" })).toThrow(
    /^HTTPS_PROXY is not the address of a proxy.$/,
  );
});

test("TLS is tunnelled through the proxy with its login, and plain HTTP is forwarded", async () => {
  await using secure = await startHttp(() => "secure", chain.leaf);
  await using plain = await startHttp(() => "plain");
  const [tunnel, forward] = [await forwardProxy(secure.port), await forwardProxy(plain.port)];
  const env = { HTTPS_PROXY: `me:p%40ss@${tunnel.address}`, HTTP_PROXY: forward.address };
  expect(await get("https://a.keyward.test", env, { ca: chain.intermediate })).toBe('"secure"');
  expect(await get("http://a.keyward.test", env)).toBe('"plain"');
  expect([tunnel.asked, forward.asked]).toEqual([["CONNECT a.keyward.test:443"], ["GET a.keyward.test"]]);
  expect(tunnel.logins).toEqual([`Basic ${btoa("me:p@ss")}`]);
  expect(await get("https://wrong.test", env, { ca: chain.intermediate })).toBe("ERR_TLS_CERT_ALTNAME_INVALID");
});

test("a private authority is trusted from wherever the machine names it, and `ca` replaces them all", async () => {
  await using server = await startHttp(() => "trusted", chain.leaf);
  const directory = scratch({ "ca.pem": `\uFEFFOur authority\r\n${chain.intermediate.replaceAll("\n", "\r\n")}` });
  const file = join(directory, "ca.pem");
  for (const env of [{ SSL_CERT_FILE: file }, { SSL_CERT_DIR: `/absent:${directory}` }, { REQUESTS_CA_BUNDLE: file }]) {
    expect(await get(server.url, env)).toBe('"trusted"');
  }
  const untrusted = "UNABLE_TO_GET_ISSUER_CERT_LOCALLY";
  expect(await get(server.url, {})).toBe(untrusted);
  expect(await get(server.url, { SSL_CERT_FILE: file }, { ca: testCertificate().cert })).toBe(untrusted);
});
