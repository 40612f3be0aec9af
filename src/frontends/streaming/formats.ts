import type { InputFormat, OutputFormat, ReadRequest } from "../../formats/format.ts";
import { TextReader } from "../../formats/lines.ts";
import { findLineEnd } from "../../formats/text-chunk.ts";
import { writeNumberText } from "../../types/digits.ts";
import { findSeparator } from "../../util/bytes.ts";
import { PairWriter } from "./line-protocol.ts";
import { Pair, PairBuilder } from "./pair.ts";
import type { StreamingSpec } from "./spec.ts";

/** TextInputFormat or KeyValueTextInputFormat. Lines need not be valid UTF-8. */
export function createInputFormat({ input, mapper }: StreamingSpec): InputFormat<Pair> {
  const { separator } = input;
  const isKeyRequired = !(mapper && "only" in mapper.stdin && mapper.stdin.only === "value");
  if (separator !== undefined)
    return { name: "KeyValueTextInputFormat", openReader: (request) => new KeyValueReader(request, separator).open() };
  return {
    name: "TextInputFormat",
    openReader: (request) => new (isKeyRequired ? OffsetReader : RawLineReader)(request).open(),
  };
}

/** Reads each line as a value with an empty key. */
class RawLineReader extends TextReader<Pair> {
  private readonly line = new Pair(this.chunk);

  next(): Pair | undefined {
    const { chunk } = this;
    if (chunk.readOffset >= chunk.limit) return undefined;
    const start = chunk.readOffset;
    const end = findLineEnd(chunk.view, start);
    this.start = start;
    this.end = end;
    chunk.skipTerminator(end);
    return this.line.set(start, start, start, end);
  }
}

class KeyValueReader extends RawLineReader {
  private readonly separator: Uint8Array;

  constructor(request: ReadRequest, separator: number) {
    super(request);
    this.separator = Uint8Array.of(separator);
  }

  override next(): Pair | undefined {
    const line = super.next();
    if (line === undefined) return undefined;
    const { source, start, end } = line;
    const keyEnd = findSeparator(source, start, end, this.separator);
    return line.set(start, keyEnd, Math.min(keyEnd + 1, end), end);
  }
}

class OffsetReader extends RawLineReader {
  private readonly builder = new PairBuilder();

  override next(): Pair | undefined {
    const { builder } = this;
    const line = super.next();
    if (line === undefined) return undefined;
    writeNumberText(builder.startKey(), this.offset);
    builder.endKey();
    builder.startValue().writeRange(line.source, line.start, line.end);
    return builder.endValue();
  }
}

/** TextOutputFormat of the `mapred` API. The emitted value is the entire pair. */
export function createOutputFormat({ output: { separator, isLazy } }: StreamingSpec): OutputFormat {
  return {
    name: "TextOutputFormat",
    // Only a task that writes an entire partition can determine that it is empty.
    isConcatenable: !isLazy,
    usesOldApiFileNames: true,
    isLazy,
    openWriter({ sink }) {
      const writer = new PairWriter(sink, separator === undefined ? { only: "key" } : { separator });
      return { write: (_key, pair) => writer.write(pair as Pair) };
    },
  };
}
