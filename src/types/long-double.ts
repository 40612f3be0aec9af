// Parses a double that is printed with all of its 16 or 17 digits, as Python, R and JavaScript print one. The digits exceed
// 2^53, so they are divided by the power of ten in double-double arithmetic.
import { DOT, MINUS, ZERO } from "../util/ascii.ts";
import type { ByteSource } from "../util/bytes.ts";
import { getProductError } from "../util/product-error.ts";

/** The powers of ten that a double represents exactly. */
const EXACT_POWERS = Float64Array.from({ length: 23 }, (_, power) => Number(`1e${power}`));
/** Below this, an integer with one more digit still fits an int32. */
const HIGH_LIMIT = 1e8;
const MAX_LOW_DIGITS = 9;
/** Far above the relative error of the corrected quotient, which is below 2^-77. */
const ERROR_BOUND = 2 ** -70;

/** Returns NaN unless the range is `-?\d+\.\d*` with at most 18 significant digits, and its rounding is certain. */
export function scanLongDouble({ view }: ByteSource, start: number, end: number): number {
  const first = view.getUint8(start) === MINUS ? start + 1 : start;
  // The digits are the integer `high * 10^lowDigits + low`.
  let high = 0;
  let low = 0;
  let lowDigits = 0;
  let point = -1;
  for (let offset = first; offset < end; offset++) {
    const digit = view.getUint8(offset) - ZERO;
    if (digit >>> 0 > 9) {
      if (digit !== DOT - ZERO || point >= 0 || offset === first) return NaN;
      point = offset;
    } else if (high < HIGH_LIMIT) high = (Math.imul(high, 10) + digit) | 0;
    else {
      low = (Math.imul(low, 10) + digit) | 0;
      lowDigits++;
    }
  }
  if (point < 0 || end - point > EXACT_POWERS.length || lowDigits > MAX_LOW_DIGITS) return NaN;
  const lowScale = EXACT_POWERS[lowDigits]!;
  const divisor = EXACT_POWERS[end - point - 1]!;
  const dividend = high * lowScale;
  const quotient = dividend / divisor;
  const remainder = dividend - quotient * divisor - getProductError(quotient, divisor);
  const correction = (remainder + (getProductError(high, lowScale) + low)) / divisor;
  const margin = quotient * ERROR_BOUND;
  const value = quotient + (correction + margin);
  if (value !== quotient + (correction - margin)) return NaN;
  return first > start ? -value : value;
}
