// Keeps work on the caller's thread responsive: to the caller's timers, to its abort signal, and to Ctrl-C.
import { addAbortListener } from "node:events";
import { scheduler } from "node:timers/promises";

const TIME_SLICE_MS = 20;

/** Resolves after the event loop has polled for I/O and signals, which always happens between two immediates. */
export async function yieldToEventLoop(): Promise<void> {
  await scheduler.yield();
  await scheduler.yield();
}

/** The cancellation points of one sequence of work. Each throws the reason of `signal` once it is aborted. */
export class CancellationScope implements Disposable {
  private readonly signal: AbortSignal | undefined;
  private readonly listener: Disposable | undefined;
  private rejectPending: ((reason: unknown) => void) | undefined;
  private sliceEndTime = performance.now() + TIME_SLICE_MS;

  constructor(signal: AbortSignal | undefined) {
    this.signal = signal;
    this.listener = signal && addAbortListener(signal, () => this.rejectPending?.(signal.reason));
  }

  /** True if the caller should await `yieldToEventLoop`. It is cheap enough to call for each row. */
  shouldYield(): boolean {
    return this.signal?.aborted || performance.now() > this.sliceEndTime;
  }

  async yieldToEventLoop(): Promise<void> {
    await yieldToEventLoop();
    this.signal?.throwIfAborted();
    this.sliceEndTime = performance.now() + TIME_SLICE_MS;
  }

  /** Awaits one promise at a time. `Promise.race` would retain each result for as long as the signal lives. */
  awaitCallback<Result>(pending: PromiseLike<Result>): Promise<Result> {
    return new Promise((resolve, reject) => {
      this.rejectPending = reject;
      if (this.signal?.aborted) reject(this.signal.reason);
      pending.then(
        (result) => resolve(this.shouldYield() ? this.yieldToEventLoop().then(() => result) : result),
        reject,
      );
    });
  }

  [Symbol.dispose](): void {
    this.listener?.[Symbol.dispose]();
  }
}
