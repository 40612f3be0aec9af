// Reads `csv(t.row)`: each record is a row's unparsed bytes, in the column order and dialect of the input's first file.
import { isAscii } from "node:buffer";
import {
  createColumnFinder,
  formatNameList,
  InternedHeader,
  normalizeColumnName,
  type TableHeader,
} from "../../types/header.ts";
import { copyRow, RawRow, type Row } from "../../types/row.ts";
import { CR, LF } from "../../util/ascii.ts";
import { ByteSink, ByteSource, PADDING_BYTES } from "../../util/bytes.ts";
import { createJobError } from "../../util/errors.ts";
import { KB } from "../../util/numbers.ts";
import type { ReadRequest, RecordReader } from "../format.ts";
import { TextChunk } from "../text-chunk.ts";
import { type CsvOptions, createDialect, type Dialect, isRfc4180 } from "./options.ts";
import { EMPTY_READER, openCsvReader } from "./reader.ts";
import { compileRowParser, type RowParser } from "./row-parser.ts";
import { getRowLocation, stripLineEnd } from "./row-sampler.ts";
import { bindColumns, type CsvSchema, getCsvSchema } from "./sniffer.ts";
import { CellWriter } from "./writer.ts";

const PAGE_BYTES = 16 * KB;

export async function readRawRowHeader(
  request: ReadRequest,
  options: CsvOptions,
  hintNames?: readonly string[],
): Promise<TableHeader | undefined> {
  const schema = await getCsvSchema(new TextChunk(request), options.columns, options, hintNames);
  return schema && createHeader(schema, options);
}

export async function openRawRowReader(request: ReadRequest, options: CsvOptions): Promise<RecordReader<Row>> {
  const chunk = TextChunk.acquire(request);
  const schema = await getCsvSchema(chunk, options.columns, options);
  if (schema === undefined) return EMPTY_READER;
  const internedHeader = InternedHeader.intern(request.header ?? createHeader(schema, options));
  const unbound = schema.columns.map(() => undefined);
  const { parse: scanRow } = compileRowParser(chunk, undefined, unbound, schema, options);
  return openCsvReader(request, chunk, schema, {
    parse: createConformingParser(schema, internedHeader, scanRow) ?? createRawRowParser(scanRow, internedHeader),
  });
}

/**
 * Returns a parser that rewrites rows of `schema` to match `internedHeader`, or undefined if they already do.
 * `getAbsentText` gives the cell of a column that the file lacks. Default: that is an error.
 */
export function createConformingParser(
  schema: CsvSchema,
  internedHeader: InternedHeader,
  scanRow: RowParser<unknown>,
  getAbsentText?: (column: string) => string,
): RowParser<RawRow> | undefined {
  const { columns, delimiter } = internedHeader.header;
  const findColumns = createColumnFinder(schema.columns);
  const isAbsent = (name: string) => getAbsentText !== undefined && findColumns(name).length === 0;
  const order = alignColumns(
    schema,
    columns.filter((name) => !isAbsent(name)),
  ).values();
  const sources = columns.map((name) => (isAbsent(name) ? getAbsentText!(name) : order.next().value!));
  const storedCount = schema.columns.length;
  const startsAlike =
    isCanonicalCsv(schema) &&
    schema.dialect.delimiter === delimiter &&
    sources.slice(0, storedCount).every((from, to) => from === to);
  if (!startsAlike) return createRewritingParser(scanRow, internedHeader, sources);
  const lastCells = sources.slice(storedCount) as string[];
  return lastCells.length > 0 ? createAppendingParser(scanRow, internedHeader, lastCells) : undefined;
}

/** Returns `header` with those of `names` that it lacks as its last columns. */
export function appendHeaderColumns(header: TableHeader, names: readonly string[]): TableHeader {
  const findColumns = createColumnFinder(header.columns);
  const newNames = names === header.columns ? [] : names.filter((name) => findColumns(name).length === 0);
  if (newNames.length === 0) return header;
  const line = header.line + formatLastCells(header, newNames).getWrittenBytes().toString();
  return { ...header, columns: [...header.columns, ...newNames], line };
}

/** `cells`, each after a delimiter. */
function formatLastCells(header: Pick<TableHeader, "delimiter" | "quote">, cells: readonly string[]): ByteSink {
  const sink = new ByteSink();
  sink.writeByte(header.delimiter);
  new CellWriter(sink, getRawRowDialect(header)).writeRow(cells);
  return sink;
}

/** The dialect of a `RawRow`'s bytes. */
function getRawRowDialect({ delimiter, quote }: Pick<TableHeader, "delimiter" | "quote">): Dialect {
  return { ...createDialect({ guardFormulas: false }), delimiter, quote };
}

function isCanonicalCsv({ dialect, hasTrailingDelimiter }: CsvSchema): boolean {
  return isRfc4180(dialect) && !hasTrailingDelimiter;
}

function createHeader(schema: CsvSchema, options: CsvOptions): TableHeader {
  const { columns, header, dialect } = schema;
  const quote = dialect.quote < 0 && dialect.escape >= 0 ? '"'.charCodeAt(0) : dialect.quote;
  const base = { columns, delimiter: dialect.delimiter, quote };
  if (header === undefined || options.header === false) return base;
  if (header.cells.length === 0)
    throw createJobError("the header has an unclosed quote", "Close the quote.", getRowLocation(header));
  if (header.line.includes("\ufffd"))
    throw createJobError(
      "the header is not valid UTF-8",
      "Set the file's encoding with --encoding.",
      getRowLocation(header),
    );
  if (isRfc4180(dialect) && header.cells.length === columns.length) return { ...base, line: stripLineEnd(header.line) };
  const sink = new ByteSink();
  new CellWriter(sink, getRawRowDialect(base)).writeRow(columns);
  return { ...base, line: sink.getWrittenBytes().toString() };
}

/** For each of `expectedColumns`, returns its index in `schema.columns`. Throws if the two sets of names differ. */
function alignColumns(schema: CsvSchema, expectedColumns: readonly string[]): number[] {
  const { columns, header, templateRow } = schema;
  const [actual, expected] = [columns.map(normalizeColumnName), expectedColumns.map(normalizeColumnName)];
  const areEqual = (a: string[], b: string[]) => a.length === b.length && a.every((name, index) => name === b[index]);
  if (areEqual(actual, expected)) return columns.map((_, index) => index);
  if (areEqual(actual.sort(), expected.sort())) return bindColumns(schema, expectedColumns);
  throw createJobError(
    `this file's columns are ${formatNameList(columns)}, but the first file's are ${formatNameList(expectedColumns)}`,
    "Raw rows require the same columns in all files. Run the files separately, or read their common columns with csv(t.record(…)).",
    getRowLocation(header ?? templateRow!),
  );
}

/** A copy of a range of a chunk, which its rows share. They stay valid after the chunk is refilled. */
class RowPage extends ByteSource {
  /** The file offsets of the range. */
  readonly startOffset: number;
  readonly endOffset: number;
  private readonly isAscii: boolean;

  constructor(chunk: TextChunk, start: number, end: number) {
    const content = chunk.bytes.subarray(start, end);
    super(Buffer.concat([content], content.length + PADDING_BYTES));
    this.startOffset = chunk.position + start;
    this.endOffset = chunk.position + end;
    this.isAscii = isAscii(content);
  }

  override decodeUtf8(start: number, end: number): string {
    return this.isAscii ? this.decodeAscii(start, end) : super.decodeUtf8(start, end);
  }
}

function createRawRowParser(scanRow: RowParser<unknown>, internedHeader: InternedHeader): RowParser<Row> {
  let page: RowPage | undefined;
  return (scanner, chunk) => {
    const { position, readOffset: start } = chunk;
    scanRow(scanner, chunk);
    const end = getRowEnd(chunk);
    if (page === undefined || position + end > page.endOffset)
      page = new RowPage(chunk, start, Math.min(Math.max(end, start + PAGE_BYTES), chunk.end));
    const shift = position - page.startOffset;
    return new RawRow(internedHeader, page, (start + shift) | 0, (end + shift) | 0);
  };
}

/** The offset of the line end of the row that has just been scanned. */
export function getRowEnd({ view, readOffset }: TextChunk): number {
  return view.getUint8(readOffset - 1) === LF && view.getUint8(readOffset - 2) === CR ? readOffset - 2 : readOffset - 1;
}

/** A row is valid only until the next, which suffices for the built-in commands. */
function createAppendingParser(
  scanRow: RowParser<unknown>,
  internedHeader: InternedHeader,
  lastCells: readonly string[],
): RowParser<RawRow> {
  const sink = new ByteSink();
  const suffix = formatLastCells(internedHeader.header, lastCells);
  return (scanner, chunk) => {
    const start = chunk.readOffset;
    scanRow(scanner, chunk);
    sink.length = 0;
    sink.writeRange(chunk, start, getRowEnd(chunk));
    sink.writeRange(suffix, 0, suffix.length);
    return new RawRow(internedHeader, sink, 0, sink.length);
  };
}

/** Each of `sources` is the index of a cell, or a constant. */
function createRewritingParser(
  scanRow: RowParser<unknown>,
  internedHeader: InternedHeader,
  sources: readonly (number | string)[],
): RowParser<RawRow> {
  const sink = new ByteSink();
  const writer = new CellWriter(sink, getRawRowDialect(internedHeader.header));
  return (scanner, chunk) => {
    const start = chunk.readOffset;
    scanRow(scanner, chunk);
    chunk.readOffset = start;
    const cells = scanner.readCells();
    sink.length = 0;
    writer.writeRow(sources.map((source) => (typeof source === "string" ? source : cells[source]!)));
    return copyRow(internedHeader, sink, 0, sink.length);
  };
}
