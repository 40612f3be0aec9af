import { ByteSink, compareBytes, readPaddedWord } from "../../../util/bytes.ts";

/** A column is dictionary-encoded if its distinct values occur at least this many times on average. */
const MIN_MEAN_OCCURRENCES = 4;
const HASH_MULTIPLIER = -0x61c8864f;

export interface Dictionary {
  /** The distinct values, in the PLAIN encoding. */
  readonly values: ByteSink;
  readonly count: number;
  /** For each non-null value of the column, its index in `values`. */
  readonly indexes: Int32Array;
}

// Reused by all columns of a thread. The caller writes each dictionary before it builds the next.
const distinct = new ByteSink();
let scratch = new Int32Array(0);

/**
 * Builds the dictionary of `count` PLAIN values of `width` bytes, or of length-prefixed values if `width` is 0.
 * Returns undefined if too many are distinct. The next call overwrites the result.
 */
export function buildDictionary(plain: ByteSink, count: number, width: number): Dictionary | undefined {
  const maxEntryCount = Math.floor(count / MIN_MEAN_OCCURRENCES);
  if (maxEntryCount === 0) return undefined;
  const shift = Math.clz32(2 * maxEntryCount);
  const slotCount = 1 << (32 - shift);
  const scratchLength = slotCount + count + maxEntryCount + 1;
  if (scratch.length < scratchLength) scratch = new Int32Array(scratchLength);
  // An open-addressing hash table. A slot holds an entry's index + 1, or 0 if it is empty.
  const table = scratch.subarray(0, slotCount).fill(0);
  const indexes = scratch.subarray(slotCount, slotCount + count);
  const starts = scratch.subarray(slotCount + count).fill(0, 0, 1);
  const { view } = plain;
  let entryCount = 0;
  distinct.length = 0;
  for (let index = 0, start = 0; index < count; index++) {
    const size = width === 0 ? 4 + view.getInt32(start, true) : width;
    let slot = hashBytes(view, start, start + size) >>> shift;
    let entry = table[slot]! - 1;
    while (entry >= 0 && !isSameValue(view, start, size, distinct.view, starts[entry]!)) {
      slot = (slot + 1) & (slotCount - 1);
      entry = table[slot]! - 1;
    }
    if (entry < 0) {
      if (entryCount === maxEntryCount) return undefined;
      distinct.writeRange(plain, start, start + size);
      entry = entryCount++;
      table[slot] = entryCount;
      starts[entryCount] = distinct.length;
    }
    indexes[index] = entry;
    start += size;
  }
  return { values: distinct, count: entryCount, indexes };
}

function hashBytes(view: DataView, start: number, end: number): number {
  let hash = 0;
  for (let offset = start; offset < end; offset += 4)
    hash = Math.imul(hash ^ (hash >>> 15) ^ readPaddedWord(view, offset, end), HASH_MULTIPLIER);
  return Math.imul(hash ^ (hash >>> 15), HASH_MULTIPLIER);
}

/** Values of different sizes differ in their length prefix, so the comparison stops before the end of either. */
function isSameValue(a: DataView, aStart: number, size: number, b: DataView, bStart: number): boolean {
  return compareBytes(a, aStart, size, b, bStart, size) === 0;
}
