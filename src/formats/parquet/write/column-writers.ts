// Buffers each column of a row group, and writes it as column chunks.

import type { ColumnMetaData } from "hyparquet";
import type { SchemaElement } from "hyparquet-writer";
import { bind, type Code, js } from "../../../codegen/code.ts";
import { parseEpochDay } from "../../../types/datetime/iso-8601.ts";
import { scaleDecimal } from "../../../types/integers.ts";
import { writeUtf8 } from "../../../types/strings.ts";
import type { Field, Type } from "../../../types/type.ts";
import { ByteSink, compareBytes } from "../../../util/bytes.ts";
import { viewPlainNumbers } from "../plain-values.ts";
import { getBitWidth, writeHybrid } from "../rle-hybrid.ts";
import { buildDictionary } from "./dictionary.ts";
import type { ColumnChunk, ParquetFileWriter } from "./file-writer.ts";
import { type ColumnSchema, getInstantEncoder } from "./schema.ts";

/** Buffers one field's values for a row group. */
export interface ColumnWriter {
  /** Statements that validate and append the variable `value`. */
  generateAppend(value: Code): Code;
  /** An expression for the approximate number of buffered bytes. */
  generateSize(): Code;
  /** Writes the buffered values, one chunk for each leaf, and clears the buffer. */
  writeChunks(file: ParquetFileWriter, rowCount: number): ColumnChunk[];
}

export function createColumnWriter(field: Field, schema: ColumnSchema): ColumnWriter {
  return Object.hasOwn(PLAIN_WRITERS, field.type.descriptor.kind)
    ? new PlainColumnWriter(schema.elements[0]!, field.type)
    : new ArrayColumnWriter(field, schema);
}

/** A value's heap size is estimated as `HEAP_RATIO` times its encoded size, plus `BYTES_PER_CELL`. */
const HEAP_RATIO = 2;
const BYTES_PER_CELL = 16;

const sizeScratch = new ByteSink();

/** Buffers a column of any type as an array, which hyparquet-writer encodes. */
class ArrayColumnWriter implements ColumnWriter {
  estimatedBytes = 0;
  private readonly rows: unknown[] = [];
  private readonly field: Field;
  private readonly toPhysical: ColumnSchema["toPhysical"];

  constructor(field: Field, { toPhysical }: ColumnSchema) {
    this.field = field;
    this.toPhysical = toPhysical;
  }

  generateAppend(value: Code): Code {
    return js`${bind(this, this.field.name)}.append(${value});`;
  }

  generateSize(): Code {
    return js`${bind(this, this.field.name)}.estimatedBytes`;
  }

  append(value: unknown): void {
    const { codec } = this.field.type;
    sizeScratch.length = 0;
    codec.writeValue(sizeScratch, value);
    this.estimatedBytes += HEAP_RATIO * sizeScratch.length + BYTES_PER_CELL;
    this.rows.push(this.toPhysical(codec.copy(value) as never));
  }

  writeChunks(file: ParquetFileWriter): ColumnChunk[] {
    this.estimatedBytes = 0;
    return file.writeColumn(this.field.name, this.rows.splice(0));
  }
}

const WIDTHS: Partial<Record<string, number>> = { INT32: 4, FLOAT: 4, INT64: 8, DOUBLE: 8 };
const NO_LEVELS = new Uint8Array(0);
const levelScratch = new ByteSink();
const indexScratch = new ByteSink();

/** Buffers a flat column of numbers, text or bytes in the PLAIN encoding. Writes one data page, with a dictionary if it helps. */
class PlainColumnWriter implements ColumnWriter {
  private readonly values = new ByteSink();
  /** The definition level of each row: 0 for null, otherwise 1. Empty unless the column is optional. */
  private readonly definitions = new ByteSink();
  private readonly element: SchemaElement;
  private readonly type: Type<unknown>;

  constructor(element: SchemaElement, type: Type<unknown>) {
    this.element = element;
    this.type = type;
  }

  generateAppend(value: Code): Code {
    const write = generatePlainWrite(this.type, this.bindSink("values"), value);
    return this.type.modifiers.isNullable
      ? js`${this.bindSink("definitions")}.writeByte(${value} == null ? 0 : 1); if (${value} != null) ${write}`
      : write;
  }

  generateSize(): Code {
    return js`${this.bindSink("values")}.length + ${this.bindSink("definitions")}.length`;
  }

  private bindSink(name: "values" | "definitions"): Code {
    return bind(this[name], `${this.element.name}_${name}`);
  }

  writeChunks(file: ParquetFileWriter, rowCount: number): ColumnChunk[] {
    const { element, values, definitions } = this;
    const type = element.type!;
    const nullCount = countNulls(definitions);
    const dictionary = buildDictionary(values, rowCount - nullCount, WIDTHS[type] ?? 0);
    const encoding = dictionary ? "RLE_DICTIONARY" : "PLAIN";

    const start = file.position;
    let uncompressedBytes = 0;
    if (dictionary) {
      const dictionary_page_header = { num_values: dictionary.count, encoding: "PLAIN" } as const;
      uncompressedBytes += file.writePage(
        { type: "DICTIONARY_PAGE", dictionary_page_header },
        NO_LEVELS,
        dictionary.values.getWrittenBytes(),
      );
    }
    const dataStart = file.position;
    levelScratch.length = 0;
    writeHybrid(levelScratch, 1, definitions.getWrittenBytes());
    const data_page_header_v2 = {
      num_values: rowCount,
      num_nulls: nullCount,
      num_rows: rowCount,
      encoding,
      definition_levels_byte_length: levelScratch.length,
      repetition_levels_byte_length: 0,
      is_compressed: true,
    } as const;
    const data = dictionary ? encodeIndexes(dictionary.indexes, dictionary.count) : values.getWrittenBytes();
    uncompressedBytes += file.writePage(
      { type: "DATA_PAGE_V2", data_page_header_v2 },
      levelScratch.getWrittenBytes(),
      data,
    );

    const minMax = computeMinMax(type, dictionary?.values ?? values, dictionary?.count ?? rowCount - nullCount);
    values.length = definitions.length = 0;
    const meta_data: ColumnChunk["meta_data"] = {
      type,
      encodings: dictionary ? ["PLAIN", encoding] : [encoding],
      path_in_schema: [element.name],
      codec: file.codec.name,
      num_values: BigInt(rowCount),
      total_uncompressed_size: BigInt(uncompressedBytes),
      total_compressed_size: BigInt(file.position - start),
      dictionary_page_offset: dictionary && BigInt(start),
      data_page_offset: BigInt(dataStart),
      statistics: { ...minMax, null_count: BigInt(nullCount) },
    };
    return [{ meta_data, file_offset: BigInt(start) }];
  }
}

function countNulls({ bytes, length }: ByteSink): number {
  let nullCount = length;
  for (let row = 0; row < length; row++) nullCount -= bytes[row]!;
  return nullCount;
}

function encodeIndexes(indexes: Int32Array, dictionarySize: number): Buffer {
  const width = getBitWidth(dictionarySize - 1);
  indexScratch.length = 0;
  indexScratch.writeByte(width);
  writeHybrid(indexScratch, width, indexes);
  return indexScratch.getWrittenBytes();
}

// The PLAIN encoding of validated values.

function writeInt32(sink: ByteSink, value: number): void {
  sink.reserve(4);
  sink.view.setInt32(sink.length, value, true);
  sink.length += 4;
}

function writeInt64(sink: ByteSink, value: number): void {
  writeInt32(sink, value | 0);
  writeInt32(sink, Math.floor(value / 2 ** 32));
}

function writeBigInt64(sink: ByteSink, value: bigint): void {
  sink.reserve(8);
  sink.view.setBigInt64(sink.length, value, true);
  sink.length += 8;
}

function writeFloat32(sink: ByteSink, value: number): void {
  sink.reserve(4);
  sink.view.setFloat32(sink.length, value, true);
  sink.length += 4;
}

function writeText(sink: ByteSink, value: unknown): void {
  const start = sink.length;
  writeInt32(sink, 0);
  writeUtf8(sink, value);
  sink.view.setInt32(start, sink.length - start - 4, true);
}

function writeByteArray(sink: ByteSink, value: Uint8Array): void {
  writeInt32(sink, value.length);
  sink.writeBytes(value);
}

const PLAIN_WRITERS: Partial<Record<string, (sink: ByteSink, value: never) => void>> = {
  int: writeInt32,
  long: writeInt64,
  timestamp: writeInt64,
  decimal: writeInt64,
  bigint: writeBigInt64,
  instant: writeBigInt64,
  float: writeFloat32,
  double: (sink, value) => sink.writeDouble(value),
  date: (sink, value) => writeInt32(sink, parseEpochDay(value)),
  text: writeText,
  bytes: writeByteArray,
};

/** A statement that validates the non-null `value`, and appends it to `sink`. */
function generatePlainWrite({ descriptor, baseType }: Type<unknown>, sink: Code, value: Code): Code {
  const generateWrite = (validated: Code) => js`${bind(PLAIN_WRITERS[descriptor.kind]!)}(${sink}, ${validated});`;
  // `writeText` validates its argument, so a `TextSlice` is never converted to a string.
  if (descriptor.kind === "text") return generateWrite(value);
  if (descriptor.kind === "decimal") return generateWrite(js`${bind(scaleDecimal)}(${value}, ${descriptor.scale})`);
  const copy = js`${bind(baseType.codec.copy, "copy")}(${value})`;
  return generateWrite(descriptor.kind === "instant" ? js`${bind(getInstantEncoder(descriptor))}(${copy})` : copy);
}

type MinMaxStatistics = Pick<NonNullable<ColumnMetaData["statistics"]>, "min_value" | "max_value">;

/** The minimum and maximum of `count` PLAIN values, by which readers can skip a row group. */
function computeMinMax(type: string, plain: ByteSink, count: number): MinMaxStatistics {
  if (count === 0) return {};
  const numbers = viewPlainNumbers(type, plain.getWrittenBytes(), count);
  if (numbers === undefined) return computeByteArrayMinMax(plain);
  let min = numbers.at(0) as number;
  let max = min;
  for (let index = 0; index < count; index++) {
    const value = numbers.at(index) as number;
    // Readers disagree on the sort order of NaN, so any statistics could be misread.
    if (Number.isNaN(value)) return {};
    if (value < min) min = value;
    if (value > max) max = value;
  }
  if (type === "INT64") return { min_value: BigInt(min), max_value: BigInt(max) };
  return { min_value: min === 0 ? -0 : min, max_value: max === 0 ? 0 : max };
}

function computeByteArrayMinMax({ bytes, view, length }: ByteSink): MinMaxStatistics {
  const getSizeAt = (offset: number) => view.getInt32(offset, true);
  const compare = (a: number, b: number) => compareBytes(view, a + 4, getSizeAt(a), view, b + 4, getSizeAt(b));
  const copy = (offset: number) => new Uint8Array(bytes.subarray(offset + 4, offset + 4 + getSizeAt(offset)));
  let min = 0;
  let max = 0;
  for (let offset = 0; offset < length; offset += 4 + getSizeAt(offset)) {
    if (compare(offset, min) < 0) min = offset;
    else if (compare(offset, max) > 0) max = offset;
  }
  return { min_value: copy(min), max_value: copy(max) };
}
