// Running keyward inside your own program.
export { type Config, type ConfigOptions, configJsonSchema, loadConfig, parseConfig } from "./config/index.js";
export { type Keyward, type KeywardOptions, type RunRequest, createKeyward } from "./app/keyward.js";
export { type Service, type WorkerService, startService, startWorker } from "./app/service.js";
export { playbookJsonSchema } from "./app/playbook-schema.js";

// What it returns and throws.
export type { AuditRecord } from "./audit/record.js";
export type { Caller } from "./core/caller.js";
export { type Credential, type SecretMap, revealForTemplate } from "./core/credential.js";
export { type ErrorCode, KeywardError } from "./core/errors.js";
export type { Json, JsonObject } from "./core/json.js";
export type { Log } from "./core/log.js";
export { type Finding, type Problem, ProblemsError } from "./core/problems.js";
export { Secret } from "./core/secret.js";
export type { Engine, EventSink, ExecutionEvent, ExecutionResult } from "./engine/drivers/engine-types.js";
export type { Plan, Release, ResolveRequest, Resolver, SealedRelease } from "./keychain/resolver-types.js";

// Adding a provider.
export type { SecretSetting, SettingsContext } from "./core/settings.js";
export { ProviderFailure } from "./providers/failure.js";
export type { Http } from "./providers/runtime/http.js";
export type { Login } from "./providers/runtime/login.js";
export type { Provider, ProviderType, Reading, Routing, Session, Target } from "./providers/provider.js";
export { type Reference, badReference } from "./providers/reference.js";

// Adding a tool kind or a model adapter.
export { type Failure, type Outcome, failure } from "./engine/machine/outcome.js";
export { ToolError } from "./engine/tools/errors.js";
export type {
  GenerationAdapter,
  GenerationAnswer,
  GenerationFinding,
  GenerationRequest,
} from "./engine/tools/generate/adapter.js";
export type { FamilyModule } from "./engine/tools/generate/family.js";
export type { Tool, ToolCall } from "./engine/tools/tool.js";
export { VerbatimNumber, stringifyJson } from "./core/json.js";
