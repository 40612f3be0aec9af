import type { ReadableFile } from "../../storage/file-system.ts";
import { assertType, type CompositeDescriptor, type Type } from "../../types/type.ts";
import { createUsageError } from "../../util/errors.ts";
import { MB } from "../../util/numbers.ts";
import type { InputFormat, OutputFormat } from "../format.ts";
import { bindParquetOutput } from "../output-timestamps.ts";

/** The writer library, and one row group both as PLAIN values and as pages. */
const WRITER_MEMORY_BYTES = 20 * MB;

/** Apache Parquet without a type, for `Dataset`. It is read by the files' schema, and written with one inferred from the rows. */
export function parquet(): InputFormat<{ [column: string]: unknown }> & OutputFormat<unknown, object>;
/**
 * Apache Parquet, as an input or output format. Each field of `type`, a `t.record`, binds to the column of its name.
 *
 * As input, columns that `map` does not read are skipped where the footer's statistics prove that they are valid.
 * As output, only values are written, and keys are omitted. Default codec: Snappy.
 *
 * @example
 * input: parquet(t.record({ id: t.long, price: t.decimal(2), note: t.text.optional() }))
 */
export function parquet<Record extends object>(type: Type<Record>): InputFormat<Record> & OutputFormat<unknown, Record>;
export function parquet(type?: Type<object>): InputFormat<unknown> & OutputFormat {
  if (type === undefined) return createParquetFormat(undefined);
  assertType(type, "The argument of parquet()");
  const { descriptor } = type;
  if (descriptor.kind !== "record" || descriptor.fields.length === 0 || type.modifiers.isNullable)
    throw createUsageError(
      `parquet() requires a t.record that has fields and is not optional, but received ${type.name}.`,
      "Declare a field for each column that the job uses.",
    );
  return createParquetFormat(type);
}

function createParquetFormat(type: Type<unknown> | undefined): InputFormat<unknown> & OutputFormat {
  const format = {
    name: "parquet()",
    extension: ".parquet",
    usesExtension: true,
    value: type,
    record: type,
    isBinary: true,
    acceptsPredicate: true,
    isConcatenable: false,
    omitsKey: true,
    writerMemoryBytes: WRITER_MEMORY_BYTES,
    withType: createParquetFormat,
    async *concatenateFiles(files: AsyncIterable<ReadableFile>) {
      yield* (await import("./write/concatenation.ts")).concatenateParquetFiles(files);
    },
    async *repackFiles(files: AsyncIterable<ReadableFile>, maxFileBytes: number) {
      yield* (await import("./write/concatenation.ts")).repackParquetFiles(files, maxFileBytes);
    },
  };
  if (type === undefined)
    return { ...format, openReader: rejectUntyped, validateOutput: rejectUntyped, openWriter: rejectUntyped };
  const descriptor = type.descriptor as CompositeDescriptor;
  return {
    ...format,
    findAbsentFields: async ({ file }, partitionNames, optionalNames) =>
      (await import("./read/type-inference.ts")).findAbsentColumns(file, [...partitionNames, ...optionalNames]),
    estimateReaderMemory: async (file, readSchema) =>
      (await import("./read/memory-estimate.ts")).estimateReaderMemory(file, descriptor.fields, readSchema),
    async openReader(request) {
      const { fields } = request.isJobOutput ? (bindParquetOutput(type).descriptor as CompositeDescriptor) : descriptor;
      return (await import("./read/reader.ts")).openRecordReader(request, fields) as never;
    },
    async validateOutput(codec) {
      const { getPageCodecName, createColumnSchema } = await import("./write/schema.ts");
      getPageCodecName(codec);
      createColumnSchema("root", type);
    },
    openWriter: async (request) => (await import("./write/writer.ts")).openParquetWriter(request, descriptor),
  };
}

function rejectUntyped(): never {
  throw createUsageError(
    "Outside a Dataset, parquet() requires a t.record.",
    "Declare a field for each column that the job uses.",
  );
}
