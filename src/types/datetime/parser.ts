// The date and time parser that the types and the built-in commands share. docs/types.md lists its input formats.
import { ZERO } from "../../util/ascii.ts";
import { isValidDate, toEpochDay } from "./iso-8601.ts";

export const DATE_ORDERS = ["dmy", "mdy", "ymd"] as const;
/** The order of the fields in a date such as 01/02/03. */
export type DateOrder = (typeof DATE_ORDERS)[number];

export interface DateTime {
  readonly status: "valid";
  /** Rounded down, so `nanosecond` is never negative. */
  readonly epochSeconds: number;
  readonly nanosecond: number;
  /** The UTC offset of the text, or 0 if it has none. */
  readonly offsetSeconds: number;
  /** The date of the text, before the offset is applied. */
  readonly year: number;
  readonly month: number;
  readonly day: number;
}

/** Text that has the syntax of a date, but identifies no instant. */
export interface DateTimeError {
  /** `ambiguous`: it needs a `dateOrder`. `invalid`: a field is out of range or missing, or the time zone is unknown. */
  readonly status: "ambiguous" | "invalid";
  /** A clause for an error message: "2023-02 has no day 29". */
  readonly reason: string;
}

/** The date at the start of the input. */
interface DateMatch {
  /** The text of the three fields, in input order. */
  readonly fields: readonly [string, string, string];
  /** The order of `fields`, if the syntax implies one. */
  readonly order: DateOrder | undefined;
  readonly length: number;
}

interface TimeMatch {
  /** NaN if a field is out of range. A leap second counts as second 59. */
  readonly secondOfDay: number;
  readonly nanosecond: number;
  readonly isLeapSecond: boolean;
  readonly zone: string | undefined;
}

const SECONDS_PER_DAY = 86_400;
/** Bounds the running time of the regular expressions. */
const MAX_LENGTH = 200;
/** POSIX's `%y`: 69 is 1969, and 68 is 2068. */
const PIVOT_YEAR = 69;

const MONTHS = "january february march april may june july august september october november december".split(" ");
/** Starts at epoch day 0, 1970-01-01, which was a Thursday. */
const WEEKDAYS = ["thu", "fri", "sat", "sun", "mon", "tue", "wed"];
const MONTH_PREFIXES = MONTHS.map((name) => name.slice(0, 3));

function compilePattern(source: TemplateStringsArray, ...parts: string[]): RegExp {
  return new RegExp(String.raw(source, ...parts), "i");
}

const DATE_START = compilePattern`^\s*\[?(?:[+-]?\d|(?:${[...MONTH_PREFIXES, ...WEEKDAYS].join("|")})\D{1,24}\d)`;
const WEEKDAY = compilePattern`^(${WEEKDAYS.join("|")})(?:(?:s|nes|rs?|ur)?(?:day)?)\.?,? `;

const DAY = String.raw`(\d\d?)(?:st|nd|rd|th)?`;
const MONTH_NAME = String.raw`([a-z]{3,9})\.?`;
/** The 12 of `Mar 1, 12:00:00` is not a year, but the 24 of SAS's `01MAR24:12:00:00` is. */
const YEAR = String.raw`(\d{4}|\d\d(?!:(?!\d\d:\d\d:)))(?!\d)`;
const SEPARATOR = String.raw`(?:[-/:]|\. ?)`;
/** The last three capture groups are the fields. Named groups would double the parse time. */
const DATE_PATTERNS: readonly (readonly [RegExp, DateOrder | undefined])[] = [
  [compilePattern`^(?=.\d+([-/:.]) ?\d+\1)(\d{4}|[+-]\d{4,6}(?=-))${SEPARATOR}(\d\d?)${SEPARATOR}(\d\d?)(?!\d)`, "ymd"],
  [compilePattern`^(?=\d+([-/.]) ?\d+\1)(\d\d?)${SEPARATOR}(\d\d?)${SEPARATOR}${YEAR}`, undefined],
  [compilePattern`^(\d{4})(\d\d)(\d\d)`, "ymd"],
  [compilePattern`^${DAY}\.?(?:[-/ ]| of )?${MONTH_NAME},?[-/ ]?${YEAR}`, "dmy"],
  [compilePattern`^${MONTH_NAME}[-/ ]${DAY}(?!\d),?[-/ ]?${YEAR}`, "mdy"],
  [compilePattern`^(\d{4})[-/ ]?${MONTH_NAME}[-/ ]?${DAY}(?!\d)`, "ymd"],
  [compilePattern`^(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]`, "ymd"],
];
/** C's `asctime`, `date`, Git and Java put the year after the time, and syslog omits it. */
const ASCTIME = /^([a-z]{3,9} \d\d?|\d\d? [a-z]{3,9}) (\d\d?:\d\d.*?)(?: (\d{4})((?: .*)?))?$/i;

const FRACTION = String.raw`(?:[.,](\d+))?`;
/** Matches the M of AM or PM, but not of America/Lima. */
const MERIDIEM = String.raw`\.? ?m(?=\b|z|utc|gmt)\.?`;
const DAY_PERIOD = `(?: ?([ap])${MERIDIEM})?`;
const CLOCK = String.raw`(\d\d?)(?=:| ?[ap]${MERIDIEM})(?::(\d\d)(?::(\d\d)${FRACTION})?)?${DAY_PERIOD}`;
const BEFORE_TIME = "(?:[-T:_]|[.,]? (?:at |- )?)";
const ZONE = " ?([-+−a-z].*)?";
/** The text after a date. The capture groups are hour, minute, second, fraction, day period and zone. */
const TIME_PATTERNS = [
  compilePattern`^${BEFORE_TIME}${CLOCK}${ZONE}$`,
  compilePattern`^T(\d\d)(?:(\d\d)(?:(\d\d)${FRACTION})?)?()${ZONE}$`,
  // Oracle and Db2.
  compilePattern`^${BEFORE_TIME}(\d\d?)\.(\d\d)\.(\d\d)${FRACTION}${DAY_PERIOD}${ZONE}$`,
];
/** Without a `T`, a time with no separators is accepted only after a date with no separators. */
const COMPACT_TIME = compilePattern`^[-_ ]?(\d\d)(\d\d)(?:(\d\d)(?:(?:[.,]|(?=\d{3}$))(\d+))?)?()${ZONE}$`;
const TIME_OF_DAY = compilePattern`^${CLOCK}$`;
const MIDNIGHT: TimeMatch = { secondOfDay: 0, nanosecond: 0, isLeapSecond: false, zone: undefined };

/** Locales pad with no-break spaces, and `asctime` with two spaces. */
function normalizeSpaces(text: string): string {
  return text.trim().replace(/\s{2,}|[^\S ]/g, " ");
}

function createInvalid(reason: string): DateTimeError {
  return { status: "invalid", reason };
}

/**
 * Parses a date, with or without a time. A time without a zone is UTC, so the result does not depend on the machine.
 * Returns undefined for text that is not a date, which includes any number but a valid `20240301` or `20240301120000`.
 */
export function parseDateTime(text: string, dateOrder?: DateOrder): DateTime | DateTimeError | undefined {
  if (!DATE_START.test(text)) return undefined;
  let normalized = normalizeSpaces(text);
  if (normalized.length > MAX_LENGTH) return undefined;
  if (normalized[0] === "[" && normalized.endsWith("]")) normalized = normalized.slice(1, -1);
  const weekday = WEEKDAY.exec(normalized);
  if (weekday !== null) normalized = normalized.slice(weekday[0].length);

  const asctime = ASCTIME.exec(normalized);
  if (asctime === null) return parseDateThenTime(normalized, dateOrder, weekday?.[1]);
  const [, monthAndDay, time, year, zone = ""] = asctime;
  const result = parseDateThenTime(`${monthAndDay} ${year ?? 2000} ${time}${zone}`, dateOrder, undefined, true);
  return result && year === undefined ? createInvalid("the year is missing") : result;
}

function parseDateThenTime(
  text: string,
  dateOrder: DateOrder | undefined,
  weekday: string | undefined,
  isAsctime = false,
): DateTime | DateTimeError | undefined {
  const date = matchDate(text);
  if (date === undefined) return undefined;
  const { fields, order } = date;
  const rest = text.slice(date.length);
  const isCompact = date.length === 8 && /^\d{8}/.test(text);
  const time = rest === "" || rest === "." ? MIDNIGHT : matchTime(rest, isCompact);
  if (time === undefined) return undefined;

  if (order === "ymd" || (order !== undefined && fields[2].length === 4)) {
    const result = resolveDateTime(fields, order, time, order === "dmy" && !isAsctime);
    // Digits that are not a valid date are a number or an identifier.
    return isCompact && result?.status === "invalid" && !/^T|:/i.test(rest) ? undefined : result;
  }
  // With a month name, only the position of the year can be ambiguous, as in 20-Feb-21.
  const orders = order === "dmy" ? (["dmy", "ymd"] as const) : order === "mdy" ? (["mdy"] as const) : DATE_ORDERS;
  if (dateOrder !== undefined)
    return resolveDateTime(fields, orders.find((other) => other === dateOrder) ?? orders[0], time, order === "dmy");

  const candidates = orders.map((other) => resolveDateTime(fields, other, time, order === "dmy"));
  const [first] = candidates;
  // RFC 822 and RFC 850 have two-digit years. The weekday confirms the century.
  if (order !== undefined && first?.status === "valid" && getWeekday(first) === weekday?.toLowerCase()) return first;
  if (!candidates.some((candidate) => candidate?.status === "valid")) return first;
  const reason = order === undefined ? "the order of day and month is unknown" : "the year has two digits";
  return { status: "ambiguous", reason };
}

function matchDate(text: string): DateMatch | undefined {
  for (const [pattern, order] of DATE_PATTERNS) {
    const match = pattern.exec(text);
    if (match === null) continue;
    const last = match.length - 1;
    return { fields: [match[last - 2]!, match[last - 1]!, match[last]!], order, length: match[0].length };
  }
  return undefined;
}

function matchTime(text: string, isCompact: boolean): TimeMatch | undefined {
  for (const pattern of TIME_PATTERNS) {
    const match = pattern.exec(text);
    if (match !== null) return readTime(match);
  }
  const match = isCompact ? COMPACT_TIME.exec(text) : null;
  return match === null ? undefined : readTime(match);
}

function readTime(match: RegExpExecArray): TimeMatch {
  const [hour, minute, second] = [toInteger(match[1]), toInteger(match[2]), toInteger(match[3])];
  const [fraction, dayPeriod, zone] = [match[4], match[5], match[6]];
  const isValid = hour <= (dayPeriod ? 12 : 23) && minute <= 59 && second <= 60;
  const hourOfDay = dayPeriod ? (hour % 12) + (dayPeriod.toLowerCase() === "p" ? 12 : 0) : hour;
  return {
    secondOfDay: isValid ? (hourOfDay * 60 + minute) * 60 + Math.min(second, 59) : NaN,
    nanosecond: fraction === undefined ? 0 : toInteger(fraction.slice(0, 9).padEnd(9, "0")),
    isLeapSecond: second === 60,
    zone,
  };
}

/** Avoids `Number`, which calls into V8's runtime for each new string. */
function toInteger(digits = ""): number {
  let value = 0;
  for (let index = 0; index < digits.length; index++) value = value * 10 + digits.charCodeAt(index) - ZERO;
  return value;
}

function readYear(text: string): number {
  if (text.length > 4) return Number(text) + 0;
  const year = toInteger(text);
  return text.length > 2 ? year : year + (year < PIVOT_YEAR ? 2000 : 1900);
}

/** Parses a month's number, or a prefix of its English name. Returns undefined for any other word. */
function readMonth(text: string): number | undefined {
  if (text.length <= 2) return toInteger(text);
  const prefix = text.toLowerCase();
  return MONTHS.findIndex((month) => month.startsWith(prefix)) + 1 || undefined;
}

function getWeekday({ year, month, day }: DateTime): string {
  return WEEKDAYS.at(toEpochDay(year, month, day) % 7)!;
}

/** Returns undefined if the month or the zone is not recognized as one, which means that the text is not a date. */
function resolveDateTime(
  fields: DateMatch["fields"],
  order: DateOrder,
  { secondOfDay, nanosecond, isLeapSecond, zone }: TimeMatch,
  isRfc2822: boolean,
): DateTime | DateTimeError | undefined {
  const month = readMonth(fields[order === "mdy" ? 0 : 1]);
  if (month === undefined) return undefined;
  const year = readYear(fields[order === "ymd" ? 0 : 2]);
  const day = toInteger(fields[order === "dmy" ? 0 : order === "mdy" ? 1 : 2]);
  const localSeconds = toEpochDay(year, month, day) * SECONDS_PER_DAY + secondOfDay;
  const offsetSeconds = zone === undefined ? 0 : resolveOffset(zone, localSeconds, isRfc2822);
  if (offsetSeconds === undefined) return undefined;
  if (month < 1 || month > 12) return createInvalid(`there is no month ${month}`);
  if (!isValidDate(year, month, day)) return createInvalid(`month ${month} of ${year} has no day ${day}`);
  if (Number.isNaN(secondOfDay)) return createInvalid("the hour, minute or second is out of range");
  if (typeof offsetSeconds === "string") return createInvalid(offsetSeconds);
  const epochSeconds = localSeconds - offsetSeconds;
  // As in Temporal, a leap second repeats the second before it, which is the last of a UTC day.
  if (isLeapSecond && (epochSeconds + 1) % SECONDS_PER_DAY !== 0) return createInvalid("second 60 is out of range");
  return { status: "valid", epochSeconds, nanosecond, offsetSeconds, year, month, day };
}

/** Parses a time such as `9:05`, `10:30:15.5` or `1:05 PM` to nanoseconds since midnight. Undefined for other text. */
export function parseTimeOfDay(text: string): number | undefined {
  const match = /^\s*\d\d?[:\sap]/i.test(text) ? TIME_OF_DAY.exec(normalizeSpaces(text)) : null;
  if (match === null) return undefined;
  const { secondOfDay, nanosecond, isLeapSecond } = readTime(match);
  return Number.isNaN(secondOfDay) || isLeapSecond ? undefined : secondOfDay * 1e9 + nanosecond;
}

// Time zones.

/** UTC offsets in hours, only for abbreviations that are unambiguous worldwide. IST, BST and CST are not. */
const ABBREVIATIONS = new Map(
  Object.entries({
    ...{ Z: 0, UT: 0, UTC: 0, GMT: 0, WET: 0, WEST: 1, CET: 1, CEST: 2, EET: 2, EEST: 3 },
    ...{ EDT: -4, MDT: -6, PDT: -7, HKT: 8, JST: 9, AEST: 10, AEDT: 11, NZST: 12, NZDT: 13 },
  }),
);
/** RFC 2822 defines these for its own format. Its CST is omitted, because servers in China use it for +08:00. */
const RFC_2822_ABBREVIATIONS = new Map(Object.entries({ EST: -5, CDT: -5, MST: -7, PST: -8 }));

const OFFSET = /^(?:UTC?|GMT)? ?([-+−])(\d\d|\d(?!\d))(?:(:?)(\d\d)(?:\3(\d\d))?)?$/i;
const IANA_NAME = /^[A-Z][A-Za-z]+(?:\/[\w+-]+){1,2}$/;
/** Redundant text after an offset: JavaScript's `(Central European Time)`, RFC 9557's `[Europe/Paris]`, Go's `CET m=+0.1`. */
const ANNOTATION =
  /(?<=[\dZTC])(?: ?\(.*\)|(?:\[[^\]]+\])+)$|(?<=\d)(?: (?:(?!BC)[A-Z][A-Za-z]{1,4}|[+-]\d+))?(?: m=[+-][\d.]+)?$/;

/**
 * The UTC offset of `zone` in seconds, at the local time `localSeconds`. Returns an error reason if the zone is invalid
 * or ambiguous, and undefined if `zone` does not have the syntax of a time zone.
 */
function resolveOffset(zone: string, localSeconds: number, isRfc2822: boolean): number | string | undefined {
  const name = zone.replace(ANNOTATION, "");
  const offset = OFFSET.exec(name);
  if (offset !== null) {
    const [, sign, hours, , minutes = "0", seconds = "0"] = offset;
    if (Number(hours) > 23 || Number(minutes) > 59 || Number(seconds) > 59) return `the offset ${name} is out of range`;
    const magnitude = (Number(hours) * 60 + Number(minutes)) * 60 + Number(seconds);
    return sign === "+" ? magnitude : 0 - magnitude;
  }
  const abbreviation = name.toUpperCase();
  const hours = ABBREVIATIONS.get(abbreviation) ?? (isRfc2822 ? RFC_2822_ABBREVIATIONS.get(abbreviation) : undefined);
  if (hours !== undefined) return hours * 3600;
  if (IANA_NAME.test(name)) return resolveIanaOffset(name, localSeconds);
  return /^[A-Z]{1,4}[TK]$/.test(name) ? `the time zone abbreviation ${name} is ambiguous or unknown` : undefined;
}

function resolveIanaOffset(name: string, localSeconds: number): number | string {
  try {
    const local = Temporal.Instant.fromEpochMilliseconds(localSeconds * 1000).toZonedDateTimeISO("UTC");
    return local.toPlainDateTime().toZonedDateTime(name, { disambiguation: "reject" }).offsetNanoseconds / 1e9;
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    return `the time zone ${name} is unknown, or skips or repeats that time`;
  }
}
