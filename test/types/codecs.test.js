import { describe, expect, test } from "vitest";
import { parseText } from "../../src/types/json.ts";
import { t } from "../../src/types/t.ts";
import { ByteSink, createPaddedSource } from "../../src/util/bytes.ts";
import { createType, serializeValue } from "../model/job.js";
import { compare, hash } from "../model/order.js";
import { createRandom } from "../model/random.js";
import { normalize } from "../model/stored-form.js";
import { formatField } from "../model/text-form.js";
import { createValueGenerator, generateType } from "../model/values.js";

function encodeValue(write, value) {
  const sink = new ByteSink();
  write(sink, value);
  return Buffer.from(sink.getWrittenBytes());
}

/** Embeds `bytes` between other bytes, and checks that `read` consumes exactly `bytes`. */
function decodeValue(read, bytes) {
  const source = createPaddedSource(Buffer.concat([Buffer.of(1, 2, 3), bytes, Buffer.of(1, 0, 255)]));
  source.readOffset = 3;
  const value = read(source);
  expect(source.readOffset).toBe(3 + bytes.length);
  return value;
}

describe("random types", () => {
  const samples = Array.from({ length: 300 }, (_, seed) => {
    const random = createRandom(seed);
    const typeModel = generateType(random);
    const createValue = createValueGenerator(random, { breaks: true, edges: 0.3 });
    const { name, codec } = createType(t, typeModel);
    return { name, codec, described: typeModel, values: random.list(10, () => createValue(typeModel)) };
  });
  const typedValues = samples.flatMap((sample) => sample.values.map((value) => ({ ...sample, value })));

  test("round-trip through the key encoding, the value encoding and copy", () => {
    for (const { name, codec, described: typeModel, value } of typedValues) {
      const decodedKey = decodeValue(codec.readKey, encodeValue(codec.writeKey, value));
      const decodedValue = decodeValue(codec.readValue, encodeValue(codec.writeValue, value));
      expect([decodedKey, decodedValue, codec.copy(value)].map(serializeValue), name).toEqual(
        [normalize(typeModel, value, true), value, value].map(serializeValue),
      );
    }
  });

  test("have the model's hash and text form", () => {
    for (const { name, codec, described: typeModel, value } of typedValues) {
      expect(decodeValue(codec.hashKey, encodeValue(codec.writeKey, value)), name).toBe(hash(typeModel, value));
      expect(encodeValue(codec.writeText, value).toString(), name).toBe(formatField(typeModel, value));
    }
  });

  test("encode in the model's order, with no key a prefix of another", () => {
    for (const { name, codec, described: typeModel, values } of samples) {
      const keys = values.map((value) => encodeValue(codec.writeKey, value));
      const compareCommonPrefix = (a, b) => Buffer.compare(a.subarray(0, b.length), b.subarray(0, a.length));
      const compareAllPairs = (items, compareItems) =>
        items.map((a) => items.map((b) => Math.sign(compareItems(a, b)) + 0).join());
      expect(compareAllPairs(keys, compareCommonPrefix), name).toEqual(
        compareAllPairs(values, (a, b) => compare(typeModel, a, b)),
      );
    }
  });
});

test.each([16_382, 16_383, 16_384, 5460, 5461, 70_000])("values of %i characters or bytes round-trip", (length) => {
  const values = [
    [t.text, "x".repeat(length)],
    [t.text, "海".repeat(length)],
    [t.bytes, new Uint8Array(length).fill(1)],
  ];
  for (const [{ codec }, value] of values) {
    expect(serializeValue(decodeValue(codec.readValue, encodeValue(codec.writeValue, value)))).toBe(
      serializeValue(value),
    );
  }
});

const addTypeNames = (rows) => rows.map(([type, ...rest]) => [type.name, ...rest, type]);

test.each(
  addTypeNames([
    [t.int, "-2147483648", -(2 ** 31)],
    [t.int, " +7 ", 7],
    [t.int, "-0", 0],
    [t.int, "1.2e3", 1200],
    [t.int.default(-1), "", -1],
    [t.long, "9007199254740991", 2 ** 53 - 1],
    [t.bigint, "-9223372036854775808", -(2n ** 63n)],
    [t.double, "0.30000000000000004", 0.1 + 0.2],
    [t.double, "-Infinity", -Infinity],
    [t.decimal(2), "19.9", 19.9],
    [t.date, "1981/2/20", "1981-02-20"],
    [t.timestamp, "2024-05-17T10:05:03.5+02:00", Date.UTC(2024, 4, 17, 8, 5, 3, 500)],
    [t.boolean.optional(), " ", null],
    [t.text.optional(), " ", " "],
  ]),
)("%s parses %j", (_name, text, value, type) => {
  expect(parseText(type, text)).toBe(value);
});

test.each(
  addTypeNames([
    ...["", "-", ".", "2147483648", "1.5", "0x10", "1 2", "12abc"].map((text) => [t.int, text]),
    ...["", "1e999", "0x10", "1,5", "1..2"].map((text) => [t.double, text]),
    ...["2023-02-29", "20/02/1981", "1981-13-01"].map((text) => [t.date, text]),
    [t.long, "9007199254740993"],
    [t.bigint, "9223372036854775808"],
    [t.decimal(2), "0.125"],
    [t.timestamp, "2024-05-17T24:00"],
    [t.bytes, "abc"],
  ]),
)("%s rejects the text %j", (_name, text, type) => {
  expect(() => parseText(type, text)).toThrow(/^expected .*, found /);
});

test.each(
  addTypeNames([
    [t.int, 2 ** 31],
    [t.int, "1"],
    [t.long, 2 ** 53],
    [t.long, NaN],
    [t.bigint, 1],
    [t.float, 1e39],
    [t.decimal(2), 0.001],
    [t.text, "\ud83d"],
    [t.text, undefined],
    [t.date, "2023-2-1"],
    [t.none, 0],
    [t.json(), new Map()],
    [t.array(t.int), [1, null]],
    [t.tuple(t.text, t.text), "ab"],
    [t.tuple(t.int), [1, 2]],
    [t.record({ a: t.int }), {}],
  ]),
)("%s rejects %o in every codec method", (_name, value, { codec }) => {
  for (const write of [codec.writeKey, codec.writeValue, codec.writeText, (_sink, input) => codec.copy(input)]) {
    expect(() => encodeValue(write, value)).toThrow(/^expected .*, found /);
  }
});
