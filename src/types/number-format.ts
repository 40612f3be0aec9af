// The number syntax that the numeric types and the built-in commands share, with locale-specific separators.

import { DOT } from "../util/ascii.ts";
import type { ByteSource } from "../util/bytes.ts";
import { formatValue } from "../util/formatting.ts";

export interface NumberFormat {
  readonly decimal?: "." | ",";
  readonly thousands?: "," | "." | " " | "'";
}

/** Captures the sign, the integer digits, the fraction digits and the exponent. */
export const DECIMAL_NOTATION = /^([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:e([+-]?\d+))?$/i;

export const INFINITY_NOTATION = /^[+-]?inf(inity)?$/i;

/** `1.200` is 1.2 with a decimal point, and 1200 with a point as thousands separator. */
export const AMBIGUOUS_POINT = /^[+-]?[1-9]\d{0,2}\.\d{3}$/;

/** Common placeholders for a missing value. */
export const NULL_WORD = /^(NA|N\/A|#N\/A|null|none|nil|nan|NaT|<NA>|\\N|[-–—]+|\?|\.)$/i;

/** Replaces the full-width forms of ASCII that East Asian input methods produce. */
export function toHalfWidth(text: string): string {
  return text.replace(/[\uff01-\uff5e]+/g, (characters) => characters.normalize("NFKC"));
}

/** Removes padding, and replaces a typographic minus sign and full-width digits. */
export function trimNumber(text: string): string {
  return toHalfWidth(text)
    .trim()
    .replace(/^\u2212/, "-");
}

/** Tests a range of UTF-8 for `AMBIGUOUS_POINT`. It decodes only a range that has a point. */
export function isAmbiguousPoint(source: ByteSource, start: number, end: number): boolean {
  for (let offset = start; offset < end; offset++)
    if (source.view.getUint8(offset) === DOT) return AMBIGUOUS_POINT.test(trimNumber(source.decodeUtf8(start, end)));
  return false;
}

export function describeAmbiguousPoint(text: string): string {
  return `${formatValue(text)} is ambiguous: in this file "." may be a decimal point or a thousands separator`;
}

/** Rewrites a number in `DECIMAL_NOTATION`. Returns undefined for text that is not a number in its format. */
export type NumberNormalizer = (text: string) => string | undefined;

const SEPARATOR_PATTERNS = { " ": "[ \u00a0\u2009\u202f]", "'": "['’]", ",": ",", ".": "\\." };

export function createNumberNormalizer({ decimal = ".", thousands }: NumberFormat): NumberNormalizer {
  const separator = thousands && SEPARATOR_PATTERNS[thousands];
  // Groups must have three digits (or two, as in India), so that a decimal separator is never dropped as one.
  const groups =
    separator && new RegExp(`^[+-]?[1-9]\\d{0,2}(?:${separator}\\d{2,3})*${separator}\\d{3}(?=$|[${decimal}])`);
  return (text) => {
    const trimmed = trimNumber(text);
    const ungrouped = groups ? trimmed.replace(groups, (digits) => digits.replace(/[^\d+-]/g, "")) : trimmed;
    if (decimal === "," && ungrouped.includes(".")) return undefined;
    const normalized = ungrouped.replace(decimal, ".");
    return DECIMAL_NOTATION.test(normalized) ? normalized : undefined;
  };
}

export function hasSeparators({ decimal, thousands }: NumberFormat): boolean {
  return decimal !== undefined || thousands !== undefined;
}

/** Ordered from simplest to most complex. */
const KNOWN_FORMATS: readonly NumberFormat[] = [
  { decimal: "." },
  { decimal: "," },
  { thousands: "," },
  { decimal: ",", thousands: "." },
  { thousands: " " },
  { decimal: ",", thousands: " " },
  { thousands: "'" },
  { decimal: ",", thousands: "'" },
];

/** Limits the length of a hint, which quotes the number. */
const MAX_SUGGESTED_LENGTH = 60;

let knownNormalizers: NumberNormalizer[] | undefined;

/** Maps each possible value of `text`, in `DECIMAL_NOTATION`, to the simplest format that parses it so. */
export function findNumberFormats(text: string): Map<string, NumberFormat> {
  knownNormalizers ??= KNOWN_FORMATS.map(createNumberNormalizer);
  const formats = new Map<string, NumberFormat>();
  for (const [index, normalize] of knownNormalizers.entries()) {
    const value = normalize(text);
    if (value !== undefined) formats.getOrInsert(value, KNOWN_FORMATS[index]!);
  }
  return formats;
}

/** A hint with the options under which `text` is a number, or undefined if there are none. */
export function suggestNumberFormat(text: string, formatOptions: (format: NumberFormat) => string): string | undefined {
  if (text.length > MAX_SUGGESTED_LENGTH) return undefined;
  const choices = Array.from(
    findNumberFormats(text),
    ([value, format]) => `${formatOptions(format)} to read it as ${value.replace(/(\.\d*?[1-9])0+$|\.0+$/, "$1")}`,
  );
  return choices.length === 0 ? undefined : `Set ${choices.join(", or ")}.`;
}

/** The number in a cell such as `-$1.200`, `1.200 €` or `(1.200)`, without its sign. */
const EMBEDDED_NUMBER = /^[^\d.,]{0,8}(\d[\d.,]{0,40})(?:[^\d.,]\D{0,15})?$/;
const DECIMAL_COMMA = /^(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+),(?:\d{1,2}|\d{4,})$|^0,\d+$|^[1-9]\d{0,2}(?:\.\d{3})+,\d+$/;
const POINT_GROUPED_MILLIONS = /^[1-9]\d{0,2}\.\d{3}\.\d{3}$/;
const DOTTED_DATE = /^\d\d\.\d\d\.(?:\d\d){1,2}\b/;

function extractNumber(cell: string): string {
  return EMBEDDED_NUMBER.exec(cell.trim())?.[1] ?? "";
}

/**
 * The indexes of the columns in which `AMBIGUOUS_POINT` is an error. `rows` are the first data rows of a file, so the
 * result is the same for every split.
 *
 * A value such as `4.50` or `0.125` proves that its own column has decimal points. Any other column is ambiguous if the
 * file shows signs of a locale with decimal commas.
 */
export function findAmbiguousPointColumns(
  rows: readonly (readonly string[])[],
  columnCount: number,
  delimiter: string,
  format: NumberFormat,
): Set<number> {
  const columns = new Set<number>();
  if (hasSeparators(format)) return columns;
  // Those locales use semicolons as delimiters, so in a comma-delimited file only a number counts as evidence.
  const isEvidence = (cell: string) =>
    DECIMAL_COMMA.test(extractNumber(cell)) ||
    POINT_GROUPED_MILLIONS.test(extractNumber(cell)) ||
    (delimiter !== "," && DOTTED_DATE.test(cell));
  const suggestsDecimalComma = delimiter === ";" || rows.some((row) => row.some(isEvidence));
  if (!suggestsDecimalComma && delimiter === ",") return columns;
  for (let column = 0; column < columnCount; column++) {
    const numbers = rows.map((row) => extractNumber(row[column] ?? ""));
    if (numbers.some((number) => /^\d+\.\d+$/.test(number) && !AMBIGUOUS_POINT.test(number))) continue;
    if (suggestsDecimalComma || mixesPrecisions(numbers)) columns.add(column);
  }
  return columns;
}

/** A program that writes 12.4 as `12.400` also writes 950 as `950.000`. */
function mixesPrecisions(numbers: readonly string[]): boolean {
  return (
    numbers.some((number) => /^[1-9]\d{0,2}$/.test(number)) &&
    numbers.some((number) => AMBIGUOUS_POINT.test(number) && number.endsWith("0"))
  );
}
