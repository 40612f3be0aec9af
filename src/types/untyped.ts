// Values that have no declared type: type inference and copying. `dynamicType` encodes them.
import { TypeMismatchError } from "./codec.ts";
import { t } from "./t.ts";
import { isPlainObject, type Type } from "./type.ts";

const EXPECTED_VALUE = "text, a number, a boolean, null, an array or a plain object";

/** Infers a type from a run-time value, such as the result of a partitioner's `select`. */
export function inferType(value: unknown): Type<unknown> {
  if (typeof value === "string") return t.text;
  if (typeof value === "number") return Number.isSafeInteger(value) ? t.long : t.double;
  if (typeof value === "bigint") return t.bigint;
  if (typeof value === "boolean") return t.boolean;
  if (value === null) return t.none;
  if (value instanceof Uint8Array) return t.bytes;
  if (value instanceof Temporal.Instant) return t.instant;
  if (Array.isArray(value)) return t.tuple(...value.map(inferType));
  if (!isPlainObject(value)) throw new TypeMismatchError(EXPECTED_VALUE, value);
  return t.record(Object.fromEntries(Object.entries(value).map(([name, field]) => [name, inferType(field)])));
}

/** Like `structuredClone`, but also accepts a `Temporal.Instant`. */
export function cloneValue(value: unknown): unknown {
  if (value instanceof Temporal.Instant) return value;
  if (Array.isArray(value)) return value.map(cloneValue);
  if (!isPlainObject(value)) return structuredClone(value);
  return Object.fromEntries(Object.entries(value).map(([name, field]) => [name, cloneValue(field)]));
}
