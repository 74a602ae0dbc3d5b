// Imports run down this list, never up.
const rooms = [
  "cli/",
  "index\\.ts$",
  "app/",
  "config/",
  "api/",
  "auth/",
  "engine/[^/]+\\.ts$",
  "engine/schedules/",
  "engine/drivers/",
  "engine/task/",
  "engine/tools/",
  "engine/sandbox/",
  "engine/machine/",
  "engine/playbook/",
  "keychain/",
  "egress/",
  "audit/",
  "residency/",
  "providers/",
  "store/",
  "template/",
  "client/",
  "core/",
].map((room) => `^src/${room}`);

const forbid = (name, from, to) => ({ name, severity: "error", from, to });

module.exports = {
  forbidden: [
    forbid("no-circles", {}, { circular: true }),
    forbid("resolvable", {}, { couldNotResolve: true }),
    ...rooms
      .slice(1)
      .map((room, index) => forbid("only-downwards", { path: room }, { path: rooms.slice(0, index + 1) })),
    forbid("tools-know-no-resolver", { path: "^src/engine/tools/" }, { path: "^src/keychain/" }),
    forbid(
      "machine-is-pure",
      { path: "^src/(engine/machine|template)/" },
      { dependencyTypes: ["core", "npm"], dependencyTypesNot: ["type-only"] },
    ),
  ],
  options: {
    doNotFollow: { path: "node_modules" },
    tsPreCompilationDeps: true,
    enhancedResolveOptions: { exportsFields: ["exports"], conditionNames: ["import", "node", "default", "types"] },
  },
};
