import { crc32 } from "node:zlib";
import { createCorruptSpillError } from "../storage/local/spill-file.ts";
import { type ByteSource, compareBytes, createPaddedSource, PADDING_BYTES } from "../util/bytes.ts";
import { type Arena, CACHE_LINE_BYTES } from "./arena.ts";
import { readBlock } from "./block-store.ts";
import { sealBlock } from "./run-writer.ts";
import { alignBlockLength, BLOCK_HEADER_BYTES, type RunRange, ShuffleRecord, type SortedRun } from "./sorted-run.ts";

/** The arena bytes that a reader of this run or range allocates. */
export function getReaderBytes({ maxBlockBytes }: { maxBlockBytes: number }): number {
  return Math.ceil((maxBlockBytes + PADDING_BYTES) / CACHE_LINE_BYTES) * CACHE_LINE_BYTES;
}

/** Reads a range of a sorted run, one block at a time. Verifies the checksums of a spill file. */
export class RunReader implements SortedRun {
  private readonly range: RunRange;
  private readonly record: ShuffleRecord;
  /** The offset of the next block in the run. */
  private position: number;
  /** Offsets in the current block: of the next record, and of the end of the records that are in `range`. */
  private offset = 0;
  private end = 0;

  constructor(range: RunRange, arena: Arena) {
    this.range = range;
    this.record = new ShuffleRecord(arena.allocate(getReaderBytes(range)));
    this.position = range.start;
  }

  next(): ShuffleRecord | undefined {
    if (this.offset >= this.end && !this.nextBlock()) return undefined;
    this.decodeRecord();
    return this.record;
  }

  /** An alternative to `next`: returns the in-range records of the next block, as a block with a checksum. */
  readSealedBlock(): Buffer | undefined {
    if (!this.nextBlock()) return undefined;
    const start = this.offset - BLOCK_HEADER_BYTES;
    return sealBlock(this.record.bytes.subarray(start), this.end - start, true);
  }

  private decodeRecord(): void {
    const { record } = this;
    const lengths = record.view.getUint16(this.offset, true);
    let key = lengths & 0xff;
    let value = lengths >> 8;
    if (lengths & 0x8080) {
      key = this.readVarint();
      value = this.readVarint();
    } else this.offset += 2;
    let { offset } = this;
    record.hasSameKey = key === 0;
    if (key !== 0) {
      record.keyStart = offset;
      offset += key - 1;
      record.keyEnd = offset;
    }
    record.valueStart = offset;
    record.valueEnd = this.offset = offset + value;
  }

  private readVarint(): number {
    let value = 0;
    for (let shift = 0; ; shift += 7) {
      const byte = this.record.view.getUint8(this.offset++);
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
  }

  private nextBlock(): boolean {
    const { start, end, upperBound, lastIndexedOffset = start } = this.range;
    const lowerBound = this.position === start ? this.range.lowerBound : undefined;
    while (this.position < end) {
      const mayReachUpperBound = upperBound !== undefined && this.position >= lastIndexedOffset;
      this.loadBlock();
      const rangeEnd = mayReachUpperBound ? this.findLowerBound(upperBound) : this.end;
      if (rangeEnd < this.end) this.position = end;
      this.end = rangeEnd;
      this.offset = lowerBound === undefined ? BLOCK_HEADER_BYTES : this.findLowerBound(lowerBound);
      if (this.offset < this.end) return true;
    }
    return false;
  }

  private loadBlock(): void {
    const { record, position } = this;
    const { location, end, maxBlockBytes } = this.range;
    const count = readBlock(location, record.bytes.subarray(0, Math.min(maxBlockBytes, end - position)), position);
    record.invalidateStringCache();
    this.end = BLOCK_HEADER_BYTES + record.view.getUint32(0, true);
    this.position += alignBlockLength(this.end);
    if (typeof location !== "string") return;
    const isLengthValid = this.end > BLOCK_HEADER_BYTES && this.end <= count;
    if (isLengthValid && crc32(record.bytes.subarray(BLOCK_HEADER_BYTES, this.end)) === record.view.getUint32(4, true))
      return;
    throw createCorruptSpillError(location, position);
  }

  /** Returns the offset of the block's first record with a key >= `bound`. That record stores its key, so reading can start there. */
  private findLowerBound(bound: string): number {
    const { record } = this;
    const limit: ByteSource = createPaddedSource(Buffer.from(bound, "latin1"));
    for (this.offset = BLOCK_HEADER_BYTES; this.offset < this.end;) {
      const start = this.offset;
      this.decodeRecord();
      const length = record.keyEnd - record.keyStart;
      if (!record.hasSameKey && compareBytes(record.view, record.keyStart, length, limit.view, 0, bound.length) >= 0)
        return start;
    }
    return this.end;
  }
}
