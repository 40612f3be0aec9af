// The hash table of map-side aggregation (`combine`). Its layout, in 32-bit words:
//   key being looked up: 4 key words, tag, hash, 2 unused
//   table entry:         4 key words, tag, count, 2 for each accumulator slot
// The key words hold a short key inline. For a long key they hold two hash words, its length and its offset.
// The tag is `partition << LENGTH_BITS`, plus a short key's length + 1, or `LONG`.

import { bind, type Code, js } from "../codegen/code.ts";
import { createConstantCell, markMutable } from "../codegen/specialization.ts";
import { ByteSink, type ByteSource, PADDING_BYTES } from "../util/bytes.ts";
import { KB } from "../util/numbers.ts";
import { PREFIX_MASKS } from "../util/swar.ts";

const MAX_INLINE_KEY_BYTES = 16;
export const MAX_BATCH_KEYS = 256;

// Word indexes.
const TAG = 4;
const HASH = 5;
const COUNT = 5;

const KEY_WORDS = 8;
const HEADER_WORDS = 6;
const LENGTH_BITS = 5;
const LONG = (1 << LENGTH_BITS) - 1;
const INITIAL_INDEX_BITS = 10;
/** Up to this many entries stay in the CPU cache, so a lookup needs no prefetching. */
export const MAX_CACHED_ENTRIES = 2048;
/** Such a table has this many cells for each entry, so that most keys are in the first cell that is probed. */
const CELLS_PER_CACHED_ENTRY = 8;
const HASH_BITS = 31;
const MULTIPLIER_A = -0x61c8864f;
const MULTIPLIER_B = -0x7a143595;

/** Holds any batch but one with a very long key. */
const KEY_BUFFER_BYTES = 96 * KB;

/** A separate class, so that V8 can treat its buffer as constant although other sinks grow. */
class KeySink extends ByteSink {}

/** The encoded keys of the next `CombineTable.lookUpBatch`. */
export class KeyBatch {
  readonly keys: ByteSink = new KeySink(Buffer.allocUnsafeSlow(KEY_BUFFER_BYTES));
  /** Key `i` is from `offsets[i]` to `offsets[i + 1]` of `keys`. */
  readonly offsets = new Int32Array(MAX_BATCH_KEYS + 1);
  readonly partitions = new Int32Array(MAX_BATCH_KEYS);
  count = 0;
  /** The `count` from which the batch must be looked up before another key is added. */
  maxCount = MAX_BATCH_KEYS;

  add(partition: number, source: ByteSource, start: number, end: number): void {
    this.keys.writeRange(source, start, end);
    this.partitions[this.count] = partition;
    this.offsets[++this.count] = this.keys.length;
  }

  /** Like `add`. The statements `writeKey` write to the variable `sink`, and may throw. */
  generateAdd(writeKey: Code, partition: Code): Code {
    const batch = bind(this, "batch");
    return js`const sink = ${batch}.keys;
      sink.length = ${batch}.offsets[${batch}.count];
      ${writeKey}
      ${batch}.partitions[${batch}.count] = ${partition};
      ${batch}.offsets[++${batch}.count] = sink.length;`;
  }

  /** True for an aggregate without groups. */
  hasOneEmptyKey(): boolean {
    const { partitions, count } = this;
    let difference = this.keys.length;
    for (let index = 1; difference === 0 && index < count; index++) difference = partitions[index]! ^ partitions[0]!;
    return difference === 0;
  }

  clear(): void {
    this.count = this.keys.length = 0;
  }
}

/** The keys of the current batch, in the layout of a table entry. */
const keyWords = new Int32Array(MAX_BATCH_KEYS * KEY_WORDS);
/** The result of `lookUpBatch`. For each key, the index of its first slot, negated if the entry was just inserted. */
export const foundSlots = new Int32Array(MAX_BATCH_KEYS);
/** The batch indexes of the keys that need probing. */
const missList = new Int32Array(MAX_BATCH_KEYS);
/** The batch indexes of the long keys. */
const longList = new Int32Array(MAX_BATCH_KEYS);
const currentTable = createConstantCell<CombineTable>();

/**
 * Maps (partition, key) to Float64 accumulator slots. No key may be a prefix of another. Entries are stored in insertion
 * order, so frequent keys share cache lines, and are found through an open-addressing index. Entry 0 matches no key.
 *
 * Lookups are batched. In a large table each causes two cache misses of about 100 ns, but a loop that only loads the
 * memory of an entire batch overlaps a dozen of them.
 */
export class CombineTable {
  readonly batch = new KeyBatch();
  readonly slots: Float64Array;
  /** The maximum number of entries. */
  readonly capacity: number;
  size = 0;
  /** Receives prefetch loads, so that the compiler cannot eliminate them. */
  prefetchSink = 0;
  private readonly words: Int32Array;
  private readonly entryWords: number;
  /** The top `bits` bits of a hash select a cell, which holds the remaining hash bits above the entry's number. */
  private readonly index: Int32Array;
  private bits = 0;
  private readonly longKeyMemory: Buffer;
  private readonly longKeys: ByteSink;

  constructor(memory: Buffer, slotCount: number) {
    const cellCount = 2 ** Math.floor(Math.log2(memory.length / 24));
    const doubleCount = Math.floor((memory.length * 0.75 - cellCount * 4) / 8);
    this.index = new Int32Array(memory.buffer, memory.byteOffset, cellCount);
    this.words = new Int32Array(memory.buffer, memory.byteOffset + cellCount * 4, doubleCount * 2);
    this.slots = new Float64Array(memory.buffer, memory.byteOffset + cellCount * 4, doubleCount);
    this.entryWords = HEADER_WORDS + 2 * slotCount;
    this.capacity = Math.min(Math.floor(this.words.length / this.entryWords) - 1, Math.floor(cellCount * 0.6));
    this.longKeyMemory = memory.subarray(cellCount * 4 + doubleCount * 8);
    this.longKeys = new ByteSink(this.longKeyMemory);
    markMutable(this.longKeys, "bytes", "view", "capacity");
    this.words[TAG] = 0;
    this.reindex(Math.min(INITIAL_INDEX_BITS, Math.log2(cellCount)));
  }

  /** The minimum `memory.length` that holds a few entries of `slotCount` slots. */
  static getMinBytes(slotCount: number): number {
    return 64 * (HEADER_WORDS + 2 * slotCount) + 8 * PADDING_BYTES;
  }

  clear(): void {
    // The index shrinks if the table has stayed small, so that clearing it takes time in proportion to its entries.
    const bits = Math.min(this.bits, Math.max(INITIAL_INDEX_BITS, 32 - Math.clz32(getMinCellCount(this.size))));
    this.size = 0;
    this.longKeys.setBuffer(this.longKeyMemory);
    this.longKeys.length = 0;
    this.reindex(bits);
  }

  /** Whether `count` more keys fit, whose bytes total `keyBytes`. An empty table accepts `capacity` keys of any size. */
  hasCapacity(count: number, keyBytes: number): boolean {
    return (
      this.size + count <= this.capacity && this.longKeys.length + keyBytes + PADDING_BYTES <= this.longKeyMemory.length
    );
  }

  /** Finds or inserts each key of `batch`, and sets `foundSlots`. */
  lookUpBatch(): void {
    const { index, size, batch } = this;
    const cellCount = Math.min(getMinCellCount(size + batch.count), index.length);
    if (cellCount > 1 << this.bits) this.reindex(32 - Math.clz32(cellCount - 1));
    currentTable.set(this);
    if (batch.count > 1 && batch.hasOneEmptyKey()) this.lookUpOneKey();
    else if (size <= MAX_CACHED_ENTRIES || batch.count === 1) this.lookUpEachKey(batch.count);
    else this.lookUpWithPrefetch();
  }

  /** Returns the first slot of the entry after `slot`'s. Pass 0 for the first entry. Returns 0 after the last. */
  getNextSlot(slot: number): number {
    const entry = (slot === 0 ? 0 : toEntry(slot)) + this.entryWords;
    return entry <= this.size * this.entryWords ? toSlot(entry) : 0;
  }

  /** The number of lookups that matched or inserted the entry. */
  getCount(slot: number): number {
    return this.words[toEntry(slot) + COUNT]! >>> 0;
  }

  /** Counts a match that the caller has found without `lookUpBatch`. */
  countMatch(slot: number): void {
    this.words[toEntry(slot) + COUNT]!++;
  }

  /** Returns 31 bits. */
  getHash(slot: number): number {
    return hashKey(this.words, toEntry(slot));
  }

  getPartition(slot: number): number {
    return this.words[toEntry(slot) + TAG]! >>> LENGTH_BITS;
  }

  writeKey(slot: number, sink: ByteSink): void {
    const { words } = this;
    const entry = toEntry(slot);
    if (this.isLong(entry)) {
      sink.writeRange(this.longKeys, words[entry + 3]!, words[entry + 3]! + words[entry + 2]!);
      return;
    }
    sink.reserve(MAX_INLINE_KEY_BYTES);
    for (let word = 0; word < 4; word++) sink.view.setInt32(sink.length + word * 4, words[entry + word]!, true);
    sink.length += (words[entry + TAG]! & LONG) - 1;
  }

  private isLong(entry: number): boolean {
    return (this.words[entry + TAG]! & LONG) === LONG;
  }

  private lookUpOneKey(): void {
    const { count } = this.batch;
    this.lookUpEachKey(1);
    const slot = Math.abs(foundSlots[0]!);
    foundSlots.fill(slot, 1, count);
    this.words[toEntry(slot) + COUNT]! += count - 1;
  }

  /** The common case is a short key in the first cell that is probed, and stays in registers. */
  private lookUpEachKey(count: number): void {
    const { index, bits, words, entryWords, batch } = currentTable.current;
    const { offsets, partitions } = batch;
    const { view } = batch.keys;
    const shift = HASH_BITS - bits;
    const mask = (1 << bits) - 1;
    for (let key = 0; key < count; key++) {
      const start = offsets[key]!;
      const length = (offsets[key + 1]! - start) | 0;
      if (length > MAX_INLINE_KEY_BYTES) loadLongKey(key << 3, view, start, start + length, partitions[key]!);
      else {
        const a = view.getInt32(start, true) & PREFIX_MASKS[length << 2]!;
        const b = view.getInt32(start + 4, true) & PREFIX_MASKS[(length << 2) | 1]!;
        const c = view.getInt32(start + 8, true) & PREFIX_MASKS[(length << 2) | 2]!;
        const d = view.getInt32(start + 12, true) & PREFIX_MASKS[(length << 2) | 3]!;
        const tag = (partitions[key]! << LENGTH_BITS) | (length + 1);
        const hash = hashWords(a, b, c, d, tag);
        const entry = Math.imul(index[hash >> shift]! & mask, entryWords);
        const difference =
          (words[entry]! ^ a) |
          (words[entry | 1]! ^ b) |
          (words[entry + 2]! ^ c) |
          (words[entry + 3]! ^ d) |
          (words[entry + TAG]! ^ tag);
        if (difference === 0) {
          words[entry + COUNT]!++;
          foundSlots[key] = toSlot(entry);
          continue;
        }
        storeKey(key << 3, a, b, c, d, tag, hash);
      }
      foundSlots[key] = this.probe(key << 3);
    }
  }

  /** Each pass is a short loop without unpredictable branches, so the CPU overlaps the loads of many keys. */
  private lookUpWithPrefetch(): void {
    const longCount = this.loadKeys();
    this.findCandidates();
    this.prefetchEntries(longCount);
    const missCount = this.resolveHits();
    for (let miss = 0; miss < missCount; miss++) foundSlots[missList[miss]!] = this.probe(missList[miss]! << 3);
  }

  /** Fills `keyWords` and `longList`. Returns the length of the list. */
  private loadKeys(): number {
    const { offsets, partitions, keys, count } = currentTable.current.batch;
    const { view } = keys;
    let longCount = 0;
    for (let index = 0; index < count; index++) {
      const start = offsets[index]!;
      const length = (offsets[index + 1]! - start) | 0;
      const shortMask = (length - MAX_INLINE_KEY_BYTES - 1) >> 31;
      longList[longCount] = index;
      longCount += shortMask + 1;
      const masks = (length & shortMask) << 2;
      const a = view.getInt32(start, true) & PREFIX_MASKS[masks]!;
      const b = view.getInt32(start + 4, true) & PREFIX_MASKS[masks | 1]!;
      const c = view.getInt32(start + 8, true) & PREFIX_MASKS[masks | 2]!;
      const d = view.getInt32(start + 12, true) & PREFIX_MASKS[masks | 3]!;
      const tag = (partitions[index]! << LENGTH_BITS) | (length + 1);
      storeKey(index << 3, a, b, c, d, tag, hashWords(a, b, c, d, tag));
    }
    for (let next = 0; next < longCount; next++) {
      const index = longList[next]!;
      loadLongKey(index << 3, view, offsets[index]!, offsets[index + 1]!, partitions[index]!);
    }
    return longCount;
  }

  /** Sets `foundSlots` to each key's candidate: the first entry whose cell matches its hash, or entry 0. */
  private findCandidates(): void {
    const { index, bits, entryWords, batch } = currentTable.current;
    const { count } = batch;
    const shift = HASH_BITS - bits;
    const mask = (1 << bits) - 1;
    for (let key = 0; key < count; key++) foundSlots[key] = index[keyWords[(key << 3) | HASH]! >> shift]!;
    let collisionCount = 0;
    for (let key = 0; key < count; key++) {
      const cell = foundSlots[key]!;
      missList[collisionCount] = key;
      collisionCount += +((cell ^ (keyWords[(key << 3) | HASH]! << bits)) >> bits !== 0);
      foundSlots[key] = Math.imul(cell & mask, entryWords);
    }
    for (let next = 0; next < collisionCount; next++) {
      const key = missList[next]!;
      const hash = keyWords[(key << 3) | HASH]!;
      let cellIndex = hash >> shift;
      let cell = index[cellIndex]!;
      for (; cell !== 0 && (cell ^ (hash << bits)) >> bits !== 0; cell = index[cellIndex]!)
        cellIndex = (cellIndex + 1) & mask;
      foundSlots[key] = Math.imul(cell & mask, entryWords);
    }
  }

  private prefetchEntries(longCount: number): void {
    const { words, entryWords, batch } = currentTable.current;
    const { count } = batch;
    const last = entryWords - 1;
    let prefetchSink = 0;
    for (let key = 0; key < count; key++) prefetchSink ^= words[foundSlots[key]!]!;
    // An entry of more than 8 words may span two cache lines.
    for (let key = 0; last > 7 && key < count; key++) prefetchSink ^= words[foundSlots[key]! + last]!;
    for (let next = 0; next < longCount; next++) {
      const entry = foundSlots[longList[next]!]!;
      if (this.isLong(entry)) prefetchSink ^= this.longKeys.view.getInt32(words[entry + 3]! + words[entry + 2]! - 4);
    }
    this.prefetchSink = prefetchSink;
  }

  /** Converts candidates to slots, and counts the short keys that match. Lists all others in `missList`, and returns its length. */
  private resolveHits(): number {
    const { words, batch } = currentTable.current;
    const { count } = batch;
    let missCount = 0;
    for (let index = 0; index < count; index++) {
      const key = index << 3;
      const entry = foundSlots[index]!;
      const difference =
        (words[entry]! ^ keyWords[key]!) |
        (words[entry | 1]! ^ keyWords[key | 1]!) |
        (words[entry + 2]! ^ keyWords[key | 2]!) |
        (words[entry + 3]! ^ keyWords[key | 3]!) |
        (words[entry + TAG]! ^ keyWords[key | TAG]!);
      const hitCount = Math.clz32(difference) >> 5;
      missList[missCount] = index;
      missCount += 1 - hitCount;
      words[entry + COUNT]! += hitCount;
      foundSlots[index] = toSlot(entry);
    }
    return missCount;
  }

  /** Linear probing for the key at word `key` of the batch. Returns its element of `foundSlots`. */
  private probe(key: number): number {
    const { index, bits, words, batch, entryWords } = currentTable.current;
    const mask = (1 << bits) - 1;
    const hash = keyWords[key + HASH]!;
    let cellIndex = hash >> (HASH_BITS - bits);
    for (; index[cellIndex] !== 0; cellIndex = (cellIndex + 1) & mask) {
      const entry = (index[cellIndex]! & mask) * entryWords;
      if ((index[cellIndex]! ^ (hash << bits)) >> bits !== 0 || !this.isSameKey(entry, key)) continue;
      words[entry + COUNT]!++;
      return toSlot(entry);
    }
    index[cellIndex] = (hash << bits) | ++this.size;
    const entry = this.size * entryWords;
    for (let word = 0; word <= TAG; word++) words[entry + word] = keyWords[key + word]!;
    words[entry + COUNT] = 1;
    if (this.isLong(entry)) {
      const start = ~words[entry + 3]!;
      words[entry + 3] = this.longKeys.length;
      this.longKeys.writeRange(batch.keys, start, start + words[entry + 2]!);
    }
    return -toSlot(entry);
  }

  private isSameKey(entry: number, key: number): boolean {
    const { words, batch } = currentTable.current;
    const length = keyWords[key + 2]!;
    const difference =
      (words[entry]! ^ keyWords[key]!) | (words[entry + 1]! ^ keyWords[key + 1]!) | (words[entry + 2]! ^ length);
    if (difference !== 0 || words[entry + TAG] !== keyWords[key + TAG]) return false;
    if (!this.isLong(entry)) return words[entry + 3] === keyWords[key + 3];
    return isSameLongKey(this.longKeys.view, words[entry + 3]!, batch.keys.view, ~keyWords[key + 3]!, length);
  }

  private reindex(bits: number): void {
    const { index, words, entryWords } = this;
    const mask = (1 << bits) - 1;
    this.bits = bits;
    index.fill(0, 0, mask + 1);
    for (let number = 1, entry = entryWords; number <= this.size; number++, entry += entryWords) {
      const hash = hashKey(words, entry);
      let cellIndex = hash >> (HASH_BITS - bits);
      while (index[cellIndex] !== 0) cellIndex = (cellIndex + 1) & mask;
      index[cellIndex] = (hash << bits) | number;
    }
  }
}

function getMinCellCount(entryCount: number): number {
  return Math.max(2 * entryCount, CELLS_PER_CACHED_ENTRY * Math.min(entryCount, MAX_CACHED_ENTRIES));
}

function storeKey(key: number, a: number, b: number, c: number, d: number, tag: number, hash: number): void {
  keyWords[key] = a;
  keyWords[key | 1] = b;
  keyWords[key | 2] = c;
  keyWords[key | 3] = d;
  keyWords[key | TAG] = tag;
  keyWords[key | HASH] = hash;
}

// The loops over a long key take 16 bytes at a time, so that their number of iterations is more predictable. The last
// step overlaps the one before it.

function loadLongKey(key: number, view: DataView, start: number, end: number, partition: number): void {
  let a = 0;
  let b = 0;
  for (let next = start; next < end; next += 16) {
    const from = Math.min(next, end - 16);
    a = Math.imul(a ^ (a >>> 15) ^ view.getInt32(from, true), MULTIPLIER_A);
    b = Math.imul(b ^ (b >>> 15) ^ view.getInt32(from + 4, true), MULTIPLIER_A);
    a = Math.imul(a ^ (a >>> 15) ^ view.getInt32(from + 8, true), MULTIPLIER_B);
    b = Math.imul(b ^ (b >>> 15) ^ view.getInt32(from + 12, true), MULTIPLIER_B);
  }
  const tag = (partition << LENGTH_BITS) | LONG;
  // The offset is inverted so that it never equals that of an entry's key, which `resolveHits` would count as a match.
  storeKey(key, a, b, end - start, ~start, tag, hashWords(a, b, end - start, 0, tag));
}

function isSameLongKey(a: DataView, aStart: number, b: DataView, bStart: number, length: number): boolean {
  let difference = 0;
  for (let next = 0; next < length; next += 16) {
    const aOffset = aStart + Math.min(next, length - 16);
    const bOffset = aOffset - aStart + bStart;
    difference |=
      (a.getInt32(aOffset, true) ^ b.getInt32(bOffset, true)) |
      (a.getInt32(aOffset + 4, true) ^ b.getInt32(bOffset + 4, true)) |
      (a.getInt32(aOffset + 8, true) ^ b.getInt32(bOffset + 8, true)) |
      (a.getInt32(aOffset + 12, true) ^ b.getInt32(bOffset + 12, true));
  }
  return difference === 0;
}

function hashKey(words: Int32Array, key: number): number {
  const tag = words[key + TAG]!;
  // A long key's offset is masked out.
  const last = words[key + 3]! & (((tag & LONG) - LONG) >> 31);
  return hashWords(words[key]!, words[key + 1]!, words[key + 2]!, last, tag);
}

/**
 * Returns 31 bits, of which the highest are the best mixed. Hadoop's hash has too many collisions: "Aa" and "BB" are equal,
 * and doubles with integer values all hash to 0.
 */
function hashWords(a: number, b: number, c: number, d: number, tag: number): number {
  // The four products are independent, so they run in parallel. Different rotations separate their best-mixed bits.
  const hash =
    rotateLeft(Math.imul(a, MULTIPLIER_A), 16) +
    rotateLeft(Math.imul(b, MULTIPLIER_B), 8) +
    rotateLeft(Math.imul(c, MULTIPLIER_A), 24) +
    Math.imul(d ^ (tag >>> LENGTH_BITS), MULTIPLIER_B);
  return Math.imul(hash ^ (hash >>> 17), MULTIPLIER_A) >>> 1;
}

function rotateLeft(word: number, bits: number): number {
  return (word << bits) | (word >>> -bits);
}

function toSlot(entry: number): number {
  return (entry + HEADER_WORDS) >> 1;
}

function toEntry(slot: number): number {
  return (slot << 1) - HEADER_WORDS;
}
