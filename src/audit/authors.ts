import { isObject } from "../core/json.js";
import type { ReadDraft } from "./record.js";

export interface RecordedAuthor {
  readonly name: string;
  readonly region: string | null;
}

/** The authors of the playbook that a read was made for, and of the playbooks that called it. */
export function authorsIn({ detail = {} }: Pick<ReadDraft, "detail">): RecordedAuthor[] {
  const others = Array.isArray(detail.other_authors) ? detail.other_authors.filter(isObject) : [];
  return [{ name: detail.author, region: detail.author_region }, ...others].flatMap(({ name, region }) =>
    typeof name === "string" ? { name, region: typeof region === "string" ? region : null } : [],
  );
}
