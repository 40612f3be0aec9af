// Detects footers: the lines of text that a report has below its table.

export interface TailRow {
  readonly offset: number;
  readonly cells: readonly string[];
  /** The number of blank rows directly above this row. */
  readonly blankRowCount: number;
}

export interface FooterRow {
  readonly offset: number;
  /** True if it could also be a record whose other cells are empty. */
  readonly isAmbiguous: boolean;
}

/** Phrases that almost never start a record. */
const DEFINITE_PHRASES = [
  "(?:report |file |data )?(?:generated|exported|printed|downloaded|extracted|created|prepared|run)(?: (?:on|by|at|from|with)\\b|:| \\d)",
  "©|copyright (?:©|\\(c\\)|\\d{4})|\\(c\\) \\d{4}|all rights reserved|confidential(?: information|$| [-–])",
  "end of (?:report|file|data|export|list|statement)|page \\d+(?: of |/)\\d+|\\d[\\d,.]* (?:rows?|records?|row\\(s\\))\\b",
  "(?:row|record) count\\b|(?:total|number of) (?:rows|records)\\b",
  "(?:erstellt|exportiert|gedruckt) (?:am|von)\\b|(?:généré|exporté|imprimé) (?:le|par)\\b|generado (?:el|por)\\b",
].join("|");
const PHRASES = [
  "(?:data )?(?:sources?|notes?|footnotes?|disclaimer|(?:applied )?filters?(?: applied)?|last updated?|updated|report date|completion time)\\s*:",
  "(?:quelle|stand|hinweis|fuente|fonte|nota|bron|источник|(?:数据|资料)?来源|出典|注)\\s*[:：]",
].join("|");
const DEFINITE_FOOTER = new RegExp(`^[\\s"*#=(<[-]*(?:${DEFINITE_PHRASES})`, "i");
const FOOTER = new RegExp(`^[\\s"*#=(<[-]*(?:${DEFINITE_PHRASES}|${PHRASES})|^"?(?:[#*]+ \\S|\\+?[-=_*\`]{3})`, "i");
const MIN_SENTENCE_WORDS = 5;

export function startsLikeFooter(text: string): boolean {
  return FOOTER.test(text);
}

/** `rows` are the last non-blank rows of a file. `isTotal` identifies the totals among them. */
export function findFooters(
  rows: readonly TailRow[],
  columnCount: number,
  isTotal: (row: TailRow) => boolean,
): FooterRow[] {
  const hasWrongFieldCount = ({ cells }: TailRow) => cells.length !== columnCount;
  const isSingleCell = ({ cells }: TailRow) => columnCount > 1 && cells.slice(1).every((cell) => cell.trim() === "");
  const hasPhrase = ({ cells }: TailRow) => startsLikeFooter(cells[0]!);
  // An unquoted sentence is split at its commas, so each later cell starts with a space.
  const isText = (row: TailRow) =>
    isSingleCell(row) ||
    hasPhrase(row) ||
    (hasWrongFieldCount(row) && row.cells.slice(1).every((cell) => cell[0] === " "));
  const tableLength = rows.findLastIndex((row) => isTotal(row) || !isText(row)) + 1;
  const table = rows.slice(0, tableLength).filter((row) => !isTotal(row));
  const block = rows.slice(tableLength);
  if (table.length === 0 && !block.every(hasWrongFieldCount)) return [];

  // A feature that the table's records also have is no evidence of a footer.
  const tableBlankRowCount = table.at(-1)?.blankRowCount ?? 0;
  const [tableHasPhrases, tableHasSingleCells] = [table.some(hasPhrase), table.some(isSingleCell)];
  const mayBeRecord = (row: TailRow) =>
    !hasWrongFieldCount(row) && (hasPhrase(row) ? tableHasPhrases : tableHasSingleCells);
  const hasNumericKeys = table.length > 1 && table.every(({ cells }) => /^\s*\d/.test(cells[0]!));
  const maxKeyWords = table.reduce((max, { cells }) => Math.max(max, countWords(cells.slice(0, 1))), 0);

  const lastPhraseIndex = block.findLastIndex(hasPhrase);
  const isSeparated = (row: TailRow, index: number) => {
    const previous = rows[tableLength + index - 1];
    return row.blankRowCount > tableBlankRowCount || (previous !== undefined && isTotal(previous));
  };
  const startsFooter = (row: TailRow, index: number) => {
    // Directly below the table, `Note: call Ann,` may be a record with an empty cell.
    const isUnlikeRecord = hasNumericKeys || (DEFINITE_FOOTER.test(row.cells[0]!) && /\d/.test(row.cells[0]!));
    if (!isSeparated(row, index))
      return hasPhrase(row) && (hasWrongFieldCount(row) || (isSingleCell(row) && isUnlikeRecord));
    // One word on the last line may be a truncated record.
    return (
      index <= lastPhraseIndex || (hasWrongFieldCount(row) && countWords(row.cells) > (row === rows.at(-1) ? 1 : 0))
    );
  };
  const mayStartFooter = (row: TailRow, index: number) => {
    if (!isSingleCell(row)) return DEFINITE_FOOTER.test(row.cells[0]!);
    if (hasPhrase(row) && countWords(row.cells) > 1) return true;
    const minWords = hasNumericKeys || isSeparated(row, index) ? 2 : Math.max(MIN_SENTENCE_WORDS, 2 * maxKeyWords);
    return !hasWrongFieldCount(row) && countWords(row.cells) >= minWords;
  };
  const findStart = (predicate: typeof startsFooter) =>
    block.find((row, index) => !mayBeRecord(row) && predicate(row, index))?.offset ?? Infinity;
  const [definiteStart, possibleStart] = [findStart(startsFooter), findStart(mayStartFooter)];
  return block
    .filter(({ offset }) => offset >= Math.min(definiteStart, possibleStart))
    .map(({ offset }) => ({ offset, isAmbiguous: offset < definiteStart }));
}

function countWords(cells: readonly string[]): number {
  return cells.join().match(/\p{L}+/gu)?.length ?? 0;
}
