import * as z from "zod";
import { type Json, parseJson, stringifyJson } from "../../../core/json.js";
import { ToolError } from "../errors.js";
import { authHeaders } from "../http/auth.js";
import { type ToolHttpResponse, sendRequest } from "../http/request.js";
import { badReply, decodeBody, factsOf, statusFailure } from "../http/response.js";
import type { GenerationAnswer, GenerationRequest } from "./adapter.js";

const completion = z.object({
  choices: z.array(
    z.object({
      finish_reason: z.string().nullish(),
      message: z.object({ content: z.string().nullish(), refusal: z.string().nullish() }),
    }),
  ),
});

/** How a provider that validates answers itself says that this one failed. */
const schemaRejection = z.object({ error: z.object({ code: z.literal("json_validate_failed"), message: z.string() }) });

const UNFINISHED = new Map([
  ["length", "The answer was cut off at the model's length limit. Give a shorter one."],
  ["content_filter", "The provider's content filter withheld the answer."],
]);

/** The OpenAI-compatible chat completions API. */
export async function askChatApi(request: GenerationRequest): Promise<GenerationAnswer> {
  const { model, family, messages, schema, strict, credential, call } = request;
  const url = new URL(model.base_url);
  url.pathname = `${url.pathname.replace(/\/$/, "")}/chat/completions`;
  const name = family.replace(/[^\w-]/g, "_").slice(0, 64);
  const response = await sendRequest(call, {
    url,
    method: "POST",
    headers: { "content-type": "application/json", ...authHeaders(call, credential ? [credential] : [], url) },
    body: stringifyJson({
      model: model.model,
      messages,
      response_format: { type: "json_schema", json_schema: { name, schema, strict } },
    }),
  });
  const body = decodeBody(response);
  const rejection = schemaRejection.safeParse(body).data;
  if (rejection) return noAnswer(rejection.error.message);
  const failure = statusFailure(response);
  if (failure) throw new ToolError(failure, body, factsOf(response));
  return answerIn(body, response);
}

function answerIn(body: Json, response: ToolHttpResponse): GenerationAnswer {
  const choice = completion.safeParse(body).data?.choices[0];
  if (!choice) throw badReply(response, "a chat completion", "Check the model's `base_url` under `generation.models`.");
  const { content, refusal } = choice.message;
  const unfinished = refusal ? `The model refused: ${refusal}` : UNFINISHED.get(choice.finish_reason ?? "");
  if (unfinished !== undefined) return noAnswer(unfinished);
  const value = parseJson(withoutCodeFence((content ?? "").trim()));
  return value === undefined ? noAnswer("The answer is not JSON.") : { value };
}

function withoutCodeFence(text: string): string {
  return /^```(?:json)?(.*)```$/s.exec(text)?.[1] ?? text;
}

function noAnswer(message: string): GenerationAnswer {
  return { findings: [{ message }] };
}
