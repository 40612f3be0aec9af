// The built-in combiners. `compileAggregate` recognizes them by identity, and generates specialized code in their place.
import type { Codec } from "../types/codec.ts";
import { compareText } from "../types/strings.ts";
import type { Type } from "../types/type.ts";
import { inferType } from "../types/untyped.ts";
import { ByteSink, compareBytes } from "../util/bytes.ts";

/** Combines two values of one key, where `earlier` precedes `later` in input order. It must be associative. */
export type CombineFunction<Value> = (earlier: Value, later: Value) => Value;

/** A function that combines entire values or, for a record or tuple, a combiner for each field. */
export type Combiner<Value> =
  | CombineFunction<Value>
  | ([Value] extends [object] ? { readonly [Field in keyof Value]: Combiner<Value[Field]> } : never);

/**
 * Adds values, and skips nulls. As a job's `combine`, the result is exact in any order: doubles are rounded once, and only
 * the final total of an integer must fit its type.
 */
export function sum<Value extends number | bigint | null>(earlier: Value, later: Value): Value {
  if (earlier === null || later === null) return earlier ?? later;
  return ((earlier as number) + (later as number)) as Value;
}

/** Returns the value that sorts first as a key. Skips nulls, but not NaN. */
export function min<Value>(earlier: Value, later: Value): Value {
  return createMinMax(inferType(earlier ?? later), -1)(earlier, later) as Value;
}

/** Returns the value that sorts last as a key. Skips nulls, but not NaN. */
export function max<Value>(earlier: Value, later: Value): Value {
  return createMinMax(inferType(earlier ?? later), 1)(earlier, later) as Value;
}

/** Returns the first value in input order. */
export function first<Value>(earlier: Value, _later: Value): Value {
  return earlier;
}

/** Returns the last value in input order. */
export function last<Value>(_earlier: Value, later: Value): Value {
  return later;
}

/** The kinds of type whose values are JavaScript numbers. */
export const NUMBER_KINDS = ["int", "long", "float", "double", "decimal", "timestamp"];

/** Returns `min` (`direction` -1) or `max` (`direction` 1) for one type. */
export function createMinMax({ baseType }: Type<unknown>, direction: -1 | 1): CombineFunction<unknown> {
  const { codec, descriptor } = baseType;
  const isNumber = NUMBER_KINDS.includes(descriptor.kind);
  const isText = descriptor.kind === "text" || descriptor.kind === "date";
  return (earlier, later) => {
    if (earlier === null || later === null) return earlier ?? later;
    if (isNumber) return (direction < 0 ? Math.min : Math.max)(earlier as number, later as number);
    const order = isText ? compareText(later as string, earlier as string) : compareAsKeys(codec, later, earlier);
    return order * direction > 0 ? later : earlier;
  };
}

/** Scratch space for one synchronous comparison. */
const encodedKeys = new ByteSink();

function compareAsKeys({ writeKey }: Codec<unknown>, a: unknown, b: unknown): number {
  encodedKeys.length = 0;
  writeKey(encodedKeys, a);
  const middle = encodedKeys.length;
  writeKey(encodedKeys, b);
  return compareBytes(encodedKeys.view, 0, middle, encodedKeys.view, middle, encodedKeys.length - middle);
}
