// Decodes the selected rows of one column into a vector, and generates the code that reads a value from it.
import { bind, type Code, js } from "../../../codegen/code.ts";
import { compileCode } from "../../../codegen/compile.ts";
import type { ReadableFile } from "../../../storage/file-system.ts";
import type { Type } from "../../../types/type.ts";
import type { PhysicalValues } from "../plain-values.ts";
import { LeafBatch, type OpenLeaf } from "./assembly.ts";
import { compileChecker, createDecoder, isReadAsText } from "./conversion.ts";
import type { RowGroup } from "./footer.ts";
import { createJsonReader, createTypedReader } from "./nested-readers.ts";
import { createNumberVector, DATE_TABLE_LENGTH, type NumberVector } from "./number-vectors.ts";
import { type ByteArrayMode, Page, PageReader } from "./page-reader.ts";
import { createJsonFormatter, MILLISECONDS_PER_DAY } from "./scalar-text.ts";
import type { LeafNode, SchemaNode } from "./schema.ts";

/** Each record needs its own copy of a value of these kinds. */
const MUTABLE_KINDS = ["bytes", "json", "array", "record", "tuple"];
const NESTED_BATCH_ROWS = 256;

/** A selection vector: the first `count` of `rows` ascend, and are relative to `firstRow`, the start of a window. */
export class Selection {
  firstRow = 0;
  count = 0;
  readonly rows: Int32Array;

  constructor(capacity: number) {
    this.rows = new Int32Array(capacity);
  }
}

/** Reads one top-level column, for the rows of one `Selection`. */
export interface ColumnReader {
  /** The end of the rows that `seek` has loaded. */
  readonly end: number;
  /** Loads the pages of `row`, unless they are loaded. */
  seek(file: ReadableFile, group: RowGroup, row: number): Promise<void> | undefined;
  /** Makes the rows at the positions from `start` to `end` readable. They must be loaded. */
  decode(start: number, end: number): void;
  /**
   * An expression for the value in the variable `row` of the window, or its JSON if the column has no declared type. It throws a
   * `BadRecordError` if the value is invalid for the type.
   */
  generateRead(row: Code): Code;
  /** Does what `generateRead` does, without its fast paths. */
  readonly read: (row: number) => unknown;
  /** Frees the pages. */
  release(): void;
}

/** Without a `type`, the column's values are JSON text. With `acceptsSlices`, text may be returned as a `TextSlice`. */
export function createColumnReader(
  node: SchemaNode,
  selection: Selection,
  type?: Type<unknown>,
  acceptsSlices = false,
): ColumnReader {
  return node.kind === "leaf"
    ? new FlatColumnReader(node, selection, type, acceptsSlices)
    : new NestedColumnReader(node, selection, type);
}

/** The text of the dates that this thread has read. Each row group repeats them in its dictionary. */
let dateTable: (string | undefined)[] | undefined;

/** A column of scalars, one page at a time. Numbers are converted in bulk, and other values when their row is read. */
export class FlatColumnReader implements ColumnReader {
  end = 0;
  readonly read: ColumnReader["read"];
  page = new Page();
  /** Those of `page`. */
  values: PhysicalValues = [];
  /** The converted `values`, filled on demand, if they are a dictionary and `isCached`. Otherwise empty. */
  cache: unknown[] = [];
  /** For each row, its index in `values`, or their length for a null. */
  readonly indexes: Int32Array;
  private readonly vector: NumberVector | undefined;
  private readonly isCached: boolean;
  private start = 0;
  private pages: PageReader;
  private group: RowGroup | undefined = undefined;
  private readonly leaf: LeafNode;
  private readonly selection: Selection;
  private readonly type: Type<unknown> | undefined;
  private readonly byteArrayMode: ByteArrayMode;

  constructor(leaf: LeafNode, selection: Selection, type: Type<unknown> | undefined, acceptsSlices: boolean) {
    const kind = type?.descriptor.kind ?? "json";
    this.leaf = leaf;
    this.selection = selection;
    this.type = type;
    this.byteArrayMode = !isReadAsText(leaf, type) ? "bytes" : acceptsSlices && kind === "text" ? "slices" : "strings";
    this.pages = new PageReader(leaf, this.byteArrayMode);
    // Converting a number is faster than a cache lookup.
    const isExpensive = this.byteArrayMode === "strings" || ["text", "date", "instant", "boolean"].includes(kind);
    this.isCached = isExpensive && this.byteArrayMode !== "slices" && !MUTABLE_KINDS.includes(kind);
    this.indexes = new Int32Array(selection.rows.length);
    this.vector = type && createNumberVector(leaf, type.descriptor, selection.rows, this.indexes);
    this.read = type ? this.compileRead(type) : this.createJsonReader();
  }

  seek(file: ReadableFile, group: RowGroup, row: number): Promise<void> | undefined {
    return group === this.group && row >= this.start && row < this.end ? undefined : this.loadPage(file, group, row);
  }

  decode(start: number, end: number): void {
    this.decodeIndexes(start, end);
    this.convertIndexes(start, end);
  }

  /** The first step of `decode`, which sets `indexes`. */
  decodeIndexes(start: number, end: number): void {
    const { rows, firstRow } = this.selection;
    this.page.readRows(rows, start, end, (firstRow - this.start) | 0, this.indexes);
  }

  convertIndexes(start: number, end: number): void {
    this.vector?.gather(this.values, this.page.usesDictionary, start, end);
  }

  generateRead(row: Code): Code {
    const { leaf, type } = this;
    const column = bind(this, "column");
    const read = js`${bind(this.read, `read_${leaf.name}`)}(${row})`;
    const index = js`${bind(this.indexes, "indexes")}[${row}]`;
    const number = js`${bind(this.vector?.numbers, "numbers")}[${row}]`;
    const kind = type?.descriptor.kind;
    const isNullKept = leaf.isOptional && type?.modifiers.isNullable && type.modifiers.defaultValue === undefined;
    const fallback = isNullKept ? js`(${index} === ${column}.values.length ? null : ${read})` : read;
    const dateIndex = this.generateDateIndex(row);
    if (dateIndex) {
      dateTable ??= new Array(DATE_TABLE_LENGTH);
      return js`(${bind(dateTable, "dateTable")}[${dateIndex}] ?? ${bind(this.readDate, "readDate")}(${row}))`;
    }
    if (this.vector) return js`(${number} === ${number} ? ${number}${kind === "int" && js` | 0`} : ${fallback})`;
    if (this.byteArrayMode === "slices" && leaf.element.type === "BYTE_ARRAY")
      return js`(${index} < ${column}.values.validLength ? ${column}.values.getSlice(${index}) : ${fallback})`;
    return this.isCached ? js`(${column}.cache[${index}] ?? ${fallback})` : read;
  }

  /** For a date column: an expression for the date's index below `DATE_TABLE_LENGTH`, or 0 if it has none. */
  generateDateIndex(row: Code): Code | undefined {
    const { vector, type } = this;
    return vector && type!.descriptor.kind === "date"
      ? js`(${bind(vector.numbers, "numbers")}[${row}] | 0)`
      : undefined;
  }

  release(): void {
    this.pages = new PageReader(this.leaf, this.byteArrayMode);
    this.page = new Page();
    this.values = [];
    this.cache = [];
    this.group = undefined;
  }

  private async loadPage(file: ReadableFile, group: RowGroup, row: number): Promise<void> {
    const { pages } = this;
    if (group !== this.group || row < this.start) pages.open(group);
    this.group = group;
    const rowCount = group.end - group.start;
    if (pages.count !== rowCount)
      throw new Error(`the column ${this.leaf.chunkPath} has ${pages.count} values in a row group of ${rowCount} rows`);
    this.page = await pages.seek(file, row - group.start);
    const { values, count, usesDictionary } = this.page;
    if (values !== this.values) this.cache = new Array(usesDictionary && this.isCached ? values.length : 0);
    this.values = values;
    this.end = group.start + pages.consumedCount;
    this.start = this.end - count;
  }

  private readonly readDate = (row: number): unknown => {
    const tableIndex = this.vector!.numbers[row]! | 0;
    if (tableIndex === 0) return this.read(row);
    dateTable![tableIndex] = new Date((tableIndex - DATE_TABLE_LENGTH / 2) * MILLISECONDS_PER_DAY)
      .toISOString()
      .slice(0, 10);
    return dateTable![tableIndex];
  };

  private createJsonReader(): ColumnReader["read"] {
    const format = createJsonFormatter(this.leaf);
    return (row) => {
      const index = this.indexes[row]!;
      return index === this.values.length ? "null" : format(this.values.at(index) as never);
    };
  }

  private compileRead(type: Type<unknown>): ColumnReader["read"] {
    const { leaf } = this;
    const decode = createDecoder(leaf, type);
    const check = bind(compileChecker(leaf, type), "check");
    const physical = js`values.at(index)`;
    const value = js`${check}(${decode ? js`${bind(decode, "decode")}(${physical})` : physical})`;
    return compileCode(
      `${leaf.name} ${type.name}`,
      js`function readCell(row) {
        const { indexes, values, cache } = ${bind(this, "column")}, index = indexes[row];
        if (index === values.length) return ${check}(null);
        return ${this.isCached ? js`index < cache.length ? (cache[index] ??= ${value}) : ${value}` : value};
      }`,
    );
  }
}

/** A list, struct, map or variant. A row is assembled from the batches of its leaves when it is read. */
class NestedColumnReader implements ColumnReader {
  end = 0;
  readonly read: ColumnReader["read"];
  private start = 0;
  private group: RowGroup | undefined;
  private readonly batches = new Map<string, LeafBatch>();

  constructor(node: SchemaNode, selection: Selection, type?: Type<unknown>) {
    const openLeaf: OpenLeaf = (leaf, isText) =>
      this.batches.getOrInsertComputed(`${leaf.chunkIndex} ${isText}`, () => new LeafBatch(leaf, isText));
    const { cursors, read } = type ? createTypedReader(node, type, openLeaf) : createJsonReader(node, openLeaf);
    this.read = (row) => {
      const batchRow = selection.firstRow + row - this.start;
      for (const cursor of cursors) cursor.index = cursor.batch.rowStarts[batchRow]!;
      return read();
    };
  }

  seek(file: ReadableFile, group: RowGroup, row: number): Promise<void> | undefined {
    return group === this.group && row >= this.start && row < this.end ? undefined : this.loadBatch(file, group, row);
  }

  decode(): void {}

  generateRead(row: Code): Code {
    return js`${bind(this.read, "readNested")}(${row})`;
  }

  release(): void {
    for (const batch of this.batches.values()) batch.release();
    this.group = undefined;
  }

  private async loadBatch(file: ReadableFile, group: RowGroup, row: number): Promise<void> {
    if (group !== this.group || row < this.end) {
      for (const batch of this.batches.values()) batch.startGroup(group);
      this.group = group;
      this.end = group.start;
    }
    const rowCount = Math.min(NESTED_BATCH_ROWS, group.end - row);
    for (const batch of this.batches.values()) await batch.load(file, row - this.end, rowCount);
    this.start = row;
    this.end = row + rowCount;
  }
}
