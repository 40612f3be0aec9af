// The codecs of t.text and t.bytes.
import { CONTROL_BYTE_LIMITS, CR } from "../util/ascii.ts";
import { ByteSink, type ByteSource, MAY_HAVE_CONTROLS, NOT_ASCII, TextSlice } from "../util/bytes.ts";
import { hasByteBelow } from "../util/swar.ts";
import { type Codec, createParseError, TypeMismatchError } from "./codec.ts";

// Key encoding: the bytes, then the terminator 00. The byte 00 is escaped as 01 01, and 01 as 01 02.
const TERMINATOR = 0;
const ESCAPE = 1;
const ESCAPED_BYTE_LIMITS = 0x02020202;

// Value encoding: a 16-bit header of `length << 2 | flags`, then the bytes. If the header's length is this marker, a
// 32-bit length follows it.
const LONG_VALUE_MARKER = 0x3fff;

/** For a shorter string, an encoding loop is faster than `Buffer.write`. */
const MIN_NATIVE_WRITE_LENGTH = 32;

export function checkText(value: unknown): string {
  if (typeof value === "string") return value;
  if (value instanceof TextSlice) return value.toString();
  throw new TypeMismatchError("text", value);
}

export function checkWellFormed(text: string): string {
  if ((text.length < MIN_NATIVE_WRITE_LENGTH && !hasSurrogates(text)) || text.isWellFormed()) return text;
  const hint = "The string was sliced inside a surrogate pair. Slice [...text] instead, or call toWellFormed().";
  throw new TypeMismatchError("text without a lone surrogate", text, hint);
}

/** For a short string, this loop is faster than `isWellFormed`, which calls into V8's runtime. */
function hasSurrogates(text: string): boolean {
  for (let i = 0; i < text.length; i++) if ((text.charCodeAt(i) & 0xf800) === 0xd800) return true;
  return false;
}

/** Writes a string or a `TextSlice` as UTF-8, and returns its `NOT_ASCII` and `MAY_HAVE_CONTROLS` flags. */
export function writeUtf8(sink: ByteSink, value: unknown): number {
  if (!(value instanceof TextSlice)) return writeString(sink, checkText(value));
  sink.writeRange(value.source, value.start, value.end);
  return value.flags;
}

function writeString(sink: ByteSink, text: string): number {
  const count = text.length;
  if (count >= MIN_NATIVE_WRITE_LENGTH) return writeStringNatively(sink, text);
  sink.reserve(3 * count);
  const { view } = sink;
  let offset = sink.length;
  for (let i = 0; i < count; i++) {
    const code = text.charCodeAt(i);
    if (code > CR && code < 0x80) view.setUint8(offset++, code);
    else if (code <= CR || (code & 0xf800) === 0xd800) return writeStringNatively(sink, text);
    else if (code < 0x800) {
      view.setUint16(offset, 0xc080 | ((code >> 6) << 8) | (code & 0x3f));
      offset += 2;
    } else {
      view.setInt32(offset, (0xe08080 | ((code >> 12) << 16) | (((code >> 6) & 0x3f) << 8) | (code & 0x3f)) << 8);
      offset += 3;
    }
  }
  const flags = offset - sink.length === count ? 0 : NOT_ASCII;
  sink.length = offset;
  return flags;
}

function writeStringNatively(sink: ByteSink, text: string): number {
  sink.reserve(text.length < LONG_VALUE_MARKER ? text.length * 3 : Buffer.byteLength(text));
  const size = sink.bytes.write(text, sink.length);
  sink.length += size;
  if (size === text.length) return MAY_HAVE_CONTROLS;
  checkWellFormed(text);
  return MAY_HAVE_CONTROLS | NOT_ASCII;
}

/** Escapes the bytes written since `start`, and appends the terminator. */
function finishKey(sink: ByteSink, start: number, flags: number): void {
  if (flags & MAY_HAVE_CONTROLS && hasByteBelow(sink.view, start, sink.length, ESCAPED_BYTE_LIMITS))
    escapeBytesFrom(sink, start);
  sink.writeByte(TERMINATOR);
}

/** Writes a byte range, which need not be UTF-8, in the key encoding. */
export function writeRangeAsKey(sink: ByteSink, source: ByteSource, start: number, end: number): void {
  const keyStart = sink.length;
  sink.writeRange(source, start, end);
  finishKey(sink, keyStart, MAY_HAVE_CONTROLS);
}

function escapeBytesFrom(sink: ByteSink, start: number): void {
  const unescapedBytes = Buffer.from(sink.bytes.subarray(start, sink.length));
  sink.length = start;
  for (const byte of unescapedBytes) {
    if (byte <= ESCAPE) sink.writeByte(ESCAPE);
    sink.writeByte(byte <= ESCAPE ? byte + 1 : byte);
  }
}

/** Advances `source` past a key, and writes the unescaped bytes to `sink`. */
export function copyKeyBytes(source: ByteSource, sink: ByteSink): void {
  const { view, readOffset: start } = source;
  let end = start;
  while (view.getUint8(end) > ESCAPE) end++;
  sink.writeRange(source, start, end);
  for (let byte = view.getUint8(end++); byte !== TERMINATOR; byte = view.getUint8(end++)) {
    sink.writeByte(byte === ESCAPE ? view.getUint8(end++) - 1 : byte);
  }
  source.readOffset = end;
}

const scratchSink = new ByteSink();

function readKeyBytes(source: ByteSource): Buffer {
  scratchSink.length = 0;
  copyKeyBytes(source, scratchSink);
  return scratchSink.getWrittenBytes();
}

/** Hadoop's `WritableComparator.hashBytes`, which `Text` and `BytesWritable` share: seed 1, over signed bytes. */
function hashKeyBytes(source: ByteSource): number {
  const { view } = source;
  let { readOffset } = source;
  let hash = 1;
  for (let byte = view.getInt8(readOffset++); byte !== TERMINATOR; byte = view.getInt8(readOffset++)) {
    hash = (Math.imul(hash, 31) + (byte === ESCAPE ? view.getInt8(readOffset++) - 1 : byte)) | 0;
  }
  source.readOffset = readOffset;
  return hash;
}

/** Reserves the header for a value of at most `maxBytes`, and returns the header's offset. */
function startValue(sink: ByteSink, maxBytes: number): number {
  sink.reserve(6);
  const headerOffset = sink.length;
  sink.length += maxBytes < LONG_VALUE_MARKER ? 2 : 6;
  return headerOffset;
}

function finishValue({ view, length }: ByteSink, headerOffset: number, maxBytes: number, flags: number): void {
  const shortLength = maxBytes < LONG_VALUE_MARKER ? length - headerOffset - 2 : LONG_VALUE_MARKER;
  view.setUint16(headerOffset, (shortLength << 2) | flags, true);
  if (maxBytes >= LONG_VALUE_MARKER) view.setInt32(headerOffset + 2, length - headerOffset - 6, true);
}

/** Writes a byte range, which need not be UTF-8, in the value encoding. */
export function writeRangeAsValue(sink: ByteSink, source: ByteSource, start: number, end: number): void {
  const headerOffset = startValue(sink, end - start);
  sink.writeRange(source, start, end);
  finishValue(sink, headerOffset, end - start, NOT_ASCII | MAY_HAVE_CONTROLS);
}

/** Advances past a value's header, and returns the end offset of its bytes. */
function readValueHeader(source: ByteSource, header: number): number {
  if (header >> 2 !== LONG_VALUE_MARKER) {
    source.readOffset += 2;
    return source.readOffset + (header >> 2);
  }
  source.readOffset += 6;
  return source.readOffset + source.view.getInt32(source.readOffset - 4, true);
}

/** Advances `source` past a value, and writes its bytes to `sink` without the header. */
export function copyValueBytes(source: ByteSource, sink: ByteSink): void {
  const end = readValueHeader(source, source.view.getUint16(source.readOffset, true));
  sink.writeRange(source, source.readOffset, end);
  source.readOffset = end;
}

/** Reads a text value without decoding it. The slice is valid for as long as those bytes of `source` are unchanged. */
export function readValueAsSlice(source: ByteSource): TextSlice {
  const header = source.view.getUint16(source.readOffset, true);
  const end = readValueHeader(source, header);
  const start = source.readOffset;
  source.readOffset = end;
  return new TextSlice(source).moveTo(start, end, header & (NOT_ASCII | MAY_HAVE_CONTROLS));
}

/** Whether any byte written since `start` is below 14. `flags` is the result of `writeUtf8` for those bytes. */
export function hasControlBytes(sink: ByteSink, start: number, flags: number): boolean {
  return (flags & MAY_HAVE_CONTROLS) !== 0 && hasByteBelow(sink.view, start, sink.length, CONTROL_BYTE_LIMITS);
}

/** Compares strings in UTF-8 byte order, in which surrogates sort after all other UTF-16 code units. */
export function compareText(a: string, b: string): number {
  const getRank = (unit: number) => ((unit & 0xf800) === 0xd800 ? unit + 0x10000 : unit);
  for (let i = 0; i < a.length && i < b.length; i++) {
    const order = getRank(a.charCodeAt(i)) - getRank(b.charCodeAt(i));
    if (order !== 0) return order;
  }
  return a.length - b.length;
}

/** V8 represents a substring of this length or more as a sliced string, which retains its entire parent. */
export const MIN_SLICED_STRING_LENGTH = 13;

/** Returns an equal string that retains no other. */
export function detachString(text: string): string {
  return text.length < MIN_SLICED_STRING_LENGTH ? text : ` ${text}`.slice(1);
}

export const textCodec: Codec<string> = {
  copy: (value) => detachString(checkWellFormed(checkText(value))),
  writeKey(sink, value) {
    const start = sink.length;
    finishKey(sink, start, writeUtf8(sink, value));
  },
  readKey(source) {
    const { view, readOffset: start } = source;
    let end = start;
    while (view.getInt8(end) > ESCAPE) end++;
    if (view.getInt8(end) !== TERMINATOR) return readKeyBytes(source).toString();
    source.readOffset = end + 1;
    return source.decodeAscii(start, end);
  },
  hashKey: hashKeyBytes,
  writeValue(sink, value) {
    const maxBytes = value instanceof TextSlice ? value.end - value.start : checkText(value).length * 3;
    const headerOffset = startValue(sink, maxBytes);
    finishValue(sink, headerOffset, maxBytes, writeUtf8(sink, value));
  },
  readValue(source) {
    const header = source.view.getUint16(source.readOffset, true);
    const end = readValueHeader(source, header);
    const start = source.readOffset;
    source.readOffset = end;
    return header & NOT_ASCII ? source.decodeUtf8(start, end) : source.decodeAscii(start, end);
  },
  parse: (source, start, end) => source.decodeUtf8(start, end),
  writeText: (sink, value) => void writeUtf8(sink, value),
};

function checkBytes(value: unknown): Uint8Array {
  if (value instanceof Uint8Array) return value;
  throw new TypeMismatchError("a Uint8Array", value);
}

export function formatHex(bytes: Uint8Array): string {
  return Buffer.from(bytes)
    .toString("hex")
    .replace(/(..)(?=.)/g, "$1 ");
}

export const bytesCodec: Codec<Uint8Array> = {
  copy: (value) => new Uint8Array(checkBytes(value)),
  writeKey(sink, value) {
    const start = sink.length;
    sink.writeBytes(checkBytes(value));
    finishKey(sink, start, MAY_HAVE_CONTROLS);
  },
  readKey: (source) => new Uint8Array(readKeyBytes(source)),
  hashKey: hashKeyBytes,
  writeValue(sink, value) {
    const { length } = checkBytes(value);
    const headerOffset = startValue(sink, length);
    sink.writeBytes(value as Uint8Array);
    finishValue(sink, headerOffset, length, NOT_ASCII | MAY_HAVE_CONTROLS);
  },
  readValue(source) {
    const end = readValueHeader(source, source.view.getUint16(source.readOffset, true));
    const value = new Uint8Array(source.bytes.subarray(source.readOffset, end));
    source.readOffset = end;
    return value;
  },
  parse(source, start, end) {
    const hex = source.decodeUtf8(start, end).replaceAll(" ", "");
    if (hex.length % 2 === 0 && !/[^\da-f]/i.test(hex)) return new Uint8Array(Buffer.from(hex, "hex"));
    throw createParseError("bytes in hexadecimal", source, start, end);
  },
  writeText: (sink, value) => sink.writeAscii(formatHex(checkBytes(value))),
};
