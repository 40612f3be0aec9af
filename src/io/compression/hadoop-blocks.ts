// The framing of Hadoop's BlockCompressorStream, which its Snappy and LZ4 codecs use. A block is its uncompressed length,
// then length-prefixed compressed chunks that add up to that length. Lengths are 32-bit big-endian.

import { KB, MB } from "../../util/numbers.ts";
import type { BufferedReader, ByteChunks } from "../buffered-reader.ts";
import type { CodecImplementation, StreamTrailer } from "./implementation.ts";
import { decodeLz4, isLz4Frame, readLz4Frames } from "./lz4.ts";
import { decodeSnappy, loadSnappyEncoder } from "./snappy.ts";

/** A chunk must fit in Hadoop's buffer, 256 KB by default, both compressed and uncompressed. */
const WRITE_CHUNK_BYTES = 128 * KB;
const MAX_CHUNK_BYTES = 64 * MB;

async function* readBlocks(input: BufferedReader, decode: (chunk: Buffer, maxLength: number) => Buffer): ByteChunks {
  const readLength = async () => (await input.readExactly(4)).readUInt32BE();
  while (await input.hasMore()) {
    for (let remaining = await readLength(); remaining > 0;) {
      const length = await readLength();
      if (length > MAX_CHUNK_BYTES)
        throw new Error(
          `in Hadoop's block framing, a chunk has ${length} bytes, above the limit of ${MAX_CHUNK_BYTES}`,
        );
      const uncompressed = decode(await input.readExactly(length), Math.min(remaining, MAX_CHUNK_BYTES));
      remaining -= uncompressed.length;
      yield uncompressed;
    }
  }
}

function writeBlocks(uncompressed: Buffer, encode: (chunk: Buffer) => Uint8Array): Buffer {
  const buffers: Uint8Array[] = [];
  for (let offset = 0; offset < uncompressed.length; offset += WRITE_CHUNK_BYTES) {
    const chunk = uncompressed.subarray(offset, offset + WRITE_CHUNK_BYTES);
    const encoded = encode(chunk);
    const lengths = Buffer.alloc(8);
    lengths.writeUInt32BE(chunk.length, 0);
    lengths.writeUInt32BE(encoded.length, 4);
    buffers.push(lengths, encoded);
  }
  return Buffer.concat(buffers);
}

/** Hadoop and the `lz4` command use one suffix for different framings. */
export const lz4: CodecImplementation = {
  async *decompress(input) {
    yield* isLz4Frame(await input.peek(4)) ? readLz4Frames(input) : readBlocks(input, decodeLz4);
  },
};

export async function createSnappy(): Promise<CodecImplementation> {
  const encode = await loadSnappyEncoder();
  return {
    decompress: (input) => readBlocks(input, (block, maxLength) => Buffer.from(decodeSnappy(block, maxLength))),
    compressor: { header: Buffer.alloc(0), compress: (block) => writeBlocks(block, encode), createTrailer },
  };
}

/** As in Hadoop, an empty stream is one block of length 0. */
function createTrailer(): StreamTrailer {
  let isEmpty = true;
  return {
    update(block) {
      isEmpty &&= block.length === 0;
    },
    finish: () => Buffer.alloc(isEmpty ? 4 : 0),
  };
}
