// A bzip2 decoder. No JavaScript library decodes randomized blocks, which Hadoop's compressor writes.

import type { ReadableFile } from "../../storage/file-system.ts";
import { KB, MB } from "../../util/numbers.ts";
import { type BufferedReader, type ByteChunks, UnexpectedEofError } from "../buffered-reader.ts";
import type { CodecImplementation } from "./implementation.ts";

const STREAM_HEADER = /^BZh[1-9]$/;
/** The header's digit is the block size in these units. */
const BLOCK_SIZE_UNIT = 100_000;
const BLOCK_MAGIC = 0x314159265359;
const END_MAGIC = 0x177245385090;
/** 900,000 symbols of 20 bits, and their tables. */
const MAX_COMPRESSED_BLOCK_BYTES = 2.25 * MB;
/** After this many equal bytes, the next byte counts further repeats. */
const RUN_THRESHOLD = 4;
const MAX_REPEAT_COUNT = 255;
/** A block may expand to 46 MB, so it is yielded in chunks. */
const MAX_CHUNK_BYTES = 256 * KB;

const CRC_POLYNOMIAL = 0x04c11db7;
/** CRC-32 with the most significant bit first, unlike zlib's. */
const CRC_TABLE = Int32Array.from({ length: 256 }, (_, byte) => {
  let crc = byte << 24;
  for (let bit = 0; bit < 8; bit++) crc = crc < 0 ? (crc << 1) ^ CRC_POLYNOMIAL : crc << 1;
  return crc;
});

/** A measured bound on the scratch array, the look-ahead, and blocks that await garbage collection. */
export function estimateBzip2Memory({ size }: ReadableFile): number {
  return Math.min(20 * MB, 16 * size);
}

export function createBzip2(): CodecImplementation {
  // Shared by all streams, since a SequenceFile may have one for each record. It holds no state across an `await`.
  const scratch = new Int32Array(9 * BLOCK_SIZE_UNIT);
  return {
    async *decompress(input) {
      do yield* readStream(input, scratch);
      while (await input.hasMoreThanPadding());
    },
  };
}

async function* readStream(input: BufferedReader, scratch: Int32Array): ByteChunks {
  const header = (await input.readExactly(4)).toString("latin1");
  if (!STREAM_HEADER.test(header)) throw new Error("a stream does not start with BZh and a block size");
  const blockScratch = scratch.subarray(0, Number(header[3]) * BLOCK_SIZE_UNIT);
  let streamCrc = 0;
  for (let bitOffset = 0; ;) {
    const reader = new BitReader(await input.peek(MAX_COMPRESSED_BLOCK_BYTES), bitOffset);
    const magic = reader.read(24) * 2 ** 24 + reader.read(24);
    const expectedCrc = reader.readInt32();
    if (magic === END_MAGIC) {
      if (streamCrc !== expectedCrc) throw new Error("a stream's checksum does not match");
      input.skip(Math.ceil(reader.position / 8));
      return;
    }
    if (magic !== BLOCK_MAGIC) throw new Error("a block does not start with its magic number");
    const encoded = decodeBlock(reader, blockScratch);
    input.skip(reader.position >> 3);
    bitOffset = reader.position & 7;
    const { length, crc } = measureRuns(encoded);
    if (crc !== expectedCrc) throw new Error("a block's checksum does not match");
    streamCrc = ((streamCrc << 1) | (streamCrc >>> 31)) ^ crc;
    yield* expandRuns(encoded, length);
  }
}

/** Returns the length and checksum of `expandRuns`'s output, so that a corrupt block is rejected before any of it is yielded. */
function measureRuns(encoded: Uint8Array): { length: number; crc: number } {
  let length = 0;
  let crc = -1;
  for (let index = 0, previous = -1, runLength = 0; index < encoded.length; index++) {
    const byte = encoded[index]!;
    if (runLength === RUN_THRESHOLD) {
      for (let count = 0; count < byte; count++) crc = (crc << 8) ^ CRC_TABLE[(crc >>> 24) ^ previous]!;
      length += byte;
      runLength = 0;
    } else {
      crc = (crc << 8) ^ CRC_TABLE[(crc >>> 24) ^ byte]!;
      length++;
      runLength = byte === previous ? runLength + 1 : 1;
      previous = byte;
    }
  }
  return { length, crc: ~crc };
}

function* expandRuns(encoded: Uint8Array, length: number): Iterable<Buffer> {
  const state: RunState = { index: 0, previous: -1, runLength: 0 };
  for (let remaining = length; remaining > 0;) {
    const chunk = Buffer.allocUnsafe(Math.min(remaining, MAX_CHUNK_BYTES) + MAX_REPEAT_COUNT);
    const chunkLength = fillChunk(encoded, state, chunk);
    remaining -= chunkLength;
    yield chunk.subarray(0, chunkLength);
  }
}

interface RunState {
  index: number;
  previous: number;
  runLength: number;
}

/** Expands runs until fewer than `MAX_REPEAT_COUNT` bytes of `chunk` are free. Returns the number of bytes written. */
function fillChunk(encoded: Uint8Array, state: RunState, chunk: Uint8Array): number {
  let { index, previous, runLength } = state;
  let length = 0;
  for (const limit = chunk.length - MAX_REPEAT_COUNT; length < limit; index++) {
    const byte = encoded[index]!;
    if (runLength === RUN_THRESHOLD) {
      for (const end = length + byte; length < end;) chunk[length++] = previous;
      runLength = 0;
    } else {
      chunk[length++] = byte;
      runLength = byte === previous ? runLength + 1 : 1;
      previous = byte;
    }
  }
  Object.assign(state, { index, previous, runLength });
  return length;
}

const MIN_TABLE_COUNT = 2;
const MAX_TABLE_COUNT = 6;
const MAX_CODE_LENGTH = 20;
/** Each selector names the Huffman table of this many symbols. */
const GROUP_SIZE = 50;
/** Symbols 0 and 1 are the digits of a run's length, in bijective base 2. */
const LAST_RUN_SYMBOL = 1;
/** Codes of up to this many bits are decoded by one table lookup. */
const LOOKUP_BITS = 10;
/** A Huffman entry is `symbol << LENGTH_BITS | codeLength`. */
const LENGTH_BITS = 5;
const LENGTH_MASK = 2 ** LENGTH_BITS - 1;

/** Reads bits, the most significant first. */
class BitReader {
  position: number;
  private readonly view: DataView;
  private readonly end: number;

  constructor(bytes: Uint8Array, position: number) {
    this.view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    this.position = position;
    this.end = bytes.length * 8;
  }

  /** The next 1 to 25 bits, padded with zeros past the end. */
  peek(count: number): number {
    const { view, position } = this;
    const word = position + 32 <= this.end ? view.getInt32(position >> 3) : this.readLastWord();
    return (word << (position & 7)) >>> (32 - count);
  }

  skip(count: number): void {
    this.position += count;
    if (this.position > this.end) throw new UnexpectedEofError();
  }

  read(count: number): number {
    const bits = this.peek(count);
    this.skip(count);
    return bits;
  }

  readInt32(): number {
    return (this.read(16) << 16) | this.read(16);
  }

  private readLastWord(): number {
    let word = 0;
    for (let index = this.position >> 3, shift = 24; shift >= 0 && index < this.view.byteLength; index++, shift -= 8)
      word |= this.view.getUint8(index) << shift;
    return word;
  }
}

/**
 * Decodes a block, from after its checksum, up to but excluding the last run-length step.
 * `scratch.length` is the stream's maximum block size.
 */
function decodeBlock(reader: BitReader, scratch: Int32Array): Uint8Array {
  const isRandomized = reader.read(1) === 1;
  const originIndex = reader.read(24);
  const usedBytes = readUsedBytes(reader);
  const tableCount = reader.read(3);
  if (tableCount < MIN_TABLE_COUNT || tableCount > MAX_TABLE_COUNT)
    throw new Error(`a block has ${tableCount} Huffman tables`);
  const selectors = readSelectors(reader, tableCount);
  const tables = Array.from(
    { length: tableCount },
    () => new HuffmanTable(readCodeLengths(reader, usedBytes.length + 2)),
  );
  const length = decodeSymbols(reader, tables, selectors, usedBytes, scratch);
  if (originIndex >= length) throw new Error(`a block of ${length} bytes starts at index ${originIndex}`);
  const bytes = invertBurrowsWheeler(scratch.subarray(0, length), originIndex);
  if (isRandomized) derandomizeBlock(bytes);
  return bytes;
}

/** The byte values that occur in the block, from a bitmap of 16 ranges and a bitmap for each range in use. */
function readUsedBytes(reader: BitReader): Uint8Array {
  const usedBytes: number[] = [];
  const rangeBitmap = reader.read(16);
  for (let range = 0; range < 16; range++) {
    const bitmap = rangeBitmap & (0x8000 >> range) ? reader.read(16) : 0;
    for (let bit = 0; bit < 16; bit++) if (bitmap & (0x8000 >> bit)) usedBytes.push(range * 16 + bit);
  }
  if (usedBytes.length === 0) throw new Error("a block uses no byte values");
  return Uint8Array.from(usedBytes);
}

/** Each selector is an index into a move-to-front list of the tables, in unary. */
function readSelectors(reader: BitReader, tableCount: number): Uint8Array {
  const selectors = new Uint8Array(reader.read(15));
  const recentTables = Uint8Array.from({ length: tableCount }, (_, index) => index);
  for (let index = 0; index < selectors.length; index++) {
    let rank = 0;
    while (reader.read(1) === 1)
      if (++rank === tableCount) throw new Error(`a selector exceeds the ${tableCount} Huffman tables`);
    selectors[index] = moveToFront(recentTables, rank);
  }
  return selectors;
}

/** Each length is the previous one, incremented by the bits `10` and decremented by `11` until a `0`. */
function readCodeLengths(reader: BitReader, symbolCount: number): Uint8Array {
  const codeLengths = new Uint8Array(symbolCount);
  let length = reader.read(5);
  for (let symbol = 0; symbol < symbolCount; symbol++) {
    while (reader.read(1) === 1) length += reader.read(1) === 0 ? 1 : -1;
    if (length < 1 || length > MAX_CODE_LENGTH) throw new Error(`a Huffman code has ${length} bits`);
    codeLengths[symbol] = length;
  }
  return codeLengths;
}

/** A canonical Huffman code. Codes are padded on the right to `MAX_CODE_LENGTH` bits, so that they sort by length. */
class HuffmanTable {
  /** The entry for each prefix of `LOOKUP_BITS` bits, or 0 where the code is longer. */
  private readonly shortEntries = new Uint16Array(2 ** LOOKUP_BITS);
  /** For each length, the first padded code that is longer, and the entries in code order. */
  private readonly codeLimits = new Int32Array(MAX_CODE_LENGTH + 1);
  private readonly entriesByLength: number[][] = Array.from({ length: MAX_CODE_LENGTH + 1 }, () => []);

  constructor(codeLengths: Uint8Array) {
    for (const [symbol, length] of codeLengths.entries())
      this.entriesByLength[length]!.push((symbol << LENGTH_BITS) | length);
    const shift = MAX_CODE_LENGTH - LOOKUP_BITS;
    let code = 0;
    for (const [length, entries] of this.entriesByLength.entries()) {
      for (const entry of entries) {
        const nextCode = code + (1 << (MAX_CODE_LENGTH - length));
        if (length <= LOOKUP_BITS) this.shortEntries.fill(entry, code >> shift, nextCode >> shift);
        code = nextCode;
      }
      this.codeLimits[length] = code;
    }
  }

  readSymbol(reader: BitReader): number {
    const code = reader.peek(MAX_CODE_LENGTH);
    const entry = this.shortEntries[code >> (MAX_CODE_LENGTH - LOOKUP_BITS)] || this.findLongEntry(code);
    reader.skip(entry & LENGTH_MASK);
    return entry >> LENGTH_BITS;
  }

  private findLongEntry(code: number): number {
    const { codeLimits } = this;
    for (let length = LOOKUP_BITS + 1; length <= MAX_CODE_LENGTH; length++) {
      if (code < codeLimits[length]!)
        return this.entriesByLength[length]![(code - codeLimits[length - 1]!) >> (MAX_CODE_LENGTH - length)]!;
    }
    throw new Error("a Huffman code matches no symbol");
  }
}

/** Undoes the Huffman, zero-run and move-to-front steps. Returns the number of bytes written to `output`. */
function decodeSymbols(
  reader: BitReader,
  tables: readonly HuffmanTable[],
  selectors: Uint8Array,
  recentBytes: Uint8Array,
  output: Int32Array,
): number {
  const endSymbol = recentBytes.length + 1;
  let length = 0;
  let runWeight = 1;
  for (let group = 0; group < selectors.length; group++) {
    const table = tables[selectors[group]!]!;
    for (let index = 0; index < GROUP_SIZE; index++) {
      const symbol = table.readSymbol(reader);
      if (symbol === endSymbol) return length;
      const isRun = symbol <= LAST_RUN_SYMBOL;
      const end = length + (isRun ? runWeight << symbol : 1);
      if (end > output.length) throw new Error(`a block has more than ${output.length} bytes`);
      const byte = isRun ? recentBytes[0]! : moveToFront(recentBytes, symbol - 1);
      while (length < end) output[length++] = byte;
      runWeight = isRun ? runWeight << 1 : 1;
    }
  }
  throw new Error("a block has too few selectors");
}

function moveToFront(list: Uint8Array, rank: number): number {
  const value = list[rank]!;
  for (let index = rank; index > 0; index--) list[index] = list[index - 1]!;
  list[0] = value;
  return value;
}

/** `links` holds the last column of the sorted rotations. Each element gets its successor's index above its byte. */
function invertBurrowsWheeler(links: Int32Array, originIndex: number): Uint8Array {
  const { length } = links;
  const nextRows = new Int32Array(257);
  for (let index = 0; index < length; index++) nextRows[links[index]! + 1]!++;
  for (let byte = 1; byte < 256; byte++) nextRows[byte]! += nextRows[byte - 1]!;
  for (let index = 0; index < length; index++) links[nextRows[links[index]! & 0xff]!++]! |= index << 8;
  const bytes = new Uint8Array(length);
  for (let index = 0, link = links[originIndex]!; index < length; index++) {
    link = links[link >> 8]!;
    bytes[index] = link;
  }
  return bytes;
}

// If a block is so repetitive that sorting it takes too long, Hadoop's compressor flips the low bit of some of its
// bytes and sorts it again. The bzip2 command stopped doing so in 0.9.5, but the format still has the flag.

/** The distances between the flipped bytes, which the format fixes. They repeat. */
const FLIP_DISTANCES = Uint16Array.from([
  619, 720, 127, 481, 931, 816, 813, 233, 566, 247, 985, 724, 205, 454, 863, 491, 741, 242, 949, 214, 733, 859, 335,
  708, 621, 574, 73, 654, 730, 472, 419, 436, 278, 496, 867, 210, 399, 680, 480, 51, 878, 465, 811, 169, 869, 675, 611,
  697, 867, 561, 862, 687, 507, 283, 482, 129, 807, 591, 733, 623, 150, 238, 59, 379, 684, 877, 625, 169, 643, 105, 170,
  607, 520, 932, 727, 476, 693, 425, 174, 647, 73, 122, 335, 530, 442, 853, 695, 249, 445, 515, 909, 545, 703, 919, 874,
  474, 882, 500, 594, 612, 641, 801, 220, 162, 819, 984, 589, 513, 495, 799, 161, 604, 958, 533, 221, 400, 386, 867,
  600, 782, 382, 596, 414, 171, 516, 375, 682, 485, 911, 276, 98, 553, 163, 354, 666, 933, 424, 341, 533, 870, 227, 730,
  475, 186, 263, 647, 537, 686, 600, 224, 469, 68, 770, 919, 190, 373, 294, 822, 808, 206, 184, 943, 795, 384, 383, 461,
  404, 758, 839, 887, 715, 67, 618, 276, 204, 918, 873, 777, 604, 560, 951, 160, 578, 722, 79, 804, 96, 409, 713, 940,
  652, 934, 970, 447, 318, 353, 859, 672, 112, 785, 645, 863, 803, 350, 139, 93, 354, 99, 820, 908, 609, 772, 154, 274,
  580, 184, 79, 626, 630, 742, 653, 282, 762, 623, 680, 81, 927, 626, 789, 125, 411, 521, 938, 300, 821, 78, 343, 175,
  128, 250, 170, 774, 972, 275, 999, 639, 495, 78, 352, 126, 857, 956, 358, 619, 580, 124, 737, 594, 701, 612, 669, 112,
  134, 694, 363, 992, 809, 743, 168, 974, 944, 375, 748, 52, 600, 747, 642, 182, 862, 81, 344, 805, 988, 739, 511, 655,
  814, 334, 249, 515, 897, 955, 664, 981, 649, 113, 974, 459, 893, 228, 433, 837, 553, 268, 926, 240, 102, 654, 459, 51,
  686, 754, 806, 760, 493, 403, 415, 394, 687, 700, 946, 670, 656, 610, 738, 392, 760, 799, 887, 653, 978, 321, 576,
  617, 626, 502, 894, 679, 243, 440, 680, 879, 194, 572, 640, 724, 926, 56, 204, 700, 707, 151, 457, 449, 797, 195, 791,
  558, 945, 679, 297, 59, 87, 824, 713, 663, 412, 693, 342, 606, 134, 108, 571, 364, 631, 212, 174, 643, 304, 329, 343,
  97, 430, 751, 497, 314, 983, 374, 822, 928, 140, 206, 73, 263, 980, 736, 876, 478, 430, 305, 170, 514, 364, 692, 829,
  82, 855, 953, 676, 246, 369, 970, 294, 750, 807, 827, 150, 790, 288, 923, 804, 378, 215, 828, 592, 281, 565, 555, 710,
  82, 896, 831, 547, 261, 524, 462, 293, 465, 502, 56, 661, 821, 976, 991, 658, 869, 905, 758, 745, 193, 768, 550, 608,
  933, 378, 286, 215, 979, 792, 961, 61, 688, 793, 644, 986, 403, 106, 366, 905, 644, 372, 567, 466, 434, 645, 210, 389,
  550, 919, 135, 780, 773, 635, 389, 707, 100, 626, 958, 165, 504, 920, 176, 193, 713, 857, 265, 203, 50, 668, 108, 645,
  990, 626, 197, 510, 357, 358, 850, 858, 364, 936, 638,
]);

/** Restores, in place, the output of the inverse Burrows-Wheeler transform of a randomized block. */
function derandomizeBlock(bytes: Uint8Array): void {
  let index = FLIP_DISTANCES[0]! - 2;
  for (let flipCount = 1; index < bytes.length; flipCount++) {
    bytes[index]! ^= 1;
    index += FLIP_DISTANCES[flipCount % FLIP_DISTANCES.length]!;
  }
}
