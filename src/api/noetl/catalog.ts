import { isUtf8 } from "node:buffer";
import { setImmediate as nextTurn } from "node:timers/promises";
import * as z from "zod";
import { hasRole } from "../../core/caller.js";
import { KeywardError } from "../../core/errors.js";
import { type JsonObject, isObject } from "../../core/json.js";
import { parseYaml } from "../../core/yaml.js";
import type { CatalogEntry, CatalogQuery } from "../../engine/drivers/engine-types.js";
import { type Route, route } from "../route.js";
import { id, jsonObject, time } from "../shapes.js";

/** The keys by which a request names a catalog entry. */
export const catalogChoice = z.object({
  path: z
    .string()
    .regex(/^\P{Cc}+$/u, "must be a playbook's path")
    .nullish(),
  version: z
    .union([z.int().min(1), z.string().regex(/^(?:latest|[1-9]\d{0,8})$/, "must be a number or `latest`")])
    .nullish()
    .describe("With `path`. Default: the latest."),
  catalog_id: id.nullish().describe("In place of `path`."),
});

const catalogEntry = z.object({
  catalog_id: z.string(),
  path: z.string(),
  team: z.string().optional(),
  kind: z.string(),
  version: z.int(),
  content: z.string().describe("The YAML as it was registered."),
  layout: z.unknown().describe("Its `workflow`."),
  payload: z.unknown().describe("Its `workload`."),
  meta: jsonObject.describe("Its labels."),
  created_at: time,
});

export const catalogRoutes: readonly Route[] = [
  route({
    method: "POST",
    path: "/api/catalog/register",
    summary: "Add a version of a playbook",
    roles: ["execute"],
    body: z.object({ content: z.string().min(1).describe("YAML, plain or in base64.") }),
    reply: catalogEntry
      .pick({ catalog_id: true, path: true, kind: true, version: true })
      .extend({ status: z.literal("success"), message: z.string() }),
    async handle({ caller, body }, { services }) {
      const replaceAny = hasRole(caller, "admin");
      const entry = await services.engine.catalog.register(decodeContent(body.content), caller.identity, {
        replaceAny,
      });
      const { path, version, kind, catalogId } = entry;
      const message = `Registered ${path} as version ${version}.`;
      return { status: "success", message, path, version, catalog_id: catalogId, kind };
    },
  }),
  route({
    method: "POST",
    path: "/api/catalog/list",
    summary: "List every version of every playbook, newest first",
    roles: ["execute"],
    body: z.object({ resource_type: z.string().nullish().describe("Only this kind, in any letter case.") }),
    reply: z.object({ entries: z.array(catalogEntry) }),
    async handle({ caller, body }, { services }) {
      const kind = body.resource_type?.toLowerCase();
      const entries: object[] = [];
      for (const entry of await services.engine.catalog.list(caller)) {
        if (!kind || entry.kind === kind) entries.push(describeEntry(entry));
        // Parsing a large catalog at one go would hold up every resolve.
        await nextTurn();
      }
      return { entries };
    },
  }),
  route({
    method: "POST",
    path: "/api/catalog/resource",
    summary: "Get one version of a playbook",
    roles: ["execute"],
    body: catalogChoice,
    reply: catalogEntry,
    handle: async ({ caller, body }, { services }) =>
      describeEntry(await services.engine.catalog.get(catalogQuery(body), caller)),
  }),
];

export function catalogQuery({ path, version, catalog_id: catalogId }: z.output<typeof catalogChoice>): CatalogQuery {
  if (catalogId) return { catalogId };
  if (!path) throw new KeywardError("invalid_request", "The request names no playbook.", "Add `path` or `catalog_id`.");
  return !version || version === "latest" ? { path } : { path, version: Number(version) };
}

/** A playbook always holds a colon, and base64 never does. */
function decodeContent(content: string): string {
  if (!/^[\w+/=\s-]+$/.test(content)) return content;
  const bytes = Buffer.from(content, "base64");
  if (isUtf8(bytes)) return bytes.toString();
  throw new KeywardError(
    "invalid_request",
    "`content` is neither a playbook nor UTF-8 text in base64.",
    "Send the file's text, saved as UTF-8.",
  );
}

function describeEntry(entry: CatalogEntry): z.input<typeof catalogEntry> {
  const { catalogId: catalog_id, team, path, kind, version, content, createdAt: created_at } = entry;
  const { workflow: layout = [], workload: payload = {}, metadata } = parseYaml(content, path).value as JsonObject;
  const meta = isObject(metadata) && isObject(metadata.labels) ? metadata.labels : {};
  return { catalog_id, team, path, kind, version, content, layout, payload, meta, created_at };
}
