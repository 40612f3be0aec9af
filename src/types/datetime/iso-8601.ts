// The fast path for ISO 8601, with integer arithmetic only: a RegExp or a Date costs more than the rest of a row.
import { DOT, MINUS, SPACE, ZERO } from "../../util/ascii.ts";
import type { ByteSink, ByteSource } from "../../util/bytes.ts";
import { getDigitWord, scanDigits } from "../digits.ts";
import { longCodec } from "../integers.ts";

const [PLUS, COLON, T, Z] = [0x2b, 0x3a, 0x54, 0x5a];
/** " UTC", as a big-endian word. */
const SPACE_UTC = 0x20555443;
const MILLISECONDS_PER_DAY = 86_400_000;
const MONTH_LENGTHS = [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];

/** False if any argument is NaN. */
export function isValidDate(year: number, month: number, day: number): boolean {
  const leapDay = month === 2 && year % 4 === 0 && (year % 100 !== 0 || year % 400 === 0) ? 1 : 0;
  return !Number.isNaN(year) && month <= 12 && day >= 1 && day <= MONTH_LENGTHS[month]! + leapDay;
}

function parseTwoDigits(text: string, index: number): number {
  const tens = text.charCodeAt(index) - ZERO;
  const ones = text.charCodeAt(index + 1) - ZERO;
  return tens >>> 0 <= 9 && ones >>> 0 <= 9 ? tens * 10 + ones : NaN;
}

export function isIsoDate(date: string): boolean {
  if (date.length !== 10 || date.charCodeAt(4) !== MINUS || date.charCodeAt(7) !== MINUS) return false;
  return isValidDate(
    parseTwoDigits(date, 0) * 100 + parseTwoDigits(date, 2),
    parseTwoDigits(date, 5),
    parseTwoDigits(date, 8),
  );
}

// The conversions below use years that start in March: the leap day is then last, and every five months have 153 days.

/** The epoch day of March 1 of `year`. */
const getMarchEpochDay = (year: number) =>
  365 * year + (year >> 2) - Math.floor(year / 100) + Math.floor(year / 400) - 719_468;

const countDaysBefore = (monthsSinceMarch: number) => ((153 * monthsSinceMarch + 2) / 5) | 0;

export function toEpochDay(year: number, month: number, day: number): number {
  return getMarchEpochDay(month > 2 ? year : year - 1) + countDaysBefore((month + 9) % 12) + day - 1;
}

/** The number of days from 1970-01-01 to `date`, which must satisfy `isIsoDate`. */
export function parseEpochDay(date: string): number {
  return toEpochDay(
    parseTwoDigits(date, 0) * 100 + parseTwoDigits(date, 2),
    parseTwoDigits(date, 5),
    parseTwoDigits(date, 8),
  );
}

/** The offset of the decimal point in `2024-05-17T10:05:03.250Z`. */
const SECONDS_END = 19;

/**
 * Parses `2024-05-17T10:05:03.250Z` to epoch milliseconds, rounded down. The `T` may be a space, and the time, fraction
 * and UTC offset are optional. Returns NaN for any other text, and the caller falls back to `parseDateTime`.
 */
export function scanTimestamp({ view }: ByteSource, start: number, end: number): number {
  if (end - start < SECONDS_END) return end - start === 10 ? scanDay(view, start) * MILLISECONDS_PER_DAY : NaN;
  const hasByte = (offset: number, byte: number) => view.getUint8(start + offset) === byte;
  const scanField = (offset: number, digitCount: number) =>
    scanDigits(view, start + offset, start + offset + digitCount);
  if (!((hasByte(10, T) || hasByte(10, SPACE)) && hasByte(13, COLON) && hasByte(16, COLON))) return NaN;
  const [hours, minutes, seconds] = [scanField(11, 2), scanField(14, 2), scanField(17, 2)];
  if (hours > 23 || minutes > 59 || seconds > 59) return NaN;
  const suffix = start + SECONDS_END;
  const isUtcSecond = suffix === end || (suffix + 1 === end && hasByte(SECONDS_END, Z));
  const time = ((hours * 60 + minutes) * 60 + seconds) * 1000 + (isUtcSecond ? 0 : scanSuffix(view, suffix, end));
  return scanDay(view, start) * MILLISECONDS_PER_DAY + time;
}

/** The epoch day of `2024-05-17`, or NaN. */
function scanDay(view: DataView, start: number): number {
  if (view.getUint8(start + 4) !== MINUS || view.getUint8(start + 7) !== MINUS) return NaN;
  const year = scanDigits(view, start, start + 4);
  const month = scanDigits(view, start + 5, start + 7);
  const day = scanDigits(view, start + 8, start + 10);
  return isValidDate(year, month, day) ? toEpochDay(year | 0, month | 0, day) : NaN;
}

/** Parses the text after the seconds. Returns the fraction minus the UTC offset in milliseconds, or NaN. */
function scanSuffix(view: DataView, start: number, end: number): number {
  if (view.getUint8(start) !== DOT) return -scanOffset(view, start, end);
  const fractionEnd = findDigitsEnd(view, start + 1, end);
  if (fractionEnd === start + 1) return NaN;
  return scanFraction(view, start + 1, fractionEnd, 3) - scanOffset(view, fractionEnd, end);
}

function findDigitsEnd(view: DataView, start: number, end: number): number {
  let offset = start;
  while (offset < end && (view.getUint8(offset) - ZERO) >>> 0 <= 9) offset++;
  return offset;
}

/** Parses `digitCount` digits. Digits from `end` on are read as zero. */
function scanFraction(view: DataView, start: number, end: number, digitCount: number): number {
  let value = 0;
  for (let offset = start; offset < start + digitCount; offset++)
    value = value * 10 + (offset < end ? view.getUint8(offset) - ZERO : 0);
  return value;
}

/** Parses an empty range, `Z`, ` UTC`, `+01`, `+0100` or `+01:00` to a UTC offset in milliseconds. Otherwise NaN. */
function scanOffset(view: DataView, start: number, end: number): number {
  const length = end - start;
  if (length === 0) return 0;
  const sign = view.getUint8(start);
  if ((length === 1 && sign === Z) || (length === 4 && view.getInt32(start) === SPACE_UTC)) return 0;
  const hasMinutes = length === 5 || (length === 6 && view.getUint8(start + 3) === COLON);
  if ((sign !== PLUS && sign !== MINUS) || (length !== 3 && !hasMinutes)) return NaN;
  const hours = scanDigits(view, start + 1, start + 3);
  const minutes = hasMinutes ? scanDigits(view, end - 2, end) : 0;
  return hours > 23 || minutes > 59 ? NaN : (hours * 60 + minutes) * (sign === PLUS ? 60_000 : -60_000);
}

/** For text that `scanTimestamp` accepts: the nanoseconds that it rounds away. */
export function scanSubmilliseconds({ view }: ByteSource, start: number, end: number): number {
  const point = start + SECONDS_END;
  if (point >= end || view.getUint8(point) !== DOT) return 0;
  return scanFraction(view, point + 4, findDigitsEnd(view, point + 1, end), 6);
}

const FIRST_DAY = toEpochDay(0, 1, 1);
const LAST_DAY = toEpochDay(9999, 12, 31);
/** The Gregorian calendar repeats every 400 years. */
const DAYS_PER_CYCLE = 146_097;

/** Validates a `t.timestamp` value, and writes it as ISO 8601 in UTC. */
export function writeIsoTimestamp(sink: ByteSink, value: unknown): void {
  writeIsoTime(sink, longCodec.copy(value), 0);
}

/** Writes ISO 8601 in UTC, with a fraction of 0, 3, 6 or 9 digits. `submilliseconds` is in nanoseconds. */
export function writeIsoTime(sink: ByteSink, milliseconds: number, submilliseconds: number): void {
  const days = Math.floor(milliseconds / MILLISECONDS_PER_DAY);
  const time = (milliseconds - days * MILLISECONDS_PER_DAY) | 0;
  sink.reserve(40);
  if (days < FIRST_DAY || days > LAST_DAY) writeExpandedDate(sink, days);
  else writeDate(sink, days | 0);
  writeField(sink, T, (time / 3_600_000) | 0, 2);
  writeField(sink, COLON, ((time / 60_000) | 0) % 60, 2);
  writeField(sink, COLON, ((time / 1000) | 0) % 60, 2);
  if (time % 1000 !== 0 || submilliseconds !== 0) writeField(sink, DOT, time % 1000, 3);
  if (submilliseconds !== 0) sink.writeAscii(String(submilliseconds).padStart(6, "0").replace(/000$/, ""));
  sink.writeByte(Z);
}

/** Writes the year with a sign and six digits, as `Date` does. `days` may be outside the range of `Date`. */
function writeExpandedDate(sink: ByteSink, days: number): void {
  const cycles = Math.floor(days / DAYS_PER_CYCLE);
  const date = new Date((days - cycles * DAYS_PER_CYCLE) * MILLISECONDS_PER_DAY);
  const year = date.getUTCFullYear() + cycles * 400;
  sink.writeAscii((year < 0 ? "-" : "+") + String(Math.abs(year)).padStart(6, "0") + date.toISOString().slice(4, 10));
}

function writeDate(sink: ByteSink, days: number): void {
  let year = (1970 + days / 365.2425) | 0;
  while (getMarchEpochDay(year) > days) year--;
  const daysSinceMarch = days - getMarchEpochDay(year);
  const months = ((5 * daysSinceMarch + 2) / 153) | 0;
  sink.view.setInt32(sink.length, getDigitWord(months < 10 ? year : year + 1), true);
  sink.length += 4;
  writeField(sink, MINUS, ((months + 2) % 12) + 1, 2);
  writeField(sink, MINUS, daysSinceMarch - countDaysBefore(months) + 1, 2);
}

/** Writes the byte `separator`, then `value` with a `digitCount` of 2 or 3. */
function writeField(sink: ByteSink, separator: number, value: number, digitCount: number): void {
  sink.view.setInt32(sink.length, ((getDigitWord(value) >>> (8 * (4 - digitCount))) << 8) | separator, true);
  sink.length += 1 + digitCount;
}
