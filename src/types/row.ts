// t.row: a CSV row that passes through a job as its original bytes.
import { inspect } from "node:util";
import { ByteSink, type ByteSource, createPaddedSource, PADDING_BYTES } from "../util/bytes.ts";
import { createUsageError } from "../util/errors.ts";
import { KB } from "../util/numbers.ts";
import { type Codec, TypeMismatchError } from "./codec.ts";
import { InternedHeader } from "./header.ts";
import { readOrderedInt, writeOrderedInt } from "./integers.ts";
import { textCodec } from "./strings.ts";

/** A row of `csv(t.row)`. It keeps its original text, and parses a cell only on request. */
export interface Row {
  /** The column names in the header. */
  readonly columns: readonly string[];
  /** The unquoted text of one cell. `column` is matched exactly or else ignoring case, spaces, `_` and `-`. */
  get(column: string): string;
  /** The unquoted text of every cell, in column order. */
  cells(): string[];
  /** The row's original text, without its line terminator. */
  toString(): string;
}

/** An immutable byte range that a reader has validated as one well-formed row. */
export class RawRow implements Row {
  readonly internedHeader: InternedHeader;
  readonly source: ByteSource;
  readonly start: number;
  readonly end: number;

  constructor(internedHeader: InternedHeader, source: ByteSource, start: number, end: number) {
    this.internedHeader = internedHeader;
    this.source = source;
    this.start = start;
    this.end = end;
  }

  get columns(): readonly string[] {
    return this.internedHeader.header.columns;
  }

  get(column: string): string {
    let { start } = this;
    for (let remainingColumns = this.internedHeader.indexOf(column); remainingColumns > 0; remainingColumns--)
      start = this.findCellEnd(start) + 1;
    return this.decodeCell(start, this.findCellEnd(start));
  }

  cells(): string[] {
    let end = this.start - 1;
    return this.columns.map(() => {
      const start = end + 1;
      end = this.findCellEnd(start);
      return this.decodeCell(start, end);
    });
  }

  toString(): string {
    return this.source.decodeUtf8(this.start, this.end);
  }

  toJSON(): Record<string, string> {
    return Object.fromEntries(this.cells().map((decodeCell, index) => [this.columns[index]!, decodeCell]));
  }

  [inspect.custom](): object {
    return this.toJSON();
  }

  private findCellEnd(start: number): number {
    const { delimiter, quote } = this.internedHeader.header;
    const { end } = this;
    const { view } = this.source;
    let offset = start;
    // An escaped (doubled) quote is scanned as two adjacent quoted sections.
    while (offset < end && view.getUint8(offset) === quote) {
      do offset++;
      while (view.getUint8(offset) !== quote);
      offset++;
    }
    while (offset < end && view.getUint8(offset) !== delimiter) offset++;
    return offset;
  }

  private decodeCell(start: number, end: number): string {
    const text = this.source.decodeUtf8(start, end);
    if (start === end || this.source.view.getUint8(start) !== this.internedHeader.header.quote) return text;
    const quote = text[0]!;
    return text.slice(1, text.lastIndexOf(quote)).replaceAll(quote + quote, () => quote);
  }
}

const SLAB_BYTES = 16 * KB;
let slab = new ByteSink();

/** Copies a row out of a buffer that will be reused. Copies share a slab, which is collected with the last of them. */
export function copyRow(internedHeader: InternedHeader, source: ByteSource, start: number, end: number): RawRow {
  const size = end - start;
  if (slab.length + size + PADDING_BYTES > slab.bytes.length)
    slab = new ByteSink(Buffer.allocUnsafeSlow(Math.max(size, SLAB_BYTES) + PADDING_BYTES));
  slab.writeRange(source, start, end);
  return new RawRow(internedHeader, slab, slab.length - size, slab.length);
}

export function checkRow(value: unknown): RawRow {
  if (value instanceof RawRow) return value;
  throw new TypeMismatchError("a row from csv(t.row)", value);
}

/** Advances past an encoded value's header id and length, and returns the end offset of its bytes. */
function readRowPrefix(source: ByteSource): number {
  source.readOffset += 8;
  return source.readOffset + source.view.getInt32(source.readOffset - 4, true);
}

function createRow(internedHeader: InternedHeader, bytes: Uint8Array): RawRow {
  return new RawRow(internedHeader, createPaddedSource(bytes), 0, bytes.length);
}

/** A key orders and hashes as the Hadoop `Text` of the row's line. */
export const rowCodec: Codec<Row> = {
  copy(value) {
    const { internedHeader, source, start, end } = checkRow(value);
    return createRow(internedHeader, source.bytes.subarray(start, end));
  },
  writeKey(sink, value) {
    textCodec.writeKey(sink, checkRow(value).toString());
    writeOrderedInt(sink, checkRow(value).internedHeader.id);
  },
  readKey(source) {
    const line = Buffer.from(textCodec.readKey(source));
    return createRow(InternedHeader.getById(readOrderedInt(source)), line);
  },
  hashKey(source) {
    const hash = textCodec.hashKey(source);
    readOrderedInt(source);
    return hash;
  },
  writeValue(sink, value) {
    const { internedHeader, source, start, end } = checkRow(value);
    sink.reserve(8);
    sink.view.setInt32(sink.length, internedHeader.id, true);
    sink.view.setInt32(sink.length + 4, end - start, true);
    sink.length += 8;
    sink.writeRange(source, start, end);
  },
  readValue(source) {
    const internedHeader = InternedHeader.getById(source.view.getInt32(source.readOffset, true));
    const end = readRowPrefix(source);
    const value = copyRow(internedHeader, source, source.readOffset, end);
    source.readOffset = end;
    return value;
  },
  parse() {
    throw createUsageError("t.row cannot be parsed from a single field. Read it with csv(t.row).");
  },
  writeText(sink, value) {
    const { source, start, end } = checkRow(value);
    sink.writeRange(source, start, end);
  },
};
