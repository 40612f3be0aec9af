// Samples the keys that `map` emits, for the partitioners that assign key ranges (Spark's `RangePartitioner` sketch).
import { type KeyRanges, type KeySample, mergeSamples } from "../partitioners/key-sample.ts";
import { needsKeySample } from "../partitioners/partitioner.ts";
import type { JobSpec } from "../plan/job-spec.ts";
import type { InputFiles } from "../plan/split.ts";
import { planSampleRanges } from "../planner/sample-ranges.ts";
import type { SampleTask, SampleTaskResult } from "../tasks/sample-task.ts";
import { clamp, KB, MB, sumBy } from "../util/numbers.ts";

/** Estimates a partition's size to about 2%, so that the largest of hundreds is still within 10%. */
const PAIRS_PER_PARTITION = 2000;
const MAX_PAIR_COUNT = 400_000;
const RANGES_PER_PARTITION = 24;
/** In sorted or grouped input each sample range shows one point of the key order, so more ranges are needed. */
const RANGES_PER_ORDERED_PARTITION = 128;
/** Input counts as ordered if consecutive keys change direction less often than this, per pair. */
const ORDERED_DIRECTION_CHANGE_RATE = 1 / 3;
const RANGE_COUNT = { min: 256, max: 8192 };
/** The pilot sample measures the input bytes per pair. */
const PILOT_SIZE: SampleSize = { rangeCount: 16, byteCount: 64 * KB };
/** An input of at most this size is read entirely. */
const FULL_SCAN_BYTES = 256 * KB;
/** Limits the bytes that are read, however few pairs they give: one machine reads them, even for a cluster. */
const READ_LIMIT = { inputFraction: 0.03, minBytes: 32 * MB, maxBytes: 1024 * MB };
/** For the keys that all sample tasks return together. */
const MAX_KEY_BYTES = 24 * MB;
/** The resolution of each task's result. */
const KEYS_PER_PARTITION = 64;
const KEY_COUNT = { min: 4096, max: 8192 };

interface SampleSize {
  readonly rangeCount: number;
  readonly byteCount: number;
}

/** Runs sample tasks, and returns their results in order. */
export type Sampler = (tasks: readonly SampleTask[]) => Promise<SampleTaskResult[]>;

/** Returns `TaskConfig.keyRanges`, which depends only on the job, `inputs` and `reducers`. */
export async function planKeyRanges(
  { partitioner }: JobSpec,
  reducers: number,
  inputs: InputFiles,
  runSampleTasks: Sampler,
): Promise<KeyRanges | undefined> {
  if (!needsKeySample(partitioner, reducers)) return undefined;
  return partitioner.planKeyRanges!(await sampleKeys(inputs, reducers, runSampleTasks), reducers);
}

async function sampleKeys(inputs: InputFiles, partitionCount: number, runSampleTasks: Sampler): Promise<KeySample> {
  const inputBytes = sumBy(inputs.flat(), (file) => file.size);
  const maxKeyCount = clamp(partitionCount * KEYS_PER_PARTITION, KEY_COUNT.min, KEY_COUNT.max);
  const takeSample = ({ rangeCount, byteCount }: SampleSize) => {
    const splits = planSampleRanges(inputs, rangeCount, byteCount);
    return runSampleTasks(splits.map((split) => ({ split, maxKeyCount, maxKeyBytes: MAX_KEY_BYTES / splits.length })));
  };
  if (inputBytes > FULL_SCAN_BYTES) {
    let { rangeCount, byteCount } = chooseSampleSize(await takeSample(PILOT_SIZE), partitionCount, inputBytes);
    while (byteCount < inputBytes / 2) {
      const results = await takeSample({ rangeCount, byteCount });
      const nonEmptyCount = sumBy(results, (result) => result.nonEmptyRangeCount);
      if (nonEmptyCount >= rangeCount / 2) return mergeResults(results, inputBytes / byteCount);
      // The format stores records in blocks, and few blocks start in ranges this small.
      byteCount *= rangeCount / Math.max(nonEmptyCount, 1);
    }
  }
  const rangeCount = clamp(Math.ceil(inputBytes / FULL_SCAN_BYTES), 1, RANGE_COUNT.max);
  return mergeResults(await takeSample({ rangeCount, byteCount: inputBytes }), 1);
}

function chooseSampleSize(pilot: readonly SampleTaskResult[], partitionCount: number, inputBytes: number): SampleSize {
  const pairCount = sumBy(pilot, (result) => result.pairCount);
  const recordCount = sumBy(pilot, (result) => result.recordCount);
  const directionChangeCount = sumBy(pilot, (result) => result.directionChangeCount);
  // The pairs of one record can be strongly correlated, so they count as one.
  const bytesPerPair = PILOT_SIZE.byteCount / Math.min(pairCount, recordCount);
  const requiredBytes = Math.min(partitionCount * PAIRS_PER_PARTITION, MAX_PAIR_COUNT) * bytesPerPair;
  const maxBytes = clamp(inputBytes * READ_LIMIT.inputFraction, READ_LIMIT.minBytes, READ_LIMIT.maxBytes);
  const isOrdered = directionChangeCount < pairCount * ORDERED_DIRECTION_CHANGE_RATE;
  const rangesPerPartition = isOrdered ? RANGES_PER_ORDERED_PARTITION : RANGES_PER_PARTITION;
  return {
    rangeCount: clamp(partitionCount * rangesPerPartition, RANGE_COUNT.min, RANGE_COUNT.max),
    byteCount: clamp(requiredBytes, FULL_SCAN_BYTES, maxBytes),
  };
}

/** The input is `scale` times the sample. Two random pairs share a key if they collide, or are the same pair. */
function mergeResults(results: readonly SampleTaskResult[], scale: number): KeySample {
  const collisionCount = sumBy(results, (result) => result.collisionCount);
  const pairCount = sumBy(results, (result) => result.pairCount);
  return { ...mergeSamples(results), collisionProbability: (collisionCount + 1 / scale) / pairCount };
}
