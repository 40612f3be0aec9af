import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parquetSchema } from "hyparquet";
import { parquet, t } from "mapshard";
import { describe, expect, test } from "vitest";
import { normalizeSchema } from "../../src/formats/parquet/read/schema.ts";
import { queryDuckDb, readAllRecords, readRecordsInSplits } from "../support/formats.js";
import { createTempDirectory, runCli } from "../support/jobs.js";
import { getFixturePath, readFixture, writeRecords, writeWithDuckDb } from "./support.js";

// Otherwise any two instants would be equal, since they have no properties.
expect.addEqualityTesters([
  (a, b) => (a instanceof Temporal.Instant ? b?.epochNanoseconds === a.epochNanoseconds : undefined),
]);

const END_OF_TIME = "9999-12-31T23:59:59.999999Z";
const NANOS = "2023-11-14T22:13:20.123456789Z";
const toInstant = (text) => Temporal.Instant.from(text);
const readRows = (bytes, fields) => readRecordsInSplits(parquet(t.record(fields)), bytes);

/** The value of a one-row column that DuckDB writes. */
async function readValue(sql, type) {
  const [{ x }] = await readAllRecords(await writeWithDuckDb(`select ${sql} as x`), parquet(t.record({ x: type })));
  return x;
}

describe("a scalar from pyarrow", () => {
  const bytes = readFixture("pyarrow-scalars");
  const TEXTS = {
    end_of_time: END_OF_TIME,
    nanos: NANOS,
    before_epoch: "1969-12-31T23:59:59.999999999Z",
    time_millis: "12:34:56.500",
    time_micros: "12:34:56.500",
    time_nanos: "12:34:56.000000001",
    far_date: "-5877641-06-23",
    uint64: "18446744073709551615",
    int64: "-9223372036854775808",
    small_decimal: "1.50",
    wide_decimal: `-${"1234567890".repeat(6)}.05`,
    half: "1.5",
    fixed: "abc",
    uuid: "00000000-0000-0000-0000-000000000005",
  };
  /** For each depth: its column's suffix, its type around a scalar type, and its value around a scalar. */
  const DEPTHS = [
    ["", (type) => type, (value) => value],
    ["_list", t.array, (value) => [value]],
    ["_struct", (innerValue) => t.record({ innerValue }), (innerValue) => ({ innerValue })],
    ["_map", (type) => t.array(t.tuple(t.text, type)), (value) => [[value === null ? "k" : "__proto__", value]]],
  ];

  test.each([
    ...Object.entries(TEXTS).map(([name, text]) => [name, "text", text]),
    ["end_of_time", "timestamp", Date.parse("9999-12-31T23:59:59.999Z")],
    ["end_of_time", "instant", toInstant(END_OF_TIME)],
    ["nanos", "timestamp", 1_700_000_000_123],
    ["nanos", "instant", toInstant(NANOS)],
    ["nanos", "double", Number("1700000000123.456789")],
    ["before_epoch", "timestamp", -1],
    ["int64", "bigint", -(2n ** 63n)],
    ["uint64", "double", 2 ** 64],
    ["small_decimal", "double", 1.5],
    ["fixed", "bytes", Uint8Array.of(97, 98, 99)],
  ])("%s as t.%s is the same at every depth", async (name, kind, expected) => {
    for (const [suffix, wrapType, wrapValue] of DEPTHS) {
      const rows = await readRows(bytes, { [name + suffix]: wrapType(t[kind].optional()) });
      expect(rows.map((row) => row[name + suffix])).toEqual([wrapValue(expected), wrapValue(null)]);
    }
  });

  test.each([
    ["end_of_time", "long", "t.instant"],
    ["nanos", "bigint", "t.instant"],
    ["time_micros", "long", "t.text"],
    ["uint64", "bigint", "t.text"],
    ["wide_decimal", "long", "t.text"],
    ["far_date", "date", "t.text"],
    ["far_date", "instant", "t.text"],
  ])("%s as t.%s is an error that names %s, at every depth", async (name, kind, hint) => {
    for (const [suffix, wrapType] of DEPTHS) {
      const reading = readRows(bytes, { [name + suffix]: wrapType(t[kind].optional()) });
      await expect(reading).rejects.toMatchObject({ hint: expect.stringContaining(hint) });
    }
  });

  test("is printed by cat with every digit", () => {
    const [line] = runCli(".", ["cat", getFixturePath("pyarrow-scalars")]).stdout.split("\n");
    const row = JSON.parse(line, (_, value, { source }) => (typeof value === "number" ? source : value));
    for (const [name, text] of Object.entries({ ...TEXTS, small_decimal: "1.5", fixed: "61 62 63" })) {
      const nested = [row[`${name}_list`][0], row[`${name}_struct`].inner_value, Object.entries(row[`${name}_map`])];
      expect([row[name], ...nested]).toEqual([text, text, text, [["__proto__", text]]]);
    }
  });

  test("keeps its digits and the key __proto__ in t.json(), or names a type that does", async () => {
    const [{ nanos_map: map }] = await readRows(bytes, { nanos_map: t.json() });
    expect(Object.entries(map)).toEqual([["__proto__", NANOS]]);
    const hint = expect.stringContaining("t.array(t.record({ key");
    await expect(readRows(bytes, { int64_map: t.json() })).rejects.toMatchObject({ hint });
    const [{ int64_map: entries }] = await readRows(bytes, {
      int64_map: t.array(t.record({ key: t.text, value: t.bigint.optional() })),
    });
    expect(entries).toEqual([{ key: "__proto__", value: -(2n ** 63n) }]);
  });
});

test("INT96 is exact", async () => {
  const [row] = await readRows(readFixture("pyarrow-int96"), { endOfTime: t.instant, nanos: t.array(t.timestamp) });
  expect(row).toEqual({ endOfTime: toInstant(END_OF_TIME), nanos: [-1] });
});

test("a TIME is the same text from Polars and from DuckDB", async () => {
  expect(await readRows(readFixture("polars-time"), { opens: t.text })).toEqual([{ opens: "12:34:56.500" }]);
  expect(await readValue("time '12:34:56.5'", t.text)).toBe("12:34:56.500");
});

test("fastparquet's 32-bit dictionary indexes are read", async () => {
  const rows = await readRows(readFixture("fastparquet-category"), { name: t.text.optional() });
  expect(rows.map(({ name }) => name)).toEqual(Array(3).fill(["0", "x32999", null, "x7"]).flat());
});

test("cat keeps the order of columns whose names are integers, and both of two with one name", () => {
  expect(runCli(".", ["cat", getFixturePath("pyarrow-names")]).stdout).toBe('{"2024":1,"2023":2,"2023":3}\n');
});

test.each([
  ["interval '14 months 3 days 4.5 seconds'", t.text, "P14M3DT4.5S"],
  ["'infinity'::timestamp", t.text, "+294247-01-10T04:00:54.775807Z"],
  ["timestamp '1970-01-01 00:00:01'", t.timestamp, 1000],
  ["[timestamp '1970-01-01 00:00:01']", t.array(t.timestamp), [1000]],
  ["timestamp '2024-05-17 10:05:03.25'", t.long, Date.parse("2024-05-17T10:05:03.25Z")],
  ["date '1970-01-02'", t.instant, toInstant("1970-01-02T00:00Z")],
  ["[1609459200]", t.array(t.timestamp.epochUnit("seconds")), [1_609_459_200_000]],
  ["1700000000123456789", t.instant.epochUnit("nanoseconds"), toInstant(NANOS)],
  ["9007199254740991::decimal(38,0)", t.long, Number.MAX_SAFE_INTEGER],
  ["['é']", t.array(t.bytes), [Uint8Array.of(0xc3, 0xa9)]],
  [`'{"a":[1]}'`, t.json(), { a: [1] }],
  [
    "[['1', '2'], ['3', '4']]",
    t.array(t.tuple(t.int, t.text)),
    [
      [1, "2"],
      [3, "4"],
    ],
  ],
  [
    "map { 'x': [0], 'b': [1], 'a': [2, 3] }",
    t.record({ a: t.array(t.text), b: t.array(t.int), c: t.int.default(7) }),
    { a: ["2", "3"], b: [1], c: 7 },
  ],
  ["map { { a: 1 }: 2, { a: 3 }: 4 }", t.json(), { '{"a":1}': 2, '{"a":3}': 4 }],
  [
    "[{ 'Zip Code': 1, other: [2] }, null]",
    t.array(t.record({ zipCode: t.int, zip_code: t.text }).optional()),
    [{ zipCode: 1, zip_code: "1" }, null],
  ],
  [
    `{ id: 9007199254740993, "at": timestamp '9999-12-31 23:59:59.999999' }::variant`,
    t.record({ id: t.bigint, at: t.instant }),
    { id: 2n ** 53n + 1n, at: toInstant(END_OF_TIME) },
  ],
  ["[9007199254740993]::variant", t.text, "[9007199254740993]"],
])("%s is read as declared", async (sql, type, expected) => {
  expect(await readValue(sql, type)).toEqual(expected);
});

test.each([
  ["{ zip_code: 1 }", t.record({ zip: t.int.optional() }), /"zip" was not found in "x"\n.*: "zip_code"\./],
  ["{ zip_code: 1, 'zip code': 2 }", t.record({ zipCode: t.int }), /matches the columns "zip_code", "zip code" in "x"/],
  [
    "[{ n: null::int }]",
    t.array(t.record({ n: t.int })),
    /in the column "x\[\]\.n", .* found null\n.*\n.*\.optional\(\)/,
  ],
  ["[1, 2, 3]", t.tuple(t.int, t.int), /expected an array of 2/],
  ["1.0000000001::decimal(18,10)", t.decimal(2), /found "1\.0000000001"/],
  ["1609459200", t.timestamp, /epochUnit\("seconds"\)/],
  ["'hello'", t.json(), /expected JSON.*\n.*\n.*t\.text/],
])("%s is an error", async (sql, type, message) => {
  await expect(readValue(sql, type)).rejects.toThrow(message);
});

test("cat prints each type of a variant exactly, shredded or not", async () => {
  const values = [
    ["{ a: 1, __proto__: [1.5, null] }", { a: 1, ["__proto__"]: [1.5, null] }],
    ["{ a: 'text', b: true }", { a: "text", b: true }],
    ["12345678901234567890.12", "12345678901234567890.12"],
    ["timestamp '9999-12-31 23:59:59.999999'", END_OF_TIME],
    ["timestamp_ns '2023-11-14 22:13:20.123456789'", NANOS],
    ["time '01:02:03'", "01:02:03"],
    ["date '2020-02-29'", "2020-02-29"],
    ["repeat('é', 40)", "é".repeat(40)],
    ["range(300)", Array.from({ length: 300 }, (_, n) => n)],
    ["null", null],
  ];
  const path = await writeWithDuckDb(`from (values ${values.map(([sql]) => `((${sql})::variant)`)}) t(v)`);
  const lines = runCli(".", ["cat", path]).stdout.trimEnd().split("\n");
  expect(lines.map((line) => JSON.parse(line).v)).toEqual(values.map(([, expected]) => expected));
});

describe("the layouts of older writers", () => {
  const createLeaf = (repetition_type, name) => [{ repetition_type, name, type: "INT32" }];
  const createGroup = (repetition_type, name, children, converted_type) => [
    { repetition_type, name, converted_type, num_children: children.length },
    ...children.flat(),
  ];
  const createList = (child) => createGroup("OPTIONAL", "x", [child], "LIST");
  const [a, b] = [createLeaf("REQUIRED", "a"), createLeaf("OPTIONAL", "b")];
  /** Each leaf is shown as its definition and repetition levels. */
  function formatNode({ kind, item, fields, definition, repetition }) {
    if (kind === "leaf") return `${definition}/${repetition}`;
    return item ? `${kind}<${formatNode(item)}>` : `{${fields.map((field) => `${field.name}: ${formatNode(field)}`)}}`;
  }

  test.each([
    ["list<1/1>", createLeaf("REPEATED", "x")],
    ["list<2/1>", createList(createLeaf("REPEATED", "element"))],
    ["list<3/1>", createList(createGroup("REPEATED", "bag", [b]))],
    ["list<{a: 2/1,b: 3/1}>", createList(createGroup("REPEATED", "element", [a, b]))],
    ["list<{a: 2/1}>", createList(createGroup("REPEATED", "array", [a]))],
    ["list<{a: 2/1}>", createList(createGroup("REPEATED", "x_tuple", [a]))],
    ["list<list<3/2>>", createList(createGroup("REPEATED", "array", [createLeaf("REPEATED", "array")], "LIST"))],
    [
      "map<{key: 2/1,value: 3/1}>",
      createGroup("OPTIONAL", "x", [createGroup("REPEATED", "map", [a, b])], "MAP_KEY_VALUE"),
    ],
  ])("%s (%#)", (expected, elements) => {
    const [node] = normalizeSchema(parquetSchema({ schema: createGroup("REQUIRED", "root", [elements]) }));
    expect(formatNode(node)).toBe(expected);
  });
});

describe("writing", () => {
  test.each([
    [t.instant, NANOS, "epoch_ns", "1700000000123456789"],
    [t.instant.epochUnit("microseconds"), END_OF_TIME, "epoch_us", "253402300799999999"],
  ])("an instant round-trips, and DuckDB reads it (%#)", async (type, text, getEpoch, epoch) => {
    const format = parquet(t.record({ time: type, times: t.array(type.optional()) }));
    const records = Array(9).fill({ time: toInstant(text), times: [toInstant(text), null] });
    const path = join(createTempDirectory(), "data");
    writeFileSync(path, await writeRecords(format, records));
    expect(await readRecordsInSplits(format, readFileSync(path))).toEqual(records);
    const sql = `select distinct ${getEpoch}("time") as a, ${getEpoch}(times[1]) as b from read_parquet('${path}')`;
    expect(await queryDuckDb(sql)).toEqual([{ a: epoch, b: epoch }]);
  });

  test.each([
    [t.instant, END_OF_TIME, 'epochUnit("microseconds")'],
    [t.instant.epochUnit("microseconds"), NANOS, 'round("microsecond")'],
  ])("an instant that the column's unit cannot represent is an error (%#)", async (type, text, hint) => {
    const writing = writeRecords(parquet(t.record({ time: type })), [{ time: toInstant(text) }]);
    await expect(writing).rejects.toMatchObject({ hint: expect.stringContaining(hint) });
  });

  test("the key __proto__ of a t.json() round-trips", async () => {
    const format = parquet(t.record({ json: t.json(), list: t.array(t.json()) }));
    const text = '[{"json":{"__proto__":{"a":1}},"list":[{"__proto__":2},"x",null]}]';
    expect(JSON.stringify(await readRecordsInSplits(format, await writeRecords(format, JSON.parse(text))))).toBe(text);
  });
});
