// The key of `mapshard sort`: parses a cell by its column's type, and encodes the result in an order-preserving form.
import type { CsvOptions } from "../../formats/csv/options.ts";
import { Cell } from "../../formats/table/cell.ts";
import { scanSubmilliseconds, scanTimestamp } from "../../types/datetime/iso-8601.ts";
import { DATE_ORDERS, type DateOrder } from "../../types/datetime/parser.ts";
import { longCodec } from "../../types/integers.ts";
import { parseText } from "../../types/json.ts";
import { invertBytesFrom } from "../../types/modifiers.ts";
import { hasSeparators, INFINITY_NOTATION, NULL_WORD, toHalfWidth, trimNumber } from "../../types/number-format.ts";
import { textCodec } from "../../types/strings.ts";
import { t } from "../../types/t.ts";
import { Type } from "../../types/type.ts";
import { ZERO } from "../../util/ascii.ts";
import type { ByteSink, ByteSource } from "../../util/bytes.ts";
import { BadRecordError } from "../../util/errors.ts";
import { formatValue } from "../../util/formatting.ts";
import {
  ANNOTATED_NUMBER,
  CODE_LETTER,
  type ColumnType,
  findColumnUnitSystem,
  inferColumnType,
  isUnitless,
} from "./column-type.ts";
import { BLANK, DecimalParser, NUMBER, suggestNullsFlag, suggestNumberFlags, TEXT } from "./decimal-parser.ts";
import { decodeNaturalKey, encodeNaturalKey } from "./natural-order.ts";
import { isKnownUnit, normalizeUnit, parseQuantity, removeGroupSpaces, type UnitSystem } from "./quantities.ts";
import type { SortColumn, TypeName } from "./spec.ts";
import { countClockFields, parseDateOrPeriod, parseSeconds } from "./time-values.ts";
import { composeCell } from "./unicode.ts";

export const [INFINITY, INSTANT, NATURAL] = [3, 4, 5];

const TEXT_HINT =
  "To sort the column as text, put :text after its name, or :natural to compare runs of digits by value.";
const TYPE_DESCRIPTIONS = { date: "a date", time: "a time", version: "a version", ip: "an IP address" };
/** `<5`, `about 5`, `5+`, `4.50 each`, `1 1/2` and `٥` cannot be parsed as numbers, and would sort incorrectly as text. */
const QUALIFIED_NUMBER =
  /^(?:[<>≤≥~≈]=?|(?:about|approx|ca|over|under|up to)[. ]) ?\D?\d|^[\d.,]+\+$|(?:^| )\d+[.,]\d+(?: |$)|^(?:\d+ )?\d\/\d\d?$|^\D+$/i;
/** MySQL's placeholder for a missing date. */
const ZERO_DATE = /^0000-00-00(?: 00:00:00)?$/;

/** Parses the cells of one column into the fields that `sortKeyType` encodes. */
export class SortKeyParser extends DecimalParser {
  kind = BLANK;
  /** For `INSTANT`. */
  epochSeconds = 0;
  nanosecond = 0;
  /** For `NATURAL`. */
  naturalKey = "";
  private type: ColumnType = { kind: "unknown" };
  private unitSystem: UnitSystem | undefined = undefined;
  /** `readsNumbers`: a cell that is a plain number sorts as one. `isPlainText`: any other cell is text, without parsing. */
  private readsNumbers = true;
  private isPlainText = false;
  private readonly composedCell = new Cell();
  private readonly declaredType: TypeName | undefined;
  private readonly dateOrder: DateOrder | undefined;
  private readonly hasSeparators: boolean;

  constructor({ name, declaredType }: SortColumn, options: CsvOptions) {
    super(name, options);
    this.declaredType = declaredType;
    this.dateOrder = options.dateOrder;
    this.hasSeparators = hasSeparators(options);
  }

  setType(type: ColumnType): void {
    this.type = type;
    this.unitSystem = findColumnUnitSystem(this.column, type);
    const acceptsBareNumbers = type.kind === "number" && this.unitSystem?.has("") === true;
    this.readsNumbers = acceptsBareNumbers || type.kind === "unknown" || (type.kind === "text" && !this.declaredType);
    this.isPlainText = type.kind === "text" && !this.hasSeparators;
  }

  parseKey(cell: Cell): this {
    if (this.readsNumbers) {
      const kind = this.scanCell(cell);
      this.kind = kind !== TEXT || this.isPlainText ? kind : this.parseCell(cell);
    } else this.kind = cell.start === cell.end || this.isNull(cell) ? BLANK : this.parseCell(cell);
    if (this.kind === TEXT) this.cell = this.declaredType === "text" ? cell : composeCell(cell, this.composedCell);
    return this;
  }

  private parseCell(cell: Cell): number {
    const { type } = this;
    if (this.declaredType === "text") return TEXT;
    if (type.kind === "text") return this.parseText(cell.toString(), cell) ? NUMBER : TEXT;
    if ((type.kind === "date" || type.kind === "unknown") && this.scanInstant(cell)) return INSTANT;
    if (type.kind === "unknown" && !hasDigit(cell)) return TEXT;
    const text = toHalfWidth(cell.toString().trim());
    if (text === "" || (this.declaredType === undefined && NULL_WORD.test(text))) return BLANK;
    return this.parseValue(text, cell, type);
  }

  private parseValue(text: string, cell: Cell, type: ColumnType): number {
    const { kind } = type;
    if (kind === "natural" || kind === "version" || kind === "ip") {
      this.naturalKey = encodeNaturalKey(toHalfWidth(cell.toString().normalize()), kind);
      return NATURAL;
    }
    if (kind === "number" && INFINITY_NOTATION.test(trimNumber(text))) {
      this.isNegative = trimNumber(text).startsWith("-");
      return INFINITY;
    }
    // A word such as "pending" sorts after the typed values.
    if (kind === "text" || (this.declaredType === undefined && !/\p{Nd}/u.test(text))) return TEXT;
    if (kind === "date") return this.parseDate(text, type);
    if (kind === "number") return this.parseNumber(text, cell, type);
    if (kind !== "unknown") return this.parseTime(text, type);
    const cellType = inferColumnType(this.column, [text]);
    if (cellType.kind === "version") throw this.createTypeError(text, cellType);
    // One cell does not determine the date order or the time zone of the others.
    if (cellType.kind === "date") return this.parseDate(text, { kind: "date" });
    return cellType.kind === "natural" ? TEXT : this.parseValue(text, cell, cellType);
  }

  private scanInstant({ source, start, end }: Cell): boolean {
    const milliseconds = scanTimestamp(source, start, end);
    if (Number.isNaN(milliseconds)) return false;
    this.setInstant(milliseconds, scanSubmilliseconds(source, start, end));
    return true;
  }

  private setInstant(epochMilliseconds: number, extraNanoseconds: number): void {
    this.epochSeconds = Math.floor(epochMilliseconds / 1000);
    this.nanosecond = (epochMilliseconds - this.epochSeconds * 1000) * 1e6 + extraNanoseconds;
  }

  private parseDate(text: string, { zoneSuffix = "", dateOrder }: ColumnType): number {
    if (this.declaredType === undefined && ZERO_DATE.test(text)) return BLANK;
    if (!text.endsWith(zoneSuffix)) {
      const hint = "Write each time zone as an offset, such as -06:00.";
      throw this.createValueError(`a time in${zoneSuffix}, like the column's first values`, text, hint);
    }
    const localText = text.slice(0, text.length - zoneSuffix.length);
    const date = parseDateOrPeriod(localText, this.dateOrder ?? dateOrder);
    if (date?.status === "valid") {
      this.epochSeconds = date.epochSeconds;
      this.nanosecond = date.nanosecond;
      return INSTANT;
    }
    if (date?.status === "ambiguous") {
      const orders = DATE_ORDERS.filter((order) => parseDateOrPeriod(localText, order)?.status === "valid");
      const flags = orders.map((order) => `--date-order ${order}`).join(" or ");
      throw this.createError(
        `the date ${formatValue(text)} is ambiguous: ${date.reason}`,
        `Add ${flags}.\n${TEXT_HINT}`,
      );
    }
    try {
      this.setInstant(parseText(t.timestamp, text), 0);
      return INSTANT;
    } catch (error) {
      if (!(error instanceof BadRecordError)) throw error;
      const source = this.dateOrder ? "Check --date-order, which is" : "The column's first dates are in the order";
      const orderHint = date && (this.dateOrder ?? dateOrder) ? `${source} ${this.dateOrder ?? dateOrder}. ` : "";
      throw this.createValueError(
        "a date",
        text,
        `${orderHint}Write it in the form 2024-03-01 or 2024-03-01T09:30:00Z.`,
        date?.reason,
      );
    }
  }

  private parseTime(text: string, { kind, clockFieldCount }: ColumnType): number {
    const seconds = parseSeconds(text, kind === "duration");
    if (seconds === undefined)
      throw this.createValueError("a time or a duration", text, "Write it in the form 9:30:00 or 1h 30m.");
    if (clockFieldCount !== undefined && ![0, clockFieldCount].includes(countClockFields(text))) {
      throw this.createError(
        `times with and without seconds are mixed at ${formatValue(text)}, so a value such as 9:30 is ambiguous`,
        "Put :time after the column's name for hours and minutes, or :duration for minutes and seconds.",
      );
    }
    return this.setNumber(seconds);
  }

  private parseNumber(text: string, cell: Cell, type: ColumnType): number {
    if (this.scanCell(cell) === NUMBER || this.parseText(text, cell)) return this.convertUnit(text, "", type);
    if (type.hasIdentifiers && this.declaredType === undefined && /^[\d_-]*[a-z][\w-]*$/i.test(text)) return TEXT;
    const quantity = parseQuantity(text);
    if (quantity === undefined) return this.parseOtherValue(text, suggestNumberFlags(text), type);
    const number = (quantity.isNegative ? "-" : "") + removeGroupSpaces(quantity.digits);
    const { currency } = quantity;
    // €1.200 is rarely a price with three decimal places, whatever the delimiter.
    const hasAmbiguousPoint = cell.hasAmbiguousPoint || (!this.hasSeparators && currency !== "" && currency !== "USD");
    if (!this.parseText(number, cell, hasAmbiguousPoint))
      return this.parseOtherValue(text, suggestNumberFlags(number), type);
    if (currency && type.currency && currency !== type.currency && this.declaredType === undefined) {
      const reason = `${formatValue(text)} is not in ${type.currency}, as earlier values are`;
      throw this.createError(
        reason,
        `To compare the amounts alone, put :number after the column's name.\n${TEXT_HINT}`,
      );
    }
    return this.convertUnit(text, normalizeUnit(quantity.unit), type);
  }

  /** Converts the number that was just parsed from `text` to the base unit of the column's unit system. */
  private convertUnit(text: string, unit: string, type: ColumnType): number {
    const { units = [] } = type;
    // If the sample had no units, each cell has its own unit system.
    const hasColumnUnits = type === this.type && units.length > 0;
    const system = hasColumnUnits ? this.unitSystem : findColumnUnitSystem(this.column, { ...type, units: [unit] });
    const factor = system?.get(unit) ?? (units.includes(unit) ? 1 : undefined);
    const value = Number(this.cell.toString());
    if (factor === 1 || (value === 0 && unit === "")) return NUMBER;
    if (factor !== undefined) return this.setNumber(value * factor);
    // In a column without units, 12A and "7 Eleven" are text.
    const isName = isUnitless(type) && (CODE_LETTER.test(unit) || !isKnownUnit(unit));
    if (this.allowsAnyText() || (isName && this.declaredType === undefined)) return TEXT;
    const expected = units[0] ? `values in ${formatValue(units[0])}` : "numbers without a unit";
    const reason = `${formatValue(text)} cannot be compared with ${expected}`;
    throw this.createError(reason, `Give all of the column's values the same unit.\n${TEXT_HINT}`);
  }

  /** A unit that is known only from the sample may be a street name, so other values in its column are not rejected. */
  private allowsAnyText(): boolean {
    const { kind, currency } = this.type;
    return kind === "number" && !this.unitSystem && !currency && this.declaredType === undefined;
  }

  /** Handles a non-numeric cell with digits in a numeric column. `formatHint` has the flags that would make it a number. */
  private parseOtherValue(text: string, formatHint: string | undefined, type: ColumnType): number {
    const isQualified = QUALIFIED_NUMBER.test(text) || ANNOTATED_NUMBER.test(text);
    if (formatHint === undefined && this.declaredType === undefined && !isQualified) {
      if (type.hasIdentifiers || this.allowsAnyText()) return TEXT;
      const cellType = inferColumnType(this.column, [text]);
      if (cellType.kind in TYPE_DESCRIPTIONS) throw this.createTypeError(text, cellType);
      if (isUnitless(type)) return TEXT;
    }
    if (formatHint === undefined)
      throw this.createValueError("a number", text, "Write it as a plain number, such as -4.5.");
    throw this.createError(`expected a number, found ${formatValue(text)}`, `${formatHint}\n${TEXT_HINT}`);
  }

  /** Rounds `value` to 15 digits, so that 1.1 kg equals 1100 g. */
  private setNumber(value: number): number {
    this.parseNormalized(Number.isSafeInteger(value) ? String(value) : value.toPrecision(15));
    return NUMBER;
  }

  private createTypeError(text: string, { kind }: ColumnType): BadRecordError {
    const description = TYPE_DESCRIPTIONS[kind as keyof typeof TYPE_DESCRIPTIONS];
    const suffix = kind === "version" || kind === "ip" ? "natural" : kind;
    return this.createError(
      `${formatValue(text)} is ${description}, unlike the column's first values`,
      `If all values are of that type, put :${suffix} after the column's name. To sort the column as text, put :text there.`,
    );
  }

  private createValueError(expected: string, text: string, hint: string, cause?: string): BadRecordError {
    const reason = `expected ${expected}, found ${formatValue(text)}${cause ? `: ${cause}` : ""}`;
    return this.createError(reason, [hint, suggestNullsFlag(text), TEXT_HINT].join("\n"));
  }
}

function hasDigit({ source: { view }, start, end }: Cell): boolean {
  for (let offset = start; offset < end; offset++) if ((view.getUint8(offset) - ZERO) >>> 0 <= 9) return true;
  return false;
}

// Key encoding. A positive number, 0.DIGITS × 10^scale, is two bytes for the biased scale, one nibble of `digit + 1` for
// each digit, and a zero nibble. A negative number is the same with all bits inverted. Other kinds start with a tag.
const BLANK_TAG = 0x00;
const NEGATIVE_INFINITY_TAG = 0x01;
const ZERO_TAG = 0x80;
const INFINITY_TAG = 0xfc;
const INSTANT_TAG = 0xfd;
const NATURAL_TAG = 0xfe;
const TEXT_TAG = 0xff;
const SCALE_BIAS = 0xb080;

const VALUES_BY_TAG = new Map<number, unknown>([
  [BLANK_TAG, ""],
  [NEGATIVE_INFINITY_TAG, -Infinity],
  [ZERO_TAG, 0],
  [INFINITY_TAG, Infinity],
]);

function writeKey(sink: ByteSink, value: unknown): void {
  const key = value as SortKeyParser;
  if (key.kind === NUMBER) writeNumber(sink, key);
  else if (key.kind === TEXT) {
    sink.writeByte(TEXT_TAG);
    textCodec.writeKey(sink, key.cell);
  } else writeOtherKey(sink, key);
}

function writeOtherKey(sink: ByteSink, key: SortKeyParser): void {
  if (key.kind === BLANK) sink.writeByte(BLANK_TAG);
  else if (key.kind === INFINITY) sink.writeByte(key.isNegative ? NEGATIVE_INFINITY_TAG : INFINITY_TAG);
  else if (key.kind === INSTANT) {
    sink.writeByte(INSTANT_TAG);
    longCodec.writeKey(sink, key.epochSeconds);
    longCodec.writeKey(sink, key.nanosecond);
  } else {
    sink.writeByte(NATURAL_TAG);
    textCodec.writeKey(sink, key.naturalKey);
  }
}

function writeNumber(sink: ByteSink, { cell, start, point, end, isNegative, exponent }: SortKeyParser): void {
  const digits = cell.source.view;
  let first = start;
  let last = end;
  // Trims leading and trailing zeros. `<=` also skips the decimal point, whose code is below `ZERO`.
  while (first < end && digits.getUint8(first) <= ZERO) first++;
  if (first === end) {
    sink.writeByte(ZERO_TAG);
    return;
  }
  while (digits.getUint8(last - 1) <= ZERO) last--;
  sink.reserve(4 + last - first);
  const { view, length } = sink;
  view.setUint16(length, SCALE_BIAS + exponent + point - first + (first > point ? 1 : 0));
  let count = 0;
  let pair = 0;
  for (let offset = first; offset < last; offset++) {
    if (offset === point) continue;
    pair = (pair << 4) | (digits.getUint8(offset) - ZERO + 1);
    view.setUint8(length + 2 + (count++ >> 1), pair);
  }
  view.setUint8(length + 2 + (count >> 1), count & 1 ? pair << 4 : 0);
  sink.length = length + 3 + (count >> 1);
  if (isNegative) invertBytesFrom(sink, length);
}

/** Used only to display a key, so a number may be rounded. */
function readKey(source: ByteSource): unknown {
  const first = source.readByte();
  if (first === TEXT_TAG) return textCodec.readKey(source);
  if (first === NATURAL_TAG) return decodeNaturalKey(textCodec.readKey(source));
  if (first === INSTANT_TAG)
    return new Date(longCodec.readKey(source) * 1000 + longCodec.readKey(source) / 1e6).toJSON();
  if (VALUES_BY_TAG.has(first)) return VALUES_BY_TAG.get(first);
  const flip = first < ZERO_TAG ? 0xff : 0;
  const scale = (((first ^ flip) << 8) | (source.readByte() ^ flip)) - SCALE_BIAS;
  let digits = "";
  for (let pair = 1; pair & 0xf;) {
    pair = source.readByte() ^ flip;
    for (const digit of [pair >> 4, pair & 0xf]) if (digit > 0) digits += digit - 1;
  }
  return Number(`${flip ? "-" : ""}0.${digits}e${scale}`);
}

/** Encodes a `SortKeyParser`: blanks, then numbers by their exact value, then instants, then text. It is never hashed. */
export const sortKeyType = new Type<unknown>(
  "sortKey",
  { kind: "json" },
  {
    ...textCodec,
    copy: (value) => value,
    writeKey,
    readKey,
    hashKey(source) {
      readKey(source);
      return 0;
    },
  },
);
