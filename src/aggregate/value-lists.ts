// The map side of holistic aggregates, such as quantiles and distinct counts, whose state is a group's values. Two
// slots of a state refer to a list of them. The lists are shuffled in bulk, and value-collectors.ts consumes them.
//
//   number:  float64
//   key:     length (uint32), then that many bytes
import { markMutable } from "../codegen/specialization.ts";
import { ByteSink, type ByteSource, compareBytes, copyExactly, hashBytes } from "../util/bytes.ts";
import { KB } from "../util/numbers.ts";
import { mixBits } from "../util/random.ts";

export const KEY_HEADER_BYTES = 4;
/** The slots of a list are the offsets at which the values of its last chunk end, and must end. Both start as 0. */
export const LIST_SLOT_COUNT = 2;

// A chunk is followed by three int32: the offset of its start, and the list's two slots before the chunk was added. So
// appending to a chunk reads nothing from it, which would be a cache miss.
const START = 0;
const PREVIOUS_END = 4;
const PREVIOUS_LIMIT = 8;
const CHUNK_TRAILER_BYTES = 12;
const MAX_CHUNK_BYTES = 512;
/** Keeps shuffle records small, because a reduce task holds the largest block of each run in memory. */
const MAX_RECORD_BYTES = 4 * KB;

/** Keys are looked up in batches, so that their cache misses overlap. */
export const KEY_BATCH_SIZE = 64;

// If most keys of a combine table were distinct, the next few tables do not look for repeated ones.
const MIN_SAMPLE_SIZE = 64 * KB;
const MAX_DISTINCT_FRACTION = 3 / 4;
const PAUSED_TABLE_COUNT = 4;

/** The offset after the key whose header is at `start`. */
export function getKeyEnd(view: DataView, start: number): number {
  return start + KEY_HEADER_BYTES + view.getUint32(start, true);
}

/** The lists of all keys in a combine table. */
export class ValueLists {
  private readonly slots: Float64Array;
  private readonly chunks = new ByteSink();
  private readonly keyIndex = new KeyIndex();
  /** The keys that `addKey` has not yet looked up, each with its header. Their hashes depend on their list. */
  private readonly pendingKeys = new ByteSink();
  private readonly pendingSlots = new Int32Array(KEY_BATCH_SIZE);
  private readonly pendingHashes = new Int32Array(KEY_BATCH_SIZE);
  private pendingCount = 0;
  /** The keys that were looked up since the last `clear`. */
  private lookupCount = 0;
  /** While it is positive, repeated keys are left to the reducer. Each `clear` decrements it. */
  private pausedTableCount = 0;

  constructor(slots: Float64Array) {
    this.slots = slots;
    markMutable(this, "pausedTableCount");
  }

  get byteCount(): number {
    return this.chunks.length + this.keyIndex.byteCount + this.pendingKeys.length;
  }

  addNumber(slot: number, value: number): void {
    const offset = this.append(slot, 8);
    this.chunks.view.setFloat64(offset, value, true);
  }

  /** Adds the key from `start` to `end` of `source`. It may be omitted if the list has it. */
  addKey(slot: number, source: ByteSource, start: number, end: number): void {
    const { pendingKeys } = this;
    pendingKeys.reserve(KEY_HEADER_BYTES);
    pendingKeys.view.setUint32(pendingKeys.length, end - start, true);
    pendingKeys.length += KEY_HEADER_BYTES;
    pendingKeys.writeRange(source, start, end);
    this.pendingSlots[this.pendingCount] = slot;
    // The same bytes have a different hash in each list, so one index serves all lists.
    if (this.pausedTableCount <= 0)
      this.pendingHashes[this.pendingCount] = mixBits((hashBytes(source.view, start, end, 0) + slot) | 0);
    if (++this.pendingCount === KEY_BATCH_SIZE) this.addPendingKeys();
  }

  /** Moves values of the list in `slot` to `sink`, after their byte length (uint32). Returns true if some remain. */
  drain(slot: number, sink: ByteSink): boolean {
    const { chunks, slots } = this;
    if (this.pendingCount > 0) this.addPendingKeys();
    sink.reserve(4);
    sink.length += 4;
    const start = sink.length;
    while (slots[slot + 1] !== 0 && sink.length - start < MAX_RECORD_BYTES) {
      const limit = slots[slot + 1]! | 0;
      sink.writeRange(chunks, chunks.view.getInt32(limit + START, true), slots[slot]! | 0);
      slots[slot] = chunks.view.getInt32(limit + PREVIOUS_END, true);
      slots[slot + 1] = chunks.view.getInt32(limit + PREVIOUS_LIMIT, true);
    }
    sink.view.setUint32(start - 4, sink.length - start, true);
    return slots[slot + 1] !== 0;
  }

  clear(): void {
    const { lookupCount } = this;
    const hadFewRepeats = lookupCount >= MIN_SAMPLE_SIZE && this.keyIndex.size > lookupCount * MAX_DISTINCT_FRACTION;
    this.pausedTableCount = hadFewRepeats ? PAUSED_TABLE_COUNT : this.pausedTableCount - 1;
    this.chunks.length = this.pendingKeys.length = this.pendingCount = this.lookupCount = 0;
    this.keyIndex.clear();
  }

  private addPendingKeys(): void {
    const { chunks, keyIndex, pendingHashes, pendingCount } = this;
    const source = this.pendingKeys.view;
    const isIndexed = this.pausedTableCount <= 0;
    if (isIndexed) {
      this.lookupCount += pendingCount;
      keyIndex.prefetch(pendingHashes, pendingCount, chunks.view);
    }
    for (let index = 0, start = 0, end = 0; index < pendingCount; index++, start = end) {
      end = getKeyEnd(source, start);
      if (isIndexed && keyIndex.has(pendingHashes[index]!, chunks.view, source, start + KEY_HEADER_BYTES, end))
        continue;
      const offset = this.append(this.pendingSlots[index]!, end - start);
      copyExactly(source, start, chunks.view, offset, end - start);
      if (isIndexed) keyIndex.add(pendingHashes[index]!, offset);
    }
    this.pendingCount = this.pendingKeys.length = 0;
  }

  /** Returns the offset of `byteCount` new bytes in the list. */
  private append(slot: number, byteCount: number): number {
    const { slots } = this;
    if (slots[slot]! + byteCount > slots[slot + 1]!) this.addChunk(slot, byteCount);
    const offset = slots[slot]! | 0;
    slots[slot] = offset + byteCount;
    return offset;
  }

  /** Chunks grow geometrically, so that a short list wastes little and a long one is copied in few steps. */
  private addChunk(slot: number, minBytes: number): void {
    const { chunks, slots } = this;
    const previousLimit = slots[slot + 1]! | 0;
    const previousBytes = previousLimit === 0 ? 0 : previousLimit - chunks.view.getInt32(previousLimit + START, true);
    const capacity = Math.max(minBytes, Math.min(3 * previousBytes, MAX_CHUNK_BYTES));
    chunks.reserve(capacity + CHUNK_TRAILER_BYTES);
    const { view, length: start } = chunks;
    const limit = start + capacity;
    view.setInt32(limit + START, start, true);
    view.setInt32(limit + PREVIOUS_END, slots[slot]!, true);
    view.setInt32(limit + PREVIOUS_LIMIT, previousLimit, true);
    chunks.length = limit + CHUNK_TRAILER_BYTES;
    slots[slot] = start;
    slots[slot + 1] = limit;
  }
}

const MIN_INDEX_WORDS = 32;
const MAX_CACHED_INDEX_WORDS = 16 * KB;

/** An open-addressing hash index of keys that the caller stores. A cell is a hash and the key's offset + 1. */
export class KeyIndex {
  size = 0;
  /** Receives prefetch loads, so that the compiler cannot eliminate them. */
  prefetchSink = 0;
  /** One table of each size that was needed, so that `clear` and growth allocate nothing for most groups. */
  private readonly tables = [new Int32Array(MIN_INDEX_WORDS)];
  private tableIndex = 0;
  private cells = this.tables[0]!;

  /** The size of all tables up to the current one. */
  get byteCount(): number {
    return 2 * this.cells.byteLength;
  }

  /** Loads the first cell for each of `count` hashes, and then the key of `stored` in each cell that has that hash. */
  prefetch(hashes: Int32Array, count: number, stored: DataView): void {
    const { cells } = this;
    if (cells.length <= MAX_CACHED_INDEX_WORDS) return;
    const mask = cells.length - 2;
    let prefetchSink = 0;
    for (let index = 0; index < count; index++) prefetchSink ^= cells[hashes[index]! & mask]!;
    for (let index = 0; index < count; index++) {
      const cell = hashes[index]! & mask;
      prefetchSink ^= stored.getUint8(cells[cell + 1]! & (0 - +(cells[cell] === hashes[index])));
    }
    this.prefetchSink = prefetchSink;
  }

  /** Whether `stored` has the key from `start` to `end` of `view`. */
  has(hash: number, stored: DataView, view: DataView, start: number, end: number): boolean {
    const { cells } = this;
    const mask = cells.length - 2;
    for (let cell = hash & mask; cells[cell + 1] !== 0; cell = (cell + 2) & mask) {
      if (cells[cell] !== hash) continue;
      const offset = cells[cell + 1]! - 1;
      const length = stored.getUint32(offset, true);
      if (compareBytes(stored, offset + KEY_HEADER_BYTES, length, view, start, end - start) === 0) return true;
    }
    return false;
  }

  add(hash: number, offset: number): void {
    if (3 * ++this.size > this.cells.length) this.grow();
    this.insert(hash, offset + 1);
  }

  clear(): void {
    if (this.size === 0) return;
    this.size = this.tableIndex = 0;
    this.cells = this.tables[0]!;
    for (let word = 0; word < MIN_INDEX_WORDS; word++) this.cells[word] = 0;
  }

  private insert(hash: number, reference: number): void {
    const { cells } = this;
    const mask = cells.length - 2;
    let cell = hash & mask;
    while (cells[cell + 1] !== 0) cell = (cell + 2) & mask;
    cells[cell] = hash;
    cells[cell + 1] = reference;
  }

  private grow(): void {
    const previous = this.cells;
    this.cells = this.tables[++this.tableIndex]?.fill(0) ?? new Int32Array(2 * previous.length);
    this.tables[this.tableIndex] = this.cells;
    for (let cell = 0; cell < previous.length; cell += 2)
      if (previous[cell + 1] !== 0) this.insert(previous[cell]!, previous[cell + 1]!);
  }
}
