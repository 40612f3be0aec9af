// Bucketed runs: the map side of a sample sort. A map task range-partitions its buffer instead of sorting it. A reduce
// task then sorts one bucket of all runs at a time, within the CPU cache, and merges nothing.
//
// A bucketed run has one block for each non-empty bucket, with its records in input order:
//   block:            header, records in the `SortBuffer` layout, padding
//   single-key block: header, the key, each value's end offset (int32), the values, padding

import { ByteSource, copyRange, PADDING_BYTES } from "../util/bytes.ts";
import { clamp } from "../util/numbers.ts";
import { type BlockStore, getBlockBytes } from "./block-store.ts";
import { RECORD_HEADER_BYTES } from "./radix-sort.ts";
import { getSortBytes, type SortBuffer } from "./sort-buffer.ts";
import { MAX_INDEX_KEY_BYTES, type StoredRun } from "./sorted-run.ts";
import {
  chooseSplitters,
  getCommonPrefixLength,
  getOrPublishSplitters,
  isSingleKeyBucket,
  MAX_BUCKET_COUNT,
  reserveSortMemory,
  SAMPLES_PER_BUCKET,
  type SharedSplitters,
  SplitterIndex,
} from "./splitters.ts";

/** The bucket size, as a multiple of the mean, above which the splitters no longer fit the keys, as with sorted input. */
const MAX_SKEW = 32;
/** The bucket count is `blockSize` divided by this, so a small memory budget has fewer buckets. */
const BLOCK_BYTES_PER_BUCKET = 64;

export const BUCKET_HEADER_BYTES = 16;

/** The header of a bucket block. */
export interface BucketBlock {
  readonly bucket: number;
  /** The number of records. */
  readonly count: number;
  /** The offset of the next block in the run. */
  readonly end: number;
  /** The length of a prefix that all its keys share. If `isSingleKey`, the length of the key. */
  readonly depth: number;
  readonly isSingleKey: boolean;
}

/** Writes a map task's buffers as bucketed runs, with the splitters that all tasks of the stage share. */
export class BucketWriter {
  private readonly blockStore: BlockStore;
  private readonly sharedSplitters: SharedSplitters;
  private readonly targetBucketCount: number;
  private readonly minSplitterLength: number;
  private builder: BucketBlockBuilder | undefined = undefined;

  /** Every splitter, and so every index key of a run, has at least `minSplitterLength` bytes. */
  constructor(blockStore: BlockStore, sharedSplitters: SharedSplitters, blockSize: number, minSplitterLength: number) {
    this.blockStore = blockStore;
    this.sharedSplitters = sharedSplitters;
    this.targetBucketCount = clamp(blockSize / BLOCK_BYTES_PER_BUCKET, 4, MAX_BUCKET_COUNT);
    this.minSplitterLength = minSplitterLength;
  }

  /** Returns undefined if `buffer` must be sorted instead: it is too small to sample or too skewed, or memory is exhausted. */
  tryWriteRun(buffer: SortBuffer): StoredRun | undefined {
    const splitters =
      this.builder?.splitters ?? getOrPublishSplitters(this.sharedSplitters, () => this.sampleSplitters(buffer));
    if (splitters === undefined) return undefined;
    this.builder ??= new BucketBlockBuilder(splitters);
    const { builder } = this;
    const buckets = buffer.reserveSortEntries();
    builder.assignBuckets(buffer.sink.view, buckets, buffer.count);
    const maxBlockBytes = builder.getMaxSortBytes();
    const meanBucketBytes = getSortBytes(buffer.sink.length, buffer.count) / this.targetBucketCount;
    if (maxBlockBytes > MAX_SKEW * meanBucketBytes || !reserveSortMemory(this.sharedSplitters, maxBlockBytes))
      return undefined;
    const blockOffsets = builder.computeOffsets();
    const byteLength = blockOffsets.pop()!;
    const location = this.blockStore.allocateMemory(byteLength + PADDING_BYTES);
    if (location === undefined) return undefined;
    const target = new ByteSource(getBlockBytes(location));
    builder.writeHeaders(target.view, blockOffsets);
    builder.scatterRecords(buffer.sink, buckets, buffer.count, target);
    return { location, byteLength, maxBlockBytes, blockOffsets, indexKeys: splitters, isBucketed: true };
  }

  private sampleSplitters({ sink, count }: SortBuffer): string[] | undefined {
    const stride = Math.floor(count / (this.targetBucketCount * SAMPLES_PER_BUCKET));
    if (stride === 0) return undefined;
    const sample: string[] = [];
    for (let offset = 0, index = 0; sample.length < this.targetBucketCount * SAMPLES_PER_BUCKET; index++) {
      const keyStart = offset + RECORD_HEADER_BYTES;
      const keyEnd = keyStart + sink.view.getInt32(offset, true);
      if (index % stride === 0)
        sample.push(sink.bytes.toString("latin1", keyStart, Math.min(keyEnd, keyStart + MAX_INDEX_KEY_BYTES - 1)));
      offset = keyEnd + sink.view.getInt32(offset + 4, true);
    }
    return chooseSplitters(sample, this.minSplitterLength);
  }
}

/** Builds the blocks of one run by a counting sort of the records. */
class BucketBlockBuilder {
  readonly splitters: string[];
  private readonly splitterIndex: SplitterIndex;
  /** By bucket: the key of a single-key bucket. */
  private readonly singleKeys: (string | undefined)[];
  /** By bucket: the length of the prefix that all its keys share. */
  private readonly depths: number[];
  private readonly counts: Int32Array;
  private readonly bytes: Int32Array;
  /** By bucket: the write offset of the next record or, in a single-key block, of the next value. */
  private readonly cursors: Int32Array;
  /** By bucket: the write offset of the next value's end offset in a single-key block, otherwise 0. */
  private readonly endCursors: Int32Array;

  constructor(splitters: string[]) {
    this.splitters = splitters;
    this.splitterIndex = new SplitterIndex(splitters.slice(1));
    this.singleKeys = splitters.map((start, bucket) => (isSingleKeyBucket(splitters, bucket) ? start : undefined));
    this.depths = splitters.map((start, bucket) =>
      bucket > 0 ? getCommonPrefixLength(start, splitters[bucket + 1] ?? "") : 0,
    );
    this.counts = new Int32Array(splitters.length);
    this.bytes = new Int32Array(splitters.length);
    this.cursors = new Int32Array(splitters.length);
    this.endCursors = new Int32Array(splitters.length);
  }

  /** Stores each record's bucket in `buckets`, and counts the records and bytes of each bucket. */
  assignBuckets(records: DataView, buckets: Int32Array, count: number): void {
    const { splitterIndex } = this;
    const counts = this.counts.fill(0);
    const bytes = this.bytes.fill(0);
    for (let index = 0, offset = 0; index < count; index++) {
      const keyEnd = offset + RECORD_HEADER_BYTES + records.getInt32(offset, true);
      const end = keyEnd + records.getInt32(offset + 4, true);
      const bucket = splitterIndex.getRank(records, offset + RECORD_HEADER_BYTES, keyEnd);
      buckets[index] = bucket;
      counts[bucket]!++;
      bytes[bucket]! += end - offset;
      offset = end;
    }
  }

  /** The memory needed to sort the largest bucket. Single-key buckets need none. */
  getMaxSortBytes(): number {
    const { counts, bytes } = this;
    return Math.max(
      ...this.singleKeys.map((key, bucket) => (key === undefined ? getSortBytes(bytes[bucket]!, counts[bucket]!) : 0)),
    );
  }

  /** Returns the start offset of each block, followed by the run's length. An empty bucket has a length of 0. */
  computeOffsets(): number[] {
    const offsets = [0];
    for (let bucket = 0; bucket < this.splitters.length; bucket++)
      offsets.push(
        offsets[bucket]! + getBucketBlockBytes(this.bytes[bucket]!, this.counts[bucket]!, this.singleKeys[bucket]),
      );
    return offsets;
  }

  writeHeaders(target: DataView, offsets: readonly number[]): void {
    for (let bucket = 0; bucket < offsets.length; bucket++) {
      const count = this.counts[bucket]!;
      if (count === 0) continue;
      const key = this.singleKeys[bucket];
      const start = offsets[bucket]! + BUCKET_HEADER_BYTES;
      const end = offsets[bucket]! + getBucketBlockBytes(this.bytes[bucket]!, count, key);
      writeBucketHeader(target, offsets[bucket]!, { bucket, count, end, depth: this.depths[bucket]!, key });
      this.endCursors[bucket] = key === undefined ? 0 : start + key.length;
      this.cursors[bucket] = key === undefined ? start : start + key.length + 4 * count;
    }
  }

  scatterRecords(source: ByteSource, buckets: Int32Array, count: number, target: ByteSource): void {
    const { cursors, endCursors } = this;
    const { view } = source;
    for (let index = 0, offset = 0; index < count; index++) {
      const bucket = buckets[index]!;
      const keyEnd = offset + RECORD_HEADER_BYTES + view.getInt32(offset, true);
      const end = keyEnd + view.getInt32(offset + 4, true);
      const endCursor = endCursors[bucket]!;
      const from = endCursor === 0 ? offset : keyEnd;
      const to = cursors[bucket]!;
      copyRange(source, from, target, to, end - from);
      cursors[bucket] = to + end - from;
      if (endCursor !== 0) {
        target.view.setInt32(endCursor, to + end - from, true);
        endCursors[bucket] = endCursor + 4;
      }
      offset = end;
    }
  }
}

/** The size of a block whose `count` records occupy `recordBytes` in a sort buffer. `key` is set for a single-key block. */
function getBucketBlockBytes(recordBytes: number, count: number, key: string | undefined): number {
  if (count === 0) return 0;
  const savedBytes = key === undefined ? 0 : count * (RECORD_HEADER_BYTES + key.length - 4) - key.length;
  return BUCKET_HEADER_BYTES + recordBytes - savedBytes + PADDING_BYTES;
}

function writeBucketHeader(
  view: DataView,
  offset: number,
  block: Omit<BucketBlock, "isSingleKey"> & { key?: string },
): void {
  const { key } = block;
  view.setInt32(offset, block.bucket);
  view.setInt32(offset + 4, block.count);
  view.setInt32(offset + 8, block.end);
  view.setInt16(offset + 12, key?.length ?? block.depth);
  view.setInt16(offset + 14, key === undefined ? 0 : 1);
  for (let index = 0; index < (key?.length ?? 0); index++)
    view.setUint8(offset + BUCKET_HEADER_BYTES + index, key!.charCodeAt(index));
}

export function readBucketHeader(view: DataView, offset: number): BucketBlock {
  return {
    bucket: view.getInt32(offset),
    count: view.getInt32(offset + 4),
    end: view.getInt32(offset + 8),
    depth: view.getInt16(offset + 12),
    isSingleKey: view.getInt16(offset + 14) === 1,
  };
}
