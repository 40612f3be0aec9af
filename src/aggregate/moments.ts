// Variance, covariance and correlation. The textbook formula, n Σxy - Σx Σy, cancels catastrophically in floating point,
// and Welford's algorithm depends on the order of the values. With exact sums the formula has neither fault.
//
// Σx is a double sum of exact-sum.ts. Σxy is an expansion: each slot accumulates the rounding errors of the one before it.
import { getProductError } from "../util/product-error.ts";
import type { AggregateState } from "./aggregate-state.ts";
import { FRACTION_BITS, getExactDoubleSum, getRoundingError, splitMantissa, toFixedPoint } from "./exact-sum.ts";

export const PRODUCT_SLOT_COUNT = 4;

/** In this range a product and its rounding error neither overflow nor underflow. */
export const MIN_MAGNITUDE = 2 ** -400;
export const MAX_MAGNITUDE = 2 ** 400;

export function addProduct(state: AggregateState, slot: number, x: number, y: number): void {
  if (hasModerateMagnitude(x) && hasModerateMagnitude(y)) {
    addToExpansion(state, slot, 0, x * y);
    addToExpansion(state, slot, 1, getProductError(x, y));
  } else if (x !== 0 && y !== 0) addProductToOverflow(state, slot, x, y);
}

export function addBigintProduct(state: AggregateState, slot: number, x: number | bigint, y: number | bigint): void {
  if (isExactAsNumber(x) && isExactAsNumber(y)) addProduct(state, slot, Number(x), Number(y));
  else addProductToOverflow(state, slot, x, y);
}

/** A factor that is not finite is ignored here, because it makes Σx or Σy not finite. */
function addProductToOverflow(state: AggregateState, slot: number, x: number | bigint, y: number | bigint): void {
  const toUnits = (factor: number | bigint) =>
    typeof factor === "bigint" ? factor << FRACTION_BITS : Number.isFinite(factor) ? toFixedPoint(factor) : 0n;
  state.addOverflow(slot, toUnits(x) * toUnits(y));
}

/** Adds `term` to the expansion at `slot`, from its component `firstIndex` on. */
export function addToExpansion(state: AggregateState, slot: number, firstIndex: number, term: number): void {
  const { slots } = state;
  let carry = term;
  for (let index = slot + firstIndex; carry !== 0 && index < slot + PRODUCT_SLOT_COUNT; index++) {
    const previous = slots[index]!;
    slots[index] = previous + carry;
    carry = getRoundingError(previous, carry, previous + carry);
  }
  if (carry !== 0) state.addOverflow(slot, toFixedPoint(carry) << FRACTION_BITS);
}

function hasModerateMagnitude(value: number): boolean {
  return Math.abs(value) > MIN_MAGNITUDE && Math.abs(value) < MAX_MAGNITUDE;
}

function isExactAsNumber(value: number | bigint): boolean {
  return typeof value === "number" || Number.isSafeInteger(Number(value));
}

/** `mantissa` times 2 to the power of the even `exponent`. It may be outside the range of a double. */
interface Comoment {
  readonly mantissa: number;
  readonly exponent: number;
}

/** Returns n Σxy - Σx Σy, rounded once. The last three parameters are the first slots of those sums. */
export function getComoment(state: AggregateState, count: number, x: number, y: number, xy: number): Comoment {
  const { slots } = state;
  if (!Number.isFinite(slots[x]) || !Number.isFinite(slots[y])) return { mantissa: NaN, exponent: 0 };
  const minuend = count * slots[xy]!;
  const subtrahend = slots[x]! * slots[y]!;
  // Both paths round the same exact difference, so the result does not depend on which one a state takes.
  if (
    Math.abs(minuend) + Math.abs(subtrahend) <= Number.MAX_SAFE_INTEGER &&
    isIntegerInFirstSlot(state, x, 2) &&
    isIntegerInFirstSlot(state, y, 2) &&
    isIntegerInFirstSlot(state, xy, PRODUCT_SLOT_COUNT)
  )
    return { mantissa: minuend - subtrahend + 0, exponent: 0 };
  let products = 0n;
  for (let index = xy; index < xy + PRODUCT_SLOT_COUNT; index++)
    if (slots[index] !== 0) products += toFixedPoint(slots[index]!);
  const sumOfX = getExactDoubleSum(state, x);
  const units =
    BigInt(count) * ((products << FRACTION_BITS) + (state.getOverflow(xy) ?? 0n)) -
    sumOfX * (x === y ? sumOfX : getExactDoubleSum(state, y));
  const { mantissa, exponent } = splitMantissa(units < 0n ? -units : units);
  return { mantissa: units < 0n ? -mantissa : mantissa, exponent: exponent - 2 * Number(FRACTION_BITS) };
}

function isIntegerInFirstSlot(state: AggregateState, slot: number, slotCount: number): boolean {
  for (let index = slot + 1; index < slot + slotCount; index++) if (state.slots[index] !== 0) return false;
  return Number.isInteger(state.slots[slot]) && state.getOverflow(slot) === undefined;
}

/** The sample covariance of at least two pairs. The products were multiplied by `scaleFactor`. */
export function finalizeCovariance({ mantissa, exponent }: Comoment, count: number, scaleFactor: number): number {
  return ((mantissa / (count * (count - 1))) * 2 ** (exponent / 2) * 2 ** (exponent / 2)) / scaleFactor;
}

/** The sample standard deviation of at least two values, which were multiplied by `scaleFactor`. */
export function finalizeDeviation({ mantissa, exponent }: Comoment, count: number, scaleFactor: number): number {
  return (Math.sqrt(mantissa / (count * (count - 1))) * 2 ** (exponent / 2)) / scaleFactor;
}

/** Pearson's coefficient, or null if x or y is constant. */
export function finalizeCorrelation(xy: Comoment, xx: Comoment, yy: Comoment): number | null {
  if (xx.mantissa === 0 || yy.mantissa === 0) return null;
  const scale = 2 ** (xy.exponent - (xx.exponent + yy.exponent) / 2);
  return Math.max(-1, Math.min(1, (xy.mantissa / Math.sqrt(xx.mantissa * yy.mantissa)) * scale));
}
