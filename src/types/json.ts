// The codec of t.json, and the conversion of every other type to and from JSON.
import { MINUS, SPACE } from "../util/ascii.ts";
import { type ByteSource, createPaddedSource } from "../util/bytes.ts";
import { formatValue } from "../util/formatting.ts";
import { type Codec, createParseError, TypeMismatchError } from "./codec.ts";
import { timeToJson } from "./datetime/codecs.ts";
import { parseExactJson } from "./exact-json.ts";
import { toShortestFloat } from "./floats.ts";
import { formatHex, textCodec } from "./strings.ts";
import { type CompositeDescriptor, isComposite, isDateTime, type Type, type TypeDescriptor } from "./type.ts";

function parseJson(source: ByteSource, start: number, end: number): unknown {
  try {
    return parseExactJson(source.decodeUtf8(start, end));
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    throw createParseError("JSON", source, start, end);
  }
}

/** `JSON.stringify` would silently turn a Map into `{}`, NaN into null and a Date into a string. */
function checkJson(value: unknown): unknown {
  if (typeof value === "bigint")
    throw new TypeMismatchError("a number that t.json holds exactly", value, "Use t.bigint for it.");
  if (value === null || typeof value === "string" || typeof value === "boolean") return value;
  // The encoding has no -0, so a parsed value must have none either.
  if (Number.isFinite(value)) return (value as number) + 0;
  if (Array.isArray(value)) return Array.from(value, checkJson);
  const prototype = typeof value === "object" ? Object.getPrototypeOf(value) : undefined;
  if (prototype !== Object.prototype && prototype !== null)
    throw new TypeMismatchError("a value that JSON can hold", value);
  const fields = Object.entries(value as object).filter(([, field]) => field !== undefined);
  return Object.fromEntries(fields.map(([name, field]) => [name, checkJson(field)]));
}

/** A replacer for `JSON.stringify`, so that objects that differ only in field order encode to the same key. */
function sortFields(_name: string, value: unknown): unknown {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}

const stringifyJson = (value: unknown) => JSON.stringify(checkJson(value));

export const jsonCodec: Codec<unknown> = {
  copy: (value) => JSON.parse(stringifyJson(value)),
  writeKey: (sink, value) => textCodec.writeKey(sink, JSON.stringify(checkJson(value), sortFields)),
  readKey: (source) => JSON.parse(textCodec.readKey(source)),
  hashKey: textCodec.hashKey,
  writeValue: (sink, value) => textCodec.writeValue(sink, stringifyJson(value)),
  readValue: (source) => JSON.parse(textCodec.readValue(source)),
  parse: (source, start, end) => checkJson(parseJson(source, start, end)),
  writeText: (sink, value) => textCodec.writeText(sink, stringifyJson(value)),
};

/** Converts a validated `value` for `JSON.stringify`. Bigints, bytes and non-finite numbers become their text form. */
export function toJson(descriptor: TypeDescriptor, value: unknown): unknown {
  if (value === null || descriptor.kind === "json") return value;
  if (descriptor.kind === "array")
    return (value as unknown[]).map((item) => toJson(descriptor.itemType.descriptor, item));
  if (isComposite(descriptor)) {
    const fields = descriptor.fields.map(({ name, type }) => [
      name,
      toJson(type.descriptor, Reflect.get(value as object, name)),
    ]);
    return descriptor.kind === "record" ? Object.fromEntries(fields) : fields.map(([, field]) => field);
  }
  if (descriptor.kind === "timestamp" || descriptor.kind === "instant") return timeToJson(descriptor, value);
  if (descriptor.kind === "bytes") return formatHex(value as Uint8Array);
  if (descriptor.kind === "bigint" || (typeof value === "number" && !Number.isFinite(value))) return String(value);
  return descriptor.kind === "float" ? toShortestFloat(value as number) : value;
}

/** The inverse of `toJson`, which also applies defaults. The caller must validate the result with `Codec.copy`. */
function fromJson(descriptor: TypeDescriptor, value: unknown): unknown {
  if (descriptor.kind === "array" && Array.isArray(value))
    return value.map((item) => fieldFromJson(descriptor.itemType, item));
  if (!isComposite(descriptor) || typeof value !== "object" || value === null) return value;
  if (Array.isArray(value) !== (descriptor.kind === "tuple"))
    throw new TypeMismatchError(`a ${descriptor.kind}`, value);
  if (descriptor.kind === "tuple" && (value as unknown[]).length !== descriptor.fields.length) return value;
  if (descriptor.kind === "record") checkSimilarNames(descriptor, value);
  const getOwnField = (name: string) => (Object.hasOwn(value, name) ? Reflect.get(value, name) : undefined);
  const fields = descriptor.fields.map(({ name, type }) => [name, fieldFromJson(type, getOwnField(name))]);
  return descriptor.kind === "record" ? Object.fromEntries(fields) : fields.map(([, field]) => field);
}

function fieldFromJson(type: Type<unknown>, value: unknown): unknown {
  const { kind } = type.descriptor;
  if (value === null || value === undefined) return type.modifiers.defaultValue ?? value;
  if (isDateTime(type.descriptor) && (typeof value === "number" || typeof value === "bigint"))
    return parseText(type, String(value));
  if (kind === "bigint" && Number.isSafeInteger(value)) return BigInt(value as number);
  if (typeof value === "bigint" && (kind === "double" || kind === "float")) return Number(value);
  if (typeof value !== "string" || kind === "text" || kind === "json") return fromJson(type.descriptor, value);
  return parseText(value === "" && kind === "bytes" ? type.baseType : type, value);
}

/** Converts a result of `parseExactJson` to a validated value of `type`. */
export function convertFromJson<Value>(type: Type<Value>, value: unknown): Value {
  return type.codec.copy(fieldFromJson(type, value));
}

/** Parses `text` as an input field of `type`. */
export function parseText<Value>(type: { codec: Pick<Codec<Value>, "parse"> }, text: string): Value {
  const bytes = Buffer.from(text);
  return type.codec.parse(createPaddedSource(bytes), 0, bytes.length);
}

/** The text form of a record, tuple or array that is nested in one field of a file is JSON. */
export function createJsonTextCodec<Value>(
  descriptor: TypeDescriptor,
  copy: Codec<Value>["copy"],
): Pick<Codec<Value>, "parse" | "writeText"> {
  return {
    parse: (source, start, end) => copy(fromJson(descriptor, parseJson(source, start, end))),
    writeText: (sink, value) => textCodec.writeText(sink, JSON.stringify(toJson(descriptor, copy(value)))),
  };
}

// JSON names must match fields exactly, so an optional `zipCode` would silently be null if the input has `zip_code`. A
// name that differs from an absent field's only in case and separators is therefore an error.

const UNDERSCORE = 0x5f;
const LOWER_CASE_BIT = 0x20;

/** For each record type: its declared field names, and the same names by their normalized form. */
const nameIndexes = new WeakMap<CompositeDescriptor, { declared: Set<string>; byNormalized: Map<string, string> }>();

/** A leading separator is kept: MongoDB's `_id` is not an application's `id`. */
function normalizeName(name: string): string {
  return name.toLowerCase().replace(/(?<!^)[ _-]/g, "");
}

/** Throws if `object` lacks a field of the record, and has an undeclared name that is similar to it. */
export function checkSimilarNames(descriptor: CompositeDescriptor, object: object): void {
  if (descriptor.fields.every(({ name }) => Object.hasOwn(object, name))) return;
  const { declared, byNormalized } = nameIndexes.getOrInsertComputed(descriptor, indexNames);
  for (const name of Object.keys(object)) {
    const field = declared.has(name) ? undefined : byNormalized.get(normalizeName(name));
    if (field === undefined || Object.hasOwn(object, field)) continue;
    const hint = `JSON names must match exactly. Rename the field to ${formatValue(name)}, or declare both fields.`;
    throw new TypeMismatchError(`the name ${formatValue(field)}`, name, hint);
  }
}

function indexNames({ fields }: CompositeDescriptor) {
  const names = fields.map(({ name }) => name);
  return { declared: new Set(names), byNormalized: new Map(names.map((name) => [normalizeName(name), name])) };
}

/** A hash of a name's UTF-8 bytes that is equal for similar names, so that a scanner can find them without strings. */
export function hashNameBytes(view: DataView, start: number, end: number): number {
  let hash = 0;
  for (let index = start; index < end; index++) {
    const byte = view.getUint8(index);
    if (index > start && (byte === UNDERSCORE || byte === MINUS || byte === SPACE)) continue;
    hash = (Math.imul(hash, 31) + (byte | LOWER_CASE_BIT)) & 0x3fffffff;
  }
  return hash;
}

export function hashName(name: string): number {
  const bytes = Buffer.from(name);
  return hashNameBytes(new DataView(bytes.buffer), bytes.byteOffset, bytes.byteOffset + bytes.length);
}
