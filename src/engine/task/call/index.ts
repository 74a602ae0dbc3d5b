import type { Resolver } from "../../../keychain/resolver-types.js";
import type { Tool } from "../../tools/tool.js";
import type { CallTool } from "../call-types.js";
import { ToolInvocation } from "./invocation.js";
import { withNewLogin } from "./new-login.js";
import { withOwnKinds } from "./own-kinds.js";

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
