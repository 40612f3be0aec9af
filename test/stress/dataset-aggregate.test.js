import { join } from "node:path";
import { expect, test } from "vitest";
import { runBounded } from "../support/bounded.js";
import { createJobSource, createTempDirectory, generateLines, readFiles } from "../support/jobs.js";

/** Runs `pipeline` on a file of `lineCount` lines within 128 MB, and returns its only row. */
function runPipeline(lineCount, generateLine, pipeline) {
  const directory = createTempDirectory({
    "input.txt": generateLines(lineCount, generateLine),
    "job.ts": createJobSource(`export default Dataset.read("input.txt")${pipeline};`),
  });
  runBounded(128, ["run", "job.ts", "-o", "out", "--workers", "2"], directory);
  const parts = Object.entries(readFiles(join(directory, "out"))).filter(([name]) => name.startsWith("part-"));
  return JSON.parse(parts.map(([, text]) => text).join(""));
}

test("the quantiles and the distinct count of one group exceed memory", () => {
  // The values are a permutation of 0 to 1,999,999. Their 50-byte texts have a million distinct ones.
  const row = runPipeline(
    2000,
    String,
    `.flatMap(function* (line) {
      for (let index = 0; index < 1000; index++) yield { x: ((Number(line) * 1000 + index) * 7919) % 2e6 };
    })
    .aggregate({
      median: agg.median("x"),
      negated: agg.quantile((row) => -row.x, 0.25),
      distinct: agg.countDistinct((row) => String(row.x >> 1).padStart(50, "x")),
      count: agg.count(),
    })`,
  );
  expect(row).toEqual({ median: 999_999.5, negated: -1_499_999.25, distinct: 1e6, count: 2e6 });
});

test("the states of agg.custom exceed memory", () => {
  const row = runPipeline(
    1000,
    String,
    `.flatMap(function* (line) {
      for (let key = 0; key < 300; key++) yield { key, text: line.padEnd(400, "x") };
    })
    .groupBy("key")
    .aggregate({
      size: agg.custom({
        create: () => new Set(),
        add: (texts, row) => texts.add(row.text),
        merge(earlier, later) {
          for (const text of later) earlier.add(text);
        },
        finish: (texts) => texts.size,
      }),
    })
    .aggregate({ total: agg.sum("size") })`,
  );
  expect(row).toEqual({ total: 300_000 });
});
