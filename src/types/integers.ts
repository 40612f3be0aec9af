// The codecs of t.int, t.long, t.bigint and t.decimal.
import { type ByteSink, type ByteSource, SIGN_BIT } from "../util/bytes.ts";
import { type Codec, createParseError, TypeMismatchError } from "./codec.ts";
import { POWERS_OF_TEN, parseScaled, scanBigint, scanNumber, writeNumberText } from "./digits.ts";
import { AMBIGUOUS_POINT, trimNumber } from "./number-format.ts";

const TWO_TO_32 = 0x100000000;

const EXPECTED_INT = "an int (an integer within ±2,147,483,647)";
const EXPECTED_LONG = "a long (an integer within ±9,007,199,254,740,991)";
const EXPECTED_BIGINT = "a bigint of at most 64 bits";

/** A hint for a `value` that an integer type rejects. `widerType` is the next larger integer type. */
function suggestType(value: unknown, widerType: string): string | undefined {
  if (typeof value === "bigint") return "Use t.bigint for bigints.";
  if (value instanceof Date) return "Use date.getTime() for a Date.";
  if (typeof value !== "number" || !Number.isFinite(value)) return undefined;
  return Number.isInteger(value) ? `Use ${widerType} for larger numbers.` : "Use t.double or t.decimal for fractions.";
}

function checkInt(value: unknown): number {
  if (typeof value === "number" && (value | 0) === value) return value | 0;
  throw new TypeMismatchError(EXPECTED_INT, value, suggestType(value, "t.long"));
}

function checkLong(value: unknown): number {
  // Adding zero turns -0, which no integer type has, into 0.
  if (Number.isSafeInteger(value)) return (value as number) + 0;
  throw new TypeMismatchError(EXPECTED_LONG, value, suggestType(value, "t.bigint"));
}

function checkBigint(value: unknown): bigint {
  if (typeof value === "bigint" && BigInt.asIntN(64, value) === value) return value;
  throw new TypeMismatchError(EXPECTED_BIGINT, value);
}

/** Returns the parsed number times 10^`scale`, or NaN if that is not a safe integer. */
function parseSafeInteger(source: ByteSource, start: number, end: number, scale: number): number {
  const scanned = scanNumber(source, start, end, scale);
  if (!Number.isNaN(scanned)) return scanned + 0;
  const text = source.decodeUtf8(start, end);
  const exact = Number(scale === 0 ? parseInteger(text) : parseScaled(text, scale));
  return Number.isSafeInteger(exact) ? exact : NaN;
}

/** An integer is rarely written with three decimal places, so `1.000` is rejected as ambiguous in every file. */
function parseInteger(text: string): bigint | undefined {
  if (!AMBIGUOUS_POINT.test(trimNumber(text))) return parseScaled(text, 0);
  throw new TypeMismatchError(
    "an integer",
    text,
    'If "." is a thousands separator, remove it. For fractions, use t.double.',
  );
}

function createIntegerParseError(
  expected: string,
  widerType: string,
  source: ByteSource,
  start: number,
  end: number,
): TypeMismatchError {
  return createParseError(expected, source, start, end, suggestType(Number(source.decodeUtf8(start, end)), widerType));
}

/** Big-endian with the sign bit flipped, so that negative numbers sort first. */
export function writeOrderedInt(sink: ByteSink, value: number): void {
  sink.reserve(4);
  sink.view.setInt32(sink.length, value ^ SIGN_BIT);
  sink.length += 4;
}

export function readOrderedInt(source: ByteSource): number {
  source.readOffset += 4;
  return source.view.getInt32(source.readOffset - 4) ^ SIGN_BIT;
}

export const intCodec: Codec<number> = {
  copy: checkInt,
  writeKey: (sink, value) => writeOrderedInt(sink, checkInt(value)),
  readKey: readOrderedInt,
  hashKey: readOrderedInt,
  writeValue: (sink, value) => writeOrderedInt(sink, checkInt(value)),
  readValue: readOrderedInt,
  parse(source, start, end) {
    const value = parseSafeInteger(source, start, end, 0);
    if ((value | 0) !== value) throw createIntegerParseError(EXPECTED_INT, "t.long", source, start, end);
    return value | 0;
  },
  writeText: (sink, value) => writeNumberText(sink, checkInt(value)),
};

/**
 * An order-preserving varint: one byte for the sign and the length, then the significant bytes, big-endian. Most longs
 * need far fewer than eight bytes, and the sort compares a short key without fetching its record.
 */
function writeOrderedLong(sink: ByteSink, value: number): void {
  const high = Math.floor(value / TWO_TO_32) | 0;
  const sign = high >> 31;
  const highBytes = (39 - Math.clz32(high ^ sign)) >> 3;
  const lowBytes = highBytes > 0 ? 4 : (39 - Math.clz32(value ^ sign)) >> 3;
  sink.reserve(9);
  const { view, length } = sink;
  view.setUint8(length, (0x80 + highBytes + lowBytes) ^ sign);
  view.setInt32(length + 1, high << (32 - 8 * highBytes));
  view.setInt32(length + 1 + highBytes, value << (32 - 8 * lowBytes));
  sink.length = length + 1 + highBytes + lowBytes;
}

function readOrderedLong(source: ByteSource): number {
  const { view, readOffset } = source;
  const sign = ~(view.getInt8(readOffset) >> 7);
  const end = readOffset + 1 + ((view.getUint8(readOffset) ^ sign) & 0x7f);
  let value = sign;
  for (let offset = readOffset + 1; offset < end; offset++) value = value * 256 + view.getUint8(offset);
  source.readOffset = end;
  return value;
}

/** LongWritable hashes to its low 32 bits. */
function hashLong(source: ByteSource): number {
  return readOrderedLong(source) | 0;
}

export const longCodec: Codec<number> = {
  copy: checkLong,
  writeKey: (sink, value) => writeOrderedLong(sink, checkLong(value)),
  readKey: readOrderedLong,
  hashKey: hashLong,
  writeValue: (sink, value) => sink.writeDouble(checkLong(value)),
  readValue: (source) => source.readDouble(),
  parse(source, start, end) {
    const value = parseSafeInteger(source, start, end, 0);
    if (Number.isNaN(value)) throw createIntegerParseError(EXPECTED_LONG, "t.bigint", source, start, end);
    return value;
  },
  writeText: (sink, value) => writeNumberText(sink, checkLong(value)),
};

function writeBigint(sink: ByteSink, value: unknown): void {
  sink.reserve(8);
  const { view, length } = sink;
  view.setBigInt64(length, checkBigint(value));
  view.setUint8(length, view.getUint8(length) ^ 0x80);
  sink.length += 8;
}

function readBigint(source: ByteSource): bigint {
  source.readOffset += 8;
  return BigInt.asIntN(64, source.view.getBigInt64(source.readOffset - 8) ^ -0x8000000000000000n);
}

export const bigintCodec: Codec<bigint> = {
  copy: checkBigint,
  writeKey: writeBigint,
  readKey: readBigint,
  hashKey(source) {
    source.readOffset += 8;
    return source.view.getInt32(source.readOffset - 4);
  },
  writeValue: writeBigint,
  readValue: readBigint,
  parse(source, start, end) {
    const value = scanBigint(source, start, end) ?? parseInteger(source.decodeUtf8(start, end));
    if (value === undefined || BigInt.asIntN(64, value) !== value)
      throw createParseError(EXPECTED_BIGINT, source, start, end);
    return value;
  },
  writeText: (sink, value) => sink.writeAscii(checkBigint(value).toString()),
};

/** With more than 15 digits, consecutive decimals could round to the same double. */
export const DECIMAL_LIMIT = 1e15;

function describeDecimal(scale: number): string {
  return `a decimal of at most 15 digits, ${scale} of them after the point`;
}

/** Returns the unscaled integer of a decimal: `value` times 10^`scale`. Throws if that is not an integer of 15 digits. */
export function scaleDecimal(value: unknown, scale: number): number {
  const scaled = typeof value === "number" ? value * POWERS_OF_TEN[scale]! : NaN;
  const units = Math.round(scaled);
  // Tolerates floating-point rounding error, as in 0.1 + 0.2, but not an additional digit.
  const epsilon = Math.max(1e-6, Math.abs(scaled) * 2 ** -51);
  if (Math.abs(units) < DECIMAL_LIMIT && Math.abs(scaled - units) <= epsilon) return units + 0;
  throw new TypeMismatchError(describeDecimal(scale), value, "Round the value before emitting it, or use t.double.");
}

export function createDecimalCodec(scale: number): Codec<number> {
  const factor = POWERS_OF_TEN[scale]!;
  const copy = (value: unknown) => scaleDecimal(value, scale) / factor;
  return {
    copy,
    writeKey: (sink, value) => writeOrderedLong(sink, scaleDecimal(value, scale)),
    readKey: (source) => readOrderedLong(source) / factor,
    hashKey: hashLong,
    writeValue: (sink, value) => sink.writeDouble(copy(value)),
    readValue: longCodec.readValue,
    parse(source, start, end) {
      const units = parseSafeInteger(source, start, end, scale);
      if (Math.abs(units) < DECIMAL_LIMIT) return units / factor;
      throw createParseError(describeDecimal(scale), source, start, end);
    },
    writeText: (sink, value) => writeNumberText(sink, copy(value)),
  };
}
