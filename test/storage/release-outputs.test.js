// The output directories that release 0.2.0 wrote: see test/fixtures/outputs-0.2.0/README.md.
import { cpSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { csv, jsonl, parquet, readOutput, sequenceFile, t, text } from "mapshard";
import { describe, expect, test } from "vitest";
import { createTempDirectory, ROOT, readFiles, readJson, runCli } from "../support/jobs.js";

const FIXTURES = join(ROOT, "test/fixtures/outputs-0.2.0");
const Sale = t.record({ city: t.text, amount: t.int });
const SALES = [
  { city: "Oslo", amount: 3 },
  { city: "Oslo", amount: 10 },
  { city: "Rome", amount: 4 },
  { city: "Washington, DC", amount: 5 },
];
const PAIRS = SALES.map(({ city, amount }) => ({ key: city, value: amount }));
const TEXT = { format: text(t.text, t.int), records: PAIRS, line: "Washington, DC\t5" };
const RECORDS = { records: SALES, line: '{"city":"Washington, DC","amount":5}' };

describe.each([
  ["text", TEXT],
  ["text-gzip", { ...TEXT, job: "text", codec: "gzip" }],
  ["text-zstd", { ...TEXT, job: "text", codec: "zstd" }],
  ["by-column", TEXT],
  ["chain", TEXT],
  ["sequence-file", { ...TEXT, format: sequenceFile(t.text, t.int) }],
  ["csv", { format: csv(Sale), records: SALES, line: '"Washington, DC",5' }],
  ["jsonl", { ...RECORDS, format: jsonl(Sale) }],
  ["parquet", { ...RECORDS, format: parquet(Sale), extension: ".parquet" }],
])("the %s output", (name, { format, records, line, job = name, codec, extension = "" }) => {
  const fixture = join(FIXTURES, name);
  const readAll = (directory) => Array.fromAsync(readOutput(directory, format));

  test("is read by readOutput, cat and report", async () => {
    expect(await readAll(fixture)).toEqual(expect.arrayContaining(records));
    expect(await readAll(fixture)).toHaveLength(records.length);
    expect(runCli(FIXTURES, ["cat", name]).stdout.split("\n")).toContain(line);
    const report = runCli(FIXTURES, ["report", name, "-o", "-"]);
    expect(report).toMatchObject({ status: 0, stdout: expect.stringContaining(`${job}.ts`) });
  });

  test("is replaced by --overwrite, with the same files and counters", async () => {
    const output = join(createTempDirectory(), "out");
    cpSync(fixture, output, { recursive: true });
    writeFileSync(join(output, "part-r-00099"), "stale");
    const flags = ["-o", output, "--overwrite", "--quiet", ...(codec ? ["--compress", codec] : [])];
    expect(runCli(FIXTURES, ["run", `jobs/${job}.ts`, "sales.csv", ...flags])).toMatchObject({ status: 0, stderr: "" });

    const [actual, expected] = [output, fixture].map((directory) => readFiles(directory, "latin1"));
    const addExtension = (path) => (path.startsWith("part-") ? path + extension : path);
    expect(Object.keys(actual)).toEqual(Object.keys(expected).map(addExtension));
    expect(await readAll(output)).toEqual(await readAll(fixture));
    expect(readJson(output, "_job.json").counters).toEqual(readJson(fixture, "_job.json").counters);
    // Compressed bytes depend on the version of Node's zlib, and `_job.json` contains times.
    const comparedNames = codec ? [] : Object.keys(expected).filter((path) => !path.endsWith("_job.json"));
    for (const path of comparedNames) expect(actual[addExtension(path)], path).toBe(expected[path]);
  });
});
