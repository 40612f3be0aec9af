import { gzipSync, zstdCompressSync } from "node:zlib";
import type { SchemaElement } from "hyparquet-writer";
import { ByteWriter } from "hyparquet-writer/src/bytewriter.js";
import { writeColumn } from "hyparquet-writer/src/column.js";
import { writePageHeader } from "hyparquet-writer/src/datapage.js";
import { encodeNestedValues } from "hyparquet-writer/src/dremel.js";
import { writeMetadata } from "hyparquet-writer/src/metadata.js";
import { schemaPathResolver } from "hyparquet-writer/src/schema.js";
import { loadSnappyEncoder } from "../../../io/compression/snappy.ts";
import type { ByteSink } from "../../../util/bytes.ts";
import { MB, sumBy } from "../../../util/numbers.ts";
import { listTreeLeaves } from "../schema-tree.ts";
import { getPageCodecName, type PageCodecName } from "./schema.ts";

export const MAGIC = Buffer.from("PAR1");
const MAX_STATISTIC_BYTES = 64;
/** A column chunk's page headers, and its entry in the footer with two statistics. */
const CHUNK_OVERHEAD_BYTES = 128 + 2 * MAX_STATISTIC_BYTES;
/** Of values that cannot be compressed. */
const MAX_EXPANSION = 1.02;

// hyparquet-writer depends on another version of hyparquet, whose types differ from those of ours.
export type ColumnChunk = ReturnType<typeof writeColumn>["chunk"];
type RowGroup = Parameters<typeof writeMetadata>[1]["row_groups"][number];
type PageHeader = Parameters<typeof writePageHeader>[1];

interface PageCodec {
  readonly name: PageCodecName;
  compress(bytes: Uint8Array): Uint8Array;
}

export async function openFileWriter(
  sink: ByteSink,
  schema: SchemaElement[],
  codec?: string,
): Promise<ParquetFileWriter> {
  const name = getPageCodecName(codec);
  const compress = name === "SNAPPY" ? await loadSnappyEncoder() : { GZIP: gzipSync, ZSTD: zstdCompressSync }[name];
  return new ParquetFileWriter(sink, schema, { name, compress });
}

/** Writes a file's pages, column chunks and footer. This is the only caller of hyparquet-writer. */
export class ParquetFileWriter {
  readonly codec: PageCodec;
  private readonly sink: ByteSink;
  private readonly schema: SchemaElement[];
  private readonly output: ByteWriter;
  private readonly resolvePath: ReturnType<typeof schemaPathResolver>;
  private readonly groups: RowGroup[] = [];
  /** The size of a footer with the first `groupCount` row groups, plus the overhead of one more. */
  private measured: { groupCount: number; byteCount: number } | undefined = undefined;

  constructor(sink: ByteSink, schema: SchemaElement[], codec: PageCodec) {
    this.codec = codec;
    this.sink = sink;
    this.schema = schema;
    this.output = new ByteWriter();
    this.resolvePath = schemaPathResolver(schema);
    this.append(MAGIC);
  }

  get position(): number {
    return this.output.offset;
  }

  /** Writes `levels` uncompressed and `values` compressed. Returns the page's uncompressed size, including its header. */
  writePage(header: Omit<PageHeader, `${string}_page_size`>, levels: Uint8Array, values: Uint8Array): number {
    const start = this.position;
    const compressed = this.codec.compress(values);
    writePageHeader(this.output, {
      ...header,
      uncompressed_page_size: levels.length + values.length,
      compressed_page_size: levels.length + compressed.length,
    });
    this.append(levels);
    this.append(compressed);
    return this.position - start - compressed.length + values.length;
  }

  /** Writes the top-level column `name` from an array, with a chunk for each of its leaves. */
  writeColumn(name: string, rows: unknown[]): ColumnChunk[] {
    const { codec } = this;
    return listTreeLeaves(this.resolvePath([name])[1]!).map(({ element, path }) => {
      const nodes = this.resolvePath(path);
      const pageData = encodeNestedValues(nodes, rows);
      // The library's dictionary encoding would merge 0 and -0.
      const isPlain = (pageData.values as unknown[]).some((value) => Object.is(value, -0));
      // JSON is already encoded, because the library's encoder drops the key `__proto__`.
      const isJson = element.converted_type === "JSON";
      const column = {
        columnName: path.join("."),
        encoding: isPlain ? ("PLAIN" as const) : undefined,
        element: isJson ? { ...element, converted_type: undefined } : element,
        schemaPath: nodes.map((node) => node.element),
        codec: codec.name,
        compressors: { [codec.name]: codec.compress },
        stats: !isJson,
        pageSize: MB,
        columnIndex: false,
        offsetIndex: false,
      };
      return writeColumn({ writer: this.output, column, pageData }).chunk;
    });
  }

  finishRowGroup(rowCount: number, columns: ColumnChunk[]): void {
    this.groups.push(createRowGroup(BigInt(rowCount), columns));
    this.flush();
  }

  /** The footer does not list `omittedNames`, which must be top-level leaves. */
  finish(omittedNames: readonly string[]): void {
    const omitted = omittedNames.map((name) => this.resolvePath([name])[1]!.element);
    const [root, ...elements] = this.schema.filter((element) => !omitted.includes(element));
    const schema = [{ ...root!, num_children: root!.num_children! - omitted.length }, ...elements];
    const isListed = ({ meta_data }: ColumnChunk) => !omittedNames.includes(meta_data!.path_in_schema[0]!);
    const groups = this.groups.map(({ num_rows, columns }) => createRowGroup(num_rows, columns.filter(isListed)));
    writeFooter(this.output, schema, groups);
    this.append(MAGIC);
  }

  /** After `finish`, starts another file in the sink. */
  restart(): void {
    this.groups.length = this.output.offset = 0;
    this.measured = undefined;
    this.append(MAGIC);
  }

  /** An upper estimate of the bytes of one more row group, with `plainBytes` of values, and of the footer. */
  estimateRemainingBytes(plainBytes: number): number {
    const { schema, groups } = this;
    this.measured ??= {
      groupCount: 0,
      byteCount: this.measureFooter([]) + sumBy(schema, ({ name }) => Buffer.byteLength(name) + CHUNK_OVERHEAD_BYTES),
    };
    const { measured } = this;
    for (; measured.groupCount < groups.length; measured.groupCount++)
      measured.byteCount += this.measureFooter([groups[measured.groupCount]!]) - this.measureFooter([]);
    return measured.byteCount + plainBytes * MAX_EXPANSION;
  }

  private measureFooter(groups: RowGroup[]): number {
    const output = new ByteWriter();
    writeFooter(output, this.schema, groups);
    return output.offset;
  }

  /** Writes `bytes` directly to `sink`, after flushing the library's buffer. */
  private append(bytes: Uint8Array): void {
    this.flush();
    this.sink.writeBytes(bytes);
    this.output.offset += bytes.length;
  }

  private flush(): void {
    this.sink.writeBytes(this.output.getBytes());
    this.output.index = 0;
  }
}

function createRowGroup(rowCount: bigint, columns: ColumnChunk[]): RowGroup {
  const sumSizes = (size: "total_uncompressed_size" | "total_compressed_size") =>
    BigInt(sumBy(columns, ({ meta_data }) => Number(meta_data![size])));
  return {
    columns,
    num_rows: rowCount,
    total_byte_size: sumSizes("total_uncompressed_size"),
    total_compressed_size: sumSizes("total_compressed_size"),
  };
}

function writeFooter(output: ByteWriter, schema: SchemaElement[], groups: RowGroup[]): void {
  const rowCount = BigInt(sumBy(groups, (group) => Number(group.num_rows)));
  const footer = {
    version: 2,
    created_by: "mapshard",
    schema,
    num_rows: rowCount,
    row_groups: groups,
    metadata_length: 0,
  };
  writeMetadata(output, footer, MAX_STATISTIC_BYTES);
}
