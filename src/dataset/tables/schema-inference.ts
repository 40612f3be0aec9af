// Schema inference: one record type for all rows of a dataset. Each split summarizes its rows as a `ValueShape`, and each
// writer merges those in input order. Merging is associative, so the result does not depend on the splits.
import type { Codec } from "../../types/codec.ts";
import { dynamicType } from "../../types/dynamic.ts";
import { stringifyExactJson } from "../../types/exact-json.ts";
import { createRecordType, t } from "../../types/t.ts";
import { isPlainObject, Type } from "../../types/type.ts";
import { createJobError } from "../../util/errors.ts";
import { formatCount, formatValue } from "../../util/formatting.ts";

type AnyType = Type<unknown>;

export const MAX_COLUMN_COUNT = 10_000;
/** A nested object with more names is a dictionary, not a struct, and is written as JSON. So is a deeper one. */
export const MAX_STRUCT_FIELDS = 200;
export const MAX_STRUCT_DEPTH = 16;
const MAX_SHAPE_COUNT = 100_000;

// The kinds of value, as bits.
const STRING = 1;
const BOOLEAN = 2;
const SAFE_INTEGER = 4;
const DOUBLE = 8;
const INT64 = 16;
const LARGE_BIGINT = 32;
const DATE = 64;
const MICROSECOND_INSTANT = 128;
const NANOSECOND_INSTANT = 256;
const PLAIN_DATE = 512;
const BYTES = 1024;
const ARRAY = 2048;
const STRUCT = 4096;
const OTHER = 8192;

/** The non-null values at one path of the rows. `fields` and `item` are kept only while `kinds` is `STRUCT` or `ARRAY`. */
interface ValueShape {
  kinds: number;
  fields: Map<string, ValueShape> | undefined;
  item: ValueShape | undefined;
}

export class SchemaInferrer {
  private readonly root: ValueShape = { kinds: STRUCT, fields: new Map(), item: undefined };
  private readonly formatName: string;
  /** False if only the names of the columns are needed. */
  private readonly infersTypes: boolean;
  private shapeCount = 0;

  constructor(formatName: string, infersTypes: boolean) {
    this.formatName = formatName;
    this.infersTypes = infersTypes;
  }

  addRow(row: unknown): void {
    if (!isPlainObject(row))
      throw createJobError(
        `${this.formatName} needs rows that are objects, not ${formatValue(row)}.`,
        "Name the column, as in map((value) => ({ value })), or write jsonl() or lines().",
      );
    for (const name in row) {
      const shape = this.getField(this.root, name)!;
      if (this.infersTypes) this.addValue(shape, row[name], 1);
    }
  }

  /** A value of `dynamicType`, for `addSummary`. */
  getSummary(): unknown {
    return this.root;
  }

  addSummary(summary: unknown): void {
    this.mergeShape(this.root, summary as ValueShape);
  }

  /** The columns in order of first appearance. Each type is nullable, and holds all of the column's values. */
  getColumns(): Map<string, AnyType> {
    const getType = (shape: ValueShape) => (this.infersTypes ? toType(shape) : dynamicType);
    return new Map(this.root.fields!.entries().map(([name, shape]) => [name, getType(shape)]));
  }

  private addValue(shape: ValueShape, value: unknown, depth: number): void {
    if (value === null || value === undefined) return;
    const kind = getKind(value);
    if (shape.kinds !== kind)
      addKinds(shape, (kind === ARRAY || kind === STRUCT) && depth > MAX_STRUCT_DEPTH ? OTHER : kind);
    if (shape.kinds === ARRAY) {
      shape.item ??= this.createShape();
      for (const item of value as unknown[]) this.addValue(shape.item, item, depth + 1);
    } else if (shape.kinds === STRUCT) {
      for (const name in value) {
        const field = this.getField(shape, name);
        if (field) this.addValue(field, (value as Record<string, unknown>)[name], depth + 1);
      }
    }
  }

  private mergeShape(shape: ValueShape, other: ValueShape): void {
    addKinds(shape, other.kinds);
    if (shape.kinds === ARRAY && other.item) {
      shape.item ??= this.createShape();
      this.mergeShape(shape.item, other.item);
    }
    for (const [name, otherField] of other.fields ?? []) {
      const field = this.getField(shape, name);
      if (field) this.mergeShape(field, otherField);
    }
  }

  /** Returns undefined if `shape` is not, or no longer, a struct. */
  private getField(shape: ValueShape, name: string): ValueShape | undefined {
    const field = shape.fields?.get(name);
    if (field !== undefined || shape.kinds !== STRUCT) return field;
    shape.fields ??= new Map();
    if (shape.fields.size < (shape === this.root ? MAX_COLUMN_COUNT : MAX_STRUCT_FIELDS))
      return shape.fields.getOrInsert(name, this.createShape());
    if (shape === this.root) throw this.createLimitError(`${formatCount(MAX_COLUMN_COUNT)} columns`);
    addKinds(shape, OTHER);
    return undefined;
  }

  private createShape(): ValueShape {
    // `shapeCount` includes the shapes that were discarded since the last count.
    if (++this.shapeCount > 2 * MAX_SHAPE_COUNT) {
      this.shapeCount = countShapes(this.root);
      if (this.shapeCount > MAX_SHAPE_COUNT)
        throw this.createLimitError(`${formatCount(MAX_SHAPE_COUNT)} nested fields`);
    }
    return { kinds: 0, fields: undefined, item: undefined };
  }

  private createLimitError(limit: string): Error {
    return createJobError(
      `Cannot infer a schema for ${this.formatName}: the rows have more than ${limit}.`,
      "Declare the columns with a t.record, or write jsonl().",
    );
  }
}

function addKinds(shape: ValueShape, kinds: number): void {
  shape.kinds |= kinds;
  if (shape.kinds !== STRUCT) shape.fields = undefined;
  if (shape.kinds !== ARRAY) shape.item = undefined;
}

function countShapes({ fields, item }: ValueShape): number {
  return (fields?.values() ?? [].values()).reduce(
    (count, field) => count + countShapes(field),
    item ? countShapes(item) + 1 : 1,
  );
}

function getKind(value: NonNullable<unknown>): number {
  if (typeof value === "string") return STRING;
  if (typeof value === "number") return Number.isSafeInteger(value) && !Object.is(value, -0) ? SAFE_INTEGER : DOUBLE;
  if (typeof value === "boolean") return BOOLEAN;
  if (typeof value === "bigint") return BigInt.asIntN(64, value) === value ? INT64 : LARGE_BIGINT;
  if (Array.isArray(value)) return ARRAY;
  if (isPlainObject(value)) return STRUCT;
  if (value instanceof Date) return DATE;
  if (value instanceof Uint8Array) return BYTES;
  if (value instanceof Temporal.Instant)
    return value.epochNanoseconds % 1000n === 0n ? MICROSECOND_INSTANT : NANOSECOND_INSTANT;
  return value instanceof Temporal.PlainDate ? PLAIN_DATE : OTHER;
}

/** A type that is written as `target`, for values that `convert` turns into those of `target`. It is only for writing. */
function createConvertingType(name: string, target: AnyType, convert: (value: never) => unknown): AnyType {
  const { copy, writeValue } = target.codec;
  const codec: Codec<unknown> = {
    ...target.codec,
    copy: (value) => copy(convert(value as never)),
    writeValue: (sink, value) => writeValue(sink, convert(value as never)),
  };
  // A column of a text type is written without `copy`, unless the type has another kind.
  return new Type(name, target.descriptor.kind === "text" ? t.file.descriptor : target.descriptor, codec);
}

/** Its `copy` returns what `JSON.stringify` turns into the exact JSON of the value. */
const EXACT_JSON_TYPE: AnyType = new Type("inferred JSON", t.json().descriptor, {
  ...dynamicType.codec,
  copy: (value) =>
    JSON.parse(stringifyExactJson(value ?? null), (_name, member, context?: { source?: string }) =>
      typeof member === "number" ? JSON.rawJSON(context!.source!) : member,
    ),
});

/** A column has the first of these types whose kinds include all of its own. */
const SCALAR_TYPES: readonly [kinds: number, type: AnyType][] = [
  [STRING, t.text],
  [BOOLEAN, t.boolean],
  [SAFE_INTEGER, t.long],
  [SAFE_INTEGER | DOUBLE, t.double],
  [SAFE_INTEGER | INT64, createConvertingType("inferred integer", t.bigint, BigInt)],
  [SAFE_INTEGER | INT64 | LARGE_BIGINT, createConvertingType("inferred digits", t.text, String)],
  [DATE, createConvertingType("inferred Date", t.timestamp, Number)],
  [MICROSECOND_INSTANT, t.instant.epochUnit("microseconds")],
  [MICROSECOND_INSTANT | NANOSECOND_INSTANT, t.instant],
  [PLAIN_DATE, createConvertingType("inferred PlainDate", t.date, String)],
  [BYTES, t.bytes],
];

function toType({ kinds, fields, item }: ValueShape): AnyType {
  if (kinds === ARRAY) return t.array(toType(item!)).optional();
  if (kinds === STRUCT && fields)
    return createRecordType(Array.from(fields, ([name, field]) => ({ name, type: toType(field) }))).optional();
  return SCALAR_TYPES.find(([scalarKinds]) => (kinds & ~scalarKinds) === 0)?.[1].optional() ?? EXACT_JSON_TYPE;
}
