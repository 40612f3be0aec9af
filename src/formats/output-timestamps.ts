// A numeric `t.timestamp` normally needs an `epochUnit`. In a job's output the unit is known wherever mapshard itself
// writes timestamps as numbers. Each `bind…` function returns the type with which to read one format's output.
import { t } from "../types/t.ts";
import { copyModifiers, createDateTimeType, isComposite, type Type } from "../types/type.ts";
import type { InputFormat } from "./format.ts";

type AnyType = Type<unknown>;

export function readsUnitlessTimestamp({ record }: InputFormat<unknown>): boolean {
  return record !== undefined && hasUnitlessTimestamp(record);
}

/** Whether `type`, or any type nested in it, is a `t.timestamp` without an `epochUnit`. */
function hasUnitlessTimestamp({ descriptor }: AnyType): boolean {
  if (descriptor.kind === "timestamp") return descriptor.epochUnit === undefined;
  if (descriptor.kind === "array") return hasUnitlessTimestamp(descriptor.itemType);
  return isComposite(descriptor) && descriptor.fields.some(({ type }) => hasUnitlessTimestamp(type));
}

/** `text()`, and JSON inside a field, write every timestamp as epoch milliseconds. */
export function bindMilliseconds(type: AnyType): AnyType {
  return type.descriptor.kind === "timestamp" && hasUnitlessTimestamp(type)
    ? type.epochUnit("milliseconds")
    : mapChildTypes(type, bindMilliseconds);
}

/** JSON Lines writes timestamps as ISO 8601. Most numbers were therefore written by another type, and still need a unit. */
export function bindJsonLinesOutput(type: AnyType): AnyType {
  const { descriptor } = type;
  return descriptor.kind === "timestamp" && hasUnitlessTimestamp(type)
    ? copyModifiers(type, createDateTimeType({ ...descriptor, readsExpandedYears: true }))
    : mapChildTypes(type, bindJsonLinesOutput);
}

/** CSV writes a timestamp cell as ISO 8601, and an array or record cell as JSON. */
export function bindCsvOutput(row: AnyType): AnyType {
  return mapChildTypes(row, (cell) =>
    (cell.descriptor.kind === "timestamp" ? bindJsonLinesOutput : bindMilliseconds)(cell),
  );
}

/** Parquet has a type for timestamps, but stores a tuple as JSON. */
export function bindParquetOutput(type: AnyType): AnyType {
  return type.descriptor.kind === "tuple" ? bindMilliseconds(type) : mapChildTypes(type, bindParquetOutput);
}

function mapChildTypes(type: AnyType, map: (child: AnyType) => AnyType): AnyType {
  const { descriptor } = type;
  if (!hasUnitlessTimestamp(type)) return type;
  if (descriptor.kind === "array") return copyModifiers(type, t.array(map(descriptor.itemType)));
  if (!isComposite(descriptor)) return type;
  const fields = Object.fromEntries(descriptor.fields.map((field) => [field.name, map(field.type)]));
  return copyModifiers(type, descriptor.kind === "record" ? t.record(fields) : t.tuple(...Object.values(fields)));
}
