export const CACHE_LINE_BYTES = 64;
/** A large allocation usually starts 16 bytes into a page. This offset aligns it, and so hash table entries, to a cache line. */
const ALIGNMENT_OFFSET = 48;

/**
 * A thread's bump allocator, from which each task allocates its buffers.
 * It avoids page faults on new memory, which cost more than parsing, and freed buffers that wait for garbage collection.
 */
export class Arena {
  readonly size: number;
  private readonly memory: ArrayBuffer;
  private usedBytes = 0;
  /** Results of `getOrCreate`, in address order. An entry is evicted when its memory is allocated again. */
  private cached: { owner: object; start: number; end: number; value: unknown }[] = [];

  constructor(size: number) {
    this.size = size;
    this.memory = new ArrayBuffer(ALIGNMENT_OFFSET + size);
  }

  get freeBytes(): number {
    return this.size - this.usedBytes;
  }

  /** Returns cache-line-aligned memory that is not zeroed. If `bytes` exceeds `freeBytes`, it is allocated outside the arena. */
  allocate(bytes: number): Buffer {
    const length = Math.ceil(bytes / CACHE_LINE_BYTES) * CACHE_LINE_BYTES;
    if (length > this.freeBytes) return Buffer.from(new ArrayBuffer(length));
    this.cached = this.cached.filter(({ end }) => end <= this.usedBytes);
    this.usedBytes += length;
    return Buffer.from(this.memory, ALIGNMENT_OFFSET + this.usedBytes - length, length);
  }

  /** Calls `create`, which allocates, unless its result for `owner` in an earlier task is still cached at this offset. */
  getOrCreate<Value>(owner: object, create: () => Value): Value {
    const start = this.usedBytes;
    const hit = this.cached.find((entry) => entry.owner === owner && entry.start === start);
    if (hit) {
      this.usedBytes = hit.end;
      return hit.value as Value;
    }
    const value = create();
    this.cached.push({ owner, start, end: this.usedBytes, value });
    return value;
  }

  /** Returns a function that frees everything allocated after this call. */
  createCheckpoint(): () => void {
    const { usedBytes } = this;
    return () => {
      this.usedBytes = usedBytes;
    };
  }
}
