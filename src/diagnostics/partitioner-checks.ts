// Diagnostics that need only a stage's key distribution.
import { getHashPartition } from "../partitioners/by-hash.ts";
import { formatCount, pluralize } from "../util/formatting.ts";
import { maxBy } from "../util/numbers.ts";
import type { Finding } from "./finding.ts";
import {
  countKeys,
  formatKey,
  formatList,
  formatPartitionList,
  getKeySource,
  getSampleSuffix,
  type KeyDistribution,
  type PartitionCount,
} from "./key-distribution.ts";
import { detectHotKey, detectPartitionSkew } from "./skew.ts";

/** Agreement with `byHash()` is reported only if it has at most 1 chance in this many: 3 keys in 3 partitions. */
const MIN_HASH_AGREEMENT_ODDS = 27;
/** Any hash leaves a few of many partitions empty, so a smaller fraction is not reported. */
const MIN_EMPTY_HASH_FRACTION = 0.1;

/** For a sample, returns only findings that are very likely to hold for the entire input. */
export function diagnosePartitioning(distribution: KeyDistribution): Finding[] {
  // With byColumn the data determines the partitions, so no distribution is a mistake.
  if (distribution.partitioner.column !== undefined) return [];
  if (distribution.reducers < 2)
    return [detectUnusedPartitioner(distribution)].filter((finding) => finding !== undefined);
  const [hotKey, skew] = distribution.isBiased ? [] : [detectHotKey(distribution), detectPartitionSkew(distribution)];
  return [
    hotKey,
    skew ?? detectEmptyPartitions(distribution),
    detectHashEquivalence(distribution),
    detectSplitKey(distribution),
  ].filter((finding) => finding !== undefined);
}

function detectUnusedPartitioner({ partitioner, reducers }: KeyDistribution): Finding | undefined {
  if (partitioner.kind === "hash") return undefined;
  const expectedReducers = partitioner.impliedReducers ?? "the number of partitions";
  return {
    kind: "unused-partitioner",
    severity: "warning",
    title: "The partitioner is never called",
    evidence:
      reducers === 1
        ? `With 1 reducer every key goes to partition 0, and ${partitioner.name} is not called.`
        : `With 0 reducers the map output is written directly: neither ${partitioner.name} nor reduce is called.`,
    remedy: `Set reducers, or --reducers, to ${expectedReducers}; or remove partition from the job.`,
  };
}

function detectHashEquivalence(distribution: KeyDistribution): Finding | undefined {
  const { partitioner, reducers, keys, keyType } = distribution;
  if (partitioner.kind !== "own" || keys.length < 3 || reducers ** keys.length < MIN_HASH_AGREEMENT_ODDS)
    return undefined;
  if (!keys.every((key) => key.partition === getHashPartition(keyType.codec.hashKey(getKeySource(key)), reducers)))
    return undefined;
  const subject =
    keys.length < countKeys(distribution)
      ? "The heaviest keys of each partition"
      : `All keys${getSampleSuffix(distribution)}`;
  const assignments = formatList(keys, (key) => `${formatKey(distribution, key)} to partition ${key.partition}`);
  return {
    kind: "same-as-hash",
    severity: "note",
    title: "The partitioner is equivalent to the default",
    evidence: `${subject}, ${formatCount(keys.length)} of them, go where byHash() would send them: ${assignments}.`,
    remedy: "If that is intended, remove partition from the job. To choose each key's partition, use byList.",
  };
}

function detectSplitKey(distribution: KeyDistribution): Finding | undefined {
  if (distribution.partitioner.kind === "hash") return undefined;
  const countsByKey = Map.groupBy(distribution.keys, (key) => key.encodedKey);
  const splitKeys = [...countsByKey.values()].filter((counts) => counts.length > 1);
  if (splitKeys.length === 0) return undefined;
  const example = maxBy(splitKeys, (counts) => counts[0]!.records).sort((a, b) => a.partition - b.partition);
  const destinations = formatList(
    example,
    ({ partition, records }) => `partition ${partition} (${pluralize(records, "pair")})`,
  );
  const others = splitKeys.length > 1 ? ` So do at least ${pluralize(splitKeys.length - 1, "other key")}.` : "";
  return {
    kind: "split-key",
    severity: "note",
    title: "A key goes to several partitions",
    evidence: `The key ${formatKey(distribution, example[0]!)} goes to ${destinations}${getSampleSuffix(distribution)}.${others}`,
    remedy: "Each partition reduces its values separately. For one result per key, partition by the key alone.",
  };
}

/** In a sample, an empty partition is reported only if the partitioner cannot return its index. */
function detectEmptyPartitions(distribution: KeyDistribution): Finding | undefined {
  const { partitioner, reducers, partitions, scale } = distribution;
  const reachableCount = partitioner.impliedReducers ?? reducers;
  // The last partition of `byList` is correctly empty if the list has every value.
  const defaultPartition = partitioner.kind === "list" ? reachableCount - 1 : undefined;
  const isEmpty = ({ index, records }: PartitionCount) =>
    records === 0 && index !== defaultPartition && (scale === undefined || index >= reachableCount);
  const emptyIndexes = partitions.filter(isEmpty).map(({ index }) => index);
  const keyCount = countKeys(distribution);
  if (emptyIndexes.length === 0 || keyCount === 0) return undefined;
  if (partitioner.kind === "hash" && emptyIndexes.length < reducers * MIN_EMPTY_HASH_FRACTION) return undefined;

  const emptyClause = `${formatPartitionList(emptyIndexes)} ${emptyIndexes.length === 1 ? "is" : "are"} empty`;
  const usedCount = partitioner.impliedReducers ?? partitions.findLast(({ records }) => records > 0)!.index + 1;
  const hasExcessReducers = partitioner.kind !== "hash" && emptyIndexes[0]! >= usedCount;
  const largest = maxBy(partitions, ({ keys }) => keys);
  if (hasExcessReducers || largest.keys === 1) {
    const cause = hasExcessReducers
      ? `the partitioner's maximum index is ${usedCount - 1}`
      : `the map output has ${pluralize(keyCount, "key")}, and none goes there`;
    return {
      kind: "empty-parts",
      severity: "warning",
      title:
        emptyIndexes.length === 1 ? "A partition is empty" : `${formatCount(emptyIndexes.length)} partitions are empty`,
      evidence: `Of ${formatCount(reducers)} partitions, ${emptyClause}: ${cause}.`,
      remedy: `${hasExcessReducers ? `Set reducers to ${usedCount}` : "Use fewer reducers"}, or check the partitioner's cases against the keys.`,
    };
  }
  const sharedKeys = distribution.keys.filter((key) => key.partition === largest.index);
  const keyList = formatList(sharedKeys, (key) => formatKey(distribution, key), largest.keys);
  return {
    kind: "shared-part",
    severity: "warning",
    title: "Keys share a partition while another is empty",
    evidence: `The keys ${keyList} share partition ${largest.index}, while ${emptyClause}.`,
    remedy:
      partitioner.kind === "hash"
        ? "Hashes can collide. Use byList for a partition per key, balanced() for equal partitions, or fewer reducers."
        : `Check the partitioner's case for partition ${emptyIndexes[0]}: the value that it tests may be spelled differently in the input.`,
  };
}
