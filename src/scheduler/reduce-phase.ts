import { join, posix } from "node:path";
import { crc32 } from "node:zlib";
import {
  type CompressionQueueState,
  closeCompressionQueue,
  createCompressionQueue,
  MAX_COMPRESSION_WORKERS,
} from "../executor/compression-queue.ts";
import type { Executor, TaskSlot } from "../executor/executor.ts";
import { releaseBlock, SpillReferenceCounter } from "../shuffle/block-store.ts";
import { getFullRange, type StoredRun } from "../shuffle/sorted-run.ts";
import { getRangesBetween } from "../shuffle/sparse-index.ts";
import {
  createCorruptSpillError,
  readSpillFile,
  removeSpillFile,
  writeSpillFile,
} from "../storage/local/spill-file.ts";
import type { OutputCommitter } from "../storage/output-committer.ts";
import type { PartitionResult, ReduceInput, ReduceTaskResult } from "../tasks/reduce-task.ts";
import { pluralize } from "../util/formatting.ts";
import { sumBy } from "../util/numbers.ts";
import { formatRangeLabel } from "./map-phase.ts";
import { ProgressTracker } from "./progress.ts";
import { type PlannedReduce, planReduceTasks } from "./reduce-planner.ts";
import type { Stage } from "./runner.ts";

/** The results of more partitions than this would take memory that the workers are using. */
const MAX_PARTITIONS_IN_MEMORY = 500;
/** A key range of more than this many times the average size is one hot key, which needs no merge. */
const HOT_RANGE_FACTOR = 4;

interface RunningReduce extends PlannedReduce {
  /** The first key range that the task has not requested. */
  nextRangeIndex: number;
  /** The key ranges that idle workers merge ahead, by index. */
  readonly premergedRuns: Map<number, Promise<StoredRun>>;
  /** For a skewed partition with compressed output: the blocks that idle workers compress. */
  readonly compressionQueue: CompressionQueueState | undefined;
  compressionWorkerCount: number;
}

/** Runs a stage's reduce tasks. A worker with no task left compresses, or merges ahead, for one that still runs. */
export class ReducePhase {
  private readonly stage: Stage;
  private readonly executor: Executor;
  private readonly committer: OutputCommitter;
  private readonly runs: readonly StoredRun[];
  private readonly progress: ProgressTracker;
  private readonly runningTasks = new Set<RunningReduce>();
  private readonly spillReferences = new SpillReferenceCounter();

  /** `pairCount` is the number of pairs that the map tasks emitted. */
  constructor(
    stage: Stage,
    executor: Executor,
    committer: OutputCommitter,
    runs: readonly StoredRun[],
    pairCount: number,
  ) {
    this.stage = stage;
    this.executor = executor;
    this.committer = committer;
    this.runs = runs;
    const totalBytes = sumBy(runs, (run) => run.byteLength);
    this.progress = new ProgressTracker("reduce", stage.listener, () => totalBytes, pairCount);
  }

  /** Commits each task, and adds its result to `results`. The tasks of one file get consecutive indexes. */
  async run(results: ReduceResultStore): Promise<void> {
    const tasks = planReduceTasks(this.stage, this.runs, this.executor.budget.workerCount);
    for (const task of tasks) this.spillReferences.retain(this.getTaskInput(task));
    const queue = tasks.entries();
    const rangeCount = sumBy(tasks, ({ boundaries }) => boundaries.length - 1);
    await this.executor.runOnWorkers(rangeCount, async (runTask) => {
      for (const [index, task] of queue) results.set(index, await this.runReduceTask(runTask, task));
      while ((await this.runCompressTask(runTask)) || (await this.runMergeTask(runTask)));
    });
  }

  private async runReduceTask(runTask: TaskSlot, planned: PlannedReduce): Promise<ReduceTaskResult> {
    const { task, boundaries } = planned;
    const { plan, config } = this.stage;
    // Only a skewed partition has several key ranges.
    const compressesInParallel = boundaries.length > 2 && config.compress !== undefined && !plan.output.isBinary;
    const compressionQueue = compressesInParallel
      ? createCompressionQueue(this.executor.budget.workerCount)
      : undefined;
    const running: RunningReduce = {
      ...planned,
      nextRangeIndex: 0,
      premergedRuns: new Map(),
      compressionQueue,
      compressionWorkerCount: 0,
    };
    this.runningTasks.add(running);
    const { commitMessage, ...result } = await runTask({
      kind: "reduce",
      task: { ...task, compressionQueue },
      nextInput: () => (running.nextRangeIndex < boundaries.length - 1 ? this.takeNextRange(running) : undefined),
      onProgress: this.progress.add,
      describe: ({ partitions }) => ({
        label: formatPartitionsLabel(partitions) + (task.offsetSlot ? `, range ${task.offsetSlot.index}` : ""),
      }),
    });
    this.runningTasks.delete(running);
    if (compressionQueue) closeCompressionQueue(compressionQueue);
    await this.committer.commitTask(commitMessage);
    for (const run of running.premergedRuns.values()) releaseBlock((await run).location);
    this.spillReferences.release(this.getTaskInput(planned));
    return result;
  }

  private async takeNextRange(running: RunningReduce): Promise<ReduceInput> {
    const index = running.nextRangeIndex++;
    const premergedRun = await running.premergedRuns.get(index);
    return premergedRun ? [getFullRange(premergedRun)] : this.getRangeInput(running, index);
  }

  private getTaskInput({ boundaries }: PlannedReduce): ReduceInput {
    return getRangesBetween(this.runs, boundaries[0], boundaries.at(-1));
  }

  private getRangeInput({ boundaries }: PlannedReduce, index: number): ReduceInput {
    return getRangesBetween(this.runs, boundaries[index], boundaries[index + 1]);
  }

  /** Compresses blocks for the task with the fewest compression workers, until it ends. False if none needs one. */
  private async runCompressTask(runTask: TaskSlot): Promise<boolean> {
    const [running] = [...this.runningTasks]
      .filter((task) => task.compressionQueue && task.compressionWorkerCount < MAX_COMPRESSION_WORKERS)
      .sort((a, b) => a.compressionWorkerCount - b.compressionWorkerCount);
    if (running === undefined) return false;
    await runTask({
      kind: "compress",
      task: { compressionQueue: running.compressionQueue!, compressionWorkerIndex: running.compressionWorkerCount++ },
      describe: () => ({ label: `part ${running.task.firstPartition}` }),
    });
    return true;
  }

  /** Merges a key range that its reduce task has not reached yet. False if there is none. */
  private async runMergeTask(runTask: TaskSlot): Promise<boolean> {
    for (const running of this.runningTasks) {
      const { task, boundaries, byteCount, premergedRuns } = running;
      for (let index = Math.max(running.nextRangeIndex, 1); index < boundaries.length - 1; index++) {
        const input = premergedRuns.has(index) ? [] : this.getRangeInput(running, index);
        const isHot =
          sumBy(input, ({ start, end }) => end - start) > (HOT_RANGE_FACTOR * byteCount) / boundaries.length;
        if (input.length < 2 || isHot) continue;
        const label = `part ${task.firstPartition}, range ${index}`;
        premergedRuns.set(index, runTask({ kind: "merge", task: input, describe: () => ({ label }) }));
        await premergedRuns.get(index);
        return true;
      }
    }
    return false;
  }
}

/** A reduce task's label in the timeline. */
export function formatPartitionsLabel(partitions: readonly PartitionResult[]): string {
  const [first] = partitions;
  if (first && first.partitionValue === undefined)
    return formatRangeLabel("part", first.partition, partitions.at(-1)!.partition);
  return partitions.length === 1 ? posix.dirname(first!.file.name) : pluralize(partitions.length, "value");
}

/** Holds the results of reduce tasks until the phase ends: in memory at first, and then in spill files. */
export class ReduceResultStore implements Iterable<ReduceTaskResult> {
  private readonly spillDirectory: string | undefined;
  private readonly loaders: (() => ReduceTaskResult)[] = [];
  private partitionCount = 0;

  /** Without `spillDirectory`, all results stay in memory. */
  constructor(spillDirectory: string | undefined) {
    this.spillDirectory = spillDirectory;
  }

  get hasSpilled(): boolean {
    return this.spillDirectory !== undefined && this.partitionCount > MAX_PARTITIONS_IN_MEMORY;
  }

  set(taskIndex: number, result: ReduceTaskResult): void {
    this.partitionCount += result.partitions.length;
    this.loaders[taskIndex] = this.hasSpilled
      ? spillResult(result, join(this.spillDirectory!, `result-${taskIndex}`))
      : retainResult(result);
  }

  /** In task order, and only once. */
  *[Symbol.iterator](): Iterator<ReduceTaskResult> {
    for (const loadResult of this.loaders) yield loadResult();
  }
}

function retainResult(result: ReduceTaskResult): () => ReduceTaskResult {
  return () => result;
}

function spillResult({ counters, ...fields }: ReduceTaskResult, path: string): () => ReduceTaskResult {
  const json = Buffer.from(JSON.stringify(fields));
  const { length } = json;
  const checksum = crc32(json);
  writeSpillFile(path, json, 0);
  return () => {
    const bytes = Buffer.alloc(length);
    readSpillFile(path, bytes, 0);
    if (crc32(bytes) !== checksum) throw createCorruptSpillError(path, 0);
    removeSpillFile(path);
    return { ...JSON.parse(bytes.toString()), counters };
  };
}
