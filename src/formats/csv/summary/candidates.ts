import { isBlank, NOTATION_COUNT, RowAmounts } from "./amounts.ts";
import { normalizeText, parseLabel, type TotalLabel } from "./labels.ts";

/** Bounds the memory for candidates to about 10 MB. Each costs its columns and `CANDIDATE_OVERHEAD_CELLS`. */
const MAX_CANDIDATE_CELLS = 120_000;
const CANDIDATE_OVERHEAD_CELLS = 8;
/** A column with a larger fraction of blank cells is optional, so a blank cell in it is no evidence of a total. */
const MAX_BLANK_FRACTION = 0.1;

const IDENTIFIER_NAME = /(?:^|[^a-z])(?:id|no|nr|#|rank|index|code|zip|year)\.?$/i;

/** The column sums of the first `rowCount` records. */
export interface PrefixSums {
  readonly sums: Float64Array;
  readonly rowCount: number;
}

/** A row that may be a total: it has a label, or it lacks a required cell and has no distinct text. */
export interface TotalCandidate {
  readonly offset: number;
  readonly cells: readonly string[];
  readonly amounts: RowAmounts;
  readonly label: (TotalLabel & { readonly column: number }) | undefined;
  /** The sums of the preceding rows that are not candidates. */
  readonly before: PrefixSums;
  /** Two rows: the last non-blank value above it in each column, and the next record. */
  readonly neighbors: (readonly string[])[];
}

/** Reads a file's rows once, and keeps the candidates, and only column statistics of the other rows. */
export class CandidateCollector implements PrefixSums {
  readonly candidates: TotalCandidate[] = [];
  readonly sums: Float64Array;
  readonly minimums: Float64Array;
  readonly maximums: Float64Array;
  /** The smallest unit of each column's amounts. */
  readonly units: Float64Array;
  readonly columnCount: number;
  rowCount = 0;
  private readonly amountCounts: Float64Array;
  private readonly blankCounts: number[];
  private readonly lastValues: string[];
  private readonly amounts: RowAmounts;
  private readonly columnNames: readonly string[];
  private readonly findsUnlabelled: boolean;
  private firstWithoutNextRow = 0;

  constructor(columnNames: readonly string[], findsUnlabelled: boolean) {
    const columnCount = columnNames.length;
    const createArray = (value: number) => new Float64Array(columnCount * NOTATION_COUNT).fill(value);
    this.columnNames = columnNames;
    this.columnCount = columnCount;
    this.findsUnlabelled = findsUnlabelled;
    this.sums = createArray(0);
    this.minimums = createArray(Infinity);
    this.maximums = createArray(-Infinity);
    this.units = createArray(Infinity);
    this.amountCounts = createArray(0);
    this.blankCounts = Array(columnCount).fill(0);
    this.lastValues = Array(columnCount).fill("");
    this.amounts = new RowAmounts(columnCount);
  }

  get isFull(): boolean {
    return this.candidates.length * (this.columnCount + CANDIDATE_OVERHEAD_CELLS) > MAX_CANDIDATE_CELLS;
  }

  add(cells: readonly string[], offset: number): void {
    const { columnCount, lastValues } = this;
    const amounts = this.amounts.parse(cells);
    let label: TotalCandidate["label"];
    let amountCount = 0;
    let textCount = 0;
    let hasNewText = false;
    let hasNewBlank = false;
    for (let column = 0; column < cells.length; column++) {
      const cell = cells[column]!;
      if (amounts.hasAmount(column)) amountCount++;
      else if (cell !== "" && cell === lastValues[column]) textCount++;
      else {
        const found = cell === "" ? undefined : parseLabel(cell);
        if (found && (label === undefined || label.kind === "partial")) label = { ...found, column };
        else if (isBlank(cell)) hasNewBlank ||= column < columnCount && this.isRequired(column);
        else {
          textCount++;
          hasNewText = true;
        }
      }
    }
    const isComplete = cells.length === columnCount;
    const mayBeUnlabelled = this.findsUnlabelled && isComplete && amountCount > 0 && hasNewBlank;
    // The first row has no previous row, so all of its text counts as new.
    const isFirst = this.rowCount === 0 && this.candidates.length === 0;
    if (label || (mayBeUnlabelled && (!hasNewText || isFirst))) {
      const before = { sums: this.sums.slice(), rowCount: this.rowCount };
      const copy = new RowAmounts(columnCount).parse(cells);
      this.candidates.push({ offset, cells, amounts: copy, label, before, neighbors: [lastValues.slice()] });
    } else if (isComplete && (amountCount > 0 || textCount > 1)) this.addRecord(cells);
    // A group's heading, which `Total for north` refers to.
    else if (textCount === 1 && !isBlank(cells[0])) lastValues[0] = cells[0]!;
  }

  /** Whether the candidate has the wrong field count, or a blank cell in a required column. */
  isSparse({ cells, label }: TotalCandidate): boolean {
    if (cells.length !== this.columnCount) return true;
    return cells.some((cell, column) => column !== label?.column && isBlank(cell) && this.isRequired(column));
  }

  /** Whether a blank cell of the candidate is in a column of text or identifiers. A blank amount is often only null. */
  lacksKey(candidate: TotalCandidate): boolean {
    const hasAmounts = (column: number) =>
      this.amountCounts.subarray(column * NOTATION_COUNT, (column + 1) * NOTATION_COUNT).some((count) => count > 0);
    return candidate.cells.some(
      (cell, column) =>
        column < this.columnCount && isBlank(cell) && (!hasAmounts(column) || this.isIdentifier(candidate, column)),
    );
  }

  /** Whether the candidate has text other than its label that no adjacent record has. */
  hasOwnText(candidate: TotalCandidate): boolean {
    const { cells, label, amounts } = candidate;
    const isText = (column: number) => !amounts.hasAmount(column) && !isBlank(cells[column]);
    return cells.some((_, column) => column !== label?.column && isText(column) && !isRepeated(candidate, column));
  }

  /** Whether the candidate's number in `column` is an identifier. The ids 1, 2 and 3 form a sum by coincidence. */
  isIdentifier({ label, amounts }: TotalCandidate, column: number): boolean {
    if (IDENTIFIER_NAME.test(this.columnNames[column]!.replace(/[a-z]I[dD]$/, " id"))) return true;
    return column === 0 && (label === undefined || amounts.values[0] === this.maximums[0]! + 1);
  }

  /** False if the other notation parses more of the column's cells, so that the sum at `index` is incomplete. */
  isColumnNotation(index: number): boolean {
    const start = index - (index % NOTATION_COUNT);
    return this.amountCounts
      .subarray(start, start + NOTATION_COUNT)
      .every((count) => count <= this.amountCounts[index]!);
  }

  private isRequired(column: number): boolean {
    return this.blankCounts[column]! <= this.rowCount * MAX_BLANK_FRACTION;
  }

  private addRecord(cells: readonly string[]): void {
    const { sums, minimums, maximums, units, amounts, candidates } = this;
    this.rowCount++;
    for (let column = 0; column < cells.length; column++) {
      const cell = cells[column]!;
      if (!amounts.hasAmount(column) && isBlank(cell)) this.blankCounts[column]!++;
      else this.lastValues[column] = cell;
    }
    for (let index = 0; index < sums.length; index++) {
      const value = amounts.values[index]!;
      if (!Number.isFinite(value)) continue;
      sums[index]! += value;
      this.amountCounts[index]!++;
      minimums[index] = Math.min(minimums[index]!, value);
      maximums[index] = Math.max(maximums[index]!, value);
      units[index] = Math.min(units[index]!, amounts.units[index]!);
    }
    while (this.firstWithoutNextRow < candidates.length) candidates[this.firstWithoutNextRow++]!.neighbors.push(cells);
  }
}

/** Whether the cell in `column` equals that of an adjacent record, as a group key does. */
export function isRepeated({ cells, neighbors }: TotalCandidate, column: number): boolean {
  return neighbors.some((neighbor) => neighbor[column] === cells[column]);
}

/** Whether the label contains the key of the adjacent group, as `north Total` does. */
export function namesGroup({ label, neighbors }: TotalCandidate): boolean {
  if (!label?.qualifier) return false;
  return neighbors.some((neighbor) => normalizeText(neighbor[label.column] ?? "") === label.qualifier);
}
