import { readFileSync } from "node:fs";
import { parquet, t } from "mapshard";
import { expect, test } from "vitest";
import { queryDuckDb } from "../support/formats.js";
import { runDefinition } from "../support/jobs.js";
import { readFixture, writeRecords, writeWithDuckDb } from "./support.js";

/** Returns the bad records if the job reads only `fieldNames`, and the number of reads before the footer. */
async function scanFile(bytes, type, fieldNames) {
  const footerStart = bytes.length - 8 - bytes.readUInt32LE(bytes.length - 8);
  const result = { errors: [], pageReadCount: 0 };
  const file = {
    size: bytes.length,
    async read(buffer, position) {
      if (position < footerStart) result.pageReadCount++;
      return bytes.subarray(position).copy(buffer);
    },
  };
  const request = {
    path: "input",
    file,
    start: 0,
    end: file.size,
    buffer: Buffer.alloc(0),
    requiredColumns: new Set(fieldNames),
  };
  const reader = await parquet(type).openReader(request);
  while (await reader.fill()) {
    for (let isDone = false; !isDone;) {
      try {
        isDone = reader.next() === undefined;
      } catch (error) {
        if (error.details) throw error;
        result.errors.push(`${reader.offset}: ${error.message}`);
      }
    }
  }
  return result;
}

/** Returns the bad records of the column `name`, having checked that they do not depend on whether it is read. */
async function findBadRecords(bytes, name, type) {
  const Row = t.record({ [name]: type });
  const { errors } = await scanFile(bytes, Row, [name]);
  expect((await scanFile(bytes, Row, [])).errors, `${name} as ${type.name}`).toEqual(errors);
  return errors;
}

const COLUMNS = {
  small: "n::int",
  nullable: "if(n = 1, null, n)",
  allNull: "null::int",
  aboveInt: "2147483646 + n",
  belowLong: "-9007199254740990 - n",
  unsigned: "(2147483646 + n)::uinteger",
  aboveBigint: "9223372036854775806::ubigint + n::ubigint",
  fraction: "n / 2",
  aboveFloat: "[1, 1e300, 'infinity'::double][n + 1]",
  cents: "(n / 4)::decimal(9,2)",
  wideCents: "(n / 4)::decimal(38,2)",
  longCents: "(9999999999999.98 + n * 0.01)::decimal(18,2)",
  day: "date '9999-12-30' + n::int",
  micros: "make_timestamp(n * 1000 + n % 2)",
  endless: "[timestamp '2024-01-01', timestamp '2024-01-02', 'infinity'][n + 1]",
  seconds: "[0, 1609459200, 1609459200000][n + 1]",
  clock: "time '01:02:03'",
  flag: "n = 1",
  digits: "['1', '2x', '3'][n + 1]",
  blob: "['a'::blob, 'b\\xff', 'c'][n + 1]",
};
const SCALAR_TYPES = [
  ...["int", "long", "bigint", "float", "double", "boolean", "date", "timestamp", "instant", "text", "bytes"].map(
    (kind) => t[kind],
  ),
  ...[t.int.optional(), t.decimal(1), t.decimal(2), t.json()],
];

test.each([
  ["a column", (sql) => sql, (type) => type],
  ["a list", (sql) => `[${sql}]`, t.array],
  ["a struct", (sql) => `{ v: ${sql} }`, (v) => t.record({ v })],
])("the bad records of %s do not depend on whether it is read, for any pair of types", async (_, wrapSql, wrapType) => {
  const columns = Object.entries(COLUMNS).map(([name, sql]) => `${wrapSql(sql)} as "${name}"`);
  const bytes = readFileSync(await writeWithDuckDb(`select ${columns} from range(3) t(n)`));
  const counts = new Set();
  for (const name of Object.keys(COLUMNS))
    for (const type of [...SCALAR_TYPES.map((scalar) => wrapType(scalar)), t.json()])
      counts.add((await findBadRecords(bytes, name, type)).length);
  expect([...counts].sort()).toEqual([0, 1, 2, 3]);
});

const NULL_ROWS = [[{ n: 1 }], [], [{ n: 2 }], null, [{ n: 3 }], [null], [{ n: 4 }], [{ n: null }]];
const createItemsType = (optionalDepths) => {
  const wrap = (depth, type) => (optionalDepths.includes(depth) ? type.optional() : type);
  return wrap(0, t.array(wrap(1, t.record({ n: wrap(2, t.long) }))));
};

test.each([
  ["pyarrow", () => readFixture("pyarrow-nulls")],
  ["Polars", () => readFixture("polars-nulls")],
  [
    "DuckDB",
    async () =>
      readFileSync(
        await writeWithDuckDb(`select unnest('${JSON.stringify(NULL_ROWS)}'::json::struct(n int)[][]) as items`),
      ),
  ],
  [
    "mapshard",
    () =>
      writeRecords(
        parquet(t.record({ items: createItemsType([0, 1, 2]) })),
        NULL_ROWS.map((items) => ({ items })),
      ),
  ],
])("a null at any depth is found in an unread column from %s", async (_, getBytes) => {
  const bytes = await getBytes();
  for (const [optionalDepths, row] of [
    [[1, 2], 3],
    [[0, 2], 5],
    [[0, 1], 7],
  ]) {
    const errors = await findBadRecords(bytes, "items", createItemsType(optionalDepths));
    expect(errors.map((error) => Number.parseInt(error, 10))).toEqual([row]);
  }
});

test("no page is read of columns whose statistics prove that they are valid", async () => {
  const columns = [
    ["n", t.int],
    ["n::ubigint", t.bigint],
    ["n / 2", t.float],
    ["(n / 4)::decimal(38,2)", t.decimal(2)],
    ["'x' || n", t.text],
    ["n = 1", t.boolean],
    ["if(n = 1, null, n)", t.long.default(0)],
    ["date '2024-01-01' + n::int", t.date],
    ["make_timestamp(n)", t.timestamp],
    ["make_timestamp(n)", t.instant],
    ["[{ a: n, b: 'x' }]", t.array(t.record({ a: t.int, b: t.text }))],
    ["map { 'k': n }", t.json()],
  ];
  const path = await writeWithDuckDb(
    `select ${columns.map(([sql], index) => `${sql} as c${index}`)} from range(3) t(n)`,
  );
  const Row = t.record(Object.fromEntries(columns.map(([, type], index) => [`c${index}`, type])));
  expect(await scanFile(readFileSync(path), Row, [])).toEqual({ errors: [], pageReadCount: 0 });
  const int96 = await scanFile(readFixture("pyarrow-int96"), t.record({ endOfTime: t.timestamp.optional() }), []);
  expect(int96.pageReadCount).toBe(0);
});

test("an unread column is decoded only in the row groups that may be invalid", async () => {
  const path = await writeWithDuckDb(
    "select if(n = 5000, null, n) as x from range(20480) t(n)",
    ", row_group_size 2048",
  );
  const [unread, read] = [
    await scanFile(readFileSync(path), t.record({ x: t.int }), []),
    await scanFile(readFileSync(path), t.record({ x: t.int }), ["x"]),
  ];
  expect(unread.errors).toEqual([expect.stringMatching(/^5000: /)]);
  expect(unread.pageReadCount * 10).toBe(read.pageReadCount);
});

const SALES = `select 'city ' || n % 3 as city, if(n % 2 = 1, null, n) as qty, [n] as tags, 9007199254740993 as undeclared
  from range(40000) t(n)`;
const createJob = (map) =>
  `input: parquet(t.record({ city: t.text, qty: t.int })), key: t.text, value: t.int, combine: sum, map: ${map}`;
const formatSale = (n) =>
  `{"city":"city ${n % 3}","qty":${n % 2 ? null : n},"tags":[${n}],"undeclared":9007199254740993}`;

test.each([
  ["names a field", "(row, emit) => emit(row.city, 1)", { splitSize: 100_000 }],
  ["lets the row escape", '(row, emit) => emit(Reflect.get(row, "city"), 1)', {}],
])("a map that %s skips the same rows, and each is saved complete", async (_, map, options) => {
  const bytes = readFileSync(await writeWithDuckDb(SALES, ", row_group_size 16384"));
  const { lines, text } = await runDefinition(createJob(map), bytes, { maxBadRecords: 20_000, ...options });
  expect(lines).toEqual(["city 0\t6667", "city 1\t6666", "city 2\t6667"]);
  const saved = text["_bad-records.jsonl"]
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect(saved.map(({ row, record }) => `${row} ${record}`).join("\n")).toBe(
    Array.from({ length: 20_000 }, (_, index) => `${2 * index + 2} ${formatSale(2 * index + 1)}`).join("\n"),
  );
});

test.each([
  ["a bad record", "(row, emit) => emit(row.city, 1)", 1],
  ["ctx.skip", '(row, emit, ctx) => ctx.skip("no")', 0],
  ["an exception", '() => { throw new Error("no"); }', 0],
])("the error for %s shows the complete row", async (_, map, row) => {
  const bytes = readFileSync(await writeWithDuckDb(`${SALES} limit 2`));
  await expect(runDefinition(createJob(map), bytes)).rejects.toThrow(`record: ${formatSale(row)}`);
});

test("a corrupt column that the job does not declare is omitted from a saved row", async () => {
  const path = await writeWithDuckDb("select 'Oslo' as city, null::int as qty, 'x' as note");
  const [{ start }] = await queryDuckDb(
    `select data_page_offset::int as start from parquet_metadata('${path}') where path_in_schema = 'note'`,
  );
  const bytes = readFileSync(path).fill(255, start, start + 10);
  const { text } = await runDefinition(createJob("(row, emit) => emit(row.city, 1)"), bytes, { maxBadRecords: 1 });
  expect(JSON.parse(text["_bad-records.jsonl"]).record).toBe('{"city":"Oslo","qty":null}');
});

test("invalid UTF-8 in a string column fails the job, since only a job that reads the column could skip it", async () => {
  const bytes = readFileSync(await writeWithDuckDb("select 'Oslo' as city, 1 as qty", ", compression uncompressed"));
  bytes[bytes.indexOf("Oslo")] = 0xff;
  const running = runDefinition(createJob("(row, emit) => emit(row.city, 1)"), bytes, { maxBadRecords: 1 });
  await expect(running).rejects.toThrow(/row 1: the string column "city" has invalid UTF-8\n.*\n.*t\.bytes/);
  expect((await scanFile(bytes, t.record({ city: t.bytes }), ["city"])).errors).toEqual([]);
});
