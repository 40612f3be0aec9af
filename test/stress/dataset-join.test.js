import { join } from "node:path";
import { expect, test } from "vitest";
import { runBounded } from "../support/bounded.js";
import { createJobSource, createTempDirectory, readJson } from "../support/jobs.js";

/** Runs the dataset of `expression` on two workers within `megabytes`, and returns its only row. */
function runBoundedDataset(megabytes, expression) {
  const source = `const generateRows = (count, createRow) =>
      Dataset.from([0]).flatMap(function* () {
        for (let index = 0; index < count; index++) yield createRow(index);
      });
    export default ${expression};`;
  const directory = createTempDirectory({ "pipeline.ts": createJobSource(source) });
  const { output, files } = runBounded(megabytes, ["run", "pipeline.ts", "--workers", "2"], directory);
  return readJson(join(output, files.find(({ name }) => name.startsWith("part-")).name));
}

test("a hashed side that grows to 300 MB spills", () => {
  const row = runBoundedDataset(
    160,
    `generateRows(600_000, (index) => ({ id: index }))
      .join(generateRows(300_000, (index) => ({ id: index * 3, text: String(index * 3).padEnd(1000) })), "id")
      .aggregate({ count: agg.count(), distance: agg.max(({ id, text }) => Math.abs(id - text)) })`,
  );
  expect(row).toEqual({ count: 200_000, distance: 0 });
});

test("a sort-merge join has 200 MB of one key on either side", () => {
  const row = runBoundedDataset(
    160,
    `generateRows(200_002, (index) => ({ id: index < 2 ? "b" : "a", left: "x".repeat(1000) }))
      .join(generateRows(200_002, (index) => ({ id: index < 2 ? "a" : "b", right: "y".repeat(1000) })), "id", {
        strategy: "merge",
      })
      .aggregate({ length: agg.sum(({ left, right }) => left.length + right.length) })`,
  );
  expect(row).toEqual({ length: 800_000 * 2000 });
});
