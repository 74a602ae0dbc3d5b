import { KeywardError, asKeywardError } from "../../core/errors.js";
import type { Json } from "../../core/json.js";
import type { Database } from "../../store/database.js";
import type { Store } from "../../store/index.js";
import { type Checkpoint, hashAt, isGenuine } from "../checkpoint.js";
import { checkpointAt, findingRows } from "../commitment.js";
import { type LogIdentity, identityOf } from "../identity.js";
import { nearest, writersOf, newestRow } from "../scan.js";
import { isoTime } from "../times.js";
import { findCountersigned, saveCountersignature } from "./countersigned.js";
import { type Countersignature, type Loss, isAcknowledged, isCountersigned, saveLoss } from "./statements.js";
import { MAX_FINDINGS_PER_REQUEST, type WitnessReply, type WitnessRequest, witnessReplySchema } from "./wire.js";

/** The way to the brokers, which are this log's witnesses. */
export interface WitnessLink {
  regions(): readonly string[];
  call(region: string, request: WitnessRequest): Promise<Json | undefined>;
}

export const noWitnesses: WitnessLink = { regions: () => [], call: () => Promise.resolve(undefined) };

export interface WitnessStatus {
  readonly region: string;
  readonly state: "agrees" | "disagrees" | "unreachable";
  readonly message: string;
  /** How many records came after the last checkpoints that this witness countersigned. */
  readonly unwitnessed: number;
  /** The time of the oldest of them. */
  readonly unwitnessed_since: string | null;
  /** Other logs that the witness has had from this peer, as it has when the store was replaced. */
  readonly other_logs: readonly string[];
  /** The last checkpoint of each writer that it is known to hold. */
  readonly checkpoints: readonly Checkpoint[];
}

type Question = Omit<WitnessRequest, "log" | "public_key">;

/** This log's side: sends its checkpoints to the witnesses, and compares what they hold with the store. */
export class Witnesses {
  readonly #database: Database;

  constructor(
    private readonly store: Store,
    private readonly link: WitnessLink,
  ) {
    this.#database = store.database;
  }

  get exist(): boolean {
    return this.link.regions().length > 0;
  }

  /** Changes nothing, here or there. */
  ask(): Promise<WitnessStatus[]> {
    return this.send([]);
  }

  /** Has each witness countersign these checkpoints. A witness that fails or refuses shows in its status. */
  async send(checkpoints: readonly Checkpoint[]): Promise<WitnessStatus[]> {
    return Promise.all(this.link.regions().map((region) => this.#sendTo(region, checkpoints)));
  }

  /** Also takes back the earlier losses, which a backup from before them lacks and every export must list. */
  async tellOfLoss(region: string, loss: Loss): Promise<void> {
    const identity = await identityOf(this.store);
    const { refusal, losses = [] } = await this.#call(region, identity, { loss });
    if (refusal) throw new KeywardError("conflict", `The witness in '${region}' refused. ${refusal}`, "Try again.");
    await this.#database.commit(losses.filter((one) => isAcknowledged(one, identity.publicKey)).map(saveLoss));
  }

  async #sendTo(region: string, checkpoints: readonly Checkpoint[]): Promise<WitnessStatus> {
    const identity = await identityOf(this.store);
    let reply: WitnessReply;
    let refusal: string | undefined;
    try {
      reply = await this.#call(region, identity, {});
      for (const checkpoint of checkpoints) {
        reply = await this.#catchUp(region, identity, checkpoint, reply);
        refusal ??= reply.refusal;
      }
    } catch (error) {
      const { code, message } = asKeywardError(error);
      if (code === "store_unavailable") throw error;
      const writers = await writersOf(this.#database);
      const stored = await Promise.all(writers.map((writer) => findCountersigned(this.#database, writer, { region })));
      const gap = await this.#gapAfter(stored.flatMap((one) => one?.checkpoint ?? []));
      return { region, state: "unreachable", message, other_logs: [], checkpoints: [], ...gap };
    }
    const held = reply.held.map(({ checkpoint }) => checkpoint);
    const facts = { region, other_logs: reply.other_logs, checkpoints: held, ...(await this.#gapAfter(held)) };
    for (const { writer, seq, hash, time } of held) {
      if ((await hashAt(this.#database, writer, seq)) === hash) continue;
      const message = `The witness in '${region}' holds a checkpoint of record ${seq} of ${writer}, of ${time}, and the store has no such record.`;
      return { ...facts, state: "disagrees", message };
    }
    if (refusal) return { ...facts, state: "disagrees", message: `The witness in '${region}' refused. ${refusal}` };
    const message = `The witness in '${region}' ${held.length > 0 ? "agrees with the store" : "holds no checkpoint yet"}.`;
    return { ...facts, state: "agrees", message };
  }

  /** Sends the checkpoint, after as many earlier ones as keep each request small. */
  async #catchUp(
    region: string,
    identity: LogIdentity,
    target: Checkpoint,
    known: WitnessReply,
  ): Promise<WitnessReply> {
    const { writer } = target;
    const heldIn = ({ held }: WitnessReply): Countersignature | undefined =>
      held.find(({ checkpoint }) => checkpoint.writer === writer);
    for (let reply: WitnessReply = { ...known, refusal: undefined }; ;) {
      const last = heldIn(reply)?.checkpoint;
      const hash = last && (await hashAt(this.#database, writer, last.seq));
      if (last && last.hash === hash && last.seq >= target.seq) {
        await saveCountersignature(this.#database, region, heldIn(reply));
        return reply;
      }
      const question = last ? await this.#continuation(identity, last, hash ?? null, target) : { checkpoint: target };
      reply = await this.#call(region, identity, question);
      // Another process of this store may have been quicker, which is no refusal.
      if (heldIn(reply)?.checkpoint.seq !== last?.seq) reply = { ...reply, refusal: undefined };
      else return { ...reply, refusal: reply.refusal ?? "It did not keep the checkpoint." };
    }
  }

  async #continuation(
    identity: LogIdentity,
    last: Checkpoint,
    hash: string | null,
    target: Checkpoint,
  ): Promise<Question> {
    const { writer } = target;
    const range = { writer, first: Math.max(last.seq, target.findings_from ?? 0) + 1, last: target.seq };
    const findings: string[] = [];
    const continues = { seq: last.seq, hash, findings };
    for await (const rows of findingRows(this.#database, range, ["hash", "time"])) {
      for (const row of rows) {
        if (findings.push(row.hash) < MAX_FINDINGS_PER_REQUEST) continue;
        return { continues, checkpoint: await checkpointAt(this.#database, identity, { writer, ...row }) };
      }
    }
    return { continues, checkpoint: target };
  }

  async #call(region: string, { name, publicKey }: LogIdentity, question: Question): Promise<WitnessReply> {
    const { data } = witnessReplySchema.safeParse(
      await this.link.call(region, { log: name, public_key: publicKey, ...question }),
    );
    if (data?.held.every((one) => isCountersigned(one) && isGenuine(one.checkpoint, publicKey))) return data;
    throw new KeywardError("broker_unavailable", `The broker for '${region}' did not answer as a witness does.`);
  }

  async #gapAfter(held: readonly Checkpoint[]): Promise<Pick<WitnessStatus, "unwitnessed" | "unwitnessed_since">> {
    let [unwitnessed, since] = [0, Infinity];
    for (const writer of await writersOf(this.#database)) {
      const seq = held.find((one) => one.writer === writer)?.seq ?? 0;
      const next = await nearest(this.#database, writer, seq + 1, "ASC");
      const head = await newestRow(this.#database, writer);
      if (!next || !head) continue;
      unwitnessed += head.seq - next.seq + 1;
      since = Math.min(since, next.time);
    }
    return { unwitnessed, unwitnessed_since: unwitnessed > 0 ? isoTime(since) : null };
  }
}
