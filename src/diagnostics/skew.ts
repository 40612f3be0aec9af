import { formatCount, formatPercent, pluralize } from "../util/formatting.ts";
import { maxBy, maxOf, sumBy } from "../util/numbers.ts";
import type { Finding } from "./finding.ts";
import {
  countKeys,
  formatKey,
  formatList,
  getSampleSuffix,
  type KeyDistribution,
  type PartitionCount,
} from "./key-distribution.ts";

/** Skew in a partition with fewer pairs does not slow a job. */
const MIN_SKEWED_PAIRS = 1000;
/** The threshold is lower for hash collisions, because they also occur in a larger input. */
const MIN_COLLIDING_PAIRS = 50;
/** The margin of error of a count, in standard errors. */
export const MARGIN_STANDARD_ERRORS = 4;

export function detectHotKey(distribution: KeyDistribution): Finding | undefined {
  const { partitions, keys, reducers, values, scale = 1 } = distribution;
  if (values === "combined" || keys.length === 0) return undefined;
  const hotKey = maxBy(keys, (key) => key.records);
  const pairCount = sumBy(partitions, (partition) => partition.records);
  const usablePartitionCount = Math.min(reducers, Math.max(countKeys(distribution), 2));
  const lowerBound = getLowerBound(hotKey.records, partitions[hotKey.partition]?.margin);
  if (lowerBound * scale < MIN_SKEWED_PAIRS || !isSkewed(lowerBound, pairCount / usablePartitionCount, pairCount))
    return undefined;
  return {
    kind: "hot-key",
    severity: values === "copied" ? "note" : "warning",
    title: "One key is hot",
    evidence:
      `The key ${formatKey(distribution, hotKey)} has ${formatPercent(hotKey.records / pairCount)} of the pairs${getSampleSuffix(distribution)} ` +
      `(${formatCount(hotKey.records)} of ${formatCount(pairCount)}), so partition ${hotKey.partition} is large for any number of reducers.`,
    remedy:
      values === "copied"
        ? "This costs no time: without reduce, all cores write the partition. For files of equal size, add a field to the key."
        : "Add a combine, which aggregates the key's values in the map tasks. If the key represents a missing value, filter it in map.",
  };
}

/** Detects a partition that is much larger than it would be under the best assignment of keys. */
export function detectPartitionSkew(distribution: KeyDistribution): Finding | undefined {
  const { partitioner, partitions, keys, reducers, values, scale } = distribution;
  const isHash = partitioner.kind === "hash";
  const isCombined = values === "combined";
  // `byList` chooses its partitions explicitly, regardless of their size.
  if (partitioner.kind === "list" || (isCombined && !isHash) || keys.length === 0) return undefined;
  const getLoad = (partition: PartitionCount) => (isCombined ? partition.keys : partition.records);
  const largest = maxBy(partitions, getLoad);
  const load = getLoad(largest);
  const totalLoad = sumBy(partitions, getLoad);
  const maxKeyLoad = isCombined ? 1 : maxOf(keys, (key) => key.records);
  const optimalLoad = Math.max(maxKeyLoad, totalLoad / reducers);
  const lowerBound = getLowerBound(load, isCombined ? 0 : largest.margin);
  if (lowerBound * (isCombined ? 1 : (scale ?? 1)) < (isHash ? MIN_COLLIDING_PAIRS : MIN_SKEWED_PAIRS))
    return undefined;
  if (!isSkewed(lowerBound, optimalLoad, totalLoad)) return undefined;

  const sharedKeys = keys.filter((key) => key.partition === largest.index).sort((a, b) => b.records - a.records);
  const keyList = formatList(sharedKeys, (key) => formatKey(distribution, key), largest.keys);
  const emptyCount = scale === undefined ? partitions.filter(({ records }) => records === 0).length : 0;
  const evidence =
    `Partition ${largest.index} has ${formatPercent(load / totalLoad)} of the ${isCombined ? "keys" : "pairs"}${getSampleSuffix(distribution)}, ` +
    `and the optimum is ${formatPercent(optimalLoad / totalLoad)}. No single key is the cause: it has ${keyList}.` +
    (emptyCount > 0 ? ` That leaves ${pluralize(emptyCount, "partition")} empty.` : "");
  return isHash
    ? {
        kind: "hash-collisions",
        severity: "warning",
        title: "Keys collide in the hash",
        evidence,
        remedy:
          "Use partition: balanced(), or a prime number of reducers: Hadoop's hash of an integer is the integer itself.",
      }
    : {
        kind: "uneven-parts",
        severity: "warning",
        title: "The partitions are skewed",
        evidence,
        remedy: "Unless these partitions are required, use balanced(), or byRange() for sorted output.",
      };
}

/** Subtracts the larger of `margin` and the margin of error of a Poisson count. */
function getLowerBound(count: number, margin = 0): number {
  return count - Math.max(MARGIN_STANDARD_ERRORS * Math.sqrt(count), margin);
}

/**
 * The threshold is twice `expectedLoad`. It is 1.6 times if twice would be the entire `totalLoad`, and 8 times for a
 * load under 10% of `totalLoad`, which has little effect on the job's duration.
 */
function isSkewed(load: number, expectedLoad: number, totalLoad: number): boolean {
  const factor = load < totalLoad / 10 ? 8 : expectedLoad >= totalLoad / 2 ? 1.6 : 2;
  return load >= expectedLoad * factor;
}
