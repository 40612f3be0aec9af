import { transcode } from "node:buffer";
import type { ByteSource } from "../util/bytes.ts";
import { HIGH_BITS } from "../util/swar.ts";

const WINDOW_BYTES = 16 * 1024;
/** Decoding and counting this many bytes between two ranges costs as much as a native call. */
const MAX_GAP_BYTES = 128;

/** Decodes consecutive ranges of valid UTF-8 as substrings of one decoded window, which saves a native call for each. */
export class Utf8Decoder {
  private window = "";
  private windowStart = 0;
  private windowEnd = 0;
  /** The end of the previous range, as a byte offset in the source and as a UTF-16 index in `window`. */
  private byteCursor = 0;
  private unitCursor = 0;
  private previousEnd = 0;

  /** Must be called when the source's bytes change. */
  reset(): void {
    this.windowEnd = -1;
  }

  /** `validEnd` is the end of the valid UTF-8 in `source`, which bounds the window. */
  decodeRange(source: ByteSource, start: number, end: number, validEnd: number): string {
    const gapBytes = start - this.previousEnd;
    this.previousEnd = end;
    if (gapBytes > MAX_GAP_BYTES) return source.bytes.toString("utf8", start, end);
    if (start < this.windowStart || end > this.windowEnd) this.moveWindow(source, start, end, validEnd);
    const unitStart =
      this.unitCursor +
      countUtf16Units(source.view, this.byteCursor, start) -
      countUtf16Units(source.view, start, this.byteCursor);
    this.unitCursor = unitStart + countUtf16Units(source.view, start, end);
    this.byteCursor = end;
    return this.window.substring(unitStart, this.unitCursor);
  }

  private moveWindow({ bytes }: ByteSource, start: number, end: number, validEnd: number): void {
    let windowEnd = Math.min(Math.max(end, start + WINDOW_BYTES), validEnd);
    while (windowEnd < validEnd && (bytes[windowEnd]! & 0xc0) === 0x80) windowEnd++;
    // Several times faster than V8's decoder, which processes one byte at a time.
    this.window = transcode(bytes.subarray(start, windowEnd), "utf8", "utf16le").toString("utf16le");
    this.windowEnd = windowEnd;
    this.windowStart = this.byteCursor = start;
    this.unitCursor = 0;
  }
}

/**
 * Counts the UTF-16 code units from `start` to `end`: one for each lead byte, and two for that of a four-byte sequence.
 * Processes a word at a time, with the bytes past `end` masked to continuation bytes.
 */
function countUtf16Units(view: DataView, start: number, end: number): number {
  let unitCount = 0;
  for (let offset = start; offset < end; offset += 4) {
    const overrunMask = end - offset >= 4 ? 0 : -1 << ((end - offset) << 3);
    const word = (view.getInt32(offset, true) & ~overrunMask) | (overrunMask & HIGH_BITS);
    const leadBytes = (~word | (word << 1)) & HIGH_BITS;
    const fourByteLeads = word & (word << 1) & (word << 2) & (word << 3) & HIGH_BITS;
    unitCount += Math.imul((leadBytes >>> 7) + (fourByteLeads >>> 7), 0x01010101) >>> 24;
  }
  return unitCount;
}
