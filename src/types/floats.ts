// The codecs of t.float and t.double.
import { type ByteSink, type ByteSource, SIGN_BIT } from "../util/bytes.ts";
import { type Codec, createParseError, TypeMismatchError } from "./codec.ts";
import { EXACT_DIGITS, POWERS_OF_TEN, scanNumber, writeNumberText } from "./digits.ts";
import { scanLongDouble } from "./long-double.ts";
import { DECIMAL_NOTATION, INFINITY_NOTATION, trimNumber } from "./number-format.ts";

/** Java's canonical NaN, which sorts above infinity. For a double, these are the high 32 bits. */
const FLOAT_NAN = 0x7fc00000;
const DOUBLE_NAN = 0x7ff80000;

const scratchView = new DataView(new ArrayBuffer(8));

function checkDouble(value: unknown): number {
  if (typeof value === "number") return value;
  throw new TypeMismatchError("a number", value);
}

function checkFloat(value: unknown): number {
  const rounded = Math.fround(checkDouble(value));
  if (Number.isFinite(rounded) || !Number.isFinite(value)) return rounded;
  throw new TypeMismatchError("a number that fits a float", value, "Use t.double for larger numbers.");
}

/** The fast path for a number without padding or an exponent. Returns NaN for other text, or an integer that may be inexact. */
export function scanDouble(source: ByteSource, start: number, end: number): number {
  return end - start > EXACT_DIGITS ? scanLongDouble(source, start, end) : scanNumber(source, start, end, -1);
}

function parseDouble(source: ByteSource, start: number, end: number): number {
  const scanned = scanDouble(source, start, end);
  if (!Number.isNaN(scanned)) return scanned;
  const text = trimNumber(source.decodeUtf8(start, end));
  const value = Number(text);
  // Number() alone would accept "", "0x10" and "1e999".
  if (DECIMAL_NOTATION.test(text) && Number.isFinite(value)) return value;
  if (INFINITY_NOTATION.test(text)) return text.startsWith("-") ? -Infinity : Infinity;
  if (/^nan$/i.test(text)) return NaN;
  throw createParseError("a number", source, start, end);
}

// IEEE 754 numbers sort as bytes after flipping the sign bit of a positive number, and every bit of a negative one.
// `writeKey` adds 0 to turn -0 into 0: they are equal and have the same text form, so they must be one group.

function writeFloat(sink: ByteSink, value: number): void {
  scratchView.setFloat32(0, value);
  const word = Number.isNaN(value) ? FLOAT_NAN : scratchView.getInt32(0);
  sink.reserve(4);
  sink.view.setInt32(sink.length, word ^ ((word >> 31) | SIGN_BIT));
  sink.length += 4;
}

function readFloatBits(source: ByteSource): number {
  const word = source.view.getInt32(source.readOffset);
  source.readOffset += 4;
  return word ^ ((~word >> 31) | SIGN_BIT);
}

function readFloat(source: ByteSource): number {
  scratchView.setInt32(0, readFloatBits(source));
  return scratchView.getFloat32(0);
}

/** The number with the fewest digits that rounds to this float: 0.1, not 0.10000000149011612. */
export function toShortestFloat(value: number): number {
  // For a magnitude below 2^24 and a scale up to 12, the product is exact.
  const magnitude = Math.abs(value);
  for (let scale = 0; scale <= 12 && magnitude < 2 ** 24; scale++) {
    const candidate = Math.round(magnitude * POWERS_OF_TEN[scale]!) / POWERS_OF_TEN[scale]!;
    if (Math.fround(candidate) === magnitude) return Math.sign(value) * candidate;
  }
  for (let precision = 1; precision <= 9; precision++) {
    const candidate = Number(value.toPrecision(precision));
    if (Math.fround(candidate) === value && value !== 0) return candidate;
  }
  return value;
}

export const floatCodec: Codec<number> = {
  copy: checkFloat,
  writeKey: (sink, value) => writeFloat(sink, checkFloat(value) + 0),
  readKey: readFloat,
  hashKey: readFloatBits,
  writeValue: (sink, value) => writeFloat(sink, checkFloat(value)),
  readValue: readFloat,
  parse: (source, start, end) => checkFloat(parseDouble(source, start, end)),
  writeText: (sink, value) => writeNumberText(sink, toShortestFloat(checkFloat(value))),
};

function readDoubleKey(source: ByteSource): number {
  const high = source.view.getInt32(source.readOffset);
  const flip = ~high >> 31;
  scratchView.setInt32(0, high ^ (flip | SIGN_BIT));
  scratchView.setInt32(4, source.view.getInt32(source.readOffset + 4) ^ flip);
  source.readOffset += 8;
  return scratchView.getFloat64(0);
}

export const doubleCodec: Codec<number> = {
  copy: checkDouble,
  writeKey(sink, value) {
    scratchView.setFloat64(0, checkDouble(value) + 0);
    const high = Number.isNaN(value) ? DOUBLE_NAN : scratchView.getInt32(0);
    const low = Number.isNaN(value) ? 0 : scratchView.getInt32(4);
    const flip = high >> 31;
    sink.reserve(8);
    sink.view.setInt32(sink.length, high ^ (flip | SIGN_BIT));
    sink.view.setInt32(sink.length + 4, low ^ flip);
    sink.length += 8;
  },
  readKey: readDoubleKey,
  hashKey(source) {
    readDoubleKey(source);
    return scratchView.getInt32(4);
  },
  writeValue: (sink, value) => sink.writeDouble(checkDouble(value)),
  readValue: (source) => source.readDouble(),
  parse: parseDouble,
  writeText: (sink, value) => writeNumberText(sink, checkDouble(value)),
};

/** Formats as `Double.toString` does: always with a fraction, and with an exponent outside 10^-3 to 10^7. */
export function formatJavaNumber(value: number): string {
  const magnitude = Math.abs(value);
  if (!Number.isFinite(value)) return String(value);
  if (magnitude === 0) return Object.is(value, -0) ? "-0.0" : "0.0";
  if (magnitude >= 1e-3 && magnitude < 1e7) return Number.isInteger(value) ? `${value}.0` : String(value);
  const [mantissa = "", exponent] = value.toExponential().split("e");
  return `${mantissa.includes(".") ? mantissa : `${mantissa}.0`}E${Number(exponent)}`;
}
