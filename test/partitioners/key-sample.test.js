import { expect, test } from "vitest";
import { decodeKeys } from "../../src/partitioners/key-sample.ts";
import { Arena } from "../../src/shuffle/arena.ts";
import { KeySampler } from "../../src/tasks/key-sampler.ts";
import { ByteSink } from "../../src/util/bytes.ts";
import { KB, MB, sumBy } from "../../src/util/numbers.ts";
import { createSeededRandom } from "../../src/util/random.ts";

function sampleKeys(keys, maxKeyCount, maxKeyBytes) {
  const sampler = new KeySampler(maxKeyCount, maxKeyBytes, new Arena(0));
  const sink = new ByteSink();
  for (const key of keys) {
    sink.length = 0;
    sink.writeAscii(key);
    sampler.add(sink);
  }
  const { prefixLengths, suffixes, ...result } = sampler.finish();
  const entries = decodeKeys({ prefixLengths, suffixes, weights: result.weights });
  return { ...result, keys: Array.from(entries, ([key]) => key) };
}

const random = createSeededRandom(1);
const generateKeys = (count, limit) =>
  Array.from({ length: count }, () => String(Math.floor(random() * limit)).padStart(9, "0"));

test("a few keys are counted exactly, across many buffer flushes", () => {
  const keys = generateKeys(300_000, 100);
  const counts = new Map();
  for (const key of keys.toSorted()) counts.set(key, (counts.get(key) ?? 0) + 1);
  const { collisionCount, directionChangeCount, ...sample } = sampleKeys(keys, 4096, MB);
  expect(sample).toEqual({ keys: [...counts.keys()], weights: [...counts.values()], pairCount: keys.length });
  expect(collisionCount / keys.length).toBeCloseTo(1 / 100, 3);
  expect(directionChangeCount / keys.length).toBeCloseTo(2 / 3, 1);
});

test("a compacted sample preserves the quantiles", () => {
  const { keys, weights, pairCount } = sampleKeys(generateKeys(400_000, 1e9), 4096, 256 * KB);
  expect([sumBy(weights, Number), pairCount]).toEqual([400_000, 400_000]);
  expect(keys.length).toBeLessThan(2 * 4096);
  let cumulativeWeight = 0;
  for (const [index, key] of keys.entries()) {
    expect(Math.abs(cumulativeWeight / pairCount - Number(key) / 1e9)).toBeLessThan(0.005);
    cumulativeWeight += weights[index];
  }
});

test("long keys are truncated to fit maxKeyBytes", () => {
  const { keys } = sampleKeys(
    generateKeys(10_000, 1e9).map((key) => key.padEnd(2000, "x")),
    4096,
    MB,
  );
  expect(sumBy(keys, (key) => key.length)).toBeLessThan(MB);
  expect(keys.length).toBeGreaterThan(2000);
});

test("long shared prefixes take memory only once", () => {
  const keys = generateKeys(500, 1e9).map((key, index) =>
    index === 0 ? "header" : `${index % 3}`.repeat(10_000) + key,
  );
  const abbreviate = (key) => `${key[0]} ${key.length} ${key.slice(-9)}`;
  expect(sampleKeys(keys, 4096, 256 * KB).keys.map(abbreviate)).toEqual(keys.toSorted().map(abbreviate));
});
