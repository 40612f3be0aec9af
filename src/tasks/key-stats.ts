// Exact key statistics of a partition: its number of records and keys, and its heavy hitters. A reduce task sees all pairs
// of a key together, so they cost one comparison for each key.
import type { ByteSink } from "../util/bytes.ts";

const MAX_HEAVY_HITTERS = 5;

/** A group's shuffle key as Latin-1, and its number of emitted pairs. */
export type GroupCount = readonly [groupKey: string, recordCount: number];

/** For one partition, or one key range of it. */
export interface KeyStats {
  readonly recordCount: number;
  readonly keyCount: number;
  /** In descending order of count. */
  readonly heavyHitters: readonly GroupCount[];
  /** The first and last groups of the range, which may continue in the adjacent ranges. */
  readonly first?: GroupCount;
  readonly last?: GroupCount;
}

export class KeyStatsCollector {
  recordCount = 0;
  private keyCount = 0;
  private readonly heavyHitters: GroupCount[] = [];
  /** The count that a group must exceed to become a heavy hitter. */
  private threshold = 0;
  private first: GroupCount | undefined = undefined;
  private lastKey: ByteSink | undefined = undefined;
  private lastRecordCount = 0;

  /** `groupKey` must be the same object in every call, and must still hold the last key at `finish`. */
  add(groupKey: ByteSink, recordCount: number): void {
    this.recordCount += recordCount;
    this.keyCount++;
    this.lastRecordCount = recordCount;
    if (recordCount > this.threshold) this.addHeavyHitter(groupKey, recordCount);
  }

  finish(): KeyStats {
    const { recordCount, keyCount, heavyHitters, first, lastKey } = this;
    return { recordCount, keyCount, heavyHitters, first, last: lastKey && toGroupCount(lastKey, this.lastRecordCount) };
  }

  private addHeavyHitter(groupKey: ByteSink, recordCount: number): void {
    const { heavyHitters } = this;
    heavyHitters.push(toGroupCount(groupKey, recordCount));
    this.first ??= heavyHitters[0];
    this.lastKey = groupKey;
    heavyHitters.sort(compareByDescendingCount).splice(MAX_HEAVY_HITTERS);
    this.threshold = heavyHitters[MAX_HEAVY_HITTERS - 1]?.[1] ?? 0;
  }
}

function toGroupCount(groupKey: ByteSink, recordCount: number): GroupCount {
  return [groupKey.getWrittenBytes().toString("latin1"), recordCount];
}

function compareByDescendingCount(a: GroupCount, b: GroupCount): number {
  return b[1] - a[1] || (a[0] < b[0] ? -1 : 1);
}

/** Returns the statistics that one task would have collected for two adjacent ranges. */
export function mergeKeyStats(earlier: KeyStats, later: KeyStats): KeyStats {
  const { last } = earlier;
  const { first } = later;
  const spanning: GroupCount | undefined =
    last && first && last[0] === first[0] ? [last[0], last[1] + first[1]] : undefined;
  const getMerged = (group: GroupCount) => (group[0] === spanning?.[0] ? spanning : group);
  const candidates = new Set(
    [...earlier.heavyHitters, ...later.heavyHitters, ...(spanning ? [spanning] : [])].map(getMerged),
  );
  const edges = [earlier.first ?? first, later.last ?? last].map((group) => group && getMerged(group));
  return {
    recordCount: earlier.recordCount + later.recordCount,
    keyCount: earlier.keyCount + later.keyCount - (spanning ? 1 : 0),
    heavyHitters: [...candidates].sort(compareByDescendingCount).slice(0, MAX_HEAVY_HITTERS),
    first: edges[0],
    last: edges[1],
  };
}
