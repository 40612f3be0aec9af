// ClusterRunner against a scripted submitter, which writes task reports to a local directory and runs no tasks.

import { mkdirSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { defineJob, t } from "mapshard";
import { expect, test } from "vitest";
import { ClusterRunner } from "../../src/cluster/cluster-runner.ts";
import { writeReport } from "../../src/cluster/task-reports.ts";
import { planSplits } from "../../src/planner/splits.ts";
import { FileSystemRegistry } from "../../src/storage/file-system-registry.ts";
import { localFileSystem } from "../../src/storage/local/local-file-system.ts";
import { createTempDirectory } from "../support/jobs.js";

const SPLIT_BYTES = 100;
const INVALID_START = { startOffset: -1 };
const createFailure = (reason) => ({ kind: "job", reason });
const createFailedReport = (reason) => ({ failure: createFailure(reason), hasFailed: true, endOffset: undefined });

function createValidReport(combinedSplit) {
  const startOffset = combinedSplit[0].ranges[0].start;
  return {
    startOffset,
    endOffset: combinedSplit.at(-1).ranges[0].end,
    isSpeculative: startOffset > 0,
    hasFailed: false,
    badRecords: { count: 0 },
    counters: new Map([["MAP_INPUT_RECORDS", combinedSplit.length]]),
    files: [],
    runCount: 0,
    shuffleBytes: 0,
    startTime: 0,
    endTime: 0,
  };
}

/**
 * Runs a map-only stage of four splits. `submissions[n][index]` overrides fields of a report in submission `n`, or is
 * null to omit that report.
 */
function runStage(submissions, { plan: planFields, config } = {}) {
  const root = createTempDirectory({ input: "x".repeat(4 * SPLIT_BYTES) });
  const stagingDirectory = join(root, "staging");
  mkdirSync(stagingDirectory);
  const jobs = [];
  async function submit(job) {
    const overrides = submissions[jobs.push(job) - 1] ?? {};
    for (const [index, combinedSplit] of job.combinedSplits.entries()) {
      const report = { ...createValidReport(combinedSplit), ...overrides[index] };
      if (overrides[index] !== null) await writeReport(localFileSystem, job.outputDirectory, "map", index, report);
    }
    await localFileSystem.write(`${job.outputDirectory}/part-m-00000`, Buffer.from(`submission ${jobs.length}`));
    return { id: `application ${jobs.length}`, url: "tracking URL" };
  }
  const runner = new ClusterRunner({
    submitter: { stagingDirectory, submit },
    settings: { taskSize: SPLIT_BYTES },
    engineCode: "",
    script: { code: "", path: "/jobs/job.ts" },
    committer: {},
    fileSystems: new FileSystemRegistry(),
    scratchDirectory: createTempDirectory(),
  });
  const job = defineJob({ key: t.text, value: t.int, reducers: 0, map() {} }).spec;
  const inputs = [[{ path: join(root, "input"), size: 4 * SPLIT_BYTES }]];
  const plan = { id: 0, isFinal: true, paramFiles: [], ...planFields };
  const outputDirectory = runner.getOutputDirectory(plan);
  const result = runner.runStage({
    job,
    plan,
    config: { reducers: 0, ...config },
    inputs,
    splits: planSplits(job, 0, inputs, SPLIT_BYTES),
    outputDirectory,
    listener: { onLog() {} },
  });
  const getSplitCounts = () => jobs.map(({ combinedSplits }) => combinedSplits.map(({ length }) => length));
  return { result, jobs, getSplitCounts, stagingDirectory, outputDirectory };
}

test("a local input is uploaded, and the job has the number and the name of its stage", async () => {
  const { result, jobs } = runStage([], { plan: { id: 1, name: "totals" } });
  expect((await result).counters.MAP_INPUT_RECORDS).toBe(4);
  expect(jobs.map(({ name }) => name)).toEqual(["mapshard job.ts, stage 2 (totals)"]);
  expect([...jobs[0].inputCopies.values()].map((path) => readFileSync(path).length)).toEqual([4 * SPLIT_BYTES]);
});

test("an invalid start merges two tasks, and only the second submission's files are kept", async () => {
  const { result, getSplitCounts, stagingDirectory, outputDirectory } = runStage([{ 2: INVALID_START }]);
  expect((await result).application.id).toBe("application 2");
  expect(getSplitCounts()).toEqual([
    [1, 1, 1, 1],
    [1, 2, 1],
  ]);
  expect(readdirSync(stagingDirectory)).toEqual(["input-0", "output"]);
  expect(readdirSync(outputDirectory)).toEqual(["part-m-00000"]);
  expect(readFileSync(join(outputDirectory, "part-m-00000"), "utf8")).toBe("submission 2");
});

test("after a second invalid start, one task reads the entire file", async () => {
  const { result, getSplitCounts } = runStage([{ 1: INVALID_START }, { 2: INVALID_START }]);
  await result;
  expect(getSplitCounts().at(-1)).toEqual([4]);
});

test("a failure counts only if its task had a valid start", async () => {
  const { result } = runStage([
    { 1: { ...INVALID_START, ...createFailedReport("caused by the start") } },
    { 1: createFailedReport("first"), 2: createFailedReport("second") },
  ]);
  await expect(result).rejects.toThrow("first");
});

test("the bad-record limit applies to the sum over all tasks, and the error is the first record's", async () => {
  const withBadRecord = (reason) => ({ badRecords: { count: 1, firstFailure: createFailure(reason) } });
  const submissions = [{ 1: withBadRecord("first"), 3: withBadRecord("second") }];
  await expect(runStage(submissions, { config: { maxBadRecords: 1 } }).result).rejects.toThrow(/^first/);
  await expect(runStage(submissions, { config: { maxBadRecords: 2 } }).result).resolves.toBeDefined();
});

test("a stage with a missing report is submitted up to three times", async () => {
  const lost = { 3: null };
  expect((await runStage([lost, lost]).result).application.id).toBe("application 3");
  await expect(runStage([lost, lost, lost]).result).rejects.toThrow("lost the files of a finished task, 3 times");
});
