// Reads a column's values as numbers, with both decimal marks at once: only the entire input shows which one it uses.
import { EXACT_DIGITS, POWERS_OF_TEN } from "../../types/digits.ts";
import {
  createNumberNormalizer,
  DECIMAL_NOTATION,
  INFINITY_NOTATION,
  type NumberFormat,
  type NumberNormalizer,
} from "../../types/number-format.ts";
import { COMMA, DOT, MINUS, ZERO } from "../../util/ascii.ts";
import type { ByteSource } from "../../util/bytes.ts";

export type DecimalMark = NonNullable<NumberFormat["decimal"]>;
type ThousandsSeparator = NumberFormat["thousands"];

/** The limit of `toExponential`. */
const MAX_NUMBER_LENGTH = 100;
/** Far more than the relative error of accumulating digits in a double. */
const ROUNDING_MARGIN = 1e-12;

const normalizers = new Map<string, NumberNormalizer>();

/** The values of a column, as read with one decimal mark. */
export class NumberRange {
  /** False if some value is not a number, or has a leading zero that a number would lose. */
  isValid = true;
  min = Infinity;
  max = -Infinity;
  /** The extremes of the integers beyond ±2^53, which `min` and `max` exclude. */
  largeMin: bigint | undefined = undefined;
  largeMax: bigint | undefined = undefined;
  private roundedLargeMin = Infinity;
  private roundedLargeMax = -Infinity;
  /** The least and the greatest number of fraction digits. */
  minScale = MAX_NUMBER_LENGTH;
  maxScale = 0;
  /** True if a value has an exponent, or is infinite. */
  needsDouble = false;
  /** True if a double would lose digits of some value. */
  exceedsDouble = false;
  /** True if a value may be a code or a phone number, such as `12E3`, `+4930123` or `555 123`. */
  hasCodeSyntax = false;
  thousands: ThousandsSeparator = undefined;

  add(value: number, scale: number): void {
    if (value < this.min) this.min = value;
    if (value > this.max) this.max = value;
    if (scale < this.minScale) this.minScale = scale;
    if (scale > this.maxScale) this.maxScale = scale;
  }

  addInteger(value: bigint): void {
    const rounded = Number(value);
    if (Number.isSafeInteger(rounded)) return void this.add(rounded, 0);
    this.minScale = 0;
    this.roundedLargeMin = Math.min(this.roundedLargeMin, rounded);
    this.roundedLargeMax = Math.max(this.roundedLargeMax, rounded);
    this.exceedsDouble ||= String(rounded) !== String(value);
    if (this.largeMin === undefined || value < this.largeMin) this.largeMin = value;
    if (this.largeMax === undefined || value > this.largeMax) this.largeMax = value;
  }

  /** True if an integer near `rounded` is between two earlier ones, so that adding it would have no effect. */
  encloses(rounded: number): boolean {
    const margin = Math.abs(rounded) * ROUNDING_MARGIN;
    return this.exceedsDouble && rounded - margin > this.roundedLargeMin && rounded + margin < this.roundedLargeMax;
  }

  setThousands(separator: ThousandsSeparator): void {
    this.thousands ??= separator;
    if (separator !== undefined && separator !== this.thousands) this.isValid = false;
  }

  /** The slow path, which accepts what the numeric types' parsers do. */
  addText(text: string, decimal: DecimalMark): void {
    // Most long numbers are the shortest form of a double.
    const pointIndex = decimal === "." && !text.includes("e") ? text.indexOf(".") : -1;
    const value = pointIndex < 0 ? NaN : Number(text);
    if (pointIndex >= 0 && String(value) === text) return void this.add(value, text.length - pointIndex - 1);
    const isPlain = decimal === "." && DECIMAL_NOTATION.test(text);
    const thousands = isPlain ? undefined : findThousandsSeparator(text, decimal);
    const normalized = isPlain ? text : getNormalizer(decimal, thousands)(text);
    this.setThousands(thousands);
    if (normalized !== undefined && text.length <= MAX_NUMBER_LENGTH) this.addNormalized(normalized, thousands);
    else if (INFINITY_NOTATION.test(text)) {
      this.add(text.startsWith("-") ? -Infinity : Infinity, 0);
      this.needsDouble = true;
    } else this.isValid = false;
  }

  private addNormalized(text: string, thousands: ThousandsSeparator): void {
    const [, sign, integerPart = "", fraction, exponent] = DECIMAL_NOTATION.exec(text)!;
    const value = Number(text);
    if ((integerPart.length > 1 && integerPart[0] === "0") || !Number.isFinite(value)) this.isValid = false;
    if (fraction === undefined)
      this.hasCodeSyntax ||= sign === "+" || thousands === " " || (exponent !== undefined && /^\d/.test(exponent));
    if (fraction === undefined && exponent === undefined) return void this.addInteger(BigInt(text));
    this.add(value, fraction?.length ?? 0);
    this.needsDouble ||= exponent !== undefined;
    this.exceedsDouble ||= String(value) !== text && !hasDigits(value, integerPart + (fraction ?? ""));
  }

  /** `other` may be a structured clone, which has no methods. */
  merge(other: NumberRange): void {
    this.isValid &&= other.isValid;
    this.min = Math.min(this.min, other.min);
    this.max = Math.max(this.max, other.max);
    for (const value of [other.largeMin, other.largeMax]) if (value !== undefined) this.addInteger(value);
    this.minScale = Math.min(this.minScale, other.minScale);
    this.maxScale = Math.max(this.maxScale, other.maxScale);
    this.needsDouble ||= other.needsDouble;
    this.exceedsDouble ||= other.exceedsDouble;
    this.hasCodeSyntax ||= other.hasCodeSyntax;
    this.setThousands(other.thousands);
  }

  getExtremes(): [min: number | bigint, max: number | bigint] {
    const { min, max, largeMin, largeMax } = this;
    return [largeMin && largeMin < min ? largeMin : min, largeMax && largeMax > max ? largeMax : max];
  }
}

export class NumberStatistics {
  readonly point = new NumberRange();
  readonly comma = new NumberRange();

  get isValid(): boolean {
    return this.point.isValid || this.comma.isValid;
  }

  /** The fast path is for digits with at most one separator. */
  add(source: ByteSource, start: number, end: number): void {
    const { view } = source;
    const { point, comma } = this;
    const first = view.getUint8(start) === MINUS ? start + 1 : start;
    let digits = 0;
    let integerEnd = end;
    for (let offset = first; offset < end; offset++) {
      const byte = view.getUint8(offset);
      if ((byte - ZERO) >>> 0 <= 9) digits = digits * 10 + (byte - ZERO);
      else if ((byte === DOT || byte === COMMA) && integerEnd === end && offset > first) integerEnd = offset;
      else return void this.addText(source.decodeUtf8(start, end));
    }
    if (first > start) digits = 0 - digits;
    const startsWithZero = view.getUint8(first) === ZERO;
    if (end === first || (startsWithZero && integerEnd - first > 1)) point.isValid = comma.isValid = false;
    else if (end - first > EXACT_DIGITS) {
      // Most long integers change nothing, which their rounded value shows.
      if (integerEnd < end || !point.encloses(digits) || !(comma.encloses(digits) || !comma.isValid))
        this.addText(source.decodeUtf8(start, end));
    } else if (integerEnd === end) {
      point.add(digits, 0);
      comma.add(digits, 0);
    } else {
      const scale = end - integerEnd - 1;
      const isPoint = view.getUint8(integerEnd) === DOT;
      const grouped = isPoint ? comma : point;
      (isPoint ? point : comma).add(digits / POWERS_OF_TEN[scale]!, scale);
      if (scale !== 3 || integerEnd - first > 3 || startsWithZero) grouped.isValid = false;
      else {
        grouped.setThousands(isPoint ? "." : ",");
        grouped.add(digits, 0);
      }
    }
  }

  private addText(text: string): void {
    if (this.point.isValid) this.point.addText(text.trim(), ".");
    if (this.comma.isValid) this.comma.addText(text.trim(), ",");
  }

  merge(other: NumberStatistics): void {
    this.point.merge(other.point);
    this.comma.merge(other.comma);
  }
}

function findThousandsSeparator(text: string, decimal: DecimalMark): ThousandsSeparator {
  const separator = /\d([.,'’\s])\d/.exec(text)?.[1];
  if (separator === undefined || separator === decimal) return undefined;
  return separator === "." || separator === "," ? separator : /\s/.test(separator) ? " " : "'";
}

function getNormalizer(decimal: DecimalMark, thousands: ThousandsSeparator): NumberNormalizer {
  return normalizers.getOrInsertComputed(decimal + thousands, () => createNumberNormalizer({ decimal, thousands }));
}

/** True if printing `value` gives back the significant ones of `digits`, in the shortest form or at their precision. */
function hasDigits(value: number, digits: string): boolean {
  const significant = digits.replace(/^0+|0+$/g, "");
  const isPrinted = (fractionDigits?: number) =>
    value.toExponential(fractionDigits).replace(/e.*|\D/g, "") === significant;
  return significant === "" || isPrinted() || isPrinted(significant.length - 1);
}
