import * as fc from "fast-check";
import { defineJob, t } from "mapshard";
import { expect, test } from "vitest";
import {
  combineSplits,
  mergeFilesWithInvalidStarts,
  mergeInvalidStarts,
  resolveTaskSize,
} from "../../src/cluster/combined-splits.ts";
import { findCombinedSplits, planLocality } from "../../src/cluster/hadoop/locality.ts";
import { planSplits } from "../../src/planner/splits.ts";
import { hasValidStart } from "../../src/scheduler/map-validation.ts";

const MB = 1 << 20;
const SEEDED = { seed: 6, numRuns: 500 };
const job = defineJob({ key: t.text, value: t.int, map() {} }).spec;

/** A model of mapred.FileInputFormat, which skips hidden files and does not split gzip. */
function getFileSplits(inputs, splitSize) {
  return inputs.flatMap(({ path, size }) => {
    if (/\/[_.][^/]*$/.test(path)) return [];
    const splits = [];
    let start = 0;
    for (; !path.endsWith(".gz") && (size - start) / splitSize > 1.1; start += splitSize)
      splits.push({ path, start, length: splitSize });
    return [...splits, { path, start, length: size - start }];
  });
}

/** Returns the indexes of the combined splits that each of Hadoop's map tasks would run. */
function assignToHadoopTasks(combinedSplits, taskSize) {
  const { hints, inputs } = planLocality({ combinedSplits, taskSize, inputCopies: new Map() }, "hdfs://a/staging");
  return getFileSplits(inputs, taskSize).map((fileSplit) => findCombinedSplits(hints, fileSplit));
}

const sortIndexes = (tasks) => tasks.flat().sort((a, b) => a - b);

const file = fc.record({
  path: fc
    .tuple(fc.constantFrom("a", "b"), fc.constantFrom("x", "y", "_z", "x.gz", "x.bz2", "$" + "{x}"))
    .map(([host, name]) => `hdfs://${host}/in/${name}`),
  size: fc.oneof(
    fc.nat(3),
    fc.nat(40 * MB),
    fc.nat(40).map((n) => n * MB),
  ),
});
const plans = fc
  .record({
    distinctFiles: fc.uniqueArray(file, { selector: ({ path }) => path }),
    duplicateCount: fc.nat(2),
    reducers: fc.nat(1),
    splitSize: fc.integer({ min: 1, max: 8 }).map((n) => n * MB),
    requestedTaskSize: fc.integer({ min: 1, max: 30 * MB }),
  })
  .map(({ distinctFiles, duplicateCount, reducers, splitSize, requestedTaskSize }) => {
    const files = [...distinctFiles, ...distinctFiles.slice(0, duplicateCount)].map((file) => ({
      ...file,
      isNonSplittable: /z2?$/.test(file.path),
    }));
    const splits = planSplits(job, reducers, [files], splitSize);
    const taskSize = resolveTaskSize(splits, requestedTaskSize);
    return { splits, taskSize, combinedSplits: combineSplits(splits, taskSize) };
  });

test("each split is in one combined split, each of those has one Hadoop task, and no task is idle", async () => {
  await fc.assert(
    fc.property(plans, ({ splits, taskSize, combinedSplits }) => {
      expect(combinedSplits.flat()).toEqual(splits);
      const tasks = assignToHadoopTasks(combinedSplits, taskSize);
      expect(sortIndexes(tasks)).toEqual([...combinedSplits.keys()]);
      expect(tasks).not.toContainEqual([]);
    }),
    SEEDED,
  );
});

test("merging after any invalid starts keeps every split, and reduces the number of combined splits", async () => {
  const speculationResults = fc.iterator(fc.constantFrom("valid", "invalid", "failed"));
  await fc.assert(
    fc.property(plans, speculationResults, ({ splits, taskSize, combinedSplits }, results) => {
      const statuses = combinedSplits.map(([split]) => {
        const isSpeculative = split?.ranges[0].start > 0;
        const result = isSpeculative ? results.next().value : "valid";
        const hasFailed = result === "failed";
        return {
          isSpeculative,
          hasFailed,
          startOffset: Number(result !== "valid"),
          endOffset: hasFailed ? undefined : 0,
        };
      });
      fc.pre(!statuses.every((status, index) => hasValidStart(status, statuses[index - 1])));
      for (const merge of [mergeInvalidStarts, mergeFilesWithInvalidStarts]) {
        const merged = merge(combinedSplits, statuses);
        expect(merged.flat()).toEqual(splits);
        expect(merged.length).toBeLessThan(combinedSplits.length);
        expect(sortIndexes(assignToHadoopTasks(merged, taskSize))).toEqual([...merged.keys()]);
      }
    }),
    SEEDED,
  );
});

test.each([
  ["10,000 small files are combined into 10 tasks", 10_000, 10_000, 10],
  ["10 TB in files of 1 GB have two tasks for each file", 10_240, 1024 * MB, 10_240 * 2],
  ["60 TB increase the task size, not the task count", 60, 1024 * 1024 * MB, 20_100],
])("%s", (_, fileCount, size, maxTaskCount) => {
  const files = Array.from({ length: fileCount }, (_, n) => ({ path: `hdfs://a/${n}`, size }));
  const splits = planSplits(job, 1, [files], size > 1024 * MB ? 1024 * MB : undefined);
  expect(combineSplits(splits, resolveTaskSize(splits)).length).toBeLessThanOrEqual(maxTaskCount);
});
