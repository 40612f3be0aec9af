import { readPaddedWord } from "../util/bytes.ts";
import { maxOf, sumBy } from "../util/numbers.ts";
import { mixBits } from "../util/random.ts";
import { getHashPartition } from "./by-hash.ts";
import { createRangeFunction } from "./by-range.ts";
import { createKeyRanges, type KeyRanges, type KeySample } from "./key-sample.ts";
import { definePartitioner, type Partitioner, type PartitionFunction } from "./partitioner.ts";

/**
 * Thresholds for a heavy hitter, as fractions of the mean partition size. Each key that is assigned individually adds
 * its sampling error, so high thresholds are tried first.
 */
const HEAVY_KEY_FRACTIONS = [1 / 2, 1 / 6, 1 / 16, 1 / 48];
/** A packing is accepted if its maximum load is within this factor of the lower bound. */
const MAX_LOAD_RATIO = 1.03;
/** Hashing is used if the relative standard deviation of its partition sizes would be less than this. */
const MAX_HASH_DEVIATION = 0.015;

/** Makes the partitions as equal in size as possible without splitting a key, from a sample of the map output. */
export function balanced<Key, Value>(): Partitioner<Key, Value> {
  return definePartitioner({
    name: "balanced()",
    planKeyRanges: planBalancedRanges,
    createPartitionFunction: ({ keyRanges, reducers }) =>
      keyRanges ? createRangeFunction(keyRanges) : createMixedHashFunction(reducers),
  });
}

/** Returns undefined if hashing is even enough. */
function planBalancedRanges(sample: KeySample, reducers: number): KeyRanges | undefined {
  const { weights, collisionProbability } = sample;
  const hashDeviation = Math.sqrt(reducers * collisionProbability);
  if (weights.length === 0 || hashDeviation < MAX_HASH_DEVIATION) return undefined;
  const meanLoad = sumBy(weights, Number) / reducers;
  const lowerBound = Math.max(maxOf(weights, Number), meanLoad);
  let best: BinPacking | undefined;
  for (const fraction of HEAVY_KEY_FRACTIONS) {
    const packing = packKeys(weights, reducers, meanLoad * fraction);
    if (best === undefined || packing.maxLoad < best.maxLoad) best = packing;
    if (best.maxLoad <= lowerBound * MAX_LOAD_RATIO) break;
  }
  return createKeyRanges(sample, best!.partitions);
}

interface BinPacking {
  /** The partition of each key. */
  readonly partitions: Int32Array;
  readonly maxLoad: number;
}

interface Bin {
  readonly partition: number;
  load: number;
}

/**
 * Assigns keys with at least `minHeavyWeight` to the least loaded bin, in descending weight (LPT scheduling). The other
 * keys, in key order, then fill each bin to a common load.
 */
function packKeys(weights: readonly number[], reducers: number, minHeavyWeight: number): BinPacking {
  const indexes = [...weights.keys()];
  const heavyIndexes = indexes
    .filter((index) => weights[index]! >= minHeavyWeight)
    .sort((a, b) => weights[b]! - weights[a]!);
  const lightIndexes = indexes.filter((index) => weights[index]! < minHeavyWeight);
  const partitions = new Int32Array(weights.length);
  const bins = Array.from({ length: reducers }, (_, partition) => ({ partition, load: 0 }));
  for (const index of heavyIndexes) {
    partitions[index] = bins[0]!.partition;
    bins[0]!.load += weights[index]!;
    siftDown(bins);
  }

  bins.sort((a, b) => a.load - b.load);
  const lightWeight = sumBy(lightIndexes, (index) => weights[index]!);
  const targetLoad = computeTargetLoad(bins, lightWeight);
  let binIndex = 0;
  let freeCapacity = targetLoad - bins[0]!.load;
  for (const index of lightIndexes) {
    while (freeCapacity < weights[index]! / 2 && binIndex < reducers - 1)
      freeCapacity += targetLoad - bins[++binIndex]!.load;
    partitions[index] = bins[binIndex]!.partition;
    bins[binIndex]!.load += weights[index]!;
    freeCapacity -= weights[index]!;
  }
  return { partitions, maxLoad: maxOf(bins, (bin) => bin.load) };
}

/** Restores the min-heap order of `bins` after the load of its root has increased. */
function siftDown(bins: Bin[]): void {
  for (let parent = 0, child = 1; child < bins.length; parent = child, child = 2 * parent + 1) {
    if (child + 1 < bins.length && bins[child + 1]!.load < bins[child]!.load) child++;
    if (bins[parent]!.load <= bins[child]!.load) return;
    [bins[parent], bins[child]] = [bins[child]!, bins[parent]!];
  }
}

/** Returns the common load that the least loaded bins reach when `weight` is added. `bins` is in ascending load. */
function computeTargetLoad(bins: readonly Bin[], weight: number): number {
  let totalLoad = weight;
  for (let binCount = 1; ; binCount++) {
    totalLoad += bins[binCount - 1]!.load;
    if (binCount === bins.length || totalLoad / binCount <= bins[binCount]!.load) return totalLoad / binCount;
  }
}

/** Hadoop's hash does not mix bits: with 10 reducers it sends the keys 0, 10, 20 and so on to one partition. */
function createMixedHashFunction(reducers: number): PartitionFunction {
  return {
    by: "key",
    getPartition({ view, readOffset: start }, end) {
      let hash = 0;
      for (let offset = start; offset < end; offset += 4) hash = mixBits(hash + readPaddedWord(view, offset, end) + 1);
      return getHashPartition(hash, reducers);
    },
  };
}
