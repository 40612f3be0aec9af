import { appendFileSync, readFileSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { inspect } from "node:util";
import { gzipSync } from "node:zlib";
import { agg, csv, Dataset, jsonl, parquet, t } from "mapshard";
import { describe, expect, test } from "vitest";
import { createSeededRandom } from "../../src/util/random.ts";
import { createTempDirectory, generateLines, readFiles } from "../support/jobs.js";

const Item = t.record({ id: t.int, group: t.text, score: t.int.optional() });

function generateItems(count, groupCount) {
  const random = createSeededRandom(count);
  return Array.from({ length: count }, (_, id) => ({
    id,
    group: `é${Math.floor(random() * groupCount)}`,
    score: random() < 0.1 ? null : Math.floor(random() * 500),
  }));
}

function readCsv(content, format) {
  return Dataset.read(join(createTempDirectory({ "in.csv": content }), "in.csv"), format);
}

function readItems(items) {
  const lines = items.map(({ id, group, score }) => `${id},${group},${score ?? ""}\n`);
  return readCsv(`id,group,score\n${lines.join("")}`, csv(Item));
}

/** A Parquet file with a hole before its footer. The planner sees 600 MB, and so uses three partitions. */
async function readAsLargeFile(items) {
  const directory = join(createTempDirectory(), "items");
  const { files } = await Dataset.from(items).write(directory, parquet(Item));
  const path = join(directory, files.find(({ name }) => name.startsWith("part-")).name);
  const bytes = readFileSync(path);
  truncateSync(path, 600 * 2 ** 20);
  appendFileSync(path, bytes.subarray(-8 - bytes.readUInt32LE(bytes.length - 8)));
  return Dataset.read(path, parquet(Item));
}

const byScoreDescending = (a, b) => (b.score ?? -1) - (a.score ?? -1);
const byId = (a, b) => a.id - b.id;
const getIds = async (dataset, options) => (await dataset.toArray(options)).map(({ id }) => id);
const explain = (dataset) => dataset.explain({ onLog() {} });

describe("sortBy", () => {
  test.each([
    ["typed", readItems],
    ["dynamic", Dataset.from],
  ])("is stable, and puts nulls last in both directions, for %s columns", async (_, read) => {
    const items = generateItems(300, 5);
    const ascending = items.toSorted((a, b) => (a.score ?? 500) - (b.score ?? 500));
    expect(await read(items).sortBy("score").toArray({ splitSize: 1024 })).toEqual(ascending);
    expect(await read(items).sortBy("-score").toArray()).toEqual(items.toSorted(byScoreDescending));
    const expected = items.toSorted((a, b) => b.group.localeCompare(a.group) || (a.id % 3) - (b.id % 3));
    const sorted = read(items).sortBy("-group", (item) => item.id % 3);
    expect(await sorted.toArray()).toEqual(expected);
  });

  test("ties equal numbers and bigints, and treats undefined and an absent column as null", async () => {
    const values = [undefined, NaN, 1n, 1, 0, -0, null, "😀", "\uffff", -Infinity, 2n ** 70n];
    const rows = Dataset.from([...values.map((value, id) => ({ id, value })), { id: 11 }]);
    expect(await getIds(rows.sortBy("value", "-id"))).toEqual([9, 5, 4, 3, 2, 10, 1, 8, 7, 11, 6, 0]);
    expect(await getIds(rows.sortBy("-value"))).toEqual([7, 8, 1, 10, 2, 3, 4, 5, 9, 0, 6, 11]);
  });

  test("ignores .desc() in a column's type, and orders t.json() by value", async () => {
    const rows = readCsv("id,value\n1,10\n2,9\n3,null\n", csv(t.record({ id: t.int.desc(), value: t.json() })));
    expect(await getIds(rows.sortBy("id"))).toEqual([1, 2, 3]);
    expect(await getIds(rows.sortBy("value"))).toEqual([2, 1, 3]);
  });

  test("changes no value that the format returned", async () => {
    const Row = t.record({ single: t.float, double: t.double, decimal: t.decimal(2), json: t.json() });
    const rows = readCsv("single,double,decimal,json\n0.1,-0,-0.00,[-0]\n-0,NaN,0.07,1e2\n", csv(Row));
    const expected = await rows.map((row) => inspect(row)).toArray();
    expect(
      await rows
        .sortBy("decimal")
        .map((row) => inspect(row))
        .toArray(),
    ).toEqual(expected);
  });

  test("returns raw rows from workers", async () => {
    const rows = readCsv("rawName,size\nb,1\na,2\n", csv(t.row)).sortBy((row) => row.get("rawName"));
    expect((await rows.toArray({ workers: 2 })).map(String)).toEqual(["a,2", "b,1"]);
  });

  test("handles unusual column names, rows that are not objects, and no rows", async () => {
    const rows = readCsv("__proto__,constructor,a b\n2,x,p\n1,y,p\n");
    const sorted = await rows.sortBy("a b", "__proto__").distinct("constructor").sortBy("-constructor").toArray();
    expect(JSON.stringify(sorted)).toBe(
      '[{"__proto__":"1","constructor":"y","a b":"p"},{"__proto__":"2","constructor":"x","a b":"p"}]',
    );
    expect(await getIds(Dataset.from([{ id: 0 }, { id: 1, constructor: 5 }]).sortBy("constructor"))).toEqual([1, 0]);
    const values = Dataset.from([3, undefined, 1, null]).sortBy((value) => value);
    expect(await values.toArray()).toStrictEqual([1, 3, undefined, null]);
    expect(await Dataset.from([]).sortBy("a").limit(3).distinct().shuffle().toArray()).toEqual([]);
  });

  test("names a value that cannot cross the shuffle, and a column that does not exist", async () => {
    const items = readItems(generateItems(3, 1));
    const withUrl = items.map(({ id }) => ({ id, link: new URL("file:///a") })).sortBy("id");
    await expect(withUrl.toArray()).rejects.toThrow(/link.*instance of URL/s);
    await expect(items.sortBy("-scor").toArray()).rejects.toThrow(/sortBy names the column "scor"/);
  });

  test("divides a large input into sorted key ranges", async () => {
    const items = generateItems(3000, 5);
    const sorted = (await readAsLargeFile(items)).sortBy("-score");
    const output = join(createTempDirectory(), "out");
    await sorted.write(output, jsonl());
    const parts = Object.entries(readFiles(output)).filter(([name]) => name.startsWith("part-"));
    const partRows = parts.map(([, text]) => text.trim().split("\n").map(JSON.parse));
    expect(partRows.map(({ length }) => length > 500)).toEqual([true, true, true]);
    expect(partRows.flat()).toEqual(items.toSorted(byScoreDescending));
  });
});

describe("top-N", () => {
  const items = generateItems(30_000, 40);

  test.each([0, 1, 10, 2000, 25_000, 50_000])("of %i rows is the start of the stable sort", async (count) => {
    const expected = items.toSorted(byScoreDescending).slice(0, count);
    const top = readItems(items).sortBy("-score").limit(count);
    expect(await getIds(top)).toEqual(expected.map(({ id }) => id));
  });

  test("shuffles few rows, even if each row precedes all earlier ones", async () => {
    const top = readItems(items).sortBy("-id").select("id").limit(5).limit(3);
    expect(await getIds(top)).toEqual([29_999, 29_998, 29_997]);
    const { shuffle } = await top.write(join(createTempDirectory(), "out"));
    expect(shuffle.bytes).toBeLessThan(1000);
  });
});

describe("shuffle", () => {
  test("is a permutation that depends only on the input and the seed", async () => {
    const items = generateItems(2000, 5);
    const rows = readItems(items);
    const ids = await getIds(rows.shuffle({ seed: 1 }));
    expect(ids.toSorted((a, b) => a - b)).toEqual(items.map(({ id }) => id));
    const ascentCount = ids.filter((id, index) => id > ids[index - 1]).length;
    expect(Math.abs(ascentCount - 1000)).toBeLessThan(60);
    expect(await getIds(rows.shuffle({ seed: 1 }).select("id"), { splitSize: 1024 })).toEqual(ids);
    expect(await getIds(rows.shuffle({ seed: 1 }).limit(20))).toEqual(ids.slice(0, 20));
    expect(await getIds(rows.shuffle({ seed: 2 }))).not.toEqual(ids);
    expect(await getIds(rows.shuffle({ seed: 1 }).shuffle({ seed: 1 }))).not.toEqual(ids);
  });

  test("is independent of a sample with the same seed", async () => {
    const shuffled = readItems(generateItems(2000, 5)).shuffle();
    const firstHalf = new Set((await getIds(shuffled)).slice(0, 1000));
    const sampled = await getIds(shuffled.sample(0.5));
    expect(Math.abs(sampled.filter((id) => firstHalf.has(id)).length / sampled.length - 0.5)).toBeLessThan(0.06);
  });

  test("fills the partitions of a large input evenly", async () => {
    const shuffled = (await readAsLargeFile(generateItems(3000, 5))).shuffle();
    const { files } = await shuffled.write(join(createTempDirectory(), "out"));
    const counts = files.filter(({ name }) => name.startsWith("part-")).map(({ records }) => records);
    expect(counts.map((count) => Math.abs(count - 1000) < 100)).toEqual([true, true, true]);
    expect(await getIds(shuffled.limit(1500))).toEqual((await getIds(shuffled)).slice(0, 1500));
  });
});

describe("the optimizer", () => {
  test("merges consecutive sorts, and drops one whose order is not used", async () => {
    const items = generateItems(200, 5);
    const twice = readItems(items).sortBy("-score").sortBy("group");
    const expected = items.toSorted(byScoreDescending).toSorted((a, b) => a.group.localeCompare(b.group));
    expect(await twice.toArray()).toEqual(expected);
    expect((await explain(twice)).match(/sort by.*/g)).toEqual(["sort by group, score descending"]);
    const filtered = twice.filter((item) => item.id > 5);
    expect(await explain(filtered.aggregate({ count: agg.count() }))).not.toContain("sort by");
    expect(await explain(filtered.aggregate({ id: agg.first("id") }))).toContain("sort by");
  });

  test("does not limit a sort that has another consumer", async () => {
    const sorted = readItems(generateItems(4, 1)).sortBy("-id");
    expect(await getIds(sorted.limit(1).union(sorted))).toEqual([3, 3, 2, 1, 0]);
    const mapped = sorted.map(({ id }) => ({ id: id * 2 }));
    expect(await getIds(mapped.limit(1).union(mapped))).toEqual([6, 6, 4, 2, 0]);
  });

  test("changes no sample", async () => {
    const sorted = (await readAsLargeFile(generateItems(600, 5))).sortBy("-score");
    const allIds = await getIds(sorted);
    const sampledIds = await getIds(sorted.sample(0.5));
    const expected = allIds.slice(0, 100).filter((id) => sampledIds.includes(id));
    expect(await getIds(sorted.select("id").limit(100).sample(0.5))).toEqual(expected);
    expect(await sorted.sample(0.5).count()).toBe(sampledIds.length);
  });
});

describe("limit", () => {
  const readIds = (count) => readCsv(`id\n${generateLines(count, String)}`, csv(t.record({ id: t.int })));

  test.each([0, 1, 700, 5000])("keeps the first %i rows, across splits and inputs", async (count) => {
    const even = readIds(1000).filter(({ id }) => id % 2 === 0);
    const expected = [...(await getIds(even)), ...(await getIds(readIds(1000)))].slice(0, count);
    expect(await getIds(even.union(readIds(1000)).limit(count), { splitSize: 1024 })).toEqual(expected);
  });

  test.each([1, 2])("ignores every record after the last row, with %i workers", async (workers) => {
    const content = `id\n${generateLines(3000, (id) => (id === 1201 ? "bad" : id))}`;
    const even = readCsv(content, csv(t.record({ id: t.int }))).filter(({ id }) => id % 2 === 0);
    const options = { workers, splitSize: 1024 };
    expect(await getIds(even.limit(601), options)).toEqual(Array.from({ length: 601 }, (_, index) => 2 * index));
    await expect(even.limit(602).toArray(options)).rejects.toThrow(/line 1203/);
  });

  test("reads no further than it must, also in a compressed file", async () => {
    const directory = createTempDirectory({ "in.csv.gz": gzipSync(`id\n${generateLines(100_000, String)}`) });
    for (const rows of [readIds(100_000), Dataset.read(join(directory, "in.csv.gz"))]) {
      const { counters } = await rows.limit(3).write(join(createTempDirectory(), "out"));
      expect(counters.MAP_INPUT_RECORDS).toBe(3);
    }
  });

  test("ends an infinite generator", async () => {
    const naturals = readIds(2).flatMap(function* () {
      for (let id = 0; ; id++) yield { id };
    });
    expect(await getIds(naturals.limit(3))).toEqual([0, 1, 2]);
    expect(await getIds(naturals.mapAsync(async (row) => row).limit(3))).toEqual([0, 1, 2]);
  });

  test.each([
    ["a scan", (rows) => rows, 500],
    ["a top-N", (rows) => rows.sortBy("id"), 500],
    [
      "class instances",
      (rows) => rows.map(({ id }) => ({ id, url: new URL("file:///a") })).filter(({ url }) => url),
      500,
    ],
  ])("calls mapAsync only for the rows that it keeps, after %s", async (_, prepare, count) => {
    const log = join(createTempDirectory(), "calls");
    const rows = prepare(readIds(2000)).mapAsync(async ({ id }) => appendFileSync(log, ".") ?? { id });
    expect(await getIds(rows.limit(900).limit(count), { splitSize: 1024 })).toEqual([...Array(count).keys()]);
    expect(readFileSync(log).length).toBe(count);
  });

  test("stops the calls of an async operator before a filter, and waits for those that have started", async () => {
    const log = join(createTempDirectory(), "calls");
    const callApi = async (row) => {
      appendFileSync(log, "(");
      await setTimeout(row.id % 3);
      appendFileSync(log, ")");
      return row;
    };
    const odd = readIds(5000)
      .mapAsync(callApi, { concurrency: 4 })
      .filter(({ id }) => id % 2 === 1);
    expect(await getIds(odd.limit(3))).toEqual([1, 3, 5]);
    const [startCount, endCount] = [/\(/g, /\)/g].map((pattern) => readFileSync(log, "utf8").match(pattern).length);
    expect(endCount).toBe(startCount);
    expect(startCount).toBeLessThan(300);
  });

  test("follows a shuffle with one partition or several", async () => {
    const items = generateItems(300, 50);
    for (const rows of [readItems(items), await readAsLargeFile(items)]) {
      const distinct = rows.distinct("group").filter(({ id }) => id > 3);
      expect(await distinct.limit(30).toArray()).toEqual((await distinct.toArray()).slice(0, 30));
    }
  });
});

describe("distinct", () => {
  test.each([3, 3000, 1e6])("keeps the first row of each of up to %i keys", async (groupCount) => {
    const items = generateItems(30_000, groupCount);
    const expected = Array.from(Map.groupBy(items, ({ group }) => group).values(), ([first]) => first);
    const distinct = await readItems(items).distinct("group").toArray();
    expect(JSON.stringify(distinct.sort(byId))).toBe(JSON.stringify(expected));
  });

  test("compares entire rows by value", async () => {
    const kept = [{ a: -0, b: [1] }, { a: NaN }, { a: 1 }, { a: 1n }, { a: "1" }, { a: new Date(1) }, "text", null];
    const repeated = [{ b: [1], a: 0 }, { a: NaN, b: null }, { a: 1, c: undefined }, { a: new Date(1) }, undefined];
    const rows = await Dataset.from([...kept, ...repeated])
      .distinct()
      .toArray();
    expect(rows).toHaveLength(kept.length);
    expect(rows).toEqual(expect.arrayContaining(kept));
  });

  test("compares every typed column, even one that is not used later", async () => {
    const rows = readCsv("a,b\nx,-0\nx,0\nx,1\n,7\n", csv(t.record({ a: t.text.optional(), b: t.double })));
    const expected = [
      { a: null, b: 7 },
      { a: "x", b: -0 },
      { a: "x", b: 1 },
    ];
    expect(await rows.distinct().toArray()).toStrictEqual(expected);
    expect(await rows.distinct().select("a").toArray()).toEqual([{ a: null }, { a: "x" }, { a: "x" }]);
    expect(await rows.distinct((row) => row.a?.length).toArray()).toHaveLength(2);
  });
});

describe("top", () => {
  test.each([
    [0, 5],
    [3, 5],
    [3, 2000],
    [9000, 2],
  ])("keeps %i rows of each of %i groups", async (count, groupCount) => {
    const items = generateItems(30_000, groupCount);
    const groups = Map.groupBy(items.toSorted(byScoreDescending), ({ group }) => group);
    const expected = [...groups.keys()].sort().flatMap((group) => groups.get(group).slice(0, count));
    const top = await readItems(items).groupBy("group").top(count, "-score").toArray();
    expect(JSON.stringify(top)).toBe(JSON.stringify(expected));
  });

  test("prunes before the shuffle, in every partition, and defaults to input order", async () => {
    const items = generateItems(30_000, 10);
    const groups = (await readAsLargeFile(items)).groupBy({ digit: ({ group }) => group.at(-1) });
    const expected = [...Map.groupBy(items, ({ group }) => group).values()].flatMap((rows) => rows.slice(0, 2));
    expect((await groups.top(2).toArray()).sort(byId)).toEqual(expected.sort(byId));
    const { shuffle } = await groups.top(2, "score").write(join(createTempDirectory(), "out"));
    expect(shuffle.bytes).toBeLessThan(5000);
  });
});

describe("mapGroups", () => {
  const items = generateItems(60, 3);
  const groups = [...Map.groupBy(items, ({ group }) => group)].sort(([a], [b]) => a.localeCompare(b));

  test("gives each group's key, and its rows in input order or by sortBy", async () => {
    const listIds = (key, rows) => [{ ...key, ids: Array.from(rows, (row) => row.id) }];
    const grouped = readItems(items).groupBy("group");
    expect(await grouped.mapGroups(listIds).toArray()).toEqual(
      groups.flatMap(([group, rows]) => listIds({ group }, rows)),
    );
    expect(await grouped.mapGroups((_key, rows) => rows, { sortBy: "-score" }).toArray()).toEqual(
      groups.flatMap(([, rows]) => rows.toSorted(byScoreDescending)),
    );
  });

  test("lets a generator stop early, or yield the remaining rows", async () => {
    const grouped = Dataset.from(items).groupBy("group");
    const first = grouped.mapGroups(function* (_key, [row]) {
      yield row;
    });
    expect(await first.toArray()).toEqual(groups.map(([, rows]) => rows[0]));
    const others = grouped.mapGroups(function* (_key, rows) {
      rows.next();
      yield* rows;
    });
    expect(await others.toArray()).toEqual(groups.flatMap(([, rows]) => rows.slice(1)));
  });

  test.each([
    ["columns id, group", (_key, rows) => Array.from(rows, (row) => row.id)],
    ["columns id, group", (_key, rows) => [...rows].map(({ id }) => id)],
    [
      "columns id, group",
      function* (_key, rows) {
        for (const row of rows) yield row.id;
      },
    ],
    ["columns id, group", (_key, rows) => rows.map((row) => row.id)],
    ["columns id, group, score", (_key, rows) => rows.drop(1).toArray()],
    ["columns id, group", (_key, rows) => [rows.reduce((sum, row) => sum + row.id, 0)]],
    ["columns id, group, score", (_key, rows) => [rows.reduce((first) => first)]],
    ["columns group", (_key, rows) => [[...rows].length]],
    ["columns id, group, score", (_key, rows) => [...rows].map((_row, index, all) => all[index].score)],
    [
      "columns id, group, score",
      function* (_key, rows) {
        for (const row of rows) yield { ...row };
      },
    ],
    [
      "columns id, group, score",
      (_key, rows) => {
        let row;
        for (row of rows);
        return [row.score];
      },
    ],
  ])("reads %s for %s", async (columns, callback) => {
    const results = readItems(items).groupBy("group").mapGroups(callback);
    expect(await explain(results)).toContain(`: ${columns}\n`);
    expect(await results.toArray()).toEqual(groups.flatMap(([group, rows]) => [...callback({ group }, rows.values())]));
  });

  test("groups null, undefined and an absent column together", async () => {
    const rows = Dataset.from([{ a: null }, {}, { a: undefined }, { a: 1 }, { a: 1n }]);
    const counts = rows.groupBy("a").mapGroups(({ a }, group) => [[a, [...group].length]]);
    expect(await counts.toArray()).toEqual([
      [1, 1],
      [1n, 1],
      [null, 3],
    ]);
  });

  test.each([
    [(_key, rows) => [...rows, ...rows], /only once/],
    [(_key, rows) => [rows.reduce((count) => count + 1, 0), ...rows.take(1)], /only once/],
    [(_key, rows) => [rows.length], /rows is not an array, and has no length/],
    [(key, rows) => [{ key, rows }], /Convert it to an array/],
    [(key) => key, /must return an array or another iterable/],
  ])("rejects %s", async (callback, message) => {
    await expect(readItems(items).groupBy("group").mapGroups(callback).toArray()).rejects.toThrow(message);
  });
});
