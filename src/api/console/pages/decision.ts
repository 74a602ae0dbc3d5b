import { stringify } from "yaml";
import { type Decider, groundsIn } from "../../../audit/grounds.js";
import { type HtmlContent, type Markup, html } from "../../../audit/html/markup.js";
import { code, empty, facts, region, section } from "../../../audit/html/parts.js";
import type { ReadRecord } from "../../../audit/record.js";
import { type Json, type JsonObject, isObject } from "../../../core/json.js";
import { prose } from "../frame.js";

const ENTRY_CAPTIONS = {
  configuration: "Configured entry",
  playbook: "The playbook's entry",
  peer: "The peer's entry",
  stored: "Stored credential",
};

/** Quotes the record's own reason, and what it names from the policy of that time. Nothing is judged again. */
export function decision(record: ReadRecord, policy: Json | undefined): Markup {
  const grounds = groundsIn(record);
  const document = isObject(policy) ? policy : {};
  const unexplained =
    record.outcome === "allowed"
      ? "Every check passed, and the value was released."
      : "No reason was kept: release 0.1.0 wrote this record.";
  return section("What decided it", false, [
    html`<p class="notice ${record.outcome}">${grounds ? prose(grounds.reason) : unexplained}</p>`,
    facts([
      ["Cause", code(grounds?.cause)],
      ["Residency", record.residency],
      ["Home region", region(record.home_region)],
      ["Allowed in", record.residency !== "none" && record.allowed_regions.join(", ")],
      ["Policy", code(record.policy_digest)],
    ]),
    !isObject(policy) && empty("The store holds no policy under that digest."),
    grounds?.decided_by?.map((decider) => quoteDecider(decider, document)) ?? quoteBindings(record, document),
  ]);
}

function quoteDecider(decider: Decider, policy: JsonObject): HtmlContent {
  switch (decider.kind) {
    case "rule":
      return quotation(
        `Rule ${decider.number}`,
        objectsIn(policy.rules)[decider.number - 1] ?? { match: decider.match },
      );
    case "tenant": {
      const { kind, ...row } = decider;
      return quotation("Row of the tenant file", row);
    }
    case "entry": {
      const { name, origin, declares } = decider;
      const { form, ...configured } = (origin === "configuration" && named(policy.keychain, name)) || {};
      return quotation(ENTRY_CAPTIONS[origin], { name, ...configured, ...declares });
    }
    case "client":
      // One configured client stands for every `<name>/<subject>`.
      return quotation("Client", named(policy.grants, decider.name.split("/")[0]) ?? { name: decider.name });
    case "broker": {
      const url = isObject(policy.brokers) ? policy.brokers[decider.region] : undefined;
      return quotation("Broker", { region: decider.region, url });
    }
  }
}

/** For a record that singles out no rule: all that it lists as binding the secret. */
function quoteBindings({ name, rules: labels, detail }: ReadRecord, policy: JsonObject): HtmlContent {
  const numbers = Array.isArray(detail?.rule_numbers) ? detail.rule_numbers : undefined;
  const rules = objectsIn(policy.rules).map(({ match }, index) => ({ globs: [match].flat(), number: index + 1 }));
  const matched = rules.filter(
    ({ globs, number }) => numbers?.includes(number) ?? labels.some((label) => globs.includes(label)),
  );
  const isAmbiguous =
    !numbers && labels.some((label) => matched.filter(({ globs }) => globs.includes(label)).length > 1);
  const parts = detail?.basis ? objectsIn(detail.basis) : [{ name, origin: "configuration" }];
  const entries = objectsIn(policy.keychain).filter(
    (entry) =>
      labels.includes(`keychain:${entry.name as string}`) ||
      parts.some((part) => part.origin === "configuration" && part.name === entry.name),
  );
  const deciders: Decider[] = [
    ...matched.map(({ number }) => ({ kind: "rule", number, match: "" }) as const),
    ...entries.map((entry) => ({ kind: "entry", name: entry.name as string, origin: "configuration" }) as const),
    ...parts.flatMap(({ name, origin, declared }) =>
      (origin === "playbook" || origin === "peer") && typeof name === "string" && isObject(declared)
        ? ({ kind: "entry", name, origin, declares: declared } as const)
        : [],
    ),
  ];
  if (deciders.length === 0) return empty("No rule or entry applied.");
  return [
    empty([
      "The rules and entries that applied to the secret follow.",
      isAmbiguous && " Several rules have one glob, and the record does not say which of them matched.",
    ]),
    deciders.map((decider) => quoteDecider(decider, policy)),
  ];
}

function quotation(caption: string, value: object): Markup {
  return html`<figure>
    <figcaption>${caption}</figcaption>
    <pre>${stringify(value).trimEnd()}</pre>
  </figure>`;
}

function named(list: Json | undefined, name: string | undefined): JsonObject | undefined {
  return objectsIn(list).find((item) => item.name === name);
}

function objectsIn(list: Json | undefined): JsonObject[] {
  return Array.isArray(list) ? list.filter(isObject) : [];
}
