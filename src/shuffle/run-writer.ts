import { crc32 } from "node:zlib";
import { ByteSink, PADDING_BYTES, writeVarint } from "../util/bytes.ts";
import { KB } from "../util/numbers.ts";
import { type BlockLocation, writeBlock } from "./block-store.ts";
import {
  alignBlockLength,
  BLOCK_HEADER_BYTES,
  MAX_INDEX_KEY_BYTES,
  type ShuffleRecord,
  type SortedRun,
  type StoredRun,
} from "./sorted-run.ts";

export const DEFAULT_BLOCK_BYTES = 64 * KB;

/** An upper bound on the run of a sort buffer with `bufferBytes` of records. Record headers shrink, and blocks add overhead. */
export function getMaxRunBytes(bufferBytes: number, blockSize = DEFAULT_BLOCK_BYTES): number {
  return bufferBytes + 24 * Math.ceil(1 + bufferBytes / blockSize);
}

/** Writes sorted records as a `StoredRun`, whose index entries are at least `minIndexSpacing` bytes apart. */
export class RunWriter {
  private readonly location: BlockLocation;
  private readonly blockSize: number;
  private readonly minIndexSpacing: number;
  private readonly block: ByteSink;
  private readonly blockOffsets: number[] = [];
  private readonly indexKeys: string[] = [];
  private byteLength = 0;
  private maxBlockBytes = 0;

  constructor(location: BlockLocation, blockSize = DEFAULT_BLOCK_BYTES, minIndexSpacing = 0) {
    this.minIndexSpacing = minIndexSpacing;
    this.location = location;
    this.blockSize = blockSize;
    this.block = new ByteSink(Buffer.allocUnsafeSlow(blockSize + KB + PADDING_BYTES));
    this.block.length = BLOCK_HEADER_BYTES;
  }

  add(record: ShuffleRecord): void {
    const { block } = this;
    const { keyStart, keyEnd, valueStart, valueEnd } = record;
    const isFirst = block.length === BLOCK_HEADER_BYTES;
    if (isFirst) this.addIndexEntry(record);
    const hasSameKey = record.hasSameKey && !isFirst;
    writeLengths(block, hasSameKey ? 0 : keyEnd - keyStart + 1, valueEnd - valueStart);
    if (!hasSameKey && keyEnd !== valueStart) block.writeRange(record, keyStart, keyEnd);
    block.writeRange(record, !hasSameKey && keyEnd === valueStart ? keyStart : valueStart, valueEnd);
    if (block.length >= this.blockSize) this.flushBlock();
  }

  addAll(records: SortedRun): this {
    for (let record = records.next(); record !== undefined; record = records.next()) this.add(record);
    return this;
  }

  finish(): StoredRun {
    if (this.block.length > BLOCK_HEADER_BYTES) this.flushBlock();
    const { location, byteLength, maxBlockBytes, blockOffsets, indexKeys } = this;
    return { location, byteLength, maxBlockBytes, blockOffsets, indexKeys };
  }

  private addIndexEntry({ bytes, keyStart, keyEnd }: ShuffleRecord): void {
    if (this.byteLength < (this.blockOffsets.at(-1) ?? -Infinity) + this.minIndexSpacing) return;
    this.blockOffsets.push(this.byteLength);
    this.indexKeys.push(bytes.toString("latin1", keyStart, Math.min(keyEnd, keyStart + MAX_INDEX_KEY_BYTES)));
  }

  private flushBlock(): void {
    const { block, location } = this;
    const sealed = sealBlock(block.bytes, block.length, typeof location === "string");
    writeBlock(location, sealed, this.byteLength);
    this.byteLength += sealed.length;
    this.maxBlockBytes = Math.max(this.maxBlockBytes, sealed.length);
    block.length = BLOCK_HEADER_BYTES;
  }
}

/** Writes the header and padding of the block whose records end at `end`. Only a block in memory has no checksum. */
export function sealBlock(bytes: Buffer, end: number, hasChecksum: boolean): Buffer {
  bytes.writeUInt32LE(end - BLOCK_HEADER_BYTES, 0);
  bytes.writeUInt32LE(hasChecksum ? crc32(bytes.subarray(BLOCK_HEADER_BYTES, end)) : 0, 4);
  return bytes.fill(0, end, alignBlockLength(end)).subarray(0, alignBlockLength(end));
}

function writeLengths(block: ByteSink, key: number, value: number): void {
  if ((key | value) < 0x80) {
    block.reserve(2);
    block.view.setUint16(block.length, key | (value << 8), true);
    block.length += 2;
  } else {
    writeVarint(block, key);
    writeVarint(block, value);
  }
}
