import type { ByteSink, ByteSource } from "../util/bytes.ts";
import { BadRecordError } from "../util/errors.ts";
import { formatValue } from "../util/formatting.ts";

/**
 * Encodes, decodes, hashes and parses the values of one type. The functions use no `this`, so generated code can call
 * them directly. Each that takes an `unknown` throws a `TypeMismatchError` for a value of another type.
 */
export interface Codec<Value> {
  /** Validates `value`, and returns a deep copy that equals the result of `writeValue` and `readValue`. */
  readonly copy: (value: unknown) => Value;
  /** An order-preserving, prefix-free encoding: comparing two keys as bytes compares their values. */
  readonly writeKey: (sink: ByteSink, value: unknown) => void;
  readonly readKey: (source: ByteSource) => Value;
  /** Advances past an encoded key, and returns the `hashCode` of the corresponding Hadoop Writable. */
  readonly hashKey: (source: ByteSource) => number;
  /** The fastest encoding, which need not preserve order. */
  readonly writeValue: (sink: ByteSink, value: unknown) => void;
  readonly readValue: (source: ByteSource) => Value;
  /** Parses the text form from a range of UTF-8. */
  readonly parse: (source: ByteSource, start: number, end: number) => Value;
  /** Writes the text form as UTF-8, without quoting or escaping. */
  readonly writeText: (sink: ByteSink, value: unknown) => void;
}

/** A value or an input field that is not valid for its type. */
export class TypeMismatchError extends BadRecordError {
  constructor(expected: string, found: unknown, hint?: string) {
    super(`expected ${expected}, found ${formatValue(found)}`, hint);
  }
}

export const EMPTY_FIELD_HINT = "To allow an empty field, add .optional() or .default(value) to its type.";

/** The error for a range of `source` that `Codec.parse` rejects. For a blank range, `hint` is replaced. */
export function createParseError(
  expected: string,
  source: ByteSource,
  start: number,
  end: number,
  hint?: string,
): TypeMismatchError {
  const text = source.decodeUtf8(start, end);
  return new TypeMismatchError(expected, text, text.trim() === "" ? EMPTY_FIELD_HINT : hint);
}
