import { createHash } from "node:crypto";
import type { Ref } from "../machine/protocol.js";
import type { ToolCall } from "../tools/tool.js";
import type { StoredValue, ValueStore } from "./values.js";

/** Above this, a result has a `_ref`, and events show that in its place. */
const LARGE_BYTES = 100 * 1024;

/** The references that playbooks can hold. An execution's own records have others. */
const RESULT_REF = /^[se]\d/;

export function isLarge({ size }: StoredValue): boolean {
  return size > LARGE_BYTES;
}

export function pointerTo(executionId: string, ref: Ref): { _ref: string; _store: string; _uri: string } {
  const uri = prefixOf(executionId) + ref;
  return { _ref: uri, _store: "keyward", _uri: uri };
}

export function isPlaybookData(ref: Ref): boolean {
  return RESULT_REF.test(ref) || ref.startsWith("named ");
}

/**
 * The result store as a tool sees it. `newRef` gives the same references when a call is repeated.
 * A retry has the values of the `earlier` executions, so their pointers hold for it too.
 */
export function resultsFor(
  executionId: string,
  values: ValueStore,
  newRef: () => Ref,
  earlier: readonly string[] = [],
): ToolCall["results"] {
  const prefix = prefixOf(executionId);
  return {
    async get(uri) {
      const start = [prefix, ...earlier.map(prefixOf)].find((each) => uri.startsWith(each));
      const ref = uri.slice(start?.length);
      if (start !== undefined && RESULT_REF.test(ref)) return (await values.find(ref))?.intact;
      const named = refNamed(uri);
      values.uncache(named);
      return (await values.find(named))?.intact;
    },
    put(value, name) {
      const ref = values.put(name === undefined ? newRef() : refNamed(name), value, null);
      return Promise.resolve(name ?? prefix + ref);
    },
  };
}

/** A name is a playbook's data, while a reference rests in the clear and must fit the store's index. */
function refNamed(name: string): Ref {
  return `named ${createHash("sha256").update(name).digest("base64url")}`;
}

function prefixOf(executionId: string): string {
  return `keyward://executions/${executionId}/results/`;
}
