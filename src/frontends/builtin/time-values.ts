// What `sort` parses in addition to `parseDateTime`'s formats: months, quarters, times of day and durations.
import { type DateOrder, parseDateTime, parseTimeOfDay } from "../../types/datetime/parser.ts";
import { getSecondsPerUnit } from "./quantities.ts";

/** Bounds the running time of the regular expressions. */
const MAX_LENGTH = 80;

/** Each rewrites a month, a quarter or a year as its first day. */
const PERIODS: readonly (readonly [RegExp, (first: string, second: string) => string])[] = [
  [/^([a-z]{3,9})\.?,?[-/ ](\d{4})$/i, (month, year) => `1 ${month} ${year}`],
  [/^(\d{4})[-/ ]([a-z]{3,9})$/i, (year, month) => `1 ${month} ${year}`],
  [/^(0?[1-9]|1[0-2])[-/.]((?:19|20)\d\d)$/, (month, year) => `${year}-${month}-1`],
  [/^(\d{4})[-/](0?[1-9]|1[0-2])$/, (year, month) => `${year}-${month}-1`],
  [/^((?:19|20)\d\d)(?:M|[年년] ?)(0?[1-9]|1[0-2])[月월]?$/, (year, month) => `${year}-${month}-1`],
  [/^H([12])[-/ ](\d{4})$/, (half, year) => `${year}-${Number(half) * 6 - 5}-1`],
  [
    /^(?:Q(?=\d\D)|(?=\dQ))([1-4])(?:Q ?|[-/ ](?:FY)?)(\d{4})$/,
    (quarter, year) => `${year}-${Number(quarter) * 3 - 2}-1`,
  ],
  [/^(\d{4})[-/ ]?Q([1-4])$/, (year, quarter) => `${year}-${Number(quarter) * 3 - 2}-1`],
  [/^([12]\d{3})()$/, (year) => `${year}-1-1`],
];

/** Like `parseDateTime`, but also parses a month, a quarter, a half-year or a year, as its first day. */
export function parseDateOrPeriod(text: string, dateOrder: DateOrder | undefined): ReturnType<typeof parseDateTime> {
  for (const [pattern, toFirstDay] of PERIODS) {
    const match = pattern.exec(text);
    if (match !== null) return parseDateTime(toFirstDay(match[1]!, match[2]!));
  }
  return parseDateTime(text, dateOrder);
}

const MONTH =
  "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?)\\.?";
const UNSUPPORTED_DATES = [
  String.raw`${MONTH}[-/ ]'?\d\d?(?:st|nd|rd|th)?$`,
  String.raw`\d\d?(?:st|nd|rd|th)?[-/ ]${MONTH}$`,
  String.raw`\d\d?/\d\d?(?: \d\d?:\d\d.*)?$`,
  String.raw`\d\d?[-/.]\d\d?[-/.](?:19|20)\d\d[ ,T]`,
  String.raw`(?:\p{L}+\.?,? )?\d\d?\.?(?:[-/ ]| de )\p{L}{3,12}\.?(?:[-/ ]| de )(?:19|20)\d\d(?:$| г|,? \d\d?:)`,
  String.raw`(?:Q[1-4](?: ?['’]| FY|[- ])|[1-4]Q)\d\d$`,
];
let unsupportedDate: RegExp | undefined;

/** Whether `text` is a date without a year or in a language other than English. Its byte order is not chronological. */
export function isUnsupportedDate(text: string): boolean {
  unsupportedDate ??= new RegExp(`^(?:${UNSUPPORTED_DATES.join("|")})`, "iu");
  if (unsupportedDate.test(text)) return true;
  const word = /^(\p{L}{3,12})\.?(?:[- ]| de )(?:19|20)\d\d$/u.exec(text)?.[1];
  return word !== undefined && isMonthName(word);
}

const MONTH_LOCALES = ["de", "es", "fr", "it", "nl", "pl", "pt", "ru", "sv", "tr"];
let monthNames: readonly string[] | undefined;

/** Whether `word` is a prefix of a month's name in one of `MONTH_LOCALES`. */
function isMonthName(word: string): boolean {
  monthNames ??= MONTH_LOCALES.flatMap((locale) => {
    const { format } = new Intl.DateTimeFormat(locale, { month: "long", timeZone: "UTC" });
    return Array.from({ length: 12 }, (_, month) => format(Date.UTC(2001, month)).toLowerCase());
  });
  return monthNames.some((name) => name.startsWith(word.toLowerCase()));
}

/** Optional days, as Python, PostgreSQL, pandas, .NET and Slurm write them, then `h:mm`, optional seconds and a fraction. */
const CLOCK =
  /^(?:([-+]?\d+) ?d(?:ays?)?,? )?([-+−]?)(?:(\d+)[.-](?=\d\d:\d\d:))?(\d+):([0-5]\d)(?::([0-5]\d))?([.,]\d+)?$/;
const DURATION_TERM = /(\d+(?:[.,]\d{1,2}|\.\d+)?) ?(\p{L}+)\.?(?:,? (?:and )?)?/guy;
const ISO_DURATION = /^[-+]?P(?=T?\d)[\d.,YMWDTHS]+$/;

/** 2 for `9:30`, 3 for `1:02:03` and for `9:30.5`, whose fraction implies seconds, and 0 for other text. */
export function countClockFields(text: string): number {
  return /^[-+−]?\d+:\d\d$/.test(text) ? 2 : /^[-+−]?\d+:\d\d(?::\d\d|[.,]\d)/.test(text) ? 3 : 0;
}

/** The seconds in a duration, or since midnight. `isMinutesFirst` reads `9:30` as 9 minutes and 30 seconds. */
export function parseSeconds(text: string, isMinutesFirst: boolean): number | undefined {
  if (text.length > MAX_LENGTH) return undefined;
  if (text === "0") return 0;
  // A range sorts by its start. 9:00 Uhr is German, 1h30 French, and 9.30am British.
  const rewritten = text
    .replace(/(?<=[ap]m) ?[-–] ?[\d:]+ ?[ap]m$| Uhr$/i, "")
    .replace(/^(\d+) ?h ?(\d\d)$/, "$1:$2:00")
    .replace(/^(\d\d?)\.(?=\d\d ?[ap]\.?m)/i, "$1:");
  const clock = CLOCK.exec(rewritten);
  if (clock !== null) {
    const [, signedDays, sign, days = 0, first, second, third, fraction] = clock;
    const isShort = third === undefined && (fraction !== undefined || (isMinutesFirst && signedDays === undefined));
    const seconds = (Number(first) * 60 + Number(second)) * (isShort ? 1 : 60) + Number(third ?? 0);
    const magnitude = Number(days) * 86_400 + seconds + Number(`0.${fraction?.slice(1) ?? 0}`);
    return Number(signedDays ?? 0) * 86_400 + (sign === "" || sign === "+" ? magnitude : -magnitude);
  }
  if (ISO_DURATION.test(text)) return parseIsoDuration(text);
  const nanoseconds = parseTimeOfDay(rewritten);
  if (nanoseconds !== undefined) return nanoseconds / 1e9;
  const zoned = /^\d\d?:\d\d/.test(text) ? parseDateTime(`1970-01-01 ${text}`) : undefined;
  return zoned?.status === "valid" ? zoned.epochSeconds + zoned.nanosecond / 1e9 : parseDurationTerms(text);
}

function parseIsoDuration(text: string): number | undefined {
  try {
    return Temporal.Duration.from(text).total({ unit: "seconds", relativeTo: "2001-01-01" });
  } catch {
    return undefined;
  }
}

/** `90s`, `1h30m` or `2 days, 3 hours`. */
function parseDurationTerms(text: string): number | undefined {
  const unsigned = text.replace(/^[-+]| ago$/g, "");
  let [seconds, length] = [0, 0];
  for (const [term, amount = "", unit = ""] of unsigned.matchAll(DURATION_TERM)) {
    seconds += Number(amount.replace(",", ".")) * (getSecondsPerUnit(unit) ?? NaN);
    length += term.length;
  }
  if (length === 0 || length < unsigned.length || Number.isNaN(seconds)) return undefined;
  return text.startsWith("-") ? -seconds : seconds;
}
