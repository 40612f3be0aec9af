// Row groups that move between files, and columns that move to a directory's name.
import { join } from "node:path";
import * as fc from "fast-check";
import { Dataset, jsonl, parquet, readOutput, runJob, t } from "mapshard";
import { describe, expect, test } from "vitest";
import { queryDuckDb, readRecordsInSplits } from "../support/formats.js";
import { createProject, createTempDirectory, generateLines, readFiles } from "../support/jobs.js";
import { writeRecords } from "./support.js";

describe("compaction", () => {
  const format = parquet(t.record({ id: t.int, tags: t.array(t.text) }));

  async function* openFiles(rowsByFile) {
    for (const rows of rowsByFile) {
      const bytes = await writeRecords(format, rows);
      yield { size: bytes.length, read: async (into, position) => bytes.copy(into, 0, position) };
    }
  }

  test("keeps the rows in order, in files that exceed the size only with one row group", async () => {
    const row = fc.record({ id: fc.integer(), tags: fc.array(fc.string()) }, { noNullPrototype: true });
    const inputs = fc.array(fc.array(row, { maxLength: 5 }), { minLength: 1, maxLength: 20, size: "max" });
    await fc.assert(
      fc.asyncProperty(inputs, fc.integer({ min: 100, max: 8000 }), async (rowsByFile, maxFileBytes) => {
        const [chunks, actualRows] = [[], []];
        for await (const item of format.repackFiles(openFiles(rowsByFile), maxFileBytes)) {
          if (Buffer.isBuffer(item)) {
            chunks.push(item);
            continue;
          }
          const bytes = Buffer.concat(chunks.splice(0));
          const rows = await readRecordsInSplits(format, bytes);
          expect(rows).toHaveLength(item.recordCount);
          if (bytes.length > maxFileBytes) expect(rowsByFile).toContainEqual(rows);
          actualRows.push(...rows);
        }
        expect(actualRows).toEqual(rowsByFile.flat());
      }),
      { seed: 1, numRuns: 30 },
    );
  });

  test("replaces the shuffle under a large maxFileSize", async () => {
    const directory = createTempDirectory({ "in.csv": `id\n${generateLines(500, String)}` });
    const [dataset, output] = [Dataset.read(join(directory, "in.csv")), join(directory, "out")];
    const { files, reducers } = await dataset.write(output, parquet(), { maxFileSize: "32m", splitSize: 500 });
    expect({ files, reducers }).toMatchObject({
      files: [{ name: "part-r-00000-00000.parquet", records: 500 }],
      reducers: 0,
    });
    expect(Object.keys(readFiles(output))).toEqual(["_SUCCESS", "part-r-00000-00000.parquet"]);
    expect(await queryDuckDb(`FROM '${output}/*.parquet'`)).toEqual(await dataset.toArray());
  });
});

describe("byColumn", () => {
  const Sale = t.record({ city: t.text.optional(), id: t.int });
  const SALES = ["a/b", "", null, "NULL", "Rome", "rome"].map((city, id) => ({ city, id }));

  async function writeSales(partitioner, options) {
    const type = "t.record({ city: t.text.optional(), id: t.int })";
    const directory = createProject(
      `input: jsonl(${type}), key: t.int, value: ${type}, output: parquet(${type}), partition: ${partitioner},
      map: (sale, emit) => emit(sale.id, sale)`,
      generateLines(SALES.length, (id) => JSON.stringify(SALES[id])),
    );
    const [job, input, output] = ["job.ts", "in", "out"].map((name) => join(directory, name));
    await runJob(job, { input, output, ...options });
    const rows = await Array.fromAsync(readOutput(output, parquet(Sale)));
    expect(rows.sort((a, b) => a.id - b.id)).toEqual(SALES);
    return output;
  }

  const listFilesWithCity = (output) =>
    queryDuckDb(`SELECT file_name AS path FROM parquet_schema('${output}/*/*.parquet') WHERE name = 'city'`);

  test("leaves the partition column out of the files", async () => {
    expect(await listFilesWithCity(await writeSales('byColumn("city")'))).toEqual([]);
  });

  test("keeps it in a file where a value differs from the directory's", async () => {
    const output = await writeSales('byColumn("city", (_id, { city }) => (city === "Rome" ? "rome" : city))');
    expect(await listFilesWithCity(output)).toEqual([{ path: `${output}/city=rome/part-r-00000.parquet` }]);
  });

  test("keeps it in a single file", async () => {
    const output = await writeSales('byColumn("city")', { singleFile: true });
    expect(await queryDuckDb(`FROM read_parquet('${output}') ORDER BY id`)).toEqual(SALES);
  });
});

test.each([
  ["2024-03-01T00:00:00.000001Z", "MICROS"],
  ["2024-03-01T00:00:00.000000001Z", "NANOS"],
  ["", "MICROS"],
])("a t.instant column with %j is written in %s", async (text, unit) => {
  const directory = createTempDirectory({ "in.jsonl": JSON.stringify({ at: text || null }) });
  const output = join(directory, "out.parquet");
  await Dataset.read(join(directory, "in.jsonl"), jsonl(t.record({ at: t.instant.optional() }))).writeFile(output);
  const [{ logical_type }] = await queryDuckDb(`FROM parquet_schema('${output}') WHERE name = 'at'`);
  expect(logical_type).toContain(`${unit}=${unit[0]}`);
});
