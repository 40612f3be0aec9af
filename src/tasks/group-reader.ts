// Groups the sorted records of a reduce task by key, and presents each group as the `values` argument of `reduce`.
import type { AggregateFunction } from "../aggregate/aggregate-compiler.ts";
import { AggregateState } from "../aggregate/aggregate-state.ts";
import type { ValueCollector } from "../aggregate/value-collectors.ts";
import type { Values } from "../plan/callbacks.ts";
import type { JobSpec } from "../plan/job-spec.ts";
import { EMPTY_RUN, type ShuffleRecord, type SortedRun } from "../shuffle/sorted-run.ts";
import type { Codec } from "../types/codec.ts";
import { compileKeyReader } from "../types/key-code.ts";
import { addMismatchContext } from "../types/type.ts";
import { ByteSink, type ByteSource, compareBytes } from "../util/bytes.ts";
import { createJobError } from "../util/errors.ts";
import { KeyStatsCollector } from "./key-stats.ts";
import type { ShuffleKeyLayout } from "./shuffle-key.ts";
import type { TaskContext } from "./task.ts";

const ARRAY_MEMBERS = "size at map filter reduce forEach find some every sort slice join includes".split(" ");

/** A cursor over sorted records that detects group boundaries, and collects key statistics. */
export class GroupReader {
  /** The current record, or undefined at the end of the run. */
  record: ShuffleRecord | undefined = undefined;
  /** Whether `record` belongs to the current group. */
  isInGroup = false;
  /** The number of emitted pairs that the consumed records of the current group represent. */
  pairCount = 0;
  /** Incremented for each group, so that a stale `values` object can be detected. */
  generation = 0;
  keyStats = new KeyStatsCollector();
  /** The current group's shuffle key without `sortBy` fields. It is a copy, because advancing invalidates a record. */
  readonly groupKey = new ByteSink();
  /** The encoded value of the current dynamic partition. Otherwise empty. */
  private readonly partitionValue = new ByteSink();
  /** The offset of the job's key within a shuffle key. */
  private keyOffset: number;
  private run = EMPTY_RUN;
  private readonly layout: ShuffleKeyLayout;
  private readonly keyCodec: Codec<unknown>;
  private readonly hasSortFields: boolean;

  constructor(job: JobSpec, layout: ShuffleKeyLayout) {
    this.layout = layout;
    this.keyOffset = layout.partitionBytes;
    this.keyCodec = job.key!.codec;
    this.hasSortFields = job.sortBy.length > 0;
  }

  setRun(run: SortedRun): void {
    this.run = run;
    this.record = run.next();
  }

  startPartition(encodedPartitionValue: string): void {
    this.keyStats = new KeyStatsCollector();
    this.partitionValue.length = 0;
    this.partitionValue.writeAscii(encodedPartitionValue);
    this.keyOffset = this.layout.partitionBytes + encodedPartitionValue.length;
  }

  /** Whether `record` is in `partition`, and has the partition value that was passed to `startPartition`. */
  isInPartition(partition: number): boolean {
    const { record, layout, partitionValue } = this;
    if (record === undefined || layout.readPartition(record, record.keyStart) !== partition) return false;
    const { view, length } = partitionValue;
    if (length === 0) return true;
    const start = record.keyStart + layout.partitionBytes;
    return compareBytes(view, 0, length, record.view, start, Math.min(length, record.keyEnd - start)) === 0;
  }

  /** Skips the rest of the current group, and starts the next. Returns false if `partition` has no more in this run. */
  nextGroup(partition: number): boolean {
    while (this.isInGroup) this.advance();
    const { groupKey, record } = this;
    if (this.pairCount > 0) this.keyStats.add(groupKey, this.pairCount);
    this.pairCount = 0;
    this.generation++;
    if (record === undefined || !this.isInPartition(partition)) return false;
    // `hashKey` moves `readOffset` to the end of the key without allocating.
    if (this.hasSortFields) this.keyCodec.hashKey(this.seekKey());
    groupKey.length = 0;
    groupKey.writeRange(record, record.keyStart, this.hasSortFields ? record.readOffset : record.keyEnd);
    this.isInGroup = true;
    return true;
  }

  /** Returns `record`, positioned at the job's key. */
  seekKey(): ShuffleRecord {
    const record = this.record!;
    record.readOffset = record.keyStart + this.keyOffset;
    return record;
  }

  /** Returns `record`, positioned at its value. */
  seekValue(): ShuffleRecord {
    const record = this.record!;
    record.readOffset = record.valueStart;
    return record;
  }

  /** Extends the value of `record` over the adjacent values of the same key. Returns the number of values that it holds. */
  takeSameKeyValues(): number {
    const addedCount = this.run.takeSameKeyValues?.() ?? 0;
    this.pairCount += addedCount;
    return 1 + addedCount;
  }

  advance(): void {
    const record = this.run.next();
    this.record = record;
    this.pairCount++;
    if (record === undefined) this.isInGroup = false;
    else if (!record.hasSameKey) {
      const { view, length } = this.groupKey;
      const prefixLength = Math.min(length, record.keyEnd - record.keyStart);
      this.isInGroup = compareBytes(view, 0, length, record.view, record.keyStart, prefixLength) === 0;
    }
  }

  /** For error messages. */
  decodeCurrentKey(): unknown {
    return this.layout.decodeKey(this.groupKey.getWrittenBytes().toString("latin1"));
  }
}

/** Decodes the key of the current group from `groups.seekKey()`. */
export function createKeyReader(
  { key, isKeyUnused, acceptsKeySlice }: JobSpec,
  groups: GroupReader,
): (record: ShuffleRecord) => unknown {
  if (isKeyUnused) return skipKey;
  return acceptsKeySlice ? compileKeyReader(key!, groups.groupKey, acceptsKeySlice) : key!.codec.readKey;
}

const skipKey = () => undefined;

export type ValueReader = (source: ByteSource) => unknown;

/** Decodes the job's values. If the job has `getMultiplicity`, it also corrects `groups.pairCount`. */
export function createValueReader({ value: type, getMultiplicity }: JobSpec, groups: GroupReader): ValueReader {
  const { readValue } = type!.codec;
  if (getMultiplicity === undefined) return readValue;
  return (source) => {
    const value = readValue(source);
    groups.pairCount += getMultiplicity(value) - 1;
    return value;
  };
}

/** A single-pass iterator over the values of the current group, which decodes each on demand. */
export class StreamedValues implements Values<unknown>, Iterator<unknown> {
  private readonly groups: GroupReader;
  private readonly readValue: ValueReader;
  private readonly generation: number;
  private isStarted = false;

  constructor(groups: GroupReader, readValue: ValueReader) {
    this.groups = groups;
    this.readValue = readValue;
    this.generation = groups.generation;
  }

  [Symbol.iterator](): Iterator<unknown> {
    if (this.isStarted) throwConsumedValuesError("values can be read only once.");
    this.isStarted = true;
    return this;
  }

  next(): IteratorResult<unknown> {
    const { groups, readValue } = this;
    if (groups.generation !== this.generation)
      throwConsumedValuesError("values was read after reduce had finished with its key.");
    // With a single object literal, V8's escape analysis removes the allocation.
    const done = !groups.isInGroup;
    const value = done ? undefined : readValue(groups.seekValue());
    if (!done) groups.advance();
    return { done, value } as IteratorResult<unknown>;
  }

  toArray(): unknown[] {
    const values = [];
    for (const value of this) values.push(value);
    return values;
  }
}

function throwConsumedValuesError(reason: string): never {
  throw createJobError(reason, "values is a single-pass iterator. To keep its elements, call values.toArray() first.");
}

/** The `values` of a job with `combine`: the one aggregated value. */
export class CombinedValue implements Values<unknown> {
  private readonly value: unknown;

  constructor(value: unknown) {
    this.value = value;
  }

  [Symbol.iterator](): Iterator<unknown> {
    return this.toArray().values();
  }

  toArray(): unknown[] {
    return [this.value];
  }
}

for (const { prototype } of [StreamedValues, CombinedValue]) rejectArrayMembers(prototype, "values", ["length"]);

/** Makes array members of `prototype` throw. In untyped code `values.length > 1` would otherwise be silently false. */
export function rejectArrayMembers(prototype: object, subject: string, extraNames: readonly string[] = []): void {
  for (const name of [...ARRAY_MEMBERS, ...extraNames]) {
    const reason = `${subject} is not an array, and has no ${name}.`;
    Object.defineProperty(prototype, name, {
      get() {
        throw createJobError(reason, "Iterate over it with for…of, or call toArray() first.");
      },
    });
  }
  // If the object is emitted by mistake, the tag keeps it from being accepted as a record.
  Object.defineProperty(prototype, Symbol.toStringTag, { value: "Values" });
}

/** The memory of all collectors, relative to the arena. Their buffers grow by doubling, within the heap's third. */
const COLLECTOR_MEMORY_FRACTION = 1 / 6;

/** Merges the partial aggregates that `HashAggregator` wrote in the map tasks. */
export class FinalAggregator {
  private readonly aggregate: AggregateFunction;
  private readonly state: AggregateState;
  private readonly collectors: readonly ValueCollector[];

  constructor(aggregate: AggregateFunction, { arena, blockStore }: TaskContext) {
    const { lists = [], slotCount } = aggregate;
    const collectorBytes = (arena.size * COLLECTOR_MEMORY_FRACTION) / lists.length;
    this.aggregate = aggregate;
    this.collectors = lists.map(({ Collector }) => new Collector(blockStore, collectorBytes));
    this.state = new AggregateState(new Float64Array(slotCount), this.collectors);
  }

  /** Consumes the current group of `groups`, and returns its final value. */
  aggregateGroup(groups: GroupReader): unknown {
    const { aggregate, state, collectors } = this;
    state.clear();
    try {
      for (let isFirst = true; groups.isInGroup; isFirst = false) {
        const record = groups.seekValue();
        // The value starts with the number of pairs that it represents, of which `advance` counts one.
        const pairCount = record.view.getUint32(record.readOffset, true);
        groups.pairCount += pairCount - 1;
        record.readOffset += 4;
        if (isFirst) aggregate.deserialize(state, 0, record);
        else if (pairCount > 0) aggregate.merge(state, 0, record);
        for (let index = 0; index < collectors.length; index++) {
          const start = record.readOffset + 4;
          record.readOffset = start + record.view.getUint32(start - 4, true);
          collectors[index]!.addValues(record, start, record.readOffset);
        }
        groups.advance();
      }
      state.pairCount = groups.pairCount;
      const value = aggregate.finalize(state, 0);
      for (let index = 0; index < collectors.length; index++) collectors[index]!.clear();
      return value;
    } catch (error) {
      throw addMismatchContext(error);
    }
  }
}
