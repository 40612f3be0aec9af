// The part of an executor that is the same for threads and inline workers: task slots, retries and the timeline.
import { createSemaphoreMemory, Semaphores } from "../tasks/semaphore.ts";
import { createJobError } from "../util/errors.ts";
import type {
  Executor,
  InputOf,
  MemoryBudget,
  ResultOf,
  StageConfig,
  TaskDescription,
  TaskKind,
  TaskMetrics,
  TaskOf,
  TaskSlot,
} from "./executor.ts";

const MAX_TASK_ATTEMPTS = 3;

/** A worker exited during a task without reporting an error. The task can be retried. */
export class WorkerLostError extends Error {}

/** One attempt at a task. */
export interface TaskAttempt<Kind extends TaskKind = TaskKind> {
  readonly stage: StageConfig;
  readonly kind: Kind;
  readonly task: TaskOf<Kind>;
  nextInput(): Promise<InputOf<Kind> | undefined>;
  onProgress(byteCount: number, recordCount: number): void;
}

/** The driver's handle on one worker. */
export interface PoolWorker {
  readonly isAlive: boolean;
  /** An error that user code raised between tasks, from a timer or a promise that was not awaited. */
  readonly uncaughtError: Error | undefined;
  runAttempt<Kind extends TaskKind>(attempt: TaskAttempt<Kind>): Promise<ResultOf<Kind>>;
  terminate(): Promise<void>;
}

export abstract class WorkerPool implements Executor {
  budget: MemoryBudget;
  readonly timeline: TaskMetrics[] = [];
  private readonly workers: PoolWorker[] = [];
  private readonly startTime = performance.now();
  /** The current stage, for each worker. */
  private stages: StageConfig[] = [];
  private isClosed = false;

  constructor(budget: MemoryBudget) {
    this.budget = budget;
  }

  protected abstract createWorker(): PoolWorker;

  startWorkers(workerCount: number): void {
    for (let index = 0; index < Math.min(workerCount, this.budget.workerCount); index++) this.getWorker(index);
  }

  async setBudget(budget: MemoryBudget): Promise<void> {
    this.budget = budget;
    await this.terminateWorkers(budget.workerCount);
  }

  configure(stage: StageConfig): void {
    const memory = createSemaphoreMemory(this.budget.workerCount);
    this.stages = Array.from({ length: this.budget.workerCount }, (_, workerIndex) => ({
      ...stage,
      semaphores: { memory, workerIndex },
    }));
  }

  readonly runTask: TaskSlot = async (description) => {
    const result = await this.runWithRetries(0, description);
    this.throwIfUncaughtError();
    return result;
  };

  async runOnWorkers(maxWorkerCount: number, work: (runTask: TaskSlot) => Promise<void>): Promise<void> {
    const length = Math.min(maxWorkerCount, this.budget.workerCount);
    await Promise.all(
      Array.from({ length }, (_, workerIndex) => work((description) => this.runWithRetries(workerIndex, description))),
    );
    this.throwIfUncaughtError();
  }

  async mapOnWorkers<Item, Result>(
    items: readonly Item[],
    run: (runTask: TaskSlot, item: Item) => Promise<Result>,
  ): Promise<Result[]> {
    const results: Result[] = [];
    const queue = items.entries();
    await this.runOnWorkers(items.length, async (runTask) => {
      for (const [index, item] of queue) results[index] = await run(runTask, item);
    });
    return results;
  }

  async terminateWorkers(keepCount = 0): Promise<void> {
    await Promise.all(this.workers.slice(keepCount).map((worker) => worker.terminate()));
    this.workers.splice(keepCount);
  }

  async close(): Promise<void> {
    this.isClosed = true;
    this.getSemaphores(0).close();
    await this.terminateWorkers();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Starts the worker if it is absent or has exited. */
  private getWorker(index: number): PoolWorker {
    this.throwIfClosed();
    if (this.workers[index]?.uncaughtError) throw this.workers[index].uncaughtError;
    if (!this.workers[index]?.isAlive) this.workers[index] = this.createWorker();
    return this.workers[index]!;
  }

  private getSemaphores(workerIndex: number): Semaphores {
    return new Semaphores(this.stages[workerIndex]?.semaphores);
  }

  private throwIfClosed(): void {
    if (this.isClosed) throw createJobError("The job was stopped.");
  }

  private throwIfUncaughtError(): void {
    for (const { uncaughtError } of this.workers) if (uncaughtError) throw uncaughtError;
  }

  /** Retries only after a `WorkerLostError`, because an exception from user code would be thrown again. */
  private async runWithRetries<Kind extends TaskKind>(
    workerIndex: number,
    { kind, task, nextInput, onProgress, describe }: TaskDescription<Kind>,
  ): Promise<ResultOf<Kind>> {
    const inputs: ReturnType<NonNullable<typeof nextInput>>[] = [];
    for (let attemptNumber = 1; ; attemptNumber++) {
      const start = this.getElapsedSeconds();
      let inputIndex = 0;
      let reportedBytes = 0;
      let reportedRecords = 0;
      const attempt: TaskAttempt<Kind> = {
        stage: this.stages[workerIndex]!,
        kind,
        task,
        async nextInput() {
          if (inputIndex === inputs.length) inputs.push(nextInput?.());
          return inputs[inputIndex++];
        },
        onProgress(byteCount, recordCount) {
          reportedBytes += byteCount;
          reportedRecords += recordCount;
          onProgress?.(byteCount, recordCount);
        },
      };
      try {
        const result = await this.getWorker(workerIndex).runAttempt(attempt);
        // The caller would commit the result, into a directory that the job's clean-up has removed.
        this.throwIfClosed();
        const end = this.getElapsedSeconds();
        this.timeline.push({ kind, worker: workerIndex, start, end, label: "", ...describe?.(result) });
        return result;
      } catch (error) {
        if (!(error instanceof WorkerLostError)) throw error;
        if (attemptNumber === MAX_TASK_ATTEMPTS) {
          throw createJobError(
            `A ${kind} task's worker stopped ${MAX_TASK_ATTEMPTS} times (${error.message}).`,
            "Does the job call process.exit? To fail it, throw an error instead.",
          );
        }
        this.getSemaphores(workerIndex).releaseAll();
        onProgress?.(-reportedBytes, -reportedRecords);
      }
    }
  }

  private getElapsedSeconds(): number {
    return Math.round(performance.now() - this.startTime) / 1000;
  }
}
