// A weighted sample of the map output keys, and the key ranges that `byRange()` and `balanced()` derive from it.
import { getCommonPrefixLength } from "../shuffle/splitters.ts";
import { sumBy } from "../util/numbers.ts";

/** Front coding omits a common prefix only if it has at least this length. */
const MIN_PREFIX_BYTES = 64;
/** Keys are truncated to a multiple of this length, so that different tasks usually truncate one key identically. */
const TRUNCATION_STEP_BYTES = 128;

/**
 * Encoded keys as Latin-1 strings, distinct and ascending. They are front-coded, as in a LevelDB block, so a long common
 * prefix is stored once.
 */
export interface WeightedKeys {
  /** For each key, the number of leading bytes that it shares with the previous key. */
  readonly prefixLengths: readonly number[];
  /** The remaining bytes of each key, possibly truncated. */
  readonly suffixes: readonly string[];
  /** For each key, the number of sampled pairs from that key up to the next key. */
  readonly weights: readonly number[];
}

export interface KeySample extends WeightedKeys {
  /** An upper estimate of the probability that two random pairs of the entire input have the same key. */
  readonly collisionProbability: number;
}

/** Maps key ranges to partitions. Keys are encoded as Latin-1 strings, so string order is key order. */
export interface KeyRanges {
  /** The minimum key of each range except the first, ascending. */
  readonly bounds: readonly string[];
  /** The partition of each range. Its length is `bounds.length + 1`. */
  readonly partitions: readonly number[];
}

type WeightedKey<Key = string> = readonly [key: Key, weight: number];

/** `entries` must have distinct, ascending keys. */
export function encodeKeys(entries: Iterable<WeightedKey>): WeightedKeys {
  const encoded = { prefixLengths: [] as number[], suffixes: [] as string[], weights: [] as number[] };
  let previousKey = "";
  for (const [key, weight] of entries) {
    const length = key.length < MIN_PREFIX_BYTES ? 0 : getCommonPrefixLength(previousKey, key);
    encoded.prefixLengths.push(length < MIN_PREFIX_BYTES ? 0 : length);
    encoded.suffixes.push(length < MIN_PREFIX_BYTES ? key : copyString(key.slice(length)));
    encoded.weights.push(weight);
    previousKey = key;
  }
  return encoded;
}

export function* decodeKeys({ prefixLengths, suffixes, weights }: WeightedKeys): Generator<WeightedKey, undefined> {
  let key = "";
  for (let index = 0; index < weights.length; index++) {
    key = key.slice(0, prefixLengths[index]) + suffixes[index];
    yield [key, weights[index]!];
  }
}

/** V8's substrings retain their parent string. */
function copyString(latin1: string): string {
  return Buffer.from(latin1, "latin1").toString("latin1");
}

/** Truncates each long key shortly after the prefix that distinguishes it from the adjacent keys. */
export function truncateKeys(sample: WeightedKeys): WeightedKeys {
  const { prefixLengths } = sample;
  const suffixes = sample.suffixes.map((suffix, index) => {
    const prefixLength = prefixLengths[index]!;
    const minLength = Math.max(prefixLength, prefixLengths[index + 1] ?? 0) + MIN_PREFIX_BYTES;
    const suffixLength = Math.ceil(minLength / TRUNCATION_STEP_BYTES) * TRUNCATION_STEP_BYTES - prefixLength;
    return suffixLength < suffix.length ? copyString(suffix.slice(0, suffixLength)) : suffix;
  });
  return { ...sample, suffixes };
}

/** Yields about `targetCount` entries, by merging each sequence of low-weight `entries` into its first key. */
export function* compactEntries<Key>(
  entries: Iterable<WeightedKey<Key>>,
  weights: readonly number[],
  targetCount: number,
): Generator<WeightedKey<Key>> {
  const minWeight = weights.length <= targetCount ? 0 : sumBy(weights, Number) / targetCount;
  let current: [Key, number] | undefined;
  for (const [key, weight] of entries) {
    if (current !== undefined && weight < minWeight && current[1] < minWeight) current[1] += weight;
    else {
      if (current !== undefined) yield current;
      current = [key, weight];
    }
  }
  if (current !== undefined) yield current;
}

export function compactSample(sample: WeightedKeys, targetCount: number): WeightedKeys {
  return sample.weights.length <= targetCount
    ? sample
    : encodeKeys(compactEntries(decodeKeys(sample), sample.weights, targetCount));
}

export function mergeSamples(samples: readonly WeightedKeys[]): WeightedKeys {
  const nonEmpty = samples.filter(({ weights }) => weights.length > 0);
  if (nonEmpty.length <= 1) return nonEmpty[0] ?? encodeKeys([]);
  const middle = nonEmpty.length >> 1;
  return encodeKeys(mergeEntries(mergeSamples(nonEmpty.slice(0, middle)), mergeSamples(nonEmpty.slice(middle))));
}

function* mergeEntries(leftSample: WeightedKeys, rightSample: WeightedKeys): Generator<WeightedKey> {
  const rightEntries = decodeKeys(rightSample);
  let right = rightEntries.next().value;
  for (const left of decodeKeys(leftSample)) {
    for (; right !== undefined && right[0] < left[0]; right = rightEntries.next().value) yield right;
    if (right?.[0] === left[0]) right = [left[0], left[1] + right[1]];
    else yield left;
  }
  if (right !== undefined) yield right;
  yield* rightEntries;
}

/** `partitions[i]` applies from key `i` of `sample` up to key `i + 1`. Adjacent ranges of one partition are merged. */
export function createKeyRanges(sample: WeightedKeys, partitions: ArrayLike<number>): KeyRanges {
  const ranges = { bounds: [] as string[], partitions: [partitions[0] ?? 0] };
  decodeKeys(truncateKeys(sample)).forEach(([key], index) => {
    if (partitions[index] === ranges.partitions.at(-1)) return;
    ranges.bounds.push(key);
    ranges.partitions.push(partitions[index]!);
  });
  return ranges;
}
