// What a codec implements. `codecs.ts` lists the codecs, and loads each on demand.

import type { BufferedReader, ByteChunks } from "../buffered-reader.ts";

export interface CodecImplementation {
  /** Decompresses concatenated streams, up to the end of `input`. */
  decompress(input: BufferedReader): ByteChunks;
  /** A synchronous fast path for one stream in memory. Throws if the result would exceed `maxLength`. */
  decompressSync?(bytes: Buffer, maxLength: number): Buffer;
  /** Undefined for a codec that can only be read. */
  readonly compressor?: Compressor;
}

/**
 * Writes a stream as a header, blocks and a trailer. Each block is compressed independently and deterministically, so any
 * thread can compress it.
 */
export interface Compressor {
  readonly header: Buffer;
  compress(block: Buffer): Buffer;
  createTrailer(): StreamTrailer;
}

/** Computes the end of one stream, such as its checksum. */
export interface StreamTrailer {
  /** Must be called with each uncompressed block, in order. */
  update(block: Buffer): void;
  finish(): Buffer;
}
