// A decoder for LZ4's frame format, which the `lz4` command writes, and for its raw blocks.

import type { XXHashAPI } from "xxhash-wasm";
import type { ReadableFile } from "../../storage/file-system.ts";
import { KB, MB } from "../../util/numbers.ts";
import type { BufferedReader, ByteChunks } from "../buffered-reader.ts";
import { isSkippableFrame } from "./zstd.ts";

const FRAME_MAGIC = 0x184d2204;
/** The format of `lz4 -l`. */
const LEGACY_MAGIC = 0x184c2102;
const LEGACY_BLOCK_BYTES = 8 * MB;
/** The size of an incompressible legacy block. A larger number in its position is the next frame's magic. */
const MAX_LEGACY_COMPRESSED_BYTES = LEGACY_BLOCK_BYTES + Math.floor(LEGACY_BLOCK_BYTES / 255) + 16;
const MAX_MATCH_OFFSET = 64 * KB;
/** This bit of a block's size marks a block that is stored uncompressed. */
const UNCOMPRESSED_BIT = 2 ** 31;

// The bits of a frame's first descriptor byte.
const VERSION_MASK = 0xc0;
const VERSION_1 = 0x40;
const INDEPENDENT_BLOCKS = 0x20;
const BLOCK_CHECKSUMS = 0x10;
const CONTENT_SIZE = 0x08;
const CONTENT_CHECKSUM = 0x04;
const DICTIONARY_ID = 0x01;

/** One for each thread, since every WebAssembly memory reserves address space. */
let loadedHasher: Promise<XXHashAPI> | undefined;

/** Whether `head` starts the `lz4` command's format. In Hadoop's, these bytes would be a block length of over 35 MB. */
export function isLz4Frame(head: Buffer): boolean {
  if (head.length < 4) return false;
  const magic = head.readUInt32LE();
  return magic === FRAME_MAGIC || magic === LEGACY_MAGIC || isSkippableFrame(magic);
}

/** A measured bound: up to seven blocks are in use or await garbage collection. Hadoop's blocks are negligible. */
export async function estimateLz4Memory(file: ReadableFile): Promise<number> {
  const head = Buffer.alloc(6);
  await file.read(head, 0);
  if (!isLz4Frame(head)) return 0;
  const blockBytes = head.readUInt32LE() === FRAME_MAGIC ? getMaxBlockBytes(head[5]!) : LEGACY_BLOCK_BYTES;
  return Math.min(7 * blockBytes, 16 * file.size);
}

function getMaxBlockBytes(blockDescriptor: number): number {
  return 256 * 4 ** ((blockDescriptor >> 4) & 7);
}

/** Decompresses concatenated frames, up to the end of `input`. */
export async function* readLz4Frames(input: BufferedReader): ByteChunks {
  loadedHasher ??= import("xxhash-wasm").then(({ default: createHasher }) => createHasher());
  const hasher = await loadedHasher;
  while (await input.hasMore()) {
    const magic = await readUint32(input);
    if (magic === FRAME_MAGIC) yield* readFrame(input, hasher);
    else if (magic === LEGACY_MAGIC) yield* readLegacyFrame(input);
    else if (isSkippableFrame(magic)) await input.discard(await readUint32(input));
    else throw new Error(`a frame has the unknown magic number 0x${magic.toString(16)}`);
  }
}

async function* readFrame(input: BufferedReader, hasher: XXHashAPI): ByteChunks {
  const { flags, maxBlockBytes, contentSize } = await readDescriptor(input, hasher);
  const contentHash = flags & CONTENT_CHECKSUM ? hasher.create32() : undefined;
  let history: Buffer = Buffer.alloc(0);
  let length = 0;
  for (let header = await readUint32(input); header !== 0; header = await readUint32(input)) {
    const storedLength = header % UNCOMPRESSED_BIT;
    if (storedLength > maxBlockBytes)
      throw new Error(`a block has ${storedLength} bytes, above the frame's maximum of ${maxBlockBytes}`);
    const stored = await input.readExactly(storedLength);
    if (flags & BLOCK_CHECKSUMS && hasher.h32Raw(stored) !== (await readUint32(input)))
      throw new Error("a block's checksum does not match");
    const block = header >= UNCOMPRESSED_BIT ? stored : decodeLz4(stored, maxBlockBytes, history);
    if (!(flags & INDEPENDENT_BLOCKS))
      history = Buffer.concat([history, block.subarray(-MAX_MATCH_OFFSET)]).subarray(-MAX_MATCH_OFFSET);
    contentHash?.update(block);
    length += block.length;
    yield block;
  }
  if (contentHash && contentHash.digest() !== (await readUint32(input)))
    throw new Error("a frame's checksum does not match");
  if (contentSize !== undefined && contentSize !== length)
    throw new Error(`a frame has ${length} bytes, but its header declares ${contentSize}`);
}

async function readDescriptor(input: BufferedReader, hasher: XXHashAPI) {
  const flags = (await input.peek(1))[0] ?? 0;
  const descriptor = await input.readExactly(2 + (flags & CONTENT_SIZE ? 8 : 0) + (flags & DICTIONARY_ID ? 4 : 0));
  const [checksum] = await input.readExactly(1);
  if (checksum !== ((hasher.h32Raw(descriptor) >> 8) & 0xff)) throw new Error("a header's checksum does not match");
  if ((flags & VERSION_MASK) !== VERSION_1) throw new Error(`a frame has the unsupported version ${flags >> 6}`);
  return {
    flags,
    maxBlockBytes: getMaxBlockBytes(descriptor[1]!),
    contentSize: flags & CONTENT_SIZE ? Number(descriptor.readBigUInt64LE(2)) : undefined,
  };
}

/** A legacy frame has no end mark and no checksum. */
async function* readLegacyFrame(input: BufferedReader): ByteChunks {
  for (let next = await input.peek(4); next.length >= 4; next = await input.peek(4)) {
    if (next.readUInt32LE() > MAX_LEGACY_COMPRESSED_BYTES) return;
    yield decodeLz4(await input.readExactly(await readUint32(input)), LEGACY_BLOCK_BYTES);
  }
}

async function readUint32(input: BufferedReader): Promise<number> {
  return (await input.readExactly(4)).readUInt32LE();
}

const MIN_MATCH_LENGTH = 4;
/** A length byte adds at most 255 bytes of output. */
const MAX_RATIO = 255;
/** A token's 4-bit length has this value if length bytes follow. */
const EXTENDED_LENGTH = 15;

/**
 * Decodes one raw LZ4 block of at most `maxLength` bytes. Matches may refer to `history`, the output before the block.
 * A block has no checksum, so only bounds checks can detect corruption, and the JavaScript libraries make none.
 */
export function decodeLz4(input: Uint8Array, maxLength: number, history: Uint8Array = new Uint8Array()): Buffer {
  const output = Buffer.allocUnsafe(history.length + Math.min(maxLength, input.length * MAX_RATIO));
  output.set(history);
  const end = decodeSequences(input, output, history.length);
  if (end < 0) throw new Error("an LZ4 block has a length or an offset that is out of bounds");
  return output.subarray(history.length, end);
}

/**
 * Returns the end of the output, or -1 for a corrupt block. The length loop is written out twice because V8's Maglev
 * miscompiles a closure that assigns `from`.
 */
function decodeSequences(input: Uint8Array, output: Uint8Array, outputStart: number): number {
  const source = new DataView(input.buffer, input.byteOffset, input.length);
  const target = new DataView(output.buffer, output.byteOffset, output.length);
  const inputEnd = input.length;
  const outputEnd = output.length;
  let from = 0;
  let to = outputStart;
  while (from < inputEnd) {
    const token = input[from++]!;
    let literalEnd = to + (token >> 4);
    if (token >> 4 === EXTENDED_LENGTH) {
      do {
        if (from === inputEnd) return -1;
        literalEnd += input[from]!;
      } while (input[from++] === 255);
    }
    if (literalEnd > outputEnd || literalEnd - to > inputEnd - from) return -1;
    for (; to + 4 <= literalEnd; to += 4, from += 4) target.setInt32(to, source.getInt32(from, true), true);
    while (to < literalEnd) output[to++] = input[from++]!;
    if (from === inputEnd) return to;

    if (from + 2 > inputEnd) return -1;
    const offset = source.getUint16(from, true);
    from += 2;
    let matchEnd = to + (token & 15) + MIN_MATCH_LENGTH;
    if ((token & 15) === EXTENDED_LENGTH) {
      do {
        if (from === inputEnd) return -1;
        matchEnd += input[from]!;
      } while (input[from++] === 255);
    }
    if (offset === 0 || offset > to || matchEnd > outputEnd) return -1;
    if (offset >= 4) for (; to + 4 <= matchEnd; to += 4) target.setInt32(to, target.getInt32(to - offset, true), true);
    for (; to < matchEnd; to++) output[to] = output[to - offset]!;
  }
  return -1;
}
