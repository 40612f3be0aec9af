// Map-side pruning for many groups, where compacting the sort buffer would cost too much and each lookup misses the CPU
// cache. A combine table holds prefixes of each group's first sort keys so far. The newest records of the buffer are
// looked up in a batch, and those that sort after all of their group's prefixes are removed.
import { ByteSink } from "../util/bytes.ts";
import { CombineTable, foundSlots, MAX_BATCH_KEYS } from "./combine-table.ts";
import { RECORD_HEADER_BYTES } from "./radix-sort.ts";
import type { SortBuffer } from "./sort-buffer.ts";
import { HAS_MORE_BYTES, readSearchWord, STEP_BYTES } from "./splitters.ts";

/** The prefixes of a group are kept in order by insertion. */
export const MAX_FILTERED_RECORDS_PER_GROUP = 16;
/** A prefix is two search words. */
const PREFIX_SLOTS = 2;
const MAX_BATCH_BYTES = 64 * 1024;
/** Filtering stops if the table fills up before this fraction of the records has been removed. */
const MIN_DROP_RATE = 1 / 4;

export class ThresholdFilter {
  isEnabled = true;
  private readonly table: CombineTable;
  private readonly slotCount: number;
  private readonly batchSize: number;
  /** For each record of the batch, the offset at which its group's key ends. */
  private readonly groupEnds = new Int32Array(MAX_BATCH_KEYS);
  private readonly keptRecords = new ByteSink();
  /** The offset of the batch's first record. */
  private batchStart = 0;
  private recordCount = 0;
  private dropCount = 0;

  constructor(memory: Buffer, maxRecordsPerGroup: number) {
    this.slotCount = PREFIX_SLOTS * maxRecordsPerGroup;
    this.table = new CombineTable(memory, this.slotCount);
    this.batchSize = Math.min(MAX_BATCH_KEYS, this.table.capacity);
  }

  reset(): void {
    this.table.clear();
    this.table.batch.clear();
    this.isEnabled = true;
    this.recordCount = this.dropCount = 0;
  }

  /** Adds the last record of `buffer` to the batch. Its key begins at `keyStart`, and its sort fields at `groupEnd`. */
  addRecord(buffer: SortBuffer, keyStart: number, groupEnd: number): void {
    const { batch } = this.table;
    if (batch.count === 0) this.batchStart = keyStart - RECORD_HEADER_BYTES;
    this.groupEnds[batch.count] = groupEnd;
    batch.add(0, buffer.sink, keyStart, groupEnd);
    if (batch.count === this.batchSize || buffer.isFull || buffer.sink.length - this.batchStart > MAX_BATCH_BYTES)
      this.filterBatch(buffer);
  }

  /** Must be called before `buffer` is read. */
  filterBatch(buffer: SortBuffer): void {
    const { table, groupEnds, keptRecords, batchStart } = this;
    const { count, keys } = table.batch;
    // Large records stay where they are, so that they are not held twice.
    if (count === 0 || buffer.sink.length - batchStart > 4 * MAX_BATCH_BYTES) {
      table.batch.clear();
      return;
    }
    if (!table.hasCapacity(count, keys.length)) {
      this.isEnabled = this.dropCount >= MIN_DROP_RATE * this.recordCount;
      this.recordCount = this.dropCount = 0;
      table.clear();
    }
    table.lookUpBatch();
    const { view } = buffer.sink;
    let keptCount = 0;
    keptRecords.length = 0;
    for (let index = 0, start = batchStart; index < count; index++) {
      const keyEnd = start + RECORD_HEADER_BYTES + view.getInt32(start, true);
      const end = keyEnd + view.getInt32(start + 4, true);
      if (this.tryInsert(foundSlots[index]!, view, groupEnds[index]!, keyEnd)) {
        keptRecords.writeRange(buffer.sink, start, end);
        keptCount++;
      }
      start = end;
    }
    table.batch.clear();
    buffer.removeLastRecords(batchStart, count);
    buffer.addRecords(keptRecords, 0, keptRecords.length, keptCount);
    this.recordCount += count;
    this.dropCount += count - keptCount;
  }

  /** Returns false if enough earlier records of the group sort before the sort key from `start` to `end`, or tie with it. */
  private tryInsert(foundSlot: number, view: DataView, start: number, end: number): boolean {
    const { slots } = this.table;
    const first = Math.abs(foundSlot);
    let slot = first + this.slotCount - PREFIX_SLOTS;
    if (foundSlot < 0) for (let empty = first; empty <= slot; empty += PREFIX_SLOTS) slots[empty] = Infinity;
    const high = readSearchWord(view, start, end);
    if (high > slots[slot]!) return false;
    const low = end - start > STEP_BYTES ? readSearchWord(view, start + STEP_BYTES, end) : 0;
    // Equal prefixes prove a tie only if they are entire keys.
    if (high === slots[slot] && low >= slots[slot + 1]!) return low === slots[slot + 1] && low % 8 === HAS_MORE_BYTES;
    for (
      ;
      slot > first && (high < slots[slot - 2]! || (high === slots[slot - 2] && low < slots[slot - 1]!));
      slot -= PREFIX_SLOTS
    ) {
      slots[slot] = slots[slot - 2]!;
      slots[slot + 1] = slots[slot - 1]!;
    }
    slots[slot] = high;
    slots[slot + 1] = low;
    return true;
  }
}
