import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { brotliCompressSync, deflateRawSync, deflateSync, gzipSync } from "node:zlib";
import { chromium } from "playwright-core";
import { expect, onTestFinished, test } from "vitest";
import type { JsonObject } from "../../../src/core/json.js";
import { type Received, startHttp } from "../../support/http.js";
import { scratch } from "../../support/scratch.js";
import { findProgram } from "../../support/service.js";
import { startTools } from "./harness.js";

const curl = (...args: string[]) => promisify(execFile)(findProgram("curl"), ["-qsSg", "--noproxy", "*", ...args]);
const BYTES = Buffer.from(Array.from({ length: 256 }, (_, byte) => byte));
const asJson = (bytes: Buffer) => ({ base64: bytes.toString("base64"), size: bytes.length });

/** What a server can tell about a request, with the multipart boundary made constant. */
function essence({ method, url, bytes, headers }: Received) {
  const boundary = /boundary=(.*)/.exec(headers["content-type"] ?? "")?.[1] ?? "no boundary";
  const [type, body] = [headers["content-type"], bytes.toString("latin1")].map((text) =>
    text?.replaceAll(boundary, "B"),
  );
  return { method, url, type, body, accept: headers.accept, authorization: headers.authorization, x: headers.x };
}

test("a server receives from `http` what it receives from curl", async () => {
  await using api = await startHttp(({ url }, response) => {
    const [, status, to = "/end"] = /^\/(30\d)(\/.+)?$/.exec(url) ?? [];
    const location = Buffer.from(decodeURIComponent(to)).toString("latin1");
    return status ? response.writeHead(Number(status), { location }).end() : {};
  });
  const file = join(scratch(), "all.bin");
  writeFileSync(file, BYTES);
  const post = { method: "POST" };
  const json = ["-H", "Content-Type: application/json", "--data-binary"];
  const cases: [path: string, fields: JsonObject, args: string[]][] = [
    ["/a/../b%2Fc?x=%7e&y=a+b#part", {}, []],
    ["/", { headers: { X: "é €" } }, ["-H", "X: é €"]],
    ["/", { ...post, body: '{"price": 1.10}\n' }, [...json, '{"price": 1.10}\n']],
    ["/", { ...post, json: '{"id": 12345678901234567890123}' }, [...json, '{"id": 12345678901234567890123}']],
    ["/", { ...post, form: { a: "é&=+" } }, ["--data-urlencode", "a=é&=+"]],
    [
      "/",
      { method: "PUT", body: asJson(BYTES) },
      ["-XPUT", "-HContent-Type: application/octet-stream", "--data-binary", `@${file}`],
    ],
    [
      "/",
      {
        ...post,
        form: { note: "é\n" },
        files: { doc: { content: asJson(BYTES), filename: "é.bin", content_type: "image/png" } },
      },
      ["--form-string", "note=é\n", "-F", `doc=@${file};filename=é.bin;type=image/png`],
    ],
    ...[301, 302, 303, 307, 308].map((status): (typeof cases)[number] => [
      `/${status}`,
      { ...post, json: [1] },
      ["-L", ...json, "[1]"],
    ]),
    ["/302/caf%C3%A9", {}, ["-L"]],
  ];
  const { run } = startTools();
  for (const [path, fields, args] of cases) {
    for (const base of path === "/" ? [api.url.replace("//", "//:p%40ss@")] : [api.url]) {
      await curl(...args, base + path);
      const expected = essence(api.requests.at(-1)!);
      expect((await run("http", { url: base + path, ...fields })).status).toBe("success");
      // curl keeps a `Content-Type` that it was given after it has dropped the body, and escapes in lower case.
      if (expected.method === "GET") expected.type = undefined;
      expected.url = expected.url.replace("%c3%a9", "%C3%A9");
      expect(essence(api.requests.at(-1)!), `${path} ${args.join(" ")}`).toEqual(expected);
    }
  }
});

test("`http` reads a reply as the text that Chromium reads", async () => {
  const text = Buffer.from("“price” 5 €");
  const utf16 = Buffer.from("\uFEFF5 € 𝄞", "utf16le");
  const high = BYTES.subarray(0x80);
  const replies: [body: Buffer, charset?: string, encoding?: string][] = [
    ...["windows-1252", "ISO-8859-1", '"latin1"', "us-ascii", "ISO-8859-15", "koi8-r", "windows-1251"].map(
      (charset): [Buffer, string] => [high, charset],
    ),
    [Buffer.from("93fa967b8cea", "hex"), "Shift_JIS"],
    [Buffer.from("d6d0cec4", "hex"), "gb2312"],
    [Buffer.from("c7d1b1db", "hex"), "euc-kr"],
    [utf16],
    [Buffer.from(utf16).swap16(), "utf-16"],
    [Buffer.concat([Buffer.from("\uFEFF"), text]), "windows-1252"],
    [text, "no-such-charset"],
    [gzipSync(text), "utf-8", "x-gzip"],
    [deflateSync(text), "utf-8", "deflate"],
    [deflateRawSync(text), "utf-8", "deflate"],
    [brotliCompressSync(gzipSync(text)), "utf-8", "gzip, br"],
    [text, "utf-8", "identity"],
  ];
  await using api = await startHttp(({ url }, response) => {
    const [body, charset, encoding] = replies[Number(url.slice(1) || NaN)] ?? [""];
    const type = `text/plain${charset ? `; charset=${charset}` : ""}`;
    return response
      .writeHead(200, { "content-type": type, ...(encoding && { "content-encoding": encoding }) })
      .end(body);
  });
  const args = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
  const browser = await chromium.launch({ executablePath: findProgram("chromium"), args });
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  await page.goto(api.url);
  const { run } = startTools();
  for (const [index, [, ...declared]] of replies.entries()) {
    // Unlike `fetch`, XMLHttpRequest decodes by the declared charset.
    const read = `{ const x = new XMLHttpRequest(); x.open("GET", "/${index}", false); x.send(); x.responseText }`;
    expect((await run("http", { url: `${api.url}/${index}` })).data?.data, declared.join()).toBe(
      await page.evaluate(read),
    );
  }
});
