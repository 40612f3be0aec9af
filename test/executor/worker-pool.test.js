import { expect, test } from "vitest";
import { WorkerLostError, WorkerPool } from "../../src/executor/worker-pool.ts";

/** A pool whose workers call `runAttempt(attempt, worker)`. A worker that throws is not alive. */
function createPool(workerCount, runAttempt) {
  return new (class extends WorkerPool {
    createdCount = 0;

    createWorker() {
      this.createdCount++;
      const worker = {
        isAlive: true,
        runAttempt: (attempt) =>
          runAttempt(attempt, worker).catch((error) => {
            worker.isAlive = false;
            throw error;
          }),
        async terminate() {},
      };
      return worker;
    }
  })({ workerCount });
}

test("a retry gets the same inputs again, and the progress of the lost attempt is withdrawn", async () => {
  const pool = createPool(1, async ({ nextInput, onProgress }) => {
    const inputs = [];
    for (let input = await nextInput(); input !== undefined; input = await nextInput()) {
      inputs.push(input);
      onProgress(input);
      if (pool.createdCount === 1 && inputs.length === 2) throw new WorkerLostError("exit code 1");
    }
    return inputs;
  });
  const pending = [1, 2, 4];
  const progress = [];
  const description = { kind: "map", nextInput: () => pending.shift(), onProgress: (bytes) => progress.push(bytes) };
  expect(await pool.runTask(description)).toEqual([1, 2, 4]);
  expect(progress).toEqual([1, 2, -3, 1, 2, 4]);
  expect(pool.timeline).toMatchObject([{ kind: "map", worker: 0 }]);
});

test.each([
  ["a lost worker is retried twice", new WorkerLostError("exit code 1"), "stopped 3 times (exit code 1)", 3],
  ["an exception is not retried", new Error("bad record"), "bad record", 1],
])("%s", async (_name, error, message, attemptCount) => {
  const pool = createPool(1, () => Promise.reject(error));
  await expect(pool.runTask({ kind: "map" })).rejects.toThrow(message);
  expect(pool.createdCount).toBe(attemptCount);
});

test("mapOnWorkers returns results in the order of the items, and starts no more workers than items", async () => {
  const secondTask = Promise.withResolvers();
  const pool = createPool(8, async ({ task }) => {
    if (task === "first") await secondTask.promise;
    else setImmediate(secondTask.resolve);
    return task;
  });
  const results = await pool.mapOnWorkers(["first", "second"], (runTask, task) => runTask({ kind: "merge", task }));
  expect([results, pool.timeline.map(({ worker }) => worker), pool.createdCount]).toEqual([
    ["first", "second"],
    [1, 0],
    2,
  ]);
});

test("an error that a worker raises outside a task fails the phase", async () => {
  const error = new Error("late");
  const pool = createPool(1, async (_attempt, worker) => void Object.assign(worker, { uncaughtError: error }));
  await expect(pool.runOnWorkers(1, (runTask) => runTask({ kind: "map" }))).rejects.toBe(error);
});

test("a closed pool starts no worker", async () => {
  const pool = createPool(1, async () => {});
  await pool.close();
  await expect(pool.runTask({ kind: "map" })).rejects.toThrow("The job was stopped.");
  expect(pool.createdCount).toBe(0);
});

test("a task that ends after close has no result", async () => {
  const pool = createPool(1, () => pool.close());
  await expect(pool.runTask({ kind: "reduce" })).rejects.toThrow("The job was stopped.");
});
