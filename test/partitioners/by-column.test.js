import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import * as fc from "fast-check";
import { byColumn, csv, defineJob, sum, t, testJob } from "mapshard";
import { describe, expect, test } from "vitest";
import { decodeAsSpark } from "../model/compare.js";
import { queryDuckDb } from "../support/formats.js";
import { CLI, createJobSource, createTempDirectory, readJson, runDefinition } from "../support/jobs.js";

const EDGE_CASE_VALUES = [
  ...[null, "", "null", "NULL", "Null", "__HIVE_DEFAULT_PARTITION__", "__hive_default_partition__"],
  ...["Rome", "ROME", "rome", "%52ome", "\u00e9", "e\u0301", "\u00c9", "k", "K", "\u212a", "ß", "ss", "SS"],
  ...[
    "..",
    ".",
    "../..",
    "a/b",
    "a\\b",
    "/",
    "a=b",
    "a b",
    "a ",
    "a.",
    "a",
    " ",
    "*",
    "a\0b",
    "a\nb",
    "a~b",
    "北京",
    "😀",
  ],
];

const BY_CITY_JOB = `key: t.none, value: t.record({ city: t.text.optional(), n: t.int }),
  map: (line, emit) => emit(null, JSON.parse(line)), partition: byColumn("city"),
  reduce(_key, rows, emit) { for (const { n } of rows) emit(null, n) }`;

/** Each directory costs two fsync calls, so only CI uses the large count. */
const DIRECTORY_COUNT = process.env.CI ? 20_000 : 1000;

const formatRows = (cities) => cities.map((city, n) => `${JSON.stringify({ city, n })}\n`).join("");
const foldCase = (name) => name.normalize("NFD").toLowerCase().toUpperCase().normalize("NFD");

const queryRows = async (sql) => (await queryDuckDb(sql)).map(Object.values);

function countBy(values) {
  const job = defineJob({
    key: t.text.optional(),
    value: t.int,
    map: (v, emit) => emit(v, 1),
    combine: sum,
    partition: byColumn("k"),
  });
  return testJob(job, values);
}

describe("directory names", () => {
  test("DuckDB reads each edge-case value back, and no two paths collide on a case-insensitive file system", async () => {
    const { output, partitions } = await runDefinition(BY_CITY_JOB, formatRows(EDGE_CASE_VALUES));
    const read = await queryRows(
      `select city from read_csv('${output}/*/part-*', header = false, columns = {n: 'int'}, hive_partitioning = true) order by n`,
    );
    expect(read.flat()).toEqual(EDGE_CASE_VALUES);
    expect(new Set(partitions.map(({ file }) => foldCase(file))).size).toBe(EDGE_CASE_VALUES.length);
    expect(new Set(partitions.map(({ value }) => value))).toEqual(new Set(EDGE_CASE_VALUES));
    expect(readdirSync(dirname(output)).sort()).toEqual(["in", "job.ts", "out"]);
  });

  test("a value is escaped only if it collides with another that differs in case", async () => {
    const getDirectories = async (values) => Object.keys((await countBy(values)).files).map(dirname);
    expect(await getDirectories(["Rome", "New York", "北京"])).toEqual(["k=New York", "k=Rome", "k=北京"]);
    expect(await getDirectories(["ROME", "Rome"])).toEqual(["k=%52%4F%4D%45", "k=Rome"]);
    expect(await getDirectories(["Rome", "rome"])).toEqual(["k=%52ome", "k=rome"]);
  });

  test("any values get distinct names that decode to them", async () => {
    const unit = fc.constantFrom(..."aAkK\u212aéÉe\u0301ßẞsSıiIİσςΣ/%. _~");
    await fc.assert(
      fc.property(fc.uniqueArray(fc.string({ unit, maxLength: 3 }), { size: "large" }), async (values) => {
        const { partitions } = await countBy(values);
        expect(new Set(partitions.map(({ file }) => foldCase(file))).size).toBe(values.length);
        for (const { file, value } of partitions) expect(decodeAsSpark(dirname(file))).toBe(`k=${value}`);
      }),
      { seed: 3, numRuns: 60 },
    );
  });

  test("the longest value that fits a name reads back, and a longer one is rejected with its line number", async () => {
    const longest = "x".repeat(255 - "city=".length);
    const { output } = await runDefinition(BY_CITY_JOB, formatRows([longest]));
    expect(await queryRows(`select city from read_csv('${output}/*/part-*', header = false)`)).toEqual([[longest]]);
    for (const value of [`${longest}x`, "北".repeat(84), "/".repeat(84)])
      await expect(runDefinition(BY_CITY_JOB, formatRows(["a", value]))).rejects.toThrow(/line 2: .*the limit is 255/);
  });

  test("a column in the file with the directory's name reads back the same", async () => {
    const { output } = await runDefinition(
      `key: t.none, value: t.text, partition: byColumn("home town", (_key, town) => town), map: (town, emit) => emit(null, town),
       reduce: { setup() {}, each(_key, towns, emit) { emit(null, "home town"); for (const town of towns) emit(null, town) } }`,
      "Rome\nROME\nSão Paulo\na/b\n",
    );
    const readRows = (hive) =>
      queryRows(
        `from read_csv('${output}/*/part-*', header = true, delim = ',', hive_partitioning = ${hive}) order by 1`,
      );
    expect(await readRows(true)).toEqual([["ROME"], ["Rome"], ["São Paulo"], ["a/b"]]);
    expect(await readRows(false)).toEqual(await readRows(true));
  });

  test("a directory name never starts with an underscore", async () => {
    const { text } = await runDefinition(
      `key: t.int, value: t.none, map: (n, emit) => emit(+n, null), partition: byColumn("_id")`,
      "7\n",
    );
    expect(text["%5Fid=7/part-r-00000"]).toBe("7\n");
  });
});

describe("byColumn in a job", () => {
  const SALES = "sh,pear,1\nbj,fig,2\nsh,fig,3\nsh,pear,4\nbj,fig,5\n";
  const READ = `input: csv(t.record({ region: t.text, item: t.text, n: t.int }), { header: false })`;

  test.each([1, 3, 300])("combines within each value, whatever the reducers (%i)", async (reducers) => {
    const { text, partitions } = await runDefinition(
      `${READ}, key: t.text, value: t.record({ region: t.text, n: t.int }), combine: { region: first, n: sum },
       map: (sale, emit) => emit(sale.item, sale), partition: byColumn("region")`,
      SALES,
      { reducers, splitSize: 8 },
    );
    expect(text).toEqual({
      _SUCCESS: "",
      "region=bj/part-r-00000": "fig\tbj\t7\n",
      "region=sh/part-r-00000": "fig\tsh\t3\npear\tsh\t5\n",
    });
    expect(partitions).toMatchObject([
      { index: 0, value: "bj", records: 2, keys: 1 },
      { index: 1, value: "sh", records: 3, keys: 2, heaviestKeys: [{ key: '"pear"', records: 2 }, { key: '"fig"' }] },
    ]);
  });

  test("gives each value its own state, sorted values and side outputs", async () => {
    const { text } = await runDefinition(
      `let calls = 0;
       export default defineJob({ ${READ}, key: t.text, value: t.record({ region: t.text, n: t.int }), sortBy: ["-n"],
         map: (sale, emit) => emit(sale.item, sale), partition: byColumn("region"), outputs: { seen: text() }, reducers: 5,
         reduce(item, sales, emit, ctx) {
           emit(item, sales.toArray().map(({ n }) => n).join());
           ctx.write.seen(++calls, ctx.partition);
         } })`,
      SALES,
    );
    expect(text).toEqual({
      _SUCCESS: "",
      "_seen/region=bj/part-r-00000": "1\t0\n",
      "_seen/region=sh/part-r-00000": "1\t0\n2\t0\n",
      "region=bj/part-r-00000": "fig\t5,2\n",
      "region=sh/part-r-00000": "fig\t3\npear\t4,1\n",
    });
  });

  test("testJob's parts correspond to its partitions", async () => {
    const { parts, partitions } = await countBy([..."mapreduce"]);
    expect(partitions.map(({ value }) => value).join("")).toBe("acdempru");
    expect(parts.map(([[key]]) => key).join("")).toBe("acdempru");
  });

  test("an empty input creates no directories", async () => {
    expect((await runDefinition(BY_CITY_JOB, "")).text).toEqual({ _SUCCESS: "" });
  });

  test.each([
    [{ partition: byColumn("town") }, /no field "town"/],
    [{ partition: byColumn("city"), reducers: 0 }, /needs a shuffle/],
    [{ partition: byColumn("city", (_key, row) => row.town) }, /cannot use undefined as a partition value/],
    [{ partition: byColumn("city", (_key, row) => row) }, /cannot use \{ city/],
  ])("rejects an invalid definition: %#", async (change, message) => {
    const definition = { key: t.none, value: t.record({ city: t.text }), map: (city, emit) => emit(null, { city }) };
    await expect(async () => testJob(defineJob({ ...definition, ...change }), ["Rome"])).rejects.toThrow(message);
  });

  test("rejects a column with too many values, before any directory is created", async () => {
    await expect(countBy(Array.from({ length: 101_000 }, (_, n) => `v${n}`))).rejects.toThrow(
      /more than 100,000 values/,
    );
  });

  test.skipIf(process.platform === "win32")("many values need few open files", { timeout: 120_000 }, () => {
    const cities = ["..", "Rome", "ROME", ...Array.from({ length: DIRECTORY_COUNT - 3 }, (_, n) => `c${n}`)];
    const directory = createTempDirectory({
      "job.ts": createJobSource(`export default defineJob({ ${BY_CITY_JOB} })`),
      in: formatRows([...cities, ...cities]),
    });
    const command = [
      'ulimit -n 128 && exec "$@"',
      "sh",
      process.execPath,
      CLI,
      ..."run job.ts in -o out --workers 4".split(" "),
    ];
    expect(spawnSync("sh", ["-c", ...command], { cwd: directory }).status).toBe(0);
    expect(readdirSync(join(directory, "out")).filter((name) => name.startsWith("city="))).toHaveLength(
      DIRECTORY_COUNT,
    );
    expect(readJson(directory, "out/_job.json").partitions.every(({ records }) => records === 2)).toBe(true);
  });
});

test.each([
  ["in the value", "city", t.text, t.row, (row) => [row.get("item"), row], ["city=Oslo", "city=Rome"]],
  ["in the value, with no key", "city", t.none, t.row, (row) => [null, row], ["city=Oslo", "city=Rome"]],
  ["in the key", "city", t.row, t.none, (row) => [row, null], ["city=Oslo", "city=Rome"]],
  ["that lacks it", "goods", t.text, t.row, (row) => [row.get("item"), row], ["goods=fig", "goods=tea"]],
])("resolves the column with a t.row %s", async (_, column, key, value, toPair, expectedDirectories) => {
  const map = (row, emit) => emit(...toPair(row));
  const job = defineJob({ input: csv(t.row), key, value, map, partition: byColumn(column) });
  const { files } = await testJob(job, { text: "City,item\nRome,tea\nOslo,fig\n" });
  expect(Object.keys(files).map(dirname).sort()).toEqual(expectedDirectories);
});
