import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { DistinctCounter, QuantileSelector } from "../../src/aggregate/value-collectors.ts";
import { BlockStore, createMemoryPool } from "../../src/shuffle/block-store.ts";
import { ByteSink } from "../../src/util/bytes.ts";
import { createSeededRandom } from "../../src/util/random.ts";
import { createTempDirectory } from "../support/jobs.js";

const MAX_BYTES = 2000;

/** Runs `check` on two consecutive groups of one collector: `values`, which must spill, and then a few of them. */
function checkCollector(Collector, values, writeValue, check) {
  const directory = createTempDirectory();
  const collector = new Collector(new BlockStore(createMemoryPool(0), join(directory, "spill")), MAX_BYTES);
  const sink = new ByteSink();
  for (const group of [values, values.slice(0, 3)]) {
    for (const value of group) {
      sink.length = 0;
      writeValue(sink, value);
      collector.addValues(sink, 0, sink.length);
    }
    expect(readdirSync(directory).length > 0).toBe(group === values);
    check(collector, group);
    collector.clear();
    expect(readdirSync(directory)).toEqual([]);
  }
}

test.each([
  ["of any magnitude", (random) => (random() - 0.5) * 10 ** (40 * random() - 20)],
  ["that differ only in their last bits", (random) => -1 - Math.floor(random() * 1000) * Number.EPSILON],
  ["that repeat more often than memory holds", (random) => [-2.5, -0, 0, 7, Infinity][Math.floor(random() * 5)]],
  ["in ascending order", (_random, index) => index],
  ["with NaN", (random) => (random() < 0.3 ? NaN : random())],
])("QuantileSelector spills numbers %s", (_title, generateValue) => {
  const random = createSeededRandom(1);
  // With 2^14 + 1 values, each of the fractions has an exact rank.
  const values = Array.from({ length: 2 ** 14 + 1 }, (_, index) => generateValue(random, index));
  checkCollector(
    QuantileSelector,
    values,
    (sink, value) => sink.writeDouble(value),
    (selector, group) => {
      const sorted = Float64Array.from(group, (value) => value + 0).sort();
      for (const fraction of group === values ? [0.5, 1, 0, 0.125, 0.125 + 2 ** -14, 0.875] : [0.5, 1, 0])
        expect(selector.getQuantile(fraction)).toBe(sorted[fraction * (group.length - 1)]);
    },
  );
});

test("DistinctCounter partitions recursively, and accepts a key that exceeds its memory", () => {
  const random = createSeededRandom(1);
  const keys = Array.from({ length: 20_000 }, (_, index) =>
    index % 1000 === 999 ? "x".repeat(3 * MAX_BYTES + (index % 3)) : String(Math.floor(random() * 5000)),
  );
  checkCollector(
    DistinctCounter,
    keys,
    (sink, key) => {
      sink.view.setUint32(0, key.length, true);
      sink.length = 4;
      sink.writeAscii(key);
    },
    (counter, group) => expect([counter.getCount(), counter.getCount()]).toEqual(Array(2).fill(new Set(group).size)),
  );
});
