import { expect, test } from "vitest";
import { listCases, loadReferenceCase } from "../hadoop/reference.js";
import { generateSeedJobSource } from "../hadoop/seed-jobs.js";
import { runDefinition } from "../support/jobs.js";
import { explainDefinition, getFindingKinds } from "./support.js";

/** The expected findings of each variant of the reference jobs. `regions` splits a key intentionally, and gets a note. */
const EXPECTED_FINDINGS = {
  departments: [],
  "departments/default-partitioner": [],
  "departments/department-40": ["wrapped-keys"],
  "departments/department-40-no-modulo": ["illegal-partition"],
  "departments/header-line": ["failure"],
  "departments/key-modulo-partitioner": ["same-as-hash"],
  "departments/map-only": ["unused-partitioner"],
  "departments/no-reducer-class": [],
  "departments/one-reducer": ["unused-partitioner"],
  "departments/one-reducer-throwing-partitioner": ["unused-partitioner"],
  "departments/too-few-reducers": ["wrapped-keys"],
  "departments/too-few-reducers-no-modulo": ["illegal-partition"],
  "departments/too-many-reducers": ["empty-parts"],
  "departments/with-combiner": ["failure"],
  products: [],
  "products/default-partitioner": ["shared-part"],
  "products/map-only": ["unused-partitioner"],
  "products/no-reducer-class": [],
  "products/one-reducer": ["unused-partitioner"],
  "products/too-few-reducers": ["illegal-partition"],
  "products/too-many-reducers": ["empty-parts"],
  "products/unmatched-name": ["shared-part"],
  "products/with-combiner": [],
  regions: ["split-key"],
  "regions/default-partitioner": ["shared-part"],
  "regions/header-line": ["failure"],
  "regions/map-only": ["unused-partitioner"],
  "regions/no-reducer-class": ["split-key"],
  "regions/one-reducer": ["unused-partitioner"],
  "regions/too-few-reducers": ["illegal-partition"],
  "regions/too-many-reducers": ["empty-parts", "split-key"],
  "regions/with-combiner": ["split-key"],
};

test.each(listCases("seeds"))("%s", async (name) => {
  const { job, inputs, compare } = loadReferenceCase(name);
  const explanation = await explainDefinition(generateSeedJobSource(name, job), inputs);
  expect(getFindingKinds(explanation)).toEqual(EXPECTED_FINDINGS[name.replace("seeds/", "").replace("variants/", "")]);
  expect(explanation).toMatchObject({ ok: compare !== "error", coverage: "all" });
  if (!explanation.ok) return;

  // With full coverage, explain has the findings of a run, plus those that need a replay.
  const result = await runDefinition(generateSeedJobSource(name, job), inputs, { workers: 1 });
  expect(result.partitions).toMatchObject(explanation.partitions);
  expect(getFindingKinds(result)).toEqual(getFindingKinds(explanation).filter((kind) => kind !== "wrapped-keys"));
});
