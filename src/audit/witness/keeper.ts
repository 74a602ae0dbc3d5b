import { KeywardError } from "../../core/errors.js";
import type { Database } from "../../store/database.js";
import type { Store } from "../../store/index.js";
import { retryConflicts } from "../../store/statements.js";
import { GENESIS } from "../chain.js";
import { type Checkpoint, commitmentIn, isGenuine } from "../checkpoint.js";
import { withFinding } from "../commitment.js";
import { identityOf } from "../identity.js";
import { type AuditWriter, administrative } from "../record.js";
import { isoTime } from "../times.js";
import { type Countersignature, type Loss, countersign, isAcknowledged, saveLoss, storedLosses } from "./statements.js";
import type { WitnessReply, WitnessRequest } from "./wire.js";

const MAX_WRITERS_PER_PEER = 10_000;

interface Kept {
  readonly number: number;
  /** `disputed` once a checkpoint that did not continue it was refused, and `lost` after an acknowledged restore. */
  readonly state: "kept" | "disputed" | "lost";
  readonly countersignature: Countersignature;
}

/** The witness's side: keeps and countersigns the checkpoints of other regions' logs. */
export class CheckpointKeeper {
  readonly #database: Database;

  constructor(
    private readonly store: Store,
    private readonly log: AuditWriter,
  ) {
    this.#database = store.database;
  }

  /** A log belongs to the key that first sent it. */
  async serve(request: WitnessRequest, peer: string, region: string): Promise<WitnessReply> {
    const { log, public_key, checkpoint, loss } = request;
    const sql = "SELECT writer, log, public_key FROM audit_witnessed_writers WHERE log = ? OR peer = ?";
    const known = await this.#database.query<{ writer: string; log: string; public_key: string }>(sql, [log, peer]);
    const writers = new Set(known.flatMap((one) => (one.log === log ? one.writer : [])));
    const named = [checkpoint?.writer, loss?.writer].filter((writer) => writer !== undefined);
    if (
      log === (await identityOf(this.store)).name ||
      known.some((one) => one.log === log && one.public_key !== public_key) ||
      named.some((writer) => !new RegExp(`^${log}-\\d{1,9}$`).test(writer)) ||
      (checkpoint && !(commitmentIn(checkpoint) && isGenuine(checkpoint, public_key))) ||
      (loss && !isAcknowledged(loss, public_key))
    ) {
      const message = `The request is not signed by the key of ${log}, or that is this server's own log.`;
      throw new KeywardError("forbidden", message, "Each region needs a store of its own.");
    }
    if (checkpoint && !writers.has(checkpoint.writer) && known.length >= MAX_WRITERS_PER_PEER) {
      throw new KeywardError(
        "too_large",
        `\`${peer}\` has sent ${MAX_WRITERS_PER_PEER} writers.`,
        "See docs/limits.md.",
      );
    }
    const refusal =
      (loss && (await this.#acceptLoss(loss, peer))) ??
      (checkpoint && (await retryConflicts(() => this.#keep(checkpoint, request, peer, region))));
    if (checkpoint) writers.add(checkpoint.writer);
    const held = await Promise.all([...writers].map((writer) => lastKept(this.#database, writer)));
    return {
      held: held.flatMap((one) => one?.countersignature ?? []),
      other_logs: [...new Set(known.map((one) => one.log))].filter((name) => name !== log),
      refusal,
      losses: loss && (await storedLosses(this.#database)).filter(({ writer }) => writers.has(writer)),
    };
  }

  async #keep(
    checkpoint: Checkpoint,
    request: WitnessRequest,
    peer: string,
    region: string,
  ): Promise<string | undefined> {
    const { writer, seq, time } = checkpoint;
    // Read before the last checkpoint, so that the insert conflicts if another request got in between.
    const [newest] = await this.#database.query<{ number: number | null }>(
      "SELECT max(number) AS number FROM audit_witnessed WHERE writer = ?",
      [writer],
    );
    const last = await lastKept(this.#database, writer);
    if (last) {
      const before = last.countersignature.checkpoint;
      if (before.findings_signature === checkpoint.findings_signature) return undefined;
      if (request.continues?.seq !== before.seq) return `The last checkpoint here is of record ${before.seq}.`;
      const refusal = discontinuity(before, checkpoint, request.continues);
      if (refusal) return this.#dispute(last, refusal, peer);
    }
    const restores = (await storedLosses(this.#database)).filter((loss) => loss.writer === writer).length;
    const claim = { checkpoint, witness: region, time: isoTime(Date.now()), restores };
    const body = JSON.stringify(await countersign(await identityOf(this.store), claim));
    await this.#database.commit([
      {
        sql: `INSERT INTO audit_witnessed_writers (writer, log, public_key, peer) VALUES (?, ?, ?, ?)
              ON CONFLICT DO NOTHING`,
        params: [writer, request.log, request.public_key, peer],
      },
      {
        sql: "INSERT INTO audit_witnessed (writer, number, seq, time, state, body) VALUES (?, ?, ?, ?, 'kept', ?)",
        params: [writer, (newest?.number ?? 0) + 1, seq, time, body],
      },
    ]);
    return undefined;
  }

  /** The sender tries again every minute, and only the first refusal is recorded. */
  async #dispute({ number, state, countersignature }: Kept, refusal: string, client: string): Promise<string> {
    if (state === "disputed") return refusal;
    const { writer, seq, hash } = countersignature.checkpoint;
    const draft = administrative("witness", { client, name: writer, detail: { refusal, seq, hash } });
    await this.log.append({ ...draft, outcome: "failed", code: "conflict" });
    const sql = "UPDATE audit_witnessed SET state = 'disputed' WHERE writer = ? AND number = ? AND state = 'kept'";
    await this.#database.commit([{ sql, params: [writer, number] }]);
    return refusal;
  }

  async #acceptLoss(loss: Loss, client: string): Promise<string | undefined> {
    const { signature, writer, ...detail } = loss;
    if ((await storedLosses(this.#database)).some((one) => one.signature === signature)) return undefined;
    const last = (await lastKept(this.#database, writer))?.countersignature.checkpoint;
    const agreed = (await lastKept(this.#database, writer, "seq <= ?", loss.after_seq))?.countersignature.checkpoint;
    if (!last || loss.until < last.time || (loss.since ?? "") > (agreed?.time ?? "")) {
      return "The acknowledgement does not cover all the time for which records are lost.";
    }
    await this.log.append(administrative("restore", { client, name: writer, detail }));
    const sql = "UPDATE audit_witnessed SET state = 'lost' WHERE writer = ? AND seq > ?";
    await this.#database.commit([saveLoss(loss), { sql, params: [writer, loss.after_seq] }]);
    return undefined;
  }
}

/** For an export: of each writer that this store witnesses, the period's first checkpoint and the two around its end. */
export async function witnessedAround(
  database: Database,
  since: string | undefined,
  until: string,
): Promise<Checkpoint[]> {
  const checkpoints = new Map<string, Checkpoint>();
  for (const { writer } of await database.query<{ writer: string }>("SELECT writer FROM audit_witnessed_writers")) {
    const sides = [
      await lastKept(database, writer, "time >= ?", since ?? "", "ASC"),
      await lastKept(database, writer, "time < ?", until),
      await lastKept(database, writer, "time >= ?", until, "ASC"),
    ];
    for (const { checkpoint } of sides.flatMap((one) => one?.countersignature ?? [])) {
      checkpoints.set(checkpoint.signature, checkpoint);
    }
  }
  return [...checkpoints.values()];
}

async function lastKept(
  database: Database,
  writer: string,
  condition = "seq > ?",
  bound: string | number = 0,
  order: "ASC" | "DESC" = "DESC",
): Promise<Kept | undefined> {
  const [row] = await database.query<Omit<Kept, "countersignature"> & { body: string }>(
    `SELECT number, state, body FROM audit_witnessed WHERE writer = ? AND state <> 'lost' AND ${condition}
     ORDER BY time ${order}, number ${order} LIMIT 1`,
    [writer, bound],
  );
  return row && { ...row, countersignature: JSON.parse(row.body) as Countersignature };
}

/** The findings are proved to continue. For the other records, the witness has the sender's word and the old hash. */
function discontinuity(
  before: Checkpoint,
  next: Checkpoint,
  { hash, findings }: NonNullable<WitnessRequest["continues"]>,
): string | undefined {
  const place = `record ${before.seq} of ${before.writer}`;
  if (hash === null) return `The store no longer has ${place}.`;
  if (hash !== before.hash || next.seq <= before.seq || next.time < before.time)
    return `The store has another ${place}.`;
  const isRestarted = next.findings_from !== before.findings_from && (next.findings_from ?? 0) >= before.seq;
  const isSameStart = isRestarted || next.findings_from === before.findings_from;
  const expected = findings.reduce(withFinding, isRestarted ? GENESIS : (before.findings_hash ?? ""));
  return isSameStart && expected === next.findings_hash ? undefined : `The findings up to ${place} have changed.`;
}
