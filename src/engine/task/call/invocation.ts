import type { Credential } from "../../../core/credential.js";
import { KeywardError, hasCode } from "../../../core/errors.js";
import type { Json, JsonObject } from "../../../core/json.js";
import type { Resolver } from "../../../keychain/resolver-types.js";
import type { Failure, Outcome } from "../../machine/outcome.js";
import { configError } from "../../tools/errors.js";
import type { Tool, ToolCall } from "../../tools/tool.js";
import type { Call, CallResult } from "../call-types.js";
import type { DataLabels } from "../data-labels.js";
import { type Bound, type KnownSecret, boundsOf } from "../secret-set.js";
import { assertInput, assertResult } from "./assertions.js";
import { CallCredentials } from "./call-credentials.js";
import { checkDestination, refuseRedirect } from "./check-destination.js";
import { describeRequest } from "./failed-request.js";
import { outcomeOfError } from "./failures.js";
import { type Prepared, prepare } from "./prepare.js";
import { Redactor } from "./redactor.js";

/** These return what their templates made, so their results keep the labels. */
const ECHOING_KINDS = ["noop", "playbook"];
/** These run their code on a cluster, whose connections keyward does not see. */
const CLUSTER_KINDS = ["container", "script"];

/** One call from its templates to its masked result. Secrets leave it only in the intact data and `foundSecrets`. */
export class ToolInvocation {
  readonly #redactor: Redactor;
  readonly #callCredentials: CallCredentials;
  /** Secrets in what the tool has put in the result store. */
  readonly #stored: KnownSecret[] = [];
  readonly #followUps: (() => Promise<void>)[] = [];
  /** The labels that hold for the result too. */
  #resultLabels: DataLabels | undefined;
  #prepared: Prepared | undefined;

  constructor(
    private readonly call: Call,
    private readonly tool: Tool | undefined,
    resolver: Resolver,
    private readonly storeRegions: readonly string[] | undefined,
  ) {
    this.#redactor = new Redactor(call);
    this.#callCredentials = new CallCredentials(resolver, call, this.#redactor, tool?.freeCode ?? false);
  }

  async perform(): Promise<CallResult> {
    const failed = (error: unknown): Outcome => outcomeOfError(error, this.call.signal);
    const outcome = await this.#run().catch((error: unknown) => {
      if (isOutage(error)) throw error;
      return failed(error);
    });
    try {
      const result = await this.#conclude(outcome);
      // Only now is it certain that the outcome may be stored.
      for (const action of this.#followUps) this.call.afterJournal(action);
      return result;
    } catch (error) {
      return this.#masked(failed(error), []);
    }
  }

  async #run(): Promise<Outcome> {
    const { call, tool } = this;
    if (!tool)
      throw configError(
        `This runtime has no tool kind \`${call.task.kind}\`.`,
        "Run it where that kind is registered.",
      );
    if (call.fixtures && CLUSTER_KINDS.includes(tool.kind)) {
      const message = `A run on fixtures calls nothing real, and \`${tool.kind}\` would start a Job on a cluster.`;
      throw new KeywardError(
        "destination_forbidden",
        message,
        "Run it without fixtures, or skip the step with `when`.",
      );
    }
    if (!tool.sandboxed) return this.#prepareAndRun(tool);

    const code = await this.#callCredentials.startCode();
    const outcome = await this.#prepareAndRun(tool).catch(async (error: unknown) => {
      if (!isOutage(error)) return outcomeOfError(error, call.signal);
      await code.end();
      throw error;
    });
    const excess = await code.end();
    // What the code printed before it was stopped stays with the error.
    return excess ? { ...outcomeOfError(excess, call.signal), data: outcome.data } : code.explain(outcome);
  }

  async #prepareAndRun(tool: Tool): Promise<Outcome> {
    const { call } = this;
    const prepared = await prepare(call, tool, this.#callCredentials, this.#redactor);
    this.#prepared = prepared;
    if (ECHOING_KINDS.includes(tool.kind)) this.#resultLabels = prepared.labels;
    await this.#checkData(prepared.fromData);
    call.signal.throwIfAborted();
    assertInput(call.task, prepared.input);
    const outcome = await tool.run(this.#toolCall(prepared));
    return call.task.assert ? assertResult(call.task, outcome) : outcome;
  }

  #toolCall({ fields, input, credentials, labels, fromData }: Prepared): ToolCall {
    const { call } = this;
    const redactor = this.#redactor;
    const templated = [...this.#callCredentials.templated].map(({ credential }) => credential);
    const inData = [...fromData];
    const carriedBy = (only: readonly string[] | undefined): { held: Credential[]; inData: Credential[] } => {
      const named = [...credentials].flatMap(([name, credential]) =>
        only?.includes(name) === false ? [] : credential,
      );
      return { held: [...named, ...templated], inData: inData.map(withoutValue) };
    };
    return {
      fields,
      input,
      credentials,
      executionId: call.executionId,
      step: call.step,
      key: call.key,
      idempotencyKey: call.idempotencyKey,
      recordedAt: call.recordedAt,
      workspace: call.workspace,
      signal: call.signal,
      checkpoint: call.checkpoint,
      context: async () => {
        const context = await this.#context();
        labels.labelData(() => context, call.storedLabels);
        const bounds = boundsOf(labels.read);
        await this.#checkData(bounds);
        inData.push(...bounds);
        return context;
      },
      admit: (destination, only) => {
        const { held, inData } = carriedBy(only);
        return checkDestination(destination, [...held, ...inData], this.#callCredentials, call.fixtures);
      },
      carried: (only) => {
        const { held, inData } = carriedBy(only);
        const all = held.flatMap((credential) => this.#callCredentials.withSources(credential));
        return [...all, ...inData.filter(({ name }) => !held.some((other) => other.name === name))];
      },
      checkRedirect: async (destination, { url, headers, body }) => {
        // A search cannot find a labelled part of under four bytes, so any body may hold one that the fields have.
        const unsearchable = body === undefined ? [] : labels.shortPartsIn([fields, input]);
        const sources = [...redactor.find([url, headers, body?.toString() ?? ""]), ...unsearchable];
        if (sources.length > 0) await refuseRedirect(destination, sources, this.#callCredentials);
      },
      mask: (text) => redactor.mask(text),
      conceal: (secret) => redactor.addDerived(secret, this.#callCredentials.releases),
      output: (stream, chunk) => redactor.write(stream, chunk),
      emit: (type, context) => call.emit(type, redactor.mask(context)),
      afterJournal: (action) => this.#followUps.push(action),
      results: {
        get: (ref) => call.results.get(ref),
        put: async (value, name) => {
          this.#stored.push(...(await this.#secretsToStore(value)));
          return call.results.put(value, name && redactor.mask(name));
        },
      },
    };
  }

  async #context(): Promise<JsonObject> {
    const names = Object.entries(await this.call.scope("all"));
    return Object.fromEntries(
      names.filter((name): name is [string, Json] => name[0] !== "keychain" && name[1] !== undefined),
    );
  }

  /** A value that came through data is judged as if the call had named its entry. */
  async #checkData(bounds: readonly Bound[]): Promise<void> {
    if (!this.tool?.freeCode) return;
    for (const { entry: name } of bounds.filter(({ destinations }) => destinations.length > 0)) {
      await this.#callCredentials.resolveValue({ from: "entry", name }).catch((error: unknown) => {
        throw hasCode(error, "destination_forbidden") ? heldInData(name) : error;
      });
    }
  }

  async #conclude(outcome: Outcome): Promise<CallResult> {
    this.#redactor.endOutput();
    const found = await this.#secretsToStore([outcome.data, outcome.facts ?? null]);
    return { ...this.#masked(outcome, found), labels: this.#resultLabels?.toStore(outcome.data) };
  }

  #masked(outcome: Outcome, found: readonly KnownSecret[]): CallResult {
    const unlabelled = this.#resultLabels?.mask(outcome.data) ?? outcome.data;
    const maskedData = found.length === 0 ? unlabelled : this.#redactor.mask(unlabelled);
    return {
      outcome: outcome.status === "error" ? { ...outcome, error: this.#maskFailure(outcome.error) } : outcome,
      ...(maskedData !== outcome.data && { maskedData }),
      ...(outcome.status === "error" && { request: this.#maskedRequest() }),
      foundSecrets: [...new Set([...this.#stored, ...found])].filter((secret) => !this.call.knownSecrets.has(secret)),
      used: this.#callCredentials.used,
    };
  }

  #maskedRequest(): string | undefined {
    if (!this.tool || !this.#prepared) return undefined;
    const { fields, labels } = this.#prepared;
    return describeRequest(this.tool, fields, (value) => this.#redactor.mask(labels.mask(value)));
  }

  /** The code and kind stay as they are, since rules route on them. */
  #maskFailure(error: Failure): Failure {
    const { message, hint, details } = error;
    const shown = { message, ...(hint !== undefined && { hint }), ...(details && { details }) };
    return { ...error, ...this.#redactor.mask(shown) };
  }

  /** The secrets in a value that is about to be stored. A strict one may not be stored outside its regions. */
  async #secretsToStore(value: Json): Promise<KnownSecret[]> {
    const secrets = this.#redactor.find(value);
    const regions = this.storeRegions ?? [this.call.caller.region];
    for (const { entry, confinedTo } of boundsOf([...secrets, ...(this.#resultLabels?.shortPartsIn(value) ?? [])])) {
      if (this.#callCredentials.releases.some(({ name, withheldFromAuthor }) => name === entry && withheldFromAuthor)) {
        await this.#callCredentials.recordRefusal(entry, "the playbook's author");
        throw new KeywardError(
          "residency_violation",
          `The result holds the strict secret \`${entry}\`, which the playbook's author may not read. The tool ran, and its result was dropped.`,
          "Call something that does not send the credential back, or register the playbook from an allowed region.",
        );
      }
      const outside = regions.filter((region) => confinedTo?.includes(region?.toLowerCase() ?? "") === false);
      if (outside.length === 0) continue;
      const place = outside.map((region) => region ?? "an unknown region").join(", ");
      await this.#callCredentials.recordRefusal(entry, `the store in ${place}`);
      throw new KeywardError(
        "residency_violation",
        `The result holds the strict secret \`${entry}\`, which may not be stored in ${place}. The tool ran, and its result was dropped.`,
        "Keep the secret out of the result, or run the playbook on a store in one of its allowed regions.",
      );
    }
    return secrets;
  }
}

/** An outage of the store is no outcome of the task: the driver makes the call again. */
function isOutage(error: unknown): boolean {
  return hasCode(error, "store_unavailable");
}

function heldInData(entry: string): KeywardError {
  return new KeywardError(
    "destination_forbidden",
    `\`${entry}\` is limited to certain destinations, and this step's code would read a result or variable that was made from it.`,
    "Keep it out of the data that code reads. To use it in `python`, `shell` or `duckdb`, name it under `auth:`, which gives a placeholder.",
  );
}

function withoutValue({ entry, destinations }: Bound): Credential {
  return { name: entry, destinations, type: undefined, value: {}, publicKeys: [] };
}
