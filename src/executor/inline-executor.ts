// Runs tasks on the calling thread. It sets no V8 flag and patches no global, so it is safe in a host program.
import type { JobSpec } from "../plan/job-spec.ts";
import type { FileSystemRegistry } from "../storage/file-system-registry.ts";
import type { CancellationPoints } from "../tasks/task.ts";
import { AsyncHandleTracker } from "./active-handles.ts";
import type { MemoryBudget, ResultOf, StageConfig, TaskKind, TaskOf } from "./executor.ts";
import { WorkerContext } from "./worker-context.ts";
import { type PoolWorker, type TaskAttempt, WorkerPool } from "./worker-pool.ts";

export interface InlineOptions {
  /** Shared by all workers, so it may have a `MemoryFileSystem`. Default: the local disk. */
  readonly fileSystems?: FileSystemRegistry;
  /** Returns the job of a stage. It is called for each split and each reduce task, and replaces `StageConfig.script`. */
  loadJob(stage: StageConfig): JobSpec | Promise<JobSpec>;
  /** Default: a task that has started runs to its end. */
  readonly cancellation?: CancellationPoints;
  /** True if user code has no `emit` that a timer or a connection could call late, so a task may leave those open. */
  readonly allowsOpenHandles?: boolean;
}

/** With a `workerCount` above 1, tasks interleave where they await. */
export class InlineExecutor extends WorkerPool {
  private readonly options: InlineOptions;
  private createdWorkerCount = 0;
  /** Settles when the latest task that writes a range of a shared file has ended. */
  private sharedFileQueue: Promise<unknown> = Promise.resolve();

  constructor(budget: MemoryBudget, options: InlineOptions) {
    super(budget);
    this.options = options;
  }

  protected override createWorker(): PoolWorker {
    return new InlineWorker(this.createdWorkerCount++, this, this.options);
  }

  /** Starts `runTask`, avoiding the calls of `Atomics.wait` by which tasks on threads wait for each other. */
  scheduleTask<Kind extends TaskKind>(
    { kind, task }: TaskAttempt<Kind>,
    runTask: () => Promise<ResultOf<Kind>>,
  ): Promise<ResultOf<Kind>> {
    // The reduce task compresses its own blocks if no compression worker starts.
    if (kind === "compress") return Promise.resolve(undefined);
    if (kind !== "reduce" || (task as TaskOf<"reduce">).offsetSlot === undefined) return runTask();
    // A range needs the end offset of the previous one. After a failure, later ranges fail with the same error.
    const result = this.sharedFileQueue.then(runTask);
    this.sharedFileQueue = result;
    return result;
  }
}

class InlineWorker implements PoolWorker {
  readonly isAlive = true;
  uncaughtError: Error | undefined;
  private readonly executor: InlineExecutor;
  private readonly context: WorkerContext;
  private readonly allowsOpenHandles: boolean | undefined;
  private stage: StageConfig | undefined;
  private current: { readonly attempt: TaskAttempt; readonly handles?: AsyncHandleTracker } | undefined;
  private running: Promise<unknown> | undefined;

  constructor(workerId: number, executor: InlineExecutor, options: InlineOptions) {
    this.executor = executor;
    this.allowsOpenHandles = options.allowsOpenHandles;
    this.context = new WorkerContext({
      workerId,
      fileSystems: options.fileSystems,
      createJobLoader: (stage) => () => options.loadJob(stage),
      reportProgress: (...counts) => this.current!.attempt.onProgress(...counts),
      // A throw from a timer's callback would end the host program.
      onLateEmit: (error) => {
        this.uncaughtError ??= error;
      },
      waitForActiveHandles: async () => this.current!.handles?.waitForActiveHandles(),
      cancellation: options.cancellation,
    });
  }

  runAttempt<Kind extends TaskKind>(attempt: TaskAttempt<Kind>): Promise<ResultOf<Kind>> {
    const result = this.executor.scheduleTask(attempt, () => this.runTask(attempt));
    this.running = result;
    return result;
  }

  /** A task on this thread cannot be terminated, so this waits for it to end or to reach a cancellation point. */
  async terminate(): Promise<void> {
    await Promise.allSettled([this.running]);
  }

  private async runTask<Kind extends TaskKind>(attempt: TaskAttempt<Kind>): Promise<ResultOf<Kind>> {
    const { stage, kind, task, nextInput } = attempt;
    if (this.stage !== stage) this.context.configure(stage, this.executor.budget);
    this.stage = stage;
    this.current = { attempt };
    if (this.allowsOpenHandles) return this.context.dispatchTask(kind, task, nextInput);
    using handles = new AsyncHandleTracker();
    this.current = { attempt, handles };
    return await handles.trackHandlesOf(() =>
      this.context.dispatchTask(kind, task, () => handles.excludeHandlesOf(nextInput)),
    );
  }
}
