// One stage of `explain`: the ordinary map and reduce tasks with listeners, on one worker, with runs and files in memory.
import { createAssociativityChecker } from "../../aggregate/associativity.ts";
import {
  createAssociativityFinding,
  detectNondeterminism,
  detectWrappedKeys,
  type MapReplay,
} from "../../diagnostics/determinism.ts";
import type { Finding } from "../../diagnostics/finding.ts";
import type { KeyDistribution } from "../../diagnostics/key-distribution.ts";
import { diagnosePartitioning } from "../../diagnostics/partitioner-checks.ts";
import { text } from "../../formats/text.ts";
import type { JobSpec } from "../../plan/job-spec.ts";
import type { Split } from "../../plan/split.ts";
import { BlockStore, createMemoryPool } from "../../shuffle/block-store.ts";
import type { StoredRun } from "../../shuffle/sorted-run.ts";
import { getRangesBetween } from "../../shuffle/sparse-index.ts";
import { isPartFile } from "../../storage/output-layout.ts";
import { type Failure, toFailure } from "../../util/errors.ts";
import { type MapTaskResult, runMapTask } from "../map-task.ts";
import { type ReduceTaskResult, runReduceTask } from "../reduce-task.ts";
import { ShuffleKeyLayout } from "../shuffle-key.ts";
import { aggregateTaskResults, getKeyDistribution, type PartitionFigures } from "../stage-metrics.ts";
import { iterateInputs, type TaskContext } from "../task.ts";
import { ExampleCollector, type StepExamples } from "./example-collector.ts";
import { KeyHistogram } from "./key-histogram.ts";
import { describeMap, type MapDescription } from "./map-description.ts";
import { RecordSampler } from "./record-sampler.ts";
import { addMapListener, addReduceListener, transformJob } from "./task-listener.ts";

/** After this time, `reduce` is skipped for the remaining keys. */
const MAX_REDUCE_MS = 3000;

export interface DryRunTask {
  readonly splits: readonly Split[];
  /** True if `splits` has sample ranges, and false if it covers the entire input. */
  readonly hasSampleRanges: boolean;
  /** The size of the input that `splits` was taken from. */
  readonly inputBytes: number;
  /** True if the input is only a prefix of non-splittable files. */
  readonly isPrefix: boolean;
  /** True if the input is an earlier stage's output for a sample, so that its counts and missing keys prove nothing. */
  readonly isDerived: boolean;
  /** True if a later stage reads the part files. */
  readonly keepsOutput: boolean;
}

export interface DryRunResult {
  /** True if any record of the real input was not mapped. */
  readonly isSample: boolean;
  readonly read: { readonly records: number; readonly bytes: number; readonly places: number };
  /** The number of records that were skipped under `maxBadRecords`. */
  readonly badRecordCount: number;
  /** The inverse of the sampling rate. */
  readonly scale: number;
  readonly steps: StepExamples;
  readonly maps: readonly MapDescription[];
  /** The counts of the sample, not multiplied by `scale`. */
  readonly partitions: readonly PartitionFigures[];
  readonly findings: readonly Finding[];
  /** A failure that a real run would also have. */
  readonly failure?: Failure;
  /** True if `failure` is a partition index out of range. */
  readonly isIllegalPartition: boolean;
  /** A failure that sampling may have caused. */
  readonly unconfirmedFailure?: Failure;
  /** With `keepsOutput`, the content of each part file, by name. After a failure, it is what was flushed until then. */
  readonly partFiles: ReadonlyMap<string, Uint8Array>;
  /** True if `partFiles` is everything that a real run would write. */
  readonly isOutputComplete: boolean;
}

export async function runDryRunTask(task: DryRunTask, workerContext: TaskContext): Promise<DryRunResult> {
  const context = transformJob(
    {
      ...workerContext,
      blockStore: new BlockStore(createMemoryPool(Infinity), ""),
      createOutput: () => ({ write() {}, close() {} }),
    },
    // Disables pre-serialized output, whose shuffle has no values to show in the grouped step.
    (job) => ({ ...job, output: { ...job.output, isConcatenable: false } }),
  );
  return new DryRun(task, context, await context.loadJob()).run();
}

class DryRun {
  private readonly task: DryRunTask;
  /** Discards all output. */
  private readonly context: TaskContext;
  private readonly job: JobSpec;
  private readonly sampler: RecordSampler;
  private readonly histogram: KeyHistogram;
  private readonly examples: ExampleCollector;
  private readonly chunksByPartFile = new Map<string, Buffer[]>();
  private partitions: readonly PartitionFigures[] = [];
  private findings: Finding[] = [];
  private isIllegalPartition = false;
  private hasSkippedKeys = false;

  constructor(task: DryRunTask, context: TaskContext, job: JobSpec) {
    this.task = task;
    this.context = context;
    this.job = job;
    this.sampler = new RecordSampler(task.splits, task.hasSampleRanges);
    this.histogram = new KeyHistogram(job);
    this.examples = new ExampleCollector(job, context.config.reducers > 0);
  }

  async run(): Promise<DryRunResult> {
    const { task, sampler } = this;
    const { runs, failure: mapFailure, badRecords } = await this.mapSample();
    const failure = mapFailure ?? (await this.processMapOutput(runs).then(() => undefined, toFailure));
    const { isSample } = this;
    // In a sample, `reduce` gets only some of each key's values. In a derived one, even the records may be unrealistic.
    const isConfirmed = !task.isDerived && (mapFailure !== undefined || !isSample);
    return {
      isSample,
      read: {
        records: sampler.mappedCount,
        bytes: sampler.byteCount,
        places: sampler.mappedCounts.filter(Boolean).length,
      },
      badRecordCount: badRecords.count,
      scale: this.scale,
      steps: this.examples.getExamples(),
      maps: await this.describeMaps(),
      partitions: this.partitions,
      findings: this.findings,
      failure: isConfirmed ? failure : undefined,
      isIllegalPartition: this.isIllegalPartition,
      unconfirmedFailure: (isConfirmed ? undefined : failure) ?? sampler.speculativeFailure,
      partFiles: new Map(Array.from(this.chunksByPartFile, ([name, chunks]) => [name, Buffer.concat(chunks)])),
      isOutputComplete: !isSample && !this.hasSkippedKeys,
    };
  }

  private get isSample(): boolean {
    return this.task.hasSampleRanges || this.task.isDerived || this.sampler.skippedCount > 0;
  }

  private get scale(): number {
    const { byteCount, skippedCount, mappedCount } = this.sampler;
    return (this.task.inputBytes / (byteCount || 1)) * (1 + skippedCount / (mappedCount || 1));
  }

  /** The dry run itself is never fused, because its listener sees each record. */
  private describeMaps(): Promise<MapDescription[]> {
    const { job, task, context } = this;
    return Array.fromAsync(job.inputs.entries(), ([index, input]) => {
      const range = task.splits.find((split) => split.input === index)?.ranges[0];
      return describeMap(job, input, range && { range, layout: context.config.layouts?.[index], context });
    });
  }

  private mapSample(): Promise<MapTaskResult> {
    const { sampler, histogram, examples } = this;
    return this.runMap(
      addMapListener(this.createOutputContext(), {
        wrapInputFormat: sampler.wrapInputFormat,
        onRecord: (record, inputIndex) => examples.onRecord(record, inputIndex),
        onMapOutput(pair) {
          sampler.pairCount++;
          examples.onMapOutput(pair);
          histogram.add(pair, sampler.mappedCounts.length - 1);
        },
        onIllegalPartition: () => {
          this.isIllegalPartition = true;
        },
      }),
    );
  }

  private readonly replayMap: MapReplay = async (reducers, onMapOutput) => {
    const { task, context } = this;
    const { wrapInputFormat } = new RecordSampler(task.splits, task.hasSampleRanges, this.sampler.mappedCounts);
    const replayContext = { ...context, config: { ...context.config, reducers } };
    const { failure } = await this.runMap(addMapListener(replayContext, { wrapInputFormat, onMapOutput }));
    return failure === undefined;
  };

  /** The job's `reduce` runs last, so that the partitions and findings are known even if it fails. */
  private async processMapOutput(runs: readonly StoredRun[]): Promise<void> {
    const { job, context } = this;
    const { reducers } = context.config;
    if (reducers === 0) {
      this.findings = diagnosePartitioning(getKeyDistribution(job, reducers, []));
      return;
    }
    const reduce = { each: this.examples.collectGroup };
    const groupingJob: JobSpec = { ...job, joinInputs: undefined, reduce, output: text(), outputs: {} };
    const grouped = await this.runReduce({ ...context, loadJob: () => groupingJob }, runs);
    this.partitions = aggregateTaskResults(job, reducers, [], [grouped]).partitions;
    this.findings = await this.diagnose(this.createDistribution(grouped));
    await this.reduceSample(runs);
  }

  private createDistribution({ partitions }: ReduceTaskResult): KeyDistribution {
    const { job, context, histogram, task } = this;
    const distribution = { ...getKeyDistribution(job, context.config.reducers, partitions), keys: histogram.entries };
    if (!this.isSample) return distribution;
    const margins = histogram.computeMargins();
    return {
      ...distribution,
      partitions: distribution.partitions.map((partition) => ({ ...partition, margin: margins.get(partition.index) })),
      scale: this.scale,
      isBiased: task.isPrefix || task.isDerived,
    };
  }

  private async diagnose(distribution: KeyDistribution): Promise<Finding[]> {
    const associativity = this.detectAssociativityViolation(distribution);
    // The distribution of a nondeterministic job does not predict that of another run.
    const nondeterminism = await detectNondeterminism(distribution, this.histogram.sequence, this.replayMap);
    const partitioning = nondeterminism ? [nondeterminism] : diagnosePartitioning(distribution);
    const wrappedKeys = partitioning.length > 0 ? undefined : await detectWrappedKeys(distribution, this.replayMap);
    return [associativity, ...partitioning, wrappedKeys].filter((finding) => finding !== undefined);
  }

  private detectAssociativityViolation(distribution: KeyDistribution): Finding | undefined {
    const { value, combine } = this.job;
    if (!combine) return undefined;
    const findViolation = createAssociativityChecker(value!, combine);
    for (const entry of this.histogram.entries) {
      const violation = entry.values && findViolation(entry.values);
      if (violation) return createAssociativityFinding(distribution, entry, violation);
    }
    return undefined;
  }

  private async reduceSample(runs: readonly StoredRun[]): Promise<void> {
    const { examples } = this;
    const deadline = performance.now() + MAX_REDUCE_MS;
    const context = addReduceListener(this.createOutputContext(), {
      onGroup: (key, partition) => {
        examples.onGroup(key, partition);
        this.hasSkippedKeys ||= performance.now() > deadline;
        return !this.hasSkippedKeys;
      },
      onOutput: (key, value) => examples.onOutput(key, value),
    });
    // The output for a sample is needed only for the examples, unless a later stage reads it.
    if (!this.isSample || this.task.keepsOutput || this.job.partitioner.column) await this.runReduce(context, runs);
    else for (const partition of examples.getTracedPartitions()) await this.runReduce(context, runs, partition);
  }

  private runMap(context: TaskContext): Promise<MapTaskResult> {
    const restoreArena = context.arena.createCheckpoint();
    return runMapTask({}, iterateInputs(this.task.splits), context).finally(restoreArena);
  }

  /** Reduces `partition`. Default: all partitions. */
  private runReduce(context: TaskContext, runs: readonly StoredRun[], partition?: number): Promise<ReduceTaskResult> {
    const { reducers } = context.config;
    const layout = new ShuffleKeyLayout(this.job, reducers);
    const getBound = (index: number) =>
      index > 0 && index < reducers ? { key: layout.getPartitionStartKey(index) } : undefined;
    const task = { firstPartition: partition ?? 0, lastPartition: partition ?? reducers - 1, startsFile: true };
    const input = getRangesBetween(runs, getBound(task.firstPartition), getBound(task.lastPartition + 1));
    const restoreArena = context.arena.createCheckpoint();
    return runReduceTask(task, iterateInputs([input]), context).finally(restoreArena);
  }

  /** With `keepsOutput`, returns a context that collects the part files in `chunksByPartFile`. */
  private createOutputContext(): TaskContext {
    if (!this.task.keepsOutput) return this.context;
    const createOutput: TaskContext["createOutput"] = (name) => {
      if (!isPartFile(name)) return this.context.createOutput(name);
      const chunks: Buffer[] = [];
      this.chunksByPartFile.set(name, chunks);
      return { write: (bytes) => void chunks.push(Buffer.from(bytes)), close() {} };
    };
    return { ...this.context, createOutput };
  }
}
