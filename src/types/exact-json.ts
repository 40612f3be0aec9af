// `JSON.parse` and `JSON.stringify` without silent loss: integers beyond 2^53 are bigints.
import { inspect } from "node:util";
import { BadRecordError } from "../util/errors.ts";
import { formatCount } from "../util/formatting.ts";
import { TypeMismatchError } from "./codec.ts";
import { isPlainObject } from "./type.ts";

/** Prevents a stack overflow in code that recurses into a document. */
const MAX_DEPTH = 1000;
const MAX_FAST_PATH_DEPTH = 16;
/** Converting digits to a bigint takes superlinear time. */
const MAX_INTEGER_LENGTH = 100_000;

/** The start of an integer that may exceed 2^53. A reviver makes parsing six times slower, so it is used only on a match. */
const LARGE_INTEGER_START = /(?:^|[\s:,[])-?(?:9\d{15}|\d{17})/;
/** A filter that is three times as fast. Without a quantifier, V8 searches for it with Boyer-Moore skips. */
const SIXTEEN_DIGITS = new RegExp("\\d".repeat(16));

/** Like `JSON.parse`, but an integer outside the safe range becomes a bigint. */
export function parseExactJson(text: string): unknown {
  if (text.length > MAX_DEPTH && countOccurrences(text, "{") + countOccurrences(text, "[") > MAX_DEPTH)
    checkDepth(text);
  return SIXTEEN_DIGITS.test(text) && LARGE_INTEGER_START.test(text)
    ? JSON.parse(text, reviveInteger)
    : JSON.parse(text);
}

function reviveInteger(_name: string, value: unknown, { source }: { source?: string }): unknown {
  const isRounded = typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source!);
  if (!isRounded) return value;
  if (source!.length > MAX_INTEGER_LENGTH)
    throw new BadRecordError(`the JSON has an integer of more than ${formatCount(MAX_INTEGER_LENGTH)} characters`);
  return BigInt(source!);
}

function countOccurrences(text: string, character: string): number {
  let count = 0;
  for (let index = text.indexOf(character); index >= 0; index = text.indexOf(character, index + 1)) count++;
  return count;
}

function checkDepth(text: string): void {
  let depth = 0;
  let isInString = false;
  for (let index = 0; index < text.length; index++) {
    const character = text[index];
    if (character === '"') isInString = !isInString;
    else if (isInString) index += character === "\\" ? 1 : 0;
    else if (character === "]" || character === "}") depth--;
    else if ((character === "[" || character === "{") && ++depth > MAX_DEPTH)
      throw new BadRecordError(`the JSON is nested more than ${formatCount(MAX_DEPTH)} deep`);
  }
}

/** Like `JSON.stringify`, but writes a bigint's digits, and rejects a value that would be altered, such as a Map or NaN. */
export function stringifyExactJson(root: unknown): string {
  if (typeof root !== "object") return JSON.stringify(replacePrimitive(root));
  if (isPlainJson(root, MAX_FAST_PATH_DEPTH)) return JSON.stringify(root);
  const ancestors: unknown[] = [];
  return JSON.stringify(root, function (this: Record<string, unknown>, name, value: unknown) {
    // `value` is already the result of any `toJSON` method.
    const original = this[name];
    if (original !== value && !isJsonConvertible(original)) throw createJsonMismatchError(original);
    if (value === undefined && ancestors.length > 0 && !Array.isArray(this)) return value;
    if (!Array.isArray(value) && !isPlainObject(value)) return replacePrimitive(value);
    while (ancestors.length > 0 && ancestors.at(-1) !== this) ancestors.pop();
    if (ancestors.includes(value) || ancestors.push(value) > MAX_DEPTH)
      throw new TypeMismatchError(`a value nested at most ${formatCount(MAX_DEPTH)} deep`, value);
    return value;
  });
}

/** The complete text of `row`: JSON if that can hold it. */
export function formatRow(row: unknown): string {
  try {
    return stringifyExactJson(row);
  } catch {
    return inspect(row, {
      depth: Infinity,
      breakLength: Infinity,
      compact: true,
      maxArrayLength: null,
      maxStringLength: null,
    });
  }
}

/** True if `JSON.stringify` needs no replacer for `value`. A replacer makes it several times slower. */
function isPlainJson(value: unknown, remainingDepth: number): boolean {
  if (typeof value === "string" || typeof value === "boolean" || value === null) return true;
  if (typeof value === "number") return Math.abs(value) <= Number.MAX_SAFE_INTEGER;
  if (typeof value !== "object" || remainingDepth === 0) return false;
  const prototype = Object.getPrototypeOf(value);
  if (prototype === Array.prototype) {
    for (const item of value as unknown[]) if (!isPlainJson(item, remainingDepth - 1)) return false;
    return true;
  }
  if (prototype !== Object.prototype) return false;
  for (const name in value) {
    const member = (value as Record<string, unknown>)[name];
    if (member !== undefined && !isPlainJson(member, remainingDepth - 1)) return false;
  }
  return true;
}

function isJsonConvertible(value: unknown): boolean {
  return value instanceof Date || isPlainObject(value) || value instanceof Temporal.Instant;
}

function replacePrimitive(value: unknown): unknown {
  if (value === null || typeof value === "string" || typeof value === "boolean") return value;
  if (typeof value === "bigint") return JSON.rawJSON(String(value));
  if (typeof value !== "number" || !Number.isFinite(value)) throw createJsonMismatchError(value);
  // Without an exponent, `parseExactJson` would read a large number back as a bigint.
  return Math.abs(value) > Number.MAX_SAFE_INTEGER ? JSON.rawJSON(value.toExponential()) : value;
}

function createJsonMismatchError(value: unknown): TypeMismatchError {
  return new TypeMismatchError(
    "a value that JSON can hold",
    value,
    "Convert it to a string, an array, a plain object or null.",
  );
}
