// Adds JSON objects to column statistics from their bytes, so that each number is seen as it was written.
import { createJsonLineParser } from "../../formats/jsonl/reader.ts";
import {
  CLOSE_ARRAY,
  CLOSE_OBJECT,
  FALS,
  findSpecialByte,
  NULL,
  OPEN_ARRAY,
  OPEN_OBJECT,
  QUOTE,
  skipSpace,
  skipValue,
  TRUE,
} from "../../formats/jsonl/tokens.ts";
import { Cell } from "../../formats/table/cell.ts";
import { stringifyExactJson } from "../../types/exact-json.ts";
import { isPlainObject } from "../../types/type.ts";
import { COMMA } from "../../util/ascii.ts";
import { type ByteSource, compareBytes, createPaddedSource, type TextSlice } from "../../util/bytes.ts";
import { BadRecordError } from "../../util/errors.ts";
import { formatValue } from "../../util/formatting.ts";
import { MAX_STRUCT_DEPTH } from "../tables/schema-inference.ts";
import { ARRAY, BOOLEAN, type ColumnStatistics, NUMBER, OBJECT, OTHER, STRING } from "./column-statistics.ts";

const LARGE_INTEGER = /[:,[]\s*-?(?:9\d{15}|\d{17,})\s*[,\]}]/;

/** Objects usually repeat the order of their names, so each member predicts the next. A hit decodes no name. */
class Member {
  readonly statistics: ColumnStatistics;
  /** With its quotes. */
  readonly name: ByteSource;
  readonly nameLength: number;
  next: Member | undefined = undefined;
  /** The first member of its value if that is an object, or the items if it is an array. */
  firstChild: Member | undefined = undefined;
  /** The parent's `valueCount` at its last occurrence, which detects a name that an object repeats. */
  lastParentCount = 0;

  constructor(statistics: ColumnStatistics, name = "") {
    const bytes = Buffer.from(JSON.stringify(name));
    this.statistics = statistics;
    this.name = createPaddedSource(bytes);
    this.nameLength = bytes.length;
  }
}

export class JsonScanner {
  private readonly root: Member;
  private readonly members = new WeakMap<ColumnStatistics, Member>();
  private readonly parseLine = createJsonLineParser();
  private readonly rewrittenLine = new Cell();
  private readonly unescaped = new Cell();

  constructor(root: ColumnStatistics) {
    this.root = new Member(root);
  }

  /** Validates the line first, so that a bad record adds nothing. */
  addLine({ source, start, end }: TextSlice): void {
    const { view } = source;
    const valueEnd = view.getUint8(start) === OPEN_OBJECT ? skipValue(view, start) : -1;
    if (valueEnd >= 0 && skipSpace(view, valueEnd) === end) return void this.scanValue(this.root, source, start, 0);
    const value = this.parseLine(source as never, start, end);
    if (value !== undefined) this.addValue(value);
  }

  addValue(value: unknown): void {
    if (!isPlainObject(value)) throw new BadRecordError(`expected an object, found ${formatValue(value)}`);
    this.rewrittenLine.setText(`${stringifyExactJson(value)}\n`);
    this.scanValue(this.root, this.rewrittenLine.source, 0, 0);
  }

  // Each `scan…` method takes the offset of a valid value, and returns the offset after it.

  private scanValue(member: Member, source: ByteSource, start: number, depth: number): number {
    const { view } = source;
    const { statistics } = member;
    const word = view.getInt32(start, true);
    const first = word & 0xff;
    if (first === QUOTE) return this.scanString(statistics, source, start);
    if (word === NULL) return start + 4;
    if (first === OPEN_OBJECT || first === OPEN_ARRAY) {
      statistics.addKind(depth > MAX_STRUCT_DEPTH ? OTHER : first === OPEN_OBJECT ? OBJECT : ARRAY);
      if (statistics.kinds === OBJECT) return this.scanObject(member, source, start, depth + 1);
      if (statistics.kinds === ARRAY) return this.scanArray(member, source, start, depth + 1);
      return skipContainer(statistics, source, start);
    }
    const end = skipValue(view, start);
    statistics.addScalar(word === TRUE || word === FALS ? BOOLEAN : NUMBER, source, start, end);
    return end;
  }

  private scanString(statistics: ColumnStatistics, source: ByteSource, start: number): number {
    const { view } = source;
    const closing = findSpecialByte(view, start + 1);
    if (view.getUint8(closing) === QUOTE) {
      statistics.addScalar(STRING, source, start + 1, closing);
      return closing + 1;
    }
    const { unescaped } = this;
    const end = skipValue(view, start);
    const text: string = JSON.parse(source.decodeUtf8(start, end));
    unescaped.setText(text.toWellFormed());
    // UTF-8, and therefore `t.text`, has no lone surrogates.
    statistics.addScalar(text.isWellFormed() ? STRING : OTHER, unescaped.source, 0, unescaped.end);
    return end;
  }

  private scanObject(parent: Member, source: ByteSource, start: number, depth: number): number {
    const { view } = source;
    const parentCount = parent.statistics.valueCount;
    let previous: Member | undefined;
    let offset = skipSpace(view, start + 1);
    while (view.getUint8(offset) !== CLOSE_OBJECT) {
      let member = previous === undefined ? parent.firstChild : previous.next;
      if (member !== undefined && hasName(member, source, offset)) offset += member.nameLength;
      else {
        const nameEnd = skipValue(view, offset);
        member = this.findMember(parent, JSON.parse(source.decodeUtf8(offset, nameEnd)));
        if (member === undefined) return skipContainer(parent.statistics, source, start);
        if (previous === undefined) parent.firstChild = member;
        else previous.next = member;
        offset = nameEnd;
      }
      offset = skipSpace(view, skipSpace(view, offset) + 1);
      if (member.lastParentCount === parentCount) member.statistics.isRepeated = true;
      member.lastParentCount = parentCount;
      offset = skipSpace(view, this.scanValue(member, source, offset, depth));
      if (view.getUint8(offset) === COMMA) offset = skipSpace(view, offset + 1);
      previous = member;
    }
    return offset + 1;
  }

  private scanArray(parent: Member, source: ByteSource, start: number, depth: number): number {
    const { view } = source;
    const { statistics } = parent;
    parent.firstChild ??= new Member(statistics.getItem()!);
    let offset = skipSpace(view, start + 1);
    for (; view.getUint8(offset) !== CLOSE_ARRAY; statistics.itemCount++) {
      offset = skipSpace(view, this.scanValue(parent.firstChild, source, offset, depth));
      if (view.getUint8(offset) === COMMA) offset = skipSpace(view, offset + 1);
    }
    return offset + 1;
  }

  private findMember(parent: Member, name: string): Member | undefined {
    const field = parent.statistics.getField(name);
    return field && this.members.getOrInsertComputed(field, () => new Member(field, name));
  }
}

function hasName({ name, nameLength }: Member, { view }: ByteSource, start: number): boolean {
  return compareBytes(view, start, nameLength, name.view, 0, nameLength) === 0;
}

/** Skips an object or an array of a column that has become `t.json`. */
function skipContainer(statistics: ColumnStatistics, source: ByteSource, start: number): number {
  const end = skipValue(source.view, start, Infinity);
  statistics.hasNestedLargeInteger ||= LARGE_INTEGER.test(source.decodeUtf8(start, end));
  return end;
}
