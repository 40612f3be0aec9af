import { execFileSync } from "node:child_process";
import { createWriteStream } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { csv, Dataset, t } from "mapshard";
import { afterEach, describe, expect, test, vi } from "vitest";
import { ProgressDisplay } from "../../src/report/progress.ts";
import { createRateEstimator } from "../../src/scheduler/progress.ts";
import { createTempDirectory, generateLines, runDefinition } from "../support/jobs.js";

const ROW_COUNT = 400;
const CSV = `id\n${generateLines(ROW_COUNT, (index) => 1000 + index)}`;
const FORMAT = csv(t.record({ id: t.int }));

/** Expects an event inside `phase` whose fraction agrees with its count of records, and the totals at its end. */
function expectAdvance(events, phase) {
  const phaseEvents = events.filter((event) => event.phase === phase);
  const inner = phaseEvents.findLast(({ records }) => records > 0 && records < ROW_COUNT);
  expect(inner.fraction).toBeCloseTo(inner.records / ROW_COUNT, 1);
  expect(inner.remainingSeconds).toBeGreaterThan(0);
  expect(phaseEvents.at(-1)).toMatchObject({ fraction: 1, records: ROW_COUNT, remainingSeconds: 0 });
}

describe("progress advances within one chunk of input", () => {
  test("in an asynchronous map and reduce", async () => {
    const events = [];
    const job = `key: t.text, value: t.int, reducers: 1,
      async map(line, emit) { await new Promise((resolve) => setTimeout(resolve, 1)); emit(line, 1); },
      async reduce(key, values, emit) { await new Promise((resolve) => setTimeout(resolve, 1)); emit(key, 1); }`;
    await runDefinition(job, CSV.slice(3), { workers: 1, onProgress: (event) => events.push(event) });
    expectAdvance(events, "map");
    expectAdvance(events, "reduce");
  });

  const delay = (row) => new Promise((resolve) => setTimeout(resolve, 1, row));
  const block = (row) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, row.id / 2000) && row;
  test.each([
    ["mapAsync", "rows.csv", (rows) => rows.mapAsync(delay, { concurrency: 2 })],
    ["mapAsync", "rows.csv.gz", (rows) => rows.mapAsync(delay, { concurrency: 2 })],
    ["mapAsync", "rows.parquet", (rows) => rows.mapAsync(delay, { concurrency: 2 })],
    ["a fused map", "rows.csv", (rows) => rows.map(block)],
  ])("in %s over %s", async (_, name, transform) => {
    const directory = createTempDirectory({ "rows.csv": CSV, "rows.csv.gz": gzipSync(CSV) });
    const isParquet = name.endsWith(".parquet");
    if (isParquet) await Dataset.read(join(directory, "rows.csv"), FORMAT).writeFile(join(directory, name));
    const events = [];
    const rows = Dataset.read(join(directory, name), isParquet ? undefined : FORMAT);
    await transform(rows).toArray({ onProgress: (event) => events.push(event) });
    expectAdvance(events, "map");
  });
});

test.skipIf(process.platform === "win32")("a pipe reports its bytes until it ends, and then has a total", async () => {
  const path = join(createTempDirectory(), "rows.csv");
  execFileSync("mkfifo", [path]);
  const pipe = createWriteStream(path);
  const text = CSV + "1\n".repeat(100_000);
  pipe.write(text);
  const events = [];
  const onProgress = (event) => events.push(event) && event.bytes > 0 && !pipe.writableEnded && pipe.end();
  await Dataset.read(path, FORMAT).toArray({ onProgress });
  expect(events.find(({ bytes }) => bytes > 0)).toMatchObject({ phase: "read", fraction: 0 });
  expect(events.at(-2)).toMatchObject({
    phase: "map",
    fraction: 1,
    totalBytes: text.length,
    records: ROW_COUNT + 100_000,
  });
});

describe("on a fake clock", () => {
  afterEach(() => {
    vi.useRealTimers();
    vi.restoreAllMocks();
  });

  test("the rate and the remaining time are those of the current phase", () => {
    vi.useFakeTimers();
    const addRate = createRateEstimator();
    addRate({ phase: "map", fraction: 0, records: 0 });
    vi.advanceTimersByTime(10_000);
    expect(addRate({ phase: "reduce", fraction: 0, records: 0 }).remainingSeconds).toBeUndefined();
    vi.advanceTimersByTime(2000);
    expect(addRate({ phase: "reduce", fraction: 0.25, records: 50 })).toMatchObject({
      recordsPerSecond: 25,
      remainingSeconds: 6,
    });
  });

  test.each([
    [
      {
        fraction: 0.25,
        bytes: 2048,
        totalBytes: 8192,
        records: 1_234_567,
        recordsPerSecond: 999_999,
        remainingSeconds: 3725,
      },
      "map     25%  2.0 KB  1.23M records  1M/s  0:02  1:02:05 left\n",
    ],
    [{ fraction: 0, bytes: 30, records: 3, recordsPerSecond: 1.5 }, "map     30 B  3 records  1.5/s  0:02\n"],
    [
      { fraction: 0.5, bytes: 5, totalBytes: 10, remainingSeconds: 2, stage: 2, stages: 3 },
      "stage 2/3  map     50%  5 B  0:02  0:02 left\n",
    ],
  ])("a pipe gets a line with what is known (%#)", (progress, expected) => {
    vi.useFakeTimers();
    const write = vi.spyOn(process.stderr, "write").mockReturnValue(true);
    const display = new ProgressDisplay();
    display.onProgress({ phase: "map", ...progress });
    vi.advanceTimersByTime(2000);
    display.close();
    expect(write.mock.calls).toEqual([[expected]]);
  });
});
