import { chmodSync, readdirSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync, inflateSync } from "node:zlib";
import { byHash, byList, byRange, csv, Dataset, jsonl, lines, parquet, runJob, sequenceFile, t, text } from "mapshard";
import { describe, expect, test } from "vitest";
import { queryDuckDb } from "../support/formats.js";
import { createJobSource, createTempDirectory, generateLines, readFiles, runDefinition } from "../support/jobs.js";

const createOutputPath = (name = "out") => join(createTempDirectory(), name);

function readPartFiles(directory, encoding) {
  return Object.fromEntries(Object.entries(readFiles(directory, encoding)).filter(([name]) => !name.startsWith("_")));
}

/** Rows that compress moderately, in a CSV file. */
function readSales(rowCount) {
  const formatRow = (id) => `${id},${["Rome", "Oslo", "Lima"][id % 3]},${Math.imul(id, 0x9e3779b9).toString(36)}`;
  return Dataset.read(createTempDirectory({ "a.csv": `id,city,note\n${generateLines(rowCount, formatRow)}` }));
}

describe("write", () => {
  test("names files by their format, and can replace them", async () => {
    const output = createOutputPath();
    await Dataset.from([{ a: 1, b: undefined }]).write(output);
    expect(readPartFiles(output)).toEqual({ "part-m-00000.jsonl": '{"a":1}\n' });
    await Dataset.from(["b", "a"])
      .sortBy((line) => line)
      .write(output, lines(), { overwrite: true, compress: "gzip" });
    expect(Object.keys(readPartFiles(output))).toEqual(["part-r-00000.txt.gz"]);
    expect(await Dataset.read(output).toArray()).toEqual(["a", "b"]);
  });

  test("combines small inputs, and omits empty files", async () => {
    const input = createTempDirectory(
      Object.fromEntries(Array.from({ length: 50 }, (_, n) => [`${n}.csv`, `n\n${n}\n`])),
    );
    expect((await Dataset.read(input).write(createOutputPath(), csv())).files).toMatchObject([{ records: 50 }]);
    const filtered = readSales(1000).filter((row) => row.id === "999");
    const { files } = await filtered.write(createOutputPath(), csv(), { splitSize: "1k" });
    expect(files.map(({ records }) => records)).toEqual([0, 1]);
  });

  test("infers one Parquet schema from all rows", async () => {
    const rows = Array.from({ length: 500 }, (_, id) => ({ id, price: id, mixed: id }));
    rows.push({
      id: 2n ** 60n,
      price: 0.5,
      mixed: "x",
      at: new Date(1),
      huge: 10n ** 30n,
      nested: { tags: ["é", null], bytes: Uint8Array.of(1) },
      nothing: null,
    });
    const output = createOutputPath();
    const result = await Dataset.from(rows).write(output, parquet(), { splitSize: "1k" });
    expect(result.files.length).toBeGreaterThan(2);
    const columns = await queryDuckDb(`DESCRIBE FROM '${output}/part-m-00000.parquet'`);
    expect(columns.map((column) => `${column.column_name} ${column.column_type}`)).toEqual([
      "id BIGINT",
      "price DOUBLE",
      "mixed JSON",
      "at TIMESTAMP WITH TIME ZONE",
      "huge VARCHAR",
      "nested STRUCT(tags VARCHAR[], bytes BLOB)",
      "nothing VARCHAR",
    ]);
    const query = `SELECT id, price, mixed, epoch_ms("at") AS ms, huge, nested.tags FROM '${output}/*.parquet' WHERE id > 498`;
    expect(await queryDuckDb(query)).toEqual([
      { id: "499", price: 499, mixed: "499", ms: null, huge: null, tags: null },
      { id: String(2n ** 60n), price: 0.5, mixed: '"x"', ms: "1", huge: String(10n ** 30n), tags: ["é", null] },
    ]);
  });

  test("keeps declared types beside inferred ones, and the bad records", async () => {
    const input = createTempDirectory({ "a.csv": "day,price\n2024-01-01,1.50\nx,1\n" });
    const output = createOutputPath();
    await Dataset.read(input, csv(t.record({ day: t.date, price: t.decimal(2) })))
      .map((row) => ({ ...row, isCheap: row.price < 2 }))
      .write(output, parquet(), { maxBadRecords: 1 });
    const columns = await queryDuckDb(`DESCRIBE FROM '${output}/*.parquet'`);
    expect(columns.map((column) => column.column_type)).toEqual(["DATE", "DECIMAL(15,2)", "BOOLEAN"]);
    expect(readFiles(output)["_bad-records.jsonl"]).toContain("x,1");
  });

  test("gives every CSV file the columns of all rows", async () => {
    const output = createOutputPath();
    const rows = [{ a: "x,y" }, {}, { b: -1e21, a: new Date(0) }, { c: [1n, { d: null }], b: true }];
    await Dataset.from(rows).write(output, csv(), { maxFileSize: 20 });
    expect(Object.values(readPartFiles(output))).toEqual([
      'a,b,c\n"x,y",,\n,,\n',
      "a,b,c\n1970-01-01T00:00:00.000Z,-1e+21,\n",
      'a,b,c\n,true,"[1,{""d"":null}]"\n',
    ]);
    expect(await Dataset.read(output).count()).toBe(4);
  });

  test.each([csv(), parquet(), jsonl()])("writes no rows as $name", async (format) => {
    const output = createOutputPath();
    await Dataset.from([]).write(output, format);
    expect(await Dataset.read(output).toArray()).toEqual([]);
  });

  test.each([text(t.text, t.int), sequenceFile(t.text, t.int)])("writes pairs as $name", async (format) => {
    const output = createOutputPath();
    await Dataset.from([{ key: "a", value: 1 }]).write(output, format);
    expect(await Dataset.read(output, format).toArray()).toEqual([{ key: "a", value: 1 }]);
  });

  test("writes raw rows in any format", async () => {
    const dataset = Dataset.read(createTempDirectory({ "a.csv": 'a;b\n"1";2\n' }), csv(t.row));
    for (const [format, expected] of [
      [csv(), 'a;b\n"1";2\n'],
      [jsonl(), '{"a":"1","b":"2"}\n'],
    ]) {
      const output = createOutputPath();
      await dataset.write(output, format);
      expect(Object.values(readPartFiles(output))).toEqual([expected]);
    }
  });

  test.each([
    [[1], csv(), {}, /csv\(\) needs rows that are objects, not 1/],
    [[{}], parquet(), {}, /needs at least one column/],
    [[{ a: new Map() }], parquet(), {}, /a value that JSON can hold/],
    [["a\nb"], lines(), {}, /cannot write "a\\nb" as one line/],
    [[{ a: [1] }], jsonl(), { partitionBy: "a" }, /partitionBy cannot use/],
    [[{ a: 1 }], text(), { partitionBy: "a" }, /needs a format with named columns/],
    [[{ a: 1 }], { overwrite: true }, {}, /options are the third argument/],
    [[{ a: 1 }], jsonl(), { maxFileSize: "big" }, /maxFileSize/],
  ])("rejects %o (%#)", async (rows, format, options, message) => {
    const directory = createTempDirectory();
    await expect(Dataset.from(rows).write(join(directory, "out"), format, options)).rejects.toThrow(message);
    expect(readdirSync(directory)).toEqual([]);
  });
});

describe("write's partitionBy", () => {
  const ROWS = [
    { id: 0, year: 2024, code: "7" },
    { id: 1, year: 2024, code: "a/b=é" },
    { id: 2, year: 2025, code: null },
    { id: 3, year: 2025, code: "NULL" },
    { id: 4, year: 2024, code: "7" },
    { id: 5, year: 2025, code: "" },
  ];
  const Row = t.record({ id: t.int, year: t.int, code: t.text.optional() });

  test.each([jsonl(), parquet(), jsonl(Row), csv(Row), parquet(Row)])(
    "round-trips through $name (%#)",
    async (format) => {
      const output = createOutputPath();
      await Dataset.from(ROWS).write(output, format, { partitionBy: ["year", "code"] });
      expect(await Dataset.read(output, format).sortBy("id").toArray()).toEqual(ROWS);
      const source = `read_${format.name.replace(/l?\(\)/, "")}('${output}/*/*/part-*'`;
      const query = `SELECT id::INT AS id, year::INT AS year, code FROM ${source}, hive_partitioning = true) ORDER BY id`;
      expect(await queryDuckDb(query)).toEqual(ROWS);
      expect(Object.keys((await queryDuckDb(`FROM ${source}, hive_partitioning = false)`))[0])).toEqual(["id"]);
    },
  );

  test("restores the type of each value", async () => {
    const rows = ["1", 1, 1n, true, new Date(0), Number.NaN, "Rome", "ROME"].map((key, id) => ({ id, key }));
    const output = createOutputPath();
    await Dataset.from(rows).write(output, jsonl(), { partitionBy: "key", maxFileSize: "1k", compress: "zstd" });
    expect(await Dataset.read(output).sortBy("id").toArray()).toEqual(rows);
  });

  test("keeps the order of rows in each directory", async () => {
    const output = createOutputPath();
    await readSales(6).select("city", "id").sortBy("-id").write(output, csv(), { partitionBy: "city" });
    expect(readPartFiles(output)).toEqual({
      "city=Lima/part-r-00000.csv": "id\n5\n2\n",
      "city=Oslo/part-r-00000.csv": "id\n4\n1\n",
      "city=Rome/part-r-00000.csv": "id\n3\n0\n",
    });
  });
});

describe("maxFileSize", () => {
  const MAX_FILE_SIZE = 20_000;

  test.each([
    ["CSV", csv(), undefined],
    ["compressed JSON Lines", jsonl(), "gzip"],
    ["Parquet", parquet(), undefined],
  ])("fills files of %s, at any split size", async (_name, format, compress) => {
    const dataset = readSales(8000);
    const [output, otherOutput] = [createOutputPath(), createOutputPath()];
    const options = { maxFileSize: MAX_FILE_SIZE, compress };
    const { files, counters } = await dataset.write(output, format, options);
    await dataset.write(otherOutput, format, { ...options, splitSize: "7k" });
    expect(readPartFiles(otherOutput, "latin1")).toEqual(readPartFiles(output, "latin1"));
    expect(files.length).toBeGreaterThan(2);
    expect(counters.REDUCE_OUTPUT_RECORDS).toBe(8000);
    const sizes = files.map(({ name }) => statSync(join(output, name)).size);
    expect(Math.max(...sizes)).toBeLessThanOrEqual(MAX_FILE_SIZE);
    expect(Math.min(...sizes.slice(0, -1))).toBeGreaterThan(MAX_FILE_SIZE * 0.8);
    expect(await Dataset.read(output).toArray()).toEqual(await dataset.toArray());
    expect(
      await queryDuckDb(`SELECT count(DISTINCT id)::INT AS n FROM '${output}/part-*${files[0].name.slice(18)}'`),
    ).toEqual([{ n: 8000 }]);
  });

  test("gives the same files on worker threads", async () => {
    const dataset = readSales(8000).sortBy("note");
    const [output, otherOutput] = [createOutputPath(), createOutputPath()];
    await dataset.write(output, csv(), { maxFileSize: MAX_FILE_SIZE, compress: "gzip" });
    await dataset.write(otherOutput, csv(), {
      maxFileSize: MAX_FILE_SIZE,
      compress: "gzip",
      workers: 2,
      splitSize: "9k",
    });
    expect(readPartFiles(otherOutput, "latin1")).toEqual(readPartFiles(output, "latin1"));
  });

  test("applies to a job's raw rows", async () => {
    const definition = "input: csv(t.row), reducers: 0, map: (row, emit) => emit(null, row)";
    const { output } = await runDefinition(definition, "a,b\n1,2\n3,4\n5,6\n", { maxFileSize: 12 });
    expect(readPartFiles(output)).toEqual({
      "part-m-00000-00000": "a,b\n1,2\n3,4\n",
      "part-m-00000-00001": "a,b\n5,6\n",
    });
  });
});

describe("writeFile", () => {
  test.each(["a.csv", "a.TSV", "a.jsonl.zst", "a.json", "a.parquet", "new/a.csv.gz"])("writes %s", async (name) => {
    const dataset = readSales(1000);
    const directory = createTempDirectory();
    const path = join(directory, name);
    const { files } = await dataset.writeFile(path, undefined, { splitSize: "2k" });
    expect(files).toEqual([{ name: name.split("/").at(-1), bytes: statSync(path).size, records: 1000 }]);
    expect(readdirSync(directory)).toEqual([name.split("/")[0]]);
    const expected = await dataset.toArray();
    expect(await Dataset.read(path).toArray()).toEqual(expected);
    expect(await queryDuckDb(`SELECT COLUMNS(*)::VARCHAR FROM '${path}'`)).toEqual(expected);
  });

  test("writes one JSON array, and one compressed stream", async () => {
    const directory = createTempDirectory();
    const dataset = Dataset.from([{ a: 1 }, { a: null }]).partitionBy("a");
    for (const name of ["a.json.gz", "a.csv.deflate"]) await dataset.writeFile(join(directory, name));
    expect(JSON.parse(gunzipSync(readFileSync(join(directory, "a.json.gz"))))).toEqual([{ a: 1 }, { a: null }]);
    expect(inflateSync(readFileSync(join(directory, "a.csv.deflate"))).toString()).toBe('a\n1\n""\n');
  });

  test("is the engine's singleFile, which concatenates partitions", async () => {
    const definition =
      "input: csv(t.row), key: t.text, value: t.row, reducers: 2, map: (row, emit) => emit(row.get('a'), row)";
    const directory = createTempDirectory({
      "job.ts": createJobSource(`export default defineJob({ ${definition} });`),
      "a.csv": "a,b\n1,x\n2,y\n",
    });
    const [job, input, output] = ["job.ts", "a.csv", "out.csv.gz"].map((name) => join(directory, name));
    await runJob(job, { input, output, singleFile: true, compress: "gzip" });
    expect(gunzipSync(readFileSync(output)).toString()).toBe("a,b\n1,x\n2,y\n");
  });

  test("replaces a file only with overwrite and after success, and never an input", async () => {
    const directory = createTempDirectory({ "in.csv": "a\n1\n", "out.csv": "old" });
    const [input, output, link] = ["in.csv", "out.csv", "link.csv"].map((name) => join(directory, name));
    symlinkSync(input, link);
    chmodSync(output, 0o600);
    const dataset = Dataset.read(input);
    const options = { overwrite: true };
    await expect(dataset.writeFile(output)).rejects.toThrow(/already exists.*overwrite/s);
    await expect(dataset.writeFile(link, csv(), options)).rejects.toThrow(/is an input/);
    await expect(dataset.writeFile(directory, csv(), options)).rejects.toThrow(/not a regular file/);
    await expect(dataset.map((row) => row.a.b.c).writeFile(output, csv(), options)).rejects.toThrow(/TypeError/);
    expect(readFiles(directory)).toEqual({ "in.csv": "a\n1\n", "link.csv": "a\n1\n", "out.csv": "old" });
    await dataset.writeFile(output, csv(), options);
    expect([readFileSync(output, "utf8"), statSync(output).mode & 0o777]).toEqual(["a\n1\n", 0o600]);
  });

  test.each([
    ["a.xlsx", {}, /Cannot choose a format/],
    ["a.csv", { compress: "gzip" }, /implies no compression/],
    ["a.csv.bz2", {}, /bzip2 can only be read/],
    ["a.parquet.gz", {}, /compresses inside its files/],
  ])("rejects %s with %j", async (name, options, message) => {
    await expect(Dataset.from([{ a: 1 }]).writeFile(createOutputPath(name), undefined, options)).rejects.toThrow(
      message,
    );
  });
});

describe("partitionBy", () => {
  const ROWS = ["pear", "fig", "apple", "kiwi", "date", "lime"].map((item, id) => ({ item, id }));

  async function writeItems(dataset, format = csv()) {
    const output = createOutputPath();
    const { files } = await dataset.write(output, format);
    const readItems = async ({ name }) => [
      name,
      (await Dataset.read(join(output, name)).toArray()).map(({ item }) => item).join(),
    ];
    return Object.fromEntries(await Promise.all(files.map(readItems)));
  }

  test("hashes as a job does, and keeps its files through later stages", async () => {
    const partitioned = Dataset.from(ROWS).partitionBy("item", byHash(), 4);
    const { output } = await runDefinition(
      "key: t.text, value: t.none, reducers: 4, map: (item, emit) => emit(item, null)",
      generateLines(ROWS.length, (index) => ROWS[index].item),
    );
    const expected = Object.entries(readPartFiles(output)).map(([name, text]) => [
      `${name}.csv`,
      text.trim().replaceAll("\n", ","),
    ]);
    for (const dataset of [partitioned, partitioned.mapAsync(async (row) => row)])
      expect(await writeItems(dataset)).toEqual(Object.fromEntries(expected));
  });

  test.each([
    [
      ["item", byList(["fig", "kiwi"])],
      ["fig", "kiwi", "apple,date,lime,pear"],
    ],
    [
      [(row) => row.item.length, byRange([4, 5])],
      ["fig", "pear,kiwi,date,lime", "apple"],
    ],
    [
      ["item", byRange(), 2],
      ["apple,date,fig", "kiwi,lime,pear"],
    ],
    [
      ["item", (_item, row, count) => row.id % count, 2],
      ["apple,date,pear", "fig,kiwi,lime"],
    ],
    [[(row) => row.id > 3], ["pear,fig,apple,kiwi", "date,lime"]],
  ])("takes a partitioner (%#)", async (args, expected) => {
    const dataset = Dataset.from(ROWS)
      .partitionBy(...args)
      .select("item");
    expect(Object.values(await writeItems(dataset, parquet()))).toEqual(expected);
  });

  test.each([
    [["item", () => 0], /needs the number of partitions/],
    [["item", () => 2, 2], /Illegal partition 2 for the key "pear"/],
  ])("rejects an invalid partitioner (%#)", async (args, message) => {
    await expect(
      Dataset.from(ROWS)
        .partitionBy(...args)
        .toArray(),
    ).rejects.toThrow(message);
  });
});
