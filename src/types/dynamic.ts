// The type of values that have no declared one, such as the results of a `Dataset`'s callbacks.
import { ByteSink, compareBytes } from "../util/bytes.ts";
import type { Codec } from "./codec.ts";
import { hashDynamicKey, readDynamicKey, writeDynamicKey, writeDynamicRowKey } from "./dynamic-key.ts";
import { readDynamicValue, writeDynamicValue } from "./dynamic-value.ts";
import { jsonCodec } from "./json.ts";
import { detachString } from "./strings.ts";
import { t } from "./t.ts";
import { Type } from "./type.ts";

const MIN_SURROGATE = 0xd800;

function copyDynamic(value: unknown): unknown {
  if (typeof value === "string") return detachString(value);
  if (value === null || !["object", "function", "symbol"].includes(typeof value)) return value;
  const sink = new ByteSink(Buffer.allocUnsafe(256));
  writeDynamicValue(sink, value, 0);
  return readDynamicValue(sink);
}

function createDynamicType(name: string, writeKey: Codec<unknown>["writeKey"]): Type<unknown> {
  return new Type(name, t.json().descriptor, {
    ...jsonCodec,
    copy: copyDynamic,
    writeKey,
    readKey: readDynamicKey,
    hashKey: hashDynamicKey,
    writeValue: (sink, value) => writeDynamicValue(sink, value, 0),
    readValue: readDynamicValue,
  });
}

/**
 * Holds undefined, null, booleans, numbers, bigints, strings, typed arrays, Dates, Temporal values, and arrays, plain
 * objects, Maps and Sets of those. A `TextSlice` is stored as its string. Any other value, or a cycle, is a
 * `TypeMismatchError`. Its text form is that of `t.json()`.
 *
 * As a key, undefined is null, -0 is 0, an undefined field is absent, and objects, Maps and Sets have no order of their
 * own. The kinds sort as: booleans, numbers and bigints (by value, then NaN), text (by UTF-8 bytes), bytes, typed arrays,
 * Dates, Temporal values, arrays, objects, Maps, Sets, null. `1` and `1n` are adjacent but distinct keys.
 */
export const dynamicType = createDynamicType("dynamic", (sink, value) => writeDynamicKey(sink, value, true, 0));

/** For sorts and joins: like `dynamicType`, but `1` and `1n` are one key, as are a Buffer and the equal Uint8Array. */
export const dynamicComparisonType = createDynamicType("dynamicComparison", (sink, value) =>
  writeDynamicKey(sink, value, false, 0),
);

/** For the key of an entire row: like `dynamicType`, but a null column equals an absent one. */
export const dynamicRowType = createDynamicType("dynamicRow", writeDynamicRowKey);

/** Holds nothing between calls of `compareDynamic`. */
const scratchSink = new ByteSink();

/** Returns a negative number, zero or a positive number, as the keys of `dynamicComparisonType` compare. */
export function compareDynamic(a: unknown, b: unknown): number {
  if (typeof a === "string" && typeof b === "string") {
    const commonLength = Math.min(a.length, b.length);
    let index = 0;
    while (index < commonLength && a.charCodeAt(index) === b.charCodeAt(index)) index++;
    if (index === commonLength) return a.length - b.length;
    const unitA = a.charCodeAt(index);
    const unitB = b.charCodeAt(index);
    if (unitA < MIN_SURROGATE && unitB < MIN_SURROGATE) return unitA - unitB;
  } else if ((typeof a === "number" || typeof a === "bigint") && (typeof b === "number" || typeof b === "bigint")) {
    if (a < b) return -1;
    if (a > b) return 1;
    if (a === b) return 0;
  }
  scratchSink.length = 0;
  writeDynamicKey(scratchSink, a, false, 0);
  const boundary = scratchSink.length;
  writeDynamicKey(scratchSink, b, false, 0);
  const { view, length } = scratchSink;
  return compareBytes(view, 0, boundary, view, boundary, length - boundary);
}
