// The exact text of a physical value. `t.text`, `t.json()`, `mapshard cat` and saved bad records all use it.

import { isUtf8 } from "node:buffer";
import { parseFloat16 } from "hyparquet/src/convert.js";
import { divideFloor } from "../../../types/datetime/epoch.ts";
import { stringifyExactJson } from "../../../types/exact-json.ts";
import { formatHex } from "../../../types/strings.ts";
import { createDataView } from "../../../util/bytes.ts";
import { narrowInteger } from "./encodings.ts";
import type { LeafNode } from "./schema.ts";

export const MILLISECONDS_PER_DAY = 86_400_000;
export const NANOSECONDS_PER_DAY = 86_400_000_000_000n;
/** The Gregorian calendar repeats every 400 years. */
const DAYS_PER_400_YEARS = 146_097;
/** The Julian day of 1970-01-01. */
const JULIAN_EPOCH = 2_440_588n;
/** A double holds every decimal of 15 digits. */
export const MAX_EXACT_UNITS = 1e15;

export type Integer = number | bigint;
export type ScalarColumn = Pick<LeafNode, "element" | "logicalType">;

/** Returns a function from a non-null physical value to its text. Bytes that are not valid UTF-8 are returned unchanged. */
export function createTextFormatter(column: ScalarColumn): (physical: never) => string | Uint8Array {
  const { logicalType } = column;
  switch (logicalType.kind) {
    case "boolean":
    case "integer":
      return String;
    case "unsigned":
      return (physical) => String(toUnsigned(physical, column));
    case "float":
      return formatFloat;
    case "float16":
      return (physical) => formatFloat(parseFloat16(physical)!);
    case "decimal":
      return (physical) => formatDecimal(getDecimalUnits(physical), logicalType.scale);
    case "date":
      return formatDate;
    case "time":
      return (physical) => formatTime(getNanoseconds(physical, column));
    case "timestamp":
    case "int96":
      return (physical) => formatTimestamp(getNanoseconds(physical, column));
    case "uuid":
      return formatUuid;
    case "interval":
      return formatInterval;
    default:
      return decodeUtf8;
  }
}

/** Returns a function from a non-null physical value to JSON text. A type that JSON lacks becomes a string. */
export function createJsonFormatter(column: ScalarColumn): (physical: never) => string {
  const { logicalType } = column;
  const formatText = createTextFormatter(column) as (physical: never) => string;
  switch (logicalType.kind) {
    case "boolean":
    case "integer":
    case "unsigned":
      return formatText;
    case "float":
      return formatFloatAsJson;
    case "float16":
      return (physical) => formatFloatAsJson(parseFloat16(physical)!);
    case "decimal":
      return (physical) => formatDecimalAsJson(getDecimalUnits(physical), logicalType.scale);
    case "json":
      return (physical) => compactJson(decodeUtf8(physical));
    case "string":
      return (physical) => formatStringAsJson(decodeUtf8(physical));
    case "binary":
      return formatStringAsJson;
    default:
      return (physical) => `"${formatText(physical)}"`;
  }
}

function decodeUtf8(physical: string | Uint8Array): string | Uint8Array {
  return physical instanceof Uint8Array && isUtf8(physical) ? Buffer.from(physical).toString() : physical;
}

function formatStringAsJson(value: string | Uint8Array): string {
  return JSON.stringify(value instanceof Uint8Array ? formatHex(value) : String(value));
}

/** Removes a JSON document's whitespace, and preserves its numbers' digits. An invalid document becomes a string. */
function compactJson(document: string | Uint8Array): string {
  if (document instanceof Uint8Array) return formatStringAsJson(document);
  const text = String(document);
  try {
    JSON.parse(text);
  } catch {
    return JSON.stringify(text);
  }
  if (!/[ \t\r\n]/.test(text)) return text;
  let compact = "";
  let start = 0;
  for (let index = 0, isInString = false; index < text.length; index++) {
    const character = text[index]!;
    if (character === '"') isInString = !isInString;
    else if (character === "\\") index++;
    else if (!isInString && character <= " ") {
      compact += text.slice(start, index);
      start = index + 1;
    }
  }
  return compact + text.slice(start);
}

function formatFloat(value: number): string {
  return Object.is(value, -0) ? "-0" : String(value);
}

function formatFloatAsJson(value: number): string {
  if (!Number.isFinite(value)) return `"${value}"`;
  return value === 0 ? formatFloat(value) : stringifyExactJson(value);
}

export function toUnsigned(physical: Integer, { element }: ScalarColumn): Integer {
  if (physical >= 0) return physical;
  return element.type === "INT32" ? Number(physical) >>> 0 : BigInt.asUintN(64, BigInt(physical));
}

/** The unscaled value. A byte array holds it in big-endian two's complement. */
export function getDecimalUnits(physical: Integer | Uint8Array): Integer {
  if (!(physical instanceof Uint8Array)) return physical;
  return narrowInteger(BigInt.asIntN(8 * physical.length, BigInt(`0x0${physical.toHex()}`)));
}

export function formatDecimal(units: Integer, scale: number): string {
  const digits = String(units < 0 ? -units : units).padStart(scale + 1, "0");
  const point = digits.length - scale;
  return `${units < 0 ? "-" : ""}${digits.slice(0, point)}${scale > 0 ? "." : ""}${digits.slice(point)}`;
}

/** A number if no JSON parser would round it, and otherwise a string. */
function formatDecimalAsJson(units: Integer, scale: number): string {
  const text = formatDecimal(units, scale);
  const significantDigits = String(units).replace(/^-|0+$/g, "");
  const value = Number(text);
  return Number(significantDigits) < MAX_EXACT_UNITS && Math.abs(value) < MAX_EXACT_UNITS ? String(value) : `"${text}"`;
}

/** Nanoseconds since the epoch, or since midnight for a time. An INT96 is a Julian day and the nanoseconds into it. */
export function getNanoseconds(physical: Integer, { logicalType }: ScalarColumn): bigint {
  const count = BigInt(physical);
  if (logicalType.kind === "date") return count * NANOSECONDS_PER_DAY;
  if ("fractionDigits" in logicalType) return count * BigInt(10 ** (9 - logicalType.fractionDigits));
  return ((count >> 64n) - JULIAN_EPOCH) * NANOSECONDS_PER_DAY + BigInt.asIntN(64, count);
}

/** ISO 8601, with its expanded year outside 0 to 9999. Parquet's range of years is wider than that of `Date`. */
export function formatDate(epochDays: number): string {
  const cycles = Math.floor(epochDays / DAYS_PER_400_YEARS);
  const date = new Date((epochDays - cycles * DAYS_PER_400_YEARS) * MILLISECONDS_PER_DAY);
  const year = date.getUTCFullYear() + 400 * cycles;
  const yearText =
    year >= 0 && year <= 9999 ? padDigits(year, 4) : `${year < 0 ? "-" : "+"}${padDigits(Math.abs(year), 6)}`;
  return `${yearText}-${padDigits(date.getUTCMonth() + 1, 2)}-${padDigits(date.getUTCDate(), 2)}`;
}

/** The number of digits depends on the value, not on the column's unit. fastparquet stores durations as TIME, hence the sign. */
function formatTime(nanoseconds: bigint, minFractionDigits = 0): string {
  if (nanoseconds < 0n) return `-${formatTime(-nanoseconds)}`;
  const totalSeconds = nanoseconds / 1_000_000_000n;
  const fraction = Number(nanoseconds % 1_000_000_000n);
  const digitCount = fraction % 1e3 !== 0 ? 9 : fraction % 1e6 !== 0 ? 6 : fraction !== 0 ? 3 : minFractionDigits;
  const seconds = Number(totalSeconds % 3600n);
  const clock = `${padDigits(totalSeconds / 3600n, 2)}:${padDigits(Math.floor(seconds / 60), 2)}:${padDigits(seconds % 60, 2)}`;
  return digitCount === 0 ? clock : `${clock}.${padDigits(fraction, 9).slice(0, digitCount)}`;
}

export function formatTimestamp(epochNanoseconds: bigint): string {
  const epochDays = divideFloor(epochNanoseconds, NANOSECONDS_PER_DAY);
  return `${formatDate(Number(epochDays))}T${formatTime(epochNanoseconds - epochDays * NANOSECONDS_PER_DAY, 3)}Z`;
}

/** Months, days and milliseconds as an ISO 8601 duration. The three are independent. */
function formatInterval(bytes: Uint8Array): string {
  const view = createDataView(Buffer.from(bytes));
  return `P${view.getUint32(0, true)}M${view.getUint32(4, true)}DT${view.getUint32(8, true) / 1000}S`;
}

function formatUuid(bytes: Uint8Array): string {
  return bytes.toHex().replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

function padDigits(value: Integer, digitCount: number): string {
  return String(value).padStart(digitCount, "0");
}
