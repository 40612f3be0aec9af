import { setImmediate } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { forEachConcurrently } from "../../src/util/async.ts";

describe("forEachConcurrently", () => {
  test("calls back once for each item of a generator, which it reads lazily, within the concurrency limit", async () => {
    const processedItems = [];
    let yieldedCount = 0;
    let maxPendingCount = 0;
    function* generateItems() {
      while (yieldedCount < 20) yield yieldedCount++;
    }
    await forEachConcurrently(generateItems(), 3, async (item) => {
      await setImmediate();
      maxPendingCount = Math.max(maxPendingCount, yieldedCount - processedItems.length);
      processedItems.push(item);
    });
    expect(processedItems).toEqual([...Array(20).keys()]);
    expect(maxPendingCount).toBe(3);
  });

  test("after a failure starts no more calls, waits for those in progress, and rejects with the first error", async () => {
    const startedItems = [];
    const finishedItems = [];
    const result = forEachConcurrently([0, 1, 2, 3, 4], 3, async (item) => {
      startedItems.push(item);
      if (item === 1) throw new Error("first");
      await setImmediate();
      finishedItems.push(item);
      if (item === 0) throw new Error("second");
    });
    await expect(result).rejects.toThrow("first");
    expect(startedItems).toEqual([0, 1, 2]);
    expect(finishedItems).toEqual([0, 2]);
  });

  test("rejects with an error of the iterator", async () => {
    function* generateItems() {
      yield 0;
      throw new Error("cannot list");
    }
    await expect(forEachConcurrently(generateItems(), 2, () => setImmediate())).rejects.toThrow("cannot list");
  });
});
