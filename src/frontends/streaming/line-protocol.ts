// The text protocol of Hadoop Streaming: one pair per line, on the standard input and output of a program.

import { findLineEnd } from "../../formats/text-chunk.ts";
import { CONTROL_BYTE_LIMITS, CR, LF, TAB } from "../../util/ascii.ts";
import { ByteSink, type ByteSource, createPaddedSource, findSeparator } from "../../util/bytes.ts";
import { KB } from "../../util/numbers.ts";
import { findByteBelow } from "../../util/swar.ts";
import { Pair, type PairIterator } from "./pair.ts";
import type { LineLayout, LineSplit } from "./spec.ts";

/** Writes pairs as lines. */
export class PairWriter {
  private readonly sink: ByteSink;
  private readonly hasKey: boolean;
  private readonly hasValue: boolean;
  private readonly separator: ByteSource;
  private readonly separatorLength: number;

  constructor(sink: ByteSink, layout: LineLayout) {
    const separator = Buffer.from("separator" in layout ? layout.separator : "");
    this.sink = sink;
    this.hasKey = "separator" in layout || layout.only === "key";
    this.hasValue = "separator" in layout || layout.only === "value";
    this.separator = createPaddedSource(separator);
    this.separatorLength = separator.length;
  }

  write({ source, start, keyEnd, valueStart, end }: Pair): void {
    const { sink, separator, separatorLength } = this;
    if (this.hasKey) sink.writeRange(source, start, keyEnd);
    if (separatorLength === 1) sink.writeByte(separator.view.getUint8(0));
    else sink.writeRange(separator, 0, separatorLength);
    if (this.hasValue) sink.writeRange(source, valueStart, end);
    sink.writeByte(LF);
  }
}

/** Below the total capacity of the pipes to a program, so that it has input while the next batch is built. */
const BATCH_BYTES = 64 * KB;

/** Buffers lines for a program's standard input, expanding each pair to `repeatCount` lines. */
export class LineBatch {
  private readonly sink = new ByteSink();
  private readonly writer: PairWriter;
  private lastLineOffset = 0;
  /** Copies of the last line that did not fit in the batch. */
  private remainingRepeats = 0;

  constructor(layout: LineLayout) {
    this.writer = new PairWriter(this.sink, layout);
  }

  /** Returns whether the batch is full. */
  add(pair: Pair): boolean {
    const { sink } = this;
    this.lastLineOffset = sink.length;
    this.remainingRepeats = pair.repeatCount - 1;
    this.writer.write(pair);
    if (this.remainingRepeats > 0) this.appendRepeats();
    return sink.length >= BATCH_BYTES;
  }

  getBytes(): Buffer {
    return this.sink.getWrittenBytes();
  }

  /** Starts the next batch with `remainingRepeats` copies of the last line. Returns whether they fill it. */
  reset(): boolean {
    const { sink, lastLineOffset } = this;
    if (this.remainingRepeats === 0) sink.length = 0;
    else {
      sink.bytes.copyWithin(0, lastLineOffset, sink.length);
      sink.length -= lastLineOffset;
      this.lastLineOffset = 0;
      this.remainingRepeats--;
      this.appendRepeats();
    }
    return sink.length >= BATCH_BYTES;
  }

  /** Doubles the number of copies in each iteration. */
  private appendRepeats(): void {
    const { sink, lastLineOffset } = this;
    const length = sink.length - lastLineOffset;
    for (let copies = 1; this.remainingRepeats > 0 && sink.length < BATCH_BYTES; copies *= 2) {
      const count = Math.min(copies, this.remainingRepeats);
      sink.writeRange(sink, lastLineOffset, lastLineOffset + count * length);
      this.remainingRepeats -= count;
    }
    this.lastLineOffset = sink.length - length;
  }
}

/** Parses a program's standard output into pairs. As in Hadoop, LF, CR and CRLF each terminate a line. */
export class PairReader implements PairIterator {
  private readonly text = new ByteSink();
  private readonly pair = new Pair(this.text);
  private readonly separator: Buffer;
  private readonly keyFieldCount: number;
  private readonly splitsAtFirstTab: boolean;
  private readOffset = 0;
  /** End offset of the last complete line. */
  private limit = 0;

  constructor({ separator, keyFieldCount }: LineSplit) {
    this.separator = Buffer.from(separator);
    this.keyFieldCount = keyFieldCount;
    this.splitsAtFirstTab = separator === "\t" && keyFieldCount === 1;
  }

  /** Buffered bytes of the unterminated last line. */
  get partialLineBytes(): number {
    return this.text.length - this.limit;
  }

  /** Requires that `next` has returned undefined since the previous chunk. */
  push(chunk: Uint8Array): void {
    const { text, readOffset } = this;
    if (readOffset > 0) text.bytes.copyWithin(0, readOffset, text.length);
    text.length -= readOffset;
    const scanStart = Math.max(0, text.length - 1);
    text.writeBytes(chunk);
    const { bytes, length } = text;
    // A trailing CR may be the first byte of a CRLF.
    let limit = bytes[length - 1] === CR ? length - 1 : length;
    while (limit > scanStart && bytes[limit - 1] !== LF && bytes[limit - 1] !== CR) limit--;
    this.readOffset = 0;
    this.limit = limit > scanStart ? limit : 0;
  }

  /** Terminates the last line, if necessary. */
  finish(): void {
    if (this.partialLineBytes > 0) this.push(Uint8Array.of(LF));
  }

  next(): Pair | undefined {
    const { readOffset: start, pair } = this;
    if (start >= this.limit) return undefined;
    const { view } = this.text;
    const control = findByteBelow(view, start, CONTROL_BYTE_LIMITS);
    const isTab = view.getUint8(control) === TAB;
    const end = findLineEnd(view, isTab ? control + 1 : control);
    this.readOffset = end + (view.getUint16(end) === ((CR << 8) | LF) ? 2 : 1);
    return isTab && this.splitsAtFirstTab ? pair.set(start, control, control + 1, end) : this.splitLine(start, end);
  }

  private splitLine(start: number, end: number): Pair {
    const { text, separator, pair } = this;
    let keyEnd = findSeparator(text, start, end, separator);
    for (let field = 1; field < this.keyFieldCount && keyEnd < end; field++) {
      keyEnd = findSeparator(text, keyEnd + separator.length, end, separator);
    }
    return pair.set(start, keyEnd, Math.min(keyEnd + separator.length, end), end);
  }
}
