// Partial aggregation in a map task: the combiner. Emitted pairs are batched, looked up together in the combine table, and
// aggregated in place. A full table is drained into the sort buffer. The table stays small enough for the CPU cache until
// keys recur after it was drained, so that unique or sorted keys cause no cache misses.
//
// The value of a drained record is the number of emitted pairs (uint32, little-endian), then the serialized aggregate state.
// Holistic aggregates append a part of each list of values. The rest follows in records of 0 pairs, which have no state.
import { type AggregateFunction, compileAggregate } from "../aggregate/aggregate-compiler.ts";
import { AggregateState, PendingValues } from "../aggregate/aggregate-state.ts";
import { CardinalityEstimator } from "../aggregate/cardinality-estimator.ts";
import { bind, type Code, js } from "../codegen/code.ts";
import { compileCode } from "../codegen/compile.ts";
import { markMutable } from "../codegen/specialization.ts";
import type { PartitionFunction } from "../partitioners/partitioner.ts";
import type { JobSpec } from "../plan/job-spec.ts";
import type { Arena } from "../shuffle/arena.ts";
import { CombineTable, foundSlots, MAX_BATCH_KEYS, MAX_CACHED_ENTRIES } from "../shuffle/combine-table.ts";
import type { SortBuffer } from "../shuffle/sort-buffer.ts";
import { generateWriteKey } from "../types/key-code.ts";
import { addMismatchContext } from "../types/type.ts";
import { ByteSink } from "../util/bytes.ts";
import { addErrorLocation } from "../util/errors.ts";
import { formatValue } from "../util/formatting.ts";
import { collectGarbageIfNeeded } from "../util/gc.ts";
import { KB } from "../util/numbers.ts";
import { DictionaryKeyCache } from "./dictionary-key-cache.ts";

/** An entry counts its pairs in 32 bits. */
const MAX_PAIRS_PER_TABLE = 2 ** 29;
/** A large table is used for up to this many times the keys that it holds. */
const MAX_KEYS_PER_ENTRY = 2;
/** If a large table had fewer pairs for each entry, the next one starts small. */
const MIN_PAIRS_PER_ENTRY = 2;
/** Limits the keys and heap values of one batch. */
const MAX_BATCH_BYTES = 64 * KB;

/** Appends records to a sort buffer. */
export interface ShuffleRecordWriter {
  readonly buffer: SortBuffer;
  /** Reserves the partition bytes of a new record, whose key is then written to `buffer.sink`. Returns its start. */
  beginRecord(): number;
  /** Completes a record that represents `pairCount` emitted pairs. */
  endRecord(start: number, keyEnd: number, partition: number, pairCount: number): void;
  /** Stores the contents of `buffer` as a run. */
  spill(): void;
}

/** Statements that set the variable `partition`. At most one is defined. */
export interface PartitionCode {
  /** For dynamic partitioning. It also writes the partition value to the variable `sink`. */
  readonly beforeKey?: Code;
  /** Runs once the key has been validated. */
  readonly afterKey?: Code;
}

export class HashAggregator {
  private readonly job: JobSpec;
  private readonly partitionFunction: PartitionFunction | undefined;
  private readonly output: ShuffleRecordWriter;
  private readonly aggregate: AggregateFunction;
  private readonly table: CombineTable;
  private readonly state: AggregateState;
  private readonly batchSize: number;
  private readonly pending: PendingValues;
  private readonly estimator: CardinalityEstimator;
  /** False while the table is drained at `MAX_CACHED_ENTRIES`. */
  private isLarge = false;
  /** The number of pairs in the table. */
  private pairCount = 0;
  /** Created for the first source that has dictionaries. */
  private keyCache: DictionaryKeyCache | undefined = undefined;
  private readonly maxHeapBytes: number;
  /** Aggregates the first `count` pending values into the slots that `lookUpBatch` found. */
  private readonly updateStates: (count: number) => void;

  constructor(
    job: JobSpec,
    partitionFunction: PartitionFunction | undefined,
    output: ShuffleRecordWriter,
    arena: Arena,
    maxTableBytes: number,
  ) {
    this.job = job;
    this.partitionFunction = partitionFunction;
    this.output = output;
    this.aggregate = compileAggregate(job.value!, job.combine);
    const { slotCount, pendingSlotCount } = this.aggregate;
    const tableMemory = arena.allocate(Math.max(maxTableBytes, CombineTable.getMinBytes(slotCount)));
    this.table = new CombineTable(tableMemory, slotCount);
    this.state = new AggregateState(this.table.slots);
    this.batchSize = Math.min(MAX_BATCH_KEYS, Math.ceil(this.table.capacity / 4));
    this.table.batch.maxCount = this.batchSize;
    this.pending = new PendingValues(this.batchSize * pendingSlotCount);
    this.estimator = new CardinalityEstimator(MAX_KEYS_PER_ENTRY * this.table.capacity);
    this.maxHeapBytes = maxTableBytes / 4;
    this.updateStates = this.compileUpdateStates();
    markMutable(this, "isLarge");
  }

  /** Statements that add the variables `key` and `value` to the batch. */
  generateWrite({ beforeKey, afterKey }: PartitionCode, hasDictionaryIds: boolean): Code {
    const { aggregate } = this;
    const batch = bind(this.table.batch, "batch");
    const bufferValue = js`const pending = ${bind(this.pending, "pending")}, pendingSlot = Math.imul(${batch}.count, ${aggregate.pendingSlotCount});
      { ${aggregate.code.buffer} }`;
    const addKey = this.table.batch.generateAdd(
      js`${beforeKey} ${generateWriteKey(this.job.key!, js`key`)} ${afterKey}`,
      js`partition`,
    );
    const addToBatch = js`${bufferValue} ${addKey}`;
    if (!aggregate.isUnbatched) {
      const usesIds = hasDictionaryIds && beforeKey === undefined && afterKey === undefined;
      return (usesIds && this.generateCachedWrite(bufferValue, addKey)) || addToBatch;
    }
    return js`${addToBatch}
      ${bind(this, "aggregator")}.lookUpBatch();
      const found = ${bind(foundSlots, "foundSlots")}[0];
      try {
        ${this.generateUpdate()}
      } catch (error) {
        throw ${bind(this.addKeyToError, "addKeyToError")}(error, Math.abs(found), true);
      } finally {
        ${batch}.clear();
        pending.clear();
      }`;
  }

  /** An expression that is true if `aggregateBatch` must be called. */
  generateIsFull(): Code {
    if (this.aggregate.isUnbatched) return js`${bind(this, "aggregator")}.needsDrain()`;
    const batch = bind(this.table.batch, "batch");
    const batchBytes = js`${bind(this.pending, "pending")}.heapBytes + ${batch}.keys.length`;
    return js`${batch}.count >= ${batch}.maxCount || ${batchBytes} > ${MAX_BATCH_BYTES}`;
  }

  /** Whether the table lacks capacity for the batch, which is empty between the writes of an unbatched aggregate. */
  needsDrain(): boolean {
    const { table, state } = this;
    const keyCount = table.batch.count || 1;
    return (
      (!this.isLarge && table.size + keyCount > MAX_CACHED_ENTRIES) ||
      !table.hasCapacity(keyCount, table.batch.keys.length) ||
      state.heapBytes + state.lists.byteCount > this.maxHeapBytes ||
      this.pairCount > MAX_PAIRS_PER_TABLE
    );
  }

  lookUpBatch(): void {
    this.pairCount += this.table.batch.count;
    this.table.lookUpBatch();
  }

  aggregateBatch(): void {
    const { table, pending } = this;
    const { batch } = table;
    this.pairCount += this.keyCache?.hitCount ?? 0;
    if (this.needsDrain()) this.drainTable();
    this.lookUpBatch();
    this.keyCache?.finishBatch();
    batch.maxCount = this.batchSize;
    try {
      this.updateStates(batch.count);
    } finally {
      batch.clear();
      pending.clear();
    }
  }

  finish(): void {
    this.aggregateBatch();
    this.drainTable();
  }

  /** Returns undefined if the job's key cannot be made of dictionary entries. */
  private generateCachedWrite(bufferValue: Code, addKey: Code): Code | undefined {
    this.keyCache ??= DictionaryKeyCache.create(this.job.key!, this.table.batch);
    const updateSlot = js`const state = ${bind(this.state, "state")};
      ${bind(this.table, "table")}.countMatch(slot);
      try {
        ${this.aggregate.code.update}
      } catch (error) {
        throw ${bind(this.addKeyToError, "addKeyToError")}(error, slot, true);
      }`;
    return this.keyCache && js`${bufferValue} ${this.keyCache.generateWrite(updateSlot, addKey)}`;
  }

  /** Statements for the variables `found`, an element of `foundSlots`, `pending` and `pendingSlot`. */
  private generateUpdate(): Code {
    const { update, initialize } = this.aggregate.code;
    return js`const state = ${bind(this.state, "state")};
      if (found > 0) { const slot = found; ${update} } else { const slot = 0 - found; ${initialize} }`;
  }

  private compileUpdateStates(): (count: number) => void {
    return compileCode(
      this.job.value!.name,
      js`function updateStates(count) {
        const pending = ${bind(this.pending, "pending")}, value = undefined;
        let found = 0;
        try {
          for (let index = 0; index < count; index++) {
            const pendingSlot = Math.imul(index, ${this.aggregate.pendingSlotCount});
            found = ${bind(foundSlots, "foundSlots")}[index];
            ${this.generateUpdate()}
          }
        } catch (error) {
          throw ${bind(this.addKeyToError, "addKeyToError")}(error, Math.abs(found));
        }
      }`,
    );
  }

  private drainTable(): void {
    const { table, estimator, isLarge } = this;
    for (let slot = table.getNextSlot(0); slot !== 0; slot = table.getNextSlot(slot)) {
      if (!isLarge) estimator.add(table.getHash(slot));
      let hasMoreValues = this.writeRecord(slot, table.getCount(slot));
      while (hasMoreValues) hasMoreValues = this.writeRecord(slot, 0);
    }
    this.isLarge = isLarge ? this.pairCount >= MIN_PAIRS_PER_ENTRY * table.size : estimator.hasFewKeys;
    if (this.isLarge) estimator.clear();
    this.pairCount = 0;
    table.clear();
    this.keyCache?.clear();
    this.state.clear();
    this.state.lists.clear();
    collectGarbageIfNeeded();
  }

  /** Returns true if a list of the entry at `slot` needs another record. */
  private writeRecord(slot: number, pairCount: number): boolean {
    const { output, partitionFunction, table } = this;
    const { sink } = output.buffer;
    const start = output.beginRecord();
    sink.readOffset = sink.length;
    table.writeKey(slot, sink);
    const keyEnd = sink.length;
    const partition =
      partitionFunction?.by === "key" ? partitionFunction.getPartition(sink, keyEnd) : table.getPartition(slot);
    sink.reserve(4);
    sink.view.setUint32(keyEnd, pairCount, true);
    sink.length += 4;
    try {
      if (pairCount > 0) this.aggregate.serialize(this.state, slot, sink);
    } catch (error) {
      throw this.addKeyToError(error, slot);
    }
    const { lists } = this.aggregate;
    let hasMoreValues = false;
    if (lists)
      for (const list of lists) hasMoreValues = this.state.lists.drain(slot + list.slot, sink) || hasMoreValues;
    output.endRecord(start, keyEnd, partition, pairCount);
    if (output.buffer.isFull) output.spill();
    return hasMoreValues;
  }

  /** Locates an error of `combine` at the key of `slot`. In a batch, the current record is unrelated to it. */
  private readonly addKeyToError = (error: unknown, slot: number, isCurrentRecord = false): Error => {
    const encodedKey = new ByteSink();
    this.table.writeKey(slot, encodedKey);
    const key = formatValue(this.job.key!.codec.readKey(encodedKey));
    if (isCurrentRecord) return addErrorLocation(error, { key });
    return addErrorLocation(addMismatchContext(error), { key, file: undefined, offset: undefined, record: undefined });
  };
}
