import type { KeyCount } from "../../diagnostics/key-distribution.ts";
import { MARGIN_STANDARD_ERRORS } from "../../diagnostics/skew.ts";
import type { JobSpec } from "../../plan/job-spec.ts";
import type { MapOutputPair } from "./task-listener.ts";

const MAX_KEYS_WITH_VALUES = 1000;
const MAX_VALUES_PER_KEY = 8;
/** Fewer ranges do not give an estimate of the variance between ranges. */
const MIN_RANGE_COUNT = 16;

interface HistogramEntry extends KeyCount {
  records: number;
  /** The entry of the same key in another partition. */
  readonly next: HistogramEntry | undefined;
  /** Consecutive values of the key, for the associativity check of `combine`. */
  values: unknown[] | undefined;
}

/** Counts the map output of a dry run exactly, by key and partition. */
export class KeyHistogram {
  readonly entries: HistogramEntry[] = [];
  /** The entry of each pair, in the order of emission. */
  readonly sequence: HistogramEntry[] = [];
  /** For each pair in `sequence`, the index of the range that it came from. */
  private readonly rangeIndexes: number[] = [];
  private readonly entriesByKey = new Map<string, HistogramEntry>();
  private readonly copyValue: ((value: unknown) => unknown) | undefined;
  private keysWithValuesCount = 0;

  constructor({ combine, value }: JobSpec) {
    this.copyValue = combine ? value?.codec.copy : undefined;
  }

  add({ encodedKey, partition, value }: MapOutputPair, rangeIndex: number): void {
    const head = this.entriesByKey.get(encodedKey);
    let entry = head;
    while (entry !== undefined && entry.partition !== partition) entry = entry.next;
    if (entry === undefined) {
      entry = { encodedKey, partition, records: 0, next: head, values: undefined };
      this.entriesByKey.set(encodedKey, entry);
      this.entries.push(entry);
    }
    entry.records++;
    this.sequence.push(entry);
    this.rangeIndexes.push(rangeIndex);
    if (this.copyValue === undefined) return;
    // The first keys may each have only one value, so a second quota is reserved for keys that repeat.
    if (entry.values === undefined && this.keysWithValuesCount < MAX_KEYS_WITH_VALUES * Math.min(entry.records, 2)) {
      entry.values = [];
      this.keysWithValuesCount++;
    }
    if (entry.values !== undefined && entry.values.length < MAX_VALUES_PER_KEY)
      entry.values.push(this.copyValue(value));
  }

  /**
   * Returns the margin of error of each partition's pair count. Adjacent records are correlated, so this is a cluster
   * sample of ranges: the standard error comes from the variance of the partition's fraction between ranges.
   */
  computeMargins(): Map<number, number> {
    const { sequence, rangeIndexes } = this;
    // For each partition, with x its pairs in a range and n all pairs in that range: the sums of x, x² and xn.
    const sumsByPartition = new Map<number, { x: number; xx: number; xn: number }>();
    let sumOfSquaredSizes = 0;
    let rangeCount = 0;
    for (let start = 0, end = 0; start < sequence.length; start = end) {
      const counts = new Map<number, number>();
      for (; rangeIndexes[end] === rangeIndexes[start]; end++)
        counts.set(sequence[end]!.partition, (counts.get(sequence[end]!.partition) ?? 0) + 1);
      rangeCount++;
      sumOfSquaredSizes += (end - start) ** 2;
      for (const [partition, count] of counts) {
        const sums = sumsByPartition.getOrInsert(partition, { x: 0, xx: 0, xn: 0 });
        sums.x += count;
        sums.xx += count ** 2;
        sums.xn += count * (end - start);
      }
    }
    return new Map(
      Array.from(sumsByPartition, ([partition, { x, xx, xn }]) => {
        const fraction = x / sequence.length;
        const standardError = Math.sqrt(Math.max(xx - 2 * fraction * xn + fraction ** 2 * sumOfSquaredSizes, 0));
        return [partition, rangeCount < MIN_RANGE_COUNT ? Infinity : MARGIN_STANDARD_ERRORS * standardError];
      }),
    );
  }
}
