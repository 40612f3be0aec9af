import type { Readable } from "node:stream";

/**
 * Calls `callback` for each of `items`, with at most `concurrency` calls in progress. After a failure it starts no more
 * calls, waits for those in progress, and rejects with the first error, so no call outlives the caller's cleanup.
 */
export async function forEachConcurrently<Item>(
  items: Iterable<Item>,
  concurrency: number,
  callback: (item: Item) => Promise<void>,
): Promise<void> {
  const sharedIterator = Iterator.from(items);
  const errors: unknown[] = [];
  async function processItems(): Promise<void> {
    try {
      for (const item of sharedIterator) {
        if (errors.length > 0) return;
        await callback(item);
      }
    } catch (error) {
      errors.push(error);
    }
  }
  await Promise.all(Array.from({ length: concurrency }, processItems));
  if (errors.length > 0) throw errors[0];
}

/** Runs `coroutine`, in which `yield` awaits a promise. Returns a promise only if it yields. */
export function runCoroutine(coroutine: Generator<unknown, void, unknown>): Promise<void> | undefined {
  const step = coroutine.next();
  return step.done ? undefined : resumeCoroutine(coroutine, step);
}

async function resumeCoroutine(
  coroutine: Generator<unknown, void, unknown>,
  firstStep: IteratorResult<unknown>,
): Promise<void> {
  for (let step = firstStep; !step.done;)
    step = await Promise.resolve(step.value).then(
      (value) => coroutine.next(value),
      (error) => coroutine.throw(error),
    );
}

/** `wait` resolves at the next `notifyAll`. A waiter must check its condition again in a loop. */
export class ConditionVariable {
  private pending = Promise.withResolvers<void>();

  wait(): Promise<void> {
    return this.pending.promise;
  }

  notifyAll(): void {
    this.pending.resolve();
    this.pending = Promise.withResolvers();
  }
}

/** Reads a stream into buffers that the caller provides. */
export class StreamCursor {
  private readonly chunks: AsyncIterator<Uint8Array>;
  private unread: Uint8Array = new Uint8Array(0);

  constructor(stream: Readable) {
    this.chunks = stream[Symbol.asyncIterator]();
  }

  /** Copies the next bytes to the start of `target`. Returns their count, which is 0 only at the end of the stream. */
  async readSome(target: Uint8Array): Promise<number> {
    if (this.unread.length === 0) {
      const next = await this.chunks.next();
      if (next.done) return 0;
      this.unread = next.value;
    }
    const count = Math.min(target.length, this.unread.length);
    target.set(this.unread.subarray(0, count));
    this.unread = this.unread.subarray(count);
    return count;
  }
}

/** Blocks the thread while `array[index]` is `value`. A CPU profile recognizes the waiting time by this function's name. */
export function waitWhileEqual<Value extends number | bigint>(
  array: (Int32Array | BigInt64Array) & ArrayLike<Value>,
  index: number,
  value: Value,
): void {
  Atomics.wait(array as Int32Array, index, value as number);
}
