// Moves row groups between Parquet files without decoding them: their pages are copied, and their offsets shifted.
import { deserializeTCompactProtocol } from "hyparquet/src/thrift.js";
import { ByteWriter } from "hyparquet-writer/src/bytewriter.js";
import { serializeTCompactProtocol } from "hyparquet-writer/src/thrift.js";
import type { ByteChunks } from "../../../io/buffered-reader.ts";
import type { ReadableFile } from "../../../storage/file-system.ts";
import { readChunks } from "../../../storage/file-utils.ts";
import { sumBy } from "../../../util/numbers.ts";
import type { EndOfFile } from "../../format.ts";
import { readFooterBytes } from "../read/footer.ts";
import { MAGIC } from "./file-writer.ts";

type ThriftStruct = ReturnType<typeof deserializeTCompactProtocol>;

// Fields of parquet.thrift. The footer stays in this form, since the libraries' named one converts the statistics.
const FILE = { rowCount: "field_3", rowGroups: "field_4" } as const;
const ROW_GROUP = { chunks: "field_1", rowCount: "field_3", compressedBytes: "field_6" } as const;
const CHUNK = { fileOffset: "field_2", metadata: "field_3" } as const;
const PAGE_OFFSETS = { data: "field_9", dictionary: "field_11" } as const;

/** The most by which a varint of the footer grows: an offset, the row count, or the length of a list. */
const MAX_VARINT_GROWTH_BYTES = 9;

/** `files` are one or more files of `ParquetFileWriter`, with the same schema and no omitted column. */
export async function* concatenateParquetFiles(files: AsyncIterable<ReadableFile>): ByteChunks {
  for await (const item of repackParquetFiles(files, Infinity)) if (Buffer.isBuffer(item)) yield item;
}

/** Like `concatenateParquetFiles`, but starts another file before a row group would take one beyond `maxFileBytes`. */
export async function* repackParquetFiles(
  files: AsyncIterable<ReadableFile>,
  maxFileBytes: number,
): AsyncIterable<Buffer | EndOfFile> {
  let output: OutputFile | undefined;
  yield MAGIC;
  for await (const file of files) {
    const bytes = await readFooterBytes(file);
    const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    const footer = deserializeTCompactProtocol({ view, offset: 0 });
    output ??= new OutputFile(footer);
    let start = MAGIC.length;
    for (const group of footer[FILE.rowGroups]) {
      if (!output.hasRoomFor(group, maxFileBytes)) {
        yield* [...output.finish(), MAGIC];
        output = new OutputFile(footer);
      }
      output.addRowGroup(group, start);
      yield* readChunks(file, start, start + getPageBytes(group));
      start += getPageBytes(group);
    }
  }
  yield* output!.finish();
}

/** The footer of a file whose pages are being copied. */
class OutputFile {
  private readonly footer: ThriftStruct;
  private readonly groups: ThriftStruct[] = [];
  private pagesEnd = MAGIC.length;
  /** An upper bound. */
  private footerBytes: number;

  constructor(template: ThriftStruct) {
    this.footer = { ...template, [FILE.rowGroups]: this.groups };
    this.footerBytes = encodeFooter(this.footer).length + 2 * MAX_VARINT_GROWTH_BYTES;
  }

  hasRoomFor(group: ThriftStruct, maxFileBytes: number): boolean {
    const fileBytes = this.pagesEnd + getPageBytes(group) + this.footerBytes + getMaxMetadataBytes(group);
    return this.groups.length === 0 || fileBytes <= maxFileBytes;
  }

  /** `start` is the offset of the group in the file that it comes from. */
  addRowGroup(group: ThriftStruct, start: number): void {
    this.footerBytes += getMaxMetadataBytes(group);
    const shift = BigInt(this.pagesEnd - start);
    for (const chunk of group[ROW_GROUP.chunks]) {
      chunk[CHUNK.fileOffset] += shift;
      const metadata = chunk[CHUNK.metadata];
      for (const field of Object.values(PAGE_OFFSETS)) if (metadata[field] !== undefined) metadata[field] += shift;
    }
    this.groups.push(group);
    this.pagesEnd += getPageBytes(group);
  }

  finish(): [Buffer, EndOfFile] {
    const recordCount = sumBy(this.groups, (group) => Number(group[ROW_GROUP.rowCount]));
    return [encodeFooter({ ...this.footer, [FILE.rowCount]: BigInt(recordCount) }), { recordCount }];
  }
}

function getPageBytes(group: ThriftStruct): number {
  return Number(group[ROW_GROUP.compressedBytes]);
}

/** The size of the group's entry in a footer, after the three offsets of each chunk have been shifted. */
function getMaxMetadataBytes(group: ThriftStruct): number {
  return encodeThrift(group).offset + 3 * MAX_VARINT_GROWTH_BYTES * group[ROW_GROUP.chunks].length;
}

function encodeFooter(footer: ThriftStruct): Buffer {
  const output = encodeThrift(footer);
  output.appendUint32(output.offset);
  return Buffer.concat([output.getBytes(), MAGIC]);
}

function encodeThrift(struct: ThriftStruct): ByteWriter {
  const output = new ByteWriter();
  serializeTCompactProtocol(output, struct);
  return output;
}
