// Lazy views of PLAIN-encoded values. hyparquet would eagerly allocate a BigInt or a Uint8Array for each value.

import { isAscii, isUtf8 } from "node:buffer";
import { UnexpectedEofError } from "../../io/buffered-reader.ts";
import { CONTROL_BYTE_LIMITS, SPACE } from "../../util/ascii.ts";
import {
  ByteSource,
  createDataView,
  createPaddedView,
  MAY_HAVE_CONTROLS,
  NO_DICTIONARY_ID,
  NOT_ASCII,
  NULL_DICTIONARY_ID,
  PADDING_BYTES,
  TextSlice,
} from "../../util/bytes.ts";
import { broadcastByte, hasByteBelow } from "../../util/swar.ts";
import { Utf8Decoder } from "../utf8-decoder.ts";

/** The values of a page or a dictionary, in their physical type. An array satisfies it. */
export interface PhysicalValues {
  readonly length: number;
  at(index: number): unknown;
}

/** The size of each numeric physical type. */
export const NUMBER_BYTES: Partial<Record<string, number>> = { INT32: 4, INT64: 8, FLOAT: 4, DOUBLE: 8 };

export class FixedWidthValues {
  readonly length: number;
  readonly view: DataView;

  constructor(bytes: Buffer, length: number, width: number, view = createDataView(bytes)) {
    if (length * width > bytes.length) throw new UnexpectedEofError();
    this.length = length;
    this.view = view;
  }
}

class Int32Values extends FixedWidthValues {
  at(index: number): number {
    return this.view.getInt32(4 * index, true);
  }
}

class Int64Values extends FixedWidthValues {
  at(index: number): number | bigint {
    const low = this.view.getInt32(8 * index, true);
    const high = this.view.getInt32(8 * index + 4, true);
    if (high === low >> 31) return low;
    const value = high * 2 ** 32 + (low >>> 0);
    return Number.isSafeInteger(value) ? value : this.view.getBigInt64(8 * index, true);
  }
}

class FloatValues extends FixedWidthValues {
  at(index: number): number {
    return this.view.getFloat32(4 * index, true);
  }
}

class DoubleValues extends FixedWidthValues {
  at(index: number): number {
    return this.view.getFloat64(8 * index, true);
  }
}

/** The bytes must be followed by `PADDING_BYTES`. */
export class FixedLengthByteArrays extends FixedWidthValues {
  private readonly width: number;

  constructor(bytes: Buffer, length: number, width: number) {
    super(bytes, length, width, createPaddedView(bytes));
    this.width = width;
  }

  /** A copy, because the next page overwrites the buffer. */
  at(index: number): Uint8Array {
    const { view, width } = this;
    return new Uint8Array(view.buffer, view.byteOffset + width * index, width).slice();
  }
}

/** Returns undefined if the physical `type` is not numeric. */
export function viewPlainNumbers(type: string | undefined, bytes: Buffer, count: number): PhysicalValues | undefined {
  if (type === "INT32") return new Int32Values(bytes, count, 4);
  if (type === "INT64") return new Int64Values(bytes, count, 8);
  if (type === "FLOAT") return new FloatValues(bytes, count, 4);
  return type === "DOUBLE" ? new DoubleValues(bytes, count, 8) : undefined;
}

/** How the text is read: as `TextSlice`s, as strings in index order, or as strings in any order. */
export type TextAccess = "slices" | "sequential" | "random";

const LENGTH_BYTES = 4;

/** The entries of a larger dictionary recur too seldom for ids to save time. */
const MAX_IDENTIFIED_ENTRIES = 1024;
const MAX_DICTIONARY_ID = 2 ** 30;
let nextDictionaryId = NULL_DICTIONARY_ID + 1;

/**
 * Length-prefixed byte arrays, read as text. A value that is not valid UTF-8 is returned as a Buffer.
 * The bytes must be followed by `PADDING_BYTES`, and are modified.
 */
export class TextValues implements PhysicalValues {
  readonly length: number;
  /** `length` if all values are valid UTF-8, and otherwise 0. */
  readonly validLength: number;
  private firstId = NO_DICTIONARY_ID;
  private readonly source: ByteSource;
  /** The offset of each value's length prefix, then the end of the last value. */
  private readonly offsets: Int32Array;
  private readonly isAscii: boolean;
  private readonly slice: TextSlice | undefined;
  private readonly utf8Decoder: Utf8Decoder | undefined;

  constructor(bytes: Buffer, length: number, access: TextAccess) {
    if (length * LENGTH_BYTES > bytes.length) throw new UnexpectedEofError();
    this.length = length;
    this.source = new ByteSource(Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length + PADDING_BYTES));
    this.offsets = extractOffsets(this.source.view, length, bytes.length);
    const content = this.source.bytes.subarray(0, this.offsets[length]);
    this.isAscii = isAscii(content);
    this.validLength = this.isAscii || isUtf8(content) ? length : 0;
    this.utf8Decoder = access === "sequential" ? new Utf8Decoder() : undefined;
    if (access !== "slices") return;
    const controls = hasByteBelow(this.source.view, 0, content.length, CONTROL_BYTE_LIMITS) ? MAY_HAVE_CONTROLS : 0;
    this.slice = new TextSlice(this.source).moveTo(0, 0, controls | (this.isAscii ? 0 : NOT_ASCII));
  }

  /** For a dictionary: gives each of its slices a `dictionaryId`. */
  assignIds(): void {
    if (this.slice === undefined || this.length > MAX_IDENTIFIED_ENTRIES || nextDictionaryId > MAX_DICTIONARY_ID)
      return;
    this.firstId = nextDictionaryId;
    nextDictionaryId += this.length;
  }

  at(index: number): string | TextSlice | Buffer {
    if (this.slice !== undefined && this.validLength > 0) return this.getSlice(index);
    return this.decode(this.offsets[index]! + LENGTH_BYTES, this.offsets[index + 1]!);
  }

  /** Only with the access "slices", and for an `index` below `validLength`. */
  getSlice(index: number): TextSlice {
    const { offsets } = this;
    const slice = this.slice!;
    slice.start = offsets[index]! + LENGTH_BYTES;
    slice.end = offsets[index + 1]!;
    if (this.firstId !== NO_DICTIONARY_ID) slice.dictionaryId = this.firstId + index;
    return slice;
  }

  private decode(start: number, end: number): string | Buffer {
    const { source, utf8Decoder } = this;
    const isValid = this.validLength > 0;
    if (utf8Decoder && this.isAscii) return source.decodeAscii(start, end);
    if (utf8Decoder && isValid) return utf8Decoder.decodeRange(source, start, end, this.offsets[this.length]!);
    const isText = isValid || isUtf8(source.bytes.subarray(start, end));
    return isText ? source.decodeUtf8(start, end) : Buffer.from(source.bytes.subarray(start, end));
  }
}

/** Overwrites each length prefix with spaces, so that one ASCII or UTF-8 check of the page covers all its values. */
function extractOffsets(view: DataView, count: number, size: number): Int32Array {
  const offsets = new Int32Array(count + 1);
  for (let index = 1, offset = 0; index <= count; index++) {
    const length = view.getInt32(offset, true);
    view.setInt32(offset, broadcastByte(SPACE));
    if (length < 0 || length > size - offset - LENGTH_BYTES) throw new UnexpectedEofError();
    offsets[index] = offset += LENGTH_BYTES + length;
  }
  return offsets;
}
