// The table of a broadcast hash join. A worker builds it by a counting sort of the broadcast's entries, without decoding a
// row: one pass sizes the buckets, and another copies each entry into its bucket. So the rows of a key are adjacent and in
// input order, and what exceeds the memory is simply the last buckets.
//
// The directory has, for each bucket, a 32-bit Bloom filter and the position of its first entry. hash-entries.ts has the
// layout of an entry. In the spill file, each entry follows its checksum (4).
import { closeSync, openSync } from "node:fs";
import { bind, type Code, js } from "../../codegen/code.ts";
import type { BroadcastInput } from "../../plan/job-spec.ts";
import { ignoreErrors, readFully, withDiskErrors, writeFully } from "../../storage/local/disk.ts";
import type { Type } from "../../types/type.ts";
import { ByteSink, ByteSource, compareBytes, copyExactly, hashBytes, PADDING_BYTES } from "../../util/bytes.ts";
import { createJobError } from "../../util/errors.ts";
import { clamp, GB, KB } from "../../util/numbers.ts";
import { mixBits } from "../../util/random.ts";
import { ENTRY_BLOCK_INPUT, ENTRY_HEADER_BYTES, getEntryBytes, IS_INTEGER_KEY, isIntegerKey } from "./hash-entries.ts";

const CHECKSUM_BYTES = 4;
/** The most that one read of the spill file fetches, unless an entry is larger. */
const READ_AHEAD_BYTES = 32 * KB;
const DIRECTORY_BYTES_PER_BUCKET = 12;
/** A table has up to this many buckets for each row while its directory fits in the CPU cache, and otherwise up to one. */
const SPARSE_BUCKETS_PER_ROW = 4;
const MAX_CACHED_BUCKETS = 32 * KB;
/** Offsets in memory stay small integers. */
const MAX_MEMORY_BYTES = GB;
/** One position for each `2 ** PREFETCH_GROUP_BITS` buckets is few enough to stay in the CPU cache. */
const PREFETCH_GROUP_BITS = 6;
const PREFETCH_GROUP_SIZE = 1 << PREFETCH_GROUP_BITS;
const CACHED_STRING_COUNT = 4096;
const MAX_CACHED_STRING_LENGTH = 64;

function mixHighBits(hash: number, bucketBits: number): number {
  return mixBits(hash >>> bucketBits);
}

/**
 * The low bits of `hash`, rotated by `mixed`, a result of `mixHighBits`. So integer keys with equal high bits never collide,
 * and sorted input reads and writes the table sequentially. Other keys collide as if at random.
 */
function getBucket(hash: number, mixed: number, bucketMask: number): number {
  return (hash + mixed) & bucketMask;
}

/** Two bits of a bucket's Bloom filter. `mixed` is a result of `mixHighBits`. */
function getFilterBits(mixed: number): number {
  return (1 << (mixed >>> 27)) | (1 << (mixed >>> 22));
}

/** Reads the output of a stage that writes `createEntryOutput`. */
export async function buildHashTable(input: BroadcastInput): Promise<HashTable> {
  const builder = new HashTableBuilder(input);
  await input.forEachRecord(ENTRY_BLOCK_INPUT, (block) => builder.countEntries(block));
  builder.assignPositions();
  await input.forEachRecord(ENTRY_BLOCK_INPUT, (block) => builder.storeEntries(block));
  return builder.finish();
}

/** An expression that looks up the variable `key` in the variable `table`, and is true if it has a row. */
export function generateLookup(table: Code, key: Code, keyType: Type<unknown>): Code {
  const encodedKey = js`${table}.encodedKey`;
  const findEncoded = js`(${encodedKey}.length = 0, ${bind(keyType.codec.writeKey, "writeKey")}(${encodedKey}, ${key}), ${table}.findEncoded())`;
  return js`(${bind(isIntegerKey)}(${key}) ? ${table}.findInteger(${key} | 0) : ${findEncoded})`;
}

/** The base class decodes a window of 16 KB for consecutive strings, which random access would waste. */
class RandomAccessSource extends ByteSource {
  override decodeAscii(start: number, end: number): string {
    return this.bytes.toString("latin1", start, end);
  }
}

/** For bytes that never change. It caches short strings by offset, since most probes repeat a recent match. */
class CachingSource extends RandomAccessSource {
  private readonly offsets = new Int32Array(CACHED_STRING_COUNT).fill(-1);
  private readonly strings: string[] = new Array(CACHED_STRING_COUNT).fill("");

  override decodeAscii(start: number, end: number): string {
    return this.findString(start) ?? this.addString(start, super.decodeAscii(start, end));
  }

  override decodeUtf8(start: number, end: number): string {
    return this.findString(start) ?? this.addString(start, super.decodeUtf8(start, end));
  }

  private findString(start: number): string | undefined {
    const index = start & (CACHED_STRING_COUNT - 1);
    return this.offsets[index] === start ? this.strings[index] : undefined;
  }

  private addString(start: number, text: string): string {
    if (text.length > MAX_CACHED_STRING_LENGTH) return text;
    const index = start & (CACHED_STRING_COUNT - 1);
    this.offsets[index] = start;
    this.strings[index] = text;
    return text;
  }
}

interface Directory {
  readonly filters: Int32Array;
  /** One more than `filters`, so that a bucket ends where the next one starts. */
  readonly positions: Float64Array;
  readonly bucketBits: number;
}

/** A table, with one cursor. After a lookup or `nextRow` has returned true, the caller decodes one row from `source`. */
export class HashTable {
  source: ByteSource;
  /** The argument of `findEncoded`. */
  readonly encodedKey = new ByteSink();
  /** Never read. The assignment keeps V8 from eliminating the load in `prefetchBucket`. */
  prefetchedByte = 0;
  private hash = 0;
  private keyFlag = 0;
  /** The rest of the current bucket. Positions from `memoryLength` on are in the spill file. */
  private position = 0;
  private bucketEnd = 0;
  private readonly filters: Int32Array;
  private readonly positions: Float64Array;
  /** The position of each group of buckets, and the end of the last. None exceeds `memoryLength`. */
  private readonly groupPositions: Int32Array;
  private readonly bucketBits: number;
  private readonly bucketMask: number;
  private readonly memory: ByteSource;
  private readonly memoryLength: number;
  private readonly spillFile: EntryFile | undefined;

  constructor(directory: Directory, memory: ByteSource, memoryLength: number, spillFile: EntryFile | undefined) {
    this.filters = directory.filters;
    this.positions = directory.positions;
    this.groupPositions = Int32Array.from(
      { length: Math.ceil(directory.filters.length / PREFETCH_GROUP_SIZE) + 1 },
      (_, group) => Math.min(directory.positions[group * PREFETCH_GROUP_SIZE] ?? memoryLength, memoryLength),
    );
    this.bucketBits = directory.bucketBits;
    this.bucketMask = directory.filters.length - 1;
    this.memory = memory;
    this.source = memory;
    this.memoryLength = memoryLength;
    this.spillFile = spillFile;
  }

  findInteger(key: number): boolean {
    const bucket = this.findBucket(key);
    return bucket >= 0 && this.openBucket(bucket, key, IS_INTEGER_KEY);
  }

  findEncoded(): boolean {
    const { view, length } = this.encodedKey;
    const hash = hashBytes(view, 0, length, 0);
    const bucket = this.findBucket(hash);
    return bucket >= 0 && this.openBucket(bucket, hash, 0);
  }

  /** False if no row has the 32-bit integer `key`. */
  mayContain(key: number): boolean {
    return this.findBucket(key) >= 0;
  }

  /** False if `nextRow` would return false. It does not move the cursor. */
  mayHaveNextRow(): boolean {
    const { bucketEnd, hash } = this;
    if (bucketEnd > this.memoryLength) return this.position < bucketEnd;
    const { view } = this.memory;
    for (let start = this.position | 0; start < bucketEnd; start += getEntryBytes(view, start))
      if (view.getInt32(start, true) === hash) return true;
    return false;
  }

  nextRow(): boolean {
    const { hash, memory, bucketEnd } = this;
    if (bucketEnd > this.memoryLength) return this.nextSpilledRow();
    const { view } = memory;
    for (let start = this.position | 0, end = 0; start < bucketEnd; start = end) {
      end = start + getEntryBytes(view, start);
      if (view.getInt32(start, true) !== hash || !this.openEntry(memory, start)) continue;
      this.position = end;
      return true;
    }
    return false;
  }

  /** Returns a negative number if the bucket's Bloom filter excludes `hash`. Branchless, for `mayContain`. */
  private findBucket(hash: number): number {
    const mixed = mixHighBits(hash, this.bucketBits);
    const bucket = getBucket(hash, mixed, this.bucketMask);
    const missingBits = getFilterBits(mixed) & ~this.filters[bucket]!;
    return bucket | ((missingBits | (0 - missingBits)) >> 31);
  }

  private openBucket(bucket: number, hash: number, keyFlag: number): boolean {
    if (this.filters.length > MAX_CACHED_BUCKETS) this.prefetchBucket(bucket);
    this.hash = hash;
    this.keyFlag = keyFlag;
    this.position = this.positions[bucket]!;
    this.bucketEnd = this.positions[bucket + 1]!;
    return this.nextRow();
  }

  /**
   * Loads a byte at the interpolated position of `bucket`. In a large table, the cache and TLB misses on its entries then
   * overlap those on the directory, instead of following them.
   */
  private prefetchBucket(bucket: number): void {
    const group = bucket >> PREFETCH_GROUP_BITS;
    const start = this.groupPositions[group]!;
    const meanBucketBytes = (this.groupPositions[group + 1]! - start) >> PREFETCH_GROUP_BITS;
    this.prefetchedByte = this.memory.view.getUint8(start + meanBucketBytes * (bucket & (PREFETCH_GROUP_SIZE - 1)));
  }

  private nextSpilledRow(): boolean {
    const { memoryLength } = this;
    const file = this.spillFile!;
    const { window } = file;
    while (this.position < this.bucketEnd) {
      const start = file.loadEntry(this.position - memoryLength, this.bucketEnd - memoryLength);
      this.position += CHECKSUM_BYTES + getEntryBytes(window.view, start);
      if (window.view.getInt32(start, true) === this.hash && this.openEntry(window, start)) return true;
    }
    return false;
  }

  /** Moves the cursor to the row of the entry at `start`, if it has the current key. */
  private openEntry(source: ByteSource, start: number): boolean {
    const { view } = source;
    const sizeField = view.getInt32(start + 4, true);
    if ((sizeField & IS_INTEGER_KEY) !== this.keyFlag) return false;
    let offset = start + ENTRY_HEADER_BYTES;
    if (this.keyFlag === 0) {
      // The encoding is prefix-free, so the size of the stored key is not needed.
      const key = this.encodedKey;
      const length = Math.min(key.length, sizeField >>> 1);
      if (compareBytes(key.view, 0, key.length, view, offset, length) !== 0) return false;
      offset += length;
    }
    source.readOffset = offset;
    // Storing an object costs a write barrier.
    if (this.source !== source) this.source = source;
    return true;
  }
}

/**
 * `positions[bucket + 1]` is first the size of `bucket`, then the position of its next entry, and so finally its end.
 * Until `assignPositions`, `filters` has the number of entries in each bucket.
 */
class HashTableBuilder {
  private readonly input: BroadcastInput;
  private readonly directory: Directory;
  private readonly memory: ByteSource;
  private memoryLength = 0;
  private spillFile: EntryFile | undefined = undefined;

  constructor(input: BroadcastInput) {
    this.input = input;
    const { recordCount, byteLength } = input;
    const idealBucketCount = Math.max(recordCount, Math.min(recordCount * SPARSE_BUCKETS_PER_ROW, MAX_CACHED_BUCKETS));
    const maxBytes = byteLength + idealBucketCount * DIRECTORY_BYTES_PER_BUCKET + KB;
    const { buffer, byteOffset, length } = input.allocateMemory(Math.min(maxBytes, MAX_MEMORY_BYTES));
    // Of a table that spills, the directory is worth the most: it keeps reads short, and avoids them for absent keys.
    const maxBucketCount = (length * 3) / 4 / DIRECTORY_BYTES_PER_BUCKET;
    const bucketBits = Math.floor(Math.log2(clamp(idealBucketCount, 2, maxBucketCount)));
    const bucketCount = 2 ** bucketBits;
    const positions = new Float64Array(buffer, byteOffset, bucketCount + 1).fill(0);
    const filters = new Int32Array(buffer, byteOffset + positions.byteLength, bucketCount).fill(0);
    this.directory = { positions, filters, bucketBits };
    const directoryBytes = positions.byteLength + filters.byteLength;
    this.memory = new CachingSource(Buffer.from(buffer, byteOffset + directoryBytes, length - directoryBytes));
  }

  countEntries({ view, length }: ByteSink): void {
    const { filters, positions, bucketBits } = this.directory;
    for (let start = 0, byteLength = 0; start < length; start += byteLength) {
      const hash = view.getInt32(start, true);
      const bucket = getBucket(hash, mixHighBits(hash, bucketBits), filters.length - 1);
      byteLength = getEntryBytes(view, start);
      filters[bucket]!++;
      positions[bucket + 1]! += byteLength;
    }
  }

  /** The first bucket that does not fit in memory, and all later ones, go to the spill file. */
  assignPositions(): void {
    const { filters, positions } = this.directory;
    const capacity = this.memory.bytes.length - PADDING_BYTES;
    let position = 0;
    for (let bucket = 0; bucket < filters.length; bucket++) {
      const byteLength = positions[bucket + 1]!;
      positions[bucket + 1] = position;
      position += byteLength;
      if (position <= capacity) this.memoryLength = position | 0;
      else position += filters[bucket]! * CHECKSUM_BYTES;
    }
    filters.fill(0);
    if (position > capacity) this.spillFile = new EntryFile(this.input.allocateFile());
  }

  storeEntries(block: ByteSink): void {
    const { view, length } = block;
    const { memoryLength } = this;
    const { filters, positions, bucketBits } = this.directory;
    const memoryView = this.memory.view;
    for (let start = 0, byteLength = 0; start < length; start += byteLength) {
      const hash = view.getInt32(start, true);
      const mixed = mixHighBits(hash, bucketBits);
      const bucket = getBucket(hash, mixed, filters.length - 1);
      const position = positions[bucket + 1]!;
      byteLength = getEntryBytes(view, start);
      filters[bucket]! |= getFilterBits(mixed);
      if (position < memoryLength) {
        copyExactly(view, start, memoryView, position | 0, byteLength);
        positions[bucket + 1] = position + byteLength;
      } else {
        this.spillFile!.writeEntry(position - memoryLength, block, start, byteLength);
        positions[bucket + 1] = position + CHECKSUM_BYTES + byteLength;
      }
    }
  }

  finish(): HashTable {
    return new HashTable(this.directory, this.memory, this.memoryLength, this.spillFile);
  }
}

/** The entries that do not fit in memory. It is one file, not chunks, so that a lookup takes one system call. */
class EntryFile {
  /** The bytes of the file from `windowStart` to `windowEnd`. */
  readonly window = new RandomAccessSource(Buffer.allocUnsafeSlow(2 * READ_AHEAD_BYTES));
  private windowStart = 0;
  private windowEnd = 0;
  private readonly path: string;
  private readonly writeBuffer = new ByteSink();
  private descriptor: number | undefined;

  constructor(path: string) {
    this.path = path;
    withDiskErrors("write the spill file", path, "--tmp", () => closeSync(openSync(path, "wx", 0o600)));
  }

  writeEntry(position: number, source: ByteSource, start: number, byteLength: number): void {
    const { writeBuffer } = this;
    writeBuffer.length = CHECKSUM_BYTES;
    writeBuffer.writeRange(source, start, start + byteLength);
    writeBuffer.view.setInt32(0, hashBytes(source.view, start, start + byteLength, 0), true);
    withDiskErrors("write the spill file", this.path, "--tmp", () =>
      writeFully(this.getDescriptor(), writeBuffer.getWrittenBytes(), position),
    );
  }

  /** Returns the offset in `window` of the entry at `position`. It reads ahead, at most to `bucketEnd`. */
  loadEntry(position: number, bucketEnd: number): number {
    const maxBytes = bucketEnd - position;
    const header = this.loadRange(position, CHECKSUM_BYTES + ENTRY_HEADER_BYTES, Math.min(maxBytes, READ_AHEAD_BYTES));
    const byteLength = CHECKSUM_BYTES + getEntryBytes(this.window.view, header + CHECKSUM_BYTES);
    if (byteLength > maxBytes) throw this.createCorruptionError(position);
    const start = this.loadRange(position, byteLength, byteLength);
    const { view } = this.window;
    if (hashBytes(view, start + CHECKSUM_BYTES, start + byteLength, 0) !== view.getInt32(start, true))
      throw this.createCorruptionError(position);
    return start + CHECKSUM_BYTES;
  }

  /** Reads `readBytes` from `position`, unless `window` has `requiredBytes` of them. Returns their offset in it. */
  private loadRange(position: number, requiredBytes: number, readBytes: number): number {
    if (position >= this.windowStart && position + requiredBytes <= this.windowEnd) return position - this.windowStart;
    const { window } = this;
    if (window.bytes.length < readBytes + PADDING_BYTES)
      window.setBuffer(Buffer.allocUnsafeSlow(readBytes + READ_AHEAD_BYTES));
    const byteCount = withDiskErrors("read the spill file", this.path, "--tmp", () =>
      readFully(this.getDescriptor(), window.bytes.subarray(0, readBytes), position),
    );
    this.windowStart = position;
    this.windowEnd = position + byteCount;
    if (byteCount < readBytes) throw this.createCorruptionError(position);
    return 0;
  }

  private createCorruptionError(position: number): Error {
    const reason = `The spill file ${this.path} is corrupt at byte ${position}.`;
    return createJobError(reason, "Check the disk, or choose another with --tmp.", { isStorageError: true });
  }

  /** The file stays open only until the current synchronous loop ends, so a table needs no disposal. */
  private getDescriptor(): number {
    if (this.descriptor !== undefined) return this.descriptor;
    const descriptor = openSync(this.path, "r+");
    this.descriptor = descriptor;
    queueMicrotask(() => {
      this.descriptor = undefined;
      ignoreErrors(() => closeSync(descriptor));
    });
    return descriptor;
  }
}
