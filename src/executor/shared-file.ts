// A part file that several reduce tasks write in parallel. Each task writes one range, directly at its final offset,
// which it learns when the task before it knows its own size.

import { crc32 } from "node:zlib";
import { type BlockStore, readBlock, releaseBlock, writeBlock } from "../shuffle/block-store.ts";
import type { SharedFile, TaskAttemptOutput } from "../storage/file-output-committer.ts";
import { createCorruptSpillError } from "../storage/local/spill-file.ts";
import type { WritableFile } from "../storage/output-committer.ts";
import { waitWhileEqual } from "../util/async.ts";
import { createJobError } from "../util/errors.ts";

const UNKNOWN_OFFSET = -1n;

/** Identifies one writer of a shared file. */
export interface FileOffsetSlot {
  /** In shared memory. Element `i` is the start offset of writer `i`, and the last element is the file's size. */
  readonly offsets: BigInt64Array;
  readonly index: number;
}

export function createFileOffsetSlots(writerCount: number): FileOffsetSlot[] {
  const offsets = new BigInt64Array(new SharedArrayBuffer(8 * (writerCount + 1))).fill(UNKNOWN_OFFSET, 1);
  return Array.from({ length: writerCount }, (_, index) => ({ offsets, index }));
}

/** Returns the writer of the range `slot` of the file `name`, for the attempt that `output` belongs to. */
export function createSharedFileWriter(
  output: TaskAttemptOutput,
  name: string,
  slot: FileOffsetSlot,
  buffer: Buffer,
  blockStore: BlockStore,
): WritableFile {
  return new SharedFileWriter(output.createSharedFile(name, slot.offsets.length - 1), slot, buffer, blockStore);
}

/**
 * Until its start offset is known, it keeps its bytes in `buffer`, and then in a spill file. `close` blocks until the
 * previous writer has closed, so the tasks must be started in the order of their slots.
 */
class SharedFileWriter implements WritableFile {
  private readonly file: SharedFile;
  private readonly slot: FileOffsetSlot;
  private readonly buffer: Buffer;
  private readonly spillPath: string;
  private target: WritableFile | undefined;
  private size = 0;
  private bufferedBytes = 0;
  private spillChecksum = 0;

  constructor(file: SharedFile, slot: FileOffsetSlot, buffer: Buffer, blockStore: BlockStore) {
    this.file = file;
    this.slot = slot;
    this.buffer = buffer;
    this.spillPath = blockStore.allocateFile();
  }

  write(bytes: Buffer): void {
    const { offsets, index } = this.slot;
    if (this.target === undefined && Atomics.load(offsets, index) !== UNKNOWN_OFFSET) this.flushPending();
    if (this.target) this.target.write(bytes);
    else if (this.size + bytes.length <= this.buffer.length) this.bufferedBytes += bytes.copy(this.buffer, this.size);
    else {
      writeBlock(this.spillPath, bytes, this.size - this.bufferedBytes);
      this.spillChecksum = crc32(bytes, this.spillChecksum);
    }
    this.size += bytes.length;
  }

  close(): void {
    const { offsets, index } = this.slot;
    waitWhileEqual(offsets, index, UNKNOWN_OFFSET);
    const end = Atomics.load(offsets, index) + BigInt(this.size);
    // An attempt that died may have set the next offset already, and the next writer may have used it.
    const previousEnd = Atomics.compareExchange(offsets, index + 1, UNKNOWN_OFFSET, end);
    if (previousEnd !== UNKNOWN_OFFSET && previousEnd !== end)
      throw createJobError(
        `A reduce task wrote different output when it was retried: it ended at byte ${end}, not ${previousEnd}.`,
        "Make reduce deterministic.",
      );
    Atomics.notify(offsets, index + 1);
    if (this.target === undefined) this.flushPending();
    // An attempt that died may have written beyond the end of the last range.
    if (index === offsets.length - 2) this.file.truncate(Number(end));
  }

  /** Opens `target` at the start offset, and writes the buffered and the spilled bytes to it. */
  private flushPending(): void {
    const { buffer, spillPath, slot } = this;
    const spilledBytes = this.size - this.bufferedBytes;
    this.target = this.file.openAt(Number(Atomics.load(slot.offsets, slot.index)));
    this.target.write(buffer.subarray(0, this.bufferedBytes));
    let checksum = 0;
    for (let offset = 0; offset < spilledBytes; offset += buffer.length) {
      const chunk = buffer.subarray(0, Math.min(buffer.length, spilledBytes - offset));
      if (readBlock(spillPath, chunk, offset) < chunk.length) throw createCorruptSpillError(spillPath, offset);
      checksum = crc32(chunk, checksum);
      this.target.write(chunk);
    }
    if (checksum !== this.spillChecksum) throw createCorruptSpillError(spillPath, 0);
    if (spilledBytes > 0) releaseBlock(spillPath);
  }
}
