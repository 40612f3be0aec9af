// Counting semaphores that all workers of a stage share. A permit can be acquired only if no waiting worker holds fewer,
// so that callbacks which use the CPU run on all cores. The pool frees the permits of a worker that is lost.
//
// The shared array is: VERSION | IS_CLOSED | for each semaphore: total | held by each worker | is each worker waiting
import { ConditionVariable } from "../util/async.ts";
import { createJobError } from "../util/errors.ts";

/** Incremented whenever a waiting worker may be able to continue. */
const VERSION = 0;
const IS_CLOSED = 1;
const HEADER_LENGTH = 2;
/** Ids that are equal modulo this share their permits, which can only lower the concurrency. */
const SEMAPHORE_COUNT = 256;
const MAX_TIMER_MS = 2 ** 31 - 1;

type SemaphoreMemory = Int32Array<SharedArrayBuffer>;

/** Plain data, which can be sent to a thread. */
export interface SemaphoreHandle {
  readonly memory: SemaphoreMemory;
  readonly workerIndex: number;
}

export function createSemaphoreMemory(workerCount: number): SemaphoreMemory {
  return new Int32Array(new SharedArrayBuffer(4 * (HEADER_LENGTH + SEMAPHORE_COUNT * (1 + 2 * workerCount))));
}

/** One worker's view of the semaphores of a stage. */
export class Semaphores {
  private readonly memory: SemaphoreMemory;
  private readonly workerIndex: number;
  private readonly workerCount: number;
  private readonly changes = new ConditionVariable();
  /** The value of `VERSION` before the last `tryAcquire`, so that `waitForChange` cannot miss a release. */
  private seenVersion = 0;
  private isWatching = false;
  /** This worker's permits, of all semaphores. */
  private heldCount = 0;

  /** Default: semaphores that no other worker shares. */
  constructor({ memory, workerIndex }: SemaphoreHandle = { memory: createSemaphoreMemory(1), workerIndex: 0 }) {
    this.memory = memory;
    this.workerIndex = workerIndex;
    this.workerCount = ((memory.length - HEADER_LENGTH) / SEMAPHORE_COUNT - 1) / 2;
  }

  /** If this returns false, the worker counts as waiting, and must try again after each `waitForChange`. */
  tryAcquire(id: number, permitCount: number): boolean {
    const { memory } = this;
    const totalIndex = this.getTotalIndex(id);
    const heldIndex = totalIndex + 1 + this.workerIndex;
    this.seenVersion = Atomics.load(memory, VERSION);
    if (Atomics.load(memory, IS_CLOSED) === 1) throw createJobError("The job was stopped.");
    for (let total = Atomics.load(memory, totalIndex); total < permitCount && !this.mustYield(totalIndex);) {
      const actualTotal = Atomics.compareExchange(memory, totalIndex, total, total + 1);
      if (actualTotal === total) {
        this.heldCount++;
        Atomics.add(memory, heldIndex, 1);
        if (Atomics.exchange(memory, heldIndex + this.workerCount, 0) === 1) this.notifyWorkers();
        return true;
      }
      total = actualTotal;
    }
    Atomics.store(memory, heldIndex + this.workerCount, 1);
    return false;
  }

  release(id: number): void {
    const totalIndex = this.getTotalIndex(id);
    this.heldCount--;
    Atomics.sub(this.memory, totalIndex + 1 + this.workerIndex, 1);
    Atomics.sub(this.memory, totalIndex, 1);
    this.notifyWorkers();
  }

  /** Resolves after any worker has released a permit. It may also resolve for no reason. */
  waitForChange(): Promise<void> {
    const change = this.changes.wait();
    if (!this.isWatching) {
      this.isWatching = true;
      void Promise.resolve(Atomics.waitAsync(this.memory, VERSION, this.seenVersion).value).then(() => {
        this.isWatching = false;
        this.seenVersion = Atomics.load(this.memory, VERSION);
        this.changes.notifyAll();
      });
    }
    if (this.heldCount > 0) return change;
    // `waitAsync` does not keep a thread alive. A worker with calls of its own needs no timer, and so can still detect a
    // promise that never settles.
    const keepAliveTimer = setTimeout(() => {}, MAX_TIMER_MS);
    return change.then(() => clearTimeout(keepAliveTimer));
  }

  /** For the pool, once this worker has exited. */
  releaseAll(): void {
    const { memory } = this;
    for (let id = 0; id < SEMAPHORE_COUNT; id++) {
      const totalIndex = this.getTotalIndex(id);
      const heldIndex = totalIndex + 1 + this.workerIndex;
      Atomics.sub(memory, totalIndex, Atomics.exchange(memory, heldIndex, 0));
      Atomics.store(memory, heldIndex + this.workerCount, 0);
    }
    this.notifyWorkers();
  }

  /** Makes every later `tryAcquire` of every worker throw. */
  close(): void {
    Atomics.store(this.memory, IS_CLOSED, 1);
    this.notifyWorkers();
  }

  private getTotalIndex(id: number): number {
    return HEADER_LENGTH + (id % SEMAPHORE_COUNT) * (1 + 2 * this.workerCount);
  }

  /** True if a waiting worker holds fewer permits than this one. */
  private mustYield(totalIndex: number): boolean {
    const { memory, workerCount } = this;
    const heldCount = Atomics.load(memory, totalIndex + 1 + this.workerIndex);
    for (let heldIndex = totalIndex + 1; heldIndex <= totalIndex + workerCount; heldIndex++)
      if (Atomics.load(memory, heldIndex + workerCount) === 1 && Atomics.load(memory, heldIndex) < heldCount)
        return true;
    return false;
  }

  private notifyWorkers(): void {
    Atomics.add(this.memory, VERSION, 1);
    Atomics.notify(this.memory, VERSION);
    this.changes.notifyAll();
  }
}
