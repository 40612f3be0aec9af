import { byColumn, csv, defineJob, first, jsonl, max, min, parquet, sum, t, testJob, text } from "mapshard";
import { describe, expect, test } from "vitest";
import { AggregateState } from "../../src/aggregate/aggregate-state.ts";

describe("a combined value that grows", () => {
  test.each([
    ["an object", t.json(), (counts) => counts, (value) => value],
    ["a field", t.record({ n: t.int, counts: t.json() }), (counts) => ({ n: 1, counts }), (value) => value.counts],
    ["an array item", t.array(t.json()).optional(), (counts) => [counts], (value) => value[0]],
  ])("takes linear time as %s", async (_, value, wrap, unwrap) => {
    const wordCount = 2000;
    let readCount = 0;
    const job = defineJob({
      key: t.none,
      value,
      map: (word, emit) => emit(null, wrap({ [word]: 1 })),
      combine(earlier, later) {
        const counts = Object.assign(unwrap(earlier), unwrap(later));
        // The engine calls this getter whenever it traverses the object.
        if (!("probe" in counts)) Object.defineProperty(counts, "probe", { enumerable: true, get: () => ++readCount });
        return earlier;
      },
      reduce: (_key, [total], emit) => emit(Object.keys(unwrap(total)).length, null),
    });
    const words = Array.from({ length: wordCount }, (_, index) => `word${index}`);
    expect((await testJob(job, words)).parts).toEqual([[[wordCount + 1, null]]]);
    expect(readCount).toBeLessThan(50);
  });

  test("counts against the memory budget, within a factor of two", () => {
    const measureHeapBytes = (value) => {
      const initial = new AggregateState(new Float64Array(1));
      initial.create(0, value);
      return initial.heapBytes;
    };
    const state = new AggregateState(new Float64Array(1));
    const total = {};
    state.create(0, total);
    for (let index = 0; index < 1000; index++) {
      const later = { [`word${index % 300}`]: "x".repeat(100) };
      state.set(0, Object.assign(total, later), later);
      expect(state.heapBytes / measureHeapBytes(total)).toSatisfy((ratio) => ratio >= 1 && ratio <= 2);
    }
  });
});

describe("totals in a format that omits keys", () => {
  const Totals = t.record({ n: t.int, top: t.int });
  const defineTotalsJob = (overrides) =>
    defineJob({
      key: t.text,
      value: Totals,
      map: (shop, emit) => emit(overrides.key === t.none ? null : shop, { shop, n: 1, top: 5 }),
      combine: { n: sum, top: max },
      output: csv(Totals),
      ...overrides,
    });

  test.each([
    {},
    { output: jsonl() },
    { output: parquet(Totals) },
    { output: jsonl(), value: t.int, combine: min },
    { output: jsonl(), value: t.tuple(t.int, Totals), combine: [sum, { n: sum, top: min }] },
    { partition: byColumn("top") },
    { key: t.record({ shop: t.text, day: t.date }), partition: byColumn("shop") },
  ])("are a definition error (%#)", (overrides) => {
    expect(() => defineTotalsJob(overrides)).toThrow(/writes only values.*\n.*reduce: \(key, \[total\], emit\)/);
  });

  const Keyed = t.record({ shop: t.text, n: t.int });

  test.each([
    [
      {
        output: csv(t.record({ key: t.text, n: t.int })),
        reduce: (key, [total], emit) => emit(null, { key, ...total }),
      },
      { "part-r-00000": "key,n\nnorth,2\n" },
    ],
    [{ output: text() }, { "part-r-00000": "north\t2\t5\n" }],
    [{ key: t.none }, { "part-r-00000": "n,top\n2,5\n" }],
    [{ partition: byColumn("shop") }, { "shop=north/part-r-00000": "n,top\n2,5\n" }],
    [{ value: Keyed, output: csv(Keyed), combine: { shop: first, n: sum } }, { "part-r-00000": "shop,n\nnorth,2\n" }],
    [{ value: Keyed, output: csv(Keyed), combine: max }, { "part-r-00000": "shop,n\nnorth,1\n" }],
  ])("are accepted where the key is written, or there is none (%#)", async (overrides, files) => {
    expect((await testJob(defineTotalsJob(overrides), ["north", "north"])).files).toEqual(files);
  });
});
