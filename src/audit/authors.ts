import { isObject } from "../core/json.js";
import type { ReadDraft } from "./record.js";

export interface RecordedAuthor {
  readonly name: string;
  readonly region: string | null;
  readonly sealedOnly: boolean;
}

/** The authors of the playbook that a read was made for, and of the playbooks that called it. */
export function authorsIn({ detail = {} }: Pick<ReadDraft, "detail">): RecordedAuthor[] {
  const others = Array.isArray(detail.other_authors) ? detail.other_authors.filter(isObject) : [];
  const first = { name: detail.author, region: detail.author_region, sealed_only: detail.author_sealed_only };
  return [first, ...others].flatMap(({ name, region, sealed_only }) =>
    typeof name === "string"
      ? { name, region: typeof region === "string" ? region : null, sealedOnly: sealed_only === true }
      : [],
  );
}
