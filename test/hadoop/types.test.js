import { byHash, defineJob, t, testJob, text } from "mapshard";
import { describe, expect, test } from "vitest";
import { HADOOP, readJson } from "../support/jobs.js";

const fromHex = (hex) => Uint8Array.from(Buffer.from(hex, "hex"));
const isExact = (value) => Number.isSafeInteger(value);

/** A Writable, its mapshard type, a parser for its test vectors, and a filter for the values that the type represents. */
const WRITABLES = [
  ["BooleanWritable", t.boolean, Boolean],
  ["BytesWritable", t.bytes, fromHex],
  ["DoubleWritable", t.double, Number],
  ["FloatWritable", t.float, Number, (value) => Number.isFinite(Math.fround(value)) === Number.isFinite(value)],
  ["IntWritable", t.int, Number],
  ["VIntWritable", t.int, Number],
  ["LongWritable", t.bigint, BigInt],
  ["VLongWritable", t.bigint, BigInt],
  ["LongWritable", t.long, Number, isExact],
  ["LongWritable", t.timestamp, Number, isExact],
  ["NullWritable", t.none, () => null],
  ["Text", t.text, String, (value) => value.isWellFormed()],
  ["Text-invalid-utf8", t.bytes, fromHex],
];

describe.each(WRITABLES.map(([name, ...rest]) => [name, rest[0].name, ...rest]))(
  "%s as %s",
  (name, _, key, parseVector, isRepresentable) => {
    const { vectors, reducerCounts, sortOrder } = readJson(HADOOP, `vectors/types/${name}.json`);
    const keys = vectors.map((vector) => parseVector(vector.valueHex ?? vector.value));
    const representableIndexes = [...keys.keys()].filter((index) => isRepresentable?.(keys[index]) ?? true);
    const map = (index, emit) => emit(keys[index], index);
    const job = defineJob({ key, value: t.int, map, reduce: (_key, indexes, emit) => emit(null, indexes.toArray()) });

    test.each(reducerCounts)("keys go to the same partitions as in Hadoop, with %i reducers", async (reducers) => {
      const { parts } = await testJob(job, representableIndexes, { reducers });
      const actualPartitions = representableIndexes.map((index) =>
        parts.findIndex((part) => part.some(([, group]) => group.includes(index))),
      );
      expect(actualPartitions).toEqual(
        representableIndexes.map((index) => vectors[index].partitions[reducerCounts.indexOf(reducers)]),
      );
    });

    test("keys sort and group as in Hadoop, except that -0 is 0", async () => {
      const groups = sortOrder.map((group) => group.filter((index) => representableIndexes.includes(index)));
      const negativeZero = groups.findIndex(([index]) => Object.is(keys[index], -0));
      if (negativeZero >= 0) {
        const zeros = groups.slice(negativeZero, negativeZero + 2).flat();
        groups.splice(
          negativeZero,
          2,
          zeros.toSorted((a, b) => a - b),
        );
      }
      const { parts } = await testJob(job, representableIndexes);
      expect(parts[0].map(([, group]) => group)).toEqual(groups.filter((group) => group.length > 0));
    });

    test("keys have Hadoop's text form", async () => {
      // A null key is omitted, and t.bytes is formatted as BytesWritable is.
      const formatVector = ({ toString: javaText, valueHex }) => valueHex?.match(/../g).join(" ") ?? javaText;
      const formatLine = (index) => (key === t.none ? `${index}\n` : `${formatVector(vectors[index])}\t${index}\n`);
      const indexes = representableIndexes.filter((index) => !vectors[index].notShortest);
      const { files } = await testJob(
        defineJob({ key, map, reducers: 0, output: text({ javaNumbers: true }) }),
        indexes,
      );
      expect(files["part-m-00000"]).toBe(indexes.map(formatLine).join(""));
    });

    test.each([...keys.keys()].filter((index) => !representableIndexes.includes(index)))(
      "vector %i is rejected",
      async (index) => {
        await expect(testJob(job, [index])).rejects.toThrow(/key does not fit its type/);
      },
    );
  },
);

test("the result of byHash's selector is hashed as Text, not as a Java String", () => {
  const { vectors, reducerCounts } = readJson(HADOOP, "vectors/types/Text.json");
  const partition = byHash((_key, value) => value);
  for (const { value, partitions } of vectors.filter((vector) => vector.value.isWellFormed())) {
    expect(reducerCounts.map((reducers) => partition(null, value, reducers))).toEqual(partitions);
  }
});
