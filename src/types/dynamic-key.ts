// The key encoding of `dynamicType`: a tag byte, by which the kinds of value sort, then the content.
//
//   number, bigint    the floor as a varint whose first byte is the tag (see `t.long`), then a suffix byte. A fraction
//                     is followed by the entire double
//   text, bytes       as `t.text`, with a lone surrogate as its code point (WTF-8). Bytes end in their class index
//   array, Set        the items, then END. Those of a Set are sorted
//   object, Map       each name or key and its value, sorted, then END
import { type ByteSink, type ByteSource, createPaddedSource } from "../util/bytes.ts";
import { mixBits } from "../util/random.ts";
import {
  assertAcyclic,
  CYCLE_CHECK_DEPTH,
  formatTemporal,
  getObjectKind,
  getTemporalIndex,
  getTemporalOrdinal,
  getTypedArrayIndex,
  parseTemporal,
  setField,
  TYPED_ARRAY_CLASSES,
} from "./dynamic-kinds.ts";
import { doubleCodec } from "./floats.ts";
import { longCodec } from "./integers.ts";
import { invertBytesFrom } from "./modifiers.ts";
import { rowCodec } from "./row.ts";
import { bytesCodec, textCodec, writeRangeAsKey } from "./strings.ts";
import { t } from "./t.ts";

const END = 0x00;
const FALSE = 0x10;
const TRUE = 0x11;
const NEGATIVE_INFINITY = 0x75;
/** The tag of a non-negative integer is this plus its byte count. That of a negative one is inverted. */
const ZERO = 0x80;
/** As the byte count in a tag, it means that the actual count follows in 32 bits. */
const LONG_COUNT_MARKER = 9;
const INFINITY = 0x8a;
const NAN = 0x8b;
const TEXT = 0x90;
const BYTES = 0x91;
const TYPED_ARRAY = 0x92;
const DATE = 0x93;
const INSTANT = 0x94;
const TEMPORAL = 0x95;
const ROW = 0x96;
const ARRAY = 0x97;
const OBJECT = 0x98;
const MAP = 0x99;
const SET = 0x9a;
const NULL = 0xff;

const INTEGER_SUFFIX = 0;
const BIGINT_SUFFIX = 1;
const FRACTION_SUFFIX = 2;

const UINT8_ARRAY_INDEX = TYPED_ARRAY_CLASSES.indexOf(Uint8Array);
/** A safe integer has at most this many bytes. With one fewer, every integer is safe. */
const MAX_SAFE_BYTES = 7;
const MAX_SAFE_BIGINT = BigInt(Number.MAX_SAFE_INTEGER);

/** Unless `keepsClass`, a bigint has the key of the equal number, and a Buffer that of the equal Uint8Array. */
export function writeDynamicKey(sink: ByteSink, value: unknown, keepsClass: boolean, depth: number): void {
  if (typeof value === "string") {
    sink.writeByte(TEXT);
    writeStringKey(sink, value);
  } else if (typeof value === "number") writeNumber(sink, value, keepsClass);
  else if (value === null || value === undefined) sink.writeByte(NULL);
  else if (typeof value === "boolean") sink.writeByte(value ? TRUE : FALSE);
  else if (typeof value === "bigint") writeBigint(sink, value, keepsClass);
  else writeObject(sink, value, keepsClass, depth + 1);
}

/** Like the key of `t.text`, but for any string. */
export function writeStringKey(sink: ByteSink, text: string): void {
  if (text.isWellFormed()) textCodec.writeKey(sink, text);
  else writeIllFormedString(sink, text);
}

function writeIllFormedString(sink: ByteSink, text: string): void {
  const chunks = text.split(/(\p{Surrogate})/u).map((part, index) => {
    const unit = part.charCodeAt(0);
    return index % 2 === 0 ? Buffer.from(part) : Buffer.of(0xed, 0x80 | ((unit >> 6) & 0x3f), 0x80 | (unit & 0x3f));
  });
  const bytes = Buffer.concat(chunks);
  writeRangeAsKey(sink, createPaddedSource(bytes), 0, bytes.length);
}

export function readStringKey(source: ByteSource): string {
  const start = source.readOffset;
  const text = textCodec.readKey(source);
  if (!text.includes("\ufffd")) return text;
  source.readOffset = start;
  const decodePart = (part: string, index: number) =>
    index % 2 === 0
      ? Buffer.from(part, "latin1").toString()
      : String.fromCharCode(0xd000 | ((part.charCodeAt(1) & 0x3f) << 6) | (part.charCodeAt(2) & 0x3f));
  const latin1 = Buffer.from(bytesCodec.readKey(source)).toString("latin1");
  return latin1
    .split(/(\xed[\xa0-\xbf].)/)
    .map(decodePart)
    .join("");
}

function writeNumber(sink: ByteSink, value: number, keepsClass: boolean): void {
  const floor = Math.floor(value);
  if (Number.isSafeInteger(floor)) {
    longCodec.writeKey(sink, floor);
    sink.writeByte(floor === value ? INTEGER_SUFFIX : FRACTION_SUFFIX);
    if (floor !== value) doubleCodec.writeKey(sink, value);
  } else if (Number.isFinite(value))
    writeUnsafeInteger(sink, BigInt(value), keepsClass ? INTEGER_SUFFIX : BIGINT_SUFFIX);
  else sink.writeByte(value > 0 ? INFINITY : value < 0 ? NEGATIVE_INFINITY : NAN);
}

function writeBigint(sink: ByteSink, value: bigint, keepsClass: boolean): void {
  if (value > MAX_SAFE_BIGINT || value < -MAX_SAFE_BIGINT) writeUnsafeInteger(sink, value, BIGINT_SUFFIX);
  else {
    longCodec.writeKey(sink, Number(value));
    sink.writeByte(keepsClass ? BIGINT_SUFFIX : INTEGER_SUFFIX);
  }
}

/** Extends the varint of `t.long` to any length. A negative integer is the inverted encoding of its complement. */
function writeUnsafeInteger(sink: ByteSink, value: bigint, suffix: number): void {
  const start = sink.length;
  const magnitude = value < 0n ? ~value : value;
  if (BigInt.asUintN(64, magnitude) === magnitude) {
    const byteCount = magnitude < 1n << 56n ? 7 : 8;
    sink.reserve(9);
    // With 7 bytes, the tag overwrites the leading zero.
    sink.view.setBigUint64(start + byteCount - 7, magnitude);
    sink.view.setUint8(start, ZERO + byteCount);
    sink.length += 1 + byteCount;
  } else {
    const hex = magnitude.toString(16);
    const bytes = Buffer.from(hex.length % 2 === 0 ? hex : `0${hex}`, "hex");
    sink.reserve(5);
    sink.view.setUint8(start, ZERO + LONG_COUNT_MARKER);
    sink.view.setUint32(start + 1, bytes.length);
    sink.length += 5;
    sink.writeBytes(bytes);
  }
  if (value < 0n) invertBytesFrom(sink, start);
  sink.writeByte(suffix);
}

function writeObject(sink: ByteSink, value: unknown, keepsClass: boolean, depth: number): void {
  if (depth === CYCLE_CHECK_DEPTH) assertAcyclic(value);
  switch (getObjectKind(value)) {
    case "slice":
      sink.writeByte(TEXT);
      textCodec.writeKey(sink, value);
      break;
    case "array":
      sink.writeByte(ARRAY);
      for (const item of value as unknown[]) writeDynamicKey(sink, item, keepsClass, depth);
      sink.writeByte(END);
      break;
    case "object":
      writeFields(sink, value as Record<string, unknown>, keepsClass, depth, true);
      break;
    case "date":
      sink.writeByte(DATE);
      writeNumber(sink, (value as Date).getTime(), true);
      break;
    case "instant":
      sink.writeByte(INSTANT);
      t.instant.codec.writeKey(sink, value);
      break;
    case "temporal": {
      const text = formatTemporal(value as object);
      sink.writeByte(TEMPORAL);
      sink.writeByte(getTemporalIndex(value as object));
      writeDynamicKey(sink, getTemporalOrdinal(value as object, text), false, depth);
      textCodec.writeKey(sink, text);
      break;
    }
    case "row":
      sink.writeByte(ROW);
      rowCodec.writeKey(sink, value);
      break;
    case "typedArray":
      writeTypedArray(sink, value as Uint8Array, keepsClass);
      break;
    case "map":
      writeUnordered(sink, MAP, value as Map<unknown, unknown>, keepsClass, depth);
      break;
    case "set":
      writeUnordered(
        sink,
        SET,
        Array.from(value as Set<unknown>, (item) => [item]),
        keepsClass,
        depth,
      );
      break;
  }
}

/** The names of the latest object at each depth. Consecutive objects usually have the same ones, which saves the sort. */
const latestNames: { names: readonly string[]; sortedNames: readonly string[] }[] = [];

function getSortedNames(object: object, depth: number): readonly string[] {
  const names = Object.keys(object);
  const latest = latestNames[depth];
  if (latest?.names.length === names.length && names.every((name, index) => name === latest.names[index]))
    return latest.sortedNames;
  const sortedNames = names.toSorted();
  latestNames[depth] = { names, sortedNames };
  return sortedNames;
}

/** An undefined field counts as absent. Unless `keepsNulls`, so does a null one. */
function writeFields(
  sink: ByteSink,
  object: Record<string, unknown>,
  keepsClass: boolean,
  depth: number,
  keepsNulls: boolean,
): void {
  sink.writeByte(OBJECT);
  for (const name of getSortedNames(object, depth)) {
    const field = object[name];
    if (field === undefined || (field === null && !keepsNulls)) continue;
    writeDynamicKey(sink, name, keepsClass, depth);
    writeDynamicKey(sink, field, keepsClass, depth);
  }
  sink.writeByte(END);
}

/** The key of an entire row, in which a null column equals an absent one. */
export function writeDynamicRowKey(sink: ByteSink, row: unknown): void {
  if (typeof row === "object" && row !== null && getObjectKind(row) === "object")
    writeFields(sink, row as Record<string, unknown>, true, 1, false);
  else writeDynamicKey(sink, row, true, 0);
}

function writeTypedArray(sink: ByteSink, array: Uint8Array, keepsClass: boolean): void {
  const classIndex = getTypedArrayIndex(array);
  if (classIndex <= UINT8_ARRAY_INDEX) {
    sink.writeByte(BYTES);
    bytesCodec.writeKey(sink, array instanceof Uint8Array ? array : new Uint8Array(array));
    sink.writeByte(keepsClass ? classIndex : UINT8_ARRAY_INDEX);
  } else {
    sink.writeByte(TYPED_ARRAY);
    sink.writeByte(classIndex);
    for (const item of array) writeDynamicKey(sink, item, true, 0);
    sink.writeByte(END);
  }
}

function writeUnordered(
  sink: ByteSink,
  tag: number,
  entries: Iterable<readonly unknown[]>,
  keepsClass: boolean,
  depth: number,
): void {
  sink.writeByte(tag);
  const start = sink.length;
  const encodedEntries = Array.from(entries, (entry) => {
    for (const item of entry) writeDynamicKey(sink, item, keepsClass, depth);
    const encoded = sink.bytes.toString("latin1", start, sink.length);
    sink.length = start;
    return encoded;
  });
  for (const encoded of encodedEntries.sort()) sink.writeAscii(encoded);
  sink.writeByte(END);
}

function isNumberTag(tag: number): boolean {
  return tag > NEGATIVE_INFINITY && tag < INFINITY;
}

export function readDynamicKey(source: ByteSource): unknown {
  const tag = source.view.getUint8(source.readOffset);
  if (isNumberTag(tag)) return readNumber(source, tag);
  source.readOffset++;
  switch (tag) {
    case TEXT:
      return readStringKey(source);
    case NULL:
      return null;
    case FALSE:
    case TRUE:
      return tag === TRUE;
    case NEGATIVE_INFINITY:
      return -Infinity;
    case INFINITY:
      return Infinity;
    case NAN:
      return NaN;
    case BYTES: {
      const bytes = bytesCodec.readKey(source);
      return source.readByte() === UINT8_ARRAY_INDEX ? bytes : Buffer.from(bytes.buffer);
    }
    case TYPED_ARRAY:
      return (TYPED_ARRAY_CLASSES[source.readByte()] as Int8ArrayConstructor).from(readItems(source) as number[]);
    case DATE:
      return new Date(readDynamicKey(source) as number);
    case INSTANT:
      return t.instant.codec.readKey(source);
    case TEMPORAL: {
      const classIndex = source.readByte();
      hashDynamicKey(source);
      return parseTemporal(classIndex, textCodec.readKey(source));
    }
    case ROW:
      return rowCodec.readKey(source);
    case ARRAY:
      return readItems(source);
    case SET:
      return new Set(readItems(source));
    case MAP: {
      const map = new Map();
      while (!skipEnd(source)) map.set(readDynamicKey(source), readDynamicKey(source));
      return map;
    }
    default: {
      const object = {};
      while (!skipEnd(source)) setField(object, readDynamicKey(source) as string, readDynamicKey(source));
      return object;
    }
  }
}

/** Returns whether `source` was at END. */
function skipEnd(source: ByteSource): boolean {
  const isAtEnd = source.view.getUint8(source.readOffset) === END;
  if (isAtEnd) source.readOffset++;
  return isAtEnd;
}

function readItems(source: ByteSource): unknown[] {
  const items = [];
  while (!skipEnd(source)) items.push(readDynamicKey(source));
  return items;
}

function getByteCount(tag: number): number {
  return tag >= ZERO ? tag - ZERO : ZERO - 1 - tag;
}

/** Advances past the varint of an integer, and returns the offset of its first significant byte. */
function skipInteger(source: ByteSource, tag: number): number {
  const isLong = getByteCount(tag) === LONG_COUNT_MARKER;
  const start = source.readOffset + (isLong ? 5 : 1);
  const byteCount = isLong ? (source.view.getInt32(start - 4) ^ (tag < ZERO ? -1 : 0)) >>> 0 : getByteCount(tag);
  source.readOffset = start + byteCount;
  return start;
}

function readNumber(source: ByteSource, tag: number): number | bigint {
  const floor = getByteCount(tag) < MAX_SAFE_BYTES ? longCodec.readKey(source) : readLargeInteger(source, tag);
  const suffix = source.readByte();
  if (suffix === FRACTION_SUFFIX) return doubleCodec.readKey(source);
  return suffix === BIGINT_SUFFIX ? BigInt(floor) : Number(floor);
}

function readLargeInteger(source: ByteSource, tag: number): bigint {
  const start = skipInteger(source, tag);
  const bitCount = 8 * (source.readOffset - start);
  const bits =
    bitCount <= 64
      ? BigInt.asUintN(bitCount, source.view.getBigUint64(source.readOffset - 8))
      : BigInt(`0x${source.bytes.toString("hex", start, source.readOffset)}`);
  return tag >= ZERO ? bits : bits - (1n << BigInt(bitCount));
}

/** Text, bytes, booleans and integers hash as their Hadoop Writables. `source` may hold a truncated key. */
export function hashDynamicKey(source: ByteSource): number {
  const tag = source.view.getUint8(source.readOffset);
  if (isNumberTag(tag)) return hashNumber(source, tag);
  source.readOffset++;
  switch (tag) {
    case TEXT:
      return textCodec.hashKey(source);
    case FALSE:
      return 1;
    case BYTES: {
      const hash = bytesCodec.hashKey(source);
      source.readOffset++;
      return hash;
    }
    case DATE:
      // Dates are often multiples of a day, which a remainder would send to few partitions.
      return mixBits(hashDynamicKey(source));
    case INSTANT:
      return t.instant.codec.hashKey(source);
    case TEMPORAL:
      source.readOffset++;
      hashDynamicKey(source);
      return textCodec.hashKey(source);
    case ROW:
      return rowCodec.hashKey(source);
    case TYPED_ARRAY:
      source.readOffset++;
      return hashItems(source);
    default:
      return tag >= ARRAY && tag <= SET ? hashItems(source) : 0;
  }
}

function hashItems(source: ByteSource): number {
  let hash = 1;
  while (!skipEnd(source)) hash = (Math.imul(hash, 31) + hashDynamicKey(source)) | 0;
  return hash;
}

/** An integer hashes to its low 32 bits. */
function hashNumber(source: ByteSource, tag: number): number {
  const { view } = source;
  const start = skipInteger(source, tag);
  const end = source.readOffset;
  if (source.readByte() === FRACTION_SUFFIX) {
    source.readOffset += 8;
    return mixBits(view.getInt32(end + 1) ^ mixBits(view.getInt32(end + 5)));
  }
  let hash = tag < ZERO ? -1 : 0;
  for (let offset = Math.max(start, end - 4); offset < end; offset++) hash = (hash << 8) | view.getUint8(offset);
  return hash;
}
