import { readFileSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { Arena } from "../../src/shuffle/arena.ts";
import { BlockStore, createMemoryPool } from "../../src/shuffle/block-store.ts";
import { BucketWriter } from "../../src/shuffle/bucket-writer.ts";
import { CombineTable, foundSlots } from "../../src/shuffle/combine-table.ts";
import { mergeRunRanges } from "../../src/shuffle/merge.ts";
import { getMaxRunBytes, RunWriter } from "../../src/shuffle/run-writer.ts";
import { SortBuffer } from "../../src/shuffle/sort-buffer.ts";
import { getFullRange } from "../../src/shuffle/sorted-run.ts";
import { createBoundary, getRangesBetween, mergeIndexEntries } from "../../src/shuffle/sparse-index.ts";
import { createSharedSplitters, SplitterIndex } from "../../src/shuffle/splitters.ts";
import { ByteSink, compareBytes, createPaddedSource } from "../../src/util/bytes.ts";
import { createTempDirectory } from "../support/jobs.js";

// Keys and values are Latin-1 strings here, so that string order is byte order.
const encodeLatin1 = (text) => Buffer.from(text, "latin1");
const checkProperty = (...parts) => fc.assert(fc.property(...parts), { seed: 1, numRuns: 100 });
const sortStably = (records) => records.toSorted(([a], [b]) => (a < b ? -1 : a > b ? 1 : 0));

/** No key is a prefix of another. The lengths are near the limits of the sort prefix, merge prefix, one-byte varint and index key. */
const keyArbitrary = fc
  .tuple(
    fc.constantFrom(0, 0, 8, 10, 14, 20, 124, 140),
    fc.string({ unit: fc.constantFrom("\x01", "a", "b", "\x7f", "\x80", "\xff"), maxLength: 3 }),
  )
  .map(([prefixLength, rest]) => `${"\xff".repeat(prefixLength)}${rest}\0`);
const records = fc
  .uniqueArray(keyArbitrary, { minLength: 1, maxLength: 60, size: "max" })
  .chain((keys) => fc.array(fc.constantFrom(...keys), { maxLength: 300, size: "max" }))
  .map((keys) => keys.map((key, index) => [key, String(index).repeat([1, 1, 0, 1, 70][index % 5])]));
const blockSize = fc.constantFrom(16, 100, 2000);

function createBuffer(list, bytes = 1024) {
  const buffer = new SortBuffer(Buffer.alloc(bytes, 0xaa));
  for (const [key, value] of list) {
    const start = buffer.begin();
    buffer.sink.writeBytes(encodeLatin1(key + value));
    buffer.finish(start, start + key.length);
  }
  return buffer;
}

function writeRun(list, size, path) {
  const buffer = createBuffer(list);
  const location =
    path ?? new BlockStore(createMemoryPool(Infinity), "").allocate(getMaxRunBytes(buffer.sink.length, size));
  return new RunWriter(location, size).addAll(buffer.sort()).finish();
}

function readRecords(run) {
  const list = [];
  for (let record = run.next(); record !== undefined; record = run.next()) {
    const text = (start, end) => record.bytes.toString("latin1", start, end);
    const key = text(record.keyStart, record.keyEnd);
    if (record.hasSameKey && key !== list.at(-1)?.[0]) throw new Error("hasSameKey is true for a new key.");
    list.push([key, text(record.valueStart, record.valueEnd)]);
  }
  return list;
}

const mergeRecords = (ranges) => readRecords(mergeRunRanges(ranges, new Arena(4096)));

test("compareBytes orders as Buffer.compare does, whatever follows the bytes", async () => {
  const bytes = fc.uint8Array({ min: 127, max: 128, maxLength: 11 });
  await checkProperty(bytes, bytes, bytes, (a, b, after) => {
    const [x, y] = [createPaddedSource(Buffer.concat([a, after])), createPaddedSource(b)];
    expect(Math.sign(compareBytes(x.view, 0, a.length, y.view, 0, b.length))).toBe(Buffer.compare(a, b));
  });
});

describe("the sort buffer", () => {
  test("sorts stably", async () => {
    await checkProperty(
      records,
      (list) => void expect(readRecords(createBuffer(list).sort())).toEqual(sortStably(list)),
    );
  });

  test("sorts enough keys to need its widest digits", () => {
    const list = Array.from({ length: 30_000 }, (_, n) => [`user${(n * 7919) % 20_011}\0`, String(n)]);
    expect(readRecords(createBuffer(list).sort()).join()).toBe(sortStably(list).join());
  });

  test("sets isFull while it can still sort in its own memory", () => {
    const memory = Buffer.alloc(4096);
    const buffer = new SortBuffer(memory);
    for (let isFull = false; !isFull;) {
      const start = buffer.begin();
      buffer.sink.writeAscii("key\0value");
      buffer.finish(start, start + 4);
      isFull = buffer.isFull;
    }
    expect(readRecords(buffer.sort()).length).toBeGreaterThan(70);
    expect(buffer.sink.bytes).toBe(memory);
  });
});

test("SplitterIndex ranks a key as a linear search does", async () => {
  const text = fc.tuple(keyArbitrary, fc.nat(150)).map(([key, length]) => key.slice(0, length));
  await checkProperty(fc.uniqueArray(text, { maxLength: 40, size: "max" }), fc.array(text), (list, others) => {
    const index = new SplitterIndex(list.sort());
    for (const key of [...list, ...others]) {
      const rank = index.getRank(createPaddedSource(encodeLatin1(`\xee${key}\xee\xee`)).view, 1, 1 + key.length);
      expect(rank).toBe(list.filter((splitter) => splitter <= key).length);
    }
  });
});

describe("bucketed runs", () => {
  const createBucketWriter = (sortBytes, poolBytes = 1e9) =>
    new BucketWriter(new BlockStore(createMemoryPool(poolBytes), "run"), createSharedSplitters(sortBytes), 512, 0);

  test("merge with sorted runs, in any key ranges", async () => {
    const kinds = new Set();
    await checkProperty(
      fc.array(records, { minLength: 1, maxLength: 4 }),
      fc.integer({ min: 1, max: 5 }),
      (lists, step) => {
        const writer = createBucketWriter(1e6);
        const runs = lists.map(
          (list, index) => (index !== step && writer.tryWriteRun(createBuffer(list))) || writeRun(list, 100),
        );
        for (const { isBucketed } of runs) kinds.add(isBucketed === true);
        const entries = mergeIndexEntries(runs).filter((_, index) => index % step === 0);
        const boundaries = [undefined, ...entries.map(({ key }) => ({ key })), undefined];
        const results = boundaries
          .slice(1)
          .map((to, index) => mergeRecords(getRangesBetween(runs, boundaries[index], to)));
        expect(results.flat()).toEqual(sortStably(lists.flat()));
      },
    );
    expect(kinds.size).toBe(2);
  });

  test("are not written without memory for them, or for sorting their buckets", () => {
    const list = Array.from({ length: 200 }, (_, n) => [`${n}\0`, "value"]);
    const runs = [createBucketWriter(1e6), createBucketWriter(100), createBucketWriter(1e6, 0)].map((writer) =>
      writer.tryWriteRun(createBuffer(list)),
    );
    expect(runs.map((run) => run?.isBucketed)).toEqual([true, undefined, undefined]);
  });
});

describe("sorted runs", () => {
  const runSets = fc.tuple(records, fc.integer({ min: 1, max: 9 }), blockSize).map(([list, count, size]) => {
    const getStartIndex = (index) => Math.floor((list.length * index) / count);
    const runs = Array.from({ length: count }, (_, index) =>
      writeRun(list.slice(getStartIndex(index), getStartIndex(index + 1)), size),
    );
    return { runs, sorted: sortStably(list) };
  });

  test("round-trip through a spill file", async () => {
    const store = new BlockStore(createMemoryPool(0), join(createTempDirectory(), "run"));
    await checkProperty(records, blockSize, (list, size) => {
      expect(mergeRecords([getFullRange(writeRun(list, size, store.allocateFile()))])).toEqual(sortStably(list));
    });
  });

  test("merge with equal keys in the order of the runs", async () => {
    await checkProperty(
      runSets,
      ({ runs, sorted }) => void expect(mergeRecords(runs.map(getFullRange))).toEqual(sorted),
    );
  });

  test("can be divided at any index entries, without losing or duplicating a record", async () => {
    await checkProperty(
      runSets,
      fc.integer({ min: 1, max: 12 }),
      fc.boolean(),
      ({ runs, sorted }, step, splitsEqualKeys) => {
        const entries = mergeIndexEntries(runs).filter((_, index) => index % step === 0);
        const boundaries = [
          undefined,
          ...entries.map((entry) => (splitsEqualKeys ? createBoundary(entry) : { key: entry.key })),
          undefined,
        ];
        const results = boundaries
          .slice(1)
          .map((to, index) => mergeRecords(getRangesBetween(runs, boundaries[index], to)));
        expect(results.flat()).toEqual(sorted);
      },
    );
  });

  test.each([
    ["a changed byte", (path) => writeFileSync(path, readFileSync(path).fill(7, 150, 151))],
    ["a changed length", (path) => writeFileSync(path, readFileSync(path).fill(0xff, 0, 4))],
    ["a block of zeros", (path) => writeFileSync(path, readFileSync(path).fill(0))],
    ["truncation", (path) => truncateSync(path, 300)],
  ])("report %s", (_, corrupt) => {
    const path = join(createTempDirectory(), "run");
    const list = Array.from({ length: 100 }, (_, n) => [`${n}\0`, "value"]);
    const run = writeRun(list, 100, path);
    corrupt(path);
    expect(() => mergeRecords([getFullRange(run)])).toThrow(/spill file .* is corrupt/);
  });

  test("are stored in memory until the pool is exhausted, then in files", () => {
    const store = new BlockStore(createMemoryPool(3072), "run");
    const kinds = [2048, 2048, 1024, 1].map((bytes) => typeof store.allocate(bytes));
    expect(kinds).toEqual(["object", "string", "object", "string"]);
  });
});

describe("the combine table", () => {
  /** Counts pairs by partition and key, draining the table whenever it is full. */
  function countAll(pairs, bytes) {
    const table = new CombineTable(Buffer.alloc(bytes, 0xaa), 1);
    const { batch } = table;
    const entries = [];
    const drainTable = () => {
      for (let slot = table.getNextSlot(0); slot !== 0; slot = table.getNextSlot(slot)) {
        const sink = new ByteSink();
        table.writeKey(slot, sink);
        entries.push([`${table.getPartition(slot)} ${sink.getWrittenBytes().toString("latin1")}`, table.slots[slot]]);
      }
      table.clear();
    };
    for (let first = 0; first < pairs.length; first += 3) {
      batch.clear();
      for (const [partition, key] of pairs.slice(first, first + 3))
        batch.add(partition, createPaddedSource(encodeLatin1(`${key}\xee\xee`)), 0, key.length);
      if (!table.hasCapacity(batch.count, batch.keys.length)) drainTable();
      table.lookUpBatch();
      for (const slot of foundSlots.subarray(0, batch.count))
        table.slots[Math.abs(slot)] = slot < 0 ? 1 : table.slots[slot] + 1;
    }
    drainTable();
    return entries;
  }

  function sumCounts(entries) {
    const counts = new Map();
    for (const [name, count] of entries) counts.set(name, (counts.get(name) ?? 0) + count);
    return counts;
  }

  test("counts as a Map does, however often it is drained", async () => {
    await checkProperty(records, fc.constantFrom(1024, 4096, 65_536), (list, bytes) => {
      const pairs = list.map(([key], index) => [[0, 1, 99_999][index % 3], key]);
      expect(sumCounts(countAll(pairs, bytes))).toEqual(sumCounts(pairs.map((pair) => [pair.join(" "), 1])));
    });
  });

  test("keeps one entry for each key as it grows", () => {
    const pairs = Array.from({ length: 30_000 }, (_, n) => [0, `${"x".repeat((n % 2) * 20)}${n % 10_000}\0`]);
    const entries = countAll(pairs, 4 * 1024 * 1024);
    expect(entries.map(([, count]) => count)).toEqual(Array(10_000).fill(3));
  });
});
