// The registry of compression codecs, like Hadoop's CompressionCodecFactory.

import type { ReadableFile } from "../../storage/file-system.ts";
import { createJobError, createUsageError, MapshardError } from "../../util/errors.ts";
import { formatValue } from "../../util/formatting.ts";
import { UnexpectedEofError } from "../buffered-reader.ts";
import type { CodecImplementation, Compressor } from "./implementation.ts";

export type { CodecImplementation, Compressor, StreamTrailer } from "./implementation.ts";

export interface CompressionCodec {
  readonly name: string;
  /** File name suffixes. The first is Hadoop's, and is used for output. */
  readonly suffixes: readonly string[];
  /** Class names in `org.apache.hadoop.io.compress`. The first is written to SequenceFile headers. */
  readonly hadoopClasses: readonly string[];
  load(): Promise<CodecImplementation>;
  /** For a codec with large windows or blocks: the decoder's memory in bytes, from the first `scanBytes` of `file`. */
  measureWindow?(file: ReadableFile, scanBytes: number): Promise<number>;
}

export const CODECS: readonly CompressionCodec[] = [
  {
    name: "gzip",
    suffixes: [".gz", ".gzip"],
    hadoopClasses: ["GzipCodec"],
    load: async () => (await import("./zlib.ts")).gzip,
  },
  {
    name: "deflate",
    suffixes: [".deflate"],
    hadoopClasses: ["DefaultCodec", "DeflateCodec"],
    load: async () => (await import("./zlib.ts")).deflate,
  },
  {
    name: "zstd",
    suffixes: [".zst", ".zstd"],
    hadoopClasses: ["ZStandardCodec"],
    load: async () => (await import("./zstd.ts")).zstd,
    measureWindow: async (file, scanBytes) => (await import("./zstd.ts")).measureZstdWindow(file, scanBytes),
  },
  {
    name: "bzip2",
    suffixes: [".bz2"],
    hadoopClasses: ["BZip2Codec"],
    load: async () => (await import("./bzip2.ts")).createBzip2(),
    measureWindow: async (file) => (await import("./bzip2.ts")).estimateBzip2Memory(file),
  },
  {
    name: "snappy",
    suffixes: [".snappy"],
    hadoopClasses: ["SnappyCodec"],
    load: async () => (await import("./hadoop-blocks.ts")).createSnappy(),
  },
  {
    name: "lz4",
    suffixes: [".lz4"],
    hadoopClasses: ["Lz4Codec"],
    load: async () => (await import("./hadoop-blocks.ts")).lz4,
    measureWindow: async (file) => (await import("./lz4.ts")).estimateLz4Memory(file),
  },
];

export const WRITABLE_CODEC_NAMES = ["gzip", "deflate", "snappy", "zstd"];

/** Throws a usage error unless `name` is in `WRITABLE_CODEC_NAMES`. */
export function getWritableCodec(name: string): CompressionCodec {
  if (WRITABLE_CODEC_NAMES.includes(name)) return CODECS.find((codec) => codec.name === name)!;
  throw createUsageError(
    `Unsupported output codec ${formatValue(name)}.`,
    `Use --compress ${WRITABLE_CODEC_NAMES.join("|")}.`,
  );
}

export async function loadCompressor(name: string): Promise<Compressor> {
  return (await getWritableCodec(name).load()).compressor!;
}

/** As in Hadoop, the suffix of `path` selects the codec. */
export function findCodecByPath(path: string): CompressionCodec | undefined {
  const suffix = path.slice(path.lastIndexOf(".")).toLowerCase();
  return CODECS.find(({ suffixes }) => suffixes.includes(suffix));
}

/** Converts a decoder's `error` to a job failure. It is not a bad record, because the number of lost records is unknown. */
export function toCorruptionError(error: unknown, formatName: string, file: string): MapshardError {
  if (error instanceof MapshardError) return new MapshardError({ file, trace: "", ...error.details });
  const isTruncated = error instanceof UnexpectedEofError || (error as NodeJS.ErrnoException).code === "Z_BUF_ERROR";
  const reason = isTruncated
    ? `the ${formatName} data is truncated`
    : `the data is corrupt, or is not ${formatName} (${(error as Error).message})`;
  return createJobError(reason, "Copy the file again, or exclude it from the input.", { file, trace: "" });
}
