// `--single-file`, `--max-file-size`, and what the extension of `-o` implies.
import { mkdirSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { csv, Dataset, parquet, readOutput, runJob, sequenceFile, t } from "mapshard";
import { describe, expect, test } from "vitest";
import { queryDuckDb } from "../support/formats.js";
import {
  createProject,
  createTempDirectory,
  generateLines,
  readFiles,
  runCli,
  runDefinition,
} from "../support/jobs.js";

const SALES = "city,amount\nRome,2\nOslo,1\nRome,3\n";
const SORTED_SALES = "city,amount\nOslo,1\nRome,2\nRome,3\n";
const RAW_ROW_JOB = "input: csv(t.row), key: t.text, value: t.row, map: (row, emit) => emit(row.get('city'), row)";

function createSorter() {
  const directory = createTempDirectory({ "sales.csv": SALES });
  const sort = (...flags) => runCli(directory, ["sort", "sales.csv", "--by", "city", "--quiet", ...flags]);
  return { sort, getPath: (name) => join(directory, name) };
}

describe("-o", () => {
  test("is one file if it has a known extension, which also selects the codec, or with --single-file", () => {
    const { sort, getPath } = createSorter();
    expect(sort("-o", "a.csv.gz", "--reducers", "2")).toMatchObject({ status: 0, stderr: "" });
    expect(gunzipSync(readFileSync(getPath("a.csv.gz"))).toString()).toBe(SORTED_SALES);
    sort("-o", "b", "--single-file");
    expect(readFileSync(getPath("b"), "utf8")).toBe(SORTED_SALES);
  });

  test("is a directory with a trailing slash, if it is one already, or with --max-file-size", () => {
    const { sort, getPath } = createSorter();
    mkdirSync(getPath("b.csv"));
    sort("-o", "a.csv/");
    sort("-o", "b.csv", "--overwrite");
    sort("-o", "c.csv", "--max-file-size", "26");
    expect(["a.csv", "b.csv", "c.csv"].map((name) => readFiles(getPath(name)))).toEqual([
      { _SUCCESS: "", "part-r-00000": SORTED_SALES },
      { _SUCCESS: "", "part-r-00000": SORTED_SALES },
      {
        _SUCCESS: "",
        "part-r-00000-00000": "city,amount\nOslo,1\nRome,2\n",
        "part-r-00000-00001": "city,amount\nRome,3\n",
      },
    ]);
  });

  test("must not have the extension of another table format", async () => {
    const { sort, getPath } = createSorter();
    expect(sort("-o", "a.jsonl")).toMatchObject({ status: 2, stderr: expect.stringContaining("implies JSON") });
    await expect(Dataset.from([{ a: 1 }]).writeFile(getPath("a.jsonl"), csv())).rejects.toThrow(/is csv\(\), but/);
  });

  test.each([
    ["partition: byColumn('city')", "a directory for each value"],
    ["outputs: { rejects: text() }", "side outputs"],
  ])("stays a directory for a job with %s", async (field, reason) => {
    const output = join(createTempDirectory(), "out.csv");
    const { notes } = await runDefinition(`${RAW_ROW_JOB}, ${field}`, SALES, { output, singleFile: "auto" });
    expect(statSync(output).isDirectory()).toBe(true);
    expect(notes).toContainEqual(expect.stringContaining(reason));
  });

  test.each([
    [["-o", "a.parquet"], "the extension of a.parquet implies Parquet"],
    [["-o", "a/", "--single-file"], "--single-file needs the path of a file"],
    [["-o", "a", "--single-file", "--max-file-size", "1m"], "--max-file-size needs an output directory"],
  ])("rejects %j", (flags, message) => {
    const directory = createProject(RAW_ROW_JOB, SALES);
    const result = runCli(directory, ["run", "job.ts", "in", ...flags]);
    expect(result).toMatchObject({ status: 2, stderr: expect.stringContaining(message) });
    expect(readdirSync(directory).sort()).toEqual(["in", "job.ts"]);
  });
});

describe("a single file of a binary format", () => {
  const ROW_TYPE = "t.record({ id: t.int, name: t.text.optional(), tags: t.array(t.text) })";
  const MAP = "map: (line, emit) => emit(+line, { id: +line, name: line % 3 ? 'n' + (line % 5) : null, tags: [line] })";
  const JOB = `key: t.int, value: ${ROW_TYPE}, ${MAP}`;
  const ROWS = Array.from({ length: 500 }, (_, id) => ({ id, name: id % 3 ? `n${id % 5}` : null, tags: [`${id}`] }));
  const INPUT = generateLines(ROWS.length, String);

  async function writeFile(definition, input, options) {
    const directory = createProject(definition, input);
    const [job, inputDirectory, output] = ["job.ts", "in", "out"].map((name) => join(directory, name));
    await runJob(job, { input: inputDirectory, output, singleFile: true, ...options });
    return output;
  }

  test.each([
    ["reducers: 0", { splitSize: 300 }],
    ["reducers: 4, partition: byRange([100, 400, 900])", { compress: "zstd" }],
  ])("has the row groups of all Parquet part files, with %s", async (fields, options) => {
    const output = await writeFile(`${JOB}, output: parquet(${ROW_TYPE}), ${fields}`, INPUT, options);
    expect(await queryDuckDb(`FROM read_parquet('${output}')`)).toEqual(ROWS);
    expect(await Dataset.read(output, parquet()).toArray()).toEqual(ROWS);
    // The statistics of a later row group are still its own.
    expect(await queryDuckDb(`FROM read_parquet('${output}') WHERE id = 499`)).toEqual([ROWS[499]]);
  });

  test("is valid Parquet without any part file", async () => {
    const output = await writeFile(`${JOB}, output: parquet(${ROW_TYPE}), partition: byColumn("name")`, "");
    expect(await queryDuckDb(`SELECT count(id)::INT AS count FROM read_parquet('${output}')`)).toEqual([{ count: 0 }]);
  });

  test.each([undefined, "gzip"])("has one SequenceFile header, with the codec %s", async (compress) => {
    const definition = "output: sequenceFile(t.int, t.text), reducers: 0, map: (line, emit) => emit(+line, line)";
    const output = await writeFile(definition, INPUT, { splitSize: 300, compress });
    const pairs = await Array.fromAsync(readOutput(output, sequenceFile(t.int, t.text)));
    expect(pairs).toEqual(ROWS.map(({ id }) => ({ key: id, value: String(id) })));
  });
});

test("only the part files of a Parquet output match its glob", async () => {
  const { output } = await runDefinition(
    `output: parquet(t.record({ a: t.int })), outputs: { odd: parquet(t.record({ b: t.int })) }, reducers: 0,
    map: (line, emit, ctx) => (line % 2 ? ctx.write.odd(null, { b: +line }) : emit(null, { a: +line }))`,
    "1\n2\n",
  );
  expect(Object.keys(readFiles(output))).toEqual(["_SUCCESS", "_odd/part-m-00000", "part-m-00000.parquet"]);
  expect(await queryDuckDb(`FROM '${output}/**/*.parquet'`)).toEqual([{ a: 2 }]);
});
