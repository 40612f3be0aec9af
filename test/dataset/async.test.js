import { readFileSync } from "node:fs";
import { appendFile, readFile } from "node:fs/promises";
import { join } from "node:path";
import { scheduler } from "node:timers/promises";
import { agg, byRange, createPerWorker, csv, Dataset, parquet, t } from "mapshard";
import { describe, expect, test } from "vitest";
import { createTempDirectory, generateLines } from "../support/jobs.js";

const Item = t.record({ id: t.int, name: t.text });
const range = (length) => Array.from({ length }, (_, index) => index);

function readItems(rowCount) {
  const directory = createTempDirectory({ "items.csv": `id,name\n${generateLines(rowCount, (id) => `${id},n${id}`)}` });
  return Dataset.read(join(directory, "items.csv"), csv(Item));
}

describe("mapAsync", () => {
  test("keeps the order of calls that finish in any order", async () => {
    const dataset = readItems(200).mapAsync(async ({ id }) => {
      await scheduler.wait((id * 7) % 5);
      return id;
    });
    expect(await dataset.toArray()).toEqual(range(200));
  });

  // The first call ends when no other has started for 20 turns of the event loop.
  test.each([
    ["small", 0, 4 * 64],
    ["large", 2 ** 20, 16 + 4],
  ])(
    "later calls pass a slow one until their %s results fill the buffer",
    async (_name, resultLength, maxCallCount) => {
      const getCalls = createPerWorker(() => ({ count: 0 }));
      const dataset = readItems(300).mapAsync(
        async ({ id }) => {
          const calls = getCalls();
          calls.count++;
          for (let idleCount = 0, count = 0; id === 0 && idleCount < 20; count = calls.count, await scheduler.yield())
            idleCount = count === calls.count ? idleCount + 1 : 0;
          return { callCount: calls.count, text: "x".repeat(resultLength) };
        },
        { concurrency: 4 },
      );
      const [callCount] = await dataset.map((row) => row.callCount).toArray();
      expect(callCount).toBeGreaterThan(maxCallCount - 4);
      expect(callCount).toBeLessThanOrEqual(maxCallCount);
    },
  );

  test("a generator of rows is suspended while the calls are pending", async () => {
    const getCounts = createPerWorker(() => ({ yielded: 0 }));
    const dataset = readItems(1)
      .flatMap(function* () {
        while (getCounts().yielded < 1000) yield getCounts().yielded++;
      })
      .mapAsync(async (index) => getCounts().yielded - index, { concurrency: 2 });
    expect(await dataset.toArray()).toEqual(Array(1000).fill(1));
  });

  test("a rejection names the record of its own row, without waiting for earlier calls", async () => {
    const dataset = readItems(100).mapAsync(async ({ id }) => {
      await (id === 0 ? new Promise(() => {}) : scheduler.wait(1));
      if (id >= 5) throw new Error(`no ${id}`);
    });
    await expect(dataset.toArray()).rejects.toMatchObject({
      details: { reason: "Error: no 5", line: 7, record: "5,n5" },
    });
  });

  test("an I/O error, whose stack has no frame of the callback, names the line of mapAsync", async () => {
    const directory = createTempDirectory();
    const dataset = readItems(1).mapAsync(({ name }) => readFile(join(directory, name)));
    const line =
      readFileSync(import.meta.filename, "utf8")
        .split("\n")
        .findIndex((text) => text.includes("readFile(join(")) + 1;
    await expect(dataset.toArray()).rejects.toThrow(
      new RegExp(`ENOENT.*at mapAsync \\(\\S*async.test.js:${line}:`, "s"),
    );
  });

  test.each([3, 99])("an error in a later operator names the record of row %i", async (failingId) => {
    const dataset = readItems(100)
      .mapAsync(async ({ id }) => id)
      .mapAsync(async (id) => id)
      .map((id) => (id === failingId ? id.a.b : id));
    await expect(dataset.toArray()).rejects.toMatchObject({ details: { line: failingId + 2 } });
  });
});

test.each([
  ["a self-join", (rows) => rows.join(rows.select("id"), "id").count()],
  [
    "the missing side of a hash join",
    (rows) => readItems(30).select("id").join(rows, "id", { type: "left" }).toArray(),
  ],
  ["a full join", (rows) => rows.join(readItems(30).select("id"), "id", { type: "full" }).toArray()],
  ["a range partitioner", (rows) => rows.partitionBy("id", byRange(), 3).count()],
  [
    "exact aggregates",
    (rows) => rows.aggregate({ median: agg.median("id"), names: agg.countDistinct("name") }).toArray(),
  ],
  ["a CSV file with inferred columns", (rows) => rows.writeFile(join(createTempDirectory(), "rows.csv"))],
  [
    "Parquet files with inferred types",
    (rows) => rows.write(join(createTempDirectory(), "out"), parquet(), { partitionBy: "name" }),
  ],
])("each row is sent once before %s", async (_name, runAction) => {
  const logPath = join(createTempDirectory(), "calls");
  // The planner cannot tell the columns of its result.
  const callback = (row) => appendFile(logPath, `${row.id}\n`).then(() => row);
  await runAction(readItems(20).mapAsync(callback, { concurrency: 1 }));
  expect(readFileSync(logPath, "utf8")).toBe(generateLines(20, String));
});

describe("mapBatches", () => {
  test("passes consecutive rows, and the last batch may be smaller", async () => {
    const dataset = readItems(7).mapBatches(async (rows) => [rows.map(({ id }) => id)], { size: 3 });
    expect(await dataset.toArray()).toEqual([[0, 1, 2], [3, 4, 5], [6]]);
  });

  test("a rejection names the first record of the batch", async () => {
    const dataset = readItems(7).mapBatches((rows) => (rows[0].id === 3 ? Promise.reject(new Error("no")) : []), {
      size: 3,
    });
    await expect(dataset.toArray()).rejects.toThrow(/line 5: Error: no.*batch of 3 rows/s);
  });

  test("a result that is not iterable is an error", async () => {
    await expect(
      readItems(1)
        .mapBatches(async () => {})
        .toArray(),
    ).rejects.toThrow(/mapBatches must return an array/);
  });
});
