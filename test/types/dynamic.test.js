import { runInNewContext } from "node:vm";
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { compareDynamic, dynamicComparisonType, dynamicRowType, dynamicType } from "../../src/types/dynamic.ts";
import { hasCompleteKey } from "../../src/types/modifiers.ts";
import { t } from "../../src/types/t.ts";
import { ByteSink, createPaddedSource, TextSlice } from "../../src/util/bytes.ts";

function encode(write, value) {
  const sink = new ByteSink();
  write(sink, value);
  return Buffer.from(sink.getWrittenBytes());
}

/** Also checks that `read` consumes exactly `bytes`. */
function decode(read, bytes) {
  const source = createPaddedSource(bytes);
  const result = read(source);
  expect(source.readOffset).toBe(bytes.length);
  return result;
}

const encodeKey = (value, type = dynamicType) => encode(type.codec.writeKey, value);
const encodeValue = (value) => encode(dynamicType.codec.writeValue, value);
const roundTripValue = (value) => decode(dynamicType.codec.readValue, encodeValue(value));
const roundTripKey = (value) => decode(dynamicType.codec.readKey, encodeKey(value));
const getHash = (value, type = dynamicType) => decode(type.codec.hashKey, encodeKey(value, type));

const anyString = fc.string({
  unit: fc.constantFrom("a", "b", "\0", "\x01", "\n", "é", "\ud7ff", "\ud83d", "\ude00", "\ufffd", "\uffff"),
  maxLength: 40,
  size: "max",
});
const nearPowerOfTwo = fc
  .tuple(fc.constantFrom(1n, -1n), fc.bigInt(0n, 80n), fc.bigInt(-2n, 2n))
  .map(([sign, exponent, offset]) => sign * 2n ** exponent + offset);
const anyNumeric = fc.oneof(
  fc.double({ noNaN: true }),
  fc.integer({ min: -9, max: 9 }).map((value) => value / 4),
  nearPowerOfTwo,
  nearPowerOfTwo.map(Number),
  fc.bigInt(-(2n ** 1100n), 2n ** 1100n),
);
const anyValue = fc.anything({
  key: fc.oneof(anyString, fc.constantFrom("__proto__", "1", "a b")),
  stringUnit: "binary",
  withBigInt: true,
  withDate: true,
  withMap: true,
  withSet: true,
  withTypedArray: true,
  withNullPrototype: true,
});

/** In ascending order. */
const ORDERED_VALUES = [
  ...[
    false,
    true,
    -Infinity,
    -1e300,
    -(2n ** 64n),
    -1.5,
    -1,
    -1e-300,
    0,
    0.5,
    1,
    2n,
    2 ** 53,
    2n ** 53n + 1n,
    Infinity,
  ],
  ...[NaN, "", "\0", "a", "ab", "é", "\ud800", "\uffff", "😀", Uint8Array.of(0), Buffer.of(1), Float32Array.of(1.5)],
  ...[new Date(-1), new Date(0), new Date(NaN), new Temporal.Instant(-1n), new Temporal.Instant(1n)],
  ...["-000002-01-01", "-000001-01-01", "2024-02-29", "+010000-01-01"].map((text) => Temporal.PlainDate.from(text)),
  ...["2024-01-01T10:00:00", "2024-01-01T10:00:00.5"].map((text) => Temporal.PlainDateTime.from(text)),
  ...[Temporal.PlainTime.from("09:30"), Temporal.PlainYearMonth.from("2024-02"), Temporal.PlainMonthDay.from("02-29")],
  ...["2024-01-01T10:00[Asia/Tokyo]", "2024-01-01T09:00[UTC]"].map((text) => Temporal.ZonedDateTime.from(text)),
  ...[{ milliseconds: 1500 }, { minutes: 59 }, { hours: 1 }].map((fields) => Temporal.Duration.from(fields)),
  ...[[], [2], [2, 1], [10], [null], {}, { a: 1 }, new Map([[1, 2]]), new Set([1]), null],
];

describe("the value encoding", () => {
  test("round-trips any supported value", async () => {
    await fc.assert(fc.property(anyValue, (value) => void expect(roundTripValue(value)).toEqual(value)));
    await fc.assert(fc.property(fc.oneof(anyString, anyNumeric), (value) => Object.is(roundTripValue(value), value)));
    for (const value of [...ORDERED_VALUES, undefined, -0, { a: undefined }, { constructor: 1 }, BigInt64Array.of(-1n)])
      expect(roundTripValue(value)).toStrictEqual(value);
    expect(roundTripValue(Temporal.Duration.from({ milliseconds: 1500 })).milliseconds).toBe(1500);
    expect(Object.getPrototypeOf(roundTripValue(Object.create(null)))).toBe(null);
  });

  test("gives the same bytes and field order before and after a shape is compiled or evicted", () => {
    const wide = Object.fromEntries(Array.from({ length: 40 }, (_, index) => [`column ${index}`, index]));
    const row = { z: 1, ["__proto__"]: { "\ud800": "é" }, wide };
    const expected = encodeValue(row);
    for (let index = 0; index < 3000; index++) {
      const unique = { [`name${index}`]: index };
      expect(roundTripValue(unique)).toEqual(unique);
      if (index % 10 > 0) continue;
      expect(encodeValue(row).equals(expected)).toBe(true);
      expect(JSON.stringify(roundTripValue(row))).toBe(JSON.stringify(row));
    }
  });

  test("holds objects with many or long field names", () => {
    const counts = Object.fromEntries(Array.from({ length: 1000 }, (_, index) => [`word${index}`, index]));
    for (const value of [counts, { ["é".repeat(70_000)]: 1 }]) expect(roundTripValue(value)).toEqual(value);
  });

  test("accepts a TextSlice, and objects of another realm", () => {
    const slice = new TextSlice(createPaddedSource(Buffer.from("xaby"))).moveTo(1, 3, 0);
    expect(roundTripValue({ slice })).toEqual({ slice: "ab" });
    expect(encodeKey(slice)).toEqual(encodeKey("ab"));
    const source = "({ list: [new Date(1)], map: new Map([[1, new Set([2])]]), bytes: Uint8Array.of(3) })";
    const expected = { list: [new Date(1)], map: new Map([[1, new Set([2])]]), bytes: Uint8Array.of(3) };
    expect(roundTripValue(runInNewContext(source))).toStrictEqual(expected);
    expect(roundTripKey(runInNewContext(source))).toStrictEqual(expected);
  });
});

describe("the key encoding", () => {
  test("orders and round-trips every kind of value", () => {
    for (const [index, value] of ORDERED_VALUES.entries()) {
      expect(roundTripKey(value)).toStrictEqual(value);
      for (const later of ORDERED_VALUES.slice(index + 1)) {
        expect(Buffer.compare(encodeKey(value), encodeKey(later))).toBe(-1);
        expect(compareDynamic(value, later)).toBeLessThan(0);
      }
    }
  });

  test("orders numbers and bigints together by value", async () => {
    const checkOrder = (a, b) => {
      const expected = a < b ? -1 : a > b ? 1 : 0;
      expect(Buffer.compare(encodeKey(a, dynamicComparisonType), encodeKey(b, dynamicComparisonType))).toBe(expected);
      expect(Math.sign(compareDynamic(a, b))).toBe(expected);
      expect(encodeKey(a).equals(encodeKey(b))).toBe(a === b);
      expect(roundTripKey(a) === a).toBe(true);
    };
    await fc.assert(fc.property(anyNumeric, anyNumeric, checkOrder), { numRuns: 1000 });
    await fc.assert(fc.property(nearPowerOfTwo, (value) => checkOrder(value, Number(value))));
  });

  test("orders any string by its code points", async () => {
    const toCodePoints = (text) => [...text].map((each) => each.codePointAt(0).toString(16).padStart(6, "0")).join("");
    const checkOrder = (a, b) => {
      const expected = a === b ? 0 : toCodePoints(a) < toCodePoints(b) ? -1 : 1;
      expect(Buffer.compare(encodeKey(a), encodeKey(b))).toBe(expected);
      expect(Math.sign(compareDynamic(a, b))).toBe(expected);
      expect(roundTripKey(a)).toBe(a);
    };
    await fc.assert(fc.property(anyString, anyString, checkOrder), { numRuns: 500 });
  });

  test("is prefix-free, and a truncated key is detected", async () => {
    const checkKey = (value) => {
      const key = encodeKey(value);
      getHash(value);
      getHash(value, dynamicType.desc());
      for (let length = 0; length < key.length; length++)
        if (hasCompleteKey(dynamicType.codec, createPaddedSource(key.subarray(0, length)), length)) return false;
      return true;
    };
    await fc.assert(fc.property(fc.oneof(anyValue, anyNumeric), checkKey), {
      examples: ORDERED_VALUES.map((each) => [each]),
    });
  });

  test.each([
    [undefined, null],
    [-0, 0],
    [
      { a: 1, b: [undefined] },
      { b: [null], c: undefined, a: 1 },
    ],
    [new Set([1, "a"]), new Set(["a", 1])],
    [new Map(Object.entries({ a: 1, b: 2 })), new Map(Object.entries({ b: 2, a: 1 }))],
  ])("is equal for %o and %o", (a, b) => expect(encodeKey(a)).toEqual(encodeKey(b)));

  test("ignores the null columns of an entire row", () => {
    expect(encodeKey({ a: 1, b: null }, dynamicRowType)).toEqual(encodeKey({ a: 1 }, dynamicRowType));
    expect(roundTripKey({ a: 1, b: null })).toEqual({ a: 1, b: null });
  });

  test("hashes text, integers and booleans as Hadoop does", async () => {
    await fc.assert(fc.property(fc.string({ unit: "binary" }), (text) => getHash(text) === getHash(text, t.text)));
    await fc.assert(fc.property(fc.maxSafeInteger(), (value) => getHash(value) === getHash(value, t.long)));
    await fc.assert(fc.property(nearPowerOfTwo, (value) => getHash(value) === Number(BigInt.asIntN(32, value))));
    for (const value of [true, false]) expect(getHash(value)).toBe(getHash(value, t.boolean));
  });
});

describe.each([encodeKey, encodeValue])("an unsupported value", (encodeAny) => {
  test("is named in the error", () => {
    class Point {}
    expect(() => encodeAny({ point: new Point() })).toThrow(/not an instance of Point/);
    expect(() => encodeAny([new (class Cache extends Map {})()])).toThrow(/not an instance of Cache/);
    expect(() => encodeAny(new URL("file:///a"))).toThrow(/not an instance of URL/);
    for (const value of [() => 1, Symbol("a")]) expect(() => encodeAny({ value })).toThrow(/expected plain data/);
  });

  test("includes a cycle, but not a shared or deep value", () => {
    const node = { children: [] };
    node.children.push(new Map([["parent", node]]));
    expect(() => encodeAny(node)).toThrow(/without a cycle/);
    const nest = (depth) => Array.from({ length: depth }).reduce((next) => ({ next }), null);
    const shared = nest(100);
    expect(encodeAny([shared, shared]).length).toBeGreaterThan(200);
    expect(() => encodeAny(nest(5000))).toThrow(/nested at most 1000 deep/);
  });
});
