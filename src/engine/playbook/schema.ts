import * as z from "zod";
import type { JsonObject } from "../../core/json.js";
import { entrySchema } from "../../keychain/entries/schema.js";
import { FAILURE_KINDS } from "./failure-kinds.js";

// Playbooks may hold keys that keyward does not know, so every object here is loose.

const mapping = z.record(z.string(), z.unknown()) as z.ZodType<JsonObject>;
const name = z.string().min(1);
const template = z.string().regex(/\{[{%]/, { error: "must be a number or a template" });
const count = z.union([z.int().min(1), template]);
const amount = z.union([z.number().min(0), template]);
const condition = z.union([z.string(), z.boolean(), z.looseObject({ rhai: z.string() })]);

function optional<T extends z.ZodType>(schema: T, description: string): z.ZodOptional<z.ZodNullable<T>> {
  return schema.nullish().describe(description);
}

export const actionSchema = z.looseObject({
  do: optional(z.enum(["continue", "retry", "break", "jump", "fail"]), "What happens next. The default is `continue`."),
  set: optional(mapping, "Variables to write before the action is taken."),
  set_vars: optional(mapping, "Another spelling of `set`."),
  to: optional(name, "For `jump`: the label of a task in the same pipeline, or `previous`."),
  target: optional(name, "Another spelling of `to`."),
  attempts: optional(count, "For `retry`: how many runs in all. The default is 3."),
  backoff: optional(z.string(), "For `retry`: `none`, `fixed`, `linear` or `exponential`."),
  delay: optional(amount, "For `retry`: the first wait, in seconds."),
});

export const elseSchema = actionSchema.extend({ then: optional(actionSchema, "The action.") });

export const ruleSchema = elseSchema.extend({
  when: optional(condition, "The rule applies when this holds. It reads the task's outcome as `output`."),
  expr: optional(condition, "Another spelling of `when`."),
  else: optional(elseSchema, "The action when no earlier rule applied."),
});

export const taskPolicySchema = z.looseObject({
  rules: optional(z.array(ruleSchema), "Tried in order after each run of the task. The first match decides."),
});

export const retrySchema = z.strictObject({
  max_attempts: optional(count, "How many runs in all. The default is 3."),
  attempts: optional(count, "Another spelling of `max_attempts`."),
  retry_on: optional(z.array(z.enum([...FAILURE_KINDS, "connection_error"])), "The kinds of error to retry."),
  retry_on_status: optional(z.array(z.int()), "The HTTP statuses to retry."),
  delay: optional(amount, "The first wait, in seconds."),
  backoff_seconds: optional(amount, "Another spelling of `delay`."),
  backoff: optional(
    z.union([z.enum(["none", "fixed", "linear", "exponential"]), z.number().min(0)]),
    "How the wait grows. A number is another spelling of `delay`.",
  ),
});

export const assertSchema = z.strictObject({
  expects: optional(z.array(name), "Keys of the input that must have a value."),
  returns: optional(z.array(name), "Keys that the result must have."),
});

export const toolIteratorSchema = z.strictObject({
  items: z.unknown().nonoptional().describe("The items."),
  item: optional(name, "The name of each. The default is `item`."),
});

export const toolSchema = z.looseObject({
  kind: name.describe("The kind of tool, such as `http`, `postgres` or `python`."),
  name: optional(z.string(), "The task's label in a pipeline. For `workbook` and `secrets`, the entry to use."),
  input: optional(z.union([mapping, z.string()]), "The tool's arguments. Its other fields can read them by name."),
  auth: optional(z.union([z.string(), mapping]), "A keychain entry's name, or a mapping that names credentials."),
  code: optional(z.string(), "The program, for kinds that run one."),
  query: optional(z.string(), "The SQL, for kinds that run it."),
  url: optional(z.string(), "The address, for kinds that call one."),
  method: optional(z.string(), "The HTTP method."),
  set: optional(mapping, "Variables to write after the task has run. They read its result as `output`."),
  retry: optional(z.union([z.boolean(), z.int().min(1), retrySchema]), "Runs the task again after an error."),
  assert: optional(assertSchema, "Fails the task unless its input and result have these keys."),
  iterator: optional(toolIteratorSchema, "Runs the task for each item, as the kind `iterator` does."),
  eval: optional(z.array(ruleSchema), "More rules, tried after those of `spec.policy`."),
  spec: optional(
    z.looseObject({ policy: optional(taskPolicySchema, "What to do after each run.") }),
    "The task's policy. Any other key is a default for the tool's field of that name.",
  ),
});

export const arcSchema = z.looseObject({
  step: name.describe("The step to go to."),
  when: optional(condition, "The arc is taken when this holds, and always without it."),
  cond: optional(condition, "Another spelling of `when`."),
  set: optional(mapping, "Variables to write when the arc is taken."),
  args: optional(mapping, "Names and input defaults for this one run of the target."),
});

export const routerSpecSchema = z.looseObject({
  mode: optional(z.string(), "`exclusive` takes the first matching arc, and `inclusive` takes them all."),
  on_no_match: optional(z.string(), "Has no effect: a branch with no matching arc ends."),
});

export const routerSchema = z.looseObject({
  spec: optional(routerSpecSchema, "How the arcs are chosen."),
  arcs: optional(z.array(arcSchema), "The ways on from this step, in order."),
});

export const frameSchema = z.looseObject({
  max_rows: optional(count, "The value of `__frame_max_rows` in the claim. The default is 1."),
  row_concurrency: optional(count, "How many rows of a frame run at once. The default is 1."),
  process: optional(z.string(), "`row` runs the body for each row, and `frame` once for them all."),
  max_bytes: optional(amount, "Has no effect: the claim limits itself."),
  max_seconds: optional(amount, "Has no effect: the claim limits itself."),
  lease_seconds: optional(amount, "Has no effect: the claim takes back stale rows itself."),
  heartbeat_seconds: optional(amount, "Has no effect: the claim takes back stale rows itself."),
});

export const loopSpecSchema = z.looseObject({
  mode: optional(z.enum(["sequential", "parallel", "cursor"]), "The default is `sequential`."),
  max_in_flight: optional(count, "How many items run at once, or for a cursor how many frames are open."),
  frame: optional(frameSchema, "How a cursor's rows are claimed and run."),
  policy: optional(z.unknown(), "Has no effect."),
});

export const cursorSchema = z.looseObject({
  claim: name.describe("SQL that claims the next rows and returns them. The loop ends when it returns none."),
  kind: optional(name, "The tool that runs the claim. The default is `postgres`."),
  auth: optional(z.union([z.string(), mapping]), "The credential for the claim."),
});

export const loopSchema = z.looseObject({
  iterator: name.describe("The name that each item is bound to."),
  in: optional(z.union([z.string(), z.array(z.unknown())]), "The items: a template, an expression or a list."),
  cursor: optional(cursorSchema, "Where a cursor loop gets its rows."),
  spec: optional(loopSpecSchema, "How the items are run."),
});

const decisionSchema = z.looseObject({ allow: z.boolean().describe("Whether the step may run.") });

const admissionRuleSchema = z.looseObject({
  when: optional(condition, "The rule applies when this holds."),
  then: optional(decisionSchema, "The decision."),
  else: optional(
    decisionSchema.partial().extend({ then: optional(decisionSchema, "The decision.") }),
    "The decision when no earlier rule applied.",
  ),
});

const admissionSchema = z.looseObject({
  rules: optional(z.array(admissionRuleSchema), "The first match decides, and no match admits."),
});

export const stepSpecSchema = z.looseObject({
  next_mode: optional(z.string(), "`exclusive` or `inclusive`, where `next` does not say."),
  on_error: optional(z.string(), "`fail`, `continue` or `retry`. The default is `fail`."),
  timeout: optional(z.union([z.string(), z.number()]), "How long the whole step may take, such as `30s`."),
  policy: optional(
    z.looseObject({ admit: optional(admissionSchema, "A refused step is skipped, and its branch ends.") }),
    "Whether the step may run.",
  ),
});

const pipelineItemSchema = z.union([toolSchema, z.record(z.string(), toolSchema)]);

export const stepSchema = z.looseObject({
  step: name.describe("The step's name, under which later steps read its result."),
  desc: optional(z.string(), "What the step is for."),
  when: optional(condition, "The step is skipped unless this holds."),
  input: optional(mapping, "Defaults for the input of each of the step's tasks."),
  args: optional(mapping, "Another spelling of `input`."),
  loop: optional(loopSchema, "Runs the tool for each item."),
  tool: z.union([toolSchema, z.array(pipelineItemSchema).min(1)]).describe("One tool, or a pipeline of tasks."),
  vars: optional(mapping, "Values to keep under `vars` when the step ends."),
  set: optional(mapping, "Variables to write when the step ends."),
  next: optional(z.union([name, z.array(z.union([name, arcSchema])), routerSchema]), "Where to go afterwards."),
  spec: optional(stepSpecSchema, "Time limit, error handling and admission."),
  output: optional(z.unknown(), "Has no effect: large results are stored without being asked."),
});

export const workbookEntrySchema = z.looseObject({
  name: name.describe("What a `workbook` tool calls it."),
  tool: toolSchema.describe("The tool that takes the caller's place."),
  assert: optional(assertSchema, "The `assert` of its tool."),
  sink: optional(z.unknown(), "Has no effect: save data with a later task."),
});

export const requiresSchema = z.looseObject({
  tools: optional(z.array(z.string()), "Tool kinds that the runtime must have."),
  features: optional(z.array(z.string()), "Features that the runtime must have."),
});

export const executorSpecSchema = z.looseObject({
  entry_step: optional(name, "The first step. The default is `start`."),
  final_step: optional(name, "A step to run once, after everything else has succeeded."),
  no_next_is_error: optional(z.boolean(), "A step whose arcs all fail to match is an error."),
});

export const executorSchema = z.looseObject({
  profile: optional(z.string(), "`auto`, `local` or `distributed`."),
  version: optional(z.string(), "The runtime's contract: `noetl-runtime/1`."),
  requires: optional(requiresSchema, "Checked before the first step."),
  spec: optional(executorSpecSchema, "Where the workflow starts and ends."),
});

export const metadataSchema = z.looseObject({
  name: name.describe("The playbook's name."),
  path: optional(z.string(), "Its place in the catalog. The default is the name."),
  description: optional(z.string(), "What it is for."),
  labels: optional(z.record(z.string(), z.union([z.string(), z.number(), z.boolean()])), "Free labels."),
});

export const playbookSchema = z.looseObject({
  apiVersion: z.literal("noetl.io/v2"),
  kind: z.literal("Playbook"),
  metadata: metadataSchema,
  executor: optional(executorSchema, "What the playbook asks of the runtime."),
  workload: optional(mapping, "Default inputs. A request's payload replaces them key by key."),
  vars: optional(mapping, "The first values under `vars`."),
  keychain: optional(z.array(entrySchema), "The playbook's own credentials, by reference."),
  workbook: optional(z.array(workbookEntrySchema), "Tools that steps can call by name."),
  outputs: optional(
    z.union([z.array(name), name]),
    "Globs of the files to keep when the run ends, such as `reports/*.csv`.",
  ),
  workflow: z.array(stepSchema).describe("The steps."),
});
