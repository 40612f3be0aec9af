// The sink of a map task that has reducers, like Hadoop's MapOutputBuffer. It assigns each emitted pair a partition,
// serializes it into the sort buffer (through hash aggregation if the job has `combine`), and spills the buffer as runs.
import { bind, type Code, js } from "../codegen/code.ts";
import { generateProfileFrame } from "../codegen/profile-frames.ts";
import type { RecordWriter } from "../formats/format.ts";
import { PartitionValueWriter } from "../partitioners/dynamic-partitions.ts";
import {
  createIllegalPartitionError,
  isLegalPartition,
  isPartitionerCalled,
  type PartitionFunction,
} from "../partitioners/partitioner.ts";
import { type AnyEmit, getPairLimit, type JobSpec, preSerializesOutput } from "../plan/job-spec.ts";
import { analyzeParameter, ENTIRE_VALUE } from "../planner/analysis/escape-analysis.ts";
import { BucketWriter } from "../shuffle/bucket-writer.ts";
import { RecordPruner } from "../shuffle/record-pruner.ts";
import { getMaxRunBytes, RunWriter } from "../shuffle/run-writer.ts";
import { SortBuffer } from "../shuffle/sort-buffer.ts";
import type { StoredRun } from "../shuffle/sorted-run.ts";
import { generateFieldAccess } from "../types/composite-code.ts";
import { generateWriteKey } from "../types/key-code.ts";
import { createNormalizer, type PairRole } from "../types/normalize.ts";
import { isComposite } from "../types/type.ts";
import { createUsageError } from "../util/errors.ts";
import { formatValue } from "../util/formatting.ts";
import { MB } from "../util/numbers.ts";
import type { EmitGuard } from "./emit-guard.ts";
import { HashAggregator, type PartitionCode, type ShuffleRecordWriter } from "./hash-aggregator.ts";
import { MapCompiler, type MapSink } from "./map-compiler.ts";
import { ShuffleKeyLayout } from "./shuffle-key.ts";
import { getRowHeader, type TaskContext } from "./task.ts";

/** A larger buffer means fewer runs to merge, but is sorted outside the CPU caches. */
const MAX_SORT_BUFFER_BYTES = 32 * MB;
/** Bucketed runs are not merged, so their buffer is kept small enough for the CPU caches. */
const MAX_BUCKETED_BUFFER_BYTES = 12 * MB;
/** Reserved for the alignment of the two arena allocations. */
const ALIGNMENT_BYTES = 128;
/** With more partitions, `recordsByPartition` counts groups of consecutive partitions. */
const MAX_PARTITION_COUNTERS = 128;

/** One collector serves consecutive map tasks on a worker. `open` starts a task, and `finish` ends it. */
export class MapOutputCollector implements MapSink, ShuffleRecordWriter {
  readonly compiler: MapCompiler;
  readonly buffer: SortBuffer;
  runs: StoredRun[] = [];
  /** The number of emitted pairs for each partition, or for each group of `2 ** counterShift` partitions. */
  readonly recordsByPartition: Float64Array;
  /** The user's partition function of the current job instance. Generated code calls it. */
  partitioner: unknown = undefined;
  /** For a job with a pair limit: the number of pairs after which the current task stops. */
  maxPairCount = Infinity;
  private emit: AnyEmit | undefined = undefined;
  private partitionerArguments: Code | undefined = undefined;
  /** If `preSerializesOutput`: writes each pair as the value of its shuffle record. */
  private outputWriter: RecordWriter | undefined = undefined;
  /** Undefined for the rest of a task once it has rejected a buffer. */
  private bucketWriter: BucketWriter | undefined = undefined;
  private readonly layout: ShuffleKeyLayout;
  private readonly bufferCapacity: number;
  private readonly counterShift: number;
  private readonly aggregator: HashAggregator | undefined;
  private readonly pruner: RecordPruner | undefined;
  private readonly partitionValues: PartitionValueWriter;
  private readonly partitionFunction: PartitionFunction | undefined;
  /** The first instance of the job. All code is generated from its types. */
  private readonly job: JobSpec;
  private readonly context: TaskContext;

  constructor(job: JobSpec, context: TaskContext, guard: EmitGuard) {
    const { arena, config } = context;
    this.job = job;
    this.context = context;
    this.compiler = new MapCompiler(this, job, guard, config.profile);
    this.partitionFunction = this.createPartitionFunction(job);
    this.partitionValues = new PartitionValueWriter(job.partitioner.columns ?? job.partitioner.column ?? "");
    this.layout = new ShuffleKeyLayout(job, config.reducers);
    this.counterShift = Math.max(0, Math.ceil(Math.log2(config.reducers / MAX_PARTITION_COUNTERS)));
    this.recordsByPartition = new Float64Array(((config.reducers - 1) >> this.counterShift) + 1);
    this.pruner = this.createPruner();
    const freeBytes = arena.freeBytes - ALIGNMENT_BYTES;
    const bufferBytes = Math.min(job.combine ? freeBytes / 3 : freeBytes, MAX_SORT_BUFFER_BYTES);
    this.buffer = new SortBuffer(arena.allocate(bufferBytes));
    this.bufferCapacity = this.buffer.limit;
    this.aggregator = job.combine
      ? new HashAggregator(job, this.partitionFunction, this, arena, (freeBytes * 2) / 3)
      : undefined;
  }

  /** Default `maxPairCount`: the job's pair limit. */
  async open(job: JobSpec, maxPairCount = getPairLimit(job)): Promise<this> {
    this.maxPairCount = maxPairCount ?? Infinity;
    const { key, value } = job;
    const { blockStore, config } = this.context;
    this.runs = [];
    this.recordsByPartition.fill(0);
    this.bucketWriter ??=
      blockStore.sharedSplitters &&
      new BucketWriter(blockStore, blockStore.sharedSplitters, config.blockSize, this.layout.filePrefixBytes);
    this.pruner?.reset();
    this.updateBufferLimit();
    if (this.partitionFunction && this.partitionFunction.by !== "key")
      this.partitionerArguments ??= await generatePartitionerArguments(job);
    if (preSerializesOutput(job))
      this.outputWriter ??= await job.output.openWriter({
        sink: this.buffer.sink,
        key,
        value,
        startsFile: false,
        header: getRowHeader(config),
      });
    return this;
  }

  /** Returns `emit`, which from now on calls the partitioner of this `job` instance: a partitioner may have state. */
  getEmit(job: JobSpec): AnyEmit {
    const current = this.createPartitionFunction(job);
    if (current && current.by !== "key")
      this.partitioner = current.by === "pair" ? current.getPartition : current.select;
    this.emit ??= this.compiler.compileEmit();
    return this.emit;
  }

  finish(): void {
    this.aggregator?.finish();
    this.pruner?.filter?.filterBatch(this.buffer);
    if (this.pruner?.compactionBytes !== undefined && this.buffer.count > 0) this.pruner.compact(this.buffer);
    if (this.buffer.count > 0) this.spill();
  }

  generateWrite(hasDictionaryIds = false): Code {
    const partitionCode = this.generatePartitionCode();
    return js`${this.partitionerArguments && js`const { partitioner } = ${bind(this, "collector")};`}
      let partition = 0;
      ${this.aggregator?.generateWrite(partitionCode, hasDictionaryIds) ?? this.generateSerialize(partitionCode)}`;
  }

  generateIsFull(): Code {
    const isFull = this.aggregator?.generateIsFull() ?? js`${bind(this.buffer, "sortBuffer")}.isFull === true`;
    // At the pair limit the collector stays full, which ends the fused loop.
    return getPairLimit(this.job) === undefined
      ? isFull
      : js`${isFull} || ${bind(this, "collector")}.remainingPairCount <= 0`;
  }

  /** A job with a pair limit has one key, and so one partition that gets pairs. */
  get remainingPairCount(): number {
    return this.maxPairCount - this.recordsByPartition[0]!;
  }

  flush(): void {
    if (this.remainingPairCount <= 0) return;
    if (this.aggregator) this.aggregator.aggregateBatch();
    else if (this.pruner?.compactionBytes === undefined) this.spill();
    else {
      this.pruner.compact(this.buffer);
      this.updateBufferLimit();
    }
  }

  beginRecord(): number {
    const start = this.buffer.begin();
    this.buffer.sink.length += this.layout.partitionBytes;
    return start;
  }

  endRecord(start: number, keyEnd: number, partition: number, pairCount: number): void {
    this.layout.writePartition(this.buffer.sink, start, partition);
    this.countPairs(partition, pairCount);
    this.buffer.finish(start, keyEnd);
  }

  countPairs(partition: number, pairCount: number): void {
    this.recordsByPartition[partition >> this.counterShift]! += pairCount;
  }

  spill(): void {
    const { buffer } = this;
    this.runs.push(this.bucketWriter?.tryWriteRun(buffer) ?? this.writeSortedRun());
    buffer.clear();
  }

  private writeSortedRun(): StoredRun {
    const { buffer } = this;
    const { blockStore, config } = this.context;
    this.bucketWriter = undefined;
    this.updateBufferLimit();
    const location = blockStore.allocate(getMaxRunBytes(buffer.sink.length, config.blockSize));
    const writer = new RunWriter(location, config.blockSize, blockStore.getIndexSpacing(buffer.sink.length));
    return writer.addAll(buffer.sort()).finish();
  }

  private updateBufferLimit(): void {
    const maxBytes = this.pruner?.compactionBytes ?? (this.bucketWriter ? MAX_BUCKETED_BUFFER_BYTES : Infinity);
    this.buffer.limit = Math.min(this.bufferCapacity, maxBytes);
  }

  /** Pruning needs all values of a key in one partition. With a pair limit, the task stops instead. */
  private createPruner(): RecordPruner | undefined {
    const { job, layout } = this;
    const { maxValuesPerKey, combine, sortBy, key } = job;
    const isPartitionedByKey = (this.partitionFunction?.by ?? "key") === "key";
    if (maxValuesPerKey === undefined || combine || !isPartitionedByKey || getPairLimit(job) !== undefined)
      return undefined;
    const skipGroupKey = sortBy.length > 0 ? key!.codec.hashKey : undefined;
    const options = { maxRecordsPerGroup: maxValuesPerKey, prefixBytes: layout.partitionBytes, skipGroupKey };
    return new RecordPruner(options, this.context.arena);
  }

  private createPartitionFunction({ partitioner, key, value }: JobSpec): PartitionFunction | undefined {
    const { reducers, keyRanges } = this.context.config;
    return isPartitionerCalled(partitioner, reducers)
      ? partitioner.createPartitionFunction({ key: key!, value: value!, reducers, keyRanges })
      : undefined;
  }

  /** For a partition function that calls user code. One that reads the encoded key is called when the record is written. */
  private generatePartitionCode(): PartitionCode {
    const { partitionerArguments } = this;
    if (partitionerArguments === undefined) return {};
    const reducers = bind(this.context.config.reducers, "reducers");
    if (this.partitionFunction!.by !== "pair") {
      const writer = bind(this.partitionValues, "partitionValues");
      return { beforeKey: js`partition = ${writer}.write(sink, partitioner(${partitionerArguments})) % ${reducers};` };
    }
    const copyKey = bind(this.job.key!.codec.copy, "copyKey");
    return {
      afterKey: js`partition = partitioner(${partitionerArguments}, ${reducers});
        if (${bind(isLegalPartition)}(partition, ${reducers}) === false)
          throw ${bind(createIllegalPartitionError)}(${copyKey}(key), partition, ${reducers});
        partition |= 0;`,
    };
  }

  /** Statements that append `key` and `value` to the sort buffer, in the layout of `ShuffleKeyLayout`. */
  private generateSerialize({ beforeKey, afterKey }: PartitionCode): Code {
    const { partitionFunction, outputWriter } = this;
    const { key, value, sortBy, getMultiplicity } = this.job;
    const collector = bind(this, "collector");
    const partitionByKey =
      partitionFunction?.by === "key" &&
      js`sink.readOffset = keyStart;
        partition = ${bind(partitionFunction.getPartition, "getPartition")}(sink, sink.length);`;
    const writeSortFields = sortBy.map((field) => {
      const access = generateFieldAccess(js`value`, { kind: "record", fields: [] }, field);
      return js`{ const sortField = value == null ? undefined : ${access}; ${generateWriteKey(field.type, js`sortField`)} }`;
    });
    let writeValue = outputWriter
      ? js`${bind(outputWriter, "outputWriter")}.write(key, value);`
      : js`${bind(value!.codec.writeValue, "writeValue")}(sink, value);`;
    if (outputWriter && this.context.config.profile) writeValue = js`${generateProfileFrame("writing", writeValue)};`;
    const pairCount = getMultiplicity ? js`${bind(getMultiplicity, "getMultiplicity")}(value)` : 1;
    const pruner = this.pruner && bind(this.pruner, "pruner");
    const tryDrop = js`if (${pruner}.hasThresholds === true && ${pruner}.tryDrop(sink, keyStart, groupEnd))
        ${collector}.countPairs(partition, ${pairCount});
      else`;
    return js`const sink = ${bind(this.buffer.sink, "sink")};
      const start = ${collector}.beginRecord(), keyStart = sink.length;
      ${beforeKey}
      ${generateWriteKey(key!, js`key`)}
      ${partitionByKey || afterKey}
      ${pruner && js`const groupEnd = sink.length;`}
      ${writeSortFields}
      ${pruner && tryDrop} {
        const keyEnd = sink.length;
        ${writeValue}
        ${collector}.endRecord(start, keyEnd, partition, ${pairCount});
        ${pruner && js`if (${pruner}.filter?.isEnabled === true) ${pruner}.filter.addRecord(${collector}.buffer, start, groupEnd);`}
      }`;
  }
}

/**
 * The first two arguments of a partitioner, from the variables `key` and `value`. They are normalized as their types store
 * them, or keys that are equal in the shuffle could go to different partitions. Only the fields that it reads are normalized.
 */
async function generatePartitionerArguments(job: JobSpec): Promise<Code> {
  await checkColumnIsEmitted(job);
  const { userFunction } = job.partitioner;
  const generateArgument = async (role: PairRole, parameterIndex: number, variable: Code) => {
    const reads = userFunction && (await analyzeParameter(userFunction, parameterIndex)).reads;
    if (!reads?.size) return variable;
    const normalize = createNormalizer(job[role]!, role, reads.has(ENTIRE_VALUE) ? undefined : reads);
    return normalize ? js`${bind(normalize, `normalize_${role}`)}(${variable})` : variable;
  };
  const key = await generateArgument("key", 0, js`key`);
  // In a join, partitioning by value could separate the inputs of one key.
  return js`${key}, ${job.joinInputs ? js`null` : await generateArgument("value", 1, js`value`)}`;
}

/** Throws if `byColumn` falls back to the key although its column is an input field that the job never reads. */
async function checkColumnIsEmitted({ partitioner, inputs, key, value, joinInputs }: JobSpec): Promise<void> {
  const { column, userFunction, writesKey } = partitioner;
  if (column === undefined || userFunction) return;
  if (isComposite(key!.descriptor) || !writesKey?.({ key: key!, value: value! })) return;
  let isInputField = false;
  for (const { format, getJoinKey, map } of inputs) {
    const { reads } = await analyzeParameter(getJoinKey ?? map.each, 0);
    if (reads.has(ENTIRE_VALUE) || reads.has(column)) return;
    const descriptor = format.record?.descriptor;
    isInputField ||= descriptor?.kind === "record" && descriptor.fields.some(({ name }) => name === column);
  }
  if (!isInputField) return;
  const keyHint = `To partition by the key, write byColumn(${formatValue(column)}, (key) => key).`;
  throw createUsageError(
    `byColumn(${formatValue(column)}) names a field of the input that is not in the key${joinInputs ? "" : " or the value"}.`,
    `${joinInputs ? "Partition by it in a second job, with input: from(join)." : "Emit it as a field of either."} ${keyHint}`,
  );
}
