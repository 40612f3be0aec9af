// The shuffle key, by which the shuffle sorts records bytewise:
//
//   partition        big-endian, in the 0 to 3 bytes that the number of reducers requires
//   partition value  only with dynamic partitioning (`byColumn`)
//   key              the job's key, in its order-preserving encoding
//   sort fields      those of `sortBy`, for a secondary sort
//
// The group key is everything before the sort fields. A partition, consecutive partitions and a range of one partition are
// all key ranges, so the shuffle itself does not know about partitions.
import {
  isPartitionValueComplete,
  PARTITION_VALUE_HASH_BYTES,
  readPartitionValue,
} from "../partitioners/dynamic-partitions.ts";
import type { JobSpec } from "../plan/job-spec.ts";
import { hasCompleteKey } from "../types/modifiers.ts";
import type { Type } from "../types/type.ts";
import { type ByteSink, type ByteSource, createPaddedSource } from "../util/bytes.ts";

export class ShuffleKeyLayout {
  readonly partitionBytes: number;
  readonly hasPartitionValue: boolean;
  /** Keys that differ within this many bytes go to different files. */
  readonly filePrefixBytes: number;
  private readonly keyType: Type<unknown>;

  constructor({ key, partitioner }: JobSpec, reducers: number) {
    this.partitionBytes = Math.ceil((32 - Math.clz32(reducers - 1)) / 8);
    this.hasPartitionValue = partitioner.column !== undefined;
    this.filePrefixBytes = this.partitionBytes + (this.hasPartitionValue ? PARTITION_VALUE_HASH_BYTES : 0);
    this.keyType = key!;
  }

  /** Fills the `partitionBytes` bytes that were reserved at `offset`. */
  writePartition({ view }: ByteSink, offset: number, partition: number): void {
    const { partitionBytes } = this;
    if (partitionBytes === 1) view.setUint8(offset, partition);
    else
      for (let byte = 0; byte < partitionBytes; byte++)
        view.setUint8(offset + byte, partition >> (8 * (partitionBytes - 1 - byte)));
  }

  readPartition({ view }: ByteSource, offset: number): number {
    return (view.getInt32(offset) >>> 8) >>> (8 * (3 - this.partitionBytes));
  }

  /** The bytes of the partition value in the shuffle key at `offset`, as Latin-1. */
  readEncodedPartitionValue(source: ByteSource, offset: number): string {
    source.readOffset = offset + this.partitionBytes;
    readPartitionValue(source);
    return source.bytes.toString("latin1", offset + this.partitionBytes, source.readOffset);
  }

  // The remaining methods take and return keys as Latin-1 strings, like the sparse index of a run.

  getPartition(indexKey: string): number {
    return this.readPartition(createPaddedSource(Buffer.from(indexKey.slice(0, this.partitionBytes), "latin1")), 0);
  }

  /** The lower bound of the keys in `partition`. */
  getPartitionStartKey(partition: number): string {
    return String.fromCharCode((partition >> 16) & 0xff, (partition >> 8) & 0xff, partition & 0xff).slice(
      3 - this.partitionBytes,
    );
  }

  /** Strips the sort fields from `indexKey`, which may be truncated. No group spans the result. */
  getGroupKey(indexKey: string): string {
    const source = createPaddedSource(Buffer.from(indexKey, "latin1"));
    source.readOffset = this.partitionBytes;
    if (this.hasPartitionValue && !isPartitionValueComplete(source, indexKey.length)) return indexKey;
    return hasCompleteKey(this.keyType.codec, source, indexKey.length, source.readOffset)
      ? indexKey.slice(0, source.readOffset)
      : indexKey;
  }

  /** Decodes the job's key. `groupKey` must not be truncated. */
  decodeKey(groupKey: string): unknown {
    const source = createPaddedSource(Buffer.from(groupKey, "latin1"));
    source.readOffset = this.partitionBytes;
    if (this.hasPartitionValue) readPartitionValue(source);
    return this.keyType.codec.readKey(source);
  }
}
