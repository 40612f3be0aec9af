// The `-k` options of KeyFieldBasedComparator and KeyFieldBasedPartitioner: parsing, field selection and sort keys.

import { invertBytesFrom } from "../../types/modifiers.ts";
import { DOT, MINUS, ZERO } from "../../util/ascii.ts";
import { type ByteSink, type ByteSource, findSeparator } from "../../util/bytes.ts";
import { createUsageError } from "../../util/errors.ts";
import { formatValue } from "../../util/formatting.ts";
import type { Pair } from "./pair.ts";
import type { KeyFieldRange, KeyFieldsSpec } from "./spec.ts";

const KEY_FIELD_PATTERN = /^(\d+)(?:\.(0*[1-9]\d*))?[nr]*(?:,(\d+)(?:\.(\d+))?[nr]*)?$/;

/** Parses `options` such as `-k1,1 -k2,2nr`. Like Hadoop, it ignores unknown options, including `-rn`. */
export function parseKeyFieldOptions(options: string, property: string): KeyFieldRange[] {
  if (options === "") return [];
  const words = options.replace(/(?<=^|\s)-k\s+/g, "-k").split(/\s+/);
  const globalFlags = words.filter((word) => /^-(n|r|nr)$/.test(word)).join("");
  const positions = words.filter((word) => /^-k./.test(word)).map((word) => word.slice(2));
  return (positions.length > 0 ? positions : ["1"]).map((position) => {
    const [, startField, startCharacter = 1, endField = 0, endCharacter = 0] = KEY_FIELD_PATTERN.exec(position) ?? [];
    if (startField === undefined) {
      const remedy = "Use -kFIELD[.CHARACTER][,FIELD[.CHARACTER]], numbered from 1, with optional n and r suffixes.";
      throw createUsageError(`Invalid key range ${formatValue(`-k${position}`)} in ${property}.`, remedy);
    }
    const flags = /[nr]/.test(position) ? position : globalFlags;
    return {
      startField: Number(startField),
      startCharacter: Number(startCharacter),
      endField: Number(endField),
      endCharacter: Number(endCharacter),
      isNumeric: flags.includes("n"),
      isReversed: flags.includes("r"),
    };
  });
}

/** Finds the byte range that each `-k` option selects in a key. */
export class KeyFieldSelector {
  readonly ranges: readonly KeyFieldRange[];
  private readonly separator: Buffer;
  private readonly maxFieldNumber: number;
  /** Start offset of each field, indexed by field number, followed by the offset of a hypothetical next field. */
  private readonly fieldOffsets: number[] = [0, 0];
  private fieldCount = 0;
  private keyEnd = 0;

  constructor({ separator, ranges }: KeyFieldsSpec) {
    this.ranges = ranges;
    this.separator = Buffer.from(separator);
    this.maxFieldNumber = Math.max(1, ...ranges.flatMap((range) => [range.startField, range.endField]));
  }

  /**
   * Hadoop resumes its search one byte after the start of a separator, but adds `separator.length` to its offsets.
   * A multi-byte separator therefore shifts later fields. This is reproduced so that keys get Hadoop's partitions.
   */
  splitKey(source: ByteSource, start: number, end: number): void {
    const { fieldOffsets, separator } = this;
    fieldOffsets[0] = fieldOffsets[1] = start;
    let fieldCount = 0;
    for (let from = start; from <= end && fieldCount < this.maxFieldNumber;) {
      const fieldEnd = findSeparator(source, from, end, separator);
      fieldCount++;
      fieldOffsets[fieldCount + 1] = fieldOffsets[fieldCount]! + (fieldEnd - from) + separator.length;
      from = fieldEnd + 1;
    }
    this.fieldCount = fieldCount;
    this.keyEnd = end;
  }

  /** Returns -1 if the range starts after the end of the key. */
  getStartOffset({ startField, startCharacter }: KeyFieldRange): number {
    if (startField > this.fieldCount) return -1;
    const start = this.fieldOffsets[startField]! + startCharacter - 1;
    return start < this.keyEnd ? start : -1;
  }

  /** The result can be less than `getStartOffset`. */
  getEndOffset({ endField, endCharacter }: KeyFieldRange): number {
    const { fieldOffsets, keyEnd } = this;
    if (endField === 0 || endField > this.fieldCount) return keyEnd;
    return Math.min(
      keyEnd,
      endCharacter > 0 ? fieldOffsets[endField]! + endCharacter : fieldOffsets[endField + 1]! - this.separator.length,
    );
  }
}

// A range is encoded as a type tag, its content and END, and inverted if `isReversed`. The encoding avoids the bytes 0
// and 1, which shuffle keys escape.
const END = 2;
const ESCAPE = 3;
const SHIFT = 4;
const MISSING = 2;
const NEGATIVE = 3;
const TEXT = 4;
const NOT_NEGATIVE = 5;
/** Java's bytes are signed. */
const SIGN = 0x80;
/** A digit count is written as floor(count / COUNT_STEP) bytes of this value, and then the remainder. */
const COUNT_STEP = 240;

/** Encodes sort keys whose byte order is the order of KeyFieldBasedComparator. */
export class KeyFieldEncoder {
  private readonly fields: KeyFieldSelector;

  constructor(spec: KeyFieldsSpec) {
    this.fields = new KeyFieldSelector(spec);
  }

  encode(sink: ByteSink, { source, start: keyStart, keyEnd }: Pair): void {
    const { fields } = this;
    fields.splitKey(source, keyStart, keyEnd);
    for (const range of fields.ranges) {
      const from = sink.length;
      const start = fields.getStartOffset(range);
      if (start < 0) sink.writeByte(MISSING);
      else if (range.isNumeric) writeNumber(sink, source.bytes, start, fields.getEndOffset(range));
      else writeText(sink, source.bytes, start, fields.getEndOffset(range));
      if (range.isReversed) invertBytesFrom(sink, from);
    }
  }
}

function writeText(sink: ByteSink, bytes: Buffer, start: number, end: number): void {
  sink.writeByte(TEXT);
  for (let offset = start; offset < end; offset++) {
    const byte = bytes[offset]!;
    if (byte <= ESCAPE) sink.writeByte(ESCAPE);
    sink.writeByte(byte <= ESCAPE ? byte + SHIFT : byte);
  }
  sink.writeByte(END);
}

/** Encodes a decimal of any length as its number of integer digits, then its digits. Parsing stops at any other byte. */
function writeNumber(sink: ByteSink, bytes: Buffer, start: number, end: number): void {
  const hasMinus = bytes[start] === MINUS;
  let first = hasMinus ? start + 1 : start;
  while (first < end && bytes[first] === ZERO) first++;
  const point = skipDigits(bytes, first, end);
  let last = point < end && bytes[point] === DOT ? skipDigits(bytes, point + 1, end) : point;
  while (last > point && bytes[last - 1]! <= ZERO) last--;

  const isNegative = hasMinus && last > first;
  sink.writeByte(isNegative ? NEGATIVE : NOT_NEGATIVE);
  const from = sink.length;
  for (let count = point - first; count >= 0; count -= COUNT_STEP) sink.writeByte(Math.min(count, COUNT_STEP) + SHIFT);
  for (let offset = first; offset < last; offset++) if (offset !== point) sink.writeByte(bytes[offset]!);
  sink.writeByte(END);
  // Hadoop orders equal integers by the byte after them or, if there is none, by their first byte: 007 is less than 7.
  const endsAtDelimiter = point === end || bytes[point] === DOT;
  const leading = isNegative ? MINUS : point > first && (point < end || first === start) ? bytes[first]! : ZERO;
  sink.writeByte((endsAtDelimiter ? leading : bytes[point]!) ^ SIGN);
  if (isNegative) invertBytesFrom(sink, from);
}

function skipDigits(bytes: Buffer, start: number, end: number): number {
  let offset = start;
  while (offset < end && (bytes[offset]! - ZERO) >>> 0 < 10) offset++;
  return offset;
}
