// Async operators on worker threads, against a local HTTP server that records their calls.
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { agg, byRange, csv, Dataset, t } from "mapshard";
import { expect, onTestFinished, test } from "vitest";
import { createTempDirectory, generateLines } from "../support/jobs.js";

const Item = t.record({ id: t.int, note: t.text });
const WORKERS = { workers: 2, splitSize: 700 };
const range = (length) => Array.from({ length }, (_, index) => index);

/** The quoted line breaks look like records, so a split that speculates starts wrongly. */
function readItems(rowCount, name = "items.csv", encode = (text) => text) {
  const text = `id,note\n${generateLines(rowCount, (id) => `${id},"a\n${id},b\n${id},c"`)}`;
  return Dataset.read(join(createTempDirectory({ [name]: encode(text) }), name), csv(Item, { quote: '"' }));
}

/** Responds only once `concurrency` requests have been pending together, so a run that never reaches it times out. */
async function startServer(concurrency) {
  const calls = { ids: [], maxPendingCount: 0 };
  const { promise: isSaturated, resolve } = Promise.withResolvers();
  let pendingCount = 0;
  const server = createServer(async (request, response) => {
    calls.ids.push(Number(request.url.slice(1)));
    calls.maxPendingCount = Math.max(calls.maxPendingCount, ++pendingCount);
    if (pendingCount === concurrency) resolve();
    await isSaturated;
    setTimeout(() => {
      pendingCount--;
      response.end(request.url.slice(1));
    }, 3);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return { calls, url: `http://127.0.0.1:${server.address().port}` };
}

test("the limit holds over all workers and a union, and each row is sent once, even before a key sample", async () => {
  const { calls, url } = await startServer(5);
  const dataset = readItems(150)
    .union(readItems(50))
    .mapAsync(
      async ({ id }) => {
        // Neither this timer nor the keep-alive sockets are closed.
        const timeout = new Promise((_, reject) => setTimeout(reject, 100_000));
        return { id: await (await Promise.race([fetch(`${url}/${id}`), timeout])).json() };
      },
      { concurrency: 5 },
    )
    .partitionBy("id", byRange(), 3);
  await dataset.explain({ ...WORKERS, onLog() {} });
  expect(calls.ids).toEqual([]);
  const expectedIds = [...range(150), ...range(50)].sort((a, b) => a - b);
  expect(await dataset.toArray(WORKERS)).toEqual(expectedIds.map((id) => ({ id })));
  expect(calls.ids.sort((a, b) => a - b)).toEqual(expectedIds);
  expect(calls.maxPendingCount).toBe(5);
});

test("one split after a shuffle reaches the limit", async () => {
  const { calls, url } = await startServer(30);
  const dataset = readItems(60)
    .sortBy("-id")
    .mapAsync(async ({ id }) => (await fetch(`${url}/${id}`)).json(), { concurrency: 30 });
  expect(await dataset.toArray({ workers: 2 })).toEqual(range(60).reverse());
  expect(calls.maxPendingCount).toBe(30);
});

test("the permits of a lost worker are released", async () => {
  const markerPath = join(createTempDirectory(), "exited");
  const dataset = readItems(100).mapAsync(
    async ({ id }) => {
      const { existsSync, writeFileSync } = process.getBuiltinModule("node:fs");
      if (id === 3 && !existsSync(markerPath)) {
        writeFileSync(markerPath, "");
        process.exit(1);
      }
      return id;
    },
    { concurrency: 1 },
  );
  expect(await dataset.toArray(WORKERS)).toEqual(range(100));
});

test("a rejection on one worker fails the run while an earlier split is pending, and names the user's line", async () => {
  const dataset = readItems(100).mapAsync(
    async ({ id }) => {
      if (id === 0) await new Promise((resolve) => setTimeout(resolve, 1_000_000));
      if (id === 99) throw new RangeError("no such item");
    },
    { concurrency: 4 },
  );
  const { details } = await dataset.toArray(WORKERS).catch((error) => error);
  expect(details).toMatchObject({ reason: "RangeError: no such item", line: 2 + 3 * 99 });
  expect(details.trace).toMatch(/async-workers\.test\.js:\d+/);
});

test("a promise that never settles is an error, also while another worker waits for its permit", async () => {
  const dataset = readItems(100).mapAsync(() => new Promise(() => {}), { concurrency: 1 });
  await expect(dataset.toArray(WORKERS)).rejects.toThrow("never settles");
});

test("batches are the same for any workers and action", async () => {
  const sizes = readItems(2000, "items.csv.gz", gzipSync).mapBatches((rows) => [{ size: rows.length }], { size: 300 });
  const counts = sizes.groupBy("size").aggregate({ count: agg.count() }).sortBy("size");
  expect(await counts.toArray(WORKERS)).toEqual([
    { size: 200, count: 1 },
    { size: 300, count: 6 },
  ]);
});
