import { bind, js } from "../codegen/code.ts";
import { memoizeByOwner } from "../codegen/specialization.ts";
import { hasControlBytes, writeUtf8 } from "../types/strings.ts";
import { t } from "../types/t.ts";
import { LF } from "../util/ascii.ts";
import { type ByteSink, MAY_HAVE_CONTROLS } from "../util/bytes.ts";
import { createJobError } from "../util/errors.ts";
import { formatValue } from "../util/formatting.ts";
import type { InputFormat, OutputFormat, ReadRequest, RecordReader } from "./format.ts";
import type { RecordSource } from "./record-source.ts";
import { createTextSource, type TerminatorTable, TextChunk } from "./text-chunk.ts";

/**
 * Reads each line as a string, without its LF, CRLF or CR, like Hadoop's TextInputFormat. As an output, it writes each
 * value, a string without a line end, as a line.
 */
export function lines(): InputFormat<string> & OutputFormat<unknown, string> {
  return {
    name: "lines()",
    extension: ".txt",
    record: t.text,
    value: t.text,
    isConcatenable: true,
    omitsKey: true,
    openReader: (request) => new LineReader(request, getTextParser(request)).open(),
    openWriter: ({ sink }) => ({ write: (_key, line) => writeLine(sink, line) }),
  };
}

function writeLine(sink: ByteSink, line: unknown): void {
  const start = sink.length;
  if (hasControlBytes(sink, start, writeUtf8(sink, line)) && /[\r\n]/.test(String(line)))
    throw createJobError(
      `lines() cannot write ${formatValue(String(line))} as one line.`,
      "Replace its line ends, or write jsonl().",
    );
  sink.writeByte(LF);
}

/** Base class for readers of terminated records. `start` and `end` delimit the current record in `chunk`. */
export abstract class TextReader<Record> implements RecordReader<Record> {
  protected readonly chunk: TextChunk;
  protected start = 0;
  protected end = 0;

  constructor(request: ReadRequest, terminators?: TerminatorTable) {
    this.chunk = TextChunk.acquire(request, terminators);
  }

  abstract next(): Record | undefined;

  async open(): Promise<this> {
    await this.chunk.seekFirstRecord();
    return this;
  }

  async fill(): Promise<boolean> {
    const hasRecords = await this.chunk.fill();
    this.start = this.end = this.chunk.readOffset;
    return hasRecords;
  }

  get offset(): number {
    const { position, readOffset } = this.chunk;
    // As in Hadoop, the first line has offset 0 even if it follows a byte order mark.
    return position === 0 && this.start === 3 && readOffset >= 3 && this.chunk.bytes[0] === 0xef
      ? 0
      : position + this.start;
  }

  getRawRecord(): string {
    return this.chunk.bytes.toString("utf8", this.start, this.end);
  }
}

/** Parses the line from `start` to `end`. Returns undefined to skip it. */
export type LineParser<Record> = (chunk: TextChunk, start: number, end: number) => Record | undefined;

export class LineReader<Record> extends TextReader<Record> {
  private readonly parse: LineParser<Record>;

  constructor(request: ReadRequest, parse: LineParser<Record>) {
    super(request);
    this.parse = parse;
  }

  next(): Record | undefined {
    const { chunk, parse } = this;
    while (chunk.readOffset < chunk.limit) {
      const start = chunk.readOffset;
      const end = chunk.findLineEnd(start);
      this.start = start;
      this.end = end;
      chunk.skipTerminator(end);
      if (!chunk.isValidUtf8) chunk.checkUtf8(start, end);
      const record = parse(chunk, start, end);
      if (record !== undefined) return record;
    }
    return undefined;
  }

  getSource(): RecordSource {
    return createTextSource(this.chunk, ({ fallBack }) => ({
      statements: js`const end = chunk.findLineEnd(offset), line = ${bind(this.parse, "parseLine")}(chunk, offset, end);
        if (line === undefined) { ${fallBack} }
        offset = chunk.getOffsetAfter(end);`,
      record: js`line`,
    }));
  }
}

const decodeLine: LineParser<string> = (chunk, start, end) => chunk.decodeUtf8(start, end);

/** Returns the parser for a line, or its `field`, as text: a `TextSlice` if `request` accepts one, else a string. */
export function getTextParser(request: ReadRequest, field?: string): LineParser<string> {
  if (!request.acceptsSlice?.(field)) return decodeLine;
  const slice = TextChunk.acquire(request).getSlice(field ?? "");
  return memoizeByOwner<LineParser<unknown>>(
    slice,
    getTextParser,
    () => (chunk, start, end) => slice.moveTo(start, end, chunk.sliceFlags | MAY_HAVE_CONTROLS),
  ) as LineParser<string>;
}
