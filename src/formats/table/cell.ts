import type { TableHeader } from "../../types/header.ts";
import { writeUtf8 } from "../../types/strings.ts";
import type { Type } from "../../types/type.ts";
import { ByteSink, type ByteSource, MAY_HAVE_CONTROLS, NOT_ASCII, TextSlice } from "../../util/bytes.ts";
import type { InputFormat, OutputFormat } from "../format.ts";

/** A cell of the current row: a byte range of the input or, if it had to be unescaped, of a copy. */
export class Cell extends TextSlice {
  declare source: ByteSource;
  /** Whether the cell's column is among its file's `ambiguousPointColumns`. */
  hasAmbiguousPoint = false;
  /** Whether the value is a JSON number or literal, to which the number format does not apply. */
  isJsonLiteral = false;
  /** Whether the line of JSON has no such member, or the Parquet value is null. The cell is then empty. */
  isMissing = false;
  private readonly input: ByteSource;
  private readonly copy = new ByteSink();

  constructor(input: ByteSource = new ByteSink()) {
    super(input);
    this.input = input;
  }

  /** Points the cell at a range of the input. */
  override moveTo(start: number, end: number, flags: number): this {
    this.setRange(this.input, start, end, flags);
    return this;
  }

  /** Points the cell at a range of `source`, which must stay unchanged until the next row. */
  setRange(source: ByteSource, start: number, end: number, flags = NOT_ASCII | MAY_HAVE_CONTROLS): void {
    this.source = source;
    this.start = start;
    this.end = end;
    this.flags = flags;
  }

  /** Copies a range of `source`, for a buffer that the next cell overwrites. */
  copyRange(source: ByteSource, start: number, end: number): void {
    const { copy } = this;
    copy.length = 0;
    copy.writeRange(source, start, end);
    this.setRange(copy, 0, copy.length);
  }

  setText(text: string): void {
    const { copy } = this;
    copy.length = 0;
    const flags = writeUtf8(copy, text);
    this.setRange(copy, 0, copy.length, flags);
  }

  /** Sets the cell to the text form of `value`. */
  setValue({ codec }: Type<unknown>, value: unknown): void {
    const { copy } = this;
    copy.length = 0;
    codec.writeText(copy, value);
    this.setRange(copy, 0, copy.length);
  }
}

/** How a built-in command reads its input, and writes rows of it. */
export interface Table {
  readonly input: InputFormat<TableRow>;
  /** The type of `TableRow.content`. */
  readonly contentType: Type<unknown>;
  /** Writes each value, a `TableRow.content`, in the format of the input. */
  readonly output: OutputFormat;
}

/** The header of a command's CSV or JSON Lines input. Its `columns` are those of all files and their directories. */
export interface CommandHeader extends TableHeader {
  /** With `isLiteral`, the values are JSON numbers or booleans. */
  readonly partitionColumns: readonly { readonly name: string; readonly isLiteral: boolean }[];
  /** The stored columns that the command names, which locate a header below a title. */
  readonly hintNames: readonly string[];
}

/** The current row. A reader returns the same object for every row. */
export interface TableRow<Content = unknown> {
  /** The entire row: a line without its line end, or a record of Parquet. */
  readonly content: Content;
  /** One cell for each requested column. */
  readonly cells: readonly Cell[];
}

/** Returns a row for `columns`, and its cells by column. A column that is listed twice has one cell. */
export function createTableRow<Column>(
  columns: readonly Column[],
  input?: ByteSource,
): [TableRow<Cell>, Map<Column, Cell>] {
  const cells = new Map(columns.map((column) => [column, new Cell(input)]));
  return [{ content: new Cell(), cells: columns.map((column) => cells.get(column)!) }, cells];
}
