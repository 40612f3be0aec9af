// The Zstandard codec, and an estimate of its decoder's memory.

import { pipeline } from "node:stream";
import { constants, createZstdDecompress, zstdCompressSync, zstdDecompressSync } from "node:zlib";
import type { ReadableFile } from "../../storage/file-system.ts";
import { createJobError } from "../../util/errors.ts";
import { KB, MB } from "../../util/numbers.ts";
import type { BufferedReader, ByteChunks } from "../buffered-reader.ts";
import type { CodecImplementation } from "./implementation.ts";
import { getSyncOptions, STREAM_OPTIONS } from "./zlib.ts";

const DECOMPRESS_OPTIONS = {
  // The default, 27, rejects `zstd --long=31`. The driver counts each window against the memory budget.
  params: { [constants.ZSTD_d_windowLogMax]: 31 },
  // Without this, Node silently drops everything from a corrupt frame header on.
  rejectGarbageAfterEnd: true,
};

async function* decompressFrames(input: BufferedReader): ByteChunks {
  try {
    yield* pipeline(
      input.readRemaining(),
      createZstdDecompress({ ...STREAM_OPTIONS, ...DECOMPRESS_OPTIONS }),
      () => {},
    );
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ZSTD_error_dictionary_wrong") throw error;
    const hint = "Decompress it, or pipe it in: zstd -dc -D DICTIONARY FILE | mapshard … -";
    throw createJobError("the zstd data was compressed with a dictionary", hint);
  }
}

function compressFrame(block: Buffer): Buffer {
  return zstdCompressSync(block, { params: { [constants.ZSTD_c_checksumFlag]: 1 } });
}

export const zstd: CodecImplementation = {
  decompress: decompressFrames,
  decompressSync: (bytes, maxLength) =>
    zstdDecompressSync(bytes, { ...getSyncOptions(bytes, maxLength), ...DECOMPRESS_OPTIONS }),
  compressor: {
    header: Buffer.alloc(0),
    compress: compressFrame,
    createTrailer: () => ({ update() {}, finish: () => compressFrame(Buffer.alloc(0)) }),
  },
};

// The estimate reads the frame and block headers of RFC 8878, and decompresses nothing.

const FRAME_MAGIC = 0xfd2fb528;
const MAX_FRAME_HEADER_BYTES = 18;
const MAX_BLOCK_BYTES = 128 * KB;
const READ_BYTES = 256 * KB;
/** No compression level up to 19 has a larger window. Up to this size, the declared window is used without a scan. */
const MAX_ORDINARY_WINDOW_BYTES = 8 * MB;

// The bits of a frame's descriptor.
const SINGLE_SEGMENT = 0x20;
const CONTENT_CHECKSUM = 0x04;
// Block types.
const RLE_BLOCK = 1;
const COMPRESSED_BLOCK = 2;

/** LZ4's frame format shares these magic numbers, whose last four bits are free. */
export function isSkippableFrame(magic: number): boolean {
  return magic >>> 4 === 0x184d2a5;
}

/**
 * Returns the maximum window memory of the first frame of `file` and of all that start within `scanBytes`. Only written
 * pages are resident, so a frame's window occupies no more than its decompressed size.
 */
export async function measureZstdWindow(file: ReadableFile, scanBytes: number): Promise<number> {
  const reader = new HeaderReader(file);
  let maxBytes = 0;
  while (maxBytes === 0 || reader.position < scanBytes) {
    const header = await reader.peek(MAX_FRAME_HEADER_BYTES);
    const magic = header.readUInt32LE();
    if (isSkippableFrame(magic)) {
      reader.position += 8 + header.readUInt32LE(4);
      continue;
    }
    // The end of the file, or corruption that the decoder will report.
    if (magic !== FRAME_MAGIC) break;
    const { length, windowBytes, contentBytes, checksumBytes } = parseFrameHeader(header);
    reader.position += length;
    const needsMeasuring = contentBytes === undefined && windowBytes > MAX_ORDINARY_WINDOW_BYTES;
    const upperBound = await skipBlocks(reader, scanBytes, needsMeasuring ? windowBytes : 0);
    maxBytes = Math.max(maxBytes, Math.min(windowBytes, contentBytes ?? Infinity, upperBound));
    if (upperBound === Infinity) break;
    reader.position += checksumBytes;
  }
  return maxBytes;
}

function parseFrameHeader(header: Buffer) {
  const descriptor = header[4]!;
  const isSingleSegment = (descriptor & SINGLE_SEGMENT) !== 0;
  const sizeOffset = (isSingleSegment ? 5 : 6) + [0, 1, 2, 4][descriptor & 3]!;
  const sizeLength = [isSingleSegment ? 1 : 0, 2, 4, 8][descriptor >> 6]!;
  // A size of two bytes counts from 256.
  const contentBytes =
    sizeLength === 0
      ? undefined
      : header.readUIntLE(sizeOffset, Math.min(sizeLength, 6)) + (sizeLength === 2 ? 256 : 0);
  return {
    length: sizeOffset + sizeLength,
    windowBytes: isSingleSegment ? contentBytes! : 2 ** (10 + (header[5]! >> 3)) * (1 + (header[5]! & 7) / 8),
    contentBytes,
    checksumBytes: descriptor & CONTENT_CHECKSUM ? 4 : 0,
  };
}

/**
 * Skips a frame's blocks, and returns an upper bound on their decompressed size.
 * Returns Infinity if the frame continues after `scanBytes`, once the bound has reached `minBound`.
 */
async function skipBlocks(reader: HeaderReader, scanBytes: number, minBound: number): Promise<number> {
  let upperBound = 0;
  while (reader.position < scanBytes || upperBound < minBound) {
    const header = (await reader.peek(3)).readUIntLE(0, 3);
    const type = (header >> 1) & 3;
    const size = header >> 3;
    upperBound += type === COMPRESSED_BLOCK ? MAX_BLOCK_BYTES : size;
    reader.position += 3 + (type === RLE_BLOCK ? 1 : size);
    // Zeros are an empty block that is not the last: the file is truncated or corrupt.
    if (header & 1 || header === 0) return upperBound;
  }
  return Infinity;
}

/** Reads a few bytes at a time, at increasing positions, through one buffer. */
class HeaderReader {
  position = 0;
  private readonly file: ReadableFile;
  private readonly buffer: Buffer;
  private bufferStart = -Infinity;

  constructor(file: ReadableFile) {
    this.file = file;
    this.buffer = Buffer.allocUnsafe(Math.min(READ_BYTES, file.size + MAX_FRAME_HEADER_BYTES));
  }

  /** The bytes at `position`, padded with zeros past the end of the file. */
  async peek(count: number): Promise<Buffer> {
    const { buffer, file, position } = this;
    if (position + count > this.bufferStart + buffer.length) {
      buffer.fill(0, position < file.size ? await file.read(buffer, position) : 0);
      this.bufferStart = position;
    }
    return buffer.subarray(position - this.bufferStart, position - this.bufferStart + count);
  }
}
