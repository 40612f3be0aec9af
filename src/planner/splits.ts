// Divides input files into splits. The result depends on the files and the split size, never on the number of workers.
import { getPairLimit, isStateful, type JobSpec, mapsWithSideEffects } from "../plan/job-spec.ts";
import { type FileRange, type InputFile, type InputFiles, SPLIT_SLOP, type Split } from "../plan/split.ts";
import { createUsageError } from "../util/errors.ts";
import { formatCount, pluralize } from "../util/formatting.ts";
import { formatSize, KB, MB, sumBy } from "../util/numbers.ts";

export const MIN_DEFAULT_SPLIT_BYTES = MB;
const MAX_DEFAULT_SPLIT_BYTES = 64 * MB;
/** Enough for many cores to finish at about the same time. */
const DEFAULT_SPLIT_COUNT = 64;
/** Where each split writes a file that users see, splits are this many times larger. */
const COALESCING_FACTOR = 4;
/** The cost of opening a file, as a number of bytes read (Spark's `openCostInBytes`). */
const OPEN_COST_BYTES = 16 * KB;
const MAX_SPLIT_COUNT = 1_000_000;

/** True if each split writes files of its own, or has state, so that the output shows where the input was split. */
export function outputDependsOnSplits(job: JobSpec, reducers: number): boolean {
  if (job.isSplitInvariant) return false;
  return reducers === 0 || Object.keys(job.outputs).length > 0 || job.inputs.some(({ map }) => isStateful(map));
}

/** Splits large files, and combines small ones unless the output would show it. A non-splittable file is one range. */
export function planSplits(job: JobSpec, reducers: number, inputs: InputFiles, splitSize?: number): Split[] {
  if (job.hasUserPartitions && reducers === 0)
    return inputs[0]!.map((file, index) => ({
      index,
      input: 0,
      ranges: splitFile(file, Infinity),
      outputName: file.name,
    }));
  const isObservable = outputDependsOnSplits(job, reducers);
  const splitBytes = splitSize ?? (isObservable ? MAX_DEFAULT_SPLIT_BYTES : getDefaultSplitBytes(job, inputs));
  if (sumBy(inputs.flat(), (file) => file.size) / splitBytes > MAX_SPLIT_COUNT)
    throw createUsageError(
      `Splits of ${formatSize(splitBytes)} would number more than ${formatCount(MAX_SPLIT_COUNT)}.`,
      "Give a larger --split-size.",
    );
  // Whether a compressed file is divided depends on the workers, which the batches of `mapBatches` must not.
  // A job with a pair limit may need only the start of the file, and a spool decodes all of it.
  const canDivide = !isObservable && reducers > 0 && !mapsWithSideEffects(job) && getPairLimit(job) === undefined;
  const splits: Split[] = [];
  for (const [input, files] of inputs.entries()) {
    let ranges: FileRange[] = [];
    let freeBytes = 0;
    for (const file of files) {
      const isLarge = file.kind === "pipe" || file.size > Math.min(splitBytes, MIN_DEFAULT_SPLIT_BYTES);
      const divisible = file.isNonSplittable && isLarge && canDivide ? { size: splitSize } : undefined;
      for (const range of splitFile(file, file.isNonSplittable ? Infinity : splitBytes)) {
        const costBytes = divisible ? Infinity : range.end - range.start + OPEN_COST_BYTES;
        if (isObservable || range.start > 0 || costBytes > freeBytes) {
          ranges = [];
          freeBytes = splitBytes;
          splits.push({ index: splits.length, input, ranges, divisible });
        }
        ranges.push(range);
        freeBytes -= costBytes;
      }
    }
  }
  return splits;
}

export function describePruning(keptCount: number, fileCount: number): string {
  return `${formatCount(keptCount)} of ${pluralize(fileCount, "file")} after partition pruning`;
}

function getDefaultSplitBytes({ coalescesFiles }: JobSpec, inputs: InputFiles): number {
  const costBytes = sumBy(inputs.flat(), (file) => file.size + OPEN_COST_BYTES);
  const splitBytes = Math.max(costBytes / DEFAULT_SPLIT_COUNT, MIN_DEFAULT_SPLIT_BYTES);
  return Math.ceil(Math.min(splitBytes * (coalescesFiles ? COALESCING_FACTOR : 1), MAX_DEFAULT_SPLIT_BYTES));
}

function splitFile({ path, size, spool }: InputFile, splitBytes: number): FileRange[] {
  const ranges: FileRange[] = [];
  let start = 0;
  for (; size - start > splitBytes * SPLIT_SLOP; start += splitBytes)
    ranges.push({ path, spool, start, end: start + splitBytes });
  return [...ranges, { path, spool, start, end: size }];
}
