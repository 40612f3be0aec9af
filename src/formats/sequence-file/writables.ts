// Maps each type to the encoding of a Hadoop Writable.

import { bind, js, splitStatements } from "../../codegen/code.ts";
import { compileCode } from "../../codegen/compile.ts";
import { TypeMismatchError } from "../../types/codec.ts";
import { generateComposite, generateFieldAccess } from "../../types/composite-code.ts";
import { EPOCH_UNITS, type EpochUnit, NANOSECONDS_PER_MILLISECOND } from "../../types/datetime/epoch.ts";
import { scaleDecimal } from "../../types/integers.ts";
import { parseText } from "../../types/json.ts";
import { t } from "../../types/t.ts";
import { type CompositeDescriptor, isComposite, type Type } from "../../types/type.ts";
import { ByteSink } from "../../util/bytes.ts";
import { createUsageError } from "../../util/errors.ts";
import { allocateBytes, type DataInput, writeInt, writeLong, writeText, writeUtf } from "./data-io.ts";

export const HADOOP_IO_PACKAGE = "org.apache.hadoop.io.";

export type WritableReader = (input: DataInput) => unknown;

/** The encoding of one type. The caller validates the argument of `write`, and the result of `read`. */
export interface Writable {
  /** The class in `org.apache.hadoop.io`. Undefined if the encoding needs a custom class. */
  readonly name?: string;
  readonly read: WritableReader;
  readonly write: (sink: ByteSink, value: never) => void;
}

/** The encoding of the strings in a record: that of `DataOutput.writeUTF`, or of `Text.write`. */
export type StringEncoding = "writeUTF" | "Text";

const INT: Writable = { name: "IntWritable", read: (input) => input.readInt(), write: writeInt };
const LONG: Writable = { name: "LongWritable", read: (input) => input.readLong(), write: writeLong };
const TEXT: Writable = { name: "Text", read: (input) => input.readText(), write: writeText };
const UTF: Writable = { read: (input) => input.readUtf(), write: writeUtf };

const SCALARS: Readonly<Record<string, Writable>> = {
  int: INT,
  long: LONG,
  bigint: LONG,
  timestamp: LONG,
  float: {
    name: "FloatWritable",
    read: (input) => input.bytes.readFloatBE(input.skip(4)),
    write(sink, value: number) {
      const offset = allocateBytes(sink, 4);
      sink.view.setFloat32(offset, value);
    },
  },
  double: {
    name: "DoubleWritable",
    read: (input) => input.bytes.readDoubleBE(input.skip(8)),
    write(sink, value: number) {
      const offset = allocateBytes(sink, 8);
      sink.view.setFloat64(offset, value);
    },
  },
  boolean: {
    name: "BooleanWritable",
    read: (input) => input.readByte() !== 0,
    write: (sink, value: boolean) => sink.writeByte(+value),
  },
  bytes: {
    name: "BytesWritable",
    read: (input) => input.readBytes(input.readInt()),
    write(sink, value: Uint8Array) {
      writeInt(sink, value.length);
      sink.writeBytes(value);
    },
  },
  none: { name: "NullWritable", read: () => null, write() {} },
};

/** Each of these can be read as any integer type or `t.double`. The type checks each value's range. */
const INTEGERS: Readonly<Record<string, WritableReader>> = {
  ByteWritable: (input) => input.readByte(),
  ShortWritable: (input) => input.bytes.readInt16BE(input.skip(2)),
  IntWritable: INT.read,
  VIntWritable: (input) => input.readVLong(),
  LongWritable: LONG.read,
  VLongWritable: (input) => input.readVLong(),
};

/** Returns the type of a built-in Writable class, or undefined for a custom class. */
export function findBuiltinType(className: string): Type<unknown> | undefined {
  const name = className.replace(HADOOP_IO_PACKAGE, "");
  if (Object.hasOwn(INTEGERS, name)) return name.includes("Long") ? t.bigint : t.int;
  return [t.text, t.float, t.double, t.boolean, t.bytes, t.none].find((type) => createWritable(type).name === name);
}

/** Returns undefined if `className` is incompatible with `type`. */
export function findWritableReader(
  type: Type<unknown>,
  className: string,
  strings: StringEncoding,
): WritableReader | undefined {
  const { kind } = type.descriptor;
  const name = className.replace(HADOOP_IO_PACKAGE, "");
  if (findBuiltinType(className) === undefined) {
    const custom = createWritable(type, strings);
    return custom.name === undefined ? custom.read : undefined;
  }
  if (["int", "long", "bigint", "double"].includes(kind) && Object.hasOwn(INTEGERS, name))
    return kind === "bigint" ? toBigintReader(INTEGERS[name]!) : INTEGERS[name];
  const base = createWritable(type.baseType, strings);
  return base.name === name ? base.read : undefined;
}

/** `strings` applies only to nested values (`isField`). A top-level string is always Text. */
export function createWritable(type: Type<unknown>, strings: StringEncoding = "writeUTF", isField = false): Writable {
  const { descriptor } = type;
  if (type.modifiers.isNullable) return createOptionalWritable(createWritable(type.baseType, strings, true));
  if (isComposite(descriptor)) return createCompositeWritable(`${type.name} ${strings}`, descriptor, strings);
  if (descriptor.kind === "array") return createArrayWritable(createWritable(descriptor.itemType, strings, true));
  if (descriptor.kind === "bigint") return { ...LONG, read: toBigintReader(LONG.read) };
  if (descriptor.kind === "decimal")
    return {
      ...LONG,
      read: (input) => Number(input.readLong()) / 10 ** descriptor.scale,
      write: (sink, value) => writeLong(sink, scaleDecimal(value, descriptor.scale)),
    };
  if ((descriptor.kind === "timestamp" || descriptor.kind === "instant") && descriptor.epochUnit)
    return createEpochWritable(type, descriptor.epochUnit);
  const stringWritable = isField && strings === "writeUTF" ? UTF : TEXT;
  if (descriptor.kind === "text" || descriptor.kind === "file") return stringWritable;
  if (descriptor.kind === "date" || descriptor.kind === "instant" || descriptor.kind === "json")
    return createTextFormWritable(type, stringWritable);
  if (SCALARS[descriptor.kind]) return SCALARS[descriptor.kind]!;
  throw createUsageError(`sequenceFile() does not support ${type.name}.`);
}

/** A record or tuple, as its fields in order. */
function createCompositeWritable(label: string, descriptor: CompositeDescriptor, strings: StringEncoding): Writable {
  const writables = descriptor.fields.map(({ type }) => createWritable(type, strings, true));
  const reads = descriptor.fields.map(({ name }, index) => js`${bind(writables[index]!.read, `read_${name}`)}(input)`);
  const writes = descriptor.fields.map((field, index) => {
    const write = bind(writables[index]!.write, `write_${field.name}`);
    return js`${write}(sink, ${generateFieldAccess(js`value`, descriptor, field)});`;
  });
  return compileCode(
    label,
    js`{
      read: (input) => ${generateComposite(descriptor, (_, index) => reads[index]!, js`input`)},
      write(sink, value) { ${splitStatements("writeFields", writes, js`sink, value`)} },
    }`,
  );
}

/** A time, as a LongWritable of `unit` since the epoch. */
function createEpochWritable(type: Type<unknown>, unit: EpochUnit): Writable {
  const scale = 10n ** BigInt(EPOCH_UNITS[unit]);
  return {
    name: LONG.name,
    read: (input) => parseText(type, String(input.readLong())),
    write(sink, value: number | Temporal.Instant) {
      const nanoseconds =
        typeof value === "number" ? BigInt(value) * NANOSECONDS_PER_MILLISECOND : value.epochNanoseconds;
      const count = nanoseconds / scale;
      if (BigInt.asIntN(64, count) * scale !== nanoseconds)
        throw new TypeMismatchError(
          `a time that is a 64-bit integer of ${unit}`,
          value,
          "Write it with another epochUnit, or none.",
        );
      writeLong(sink, count);
    },
  };
}

function toBigintReader(read: WritableReader): WritableReader {
  return (input) => BigInt(read(input) as number);
}

/** A value as the string of its text form. */
function createTextFormWritable(type: Type<unknown>, stringWritable: Writable): Writable {
  const textForm = new ByteSink();
  return {
    name: stringWritable.name,
    read: (input) => parseText(type, stringWritable.read(input) as string),
    write(sink, value) {
      textForm.length = 0;
      type.codec.writeText(textForm, value);
      stringWritable.write(sink, textForm.getWrittenBytes().toString() as never);
    },
  };
}

/** A boolean, followed by the value unless it is null. */
function createOptionalWritable({ read, write }: Writable): Writable {
  return {
    read: (input) => (input.readByte() === 0 ? null : read(input)),
    write(sink, value) {
      sink.writeByte(value === null ? 0 : 1);
      if (value !== null) write(sink, value);
    },
  };
}

/** The encoding of ArrayWritable: the length as an int, then the items. */
function createArrayWritable({ read, write }: Writable): Writable {
  return {
    read(input) {
      const length = input.readInt();
      if (length < 0 || length > input.end - input.offset)
        throw new TypeMismatchError("the length of an array", length);
      return Array.from({ length }, () => read(input));
    },
    write(sink, items: never[]) {
      writeInt(sink, items.length);
      for (const item of items) write(sink, item);
    },
  };
}
