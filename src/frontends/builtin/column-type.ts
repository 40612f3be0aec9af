// Infers a column's type from a sample of its first values. One cell is not enough: 1.10 is a number or a version.

import { DATE_ORDERS, type DateOrder } from "../../types/datetime/parser.ts";
import { DECIMAL_NOTATION, findNumberFormats, INFINITY_NOTATION, NULL_WORD } from "../../types/number-format.ts";
import { createJobError } from "../../util/errors.ts";
import { formatValue } from "../../util/formatting.ts";
import { isIpAddress, isVersion, type NaturalKind } from "./natural-order.ts";
import {
  findUnitSystem,
  isKnownUnit,
  normalizeUnit,
  parseQuantity,
  removeGroupSpaces,
  type UnitSystem,
} from "./quantities.ts";
import type { TypeName } from "./spec.ts";
import { countClockFields, isUnsupportedDate, parseDateOrPeriod, parseSeconds } from "./time-values.ts";

/** Plain data: the driver infers it once, so that it does not depend on splits. */
export interface ColumnType {
  /** `unknown`: the sample has too few values. `time` and `duration` differ only in how they parse `9:30`. */
  readonly kind: "unknown" | "text" | "number" | "date" | "time" | "duration" | NaturalKind;
  /** For numbers: the sample's first currency. */
  readonly currency?: string;
  /** For numbers: those normalized units in the sample that are convertible into each other. */
  readonly units?: readonly string[];
  /** For numbers: whether the sample also has identifiers such as `A12`. */
  readonly hasIdentifiers?: boolean;
  /** For dates: the only order in which all sampled dates are valid. `--date-order` overrides it. */
  readonly dateOrder?: DateOrder;
  /** For dates: an ambiguous time zone such as " CST" that all sampled values share, so it does not affect their order. */
  readonly zoneSuffix?: string;
  /** For times: the `countClockFields` of the sample, if a value with another count would be ambiguous. */
  readonly clockFieldCount?: number;
}

/** A typed column may have this many distinct words, such as "open" or "TBD". With more, it may be text. */
const MAX_PLACEHOLDERS = 2;
/** If a smaller fraction of the sample is like 1.2.3 and the rest like 1.2, those values may be mistyped numbers. */
const MIN_VERSION_FRACTION = 0.2;

/** In such a column, 1.10 is not 1.1. */
export const VERSION_COLUMN = /(?<!con|di|in)version|^(?:ver|release)$/i;
/** The values of such a column may resemble dates or quantities: the sort code 09-01-28, the postcode 2511 KG. */
const CODE_COLUMN =
  /(?:(?<!time[ _]?)code|sku|phone|mobile|fax|(?<![a-z])(?:tel|apt|apartment|seat))(?:[ _]?(?:number|no))?$/i;
const BYTE_COUNT_COLUMN = /size|bytes|memory/i;

const POINT_GROUPED = /^[1-9]\d{0,2}(?:\.\d{3})+$/;
/** Also matches invalid dates. */
const DOTTED_DATE = /^\d\d\.\d\d\.\d\d$|^\d\d?\.\d\d?\.(?:19|20)\d\d$/;
const DOTTED_MONTH = /^(?:0[1-9]|1[0-2])\.(?:19|20)\d\d$/;
/** 5-9, 85+, 2024-3, 2024-W9, #9 and 5'11", but not 3-2024. */
const NATURAL_VALUE = /^(?!\d\d?-\d{4})\d{1,4}(?:(?: ?[-–] ?|-W)\d{1,4}|\+|['′] ?\d\d?["″]?)$|^#[1-9]\d*$/;
/** ^1.2.0, go1.21.3, iOS 17.2.1 and 9.0.1 (123). */
const DECORATED_VERSION = /^(?:(?:[\^~]|[a-z]+[ /]?)\d+(?:\.\d+){2,}|\d+(?:\.\d+)+ \(\w+\))$/i;
/** A column is in natural order if all values match one of these: ZIP codes, or time ranges, which resemble UTC offsets. */
const UNIFORM_NATURAL_VALUES = [/^\d{5}(?:-\d{4})?$/, /^\d\d?:\d\d ?[-–] ?\d\d?:\d\d$/];
/** `~9`, `9*`, `9 (5%)`, `9.5 ± 0.1`, `1_000`, `9万` and `10+ years` cannot be parsed, and would sort incorrectly as text. */
export const ANNOTATED_NUMBER =
  /^(?:[<>≤≥~≈]=? ?[\d.,]+(?: \p{Ll}+)?|-?[\d.,]+(?:\*+|\+ \p{Ll}+| \([\d.,]+ ?%\)| ?± ?[\d.,]+|[万億亿])|[1-9]\d{0,2}(?:_000)+)$/u;
const MIXED_FRACTION = /^\d+ \d\/\d\d?$/;
const EPOCH_MILLISECONDS = /^\d{12,13}$/;
/** A one-letter suffix that is not a unit: that of a house number such as 12A, or a hexadecimal digit. */
export const CODE_LETTER = /^[a-f]$/i;

function countMatches<Item>(items: readonly Item[], predicate: (item: Item) => boolean): number {
  return items.filter(predicate).length;
}

/** `sample` has the column's distinct values, trimmed and not blank. `declared` is the `:TYPE` suffix in `--by`. */
export function inferColumnType(column: string, sample: readonly string[], declared?: TypeName): ColumnType {
  const values = sample.filter((value) => /\d/.test(value));
  if (declared === "number") return inferNumberType(column, values).type;
  if (declared === "date") return inferDateType(values);
  if (declared === "natural" && values.some(isIpAddress)) return { kind: "ip" };
  if (declared === "natural" && values.length > 0 && sample.every(isVersion)) return { kind: "version" };
  if (declared !== undefined) return { kind: declared };

  const isWord = (value: string) => !/\d/.test(value) && !NULL_WORD.test(value) && !INFINITY_NOTATION.test(value);
  const wordCount = countMatches(sample, isWord);
  if (values.length === 0) return { kind: wordCount > MAX_PLACEHOLDERS ? "text" : "unknown" };
  if (values.every((value) => DOTTED_MONTH.test(value)) && values.some((value) => value.startsWith("0")))
    return { kind: "date" };
  const isPlain = values.every((value) => DECIMAL_NOTATION.test(value));
  if (!isPlain && UNIFORM_NATURAL_VALUES.some((pattern) => values.every((value) => pattern.test(value))))
    return { kind: "natural" };
  const numbers = inferNumberType(column, values);
  const counts = new Map<ColumnType["kind"], number>([
    ["ip", countMatches(values, isIpAddress)],
    ["version", countVersions(column, values)],
    ["time", countTimes(values)],
    ["number", numbers.matchCount + countMatches(values, (value) => ANNOTATED_NUMBER.test(value))],
    ["natural", countNaturalValues(values)],
    ["date", countDates(values)],
  ]);
  // On a tie, the first entry of `counts` is chosen.
  const maxCount = Math.max(...counts.values());
  const kind = counts.keys().find((candidate) => counts.get(candidate) === maxCount)!;
  if (maxCount * 2 <= values.length || wordCount > Math.max(maxCount, MAX_PLACEHOLDERS)) return { kind: "text" };
  const isHierarchical = kind === "version" && /code$/i.test(column);
  if (!isPlain && !isHierarchical && CODE_COLUMN.test(column)) return { kind: "text" };
  // A single value such as 9/11 among words is not a date.
  if (values.length === 1 && wordCount > 1 && isUnsupportedDate(values[0]!)) return { kind: "text" };
  const minorVersion = kind === "number" ? findTenthMinorVersion(values) : undefined;
  if (minorVersion !== undefined) {
    const reason = `in the column ${formatValue(column)}, ${formatValue(minorVersion)} may be a decimal number or a version`;
    throw createJobError(reason, "Put :number or :natural after the column's name.");
  }
  if (kind === "date") return inferDateType(values);
  if (kind === "number" && values.length > 1 && values.every((value) => /^(?:\(\d+\)|\d+-)$/.test(value))) {
    const reason = `in the column ${formatValue(column)}, ${formatValue(values[0])} may be a negative number or a code`;
    throw createJobError(reason, "Put :number or :text after the column's name.");
  }
  return kind === "number" ? numbers.type : kind === "time" ? inferTimeType(values) : { kind };
}

function countNaturalValues(values: readonly string[]): number {
  const hasVersions = values.some((value) => DECORATED_VERSION.test(value));
  return countMatches(
    values,
    (value) =>
      NATURAL_VALUE.test(value) ||
      (hasVersions && (DECORATED_VERSION.test(value) || /^[a-z]+[ /]?\d+\.\d+$/i.test(value))),
  );
}

/** Finds a value such as 3.10, if every two-digit fraction has its predecessor (3.9) in `values`, unlike prices. */
function findTenthMinorVersion(values: readonly string[]): string | undefined {
  const distinctValues = new Set(values);
  const continuesCount = (value: string) =>
    /^\d+(?:\.\d)?$/.test(value) ||
    (/^\d+\.[1-9]\d$/.test(value) && distinctValues.has(value.replace(/\d+$/, (minor) => String(Number(minor) - 1))));
  return values.every(continuesCount) ? values.find((value) => value.endsWith(".10")) : undefined;
}

function inferDateType(values: readonly string[]): ColumnType {
  return { kind: "date", dateOrder: findOnlyDateOrder(values), zoneSuffix: findCommonZoneSuffix(values) };
}

function findOnlyDateOrder(values: readonly string[]): DateOrder | undefined {
  const dates = values.filter((value) => parseDateOrPeriod(value, undefined)?.status === "ambiguous");
  // Dates with different separators come from different programs: 31.12.2023 does not imply the order of 1/2/2024.
  if (new Set(dates.map((date) => /\D/.exec(date)?.[0])).size !== 1) return undefined;
  const isValid = (date: string, order: DateOrder) => parseDateOrPeriod(date, order)?.status === "valid";
  const orders = DATE_ORDERS.filter((order) => dates.every((date) => isValid(date, order)));
  return orders.length === 1 ? orders[0] : undefined;
}

function findCommonZoneSuffix(values: readonly string[]): string | undefined {
  const suffix = / [A-Z]{3,4}$/.exec(values[0] ?? "")?.[0];
  const isCommon = suffix !== undefined && values.every((value) => value.endsWith(suffix));
  return isCommon && !isValidInSomeOrder(values[0]!) ? suffix : undefined;
}

/** Numbers and dotted dates have the syntax of a version too, so this returns 0 without other evidence. */
function countVersions(column: string, values: readonly string[]): number {
  const versions = values.filter(isVersion);
  if (VERSION_COLUMN.test(column))
    return countMatches(versions, (value) => !(/\d{4}|^0\d/.test(value) && isValidInSomeOrder(value)));
  // V70.0 in a column with 250.00 is a diagnosis code.
  const prefix = versions.every((value) => /^v/i.test(value)) ? /^v/i : /^v|^V\d+\.\d+\.\d/;
  const evidence = versions.filter((value) => prefix.test(value) || /^\d+\.\d+(?:\.\d|-[a-z]{2}|rc\d)/i.test(value));
  const hasOtherMeaning = (value: string) =>
    POINT_GROUPED.test(value) || DOTTED_DATE.test(value) || isValidInSomeOrder(value);
  return evidence.length < values.length * MIN_VERSION_FRACTION || evidence.every(hasOtherMeaning)
    ? 0
    : versions.length;
}

function isValidInSomeOrder(value: string): boolean {
  const status = parseDateOrPeriod(value, undefined)?.status;
  return status === "valid" || status === "ambiguous";
}

function countDates(values: readonly string[]): number {
  const statuses = values.map((value) => {
    if (EPOCH_MILLISECONDS.test(value)) return "valid";
    const status = parseDateOrPeriod(value, undefined)?.status;
    if (status === undefined) return isUnsupportedDate(value) ? "unsupported" : undefined;
    return status === "invalid" && /[:a-z]/i.test(value) ? "unsupported" : status;
  });
  const invalidCount = countMatches(statuses, (status) => status === "invalid");
  const dateCount = countMatches(statuses, (status) => status !== undefined) - invalidCount;
  // A minority of invalid dates are typos. A majority are codes, such as 20-45-77.
  return invalidCount <= dateCount ? dateCount + invalidCount : dateCount;
}

/** 0 and 5m count as times only if the column has other times. */
function countTimes(values: readonly string[]): number {
  const times = values.filter((value) => parseSeconds(value, false) !== undefined);
  return times.every((value) => /^[-\d.,]+ ?m?$/.test(value)) ? 0 : times.length;
}

/** In a column with 1:02:03, 9:30 may be minutes and seconds. Only zero-padded times of day may omit their seconds. */
function inferTimeType(values: readonly string[]): ColumnType {
  const clocks = values.filter((value) => countClockFields(value) > 0);
  const isTimeOfDay = (value: string) => /^(?:[01]\d|2[0-3]):\d\d(?:$|:)/.test(value);
  return { kind: "time", clockFieldCount: clocks.every(isTimeOfDay) ? undefined : countClockFields(clocks[0]!) };
}

/** Returns the currency and normalized unit of a number in any format. `unit` is undefined for zero, which suits any unit. */
function parseLabels(value: string): { currency: string; unit: string | undefined } | undefined {
  if (DECIMAL_NOTATION.test(value)) return { currency: "", unit: Number(value) === 0 ? undefined : "" };
  if (findNumberFormats(value).size > 0 || MIXED_FRACTION.test(value)) return { currency: "", unit: "" };
  const quantity = parseQuantity(value);
  if (quantity === undefined || findNumberFormats(removeGroupSpaces(quantity.digits)).size === 0) return undefined;
  return { currency: quantity.currency, unit: normalizeUnit(quantity.unit) };
}

function inferNumberType(column: string, values: readonly string[]): { type: ColumnType; matchCount: number } {
  const labels = values.flatMap((value) => parseLabels(value) ?? []);
  const currency = labels.find((label) => label.currency !== "")?.currency;
  const isConvertible = (units: readonly string[]) =>
    findColumnUnitSystem(column, { kind: "number", currency, units }) !== undefined;
  const suffixes = [...new Set(labels.flatMap(({ unit }) => unit ?? []))];
  // An unknown word counts as a unit if all values have it.
  const isUniform = labels.length === values.length && (suffixes.length === 1 || isConvertible(suffixes));
  const hasCodeLetters = suffixes.some((unit) => CODE_LETTER.test(unit) || (unit.length === 1 && !isKnownUnit(unit)));
  const isUnit = (unit: string) => isUniform || (isKnownUnit(unit) && !(hasCodeLetters && /^[a-z]$/i.test(unit)));
  const units: string[] = isUniform ? suffixes : [];
  if (!isUniform) for (const unit of suffixes.filter(isUnit)) if (isConvertible([...units, unit])) units.push(unit);
  const matchCount = countMatches(labels, ({ unit = "" }) => isUnit(unit));
  const hasIdentifiers =
    matchCount < values.length &&
    isUnitless({ kind: "number", currency, units: suffixes.filter(isUnit) }) &&
    values.some((value) => /[a-z]/i.test(value) && !DECIMAL_NOTATION.test(value));
  return { type: { kind: "number", currency, units, hasIdentifiers }, matchCount };
}

export function isUnitless({ currency, units = [] }: ColumnType): boolean {
  return currency === undefined && units.every((unit) => unit === "");
}

export function findColumnUnitSystem(column: string, { currency, units = [] }: ColumnType): UnitSystem | undefined {
  return findUnitSystem(units, currency !== undefined, currency === undefined && BYTE_COUNT_COLUMN.test(column));
}
