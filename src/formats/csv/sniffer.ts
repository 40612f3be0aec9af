// The CSV sniffer: detects a file's dialect, header and number format from its first rows.
import { createColumnFinder, formatNameList, normalizeColumnName } from "../../types/header.ts";
import { findAmbiguousPointColumns } from "../../types/number-format.ts";
import { COMMA } from "../../util/ascii.ts";
import { createJobError } from "../../util/errors.ts";
import { formatValue } from "../../util/formatting.ts";
import type { TextChunk } from "../text-chunk.ts";
import {
  countMatchingNames,
  createMissingColumnError,
  detectFirstRow,
  findHeaderBelowTitle,
  findHeaderByNames,
  findRowByColumnCount,
} from "./header-detection.ts";
import type { CsvOptions, Dialect } from "./options.ts";
import { type CandidateRow, getRowLocation, RowSampler, stripLineEnd } from "./row-sampler.ts";

/** The sniffed structure of one file. It depends only on the first rows, so all tasks that read the file agree on it. */
export interface CsvSchema {
  readonly dialect: Dialect;
  /** The row that names the columns, if there is one. */
  readonly header: CandidateRow | undefined;
  readonly columns: readonly string[];
  /** Whether each row ends with a delimiter that the header lacks. */
  readonly hasTrailingDelimiter: boolean;
  /** Whether every field is quoted, so that quotes do not distinguish empty text from null. */
  readonly quotesAll: boolean;
  /** The `keepTotal` option. */
  readonly keepsTotal: boolean;
  /** The indexes of the columns in which `1.200` may mean 1200. */
  readonly ambiguousPointColumns: ReadonlySet<number>;
  /** Whether a field in the first rows spans lines. */
  readonly hasMultilineFields: boolean;
  /** The number of lines above the header, and of underlines below it. Excludes those of the `skip` option. */
  readonly titleLineCount: number;
  /** The file offset after the header. */
  readonly dataStart: number;
  /** The first data row. The generated parser's fast path expects its quoting and its line end. */
  readonly templateRow: CandidateRow | undefined;
}

/** The number of data rows that are sampled to detect a trailing delimiter. All of them must have one. */
const SNIFF_ROW_COUNT = 3;
/** The number of data rows that are sampled to detect the number format. */
const NUMBER_SAMPLE_ROW_COUNT = 100;

const schemaCache = new WeakMap<object, CsvSchema | undefined>();

/**
 * Sniffs the chunk's file once for each `ReadRequest.cacheKey`. Returns undefined for a file with no rows.
 *
 * `names` are the required columns, if the job declares them. `hintNames` come from a command line and may be misspelled,
 * so they only distinguish a title from the header.
 */
export async function getCsvSchema(
  chunk: TextChunk,
  names: readonly string[] | undefined,
  options: CsvOptions,
  hintNames: readonly string[] = [],
): Promise<CsvSchema | undefined> {
  const { file, cacheKey = file } = chunk.request;
  if (!schemaCache.has(cacheKey)) schemaCache.set(cacheKey, await sniffSchema(chunk, names, options, hintNames));
  return schemaCache.get(cacheKey);
}

/** The row that determines the dialect and the columns. */
async function findFirstRow(
  sampler: RowSampler,
  names: readonly string[] | undefined,
  hasHeader: boolean,
  hintNames: readonly string[],
): Promise<CandidateRow | undefined> {
  if (!hasHeader) return names ? findRowByColumnCount(sampler, names.length) : detectFirstRow(sampler, false);
  const directive = await sampler.findFieldsDirective();
  if (directive && names && countMatchingNames(directive.cells, names) < names.length)
    throw createMissingColumnError(directive, names);
  if (directive || names?.length) return directive ?? findHeaderByNames(sampler, names!);
  return (
    (hintNames.length > 0 ? await findHeaderBelowTitle(sampler, hintNames) : undefined) ?? detectFirstRow(sampler, true)
  );
}

/** `getCsvSchema` without the cache. */
export async function sniffSchema(
  chunk: TextChunk,
  names: readonly string[] | undefined,
  options: CsvOptions,
  hintNames: readonly string[] = [],
): Promise<CsvSchema | undefined> {
  const sampler = await new RowSampler(chunk).open(options);
  const hasHeader = options.header !== false;
  const first = await findFirstRow(sampler, names, hasHeader, hintNames);
  if (first === undefined) return undefined;

  const { dialect } = first;
  const header = hasHeader || (names && isUndeclaredHeader(first, names)) ? first : undefined;
  const underline = header && (await findUnderline(sampler, header));
  const dataStart = (underline ?? header)?.next ?? sampler.firstLineOffset;
  const titleLineCount = (header ? await sampler.countLinesAbove(header.start) : 0) + (underline ? 1 : 0);
  const sampleSize = (await mayHaveLocalizedNumbers(sampler, dataStart, dialect))
    ? NUMBER_SAMPLE_ROW_COUNT
    : SNIFF_ROW_COUNT;
  const numberSample = await sampler.sampleRows(dataStart, dialect, sampleSize, first.cells.length);
  const sample = numberSample.slice(0, SNIFF_ROW_COUNT);
  const allHaveFieldCount = (count: number) => sample.length > 0 && sample.every(({ cells }) => cells.length === count);
  let columns = hasHeader ? first.cells : (names ?? first.cells.map((_, index) => String(index + 1)));
  if (hasHeader && columns.at(-1) === "" && allHaveFieldCount(columns.length - 1)) columns = columns.slice(0, -1);
  const hasTrailingDelimiter =
    sample.length > 1 && allHaveFieldCount(columns.length + 1) && sample.every(({ cells }) => cells.at(-1) === "");
  const isAllQuoted = areAllQuoted(header, sample);
  return {
    dialect: isAllQuoted ? { ...dialect, detectsStrayQuotes: false } : dialect,
    header,
    columns,
    hasTrailingDelimiter,
    quotesAll: isAllQuoted,
    keepsTotal: options.keepTotal === true,
    ambiguousPointColumns: findAmbiguousPointColumns(
      numberSample.map(({ cells }) => cells),
      columns.length,
      String.fromCharCode(dialect.delimiter),
      options,
    ),
    hasMultilineFields: numberSample.some(({ line }) => /[\r\n]/.test(stripLineEnd(line))),
    titleLineCount,
    dataStart,
    templateRow: sample[0],
  };
}

/** Returns the row of dashes below the header, as in Markdown, sqlcmd and psql. `--,--` may instead be a record. */
async function findUnderline(
  sampler: RowSampler,
  { next, dialect, cells }: CandidateRow,
): Promise<CandidateRow | undefined> {
  const line = (await sampler.peekLines(next, 1)).toString("latin1");
  if (!/^[-+:|,;\s]*$/.test(line) || !line.includes("--")) return undefined;
  const [row] = await sampler.sampleRows(next, dialect, 1, cells.length);
  // Only Markdown underlines less than the entire name.
  const getUnderline = (name: string) => "-".repeat(line.includes("|") ? 1 : name.trim().length);
  const isUnderlined = (name: string, index: number) =>
    name.trim() === "" || row?.cells[index]?.includes(getUnderline(name));
  return cells.length > 1 && (line.includes("-+-") || cells.every(isUnderlined)) ? row : undefined;
}

/**
 * A fast check that avoids parsing `NUMBER_SAMPLE_ROW_COUNT` rows, which would double the cost of a small file. In a
 * comma-delimited file, the only evidence of a European format is a quoted decimal comma, or two points as in 3.645.000.
 */
async function mayHaveLocalizedNumbers(sampler: RowSampler, dataStart: number, dialect: Dialect): Promise<boolean> {
  if (dialect.delimiter !== COMMA || dialect.escape >= 0) return true;
  const lines = await sampler.peekLines(dataStart, NUMBER_SAMPLE_ROW_COUNT);
  return lines.includes(dialect.quote) || /\.\d{3}\.\d/.test(lines.toString("latin1"));
}

/** Whether all sampled cells are quoted, including a column name or an integer, which never needs quotes. */
function areAllQuoted(header: CandidateRow | undefined, sample: CandidateRow[]): boolean {
  const rows = header ? [header, ...sample] : sample;
  const safeCell = header ? /^\w+$/ : /^\d+$/;
  return (
    rows.every(({ quoted }) => !quoted.includes(false)) && rows[0]?.cells.some((cell) => safeCell.test(cell)) === true
  );
}

/** For `header: false`: whether `row` equals `names`. Throws if it has most of them, but not in the same order. */
function isUndeclaredHeader(row: CandidateRow, names: readonly string[]): boolean {
  const { cells } = row;
  if (
    cells.map(normalizeColumnName).join().replace(/,$/, "") === names.map(normalizeColumnName).join() &&
    /\D/.test(names.join(""))
  )
    return true;
  const words = names.filter((name) => /\D/.test(name));
  if (countMatchingNames(cells, words) <= Math.max(names.length / 2, 1)) return false;
  const hint = "Remove header: false to bind the columns by name, or set skip to 1 to bind them by position.";
  throw createJobError(
    "this row looks like a header, but does not list the record's fields in order",
    hint,
    getRowLocation(row),
  );
}

/** Returns the column index for each of `names`. Throws unless the mapping is one-to-one. */
export function bindColumns({ columns, header }: CsvSchema, names: readonly string[]): number[] {
  const findColumns = createColumnFinder(columns);
  const bound = new Set<number>();
  for (const name of names) {
    const matches = findColumns(name);
    const [column] = matches;
    if (column === undefined || matches.length > 1 || bound.has(column)) {
      const matchedNames = formatNameList(matches.map((index) => columns[index]!));
      const detail =
        column === undefined
          ? "it matches no column exactly"
          : matches.length > 1
            ? `it matches the columns ${matchedNames}`
            : `another field also matches the column ${matchedNames}`;
      const reason = `the field ${formatValue(name)} is ambiguous: ${detail}`;
      throw createJobError(reason, "Give the columns distinct names.", header && getRowLocation(header));
    }
    bound.add(column);
  }
  return [...bound];
}
