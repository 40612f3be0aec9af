// Divides the shuffle among reduce tasks by its measured sizes, as Spark's adaptive execution does: small partitions are
// coalesced, and skewed ones are split. The sizes come from the sparse indexes of the runs.
import { createFileOffsetSlots, type FileOffsetSlot } from "../executor/shared-file.ts";
import type { ShufflePlan } from "../plan/stage-plan.ts";
import { Arena } from "../shuffle/arena.ts";
import { mergeRunRanges } from "../shuffle/merge.ts";
import type { StoredRun } from "../shuffle/sorted-run.ts";
import {
  createBoundary,
  getRangesBetween,
  type IndexEntry,
  mergeIndexEntries,
  type RangeBoundary,
} from "../shuffle/sparse-index.ts";
import type { ReduceTask } from "../tasks/reduce-task.ts";
import { ShuffleKeyLayout } from "../tasks/shuffle-key.ts";
import { clamp, MB, sumBy } from "../util/numbers.ts";
import type { Stage } from "./runner.ts";

/** A partition is skewed if it exceeds this fraction of one worker's load. */
const SKEW_THRESHOLD = 1 / 3;
const TASKS_PER_WORKER = 16;
const MAX_TARGET_BYTES = 8 * MB;
/** To find its start a task reads about one index interval of each run, so it should read several in all. */
const MIN_BLOCKS_PER_RUN = 4;
/** A task keeps the metrics of all its partitions in memory. */
const MAX_PARTITIONS_PER_TASK = 1000;

/** Undefined is the start, or the end, of the key space. */
type Boundary = RangeBoundary | undefined;

export interface PlannedReduce {
  readonly task: ReduceTask & { readonly offsetSlot?: FileOffsetSlot };
  /** The task reads one key range between each two consecutive boundaries. */
  readonly boundaries: readonly Boundary[];
  readonly byteCount: number;
}

/** The keys with one prefix: a partition or, under `byColumn`, the partition values with one hash. */
interface PartitionRange {
  readonly partition: number;
  readonly start: Boundary;
  readonly end: Boundary;
  readonly indexEntries: readonly IndexEntry[];
}

/**
 * Returns tasks of similar size, in the order in which to start them. A skewed partition becomes several tasks that
 * share its file, if the stage allows. Otherwise it is one task with several key ranges, which idle workers merge ahead.
 */
export function planReduceTasks(stage: Stage, runs: readonly StoredRun[], workerCount: number): PlannedReduce[] {
  const { reducers } = stage.plan;
  const shuffle = stage.plan.shuffle!;
  const layout = new ShuffleKeyLayout(stage.job, reducers);
  // Compressed bytes and file boundaries would show where a partition was split, and that depends on `workerCount`.
  const { compress, maxFileSize } = stage.config;
  const canSplit = shuffle.canSplitPartitions && compress === undefined && maxFileSize === undefined;
  const bytesPerWorker = sumBy(runs, (run) => run.byteLength) / workerCount;
  const targetBytes = clamp(bytesPerWorker / TASKS_PER_WORKER, getMinTaskBytes(runs), MAX_TARGET_BYTES);
  const maxRangeCount = getMaxRangeCount(shuffle, reducers, runs.length, workerCount);

  const fileTasks: PlannedReduce[] = [];
  const sharedFileTasks: PlannedReduce[] = [];
  let batch = { firstPartition: 0, start: undefined as Boundary, byteCount: 0, rangeCount: 0 };
  const startBatch = (firstPartition: number, start: Boundary) => {
    batch = { firstPartition, start, byteCount: 0, rangeCount: 0 };
  };
  const endBatch = (lastPartition: number, end: Boundary) => {
    const { firstPartition, start, byteCount } = batch;
    const task = { firstPartition, lastPartition, startsFile: true };
    // Between any two indexed partition values there may be values that no index has.
    if (lastPartition >= firstPartition || shuffle.isDynamic)
      fileTasks.push({ task, boundaries: [start, end], byteCount });
    startBatch(lastPartition + 1, end);
  };

  for (const range of listPartitionRanges(layout, reducers, runs)) {
    const { partition, indexEntries, start, end } = range;
    const byteCount = sumBy(indexEntries, (entry) => entry.byteLength);
    const isSkewed = workerCount > 1 && byteCount > bytesPerWorker * SKEW_THRESHOLD && byteCount > 2 * targetBytes;
    if (!isSkewed) {
      batch.byteCount += byteCount;
      if (batch.byteCount >= targetBytes || ++batch.rangeCount >= maxRangeCount) endBatch(partition, end);
      continue;
    }
    endBatch(partition - 1, start);
    startBatch(partition + 1, end);
    const encodedPartitionValue =
      shuffle.isDynamic && canSplit ? findOnlyPartitionValue(range, layout, runs) : undefined;
    const sharesFile = canSplit && (!shuffle.isDynamic || encodedPartitionValue !== undefined);
    const splitPoints = findSplitPoints(layout, indexEntries, targetBytes, !sharesFile || shuffle.groupsValues);
    const task = { firstPartition: partition, lastPartition: partition, startsFile: true, encodedPartitionValue };
    const planned = { task, boundaries: [start, ...splitPoints, end], byteCount };
    if (sharesFile) sharedFileTasks.push(...splitTask(planned));
    else fileTasks.push(planned);
  }
  endBatch(reducers - 1, undefined);
  // Largest first, so that small tasks fill the idle time at the end.
  return [...fileTasks.sort((a, b) => b.byteCount - a.byteCount), ...sharedFileTasks];
}

function getMinTaskBytes(runs: readonly StoredRun[]): number {
  const sortedRuns = runs.filter(({ isBucketed }) => !isBucketed);
  const getIntervalBytes = (run: StoredRun) => Math.max(run.maxBlockBytes, run.byteLength / run.indexKeys.length);
  return MIN_BLOCKS_PER_RUN * sumBy(sortedRuns, getIntervalBytes);
}

/** Limits the `PartitionRange`s in one task. */
function getMaxRangeCount(shuffle: ShufflePlan, reducers: number, runCount: number, workerCount: number): number {
  // An index has only the first partition value of each block, so each indexed value may hide a block of others.
  if (shuffle.isDynamic) return runCount;
  // The cost of a stateful `reduce`, such as a process that it starts, does not follow from its bytes.
  return Math.min(MAX_PARTITIONS_PER_TASK, shuffle.isReducerStateful ? reducers / (4 * workerCount) : Infinity);
}

/** Without `keepsGroups`, a split point can fall among the values of one key. */
function findSplitPoints(
  layout: ShuffleKeyLayout,
  indexEntries: readonly IndexEntry[],
  targetBytes: number,
  keepsGroups: boolean,
): RangeBoundary[] {
  const splitPoints: RangeBoundary[] = [];
  let byteCount = 0;
  for (const entry of indexEntries) {
    if (byteCount >= targetBytes) {
      const boundary = keepsGroups ? { key: layout.getGroupKey(entry.key) } : createBoundary(entry);
      if (boundary.position || boundary.key !== splitPoints.at(-1)?.key) splitPoints.push(boundary);
      byteCount = 0;
    }
    byteCount += entry.byteLength;
  }
  return splitPoints;
}

/** Makes a task of each key range. They write one file, each at the offset where the previous one ends. */
function splitTask({ task, boundaries, byteCount }: PlannedReduce): PlannedReduce[] {
  const rangeCount = boundaries.length - 1;
  return createFileOffsetSlots(rangeCount).map((slot) => ({
    task: { ...task, startsFile: slot.index === 0, offsetSlot: slot },
    boundaries: boundaries.slice(slot.index, slot.index + 2),
    byteCount: byteCount / rangeCount,
  }));
}

/** Every partition, in order. Under `byColumn`, only the values that start a block: the others are small. */
function* listPartitionRanges(
  layout: ShuffleKeyLayout,
  reducers: number,
  runs: readonly StoredRun[],
): Iterable<PartitionRange> {
  const entriesByPrefix = Map.groupBy(mergeIndexEntries(runs), ({ key }) => key.slice(0, layout.filePrefixBytes));
  const createRange = (prefix: string) => ({
    partition: layout.getPartition(prefix),
    start: prefix === "" ? undefined : { key: prefix },
    end: getBoundaryAfter(prefix),
    indexEntries: entriesByPrefix.get(prefix) ?? [],
  });
  if (layout.hasPartitionValue) for (const prefix of entriesByPrefix.keys()) yield createRange(prefix);
  else
    for (let partition = 0; partition < reducers; partition++)
      yield createRange(layout.getPartitionStartKey(partition));
}

/** The encoded partition value of all records in the range, or undefined if they differ. Reads a few blocks of each run. */
function findOnlyPartitionValue(
  { start, end }: PartitionRange,
  layout: ShuffleKeyLayout,
  runs: readonly StoredRun[],
): string | undefined {
  const arena = new Arena(Math.max(...runs.map((run) => run.maxBlockBytes)) * 2);
  const readFirstValues = (boundary: Boundary) =>
    getRangesBetween(runs, boundary, end).flatMap((runRange) => {
      const release = arena.createCheckpoint();
      const record = mergeRunRanges([runRange], arena).next();
      release();
      return record ? layout.readEncodedPartitionValue(record, record.keyStart) : [];
    });
  const value = readFirstValues(start).sort()[0];
  if (value === undefined) return undefined;
  const laterValues = readFirstValues(getBoundaryAfter(start!.key.slice(0, layout.partitionBytes) + value));
  return laterValues.length === 0 ? value : undefined;
}

/** The boundary after all keys that start with `prefix`. */
function getBoundaryAfter(prefix: string): Boundary {
  const stem = prefix.replace(/\xff+$/, "");
  if (stem === "") return undefined;
  return { key: stem.slice(0, -1) + String.fromCharCode(stem.charCodeAt(stem.length - 1) + 1) };
}
