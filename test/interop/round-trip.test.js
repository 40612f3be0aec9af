// Exchanges tables with the real tools, by the calls that docs/tables.md shows.
import { mkdtempSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { extname, join } from "node:path";
import { Dataset, jsonl, parquet, readOutput, runJob, t } from "mapshard";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { createJobSource, generateLines } from "../support/jobs.js";
import { ToolClient } from "./tool-client.js";

const SALE_SOURCE = `t.record({
  id: t.long, city: t.text, day: t.date, soldAt: t.instant.epochUnit("microseconds").optional(),
  price: t.decimal(2).optional(), isPaid: t.boolean.optional(), tags: t.array(t.text.optional()).optional(),
  buyer: t.record({ name: t.text, score: t.double.optional() }).optional(),
})`;
const Sale = new Function("t", `return ${SALE_SOURCE}`)(t);
const CITIES = ["北京", "São Paulo", "Москва", 'a/b=c: "100%", +1', "Rome", "ROME", "😀"];
const SALES = Array.from({ length: 60 }, (_, id) => ({
  id,
  city: CITIES[id % CITIES.length],
  day: ["2024-02-29", "1969-12-31", "2038-01-20"][id % 3],
  soldAt: id % 4 === 1 ? null : `${1960 + id}-03-01T12:34:56.789012Z`,
  price: id % 5 === 1 ? null : (id * 12_345 - 100_001) / 100,
  isPaid: [true, false, null][id % 3],
  tags: [["é", null], [], null, ["a", "b"]][id % 4],
  buyer: id % 6 === 1 ? null : { name: `Zoë ${id % 4}`, score: id % 4 === 2 ? null : id + 0.5 },
}));

const directory = mkdtempSync(join(tmpdir(), "mapshard.interop."));
afterAll(() => rmSync(directory, { recursive: true, force: true }));
const getPath = (name) => join(directory, name);
const SOURCE = getPath("sales.jsonl");
writeFileSync(
  SOURCE,
  generateLines(SALES.length, (id) => JSON.stringify(SALES[id])),
);
const sales = Dataset.read(SOURCE, jsonl(Sale));

const sortById = (rows) => rows.toSorted((a, b) => a.id - b.id);
const toJsonValues = (rows) => sortById(JSON.parse(JSON.stringify(rows)));

/** `sale` as tool_server.py encodes it. */
function tagTypes(sale) {
  const tag = (type, value) => (value === null ? null : { [type]: value });
  return {
    ...sale,
    day: tag("date", sale.day),
    soldAt: tag("timestamp", sale.soldAt),
    price: tag("decimal", sale.price),
  };
}

/** The job has a Parquet side output with other columns, which no reader of the table may see. */
async function runSalesJob(output, fields, options) {
  const job = `${output}.job.ts`;
  writeFileSync(
    job,
    createJobSource(`const Sale = ${SALE_SOURCE};
      export default defineJob({
        input: jsonl(Sale), key: t.long, value: Sale, output: parquet(Sale), ${fields},
        outputs: { audit: parquet(t.record({ note: t.text })) },
        map(sale, emit, ctx) { emit(sale.id, sale); ctx.write.audit(null, { note: sale.city }); },
      });`),
  );
  await runJob(job, { input: SOURCE, output, ...options });
}

const convertDayToPlainDate = ({ day, ...sale }) => ({ ...sale, day: Temporal.PlainDate.from(day) });

/** The Parquet tables that mapshard writes, by name. */
const WRITERS = {
  "one file.parquet": (path) => sales.writeFile(path, parquet(), { splitSize: 3000 }),
  "part files": (path) => sales.write(path, parquet(), { splitSize: 3000, compress: "zstd" }),
  "instants of no declared unit": (path) =>
    Dataset.read(SOURCE, jsonl(Sale.extend({ soldAt: t.instant.optional() }))).write(path, parquet()),
  "compacted files": (path) => sales.write(path, parquet(), { splitSize: 3000, maxFileSize: "128m" }),
  "files of limited size": (path) => sales.write(path, parquet(), { maxFileSize: "5k", compress: "gzip" }),
  "partitions by text": (path) => sales.write(path, parquet(), { partitionBy: "city" }),
  "partitions by date and text": (path) => sales.write(path, parquet(), { partitionBy: ["day", "city"] }),
  "part files of a job": (path) => runSalesJob(path, "reducers: 4, partition: byRange([20, 40, 1000])"),
  "partitions by date, of a job": (path) => runSalesJob(path, 'partition: byColumn("day")'),
  "partitions by text, of a job": (path) => runSalesJob(path, 'partition: byColumn("city")'),
};

beforeAll(async () => {
  for (const [name, write] of Object.entries(WRITERS)) await write(getPath(name));
  await sales.map(convertDayToPlainDate).write(getPath("inferred"), parquet());
  const buyers = sales.map(({ id, buyer }) => ({ id, name: buyer?.name ?? null }));
  await buyers.write(getPath("null partition"), parquet(), { partitionBy: "name" });
  await sales.select("id", "city", "price").writeFile(getPath("flat.csv"));
  await sales.select("id", "city", "tags", "buyer").writeFile(getPath("nested.jsonl"));
});

test.each(Object.keys(WRITERS))("mapshard reads %s", async (name) => {
  expect(toJsonValues(await Array.fromAsync(readOutput(getPath(name), parquet(Sale))))).toEqual(SALES);
  expect(toJsonValues(await Dataset.read(getPath(name)).toArray())).toEqual(SALES);
});

describe.each(["DuckDB", "Polars", "pandas", "Spark"])("%s", (toolName) => {
  let tool;
  beforeAll(() => {
    tool = new ToolClient(toolName, directory);
    return () => tool.close();
  });

  async function readTable(path) {
    return sortById(await tool.call("read", path, extname(path).slice(1) || "parquet", statSync(path).isDirectory()));
  }

  test.each(Object.keys(WRITERS))("reads %s", async (name) => {
    // pyarrow infers only integers from the names of directories.
    const isDayText = toolName === "pandas" && name.includes("by date");
    const expected = SALES.map((sale) => ({ ...tagTypes(sale), ...(isDayText && { day: sale.day }) }));
    expect(await readTable(getPath(name))).toEqual(expected);
  });

  // pandas cannot read a null from a directory's name, even in its own output.
  test.skipIf(toolName === "pandas")("reads a null partition value", async () => {
    const expected = SALES.map(({ id, buyer }) => ({ id, name: buyer?.name ?? null }));
    expect(await readTable(getPath("null partition"))).toEqual(expected);
  });

  test("reads a schema that was inferred from the rows", async () => {
    expect(await readTable(getPath("inferred"))).toEqual(
      SALES.map((sale) => ({ ...tagTypes(sale), price: sale.price })),
    );
  });

  test("reads CSV and JSON Lines", async () => {
    expect(await readTable(getPath("flat.csv"))).toEqual(SALES.map(({ id, city, price }) => ({ id, city, price })));
    expect(await readTable(getPath("nested.jsonl"))).toEqual(
      SALES.map(({ id, city, tags, buyer }) => ({ id, city, tags, buyer })),
    );
  });

  test.each([[[]], [["city"]], [["day", "isPaid"]]])("writes a table with partitions by %j", async (columns) => {
    const [path, copyPath] = ["original", "copy.parquet"].map((name) =>
      getPath([toolName, ...columns, name].join("-")),
    );
    await tool.call("write", SOURCE, path, columns);
    expect(toJsonValues(await Dataset.read(path, parquet(Sale)).toArray())).toEqual(SALES);
    expect(toJsonValues(await Dataset.read(path).toArray())).toEqual(SALES);
    await Dataset.read(path).writeFile(copyPath);
    expect(await readTable(copyPath)).toEqual(SALES.map(tagTypes));
  });
});
