import type { Tool } from "../../tools/tool.js";

/** Resolves an entry now, so that a run fails early if it cannot, and never returns the value. */
const secrets: Tool = {
  kind: "secrets",
  authPaths: [["name"]],
  run: ({ credentials }) =>
    Promise.resolve({ status: "success", data: { name: credentials.get("name")?.name ?? null, status: "resolved" } }),
};

/** Only renders: the driver starts the child from this. */
const playbook: Tool = {
  kind: "playbook",
  run: ({ fields, input }) => Promise.resolve({ status: "success", data: { ...fields, input } }),
};

export function withOwnKinds(kinds: ReadonlyMap<string, Tool>): ReadonlyMap<string, Tool> {
  return new Map(kinds).set(secrets.kind, secrets).set(playbook.kind, playbook);
}
