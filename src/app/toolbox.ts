import { join } from "node:path";
import type { Config } from "../config/index.js";
import type { GenerationAdapter } from "../engine/tools/generate/adapter.js";
import { generate } from "../engine/tools/generate/index.js";
import { generationFiles } from "../engine/tools/generate/settings.js";
import { type Toolbox, createToolbox } from "../engine/tools/index.js";
import { jobKinds } from "../engine/tools/jobs/index.js";
import { registered } from "../engine/tools/registered.js";
import type { Tool } from "../engine/tools/tool.js";

export interface ToolExtensions {
  /** Further tool kinds. One with the name of a built-in kind replaces it. */
  readonly tools?: readonly Tool[];
  /** How `generate` reaches a model, in place of the OpenAI-compatible chat API. */
  readonly generationAdapter?: GenerationAdapter;
}

/** Needs no store, so a playbook can be validated without creating one. */
export function toolboxFor(config: Config, { tools = [], generationAdapter }: ToolExtensions = {}): Toolbox {
  return createToolbox({
    settings: config.engine,
    env: config.env,
    hidden: [...config.ownFiles, ...generationFiles(config.generation)],
    expectsPlaceholders: [...config.keychain, ...config.rules].some(({ destinations }) => destinations),
    workRoot: workRootOf(config),
    extraTools: [generate(config.generation, generationAdapter), ...jobKinds(config.jobs), ...tools.map(registered)],
  });
}

export function workRootOf({ data }: Config): string {
  return join(data, "work");
}
