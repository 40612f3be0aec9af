// Text formats read only uncompressed UTF-8. This decompresses and transcodes the files that are anything else.

import type { ReadableFile } from "../storage/file-system.ts";
import { readChunks } from "../storage/file-utils.ts";
import { addErrorLocation, createJobError } from "../util/errors.ts";
import { BufferedReader, type ByteChunks } from "./buffered-reader.ts";
import { resolveEncoding, transcode, UTF8 } from "./charsets.ts";
import { findCodecByPath, toCorruptionError } from "./compression/codecs.ts";
import { checkSignature, SIGNATURE_BYTES } from "./file-signatures.ts";

/** Returns `raw` as uncompressed UTF-8, or `raw` itself if it needs no decoding. Closing the result closes `raw`. */
export async function openDecodedFile(raw: ReadableFile, path: string, encoding?: string): Promise<ReadableFile> {
  try {
    if (!findCodecByPath(path)) {
      const buffer = Buffer.allocUnsafe(SIGNATURE_BYTES);
      const head = buffer.subarray(0, await raw.read(buffer, 0));
      checkSignature(head, "text", path);
      if (resolveEncoding(head, encoding, path) === UTF8) return raw;
    }
    return new DecodedFile(raw, (chunks) => decodeChunks(chunks, path, encoding));
  } catch (error) {
    await raw.close();
    throw addErrorLocation(error, { file: path });
  }
}

/** The streaming form of `openDecodedFile`, for input that can be read only once. */
export async function* decodeChunks(raw: ByteChunks, path: string, encodingOption?: string): ByteChunks {
  const input = new BufferedReader(decompressChunks(raw, path));
  try {
    const head = await input.peek(SIGNATURE_BYTES);
    checkSignature(head, "text", path);
    const encoding = resolveEncoding(head, encodingOption, path);
    yield* encoding === UTF8 ? input.readRemaining() : transcode(input.readRemaining(), encoding, path);
  } finally {
    await input.close();
  }
}

async function* decompressChunks(raw: ByteChunks, path: string): ByteChunks {
  const codec = findCodecByPath(path);
  if (codec === undefined) return yield* raw;
  const input = new BufferedReader(raw);
  let isEmpty = false;
  try {
    const head = await input.peek(SIGNATURE_BYTES);
    isEmpty = head.length === 0;
    checkSignature(head, codec.name, path);
    yield* (await codec.load()).decompress(input);
  } catch (error) {
    if (isEmpty) {
      const reason = `the file has 0 bytes, but even empty ${codec.name} data has a header`;
      throw createJobError(reason, "Copy the file again, or exclude it from the input.", { file: path, trace: "" });
    }
    throw toCorruptionError(error, codec.name, path);
  } finally {
    // Not awaited: the decompressor reads ahead, and closing waits for that read, which on an idle pipe has no end.
    input.close().catch(() => {});
  }
}

/** The decoded content of `raw`. Sequential reads continue the decoder, and a backward seek restarts it from offset 0. */
export class DecodedFile implements ReadableFile {
  readonly size = Infinity;
  /** The number of bytes of `raw` that the decoder has consumed. */
  private rawPosition = 0;
  private readonly raw: ReadableFile;
  private readonly decode: (raw: ByteChunks) => ByteChunks;
  private decoded: BufferedReader | undefined;
  private position = 0;

  constructor(raw: ReadableFile, decode: (raw: ByteChunks) => ByteChunks) {
    this.raw = raw;
    this.decode = decode;
  }

  async read(into: Uint8Array, start: number): Promise<number> {
    if (this.decoded === undefined || start < this.position) {
      await this.decoded?.close();
      this.decoded = new BufferedReader(this.decode(this.readRawChunks()));
      this.position = 0;
    }
    for (const end = start + into.length; this.position < end;) {
      const chunk = (await this.decoded.peek(1)).subarray(0, end - this.position);
      if (chunk.length === 0) break;
      into.set(chunk.subarray(Math.max(start - this.position, 0)), Math.max(this.position - start, 0));
      this.decoded.skip(chunk.length);
      this.position += chunk.length;
    }
    return Math.max(this.position - start, 0);
  }

  /** The offset in `raw` of a decoded `offset` that has been read, by the compression ratio so far. */
  estimateRawOffset(offset: number): number {
    return Math.floor((this.rawPosition * offset) / (this.position || 1));
  }

  async close(): Promise<void> {
    await this.decoded?.close();
    await this.raw.close();
  }

  private async *readRawChunks(): ByteChunks {
    this.rawPosition = 0;
    for await (const chunk of readChunks(this.raw)) {
      yield chunk;
      this.rawPosition += chunk.length;
    }
  }
}
