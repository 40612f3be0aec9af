// Converts a physical value to a value of the declared type, in two steps: decode, then check.

import { parseFloat16 } from "hyparquet/src/convert.js";
import { bind, type Code, js } from "../../../codegen/code.ts";
import { compileCode } from "../../../codegen/compile.ts";
import { createInstant } from "../../../types/datetime/codecs.ts";
import { divideFloor, isEpochMilliseconds } from "../../../types/datetime/epoch.ts";
import { convertFromJson, parseText } from "../../../types/json.ts";
import { t } from "../../../types/t.ts";
import { isDateTime, isNumeric, type Type, type TypeDescriptor } from "../../../types/type.ts";
import { TextSlice } from "../../../util/bytes.ts";
import { BadRecordError, createJobError } from "../../../util/errors.ts";
import { formatValue } from "../../../util/formatting.ts";
import { EPOCH_NANOSECONDS } from "../epoch-nanoseconds.ts";
import { narrowInteger } from "./encodings.ts";
import {
  createJsonFormatter,
  createTextFormatter,
  formatDate,
  formatDecimal,
  formatTimestamp,
  getDecimalUnits,
  getNanoseconds,
  type Integer,
  MAX_EXACT_UNITS,
  NANOSECONDS_PER_DAY,
  toUnsigned,
} from "./scalar-text.ts";
import { isByteArray, isUtf8Type, type LeafNode, listLeaves, type SchemaNode } from "./schema.ts";

/** The range of `Temporal.Instant`, on either side of the epoch. */
const MAX_INSTANT = 100_000_000n * NANOSECONDS_PER_DAY;

/** 10^22 is the largest power of ten that a double represents exactly. */
export const MAX_EXACT_POWER = 22;
/** An integer that is not safe has at least this many digits. */
const LONG_DIGITS = /\d{16}/;

type Decoder = (physical: never) => unknown;

/** Whether the column's byte arrays are decoded to strings. A value that is not valid UTF-8 remains bytes. */
export function isReadAsText({ logicalType }: LeafNode, type: Type<unknown> | undefined): boolean {
  if (type === undefined) return isUtf8Type(logicalType);
  return type.descriptor.kind !== "bytes" && (isUtf8Type(logicalType) || logicalType.kind === "binary");
}

/**
 * Returns a function from a non-null physical value to the argument of a checker, or undefined if no conversion is needed.
 * It rounds only for a floating-point type. Otherwise a value that a number cannot represent exactly becomes text.
 */
export function createDecoder(leaf: LeafNode, { descriptor }: Type<unknown>): Decoder | undefined {
  const { logicalType } = leaf;
  if (descriptor.kind === "bytes" && isByteArray(leaf.element)) return undefined;
  if (isUtf8Type(logicalType) || logicalType.kind === "binary") return undefined;
  if (descriptor.kind === "json") return createJsonFormatter(leaf);
  if (descriptor.kind === "text") return createTextFormatter(leaf);
  switch (logicalType.kind) {
    case "boolean":
    case "integer":
    case "float":
      return undefined;
    case "unsigned":
      return (physical) => toUnsigned(physical, leaf);
    case "float16":
      return parseFloat16;
    case "decimal":
      return createDecimalDecoder(logicalType.scale, descriptor);
    case "date":
    case "timestamp":
    case "int96":
      return createInstantDecoder(leaf, descriptor) ?? createTextFormatter(leaf);
    default:
      return createTextFormatter(leaf);
  }
}

function createDecimalDecoder(
  scale: number,
  descriptor: TypeDescriptor,
): (physical: Integer | Uint8Array) => number | string {
  const divisor = Number(`1e${scale}`);
  const isRounded = descriptor.kind === "double" || descriptor.kind === "float";
  // t.decimal would drop a digit far beyond its scale as a rounding error, so a value with such digits is passed as text.
  const step = descriptor.kind === "decimal" && scale > descriptor.scale ? Number(`1e${scale - descriptor.scale}`) : 1;
  return (physical) => {
    const units = getDecimalUnits(physical);
    if (typeof units === "number" && scale <= MAX_EXACT_POWER) {
      const isShort = Math.abs(units) < MAX_EXACT_UNITS && (step === 1 || units % step === 0);
      if (isShort || isRounded || units % divisor === 0) return units / divisor;
    }
    const text = formatDecimal(units, scale);
    return isRounded ? Number(text) : text;
  };
}

function createInstantDecoder(leaf: LeafNode, descriptor: TypeDescriptor): Decoder | undefined {
  const { logicalType } = leaf;
  if (descriptor.kind === "timestamp") {
    const decodeAny = (physical: Integer) => narrowInteger(divideFloor(getNanoseconds(physical, leaf), 1_000_000n));
    if (logicalType.kind !== "timestamp") return decodeAny;
    const unitsPerMillisecond = 10 ** (logicalType.fractionDigits - 3);
    // The quotient of a safe integer is never rounded up to the next integer.
    return (physical: Integer) =>
      typeof physical === "number" ? Math.floor(physical / unitsPerMillisecond) : decodeAny(physical);
  }
  if (descriptor === EPOCH_NANOSECONDS.descriptor) return (physical) => getNanoseconds(physical, leaf);
  if (descriptor.kind === "instant")
    return (physical) => {
      const nanoseconds = getNanoseconds(physical, leaf);
      const isInRange = nanoseconds >= -MAX_INSTANT && nanoseconds <= MAX_INSTANT;
      return isInRange ? createInstant(nanoseconds) : formatTimestamp(nanoseconds);
    };
  if (logicalType.kind === "date") return undefined;
  if (descriptor.kind === "date")
    return (physical) => {
      const nanoseconds = getNanoseconds(physical, leaf);
      const isMidnight = nanoseconds % NANOSECONDS_PER_DAY === 0n;
      return isMidnight ? formatDate(Number(nanoseconds / NANOSECONDS_PER_DAY)) : formatTimestamp(nanoseconds);
    };
  if (!isNumeric(descriptor)) return undefined;
  // A numeric type holds epoch milliseconds, with a fraction if the timestamp is finer.
  if (logicalType.kind === "timestamp") return createDecimalDecoder(logicalType.fractionDigits - 3, descriptor);
  const decodeMilliseconds = createDecimalDecoder(6, descriptor);
  return (physical) => decodeMilliseconds(getNanoseconds(physical, leaf));
}

/**
 * Compiles a function that validates a decoded value or null against `type`, by the rules of JSON Lines: it applies the
 * default, and parses a string unless `type` is text. For `t.json()` the value is JSON text.
 */
export function compileChecker(node: SchemaNode, type: Type<unknown>): (value: unknown) => unknown {
  const addContext = (error: unknown, value: unknown) => addColumnContext(error, value, node, type);
  return compileCode(
    type.name,
    js`function check(value) {
      try {
        ${generateFastPath(node, type)}
        return ${bind(convertFromJson)}(${bind(type, "type")}, value);
      } catch (error) {
        throw ${bind(addContext)}(error, value);
      }
    }`,
  );
}

/** Statements that return the result for the usual kinds of `value`, and fall through for any other. */
function generateFastPath(node: SchemaNode, type: Type<unknown>): Code | undefined {
  const { descriptor, codec } = type;
  if (descriptor.kind === "text")
    return js`if (value instanceof ${bind(TextSlice)} || typeof value === "string") return value;`;
  const generateParse = (text: Code) => js`${bind(parseText)}(${bind(type, "type")}, ${text})`;
  if (descriptor.kind === "json") {
    const parse = generateParse(js`value`);
    const parseFormatted = js`${bind(LONG_DIGITS, "LONG_DIGITS")}.test(value) ? ${parse} : JSON.parse(value)`;
    return js`if (typeof value === "string") return ${hasUncheckedJson(node) ? parse : parseFormatted};`;
  }
  const copy = js`return ${bind(codec.copy, "copy")}(value);`;
  if (descriptor.kind === "bigint")
    return js`if (Number.isSafeInteger(value)) return BigInt(value);
      if (typeof value === "bigint") ${copy}`;
  if (isNumeric(descriptor)) return js`if (typeof value === "number") ${copy}`;
  // The file declares the unit, so the rules for an epoch number without one do not apply.
  if (isInstantColumn(node)) return js`if (value !== null && typeof value !== "string") ${copy}`;
  if (!isDateTime(descriptor)) return undefined;
  const isMilliseconds = js`Number.isInteger(value) && ${bind(isEpochMilliseconds)}(value, ${bind(descriptor, "descriptor")})`;
  return js`${descriptor.kind === "timestamp" && js`if (${isMilliseconds}) ${copy}`}
    if (typeof value === "number" || typeof value === "bigint") return ${generateParse(js`String(value)`)};`;
}

/** Whether any of the node's JSON is copied from the file, instead of being produced by a formatter. */
function hasUncheckedJson(node: SchemaNode): boolean {
  if (node.kind === "leaf") return isReadAsText(node, t.text);
  return listLeaves(node).some(({ logicalType }) => logicalType.kind === "json");
}

function isInstantColumn(node: SchemaNode): boolean {
  return node.kind === "leaf" && ["date", "timestamp", "int96"].includes(node.logicalType.kind);
}

function addColumnContext(error: unknown, value: unknown, node: SchemaNode, type: Type<unknown>): unknown {
  if (!(error instanceof BadRecordError)) return error;
  const reason = `in the column ${formatValue(node.path)}, ${error.message}`;
  if (value === null)
    return new BadRecordError(reason, "If it may be null, add .optional() or .default(value) to its type.");
  // Statistics cannot reveal these two violations of the format. As bad records, they would be skipped only by a job that
  // reads the column.
  if (node.kind === "leaf" && isUtf8Type(node.logicalType) && value instanceof Uint8Array)
    return createJobError(`the string column ${formatValue(node.path)} has invalid UTF-8`, "Declare it as t.bytes.", {
      trace: "",
    });
  if (isInt96Instant(node, type)) return createJobError(reason, "Declare it as t.text.", { trace: "" });
  return new BadRecordError(reason, getTypeHint(node, type, value) ?? error.hint);
}

/** INT96 has no statistics, but every value that a writer can produce is valid for these two types. */
export function isInt96Instant(node: SchemaNode, { descriptor }: Type<unknown>): boolean {
  return (
    node.kind === "leaf" && node.logicalType.kind === "int96" && ["timestamp", "instant"].includes(descriptor.kind)
  );
}

/** A hint that names a type which represents the column exactly. Undefined if the type's own hint is sufficient. */
function getTypeHint(node: SchemaNode, { descriptor }: Type<unknown>, value: unknown): string | undefined {
  if (node.kind === "map") return "Declare a map's entries as t.array(t.record({ key: …, value: … })).";
  if (node.kind === "list") return "Declare a list as t.array(…), with the type of its items.";
  if (node.kind === "struct") return "Declare a struct as t.record({ … }), with the types of its fields.";
  if (node.kind !== "leaf") return "Declare the fields of a variant as t.record({ … }), or all of it as t.text.";
  const asText = "Declare it as t.text, which holds every value exactly.";
  switch (node.logicalType.kind) {
    case "integer":
    case "unsigned":
      if (descriptor.kind === "json" || (typeof value === "bigint" && BigInt.asIntN(64, value) !== value))
        return asText;
      return undefined;
    case "decimal":
      return `The column's scale is ${node.logicalType.scale}. Declare it as t.decimal(places) for up to 15 digits, as t.text for any number of digits, or as t.double to round it.`;
    case "timestamp":
    case "int96":
      if (["timestamp", "instant"].includes(descriptor.kind)) return asText;
      return "Declare it as t.timestamp (floored to the millisecond), or as t.instant or t.text (exact).";
    case "string":
    case "json":
      return descriptor.kind === "json" ? asText : undefined;
    case "binary":
      return value instanceof Uint8Array ? "Declare it as t.bytes." : undefined;
    case "date":
    case "time":
    case "uuid":
    case "interval":
      return asText;
    default:
      return undefined;
  }
}
