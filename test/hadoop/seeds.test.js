import { expect, test } from "vitest";
import { readFiles, runDefinition } from "../support/jobs.js";
import { listCases, loadReferenceCase } from "./reference.js";
import { generateSeedJobSource } from "./seed-jobs.js";

/** The pattern of mapshard's error for Hadoop's `message`. */
function translateHadoopError(message) {
  const [, key, index] = /^Illegal partition for (\w+) \((\d+)\)$/.exec(message) ?? [];
  if (key) return new RegExp(`line \\d+: Illegal partition ${index} for the key "?${key}\\b`);
  return message.startsWith("For input string") ? /line 1: this row looks like a header/ : /expected an object/;
}

const extractKeys = (text) => text.replace(/\t.*/g, "");
const sortLines = (text) => text.split("\n").sort();

test.each(listCases("seeds"))("%s", async (name) => {
  const { job, inputs, expected, expectedInInputOrder, compare, counters, error } = loadReferenceCase(name);
  const jobPromise = runDefinition(generateSeedJobSource(name, job), inputs);
  if (compare === "error") return expect(jobPromise).rejects.toThrow(translateHadoopError(error.message));

  const result = await jobPromise;
  const files = readFiles(result.output, "latin1");
  if (compare === "bytes" || expectedInInputOrder) expect(files).toEqual(expected);
  else {
    const ignoreValueOrder = (filesByName) =>
      Object.entries(filesByName).map(([file, text]) => [file, extractKeys(text), sortLines(text)]);
    expect(ignoreValueOrder(files)).toEqual(ignoreValueOrder(expected));
  }

  // Hadoop counts a header as a record, and its combiner's counters depend on how often it ran.
  const headerCount = job.map.startsWith("skip") ? 1 : 0;
  const combinerCounters = job.combiner ? ["COMBINE_OUTPUT_RECORDS", "REDUCE_INPUT_RECORDS"] : [];
  const comparable = Object.entries({ ...counters, MAP_INPUT_RECORDS: counters.MAP_INPUT_RECORDS - headerCount });
  expect(Object.keys(result.counters)).toEqual(Object.keys(counters));
  expect(result.counters).toMatchObject(
    Object.fromEntries(comparable.filter(([name]) => !combinerCounters.includes(name))),
  );
});
