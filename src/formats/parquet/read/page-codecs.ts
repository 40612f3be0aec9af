// The compression codecs of pages.
import { brotliDecompressSync, constants, gunzipSync, zstdDecompressSync } from "node:zlib";
import { decodeLz4 } from "../../../io/compression/lz4.ts";
import { decodeSnappy } from "../../../io/compression/snappy.ts";
import { createJobError } from "../../../util/errors.ts";

/** `length` is the uncompressed size in the page's header, and bounds the allocation. The next call may overwrite the result. */
type Decompress = (bytes: Buffer, length: number) => Buffer;

/** Accepts any window size. The resident part of the window is no larger than the page. */
const ZSTD_PARAMS = { [constants.ZSTD_d_windowLogMax]: 31 };

function getZlibOptions(length: number) {
  return { chunkSize: length + 64, maxOutputLength: length + 1 };
}

export function getDecompressor(codec: string): Decompress {
  switch (codec) {
    case "UNCOMPRESSED":
      return (bytes) => bytes;
    case "SNAPPY":
      return decodeSnappy;
    case "GZIP":
      return (bytes, length) => gunzipSync(bytes, getZlibOptions(length));
    case "BROTLI":
      return (bytes, length) => brotliDecompressSync(bytes, getZlibOptions(length));
    case "ZSTD":
      return (bytes, length) => zstdDecompressSync(bytes, { ...getZlibOptions(length), params: ZSTD_PARAMS });
    case "LZ4_RAW":
      return decodeLz4;
    case "LZ4":
      // Under this name parquet-mr writes Hadoop's framing, but fastparquet and older versions of Arrow a raw block.
      return (bytes, length) => decodeHadoopLz4(bytes, length) ?? decodeLz4(bytes, length);
    default:
      throw createJobError(`Parquet's ${codec} codec is not supported`, "Write the file with Snappy, zstd or gzip.");
  }
}

/**
 * Each block is its decompressed length, then as many length-prefixed chunks as add up to that. Returns undefined unless
 * the blocks account for all of `bytes` and of `length`.
 */
function decodeHadoopLz4(bytes: Buffer, length: number): Buffer | undefined {
  const chunks: Buffer[] = [];
  let offset = 0;
  try {
    for (let decodedLength = 0; decodedLength < length;) {
      const blockEnd = decodedLength + bytes.readUInt32BE(offset);
      if (blockEnd > length) return undefined;
      for (offset += 4; decodedLength < blockEnd; decodedLength += chunks.at(-1)!.length) {
        const start = offset + 4;
        offset = start + bytes.readUInt32BE(offset);
        chunks.push(decodeLz4(bytes.subarray(start, offset), blockEnd - decodedLength));
      }
    }
  } catch {
    return undefined;
  }
  // After a large write, Hadoop's stream ends with an empty block.
  const isComplete = offset <= bytes.length && bytes.subarray(offset).every((byte) => byte === 0);
  return isComplete ? Buffer.concat(chunks) : undefined;
}
