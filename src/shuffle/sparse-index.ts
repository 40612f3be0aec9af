// Divides runs into key ranges for reduce tasks, from their sparse indexes alone.

import { MAX_INDEX_KEY_BYTES, type RunRange, type StoredRun } from "./sorted-run.ts";
import { isSingleKeyBucket } from "./splitters.ts";

/** A point in the merged order of some runs: before all records with `key`, or before the block at `position` among them. */
export interface RangeBoundary {
  readonly key: string;
  readonly position?: { readonly runIndex: number; readonly blockIndex: number };
}

/** An indexed block of one run. `byteLength` includes the unindexed blocks that follow it. */
export interface IndexEntry {
  readonly key: string;
  readonly runIndex: number;
  readonly blockIndex: number;
  readonly byteLength: number;
  /** Whether `key` is the block's complete first key, so that a boundary can be placed between records with that key. */
  readonly isExact: boolean;
}

/** Returns the index entries of all `runs` in key order: a sample of the merged keys, weighted by `byteLength`. */
export function mergeIndexEntries(runs: readonly StoredRun[]): IndexEntry[] {
  const entries: IndexEntry[] = [];
  runs.forEach((run, runIndex) => {
    run.indexKeys.forEach((key, blockIndex) => {
      const byteLength = getBlockOffset(run, blockIndex + 1) - getBlockOffset(run, blockIndex);
      // An index key of the maximum length may be truncated.
      const isExact = run.isBucketed ? isSingleKeyBucket(run.indexKeys, blockIndex) : key.length < MAX_INDEX_KEY_BYTES;
      if (byteLength > 0) entries.push({ key, runIndex, blockIndex, byteLength, isExact });
    });
  });
  return entries.sort((a, b) => (a.key < b.key ? -1 : a.key > b.key ? 1 : 0));
}

export function createBoundary({ key, runIndex, blockIndex, isExact }: IndexEntry): RangeBoundary {
  return isExact ? { key, position: { runIndex, blockIndex } } : { key };
}

/** Returns the non-empty range of each run between two boundaries. An undefined `from` or `to` is unbounded. */
export function getRangesBetween(
  runs: readonly StoredRun[],
  from: RangeBoundary | undefined,
  to: RangeBoundary | undefined,
): RunRange[] {
  return runs.flatMap((run, runIndex) => {
    const lower = from && snapToBucket(run, resolveBoundary(from, runIndex));
    const upper = to && snapToBucket(run, resolveBoundary(to, runIndex));
    const startBlock = typeof lower === "string" ? Math.max(countBlocksBefore(run, lower) - 1, 0) : (lower ?? 0);
    const endBlock = typeof upper === "string" ? countBlocksBefore(run, upper) : (upper ?? run.indexKeys.length);
    if (getBlockOffset(run, startBlock) >= getBlockOffset(run, endBlock)) return [];
    return {
      location: run.location,
      start: getBlockOffset(run, startBlock),
      end: getBlockOffset(run, endBlock),
      lastIndexedOffset: getBlockOffset(run, endBlock - 1),
      maxBlockBytes: run.maxBlockBytes,
      isBucketed: run.isBucketed,
      lowerBound: typeof lower === "string" ? lower : undefined,
      upperBound: typeof upper === "string" ? upper : undefined,
    };
  });
}

/** Returns a block index, or the smallest key after the boundary in this run. Among equal keys, earlier runs sort first. */
function resolveBoundary({ key, position }: RangeBoundary, runIndex: number): number | string {
  if (position === undefined || runIndex > position.runIndex) return key;
  return runIndex === position.runIndex ? position.blockIndex : `${key}\0`;
}

/**
 * In a bucketed run, every key in bucket `i` is less than `indexKeys[i + 1]`. If `bound` equals an index key, returns
 * that bucket's index, so that no bucket needs filtering.
 */
function snapToBucket(run: StoredRun, bound: number | string): number | string {
  if (!run.isBucketed || typeof bound === "number") return bound;
  const blockIndex = countBlocksBefore(run, bound);
  return run.indexKeys[blockIndex] === bound ? blockIndex : bound;
}

/** The number of index keys that are less than `key`. */
function countBlocksBefore({ indexKeys }: StoredRun, key: string): number {
  let low = 0;
  for (let high = indexKeys.length; low < high;) {
    const middle = (low + high) >> 1;
    if (indexKeys[middle]! < key) low = middle + 1;
    else high = middle;
  }
  return low;
}

function getBlockOffset(run: StoredRun, blockIndex: number): number {
  return run.blockOffsets[blockIndex] ?? run.byteLength;
}
