// Applies the CSV options that change how a cell is parsed: `nulls`, `decimal`, `thousands` and `dateOrder`.
import { memoizeByOwner } from "../../codegen/specialization.ts";
import { type Codec, TypeMismatchError } from "../../types/codec.ts";
import {
  AMBIGUOUS_POINT,
  createNumberNormalizer,
  describeAmbiguousPoint,
  hasSeparators,
  isAmbiguousPoint,
  NULL_WORD,
  type NumberFormat,
  suggestNumberFormat,
  trimNumber,
} from "../../types/number-format.ts";
import { isDateTime, isNumeric, type Type } from "../../types/type.ts";
import { ByteSink, type ByteSource } from "../../util/bytes.ts";
import { BadRecordError } from "../../util/errors.ts";
import type { CsvOptions } from "./options.ts";

export type CellParser = Codec<unknown>["parse"];

function mayBeEmpty({ modifiers }: Type<unknown>): boolean {
  return modifiers.isNullable === true || modifiers.defaultValue !== undefined;
}

/**
 * Returns the parser for cells of `type`: `type.codec.parse`, unless `options` affect it. `hasAmbiguousPoint` is true
 * for the columns that `findAmbiguousPointColumns` returns.
 */
export function getCellParser(type: Type<unknown>, options: CsvOptions, hasAmbiguousPoint = false): CellParser {
  // All tasks get the same function, so that generated code that is specialized on it stays optimized.
  const parsers = memoizeByOwner(options, type, () => new Map<boolean, CellParser>());
  return parsers.getOrInsertComputed(hasAmbiguousPoint, () => createCellParser(type, options, hasAmbiguousPoint));
}

function createCellParser(type: Type<unknown>, options: CsvOptions, hasAmbiguousPoint: boolean): CellParser {
  const { kind } = type.descriptor;
  const { dateOrder } = options;
  const { codec } =
    dateOrder && isDateTime(type.descriptor) ? type.dateOrder(type.descriptor.dateOrder ?? dateOrder) : type;
  const parse = hasAmbiguousPoint && isNumeric(type.descriptor) ? rejectAmbiguousPoint(codec.parse) : codec.parse;
  const nulls = mayBeEmpty(type) ? (options.nulls ?? []) : [];
  const rewriteNumber = isNumeric(type.descriptor)
    ? createNumberRewriter(options, kind !== "float" && kind !== "double")
    : undefined;
  if (nulls.length === 0 && rewriteNumber === undefined) return parse;
  const scratch = new ByteSink();
  return (source: ByteSource, start: number, end: number) => {
    const cell = kind === "text" ? source.decodeUtf8(start, end) : source.decodeUtf8(start, end).trim();
    const normalized = nulls.includes(cell) ? "" : (rewriteNumber?.(cell) ?? cell);
    if (normalized === cell) return parse(source, start, end);
    scratch.length = 0;
    scratch.writeBytes(Buffer.from(normalized));
    return parse(scratch, 0, scratch.length);
  };
}

function rejectAmbiguousPoint(parse: CellParser): CellParser {
  return (source, start, end) => {
    if (isAmbiguousPoint(source, start, end))
      throw new BadRecordError(describeAmbiguousPoint(source.decodeUtf8(start, end)));
    return parse(source, start, end);
  };
}

function createNumberRewriter(format: NumberFormat, isExact: boolean): ((cell: string) => string) | undefined {
  if (!hasSeparators(format)) return undefined;
  const normalize = createNumberNormalizer(format);
  return (cell) => {
    const normalized = normalize(cell);
    // The type's parser would accept the point.
    if (normalized === undefined && format.decimal === "," && cell.includes("."))
      throw new TypeMismatchError("a number with a decimal comma", cell);
    // The options have resolved the ambiguity that integer types see in 1.000.
    return (isExact ? normalized?.replace(/(?<=\d)\.000$/, "") : normalized) ?? cell;
  };
}

function formatOptions(format: NumberFormat): string {
  const settings = Object.entries(format).map(([name, value]) => `${name} option to "${value}"`);
  return `csv's ${settings.join(" and its ")}`;
}

/** Returns a hint that names the option with which `cell` would probably parse. */
export function suggestOption(type: Type<unknown>, cell: string, options: CsvOptions): string | undefined {
  const text = trimNumber(cell);
  if (NULL_WORD.test(text)) {
    const optional = mayBeEmpty(type) ? "" : ", and add .optional() or .default(value) to the field's type";
    return `If it means "no value", set csv's nulls option to [${JSON.stringify(text)}]${optional}.`;
  }
  if (isNumeric(type.descriptor)) {
    const isAmbiguous = !hasSeparators(options) && AMBIGUOUS_POINT.test(text);
    const isNumber = !isAmbiguous && createNumberNormalizer(options)(text) !== undefined;
    return isNumber ? undefined : suggestNumberFormat(text, formatOptions);
  }
  return undefined;
}
