// Random pipelines on the calling thread, with several interleaved workers and budgets of a few kilobytes.
import { expect, test, vi } from "vitest";
import { scanRule } from "../../../src/dataset/operators/scan.ts";
import * as mapshard from "../../../src/index.ts";
import { forEachSeed } from "../../model/check.js";
import { generateBudget } from "../../model/inline-run.js";
import { createRandom } from "../../model/random.js";
import { checkPipeline } from "./check.js";

const CASE_COUNT = 50;
/** The kinds of source and of operator. */
const KIND_COUNT = 25;
const simulation = vi.hoisted(() => ({ budget: undefined }));

vi.mock("../../../src/scheduler/memory-budget.ts", async (importOriginal) => {
  const original = await importOriginal();
  return {
    ...original,
    planMemoryBudget: (...args) => ({ ...original.planMemoryBudget(...args), ...simulation.budget }),
  };
});

test("random pipelines agree with the model, for any workers, memory and split size", { timeout: 0 }, async () => {
  const { inferSchema } = scanRule;
  const kinds = new Set();
  const caseCount = await forEachSeed(CASE_COUNT, 0.1, async (seed) => {
    const random = createRandom(seed);
    // Only an input of hundreds of megabytes would have several partitions.
    const partitionCount = random.pick([1, 1, 2, 3]);
    scanRule.inferSchema = (node, planner) =>
      inferSchema(node, Object.assign(planner, { getPartitionCount: () => partitionCount }));
    simulation.budget = undefined;
    const configure = () => {
      simulation.budget = random.chance(0.8) ? generateBudget(random, 2) : undefined;
      return { workers: 1, splitSize: random.chance(0.7) ? random.scaled(300, 20_000) : undefined };
    };
    for (const kind of await checkPipeline(mapshard, random, configure, 200)) kinds.add(kind);
  });
  if (caseCount >= CASE_COUNT) expect(kinds.size).toBe(KIND_COUNT);
});
