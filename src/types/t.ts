/// <reference lib="esnext.temporal" preserve="true" />
import { createUsageError } from "../util/errors.ts";
import { formatValue } from "../util/formatting.ts";
import { booleanCodec, noneCodec } from "./boolean.ts";
import type { Codec } from "./codec.ts";
import { createArrayCodec, createCompositeCodec } from "./composite-codecs.ts";
import { doubleCodec, floatCodec } from "./floats.ts";
import { formatNameList } from "./header.ts";
import { bigintCodec, createDecimalCodec, intCodec, longCodec } from "./integers.ts";
import { jsonCodec } from "./json.ts";
import { rowCodec } from "./row.ts";
import { bytesCodec, textCodec } from "./strings.ts";
import {
  assertType,
  type CompositeDescriptor,
  createDateTimeType,
  type Field,
  type Infer,
  internType,
  type ScalarKind,
  Type,
} from "./type.ts";

/** The `& {}` makes editors show the fields instead of this alias. */
type InferEach<Types> = { -readonly [Name in keyof Types]: Infer<Types[Name]> } & {};
type Flatten<Value> = { [Name in keyof Value]: Value[Name] } & {};

function createScalarType<Value>(kind: ScalarKind, codec: Codec<Value>): Type<Value> {
  return new Type(`t.${kind}`, { kind }, codec);
}

/** The type that `t.record` returns. The types that it derives have its fields, but not its modifiers. */
export class RecordType<Value> extends Type<Value> {
  declare readonly descriptor: CompositeDescriptor;

  /** A record of only these fields, in this order. */
  pick<Name extends keyof Value & string>(...names: Name[]): RecordType<Flatten<Pick<Value, Name>>> {
    return internCompositeType("record", selectFields(this.descriptor, names, "pick"));
  }

  /** A record of all other fields. */
  omit<Name extends keyof Value & string>(...names: Name[]): RecordType<Flatten<Omit<Value, Name>>> {
    const omitted = selectFields(this.descriptor, names, "omit");
    return internCompositeType(
      "record",
      this.descriptor.fields.filter((field) => !omitted.includes(field)),
    );
  }

  /** A record with these fields after its own. One that has the name of an existing field replaces it in its position. */
  extend<Fields extends Record<string, Type<unknown>>>(
    fields: Fields,
  ): RecordType<Flatten<Omit<Value, keyof Fields> & InferEach<Fields>>> {
    if (fields instanceof Type)
      throw createUsageError(`extend() takes an object of fields, such as { note: t.text }, not ${fields.name}.`);
    const allFields = [...this.descriptor.fields, ...listFields("record", fields)];
    return internCompositeType("record", [...new Map(allFields.map((field) => [field.name, field])).values()]);
  }
}

function selectFields({ fields }: CompositeDescriptor, names: readonly string[], methodName: string): Field[] {
  return Array.from(new Set(names), (name) => {
    const field = fields.find((each) => each.name === name);
    if (field) return field;
    throw createUsageError(
      `${methodName}() names the field ${formatValue(name)}, which the record does not have.`,
      `Its fields are ${formatNameList(fields.map((each) => each.name))}.`,
    );
  });
}

function listFields(kind: CompositeDescriptor["kind"], types: object): Field[] {
  return Object.entries(types).map(([name, type]) => {
    assertType(type, `Field ${name} of t.${kind}`);
    if (name === "__proto__") throw createUsageError('t.record cannot have a field named "__proto__".');
    return { name, type };
  });
}

/** `t.record` for the columns of a file: it keeps the position of a name such as `2024`, and allows any name. */
export function createRecordType(fields: readonly Field[]): Type<object> {
  return internCompositeType<Type<object>>("record", fields);
}

function internCompositeType<Result>(kind: CompositeDescriptor["kind"], fields: readonly Field[]): Result {
  const formatFieldName = (name: string) => (/^\w+$/.test(name) ? name : JSON.stringify(name));
  const name =
    kind === "record"
      ? `t.record({ ${fields.map(({ name, type }) => `${formatFieldName(name)}: ${type.name}`).join(", ")} })`
      : `t.tuple(${fields.map(({ type }) => type.name).join(", ")})`;
  const descriptor = { kind, fields };
  const TypeClass = kind === "record" ? RecordType : Type;
  return internType(name, () => new TypeClass(name, descriptor, createCompositeCodec(name, descriptor))) as Result;
}

const jsonType = new Type("t.json()", { kind: "json" }, jsonCodec);

/** The types of keys, values and fields. Each orders and hashes as the Hadoop Writable in parentheses. */
export const t = {
  /** A signed 32-bit integer (IntWritable). */
  int: createScalarType("int", intCodec),
  /** A safe integer, within ±(2^53 - 1), as a `number` (LongWritable). */
  long: createScalarType("long", longCodec),
  /** A signed 64-bit integer, as a `bigint` (LongWritable). */
  bigint: createScalarType("bigint", bigintCodec),
  /** A number rounded to single precision (FloatWritable). */
  float: createScalarType("float", floatCodec),
  /** A double-precision number, including NaN and the infinities (DoubleWritable). */
  double: createScalarType("double", doubleCodec),
  /** Parsed from true/false, t/f, yes/no, y/n or 1/0, in any case (BooleanWritable). */
  boolean: createScalarType("boolean", booleanCodec),
  /** A calendar date, as the string `"YYYY-MM-DD"` (Text). */
  date: createDateTimeType<string>({ kind: "date" }),
  /** A point in time, as epoch milliseconds (LongWritable). More precise input is rounded down. */
  timestamp: createDateTimeType<number>({ kind: "timestamp" }),
  /** A point in time with nanosecond precision, as a `Temporal.Instant`. It is several times slower than `t.timestamp`. */
  instant: createDateTimeType<Temporal.Instant>({ kind: "instant" }),
  /** A string, ordered by its UTF-8 bytes (Text). */
  text: createScalarType("text", textCodec),
  /** For `params`: the path of a file that every task can read, on a cluster too. */
  file: createScalarType("file", textCodec),
  /** A Uint8Array (BytesWritable). */
  bytes: createScalarType("bytes", bytesCodec),
  /** Always null: no key, or no value (NullWritable). */
  none: createScalarType("none", noneCodec),
  /** A row of `csv(t.row)`, with its original text (Text). */
  row: createScalarType("row", rowCodec),

  /**
   * A fixed-point number of up to 15 digits, which is stored and summed as an exact integer (LongWritable).
   *
   * @param places The number of digits after the decimal point, from 0 to 15.
   */
  decimal(places: number): Type<number> {
    if (!Number.isInteger(places) || places < 0 || places > 15)
      throw createUsageError(`t.decimal(places) needs an integer from 0 to 15, not ${formatValue(places)}.`);
    const name = `t.decimal(${places})`;
    return internType(name, () => new Type(name, { kind: "decimal", scale: places }, createDecimalCodec(places)));
  },

  /** An object with these fields. As a key, it sorts by the first field, then the second, and so on. */
  record<Fields extends Record<string, Type<unknown>>>(fields: Fields): RecordType<InferEach<Fields>> {
    return internCompositeType("record", listFields("record", fields));
  },

  /** A fixed-length array with one value of each type. As a key, it sorts element by element. */
  tuple<Items extends Type<unknown>[]>(...items: Items): Type<InferEach<Items>> {
    return internCompositeType("tuple", listFields("tuple", items));
  },

  /** An array of any length. As a key, it sorts element by element, and a prefix sorts first. */
  array<Item>(item: Type<Item>): Type<Item[]> {
    assertType(item, "The item of t.array");
    const name = `t.array(${item.name})`;
    return internType(name, () => new Type(name, { kind: "array", itemType: item }, createArrayCodec(name, item)));
  },

  /** Any JSON value. `Value` is a compile-time type only, and is not checked at run time. */
  json<Value = unknown>(): Type<Value> {
    return jsonType as Type<Value>;
  },
};
