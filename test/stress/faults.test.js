import { expect, test } from "vitest";
import { SCENARIOS, sweepFault } from "../support/fault-sweep.js";
import { listPairs, sampleCases } from "../support/sample.js";

const FATAL_FAULTS = ["a full disk", "an I/O error", "a permission error", "a persistent I/O error", "SIGKILL"];

// The sample has each scenario and each fault.
test.each(sampleCases(listPairs(Object.keys(SCENARIOS), FATAL_FAULTS), 4))(
  "at each storage call of %s, %s leaves the output old, new or absent",
  async (scenario, fault) => expect((await sweepFault(scenario, fault)).failureCount).toBeGreaterThan(10),
);

test.each(sampleCases(listPairs(["a short write or read", "a worker's exit"], Object.keys(SCENARIOS)), 2))(
  "%s at each storage call of %s changes nothing",
  async (fault, scenario) => {
    const { callCount, failureCount } = await sweepFault(scenario, fault);
    expect(callCount).toBeGreaterThan(2);
    expect(failureCount).toBe(0);
  },
);

test.each([
  ["SIGINT", "a spilling job"],
  ["SIGTERM", "an overwrite"],
  ["SIGTERM", "a sampled job"],
  ["SIGINT", "a chain from gzip to byColumn"],
])(
  "%s at each storage call of %s exits 130 and leaves nothing, or arrives after the commit has begun",
  async (signal, scenario) => {
    expect((await sweepFault(scenario, signal)).failureCount).toBeGreaterThan(3);
  },
);
