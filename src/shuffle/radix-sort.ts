import { compareBytes, readPaddedWord, SIGN_BIT } from "../util/bytes.ts";

/** In a sort buffer, each key is preceded by its length and its value's length, 32 bits each. */
export const RECORD_HEADER_BYTES = 8;

/** A sort entry is three words of key prefix, then at index `OFFSET` the offset of the key. */
export const ENTRY_WORDS = 4;
export const OFFSET = 3;

/** The twelfth byte of the prefix is `HAS_MORE_BYTES` if the key is longer, otherwise 0. */
export const PREFIX_BYTES = 11;
const HAS_MORE_BYTES = 1;

const MAX_INSERTION_SORT_WORDS = 20 * ENTRY_WORDS;
const MAX_DIGIT_BITS = 11;
/** The entries and keys of a range of up to this size stay in the CPU cache until it has been read. */
const MAX_CACHED_RANGE_WORDS = 2048 * ENTRY_WORDS;
/** A larger range is split into subranges of about `2 ** SUBRANGE_BITS` entries. A higher fan-out is slower. */
const SUBRANGE_BITS = 9;

/** Extracts a radix digit from a word: the bits that differ in up to three of its bytes, concatenated in order. */
class DigitExtractor {
  bucketCount = 0;
  private shiftA = 0;
  private maskA = 0;
  private shiftB = 0;
  private maskB = 0;
  private shiftC = 0;
  private maskC = 0;

  /** Selects up to `maxBits` of the highest set bits of `differing`, including unset bits between them in one byte. */
  selectBits(differing: number, maxBits: number): void {
    this.maskA = this.maskB = this.maskC = 0;
    let bits = 0;
    for (let byteShift = 24; byteShift >= 0 && bits < maxBits && this.maskA === 0; byteShift -= 8) {
      const byte = (differing >>> byteShift) & 0xff;
      if (byte === 0) continue;
      const top = 32 - Math.clz32(byte);
      const width = Math.min(maxBits - bits, top - (31 - Math.clz32(byte & -byte)));
      // The bit fields selected so far shift left by `width`.
      this.shiftA = this.shiftB - width;
      this.maskA = this.maskB << width;
      this.shiftB = this.shiftC - width;
      this.maskB = this.maskC << width;
      this.shiftC = byteShift + top - width;
      this.maskC = (1 << width) - 1;
      bits += width;
    }
    this.bucketCount = 1 << bits;
  }

  extract(word: number): number {
    return (
      ((word >>> this.shiftA) & this.maskA) |
      ((word >>> this.shiftB) & this.maskB) |
      ((word >>> this.shiftC) & this.maskC)
    );
  }
}

// Shared by all sorts of a thread, so that V8 treats them as constants. No value outlives one call of `distribute`.
const positions = new Int32Array(1 << MAX_DIGIT_BITS);
const digit = new DigitExtractor();

/** Returns 0 if and only if the entries at `a` and `b` have equal prefixes. */
export function getPrefixDifference(entries: Int32Array, a: number, b: number): number {
  return (entries[a]! ^ entries[b]!) | (entries[a | 1]! ^ entries[b | 1]!) | (entries[a | 2]! ^ entries[b | 2]!);
}

/**
 * A stable MSD radix sort of a buffer's records by their key bytes. No key may be a prefix of another. It moves 16-byte
 * entries between the two halves of `entries`, and leaves the result in the first. It is incremental: each call of
 * `sortNextRange` sorts the smallest remaining keys.
 *
 * A digit consists only of bits that differ within the current range, so common prefixes, padding and small alphabets
 * cost no passes: "user0417" and "user9023" differ in four bits of each of four bytes.
 */
export class RadixSort {
  private readonly records: DataView;
  private readonly entries: Int32Array;
  private readonly half: number;
  /** A stack of unsorted ranges. Each is three numbers: start, end, and the length of its keys' common prefix. */
  private readonly pending: number[] = [];

  /** Receives prefetch loads, so that the compiler cannot eliminate them. */
  prefetchSink = 0;

  constructor(records: DataView, entries: Int32Array, count: number, depth: number) {
    this.records = records;
    this.entries = entries;
    this.half = count * ENTRY_WORDS;
    this.indexRecords(depth);
    this.pending.push(0, this.half, depth);
  }

  /** Extends the sorted prefix of `entries`, and returns its end index. */
  sortNextRange(): number {
    const { pending, half } = this;
    for (;;) {
      const stackBase = pending.length - 3;
      const start = pending[stackBase]!;
      const end = pending[stackBase + 1]!;
      const fitsCache = end - start <= MAX_CACHED_RANGE_WORDS;
      if (fitsCache && this.entries[start | 2]! & HAS_MORE_BYTES) this.prefetchKeys(start, end);
      do this.runPass();
      while (fitsCache && pending.length > stackBase);
      if (pending.length === stackBase) return start < half ? end : end - half;
    }
  }

  /** Pops a range from `pending`, and runs one sorting pass on it. */
  private runPass(): void {
    const { pending, entries } = this;
    const depth = pending.pop()!;
    const end = pending.pop()!;
    const start = pending.pop()!;
    if (end - start <= MAX_INSERTION_SORT_WORDS) this.insertionSort(start, end, depth);
    else if (this.distribute(start, end, depth)) return;
    else if (entries[start + 2]! & HAS_MORE_BYTES) this.loadNextPrefixes(start, end, depth + PREFIX_BYTES);
    else if (start >= this.half) entries.copyWithin(start - this.half, start, end);
  }

  /** Loads the key bytes that will break ties between equal prefixes. A branchless loop overlaps the cache misses. */
  private prefetchKeys(start: number, end: number): void {
    const { records, entries } = this;
    let prefetchSink = 0;
    for (let offset = -RECORD_HEADER_BYTES; offset <= 2 * RECORD_HEADER_BYTES; offset += 3 * RECORD_HEADER_BYTES) {
      for (let index = start + OFFSET; index < end; index += ENTRY_WORDS)
        prefetchSink ^= records.getInt32(entries[index]! + offset);
    }
    this.prefetchSink = prefetchSink;
  }

  private indexRecords(depth: number): void {
    const { records, entries, half } = this;
    let keyStart = RECORD_HEADER_BYTES;
    for (let entry = 0; entry < half; entry += ENTRY_WORDS) {
      entries[entry | OFFSET] = keyStart;
      this.loadPrefix(entry, depth);
      keyStart += records.getInt32(keyStart - 8, true) + records.getInt32(keyStart - 4, true) + RECORD_HEADER_BYTES;
    }
  }

  private loadPrefix(entry: number, depth: number): void {
    const { records, entries } = this;
    const keyStart = entries[entry | OFFSET]!;
    const keyEnd = keyStart + records.getInt32(keyStart - 8, true);
    const prefixStart = keyStart + depth;
    const hasMoreBytes = (prefixStart + PREFIX_BYTES - keyEnd) >>> 31;
    // With the sign bit flipped, signed comparison gives unsigned order.
    entries[entry] = readPaddedWord(records, prefixStart, keyEnd) ^ SIGN_BIT;
    entries[entry | 1] = readPaddedWord(records, prefixStart + 4, keyEnd) ^ SIGN_BIT;
    entries[entry | 2] = ((readPaddedWord(records, prefixStart + 8, keyEnd) & ~0xff) | hasMoreBytes) ^ SIGN_BIT;
  }

  private loadNextPrefixes(start: number, end: number, depth: number): void {
    for (let entry = start; entry < end; entry += ENTRY_WORDS) this.loadPrefix(entry, depth);
    this.pending.push(start, end, depth);
  }

  /** A counting sort by the first differing bits, into the other half. Returns false if all prefixes are equal. */
  private distribute(start: number, end: number, depth: number): boolean {
    const { entries } = this;
    let word = 0;
    let differing = getDifferingBits(entries, start, end);
    while (differing === 0 && ++word < 3) differing = getDifferingBits(entries, start + word, end);
    if (differing === 0) return false;
    const sizeBits = 32 - Math.clz32((end - start) / ENTRY_WORDS);
    // Two extra bits allow for digit values that do not occur: decimal digits use 10 of 16.
    digit.selectBits(
      differing,
      Math.min(MAX_DIGIT_BITS, end - start > MAX_CACHED_RANGE_WORDS ? sizeBits - SUBRANGE_BITS + 2 : sizeBits),
    );

    const target = start < this.half ? start + this.half : start - this.half;
    countDigits(entries, start + word, end);
    for (let bucket = 0, position = target; bucket < digit.bucketCount; bucket++) {
      const size = positions[bucket]!;
      positions[bucket] = position;
      position += size;
    }
    scatterEntries(entries, start, end, word);
    if (end - start <= MAX_CACHED_RANGE_WORDS) this.finishBuckets(target, depth);
    else this.queueBuckets(target, depth);
    return true;
  }

  /** Pushes the buckets in reverse order, so that the first is on top of `pending`. */
  private queueBuckets(start: number, depth: number): void {
    for (let bucket = digit.bucketCount - 1; bucket >= 0; bucket--) {
      const from = bucket > 0 ? positions[bucket - 1]! : start;
      if (positions[bucket]! > from) this.pending.push(from, positions[bucket]!, depth);
    }
  }

  /** Pushes the long buckets. Adjacent short ones share one insertion sort, in which no entry leaves its bucket. */
  private finishBuckets(start: number, depth: number): void {
    let shortFrom = start;
    let from = start;
    for (let bucket = 0; bucket < digit.bucketCount; from = positions[bucket++]!) {
      const to = positions[bucket]!;
      if (to - from <= MAX_INSERTION_SORT_WORDS) continue;
      this.insertionSort(shortFrom, from, depth);
      this.pending.push(from, to, depth);
      shortFrom = to;
    }
    this.insertionSort(shortFrom, from, depth);
  }

  /** Sorts a short range from either half into the first half. */
  private insertionSort(start: number, end: number, depth: number): void {
    const { entries } = this;
    const offset = start < this.half ? 0 : this.half;
    for (let entry = start; entry < end; entry += ENTRY_WORDS) {
      const a = entries[entry]!;
      const b = entries[entry | 1]!;
      const c = entries[entry | 2]!;
      const key = entries[entry | OFFSET]!;
      let hole = entry - offset;
      for (; hole > start - offset; hole -= ENTRY_WORDS) {
        const before = hole - ENTRY_WORDS;
        if (entries[before] !== a) {
          if (entries[before]! < a) break;
        } else if (entries[before | 1] !== b) {
          if (entries[before | 1]! < b) break;
        } else if (entries[before | 2] !== c) {
          if (entries[before | 2]! < c) break;
        } else if (!(c & HAS_MORE_BYTES) || this.compareFrom(depth + PREFIX_BYTES, entries[before | OFFSET]!, key) <= 0)
          break;
        moveEntry(entries, before, hole);
      }
      entries[hole] = a;
      entries[hole | 1] = b;
      entries[hole | 2] = c;
      entries[hole | OFFSET] = key;
    }
  }

  private compareFrom(depth: number, a: number, b: number): number {
    const { records } = this;
    const aLength = records.getInt32(a - 8, true) - depth;
    return compareBytes(records, a + depth, aLength, records, b + depth, records.getInt32(b - 8, true) - depth);
  }
}

/** Returns the bits that vary in one word of a range's entries. `start` is the index of that word in the first entry. */
function getDifferingBits(entries: Int32Array, start: number, end: number): number {
  const first = entries[start]!;
  let differing = 0;
  for (let index = start; index < end; index += ENTRY_WORDS) differing |= entries[index]! ^ first;
  return differing;
}

function countDigits(entries: Int32Array, start: number, end: number): void {
  positions.fill(0, 0, digit.bucketCount);
  for (let index = start; index < end; index += ENTRY_WORDS)
    positions[digit.extract(entries[index]! ^ SIGN_BIT)]! += ENTRY_WORDS;
}

function scatterEntries(entries: Int32Array, start: number, end: number, word: number): void {
  for (let entry = start; entry < end; entry += ENTRY_WORDS) {
    const bucket = digit.extract(entries[entry | word]! ^ SIGN_BIT);
    const to = positions[bucket]!;
    positions[bucket] = to + ENTRY_WORDS;
    moveEntry(entries, entry, to);
  }
}

function moveEntry(entries: Int32Array, from: number, to: number): void {
  entries[to] = entries[from]!;
  entries[to | 1] = entries[from | 1]!;
  entries[to | 2] = entries[from | 2]!;
  entries[to | 3] = entries[from | 3]!;
}
