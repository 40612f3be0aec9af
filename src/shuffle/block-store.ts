// Temporary storage for runs and join inputs. A block is a range of shared memory while the pool has capacity, and
// otherwise a spill file. Its location is plain data, so any thread can read it.

import {
  getChunkIndex,
  readSpillFile,
  removeSpillChunk,
  removeSpillFile,
  writeSpillFile,
} from "../storage/local/spill-file.ts";
import { collectGarbageIfNeeded } from "../util/gc.ts";
import { KB } from "../util/numbers.ts";

/** The unit of allocation. Counts of it fit in an `Int32Array`, on which `Atomics` needs no bigints. */
const PAGE_BYTES = KB;
const MAX_PAGE_COUNT = 2 ** 30;

/** The memory for blocks that all threads of a run share: a lock-free bump allocator. */
export interface MemoryPool {
  readonly pageCount: number;
  /** One shared element: the index of the first free page. */
  readonly top: Int32Array;
  /** The memory of all pages. Without it each block has a buffer of its own, which only garbage collection frees. */
  readonly buffer?: SharedArrayBuffer;
}

/** `length` bytes of `buffer`, from `offset`. A view would not do: structured clone limits its offset to 32 bits. */
export interface MemoryBlock {
  readonly pool: MemoryPool;
  readonly buffer: SharedArrayBuffer;
  readonly offset: number;
  readonly length: number;
}

/** A range of shared memory, or the path of a spill file. */
export type BlockLocation = MemoryBlock | string;

/** Returns a pool that takes no address space in advance, and never reuses memory. `bytes` may be Infinity. */
export function createMemoryPool(bytes: number): MemoryPool {
  const pageCount = Math.min(Math.floor(bytes / PAGE_BYTES), MAX_PAGE_COUNT);
  return { pageCount, top: new Int32Array(new SharedArrayBuffer(4)) };
}

/**
 * Returns a pool that reuses the memory of released blocks, which needs no garbage collection in the threads that read
 * them. Its buffer takes only address space until a page is first written.
 */
export function reserveMemoryPool(bytes: number): MemoryPool {
  const pool = createMemoryPool(bytes);
  try {
    return { ...pool, buffer: new SharedArrayBuffer(pool.pageCount * PAGE_BYTES) };
  } catch {
    // The system denies that much address space, but a small job needs only a fraction of its budget.
    return pool;
  }
}

/** Releases every memory block of `pool`, including those of a worker that died. No task may be running. */
export function releaseMemoryPool({ buffer, top }: MemoryPool): void {
  if (buffer) Atomics.store(top, 0, 0);
}

/** Allocates blocks for one worker, and holds the state that its runs share during one stage. */
export class BlockStore {
  /** If it is set, runs may be bucketed. See splitters.ts. */
  readonly sharedSplitters: SharedArrayBuffer | undefined;
  private readonly memoryPool: MemoryPool;
  private readonly filePrefix: string;
  private readonly maxDenseIndexEntries: number;
  private fileCount = 0;
  private storedBytes = 0;

  /** `filePrefix` starts the path of each spill file, and must differ from that of every other store. */
  constructor(
    memoryPool: MemoryPool,
    filePrefix: string,
    maxDenseIndexEntries = Infinity,
    sharedSplitters?: SharedArrayBuffer,
  ) {
    this.sharedSplitters = sharedSplitters;
    this.memoryPool = memoryPool;
    this.filePrefix = filePrefix;
    this.maxDenseIndexEntries = maxDenseIndexEntries;
  }

  /** Allocates a block for at most `bytes`: in memory if the pool has capacity, and otherwise on disk. */
  allocate(bytes: number): BlockLocation {
    return this.allocateMemory(bytes) ?? this.allocateFile();
  }

  /** Returns undefined if the pool has fewer than `bytes` free. The content of the block is arbitrary. */
  allocateMemory(bytes: number): MemoryBlock | undefined {
    const pool = this.memoryPool;
    for (;;) {
      const firstPage = Atomics.load(pool.top, 0);
      const endPage = firstPage + Math.ceil(bytes / PAGE_BYTES);
      if (endPage > pool.pageCount) return undefined;
      if (Atomics.compareExchange(pool.top, 0, firstPage, endPage) !== firstPage) continue;
      if (pool.buffer) return { pool, buffer: pool.buffer, offset: firstPage * PAGE_BYTES, length: bytes };
      return { pool, buffer: new SharedArrayBuffer(bytes), offset: 0, length: bytes };
    }
  }

  /** Returns the path of a new spill file, which the first `writeBlock` creates. */
  allocateFile(): string {
    return `${this.filePrefix}-${this.fileCount++}`;
  }

  /**
   * Returns the minimum distance in bytes between the index entries of a new run of `bytes`. The indexes stay in memory,
   * so the distance grows with `storedBytes`, which makes the number of entries logarithmic in the data size.
   */
  getIndexSpacing(bytes: number): number {
    this.storedBytes += bytes;
    return this.storedBytes / this.maxDenseIndexEntries;
  }
}

/** Returns a view of the memory of a block. */
export function getBlockBytes({ buffer, offset, length }: MemoryBlock): Buffer {
  return Buffer.from(buffer, offset, length);
}

/** A spill file must be written sequentially. */
export function writeBlock(location: BlockLocation, bytes: Buffer, position: number): void {
  if (typeof location === "string") writeSpillFile(location, bytes, position);
  else bytes.copy(getBlockBytes(location), position);
}

/** Fills `into` from `position`. Returns the byte count, which is less than `into.length` only at the block's end. */
export function readBlock(location: BlockLocation, into: Buffer, position: number): number {
  if (typeof location === "string") return readSpillFile(location, into, position);
  collectGarbageIfNeeded();
  return getBlockBytes(location).copy(into, 0, position);
}

/**
 * Deletes a spill file. A memory block is reused at once if it is the last in its pool, and otherwise after
 * `releaseMemoryPool`. Call it at most once for a block, and only before that.
 */
export function releaseBlock(location: BlockLocation): void {
  if (typeof location === "string") removeSpillFile(location);
  else if (location.pool.buffer) {
    const firstPage = location.offset / PAGE_BYTES;
    Atomics.compareExchange(location.pool.top, 0, firstPage + Math.ceil(location.length / PAGE_BYTES), firstPage);
  }
}

/** The bytes of a block from `start` to `end`. */
interface BlockRange {
  readonly location: BlockLocation;
  readonly start: number;
  readonly end: number;
}

/** Counts the tasks that have yet to read each chunk of the spill files, and deletes a chunk when its count reaches 0. */
export class SpillReferenceCounter {
  private readonly countsByFile = new Map<string, number[]>();

  retain(ranges: readonly BlockRange[]): void {
    this.addToCounts(ranges, 1);
  }

  /** Call it only for a task that has succeeded, since a retry reads `ranges` again. */
  release(ranges: readonly BlockRange[]): void {
    this.addToCounts(ranges, -1);
  }

  private addToCounts(ranges: readonly BlockRange[], delta: number): void {
    for (const { location, start, end } of ranges) {
      if (typeof location !== "string") continue;
      const counts = this.countsByFile.getOrInsertComputed(location, () => []);
      for (let index = getChunkIndex(start); index <= getChunkIndex(end - 1); index++) {
        counts[index] = (counts[index] ?? 0) + delta;
        if (counts[index] === 0) removeSpillChunk(location, index);
      }
    }
  }
}
