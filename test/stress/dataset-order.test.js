import { expect, test } from "vitest";
import { runBounded } from "../support/bounded.js";
import { createTempDirectory, generateLines, readFiles } from "../support/jobs.js";

/** Runs `pipeline` on 240,000 rows of 1 KB in one group, within 160 MB, and returns its rows. */
function runOnLargeGroup(pipeline) {
  const source = `import { agg, Dataset, lines } from "mapshard";
    export default Dataset.read("in", lines())
      .flatMap(function* (line) {
        for (let id = line * 1000; id < line * 1000 + 1000; id++) yield { id, group: "a", text: "x".repeat(1000) };
      })${pipeline};`;
  const directory = createTempDirectory({ "job.js": source, in: generateLines(240, String) });
  const { output } = runBounded(160, ["run", "job.js", "--workers", "2"], directory);
  const parts = Object.entries(readFiles(output)).filter(([name]) => name.startsWith("part-"));
  return parts.map(([, text]) => JSON.parse(text));
}

test("top keeps more rows of one group than fit in memory", () => {
  const pipeline = `.groupBy("group").top(200_000, "-id").aggregate({ id: agg.min("id"), length: agg.sum((row) => row.text.length) })`;
  expect(runOnLargeGroup(pipeline)).toEqual([{ id: 40_000, length: 200_000_000 }]);
});

test("mapGroups streams a group that is larger than memory", () => {
  const pipeline = `.groupBy("group").mapGroups((_key, rows) => [{ length: rows.reduce((sum, row) => sum + row.text.length, 0) }], { sortBy: "-id" })`;
  expect(runOnLargeGroup(pipeline)).toEqual([{ length: 240_000_000 }]);
});
