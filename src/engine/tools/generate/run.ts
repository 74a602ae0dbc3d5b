import * as z from "zod";
import type { Credential } from "../../../core/credential.js";
import { untilAborted } from "../../../core/http-exchange.js";
import { type JsonObject, stringifyJson } from "../../../core/json.js";
import { counted } from "../../../core/text.js";
import { type Outcome, failure } from "../../machine/outcome.js";
import { withDeadline } from "../deadline.js";
import { parseFields, positiveInteger, text, timeoutFields, timeoutOf } from "../fields.js";
import type { ToolCall } from "../tool.js";
import type { GenerationAdapter, GenerationAnswer, GenerationFinding, GenerationMessage } from "./adapter.js";
import type { Family } from "./family.js";
import type { ModelSettings } from "./settings.js";

const DEFAULT_TIMEOUT_MS = 300_000;
const MAX_ATTEMPTS = 10;
const MAX_FINDINGS = 20;
const MAX_FINDING_LENGTH = 2000;

const schema = z.object({
  prompt: text.pipe(z.string().min(1)),
  max_attempts: positiveInteger.pipe(z.int().max(MAX_ATTEMPTS)).default(3),
  ...timeoutFields,
});

export interface Generation {
  readonly family: Family;
  readonly model: ModelSettings;
  readonly credential: Credential | undefined;
  readonly ask: GenerationAdapter;
}

export async function runGeneration(call: ToolCall, generation: Generation): Promise<Outcome> {
  const fields = parseFields(schema, call.fields);
  // A host's own adapter dials by itself, so its address is judged here.
  await call.admit(new URL(generation.model.base_url));
  const deadline = { signal: call.signal, ms: timeoutOf(fields, DEFAULT_TIMEOUT_MS), what: "Generation" };
  return withDeadline(deadline, (signal) =>
    untilAborted(attemptUntilAccepted({ ...call, signal }, generation, fields), signal),
  );
}

async function attemptUntilAccepted(
  call: ToolCall,
  { family, model, credential, ask }: Generation,
  fields: z.output<typeof schema>,
): Promise<Outcome> {
  const context = { recordedAt: call.recordedAt, input: call.input };
  const subject = { family: family.name, schema_ref: family.settings.schema_ref };
  const strict = family.settings.generation_schema !== undefined;
  const opening = openingMessages(fields.prompt, call.input, family.requested.json);
  let messages = opening;
  for (let attempt = 1; ; attempt++) {
    call.signal.throwIfAborted();
    const answer = await ask({
      model,
      family: family.name,
      messages,
      schema: family.requested.json,
      strict,
      credential,
      call,
    });
    const judged = answer.value === undefined ? answer : await family.judge(answer.value, context);
    if (judged.value !== undefined)
      return { status: "success", data: { ...subject, value: judged.value, attempts: attempt } };
    const findings = linesOf(judged.findings ?? []);
    call.emit("generation.rejected", { ...subject, attempt, findings });
    if (attempt === fields.max_attempts) return rejection(attempt, findings);
    messages = [...opening, ...correction(answer, findings)];
  }
}

/** The schema is in the text too, for providers that ignore the requested format. */
function openingMessages(prompt: string, input: JsonObject, requested: JsonObject): GenerationMessage[] {
  return [
    {
      role: "system",
      content: `Answer with JSON alone. It must satisfy this JSON Schema:\n${stringifyJson(requested)}`,
    },
    {
      role: "user",
      content: Object.keys(input).length === 0 ? prompt : `${prompt}\n\nInput:\n${stringifyJson(input)}`,
    },
  ];
}

function correction(answer: GenerationAnswer, findings: readonly string[]): GenerationMessage[] {
  const content = ["Your last answer was rejected. Answer again, correcting these:", ...findings].join("\n- ");
  const previous = answer.value === undefined ? "(no usable answer)" : stringifyJson(answer.value);
  return [
    { role: "assistant", content: previous },
    { role: "user", content },
  ];
}

/** A finding that is too long is dropped, not cut: half of a secret would slip past the masker. */
function linesOf(findings: readonly GenerationFinding[]): string[] {
  const lines = findings.map(({ path, message }) => `${path || "/"}: ${message}`);
  const bounded = lines.map((line) => (line.length > MAX_FINDING_LENGTH ? "/: A finding was too long to keep." : line));
  return lines.length === 0 ? ["/: The provider gave no answer."] : [...new Set(bounded)].slice(0, MAX_FINDINGS);
}

function rejection(attempts: number, findings: string[]): Outcome {
  const message = `The model gave no acceptable answer in ${counted(attempts, "attempt")}. ${findings[0] ?? ""}`;
  const error = failure("schema", "GENERATION_REJECTED", message, "Make the prompt clearer, or raise `max_attempts`.");
  return { status: "error", hard: true, data: null, error: { ...error, details: { findings, attempts } } };
}
