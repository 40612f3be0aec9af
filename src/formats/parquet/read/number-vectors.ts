// Converts physical values in bulk into a vector of numbers. Only the common cases are compiled: a null, or a value
// outside their range, becomes NaN, and conversion.ts handles it when its row is read.
import { bind, type Code, js } from "../../../codegen/code.ts";
import { compileCode } from "../../../codegen/compile.ts";
import { DECIMAL_LIMIT } from "../../../types/integers.ts";
import type { TypeDescriptor } from "../../../types/type.ts";
import type { FixedWidthValues, PhysicalValues } from "../plain-values.ts";
import { MAX_EXACT_POWER } from "./conversion.ts";
import type { LeafNode } from "./schema.ts";

/** A dictionary with fewer entries is converted once, into a table. */
const TABLE_LENGTH = 4096;

/** A date becomes its index in a table of this many days, which are centered on the epoch. Index 0 is unused. */
export const DATE_TABLE_LENGTH = 2 ** 16;
const TWO_TO_32 = 2 ** 32;

/** The numbers of one column, by row. */
export interface NumberVector {
  readonly numbers: Float64Array;
  /** Converts the rows at the positions from `start` to `end`, whose indexes refer to `values`. */
  gather(values: PhysicalValues, isDictionary: boolean, start: number, end: number): void;
}

/**
 * Returns undefined unless `leaf` is read as a number, or is a date. `rows` is the selection vector, and `indexes` has each
 * row's index. The code is compiled for each column, because V8 accesses constant arrays several times faster.
 */
export function createNumberVector(
  leaf: LeafNode,
  descriptor: TypeDescriptor,
  rows: Int32Array,
  indexes: Int32Array,
): NumberVector | undefined {
  const conversion = generateConversion(leaf, descriptor);
  if (conversion === undefined) return undefined;
  const numbers = new Float64Array(indexes.length);
  const table = new Float64Array(TABLE_LENGTH);
  const generateLoop = (statements: Code) => js`for (let position = start | 0; position < (end | 0); position++) {
    const row = ${bind(rows, "rows")}[position], index = ${bind(indexes, "indexes")}[row];
    let value = NaN;
    ${statements}
    ${bind(numbers, "numbers")}[row] = value;
  }`;
  const { fillTable, lookUp, convert } = compileCode<{
    fillTable(view: DataView, length: number): void;
    lookUp(start: number, end: number): void;
    convert(view: DataView, length: number, start: number, end: number): void;
  }>(
    `${leaf.path} as ${descriptor.kind}`,
    js`{
      fillTable(view, length) {
        for (let index = 0; index <= length; index++) {
          let value = NaN;
          if (index < length) { ${conversion} }
          ${bind(table, "table")}[index] = value;
        }
      },
      lookUp(start, end) { ${generateLoop(js`value = ${bind(table, "table")}[index];`)} },
      convert(view, length, start, end) { ${generateLoop(js`if (index < (length | 0)) { ${conversion} }`)} },
    }`,
  );
  let tableValues: WeakRef<PhysicalValues> | undefined;
  return {
    numbers,
    gather(values, isDictionary, start, end) {
      const { view, length } = values as PhysicalValues & FixedWidthValues;
      if (!isDictionary || length >= TABLE_LENGTH) return convert(view, length, start, end);
      if (tableValues?.deref() !== values) {
        fillTable(view, length);
        tableValues = new WeakRef(values);
      }
      lookUp(start, end);
    },
  };
}

/** Statements that may set the variable `value`, from `view` and `index`. */
function generateConversion(leaf: LeafNode, descriptor: TypeDescriptor): Code | undefined {
  const { element, logicalType } = leaf;
  const { kind } = descriptor;
  if (element.type === "DOUBLE") return kind === "double" ? js`value = view.getFloat64(index << 3, true);` : undefined;
  if (element.type === "FLOAT")
    return kind === "double" || kind === "float" ? js`value = view.getFloat32(index << 2, true);` : undefined;
  const load = generateIntegerLoad(leaf);
  if (load === undefined) return undefined;
  const generateBounded = (max: number, result: Code, min = -max) => js`${load}
    if (isExtended && high === low >> 31) {
      const units = low;
      if (${min > -(2 ** 31) && js`units >= ${min} &&`} ${max < 2 ** 31 - 1 ? js`units <= ${max}` : js`true`}) value = ${result};
    } else {
      const units = high * ${TWO_TO_32} + (low >>> 0);
      if (isExtended && units >= ${min} && units <= ${max}) value = ${result};
    }`;

  if (logicalType.kind === "date")
    return kind === "date"
      ? generateBounded(DATE_TABLE_LENGTH / 2 - 1, js`units + ${DATE_TABLE_LENGTH / 2}`)
      : undefined;
  if (logicalType.kind === "timestamp" && kind === "timestamp") {
    const divisor = 10 ** (logicalType.fractionDigits - 3);
    if (divisor === 1) return generateBounded(Number.MAX_SAFE_INTEGER, js`units`);
    // Nanoseconds exceed a safe integer, so the high word is divided separately.
    return js`${load}
      const remainder = high * ${TWO_TO_32 % divisor} + (low >>> 0);
      const milliseconds = high * ${Math.floor(TWO_TO_32 / divisor)} + Math.floor(remainder / ${divisor});
      if (Math.abs(milliseconds) <= ${Number.MAX_SAFE_INTEGER}) value = milliseconds;`;
  }
  if (!["integer", "unsigned", "decimal"].includes(logicalType.kind)) return undefined;
  const scale = logicalType.kind === "decimal" ? logicalType.scale : 0;
  const max = getMaxUnits(descriptor, scale);
  const result = scale === 0 ? js`units` : js`units / ${Number(`1e${scale}`)}`;
  return max === undefined ? undefined : generateBounded(max, result, logicalType.kind === "unsigned" ? 0 : -max);
}

/** The largest unscaled integer, of a column with `scale`, up to which all are valid for `descriptor`. */
function getMaxUnits(descriptor: TypeDescriptor, scale: number): number | undefined {
  if (descriptor.kind === "double") return scale <= MAX_EXACT_POWER ? Number.MAX_SAFE_INTEGER : undefined;
  if (descriptor.kind === "decimal")
    return scale <= descriptor.scale ? DECIMAL_LIMIT / Number(`1e${descriptor.scale - scale}`) - 1 : undefined;
  if (scale > 0) return undefined;
  return descriptor.kind === "int" ? 2 ** 31 - 1 : descriptor.kind === "long" ? Number.MAX_SAFE_INTEGER : undefined;
}

/** Declares the signed words `low` and `high`, and `isExtended`, which is true if any other bytes only extend the sign. */
function generateIntegerLoad({ element, logicalType }: LeafNode): Code | undefined {
  if (element.type === "INT32")
    return js`const low = view.getInt32(index << 2, true), high = low >> 31, isExtended = true;`;
  if (element.type === "INT64")
    return js`const low = view.getInt32(index << 3, true), high = view.getInt32((index << 3) | 4, true), isExtended = true;`;
  const width = element.type_length ?? 0;
  if (element.type !== "FIXED_LEN_BYTE_ARRAY" || logicalType.kind !== "decimal" || width < 1 || width > 16)
    return undefined;
  // Big-endian. The most significant word may be partial.
  const generateWord = (end: number) =>
    end >= 4 ? js`view.getInt32(offset + ${end - 4})` : js`view.getInt32(offset) >> ${Math.min(32 - 8 * end, 31)}`;
  const extensions = [width - 8, width - 12]
    .filter((end) => end > 0)
    .map((end) => js` && ${generateWord(end)} === high >> 31`);
  return js`const offset = index * ${width}, low = ${generateWord(width)}, high = ${generateWord(width - 4)};
    const isExtended = true ${extensions};`;
}
