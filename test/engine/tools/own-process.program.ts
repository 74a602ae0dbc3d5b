// Stands for keyward where a test needs it as a process of its own. It runs steps and prints their outcomes.
import * as z from "zod";
import { createToolbox } from "../../../src/engine/tools/index.js";
import { toolSettings } from "../../../src/engine/tools/settings.js";

const { settings, host, steps, ...options } = JSON.parse(process.env.SCENARIO!);
const toolbox = createToolbox({
  ...options,
  settings: z.object(toolSettings({ path: z.string() })).parse(settings),
  env: process.env,
});
const workspaces = new Map();
const outcomes = [];

for (const { kind, fields, executionId = "1", keepsRunning } of steps) {
  if (!workspaces.has(executionId)) workspaces.set(executionId, toolbox.workspace(executionId, host));
  const outcome = await new Promise((resolve) => {
    const call: any = {
      ...{
        fields,
        executionId,
        step: "step",
        key: "key",
        idempotencyKey: "key",
        input: { keyward: process.pid },
        credentials: new Map(),
      },
      workspace: workspaces.get(executionId),
      signal: new AbortController().signal,
      // A step that keeps running has started once it prints.
      output: () => keepsRunning && resolve({}),
    };
    toolbox.kinds
      .get(kind)!
      .run(call)
      .then(resolve, (error) => resolve({ error: error.failure ?? error }));
  });
  outcomes.push(outcome);
}
await Promise.all([...workspaces.values()].map((workspace) => workspace.close({ finished: true })));
console.log(JSON.stringify(outcomes));
