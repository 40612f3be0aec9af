// A number under t.timestamp is milliseconds where a job wrote it as such, and is checked everywhere else.
import { join } from "node:path";
import { csv, explainJob, jsonl, parquet, readOutput, t, text } from "mapshard";
import { describe, expect, test } from "vitest";
import { createProject, createTempDirectory, ROOT, runCli, runDefinition } from "../support/jobs.js";

/** Written by mapshard 0.2.0: `text(t.timestamp, Row)`, and a side output of `Row` in each other format. */
const FIXTURE_DIRECTORY = join(ROOT, "test/fixtures/timestamps-0.2.0");
const TIMESTAMPS = [0, 20240301, 86400000, -1000, 202403011200, 1609459200125, 253402300800000, -(2 ** 53 - 1)];
const ROWS = TIMESTAMPS.map((at) => ({ at, pair: [at, 1] }));
const ROW = "t.record({ at: t.timestamp, pair: t.tuple(t.timestamp.optional(), t.int) })";
const Row = t.record({ at: t.timestamp, pair: t.tuple(t.timestamp.optional(), t.int) });

const readAll = (path, format) => Array.fromAsync(readOutput(path, format));
const readKeys = async (path, type = t.timestamp) => (await readAll(path, text(type))).map(({ key }) => key);

describe.each([
  ["", `text(t.timestamp, ${ROW})`, text(t.timestamp, Row)],
  ["_csv", `csv(${ROW})`, csv(Row)],
  ["_jsonl", `jsonl(${ROW})`, jsonl(Row)],
  ["_parquet", `parquet(${ROW})`, parquet(Row)],
])("0.2.0's output %j", (directory, source, format) => {
  const input = join(FIXTURE_DIRECTORY, directory);
  const definition = `input: ${source}, reducers: 0, output: jsonl(), map: (record, emit) => emit(null, record.value ?? record)`;

  test("is read by readOutput", async () => {
    expect((await readAll(input, format)).map((record) => record.value ?? record)).toEqual(ROWS);
  });

  test("is read by a job, and by explain", async () => {
    expect((await runDefinition(definition, "", { input })).lines.map((line) => JSON.parse(line))).toEqual(ROWS);
    expect(await explainJob(join(createProject(definition, ""), "job.ts"), { input })).toMatchObject({ ok: true });
  });
});

describe("text() output", () => {
  const writeKeys = (type, options, extraFields = "") =>
    runDefinition(
      `key: ${type}, value: t.text, map: (line, emit) => emit(Number(line), "a"), ${extraFields}`,
      "-1000\n20240301\n",
      options,
    );

  test("has milliseconds, which read back from a part file, compressed or under byColumn", async () => {
    const { lines, output } = await writeKeys("t.timestamp");
    expect(lines).toEqual(["-1000\ta", "20240301\ta"]);
    expect(await readKeys(join(output, "part-r-00000"))).toEqual([-1000, 20240301]);
    const partitioned = await writeKeys(
      "t.timestamp",
      { compress: "gzip" },
      'partition: byColumn("c", (key, value) => value)',
    );
    expect(await readKeys(partitioned.output)).toEqual([-1000, 20240301]);
  });

  test("is read in a declared epochUnit", async () => {
    const { output } = await writeKeys("t.long");
    expect(await readKeys(output, t.timestamp.epochUnit("seconds"))).toEqual([-1_000_000, 20_240_301_000]);
  });

  test("of a type with another unit reads back, with or without that unit", async () => {
    const { output } = await writeKeys('t.timestamp.epochUnit("seconds")');
    for (const type of [t.timestamp, t.timestamp.epochUnit("seconds")])
      expect(await readKeys(output, type)).toEqual([-1000, 20240301]);
  });
});

describe("epoch seconds are still an error", () => {
  const HINT = 'epochUnit("seconds")';

  test.each([
    ["a part file without _job.json", { "part-r-00000": "1609459200\ta\n" }],
    ["another file beside _job.json", { "_job.json": '{"job":"job.ts"}', "events.tsv": "1609459200\ta\n" }],
  ])("in %s", async (_name, files) => {
    await expect(readKeys(createTempDirectory(files))).rejects.toThrow(HINT);
  });

  test("in the output of a command, which copies its input", async () => {
    const directory = createTempDirectory({ "events.tsv": "1609459200\ta\n" });
    expect(runCli(directory, ["sort", "events.tsv", "--no-header", "--by", "1", "-o", "out"]).status).toBe(0);
    await expect(readKeys(join(directory, "out"))).rejects.toThrow(HINT);
  });

  test.each([
    [csv, 1609459200, "seconds"],
    [jsonl, 1609459200, "seconds"],
    [parquet, 1609459200, "seconds"],
    [csv, 1609459200123456, "microseconds"],
  ])("%#: where a job wrote a t.long, in a format that would not write a timestamp so", async (format, value, unit) => {
    const name = new Map([
      [csv, "csv"],
      [jsonl, "jsonl"],
      [parquet, "parquet"],
    ]).get(format);
    const definition = `reducers: 0, output: ${name}(t.record({ at: t.long })), map: (line, emit) => emit(null, { at: ${value} })`;
    const { output } = await runDefinition(definition, "a\n");
    await expect(readAll(output, format(t.record({ at: t.timestamp })))).rejects.toThrow(`epochUnit("${unit}")`);
  });
});
