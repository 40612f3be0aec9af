// The statistics of `mapshard count`, in exact decimal arithmetic: with doubles, 0.1 + 0.2 would exceed 0.3.

import { sum } from "../../aggregate/combiners.ts";
import type { CsvOptions } from "../../formats/csv/options.ts";
import type { Cell } from "../../formats/table/cell.ts";
import { EXACT_DIGITS, MAX_DIGITS, POWERS_OF_TEN, parseScaled } from "../../types/digits.ts";
import { bigintCodec } from "../../types/integers.ts";
import { t } from "../../types/t.ts";
import { Type } from "../../types/type.ts";
import { ZERO } from "../../util/ascii.ts";
import { formatValue } from "../../util/formatting.ts";
import { BLANK, DecimalParser, suggestNullsFlag, suggestNumberFlags, TEXT } from "./decimal-parser.ts";
import type { Statistic } from "./spec.ts";

/** One field of a group's aggregate state: its type and its combiner. */
export type Accumulator = readonly [type: Type<unknown>, combine: unknown];

/** A minimum or maximum. Its exact value is the shortest notation of `approximation` plus `residual`, 0 up to 15 digits. */
type Extreme = [approximation: number, residual: number];

// A sum has four limbs: the integer part, 6 decimal places, the next 12, and a bigint for values with more places.
const MICRO_SCALE = 6;
const ATTO_SCALE = 18;
const MILLION = 10 ** MICRO_SCALE;

/** Accepts numbers and bigints as terms, and sums to a bigint of any size. */
const unboundedInteger = new Type<unknown>(
  "unboundedInteger",
  { kind: "bigint" },
  { ...bigintCodec, copy: (term) => term },
);
const EXTREME = t.tuple(t.double, t.double);

// These return a new tuple instead of `a` or `b`, so that V8's escape analysis can remove the allocation.
function combineMin(a: Extreme, b: Extreme): Extreme {
  return [Math.min(a[0], b[0]), a[0] < b[0] ? a[1] : a[0] > b[0] ? b[1] : Math.min(a[1], b[1])];
}

function combineMax(a: Extreme, b: Extreme): Extreme {
  return [Math.max(a[0], b[0]), a[0] > b[0] ? a[1] : a[0] < b[0] ? b[1] : Math.max(a[1], b[1])];
}

export class ColumnAggregate extends DecimalParser {
  /** The index of each statistic's first accumulator, or 0 if it is not requested. */
  private readonly sumIndex: number;
  private readonly minIndex: number;
  private readonly maxIndex: number;
  private readonly min: Extreme = [Infinity, 0];
  private readonly max: Extreme = [-Infinity, 0];

  /** Appends the accumulators that `statistics` need to `accumulators`. */
  constructor(column: string, statistics: readonly Statistic[], accumulators: Accumulator[], options: CsvOptions) {
    super(column, options);
    const appendAccumulators = (isRequested: boolean, ...fields: Accumulator[]) =>
      isRequested ? accumulators.push(...fields) - fields.length : 0;
    const sumTypes = [t.long, unboundedInteger, t.long, unboundedInteger, unboundedInteger];
    const needsSum = statistics.includes("sum") || statistics.includes("mean");
    this.sumIndex = appendAccumulators(needsSum, ...sumTypes.map((type): Accumulator => [type, sum]));
    this.minIndex = appendAccumulators(statistics.includes("min"), [EXTREME, combineMin]);
    this.maxIndex = appendAccumulators(statistics.includes("max"), [EXTREME, combineMax]);
  }

  /** Sets this column's fields of `terms` to what `cell` contributes. */
  setTerms(terms: unknown[], cell: Cell): void {
    const integer = this.scanSmallInteger(cell);
    if (integer < 0) this.setAnyTerms(terms, cell);
    else {
      this.setSum(terms, 1, integer, 0, 0, 0);
      this.setExtremes(terms, integer, integer, 0);
    }
  }

  /** Returns "" if the group has no number in this column. */
  formatStatistic(statistic: Statistic, totals: readonly unknown[]): string {
    if (statistic === "min" || statistic === "max")
      return formatExtreme(totals[statistic === "min" ? this.minIndex : this.maxIndex] as Extreme);
    const [count, integer, micros, attos, remainder] = totals.slice(this.sumIndex) as SumTotals;
    if (count === 0) return "";
    let units = integer * BigInt(MILLION) + BigInt(micros);
    let scale = MICRO_SCALE;
    if (attos !== 0n || remainder !== 0n) [units, scale] = [rescale(units, scale, ATTO_SCALE) + attos, ATTO_SCALE];
    if (remainder !== 0n) [units, scale] = [rescale(units, scale, MAX_DIGITS) + remainder, MAX_DIGITS];
    return statistic === "sum" ? formatDecimal(units, scale) : String(divideDecimal(units, scale, count));
  }

  private setAnyTerms(terms: unknown[], cell: Cell): void {
    const kind = this.scanCell(cell);
    if (kind === BLANK || (kind === TEXT && !this.parseCell(cell))) {
      this.setSum(terms, 0, 0, 0, 0, 0);
      this.setExtremes(terms, Infinity, -Infinity, 0);
      return;
    }
    const { start, point, end } = this;
    if (this.exponent !== 0 || end - point > MICRO_SCALE + 1 || point - start > EXACT_DIGITS - MICRO_SCALE) {
      if (this.sumIndex > 0) this.setLongSum(terms);
      if (this.minIndex + this.maxIndex > 0) this.setLongExtremes(terms);
      return;
    }
    const { view } = this.cell.source;
    let micros = 0;
    for (let offset = point + 1; offset < end; offset++) micros = micros * 10 + view.getUint8(offset) - ZERO;
    if (micros > 0) micros *= POWERS_OF_TEN[MICRO_SCALE - (end - point - 1)]!;
    const integer = this.applySign(this.integerPart);
    this.setSum(terms, 1, integer, this.applySign(micros), 0, 0);
    // Both operands of the division are exact, so it rounds once.
    const value = (integer * MILLION + this.applySign(micros)) / MILLION;
    this.setExtremes(terms, value, value, 0);
  }

  /** The slow path, for a number with separators. Returns false if `cell` is blank, and throws if it is not a number. */
  private parseCell(cell: Cell): boolean {
    const text = cell.toString();
    if (this.parseText(text, cell)) return true;
    if (text.trim() === "") return false;
    const isFormatted = /\p{Nd}/u.test(text) && !text.startsWith("#");
    const hint = isFormatted
      ? "Save the column as plain numbers, such as -4.5, with no unit or other formatting."
      : suggestNullsFlag(text);
    throw this.createError(`expected a number, found ${formatValue(text)}`, suggestNumberFlags(text) ?? hint);
  }

  /** Never returns -0. */
  private applySign(magnitude: number): number {
    return this.isNegative ? 0 - magnitude : magnitude;
  }

  private setLongSum(terms: unknown[]): void {
    const { start, point, end } = this;
    const { view } = this.cell.source;
    let [integer, micros, attos] = [0, 0, 0];
    let power = this.exponent + point - start;
    for (let offset = start; offset < end; offset++) {
      if (offset === point) continue;
      const digit = view.getUint8(offset) - ZERO;
      power--;
      if (digit === 0) continue;
      if (power >= EXACT_DIGITS || power < -ATTO_SCALE) {
        this.setBigintSum(terms);
        return;
      }
      if (power >= 0) integer += digit * POWERS_OF_TEN[power]!;
      else if (power >= -MICRO_SCALE) micros += digit * POWERS_OF_TEN[power + MICRO_SCALE]!;
      else attos += digit * POWERS_OF_TEN[power + ATTO_SCALE]!;
    }
    this.setSum(terms, 1, this.applySign(integer), this.applySign(micros), this.applySign(attos), 0);
  }

  private setBigintSum(terms: unknown[]): void {
    const integer = parseScaled(this.cell.toString(), 0);
    this.setSum(terms, 1, integer ?? 0, 0, 0, integer === undefined ? this.parseUnits() : 0);
  }

  private setLongExtremes(terms: unknown[]): void {
    const text = this.cell.toString();
    const approximation = Number(text) + 0;
    const isShort = this.end - this.start <= EXACT_DIGITS && Math.abs(this.exponent) < 290;
    let residual = 0;
    if (!isShort && String(approximation) !== text) {
      const difference = this.parseUnits() - toUnits(approximation);
      residual = Number(`${difference}e-${MAX_DIGITS}`);
      if (!Number.isFinite(approximation) || toUnits(residual) !== difference) throw this.createPrecisionError(30);
    }
    this.setExtremes(terms, approximation, approximation, residual);
  }

  private parseUnits(): bigint {
    const units = parseScaled(this.cell.toString(), MAX_DIGITS);
    if (units === undefined) throw this.createPrecisionError(MAX_DIGITS);
    return units;
  }

  private createPrecisionError(maxDigits: number): Error {
    const reason = `${formatValue(this.cell.toString())} needs more than ${maxDigits} digits`;
    return this.createError(reason, "Round the column's numbers, or use mapshard sort, which compares them exactly.");
  }

  private setSum(terms: unknown[], count: number, integer: Term, micros: number, attos: number, remainder: Term): void {
    const { sumIndex } = this;
    if (sumIndex === 0) return;
    terms[sumIndex] = count;
    terms[sumIndex + 1] = integer;
    terms[sumIndex + 2] = micros;
    terms[sumIndex + 3] = attos;
    terms[sumIndex + 4] = remainder;
  }

  private setExtremes(terms: unknown[], minValue: number, maxValue: number, residual: number): void {
    const { minIndex, maxIndex, min, max } = this;
    if (minIndex > 0) {
      min[0] = minValue;
      min[1] = residual;
      terms[minIndex] = min;
    }
    if (maxIndex > 0) {
      max[0] = maxValue;
      max[1] = residual;
      terms[maxIndex] = max;
    }
  }
}

type Term = number | bigint;
type SumTotals = [count: number, integer: bigint, micros: number, attos: bigint, remainder: bigint];

/** The shortest notation of `value`, times 10^`MAX_DIGITS`. */
function toUnits(value: number): bigint {
  return parseScaled(String(value), MAX_DIGITS) ?? 0n;
}

function rescale(units: bigint, fromScale: number, toScale: number): bigint {
  return units * 10n ** BigInt(toScale - fromScale);
}

/** `units` / 10^`scale` / `divisor`, as the nearest double. */
function divideDecimal(units: bigint, scale: number, divisor: number): number {
  const denominator = divisor * 10 ** scale;
  if (Number.isSafeInteger(Number(units)) && Number.isSafeInteger(denominator)) return Number(units) / denominator;
  const guardedScale = scale + 40;
  return Number(`${rescale(units, scale, guardedScale) / BigInt(divisor)}e-${guardedScale}`);
}

function formatExtreme([approximation, residual]: Extreme): string {
  if (residual !== 0) return formatDecimal(toUnits(approximation) + toUnits(residual), MAX_DIGITS);
  return Number.isFinite(approximation) ? String(approximation) : "";
}

/** Formats `units` / 10^`scale` exactly. As in JavaScript, a very small value or many trailing zeros get an exponent. */
function formatDecimal(units: bigint, scale: number): string {
  if (units <= 0n) return units === 0n ? "0" : `-${formatDecimal(-units, scale)}`;
  const allDigits = String(units);
  let length = allDigits.length;
  while (allDigits[length - 1] === "0") length--;
  const digits = allDigits.slice(0, length);
  const point = allDigits.length - scale;
  if (point < -5 || point - length > 20)
    return `${digits[0]}${length > 1 ? "." : ""}${digits.slice(1)}e${point > 0 ? "+" : ""}${point - 1}`;
  if (point <= 0) return `0.${"0".repeat(-point)}${digits}`;
  return point >= length ? digits.padEnd(point, "0") : `${digits.slice(0, point)}.${digits.slice(point)}`;
}
