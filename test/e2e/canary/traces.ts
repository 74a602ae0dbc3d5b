import { createDecipheriv } from "node:crypto";
import { readFileSync, readdirSync } from "node:fs";
import { join, relative } from "node:path";
import Sqlite from "better-sqlite3";
import { onTestFinished } from "vitest";
import type { Trace } from "./canaries.js";

/** Files and processes come and go while they are read. */
function ifStillThere<T>(read: () => T[]): T[] {
  try {
    return read();
  } catch (error: any) {
    if (["ENOENT", "ESRCH"].includes(error.code)) return [];
    throw error;
  }
}

/** The name and content of every file under a directory. */
export function filesIn(root: string, directory = root): Trace[] {
  return ifStillThere(() => readdirSync(directory, { withFileTypes: true })).flatMap((entry) => {
    const path = join(directory, entry.name);
    if (entry.isDirectory()) return filesIn(root, path);
    const place = `file ${relative(root, path)}`;
    return ifStillThere(() => [{ place, text: path + (entry.isFile() ? readFileSync(path, "latin1") : "") }]);
  });
}

function commandLinesBelow(pid: number | string): string[] {
  const read = (name: string) => ifStillThere(() => [readFileSync(`/proc/${pid}/${name}`, "latin1")]);
  const threads = ifStillThere(() => readdirSync(`/proc/${pid}/task`));
  const children = threads.flatMap((thread) => read(`task/${thread}/children`).join().match(/\d+/g) ?? []);
  return [...read("cmdline"), ...children.flatMap(commandLinesBelow)];
}

/** Samples the arguments of a process and its descendants until the test ends. */
export function watchArguments(pid: number) {
  const seen = new Set<string>();
  const sample = () => commandLinesBelow(pid).forEach((line) => seen.add(line));
  const timer = setInterval(sample, 100);
  onTestFinished(() => clearInterval(timer));
  return (): Trace[] => {
    sample();
    clearInterval(timer);
    return [...seen].map((text) => ({ place: "arguments", text }));
  };
}

/** GCM is counter mode from 2 on. Leaving its tag unchecked opens any row without knowing what it is bound to. */
function decrypt(key: Buffer, sealed: Buffer) {
  const counter = Buffer.concat([sealed.subarray(0, 12), Buffer.from([0, 0, 0, 2])]);
  return createDecipheriv("aes-256-ctr", key, counter).update(sealed.subarray(12, -16));
}

export type Tables = Record<string, Record<string, any>[]>;

export function sqliteTables(file: string): Tables {
  const database = new Sqlite(file, { readonly: true });
  const rowsOf = (table: string) => database.prepare(`SELECT * FROM ${table}`).all() as Record<string, any>[];
  const names = rowsOf("sqlite_schema").filter(({ type }) => type === "table");
  const tables = Object.fromEntries(names.map(({ name }) => [name, rowsOf(name)]));
  database.close();
  return tables;
}

/**
 * Every row of every table, decrypted. What may hold a secret is given apart, by execution: `results`, the intact
 * side and the labels of a value that has a masked one, and `remembered`, the secrets that later steps are masked against.
 */
export function storeContent(tables: Tables, masterKey: Buffer) {
  const keys = new Map(tables.data_keys!.map(({ owner, wrapped }) => [owner, decrypt(masterKey, wrapped)]));
  const content = { traces: [] as Trace[], results: [] as Trace[], remembered: [] as Trace[] };

  function open(table: string, row: Record<string, any>, sealed: Buffer) {
    const key = keys.get(table === "catalog" ? `playbook:${row.id}` : `execution:${row.execution_id}`);
    if (!key) throw new Error(`The canary test cannot decrypt a row of ${table}.`);
    if (table === "execution_file_chunks") return decrypt(key, sealed).toString("latin1");
    // Parsing proves that the key was the right one. The test's playbooks are JSON too.
    return JSON.parse(decrypt(key, sealed).toString());
  }

  for (const [table, rows] of Object.entries(tables)) {
    const holdsKeys = ["data_keys", "audit_identity"].includes(table);
    for (const row of rows) {
      for (const cell of Object.values(row)) {
        const value = Buffer.isBuffer(cell) && !holdsKeys ? open(table, row, cell) : String(cell);
        const trace = (part: unknown, place = `table ${table}`) => ({ place, text: JSON.stringify(part) });
        if (table === "execution_secrets" && cell === row.body) content.remembered.push(trace(value, row.execution_id));
        else if (table === "execution_values" && value.shown !== undefined) {
          content.results.push(trace([value.intact, value.labels], row.execution_id));
          content.traces.push(trace({ ...value, intact: undefined, labels: undefined }));
        } else content.traces.push(trace(value));
      }
    }
  }
  return content;
}
