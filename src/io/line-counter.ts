import type { ReadableFile } from "../storage/file-system.ts";
import { CR, LF } from "../util/ascii.ts";
import { MB } from "../util/numbers.ts";

/**
 * Converts byte offsets to line numbers in one scan of a file. A task starts in mid-file and knows only offsets, so
 * lines are counted only when an error or a bad record needs one. LF, CRLF and CR each end a line.
 */
export class LineCounter {
  /** The offset up to which lines have been counted. */
  position = 0;
  private lineNumber = 1;
  private previousByte = 0;
  private unread: Buffer = Buffer.alloc(0);
  private readonly buffer: Buffer;
  private readonly end: number;
  private readonly file: ReadableFile;

  /** No byte at or after the offset `end` is read, since `file` may be corrupt there. */
  constructor(file: ReadableFile, end = file.size) {
    this.end = end;
    this.file = file;
    this.buffer = Buffer.allocUnsafe(Math.min(MB, end));
  }

  /** Returns the line of `offset`, counted from 1. Requires that `offset` is at least `position`. */
  async getLineNumber(offset: number): Promise<number> {
    while (this.position < offset) {
      const buffer = this.buffer.subarray(0, this.end - this.position);
      if (this.unread.length === 0) this.unread = buffer.subarray(0, await this.file.read(buffer, this.position));
      if (this.unread.length === 0) break;
      this.countLines(Math.min(this.unread.length, offset - this.position));
    }
    return this.lineNumber;
  }

  private countLines(byteCount: number): void {
    const { unread } = this;
    let { lineNumber, previousByte } = this;
    for (let index = 0; index < byteCount; index++) {
      const byte = unread[index]!;
      if (byte === CR || (byte === LF && previousByte !== CR)) lineNumber++;
      previousByte = byte;
    }
    this.lineNumber = lineNumber;
    this.previousByte = previousByte;
    this.position += byteCount;
    this.unread = unread.subarray(byteCount);
  }
}
