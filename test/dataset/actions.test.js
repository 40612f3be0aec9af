// The actions in this process. actions-process.test.js has what only a script's own process shows.
import { createReadStream, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { agg, csv, Dataset, jsonl, MapshardError, t } from "mapshard";
import { describe, expect, test } from "vitest";
import { createTempDirectory, generateLines, readFiles } from "../support/jobs.js";

const Sale = t.record({ shop: t.text, amount: t.int });
const SALES = "shop,amount\nnorth,1\nsouth,2\nnorth,3\n";
const MODES = [
  ["on the calling thread", {}],
  ["on workers", { workers: 2 }],
];

const readSales = (text = SALES) => Dataset.read(join(createTempDirectory({ "sales.csv": text }), "*.csv"), csv(Sale));
const getRejection = (promise) => promise.then(expect.unreachable, (error) => error);

function* generateNumbers(count = Infinity) {
  for (let number = 0; number < count; number++) yield number;
}

test("the calling thread and workers give the same rows and bytes", async () => {
  const rows = Array.from({ length: 3000 }, (_, id) => ({ id, group: id % 7 ? `é${id % 5}` : null, big: BigInt(id) }));
  const minId = 10;
  const totals = Dataset.from(rows)
    .filter((row) => row.id >= minId)
    .groupBy("group")
    .aggregate({ count: agg.count(), total: agg.sum("id") });
  const inlineRows = await totals.toArray();
  expect(inlineRows).toHaveLength(6);
  expect(await totals.toArray({ workers: 2, splitSize: "8k" })).toEqual(inlineRows);

  const directory = createTempDirectory();
  const inlineResult = await totals.write(join(directory, "inline"), jsonl());
  const parallelResult = await totals.write(join(directory, "parallel"), jsonl(), { workers: 2 });
  expect([inlineResult.workers, parallelResult.workers]).toEqual([1, 2]);
  expect(readFiles(join(directory, "parallel"))).toEqual(readFiles(join(directory, "inline")));
});

describe.each(MODES)("%s", (_, options) => {
  test("an empty input has no rows", async () => {
    expect(
      await Dataset.from([])
        .union(Dataset.read(createTempDirectory(), csv(Sale)))
        .toArray(options),
    ).toEqual([]);
    expect(await Dataset.read(createTempDirectory(), csv(Sale)).count(options)).toBe(0);
  });

  test("an exception has the callback's line, and the record with its file and line", async () => {
    const tmp = createTempDirectory();
    const sourceLines = readFileSync(import.meta.filename, "utf8").split("\n");
    const callbackLine = sourceLines.findIndex((line) => line.startsWith("    const dataset = readSales().map")) + 1;
    const dataset = readSales().map((sale) => (sale.amount === 2 ? sale.missing.name : sale));
    const error = await getRejection(dataset.toArray({ ...options, tmp }));
    expect(error).toBeInstanceOf(MapshardError);
    expect(error.message).toMatch(/sales\.csv line 3: TypeError: .*'name'.*\n {2}record: south,2\n/);
    expect(error.details.trace).toContain(`actions.test.js:${callbackLine}:`);
    expect(readdirSync(tmp)).toEqual([]);
  });

  test("skipped bad records are logged", async () => {
    const logs = [];
    const dataset = readSales(SALES + generateLines(7, (index) => `east,x${index}`));
    expect(await dataset.toArray({ ...options, maxBadRecords: 7, onLog: (text) => logs.push(text) })).toHaveLength(3);
    expect(logs.join("")).toMatch(/skipped 7 bad records.\n.*sales\.csv line 5: .*\n +record: east,x0\n/);
    expect(logs.join("")).not.toContain("x5");
  });

  test("an abort ends the wait for a callback, and leaves no file", async () => {
    const tmp = createTempDirectory();
    const controller = new AbortController();
    const dataset = Dataset.from([1, 2]).mapAsync(() => new Promise((resolve) => setTimeout(resolve, 600_000).unref()));
    const onProgress = () => setTimeout(() => controller.abort("stopped"), 50);
    await expect(dataset.toArray({ ...options, tmp, signal: controller.signal, onProgress })).rejects.toBe("stopped");
    expect(readdirSync(tmp)).toEqual([]);
  });
});

test("a matched name is not expanded again", async () => {
  const directory = createTempDirectory({ "[a]*.csv": "shop,amount\nnorth,1\n", "a.csv": "shop,amount\nsouth,2\n" });
  expect(await Dataset.read(join(directory, "*.csv"), csv(Sale)).count()).toBe(2);
});

test("concurrent actions share no state", async () => {
  const numbers = Dataset.from([...generateNumbers(100)]);
  const counts = [10, 20, 30].map((limit) => numbers.filter((number) => number < limit).count());
  expect(await Promise.all(counts)).toEqual([10, 20, 30]);
});

test.each([
  [{ worker: 2 }, /toArray's options has no field "worker"/],
  [{ overwrite: true }, /toArray's options has no field "overwrite"/],
  [{ workers: 0 }, /workers must be a positive integer/],
  [{ onLog: true }, /onLog needs a function/],
  [{ memory: "1m" }, /Give options\.memory: "\d+m" or more/],
  [{ cluster: { queue: "a" } }, /options\.runner: "hadoop"/],
  [null, /toArray's options needs an object/],
])("the options %j are rejected", async (options, message) => {
  await expect(Dataset.from([1]).toArray(options)).rejects.toThrow(message);
});

test("a variable that cannot be copied makes a run use the calling thread, and is named once", async () => {
  const logs = [];
  const onLog = (text) => logs.push(text);
  const names = new WeakRef(logs);
  const dataset = Dataset.from([1, 2]).filter(() => names.deref() !== undefined);
  for (const workers of [2, undefined]) expect(await dataset.count({ workers, onLog })).toBe(2);
  expect(logs).toEqual([expect.stringMatching(/calling thread.*"names"/)]);
  await expect(dataset.count({ runner: "hadoop" })).rejects.toThrow(/"names" cannot be sent/);
});

describe("for await", () => {
  test.each(["break", "throw", "abort"])("%s leaves no file and no listener", async (ending) => {
    const tmp = createTempDirectory();
    const controller = new AbortController();
    const listenerCount = process.listenerCount("SIGINT") + process.listenerCount("exit");
    const rows = [];
    const consumeRows = async () => {
      for await (const row of Dataset.from([5, 6, 7]).rows({ tmp, signal: controller.signal })) {
        rows.push(row);
        if (ending === "break") break;
        if (ending === "throw") throw "throw";
        controller.abort("abort");
      }
      return "break";
    };
    expect(await consumeRows().catch((reason) => reason)).toBe(ending);
    expect(rows).toEqual([5]);
    expect(readdirSync(tmp)).toEqual([]);
    expect(process.listenerCount("SIGINT") + process.listenerCount("exit")).toBe(listenerCount);
  });
});

describe("Dataset.from", () => {
  test("keeps every kind of value", async () => {
    const rows = [
      null,
      undefined,
      NaN,
      -0,
      2n ** 70n,
      "",
      "日本",
      new Date(5),
      [1, [2]],
      { "a b": { constructor: 1 } },
    ];
    expect(await Dataset.from(rows).toArray()).toEqual(rows);
  });

  test.each([
    ["a generator", () => generateNumbers(2)],
    [
      "an async generator",
      () =>
        (async function* () {
          yield* [0, 1];
        })(),
    ],
    ["a Node stream", () => Readable.from([0, 1])],
    ["a web stream", () => ReadableStream.from([0, 1])],
    [
      "an iterable over one iterator",
      (numbers = generateNumbers(2)) => ({
        *[Symbol.iterator]() {
          yield* numbers;
        },
      }),
    ],
  ])("%s feeds one action", async (_, createRows) => {
    const dataset = Dataset.from(createRows());
    await dataset.explain({ onLog() {} });
    expect(await dataset.union(dataset).toArray()).toEqual([0, 1, 0, 1]);
    await expect(dataset.count()).rejects.toThrow(/has been read already.*\n.*cache\(\)/);
  });

  test("readline loses no line while another action runs", async () => {
    const input = createReadStream(join(createTempDirectory({ lines: "a\nb\n" }), "lines"));
    const lines = Dataset.from(createInterface({ input }));
    await sleep(20);
    expect(await lines.toArray()).toEqual(["a", "b"]);
  });

  test("each action reads an array as it then is", async () => {
    const rows = [1, 2];
    const dataset = Dataset.from(rows);
    expect(await dataset.count()).toBe(2);
    rows.length = 0;
    expect(await dataset.count()).toBe(0);
  });

  test("limit ends and closes an infinite generator", async () => {
    const numbers = generateNumbers();
    expect(await Dataset.from(numbers).map(String).limit(2).toArray()).toEqual(["0", "1"]);
    expect(numbers.next().done).toBe(true);
  });

  test("a source's exception, or an abort while it waits, leaves no file", async () => {
    const tmp = createTempDirectory();
    const error = new Error("disconnected");
    const failingStream = new Readable({ read: () => failingStream.destroy(error) });
    await expect(Dataset.from(failingStream).count({ tmp })).rejects.toBe(error);
    const idleStream = new Readable({ read() {} });
    await expect(Dataset.from(idleStream).count({ tmp, signal: AbortSignal.timeout(20) })).rejects.toThrow(/timeout/);
    expect(idleStream.destroyed).toBe(true);
    expect(readdirSync(tmp)).toEqual([]);
  });

  test("an error names the row, and no temporary file", async () => {
    await expect(Dataset.from([1, { run() {} }]).count()).rejects.toThrow(/^The row at index 1 of Dataset.from/);
    const error = await getRejection(
      Dataset.from([{ id: 7 }])
        .map((row) => row.a.b)
        .toArray(),
    );
    expect(error.message).toMatch(/^TypeError: .*\n {2}record: \{"id":7\}\n/);
  });
});

describe("cache", () => {
  test("runs the pipeline once, keeps the types of columns, and is removed on dispose", async () => {
    const tmp = createTempDirectory();
    const cached = await readSales()
      .map((sale) => ({ ...sale, noise: Math.random() }))
      .cache({ tmp });
    const rows = await cached.toArray();
    expect(rows.map(({ amount }) => amount)).toEqual([1, 2, 3]);
    expect(await cached.toArray({ workers: 2, onLog: expect.unreachable })).toEqual(rows);
    await expect(cached.select("price").count()).rejects.toThrow("Their columns are shop, amount, noise.");
    expect(readdirSync(tmp)).toHaveLength(1);
    cached[Symbol.dispose]();
    expect(readdirSync(tmp)).toEqual([]);
    await expect(cached.count()).rejects.toThrow(/has been disposed of/);
  });

  test("keeps the header of t.row", async () => {
    const directory = createTempDirectory({ "sales.csv": SALES });
    using cached = await Dataset.read(join(directory, "sales.csv"), csv(t.row)).cache();
    await cached.writeFile(join(directory, "copy.csv"), csv(), { workers: 2, onLog: expect.unreachable });
    expect(readFiles(directory)["copy.csv"]).toBe(SALES);
  });

  test("an action that has been called keeps the files", async () => {
    const tmp = createTempDirectory();
    const cached = await Dataset.from([1, 2]).cache({ tmp });
    const count = cached.union(cached).count();
    cached.dispose();
    expect(await count).toBe(4);
    expect(readdirSync(tmp)).toEqual([]);
  });
});

test("explain lists the stages and the columns that they read, and calls no callback", async () => {
  const logs = [];
  const text = await readSales()
    .filter((sale) => sale.amount.missing.name)
    .aggregate({ count: agg.count() })
    .explain({ onLog: (text) => logs.push(text) });
  expect(logs).toEqual([text]);
  expect(text).toMatch(/^1 stage, on the calling thread.*\n\nStage 1: .*\n {2}read .*: columns amount\n {4}filter/);
});
