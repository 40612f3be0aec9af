// Converts the delta encodings to PLAIN. hyparquet would allocate a BigInt or a Uint8Array for each value.
import { UnexpectedEofError } from "../../../io/buffered-reader.ts";
import { ByteSink, ByteSource, createPaddedView, PADDING_BYTES } from "../../../util/bytes.ts";

const LENGTH_BYTES = 4;
const MAX_PLAIN_BYTES = 2 ** 30;

/** Reads consecutive DELTA_BINARY_PACKED sequences. A 64-bit integer is two words, which wrap as the writer's did. */
class DeltaDecoder {
  offset = 0;
  /** The last varint. */
  private low = 0;
  private high = 0;
  private readonly view: DataView;
  private readonly byteLength: number;

  /** `bytes` must be followed by `PADDING_BYTES`. */
  constructor(bytes: Buffer) {
    this.view = createPaddedView(bytes);
    this.byteLength = bytes.length;
  }

  /** Returns `count` little-endian integers of `wordCount` words each. */
  readIntegers(count: number, wordCount: 1 | 2): Int32Array {
    const blockLength = this.readVarint();
    const miniblockCount = this.readVarint();
    const miniblockLength = blockLength / miniblockCount;
    if (this.readVarint() < count || !(miniblockLength > 0 && miniblockLength % 8 === 0))
      throw new Error(
        `a delta-encoded page has fewer than ${count} values, or miniblocks of ${miniblockLength} values`,
      );
    const words = new Int32Array(count * wordCount);
    this.readZigzag();
    words.set([this.low, this.high].slice(0, Math.min(wordCount, words.length)));
    for (let index = 1; index < count;) {
      this.readZigzag();
      const widthsOffset = this.offset;
      this.offset += miniblockCount;
      for (let miniblock = 0; miniblock < miniblockCount && index < count; miniblock++) {
        const width = this.view.getUint8(widthsOffset + miniblock);
        const end = Math.min(index + miniblockLength, count);
        if (width > 64) throw new Error(`a delta-encoded page has values of ${width} bits`);
        if (this.offset + ((end - index) * width) / 8 > this.byteLength) throw new UnexpectedEofError();
        this.unpackMiniblock(width, words, index * wordCount, end * wordCount, wordCount);
        this.offset += (miniblockLength >> 3) * width;
        index = end;
      }
    }
    if (count <= 1 && this.offset > this.byteLength) throw new UnexpectedEofError();
    return words;
  }

  /** The last varint is the block's minimum delta. */
  private unpackMiniblock(width: number, words: Int32Array, start: number, end: number, wordCount: number): void {
    const { view, offset, low: minLow, high: minHigh } = this;
    const lowMask = width >= 32 ? -1 : ~(-1 << width);
    const highMask = width <= 32 ? 0 : -1 >>> (64 - width);
    let low = words[start - wordCount]!;
    let high = words[start - 1]!;
    for (let index = start, bit = 0; index < end; index += wordCount, bit += width) {
      const byte = offset + (bit >> 3);
      const shift = bit & 7;
      // The second shift is split, because a shift by 32 would be one by 0.
      const second = view.getInt32(byte + 4, true);
      const packedLow = ((view.getInt32(byte, true) >>> shift) | ((second << 1) << (31 - shift))) & lowMask;
      const deltaLow = (packedLow + minLow) | 0;
      const previousLow = low;
      low = (low + deltaLow) | 0;
      words[index] = low;
      if (wordCount === 1) continue;
      const packedHigh = highMask && ((second >>> shift) | ((view.getUint8(byte + 8) << 1) << (31 - shift))) & highMask;
      high =
        (high + packedHigh + minHigh + getCarry(packedLow, minLow, deltaLow) + getCarry(previousLow, deltaLow, low)) |
        0;
      words[index + 1] = high;
    }
  }

  /** Returns the low word. */
  private readVarint(): number {
    this.low = this.high = 0;
    for (let shift = 0, byte = 0x80; byte >= 0x80; shift += 7) {
      byte = this.view.getUint8(this.offset++);
      if (shift < 32) this.low |= (byte & 0x7f) << shift;
      if (shift >= 28) this.high |= shift < 32 ? (byte & 0x7f) >> (32 - shift) : (byte & 0x7f) << (shift - 32);
    }
    return this.low;
  }

  private readZigzag(): void {
    const sign = -(this.readVarint() & 1);
    this.low = ((this.low >>> 1) | (this.high << 31)) ^ sign;
    this.high = (this.high >>> 1) ^ sign;
  }
}

/** The carry of the unsigned addition `a + b`, whose low word is `sum`. */
function getCarry(a: number, b: number, sum: number): number {
  return ((a & b) | ((a | b) & ~sum)) >>> 31;
}

/** DELTA_BINARY_PACKED. `bytes` must be followed by `PADDING_BYTES`. */
export function decodeDeltaIntegers(bytes: Buffer, count: number, wordCount: 1 | 2): Buffer {
  return Buffer.from(new DeltaDecoder(bytes).readIntegers(count, wordCount).buffer);
}

/**
 * DELTA_LENGTH_BYTE_ARRAY or, with `hasPrefixes`, DELTA_BYTE_ARRAY, in which a value starts with a part of the previous one.
 * Like `bytes`, the result is followed by `PADDING_BYTES`. Values that have a fixed length get no length field.
 */
export function decodeDeltaByteArrays(
  bytes: Buffer,
  count: number,
  hasPrefixes: boolean,
  isFixedLength: boolean,
): Buffer {
  const decoder = new DeltaDecoder(bytes);
  const prefixLengths = hasPrefixes ? decoder.readIntegers(count, 1) : undefined;
  const suffixLengths = decoder.readIntegers(count, 1);
  const source = new ByteSource(Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length + PADDING_BYTES));
  const sink = new ByteSink(Buffer.allocUnsafeSlow(bytes.length + count * LENGTH_BYTES + PADDING_BYTES));
  for (let index = 0, offset = decoder.offset, previousStart = 0; index < count; index++) {
    const prefixLength = prefixLengths === undefined ? 0 : prefixLengths[index]!;
    const suffixLength = suffixLengths[index]!;
    if (suffixLength < 0 || offset + suffixLength > bytes.length) throw new UnexpectedEofError();
    if (prefixLength < 0 || prefixLength > sink.length - previousStart || sink.length > MAX_PLAIN_BYTES)
      throw new Error(
        `a delta-encoded page has a prefix of ${prefixLength} bytes at byte ${sink.length} of its values`,
      );
    if (!isFixedLength) {
      sink.reserve(LENGTH_BYTES);
      sink.view.setInt32(sink.length, prefixLength + suffixLength, true);
      sink.length += LENGTH_BYTES;
    }
    const start = sink.length;
    if (prefixLength > 0) sink.writeRange(sink, previousStart, previousStart + prefixLength);
    sink.writeRange(source, offset, offset + suffixLength);
    offset += suffixLength;
    previousStart = start;
  }
  return sink.getWrittenBytes();
}
