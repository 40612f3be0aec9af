import { join } from "node:path";
import { csv, Dataset, t } from "mapshard";
import { expect, test } from "vitest";
import { formatSummary } from "../../src/report/summary.ts";
import { createTempDirectory, readJson, runDefinition } from "../support/jobs.js";

test("several stages are one table with the job's own counters, and Hadoop's only if verbose", async () => {
  const job = `const counts = defineJob({ name: "count", key: t.text, value: t.int, combine: sum, reducers: 1,
      map(line, emit, ctx) { ctx.count("seen"); emit(line, 1); } });
    export default defineJob({ input: from(counts), reducers: 0,
      map({ key, value }, emit, ctx) { ctx.count("seen"); if (value > 1) emit(key, value); } });`;
  const result = await runDefinition(job, "a\nb\na\nc\na\n");
  const [, ...lines] = (await formatSummary(result, "out")).trimEnd().split("\n");
  expect(lines).toEqual([
    "",
    "  stage  name   rows in  rows out  shuffled  spilled  seconds",
    expect.stringMatching(/^ +1 {2}count +5 +3 +\d+ B +0 B +\d+\.\d\d$/),
    expect.stringMatching(/^ +2 +3 +1 +- +- +\d+\.\d\d$/),
    "",
    "  seen  8",
  ]);
  expect(await formatSummary(result, "out", true)).toMatch(
    /rows in.*stage 1 of 2 \(count\)\n +MAP_INPUT_RECORDS +5\n/s,
  );
  expect(readJson(result.output, "_job.json")).toMatchObject({
    inputStages: [1],
    stages: [{ counters: { MAP_INPUT_RECORDS: 5, REDUCE_OUTPUT_RECORDS: 3 } }],
  });
});

test.each(["rows.csv", "rows.parquet"])("writeFile to %s escapes the bad records that it logs", async (name) => {
  const record = "\u001b[2J\u009b\u202e\u007f";
  const directory = createTempDirectory({ "in.csv": `id\n1\n${record}\n` });
  let log = "";
  const options = { maxBadRecords: 1, onLog: (text) => (log += text) };
  await Dataset.read(join(directory, "in.csv"), csv(t.record({ id: t.int }))).writeFile(
    join(directory, name),
    undefined,
    options,
  );
  expect(log).not.toMatch(/[^\P{Cc}\n]|\p{Bidi_Control}/u);
  expect(JSON.parse(log)).toMatchObject({ line: 3, record });
});
