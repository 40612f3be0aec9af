// Malformed quotes: their detection, and the errors that report them.
import type { ReadableFile } from "../../storage/file-system.ts";
import { CR, LF, SPACE, TAB } from "../../util/ascii.ts";
import { BadRecordError } from "../../util/errors.ts";
import { formatSize, KB } from "../../util/numbers.ts";
import { findLineEnd, MAX_RECORD_BYTES, type TextChunk } from "../text-chunk.ts";
import { type Dialect, isFieldEnd } from "./options.ts";

const PROBE_BUFFER_BYTES = 256 * KB;
/** This many complete rows inside a field prove that its opening quote is stray, wherever the field ends. */
const MAX_CHECKED_LINES = 1000;
const NO_QUOTE_HINT = "If quotes are ordinary characters in this file, set quote: false (--quote false).";
const ESCAPE_HINT = `If a backslash escapes the next character in this file, set escape: "\\\\" (--escape '\\').`;

export type QuotedFieldEnd = "closed" | "malformed" | "unclosed" | "too long";

/** A row whose end is unknown. Only its first line counts as the bad record. */
export class QuoteError extends BadRecordError {}

const REASONS = {
  malformed: "a quoted field is followed by more text",
  unclosed: "a quote is never closed",
  "too long": `a quote is not closed within ${formatSize(MAX_RECORD_BYTES)}, the maximum size of a record`,
};

export function createQuoteError(end: Exclude<QuotedFieldEnd, "closed">): QuoteError {
  return new QuoteError(REASONS[end], `Close the quote, and double any quote inside the field (""). ${NO_QUOTE_HINT}`);
}

export function createStrayQuoteError({ quote }: Dialect): QuoteError {
  const character = String.fromCharCode(quote);
  const literal = character === '"' ? `'"'` : `"${character}"`;
  return new QuoteError(
    "a quote opens a field that spans several lines, each of which is itself a complete row",
    `${NO_QUOTE_HINT} If the field does span these lines, set quote: ${literal} (--quote ${literal}).`,
  );
}

/** Prepends the dialect option that would probably make `line`, which has malformed quotes or fields, readable. */
export function addDialectHint(error: BadRecordError, line: string, dialect: Dialect): BadRecordError {
  const [quote, delimiter] = [dialect.quote, dialect.delimiter].map((byte) => String.fromCharCode(byte));
  const hasEscapes = [quote, delimiter, "\n"].some((character) => `${line}\n`.includes(`\\${character}`));
  if (hasEscapes && dialect.escape < 0) return new BadRecordError(error.message, `${ESCAPE_HINT} ${error.hint}`);
  if (error instanceof QuoteError || dialect.delimiter !== TAB || !line.includes(quote!)) return error;
  return new BadRecordError(error.message, `${NO_QUOTE_HINT} ${error.hint}`);
}

/**
 * Whether the quote at `quoteIndex`, which opens a multiline field, is a literal character: each of the field's lines,
 * parsed alone, is a row of `columnCount` fields.
 *
 * Tabs are rare in text, so for them the field count is sufficient. Commas are not: the two lines of
 * `Ann,"1 Main St⏎Springfield, IL"` have two fields each. Other delimiters therefore also require similar lines.
 */
export function isStrayQuote(chunk: TextChunk, quoteIndex: number, dialect: Dialect, columnCount: number): boolean {
  const { bytes, view } = chunk;
  const [quote, delimiter] = [String.fromCharCode(dialect.quote), String.fromCharCode(dialect.delimiter)];
  const isTabDelimited = dialect.delimiter === TAB;
  let lineStart = quoteIndex;
  // A quote earlier in the line shows that the file does quote its fields, and may have started on another line.
  for (; lineStart > 0 && bytes[lineStart - 1] !== LF && bytes[lineStart - 1] !== CR; lineStart--)
    if (bytes[lineStart - 1] === dialect.quote && !isTabDelimited) return false;
  if (countBytes(chunk, lineStart, dialect.delimiter) !== columnCount - 1) return false;

  /** The columns that have had a number in every line so far. */
  let numericColumns: number[] | undefined;
  let lineCount = 0;
  for (; lineStart < chunk.end; lineStart = chunk.getOffsetAfter(findLineEnd(view, lineStart))) {
    const lineEnd = findLineEnd(view, lineStart);
    if (lineEnd === lineStart) continue;
    const cells = bytes.toString("latin1", lineStart, lineEnd).split(delimiter);
    const content = bytes.toString("latin1", Math.max(lineStart, quoteIndex + 1), lineEnd);
    if (cells.length !== columnCount || !cells.some((cell) => /[^\s"']/.test(cell))) return false;
    if (!isTabDelimited) {
      const isProse = content.includes(`${delimiter} `) && !dialect.skipsInitialSpace;
      // If the first column has been numeric so far, a line without a number there is part of the field.
      const lacksKey = numericColumns?.[0] === 0 && !isNumeric(cells[0]!);
      if (isProse || lacksKey || content.includes(quote + quote)) return false;
      numericColumns = (numericColumns ?? [...cells.keys()]).filter((column) => isNumeric(cells[column]!));
    }
    if (++lineCount === MAX_CHECKED_LINES || content.replaceAll(quote + quote, "").includes(quote))
      return isTabDelimited || lineCount > 2 || numericColumns!.length > 0;
  }
  return false;
}

function isNumeric(cell: string): boolean {
  return /^[-+]?\d[\d.:/T -]*$/.test(cell);
}

function countBytes({ bytes, view }: TextChunk, lineStart: number, byte: number): number {
  let count = 0;
  for (let index = findLineEnd(view, lineStart) - 1; index >= lineStart; index--) if (bytes[index] === byte) count++;
  return count;
}

/** Finds how the quoted field that contains `offset` ends, in constant memory. Reads no further than `maxOffset`. */
export async function probeQuotedField(
  file: ReadableFile,
  offset: number,
  maxOffset: number,
  dialect: Dialect,
): Promise<QuotedFieldEnd> {
  const { quote, escape: escapeByte } = dialect;
  const buffer = Buffer.allocUnsafe(PROBE_BUFFER_BYTES);
  let state: "inside" | "escaped" | "quote" | "closed" = "inside";
  for (let position = offset; position < maxOffset; position += buffer.length) {
    const block = buffer.subarray(0, await file.read(buffer, position));
    for (let index = 0; index < block.length; index++) {
      if (state === "inside" && escapeByte < 0) index = block.indexOf(quote, index);
      if (index < 0 || position + index >= maxOffset) break;
      const byte = block[index]!;
      if (state === "inside") state = byte === quote ? "quote" : byte === escapeByte ? "escaped" : state;
      else if (state === "escaped" || (state === "quote" && byte === quote)) state = "inside";
      else if (isFieldEnd(byte, dialect)) return "closed";
      else if (byte === SPACE) state = "closed";
      else return "malformed";
    }
    if (block.length < buffer.length && position + block.length <= maxOffset)
      return state === "quote" || state === "closed" ? "closed" : "unclosed";
  }
  return "too long";
}
