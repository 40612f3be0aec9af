import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { compileAggregate } from "../../src/aggregate/aggregate-compiler.ts";
import { AggregateState, PendingValues } from "../../src/aggregate/aggregate-state.ts";
import { max, min, sum } from "../../src/aggregate/combiners.ts";
import { t } from "../../src/types/t.ts";
import { ByteSink, createPaddedSource } from "../../src/util/bytes.ts";
import { sumExactly } from "../model/combining.js";

/** Aggregates each batch as a map task does, then merges the partial results as a reduce task does. */
function aggregateBatches(type, combine, batches) {
  const aggregate = compileAggregate(type, combine);
  const createState = () => new AggregateState(new Float64Array(aggregate.slotCount));
  const total = createState();
  for (const [batchIndex, values] of batches.entries()) {
    const [state, sink] = [createState(), new ByteSink()];
    for (const [index, value] of values.entries()) {
      const pending = new PendingValues(aggregate.pendingSlotCount);
      aggregate.buffer(pending, 0, value);
      (index === 0 ? aggregate.initialize : aggregate.update)(state, 0, pending, 0);
    }
    aggregate.serialize(state, 0, sink);
    (batchIndex === 0 ? aggregate.deserialize : aggregate.merge)(total, 0, createPaddedSource(sink.getWrittenBytes()));
  }
  return aggregate.finalize(total, 0);
}

const createBatchArbitrary = (term) => fc.array(fc.array(term, { minLength: 1 }), { minLength: 1, maxLength: 4 });
const assertProperty = (...args) => fc.assert(fc.property(...args), { seed: 1, numRuns: 300 });

describe("sum", () => {
  const exponents = fc.constantFrom(-1074, -1022, -106, -53, 0, 1, 53, 970, 1022);
  test.each([
    ["any doubles", fc.double()],
    ["prices", fc.integer().map((cents) => cents / 100)],
    [
      "doubles that cancel and tie",
      fc.tuple(fc.integer({ min: -3, max: 3 }), exponents).map(([n, power]) => n * 2 ** power),
    ],
  ])("of %s rounds once, however they are batched", async (_, term) => {
    await assertProperty(
      createBatchArbitrary(term),
      (batches) => void expect(aggregateBatches(t.double, sum, batches)).toBe(sumExactly(batches.flat())),
    );
  });

  test("of integers is range-checked only as a final total", async () => {
    await assertProperty(createBatchArbitrary(fc.maxSafeInteger()), (batches) => {
      const cancelling = [...batches, ...batches.map((batch) => batch.map((term) => -term)), [7]];
      expect(aggregateBatches(t.long, sum, cancelling)).toBe(7);
      const widened = cancelling.map((batch) => batch.map((term) => BigInt(term) * 1000n));
      expect(aggregateBatches(t.bigint, sum, widened)).toBe(7000n);
    });
  });

  test.each([
    [t.double, [1e16, 1, -1e16], 1],
    [t.double, [0.1, 0.2, 0.3], 0.6],
    [t.double, [1.7e308, 1.7e308, -1.7e308], 1.7e308],
    [t.double, [2 ** 53, 1, 5e-324], 2 ** 53 + 2],
    [t.double, [-0, -0], -0],
    [t.double, [Infinity, 1, -Infinity], NaN],
    [t.long, [2 ** 53 - 1, 2, -2], 2 ** 53 - 1],
    [t.decimal(2), [0.1, 0.2], 0.3],
    [t.int.optional(), [null, 2, null], 2],
    [t.int.optional(), [null, null], null],
    [t.bigint.optional(), [null, 2n ** 53n + 1n, 2n, null], 2n ** 53n + 3n],
    [t.bigint.optional(), [null, null], null],
  ])("case %# is exact", (type, terms, total) => {
    expect(aggregateBatches(type, sum, [terms])).toBe(total);
    expect(
      aggregateBatches(
        type,
        sum,
        terms.map((term) => [term]),
      ),
    ).toBe(total);
  });

  test("reports a total that is out of range, and suggests a wider type", () => {
    expect(() => aggregateBatches(t.int, sum, [[2e9], [2e9]])).toThrow(/4000000000 does not fit t.int.\nUse t.long/);
    expect(() => aggregateBatches(t.long, sum, [[2 ** 53 - 1, 2]])).toThrow(
      /9007199254740993 does not fit t.long.\nUse t.bigint/,
    );
  });
});

test("min and max order JSON as keys, numbers too", () => {
  const batches = [
    [9, "a"],
    [10, [1], null],
  ];
  expect([min, max].map((combiner) => aggregateBatches(t.json(), combiner, batches))).toEqual(["a", [1]]);
});

test("min and max can be called by a job's own code", () => {
  expect([min(2, 1.5), max("～", "😀"), max(null, 1n), min([1, "b"], [1, "a"])]).toEqual([1.5, "😀", 1n, [1, "a"]]);
});
