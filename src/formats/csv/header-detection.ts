// Strategies for finding the row that determines a file's dialect and columns. The sniffer picks one by what the job
// declares: column names, a column count, or nothing. Each returns undefined for a file with no rows.
import { formatNameList, normalizeColumnName } from "../../types/header.ts";
import { createJobError } from "../../util/errors.ts";
import { formatValue, pluralize } from "../../util/formatting.ts";
import { maxBy } from "../../util/numbers.ts";
import { type CandidateRow, getRowLocation, type RowSampler } from "./row-sampler.ts";

const MAX_TITLE_LINES = 100;
/** The number of rows that are sampled to confirm a delimiter or a title. */
const CONFIRMATION_ROW_COUNT = 10;
const DELIMITER_HINT = "If the delimiter is none of , ; tab and |, set csv's delimiter option.";

export function countMatchingNames(cells: readonly string[], names: readonly string[]): number {
  const present = new Set(cells.map(normalizeColumnName));
  return names.filter((name) => present.has(normalizeColumnName(name))).length;
}

/** Returns the first row that has all of `names`. Throws if there is none within `MAX_TITLE_LINES`. */
export async function findHeaderByNames(
  sampler: RowSampler,
  names: readonly string[],
): Promise<CandidateRow | undefined> {
  const header = await findClosestHeader(sampler, names);
  if (header && countMatchingNames(header.cells, names) < names.length) throw createMissingColumnError(header, names);
  return header;
}

/** Returns the first row that has the most of `names`, within `MAX_TITLE_LINES`. */
export async function findClosestHeader(
  sampler: RowSampler,
  names: readonly string[],
): Promise<CandidateRow | undefined> {
  const seen: CandidateRow[][] = [];
  for await (const candidates of sampler.iterateCandidates()) {
    const header = candidates.find(({ cells }) => countMatchingNames(cells, names) === names.length);
    if (header) return header;
    if (seen.push(candidates) > MAX_TITLE_LINES) break;
  }
  if (seen.length === 0) return undefined;
  return maxBy([findWidestRow(seen[0]!), ...seen.flat()], ({ cells }) => countMatchingNames(cells, names));
}

export function createMissingColumnError(closest: CandidateRow, names: readonly string[]): Error {
  const missing = names.filter((name) => countMatchingNames(closest.cells, [name]) === 0).map(formatValue);
  const columnList = `The columns are ${formatNameList(closest.cells)}.`;
  const hint =
    missing.length < names.length
      ? columnList
      : `${columnList} If the file has no header, set header: false. ${DELIMITER_HINT}`;
  const encoding = closest.line.includes("\ufffd") ? " The row is not UTF-8: set its encoding with --encoding." : "";
  return createJobError(`the header has no column ${missing.join(" or ")}`, hint + encoding, getRowLocation(closest));
}

/** Returns the first row with all of `names`, if there are lines above it, and it has more non-empty cells than each. */
export async function findHeaderBelowTitle(
  sampler: RowSampler,
  names: readonly string[],
): Promise<CandidateRow | undefined> {
  const countNonEmpty = ({ cells }: CandidateRow) => cells.filter((cell) => cell !== "").length;
  let titleCount = 0;
  let maxTitleCells = 1;
  for await (const candidates of sampler.iterateCandidates()) {
    const header = candidates.find(
      (row) => countNonEmpty(row) > 1 && countMatchingNames(row.cells, names) === names.length,
    );
    if (header) return titleCount > 0 && countNonEmpty(header) > maxTitleCells ? header : undefined;
    maxTitleCells = Math.max(maxTitleCells, ...candidates.map(countNonEmpty));
    if (++titleCount > MAX_TITLE_LINES) break;
  }
  return undefined;
}

/**
 * For error messages only: returns the first row with the most frequent delimiter and column count, if there are lines
 * above it, and none of them has all of `names`.
 */
export async function guessHeaderBelowTitle(
  sampler: RowSampler,
  names: readonly string[],
): Promise<CandidateRow | undefined> {
  const seen: CandidateRow[] = [];
  let lineCount = 0;
  for await (const candidates of sampler.iterateCandidates()) {
    seen.push(...candidates);
    if (++lineCount > MAX_TITLE_LINES) break;
  }
  const delimitedRows = seen.filter((row) => row.cells.length > 1 && !isPaddedTitle(row));
  if (delimitedRows.length === 0) return undefined;
  const groups = Map.groupBy(delimitedRows, ({ dialect, cells }) => `${dialect.delimiter} ${cells.length}`);
  const header = maxBy([...groups.values()], (group) => group.length)[0]!;
  const above = seen.filter(({ start }) => start < header.start);
  return above.length > 0 && above.every(({ cells }) => countMatchingNames(cells, names) < names.length)
    ? header
    : undefined;
}

/** Returns the first row, in the dialect that gives it `columnCount` fields, or else the most fields. */
export async function findRowByColumnCount(
  sampler: RowSampler,
  columnCount: number,
): Promise<CandidateRow | undefined> {
  for await (const candidates of sampler.iterateCandidates()) {
    const matches = candidates.filter(({ cells }) => cells.length === columnCount);
    if (matches.length > 1 && columnCount > 1) throw createAmbiguousDelimiterError(matches);
    const row = matches[0] ?? findWidestRow(candidates);
    // A row with too many or too few fields is a bad record, which the reader reports.
    if (matches.length > 0 || candidates.length === 1 || row.cells.length !== 1) return row;
    throwIfUnreadable(candidates);
    const hint = `${DELIMITER_HINT} If the file starts with a title, set skip.`;
    throw createJobError(`expected ${pluralize(columnCount, "field")}, found 1`, hint, getRowLocation(row));
  }
  return undefined;
}

/** Returns the first row of a file whose columns are unknown. With `isHeader`, skips comments and padded titles. */
export async function detectFirstRow(sampler: RowSampler, isHeader: boolean): Promise<CandidateRow | undefined> {
  let singleFieldRow: CandidateRow | undefined;
  let singleFieldCount = 0;
  let hasOnlyComments = isHeader;
  for await (const candidates of sampler.iterateCandidates()) {
    const delimitedRows = candidates.filter(({ cells }) => cells.length > 1);
    if (delimitedRows.length === 0) {
      if (singleFieldRow === undefined) throwIfUnreadable(candidates);
      singleFieldRow ??= findWidestRow(candidates);
      hasOnlyComments &&= candidates[0]!.line.startsWith("#");
      if (++singleFieldCount > MAX_TITLE_LINES || (candidates.length === 1 && !hasOnlyComments)) break;
    } else if (singleFieldRow !== undefined && !hasOnlyComments) {
      const hint = "If it is a title, set csv's skip option. If the file has one column, set its delimiter option.";
      throw createJobError("this row has one field, and a later one has more", hint, getRowLocation(singleFieldRow));
    } else if (!(isHeader && (await isTitle(sampler, delimitedRows)))) {
      const row =
        delimitedRows.length === 1 ? delimitedRows[0]! : await selectConsistentDialect(sampler, delimitedRows);
      // A comment that contains a delimiter is not the header.
      if (singleFieldRow === undefined || !row.line.startsWith("#")) return row;
    }
  }
  return singleFieldRow;
}

/** Throws the quote error of a first row, if it has one. It is the reason that no delimiter was detected. */
function throwIfUnreadable(candidates: CandidateRow[]): void {
  const row = candidates.find(
    ({ error, line, dialect }) => error && line.includes(String.fromCharCode(dialect.delimiter)),
  );
  if (row) throw createJobError(row.error!.message, row.error!.hint, getRowLocation(row));
}

/** A spreadsheet pads a title with empty fields, to the column count of the table. */
function isPaddedTitle({ cells }: CandidateRow): boolean {
  return cells.length > 2 && hasOnlyFirstCell(cells);
}

function hasOnlyFirstCell(cells: readonly string[]): boolean {
  return cells.slice(1).every((cell) => cell === "");
}

/** `id,,` is a title above a header, but a header with unnamed columns above data. */
async function isTitle(sampler: RowSampler, candidates: CandidateRow[]): Promise<boolean> {
  const row = candidates.find(({ cells }) => hasOnlyFirstCell(cells));
  if (row === undefined) return false;
  const [next, ...below] = await sampler.sampleRows(row.next, row.dialect, CONFIRMATION_ROW_COUNT);
  if (next === undefined) return false;
  // Headers often contain years and dates, but rarely other numbers.
  const isNumber = (cell = "") => /^\W?\d[\d.,]*%?$/.test(cell);
  const isValue = (cell: string, column: number) =>
    column === 0 ? /^\d[\d.:/T -]*$/.test(cell) : isNumber(cell) && !/^(19|20)\d\d$/.test(cell);
  if (!isPaddedTitle(row)) {
    const hasNumbersBelow = below.length > 0 && below.every(({ cells }) => isNumber(cells[1]));
    return hasNumbersBelow && /\p{L}{2}/u.test(next.cells[1] ?? "") && !/^(N\/?A|NaN|null|none)$/i.test(next.cells[1]!);
  }
  if (hasOnlyFirstCell(next.cells) || next.start > row.next) return true;
  const isPhrase = /\S\s+\S/.test(row.cells[0]!);
  return !(isPhrase ? isValue(next.cells[0]!, 0) : next.cells.some(isValue));
}

/** Returns the one candidate whose dialect gives the following rows an equal field count. Throws if there is no single one. */
async function selectConsistentDialect(sampler: RowSampler, candidates: CandidateRow[]): Promise<CandidateRow> {
  const consistent: CandidateRow[] = [];
  for (const candidate of candidates) {
    const sample = await sampler.sampleRows(candidate.start, candidate.dialect, CONFIRMATION_ROW_COUNT);
    if (sample.every(({ cells }) => cells.length === candidate.cells.length)) consistent.push(candidate);
  }
  if (consistent.length === 1) return consistent[0]!;
  throw createAmbiguousDelimiterError(consistent.length > 0 ? consistent : candidates);
}

function createAmbiguousDelimiterError(candidates: CandidateRow[]): Error {
  const choices = candidates.map(({ dialect }) => formatValue(String.fromCharCode(dialect.delimiter))).join(" or ");
  return createJobError(
    `the delimiter is ambiguous: it could be ${choices}`,
    "Set csv's delimiter option.",
    getRowLocation(candidates[0]!),
  );
}

function findWidestRow(candidates: CandidateRow[]): CandidateRow {
  return maxBy(candidates, ({ cells }) => cells.length);
}
