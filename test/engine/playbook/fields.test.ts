import Ajv from "ajv";
import { expect, test } from "vitest";
import { playbookJsonSchema } from "../../../src/app/playbook-schema.js";
import { playbookHostFor } from "../../../src/cli/validate.js";
import { parseConfig } from "../../../src/config/index.js";
import { parseYaml } from "../../../src/core/yaml.js";
import { readPlaybook } from "../../../src/engine/playbook/index.js";
import { playbook } from "../support.js";

const host = playbookHostFor(parseConfig({}, { env: {} }));
const fitsSchema = new Ajv.default({ strict: false }).compile(playbookJsonSchema());
const withTool = (tool: string) => playbook(`workflow: [{ step: start, tool: ${tool} }]`);
const transfer = (rest: string, target = "") =>
  `{ kind: transfer, source: { type: postgres, query: q }, target: { type: postgres, table: t, ${target} }, ${rest} }`;

test.each([
  ["{ kind: http, url: u, parms: {} }", "error", "Did you mean `params`?"],
  ["[{ get: { kind: http, url: u, Headers: {} } }]", "error", "Did you mean `headers`?"],
  ["{ kind: noop, inptu: {} }", "error", "Did you mean `input`?"],
  ["{ kind: playbook, path: p, retrun_step: a }", "error", "Did you mean `return_step`?"],
  [transfer("mod: replace"), "error", "Did you mean `mode`?"],
  [transfer("", "maping: {}"), "error", "Did you mean `mapping`?"],
  [transfer("", "mode: replace"), "error", "Move it up, beside `target`."],
  ["{ kind: shell, command: ls, query: q }", "warning", "The fields here are: command"],
])("%s is faulted by validate and by the editor's schema", (tool, severity, hint) => {
  expect(readPlaybook(withTool(tool), "p", host).problems).toMatchObject([
    { severity, hint: expect.stringContaining(hint) },
  ]);
  expect(fitsSchema(parseYaml(withTool(tool), "p").value)).toBe(false);
});

test.each([
  "{ kind: http, url: u, params: { parms: 1 }, auth: a, set: {}, spec: { timeout: 1.0 } }",
  "[{ name: a, kind: python, code: c, args: {} }, { b: { kind: noop } }]",
  transfer("mode: replace", "mapping: { tabel: x }"),
])("%s passes both", (tool) => {
  expect(readPlaybook(withTool(tool), "p", host).problems).toEqual([]);
  expect(fitsSchema(JSON.parse(JSON.stringify(parseYaml(withTool(tool), "p").value)))).toBe(true);
});
