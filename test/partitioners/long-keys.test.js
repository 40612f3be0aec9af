import { balanced, byRange, defineJob, t, testJob } from "mapshard";
import { expect, test } from "vitest";

const KEY_COUNT = 1200;
const padId = (id) => String(id).padStart(4, "0");
const KEYS = {
  "one prefix": (id) => "x".repeat(1500) + padId(id),
  "a prefix of 20,000 bytes": (id) => "x".repeat(20_000) + padId(id),
  "three prefixes and a long suffix": (id) => String(id % 3).repeat(3000) + padId(id) + "y".repeat(3000),
};
const CASES = Object.keys(KEYS).flatMap((keys) => [byRange, balanced].map((create) => [create.name, keys, create]));

test.each(CASES)("%s makes even partitions of keys with %s", async (_, keys, createPartitioner) => {
  const job = defineJob({
    key: t.text,
    value: t.none,
    map: (line, emit) => emit(KEYS[keys](Number(line)), null),
    partition: createPartitioner(),
    reducers: 4,
    reduce() {},
  });
  const text = Array.from({ length: KEY_COUNT }, (_, index) => `${(index * 7) % KEY_COUNT}\n`).join("");
  const { partitions } = await testJob(job, { text });
  expect(Math.max(...partitions.map(({ records }) => records))).toBeLessThanOrEqual((KEY_COUNT / 4) * 1.1);
});
