import fc from "fast-check";
import { expect, test } from "vitest";
import * as z from "zod";
import { noetlRoutes } from "../../src/api/noetl/index.js";
import { v1Routes } from "../../src/api/v1/index.js";
import { client, serve } from "../api/support.js";
import { PLANTED, cases } from "./support.js";

// The routes come from the server's own table, so a new one is covered from the start.

const TEXTS = [
  ...["db", "all", "eu-west-1", "in:eu", "30d", "2h", "2026-Q1", "1", "true", "denied", "sample", "AAAA"],
  ...["", " ", "*", "-1", "1e9", "9".repeat(30), "__proto__", "a\0b", "{{", "%", "..", "é😀"],
];
const text = fc.constantFrom(...TEXTS);
const odd = fc.constantFrom<unknown>(null, true, -1, 1.5, 1e308, "\ud800", [], [null], {}, { a: {} });

/** Mostly of the schema's shape, so that requests get past the first check. */
function valuesOf(schema: any): fc.Arbitrary<unknown> {
  const shaped = (): fc.Arbitrary<unknown> => {
    const choices = schema.anyOf ?? schema.oneOf;
    if (choices) return fc.oneof(...choices.map(valuesOf));
    if (schema.enum ?? schema.const) return fc.constantFrom(...(schema.enum ?? [schema.const]));
    if (schema.type === "array") return fc.array(valuesOf(schema.items ?? {}), { minLength: 1, maxLength: 2 });
    if (schema.type === "boolean") return fc.boolean();
    if (["integer", "number"].includes(schema.type)) return fc.constantFrom(0, 1, 7, 2 ** 31, 2 ** 53);
    if (schema.type !== "object") return text;
    if (!schema.properties) return fc.dictionary(text, text, { maxKeys: 2 });
    const keys = Object.entries(schema.properties).map(([key, part]) => {
      const value = valuesOf(part);
      return [
        key,
        schema.required?.includes(key) ? value : fc.oneof({ arbitrary: fc.constant(undefined), weight: 3 }, value),
      ];
    });
    return fc.record(Object.fromEntries(keys));
  };
  return fc.oneof({ arbitrary: shaped(), weight: 15 }, odd);
}

const inputsOf = (schema: z.ZodType | undefined) =>
  schema ? valuesOf(z.toJSONSchema(schema, { io: "input", unrepresentable: "any" })) : fc.constant(undefined);

function queryOf(values: unknown) {
  const given = Object.entries(values ?? {}).filter(([, value]) => value !== undefined);
  return String(new URLSearchParams(given.map(([key, value]): [string, string] => [key, String(value)])));
}

/** The caller has every role, and no grant. */
async function start() {
  const roles = ["admin", "resolve", "execute", "audit", "peer"];
  const api = await serve(
    { clients: [client("all", { roles, allow: [] })] },
    { stored: { db: { password: PLANTED } } },
  );
  const content = `{apiVersion: noetl.io/v2, kind: Playbook, metadata: {name: sample}, workflow: [{step: start, tool: {kind: noop}}]}`;
  const { execution_id: id } = await api.keyward.run({ playbook: { content } });
  async function holds(method: string, path: string, body?: unknown) {
    const request = { method, headers: { authorization: "Bearer all" }, body: JSON.stringify(body) };
    const reply = await fetch(api.url + path, request);
    const isStream = reply.ok && /^\/v1\/(watch|audit\/stream)/.test(path);
    const answer = isStream ? String(await reply.body!.cancel()) : await reply.text();
    expect([reply.status < 500, answer.includes(PLANTED)], answer).toEqual([true, false]);
  }
  return { holds, parameter: fc.oneof(fc.constant(id), text).map(encodeURIComponent) };
}

test("no parameter, query or body breaks a route, or brings back a secret that was not granted", async () => {
  const { holds, parameter } = await start();
  for (const { method, path, body, query } of [...v1Routes, ...noetlRoutes]) {
    const property = fc.asyncProperty(parameter, inputsOf(query), inputsOf(body), (one, asked, sent) =>
      holds(method, `${path.replace(/:\w+(\{.*?\})?/g, one)}?${queryOf(asked)}`, sent),
    );
    await fc
      .assert(property, cases(8))
      .catch((error) => expect.fail(`${method} ${path}: ${error.message} ${error.cause}`));
  }
}, 600_000);

test("nor does any query break a page or a download of the console", async () => {
  const { holds, parameter } = await start();
  const page = fc.constantFrom(
    ...["", "/records", "/records/ID/1", "/chain", "/executions", "/executions/ID", "/executions/ID/outputs/a"],
    ...["/schedules", "/sign-in", "/download/executions"],
  );
  const key = fc.constantFrom(
    ...["since", "until", "outcome", "entry", "region", "cursor", "status", "next", "verify"],
  );
  const property = fc.asyncProperty(page, parameter, fc.dictionary(key, text, { maxKeys: 2 }), (path, one, asked) =>
    holds("GET", `/console${path.replace("ID", one)}?${queryOf(asked)}`),
  );
  await fc.assert(property, cases(60));
}, 600_000);
