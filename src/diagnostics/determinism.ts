// Diagnostics that call the job's code again on the same data, which only `explain` does.
import { formatValue } from "../util/formatting.ts";
import type { Finding } from "./finding.ts";
import { formatKey, type KeyCount, type KeyDistribution } from "./key-distribution.ts";

/** With more keys per partition, a modulo is assumed to be intentional. */
const MAX_WRAPPED_KEYS_PER_PARTITION = 1.5;

type PartitionedKey = Pick<KeyCount, "encodedKey" | "partition">;

/** Maps the same records again, on new instances of the job. Resolves to whether the map task succeeded. */
export type MapReplay = (reducers: number, onMapOutput: (pair: PartitionedKey) => void) => Promise<boolean>;

/**
 * Compares a replay with `expectedPairs`, the map output of the first pass in order. A replay resets the job's state, so a
 * partitioner with a counter or a seeded generator passes.
 */
export async function detectNondeterminism(
  distribution: KeyDistribution,
  expectedPairs: readonly PartitionedKey[],
  replayMap: MapReplay,
): Promise<Finding | undefined> {
  let finding: Finding | undefined;
  let pairCount = 0;
  await replayMap(distribution.reducers, (actual) => {
    const expected = expectedPairs[pairCount++];
    if (expected?.encodedKey !== actual.encodedKey || expected.partition !== actual.partition)
      finding ??= createNondeterminismFinding(distribution, expected, actual);
  });
  if (pairCount < expectedPairs.length)
    finding ??= createNondeterminismFinding(distribution, expectedPairs[pairCount], undefined);
  return finding;
}

function createNondeterminismFinding(
  distribution: KeyDistribution,
  expected: PartitionedKey | undefined,
  actual: PartitionedKey | undefined,
): Finding {
  const remedy = "Remove Math.random() and the clock. To distribute pairs, use a hash of the record, or a counter.";
  if (expected !== undefined && expected.encodedKey === actual?.encodedKey) {
    return {
      kind: "unrepeatable-partitioner",
      severity: "warning",
      title: "The partitioner is nondeterministic",
      evidence:
        `In two passes, the same pair with the key ${formatKey(distribution, expected)} went to partition ${expected.partition}, ` +
        `then to partition ${actual.partition}. On a cluster, a retried task may then lose or duplicate pairs.`,
      remedy,
    };
  }
  const formatOutput = (pair?: PartitionedKey) => (pair ? `the key ${formatKey(distribution, pair)}` : "nothing");
  return {
    kind: "unrepeatable-map",
    severity: "warning",
    title: "map is nondeterministic",
    evidence:
      `For the same records, it emitted ${formatOutput(expected)}, then ${formatOutput(actual)}. ` +
      "The output will differ between runs.",
    remedy,
  };
}

/** Detects a custom partitioner that has a distinct index for each key, and a modulo that hides too few reducers. */
export async function detectWrappedKeys(
  distribution: KeyDistribution,
  replayMap: MapReplay,
): Promise<Finding | undefined> {
  const { partitioner, reducers, keys, isBiased } = distribution;
  if (partitioner.kind !== "own" || isBiased) return undefined;
  if (keys.length <= reducers || keys.length > reducers * MAX_WRAPPED_KEYS_PER_PARTITION) return undefined;
  const unwrappedIndexes = new Map<string, number>();
  if (!(await replayMap(keys.length, ({ encodedKey, partition }) => unwrappedIndexes.set(encodedKey, partition))))
    return undefined;
  const keysByIndex = new Map(keys.map((key) => [unwrappedIndexes.get(key.encodedKey), key]));
  const isModulo = keys.every((key) => unwrappedIndexes.get(key.encodedKey)! % reducers === key.partition);
  if (keysByIndex.size < keys.length || !isModulo) return undefined;
  return {
    kind: "wrapped-keys",
    severity: "note",
    title: "The partition index wraps around",
    evidence:
      `With ${keys.length} reducers each key has its own partition. ` +
      `With ${reducers}, the key ${formatKey(distribution, keysByIndex.get(reducers)!)} wraps to partition 0, ` +
      `and shares it with ${formatKey(distribution, keysByIndex.get(0)!)}.`,
    remedy: `For one file per key, set reducers to ${keys.length}.`,
  };
}

export function createAssociativityFinding(
  distribution: KeyDistribution,
  key: KeyCount,
  violation: { readonly values: readonly unknown[]; readonly leftResult: unknown; readonly rightResult: unknown },
): Finding {
  const [a, b, c] = violation.values.map((value) => formatValue(value));
  return {
    kind: "unassociative-combine",
    severity: "warning",
    title: "combine is not associative, so the result depends on how the input is split",
    evidence:
      `For the key ${formatKey(distribution, key)}, with a = ${a}, b = ${b} and c = ${c}, ` +
      `combine(combine(a, b), c) is ${formatValue(violation.leftResult)}, ` +
      `but combine(a, combine(b, c)) is ${formatValue(violation.rightResult)}.`,
    remedy:
      "Either argument may already be a combination of many values. " +
      "To count, emit 1 and sum; for a mean, combine a total and a count, and divide in reduce.",
  };
}
