// Decodes a page's values. Other encodings are first converted to PLAIN, from which numbers and text are read lazily.

import { isUtf8 } from "node:buffer";
import type { SchemaElement } from "hyparquet";
import { alpDecode } from "hyparquet/src/alp.js";
import { readPlain } from "hyparquet/src/plain.js";
import { UnexpectedEofError } from "../../../io/buffered-reader.ts";
import { PADDING_BYTES } from "../../../util/bytes.ts";
import { createJobError } from "../../../util/errors.ts";
import {
  FixedLengthByteArrays,
  NUMBER_BYTES,
  type PhysicalValues,
  type TextAccess,
  TextValues,
  viewPlainNumbers,
} from "../plain-values.ts";
import { decodeDeltaByteArrays, decodeDeltaIntegers } from "./delta-encodings.ts";

/** Converts `value` to a number if it is a safe integer. */
export function narrowInteger(value: bigint): number | bigint {
  return Number.isSafeInteger(Number(value)) ? Number(value) : value;
}

/**
 * Returns `count` physical values. With `textAccess`, byte arrays that are valid UTF-8 become text. `bytes` must be
 * followed by `PADDING_BYTES`.
 */
export function readValues(
  bytes: Buffer,
  encoding: string,
  count: number,
  element: SchemaElement,
  textAccess: TextAccess | undefined,
): PhysicalValues {
  const { type, type_length: width } = element;
  const plain = encoding === "PLAIN" || count === 0 ? bytes : convertToPlain(bytes, encoding, count, element);
  if (count > plain.length * 8) throw new UnexpectedEofError();
  if (type === "BYTE_ARRAY" && textAccess) return new TextValues(plain, count, textAccess);
  if (type === "FIXED_LEN_BYTE_ARRAY" && !textAccess) return new FixedLengthByteArrays(plain, count, width!);
  return (
    viewPlainNumbers(type, plain, count) ??
    Array.from(readPlain(createLibraryReader(plain), type!, count, width) as ArrayLike<unknown>, (value) => {
      if (typeof value === "bigint") return narrowInteger(value);
      return textAccess && value instanceof Uint8Array && isUtf8(value) ? Buffer.from(value).toString() : value;
    })
  );
}

/** A result that has byte arrays is followed by `PADDING_BYTES`. */
function convertToPlain(bytes: Buffer, encoding: string, count: number, { type, type_length }: SchemaElement): Buffer {
  const isFixedLength = type === "FIXED_LEN_BYTE_ARRAY";
  const width = isFixedLength ? type_length : NUMBER_BYTES[type!];
  if (encoding === "DELTA_BINARY_PACKED" && (type === "INT32" || type === "INT64"))
    return decodeDeltaIntegers(bytes, count, type === "INT32" ? 1 : 2);
  if (["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"].includes(encoding) && (isFixedLength || type === "BYTE_ARRAY"))
    return decodeDeltaByteArrays(bytes, count, encoding === "DELTA_BYTE_ARRAY", isFixedLength);
  if (encoding === "BYTE_STREAM_SPLIT" && width !== undefined) return interleaveStreams(bytes, count, width);
  if (encoding === "ALP") {
    const { buffer, byteOffset, byteLength } = alpDecode(createLibraryReader(bytes), count, type!) as Float64Array;
    return Buffer.from(buffer, byteOffset, byteLength);
  }
  throw createJobError(`Parquet's ${encoding} encoding is not supported`, "Write the file with another encoding.");
}

/** Each of `width` streams has one byte of every value. */
function interleaveStreams(bytes: Buffer, count: number, width: number): Buffer {
  if (count * width > bytes.length) throw new UnexpectedEofError();
  const plain = Buffer.allocUnsafeSlow(count * width + PADDING_BYTES).subarray(0, count * width);
  for (let stream = 0; stream < width; stream++)
    for (let index = 0; index < count; index++) plain[index * width + stream] = bytes[stream * count + index]!;
  return plain;
}

/** A copy, because only the end of the ArrayBuffer bounds hyparquet's reads, and its results are views. */
function createLibraryReader(bytes: Buffer) {
  return { view: new DataView(new Uint8Array(bytes).buffer), offset: 0 };
}
