import type { Body } from "../../playbook/model.js";
import { type Definition, firstState } from "../../task/definition.js";
import { usesFiles } from "../../task/files/work-directory.js";
import { type WorkflowInput, taskKey } from "./protocol.js";
import type { TemporalSettings } from "./settings.js";

export function firstPosition(
  definition: Definition,
  home: string,
  settings: TemporalSettings & { readonly lease: number },
): WorkflowInput {
  const { id, parentId, depth, playbook } = definition;
  const tasksWithFiles = playbook.steps.flatMap(({ loop, body }, step) => {
    const claims = loop?.mode === "cursor" && usesFiles(loop.claim) ? [[]] : [];
    return [...claims, ...pathsWithFiles(body)].map((path) => taskKey(step, path));
  });
  return {
    settings: {
      executionId: id,
      parentId: depth > 0 ? parentId : undefined,
      home,
      queuePrefix: settings.task_queue,
      lease: Math.round(settings.lease),
      placementTimeout: Math.round(settings.placement_timeout),
      historyEvents: settings.history_events,
      tasksWithFiles,
      isRetry: definition.retry !== undefined,
    },
    state: firstState(definition),
    routes: { pins: {}, places: {} },
  };
}

function pathsWithFiles({ tasks }: Body): number[][] {
  return tasks.flatMap((task, index) => {
    if (task.nested) return pathsWithFiles(task.nested.body).map((path) => [index, ...path]);
    return usesFiles(task) ? [[index]] : [];
  });
}
