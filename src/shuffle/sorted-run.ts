import { markMutable } from "../codegen/specialization.ts";
import { ByteSource } from "../util/bytes.ts";
import type { BlockLocation } from "./block-store.ts";

/** A view of one record. A run reuses one instance for many records. */
export class ShuffleRecord extends ByteSource {
  keyStart = 0;
  keyEnd = 0;
  valueStart = 0;
  valueEnd = 0;
  /** If true, the key equals the previous record's, which saves a comparison. If false, it still may. */
  hasSameKey = false;

  constructor(bytes: Buffer) {
    super(bytes);
    markMutable(this, "bytes", "view");
  }
}

/** An iterator over records in key byte order, with equal keys in input order. Buffers, stored runs and merges implement it. */
export interface SortedRun {
  /** Returns the next record, and invalidates the previous one. Must not be called again after it has returned undefined. */
  next(): ShuffleRecord | undefined;
  /** Extends the current record's `valueEnd` over the values of its key that follow contiguously. Returns their number. */
  takeSameKeyValues?(): number;
}

export const EMPTY_RUN: SortedRun = { next: () => undefined };

/**
 * The metadata of a run in the block store, as plain data. A sorted run is a sequence of blocks:
 *
 *     block:  payload length (uint32), CRC-32 (uint32), complete records, zero padding to a multiple of 8 bytes
 *     record: varint (key length + 1, or 0 for the previous key), varint (value length), key, value
 *
 * A bucketed run has bucket blocks instead (see `bucket-writer.ts`), and its `indexKeys` are the splitters.
 */
export interface StoredRun {
  readonly location: BlockLocation;
  readonly byteLength: number;
  /** The size of the buffer that a reader needs. */
  readonly maxBlockBytes: number;
  readonly isBucketed?: boolean;
  /** The sparse index: the offset of every block, or of fewer if the shuffle is large relative to the memory budget. */
  readonly blockOffsets: readonly number[];
  /** Up to `MAX_INDEX_KEY_BYTES` of each indexed block's first key. As Latin-1, so that string order is key order. */
  readonly indexKeys: readonly string[];
}

/** A run without its sparse index, which can only be read in full. */
export type UnindexedRun = Pick<StoredRun, "location" | "byteLength" | "maxBlockBytes" | "isBucketed">;

/** The records in the blocks from `start` to `end` of a run, with `lowerBound` <= key < `upperBound`. */
export interface RunRange {
  readonly location: BlockLocation;
  readonly start: number;
  readonly end: number;
  readonly maxBlockBytes: number;
  readonly isBucketed?: boolean;
  readonly lowerBound?: string;
  readonly upperBound?: string;
  /** The blocks before this offset have only keys below `upperBound`. */
  readonly lastIndexedOffset?: number;
}

export const BLOCK_HEADER_BYTES = 8;
export const MAX_INDEX_KEY_BYTES = 128;

export function alignBlockLength(length: number): number {
  return (length + 7) & ~7;
}

export function getFullRange({ location, byteLength, maxBlockBytes, isBucketed }: UnindexedRun): RunRange {
  return { location, start: 0, end: byteLength, maxBlockBytes, isBucketed };
}
