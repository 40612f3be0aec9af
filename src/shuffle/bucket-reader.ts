import { compareBytes, createPaddedSource, PADDING_BYTES } from "../util/bytes.ts";
import { sumBy } from "../util/numbers.ts";
import type { Arena } from "./arena.ts";
import { getBlockBytes, type MemoryBlock } from "./block-store.ts";
import { BUCKET_HEADER_BYTES, type BucketBlock, readBucketHeader } from "./bucket-writer.ts";
import { RECORD_HEADER_BYTES } from "./radix-sort.ts";
import { getReaderBytes } from "./run-reader.ts";
import { SortBuffer } from "./sort-buffer.ts";
import { EMPTY_RUN, type RunRange, ShuffleRecord, type SortedRun } from "./sorted-run.ts";

/** Reads ranges of consecutive bucketed runs as one sorted run: it gathers each bucket from all `ranges`, and sorts it. */
export class BucketReader implements SortedRun {
  private readonly cursors: BucketCursor[];
  private readonly buffer: SortBuffer;
  private current = EMPTY_RUN;

  constructor(ranges: readonly RunRange[], arena: Arena) {
    this.cursors = ranges.map((range) => new BucketCursor(range));
    this.buffer = new SortBuffer(arena.allocate(sumBy(ranges, getReaderBytes)));
  }

  next(): ShuffleRecord | undefined {
    return this.current.next() ?? this.nextBucket();
  }

  takeSameKeyValues(): number {
    return this.current.takeSameKeyValues?.() ?? 0;
  }

  private nextBucket(): ShuffleRecord | undefined {
    const { cursors, buffer } = this;
    for (;;) {
      let first = cursors[0]!;
      for (const cursor of cursors) if (cursor.bucket < first.bucket) first = cursor;
      const { block } = first;
      if (block === undefined) return undefined;
      if (block.isSingleKey) this.current = first.takeValues();
      else {
        buffer.clear();
        for (const cursor of cursors) if (cursor.bucket === block.bucket) cursor.takeRecords(buffer);
        this.current = buffer.sort(block.depth);
      }
      const record = this.current.next();
      if (record !== undefined) return record;
    }
  }
}

/** The bucket of an exhausted cursor: greater than any other, and still a small integer to V8. */
const NO_BUCKET = 2 ** 29;

/** Iterates over the bucket blocks of one range. */
class BucketCursor {
  block: BucketBlock | undefined = undefined;
  bucket = NO_BUCKET;
  private readonly range: RunRange;
  private readonly source: ShuffleRecord;
  private offset = 0;

  constructor(range: RunRange) {
    this.range = range;
    this.source = new ShuffleRecord(getBlockBytes(range.location as MemoryBlock));
    this.moveTo(range.start);
  }

  takeValues(): SortedRun {
    const values = new SingleKeyRun(this.source, this.offset + BUCKET_HEADER_BYTES, this.block!);
    this.moveTo(this.block!.end);
    return values;
  }

  takeRecords(buffer: SortBuffer): void {
    const { range, offset } = this;
    const { count, end } = this.block!;
    const lowerBound = offset === range.start ? range.lowerBound : undefined;
    const upperBound = end === range.end ? range.upperBound : undefined;
    if (lowerBound === undefined && upperBound === undefined)
      buffer.addRecords(this.source, offset + BUCKET_HEADER_BYTES, end - PADDING_BYTES, count);
    else this.takeRecordsBetween(buffer, lowerBound ?? "", upperBound);
    this.moveTo(end);
  }

  private takeRecordsBetween(buffer: SortBuffer, lowerBound: string, upperBound: string | undefined): void {
    const { source } = this;
    const { view } = source;
    const bounds = createPaddedSource(Buffer.from(lowerBound + (upperBound ?? ""), "latin1")).view;
    for (let offset = this.offset + BUCKET_HEADER_BYTES, remaining = this.block!.count; remaining > 0; remaining--) {
      const keyStart = offset + RECORD_HEADER_BYTES;
      const length = view.getInt32(offset, true);
      const end = keyStart + length + view.getInt32(offset + 4, true);
      const isBelowUpperBound =
        upperBound === undefined ||
        compareBytes(view, keyStart, length, bounds, lowerBound.length, upperBound.length) < 0;
      if (isBelowUpperBound && compareBytes(view, keyStart, length, bounds, 0, lowerBound.length) >= 0)
        buffer.addRecords(source, offset, end, 1);
      offset = end;
    }
  }

  private moveTo(offset: number): void {
    this.offset = offset;
    this.block = offset < this.range.end ? readBucketHeader(this.source.view, offset) : undefined;
    this.bucket = this.block?.bucket ?? NO_BUCKET;
  }
}

/** Reads a single-key bucket block without copying or sorting it. */
class SingleKeyRun implements SortedRun {
  private readonly record: ShuffleRecord;
  /** The offset of the next element in the block's array of value end offsets, and the end of that array. */
  private offset: number;
  private readonly end: number;

  constructor(record: ShuffleRecord, start: number, { depth, count }: BucketBlock) {
    this.record = record;
    this.offset = start + depth;
    this.end = this.offset + 4 * count;
    record.keyStart = start;
    record.keyEnd = this.offset;
    record.valueEnd = this.end;
  }

  next(): ShuffleRecord | undefined {
    const { record, offset } = this;
    if (offset === this.end) return undefined;
    record.hasSameKey = offset !== record.keyEnd;
    record.valueStart = record.valueEnd;
    record.valueEnd = record.view.getInt32(offset, true);
    this.offset = offset + 4;
    return record;
  }

  takeSameKeyValues(): number {
    const { record, offset, end } = this;
    record.valueEnd = record.view.getInt32(end - 4, true);
    this.offset = end;
    return (end - offset) >> 2;
  }
}
