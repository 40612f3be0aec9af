import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { csv, Dataset, explainJob, jsonl, parquet, t } from "mapshard";
import { describe, expect, test } from "vitest";
import { queryDuckDb, readAllRecords } from "../support/formats.js";
import { createProject, createTempDirectory, generateLines, runCli } from "../support/jobs.js";

const Sale = t.record({ item: t.text, year: t.int, amount: t.int });
const SALE = "t.record({ item: t.text, year: t.int, amount: t.int })";
const TABLE = { "year=2023/a.csv": "item,amount\ntea,1\nrice,2\n", "year=2024/a.csv": "amount,item\n3,tea\n" };
const ROWS = [
  { item: "tea", year: 2023, amount: 1 },
  { item: "rice", year: 2023, amount: 2 },
  { item: "tea", year: 2024, amount: 3 },
];
/** Any read of the last directory fails. */
const DAMAGED_TABLE = { ...TABLE, "year=2025/a.csv": 'item,amount\n"' };

const readRows = (files, format, path = "") => readAllRecords(join(createTempDirectory(files), path), format);

describe("declared partition columns", () => {
  test.each([
    [TABLE, csv(Sale)],
    [{ "Year=2023/a": "tea;1\nrice;2\n", "Year=2024/a": "tea,2024,3\n" }, csv(Sale, { header: false })],
    [
      { "old.csv": "item,year,amount\ntea,2023,1\nrice,2023,2\n", "year=2024/a.csv": "item,amount\ntea,3\n" },
      csv(Sale),
    ],
    [{ "year=1/a.csv": "item,year,amount\ntea,2023,1\nrice,2023,2\ntea,2024,3\n" }, csv(Sale)],
    [
      { "year=2023/a": '{"item":"tea","amount":1}\n{"item":"rice","amount":2}', "year=9/a": JSON.stringify(ROWS[2]) },
      jsonl(Sale),
    ],
  ])("are read from %j", async (files, format) => {
    expect(await readRows(files, format)).toEqual(ROWS);
  });

  test("come from the directories that the input path ends in, but from no others above it", async () => {
    expect(await readRows(TABLE, csv(Sale), "year=2024/a.csv")).toEqual([ROWS[2]]);
    const files = { "year=2024/table/a.csv": "item,amount\ntea,3\n" };
    await expect(readRows(files, csv(Sale), "year=2024/table")).rejects.toThrow('the header has no column "year"');
  });

  test("come from the part of a path that a glob matches", async () => {
    const directory = createTempDirectory({ "run=1/table/year=2024/a.csv": "item\ntea\n" });
    const rows = await Dataset.read(join(directory, "run=1/table/*/*.csv")).toArray();
    expect(rows).toEqual([{ item: "tea", year: "2024" }]);
  });

  test("may be all of a record", async () => {
    const files = { "year=2023/a.csv": "item;amount\ntea, green;1\n" };
    expect(await readRows(files, csv(Sale.pick("year")))).toEqual([{ year: 2023 }]);
  });

  test("have the values that DuckDB wrote", async () => {
    const directory = createTempDirectory();
    const rows = "(1, 'Zürich/北京 %20+', DATE '2024-02-29', 1.5), (2, NULL, NULL, NULL)";
    await queryDuckDb(
      `COPY (FROM (VALUES ${rows}) AS rows(id, city, day, price)) TO '${directory}' (FORMAT parquet, PARTITION_BY (city, day, price))`,
    );
    const Row = t.record({
      city: t.text.optional(),
      id: t.int,
      day: t.date.optional(),
      price: t.decimal(2).default(0),
    });
    expect((await readAllRecords(directory, parquet(Row))).toSorted((a, b) => a.id - b.id)).toEqual([
      { city: "Zürich/北京 %20+", id: 1, day: "2024-02-29", price: 1.5 },
      { city: null, id: 2, day: null, price: 0 },
    ]);
    expect(runCli(directory, ["cat", "."]).stdout).toContain(
      '{"id":1,"city":"Zürich/北京 %20+","day":"2024-02-29","price":1.5}\n',
    );
  });

  test("reach the inputs of a join", async () => {
    const cwd = createProject("null", TABLE);
    const source = `import { csv, defineJoin, t } from "mapshard";
      const side = { input: csv(${SALE}), key: (sale) => sale.year };
      export default defineJoin({ inputs: { left: side, right: side }, key: t.int, reduce: (year, { left }, emit) => emit(year, [...left].length) });`;
    writeFileSync(join(cwd, "job.ts"), source);
    const { stdout, stderr } = runCli(cwd, "run job.ts --input left=in --input right=in -o - --quiet".split(" "));
    expect(stderr + stdout).toBe("2023\t2\n2024\t1\n");
  });
});

test("an untyped JSON record of a job gains only the columns that map names", async () => {
  const definition = `input: jsonl(), reducers: 0, map: (record, emit) => emit(record.year + 1, JSON.stringify(record))`;
  const cwd = createProject(definition, { "year=2023/month=2/a.jsonl": '{"id":1}\n' });
  expect(runCli(cwd, "run job.ts in -o - --quiet".split(" ")).stdout).toBe('2024\t{"id":1,"year":2023}\n');
});

test("a positional format keeps its records, and has the directories in ctx", () => {
  const definition = "input: lines(), reducers: 0, map: (line, emit, ctx) => emit(ctx.partitionValues.city, line)";
  const cwd = createProject(definition, { "city=a%2Fb/a.txt": "x\n", "city=c/a.txt": "y\n" });
  expect(runCli(cwd, "run job.ts in -o - --quiet".split(" ")).stdout).toBe("a/b\tx\nc\ty\n");
});

describe("partition pruning of a Dataset", () => {
  const YEARS = new Set([2023, 2024]);
  const readDamaged = () => Dataset.read(createTempDirectory(DAMAGED_TABLE), csv(Sale));
  const explain = (dataset) => dataset.explain({ onLog() {} });

  test.each([
    [(row) => row.year < 2025, ROWS],
    [({ year }) => YEARS.has(year), ROWS],
    [(row) => row.year === 2023 && row.amount > 1, [ROWS[1]]],
    [(row) => String(row.year).startsWith("19"), []],
  ])("%s", async (predicate, expected) => {
    expect(await readDamaged().filter(predicate).toArray()).toEqual(expected);
  });

  test("is shown by explain, and passes through select and sortBy", async () => {
    const dataset = readDamaged()
      .sortBy("amount")
      .select("year", "item")
      .filter((row) => row.year === 2024);
    expect(await explain(dataset)).toContain("1 of 3 files after partition pruning");
    expect(await dataset.toArray()).toEqual([{ year: 2024, item: "tea" }]);
  });

  test.each([
    ["a stored column", (rows) => rows.filter((row) => row.amount > 1 || row.year === 2023)],
    ["a random value", (rows) => rows.filter((row) => row.year < Math.random())],
    ["the row's keys", (rows) => rows.filter((row) => "item" in row)],
    ["a changed column", (rows) => rows.map((row) => ({ year: row.year + 1 })).filter((row) => row.year === 2024)],
    ["a modified row", (rows) => rows.filter((row) => ++row.year).filter((row) => row.year === 2024)],
    ["a removed column", (rows) => rows.select("item").filter((row) => row.year === undefined)],
    ["a limit", (rows) => rows.limit(1).filter((row) => row.year === 2024)],
    ["another consumer", (rows) => rows.filter((row) => row.year === 2024).union(rows)],
  ])("does not apply with %s", async (_name, createPlan) => {
    expect(await explain(createPlan(Dataset.read(createTempDirectory(TABLE), csv(Sale))))).not.toContain("pruning");
  });

  test.each([csv(t.record({ year: t.text })), undefined])(
    "does not apply to a column that the files store",
    async (format) => {
      const directory = createTempDirectory({ "year=1/a.csv": "year\n2\n", "year=2/a.csv": "year\n3\n" });
      expect(
        await Dataset.read(directory, format)
          .filter((row) => row.year === "2")
          .toArray(),
      ).toEqual([{ year: "2" }]);
    },
  );

  test("uses the values that variables had when the action was called", async () => {
    let year = 2023;
    const pendingCount = readDamaged()
      .filter((row) => row.year === year)
      .count();
    year = 2024;
    expect(await pendingCount).toBe(2);
  });

  test("changes neither a sample nor the columns", async () => {
    const ids = `id\n${generateLines(50, String)}`;
    const rows = Dataset.read(createTempDirectory({ "day=1/a.csv": "id,note\n1,a\n", "day=2/a.csv": ids }));
    const isLast = (row) => row.day === "2";
    const expected = await rows
      .filter((row) => isLast(row))
      .sample(0.5, { seed: 1 })
      .toArray();
    expect(Object.keys(expected[0])).toEqual(["id", "note", "day"]);
    expect(await rows.filter(isLast).sample(0.5, { seed: 1 }).toArray()).toEqual(expected);
  });

  test("skips a corrupt Parquet file", async () => {
    const directory = join(createTempDirectory(), "table");
    await Dataset.from(ROWS).write(directory, parquet(), { partitionBy: "year" });
    mkdirSync(join(directory, "year=2000"));
    writeFileSync(join(directory, "year=2000/a.parquet"), "PAR1");
    expect(
      await Dataset.read(directory)
        .filter((row) => row.year > 2023)
        .toArray(),
    ).toEqual([ROWS[2]]);
    await expect(Dataset.read(directory).toArray()).rejects.toThrow("year=2000/a.parquet");
  });
});

test("a filtered table has the rows of a naive model, in every format", async () => {
  const Row = t.record({ year: t.int.optional(), id: t.int, note: t.text.default("none") });
  const files = fc.array(
    fc.record({ year: fc.constantFrom(null, 1, 2), hasNote: fc.boolean(), storesYear: fc.boolean() }),
    { maxLength: 4 },
  );
  const predicates = [
    (row) => row.year > 1,
    (row) => row.year !== 1 && row.id % 2 === 0,
    (row) => row.note === "none" && !row.year,
  ];
  const property = fc.asyncProperty(
    files,
    fc.constantFrom(csv, jsonl, parquet),
    fc.constantFrom(...predicates),
    async (specs, createFormat, predicate) => {
      const directory = createTempDirectory();
      const allRows = [];
      for (const [index, { year, hasNote, storesYear }] of [{ year: 2, hasNote: true }, ...specs].entries()) {
        const rows = [0, 1].map((offset) => ({ year, id: index * 2 + offset, note: hasNote ? "a,b" : "none" }));
        const type = Row.omit(...(hasNote ? [] : ["note"]), ...(storesYear ? [] : ["year"]));
        const partition = join(directory, String(index), `year=${year ?? "NULL"}`);
        mkdirSync(partition, { recursive: true });
        await Dataset.from(rows).writeFile(join(partition, "data"), createFormat(type));
        allRows.push(...rows);
      }
      const output = join(createTempDirectory(), "out.csv");
      await Dataset.read(directory, createFormat(Row)).filter(predicate).writeFile(output);
      expect(await readAllRecords(output, csv(Row))).toEqual(allRows.filter(predicate));
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 8 });
});

describe("partition pruning of a job", () => {
  const createJob = (map) =>
    `export default defineJob({ input: csv(${SALE}), params: { year: t.int.default(2024) }, key: t.text, value: t.int, map: ${map} });
    const YEAR = 2024;
    let count = 0;`;

  test.each([
    "(sale, emit) => { if (sale.year === YEAR) emit(sale.item, sale.amount); }",
    "(sale, emit, ctx) => { if (sale.year !== ctx.params.year) return; count++; emit(sale.item, sale.amount); }",
  ])("%s", async (map) => {
    const cwd = createProject(createJob(map), DAMAGED_TABLE);
    const { stdout, stderr } = runCli(cwd, "run job.ts in -o - --quiet".split(" "));
    expect(stderr + stdout).toBe("tea\t3\n");
  });

  test("is shown by explain, and does not apply after a side effect", async () => {
    const getNotes = async (map) => {
      const cwd = createProject(createJob(map), TABLE);
      return (await explainJob(join(cwd, "job.ts"), { input: join(cwd, "in") })).notes;
    };
    const guardedEmit = "if (sale.year === 2024) emit(sale.item, sale.amount);";
    expect(await getNotes(`(sale, emit) => { ${guardedEmit} }`)).toEqual([
      "Reads 1 of 2 files after partition pruning.",
    ]);
    expect(await getNotes(`(sale, emit, ctx) => { ctx.count("rows"); ${guardedEmit} }`)).toEqual([]);
  });
});
