// Byte buffers for hot loops, which read and write through a `DataView` and avoid calls to `Buffer` methods.
import { mixBits } from "./random.ts";

/** Every buffer ends in this much padding, so that a loop may read and write entire words past the end of its data. */
export const PADDING_BYTES = 32;
/** XOR with this bit converts between signed integer order and unsigned byte order. */
export const SIGN_BIT = 0x80000000 | 0;

/** Small enough that V8 allocates and collects the window string in the young generation. */
const STRING_WINDOW_BYTES = 16 * 1024;
/** If a string starts this far after the window, the next window has only this size: most of a full one would be unused. */
const SPARSE_WINDOW_BYTES = 256;
/** From this length on, `Buffer.copy` is faster than `copyWords`. */
const MIN_NATIVE_COPY_BYTES = 384;

/** A padded buffer with a read offset. */
export class ByteSource {
  bytes: Buffer;
  view: DataView;
  readOffset = 0;
  // A cached Latin-1 string of `windowStart` to `windowEnd`. A substring is ten times cheaper than a native decode call.
  private window = "";
  private windowStart = 0;
  private windowEnd = 0;

  constructor(bytes: Buffer) {
    this.bytes = bytes;
    this.view = createDataView(bytes);
    this.invalidateStringCache();
  }

  setBuffer(bytes: Buffer): void {
    this.bytes = bytes;
    this.view = createDataView(bytes);
    this.invalidateStringCache();
  }

  /** Must be called after any change to bytes that `decodeAscii` may have cached. */
  invalidateStringCache(): void {
    this.windowEnd = -1;
  }

  /** The range must contain only ASCII. */
  decodeAscii(start: number, end: number): string {
    if (end > this.windowEnd || start < this.windowStart) this.moveWindow(start, end);
    return this.window.substring(start - this.windowStart, end - this.windowStart);
  }

  /** The range must be valid UTF-8. */
  decodeUtf8(start: number, end: number): string {
    return this.bytes.toString("utf8", start, end);
  }

  readByte(): number {
    return this.view.getUint8(this.readOffset++);
  }

  readDouble(): number {
    this.readOffset += 8;
    return this.view.getFloat64(this.readOffset - 8, true);
  }

  private moveWindow(start: number, end: number): void {
    const windowBytes = start - this.windowEnd >= SPARSE_WINDOW_BYTES ? SPARSE_WINDOW_BYTES : STRING_WINDOW_BYTES;
    this.windowStart = start;
    this.windowEnd = Math.min(Math.max(end, start + windowBytes), this.bytes.length);
    this.window = this.bytes.toString("latin1", start, this.windowEnd);
  }
}

/** A growable buffer. To write directly, call `reserve`, store through `view`, then advance `length`. */
export class ByteSink extends ByteSource {
  length = 0;
  /** The maximum `length` that the current buffer holds, excluding its padding. */
  capacity = 0;

  constructor(bytes: Buffer = Buffer.alloc(256)) {
    super(bytes);
    this.capacity = bytes.length - PADDING_BYTES;
  }

  reserve(count: number): void {
    if (this.length + count > this.capacity) this.grow(count);
  }

  writeByte(byte: number): void {
    this.reserve(1);
    this.view.setUint8(this.length++, byte);
  }

  writeDouble(value: number): void {
    this.reserve(8);
    this.view.setFloat64(this.length, value, true);
    this.length += 8;
  }

  writeBytes(bytes: Uint8Array): void {
    this.reserve(bytes.length);
    this.bytes.set(bytes, this.length);
    this.length += bytes.length;
  }

  writeRange(source: ByteSource, start: number, end: number): void {
    const count = end - start;
    this.reserve(count);
    copyRange(source, start, this, this.length, count);
    this.length += count;
  }

  /** Does not check that `text` is ASCII, so it is for formatted numbers and dates, not for user text. */
  writeAscii(text: string): void {
    this.reserve(text.length);
    const { view, length } = this;
    for (let i = 0; i < text.length; i++) view.setUint8(length + i, text.charCodeAt(i));
    this.length = length + text.length;
  }

  /** A view of the first `length` bytes, valid until the next write. */
  getWrittenBytes(): Buffer {
    return this.bytes.subarray(0, this.length);
  }

  override setBuffer(bytes: Buffer): void {
    super.setBuffer(bytes);
    this.capacity = bytes.length - PADDING_BYTES;
  }

  private grow(count: number): void {
    const grown = Buffer.allocUnsafeSlow(Math.max(this.length + count, this.length * 2) + PADDING_BYTES);
    this.bytes.copy(grown, 0, 0, this.length);
    this.setBuffer(grown);
  }
}

export function createDataView(bytes: Buffer): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** Includes the padding that follows `bytes` in its `ArrayBuffer`. */
export function createPaddedView(bytes: Buffer): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length + PADDING_BYTES);
}

/** Copies `bytes`, to add the padding. */
export function createPaddedSource(bytes: Uint8Array): ByteSource {
  return new ByteSource(Buffer.concat([bytes], bytes.length + PADDING_BYTES));
}

/** May copy up to 31 bytes more than `count`, so both buffers need their padding. */
export function copyRange(
  source: ByteSource,
  sourceStart: number,
  target: ByteSource,
  targetStart: number,
  count: number,
): void {
  if (count >= MIN_NATIVE_COPY_BYTES) source.bytes.copy(target.bytes, targetStart, sourceStart, sourceStart + count);
  else copyWords(source.view, sourceStart, target.view, targetStart, count);
}

/** Unlike `copyRange`, it writes nothing after the range. `length` must be at least 4. */
export function copyExactly(
  source: DataView,
  sourceStart: number,
  target: DataView,
  targetStart: number,
  length: number,
): void {
  const lastWord = length - 4;
  for (let index = 0; index < lastWord; index += 4)
    target.setInt32(targetStart + index, source.getInt32(sourceStart + index, true), true);
  target.setInt32(targetStart + lastWord, source.getInt32(sourceStart + lastWord, true), true);
}

/**
 * May copy up to 31 bytes more than `count`. Doubles are the widest values that V8 moves without boxing, but it may
 * canonicalize a NaN's bits, so from the first NaN on the rest is copied as 32-bit integers.
 */
export function copyWords(
  source: DataView,
  sourceStart: number,
  target: DataView,
  targetStart: number,
  count: number,
): void {
  let copiedBytes = 0;
  for (; copiedBytes < count; copiedBytes += 32) {
    const sourceOffset = sourceStart + copiedBytes;
    const targetOffset = targetStart + copiedBytes;
    const a = source.getFloat64(sourceOffset, true);
    const b = source.getFloat64(sourceOffset + 8, true);
    if (Number.isNaN(a) || Number.isNaN(b)) break;
    target.setFloat64(targetOffset, a, true);
    target.setFloat64(targetOffset + 8, b, true);
    if (count - copiedBytes <= 16) return;
    const c = source.getFloat64(sourceOffset + 16, true);
    const d = source.getFloat64(sourceOffset + 24, true);
    if (Number.isNaN(c) || Number.isNaN(d)) break;
    target.setFloat64(targetOffset + 16, c, true);
    target.setFloat64(targetOffset + 24, d, true);
  }
  for (; copiedBytes < count; copiedBytes += 4)
    target.setInt32(targetStart + copiedBytes, source.getInt32(sourceStart + copiedBytes, true), true);
}

/** Compares two ranges lexicographically as unsigned bytes. Returns a negative number, zero or a positive number. */
export function compareBytes(
  a: DataView,
  aStart: number,
  aLength: number,
  b: DataView,
  bStart: number,
  bLength: number,
): number {
  const commonLength = Math.min(aLength, bLength);
  for (let i = 0; i < commonLength; i += 4) {
    const x = a.getInt32(aStart + i);
    const y = b.getInt32(bStart + i);
    if (x === y) continue;
    if (i + (Math.clz32(x ^ y) >> 3) >= commonLength) break;
    return x >>> 0 < y >>> 0 ? -1 : 1;
  }
  return aLength - bLength;
}

/** The four bytes at `offset` as a big-endian word. Bytes from `end` on are read as zero. */
export function readPaddedWord(view: DataView, offset: number, end: number): number {
  // Branchless, because key lengths are unpredictable.
  const excessBytes = offset + 4 - end;
  const maskedBytes = excessBytes & ~(excessBytes >> 31);
  return view.getInt32(offset) & (-1 << (maskedBytes << 3)) & ((maskedBytes - 4) >> 31);
}

/** A 32-bit hash of a range of `view`. Each `seed` gives an independent function. */
export function hashBytes(view: DataView, start: number, end: number, seed: number): number {
  let hash = Math.imul(seed + 1, 0x9e3779b9) ^ (end - start);
  for (let offset = start; offset < end; offset += 4) hash = mixBits(hash ^ readPaddedWord(view, offset, end));
  return hash | 0;
}

/** Writes the unsigned 32-bit `value` as LEB128. */
export function writeVarint(sink: ByteSink, value: number): void {
  let rest = value;
  for (; rest >= 0x80; rest >>>= 7) sink.writeByte(rest | 0x80);
  sink.writeByte(rest);
}

// The `flags` of a `TextSlice`.
export const NOT_ASCII = 1;
/** Clear only if the text is known to have no byte below 14, such as tab, LF or CR. */
export const MAY_HAVE_CONTROLS = 2;

/** Reserved ids: for a value that is not a dictionary entry with an id, and for null. */
export const NO_DICTIONARY_ID = 0;
export const NULL_DICTIONARY_ID = 1;

/**
 * A range of UTF-8 in an input buffer. It replaces a string that `map` only passes to `emit`, which saves decoding and
 * encoding it. A reader reuses one slice for all records, so it is valid only until the next record.
 */
export class TextSlice {
  readonly source: ByteSource;
  start = 0;
  end = 0;
  flags = 0;
  /** For an entry of a column's dictionary: a number that no other entry has on this thread. */
  dictionaryId = NO_DICTIONARY_ID;

  constructor(source: ByteSource) {
    this.source = source;
  }

  moveTo(start: number, end: number, flags: number): this {
    this.start = start;
    this.end = end;
    this.flags = flags;
    return this;
  }

  toString(): string {
    return this.source.decodeUtf8(this.start, this.end);
  }

  [Symbol.for("nodejs.util.inspect.custom")](): string {
    return JSON.stringify(this.toString());
  }
}

/** The offset of the first `separator` that is entirely within the range, or `end` if there is none. */
export function findSeparator({ view }: ByteSource, start: number, end: number, separator: Uint8Array): number {
  const firstByte = separator[0];
  for (let offset = start; offset + separator.length <= end; offset++) {
    if (view.getUint8(offset) !== firstByte) continue;
    let matchLength = 1;
    while (matchLength < separator.length && view.getUint8(offset + matchLength) === separator[matchLength])
      matchLength++;
    if (matchLength === separator.length) return offset;
  }
  return end;
}
