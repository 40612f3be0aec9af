import { expect, test } from "vitest";
import { getTunableProperties } from "../../src/cluster/hadoop/job-configuration.ts";

test("speculative execution is turned off only for map tasks with side effects", () => {
  const getSetting = (hasSideEffects) =>
    getTunableProperties({ name: "job", hasSideEffects }, {}, {})["mapreduce.map.speculative"];
  expect([getSetting(true), getSetting(false)]).toEqual(["false", undefined]);
});
