// Removes the temporary files of actions and caches when the calling process exits, or is interrupted by Ctrl-C. The
// listeners exist only while there is something to remove. SIGTERM keeps its default action, so that it still ends a
// process whose thread is blocked; a later run removes the directories of a process that died.
import { isMainThread } from "node:worker_threads";
import { runInterruptibly } from "../driver/load-job.ts";
import { getDefaultTempDirectory } from "../driver/machine-defaults.ts";
import { type Path, toPathString } from "../driver/options.ts";
import { assertTmpOutsideOutput, ScratchDirectory } from "../storage/local/scratch-directory.ts";
import { resolveLocalPath } from "../storage/paths.ts";
import { yieldToEventLoop } from "./cancellation-points.ts";

const EXIT_INTERRUPTED = 130;

interface ActiveRun {
  readonly controller: AbortController;
  /** Settles once the run has removed its files. */
  readonly result: Promise<unknown>;
}

// Signals belong to the process, so these are shared by all its actions.
const directories = new Set<TemporaryDirectory>();
const runs = new Set<ActiveRun>();
let isInterrupted = false;

export interface TemporaryDirectory extends Disposable {
  readonly path: string;
}

/** Creates a private directory under `tmp`, which must not be inside `output`. */
export function createTemporaryDirectory({ tmp, output }: { tmp?: Path; output?: Path }): TemporaryDirectory {
  const parent = resolveLocalPath(toPathString(tmp ?? getDefaultTempDirectory()), "--tmp");
  if (output) assertTmpOutsideOutput(parent, toPathString(output));
  const scratch = new ScratchDirectory(parent);
  const directory = {
    path: scratch.path,
    [Symbol.dispose]() {
      if (directories.delete(directory)) scratch[Symbol.dispose]();
      updateListeners();
    },
  };
  directories.add(directory);
  updateListeners();
  return directory;
}

/**
 * Calls `run` with a signal that `callerSignal` or Ctrl-C aborts. After Ctrl-C the result never settles: the process
 * ends as it would have without a listener, and so runs none of the caller's `catch` blocks.
 */
export async function runUntilInterrupted<Result>(
  callerSignal: AbortSignal | undefined,
  run: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  if (isInterrupted) return new Promise(() => {});
  const controller = new AbortController();
  const signal = callerSignal ? AbortSignal.any([callerSignal, controller.signal]) : controller.signal;
  const activeRun = { controller, result: run(signal) };
  runs.add(activeRun);
  updateListeners();
  try {
    return await activeRun.result;
  } finally {
    // Removing the last listener would discard a signal that has not been delivered yet.
    await yieldToEventLoop();
    if (isInterrupted) await new Promise(() => {});
    runs.delete(activeRun);
    updateListeners();
  }
}

/** Calls `loop`, which may never return, without the listener of this module keeping Ctrl-C from ending the process. */
export function runBlockingCode<Result>(loop: () => Result): Result {
  const [listener, otherListener] = process.listeners("SIGINT");
  return listener === handleInterrupt && !otherListener ? runInterruptibly(loop) : loop();
}

function updateListeners(): void {
  const setListener = (event: "exit" | "SIGINT", listener: () => void, isNeeded: boolean) => {
    const emitter: NodeJS.EventEmitter = process;
    if (!isNeeded) emitter.off(event, listener);
    else if (emitter.listenerCount(event, listener) === 0) emitter.prependListener(event, listener);
  };
  setListener("exit", removeDirectories, directories.size > 0);
  setListener("SIGINT", handleInterrupt, isMainThread && !isInterrupted && directories.size + runs.size > 0);
}

function removeDirectories(): void {
  for (const directory of directories) directory[Symbol.dispose]();
}

async function handleInterrupt(): Promise<void> {
  // A program with a listener of its own decides what Ctrl-C does. Some end the process only if theirs is the only one.
  process.off("SIGINT", handleInterrupt);
  if (process.listenerCount("SIGINT") > 0) return queueMicrotask(updateListeners);
  isInterrupted = true;
  for (const { controller } of runs) controller.abort();
  await Promise.allSettled(runs.values().map(({ result }) => result));
  removeDirectories();
  process.kill(process.pid, "SIGINT");
  // The first process of a container ignores a signal that has no handler.
  process.exit(EXIT_INTERRUPTED);
}
