import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { parquet, t } from "mapshard";
import { expect, test } from "vitest";
import {
  ALL_TYPES_SOURCE,
  createAllTypesJob,
  createAllTypesRecord,
  createNumberLines,
  queryDuckDb,
  readAllRecords,
  readRecordsInSplits,
} from "../support/formats.js";
import { createTempDirectory, runCli, runDefinition } from "../support/jobs.js";
import { writeRecords, writeWithDuckDb } from "./support.js";

const MIXED = `select n as id, 'name ' || (n % 50) as name, '北京 ' || n as note, if(n % 3 = 0, null, n / 4) as score,
  (n * 1000003 % 1000)::int as small, n % 2 = 0 as even, [n, n + 1] as list from range(5000) t(n)`;
const Mixed = t.record({
  id: t.long,
  name: t.text,
  note: t.text,
  score: t.double.optional(),
  small: t.int,
  even: t.boolean,
  list: t.array(t.int),
});
const mixedRecords = Array.from({ length: 5000 }, (_, n) => ({
  id: n,
  name: `name ${n % 50}`,
  note: `北京 ${n}`,
  score: n % 3 ? n / 4 : null,
  small: (n * 1000003) % 1000,
  even: n % 2 === 0,
  list: [n, n + 1],
}));

test.each(["uncompressed", "snappy", "gzip", "zstd", "brotli", "lz4_raw", "snappy, parquet_version v2"])(
  "DuckDB's %s is read with any split size",
  async (codec) => {
    const bytes = readFileSync(await writeWithDuckDb(MIXED, `, row_group_size 2048, compression ${codec}`));
    for (const splitSize of [bytes.length, 3001])
      expect(JSON.stringify(await readRecordsInSplits(parquet(Mixed), bytes, splitSize))).toBe(
        JSON.stringify(mixedRecords),
      );
  },
);

const TYPES = [
  ["-7::tinyint", t.int, -7],
  ["4294967295::uinteger", t.long, 4294967295],
  ["9223372036854775807::ubigint", t.bigint, 2n ** 63n - 1n],
  ["-5::bigint", t.bigint, -5n],
  ["0.5::float", t.double, 0.5],
  ["-12.34::decimal(4,2)", t.decimal(2), -12.34],
  ["-12.5::decimal(18,3)", t.decimal(2), -12.5],
  ["-12.34::decimal(38,20)", t.decimal(2), -12.34],
  ["12345678901234567890.05::decimal(30,2)", t.text, "12345678901234567890.05"],
  ["date '1969-12-31'", t.date, "1969-12-31"],
  ["date '1970-01-02'", t.timestamp, 86_400_000],
  ["timestamp '2024-05-17 10:05:03.25'", t.timestamp, Date.parse("2024-05-17T10:05:03.25Z")],
  ["timestamp_ns '2024-05-17 10:05:03'", t.timestamp, Date.parse("2024-05-17T10:05:03Z")],
  ["timestamptz '2024-05-17 10:05:03+02'", t.timestamp, Date.parse("2024-05-17T08:05:03Z")],
  ["timestamp '2024-05-17 10:05:03.000007'", t.text, "2024-05-17T10:05:03.000007Z"],
  ["timestamp '2024-05-17'", t.date, "2024-05-17"],
  ["'0193d4a2-1111-7222-8333-444455556666'::uuid", t.text, "0193d4a2-1111-7222-8333-444455556666"],
  ["'b'::enum('a', 'b')", t.text, "b"],
  ["'\\xff\\x00'::blob", t.bytes, Uint8Array.of(255, 0)],
  ["'42'", t.int, 42],
  ["'{\"a\":[1]}'::json", t.json(), { a: [1] }],
  ["null::int", t.int.default(3), 3],
  [
    "{ a: [1, null], b: date '2020-01-01' }",
    t.record({ a: t.array(t.int.optional()), b: t.date }),
    { a: [1, null], b: "2020-01-01" },
  ],
  ["map { 'k': 1 }", t.json(), { k: 1 }],
  ["['true'::json, '\"true\"', '[1]']", t.array(t.json()), [true, "true", [1]]],
  ["{ a: '[1]'::json, b: '[1]'::json }", t.record({ a: t.json(), b: t.text }), { a: [1], b: "[1]" }],
  ["[{ list: '2'::json }]", t.json(), [{ list: 2 }]],
];

test("DuckDB's types are converted to the declared types", async () => {
  const path = await writeWithDuckDb(`select ${TYPES.map(([sql], index) => `${sql} as "C ${index}"`)}`);
  const Row = t.record(Object.fromEntries(TYPES.map(([, type], index) => [`c${index}`, type])));
  expect(Object.values((await readAllRecords(path, parquet(Row)))[0])).toEqual(TYPES.map(([, , value]) => value));
});

test.each([
  ["if(n = 2, null, n)", t.int, /row 3: in the column "x", expected an int.*null\n.*\n.*\.optional\(\)/],
  ["n * 4503599627370497", t.long, /row 3: .* found 9007199254740994n/],
  ["(n / 8)::decimal(9,3)", t.decimal(2), /row 2: .* found "0\.125"/],
  ["make_timestamp(n)", t.long, /row 2: .*found 0\.001\n.*\n.*t\.instant/],
  ["'[9007199254740993]'::json", t.json(), /row 1: .*9007199254740993/],
  ["'\\xff'::blob", t.text, /row 1: in the column "x"/],
])("%s is invalid for its declared type", async (sql, type, message) => {
  const path = await writeWithDuckDb(`select ${sql} as x from range(3) t(n)`);
  await expect(readAllRecords(path, parquet(t.record({ x: type })))).rejects.toThrow(message);
});

test("the error for a missing column lists the file's columns", async () => {
  const path = await writeWithDuckDb("select 1 as a, 2 as b");
  await expect(readAllRecords(path, parquet(t.record({ c: t.int.optional() })))).rejects.toThrow(
    /"c" was not found\n.*: "a", "b"\./,
  );
});

test("a job decodes only the columns that map reads", async () => {
  const path = await writeWithDuckDb(MIXED, ", row_group_size 2048");
  const bytes = readFileSync(path);
  for (const { at } of await queryDuckDb(
    `select data_page_offset as at from parquet_metadata('${path}') where path_in_schema = 'note'`,
  ))
    bytes.fill(255, Number(at), Number(at) + 20);
  const createJob = (
    key,
  ) => `input: parquet(t.record({ name: t.text, note: t.text, id: t.long })), key: t.text, value: t.long,
    combine: sum, map: (row, emit) => emit(row.${key}, row.id)`;
  const sums = await queryDuckDb(`select name || chr(9) || sum(id) as line from '${path}' group by name order by name`);
  expect((await runDefinition(createJob("name"), bytes, { splitSize: 5000 })).lines).toEqual(
    sums.map(({ line }) => line),
  );
  await expect(runDefinition(createJob("note"), bytes)).rejects.toThrow("the data is corrupt");
});

test("text that map only passes to emit is copied from input to output", async () => {
  const [Row, bytes] = [
    "t.record({ name: t.text })",
    readFileSync(await writeWithDuckDb("select ['é', 'a' || chr(9), ''][n % 3 + 1] as name from range(99) t(n)")),
  ];
  const job = `input: parquet(${Row}), output: parquet(${Row}), key: t.text, value: ${Row}, map: ({ name }, emit) => emit(name, { name })`;
  const { output } = await runDefinition(job, bytes);
  const counts = await queryDuckDb(
    `select name, count(*)::int as n from read_parquet('${output}/part-*') group by name order by name`,
  );
  expect(counts).toEqual(["", "a\t", "é"].map((name) => ({ name, n: 33 })));
});

test("byRange is balanced over a single sorted row group", async () => {
  const bytes = readFileSync(await writeWithDuckDb("select n from range(100000) t(n)", ", compression uncompressed"));
  const job = `input: parquet(t.record({ n: t.int })), key: t.int, value: t.none, partition: byRange(), reducers: 4,
    map: ({ n }, emit) => emit(n, null)`;
  for (const { records } of (await runDefinition(job, bytes)).partitions)
    expect(Math.abs(records - 25_000)).toBeLessThan(2500);
});

test("bad rows can be skipped", async () => {
  const bytes = readFileSync(await writeWithDuckDb("select if(n = 1, null, n) as x from range(3) t(n)"));
  const job = "input: parquet(t.record({ x: t.int })), reducers: 0, map: ({ x }, emit, ctx) => emit(ctx.offset, x)";
  const { lines, text } = await runDefinition(job, bytes, { maxBadRecords: 1 });
  expect([lines, JSON.parse(text["_bad-records.jsonl"]).row]).toEqual([["0\t0", "2\t2"], 2]);
});

test.each([undefined, "gzip"])("DuckDB reads every type that is written, with --compress %s", async (compress) => {
  const job = createAllTypesJob(`parquet(${ALL_TYPES_SOURCE})`, "reducers: 3, partition: (n) => n % 2");
  const { output } = await runDefinition(job, createNumberLines(200), { compress });
  const [row] =
    await queryDuckDb(`select * replace (epoch_ms("timestamp") as "timestamp", hex(bytes) as bytes, hex(text) as text), count(*) over () as rows
    from read_parquet('${output}/part-*') qualify "int" = 4`);
  expect(row).toEqual({
    ...createAllTypesRecord(4),
    long: "34359738367",
    bigint: "-9223372036854775804",
    decimal: "-0.01",
    timestamp: "1000000000004",
    bytes: "04FF",
    text: Buffer.from(createAllTypesRecord(4).text).toString("hex").toUpperCase(),
    list: ["4", null, "7"],
    pair: '[4,"x"]',
    json: '{"n":[4]}',
    rows: "200",
  });
  const read = await readAllRecords(output, parquet(new Function("t", `return ${ALL_TYPES_SOURCE}`)(t)));
  expect(read).toEqual(
    [0, 1].flatMap((odd) => Array.from({ length: 100 }, (_, n) => createAllTypesRecord(2 * n + odd))),
  );
});

test("runs of values and nulls round-trip, and DuckDB finds each value within its column's statistics", async () => {
  const types = { n: t.int, big: t.long, x: t.double, word: t.text, day: t.date };
  const format = parquet(
    t.record(Object.fromEntries(Object.entries(types).map(([name, type]) => [name, type.optional()]))),
  );
  const record = fc.record(
    {
      n: fc.option(fc.integer()),
      big: fc.option(fc.maxSafeInteger()),
      x: fc.option(fc.double()),
      word: fc.option(fc.string({ unit: "binary", maxLength: 40 })),
      day: fc.option(fc.constantFrom("0001-01-01", "1969-12-31", "2024-02-29")),
    },
    { noNullPrototype: true },
  );
  const runs = fc.array(fc.tuple(fc.nat(), fc.oneof(fc.constant(1), fc.nat(20))), { minLength: 1, size: "large" });
  const path = join(createTempDirectory(), "data");
  const property = fc.property(fc.array(record, { minLength: 1, size: "medium" }), runs, async (pool, runs) => {
    const records = [pool[0], ...runs.flatMap(([index, length]) => Array(length).fill(pool[index % pool.length]))];
    const bytes = await writeRecords(format, records);
    expect(await readRecordsInSplits(format, bytes, 997)).toEqual(records);
    writeFileSync(path, bytes);
    const outside = Object.keys(types).map(
      (name) => `(path_in_schema = '${name}' and (${name} < cast_to_type(stats_min_value, ${name})
        or ${name} > cast_to_type(stats_max_value, ${name})))`,
    );
    const [sums] =
      await queryDuckDb(`select count(word)::int as words, sum(n)::double as n, sum(strlen(word))::int as size,
      (select count(*)::int from read_parquet('${path}'), parquet_metadata('${path}') where ${outside.join(" or ")}) as outside,
      (select stats_max_value::int from parquet_metadata('${path}') where path_in_schema = 'n') is not distinct from max(n) as bounded
      from read_parquet('${path}')`);
    expect(sums).toMatchObject({ outside: 0, bounded: true });
    expect(sums.words).toBe(records.filter(({ word }) => word !== null).length);
    expect(sums.n ?? 0).toBe(records.reduce((sum, { n }) => sum + n, 0));
    expect(sums.size ?? 0).toBe(records.reduce((sum, { word }) => sum + Buffer.byteLength(word ?? ""), 0));
  });
  await fc.assert(property, { seed: 8, numRuns: Number(process.env.PARQUET_RUNS ?? 20) });
});

test("0 and -0 remain distinct in a list with repeated values", async () => {
  const format = parquet(t.record({ list: t.array(t.double) }));
  const records = Array(100).fill({ list: [0, -0, 1] });
  expect(await readRecordsInSplits(format, await writeRecords(format, records))).toEqual(records);
});

test("lists whose rows span pages are read from any row", async () => {
  const format = parquet(t.record({ list: t.array(t.record({ n: t.int, text: t.text.optional() })) }));
  const createItem = (n) => ({ n, text: n % 5 ? String(n).padEnd(700, "x") : null });
  const records = Array.from({ length: 1500 }, (_, n) => ({
    list: [createItem(n), createItem(-n - 1), createItem(n + 1e6)].slice(n % 4),
  }));
  const bytes = await writeRecords(format, records);
  expect(JSON.stringify(await readRecordsInSplits(format, bytes, bytes.length >> 3))).toBe(JSON.stringify(records));
});

test("splits of one open file read its footer once, and only their own row groups", async () => {
  const bytes = readFileSync(
    await writeWithDuckDb("select n from range(204800) t(n)", ", row_group_size 2048, compression uncompressed"),
  );
  const buffer = Buffer.alloc(0);
  let bytesRead = 0;
  const file = {
    size: bytes.length,
    async read(into, at) {
      bytesRead += into.length;
      return bytes.subarray(at).copy(into);
    },
  };
  for (let start = 5000; start < 1e6; start += 1e5) {
    const reader = await parquet(t.record({ n: t.int })).openReader({
      path: "data",
      file,
      start,
      end: start + 80,
      buffer,
    });
    await reader.fill();
    expect(reader.next()).toEqual({ n: Math.floor((start / bytes.length) * 204800) });
  }
  expect(bytesRead).toBeLessThan(bytes.readUInt32LE(bytes.length - 8) + 10 * (2048 * 8 + 5000));
});

test("two files with the same path and footer share no decoded pages", async () => {
  const [ascending, descending] = await Promise.all(
    ["n", "999 - n"].map(async (sql) =>
      readFileSync(await writeWithDuckDb(`select ${sql} as n from range(1000) t(n)`, ", compression uncompressed")),
    ),
  );
  const getFooter = (bytes) => bytes.subarray(-8 - bytes.readUInt32LE(bytes.length - 8));
  expect(getFooter(descending)).toEqual(getFooter(ascending));
  const buffer = Buffer.alloc(0);
  async function readSplit(bytes, start, end) {
    const file = { size: bytes.length, read: async (into, at) => bytes.subarray(at).copy(into) };
    const reader = await parquet(t.record({ n: t.int })).openReader({ path: "data", file, start, end, buffer });
    const values = [];
    while (await reader.fill()) for (let row = reader.next(); row; row = reader.next()) values.push(row.n);
    return values;
  }
  const middle = ascending.length / 2;
  expect((await readSplit(ascending, 0, middle)).at(-1)).toBe(499);
  expect((await readSplit(descending, middle, descending.length)).at(-1)).toBe(0);
});

test("row groups are bounded, and the same for any memory budget", async () => {
  const job = `output: parquet(t.record({ text: t.text })), key: t.int, value: t.record({ text: t.text }),
    map: (line, emit) => emit(+line, { text: line.padEnd(25_000, "x") })`;
  const [one, other] = [
    await runDefinition(job, createNumberLines(200)),
    await runDefinition(job, createNumberLines(200), { workers: 1, memory: "110m" }),
  ];
  expect(one.text).toEqual(other.text);
  const groups = await queryDuckDb(
    `select row_group_num_rows::int as rows from parquet_metadata('${one.output}/part-r-00000.parquet')`,
  );
  expect(groups.map(({ rows }) => rows)).toEqual([168, 32]);
});

test.each([1, 40])("cat keeps a column called __proto__, with %i other columns", async (count) => {
  const names = ["__proto__", ...Array.from({ length: count }, (_, n) => `c${n}`)];
  const path = await writeWithDuckDb(`select ${names.map((name, n) => `[${n}] as "${name}"`)}`);
  expect(runCli(".", ["cat", path]).stdout).toBe(`{${names.map((name, n) => `"${name}":[${n}]`)}}\n`);
});

test("cat prints JSON Lines, with every digit", async () => {
  const path = await writeWithDuckDb(
    "select 9007199254740993 as n, 'é' as s, timestamp '2024-05-17' as ts, ['a', null] as list",
  );
  expect(runCli(".", ["cat", path]).stdout).toBe(
    '{"n":9007199254740993,"s":"é","ts":"2024-05-17T00:00:00.000Z","list":["a",null]}\n',
  );
});
