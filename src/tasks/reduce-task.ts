// The reduce task: merges a key range of all runs, groups the records by key, calls `reduce`, and writes part files.
import { compileAggregate } from "../aggregate/aggregate-compiler.ts";
import {
  checkDynamicPartitionCount,
  DirectoryNamer,
  type PartitionValue,
  readPartitionValue,
} from "../partitioners/dynamic-partitions.ts";
import type { ReduceContext, Values } from "../plan/callbacks.ts";
import {
  type BroadcastContext,
  isGenerated,
  isStateful,
  type JobSpec,
  preSerializesOutput,
  type ReduceCallback,
} from "../plan/job-spec.ts";
import { deserializeParams } from "../planner/params.ts";
import { mergeRunRanges } from "../shuffle/merge.ts";
import { RunWriter } from "../shuffle/run-writer.ts";
import type { RunRange, ShuffleRecord, StoredRun } from "../shuffle/sorted-run.ts";
import { InternedHeader } from "../types/header.ts";
import { createPaddedSource } from "../util/bytes.ts";
import { addErrorLocation } from "../util/errors.ts";
import { formatValue } from "../util/formatting.ts";
import { sumBy } from "../util/numbers.ts";
import { Counters } from "./counters.ts";
import { checkCallbackResult, EmitGuard, isAsyncFunction } from "./emit-guard.ts";
import {
  CombinedValue,
  createKeyReader,
  createValueReader,
  FinalAggregator,
  GroupReader,
  StreamedValues,
  type ValueReader,
} from "./group-reader.ts";
import { SortMergeJoin } from "./join/sort-merge-join.ts";
import type { KeyStats } from "./key-stats.ts";
import { PartFileWriter, SideOutputWriters } from "./output-writer.ts";
import { ProgressReporter } from "./progress-reporter.ts";
import { ShuffleKeyLayout } from "./shuffle-key.ts";
import {
  getBroadcast,
  getPartFileName,
  type NextInput,
  type TaskContext,
  type TaskResult,
  type WrittenFile,
} from "./task.ts";

export interface ReduceTask {
  readonly firstPartition: number;
  /** Inclusive. */
  readonly lastPartition: number;
  /** False if the task writes a later range of a part file that several tasks share. */
  readonly startsFile: boolean;
  /** With dynamic partitioning, the value whose part file this task shares. Default: a file for each value in its input. */
  readonly encodedPartitionValue?: string;
}

/** One key range of the runs, in input order. A task's inputs are consecutive, and no group spans two of them. */
export type ReduceInput = readonly RunRange[];

export interface PartitionResult {
  readonly partition: number;
  readonly partitionValue?: PartitionValue;
  readonly file: WrittenFile;
  /** With `maxFileSize`, the partition's files after `file`. */
  readonly laterFiles?: readonly WrittenFile[];
  readonly keyStats: KeyStats;
}

/** The members of a reduce's `ctx` that only mapshard's own jobs use. */
export interface PartitionContext extends ReduceContext {
  /** Empty unless partitioning is dynamic. */
  readonly encodedPartitionValue: string;
}

export interface ReduceTaskResult extends TaskResult {
  readonly partitions: readonly PartitionResult[];
}

/** Each partition gets a new instance of the job, so that the output does not depend on how partitions are assigned to tasks. */
export async function runReduceTask(
  task: ReduceTask,
  nextInput: NextInput<ReduceInput>,
  context: TaskContext,
): Promise<ReduceTaskResult> {
  return new ReduceRunner(await context.loadJob(), nextInput, context).run(task);
}

/** Merges `input` into one run ahead of a reduce task: to limit the fan-in, or to use an idle worker. */
export function runMergeTask(input: ReduceInput, { arena, blockStore, config }: TaskContext): StoredRun {
  const indexSpacing = blockStore.getIndexSpacing(getInputBytes(input));
  const writer = new RunWriter(blockStore.allocateFile(), config.blockSize, indexSpacing);
  return writer.addAll(mergeRunRanges(input, arena)).finish();
}

function getInputBytes(input: ReduceInput): number {
  return sumBy(input, ({ start, end }) => end - start);
}

/** A part file, and the key prefix that selects its records. */
interface OutputPartition {
  readonly fileName: string;
  readonly partition: number;
  readonly partitionValue?: PartitionValue;
  readonly encodedPartitionValue?: string;
}

class ReduceRunner {
  private readonly counters = new Counters();
  private readonly sideOutputFiles: WrittenFile[] = [];
  private readonly guard: EmitGuard;
  private readonly context: TaskContext;
  private readonly nextInput: NextInput<ReduceInput>;
  private readonly layout: ShuffleKeyLayout;
  private readonly groups: GroupReader;
  private readonly aggregator: FinalAggregator | undefined;
  private readonly join: SortMergeJoin | undefined;
  private readonly readKey: (record: ShuffleRecord) => unknown;
  private readonly readValue: ValueReader;
  private readonly hasCleanup: boolean;
  private readonly progress: ProgressReporter;
  private job: JobSpec;
  private isJobUnused = true;
  /** Undefined after the last input. */
  private input: ReduceInput | undefined = [];
  /** Frees the arena memory of the merge of `input`. */
  private releaseInput = () => {};

  constructor(job: JobSpec, nextInput: NextInput<ReduceInput>, context: TaskContext) {
    for (const header of context.config.headers ?? []) if (header) InternedHeader.intern(header);
    this.job = job;
    this.hasCleanup = job.reduce?.cleanup !== undefined;
    this.guard = new EmitGuard(context);
    this.context = context;
    this.nextInput = nextInput;
    this.progress = new ProgressReporter(context);
    this.layout = new ShuffleKeyLayout(job, context.config.reducers);
    this.groups = new GroupReader(job, this.layout);
    this.readKey = createKeyReader(job, this.groups);
    this.readValue = createValueReader(job, this.groups);
    this.aggregator = job.combine ? new FinalAggregator(compileAggregate(job.value!, job.combine), context) : undefined;
    this.join = job.joinInputs && new SortMergeJoin(job.key!, job.joinInputs, context.blockStore);
  }

  async run(task: ReduceTask): Promise<ReduceTaskResult> {
    const partitions: PartitionResult[] = [];
    for await (const partition of this.iteratePartitions(task))
      partitions.push(await this.writePartition(partition, task.startsFile));
    if (!isGenerated(this.job)) await this.context.waitForActiveHandles?.();
    this.guard.throwIfFailed();
    return { partitions, files: this.sideOutputFiles, counters: this.counters.getTotals() };
  }

  /** Dynamic partitions are discovered in the records, so each partition must be written before the next is requested. */
  private async *iteratePartitions(task: ReduceTask): AsyncGenerator<OutputPartition> {
    const { layout } = this;
    const { output, partitioner } = this.job;
    if (partitioner.column === undefined) {
      for (let partition = task.firstPartition; partition <= task.lastPartition; partition++)
        yield { fileName: getPartFileName("r", partition, output), partition };
      return;
    }
    const namer = new DirectoryNamer(partitioner.columns ?? partitioner.column);
    const createPartition = (partition: number, encodedPartitionValue: string): OutputPartition => {
      const partitionValue = readPartitionValue(createPaddedSource(Buffer.from(encodedPartitionValue, "latin1")));
      const directory = namer.getDirectory(partitionValue);
      checkDynamicPartitionCount(namer.directoryCount);
      const fileName = `${directory.name}/${getPartFileName("r", directory.fileIndex, output)}`;
      return { fileName, partition, partitionValue, encodedPartitionValue };
    };
    if (task.encodedPartitionValue !== undefined)
      yield createPartition(task.firstPartition, task.encodedPartitionValue);
    for (let record = await this.peekRecord(); record !== undefined; record = await this.peekRecord()) {
      const { keyStart } = record;
      yield createPartition(layout.readPartition(record, keyStart), layout.readEncodedPartitionValue(record, keyStart));
    }
  }

  private async writePartition(output: OutputPartition, startsFile: boolean): Promise<PartitionResult> {
    const { fileName, partition, partitionValue, encodedPartitionValue = "" } = output;
    const { guard, groups, context } = this;
    groups.startPartition(encodedPartitionValue);
    this.progress.reset();
    const job = await this.getJobInstance(await this.hasRecordsIn(partition));
    const { reduce } = job;
    const writer = await new PartFileWriter(fileName, context, guard).open(job.output, reduce ? {} : job, startsFile);
    const sideOutputs = await new SideOutputWriters().open(reduce ? job.outputs : {}, fileName, context, guard);
    const ctx: PartitionContext & BroadcastContext = {
      params: deserializeParams(job.params, context.config.params),
      write: sideOutputs.write,
      state: undefined,
      count: this.counters.count,
      partition: partitionValue === undefined ? partition : 0,
      encodedPartitionValue,
      getBroadcast: (broadcast) => getBroadcast(context, job, broadcast),
    };

    if (reduce?.setup) ctx.state = await guard.runCallback(() => reduce.setup!(ctx));
    while (await this.hasRecordsIn(partition)) await this.reduceInput(partition, writer, ctx);
    this.reportProgress();
    this.join?.clear();
    if (reduce?.cleanup) await guard.runCallback(() => reduce.cleanup!(writer.emit, ctx));

    this.sideOutputFiles.push(...sideOutputs.close());
    const [file, ...laterFiles] = writer.close();
    const result = { partition, partitionValue, file: file!, keyStats: groups.keyStats.finish() };
    return laterFiles.length === 0 ? result : { ...result, laterFiles };
  }

  /** Loads a new instance only if user code will run for the partition. */
  private async getJobInstance(hasRecords: boolean): Promise<JobSpec> {
    const { reduce } = this.job;
    if (reduce === undefined || !(hasRecords || isStateful(reduce))) return this.job;
    if (!this.isJobUnused) this.job = await this.context.loadJob();
    this.isJobUnused = false;
    return this.job;
  }

  private async hasRecordsIn(partition: number): Promise<boolean> {
    await this.peekRecord();
    return this.groups.isInPartition(partition);
  }

  /** Returns the current record, and requests further inputs until there is one. */
  private async peekRecord(): Promise<ShuffleRecord | undefined> {
    const { groups, context } = this;
    while (groups.record === undefined && this.input !== undefined) {
      this.reportProgress(getInputBytes(this.input));
      this.releaseInput();
      this.input = await this.nextInput();
      this.releaseInput = context.arena.createCheckpoint();
      groups.setRun(mergeRunRanges(this.input ?? [], context.arena));
    }
    return groups.record;
  }

  /** The bytes of an input are known to be processed only at its end, but its records after each group. */
  private reportProgress(byteCount = 0): void {
    this.progress.report(byteCount, this.groups.keyStats.recordCount);
  }

  /** Reduces the groups of `partition` in the current input. */
  private async reduceInput(partition: number, writer: PartFileWriter, ctx: ReduceContext): Promise<void> {
    const { guard } = this;
    const reduce = this.job.reduce?.each ?? identityReduce;
    const scopedReduce: ReduceCallback = (key, values, emit) =>
      guard.callWithScopedEmit((emit) => reduce(key, values, emit, ctx), emit);
    const getLocation = () => ({ key: formatValue(this.groups.decodeCurrentKey()) });
    await this.context.cancellation?.yieldToEventLoop();
    guard.open(getLocation);
    try {
      if (preSerializesOutput(this.job)) this.copyGroups(partition, writer);
      else {
        const callback = isAsyncFunction(reduce) ? scopedReduce : reduce;
        let pending = guard.runLoop(() => this.reduceGroups(partition, callback, writer, ctx));
        for (; pending; pending = this.reduceGroups(partition, scopedReduce, writer, ctx)) {
          this.progress.shortenStride(this.groups.generation);
          checkCallbackResult(await guard.awaitCallback(pending), "reduce", this.hasCleanup);
        }
      }
      guard.throwIfFailed();
    } catch (error) {
      throw addErrorLocation(error, getLocation());
    } finally {
      guard.close();
    }
  }

  /** The hot loop. It returns early with a promise from `reduce`, so that a synchronous `reduce` needs no `await`. */
  private reduceGroups(
    partition: number,
    reduce: ReduceCallback,
    { emit }: PartFileWriter,
    ctx: ReduceContext,
  ): PromiseLike<unknown> | undefined {
    const { groups, aggregator, join, readKey, readValue, progress } = this;
    // A join reduces the records of a null key one at a time, and stays in that group until the last.
    while ((join !== undefined && groups.isInGroup) || groups.nextGroup(partition)) {
      if (groups.generation >= progress.nextCheckCount && progress.checkIsDue(groups.generation)) this.reportProgress();
      const key = readKey(groups.seekKey());
      const values = aggregator
        ? new CombinedValue(aggregator.aggregateGroup(groups))
        : (join?.readSides(groups, key) ?? new StreamedValues(groups, readValue));
      const result = reduce(key, values as Values<unknown>, emit, ctx);
      if (result !== undefined && checkCallbackResult(result, "reduce", this.hasCleanup)) return result;
    }
    return undefined;
  }

  /** Copies values that the map tasks have serialized in the output format. */
  private copyGroups(partition: number, writer: PartFileWriter): void {
    const { groups } = this;
    // Batching would move the boundaries of files, and those of blocks, on which compressed bytes depend.
    const { compress, maxFileSize } = this.context.config;
    const canBatch = compress === undefined && maxFileSize === undefined;
    while (groups.nextGroup(partition)) {
      for (; groups.isInGroup; groups.advance())
        writer.appendSerialized(groups.record!, canBatch ? groups.takeSameKeyValues() : 1);
    }
  }
}

const identityReduce: ReduceCallback = (key, values, emit) => {
  for (const value of values) emit(key, value);
};
