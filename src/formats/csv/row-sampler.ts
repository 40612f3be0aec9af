import { type BadRecordError, createJobError, type Failure } from "../../util/errors.ts";
import { formatCount, formatExcerpt } from "../../util/formatting.ts";
import { KB } from "../../util/numbers.ts";
import { findLineEnd, type TextChunk } from "../text-chunk.ts";
import { type CsvOptions, createDialect, type Dialect } from "./options.ts";
import { addDialectHint, QuoteError } from "./quotes.ts";
import { RowCursor } from "./row-cursor.ts";

const DELIMITERS = [",", ";", "\t", "|"];
const MAX_COLUMN_COUNT = 100_000;
const INITIAL_SPACE_SAMPLE_ROWS = 100;
const MIN_SAMPLE_ROWS = 3;
const MAX_SAMPLE_BYTES = 64 * KB;
/** Excel's way of naming the delimiter, on a line of its own. */
const SEP_LINE = /^"?sep=([^\w"\x80-\uffff])"?\1*$/i;

/** The directive that names the columns of a W3C extended log (IIS, CloudFront) or a Zeek log. */
const FIELDS_DIRECTIVE = /^#(?:Fields:[ \t]*|fields\t)(?=\S)/;
const MAX_DIRECTIVES = 100;

/** A row as parsed with one candidate dialect. */
export interface CandidateRow {
  readonly dialect: Dialect;
  /** Empty if `error` is set. */
  readonly cells: string[];
  /** For each cell, whether it is quoted. */
  readonly quoted: boolean[];
  /** The unparsed row, with its line end. */
  readonly line: string;
  /** The file offsets of this row and of the next. */
  readonly start: number;
  readonly next: number;
  /** Set if the row has malformed quotes in this dialect. */
  readonly error?: BadRecordError;
}

interface SampledLine {
  readonly start: number;
  readonly next: number;
  /** Without the line end, and truncated to `MAX_SAMPLE_BYTES`. */
  readonly text: string;
}

/** Parses the first rows of a file with each candidate dialect, for the sniffer. */
export class RowSampler {
  /** The file offset after the byte order mark, the `sep=` line and the lines of the `skip` option. */
  firstLineOffset = 0;
  private dialects: Dialect[] = [];
  private options: CsvOptions = {};
  private readonly chunk: TextChunk;

  constructor(chunk: TextChunk) {
    this.chunk = chunk;
  }

  async open(options: CsvOptions): Promise<this> {
    this.options = options;
    const firstLine = await this.readLine(0);
    this.firstLineOffset = firstLine?.start ?? 0;
    const sepDelimiter = SEP_LINE.exec(firstLine?.text ?? "")?.[1];
    const delimiter = options.delimiter ?? sepDelimiter;
    const delimiters = delimiter === undefined ? DELIMITERS : [delimiter];
    this.dialects = delimiters.map((candidate) => createDialect(options, candidate));
    for (let remaining = Math.max(options.skip ?? 0, sepDelimiter ? 1 : 0); remaining > 0; remaining--) {
      const line = await this.readLine(this.firstLineOffset);
      if (line === undefined) break;
      this.firstLineOffset = line.next;
    }
    return this;
  }

  /** For each non-blank line, yields the row that starts there, as parsed with each dialect. */
  async *iterateCandidates(): AsyncGenerator<CandidateRow[]> {
    for (
      let line = await this.readLine(this.firstLineOffset);
      line !== undefined;
      line = await this.readLine(line.next)
    ) {
      const candidates: (CandidateRow | undefined)[] = [];
      for (const dialect of this.dialects) candidates.push(await this.readFirstRow(line.start, dialect));
      if (candidates.every((candidate) => candidate !== undefined)) yield candidates;
    }
  }

  /** Returns the `#Fields:` directive among the leading `#` lines of a log, as its header row. */
  async findFieldsDirective(): Promise<CandidateRow | undefined> {
    let directive: (SampledLine & { cells: string[] }) | undefined;
    let line = await this.readLine(this.firstLineOffset);
    for (let count = 0; line?.text.startsWith("#") && count < MAX_DIRECTIVES; count++) {
      const cells = parseFieldsDirective(line.text);
      if (cells) directive ??= { ...line, cells };
      line = await this.readLine(line.next);
    }
    if (directive === undefined) return undefined;
    const { cells, start, next, text } = directive;
    const delimiter = this.options.delimiter ?? ((line ?? directive).text.includes("\t") ? "\t" : " ");
    const dialect = { ...createDialect(this.options, delimiter), comment: text.charCodeAt(0) };
    return { dialect, cells, quoted: cells.map(() => false), line: `${text}\n`, start, next };
  }

  /** Returns the bytes of up to `count` lines from `position` on. Stops after the line that exceeds `MAX_SAMPLE_BYTES`. */
  async peekLines(position: number, count: number): Promise<Buffer> {
    const { chunk } = this;
    if (!(await this.seekTo(position))) return Buffer.alloc(0);
    let end = chunk.readOffset;
    for (let index = 0; index < count && end < chunk.readOffset + MAX_SAMPLE_BYTES; index++) {
      const length = end - chunk.readOffset;
      if (end === chunk.end && !(await chunk.fill(true)))
        return chunk.bytes.subarray(chunk.readOffset, chunk.readOffset + length);
      end = chunk.getOffsetAfter(findLineEnd(chunk.view, chunk.readOffset + length));
    }
    return chunk.bytes.subarray(chunk.readOffset, end);
  }

  /** Counts the lines from `firstLineOffset` to `offset`. */
  async countLinesAbove(offset: number): Promise<number> {
    let count = 0;
    for (
      let line = await this.readLine(this.firstLineOffset);
      line && line.start < offset;
      line = await this.readLine(line.next)
    )
      count++;
    return count;
  }

  /**
   * Reads up to `count` rows from `position` on, skipping blank rows and comments. Stops at malformed quotes, or after
   * `MAX_SAMPLE_BYTES` once it has `MIN_SAMPLE_ROWS`.
   */
  async sampleRows(position: number, dialect: Dialect, count: number, columnCount?: number): Promise<CandidateRow[]> {
    const rows: CandidateRow[] = [];
    for (let line = await this.readLine(position); line !== undefined && rows.length < count;) {
      if (rows.length >= MIN_SAMPLE_ROWS && line.start > position + MAX_SAMPLE_BYTES) break;
      const row = await this.readRow(line.start, dialect, columnCount);
      if (row?.cells.length === 0) break;
      if (row) rows.push(row);
      line = await this.readLine(row?.next ?? line.next);
    }
    return rows;
  }

  private async readLine(position: number): Promise<SampledLine | undefined> {
    const { chunk } = this;
    if (!(await this.seekTo(position))) return undefined;
    const { readOffset } = chunk;
    const end = findLineEnd(chunk.view, readOffset);
    chunk.skipTerminator(end);
    const text = chunk.bytes.toString("utf8", readOffset, Math.min(end, readOffset + MAX_SAMPLE_BYTES));
    return { start: chunk.position + readOffset, next: chunk.position + chunk.readOffset, text };
  }

  private seekTo(position: number): Promise<boolean> {
    this.chunk.seek(position, position + MAX_SAMPLE_BYTES);
    return this.chunk.fill();
  }

  /**
   * `readRow`, and detects `skipsInitialSpace`. A header with a space after each delimiter is sufficient evidence. Without
   * a header, the next `INITIAL_SPACE_SAMPLE_ROWS` rows must all have such spaces too.
   */
  private async readFirstRow(start: number, dialect: Dialect): Promise<CandidateRow | undefined> {
    const row = await this.readRow(start, dialect);
    if (row === undefined || !row.cells.slice(1).some(Boolean) || !hasInitialSpaces(row)) return row;
    if (
      this.options.header === false &&
      !(await this.sampleRows(row.next, dialect, INITIAL_SPACE_SAMPLE_ROWS)).every(hasInitialSpaces)
    )
      return row;
    return this.readRow(start, { ...dialect, skipsInitialSpace: true });
  }

  /** Returns undefined for a blank row or a comment. */
  private async readRow(start: number, dialect: Dialect, columnCount?: number): Promise<CandidateRow | undefined> {
    const { chunk } = this;
    await this.seekTo(start);
    const cursor = new RowCursor(chunk, dialect, columnCount);
    const { scanner } = cursor;
    if (cursor.isAtComment() || scanner.skipBlankRow()) return undefined;
    const getLine = () => chunk.bytes.toString("utf8", start - chunk.position, chunk.readOffset);
    try {
      for (; ; await cursor.fill()) {
        const cells: string[] = [];
        const quoted: boolean[] = [];
        const isComplete = cursor.scanRow(() => {
          cells.push(scanner.getText());
          if (quoted.push(scanner.isQuoted) > MAX_COLUMN_COUNT) throw createColumnLimitError(start);
        });
        if (isComplete) return { dialect, cells, quoted, line: getLine(), start, next: cursor.offset };
      }
    } catch (cause) {
      if (!(cause instanceof QuoteError)) throw cause;
      const line = getLine();
      const error = addDialectHint(cause, stripLineEnd(line), dialect);
      return { dialect, cells: [], quoted: [], line, start, next: start, error };
    }
  }
}

/** The column names in a `#Fields:` line. Undefined for any other line. */
export function parseFieldsDirective(line: string): string[] | undefined {
  return FIELDS_DIRECTIVE.test(line) ? line.replace(FIELDS_DIRECTIVE, "").trim().split(/\s+/) : undefined;
}

function createColumnLimitError(offset: number): Error {
  const reason = `this row has more than ${formatCount(MAX_COLUMN_COUNT)} fields`;
  return createJobError(reason, "Check that the file is CSV, with line ends.", { offset });
}

export function stripLineEnd(line: string): string {
  return line.slice(0, line.endsWith("\r\n") ? -2 : line.endsWith("\n") || line.endsWith("\r") ? -1 : undefined);
}

export function getRowLocation({ start, line }: CandidateRow): Partial<Failure> {
  return { offset: start, record: line ? formatExcerpt(stripLineEnd(line)) : undefined };
}

function hasInitialSpaces({ cells, quoted }: CandidateRow): boolean {
  return cells.every((cell, column) => column === 0 || cell === "" || (cell[0] === " " && !quoted[column]));
}
