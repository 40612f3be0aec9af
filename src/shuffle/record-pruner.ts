// Map-side pruning, for a job that reads only the first values of each key: a top-N, a top-N for each group, or a distinct.
//
// Whenever the sort buffer is full, it is compacted to the first records of each group. The last record of a complete
// group becomes its threshold, and a later record that does not sort before that is dropped before its value is written.
// Compaction stops once it cannot free enough memory, and the buffer then spills as in any job. With many groups of
// few records, threshold-filter.ts takes over.
import { markMutable } from "../codegen/specialization.ts";
import { ByteSink, type ByteSource, compareBytes, hashBytes } from "../util/bytes.ts";
import { clamp, KB, MB } from "../util/numbers.ts";
import type { Arena } from "./arena.ts";
import { MAX_CACHED_ENTRIES } from "./combine-table.ts";
import { RECORD_HEADER_BYTES } from "./radix-sort.ts";
import { getSortBytes, type SortBuffer } from "./sort-buffer.ts";
import { MAX_FILTERED_RECORDS_PER_GROUP, ThresholdFilter } from "./threshold-filter.ts";

/** The first compaction comes early, so that there soon are thresholds. */
const MIN_COMPACTION_BYTES = 256 * KB;
const MAX_COMPACTION_BYTES = 8 * MB;
/** The next compaction starts when the buffer has this many times the bytes that the last one kept. */
const GROWTH_FACTOR = 4;
/** A slot is the hash of a group's key, and the offset of its threshold in `keptRecords`, which is never 0. */
const SLOT_WORDS = 2;
/** After compaction has stopped, the thresholds are abandoned if too few of this many lookups drop a record. */
const LOOKUPS_PER_CHECK = 65_536;
const MIN_DROP_RATE = 1 / 8;

export interface PrunerOptions {
  readonly maxRecordsPerGroup: number;
  /** The length of the prefix that precedes each group's key. It must be a function of that key. */
  readonly prefixBytes: number;
  /** Advances past a group's key. Undefined if no sort fields follow it. */
  readonly skipGroupKey: ((source: ByteSource) => unknown) | undefined;
}

export class RecordPruner {
  /** If false, `tryDrop` need not be called. */
  hasThresholds = false;
  /** The size at which the buffer must be compacted, or undefined if compaction has stopped. */
  compactionBytes: number | undefined = undefined;
  /** Once it is set, it replaces compaction and the thresholds for all tasks. */
  filter: ThresholdFilter | undefined = undefined;
  /** Holds `keptRecords`, or the table of `filter`. */
  private readonly memory: Buffer;
  private readonly options: PrunerOptions;
  private readonly maxCompactionBytes: number;
  /** What the last compaction kept, in the layout of the sort buffer. */
  private readonly keptRecords: ByteSink;
  /** A hash table with linear probing. */
  private readonly slots: Int32Array;
  private slotMask = 0;
  private lookupCount = 0;
  private dropCount = 0;

  /** Takes at most about a quarter of the free memory of `arena`. */
  constructor(options: PrunerOptions, arena: Arena) {
    this.options = options;
    this.maxCompactionBytes = Math.floor(Math.min(arena.freeBytes / 5, MAX_COMPACTION_BYTES));
    this.memory = arena.allocate(Math.floor(arena.freeBytes / 5));
    this.keptRecords = new ByteSink(this.memory);
    const table = arena.allocate(2 ** Math.floor(Math.log2(this.maxCompactionBytes / 4)));
    this.slots = new Int32Array(table.buffer, table.byteOffset, table.length / 4);
    markMutable(this, "filter");
  }

  /** Starts a task. Thresholds apply only to later input, so none is kept. */
  reset(): void {
    this.hasThresholds = false;
    if (this.filter) this.filter.reset();
    else this.compactionBytes = Math.min(MIN_COMPACTION_BYTES, this.maxCompactionBytes);
  }

  /**
   * `sink` ends in the key of an unfinished record, whose group's key is from `start` to `groupEnd`. Removes that record,
   * and returns true, if enough earlier records of its group sort before it or tie with it.
   */
  tryDrop(sink: ByteSink, start: number, groupEnd: number): boolean {
    if (++this.lookupCount === LOOKUPS_PER_CHECK) this.checkDropRate();
    const { slots, slotMask } = this;
    const { prefixBytes } = this.options;
    const { view } = sink;
    const keptView = this.keptRecords.view;
    const hash = hashBytes(view, start, groupEnd, 0);
    for (let slot = hash & slotMask; slots[slot + 1] !== 0; slot = (slot + SLOT_WORDS) & slotMask) {
      if (slots[slot] !== hash) continue;
      const thresholdStart = slots[slot + 1]!;
      const thresholdLength = keptView.getInt32(thresholdStart - prefixBytes - RECORD_HEADER_BYTES, true) - prefixBytes;
      const groupLength = groupEnd - start;
      if (
        compareBytes(view, start, groupLength, keptView, thresholdStart, Math.min(groupLength, thresholdLength)) !== 0
      )
        continue;
      const sortLength = sink.length - groupEnd;
      const thresholdSortStart = thresholdStart + groupLength;
      if (compareBytes(view, groupEnd, sortLength, keptView, thresholdSortStart, thresholdLength - groupLength) < 0)
        return false;
      sink.length = start - prefixBytes - RECORD_HEADER_BYTES;
      this.dropCount++;
      return true;
    }
    return false;
  }

  /** Leaves only the first records of each group in `buffer`, and updates `compactionBytes`. */
  compact(buffer: SortBuffer): void {
    const { keptRecords, maxCompactionBytes } = this;
    const recordCount = buffer.count;
    const recordBytes = getSortBytes(buffer.sink.length, recordCount) / recordCount;
    const { keptCount, groupCount } = this.copyFirstRecords(buffer);
    buffer.clear();
    buffer.addRecords(keptRecords, 0, keptRecords.length, keptCount);

    const { maxRecordsPerGroup } = this.options;
    if (
      groupCount > MAX_CACHED_ENTRIES &&
      maxRecordsPerGroup > 0 &&
      maxRecordsPerGroup <= MAX_FILTERED_RECORDS_PER_GROUP
    ) {
      this.filter = new ThresholdFilter(this.memory, maxRecordsPerGroup);
      this.hasThresholds = false;
      this.compactionBytes = undefined;
      return;
    }

    // If most records start a group, the number of groups in the input is estimated from their collisions.
    const totalGroupCount = groupCount * Math.max(1, recordCount / (2 * (recordCount - groupCount)));
    const isFirst = this.compactionBytes! <= MIN_COMPACTION_BYTES;
    const isFutile = isFirst && totalGroupCount * maxRecordsPerGroup * recordBytes > 2 * maxCompactionBytes;
    const keptBytes = getSortBytes(keptRecords.length, keptCount);
    this.compactionBytes =
      isFutile || keptBytes > maxCompactionBytes / 2
        ? undefined
        : Math.min(Math.max(GROWTH_FACTOR * keptBytes, MIN_COMPACTION_BYTES), maxCompactionBytes);
    this.lookupCount = this.dropCount = 0;
  }

  /** Fills `keptRecords` and the table of thresholds. */
  private copyFirstRecords(buffer: SortBuffer): { keptCount: number; groupCount: number } {
    const { keptRecords: kept, slots } = this;
    const { maxRecordsPerGroup, prefixBytes, skipGroupKey } = this.options;
    const wordCount = clamp(2 ** Math.ceil(Math.log2(2 * buffer.count)) * SLOT_WORDS, SLOT_WORDS, slots.length);
    slots.fill(0, 0, wordCount);
    this.slotMask = wordCount - SLOT_WORDS;
    let freeSlotCount = wordCount / SLOT_WORDS / 2;
    this.hasThresholds = false;
    kept.length = 0;

    let [keptCount, groupCount, groupSize, groupStart, groupLength] = [0, 0, 0, 0, 0];
    const run = buffer.sort();
    for (let record = run.next(); record !== undefined; record = run.next()) {
      const { view, keyStart, keyEnd, valueEnd } = record;
      const comparedLength = Math.min(groupLength, keyEnd - keyStart);
      const keptStart = kept.length + RECORD_HEADER_BYTES;
      if (groupCount === 0 || compareBytes(kept.view, groupStart, groupLength, view, keyStart, comparedLength) !== 0) {
        record.readOffset = keyStart + prefixBytes;
        skipGroupKey?.(record);
        groupStart = keptStart;
        groupLength = (skipGroupKey ? record.readOffset : keyEnd) - keyStart;
        groupSize = 0;
        groupCount++;
      }
      if (++groupSize > maxRecordsPerGroup) continue;
      kept.reserve(RECORD_HEADER_BYTES);
      kept.view.setInt32(kept.length, keyEnd - keyStart, true);
      kept.view.setInt32(kept.length + 4, valueEnd - keyEnd, true);
      kept.length = keptStart;
      kept.writeRange(record, keyStart, valueEnd);
      keptCount++;
      if (groupSize === maxRecordsPerGroup && freeSlotCount-- > 0)
        this.addThreshold(keptStart + prefixBytes, keptStart + groupLength);
    }
    return { keptCount, groupCount };
  }

  private addThreshold(start: number, groupEnd: number): void {
    const { slots, slotMask } = this;
    const hash = hashBytes(this.keptRecords.view, start, groupEnd, 0);
    let slot = hash & slotMask;
    while (slots[slot + 1] !== 0) slot = (slot + SLOT_WORDS) & slotMask;
    slots[slot] = hash;
    slots[slot + 1] = start;
    this.hasThresholds = true;
  }

  private checkDropRate(): void {
    if (this.compactionBytes === undefined && this.dropCount < MIN_DROP_RATE * this.lookupCount)
      this.hasThresholds = false;
    this.lookupCount = this.dropCount = 0;
  }
}
