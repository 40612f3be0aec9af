// Decides which candidates are totals, from three kinds of evidence: the label, missing cells, and the arithmetic.
import { RowAmounts } from "./amounts.ts";
import { type CandidateCollector, namesGroup, type PrefixSums, type TotalCandidate } from "./candidates.ts";
import { MatchLevel, matchSums, type SumScope } from "./sum-match.ts";

export interface TotalRow {
  readonly offset: number;
  /** True if it could also be a record. */
  readonly isAmbiguous: boolean;
  /** True if it covers one group, so that the file has other subtotals. */
  readonly isSubtotal: boolean;
  readonly hasLabel: boolean;
}

/** Whether the rows that were read include the file's first and last. */
export interface Coverage {
  readonly hasStart: boolean;
  readonly hasEnd: boolean;
}

/** Matching is iterated: a misclassified candidate changes a subtotal's sums, which changes those of the grand total. */
const MATCH_PASSES = 3;
const MAX_SUBTOTAL_LEVELS = 8;
/** A label that occurs more often than this without matching a sum is an ordinary value. */
const MAX_UNCONFIRMED_REPEATS = 2;
/** Fewer rows than this may all match, or all fail to, by coincidence, if prices are multiples of each other. */
const MIN_PATTERN_REPEATS = 3;
/** With fewer rows, a record is often near the sum or the mean of the others. */
const MIN_APPROXIMATED_ROWS = 3;
/** A total that is out of date, or includes hidden rows, differs from the sum by at most this fraction. */
const MAX_SUM_DEVIATION = 0.25;

type RowClass = "total" | "ambiguous" | "record";

interface Evidence {
  readonly candidate: TotalCandidate;
  readonly isSparse: boolean;
  readonly lacksKey: boolean;
  readonly hasOwnText: boolean;
  readonly namesGroup: boolean;
  /** Whether only other candidates are between it and the start or end of the file. */
  readonly isAtEdge: boolean;
  match: MatchLevel;
  /** The scope of the best match. */
  scope?: SumScope;
}

export class TotalClassifier {
  private readonly collector: CandidateCollector;
  private readonly coverage: Coverage;
  private readonly evidence: Evidence[];
  /** Candidates with the same label, which are either all totals or all records. */
  private readonly labelGroups: Evidence[][];
  private readonly labelTexts: ReadonlySet<string | undefined>;

  constructor(collector: CandidateCollector, coverage: Coverage) {
    this.collector = collector;
    this.coverage = coverage;
    this.evidence = collector.candidates.map((candidate) => {
      const { rowCount } = candidate.before;
      return {
        candidate,
        isSparse: collector.isSparse(candidate),
        lacksKey: collector.lacksKey(candidate),
        hasOwnText: collector.hasOwnText(candidate),
        namesGroup: namesGroup(candidate),
        isAtEdge: (coverage.hasStart && rowCount === 0) || (coverage.hasEnd && rowCount === collector.rowCount),
        match: MatchLevel.none,
      };
    });
    const getGroupKey = ({ candidate: { label }, namesGroup }: Evidence) =>
      label && `${label.column} ${namesGroup ? label.text.replace(label.qualifier, "") : label.text}`;
    this.labelGroups = [...Map.groupBy(this.evidence, getGroupKey).values()];
    this.labelTexts = new Set(collector.candidates.map(({ label }) => label?.text));
  }

  /** Whether the first or last row could be a total whose sums only the entire file can confirm. */
  hasCandidateAtEdge(includesUnlabelled: boolean): boolean {
    const isPlausible = ({ isAtEdge, isSparse, hasOwnText, candidate }: Evidence) =>
      isAtEdge && (candidate.label !== undefined || (includesUnlabelled && isSparse && !hasOwnText));
    return this.labelGroups.some((group) => group.length <= MAX_UNCONFIRMED_REPEATS && group.some(isPlausible));
  }

  /**
   * The offset of a grand total that is a half or a third of the sums. A compact pivot table has that, because its
   * subtotals have only their group's name.
   */
  findTotalOfRepeatedSums(): number | undefined {
    const { collector } = this;
    const { rowCount } = collector;
    const matchesFraction = (candidate: TotalCandidate, levelCount: number) => {
      const sums = collector.sums.map((sum) => sum / levelCount);
      const match = matchSums(candidate, { sums, rowCount, isEntireFile: true, isOpen: false }, collector);
      return rowCount > levelCount && match >= MatchLevel.complete;
    };
    const isUnexplained = ({ candidate, isAtEdge, match }: Evidence) =>
      isAtEdge && match === MatchLevel.none && candidate.label?.kind === "definite" && candidate.label.qualifier === "";
    return this.evidence
      .filter(isUnexplained)
      .find(({ candidate }) => matchesFraction(candidate, 2) || matchesFraction(candidate, 3))?.candidate.offset;
  }

  /** In file order. */
  findTotals(): TotalRow[] {
    const { evidence } = this;
    this.matchCombinedSubtotals();
    let rowClasses = new Map<Evidence, RowClass>();
    for (let pass = 0; pass < MATCH_PASSES; pass++) {
      this.matchScopes((item) => rowClasses.get(item) === "record");
      rowClasses = this.classifyAll();
    }
    // Labelled rows next to a total belong to the same block, as `Average` and `Total (filtered)` do.
    for (const items of [evidence, evidence.toReversed()]) {
      for (const [index, item] of items.entries()) {
        const previous = items[index - 1];
        const { label, before } = item.candidate;
        const isInBlock =
          previous?.candidate.before.rowCount === before.rowCount && rowClasses.get(previous) === "total";
        const hasStrongLabel = label?.kind === "statistic" || label?.kind === "definite";
        if (isInBlock && (hasStrongLabel || (label && item.isSparse && !item.hasOwnText)))
          rowClasses.set(item, "total");
      }
    }
    return evidence
      .filter((item) => rowClasses.get(item) !== "record")
      .map((item) => ({
        offset: item.candidate.offset,
        isAmbiguous: rowClasses.get(item) === "ambiguous",
        isSubtotal: !item.isAtEdge || item.namesGroup || (item.scope?.isEntireFile === false && !item.scope.isOpen),
        hasLabel: item.candidate.label !== undefined,
      }));
  }

  /** Subtotals add up to the sum of all records, wherever they and the rows of their groups are. */
  private matchCombinedSubtotals(): void {
    const { collector, coverage } = this;
    if (!coverage.hasStart || !coverage.hasEnd) return;
    const getPattern = ({ candidate: { label } }: Evidence) =>
      label && `${label.column} ${label.qualifier ? label.text.replace(label.qualifier, "") : label.text}`;
    for (const [pattern, group] of Map.groupBy(this.evidence, getPattern)) {
      if (pattern === undefined || group.length < 2) continue;
      const combined = new RowAmounts(collector.columnCount);
      for (const { amounts } of group.map(({ candidate }) => candidate)) {
        for (const [index, value] of amounts.values.entries()) combined.values[index]! += value;
        combined.units.set(amounts.units);
      }
      const scope = { sums: collector.sums, rowCount: collector.rowCount, isEntireFile: false, isOpen: false };
      const match = matchSums({ ...group[0]!.candidate, amounts: combined, neighbors: [] }, scope, collector);
      if (match >= MatchLevel.complete && group.some((item) => item.isSparse || item.namesGroup))
        for (const item of group) Object.assign(item, { match, scope });
    }
  }

  /** Matches each candidate against the groups above and below it, which include the candidates that are records. */
  private matchScopes(isRecord: (item: Evidence) => boolean): void {
    const { collector, coverage, evidence } = this;
    const zero: PrefixSums = { sums: new Float64Array(collector.sums.length), rowCount: 0 };
    let added = zero;
    const bounds = evidence.map((item) => {
      const { before, amounts } = item.candidate;
      const start = addSums(before, added);
      if (!isRecord(item)) return { start, end: start };
      added = addSums(added, { sums: amounts.values.map((value) => value || 0), rowCount: 1 });
      return { start, end: addSums(before, added) };
    });
    const all = addSums(collector, added);
    const tryScope = (item: Evidence, from: PrefixSums, to: PrefixSums, isOpen: boolean) => {
      const { sums, rowCount } = addSums(to, from, -1);
      const isEntireFile = rowCount === all.rowCount - +isRecord(item) && coverage.hasStart && coverage.hasEnd;
      const scope = { sums, rowCount, isEntireFile, isOpen };
      const match = matchSums(item.candidate, scope, collector);
      if (match > item.match) Object.assign(item, { match, scope });
    };

    // The nth of several adjacent totals covers the rows since the last run of at least n totals.
    const levelStarts: PrefixSums[] = [];
    let level = 0;
    for (const [index, item] of evidence.entries()) {
      const { start } = bounds[index]!;
      level = levelStarts[0]?.rowCount === start.rowCount ? Math.min(level + 1, MAX_SUBTOTAL_LEVELS) : 0;
      tryScope(item, zero, start, !coverage.hasStart);
      for (const from of levelStarts.slice(0, level + 1)) tryScope(item, from, start, false);
      if (!isRecord(item)) levelStarts[level] = start;
    }
    let groupEnd: PrefixSums | undefined;
    for (let index = evidence.length - 1; index >= 0; index--) {
      const [item, { end }] = [evidence[index]!, bounds[index]!];
      tryScope(item, end, all, !coverage.hasEnd);
      if (groupEnd) tryScope(item, end, groupEnd, false);
      if (!isRecord(item)) groupEnd = end;
    }
  }

  private classifyAll(): Map<Evidence, RowClass> {
    const rowClasses = new Map<Evidence, RowClass>();
    const hasSeveralSums = this.evidence.filter((item) => item.candidate.label && isConfirmed(item)).length > 1;
    for (const group of this.labelGroups) {
      const isLabelled = group[0]!.candidate.label !== undefined;
      const confirmed = group.filter(isConfirmed);
      const refuted = group.filter(({ match, isSparse }) => match === MatchLevel.none && !(isLabelled && isSparse));
      // In such a group a match is a coincidence, unless it is clearly the grand total.
      const isOrdinary = refuted.length > 0 && (!isLabelled || refuted.length >= confirmed.length);
      const isCoincidence =
        (isOrdinary || (!isLabelled && confirmed.length < MIN_PATTERN_REPEATS)) &&
        group.every(this.resemblesRecord, this);
      const best = isOrdinary ? MatchLevel.none : confirmed.reduce<number>((max, { match }) => Math.max(max, match), 0);
      // The collector's maximums omit these records, which are many if their name is a common one.
      const maximums = this.collector.maximums.map((_, index) =>
        refuted.reduce((max, { candidate }) => Math.max(max, Math.abs(candidate.amounts.values[index]!) || 0), 0),
      );
      const exceedsGroup = ({ candidate }: Evidence) =>
        refuted.length < MIN_PATTERN_REPEATS ||
        candidate.amounts.values.some((value, index) => Math.abs(value) > maximums[index]!);
      for (const item of group) {
        const isGrandTotal = item.isAtEdge && item.scope?.isEntireFile && item.match === MatchLevel.significant;
        const isExempt = group.length === 1 || isGrandTotal || (isLabelled && item.isSparse && isConfirmed(item));
        if (item.candidate.label?.kind === "statistic")
          rowClasses.set(item, this.classifyStatistic(item, group.length));
        else if (isOrdinary && !(isExempt && exceedsGroup(item))) rowClasses.set(item, "record");
        else if (isCoincidence && item.match > MatchLevel.none && confirmed.length > 0)
          rowClasses.set(item, isOrdinary || group.length === 1 ? "record" : "ambiguous");
        else if (isLabelled) rowClasses.set(item, this.classifyLabelled(item, best > MatchLevel.none, hasSeveralSums));
        else
          rowClasses.set(
            item,
            classifyUnlabelled(item, Math.max(best, isConfirmed(item) ? item.match : MatchLevel.none)),
          );
      }
    }
    return rowClasses;
  }

  private classifyLabelled(item: Evidence, isGroupConfirmed: boolean, hasSeveralSums: boolean): RowClass {
    const { candidate, match, scope, isSparse, hasOwnText, isAtEdge } = item;
    const { kind, qualifier, column } = candidate.label!;
    // In a list of words or keys, a lower-case `total` is an ordinary value.
    const isLowerCaseWord = /^\p{Ll}+$/u.test(candidate.cells[column]!);
    const hasStrongLabel = kind === "definite" || item.namesGroup;
    if (match === MatchLevel.none) {
      if (isLowerCaseWord && !candidate.amounts.values.some(Number.isFinite)) return "record";
      // A total need not be a sum: it may count distinct users, or include rows that a filter hides.
      if (isSparse && (isGroupConfirmed || (kind === "definite" && isAtEdge))) return "total";
      // A pivot table of averages has a `Grand Total` too.
      if (isAtEdge && kind === "definite" && qualifier === "" && !isLowerCaseWord && !hasOwnText) return "ambiguous";
      if (isAtEdge && kind === "exact" && !hasOwnText && this.approximatesSum(candidate)) return "ambiguous";
      const looksLikeTotal = kind === "definite" ? isAtEdge || isSparse : kind === "exact" && isAtEdge && isSparse;
      return looksLikeTotal && this.exceedsAllRecords(candidate) ? "ambiguous" : "record";
    }
    const isCleanMatch = match >= MatchLevel.complete && !hasOwnText;
    if (scope!.isOpen) {
      if (kind === "partial" && !hasStrongLabel && !isSparse) return "record";
      return isSparse || hasStrongLabel ? "total" : isAtEdge ? "ambiguous" : "record";
    }
    if (scope!.rowCount === 1 && !isGroupConfirmed && !hasSeveralSums) {
      if (!isCleanMatch || !scope!.isEntireFile) return isCleanMatch && isSparse && hasStrongLabel ? "total" : "record";
      return isSparse || kind === "definite" ? "total" : kind === "exact" || hasStrongLabel ? "ambiguous" : "record";
    }
    if (hasStrongLabel || (isSparse && (kind === "exact" || !hasOwnText))) return "total";
    if (isAtEdge && scope!.isEntireFile) {
      const mayBeWordCount = isLowerCaseWord && !candidate.amounts.values.some((value) => value >= 10);
      if (kind === "exact")
        return (isCleanMatch && !mayBeWordCount) || match === MatchLevel.significant ? "total" : "ambiguous";
      if (match === MatchLevel.significant) return hasOwnText ? "ambiguous" : "total";
      return isCleanMatch ? "ambiguous" : "record";
    }
    // Statistical tables have complete rows for the category "Total", which a job may be looking for.
    return match === MatchLevel.significant || (hasSeveralSums && match >= MatchLevel.complete)
      ? "ambiguous"
      : "record";
  }

  private classifyStatistic({ candidate, namesGroup, isAtEdge, hasOwnText }: Evidence, groupSize: number): RowClass {
    const { text, qualifier } = candidate.label!;
    // Excel ends a list that has `north Average` with `Grand Average`.
    if (qualifier !== "")
      return namesGroup && this.labelTexts.has(text.replace(qualifier, "grand")) ? "total" : "record";
    const { sums, rowCount } = this.collector;
    const { values, units } = candidate.amounts;
    const isMean = (value: number, index: number) =>
      this.isVaried(index) && Math.abs(value - sums[index]! / rowCount) <= units[index]! / 2;
    return isAtEdge && groupSize === 1 && !hasOwnText && values.some(isMean) ? "ambiguous" : "record";
  }

  /** Whether its amounts are within the records' range, and neither its label nor its scope indicates a total. */
  private resemblesRecord({ candidate, scope, namesGroup }: Evidence): boolean {
    if (namesGroup || candidate.label?.kind === "definite" || scope?.isEntireFile) return false;
    const { minimums, maximums } = this.collector;
    const isOutOfRange = (value: number, index: number) =>
      this.collector.isColumnNotation(index) && (value > maximums[index]! || value < Math.min(minimums[index]!, 0));
    return !candidate.amounts.values.some(isOutOfRange);
  }

  private approximatesSum({ amounts }: TotalCandidate): boolean {
    const { sums, maximums } = this.collector;
    return amounts.values.some(
      (value, index) =>
        this.isVaried(index) &&
        value > maximums[index]! * (1 + 2 * MAX_SUM_DEVIATION) &&
        Math.abs(value - sums[index]!) <= sums[index]! * MAX_SUM_DEVIATION,
    );
  }

  /** Whether all records were read, and have enough different amounts at `index` to compare with. */
  private isVaried(index: number): boolean {
    const { minimums, maximums, rowCount } = this.collector;
    const { hasStart, hasEnd } = this.coverage;
    const isComparable = rowCount >= MIN_APPROXIMATED_ROWS && this.collector.isColumnNotation(index);
    return hasStart && hasEnd && isComparable && minimums[index]! < maximums[index]!;
  }

  private exceedsAllRecords({ amounts }: TotalCandidate): boolean {
    const { maximums } = this.collector;
    return amounts.values.some((value, index) => Number.isFinite(maximums[index]) && value > maximums[index]!);
  }
}

function classifyUnlabelled(item: Evidence, groupMatch: number): RowClass {
  const { match, scope, isSparse, lacksKey, hasOwnText, isAtEdge } = item;
  if (!isSparse || hasOwnText || match === MatchLevel.none) return "record";
  if (scope!.isOpen) return isAtEdge ? "ambiguous" : "record";
  if (groupMatch < MatchLevel.complete)
    return isAtEdge && scope!.isEntireFile && scope!.rowCount > 1 ? "ambiguous" : "record";
  return groupMatch === MatchLevel.significant && lacksKey ? "total" : "ambiguous";
}

/** A match with a single row is no evidence, because records repeat values. */
function isConfirmed({ match, scope }: Evidence): boolean {
  return match > MatchLevel.none && scope!.rowCount > 1;
}

function addSums(left: PrefixSums, right: PrefixSums, sign = 1): PrefixSums {
  const sums = left.sums.map((sum, index) => sum + sign * right.sums[index]!);
  return { sums, rowCount: left.rowCount + sign * right.rowCount };
}
