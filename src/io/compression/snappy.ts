// Raw Snappy blocks, which have no framing or checksum. hysnappy's decoder allocates each result, and branches on the type
// of every element, which columnar data makes unpredictable.
import { createConstantCell } from "../../codegen/specialization.ts";
import { createDataView } from "../../util/bytes.ts";
import { KB, MB } from "../../util/numbers.ts";

/** A copy element of 3 bytes produces at most 64. */
const MAX_RATIO = 22;
/** The maximum length of a copy, which also exceeds that of a short literal with the tag after it. */
const MAX_COPY_BYTES = 64;
/** The input of one call of the fast path. Returning often lets V8 replace that function with optimized code. */
const BATCH_BYTES = 4 * KB;
/** The fast path checks the length of its output only after a batch, so corrupt input can overrun it by this much. */
const MAX_OVERRUN_BYTES = MAX_RATIO * (BATCH_BYTES + MAX_COPY_BYTES);
/** The fast path moves four bytes at a time, so the source of a copy must be at least this far back. */
const WORD_BYTES = 4;
// The low two bits of an element's tag. For `COPY_1` and `COPY_2`, they are also the number of offset bytes.
const LITERAL = 0;
const COPY_1 = 1;
const COPY_2 = 2;
const COPY_4 = 3;
/** From this value on, a literal's tag gives the size of its length field. */
const MAX_TAG_LITERAL_BYTES = 60;

/**
 * For each tag of a copy: its length in the low byte, a mask of its offset bytes in the next two, and the tag's own offset
 * bits in the high one. 0 if the element needs the slow path.
 */
const COPY_TABLE = Int32Array.from({ length: 256 }, (_, tag) => {
  const type = tag & 3;
  if (type === COPY_1) return (((tag >> 2) & 7) + 4) | (0xff << 8) | ((tag >> 5) << 24);
  return type === COPY_2 ? ((tag >> 2) + 1) | (0xffff << 8) : 0;
});

/** Enough for the usual pages, so that the view stays constant. Only the part that is used becomes resident. */
const MIN_BUFFER_BYTES = 4 * MB;
const viewCell = createConstantCell<DataView>();

/** Decodes within one buffer, which has the output and then the input, so that V8 has only one view to embed. */
class SnappyDecoder {
  private bytes = Buffer.alloc(0);
  private inputOffset = 0;
  private outputOffset = 0;

  decode(input: Uint8Array, length: number): Buffer {
    const inputStart = length + MAX_COPY_BYTES;
    const inputEnd = inputStart + input.length;
    if (this.bytes.length < inputEnd + MAX_OVERRUN_BYTES) {
      this.bytes = Buffer.allocUnsafeSlow(Math.max(Math.ceil(inputEnd * 1.25) + MAX_OVERRUN_BYTES, MIN_BUFFER_BYTES));
      viewCell.set(createDataView(this.bytes));
    }
    this.bytes.set(input, inputStart);
    this.inputOffset = inputStart;
    this.outputOffset = 0;
    while (this.inputOffset < inputEnd && this.outputOffset <= length)
      if (!this.decodeShortElements(inputEnd)) this.decodeElement(inputEnd, length);
    if (this.inputOffset !== inputEnd || this.outputOffset !== length)
      throw new Error(`a Snappy block does not decode to the ${length} bytes that it declares`);
    return this.bytes.subarray(0, length);
  }

  /**
   * Each iteration takes a copy and the literal before it, if any: in a column of numbers, one value. Returns false if it
   * stops at an element that needs `decodeElement`.
   */
  private decodeShortElements(inputEnd: number): boolean {
    const view = viewCell.current;
    let input = this.inputOffset | 0;
    let output = this.outputOffset | 0;
    const end = Math.min(inputEnd - MAX_COPY_BYTES, input + BATCH_BYTES) | 0;
    if (input >= end) return false;
    while (input < end) {
      const tag = view.getUint8(input);
      const literalMask = ((tag & 3) - 1) >> 31;
      const literalLength = ((tag >> 2) + 1) & literalMask;
      view.setInt32(output, view.getInt32((input + 1) | 0, true), true);
      if (literalLength > WORD_BYTES) {
        if (literalLength > MAX_TAG_LITERAL_BYTES) break;
        for (let moved = WORD_BYTES; moved < literalLength; moved = (moved + WORD_BYTES) | 0)
          view.setInt32((output + moved) | 0, view.getInt32((input + 1 + moved) | 0, true), true);
      }
      input = (input + literalLength - literalMask) | 0;
      output = (output + literalLength) | 0;

      const word = view.getInt32(input, true);
      const entry = COPY_TABLE[word & 0xff]!;
      const length = entry & 0xff;
      const offset = (((word & entry) >> 8) & 0xffff) | ((entry >> 16) & 0x700);
      const source = (output - offset) | 0;
      if ((source | (offset - WORD_BYTES)) < 0) break;
      view.setInt32(output, view.getInt32(source, true), true);
      view.setInt32((output + 4) | 0, view.getInt32((source + 4) | 0, true), true);
      for (let moved = 8; moved < length; moved = (moved + 8) | 0) {
        view.setInt32((output + moved) | 0, view.getInt32((source + moved) | 0, true), true);
        view.setInt32((output + moved + 4) | 0, view.getInt32((source + moved + 4) | 0, true), true);
      }
      output = (output + length) | 0;
      input = (input + 1 + (word & 3)) | 0;
    }
    this.inputOffset = input;
    this.outputOffset = output;
    return input >= end;
  }

  private decodeElement(inputEnd: number, outputEnd: number): void {
    const view = viewCell.current;
    const { outputOffset } = this;
    const tag = view.getUint8(this.inputOffset);
    const type = tag & 3;
    let length = type === COPY_1 ? ((tag >> 2) & 7) + 4 : (tag >> 2) + 1;
    const fieldBytes = type === LITERAL ? Math.max(length - MAX_TAG_LITERAL_BYTES, 0) : type === COPY_4 ? 4 : type;
    const field = (view.getInt32(this.inputOffset + 1, true) & (-1 >>> (32 - 8 * fieldBytes))) >>> 0;
    this.inputOffset += 1 + fieldBytes;
    if (type === LITERAL && fieldBytes > 0) length = field + 1;
    if (outputOffset + length > outputEnd)
      throw new Error(`a Snappy block exceeds the ${outputEnd} bytes that it declares`);
    if (type === LITERAL) {
      if (this.inputOffset + length > inputEnd) throw new Error(`a Snappy literal of ${length} bytes is truncated`);
      this.bytes.copyWithin(outputOffset, this.inputOffset, this.inputOffset + length);
      this.inputOffset += length;
    } else {
      const offset = type === COPY_1 ? ((tag >> 5) << 8) | field : field;
      if (offset === 0 || offset > outputOffset)
        throw new Error(`a Snappy copy has the offset ${offset} at byte ${outputOffset}`);
      for (let index = outputOffset; index < outputOffset + length; index++)
        view.setUint8(index, view.getUint8(index - offset));
    }
    this.outputOffset += length;
  }
}

const decoder = new SnappyDecoder();

/** The result is valid until the next call on this thread. */
export function decodeSnappy(input: Uint8Array, maxLength: number): Buffer {
  let length = 0;
  let headerBytes = 0;
  for (let byte = 0x80; byte >= 0x80; headerBytes++) {
    if (headerBytes === Math.min(5, input.length)) throw new Error("a Snappy block has an unterminated length");
    byte = input[headerBytes]!;
    length += (byte & 0x7f) * 2 ** (7 * headerBytes);
  }
  const limit = Math.min(maxLength, input.length * MAX_RATIO);
  if (length > limit) throw new Error(`a Snappy block declares ${length} bytes, above the limit of ${limit}`);
  return decoder.decode(input.subarray(headerBytes), length | 0);
}

type Encoder = (input: Uint8Array) => Uint8Array;

/** One for each thread, since every WebAssembly memory reserves address space. */
let encoder: Promise<Encoder> | undefined;

export function loadSnappyEncoder(): Promise<Encoder> {
  encoder ??= import("hysnappy").then(({ snappyCompressor }) => snappyCompressor());
  return encoder;
}
