// Runs the real driver and scheduler on this thread, with a budget of a few kilobytes, so that a thousand records take
// every code path that terabytes would.
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { RUNTIME_NAME } from "../../src/bundler/module-runtime.ts";
import { runBundle } from "../../src/driver/run-job.ts";
import { InlineExecutor } from "../../src/executor/inline-executor.ts";
import { WorkerLostError } from "../../src/executor/worker-pool.ts";
import { listJobs } from "../../src/plan/job-spec.ts";

/** `scale` multiplies the sizes of the arena and of a block. */
export function generateBudget(random, scale = 1) {
  return {
    workerCount: random.pick([1, 2, 2, 3, 4, 8]),
    arenaBytes: 1024 * scale * random.scaled(4, 128),
    gcThresholdBytes: Infinity,
    mainGcThresholdBytes: Infinity,
    maxDenseIndexEntries: random.pick([Infinity, Infinity, 100, 4]),
    blockStoreBytes: random.pick([0, 16_000, 1e8, 1e8]),
    blockSize: scale * random.pick([32, 64, 64, 256, 256, 1024, 4096]),
  };
}

/** Interleaves its tasks at random, and loses up to `simulation.lostWorkerCount` workers after their tasks have run. */
class SimulatedExecutor extends InlineExecutor {
  constructor(createJob, simulation) {
    super(simulation.budget, { loadJob: ({ config }) => listJobs(createJob().spec)[config.jobId] });
    this.simulation = simulation;
  }

  createWorker() {
    const { simulation } = this;
    const { random } = simulation;
    const worker = super.createWorker();
    const runAttempt = worker.runAttempt.bind(worker);
    worker.runAttempt = async (attempt) => {
      const nextInput = async () => {
        for (let delay = random.pick([0, 0, 1, 5]); delay > 0; delay--) await setImmediate();
        return attempt.nextInput();
      };
      const result = await runAttempt({ ...attempt, nextInput });
      if (simulation.lostWorkerCount > 0 && random.chance(0.2)) {
        simulation.lostWorkerCount--;
        simulation.onWorkerLost?.();
        worker.isAlive = false;
        throw new WorkerLostError("simulated");
      }
      simulation.onResult?.(attempt.task, result);
      return result;
    };
    return worker;
  }
}

/**
 * `runJob` for the job that `createJob` returns, which is called for each new instance.
 * `simulation` is `{ random, budget, lostWorkerCount, onWorkerLost?, onResult? }`.
 */
export function runInline(createJob, options, simulation) {
  const { budget } = simulation;
  // The driver evaluates a script, which can reach this module's values only through a global.
  globalThis.createModelJob = createJob;
  const bundle = {
    path: join(options.tmp, "job.js"),
    code: `${RUNTIME_NAME}.jobExports = { default: createModelJob() };`,
  };
  return runBundle(
    async () => bundle,
    { ...options, workers: budget.workerCount },
    { planBudget: () => budget, createExecutor: () => new SimulatedExecutor(createJob, simulation) },
  );
}
