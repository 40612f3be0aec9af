import { annotateNumber, bind, js } from "../codegen/code.ts";
import { t } from "../types/t.ts";
import { SPACE } from "../util/ascii.ts";
import { MAY_HAVE_CONTROLS, type TextSlice } from "../util/bytes.ts";
import { broadcastByte, findByteBelow, findNearbyByteBelow } from "../util/swar.ts";
import type { InputFormat, ReadRequest, RecordReader } from "./format.ts";
import { TextReader } from "./lines.ts";
import type { RecordSource } from "./record-source.ts";
import { createTerminatorTable, createTextSource } from "./text-chunk.ts";

const WHITE_SPACE = createTerminatorTable(" \t\n\v\f\r");
/** For `findByteBelow`: matches a space or a control character. */
const SPACE_LIMITS = broadcastByte(SPACE + 1);

/** Reads each run of characters between ASCII white space as a string. Lines may be of any length. */
export function words(): InputFormat<string> {
  return {
    name: "words()",
    record: t.text,
    openReader: (request) => new WordReader(request).open() as Promise<RecordReader<string>>,
  };
}

class WordReader extends TextReader<string | TextSlice> {
  private readonly slice: TextSlice | undefined;

  constructor(request: ReadRequest) {
    super(request, WHITE_SPACE);
    this.slice = request.acceptsSlice?.() ? this.chunk.getSlice("") : undefined;
  }

  next(): string | TextSlice | undefined {
    const { chunk, slice } = this;
    const { view } = chunk;
    for (let start = chunk.readOffset; start < chunk.limit; start = chunk.readOffset) {
      let flags = chunk.sliceFlags;
      let end = findNearbyByteBelow(view, start, SPACE_LIMITS);
      for (; !isWhiteSpace(view.getUint8(end)); end = findByteBelow(view, end + 1, SPACE_LIMITS))
        flags |= MAY_HAVE_CONTROLS;
      chunk.readOffset = end + 1;
      if (end === start) continue;
      this.start = start;
      this.end = end;
      if (!chunk.isValidUtf8) chunk.checkUtf8(start, end);
      return slice === undefined ? chunk.decodeUtf8(start, end) : slice.moveTo(start, end, flags);
    }
    return undefined;
  }

  getSource(): RecordSource {
    const { chunk, slice } = this;
    return createTextSource(chunk, ({ recordStart, fallBack, skip }) => ({
      statements: js`const end = ${bind(findNearbyByteBelow)}(view, offset, ${annotateNumber(SPACE_LIMITS, "' ' + 1 in each byte")});
        if (${bind(WHITE_SPACE, "WHITE_SPACE")}[view.getUint8(end)] === 0) { ${fallBack} }
        offset = end + 1;
        if (end === ${recordStart}) { ${skip} }`,
      record: slice
        ? js`${bind(slice, "slice")}.moveTo(${recordStart}, end, chunk.sliceFlags)`
        : js`chunk.decodeUtf8(${recordStart}, end)`,
    }));
  }
}

const isWhiteSpace = (byte: number) => WHITE_SPACE[byte] === 1;
