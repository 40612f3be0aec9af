// Tests `JobSpec.broadcasts` on hand-written jobs, which can observe when and where a broadcast is loaded.
import { join } from "node:path";
import { explainJob } from "mapshard";
import { expect, test } from "vitest";
import { defineJob, from, t } from "../../src/index.ts";
import { createPlan } from "../../src/planner/planner.ts";
import { createProject, generateLines, runDefinition } from "../support/jobs.js";

const INPUT = generateLines(2000, String);

/** Each map call and each reduce call emits the total of the input, and the id of the `load` call that it came from. */
const createDefinition = (fields = "") => `
  const totals = from(defineJob({ key: t.none, value: t.long, combine: sum, map: (line, emit) => emit(null, +line) }));
  const createBroadcast = (phase) => ({
    job: totals.upstream.spec,
    phase,
    async load(input) {
      const value = { loadId: phase + Math.random() };
      await input.forEachRecord(totals, (record) => (value.total = record.value));
      return value;
    },
  });
  const broadcasts = [createBroadcast("map"), createBroadcast("reduce")];
  const job = defineJob({
    key: t.long,
    value: t.text,
    map(_line, emit, ctx) {
      const { total, loadId } = ctx.getBroadcast(broadcasts[0]);
      emit(total, loadId);
    },
    reduce(total, loadIds, emit, ctx) {
      emit(total + ctx.getBroadcast(broadcasts[1]).total, new Set(loadIds).size);
    },
    ${fields}
  });
  job.spec.broadcasts = broadcasts;
  export default job;`;

test("a worker loads a broadcast once for all of its splits, also under a sampled partitioner", async () => {
  const definition = createDefinition("partition: byRange(), reducers: 2,");
  const { lines, input, stages } = await runDefinition(definition, INPUT, { workers: 1, splitSize: 1000 });
  expect(input.splits).toBeGreaterThan(5);
  expect(stages).toHaveLength(1);
  expect(lines).toEqual([`${2 * 1_999_000}\t1`]);
});

test("the tasks of a dry run read a broadcast", async () => {
  const directory = createProject(createDefinition(), INPUT);
  const explanation = await explainJob(join(directory, "job.ts"), { input: join(directory, "in") });
  expect(explanation.ok).toBe(true);
  expect(JSON.stringify(explanation.steps)).toContain(`${2 * 1_999_000}`);
});

test("a broadcast runs once, and is released after its last reader", () => {
  const createJob = (fields) => defineJob({ key: t.text, value: t.int, map() {}, ...fields });
  const broadcasts = [{ job: createJob().spec }];
  const input = from(createJob());
  input.upstream.spec.broadcasts = broadcasts;
  const root = { ...createJob({ input }).spec, broadcasts };
  const stages = createPlan(root, { input: new Map([["", ["in"]]]), params: {} });
  expect(stages.map(({ plan }) => plan)).toMatchObject([
    { broadcastStageIds: [], releasedStageIds: [] },
    { broadcastStageIds: [0], releasedStageIds: [] },
    { broadcastStageIds: [0], releasedStageIds: [1, 0] },
  ]);
});
