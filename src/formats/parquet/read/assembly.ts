// Record assembly, as in Google's Dremel: lists and nulls are rebuilt from the definition and repetition levels of leaves.
// hyparquet's assembly knows no declared types, and loses map keys such as `__proto__`.

import type { ReadableFile } from "../../../storage/file-system.ts";
import type { RowGroup } from "./footer.ts";
import { MAX_WINDOW_ROWS, type Page, PageReader } from "./page-reader.ts";
import type { LeafNode, ListNode, SchemaNode } from "./schema.ts";

/** The entries of one leaf for a batch of rows. An entry is a value, or a null or empty list at some depth above it. */
export class LeafBatch {
  /** Physical values, and null for the other entries. */
  readonly values: unknown[] = [];
  readonly definitions: number[] = [];
  /** Ends with an extra 0, which terminates the last row. */
  readonly repetitions: number[] = [];
  /** The index of each row's first entry. */
  readonly rowStarts: number[] = [];
  private entryCount = 0;
  private rowCount = 0;
  private pages: PageReader;
  private indexes = new Int32Array(0);
  private page: Page | undefined;
  /** The index of the next entry in `page`. */
  private pageIndex = 0;
  private dictionaryStrings: string[] = [];
  private readonly leaf: LeafNode;
  private readonly isText: boolean;

  constructor(leaf: LeafNode, isText: boolean) {
    this.leaf = leaf;
    this.isText = isText;
    this.pages = new PageReader(leaf, isText ? "strings" : "bytes");
  }

  startGroup(group: RowGroup): void {
    this.pages.open(group);
    this.page = undefined;
    this.pageIndex = 0;
    this.dictionaryStrings = [];
  }

  release(): void {
    this.pages = new PageReader(this.leaf, this.isText ? "strings" : "bytes");
    this.page = undefined;
  }

  async load(file: ReadableFile, skippedRowCount: number, rowCount: number): Promise<void> {
    if (skippedRowCount > 0) await this.advance(file, skippedRowCount, false);
    this.entryCount = this.rowCount = 0;
    await this.advance(file, rowCount, true);
    this.repetitions[this.entryCount] = 0;
  }

  private async advance(file: ReadableFile, rowCount: number, shouldAppend: boolean): Promise<void> {
    const { pages } = this;
    let remaining = rowCount;
    while (this.pageIndex < (this.page?.count ?? 0) || pages.consumedCount < pages.count) {
      if (this.page === undefined || this.pageIndex === this.page.count) {
        this.page = await pages.seek(file, pages.consumedCount);
        this.pageIndex = 0;
      }
      const { count, repetitions } = this.page;
      let end = this.pageIndex;
      for (; end < count; end++) if ((repetitions.length === 0 || repetitions[end] === 0) && remaining-- === 0) break;
      for (let start = this.pageIndex; shouldAppend && start < end; start += MAX_WINDOW_ROWS)
        this.append(this.page, start, Math.min(start + MAX_WINDOW_ROWS, end));
      this.pageIndex = end;
      if (end < count) return;
    }
    if (remaining > 0) throw new Error(`the column ${this.leaf.chunkPath} has fewer rows than its row group`);
  }

  private append(page: Page, start: number, end: number): void {
    const { values, definitions, repetitions, usesDictionary } = page;
    if (this.indexes.length < end - start) this.indexes = new Int32Array(end - start);
    const { indexes } = this;
    page.readRange(start, indexes, 0, end - start);
    const cache = usesDictionary && this.isText ? this.dictionaryStrings : undefined;
    if (cache?.length === 0) cache.length = values.length;
    for (let source = start; source < end; source++) {
      const target = this.entryCount++;
      const index = indexes[source - start]!;
      const repetition = repetitions.length === 0 ? 0 : repetitions[source]!;
      if (repetition === 0) this.rowStarts[this.rowCount++] = target;
      this.repetitions[target] = repetition;
      this.definitions[target] = definitions.length === 0 ? this.leaf.definition : definitions[source]!;
      if (index === values.length) this.values[target] = null;
      else if (cache === undefined) this.values[target] = values.at(index);
      else {
        cache[index] ??= values.at(index) as string;
        this.values[target] = cache[index];
      }
    }
  }
}

/** A position in a leaf. Each reader has its own, so that two of them can read one leaf as different types. */
export interface LeafCursor {
  readonly batch: LeafBatch;
  index: number;
}

/** Reads successive values of one schema node. */
export interface NodeReader<Value = unknown> {
  /** Never empty. Between values, all are at the start of the next one. */
  readonly cursors: readonly LeafCursor[];
  readonly read: () => Value;
}

/** Returns the batch of a leaf, whose byte arrays are strings if `isText`. */
export type OpenLeaf = (leaf: LeafNode, isText: boolean) => LeafBatch;

/** `convert` receives each physical value, or null. */
export function createLeafReader<Value>(batch: LeafBatch, convert: (physical: never) => Value): NodeReader<Value> {
  const cursor = { batch, index: 0 };
  const { values } = batch;
  return { cursors: [cursor], read: () => convert((values[cursor.index++] ?? null) as never) };
}

/** Wraps the reader of a list or struct, so that it returns `getNull()` where `node` is null. */
export function allowNull<Value>(
  node: SchemaNode,
  { cursors, read }: NodeReader<Value>,
  getNull: () => Value,
): NodeReader<Value> {
  if (!node.isOptional) return { cursors, read };
  const first = cursors[0]!;
  const { definitions } = first.batch;
  return {
    cursors,
    read() {
      if (definitions[first.index]! >= node.definition) return read();
      skipValue(node, cursors);
      return getNull();
    },
  };
}

/** Reads a list that is not null. */
export function createListReader<Item>(node: ListNode, { cursors, read }: NodeReader<Item>): NodeReader<Item[]> {
  const first = cursors[0]!;
  const { definitions, repetitions } = first.batch;
  return {
    cursors,
    read() {
      const items: Item[] = [];
      if (definitions[first.index]! <= node.definition) skipValue(node, cursors);
      else
        do items.push(read());
        while (repetitions[first.index]! > node.repetition);
      return items;
    },
  };
}

export function mapReader<From, To>({ cursors, read }: NodeReader<From>, convert: (value: From) => To): NodeReader<To> {
  return { cursors, read: () => convert(read()) };
}

export function skipValue({ repetition }: SchemaNode, cursors: readonly LeafCursor[]): void {
  for (const cursor of cursors) {
    const { repetitions } = cursor.batch;
    do cursor.index++;
    while (repetitions[cursor.index]! > repetition);
  }
}

export function getCursors(readers: readonly NodeReader[]): LeafCursor[] {
  return readers.flatMap(({ cursors }) => cursors);
}
