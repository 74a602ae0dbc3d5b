export { type ErrorCode, KeywardError } from "../core/errors.js";
export type { Json, JsonObject } from "../core/json.js";
export { type ClientOptions, KeywardClient, type Resolved, type EntryRequest } from "./client.js";
