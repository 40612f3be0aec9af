import { NOTATION_COUNT } from "./amounts.ts";
import { type CandidateCollector, isRepeated, type PrefixSums, type TotalCandidate } from "./candidates.ts";

/** How well a row's amounts agree with the sums of other rows. */
export const MatchLevel = {
  none: 0,
  /** Some columns agree and the others could be averages; or only a lower bound of the sums is known. */
  partial: 1,
  /** All columns agree, but the numbers are so small that it could be a coincidence. */
  complete: 2,
  significant: 3,
} as const;
export type MatchLevel = (typeof MatchLevel)[keyof typeof MatchLevel];

/** The sums of a range of rows that a total may cover. */
export interface SumScope extends PrefixSums {
  /** True if it includes all records, so that a match is a grand total. */
  readonly isEntireFile: boolean;
  /** True if it continues beyond the rows that were read. */
  readonly isOpen: boolean;
}

/** The maximum relative difference that is attributed to rounding. */
const MAX_ROUNDING_FRACTION = 0.03;
const FLOAT_EPSILON = 1e-9;
/** A record almost never equals the sum of this many others, or matches this many digits of that sum. */
const SIGNIFICANT_ROW_COUNT = 5;
const SIGNIFICANT_DIGITS = 3;
const MIN_OPEN_SCOPE_ROWS = 8;

export function matchSums(candidate: TotalCandidate, scope: SumScope, statistics: CandidateCollector): MatchLevel {
  const { amounts, label } = candidate;
  const { sums, rowCount } = scope;
  const { minimums, maximums } = statistics;
  if (rowCount === 0) return MatchLevel.none;
  let [matchCount, mismatchCount, isSignificant, isImplausible, exceedsSum] = [0, 0, false, false, false];
  for (let column = 0; column < statistics.columnCount; column++) {
    if (!amounts.hasAmount(column)) continue;
    if (statistics.isIdentifier(candidate, column)) {
      // Without a label, a row that has an identifier of its own is a record.
      if (label === undefined && !isRepeated(candidate, column)) return MatchLevel.none;
      continue;
    }
    let [isMatch, isPlausible] = [false, false];
    for (let index = column * NOTATION_COUNT; index < (column + 1) * NOTATION_COUNT; index++) {
      if (!statistics.isColumnNotation(index)) continue;
      const [value, sum, min, max] = [amounts.values[index]!, sums[index]!, minimums[index]!, maximums[index]!];
      const digitCount = countMatchingDigits(value, amounts.units[index]!, sum, statistics.units[index]!, rowCount);
      // A zero matches only if amounts can cancel out. Below a text column (`min > max`), a total has the row count.
      isMatch ||= min > max ? value === rowCount : digitCount > 0 && (value !== 0 || (min < 0 && max > 0));
      // A sum of one term equals that term, and records often repeat each other's values.
      isSignificant ||= digitCount >= SIGNIFICANT_DIGITS && (value !== max || min < 0 || label !== undefined);
      isPlausible ||= value === rowCount || (value >= min && value <= Math.max(max, sum));
      exceedsSum ||= min >= 0 && value > sum && sum > 2 * max;
    }
    if (isMatch) matchCount++;
    else if (!isRepeated(candidate, column)) {
      mismatchCount++;
      isImplausible ||= !isPlausible;
    }
  }
  if (scope.isOpen) return exceedsSum && rowCount >= MIN_OPEN_SCOPE_ROWS ? MatchLevel.partial : MatchLevel.none;
  if (matchCount === 0) return MatchLevel.none;
  const signs = [label !== undefined, matchCount > 1, rowCount >= SIGNIFICANT_ROW_COUNT];
  isSignificant ||= matchCount > mismatchCount && signs.filter(Boolean).length > 1;
  // Without a label, a number that is neither a sum nor an average suggests a record, such as a journal's credit.
  if (isSignificant && rowCount > 1)
    return label === undefined && isImplausible ? MatchLevel.partial : MatchLevel.significant;
  if (mismatchCount === 0) return MatchLevel.complete;
  return isImplausible || rowCount === 1 ? MatchLevel.none : MatchLevel.partial;
}

/** Returns 0 unless `value` equals `sum`, allowing for rounding: a spreadsheet exports numbers as it displays them. */
function countMatchingDigits(value: number, unit: number, sum: number, termUnit: number, termCount: number): number {
  const difference = Math.abs(value - sum);
  if (!Number.isFinite(difference)) return 0;
  const roundingError = (unit + termUnit * Math.min(termCount, 2 * Math.sqrt(termCount))) / 2;
  const epsilon = FLOAT_EPSILON * Math.max(Math.abs(sum), unit);
  if (difference <= epsilon)
    return Math.max(
      Math.abs(value)
        .toExponential()
        .replace(/\.|e.*/g, "").length,
      1,
    );
  if (!(difference <= Math.min(roundingError + epsilon, Math.abs(sum) * MAX_ROUNDING_FRACTION))) return 0;
  return Math.max(Math.floor(Math.log10(Math.abs(sum) / roundingError)), 1);
}
