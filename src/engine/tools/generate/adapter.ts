import type { Credential } from "../../../core/credential.js";
import type { Json, JsonObject } from "../../../core/json.js";
import type { ToolCall } from "../tool.js";
import type { ModelSettings } from "./settings.js";

/** One reason why an answer was rejected. `path` is a JSON Pointer into the answer. */
export interface GenerationFinding {
  readonly path?: string;
  readonly message: string;
}

export interface GenerationMessage {
  readonly role: "system" | "user" | "assistant";
  readonly content: string;
}

export interface GenerationRequest {
  readonly model: ModelSettings;
  readonly family: string;
  readonly messages: readonly GenerationMessage[];
  readonly schema: JsonObject;
  /** The schema was written for generation, so the provider may be asked to enforce it. */
  readonly strict: boolean;
  readonly credential: Credential | undefined;
  /** Its `signal` also fires at the step's deadline. */
  readonly call: Pick<ToolCall, "signal" | "admit" | "checkRedirect" | "conceal" | "workspace">;
}

/** The model's answer, which keyward checks itself, or else the provider's reasons for having none. */
export interface GenerationAnswer {
  readonly value?: Json;
  readonly findings?: readonly GenerationFinding[];
}

/** Asks a model once. It throws when the provider could not be asked, which ends the step. */
export type GenerationAdapter = (request: GenerationRequest) => Promise<GenerationAnswer>;
