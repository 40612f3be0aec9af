// The source of `Dataset.from`. An action writes its rows to a temporary file, which tasks split like any other input.
import { Readable } from "node:stream";
import type { RecordWriter } from "../formats/format.ts";
import type { FileStatus } from "../storage/file-system.ts";
import { localFileSystem } from "../storage/local/local-file-system.ts";
import { dynamicType } from "../types/dynamic.ts";
import { t } from "../types/t.ts";
import { ByteSink } from "../util/bytes.ts";
import { createJobError, createUsageError, toFailure } from "../util/errors.ts";
import { formatCount, formatValue, pluralize } from "../util/formatting.ts";
import { KB } from "../util/numbers.ts";
import { CancellationScope } from "./cancellation-points.ts";
import type { DatasetSource, LogicalNode } from "./logical-plan.ts";
import { createRowFormat } from "./planner/row-encoding.ts";

const FLUSH_THRESHOLD_BYTES = 256 * KB;

export type IterableSource = Extract<DatasetSource, { kind: "iterable" }>;

// These sets are process-wide, because a source that one action has consumed stays consumed for all later actions.
/** The iterators and streams that an action has started to read. */
const consumedObjects = new WeakSet<object>();
/** The sources in which an action has found rows. */
const nonEmptySources = new WeakSet<IterableSource>();

/** Iterates the rows of `Dataset.from` once. Disposing of it closes an iterator that has not ended. */
export class IterableReader implements Disposable {
  private readonly source: IterableSource;
  private readonly iterator: Iterator<unknown> | AsyncIterator<unknown>;
  private readonly isAsync: boolean;
  private isDone = false;

  /** Throws if an earlier action has consumed `source.rows`. */
  constructor(source: IterableSource) {
    const { rows } = source;
    if (consumedObjects.has(rows) || (rows instanceof Readable && rows.readableEnded))
      throw createConsumedError(source);
    this.source = source;
    this.isAsync = Symbol.asyncIterator in rows;
    this.iterator = Symbol.asyncIterator in rows ? rows[Symbol.asyncIterator]() : rows[Symbol.iterator]();
    if (consumedObjects.has(this.iterator)) throw createConsumedError(source);
    consumedObjects.add(this.iterator);
    if ("pipe" in rows || "getReader" in rows) consumedObjects.add(rows);
  }

  /** Writes the first `maxRowCount` rows to the file `path`. An exception of the iterator is thrown as it is. */
  async writeRows(path: string, maxRowCount: number, signal: AbortSignal | undefined): Promise<FileStatus> {
    const { iterator, source } = this;
    using cancellation = new CancellationScope(signal);
    const file = localFileSystem.createFile(path);
    const encoder = await RowEncoder.create((bytes) => file.write(bytes));
    while (encoder.rowCount < maxRowCount) {
      const pending = iterator.next();
      const next = (
        this.isAsync ? await cancellation.awaitCallback(Promise.resolve(pending)) : pending
      ) as IteratorResult<unknown>;
      this.isDone = next.done === true;
      if (this.isDone) break;
      encoder.addRow(next.value);
      if (cancellation.shouldYield()) await cancellation.yieldToEventLoop();
    }
    encoder.flush();
    // An iterable can return a new iterator each time, over one stream. Only a collection may have been emptied.
    if (encoder.rowCount > 0) nonEmptySources.add(source);
    else if (this.isDone && nonEmptySources.has(source) && !isCollection(source.rows))
      throw createConsumedError(source);
    return (await localFileSystem.stat(path))!;
  }

  [Symbol.dispose](): void {
    if (this.isDone) return;
    this.isDone = true;
    // An async generator handles `return` only after its pending `next`, which may never settle.
    Promise.try(() => this.iterator.return?.()).catch(() => {});
    if (this.source.rows instanceof Readable) this.source.rows.destroy();
  }
}

/** Encodes rows in the format of `createIterableScan`. */
class RowEncoder {
  rowCount = 0;
  private readonly sink = new ByteSink();
  private readonly onFlush: (bytes: Buffer) => void;
  private writer!: RecordWriter;

  private constructor(onFlush: (bytes: Buffer) => void) {
    this.onFlush = onFlush;
  }

  static async create(onFlush: (bytes: Buffer) => void): Promise<RowEncoder> {
    const encoder = new RowEncoder(onFlush);
    const request = { sink: encoder.sink, key: t.none, value: dynamicType, startsFile: true };
    encoder.writer = await createRowFormat(dynamicType).openWriter(request);
    return encoder;
  }

  addRow(row: unknown): void {
    try {
      this.writer.write(null, row);
    } catch (error) {
      const { reason, remedy } = toFailure(error);
      const location = `The row at index ${formatCount(this.rowCount)} of Dataset.from`;
      throw createJobError(`${location} cannot be stored: ${reason}`, remedy, { record: formatValue(row) });
    }
    this.rowCount++;
    if (this.sink.length >= FLUSH_THRESHOLD_BYTES) this.flush();
  }

  flush(): void {
    this.onFlush(this.sink.getWrittenBytes());
    this.sink.length = 0;
  }
}

export function createIterableScan({ rows }: IterableSource, inputName: string, file: FileStatus): LogicalNode<"scan"> {
  const label = `Dataset.from(${Array.isArray(rows) ? pluralize(rows.length, "row") : describeIterable(rows)})`;
  const format = createRowFormat(dynamicType);
  return { kind: "scan", inputs: [], inputName, label, format, isIntermediate: true, schema: {}, files: [file] };
}

/** The size of the file that `writeRows` would write, if finding it consumes nothing. */
export async function measureRows({ rows }: IterableSource): Promise<number | undefined> {
  if (!isCollection(rows)) return undefined;
  let byteCount = 0;
  const encoder = await RowEncoder.create(({ length }) => {
    byteCount += length;
  });
  for (const row of rows) encoder.addRow(row);
  encoder.flush();
  return byteCount;
}

/** True for a finite iterable that is already in memory. */
export function isCollection(rows: IterableSource["rows"]): rows is Iterable<unknown> {
  return Array.isArray(rows) || rows instanceof Set || rows instanceof Map || ArrayBuffer.isView(rows);
}

/** Such as `Generator` or `ReadStream`. */
function describeIterable(rows: object): string {
  const name = Reflect.get(rows, Symbol.toStringTag) ?? rows.constructor?.name;
  return name && name !== "Object" ? String(name) : "iterable";
}

function createConsumedError({ rows }: IterableSource): Error {
  return createUsageError(
    `The ${describeIterable(rows)} of Dataset.from has been read already, so this action would find no rows in it.`,
    "For several actions, keep its rows: using rows = await Dataset.from(…).cache().",
  );
}
