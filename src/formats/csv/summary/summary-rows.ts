import { createJobError } from "../../../util/errors.ts";
import { clamp, KB, MB } from "../../../util/numbers.ts";
import { findLineEnd, type TextChunk } from "../../text-chunk.ts";
import { RowCursor } from "../row-cursor.ts";
import type { CsvSchema } from "../sniffer.ts";
import { isBlank } from "./amounts.ts";
import { CandidateCollector } from "./candidates.ts";
import { findFooters, startsLikeFooter, type TailRow } from "./footers.ts";
import { mayContainLabel } from "./labels.ts";
import { type Coverage, TotalClassifier, type TotalRow } from "./totals.ts";

/** The window at each end of the file has about `WINDOW_ROWS` rows, clamped to `WINDOW_BYTES`. */
const WINDOW_ROWS = 32;
const WINDOW_BYTES = [8 * KB, 256 * KB] as const;
/** Excel's maximum of 1,048,576 rows, at 128 bytes each. */
const MAX_SCANNED_FILE_BYTES = 128 * MB;
/** The input cache retains only the first 8 MB of a stream. */
const MAX_SCANNED_STREAM_BYTES = 7 * MB;
/** Up to this file size, a candidate without a label also triggers a full scan. */
const SMALL_FILE_BYTES = MB;
const EDGE_LINES = 4;
const SUBTOTAL_HINT = "Export the rows without subtotals or, to read them as records, set csv's keepTotal option.";

/** A row that is not a record. */
export interface SummaryRow {
  readonly offset: number;
  readonly kind: "total" | "footer";
  /** True if it could also be a record. It is then reported as a bad record. */
  readonly isAmbiguous: boolean;
}

interface WindowResult {
  readonly totals: readonly TotalRow[];
  /** Whether the window requires a scan of the entire file. */
  readonly isSuspicious: boolean;
}

const ORDINARY_WINDOW: WindowResult = { totals: [], isSuspicious: false };

const instances = new WeakMap<CsvSchema, Promise<SummaryRows>>();

/**
 * The totals, subtotals and footers of one file. They depend on its bytes alone, so every task finds the same ones.
 *
 * An export that has them has at least one near its start or its end. So an ordinary file costs a text search of two
 * small windows, and only a suspicious one is scanned entirely. A stream's end is inspected when a reader reaches it.
 */
export class SummaryRows {
  /** In file order. */
  rows: readonly SummaryRow[] = [];
  /** The number of bytes that a reader must load beyond the current row. 0 once `inspectEnd` has run. */
  lookaheadBytes: number;
  private readonly schema: CsvSchema;
  private readonly columnCount: number;
  private readonly windowBytes: number;
  private readonly maxScannedBytes: number;
  private head = ORDINARY_WINDOW;
  /** The result of scanning the entire file. */
  private allTotals: readonly TotalRow[] | undefined = undefined;

  private constructor(schema: CsvSchema, isStream: boolean) {
    this.schema = schema;
    this.columnCount = schema.columns.length;
    this.windowBytes = clamp(WINDOW_ROWS * (schema.templateRow?.line.length ?? 0), ...WINDOW_BYTES);
    // Twice the window, so that the entire last window is still in the chunk at the end of the stream.
    this.lookaheadBytes = 2 * this.windowBytes;
    this.maxScannedBytes = isStream ? MAX_SCANNED_STREAM_BYTES : MAX_SCANNED_FILE_BYTES;
  }

  /** Inspects the file once for each `schema`. Changes the position of `chunk`. */
  static find(chunk: TextChunk, schema: CsvSchema): Promise<SummaryRows> {
    return instances.getOrInsertComputed(schema, () => SummaryRows.inspectFile(chunk, schema));
  }

  private static async inspectFile(chunk: TextChunk, schema: CsvSchema): Promise<SummaryRows> {
    const { file, isStream = false } = chunk.request;
    const size = isStream || !Number.isFinite(file.size) ? Infinity : file.size;
    const summary = new SummaryRows(schema, size === Infinity);
    await summary.inspectStart(chunk, size);
    if (size < Infinity) await summary.inspectEnd(chunk, size, 0);
    return summary;
  }

  /** Inspects the last window, and changes the position of `chunk`. Rows before `consumedOffset` may already be records. */
  async inspectEnd(chunk: TextChunk, size: number, consumedOffset = size - this.windowBytes): Promise<void> {
    const { dataStart, keepsTotal } = this.schema;
    const hasStart = size - this.windowBytes <= dataStart;
    const text = await this.loadWindow(chunk, hasStart ? dataStart : size - this.windowBytes);
    if (!hasStart && text !== "") chunk.skipTerminator(findLineEnd(chunk.view, chunk.readOffset));
    const start = chunk.position + chunk.readOffset;
    const rows: TailRow[] = [];
    const lastLines = takeLines(text, -1);
    // A spreadsheet export may end with thousands of empty rows, so that the window has no record.
    let tail: WindowResult = { totals: [], isSuspicious: !hasStart && !keepsTotal && lastLines.length <= 1 };
    if (mayContainLabel(text) || this.hasIrregularEdge(lastLines)) {
      let blankRowCount = 0;
      await this.createCursor(chunk).forEachRow(start, size, (cells, offset) => {
        if (cells.every((cell) => cell.trim() === "")) return void blankRowCount++;
        rows.push({ offset, cells: this.trimTrailing(cells), blankRowCount });
        blankRowCount = 0;
      });
      const collector = this.createCollector();
      for (const { cells, offset } of keepsTotal ? [] : rows) collector.add(cells, offset);
      if (!tail.isSuspicious) tail = classifyWindow(collector, { hasStart, hasEnd: true }, size);
    }
    if (tail.isSuspicious && !this.head.isSuspicious) {
      this.allTotals = await this.scanFile(chunk, size);
      const missed = this.allTotals?.find(({ offset }) => offset < consumedOffset);
      if (missed) throw createSubtotalError(missed);
    }
    const totals = this.allTotals ?? [...this.getHeadTotals(), ...rejectSubtotals(tail.totals)];
    const totalOffsets = new Set(totals.map(({ offset }) => offset));
    const footers = findFooters(rows, this.columnCount, ({ offset }) => totalOffsets.has(offset));
    this.setRows(totals, keepsTotal ? footers.filter(({ isAmbiguous }) => !isAmbiguous) : footers);
    this.lookaheadBytes = 0;
  }

  private async inspectStart(chunk: TextChunk, size: number): Promise<void> {
    const { dataStart, keepsTotal } = this.schema;
    if (keepsTotal) return;
    const text = await this.loadWindow(chunk, dataStart);
    if (!mayContainLabel(text) && !this.hasIrregularEdge(takeLines(text, 1))) return;
    const collector = await this.collectCandidates(chunk, dataStart + this.windowBytes);
    const hasEnd = !collector.isFull && chunk.position + chunk.readOffset <= dataStart + this.windowBytes;
    this.head = classifyWindow(collector, { hasStart: true, hasEnd }, size);
    if (this.head.isSuspicious) this.allTotals = await this.scanFile(chunk, size);
    this.setRows(this.allTotals ?? this.getHeadTotals(), []);
  }

  /** Only labelled totals: without a full scan, a first row with an empty key and a large amount may be a sorted group. */
  private getHeadTotals(): TotalRow[] {
    return rejectSubtotals(this.head.totals).filter(({ hasLabel }) => hasLabel);
  }

  private setRows(totals: readonly Omit<SummaryRow, "kind">[], footers: readonly Omit<SummaryRow, "kind">[]): void {
    this.rows = [
      ...totals.map((row) => ({ ...row, kind: "total" as const })),
      ...footers.map((row) => ({ ...row, kind: "footer" as const })),
    ].sort((left, right) => left.offset - right.offset);
  }

  /** Returns all totals, or undefined if the file exceeds `maxScannedBytes` or has too many candidates. */
  private async scanFile(chunk: TextChunk, size: number): Promise<TotalRow[] | undefined> {
    if (size > this.maxScannedBytes && size < Infinity) return undefined;
    const collector = await this.collectCandidates(chunk, this.maxScannedBytes);
    if (collector.isFull || chunk.position + chunk.readOffset > this.maxScannedBytes) return undefined;
    const classifier = new TotalClassifier(collector, { hasStart: true, hasEnd: true });
    const totals = classifier.findTotals();
    const offset = classifier.findTotalOfRepeatedSums();
    if (offset === undefined) return totals;
    const reason = "the other rows add up to a multiple of this total, so some of them are subtotals without a label";
    throw createJobError(reason, SUBTOTAL_HINT, { offset });
  }

  private async collectCandidates(chunk: TextChunk, end: number): Promise<CandidateCollector> {
    const { dataStart, header } = this.schema;
    const collector = this.createCollector();
    await this.createCursor(chunk).forEachRow(dataStart, end, (cells, offset) => {
      const isHeader = header !== undefined && cells[0] === header.cells[0] && cells.join() === header.cells.join();
      if (!isHeader) collector.add(this.trimTrailing(cells), offset);
      return !collector.isFull;
    });
    return collector;
  }

  /** A file without a header is not a spreadsheet export, so its totals must have labels. */
  private createCollector(): CandidateCollector {
    return new CandidateCollector(this.schema.columns, this.schema.header !== undefined);
  }

  private createCursor(chunk: TextChunk): RowCursor {
    return new RowCursor(chunk, this.schema.dialect, this.columnCount + +this.schema.hasTrailingDelimiter);
  }

  private trimTrailing(cells: string[]): string[] {
    return this.schema.hasTrailingDelimiter && cells.at(-1) === "" ? cells.slice(0, -1) : cells;
  }

  /** Returns the text of the window at `start`, and leaves `chunk` positioned there. */
  private async loadWindow(chunk: TextChunk, start: number): Promise<string> {
    chunk.seek(start, start + this.windowBytes);
    if (!(await chunk.fill())) return "";
    while (chunk.end - chunk.readOffset < this.windowBytes && !chunk.isAtEof) await chunk.fill(true);
    return chunk.bytes.toString("utf8", chunk.readOffset, Math.min(chunk.end, chunk.readOffset + this.windowBytes));
  }

  /** Whether the first of `edgeLines` may be a footer or an unlabelled total. False positives only cost time. */
  private hasIrregularEdge(edgeLines: string[]): boolean {
    const delimiter = String.fromCharCode(this.schema.dialect.delimiter);
    const [edge, ...neighbors] = edgeLines.map((line) =>
      line.replace(/"[^"]*"/g, (field) => field.slice(1, -1).replaceAll(delimiter, "")).split(delimiter),
    );
    if (edge === undefined) return false;
    if (edge.length !== this.columnCount + +this.schema.hasTrailingDelimiter || startsLikeFooter(edgeLines[0]!))
      return true;
    if (edge.length > 1 && edge.slice(1).every((cell) => isBlank(cell))) return true;
    const isOwnText = (cell: string, column: number) =>
      !isBlank(cell) && !/\d/.test(cell) && neighbors.every((cells) => cells[column] !== cell);
    const isMissing = (cell: string, column: number) =>
      isBlank(cell) && neighbors.some((cells) => !isBlank(cells[column]));
    return edge.some(isMissing) && !edge.some(isOwnText);
  }
}

/** The first `EDGE_LINES` lines that are not blank, from the start of `text` or, in direction -1, from its end. */
function takeLines(text: string, direction: 1 | -1): string[] {
  const lineEnd = text.includes("\n") ? "\n" : "\r";
  const lines: string[] = [];
  let [start, end] = [0, text.length];
  while (start < end && lines.length < EDGE_LINES) {
    const index = direction > 0 ? text.indexOf(lineEnd, start) : text.lastIndexOf(lineEnd, end - 1);
    const line = direction > 0 ? text.slice(start, index < 0 ? end : index) : text.slice(index + 1, end);
    if (direction > 0) start += line.length + 1;
    else end = index;
    if (/[^\s,;|"]/.test(line)) lines.push(line);
  }
  return lines;
}

function classifyWindow(collector: CandidateCollector, coverage: Coverage, size: number): WindowResult {
  const classifier = new TotalClassifier(collector, coverage);
  const totals = classifier.findTotals();
  return { totals, isSuspicious: totals.length > 0 || classifier.hasCandidateAtEdge(size <= SMALL_FILE_BYTES) };
}

/** Throws for a subtotal in a window. It implies more subtotals between the windows, which have not been scanned. */
function rejectSubtotals(totals: readonly TotalRow[]): readonly TotalRow[] {
  const subtotal = totals.find(({ isSubtotal }) => isSubtotal);
  if (subtotal) throw createSubtotalError(subtotal);
  return totals;
}

function createSubtotalError({ offset }: TotalRow): Error {
  return createJobError(
    "this row is a subtotal, which would be counted twice, and the input is a stream or too large to scan for all subtotals",
    SUBTOTAL_HINT,
    { offset },
  );
}
