import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { csv, Dataset, jsonl, parquet, t, text, words } from "mapshard";
import { describe, expect, test } from "vitest";
import { queryDuckDb } from "../support/formats.js";
import { createTempDirectory, generateLines } from "../support/jobs.js";

function readRows(files, { path = "", format, ...options } = {}) {
  return Dataset.read(join(createTempDirectory(files), path), format).toArray(options);
}

describe("the format of a file", () => {
  test.each([
    ["a.CSV", "id,city\n007,Rome\n", [{ id: "007", city: "Rome" }]],
    ["a.csv.gz", gzipSync("id;city\r\n1;\r\n"), [{ id: "1", city: "" }]],
    ["a.tsv", "a,b\tc\n1,2\t3\n", [{ "a,b": "1,2", c: "3" }]],
    ["a.ndjson", '{"id":9007199254740993}\nnull\n', [{ id: 9007199254740993n }, null]],
    ["lines.json", "[1]\n[2]\n", [[1], [2]]],
    ["array.json", '\ufeff[\n {"a": "\\"],"},\n null, [1, {}]\n]\n', [{ a: '"],' }, null, [1, {}]]],
    ["empty.json", " [ ] ", []],
    ["app.log.1", "a,b\n\nc", ["a,b", "", "c"]],
    ["part-r-00000", '{"a":1}\n', [{ a: 1 }]],
    ["empty.csv", "", []],
  ])("%s", async (name, content, expected) => {
    expect(await readRows({ [name]: content })).toEqual(expected);
  });

  test.each([
    [{ "a.csv": "a\n1\n", "b.jsonl": "{}\n" }, /one format.*a\.csv is csv\(\) and .*b\.jsonl is jsonl\(\)/],
    [{ "part-r-00000": "a\t1\n" }, /Cannot detect the format.*Pass a format/s],
    [{ "a.json": '{\n "rows": []\n}\n' }, /one JSON document/],
    [{ "a.json": '[{"a":1},\n{"a":2}' }, /no closing \]/],
    [{ "a.json": '[{"a":1},\n{a:2}]' }, /a\.json line 2: the element is not JSON/],
    [{ "a.json": "[1,\n2]\n[3]" }, /continues after its JSON array/],
    [{ "a.csv": "a,b\n1,2\n", "b.csv": "3,4\n5,6\n" }, /b\.csv: this file's columns are "3", "4"/],
  ])("rejects %j", async (files, message) => {
    await expect(readRows(files)).rejects.toThrow(message);
  });

  test("a JSON array is read once at any split size, compressed or not", async () => {
    const rows = Array.from({ length: 3000 }, (_, id) => ({ id, note: "é]".repeat(id === 7 ? 200_000 : 20) }));
    const json = JSON.stringify(rows);
    const dataset = Dataset.read(createTempDirectory({ "a.json": json, "b.json.gz": gzipSync(json) }));
    expect(await dataset.sortBy("id").toArray({ splitSize: "8k" })).toEqual(rows.flatMap((row) => [row, row]));
  });
});

describe("untyped CSV", () => {
  const EXPECTED = [
    { item: "tea", amount: "10" },
    { item: "rice", amount: "20" },
  ];

  test.each([
    "Sales,\n,\nitem,amount\ntea,10\nrice,20\n",
    "Sales\nitem,amount\ntea,10\nrice,20\n",
    "Sales, north, 2024\n\nitem;amount\ntea;10\nrice;20\n",
    "\ufeffsep=;\nitem;amount\n;\ntea;10\nrice;20\nTotal;30\n",
  ])("finds the table in %j", async (content) => {
    expect(await readRows({ "a.csv": content })).toEqual(EXPECTED);
  });

  test("skips a row of group labels, but not a header with an unnamed column", async () => {
    expect(await readRows({ "a.csv": "Product,,Sales\nitem,size,amount\ntea,S,10\nrice,M,20\n" })).toHaveLength(2);
    expect(await readRows({ "a.csv": "item,,amount\ntea,S,n/a\nrice,M,20\n" })).toHaveLength(2);
  });

  test("binds each file's columns by name", async () => {
    expect(
      await readRows({ "0.csv": "", "a.csv": "item,amount\ntea,10\n", "b.csv": "Amount|Item\n20|rice\n" }),
    ).toEqual(EXPECTED);
  });

  test("keeps unusual and repeated names", async () => {
    const [row] = await readRows({ "a.csv": ",__proto__,constructor,a,a\n1,2,3,4,5\n" });
    expect(JSON.stringify(row)).toBe('{"":"1","__proto__":"2","constructor":"3","a":"4","a_1":"5"}');
  });

  test("reads one column whose cells contain other delimiters", async () => {
    expect(await readRows({ "a.csv": "note\na;b\nc\nd|e\n" })).toEqual([
      { note: "a;b" },
      { note: "c" },
      { note: "d|e" },
    ]);
  });

  test("takes options", async () => {
    const format = csv({ header: false, delimiter: ":" });
    expect(await readRows({ "a.dat": "a:b\n" }, { format })).toEqual([{ 1: "a", 2: "b" }]);
  });

  test("knows its columns before it runs", async () => {
    const dataset = Dataset.read(
      createTempDirectory({ "a.csv": `a,b\n${generateLines(500, (n) => `${n},"x\n${n}"`)}` }),
    );
    await expect(dataset.select("c").toArray()).rejects.toThrow(/column "c".*Their columns are a, b/s);
    expect(await dataset.select("b").explain()).toMatch(/: columns b$/m);
    expect(await dataset.toArray({ splitSize: 512 })).toEqual(await dataset.toArray());
  });
});

describe("untyped Parquet", () => {
  async function writeParquet(queriesByName) {
    const directory = createTempDirectory();
    const copies = Object.entries(queriesByName).map(
      ([name, query]) => `COPY (${query}) TO '${join(directory, name)}' (FORMAT parquet)`,
    );
    await queryDuckDb(copies.join(";"));
    return directory;
  }

  test("reads each type exactly, even without an extension", async () => {
    const directory = await writeParquet({
      "part-r-00000": `SELECT 1 AS i, 5::BIGINT AS small, 9007199254740993 AS large, 18446744073709551615::UBIGINT AS u,
        1.25::DECIMAL(18, 2) AS price, 12345678901234567.5::DECIMAL(38, 1) AS wide, DATE '2024-02-29' AS "day",
        TIMESTAMP '2024-01-01 00:00:00.000001' AS "at", [1, NULL] AS list, {a: 'é'} AS struct, MAP {'k': 1} AS map,
        NULL::VARCHAR AS "__proto__", 'nan'::DOUBLE AS nan`,
    });
    const [row] = await Dataset.read(directory).toArray();
    expect({ ...row, at: String(row.at) }).toEqual({
      i: 1,
      small: 5,
      large: 9007199254740993n,
      u: "18446744073709551615",
      price: 1.25,
      wide: "12345678901234567.5",
      day: "2024-02-29",
      at: "2024-01-01T00:00:00.000001Z",
      list: [1, null],
      struct: { a: "é" },
      map: [{ key: "k", value: 1 }],
      ["__proto__"]: null,
      nan: Number.NaN,
    });
  });

  test("widens a column over all files", async () => {
    const directory = await writeParquet({
      "a.parquet": "SELECT 1 AS id, 'x' AS name",
      "b.parquet": "SELECT 'y' AS name, 9007199254740993 AS id",
    });
    expect(await Dataset.read(directory).select("id").toArray()).toEqual([{ id: 1n }, { id: 9007199254740993n }]);
  });

  test.each([
    ["SELECT 'x' AS id", /b\.parquet: the column "id" is t\.text here, but t\.int/],
    ["SELECT 2 AS other", /b\.parquet: this file's columns are "other"/],
  ])("rejects a second file of %s", async (query, message) => {
    const directory = await writeParquet({ "a.parquet": "SELECT 1 AS id", "b.parquet": query });
    await expect(Dataset.read(directory).toArray()).rejects.toThrow(message);
  });
});

describe("partition directories", () => {
  test("DuckDB's become columns, below the input path", async () => {
    const output = join(createTempDirectory(), "base=1");
    const values = "VALUES (1, 2024, '007'), (2, 2025, 'a/b é'), (3, 2025, NULL)";
    await queryDuckDb(
      `COPY (FROM (${values}) v(id, year, code)) TO '${output}' (FORMAT parquet, PARTITION_BY (year, code))`,
    );
    const expected = [
      { id: 1, year: 2024, code: "007" },
      { id: 2, year: 2025, code: "a/b é" },
      { id: 3, year: 2025, code: null },
    ];
    const Row = t.record({ id: t.int, year: t.int, code: t.text.optional() });
    for (const dataset of [
      Dataset.read(output),
      Dataset.read(`${output}/*/*/*.parquet`),
      Dataset.read(output, parquet(Row)),
    ])
      expect(await dataset.sortBy("id").toArray()).toEqual(expected);
    expect(await Dataset.read(join(output, "year=2024")).toArray()).toEqual([{ id: 1, code: "007" }]);
  });

  test("a column of the files takes precedence", async () => {
    const Row = t.record({ day: t.date });
    const expected = [{ day: "2024-03-05" }];
    for (const format of [undefined, csv(Row)])
      expect(await readRows({ "day=2024-03/a.csv": "day\n2024-03-05\n" }, { format })).toEqual(expected);
    for (const format of [undefined, jsonl(Row)])
      expect(await readRows({ "day=2024-03/a.jsonl": '{"day":"2024-03-05"}\n' }, { format })).toEqual(expected);
  });

  test("a value must fit its declared type", async () => {
    const format = csv(t.record({ id: t.int, year: t.int }));
    await expect(readRows({ "year=x/a.csv": "id\n1\n" }, { format })).rejects.toThrow(/directory column "year"/);
  });
});

test.each([
  [words(), /Each row is a t\.text/],
  [text(), /Their columns are key, value/],
  [csv(t.row), /Each row is a t\.row/],
])("the schema of a typed format is known (%#)", async (format, message) => {
  const dataset = Dataset.read(createTempDirectory({ a: "a\tb\n" }), format);
  await expect(dataset.select("c").toArray()).rejects.toThrow(message);
});

test("raw rows come back from worker threads", async () => {
  const rows = await readRows({ "a.csv": "left;right\n1;2\n" }, { format: csv(t.row), workers: 2 });
  expect(rows.map((row) => row.get("right"))).toEqual(["2"]);
});
