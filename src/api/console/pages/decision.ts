import { stringify } from "yaml";
import { geographyOf } from "../../../audit/geographies.js";
import { type HtmlContent, type Markup, html } from "../../../audit/html/markup.js";
import { code, empty, facts, region, section } from "../../../audit/html/parts.js";
import type { ReadRecord } from "../../../audit/record.js";
import { type Json, type JsonObject, isObject, stringifyJson } from "../../../core/json.js";
import type { Geography } from "../../../residency/geography.js";

/** What decided a read, quoted from the policy that was in force then and not from today's configuration. */
export function decision(record: ReadRecord, policy: Json | undefined): Markup {
  return section("What decided it", false, [
    html`<p class="notice ${record.outcome}">${reasonFor(record, geographyOf(policy))}</p>`,
    facts([
      ["Residency", record.residency],
      ["Home region", region(record.home_region)],
      ["Allowed in", record.residency !== "none" && record.allowed_regions.join(", ")],
      ["Policy", code(record.policy_digest)],
    ]),
    isObject(policy) ? quotations(record, policy) : empty("The store holds no policy under that digest."),
  ]);
}

function reasonFor(record: ReadRecord, geography: Geography): string {
  const { outcome, code: error, residency, allowed_regions: allowed, server_region, client_region } = record;
  if (error === "destination_forbidden") return "The secret may not go where the task would have sent it.";
  if (outcome === "forbidden") return "The client's grants, pinned values or role do not cover this request.";
  if (outcome === "failed") return "The read ended in an error, and nothing was released.";
  if (outcome === "denied" && record.home_region === null)
    return "The secret has no known home: its tenant is not listed, or the server has no region.";
  if (residency === "none") return "No residency policy binds this secret.";
  const abroad = Object.entries({ server: server_region, client: client_region })
    .filter(([, place]) => place === null || !allowed.some((one) => geography.regionsIn(one).has(place)))
    .map(([who, place]) => `the ${who} was in ${place ?? "an unknown region"}`);
  const bound = `The secret is ${residency === "strict" ? "bound" : "advised to keep"} to ${allowed.join(", ") || "an unknown region"}`;
  const { exception, author } = record.detail ?? {};
  if (abroad.length === 0 && outcome !== "allowed" && author) abroad.push("the playbook's author may not read it");
  if (abroad.length === 0) return `${bound}, where both server and client were.`;
  if (isObject(exception)) {
    const [id, owner, reason] = [exception.id, exception.owner, exception.reason].map((one) => stringifyJson(one));
    return `${bound}, but ${abroad.join(" and ")}. The exception ${String(id)} of ${String(owner)} allowed it: ${String(reason)}.`;
  }
  return `${bound}, but ${abroad.join(" and ")}.${outcome === "brokered" ? " Its home sealed it to the client." : ""}`;
}

function quotations({ name, client, rules: globs, outcome, detail }: ReadRecord, policy: JsonObject): HtmlContent {
  const rules = objectsIn(policy.rules).filter(({ match }) => globs.some((glob) => [match].flat().includes(glob)));
  const entries = objectsIn(policy.keychain).filter(
    (entry) => entry.name === name || globs.includes(`keychain:${entry.name as string}`),
  );
  const [grantee = ""] = (typeof detail?.starter === "string" ? detail.starter : client).split("/");
  const grants = objectsIn(policy.grants).filter((one) => outcome === "forbidden" && one.name === grantee);
  return [
    rules.map((rule) => quotation("Rule", rule)),
    entries.map(({ form, ...entry }) => quotation("Entry", entry)),
    grants.map((grant) => quotation("Client", grant)),
    rules.length + entries.length === 0 &&
      empty(
        "No rule matched, and the configuration has no such entry. A playbook or a stored credential may declare it.",
      ),
  ];
}

function quotation(caption: string, value: Json): Markup {
  return html`<figure>
    <figcaption>${caption}</figcaption>
    <pre>${stringify(value).trimEnd()}</pre>
  </figure>`;
}

function objectsIn(list: Json | undefined): JsonObject[] {
  return Array.isArray(list) ? list.filter(isObject) : [];
}
