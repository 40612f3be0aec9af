// Compares random jobs with the model, on the inline executor, with lost workers and disk faults.
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { expect, onTestFinished, test } from "vitest";
import * as mapshard from "../../src/index.ts";
import { CombineTable } from "../../src/shuffle/combine-table.ts";
import { generateCase } from "./cases.js";
import { checkCase, forEachSeed, listCodePaths } from "./check.js";
import { generateBudget, runInline } from "./inline-run.js";
import { createJob } from "./job.js";

const { armFault } = createRequire(import.meta.url)("../support/faults.cjs");

const FAULTS = ["a full disk", "an I/O error", "a short write or read", "a flipped bit in a spill file"];
const CODE_PATHS = [
  "runs in memory",
  "bucketed runs",
  "spills",
  "intermediate merges",
  "early merges",
  "split partitions",
  "split points inside one key",
  "wrong speculative boundaries",
  "full combine tables",
  "lost workers",
  "disk faults",
];

/** Adds the code paths that the case takes to `codePaths`. */
async function runCase(seed, codePaths) {
  // Some paths need more than one chunk of input, or a buffer of thousands of pairs.
  const scale = seed % 100 === 99 ? 16 : 1;
  const testCase = await generateCase(seed, 1000 * scale);
  const { random } = testCase;
  let previousGroup;
  const simulation = {
    random,
    budget: generateBudget(random, scale),
    lostWorkerCount: random.pick([0, 0, 0, 2]),
    onWorkerLost: () => codePaths.add("lost workers"),
    onResult(task, result) {
      if (result?.runs?.some((run) => run.isBucketed)) codePaths.add("bucketed runs");
      if (task.startsFile === undefined || result.partitions.length !== 1) return;
      const { first, last } = result.partitions[0].keyStats;
      if (!task.startsFile && first && first[0] === previousGroup) codePaths.add("split points inside one key");
      previousGroup = last?.[0];
    },
  };
  const result = await checkCase(mapshard, testCase, 30, (directory, job, options) => {
    const run = () => runInline(() => createJob(mapshard, job), options, simulation);
    if (!random.chance(0.15)) return run();
    const fault = { fault: random.pick(FAULTS), directory, callNumber: random.scaled(2, 300) };
    return runWithFault(run, fault, options.output, codePaths);
  });
  for (const path of result ? listCodePaths(result) : []) codePaths.add(path);
}

/** A fault is either harmless, or fails the run and leaves no output. The next run must then be correct. */
async function runWithFault(run, fault, output, codePaths) {
  const disarm = armFault(fault);
  try {
    return await run().finally(disarm);
  } catch (error) {
    if (!error.details?.remedy?.match(/^(Free some space|Check the disk)/)) throw error;
    expect(existsSync(output)).toBe(false);
    codePaths.add("disk faults");
    return run();
  }
}

/** No metric shows a full table, so this observes the method that detects one. It does not change its result. */
function observeCombineTables(onFull) {
  const { hasCapacity } = CombineTable.prototype;
  CombineTable.prototype.hasCapacity = function (...args) {
    const result = hasCapacity.apply(this, args);
    if (!result) onFull();
    return result;
  };
  onTestFinished(() => void Object.assign(CombineTable.prototype, { hasCapacity }));
}

test("random jobs write what the model does, on every code path of the engine", { timeout: 0 }, async () => {
  const counts = Object.fromEntries(CODE_PATHS.map((path) => [path, 0]));
  const codePaths = new Set();
  observeCombineTables(() => codePaths.add("full combine tables"));
  const caseCount = await forEachSeed(200, 1, async (seed) => {
    codePaths.clear();
    await runCase(seed, codePaths);
    for (const path of codePaths) counts[path]++;
  });
  if (caseCount >= 1000) console.table(counts);
  for (const path of CODE_PATHS) expect(counts[path], path).toBeGreaterThanOrEqual(Math.floor(caseCount / 200));
});
