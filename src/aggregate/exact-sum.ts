// Exact sums, which do not depend on the order of their terms, and so not on splits, spills or workers.
// An integer sum uses one slot. A double sum uses two, high and low. What the slots cannot hold overflows to a bigint.
import { textCodec } from "../types/strings.ts";
import type { Type } from "../types/type.ts";
import type { ByteSink, ByteSource } from "../util/bytes.ts";
import { createJobError } from "../util/errors.ts";
import type { AggregateState } from "./aggregate-state.ts";

/** The overflow of a double sum is a fixed-point number, whose unit is the smallest double. */
export const FRACTION_BITS = 1074n;

export function addInteger(state: AggregateState, slot: number, term: number): void {
  const total = state.slots[slot]! + term;
  if (Math.abs(total) <= Number.MAX_SAFE_INTEGER) state.slots[slot] = total;
  else {
    // Resetting the slot lets the following terms take the fast path again.
    state.addOverflow(slot, BigInt(state.slots[slot]!) + BigInt(term));
    state.slots[slot] = 0;
  }
}

/** The nearest double to an integer sum. */
export function roundIntegerSum(state: AggregateState, slot: number): number {
  const overflow = state.getOverflow(slot);
  return overflow === undefined ? state.slots[slot]! : Number(BigInt(state.slots[slot]!) + overflow);
}

/** Throws if the sum is out of range for `type`. The terms of a decimal were multiplied by `scaleFactor`. */
export function finalizeIntegerSum(
  state: AggregateState,
  slot: number,
  type: Type<unknown>,
  scaleFactor: number,
): unknown {
  const { kind } = type.descriptor;
  const overflow = state.getOverflow(slot);
  const getExactSum = () => BigInt(state.slots[slot]!) + (overflow ?? 0n);
  try {
    if (kind === "bigint") return type.codec.copy(getExactSum());
    return type.codec.copy(roundIntegerSum(state, slot) / scaleFactor);
  } catch {
    const widerType = kind === "int" ? "t.long" : kind === "long" ? "t.bigint" : "t.double";
    const total = scaleFactor === 1 ? getExactSum() : Number(getExactSum()) / scaleFactor;
    throw createJobError(`The sum ${total} does not fit ${type.baseType.name}.`, `Use ${widerType} for this value.`);
  }
}

/** The exact difference between `a + b` and its rounded result `sum` (Knuth's two-sum). */
export function getRoundingError(a: number, b: number, sum: number): number {
  const roundedB = sum - a;
  return a - (sum - roundedB) + (b - roundedB);
}

export function addDouble(state: AggregateState, slot: number, term: number): void {
  const { slots } = state;
  const high = slots[slot]! + term;
  const error = getRoundingError(slots[slot]!, term, high);
  const low = slots[slot + 1]! + error;
  if (getRoundingError(slots[slot + 1]!, error, low) === 0) {
    slots[slot] = high;
    slots[slot + 1] = low;
  } else if (Number.isFinite(term) && Number.isFinite(slots[slot])) state.addOverflow(slot, toFixedPoint(term));
  else slots[slot] = high;
}

export function addBigintToDoubles(state: AggregateState, slot: number, term: bigint): void {
  const rounded = Number(term);
  if (Number.isSafeInteger(rounded)) addDouble(state, slot, rounded);
  else state.addOverflow(slot, term << FRACTION_BITS);
}

export function finalizeDoubleSum(state: AggregateState, slot: number): number {
  const high = state.slots[slot]!;
  const low = state.slots[slot + 1]!;
  if (!Number.isFinite(high)) return high;
  if (state.getOverflow(slot) !== undefined) return fromFixedPoint(getExactDoubleSum(state, slot));
  return low === 0 ? high : high + low;
}

/** For a double sum with a bigint among its terms: a bigint if the sum is an integer. */
export function finalizeMixedSum(state: AggregateState, slot: number): number | bigint {
  const high = state.slots[slot]!;
  if (!Number.isFinite(high)) return high;
  if (Number.isInteger(high) && state.slots[slot + 1] === 0 && state.getOverflow(slot) === undefined)
    return BigInt(high);
  const units = getExactDoubleSum(state, slot);
  return BigInt.asUintN(Number(FRACTION_BITS), units) === 0n ? units >> FRACTION_BITS : fromFixedPoint(units);
}

/** The mean of finite terms is finite, even if their sum is not. */
export function finalizeDoubleMean(state: AggregateState, slot: number, count: number): number {
  const total = finalizeDoubleSum(state, slot);
  if (Number.isFinite(total) || !Number.isFinite(state.slots[slot])) return total / count;
  return fromFixedPoint(getExactDoubleSum(state, slot) / BigInt(count));
}

/** A double sum of finite terms, in fixed point. */
export function getExactDoubleSum(state: AggregateState, slot: number): bigint {
  return toFixedPoint(state.slots[slot]!) + toFixedPoint(state.slots[slot + 1]!) + (state.getOverflow(slot) ?? 0n);
}

const doubleBits = new DataView(new ArrayBuffer(8));

/** Returns the finite `value` as a multiple of the smallest double, 2^-1074. */
export function toFixedPoint(value: number): bigint {
  doubleBits.setFloat64(0, Math.abs(value));
  const exponent = doubleBits.getUint16(0) >> 4;
  const fraction = BigInt.asUintN(52, doubleBits.getBigUint64(0));
  const units = exponent === 0 ? fraction : (fraction | (1n << 52n)) << BigInt(exponent - 1);
  return value < 0 ? -units : units;
}

function fromFixedPoint(units: bigint): number {
  if (units < 0n) return -fromFixedPoint(-units);
  const { mantissa, exponent } = splitMantissa(units);
  return mantissa * 2 ** (exponent - Number(FRACTION_BITS));
}

/** Rounds the non-negative `value` to the 53 bits of `mantissa`, times 2 to the power of the even `exponent`. */
export function splitMantissa(value: bigint): { mantissa: number; exponent: number } {
  const exponent = Math.max(4 * value.toString(16).length - 64, 0);
  const highBits = value >> BigInt(exponent);
  // The sticky bit records that a dropped bit was set, so that a near tie rounds correctly.
  return { mantissa: Number(highBits << BigInt(exponent) === value ? highBits : highBits | 1n), exponent };
}

/**
 * Writes the first of a sum's `slotCount` slots, and the byte 0 if that is all. Otherwise the byte 1 is followed by the
 * other slots, and by 0, or 1 and the overflow as decimal text.
 */
export function writeSum(state: AggregateState, slot: number, slotCount: number, sink: ByteSink): void {
  const { slots } = state;
  const overflow = state.getOverflow(slot);
  let hasRemainder = overflow !== undefined;
  for (let index = 1; index < slotCount; index++) hasRemainder ||= slots[slot + index] !== 0;
  sink.writeDouble(slots[slot]!);
  sink.writeByte(hasRemainder ? 1 : 0);
  if (!hasRemainder) return;
  for (let index = 1; index < slotCount; index++) sink.writeDouble(slots[slot + index]!);
  sink.writeByte(overflow === undefined ? 0 : 1);
  if (overflow !== undefined) textCodec.writeValue(sink, String(overflow));
}

export function readSum(state: AggregateState, slot: number, slotCount: number, source: ByteSource): void {
  state.slots[slot] = source.readDouble();
  const hasRemainder = source.readByte() === 1;
  for (let index = 1; index < slotCount; index++) state.slots[slot + index] = hasRemainder ? source.readDouble() : 0;
  if (hasRemainder) mergeOverflow(state, slot, source);
}

export function mergeOverflow(state: AggregateState, slot: number, source: ByteSource): void {
  if (source.readByte() === 1) state.addOverflow(slot, BigInt(textCodec.readValue(source)));
}
