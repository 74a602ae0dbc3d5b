import type { Author, Caller } from "../../../core/caller.js";
import type { KeywardError } from "../../../core/errors.js";
import type { JsonObject } from "../../../core/json.js";
import { allowsDestination } from "../../../egress/destinations.js";
import type { Plan, Resolver } from "../../../keychain/resolver-types.js";
import { commonRegions } from "../../../residency/geography.js";
import type { Playbook, Step, Task } from "../../playbook/model.js";
import type { Tool } from "../../tools/tool.js";
import { renderWorkload } from "../begin.js";
import type { Fixtures } from "../call-types.js";
import { destinationForbidden } from "../call/check-destination.js";
import { failureOf } from "../call/failures.js";
import { withOwnKinds } from "../call/own-kinds.js";
import { requestFor } from "../call/requests.js";
import { regionsFor } from "../placement.js";
import { type Mention, mentionsOf } from "./mentions.js";
import { StaticScope, tasksOf } from "./static-scope.js";

/** Shows in a reference where a run would have its id. */
const EXECUTION_ID = "EXECUTION_ID";

export interface ExplainOptions {
  readonly playbook: Playbook;
  readonly payload: JsonObject;
  /** The variables that templates may read. */
  readonly env: JsonObject;
  readonly fixtures?: Fixtures;
  readonly caller: Caller;
  /** Who would register the playbook, if not the operator. */
  readonly authors?: readonly Author[];
  readonly resolver: Pick<Resolver, "plan">;
  readonly kinds: ReadonlyMap<string, Tool>;
  /** Whether the configuration leaves the sandbox and its network on, so that code can use placeholders. */
  readonly hasPrivateNetwork?: boolean;
  /** On a cluster, the resolver of a worker in another region. */
  readonly resolverIn?: (region: string) => Pick<Resolver, "plan">;
}

export interface Explanation {
  readonly playbook: string;
  readonly region: string | null;
  readonly steps: readonly ExplainedStep[];
}

export interface ExplainedStep {
  readonly step: string;
  /** On a cluster, the regions where its tasks may run. */
  readonly runs_in?: readonly string[];
  readonly entries: readonly ExplainedEntry[];
  readonly notes: readonly string[];
  readonly next: readonly string[];
}

export interface ExplainedEntry {
  /** For the outcome `unknown`, the template that will give the name. */
  readonly name: string;
  readonly task: string;
  readonly kind: string;
  readonly via: "auth" | "template";
  readonly outcome: Plan["outcome"] | "unknown";
  /** On a cluster, the regions that its task would go to. The outcome is that in the first of them. */
  readonly moves_to?: readonly string[];
  readonly provider?: string | undefined;
  readonly refs?: readonly string[];
  readonly endpoint?: string | undefined;
  readonly residency?: Plan["residency"];
  readonly home_region?: string | undefined;
  readonly allowed_regions?: readonly string[];
  /** The same regions as people write them. */
  readonly allowed_places?: readonly string[];
  readonly rules?: readonly string[];
  readonly destinations?: Plan["destinations"];
  readonly code_gets?: "placeholder";
  /** Code gets the value itself, so `destinations` do not hold for this task. */
  readonly waiver?: Plan["waiver"];
  readonly error?: { readonly code: string; readonly message: string; readonly hint?: string | undefined };
}

/** What each step would be given and refused. It reads no secret, contacts nobody and writes no record. */
export async function explainPlaybook(options: ExplainOptions): Promise<Explanation> {
  const { playbook, payload, env, caller, kinds } = options;
  const job = { uuid: EXECUTION_ID, id: EXECUTION_ID, execution_id: EXECUTION_ID };
  const workload = renderWorkload(playbook.workload, payload, { execution_id: EXECUTION_ID, job, env });
  const explainer = new Explainer(
    { ...options, workload, kinds: withOwnKinds(kinds) },
    StaticScope.of(playbook, workload),
  );
  const steps = await Promise.all(playbook.steps.map((step) => explainer.step(step)));
  return { playbook: playbook.path, region: caller.region ?? null, steps };
}

class Explainer {
  constructor(
    private readonly options: ExplainOptions & { readonly workload: JsonObject },
    private readonly staticScope: StaticScope,
  ) {}

  async step(step: Step): Promise<ExplainedStep> {
    const tasks = tasksOf(step);
    const entries = await Promise.all(tasks.map((task) => this.#placedTask(task, step)));
    const { caller, resolverIn } = this.options;
    const here = caller.region === undefined ? [] : [caller.region];
    const regions = entries.length === 0 ? here : entries.flatMap(([first]) => first?.moves_to ?? here);
    return {
      step: step.name,
      ...(resolverIn && { runs_in: [...new Set(regions)] }),
      entries: entries.flat(),
      notes: [...entries.flatMap(noteOnRegions), ...tasks.flatMap(noteOnChild)],
      next: [...new Set(step.arcs.map((arc) => arc.step))],
    };
  }

  async #placedTask(task: Task, step: Step): Promise<ExplainedEntry[]> {
    const { caller, resolverIn } = this.options;
    const entries = await this.#task(task, step);
    const plans = entries.flatMap(({ outcome, residency = "none", allowed_regions: allowedRegions = [] }) =>
      outcome === "unknown" ? [] : [{ outcome, residency, allowedRegions }],
    );
    const regions = regionsFor(plans, caller.region) ?? [];
    const [region] = regions;
    if (!resolverIn || region === undefined) return entries;
    // Whoever runs the file is its author, and stays behind.
    const { authors = [caller] } = this.options;
    const there = { ...this.options, authors, caller: { ...caller, region }, resolver: resolverIn(region) };
    const moved = await new Explainer(there, this.staticScope).#task(task, step);
    return moved.map((entry) => ({ ...entry, moves_to: regions }));
  }

  async #task(task: Task, step: Step): Promise<ExplainedEntry[]> {
    const where = { task: task.label, kind: task.kind };
    try {
      const mentions = mentionsOf(task, step.input, this.options.kinds.get(task.kind), this.staticScope);
      const explain = async (mention: Mention): Promise<ExplainedEntry> => ({
        ...(await this.#decide(mention, task, step)),
        via: mention.via,
        ...where,
      });
      return await Promise.all(mentions.map(explain));
    } catch (thrown) {
      const { code, message, hint } = failureOf(thrown);
      return [{ name: "", outcome: "failed", via: "auth", error: { code, message, hint }, ...where }];
    }
  }

  async #decide(mention: Mention, task: Task, step: Step): Promise<Omit<ExplainedEntry, "task" | "kind" | "via">> {
    if (!mention.source) return { name: mention.written, outcome: "unknown" };
    const { playbook, workload, caller, resolver, kinds, fixtures } = this.options;
    const forFreeCode = kinds.get(task.kind)?.freeCode ?? false;
    const base = {
      caller,
      authors: this.options.authors,
      throughAuth: mention.via === "auth",
      workload,
      entries: playbook.keychain,
      executionId: EXECUTION_ID,
      step: step.name,
      forFreeCode,
      canUsePlaceholder: this.options.hasPrivateNetwork === true && kinds.get(task.kind)?.sandboxed === true,
    };
    const plan = await resolver.plan(requestFor(mention.source, base, fixtures));
    const refusal = plan.error ? undefined : refuseDestination(plan, this.#destination(task, step));
    const error = plan.error ?? refusal;
    return {
      name: plan.name,
      outcome: refusal ? "forbidden" : plan.outcome,
      provider: plan.provider,
      refs: plan.refs,
      endpoint: plan.endpoint,
      residency: plan.residency,
      home_region: plan.homeRegion,
      allowed_regions: plan.allowedRegions,
      allowed_places: plan.allowedPlaces,
      rules: plan.rules,
      destinations: plan.destinations,
      ...(plan.asPlaceholder && { code_gets: "placeholder" }),
      ...(plan.waiver && { waiver: plan.waiver }),
      ...(error && { error: { code: error.code, message: error.message, hint: error.hint } }),
    };
  }

  /** Where an `http` task will connect first, if that much of its URL is known already. */
  #destination({ kind, fields, input }: Task, step: Step): URL | null {
    const written = fields.url ?? fields.endpoint;
    if (kind !== "http" || typeof written !== "string") return null;
    const staticScope = this.staticScope.under(step.input).under(input);
    const upToPath = /^(?:\w+:\/\/)?(?:\{\{(?:(?!\}\}).)*\}\}|[^/{])+(?=\/)/.exec(written)?.[0];
    const url = staticScope.render(written) ?? (upToPath && staticScope.render(upToPath));
    return typeof url === "string" ? URL.parse(url) : null;
  }
}

function refuseDestination(plan: Plan, destination: URL | null): KeywardError | undefined {
  return destination && !allowsDestination(plan, destination)
    ? destinationForbidden([plan.name], destination)
    : undefined;
}

function noteOnRegions(entries: readonly ExplainedEntry[]): string[] {
  const strict = entries.filter(({ residency }) => residency === "strict");
  const limits = strict.map(({ allowed_regions: allowed = [] }) => allowed).filter((regions) => regions.length > 0);
  if (commonRegions(limits)?.length !== 0) return [];
  const names = [...new Set(strict.map(({ name }) => `\`${name}\``))].join(", ");
  return [`No one region is allowed by all of ${names}, so this task cannot run anywhere without a broker.`];
}

function noteOnChild({ kind, fields }: Task): string[] {
  if (kind !== "playbook") return [];
  const child = typeof fields.path === "string" ? ` \`${fields.path}\`` : "";
  return [`The child playbook${child} has its own credentials, which are not shown here.`];
}
