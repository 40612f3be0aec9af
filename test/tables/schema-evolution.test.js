import { join } from "node:path";
import { csv, Dataset, parquet, t } from "mapshard";
import { describe, expect, test } from "vitest";
import { queryDuckDb, readAllRecords } from "../support/formats.js";
import { createProject, createTempDirectory, runCli } from "../support/jobs.js";

const Sale = t.record({ city: t.text, coupon: t.text.optional(), tags: t.array(t.text).default([]) });
const QUERIES = ["SELECT 'Oslo' AS city, 1 AS amount", "SELECT ['a'] AS tags, 'X' AS coupon, 'Lima' AS city"];
const MONTHS = { "1.csv": "Sales\n\ncity;amount\nOslo;1\n", "2.csv": 'tags,Coupon,city\n"[""a""]",X,Lima\n' };
const ROWS = [
  { city: "Oslo", coupon: null, tags: [] },
  { city: "Lima", coupon: "X", tags: ["a"] },
];

async function createParquetFiles(queries) {
  const directory = createTempDirectory();
  await queryDuckDb(
    queries.map((query, index) => `COPY (${query}) TO '${join(directory, `${index}.parquet`)}'`).join(";"),
  );
  return directory;
}

describe.each([
  [csv, async () => createTempDirectory(MONTHS)],
  [parquet, () => createParquetFiles(QUERIES)],
])("%o", (createFormat, createFiles) => {
  test("an optional or default field may be absent from some files", async () => {
    const directory = await createFiles();
    expect(await readAllRecords(directory, createFormat(Sale))).toEqual(ROWS);
    expect(await Dataset.read(directory, createFormat(Sale)).toArray()).toEqual(ROWS);
  });

  test("a field that no file has, and an absent required one, are errors", async () => {
    const directory = await createFiles();
    const readRows = (fields) => Dataset.read(directory, createFormat(Sale.extend(fields))).toArray();
    await expect(readRows({ cupon: t.text.optional() })).rejects.toThrow(/column "cupon"/);
    await expect(readRows({ coupon: t.text })).rejects.toThrow(/column "coupon"/);
  });
});

test("a struct field of Parquet may be absent from some files, also inside a list", async () => {
  const directory = await createParquetFiles([
    "SELECT { id: 1 } AS repo, [{ id: 1 }, NULL] AS items UNION ALL SELECT NULL, NULL",
    "SELECT { name: 'a', id: 2 } AS repo, [{ id: 2, name: 'b' }] AS items, { city: 'Oslo' } AS owner",
  ]);
  const expected = await queryDuckDb(`FROM read_parquet('${directory}/*.parquet', union_by_name = true)`);
  expect(await Dataset.read(directory).toArray()).toEqual(expected);
  const readRepos = (fields) => readAllRecords(directory, parquet(t.record({ repo: t.record(fields).optional() })));
  expect(await readRepos({ name: t.text.default("none") })).toEqual([
    { repo: { name: "none" } },
    { repo: null },
    { repo: { name: "a" } },
  ]);
  await expect(readRepos({ nmae: t.text.optional() })).rejects.toThrow('the column "nmae" was not found in "repo"');
});

test("rows do not share a default", async () => {
  const directory = createTempDirectory({ ...MONTHS, "1.csv": "city\nOslo\nRome\n" });
  const [first, second] = await readAllRecords(directory, csv(Sale));
  expect(first.tags).toEqual([]);
  expect(first.tags).not.toBe(second.tags);
});

test("a job reads a file that lacks a field at any split size", () => {
  const input = "csv(t.record({ id: t.int, amount: t.int.default(2) }))";
  const definition = `input: ${input}, key: t.int, value: t.int, combine: sum, map: (row, emit) => emit(row.id, row.amount)`;
  const cwd = createProject(definition, { "1.csv": `id\n${"7\n".repeat(5000)}`, "2.csv": "amount,id\n1,7\n" });
  expect(runCli(cwd, "run job.ts in -o - --quiet --split-size 1k".split(" ")).stdout).toBe("7\t10001\n");
});

describe("untyped files are a union by name", () => {
  test("CSV", async () => {
    const directory = createTempDirectory({ "a.csv": "id,year\n1,2023\n", "year=2024/a.csv": "note,ID\nx,2\n" });
    expect(await Dataset.read(directory).toArray()).toEqual([
      { id: "1", year: "2023", note: "" },
      { id: "2", year: "2024", note: "x" },
    ]);
  });

  test("Parquet, as in DuckDB", async () => {
    const directory = await createParquetFiles(QUERIES);
    const expected = await queryDuckDb(`FROM read_parquet('${directory}/*.parquet', union_by_name = true)`);
    expect(JSON.stringify(await Dataset.read(directory).toArray())).toBe(JSON.stringify(expected));
  });
});
