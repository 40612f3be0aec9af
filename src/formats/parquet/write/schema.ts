// Maps each type to a Parquet schema, and its values to the physical type.

import type { SchemaElement } from "hyparquet-writer";
import { TypeMismatchError } from "../../../types/codec.ts";
import type { DateTimeOptions } from "../../../types/datetime/epoch.ts";
import { parseEpochDay } from "../../../types/datetime/iso-8601.ts";
import { scaleDecimal } from "../../../types/integers.ts";
import { toJson } from "../../../types/json.ts";
import type { Type } from "../../../types/type.ts";
import { createUsageError } from "../../../util/errors.ts";

export type PageCodecName = "SNAPPY" | "GZIP" | "ZSTD";

/** `codec` is the value of `--compress`. */
export function getPageCodecName(codec = "snappy"): PageCodecName {
  if (["snappy", "gzip", "zstd"].includes(codec)) return codec.toUpperCase() as PageCodecName;
  throw createUsageError(`Parquet has no ${codec} codec.`, "Use --compress snappy, gzip or zstd.");
}

/** A field's schema elements in depth-first order, and the conversion of its validated values for hyparquet-writer. */
export interface ColumnSchema {
  readonly elements: SchemaElement[];
  readonly toPhysical: (value: never) => unknown;
}

type LeafSchema = [Omit<SchemaElement, "name">, ColumnSchema["toPhysical"]?];

const TEXT: LeafSchema = [{ type: "BYTE_ARRAY", converted_type: "UTF8" }, (text: string) => Buffer.from(text)];
const LEAVES: Readonly<Record<string, LeafSchema>> = {
  int: [{ type: "INT32" }],
  long: [{ type: "INT64" }, BigInt],
  bigint: [{ type: "INT64" }],
  float: [{ type: "FLOAT" }],
  double: [{ type: "DOUBLE" }],
  boolean: [{ type: "BOOLEAN" }],
  date: [{ type: "INT32", converted_type: "DATE" }, parseEpochDay],
  timestamp: [
    {
      type: "INT64",
      converted_type: "TIMESTAMP_MILLIS",
      logical_type: { type: "TIMESTAMP", isAdjustedToUTC: true, unit: "MILLIS" },
    },
  ],
  text: TEXT,
  file: TEXT,
  bytes: [{ type: "BYTE_ARRAY" }],
  none: [{ type: "INT32" }],
};

export function createColumnSchema(name: string, type: Type<unknown>): ColumnSchema {
  const { kind } = type.descriptor;
  const isOptional = type.modifiers.isNullable || kind === "none" || kind === "json";
  const { elements, toPhysical } = createBaseSchema(type);
  elements[0] = { ...elements[0], name, repetition_type: isOptional ? "OPTIONAL" : "REQUIRED" };
  return { elements, toPhysical: isOptional ? (value) => (value === null ? null : toPhysical(value)) : toPhysical };
}

function createBaseSchema({ descriptor, name }: Type<unknown>): ColumnSchema {
  const createLeaf = ([element, toPhysical = (value) => value]: LeafSchema) => ({
    elements: [{ ...element, name: "" }],
    toPhysical,
  });
  if (descriptor.kind === "record" && descriptor.fields.length > 0) {
    const fields = descriptor.fields.map(({ name, type }) => ({ name, ...createColumnSchema(name, type) }));
    return {
      elements: [{ name: "", num_children: fields.length }, ...fields.flatMap(({ elements }) => elements)],
      toPhysical: (value: Record<string, never>) =>
        Object.fromEntries(fields.map(({ name, toPhysical }) => [name, toPhysical(value[name]!)])),
    };
  }
  if (descriptor.kind === "array") {
    const item = createColumnSchema("element", descriptor.itemType);
    return {
      elements: [
        { name: "", converted_type: "LIST", num_children: 1 },
        { name: "list", repetition_type: "REPEATED", num_children: 1 },
        ...item.elements,
      ],
      toPhysical: (items: never[]) => items.map((value) => item.toPhysical(value)),
    };
  }
  if (descriptor.kind === "decimal")
    return createLeaf([
      { type: "INT64", converted_type: "DECIMAL", precision: 15, scale: descriptor.scale },
      (value) => BigInt(scaleDecimal(value, descriptor.scale)),
    ]);
  if (descriptor.kind === "instant") return createLeaf([getInstantElement(descriptor), getInstantEncoder(descriptor)]);
  if (descriptor.kind === "json" || descriptor.kind === "tuple")
    return createLeaf([
      { type: "BYTE_ARRAY", converted_type: "JSON" },
      (value) => Buffer.from(JSON.stringify(toJson(descriptor, value))),
    ]);
  if (LEAVES[descriptor.kind]) return createLeaf(LEAVES[descriptor.kind]!);
  throw createUsageError(`parquet() does not support ${name}.`);
}

// A column has one time unit, and neither unit represents every instant in 64 bits. The type determines the unit, so that
// all part files have the same schema.

function isNanoseconds({ epochUnit = "nanoseconds" }: DateTimeOptions): boolean {
  return epochUnit === "nanoseconds";
}

function getInstantElement(options: DateTimeOptions): Omit<SchemaElement, "name"> {
  const unit = isNanoseconds(options) ? "NANOS" : "MICROS";
  return {
    type: "INT64",
    converted_type: unit === "MICROS" ? "TIMESTAMP_MICROS" : undefined,
    logical_type: { type: "TIMESTAMP", isAdjustedToUTC: true, unit },
  };
}

/** Returns a function from an instant to its INT64 value. It throws if the conversion would be inexact. */
export function getInstantEncoder(options: DateTimeOptions): (instant: Temporal.Instant) => bigint {
  return isNanoseconds(options) ? encodeNanoseconds : encodeMicroseconds;
}

function encodeNanoseconds(instant: Temporal.Instant): bigint {
  const nanoseconds = instant.epochNanoseconds;
  if (BigInt.asIntN(64, nanoseconds) === nanoseconds) return nanoseconds;
  const hint = 'In the type passed to parquet(), declare it as t.instant.epochUnit("microseconds").';
  throw new TypeMismatchError(
    "an instant from 1678 to 2261, the range of Parquet's nanoseconds",
    String(instant),
    hint,
  );
}

function encodeMicroseconds(instant: Temporal.Instant): bigint {
  const nanoseconds = instant.epochNanoseconds;
  if (nanoseconds % 1000n === 0n) return nanoseconds / 1000n;
  const hint = 'Call its round("microsecond"), or in the type passed to parquet(), declare it as t.instant.';
  throw new TypeMismatchError("an instant with at most microsecond precision", String(instant), hint);
}
