// Compares the files and metrics of a run with the model.
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect } from "vitest";
import { OverflowError } from "./combining.js";
import { createType, serializeValue } from "./job.js";
import { createPartitionFunction, formatPairs, getExpectedPartitions, groupByKey } from "./model.js";

/**
 * `run(job, name)` writes the output directory `name`, and adds its path to the result.
 * Returns undefined if the job failed as expected.
 */
export async function compareRun(mapshard, testCase, run) {
  const { job, pairs } = testCase;
  const getPartition = createPartitionFunction(job, await readSampledPartitions(testCase, run));
  const expectedPartitions = await getExpectedPartitions(job, job.reducers === 0 ? [] : pairs, getPartition).catch(
    (error) => {
      if (!(error instanceof OverflowError)) throw error;
    },
  );
  if (expectedPartitions === undefined)
    return void (await expect(run(job, "out")).rejects.toThrow(/The sum \S+ does not fit/));

  const result = await run(job, "out");
  const { output, counters, partitions, files } = result;
  const read = (format, paths) => readAsText(mapshard, job, format, paths);
  const mapDirectory = job.isChained ? join(output, "_stage-1") : output;
  const mapCounters = result.stages?.[0].counters ?? counters;
  expect(mapCounters).toMatchObject({ MAP_INPUT_RECORDS: testCase.records, ...testCase.counters });
  expect(counters.MAP_OUTPUT_RECORDS).toBe(pairs.length);
  expectText(
    await read(job.sideOutput, listMapPartFiles(join(mapDirectory, "_sideOutput"))),
    formatPairs(job, job.sideOutput, testCase.sideOutput),
    "map's side output",
  );
  for (const { name, bytes } of files) expect(statSync(join(output, name)).size, name).toBe(bytes);
  if (job.reducers === 0)
    expectText(
      await read(job.output, listMapPartFiles(output)),
      formatPairs(job, job.output ?? "text", pairs),
      "the part files",
    );

  expect(partitions.length).toBe(expectedPartitions.size);
  for (const { index, value, file, records, keys, outputRecords, heaviestKeys } of partitions) {
    const { text, sideOutput, ...metrics } = expectedPartitions.get(value === undefined ? index : value) ?? {};
    const sideFile = join(output, "_sideOutput", file);
    expectText(await read(job.output, [join(output, file)]), text, file);
    expectText(await read(job.sideOutput, [sideFile].filter(existsSync)), sideOutput, sideFile);
    expect({ records, keys, outputRecords, heaviest: heaviestKeys.map((heavy) => heavy.records) }).toEqual(metrics);
    if (typeof value === "string") expect(decodeAsSpark(dirname(file))).toBe(`${job.partition.parameter}=${value}`);
  }
  return result;
}

/**
 * The model takes no sample. It reads each key's partition from a second job, which has other splits and whose
 * `reduce` emits `ctx.partition`.
 */
async function readSampledPartitions({ job, pairs }, run) {
  const { name, parameter } = job.partition;
  if (job.reducers < 2 || parameter || !["byRange", "balanced"].includes(name)) return undefined;
  const probe = { ...job, combine: undefined, reduce: "ignoresValues", output: undefined };
  const { output, partitions } = await run(probe, "probe");
  const lines = partitions.flatMap(({ file }) => readFileSync(join(output, file), "utf8").split("\n").slice(0, -1));
  const assignments = lines.map((line) => line.split("\t")).map(([key, partition]) => [key, Number(partition)]);
  const joinKeys = (keys) => (name === "byRange" ? keys : keys.sort()).join("\n");
  const keys = groupByKey(job, pairs).map(([key]) => serializeValue(key));
  expectText(Buffer.from(joinKeys(assignments.map(([key]) => key))), joinKeys(keys), "the keys of all partitions");
  return new Map(assignments);
}

/** Spark and Hive decode each escape as one character. */
export function decodeAsSpark(name) {
  return name.replace(/%(..)/g, (_, hex) => String.fromCharCode(Number.parseInt(hex, 16)));
}

function listMapPartFiles(directory) {
  const names = existsSync(directory) ? readdirSync(directory).filter((name) => name.startsWith("part-m-")) : [];
  return names.sort().map((name) => join(directory, name));
}

async function readAsText(mapshard, job, format, paths) {
  if (format !== "csv" && format !== "parquet") return Buffer.concat(paths.map((path) => readFileSync(path)));
  const pairs = [];
  const reader = mapshard[format](createType(mapshard.t, job.value));
  for (const path of paths) for await (const value of mapshard.readOutput(path, reader)) pairs.push([null, value]);
  return Buffer.from(formatPairs(job, format, pairs));
}

/** Shows only the surroundings of the first difference. */
function expectText(actual, text, label) {
  const expected = Buffer.from(text);
  if (actual.equals(expected)) return;
  let offset = 0;
  while (actual[offset] === expected[offset]) offset++;
  const getExcerpt = (bytes) => JSON.stringify(bytes.toString("latin1", Math.max(offset - 200, 0), offset + 200));
  expect(getExcerpt(actual), `${label}, byte ${offset}`).toBe(getExcerpt(expected));
}
