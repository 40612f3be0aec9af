import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { defineJob, defineJoin, from, lines, t } from "../../src/index.ts";
import { listJobs } from "../../src/plan/job-spec.ts";
import { createPlan, listInputNames } from "../../src/planner/planner.ts";

const createSource = (fields) => defineJob({ key: t.text, value: t.int, map() {}, ...fields });
const createJoin = (inputs) =>
  defineJoin({
    key: t.text,
    inputs: Object.fromEntries(Object.entries(inputs).map(([name, input]) => [name, { input, key: String }])),
    reduce() {},
  });
const getPlans = (job, input, options) =>
  createPlan(job.spec, { input: new Map(Object.entries(input)), params: {}, ...options }).map(({ plan }) => plan);

describe("createPlan", () => {
  test("returns plain data", () => {
    const params = { since: t.instant };
    const job = createSource({ name: "rank", input: from(createSource({ params })), reducers: 3 });
    const plans = getPlans(job, { "": ["in"] }, { reducers: 5, params: { since: "2020-01-01T00:00:00Z" } });
    expect(JSON.parse(JSON.stringify(plans))).toEqual(plans);
    expect(plans).toMatchObject([
      { id: 0, isFinal: false, reducers: 1, inputs: [{ inputName: "" }], params: { since: "2020-01-01T00:00:00Z" } },
      { id: 1, isFinal: true, reducers: 5, inputs: [{ stageId: 0 }], name: "rank", releasedStageIds: [0] },
    ]);
  });

  test.each([10, 200])("has two stages for each of %i rounds that read the previous round twice", (roundCount) => {
    let labels = createSource();
    for (let round = 0; round < roundCount; round++) {
      const candidates = createJoin({ labels: from(labels), edges: lines() });
      labels = createJoin({ labels: from(labels), candidates: from(candidates) });
    }
    expect(listInputNames(labels.spec)).toEqual(["labels", "edges"]);
    expect(getPlans(labels, { labels: ["a"], edges: ["b"] })).toHaveLength(2 * roundCount + 1);
  });

  test("shares a job between two input names only if their paths are the same", () => {
    const source = createSource();
    const join = createJoin({ left: from(source), right: from(source) });
    expect(getPlans(join, { left: ["a"], right: ["a"] })).toMatchObject([
      { jobId: 0 },
      { jobId: 1, inputs: [{ stageId: 0 }, { stageId: 0 }], releasedStageIds: [0] },
    ]);
    expect(getPlans(join, { left: ["a"], right: ["b"] })).toMatchObject([
      { jobId: 0, inputs: [{ inputName: "left" }] },
      { jobId: 0, inputs: [{ inputName: "right" }] },
      { jobId: 1, inputs: [{ stageId: 0 }, { stageId: 1 }] },
    ]);
  });

  test("orders any DAG topologically, and releases each stage once, after its last reader", async () => {
    const edges = fc.array(fc.tuple(fc.nat(), fc.nat()), { minLength: 1, maxLength: 12 });
    const property = fc.property(edges, (pairs) => {
      const jobs = [createJoin({ a: lines(), b: lines() })];
      for (const pair of pairs) {
        const [a, b] = pair.map((index) => from(jobs[index % jobs.length]));
        jobs.push(createJoin({ a, b }));
      }
      const root = jobs.at(-1);
      const plans = getPlans(root, { a: ["a"], b: ["b"] });
      expect(plans.map(({ jobId }) => jobId)).toEqual([...listJobs(root.spec).keys()]);
      for (const { id } of plans.slice(0, -1)) {
        const readers = plans.filter(({ inputs }) => inputs.some(({ stageId }) => stageId === id));
        expect(readers[0].id).toBeGreaterThan(id);
        expect(plans.filter(({ releasedStageIds }) => releasedStageIds.includes(id))).toEqual([readers.at(-1)]);
      }
    });
    await fc.assert(property, { seed: 1, numRuns: 100 });
  });
});

test.each([7, "", "two\nlines", "\u001b[2J"])("rejects the name %j", (name) => {
  expect(() => createSource({ name })).toThrow("name must be one line of text");
});
