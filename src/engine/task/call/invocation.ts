import { KeywardError } from "../../../core/errors.js";
import type { Json, JsonObject } from "../../../core/json.js";
import type { Resolver } from "../../../keychain/resolver-types.js";
import type { Failure, Outcome } from "../../machine/outcome.js";
import { configError } from "../../tools/errors.js";
import type { Tool, ToolCall } from "../../tools/tool.js";
import type { Call, CallResult, KnownSecret } from "../call-types.js";
import { CallCredentials } from "./call-credentials.js";
import { type CarriedEntry, checkDestination } from "./check-destination.js";
import { outcomeOfError } from "./failures.js";
import { type Prepared, prepare } from "./prepare.js";
import { Redactor } from "./redactor.js";

/** One call from its templates to its masked result. No secret leaves it but through `foundSecrets`. */
export class ToolInvocation {
  readonly #concealment: Redactor;
  readonly #keyring: CallCredentials;
  /** Secrets in what the tool has put in the result store. */
  readonly #stored: KnownSecret[] = [];
  readonly #followUps: (() => Promise<void>)[] = [];

  constructor(
    private readonly call: Call,
    private readonly tool: Tool | undefined,
    resolver: Resolver,
    private readonly storeRegions: readonly string[] | undefined,
  ) {
    this.#concealment = new Redactor(call);
    this.#keyring = new CallCredentials(resolver, call, this.#concealment, tool?.freeCode ?? false);
  }

  async perform(): Promise<CallResult> {
    const failed = (error: unknown): Outcome => outcomeOfError(error, this.call.signal);
    const outcome = await this.#run().catch((error: unknown) => {
      // An outage of the store is no outcome of the task: the driver makes the call again.
      if (error instanceof KeywardError && error.code === "store_unavailable") throw error;
      return failed(error);
    });
    try {
      const result = this.#concealment.isEmpty
        ? { outcome, foundSecrets: [], used: this.#keyring.used }
        : await this.#conclude(outcome);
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
    const prepared = await prepare(call, tool, this.#keyring, this.#concealment);
    await this.#clearForFreeCode(prepared.fromData);
    call.signal.throwIfAborted();
    return tool.run(this.#toolCall(prepared));
  }

  #toolCall({ fields, input, credentials, fromData }: Prepared): ToolCall {
    const { call } = this;
    const concealment = this.#concealment;
    const carried: CarriedEntry[] = [
      ...[...this.#keyring.templated].map(({ credential }) => credential),
      ...entriesOf(fromData),
    ];
    return {
      fields,
      input,
      credentials,
      executionId: call.executionId,
      step: call.step,
      key: call.key,
      recordedAt: call.recordedAt,
      workspace: call.workspace,
      signal: call.signal,
      context: async () => {
        const context = await this.#context();
        const secrets = concealment.find(context);
        await this.#clearForFreeCode(secrets);
        carried.push(...entriesOf(secrets));
        return context;
      },
      admit: (destination, only) => {
        const named = [...credentials]
          .filter(([name]) => only?.includes(name) ?? true)
          .map(([, credential]) => credential);
        return checkDestination(destination, [...named, ...carried], this.#keyring, call.fixtures);
      },
      conceal: (secret) => concealment.addDerived(secret, this.#keyring.releases),
      output: (stream, chunk) => concealment.write(stream, chunk),
      emit: (type, context) => call.emit(type, concealment.mask(context)),
      afterJournal: (action) => this.#followUps.push(action),
      results: {
        get: (ref) => call.results.get(ref),
        put: async (value, name) => {
          this.#stored.push(...(await this.#secretsToStore(value)));
          return call.results.put(value, name && concealment.mask(name));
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
  async #clearForFreeCode(secrets: readonly KnownSecret[]): Promise<void> {
    if (!this.tool?.freeCode) return;
    for (const { name } of entriesOf(secrets)) await this.#keyring.resolve({ from: "entry", name });
  }

  async #conclude(outcome: Outcome): Promise<CallResult> {
    this.#concealment.endOutput();
    return this.#masked(outcome, await this.#secretsToStore([outcome.data, outcome.facts ?? null]));
  }

  #masked(outcome: Outcome, found: readonly KnownSecret[]): CallResult {
    const concealment = this.#concealment;
    const maskedData = found.length === 0 ? outcome.data : concealment.mask(outcome.data);
    return {
      outcome: outcome.status === "error" ? { ...outcome, error: this.#maskFailure(outcome.error) } : outcome,
      ...(maskedData !== outcome.data && { maskedData }),
      foundSecrets: [...new Set([...this.#stored, ...found])].filter(
        (secret) => !this.call.knownSecrets.includes(secret),
      ),
      used: this.#keyring.used,
    };
  }

  /** The code and kind stay as they are, since rules route on them. */
  #maskFailure(error: Failure): Failure {
    const { message, hint, details } = error;
    const shown = { message, ...(hint !== undefined && { hint }), ...(details && { details }) };
    return { ...error, ...this.#concealment.mask(shown) };
  }

  /** The secrets in a value that is about to be stored. A strict one may not rest outside its regions. */
  async #secretsToStore(value: Json): Promise<KnownSecret[]> {
    const secrets = this.#concealment.find(value);
    const regions = this.storeRegions ?? [this.call.caller.region];
    for (const { entry, confinedTo } of secrets.flatMap(({ bounds = [] }) => bounds)) {
      const outside = regions.filter((region) => confinedTo?.includes(region?.toLowerCase() ?? "") === false);
      if (outside.length === 0) continue;
      const place = outside.map((region) => region ?? "an unknown region").join(", ");
      await this.#keyring.recordRefusal(entry, `the store in ${place}`);
      throw new KeywardError(
        "residency_violation",
        `The result holds the strict secret \`${entry}\`, which may not be stored in ${place}. The tool ran, and its result was dropped.`,
        "Keep the secret out of the result, or run the playbook on a store in one of its allowed regions.",
      );
    }
    return secrets;
  }
}

/** The entries behind these secrets that limit where they may be sent. */
function entriesOf(secrets: readonly KnownSecret[]): CarriedEntry[] {
  return secrets
    .flatMap(({ bounds = [] }) => bounds)
    .filter(({ destinations }) => destinations.length > 0)
    .map(({ entry, destinations }) => ({ name: entry, destinations }));
}
