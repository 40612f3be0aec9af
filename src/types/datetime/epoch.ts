// Epoch numbers: times given as a count of seconds, or of a smaller unit, since 1970.

import { isValidDate } from "./iso-8601.ts";
import type { DateOrder } from "./parser.ts";

/** Each unit is 10 to this power of nanoseconds. */
export const EPOCH_UNITS = { seconds: 9, milliseconds: 6, microseconds: 3, nanoseconds: 0 } as const;
export type EpochUnit = keyof typeof EPOCH_UNITS;

/** The options that resolve ambiguous date and time input. */
export interface DateTimeOptions {
  readonly dateOrder?: DateOrder;
  readonly epochUnit?: EpochUnit;
  /** Set for a job's CSV or JSON Lines output, where 0.2.0 wrote a time outside the years 0 to 9999 as milliseconds. */
  readonly readsExpandedYears?: boolean;
}

export interface DateTimeDescriptor extends DateTimeOptions {
  readonly kind: "date" | "timestamp" | "instant";
}

export const NANOSECONDS_PER_MILLISECOND = 1_000_000n;

/** The years 1973 to 2286. As seconds these are after the year 5000, and as microseconds they are in early 1970. */
const MIN_MILLISECONDS = 1e11;
const MAX_MILLISECONDS = 1e13;
/** The start of 9999-12-31 in epoch seconds. Databases use that date as a sentinel for "no end date". */
const END_OF_TIME_SECONDS = 253_402_214_400;

/** Whether the integer `value` is epoch milliseconds. Without an `epochUnit`, it must have no other plausible meaning. */
export function isEpochMilliseconds(value: number, { epochUnit, readsExpandedYears }: DateTimeOptions): boolean {
  if (epochUnit !== undefined) return epochUnit === "milliseconds";
  const magnitude = Math.abs(value);
  if (magnitude >= 1e12) return magnitude < MAX_MILLISECONDS || (readsExpandedYears === true && isExpandedYear(value));
  if (magnitude < MIN_MILLISECONDS) return value === 0;
  return !isCompactMinute(value) && Math.abs(value - END_OF_TIME_SECONDS) > 2 * 86_400;
}

/** Whether `value` is outside the years 0 to 9999 as milliseconds, and outside 1985 to 2103 as microseconds. */
function isExpandedYear(value: number): boolean {
  if (!Number.isSafeInteger(value) || (value >= 5e14 && value < 4.2e15)) return false;
  return value < -62_167_219_200_000 || value >= 253_402_300_800_000;
}

/** Whether `value` is also a `yyyyMMddHHmm` of the years 1900 to 2099. */
export function isCompactMinute(value: number): boolean {
  const year = Math.floor(value / 1e8);
  const getField = (scale: number) => Math.floor(value / scale) % 100;
  if (year < 1900 || year > 2099) return false;
  return isValidDate(year, getField(1e6), getField(1e4)) && getField(100) < 24 && getField(1) < 60;
}

/** The unit in which `value` is nearest to the present. */
export function suggestEpochUnit(value: number): EpochUnit {
  const magnitude = Math.abs(value);
  if (magnitude < 1e12) return "seconds";
  return magnitude < 1e14 ? "milliseconds" : magnitude < 1e17 ? "microseconds" : "nanoseconds";
}

const DECIMAL = /^([+-]?\d{1,30})(?:\.(\d{1,30}))?(?:e([+-]?\d\d?))?$/i;

/** Converts a decimal number of `unit`s to epoch nanoseconds, rounded down. Undefined if `text` is not a number. */
export function parseEpochNumber(text: string, unit: EpochUnit): bigint | undefined {
  const [, integer, fraction = "", exponent = "0"] = DECIMAL.exec(text) ?? [];
  if (integer === undefined) return undefined;
  const digits = BigInt(integer + fraction);
  const shift = EPOCH_UNITS[unit] + Number(exponent) - fraction.length;
  return shift >= 0 ? digits * 10n ** BigInt(shift) : divideFloor(digits, 10n ** BigInt(-shift));
}

/** Bigint `/` truncates towards zero, which would round a time before 1970 up. */
export function divideFloor(dividend: bigint, divisor: bigint): bigint {
  return dividend / divisor - (dividend % divisor < 0n ? 1n : 0n);
}
