// The field scanner: the slow path of a generated row parser, and the only path for untyped rows.
import { CONTROL_BYTE_LIMITS, CR, LF, SPACE, TAB } from "../../util/ascii.ts";
import { ByteSink, type ByteSource } from "../../util/bytes.ts";
import { broadcastByte, findFirstMatch, matchBytesBelow, matchBytesEqual } from "../../util/swar.ts";
import type { TextChunk } from "../text-chunk.ts";
import { APOSTROPHE, looksLikeFormula } from "./formula-guard.ts";
import { type Dialect, isRfc4180 } from "./options.ts";
import { createQuoteError, createStrayQuoteError, isStrayQuote } from "./quotes.ts";

/** Thrown if a quoted field continues past the end of the chunk. The row is rescanned after the next `fill`. */
export const TRUNCATED_FIELD = Symbol("truncated field");
/** Thrown if a row has more or fewer fields than expected. */
export const FIELD_COUNT_MISMATCH = Symbol("field count mismatch");

/** For `readField`: accepts both the delimiter and a line end. */
const ANY_TERMINATOR = -1;
/**
 * A row of several lines is malformed once it has this many surplus fields. Otherwise each line of `a","b` would be
 * scanned to the end of the file.
 */
const MAX_SURPLUS_FIELDS = 64;

export function createScanner(chunk: TextChunk, dialect: Dialect, columnCount?: number): CsvScanner {
  return new (isRfc4180(dialect) ? CsvScanner : NonRfcScanner)(chunk, dialect, columnCount);
}

/** Scans RFC 4180 fields at `chunk.readOffset`. */
export class CsvScanner {
  /** The current field is `start` to `end` of `source`: the chunk, or a copy if the field had to be unescaped. */
  source: ByteSource;
  start = 0;
  end = 0;
  isQuoted = false;
  private isAtRowEnd = false;
  protected readonly chunk: TextChunk;
  protected readonly dialect: Dialect;
  private readonly delimiter: number;
  private readonly delimiterWord: number;
  private readonly quote: number;
  private readonly quoteWord: number;
  private readonly columnCount: number;
  /** Whether the current field is quoted and spans lines. */
  protected isMultiline = false;
  private unescaped: ByteSink | undefined;

  constructor(chunk: TextChunk, dialect: Dialect, columnCount = Infinity) {
    const { delimiter, quote } = dialect;
    this.columnCount = columnCount;
    this.dialect = dialect;
    this.chunk = chunk;
    this.source = chunk;
    this.delimiter = delimiter;
    this.delimiterWord = broadcastByte(delimiter);
    this.quote = quote;
    this.quoteWord = broadcastByte(quote);
  }

  /** Scans one row, with any number of fields, and calls `visit` after each field. */
  forEachField(visit: () => void): void {
    let fieldCount = 0;
    do {
      this.isMultiline = false;
      this.readField(ANY_TERMINATOR);
      if (++fieldCount > this.columnCount + MAX_SURPLUS_FIELDS && this.isMultiline) throw createQuoteError("unclosed");
      visit();
    } while (!this.isAtRowEnd);
  }

  readCells(): string[] {
    const cells: string[] = [];
    this.forEachField(() => cells.push(this.getText()));
    return cells;
  }

  /** The content of the current field. */
  getText(): string {
    return this.source.bytes.toString("utf8", this.start, this.end);
  }

  /** Skips the row and returns true if it has only delimiters, spaces and `""`, like a spreadsheet's empty row. */
  skipBlankRow(): boolean {
    const { chunk, delimiter, quote } = this;
    const { view } = chunk;
    for (let offset = chunk.readOffset; ; offset++) {
      const byte = view.getUint8(offset);
      if (byte === LF || byte === CR) {
        chunk.skipTerminator(offset);
        return true;
      }
      if (byte === quote && view.getUint8(offset + 1) === quote && view.getUint8(offset + 2) !== quote) offset++;
      else if (byte !== delimiter && byte !== SPACE && byte !== TAB) return false;
    }
  }

  /** Returns the offset of the next delimiter or control character. */
  private findDelimiterOrControl(view: DataView, start: number): number {
    for (let offset = start; ; offset += 4) {
      const word = view.getInt32(offset, true);
      const flags = matchBytesEqual(word, this.delimiterWord) | matchBytesBelow(word, CONTROL_BYTE_LIMITS);
      if (flags !== 0) return offset + findFirstMatch(flags);
    }
  }

  /** Scans a field and its terminator, which must be `terminator`: the delimiter, or LF or CR for any line end. */
  readField(terminator: number): void {
    const { chunk } = this;
    const terminatorOffset = this.scanField();
    const byte = chunk.view.getUint8(terminatorOffset);
    this.isAtRowEnd = byte === LF || byte === CR;
    chunk.skipTerminator(terminatorOffset);
    if (terminator !== ANY_TERMINATOR && this.isAtRowEnd === (terminator === this.delimiter))
      throw FIELD_COUNT_MISMATCH;
    if (this.isQuoted && this.source.view.getUint8(this.start) === APOSTROPHE) this.removeFormulaGuard();
  }

  /** Sets `source`, `start` and `end`. Returns the offset of the delimiter or line end after the field. */
  protected scanField(): number {
    const { chunk } = this;
    this.source = chunk;
    this.start = chunk.readOffset;
    this.isQuoted = chunk.view.getUint8(chunk.readOffset) === this.quote;
    return this.isQuoted ? this.scanQuoted() : this.scanUnquoted();
  }

  protected endsField(byte: number): boolean {
    return byte === this.delimiter || byte === LF || byte === CR;
  }

  /** A quote that does not open the field is a literal character, as in `5" disk`. */
  private scanUnquoted(): number {
    const { view } = this.chunk;
    let end = this.findDelimiterOrControl(view, this.start);
    while (!this.endsField(view.getUint8(end))) end = this.findDelimiterOrControl(view, end + 1);
    this.end = end;
    return end;
  }

  private scanQuoted(): number {
    const { view } = this.chunk;
    const quoteIndex = this.start++;
    // Until the first line end, also stop at control characters, to detect a multiline field.
    let controls = CONTROL_BYTE_LIMITS;
    for (let end = this.findQuote(this.start, controls); ; end = this.findQuote(end + 1, controls)) {
      const byte = view.getUint8(end);
      if (byte === this.quote) {
        if (view.getUint8(end + 1) !== byte) {
          this.finishField(end);
          return this.skipAfterQuote(end + 1);
        }
        this.dropByte(end++);
      } else if (byte === LF || byte === CR) {
        controls = 0;
        this.checkMultilineField(quoteIndex);
      }
    }
  }

  protected checkMultilineField(quoteIndex: number): void {
    const { chunk, dialect, columnCount } = this;
    this.isMultiline = true;
    if (!dialect.detectsStrayQuotes || columnCount < 2 || columnCount === Infinity) return;
    if (isStrayQuote(chunk, quoteIndex, dialect, columnCount)) throw createStrayQuoteError(dialect);
  }

  /** Returns the offset of the terminator after a closing quote. Only spaces may precede it. */
  protected skipAfterQuote(start: number): number {
    const { view } = this.chunk;
    let offset = start;
    while (view.getUint8(offset) === SPACE && this.delimiter !== SPACE) offset++;
    if (this.endsField(view.getUint8(offset))) return offset;
    throw createQuoteError("malformed");
  }

  /** Returns the offset of the next quote, or byte below `limits`. */
  private findQuote(start: number, limits: number): number {
    const { view, end } = this.chunk;
    let offset = start;
    let flags = 0;
    for (; offset < end && flags === 0; offset += 4) {
      const word = view.getInt32(offset, true);
      flags = matchBytesEqual(word, this.quoteWord) | matchBytesBelow(word, limits);
    }
    offset += findFirstMatch(flags) - 4;
    if (flags === 0 || offset >= end) throw TRUNCATED_FIELD;
    return offset;
  }

  /** Omits the byte at `offset` from the field, by copying the content before it to `unescaped`. */
  protected dropByte(offset: number): void {
    this.unescaped ??= new ByteSink();
    if (this.source === this.chunk) this.unescaped.length = 0;
    this.source = this.unescaped;
    this.unescaped.writeRange(this.chunk, this.start, offset);
    this.start = offset + 1;
  }

  protected finishField(end: number): void {
    this.end = end;
    if (this.source === this.chunk) return;
    this.dropByte(end);
    this.start = 0;
    this.end = this.unescaped!.length;
  }

  private removeFormulaGuard(): void {
    if (this.dialect.guardFormulas && looksLikeFormula(this.source, this.start, this.end)) this.start++;
  }
}

/** Scans a byte at a time, for dialects with an escape character, initial spaces or white space as the delimiter. */
class NonRfcScanner extends CsvScanner {
  protected override scanField(): number {
    const { chunk, dialect } = this;
    const { view } = chunk;
    let offset = this.skipSpace(chunk.readOffset);
    while (dialect.skipsInitialSpace && view.getUint8(offset) === SPACE) offset++;
    this.isQuoted = view.getUint8(offset) === dialect.quote;
    const quoteIndex = offset;
    this.isMultiline = false;
    if (this.isQuoted) offset++;
    this.source = chunk;
    this.start = offset;
    for (; ; offset++) {
      if (offset >= chunk.end) throw TRUNCATED_FIELD;
      const byte = view.getUint8(offset);
      if (this.isEscapeSequence(byte, view.getUint8(offset + 1))) this.dropByte(offset++);
      else if (this.isQuoted ? byte === dialect.quote : this.endsField(byte)) break;
      else if ((byte === LF || byte === CR) && !this.isMultiline) this.checkMultilineField(quoteIndex);
    }
    this.finishField(offset);
    if (this.isQuoted) offset = this.skipAfterQuote(offset + 1);
    // Return the last byte of a run of white space, or the line end that follows it.
    const next = this.skipSpace(offset);
    return next === offset || view.getUint8(next) === LF || view.getUint8(next) === CR ? next : next - 1;
  }

  protected override endsField(byte: number): boolean {
    return super.endsField(byte) || (this.dialect.isWhitespaceDelimited && byte === TAB);
  }

  /** An escape character before any other character is literal, as in `C:\temp`. */
  private isEscapeSequence(byte: number, next: number): boolean {
    const { quote, escape: escapeByte } = this.dialect;
    if (byte === quote) return this.isQuoted && next === quote;
    return byte === escapeByte && (next === quote || next === escapeByte || this.endsField(next));
  }

  private skipSpace(start: number): number {
    const { view } = this.chunk;
    let offset = start;
    while (this.dialect.isWhitespaceDelimited && (view.getUint8(offset) === SPACE || view.getUint8(offset) === TAB))
      offset++;
    return offset;
  }
}
