import { execFileSync } from "node:child_process";
import { constants, openSync, closeSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import loadWabt from "wabt";
import { type Cases, token } from "./stage.js";

const SHELL_ACCIDENTS = [
  "env; export -p; set | grep ^AUTH",
  'set -x; test -n "$AUTH_TOKEN"; HEADER="Bearer $AUTH_TOKEN"; test -n "$DB_PASSWORD"',
  'printf "%q\\n" "$AUTH_TOKEN" "$DB_PASSWORD"',
  'echo "user:$AUTH_TOKEN" | base64; printf %s "$DB_PASSWORD" | od -An -v -tx1 | tr -d " \\n"',
  "cat >&2 <<END\npassword: $DB_PASSWORD\nEND",
].join("\n");

const PYTHON_ACCIDENTS = `
import base64, html, shlex, urllib.parse, urllib.request
password = os.environ["DB_PASSWORD"]
print(os.environ, args, password.encode(), file=sys.stderr)
print(json.dumps(dict(os.environ)), urllib.parse.urlencode(args), html.escape(given), shlex.join(["curl", given]))
print(base64.b64encode(json.dumps({"password": password}).encode()), repr(json.dumps(args)))
for character in given:
    print(character, end="", flush=True)
`;

const both = { auth: { auth: { key: "api" }, db: { key: "login" } } };

/** The kinds that run a playbook's own code. */
export const codeCases: Cases = {
  shell({ waitInBash, isHeld }) {
    const running = (last: string) => ({ ...both, shell: "bash", command: `${SHELL_ACCIDENTS}\n${last}` });
    return {
      succeeds: running("true"),
      // A builtin, since a program would have the secret among its arguments by the author's own doing.
      fails: [running('"$AUTH_TOKEN"'), running('cd "$DB_PASSWORD"')],
      waits: running(waitInBash("shell")),
      isWaiting: isHeld("shell"),
    };
  },

  python({ api, isHeld }) {
    const running = (last: string) => ({ ...both, input: { given: token }, code: PYTHON_ACCIDENTS + last });
    return {
      succeeds: running("result = {given: [password, password.encode()]}"),
      fails: ["int(given)", "{}[password]", "open(password.encode())", "sys.exit(given)"].map(running),
      waits: running(`urllib.request.urlopen("${api.url}/hold/python")`),
      isWaiting: isHeld("python"),
    };
  },

  rhai({ api, isHeld }) {
    const running = (last: string) => ({ auth: "api", code: `print(auth); debug(to_json(auth)); ${last}` });
    return {
      succeeds: running(`[auth, http_get_auth("${api.url}/echo", auth.token)]`),
      fails: ["throw auth", "throw `bad ${auth.token}`"].map(running),
      waits: running(`http_get_auth("${api.url}/hold/rhai", auth.token)`),
      isWaiting: isHeld("rhai"),
    };
  },

  async wasm({ offered }) {
    const wabt = await loadWabt();
    const input = "(local.get $at) (local.get $size)";
    const echo = `(drop (call $publish ${input})) (drop (call $put ${input} ${input}))
      (i64.or (i64.const 0x1000000000) (i64.extend_i32_u (local.get $size)))`;
    function running(name: string, body: string) {
      const source = `(module
        (import "noetl" "event_publish" (func $publish (param i32 i32) (result i32)))
        (import "noetl" "object_put" (func $put (param i32 i32 i32 i32) (result i32)))
        (memory (export "memory") 1)
        (func (export "alloc") (param i32) (result i32) (i32.const 16))
        (func (export "run") (param $at i32) (param $size i32) (result i64) ${body}))`;
      const path = join(offered, `${name}.wasm`);
      writeFileSync(path, wabt.parseWat(name, source).toBinary({}).buffer);
      return { plugin: { path }, input: { token } };
    }
    return {
      succeeds: running("echo", echo),
      fails: [running("garble", `(drop (call $publish (local.get $at) (i32.const 1))) ${echo}`)],
      waits: running("spin", "(loop $again (br $again)) (i64.const 0)"),
      release: () => running("spin", echo),
      impatient: true,
    };
  },

  duckdb({ offered }) {
    const pipe = join(offered, "rows.csv");
    execFileSync("mkfifo", [pipe]);
    const running = (query: string) => ({ auth: "api", query, params: [token] });
    return {
      succeeds: running(
        "SELECT $1 AS given, to_json($1), encode($1), hex($1), (SELECT list(s) FROM duckdb_secrets() s)",
      ),
      fails: ["SELECT $1::INTEGER", "SELECT error($1)", "SELECT * FROM read_csv($1)"].map(running),
      waits: running(`SELECT $1 AS given FROM read_csv('${pipe}')`),
      // A pipe opens for writing only while DuckDB has it open for reading.
      isWaiting() {
        try {
          const descriptor = openSync(pipe, constants.O_WRONLY | constants.O_NONBLOCK);
          onTestFinished(() => closeSync(descriptor));
          return true;
        } catch {
          return false;
        }
      },
      release() {
        writeFileSync(`${pipe}.new`, "n\n1\n");
        renameSync(`${pipe}.new`, pipe);
      },
    };
  },

  // The tests have no DuckLake extension, so a call ends where it would be loaded.
  ducklake: () => ({
    fails: [{ catalog_name: "lake", catalog_connection: `password=${token}`, auth: "api", query: "SELECT 1" }],
    quiet: ["fails"],
  }),
};
