// Most tests call the commands' functions in this process, where a small input needs no worker.
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync, gzipSync } from "node:zlib";
import * as fc from "fast-check";
import * as library from "mapshard";
import { describe, expect, test } from "vitest";
import { formatDeclaration, formatDescription } from "../../src/cli/description.ts";
import { convertFiles } from "../../src/dataset/describe/convert.ts";
import { describeFiles } from "../../src/dataset/describe/describe.ts";
import { DistinctCounter } from "../../src/dataset/describe/distinct-counter.ts";
import { queryDuckDb } from "../support/formats.js";
import { createTempDirectory, generateLines, ROOT, runCli } from "../support/jobs.js";

const describeDirectory = (directory, { csv = {}, columns, ...options } = {}) =>
  describeFiles([directory], csv, { ...options, workers: 1 }, columns);
const describeText = (text, { name = "data.csv", ...options } = {}) =>
  describeDirectory(createTempDirectory({ [name]: text }), options);
const getTypeNames = ({ fields }) => Object.fromEntries(fields.map(({ name, type }) => [name, type.name]));
const toCsv = (rows, delimiter = ",") =>
  rows
    .map(
      (cells) =>
        `${cells.map((cell) => (/[",;|\t\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell)).join(delimiter)}\n`,
    )
    .join("");

/** Evaluates the printed declaration, and reads `directory` with its format. */
function readAsDeclared(directory, description) {
  const body = formatDeclaration(description).replace(/^import (.*) from .*/, "const $1 = library;");
  const format = new Function("library", `${body.replace(/^export /gm, "")} return format;`)(library);
  return library.Dataset.read(directory, format).toArray();
}

async function convertDirectory(directory, outputName, { csv = {}, ...options } = {}) {
  const output = join(createTempDirectory(), outputName);
  await convertFiles([directory], csv, { ...options, output, workers: 1 });
  return output;
}

const convertText = async (files, outputName, options) =>
  readFileSync(await convertDirectory(createTempDirectory(files), outputName, options), "utf8");

describe("the declaration", () => {
  const pad = (number) => String(number).padStart(2, "0");
  const createColumn = (values, toCell, witness) => ({ values, toCell, witness });
  const dates = fc.date({ min: new Date("1900-01-01"), max: new Date("2100-01-01"), noInvalidDate: true });
  /** `witness` is a value that settles the column's type. It is in one random row. */
  const listColumnKinds = ({ decimal, thousands, isDayFirst }) => [
    createColumn(fc.integer(), String, 7),
    createColumn(fc.maxSafeInteger(), String, 2 ** 40),
    createColumn(fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n), String, 2n ** 62n + 1n),
    createColumn(fc.bigInt(0n, 10n ** 22n).map(String), String, "12345678901234567890123"),
    createColumn(fc.nat(99999).map(String), String, "007"),
    createColumn(fc.boolean(), (value) => String(value).toUpperCase(), true),
    createColumn(fc.constantFrom("NA", "-", "1", "a, b", 'say "hi"', "two\nlines", "é漢"), String, "text"),
    createColumn(
      fc.double({ noNaN: true, noDefaultInfinity: true }).map((value) => value + 0),
      (value) => String(value).replace(".", decimal),
      0.5,
    ),
    createColumn(
      fc.integer().map((cents) => cents / 100),
      (value) =>
        value
          .toFixed(2)
          .replace(".", decimal)
          .replace(/\B(?=(\d{3})+\D)/g, thousands),
      1234.56,
    ),
    createColumn(dates.map(Number), (value) => new Date(value).toISOString(), 1),
    createColumn(
      dates.map((date) => date.toISOString().slice(0, 10)),
      (value) => {
        const [year, month, day] = value.split("-");
        return (isDayFirst ? [day, month, year] : [month, day, year]).map(pad).join("/");
      },
      "2024-01-31",
    ),
  ];
  const tables = fc
    .record({
      marks: fc.constantFrom([".", ""], [".", ","], [",", ""], [",", "."]),
      isDayFirst: fc.boolean(),
      delimiter: fc.constantFrom(",", ";", "\t", "|"),
      nullWord: fc.constantFrom("", "NA", "N/A", "null", "-"),
      rowCount: fc.integer({ min: 1, max: 30 }),
    })
    .chain(({ marks: [decimal, thousands], rowCount, ...style }) => {
      const generateColumn = ({ values, toCell, witness }) =>
        fc
          .tuple(
            fc.array(typeof witness === "string" && toCell === String ? values : fc.option(values), {
              minLength: rowCount,
              maxLength: rowCount,
            }),
            fc.nat(rowCount - 1),
          )
          .map(([all, index]) => ({ toCell, values: all.with(index, witness) }));
      const columns = fc.constantFrom(...listColumnKinds({ decimal, thousands, ...style })).chain(generateColumn);
      return fc.array(columns, { minLength: 1, maxLength: 8 }).map((all) => ({ ...style, rowCount, columns: all }));
    });

  test("reads a generated CSV file with the right values, and does not depend on the splits", async () => {
    const property = fc.asyncProperty(tables, async ({ delimiter, nullWord, rowCount, columns }) => {
      const indexes = [...Array(rowCount).keys()];
      const toCells = (row) =>
        columns.map(({ values, toCell }) => (values[row] === null ? nullWord : toCell(values[row])));
      const header = ["key", ...columns.map((_, index) => `c${index}`)];
      const text = toCsv([header, ...indexes.map((row) => [`k${row}`, ...toCells(row)])], delimiter);
      const directory = createTempDirectory({ "data.csv": text });
      const description = await describeDirectory(directory, { splitSize: 300 });
      const rows = await readAsDeclared(directory, description);
      expect(rows.map((row) => Object.values(row).slice(1))).toEqual(
        indexes.map((row) => columns.map(({ values }) => values[row])),
      );
      expect(description.columns.slice(1).map(({ nullCount, distinctCount }) => [nullCount, distinctCount])).toEqual(
        columns.map(({ values }) => [
          values.filter((value) => value === null).length,
          new Set(values.filter((value) => value !== null)).size,
        ]),
      );
      expect((await describeDirectory(directory)).columns).toEqual(description.columns);
    });
    await fc.assert(property, { seed: 1, numRuns: Number(process.env.DESCRIBE_RUNS ?? 10) });
  });

  test("reads generated JSON Lines with the right values", async () => {
    const names = fc.constantFrom("a", "b", "a b", '"', "é");
    const { value } = fc.letrec((tie) => ({
      value: fc.oneof(
        { maxDepth: 3 },
        fc.oneof(fc.constant(null), fc.boolean(), fc.integer(), fc.constantFrom(0.5, 1e-7, "", "x\n", "1")),
        fc.array(tie("value"), { maxLength: 2 }),
        fc.dictionary(names, tie("value"), { maxKeys: 3 }),
      ),
    }));
    const omitNulls = (rows) => JSON.parse(JSON.stringify(rows, (_, member) => member ?? undefined));
    const objects = fc.array(fc.dictionary(names, value, { minKeys: 1 }), { minLength: 1, maxLength: 4 });
    const property = fc.asyncProperty(objects, async (rows) => {
      const directory = createTempDirectory({ "data.jsonl": rows.map((row) => `${JSON.stringify(row)}\n`).join("") });
      const description = await describeDirectory(directory, { splitSize: 100 });
      expect(omitNulls(await readAsDeclared(directory, description))).toEqual(omitNulls(rows));
    });
    await fc.assert(property, { seed: 1, numRuns: Number(process.env.DESCRIBE_RUNS ?? 10) });
  });

  test.each([
    ["repeated names", "Report\n\nid,2024,2024\nx,1,2\n", [["x", 1, 2]]],
    [
      "a point in a file with semicolons",
      "a;b\n1.200;x\n4.50;y\n",
      [
        [1.2, "x"],
        [4.5, "y"],
      ],
    ],
    ["a delimiter at the end of each line", "a,b,\n1,2,\n", [[1, 2]]],
    ["spaces that another column shows to be thousands separators", "a;b\n1 200;1 234,5\n", [[1200, 1234.5]]],
    ["a name with a quote and a line separator", 'id,"a""\u2028"\n1,2\n', [[1, 2]]],
    [
      "NaN among doubles",
      "a,b\n1.25,1\nNaN,2\n",
      [
        [1.25, 1],
        [NaN, 2],
      ],
    ],
  ])("reads %s", async (_, text, expected) => {
    const directory = createTempDirectory({ "data.csv": text });
    expect((await readAsDeclared(directory, await describeDirectory(directory))).map(Object.values)).toEqual(expected);
  });

  test("compiles, and covers a null word in the last row of a large file", () => {
    const cwd = createTempDirectory({
      "big.csv": `id,"unit price"\n${generateLines(200_000, (id) => `${id},${id % 50}.25`)}200000,N/A\n`,
      "tsconfig.json": JSON.stringify({
        compilerOptions: {
          strict: true,
          noEmit: true,
          skipLibCheck: true,
          module: "nodenext",
          paths: { mapshard: [join(ROOT, "dist/types/index.d.ts")] },
        },
      }),
    });
    const { stdout } = runCli(cwd, ["describe", "big.csv", "--schema"]);
    expect(stdout).toContain('"unit price": t.decimal(2).optional(),');
    expect(stdout).toContain('csv(Row, { delimiter: ",", nulls: ["N/A"] })');
    const usage = 'export const row: import("mapshard").Infer<typeof Row> = { id: 1, "unit price": null };';
    writeFileSync(join(cwd, "schema.mts"), stdout + usage);
    execFileSync(process.execPath, [join(ROOT, "node_modules/typescript/bin/tsc"), "-p", cwd], { stdio: "inherit" });
  });
});

describe("type inference", () => {
  test.each([
    [["1", "2147483648"], "t.long"],
    [["1", "9223372036854775807"], "t.bigint"],
    [["1", "9223372036854775808"], "t.text", /no numeric type/],
    [["1.5", "0.12345678901234567890123"], "t.text", /no numeric type/],
    [["0.10000000000000001", "1e-3", "-inf"], "t.double"],
    [["1.5", "9007199254740993"], "t.text", /no numeric type/],
    [["12", "TBD"], "t.text", /because of "TBD"/],
    [["+4930123", "5"], "t.text", /phone numbers/],
    [["+5", "-3"], "t.int"],
    [["1,200", "3"], "t.text", /decimal mark. Set --decimal/],
    [["1,200", "3"], "t.int", undefined, { decimal: "." }],
    [["1,200", "1,234,567"], "t.int"],
    [["1.200", "3.125"], "t.decimal(3)"],
    [["1", "-999"], "t.int.optional()", undefined, { nulls: ["-999"] }],
    [["01/02/2024", "03/04/2024"], "t.text", /Set --date-order to dmy or mdy/],
    [["01/02/2024"], 't.date.dateOrder("mdy")', undefined, { dateOrder: "mdy" }],
    [["13/02/2024", "02/13/2024"], "t.text", /because of "02\/13\/2024"/],
    [["1 Mar 2024 10:00", "2024-03-02"], "t.timestamp"],
    [["2024-03-01T10:00:00.000001Z"], 't.instant.epochUnit("microseconds")'],
    [["2024-03-01T10:00:00.000000001+01:00"], "t.instant"],
    [["2016-12-31T23:59:60Z"], "t.text"],
    [["yes", "no"], "t.text"],
  ])("%j is %s", async (cells, typeName, note = undefined, csv = {}) => {
    const description = await describeText(toCsv([["key", "value"], ...cells.map((cell) => ["k", cell])]), { csv });
    expect(getTypeNames(description).value).toBe(typeName);
    expect(description.notes).toEqual(note ? [expect.stringMatching(note)] : []);
  });

  test("one column settles the decimal mark and the date order of another", async () => {
    const description = await describeText("a;b;c;d\n1.200;0,5;01/02/2024;13/02/2024\n");
    expect(description.columns.map(({ min }) => min)).toEqual(["1200", "0.5", "2024-02-01", "2024-02-13"]);
    expect((await describeText("a;b\n1.200;x\n")).notes).toEqual([expect.stringContaining("Set --decimal")]);
  });

  test("a first row of values gets a note", async () => {
    expect((await describeText("Oslo;1.5\nRome;2.5\n")).notes).toEqual([expect.stringContaining("--no-header")]);
  });

  test.each([
    ["csv", "id,n\n1,5\n2,6\n", "id,n,note\n3,7,x\n"],
    ["jsonl", '{"id":1,"n":5}\n{"id":2,"n":6}\n', '{"id":3,"n":7,"note":"x"}\n'],
  ])("compressed %s files with Hive columns and an added column", async (extension, first, second) => {
    const directory = createTempDirectory({
      [`year=2023/month=01/a.${extension}.gz`]: gzipSync(first),
      [`year=2024/month=12/b.${extension}`]: second,
    });
    const description = await describeDirectory(directory);
    expect(description.columns.at(-2)).toMatchObject({ name: "year", nullCount: 0, distinctCount: 2, max: "2024" });
    const expected = [
      { id: 1, n: 5, note: null, year: 2023, month: "01" },
      { id: 2, n: 6, note: null, year: 2023, month: "01" },
      { id: 3, n: 7, note: "x", year: 2024, month: "12" },
    ];
    expect(await readAsDeclared(directory, description)).toEqual(expected);
    expect(await library.Dataset.read(await convertDirectory(directory, "out.parquet")).toArray()).toEqual(expected);
  });

  test("an object with many names is JSON, and a bad line adds nothing", async () => {
    const lines = `${generateLines(300, (index) => `{"counts":{"k${index}":1}}`)}{"other":1,\n`;
    const options = { name: "data.jsonl", onLog() {} };
    expect(getTypeNames(await describeText(lines, { ...options, maxBadRecords: 1 }))).toEqual({ counts: "t.json()" });
    await expect(describeText(lines, options)).rejects.toThrow(/line 301.*not JSON/s);
  });
});

test("the distinct count is exact up to 1,000 values, and then within 4%", () => {
  const view = new DataView(new ArrayBuffer(64));
  const counter = new DistinctCounter();
  for (let count = 1; count <= 300_000; count++) {
    counter.add(view, 0, Buffer.from(view.buffer).write(`id-${count}`));
    if (count === 1000) expect([counter.isExact, counter.getCount()]).toEqual([true, 1000]);
    if (count % 15_000 === 1001) expect(Math.abs(counter.getCount() / count - 1)).toBeLessThan(0.04);
  }
  expect(counter.isExact).toBe(false);
});

test("the table escapes control characters, and marks estimates", async () => {
  const text = await formatDescription(
    await describeText(`id,\x1b[2Jname\n${generateLines(2000, (id) => `${id},\x1b]0;x\x07`)}`),
  );
  expect(text).toMatch(/\\u001b\[2Jname +text +0 +1 +\\u001b]0;x\\u0007/);
  expect(text).toMatch(/id +int +0 +~[\d,]+ +0 +1999.*~ marks an estimate/s);
  expect(text).not.toMatch(/[^\P{Cc}\n]/u);
});

describe("against DuckDB", () => {
  const TABLE = `SELECT i::INT AS id, i * 4611686018427387 AS big, nullif('é' || i % 7, 'é3') AS name, (i / 8)::DECIMAL(9, 3) AS price,
    sqrt(i) AS root, i % 3 = 0 AS flag, DATE '2024-01-01' + i::INT AS day, lpad(i::VARCHAR, 5, '0') AS zip,
    TIMESTAMP '2024-01-01' + to_microseconds(i * 1000001) AS moment FROM range(500) AS numbers(i)`;
  const EXTENSIONS = ["csv", "jsonl", "parquet"];
  const writeTable = async (extension) => {
    const directory = createTempDirectory();
    await queryDuckDb(`COPY (${TABLE}) TO '${join(directory, `data.${extension}`)}'`);
    return directory;
  };

  test.each(EXTENSIONS)("describe of %s", async (extension) => {
    const { columns } = await describeDirectory(await writeTable(extension), { splitSize: 10_000 });
    expect(columns).toHaveLength(9);
    const checks = columns.map(
      ({ name, nullCount, distinctCount, min, max }) =>
        `count(*) - count(${name}) = ${nullCount} AND count(DISTINCT ${name}) = ${distinctCount}
          AND min(${name}) = '${min}' AND max(${name}) = '${max}' AS ${name}`,
    );
    const [results] = await queryDuckDb(`SELECT ${checks} FROM (${TABLE})`);
    expect(results).toEqual(Object.fromEntries(columns.map(({ name }) => [name, true])));
  });

  test.each(EXTENSIONS)("convert from %s", async (extension) => {
    const directory = await writeTable(extension);
    for (const outputName of ["out.csv.gz", "out.jsonl", "out.json", "out.parquet"]) {
      const output = await convertDirectory(directory, outputName);
      const columns =
        "id::INT AS id, big, name, price::DOUBLE AS price, root, flag, day, zip, epoch_us(moment::TIMESTAMP) AS micros";
      expect(await queryDuckDb(`SELECT ${columns} FROM '${output}'`), outputName).toEqual(
        await queryDuckDb(`SELECT ${columns} FROM (${TABLE})`),
      );
    }
  });
});

describe("convert", () => {
  test("keeps what a type would change", async () => {
    const input =
      "zip,id,at,code,n\n007,12345678901234567890,2024-03-01T10:00:00+02:00,NA,NA\n1,2,2024-03-01T10:00:00Z,,1\n3,4,,DE,2\n";
    expect((await convertText({ "a.csv": input }, "out.jsonl")).split("\n", 2).map((line) => JSON.parse(line))).toEqual(
      [
        { zip: "007", id: "12345678901234567890", at: "2024-03-01T10:00:00+02:00", code: "NA", n: null },
        { zip: "1", id: "2", at: "2024-03-01T10:00:00Z", code: null, n: 1 },
      ],
    );
  });

  test("copies the cells of CSV to TSV, and guards formulas", async () => {
    const files = { "a.csv": 'a;b;c\n1,50;;""\n=1+1;NA;x\n' };
    expect(await convertText(files, "out.tsv")).toBe('a\tb\tc\n1,50\t\t""\n"\'=1+1"\tNA\tx\n');
    expect(await convertText(files, "out.csv", { guardFormulas: false, columns: ["A"] })).toBe('a\n"1,50"\n=1+1\n');
  });

  test("keeps every digit of JSON numbers, also from an array", async () => {
    const line = '{"id":12345678901234567890,"repo":{"name":"x","score":0.12345678901234567890123}}';
    for (const files of [{ "a.jsonl": `${line}\n{}\n` }, { "a.json": `[\n${line},\n{}\n]` }]) {
      const compressedOutput = await convertDirectory(createTempDirectory(files), "out.jsonl.gz");
      expect(String(gunzipSync(readFileSync(compressedOutput)))).toBe(`${line}\n{}\n`);
      expect(await convertText(files, "out.csv", { columns: ["repo.score", "id"] })).toBe(
        'repo.score,id\n0.12345678901234567890123,12345678901234567890\n"",\n',
      );
    }
  });

  test("gives the rows of JSON arrays their partition columns", async () => {
    const files = { "year=2023/a.json": '[\n{"n":1}\n]', "year=2024/a.jsonl": '[{"n":2}]' };
    expect(await convertText(files, "out.csv")).toBe("n,year\n1,2023\n2,2024\n");
  });

  test("selects nested fields of Parquet", async () => {
    const directory = createTempDirectory();
    await queryDuckDb(
      `COPY (FROM (VALUES (1, {'name': 'x', 'stars': 5}), (2, NULL)) AS v(id, repo)) TO '${directory}/a.parquet'`,
    );
    const output = await convertDirectory(directory, "out.parquet", { columns: ["repo.stars", "id"] });
    expect(await queryDuckDb(`FROM '${output}'`)).toEqual([
      { "repo.stars": 5, id: 1 },
      { "repo.stars": null, id: 2 },
    ]);
    await expect(describeDirectory(directory, { columns: ["repo.nmae"] })).rejects.toThrow(/"repo.nmae".*"repo.name"/s);
  });

  test("reads standard input, and leaves no file after a bad record", () => {
    const cwd = createTempDirectory();
    const convert = (input) => runCli(cwd, ["convert", "-", "-o", "out.jsonl", "--quiet"], { input });
    expect(convert("a,b\n1,2\n3,4\n5,6\n7,8\n9\n0,1\n")).toMatchObject({
      status: 1,
      stderr: expect.stringContaining("line 6"),
    });
    expect(existsSync(join(cwd, "out.jsonl"))).toBe(false);
    convert("a,b\n1,x\n");
    expect(readFileSync(join(cwd, "out.jsonl"), "utf8")).toBe('{"a":1,"b":"x"}\n');
  });
});
