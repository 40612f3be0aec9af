// The kinds of object that `dynamicType` supports, and the errors for all others. Both of its encodings use them.
import { TextSlice } from "../util/bytes.ts";
import { addNativeBytes } from "../util/gc.ts";
import { TypeMismatchError } from "./codec.ts";
import { RawRow } from "./row.ts";

const EXPECTED_VALUE = "plain data";
const SUPPORTED_VALUES =
  "Plain data is text, numbers, bigints, booleans, null, undefined, typed arrays, Dates, Temporal values, and arrays, plain objects, Maps and Sets of those.";
/** Only a value that is nested this deep is checked for cycles, so that other values cost nothing. */
export const CYCLE_CHECK_DEPTH = 32;
/** The encoders and decoders are recursive. */
const MAX_DEPTH = 1000;
/** The native memory of one Temporal value, which V8's heap statistics omit. */
const TEMPORAL_NATIVE_BYTES = 300;

export type ObjectKind =
  "object" | "array" | "slice" | "date" | "instant" | "temporal" | "typedArray" | "map" | "set" | "row";

/** An encoded typed array has the index of its class. `Buffer` is first, because it extends `Uint8Array`. */
export const TYPED_ARRAY_CLASSES = [
  Buffer,
  Uint8Array,
  Int8Array,
  Uint8ClampedArray,
  Int16Array,
  Uint16Array,
  Int32Array,
  Uint32Array,
  Float16Array,
  Float32Array,
  Float64Array,
  BigInt64Array,
  BigUint64Array,
] as const;

/** Likewise for Temporal values other than `Instant`. */
const TEMPORAL_CLASS_NAMES = [
  "PlainDate",
  "PlainDateTime",
  "PlainTime",
  "PlainYearMonth",
  "PlainMonthDay",
  "ZonedDateTime",
  "Duration",
] as const;

/** The length of each unit of a `Temporal.Duration`. As in SQL's intervals, a month sorts as 30 days. */
const NANOSECONDS_BY_UNIT = {
  years: 360 * 864e11,
  months: 30 * 864e11,
  weeks: 7 * 864e11,
  days: 864e11,
  hours: 36e11,
  minutes: 6e10,
  seconds: 1e9,
  milliseconds: 1e6,
  microseconds: 1e3,
  nanoseconds: 1,
};
const DURATION_UNITS = Object.keys(NANOSECONDS_BY_UNIT) as (keyof typeof NANOSECONDS_BY_UNIT)[];

/** Throws a `TypeMismatchError` for a function, a symbol or an instance of an unsupported class. */
export function getObjectKind(value: unknown): ObjectKind {
  if (typeof value !== "object") throw new TypeMismatchError(EXPECTED_VALUE, value, SUPPORTED_VALUES);
  if (Array.isArray(value)) return "array";
  const prototype = Object.getPrototypeOf(value);
  if (prototype === Object.prototype || prototype === null) return "object";
  if (prototype === TextSlice.prototype) return "slice";
  if (prototype === Date.prototype) return "date";
  return getRareObjectKind(value!, prototype);
}

/** Built-in classes are identified by name, which also covers objects from another realm, such as a test runner's. */
function getRareObjectKind(value: object, prototype: object): ObjectKind {
  if (value instanceof Temporal.Instant) return "instant";
  if (value instanceof RawRow) return "row";
  if (ArrayBuffer.isView(value) && getTypedArrayIndex(value) >= 0) return "typedArray";
  if (getTemporalIndex(value) >= 0) return "temporal";
  const className = Object.hasOwn(prototype, "constructor") ? prototype.constructor?.name : undefined;
  if (Object.prototype.toString.call(value) === `[object ${className}]`) {
    if (className === "Object") return "object";
    if (className === "Date") return "date";
    if (className === "Map") return "map";
    if (className === "Set") return "set";
  }
  const hint =
    value instanceof Promise
      ? "Await the promise in mapAsync."
      : Symbol.iterator in value
        ? "Convert it to an array, as in [...value]."
        : "Convert it to text or to a plain object, as in String(value) or { ...value }.";
  throw new TypeMismatchError(
    `${EXPECTED_VALUE}, not an instance of ${className || "a class"}`,
    value,
    `${hint} ${SUPPORTED_VALUES}`,
  );
}

export function getTypedArrayIndex(value: object): number {
  const className = Reflect.get(value, Symbol.toStringTag);
  return Buffer.isBuffer(value) ? 0 : TYPED_ARRAY_CLASSES.findIndex(({ name }) => name === className);
}

export function getTemporalIndex(value: object): number {
  return TEMPORAL_CLASS_NAMES.findIndex((name) => value instanceof Temporal[name]);
}

/** Lossless text. Within one class and one `getTemporalOrdinal`, its order is chronological. */
export function formatTemporal(value: object): string {
  // The ISO 8601 text of a duration would turn 1500 milliseconds into 1 second and 500 milliseconds.
  if (value instanceof Temporal.Duration) return DURATION_UNITS.map((unit) => value[unit]).join();
  return (value as Temporal.PlainTime).toString({ fractionalSecondDigits: 9 });
}

export function parseTemporal(classIndex: number, text: string): object {
  addNativeBytes(TEMPORAL_NATIVE_BYTES);
  const className = TEMPORAL_CLASS_NAMES[classIndex]!;
  return className === "Duration"
    ? new Temporal.Duration(...text.split(",").map(Number))
    : Temporal[className].from(text);
}

/** The part of a Temporal value's order that its `text` does not give: a signed year, or a number of nanoseconds. */
export function getTemporalOrdinal(value: object, text: string): number | bigint {
  if (value instanceof Temporal.ZonedDateTime) return value.epochNanoseconds;
  if (!(value instanceof Temporal.Duration)) return Number.parseInt(text, 10);
  return DURATION_UNITS.reduce((sum, unit) => sum + BigInt(value[unit]) * BigInt(NANOSECONDS_BY_UNIT[unit]), 0n);
}

/** Throws a `TypeMismatchError` if `value` reaches one of its own ancestors, or is nested too deep. */
export function assertAcyclic(value: unknown, ancestors = new Set<unknown>()): void {
  if (typeof value !== "object" || value === null) return;
  if (ancestors.has(value))
    throw new TypeMismatchError("a value without a cycle", value, "Replace the circular reference by an id.");
  if (CYCLE_CHECK_DEPTH + ancestors.size > MAX_DEPTH)
    throw new TypeMismatchError(`a value nested at most ${MAX_DEPTH} deep`, value, "Store a list as an array.");
  const kind = getObjectKind(value);
  const isCollection = kind === "array" || kind === "set" || kind === "map";
  if (!isCollection && kind !== "object") return;
  ancestors.add(value);
  for (const child of isCollection ? (value as Iterable<unknown>) : Object.values(value))
    assertAcyclic(child, ancestors);
  ancestors.delete(value);
}

/** Like an assignment, except that a field called `__proto__` does not set the prototype. */
export function setField(object: Record<string, unknown>, name: string, value: unknown): void {
  if (name !== "__proto__") object[name] = value;
  else Object.defineProperty(object, name, { value, enumerable: true, writable: true, configurable: true });
}
