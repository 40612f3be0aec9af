// The in-memory phase of the external sort. A map task fills this buffer, and spills it as a run when it is full.
import { ByteSink, type ByteSource, compareBytes, copyWords, PADDING_BYTES } from "../util/bytes.ts";
import { KB } from "../util/numbers.ts";
import { CACHE_LINE_BYTES } from "./arena.ts";
import {
  ENTRY_WORDS,
  getPrefixDifference,
  OFFSET,
  PREFIX_BYTES,
  RadixSort,
  RECORD_HEADER_BYTES,
} from "./radix-sort.ts";
import { ShuffleRecord, type SortedRun } from "./sorted-run.ts";

/** Sorting needs two entries for each record. They are stored after the records, in the same memory. */
const SORT_BYTES_PER_RECORD = 2 * ENTRY_WORDS * 4;
/** Sorted records are copied into blocks of this size, so that the strings of adjacent records are decoded in one call. */
const GATHER_BLOCK_BYTES = 16 * KB;
/** In a buffer larger than `MAX_CACHED_BUFFER_BYTES`, records are prefetched 64 at a time. */
const PREFETCH_WORDS = 64 * ENTRY_WORDS;
const MAX_CACHED_BUFFER_BYTES = 2048 * KB;

/** The memory that a buffer needs to hold and sort `count` records of `recordBytes` in total. */
export function getSortBytes(recordBytes: number, count: number): number {
  return recordBytes + count * SORT_BYTES_PER_RECORD;
}

/** A separate class, so that V8 can treat its buffer as constant although other sinks grow. */
class FixedSink extends ByteSink {}

/** The map output buffer. Holds records in insertion order, each a header (key length, value length), a key and a value. */
export class SortBuffer {
  readonly sink: ByteSink;
  count = 0;
  /** True if another record of the largest size so far would exceed `limit`. */
  isFull = false;
  /** The number of bytes to use, including the sort entries. */
  limit: number;
  private readonly memory: Buffer;
  private readonly block = new ShuffleRecord(Buffer.allocUnsafeSlow(GATHER_BLOCK_BYTES));
  private maxRecordBytes = 0;

  constructor(memory: Buffer) {
    this.memory = memory;
    this.limit = memory.length;
    this.sink = new FixedSink(memory);
  }

  /** Starts a record, and returns the offset of its key. The caller writes the key and value to `sink`, then calls `finish`. */
  begin(): number {
    const { sink } = this;
    sink.reserve(RECORD_HEADER_BYTES);
    sink.length += RECORD_HEADER_BYTES;
    return sink.length;
  }

  finish(keyStart: number, keyEnd: number): void {
    const { view, length } = this.sink;
    view.setInt32(keyStart - 8, keyEnd - keyStart, true);
    view.setInt32(keyStart - 4, length - keyEnd, true);
    this.maxRecordBytes = Math.max(this.maxRecordBytes, length - keyStart);
    this.count++;
    this.isFull = length + this.maxRecordBytes + (this.count + 2) * SORT_BYTES_PER_RECORD + PADDING_BYTES > this.limit;
  }

  /** Appends `count` records that already have this buffer's layout. */
  addRecords(source: ByteSource, start: number, end: number, count: number): void {
    this.sink.writeRange(source, start, end);
    this.count += count;
  }

  /** Removes the `count` records from the offset `start` on. */
  removeLastRecords(start: number, count: number): void {
    this.sink.length = start;
    this.count -= count;
  }

  /** The result is valid until `clear`. All keys must share a prefix of `depth` bytes. */
  sort(depth = 0): SortedRun {
    const entries = this.reserveSortEntries();
    return new BufferRun(this.sink.bytes, this.sink.length, entries, depth, this.block);
  }

  /** Returns the memory for the sort entries, which follows the records. */
  reserveSortEntries(): Int32Array {
    const { sink, count } = this;
    sink.reserve(count * SORT_BYTES_PER_RECORD + 8);
    const start = Math.ceil((sink.bytes.byteOffset + sink.length) / 8) * 8;
    return new Int32Array(sink.bytes.buffer, start, 2 * count * ENTRY_WORDS);
  }

  clear(): void {
    if (this.sink.bytes !== this.memory) this.sink.setBuffer(this.memory);
    this.sink.length = 0;
    this.count = 0;
    this.maxRecordBytes = 0;
    this.isFull = false;
  }
}

/** A sort buffer's records in key order. It sorts incrementally, so a range is still in the CPU cache when it is read. */
class BufferRun implements SortedRun {
  /** Receives prefetch loads, so that the compiler cannot eliminate them. */
  prefetchSink = 0;
  /** The next records, in the buffer's layout. The key length is inverted if the key equals the previous one. */
  private readonly block: ShuffleRecord;
  private readOffset = 0;
  private blockEnd = 0;
  /** Points into the buffer itself, for a record that is larger than `block`. */
  private readonly directRecord: ShuffleRecord;
  private readonly entries: Int32Array;
  private readonly end: number;
  private readonly sort: RadixSort;
  /** Keys of up to this length are equal if their entries' prefixes are. */
  private readonly maxPrefixOnlyLength: number;
  /** The number of bytes to prefetch from each key's start. Negative if the buffer fits in the CPU cache. */
  private readonly prefetchBytes: number;
  private entry = 0;
  private sortedEnd = 0;
  private readyEnd = 0;

  /** `entries` is the memory for the sort. All keys share a prefix of `depth` bytes. */
  constructor(records: Buffer, length: number, entries: Int32Array, depth: number, block: ShuffleRecord) {
    const count = entries.length / (2 * ENTRY_WORDS);
    this.block = block;
    this.directRecord = new ShuffleRecord(records);
    this.entries = entries;
    this.end = count * ENTRY_WORDS;
    this.sort = new RadixSort(this.directRecord.view, entries, count, depth);
    this.maxPrefixOnlyLength = depth + PREFIX_BYTES;
    const meanRecordBytes = Math.min(Math.round(length / (count || 1)), 4 * CACHE_LINE_BYTES, records.length - length);
    this.prefetchBytes = length > MAX_CACHED_BUFFER_BYTES ? meanRecordBytes - RECORD_HEADER_BYTES : -CACHE_LINE_BYTES;
  }

  next(): ShuffleRecord | undefined {
    if (this.readOffset === this.blockEnd && !this.refill())
      return this.entry < this.end ? this.nextDirect() : undefined;
    const { block, readOffset } = this;
    const keyLength = block.view.getInt32(readOffset, true);
    const keyEnd = readOffset + RECORD_HEADER_BYTES + (keyLength ^ (keyLength >> 31));
    block.hasSameKey = keyLength < 0;
    block.keyStart = readOffset + RECORD_HEADER_BYTES;
    block.keyEnd = block.valueStart = keyEnd;
    block.valueEnd = this.readOffset = keyEnd + block.view.getInt32(readOffset + 4, true);
    return block;
  }

  /** Fills `block`. Returns false at the end of the run, or if the next record does not fit. */
  private refill(): boolean {
    this.readOffset = this.blockEnd = 0;
    this.block.invalidateStringCache();
    while (this.entry < this.end) {
      if (this.entry === this.readyEnd) this.sortAndPrefetch();
      this.gatherRecords();
      if (this.entry < this.readyEnd) break;
    }
    return this.blockEnd > 0;
  }

  /** Copies the records before `readyEnd` into `block`, until it is full. */
  private gatherRecords(): void {
    const { entries, readyEnd } = this;
    const records = this.directRecord.view;
    const block = this.block.view;
    let { entry, blockEnd } = this;
    for (; entry < readyEnd; entry += ENTRY_WORDS) {
      const start = entries[entry | OFFSET]! - RECORD_HEADER_BYTES;
      const keyLength = records.getInt32(start, true);
      const size = RECORD_HEADER_BYTES + keyLength + records.getInt32(start + 4, true);
      if (blockEnd + size > GATHER_BLOCK_BYTES - PADDING_BYTES) break;
      copyWords(records, start, block, blockEnd, size);
      if (entry > 0 && this.isSameKeyAsPrevious(entry, keyLength)) block.setInt32(blockEnd, ~keyLength, true);
      blockEnd += size;
    }
    this.entry = entry;
    this.blockEnd = blockEnd;
  }

  private isSameKeyAsPrevious(entry: number, length: number): boolean {
    const { entries } = this;
    if (getPrefixDifference(entries, entry - ENTRY_WORDS, entry) !== 0) return false;
    const records = this.directRecord.view;
    const previousStart = entries[entry - 1]!;
    if (records.getInt32(previousStart - RECORD_HEADER_BYTES, true) !== length) return false;
    if (length <= this.maxPrefixOnlyLength) return true;
    const start = entries[entry | OFFSET]!;
    // Adjacent keys usually differ in their last word.
    if (records.getInt32(start + length - 4, true) !== records.getInt32(previousStart + length - 4, true)) return false;
    return compareBytes(records, previousStart, length, records, start, length) === 0;
  }

  private nextDirect(): ShuffleRecord {
    const { directRecord } = this;
    directRecord.keyStart = this.entries[this.entry | OFFSET]!;
    directRecord.keyEnd = directRecord.valueStart =
      directRecord.keyStart + directRecord.view.getInt32(directRecord.keyStart - 8, true);
    directRecord.valueEnd = directRecord.keyEnd + directRecord.view.getInt32(directRecord.keyStart - 4, true);
    this.entry += ENTRY_WORDS;
    return directRecord;
  }

  /** Advances `readyEnd`, the end of the entries that are sorted and prefetched. */
  private sortAndPrefetch(): void {
    const { entries, entry: start, prefetchBytes } = this;
    if (start === this.sortedEnd) this.sortedEnd = this.sort.sortNextRange();
    const end = prefetchBytes < 0 ? this.sortedEnd : Math.min(start + PREFETCH_WORDS, this.sortedEnd);
    const { view } = this.directRecord;
    let prefetchSink = 0;
    for (let ahead = prefetchBytes; ahead > -CACHE_LINE_BYTES; ahead -= CACHE_LINE_BYTES) {
      const offset = Math.max(ahead, -RECORD_HEADER_BYTES);
      for (let entry = start + OFFSET; entry < end; entry += ENTRY_WORDS)
        prefetchSink ^= view.getUint8(entries[entry]! + offset);
    }
    this.prefetchSink = prefetchSink;
    this.readyEnd = end;
  }
}
