import type { CsvOptions } from "../../formats/csv/options.ts";
import { Cell } from "../../formats/table/cell.ts";
import {
  AMBIGUOUS_POINT,
  createNumberNormalizer,
  describeAmbiguousPoint,
  isAmbiguousPoint,
  type NumberFormat,
  type NumberNormalizer,
  suggestNumberFormat,
} from "../../types/number-format.ts";
import { DOT, MINUS, PLUS, SPACE, ZERO } from "../../util/ascii.ts";
import { BadRecordError } from "../../util/errors.ts";
import { formatValue } from "../../util/formatting.ts";

export const [BLANK, NUMBER, TEXT] = [0, 1, 2];

/** Every integer of this many digits fits in 31 bits. */
const MAX_SMALL_DIGITS = 9;
const LETTER_E = 0x65;
/** Limits the exponent and the number of digits, so that the scale fits a sort key. */
const MAX_SCALE = 4000;

const isDigit = (byte: number) => (byte - ZERO) >>> 0 <= 9;

/** Reads the cells of one column as decimal numbers, without rounding them. */
export class DecimalParser {
  /** The digits are from `start` to `end` in `cell.source`. `point` is the offset of the decimal point, or else `end`. */
  cell = new Cell();
  start = 0;
  point = 0;
  end = 0;
  isNegative = false;
  exponent = 0;
  /** The value of the digits before the point. */
  integerPart = 0;
  protected readonly column: string;
  protected readonly normalize: NumberNormalizer;
  private readonly nulls: readonly string[] | undefined;
  private readonly hasDecimalComma: boolean;
  private readonly normalizedCell = new Cell();

  constructor(column: string, options: CsvOptions) {
    this.column = column;
    this.nulls = options.nulls;
    this.hasDecimalComma = options.decimal === ",";
    this.normalize = createNumberNormalizer(options);
  }

  /** The fast path, which creates no string. Returns `BLANK`, `NUMBER` or `TEXT`, which `parseText` may still accept. */
  scanCell(cell: Cell): number {
    if (this.isNull(cell)) return BLANK;
    const kind = this.scanDecimal(cell);
    if (kind !== NUMBER || this.point === this.end) return kind;
    if (this.hasDecimalComma) return cell.isJsonLiteral ? NUMBER : TEXT;
    return cell.hasAmbiguousPoint && isAmbiguousPoint(cell.source, cell.start, cell.end) ? TEXT : NUMBER;
  }

  /** Parses the most common kind of cell, an unsigned integer of at most `MAX_SMALL_DIGITS`. Returns -1 for any other. */
  scanSmallInteger({ source: { view }, start, end }: Cell): number {
    if (this.nulls !== undefined || (end - start - 1) >>> 0 >= MAX_SMALL_DIGITS) return -1;
    let value = 0;
    for (let offset = start; offset < end; offset++) {
      const digit = view.getUint8(offset) - ZERO;
      if (digit >>> 0 > 9) return -1;
      value = (Math.imul(value, 10) + digit) | 0;
    }
    return value;
  }

  protected isNull(cell: Cell): boolean {
    return this.nulls?.includes(cell.toString().trim()) === true;
  }

  /** Parses `text`, which is all or part of `cell`, in the column's number format. Returns false if it is not a number. */
  protected parseText(text: string, cell: Cell, hasAmbiguousPoint = cell.hasAmbiguousPoint): boolean {
    const normalized = this.normalize(text);
    if (normalized === undefined) return false;
    if (hasAmbiguousPoint && AMBIGUOUS_POINT.test(normalized))
      throw this.createError(describeAmbiguousPoint(cell.toString()), suggestNumberFlags(text));
    return this.parseNormalized(normalized);
  }

  protected parseNormalized(text: string): boolean {
    this.normalizedCell.setText(text);
    return this.scanDecimal(this.normalizedCell) === NUMBER;
  }

  protected createError(reason: string, hint: string | undefined): BadRecordError {
    return new BadRecordError(`in the column ${formatValue(this.column)}, ${reason}`, hint);
  }

  /** Matches `DECIMAL_NOTATION` on the bytes of `cell`. */
  private scanDecimal(cell: Cell): number {
    const { view } = cell.source;
    let { start: offset, end } = cell;
    this.cell = cell;
    while (offset < end && view.getUint8(offset) === SPACE) offset++;
    if (offset === end) return BLANK;
    while (view.getUint8(end - 1) === SPACE) end--;
    const sign = view.getUint8(offset);
    this.isNegative = sign === MINUS;
    if (sign === MINUS || sign === PLUS) offset++;
    this.start = offset;
    let integerPart = 0;
    for (; offset < end && isDigit(view.getUint8(offset)); offset++)
      integerPart = integerPart * 10 + (view.getUint8(offset) - ZERO);
    this.integerPart = integerPart;
    this.point = offset;
    const hasPoint = offset < end && view.getUint8(offset) === DOT;
    if (hasPoint) for (offset++; offset < end && isDigit(view.getUint8(offset));) offset++;
    this.end = offset;
    this.exponent = 0;
    if (offset - this.start === +hasPoint || offset - this.start > MAX_SCALE) return TEXT;
    if (offset === end) return NUMBER;
    if ((view.getUint8(offset) | 0x20) !== LETTER_E) return TEXT;
    const exponent = cell.source.decodeUtf8(offset + 1, end);
    if (!/^[+-]?\d+$/.test(exponent) || Math.abs(Number(exponent)) > MAX_SCALE) return TEXT;
    this.exponent = Number(exponent);
    return NUMBER;
  }
}

const SHELL_QUOTED: Partial<Record<string, string>> = { " ": "' '", "'": `"'"` };

function formatFlags(format: NumberFormat): string {
  return Object.entries(format)
    .map(([name, value]) => `--${name} ${SHELL_QUOTED[value] ?? value}`)
    .join(" ");
}

/** A hint with the flags under which `text` is a number, or undefined if there are none. */
export function suggestNumberFlags(text: string): string | undefined {
  return suggestNumberFormat(text, formatFlags);
}

export function suggestNullsFlag(text: string): string {
  // --nulls takes a comma-separated list.
  return `If it means "no value", add --nulls ${formatValue(text.trim().replaceAll(",", "\\,"))}`;
}
