import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { Masker, maskable } from "../../../src/core/mask/masker.js";
import { Secret } from "../../../src/core/secret.js";

const maskerOf = (...values: (string | Buffer)[]) => new Masker(values.map((value) => new Secret(value)));

function streamed(masker: Masker, chunks: (string | Uint8Array)[]) {
  const stream = masker.stream();
  return Buffer.concat([...chunks.map((chunk) => stream.write(Buffer.from(chunk))), stream.end()]);
}

const PEM = `-----BEGIN PRIVATE KEY-----
MIGHAgEAMBMGByqGSM49AgEGCCqGSM49AwEHBG0wawIBAQQgmadeUpForThisTest
c2Vjb25kIGxpbmUgb2YgYSBrZXkgdGhhdCBvcGVucyBub3RoaW5nIGF0IGFsbA==
-----END PRIVATE KEY-----
`;

describe("spellings", () => {
  test.each(["p@ss/w!rd 7", "p%40ss%2Fw!rd%207", "p%40ss%2Fw%21rd+7", "p%40ss%2fw%21rd%207", "p@ss\\/w!rd 7"])(
    "masks %s",
    (form) => {
      expect(maskerOf("p@ss/w!rd 7").maskText(`got ${form}.`)).toBe("got [secret].");
    },
  );

  test("masks what Python's encoders print", () => {
    const secret = `é"<it's>\\ ~*/😀\tend?`;
    const program = `
import base64, html, json, shlex, sys, urllib.parse as url
s = sys.stdin.buffer.read().decode(); b = s.encode()
forms = [json.dumps(s)[1:-1], json.dumps(json.dumps(s))[3:-3], repr(s)[1:-1], url.quote(s), url.quote(s, safe=""),
  url.quote_plus(s), b.hex(), b.hex().upper(), base64.b64encode(b).decode(), base64.urlsafe_b64encode(b).decode(),
  repr(b)[2:-1], repr(json.dumps(s))[2:-2], html.escape(s), html.escape(s, quote=False), shlex.quote(s)[1:-1]]
sys.stdout.buffer.write("\\n".join(forms).encode())`;
    const printed = execFileSync("python3", ["-c", program], { input: secret }).toString();
    expect(maskerOf(secret).maskText(printed).split("\n")).toEqual(Array(15).fill("[secret]"));
  });

  test("masks what a shell prints of a variable", () => {
    const secret = "a'b\"c$d`e\\f g&h";
    const script = 'export -p | grep " S="; set | grep ^S=; printf "%q\\n" "$S"; exec 2>&1; set -x; : "$S"';
    const printed = execFileSync("bash", ["--norc", "-c", script], { env: { S: secret, PATH: process.env.PATH } });
    expect(maskerOf(secret).maskText(`${printed}`)).toBe(
      `declare -x S="[secret]"\nS='[secret]'\n[secret]\n+ : '[secret]'\n`,
    );
  });

  test.each([
    "a&#39;b&quot;c&lt;d\\e f",
    "a&#39;b&#34;c&lt;d\\e f",
    "a''b\"c<d\\\\e f",
    'a\'b""c<d\\\\e f',
    "a'b%22c%3Cd/e%20f",
    "a%27b%22c%3Cd\\e%20f",
    btoa("a'b\\\"c<d\\\\e f"),
  ])("masks %s, as a page, PostgreSQL, a URL or encoded JSON has it", (form) => {
    expect(maskerOf("a'b\"c<d\\e f").maskText(form)).toBe("[secret]");
  });

  test("masks Go's JSON, form bodies and SQL literals", () => {
    const masker = maskerOf("a<b>&'c ~*");
    expect(masker.maskText("a\\u003cb\\u003e\\u0026'c ~*")).toBe("[secret]");
    expect(masker.maskText(new URLSearchParams({ key: "a<b>&'c ~*" }).toString())).toBe("key=[secret]");
    expect(masker.maskText("'a<b>&''c ~*'")).toBe("'[secret]'");
  });

  test("masks base64 at every alignment, leaving at most the digits shared with its neighbours", () => {
    const bytes = (minLength: number, maxLength: number) =>
      fc.uint8Array({ minLength, maxLength }).map((array) => Buffer.from(array));
    const encodings = fc.constantFrom("base64" as const, "base64url" as const);
    const property = fc.property(
      bytes(0, 5),
      bytes(12, 40),
      bytes(0, 5),
      encodings,
      (before, secret, after, encoding) => {
        const masked = maskerOf(secret).maskText(Buffer.concat([before, secret, after]).toString(encoding));
        const [left = "", right] = masked.split("[secret]");
        expect(left.length).toBeLessThanOrEqual(Math.ceil((before.length * 8) / 6));
        expect(right?.replaceAll("=", "").length).toBeLessThanOrEqual(Math.ceil((after.length * 8) / 6) + 1);
      },
    );
    fc.assert(property, { seed: 1, numRuns: 300 });
  });

  test("masks base64 that a command wrapped", () => {
    const secret = "0123456789abcdefghij".repeat(6);
    const wrapped = Buffer.from(`${secret}\n`).toString("base64").replace(/.{76}/g, "$&\n");
    expect(maskerOf(secret).maskText(wrapped)).toBe("[secret]Cg==");
  });

  test("masks a value with and without its final newline", () => {
    const masker = maskerOf("tulip-42-zebra\n");
    expect(masker.maskText("tulip-42-zebra\nnext tulip-42-zebra.")).toBe("[secret]\nnext [secret].");
    expect(masker.maskText(btoa("tulip-42-zebra\n"))).toBe("[secret]");
  });

  test("masks a PEM block whole, escaped, and line by line", () => {
    const masker = maskerOf(PEM);
    expect(masker.maskText(PEM)).toBe("[secret]\n");
    expect(masker.maskText(JSON.stringify(PEM))).toBe('"[secret]\\n"');
    expect(masker.maskText(PEM.replaceAll("\n", "\r\n> "))).toBe(
      "-----BEGIN PRIVATE KEY-----\r\n> [secret]\r\n> [secret]\r\n> -----END PRIVATE KEY-----\r\n> ",
    );
  });

  test("masks the fields of a JSON secret, but not its punctuation, keys or connection facts", () => {
    const secret = { host: "db.example.com", port: 6432, password: "hunter-two", more: [{ pin: 90210417 }], on: true };
    const masker = maskerOf(JSON.stringify(secret, null, 2));
    expect(masker.maskText('{\n  "password": hunter-two },\n db.example.com:6432 90210417 true')).toBe(
      '{\n  "password": [secret] },\n db.example.com:6432 [secret] true',
    );
  });

  test("masks the password inside a connection string and the token inside a header", () => {
    const masker = maskerOf("postgres://app:p%40ss-word@db/orders", "Bearer abc123xyz", "host=db password=opensesame");
    expect(masker.maskText("p@ss-word abc123xyz opensesame db")).toBe("[secret] [secret] [secret] db");
  });

  test.each([
    ["https://ghp_tulip42@git.example/shop", "ghp_tulip42", "git.example shop"],
    ["https://ghp_tulip42:x-oauth-basic@git.example/shop", "ghp_tulip42", "git.example"],
    ["postgres://orders:tu/lip42@db:5432/shop?sslmode=require", "tu/lip42", "orders 5432 shop require"],
    ["redis://:tu@lip42@cache:6379/0", "tu@lip42", "cache 6379"],
    ["mongodb+srv://orders:tulip42@a.example,b.example/?authSource=admin", "tulip42", "orders admin"],
    ["jdbc:sqlserver://db;user=orders;password={tu;lip}}42};encrypt=true", "tu;lip}42", "orders true"],
    ["jdbc:oracle:thin:orders/tulip42@db:1521/shop", "tulip42", "orders 1521"],
    ["orders:tulip42@tcp(db:3306)/shop", "tulip42", "orders 3306"],
    ["Server=db;User Id=orders;Password=tulip and 42;Database=shop", "tulip and 42", "orders shop"],
    ["host=db password = 'tu\\'lip 42' dbname=shop", "tu'lip 42", "shop"],
    ["cache:6380,password=tulip42=,ssl=True", "tulip42=", "cache True"],
    ["Endpoint=sb://bus/;SharedAccessKeyName=root;SharedAccessKey=tulip+42=", "tulip+42=", "root"],
    ["https://api.example/v1?format=json&access_token=tulip%2F42", "tulip/42", "json"],
    ["https://hooks.example/services/T01/B02/tulip42tulip42tulip42xyz", "tulip42tulip42tulip42xyz", "services"],
    ["NODE_ENV=production\nexport API_TOKEN=tulip-zebra # main\nPORT=8080", "tulip-zebra", "production 8080 main"],
    ['DB_HOST=db1.example.com\r\nDB_PASS="tulip # zebra"\r\n', "tulip # zebra", "db1.example.com"],
    ["STRIPE_LIVE=sk_live_tulip42\nTOKEN_TYPE=Bearer", "sk_live_tulip42", "Bearer"],
    ["A=1\nDATABASE_URL=postgres://orders:tulip42@db/shop", "tulip42", "orders"],
    ["user: orders\npassword: tulip-zebra", "tulip-zebra", "orders"],
    ['{"url": "amqp://orders:tulip42@queue/"}', "tulip42", "orders queue"],
  ])("finds the credential inside %j, and nothing else", (secret, credential, rest) => {
    expect(maskerOf(secret).maskText(`<${credential}> ${rest}`)).toBe(`<[secret]> ${rest}`);
  });

  test("masks a large secret whole, in JSON and base64, and line by line", () => {
    const lines = Array.from({ length: 5000 }, (_, n) => `"line" ${n} of a large secret`);
    const secret = lines.join("\n");
    const masker = maskerOf(secret);
    const masked = [secret, JSON.stringify(secret), btoa(secret), lines[4321]!].map((text) => masker.maskText(text));
    for (const text of masked) expect(text).toMatch(/^"?\[secret\].{0,4}$/);
    const inChunks = (text: string) => streamed(masker, text.match(/[^]{1,4096}/g)!).toString();
    expect(inChunks(`<${secret}><${secret}>`)).toBe("<[secret]><[secret]>");
    expect(inChunks(lines.slice(0, -1).join("\n"))).toBe(Array(4999).fill("[secret]").join("\n"));
    expect(masker.found(`<${secret}>`)).toHaveLength(1);
  });

  test("masks binary bytes in a stream", () => {
    const secret = Buffer.from([0x00, 0xff, 0x80, 0x0a]);
    expect(streamed(maskerOf(secret), ["a", secret, "00ff800a"]).toString()).toBe("a[secret][secret]");
  });

  test("leaves no part of secrets that overlap or contain each other", () => {
    expect(maskerOf("abcdef", "defghi", "bcde").maskText("<abcdefghi> <bcde>")).toBe("<[secret]> <[secret]>");
  });
});

describe("values", () => {
  test("masks strings, keys and numbers, and shares what did not change", () => {
    const clean = { rows: [1, "two", null] };
    const masker = maskerOf("first-key", "second-key", "20250417");
    const value = { clean, "first-key": 1, "second-key": 2, pin: 20250417, id: 1202504170000000000001n };
    const masked = masker.maskJson(value) as any;
    expect(masked).toEqual({ clean, "[secret]": 1, "[secret] (2)": 2, pin: "[secret]", id: "1[secret]0000000000001" });
    expect(masked.clean).toBe(clean);
    expect(masker.maskJson(clean)).toBe(clean);
    expect(value.pin).toBe(20250417);
  });

  test("says which secrets occur, even one inside another", () => {
    const [outer, inner, encoded, absent] = ["big-inner-value", "inner", "encoded-one", "absent-one"].map(
      (text) => new Secret(text),
    );
    const masker = new Masker([outer!, inner!, encoded!, absent!]);
    const found = masker.found({ a: ["big-inner-value"], [btoa("user:encoded-one")]: 1 });
    expect(found.map((secret) => secret.revealText())).toEqual(["big-inner-value", "inner", "encoded-one"]);
    expect(found[0]).toBe(outer);
    expect(masker.found({ a: "nothing" })).toEqual([]);
  });
});

describe("credentials", () => {
  test("leaves out connection facts, public keys and booleans", () => {
    const value = {
      host: new Secret("db.example.com"),
      db_user: new Secret("orders"),
      label: new Secret("shown"),
      verify: Secret.fromJson(true),
      password: new Secret("hunter-two"),
    };
    const { secrets, tooShort } = maskable({ name: "db", value, publicKeys: ["label"] });
    expect(secrets.map((secret) => secret.revealText())).toEqual(["hunter-two"]);
    expect(tooShort).toEqual([]);
  });

  test("names values too short to mask, and leaves ordinary output intact", () => {
    const value = { empty: new Secret(""), password: new Secret("e") };
    expect(maskable({ name: "db", value, publicKeys: [] })).toEqual({
      secrets: [],
      tooShort: ["db.empty", "db.password"],
    });
    expect(maskable({ name: "pin", value: new Secret("123\n"), publicKeys: [] }).tooShort).toEqual(["pin"]);
    expect(maskerOf("", "e", "    ").maskText("ready    65")).toBe("ready    65");
  });
});

describe("streams", () => {
  test("holds back only what may be the start of a secret", () => {
    const stream = maskerOf("tulip-42-zebra").stream();
    const write = (text: string) => stream.write(Buffer.from(text)).toString();
    expect(write("\x1b[32m 50%\r")).toBe("\x1b[32m 50%\r");
    expect(write("a tulip-")).toBe("a ");
    expect(write("tree, a tu")).toBe("tulip-tree, a ");
    expect(write("lip-42-zebra")).toBe("[secret]");
    expect(write(" tulip")).toBe(" ");
    expect(stream.end().toString()).toBe("tulip");
  });

  test("masks a secret that is added while it is open", () => {
    const masker = new Masker([]);
    const stream = masker.stream();
    expect(stream.write(Buffer.from("minted-token ")).toString()).toBe("minted-token ");
    masker.add(new Secret("minted-token"));
    expect(stream.write(Buffer.from("minted-token ")).toString()).toBe("[secret] ");
  });

  test("agrees with a plain search, however the writes are split", () => {
    const letters = (minLength: number, maxLength: number) =>
      fc.string({ unit: fc.constantFrom("x", "é"), minLength, maxLength, size: "max" });
    const property = fc.property(
      fc.array(letters(4, 9), { minLength: 1, maxLength: 4 }),
      letters(0, 60),
      fc.array(fc.nat(120)),
      (secrets, text, cuts) => {
        let expected = "";
        let covered = 0;
        for (let at = 0; at < text.length; at++) {
          const longest = Math.max(0, ...secrets.map((secret) => (text.startsWith(secret, at) ? secret.length : 0)));
          if (at >= covered) expected += longest > 0 ? "[secret]" : text[at];
          covered = Math.max(covered, at + longest);
        }
        const bytes = Buffer.from(text);
        const chunks = [0, ...cuts.toSorted((a, b) => a - b)].map((cut, index, all) =>
          bytes.subarray(cut, all[index + 1]),
        );
        // Secrets that are added one by one, or to a child, are in separate matchers.
        const parent = maskerOf(secrets[0]!);
        const masker = new Masker([], parent);
        for (const secret of secrets.slice(1)) {
          masker.add(new Secret(secret));
          masker.maskText("x");
        }
        expect(maskerOf(...secrets).maskText(text)).toBe(expected);
        expect(masker.maskText(text)).toBe(expected);
        expect(streamed(masker, chunks).toString()).toBe(expected);
      },
    );
    fc.assert(property, { seed: 2, numRuns: 1500 });
  });

  test("keeps up with output that almost matches a repetitive secret everywhere", () => {
    const output = "z".repeat(2_000_000);
    const masker = maskerOf(`${"z".repeat(20_000)}!${"z".repeat(20_000)}`);
    expect(streamed(masker, [output, output]).length).toBe(4_000_000);
  });
});
