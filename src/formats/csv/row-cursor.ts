import { BYTE_ORDER_MARK } from "../../util/ascii.ts";
import { BadRecordError } from "../../util/errors.ts";
import { MB } from "../../util/numbers.ts";
import { findLineEnd, MAX_RECORD_BYTES, type TextChunk } from "../text-chunk.ts";
import type { Dialect } from "./options.ts";
import { createQuoteError, probeQuotedField, QuoteError } from "./quotes.ts";
import { type CsvScanner, createScanner, TRUNCATED_FIELD } from "./scanner.ts";

/** For a quoted field longer than this, the chunk grows only after `probeQuotedField` has found the closing quote. */
const MAX_UNCONFIRMED_BYTES = MB / 2;

/**
 * Iterates over a chunk's rows as untyped cells. It alone defines where a malformed row ends, so the reader, the search
 * for a split boundary and the search for totals all agree on row boundaries.
 */
export class RowCursor {
  readonly scanner: CsvScanner;
  /** True if the current row continues past the chunk, so that `fill` must be called before it is rescanned. */
  isTruncated = false;
  private readonly chunk: TextChunk;
  private readonly dialect: Dialect;
  /** The error that `fill` found in the current row, for `scanRow` to throw. */
  private pendingError: QuoteError | undefined = undefined;
  private maxUnconfirmedBytes = MAX_UNCONFIRMED_BYTES;

  /** Without `columnCount`, stray quotes are not detected. */
  constructor(chunk: TextChunk, dialect: Dialect, columnCount?: number) {
    this.chunk = chunk;
    this.dialect = dialect;
    this.scanner = createScanner(chunk, dialect, columnCount);
  }

  /** The file offset of the next row. */
  get offset(): number {
    return this.chunk.position + this.chunk.readOffset;
  }

  /** Loads the next row, or more of a truncated one. Returns false at the end of the chunk's range. */
  async fill(): Promise<boolean> {
    const { chunk, isTruncated, offset } = this;
    this.isTruncated = false;
    if (isTruncated && this.scanner.isQuoted && chunk.end - chunk.readOffset > this.maxUnconfirmedBytes) {
      const { file } = chunk.request;
      const end = await probeQuotedField(file, chunk.position + chunk.end, offset + MAX_RECORD_BYTES, this.dialect);
      // A stream may have to be decoded from its start after each probe, so the threshold grows geometrically.
      if (file.size === Infinity)
        this.maxUnconfirmedBytes = Math.min(this.maxUnconfirmedBytes * 4, MAX_RECORD_BYTES / 4);
      if (end !== "closed") this.pendingError = createQuoteError(end);
      if (this.pendingError) return true;
    }
    return (await chunk.fill(isTruncated)) || isTruncated;
  }

  /**
   * Scans the next row, calling `visitField` after each field. Returns false if it is truncated. For malformed quotes,
   * skips the row's first line and throws a `QuoteError`.
   */
  scanRow(visitField: () => void): boolean {
    const { chunk, pendingError } = this;
    const rowStart = chunk.readOffset;
    this.pendingError = undefined;
    try {
      if ((chunk.view.getInt32(rowStart, true) & 0xffffff) === BYTE_ORDER_MARK) chunk.readOffset += 3;
      this.scanner.forEachField(visitField);
      return true;
    } catch (error) {
      chunk.readOffset = rowStart;
      if (error !== TRUNCATED_FIELD && !(error instanceof BadRecordError)) throw error;
      this.isTruncated = error === TRUNCATED_FIELD && !chunk.isAtEof && pendingError === undefined;
      if (this.isTruncated) return false;
      this.skipLine();
      throw error === TRUNCATED_FIELD ? (pendingError ?? createQuoteError("unclosed")) : error;
    }
  }

  /** `scanRow`, returning the cells, or undefined if the row is truncated. */
  readCells(): string[] | undefined {
    const cells: string[] = [];
    return this.scanRow(() => cells.push(this.scanner.getText())) ? cells : undefined;
  }

  /** Like `readCells`, but a line with malformed quotes is one cell, and a comment has none. */
  readCellsLeniently(): string[] | undefined {
    const { chunk } = this;
    const { readOffset } = chunk;
    if (this.isAtComment()) {
      this.skipLine();
      return [];
    }
    try {
      return this.readCells();
    } catch (error) {
      if (!(error instanceof QuoteError)) throw error;
      return [chunk.bytes.toString("utf8", readOffset, chunk.readOffset).trimEnd()];
    }
  }

  isAtComment(): boolean {
    return this.chunk.bytes[this.chunk.readOffset] === this.dialect.comment;
  }

  skipLine(): void {
    this.chunk.skipTerminator(findLineEnd(this.chunk.view, this.chunk.readOffset));
  }

  /** Visits the rows that start from `start` to `end`, inclusive, until `visit` returns false. */
  async forEachRow(start: number, end: number, visit: (cells: string[], offset: number) => unknown): Promise<void> {
    const { chunk } = this;
    for (chunk.seek(start, end); await this.fill();) {
      while (chunk.readOffset < chunk.limit) {
        const { offset } = this;
        const cells = this.readCellsLeniently();
        if (cells === undefined) break;
        if (visit(cells, offset) === false) return;
      }
    }
  }
}
