import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { KeyFieldEncoder, parseKeyFieldOptions } from "../../src/frontends/streaming/key-fields.ts";
import { PairReader } from "../../src/frontends/streaming/line-protocol.ts";
import { emitAll, Pair } from "../../src/frontends/streaming/pair.ts";
import { createStreamingPartitioner } from "../../src/frontends/streaming/partitioners.ts";
import { ByteSink, createPaddedSource } from "../../src/util/bytes.ts";
import { HADOOP, readJson } from "../support/jobs.js";

const SEEDED = { seed: 1, numRuns: 500 };
const readVectors = (name) => readJson(HADOOP, "vectors", `${name}.json`);
const parseFields = ({ options, separator = "\t" }) => ({
  separator,
  ranges: parseKeyFieldOptions(options ?? "", "options"),
});

/** Surrounds `key` with digits, to detect reads outside its range. */
function createPair(key) {
  const bytes = Buffer.from(key);
  const end = 2 + bytes.length;
  return new Pair(createPaddedSource(Buffer.concat([Buffer.from("77"), bytes, Buffer.from("77")]))).set(
    2,
    end,
    end,
    end + 2,
  );
}

function getPartitions(spec, key, reducerCounts) {
  const { getPartition } = createStreamingPartitioner(spec).createPartitionFunction({});
  return reducerCounts.map((reducers) => getPartition(createPair(key), undefined, reducers));
}

function encodeKey(encoder, key) {
  const sink = new ByteSink();
  encoder.encode(sink, createPair(key));
  return sink.getWrittenBytes();
}

test("KeyFieldBasedPartitioner matches Hadoop's partitions", () => {
  const { cases, reducerCounts } = readVectors("KeyFieldBasedPartitioner");
  for (const { results, ...setting } of cases) {
    if (results.error) expect(() => parseFields(setting)).toThrow("Invalid key range");
    else {
      const spec = { kind: "fields", fields: parseFields(setting) };
      const actual = results.map(({ key }) => ({ key, partitions: getPartitions(spec, key, reducerCounts) }));
      expect(actual, JSON.stringify(setting)).toEqual(results);
    }
  }
});

test("BinaryPartitioner matches Hadoop's partitions and errors", () => {
  const { cases, reducerCounts } = readVectors("BinaryPartitioner");
  for (const { leftOffset: left, rightOffset: right, results } of cases) {
    for (const { keyHex, partitions } of results) {
      const partitionKey = () =>
        getPartitions({ kind: "binary", left, right }, Buffer.from(keyHex, "hex"), reducerCounts);
      if (partitions.error) expect(partitionKey).toThrow("too short");
      else expect(partitionKey(), `${left} ${right} ${keyHex}`).toEqual(partitions);
    }
  }
});

describe("KeyFieldBasedComparator", () => {
  const compareAllKeys = (setting) => {
    const encoder = new KeyFieldEncoder(parseFields(setting));
    const encoded = setting.keys.map((key) => encodeKey(encoder, key));
    return encoded.map((a) => encoded.map((b) => "<=>"[Buffer.compare(a, b) + 1]).join(""));
  };
  const cases = readVectors("KeyFieldBasedComparator").cases.filter(({ options }) => options !== null);

  test.each(cases.filter(({ sortOrder }) => sortOrder))(
    "$options with $separator orders keys as Hadoop does",
    (setting) => {
      expect(compareAllKeys(setting)).toEqual(setting.signs);
    },
  );

  test.each(cases.filter(({ sortOrder, options }) => !sortOrder && options !== "-n"))(
    "$options matches Hadoop on missing fields wherever its comparison is antisymmetric",
    (setting) => {
      const { signs } = setting;
      const isInconsistent = (i, j) => signs[i][j] !== "=" && signs[i][j] === signs[j][i];
      const maskInconsistent = (rows) =>
        rows.map((row, i) => row.replace(/./g, (sign, j) => (isInconsistent(i, j) ? "?" : sign)));
      expect(maskInconsistent(compareAllKeys(setting))).toEqual(maskInconsistent(signs));
    },
  );

  test("-n compares integers with text as Hadoop does", () => {
    const { keys, signs } = cases.find(({ sortOrder, options }) => !sortOrder && options === "-n");
    // With the other keys, Hadoop's comparison is not transitive.
    const indexes = ["0", "1", "+5", "5", " 5", "1e3", "12abc", "1,000"].map((key) => keys.indexOf(key));
    const expected = indexes.map((i) => indexes.map((j) => signs[i][j]).join(""));
    expect(compareAllKeys({ options: "-n", keys: indexes.map((i) => keys[i]) })).toEqual(expected);
  });

  test("orders decimals of any length by their value", async () => {
    const generateDigits = (maxLength) => fc.string({ unit: fc.constantFrom(..."0019"), maxLength, size: "max" });
    const decimal = fc.tuple(
      fc.constantFrom("", "-"),
      fc.oneof(generateDigits(3), generateDigits(600)),
      generateDigits(3),
    );
    const formatDecimal = ([sign, integer, fraction]) => `${sign}0${integer}.${fraction}`;
    const parseScaled = (text) => BigInt(text.replace(/(?:\.(\d*))?$/, (_, fraction = "") => fraction.padEnd(3, "0")));
    const encoder = new KeyFieldEncoder(parseFields({ options: "-k1,1nr" }));
    const property = fc.property(decimal.map(formatDecimal), decimal.map(formatDecimal), (a, b) => {
      expect(Buffer.compare(encodeKey(encoder, a), encodeKey(encoder, b))).toBe(
        Math.sign(Number(parseScaled(b) - parseScaled(a))),
      );
    });
    await fc.assert(property, SEEDED);
  });

  test("orders binary fields lexicographically", async () => {
    const field = fc
      .array(fc.constantFrom(0, 1, 2, 3, 4, 7, 97, 253, 255), { maxLength: 3 })
      .map((bytes) => Buffer.from(bytes));
    const encoder = new KeyFieldEncoder(parseFields({ options: "-k1,1r -k2,2" }));
    const encodeFields = (first, second) =>
      encodeKey(encoder, Buffer.concat([first, Buffer.of(9), second, Buffer.of(9)]));
    const property = fc.property(field, field, field, field, (a, b, c, d) => {
      expect(Buffer.compare(encodeFields(a, b), encodeFields(c, d))).toBe(Buffer.compare(c, a) || Buffer.compare(b, d));
    });
    await fc.assert(property, SEEDED);
  });
});

test("PairReader returns the same pairs for any chunk boundaries", async () => {
  const chunk = fc.string({ unit: fc.constantFrom(..."ab:\t\r\n\x01\xff"), minLength: 1 });
  const property = fc.property(
    fc.array(chunk),
    fc.constantFrom("\t", "::"),
    fc.integer({ min: 1, max: 3 }),
    (chunks, separator, keyFieldCount) => {
      const reader = new PairReader({ separator, keyFieldCount });
      const actual = [];
      const collectPair = ({ source: { bytes }, start, keyEnd, valueStart, end }) =>
        actual.push([bytes.toString("latin1", start, keyEnd), bytes.toString("latin1", valueStart, end)]);
      for (const text of chunks) {
        reader.push(Buffer.from(text, "latin1"));
        emitAll(reader, collectPair);
      }
      reader.finish();
      emitAll(reader, collectPair);

      const lines = chunks.join("").split(/\r\n|\r|\n/);
      if (lines.at(-1) === "") lines.pop();
      const fields = lines.map((line) => line.split(separator));
      expect(actual).toEqual(
        fields.map((all) =>
          [all.slice(0, keyFieldCount), all.slice(keyFieldCount)].map((some) => some.join(separator)),
        ),
      );
    },
  );
  await fc.assert(property, SEEDED);
});
