// Lets the CSV writer copy adjacent cells as one range of bytes, instead of printing each value. The reader supplies its
// input if that is exactly what the writer would print, and a join supplies what it printed once for a stored row.
import { bind, type Code, js } from "../../codegen/code.ts";
import type { Field, Type } from "../../types/type.ts";
import { BYTE_ORDER_MARK, COMMA, DOT, MINUS, SPACE, ZERO } from "../../util/ascii.ts";
import { broadcastByte, findFirstMatch, matchBytesEqual } from "../../util/swar.ts";
import type { CellRange } from "../format.ts";
import type { TextChunk } from "../text-chunk.ts";
import { FORMULA_FIRST_BYTES } from "./formula-guard.ts";
import { type CsvOptions, isRfc4180 } from "./options.ts";
import type { CsvSchema } from "./sniffer.ts";

const QUOTES = broadcastByte(0x22);
/** A shorter number has at most 15 digits, so `String` returns them unchanged. */
const MAX_NUMBER_LENGTH = 15;
/** `String` writes a number with more zeros after "0." with an exponent. */
const MAX_LEADING_ZEROS = 5;

/** 1 for each byte value that, at the start of a text, cannot make it a formula, padding or a byte order mark. */
export const PLAIN_FIRST_BYTES = FORMULA_FIRST_BYTES.map(
  (isFormula, byte) => +(!isFormula && byte > SPACE && byte !== (BYTE_ORDER_MARK & 0xff)),
);

type CellTest = (view: DataView, start: number, end: number) => boolean;

/** By kind of type: whether a valid, non-empty cell that took the fast path of the scan is what the writer prints for its value. */
const CELL_TESTS: Partial<Record<string, CellTest>> = {
  int: isPrintedInteger,
  long: isPrintedInteger,
  double: isPrintedNumber,
  decimal: isPrintedNumber,
  date: isPrintedDate,
  text: isPrintedText,
};

export function canBeInCellRange({ descriptor }: Type<unknown>): boolean {
  return descriptor.kind in CELL_TESTS;
}

/** True if `options` change neither the syntax of a cell nor its meaning. */
export function hasDefaultCells(options: CsvOptions): boolean {
  const { delimiter = ",", quote = '"', guardFormulas = true, decimal = "." } = options;
  const isDefaultSyntax = delimiter === "," && quote === '"' && guardFormulas && decimal === ".";
  return isDefaultSyntax && !(options.escape || options.nulls?.length || options.thousands || options.dateOrder);
}

/**
 * For each column of a file, the statements that update `ranges` after it has been scanned and parsed. They use the
 * variables `view`, `start` and `end`, which is negative after the slow path.
 */
export function generateRangeUpdates(
  ranges: readonly CellRange[],
  chunk: TextChunk,
  binding: readonly (Field | undefined)[],
  { dialect, templateRow }: CsvSchema,
): Code[][] {
  const updates = binding.map((): Code[] => []);
  if (!isRfc4180(dialect) || dialect.delimiter !== COMMA) return updates;
  for (const [rangeIndex, range] of ranges.entries()) {
    const target = bind(range, "cellRange");
    const first = binding.findIndex((field) => field?.name === range.inputColumns[0]);
    const isInFile = (name: string, index: number) =>
      binding[first + index]?.name === name && templateRow?.quoted[first + index] !== true;
    if (!range.inputColumns.every(isInFile)) continue;
    const slice = bind(chunk.getSlice(`cell range ${rangeIndex}`), "cells");
    updates[first]!.push(js`${target}.text = ${slice}; ${slice}.start = start;`);
    for (let column = first; column < first + range.inputColumns.length; column++) {
      const isPrinted = bind(CELL_TESTS[binding[column]!.type.descriptor.kind]!);
      updates[column]!.push(js`if (end <= start || !${isPrinted}(view, start, end)) ${target}.text = undefined;`);
    }
    updates[first + range.inputColumns.length - 1]!.push(js`${slice}.end = end;`);
  }
  return updates;
}

/** The scan's fast path takes only digits, after an optional minus sign. */
function isPrintedInteger(view: DataView, start: number, end: number): boolean {
  const byte = view.getUint8(start);
  return byte > ZERO || (byte === MINUS ? view.getUint8(start + 1) > ZERO : end === start + 1);
}

/** The fast path also takes one point, which may be first or last. */
function isPrintedNumber(view: DataView, start: number, end: number): boolean {
  if (end - start > MAX_NUMBER_LENGTH) return false;
  if (view.getUint8(end - 1) <= ZERO)
    for (let offset = start; offset < end; offset++) if (view.getUint8(offset) === DOT) return false;
  if (isPrintedInteger(view, start, end)) return true;
  const point = view.getUint8(start) === MINUS ? start + 2 : start + 1;
  return point < end && view.getUint8(point) === DOT && countZeros(view, point + 1) <= MAX_LEADING_ZEROS;
}

function countZeros(view: DataView, start: number): number {
  let count = 0;
  while (view.getUint8(start + count) === ZERO) count++;
  return count;
}

function isPrintedDate(view: DataView, start: number, end: number): boolean {
  if (end - start !== "YYYY-MM-DD".length) return false;
  for (let index = 0; index < end - start; index++) {
    const byte = view.getUint8(start + index);
    if (index === 4 || index === 7 ? byte !== MINUS : (byte - ZERO) >>> 0 > 9) return false;
  }
  return true;
}

/** The scan's fast path has already excluded delimiters and line ends. */
function isPrintedText(view: DataView, start: number, end: number): boolean {
  for (let offset = start; offset < end; offset += 4) {
    const matches = matchBytesEqual(view.getInt32(offset, true), QUOTES);
    if (matches !== 0 && offset + findFirstMatch(matches) < end) return false;
  }
  return PLAIN_FIRST_BYTES[view.getUint8(start)] === 1;
}
