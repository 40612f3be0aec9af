import type { PartitionerSpec } from "../partitioners/partitioner.ts";
import type { Type } from "../types/type.ts";
import { createPaddedSource } from "../util/bytes.ts";
import { formatCount, formatValue } from "../util/formatting.ts";
import { sumBy } from "../util/numbers.ts";

/** The distribution of a stage's map output over its partitions: the input of the diagnostics, in `run` and `explain`. */
export interface KeyDistribution {
  readonly partitioner: PartitionerSpec;
  readonly reducers: number;
  readonly keyType: Type<unknown>;
  /** How a key's values are processed: by `combine` in the map tasks, copied by all workers, or by one `reduce` call. */
  readonly values: "combined" | "copied" | "reduced";
  readonly partitions: readonly PartitionCount[];
  /** Includes at least the most frequent keys of each large partition. */
  readonly keys: readonly KeyCount[];
  /** Defined if the counts come from a sample: the inverse of the sampling rate. */
  readonly scale?: number;
  /** Whether the sample covers only a prefix of the input, or is derived from another sample. */
  readonly isBiased?: boolean;
}

export interface PartitionCount {
  readonly index: number;
  readonly records: number;
  readonly keys: number;
  /** In a sample, the margin of error of `records`. */
  readonly margin?: number;
}

/** The number of pairs with one key in one partition. */
export interface KeyCount {
  /** The key's bytes, as Latin-1. */
  readonly encodedKey: string;
  readonly partition: number;
  readonly records: number;
}

export function getKeySource({ encodedKey }: Pick<KeyCount, "encodedKey">) {
  return createPaddedSource(Buffer.from(encodedKey, "latin1"));
}

export function formatKey({ keyType }: Pick<KeyDistribution, "keyType">, key: Pick<KeyCount, "encodedKey">): string {
  return formatValue(keyType.codec.readKey(getKeySource(key)));
}

/** A key that goes to several partitions is counted in each. */
export function countKeys({ partitions }: KeyDistribution): number {
  return sumBy(partitions, (partition) => partition.keys);
}

export function getSampleSuffix({ scale }: KeyDistribution): string {
  return scale === undefined ? "" : " in the sample";
}

const MAX_LISTED_ITEMS = 4;

/** Returns "a", "a and b", or "a, b, c, d and 7 more". `totalCount` includes items that are not in `items`. */
export function formatList<Item>(
  items: readonly Item[],
  formatItem: (item: Item) => string,
  totalCount = items.length,
): string {
  const names = items.slice(0, MAX_LISTED_ITEMS).map(formatItem);
  if (totalCount > names.length) names.push(`${formatCount(totalCount - names.length)} more`);
  return names.length === 1 ? names[0]! : `${names.slice(0, -1).join(", ")} and ${names.at(-1)}`;
}

export function formatPartitionList(indexes: readonly number[]): string {
  return `${indexes.length === 1 ? "partition" : "partitions"} ${formatList(indexes, String)}`;
}
