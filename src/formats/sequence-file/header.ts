import { UnexpectedEofError } from "../../io/buffered-reader.ts";
import { CODECS, type CompressionCodec } from "../../io/compression/codecs.ts";
import type { ReadableFile } from "../../storage/file-system.ts";
import type { ByteSink } from "../../util/bytes.ts";
import { createJobError } from "../../util/errors.ts";
import { formatValue } from "../../util/formatting.ts";
import { KB, MB } from "../../util/numbers.ts";
import { DataInput, writeInt, writeText } from "./data-io.ts";
import { HADOOP_IO_PACKAGE } from "./writables.ts";

const MAGIC = Buffer.from("SEQ\x06");
/** The record length that announces a sync marker. */
export const SYNC_ESCAPE = -1;
export const SYNC_BYTES = 16;
const CODEC_PACKAGE = `${HADOOP_IO_PACKAGE}compress.`;
const MAX_HEADER_BYTES = 16 * MB;

export interface SequenceFileHeader {
  readonly keyClass: string;
  readonly valueClass: string;
  readonly codec: CompressionCodec | undefined;
  /** Whether blocks of records are compressed. Otherwise `codec` applies to each value. */
  readonly isBlockCompressed: boolean;
  /** The sync marker, which is repeated between records so that a split can start at any offset. */
  readonly sync: Buffer;
}

/** The header has no length field, so it is parsed from ever longer prefixes of `file`. */
export async function readHeader(file: ReadableFile): Promise<SequenceFileHeader & { readonly length: number }> {
  for (let size = 4 * KB; ; size *= 8) {
    const bytes = Buffer.allocUnsafe(size);
    const input = new DataInput(bytes, 0, await file.read(bytes, 0));
    try {
      return { ...parseHeader(input), length: input.offset };
    } catch (error) {
      if (!(error instanceof UnexpectedEofError) || input.end < size || size >= MAX_HEADER_BYTES) throw error;
    }
  }
}

function parseHeader(input: DataInput): SequenceFileHeader {
  if (!input.readBytes(MAGIC.length).equals(MAGIC))
    throw createJobError("the file is not a SequenceFile of version 6", "Check the path, and the job's input format.");
  const keyClass = input.readText();
  const valueClass = input.readText();
  const isCompressed = input.readByte() !== 0;
  const isBlockCompressed = input.readByte() !== 0;
  const codec = isCompressed ? getCodecByClass(input.readText()) : undefined;
  // Skips the metadata, whose keys and values are Text.
  for (let textCount = 2 * input.readInt(); textCount > 0; textCount--) input.skip(input.readVInt());
  return { keyClass, valueClass, codec, isBlockCompressed, sync: input.readBytes(SYNC_BYTES) };
}

function getCodecByClass(className: string): CompressionCodec {
  const codec = CODECS.find(({ hadoopClasses }) => hadoopClasses.includes(className.replace(CODEC_PACKAGE, "")));
  if (codec) return codec;
  throw createJobError(
    `the codec ${formatValue(className)} is not supported`,
    `Write the file with one of ${CODECS.map(({ hadoopClasses }) => hadoopClasses[0]).join(", ")}.`,
  );
}

export function writeHeader(
  sink: ByteSink,
  { keyClass, valueClass, codec, isBlockCompressed, sync }: SequenceFileHeader,
): void {
  sink.writeBytes(MAGIC);
  writeText(sink, keyClass);
  writeText(sink, valueClass);
  sink.writeByte(codec ? 1 : 0);
  sink.writeByte(+isBlockCompressed);
  if (codec) writeText(sink, CODEC_PACKAGE + codec.hadoopClasses[0]);
  writeInt(sink, 0);
  sink.writeBytes(sync);
}
