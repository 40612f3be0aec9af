// A JSON document that is one array of rows. It is read in bounded memory, but by one task, since an element's start
// cannot be recognized from the middle of the file.
import { isUtf8 } from "node:buffer";
import type { ReadableFile } from "../../storage/file-system.ts";
import { parseExactJson } from "../../types/exact-json.ts";
import { BadRecordError, createJobError } from "../../util/errors.ts";
import { formatSize, KB, MB } from "../../util/numbers.ts";
import type { OutputFormat, ReadRequest, RecordReader } from "../format.ts";

const PEEK_BYTES = 64 * KB;
const INITIAL_BUFFER_BYTES = 256 * KB;
const MAX_ELEMENT_BYTES = 64 * MB;
const [QUOTE, BACKSLASH, COMMA, OPEN_BRACKET, CLOSE_BRACKET, OPEN_BRACE, CLOSE_BRACE] = Buffer.from('"\\,[]{}');

/** Returns false for JSON Lines, even if each of its lines is an array. */
export async function isJsonArrayFile(file: ReadableFile): Promise<boolean> {
  const head = Buffer.allocUnsafe(PEEK_BYTES);
  const text = head.toString("utf8", 0, await file.read(head, 0)).trim();
  if (!text.startsWith("[")) return false;
  const lineEnd = text.search(/[\r\n]/);
  try {
    return lineEnd < 0 || !JSON.parse(text.slice(0, lineEnd));
  } catch {
    return true;
  }
}

/** The range that starts at offset 0 reads all elements, and any other range none. */
export class JsonArrayReader implements RecordReader<unknown> {
  private readonly file: ReadableFile;
  private bytes = Buffer.alloc(0);
  /** The file offset of `bytes[0]`. */
  private position = 0;
  private loadedBytes = 0;
  private readOffset = 0;
  private elementStart = 0;
  private elementEnd = 0;
  private state: "beforeArray" | "firstElement" | "element" | "afterArray" = "beforeArray";
  private isAtEof: boolean;

  constructor({ file, start }: ReadRequest) {
    this.file = file;
    this.isAtEof = start > 0;
  }

  get offset(): number {
    return this.position + this.elementStart;
  }

  async fill(): Promise<boolean> {
    if (this.isAtEof) {
      if (this.state === "afterArray" || this.state === "beforeArray") return false;
      throw createJobError("the JSON array has no closing ]", "Check that the file is complete.", { trace: "" });
    }
    const remainder = this.bytes.subarray(this.readOffset, this.loadedBytes);
    if (remainder.length > MAX_ELEMENT_BYTES) {
      const reason = `an element of the JSON array is larger than ${formatSize(MAX_ELEMENT_BYTES)}`;
      throw createJobError(reason, "Check for an unclosed quote or bracket.", {
        offset: this.position + this.readOffset,
      });
    }
    if (2 * remainder.length >= this.bytes.length)
      this.bytes = Buffer.allocUnsafe(Math.max(2 * remainder.length, INITIAL_BUFFER_BYTES));
    remainder.copy(this.bytes);
    this.position += this.readOffset;
    this.readOffset = this.elementStart = this.elementEnd = 0;
    const count = await this.file.read(this.bytes.subarray(remainder.length), this.position + remainder.length);
    this.loadedBytes = remainder.length + count;
    this.isAtEof = this.loadedBytes < this.bytes.length;
    return true;
  }

  next(): unknown {
    const { bytes } = this;
    if (this.state === "beforeArray") {
      this.readOffset = bytes.indexOf(OPEN_BRACKET!) + 1;
      this.state = "firstElement";
    }
    while (this.readOffset < this.loadedBytes && bytes[this.readOffset]! <= 0x20) this.readOffset++;
    this.elementStart = this.elementEnd = this.readOffset;
    if (this.readOffset === this.loadedBytes) return undefined;
    if (this.state === "afterArray")
      throw createJobError(
        "the file continues after its JSON array",
        "If each line is a row, pass jsonl() as the format.",
      );
    const end = this.findElementEnd();
    if (end < 0) return undefined;
    const isEmptyArray = this.state === "firstElement" && end === this.elementStart && bytes[end] === CLOSE_BRACKET;
    this.state = bytes[end] === COMMA ? "element" : "afterArray";
    this.elementEnd = end;
    this.readOffset = end + 1;
    return isEmptyArray ? this.next() : this.parseElement();
  }

  getRawRecord(): string {
    return this.bytes.toString("utf8", this.elementStart, this.elementEnd).trimEnd();
  }

  /** Returns the offset of the `,` or `]` after the current element, or -1 if that is not loaded. */
  private findElementEnd(): number {
    const { bytes, loadedBytes } = this;
    let depth = 0;
    for (let offset = this.readOffset; offset < loadedBytes; offset++) {
      const byte = bytes[offset];
      if (byte === QUOTE) {
        for (offset++; offset < loadedBytes && bytes[offset] !== QUOTE; offset++)
          if (bytes[offset] === BACKSLASH) offset++;
      } else if (byte === OPEN_BRACE || byte === OPEN_BRACKET) depth++;
      else if (depth === 0 && (byte === COMMA || byte === CLOSE_BRACKET)) return offset;
      else if (depth > 0 && (byte === CLOSE_BRACE || byte === CLOSE_BRACKET)) depth--;
    }
    return -1;
  }

  private parseElement(): unknown {
    const text = this.getRawRecord();
    if (text.includes("\ufffd") && !isUtf8(this.bytes.subarray(this.elementStart, this.elementEnd)))
      throw new BadRecordError("the element is not valid UTF-8", "Set the file's encoding with --encoding.");
    try {
      return parseExactJson(text);
    } catch (error) {
      if (error instanceof SyntaxError) throw new BadRecordError(`the element is not JSON (${error.message})`);
      throw error;
    }
  }
}

/** Writes the lines of `lineFormat`, a `jsonl()`, as the elements of one array. */
export function createJsonArrayFormat(lineFormat: OutputFormat): OutputFormat {
  return {
    ...lineFormat,
    extension: ".json",
    isConcatenable: false,
    async openWriter(request) {
      const { sink } = request;
      const lineWriter = await lineFormat.openWriter(request);
      let isEmpty = true;
      return {
        write(key, value) {
          sink.writeAscii(isEmpty ? "[\n" : ",\n");
          isEmpty = false;
          lineWriter.write(key, value);
          sink.length--;
        },
        finish: () => sink.writeAscii(isEmpty ? "[]\n" : "\n]\n"),
      };
    },
  };
}
