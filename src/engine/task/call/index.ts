import type { Resolver } from "../../../keychain/resolver-types.js";
import type { Tool } from "../../tools/tool.js";
import type { CallTool } from "../call-types.js";
import { ToolInvocation } from "./invocation.js";
import { withNewLogin } from "./new-login.js";
import { ownKinds } from "./own-kinds.js";

export interface CallOptions {
  readonly resolver: Resolver;
  readonly kinds: ReadonlyMap<string, Tool>;
  /** The regions of the store and of every worker that may read a result. The default is this process's. */
  readonly storeRegions?: readonly string[];
}

export function createCallTool({ resolver, kinds, storeRegions }: CallOptions): CallTool {
  const tools = withOwnKinds(kinds);
  return (call) =>
    withNewLogin(call, () => new ToolInvocation(call, tools.get(call.task.kind), resolver, storeRegions).perform());
}

export function withOwnKinds(kinds: ReadonlyMap<string, Tool>): ReadonlyMap<string, Tool> {
  return new Map([...kinds, ...ownKinds.map((tool) => [tool.kind, tool] as const)]);
}
