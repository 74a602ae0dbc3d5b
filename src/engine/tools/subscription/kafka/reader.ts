import type { Connection } from "@platformatic/kafka";
import type { KafkaCluster } from "./cluster.js";
import { protocolError } from "./errors.js";
import { type PlacedRecord, committedRecords } from "./records.js";
import * as requests from "./requests.js";

export interface TopicAndGroup {
  readonly topic: string;
  readonly group: string;
}

/** A topic, read from a group's offsets. */
export class TopicReader {
  private constructor(
    private readonly names: TopicAndGroup,
    private readonly coordinator: Connection,
    private readonly partitionsByLeader: ReadonlyMap<Connection, number[]>,
    /** After the group's last commit, or at the oldest message that the topic still has. Fetching moves them on. */
    readonly positions: requests.Positions,
  ) {}

  static async open(cluster: KafkaCluster, names: TopicAndGroup): Promise<TopicReader> {
    const { topic, group } = names;
    const broker = await cluster.anyBroker();
    const newest = (await requests.apiVersions.async(broker)).get(requests.METADATA_KEY) ?? 0;
    const leaders = await requests.metadata(newest >= 4 ? 4 : 1).async(broker, topic);
    const partitionsByLeader = new Map<Connection, number[]>();
    for (const [partition, address] of leaders) {
      if (!address) throw protocolError("LEADER_NOT_AVAILABLE", true);
      const leader = await cluster.broker(address);
      if (!partitionsByLeader.get(leader)?.push(partition)) partitionsByLeader.set(leader, [partition]);
    }
    const coordinator = await cluster.broker(await requests.findCoordinator.async(broker, group));
    const positions = await requests.committedOffsets.async(coordinator, group, topic, [...leaders.keys()]);
    for (const [leader, partitions] of partitionsByLeader) {
      for (const [partition, oldest] of await requests.oldestOffsets.async(leader, topic, partitions)) {
        advance(positions, partition, oldest);
      }
    }
    return new TopicReader(names, coordinator, partitionsByLeader, positions);
  }

  /** Asks every partition once. Their records take turns, so that no partition starves the others. */
  async fetch(waitMs: number): Promise<{ records: PlacedRecord[]; moved: boolean }> {
    const positionOf = (partition: number): bigint => this.positions.get(partition) ?? 0n;
    const replies = [...this.partitionsByLeader].map(([leader, partitions]) => {
      const from = new Map(partitions.map((partition) => [partition, positionOf(partition)]));
      return requests.fetchBatches.async(leader, this.names.topic, from, waitMs);
    });
    let moved = false;
    const turns = (await Promise.all(replies)).flat().flatMap((fetched) => {
      const { records, next } = committedRecords(fetched, positionOf(fetched.partition));
      if (advance(this.positions, fetched.partition, next)) moved = true;
      return records.map((record, turn) => ({ turn, record }));
    });
    return { records: turns.sort((a, b) => a.turn - b.turn).map(({ record }) => record), moved };
  }

  async commit(positions: requests.Positions): Promise<void> {
    await requests.commitOffsets.async(this.coordinator, this.names.group, this.names.topic, positions);
  }
}

/** Moves a position forward, and never back. Says whether it moved. */
export function advance(positions: requests.Positions, partition: number, offset: bigint): boolean {
  const isAhead = offset > (positions.get(partition) ?? -1n);
  if (isAhead) positions.set(partition, offset);
  return isAhead;
}
