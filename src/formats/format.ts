// The interfaces that every format implements, after Hadoop's InputFormat, RecordReader, OutputFormat and RecordWriter.
import type { ByteChunks } from "../io/buffered-reader.ts";
import type { CompressionCodec } from "../io/compression/codecs.ts";
import type { ReadableFile } from "../storage/file-system.ts";
import type { FileSystemRegistry } from "../storage/file-system-registry.ts";
import type { PartitionedFile } from "../storage/partition-paths.ts";
import type { TableHeader } from "../types/header.ts";
import type { Type } from "../types/type.ts";
import type { ByteSink, TextSlice } from "../util/bytes.ts";
import type { Failure } from "../util/errors.ts";
import type { Projection } from "./projection.ts";
import type { RecordSource } from "./record-source.ts";
import type { ScanPredicate } from "./scan-predicate.ts";

/** Projection pushdown: what `map` reads of each record. These are hints, and a reader may ignore them. */
export interface ReadSchema {
  /** The fields that `map` can read, at any depth. The values of other fields are unspecified. Default: all fields. */
  readonly requiredColumns?: Projection;
  /** Whether the text `field` (or, without an argument, the entire record) may be a `TextSlice` instead of a string. */
  readonly acceptsSlice?: (field?: string) => boolean;
  /** Predicate pushdown. Set only for a format that `acceptsPredicate`. */
  readonly predicate?: ScanPredicate;
}

/** Adjacent columns of the current row, as the text that a CSV writer would print for them: see csv/cell-ranges.ts. */
export interface CellRange {
  /** Their names for the writer, and for the reader or join that sets `text`. */
  readonly columns: readonly string[];
  readonly inputColumns: readonly string[];
  /** If true, `text` is never undefined, and the row need not have the values. */
  readonly isAlwaysSet: boolean;
  /** The cells and the commas between them. Undefined if the writer must print the values. */
  text: TextSlice | undefined;
}

/** The columns that the files of one input may lack. Plain data: see table-layout.ts. */
export interface TableLayout {
  /** The declared fields that a file without such a column takes from its path. */
  readonly partitionFields: readonly PartitionField[];
  /** The other fields that a file may lack. They are then null, or have their default. */
  readonly optionalFields: readonly string[];
  readonly undeclaredColumns?: UndeclaredColumns;
}

export interface PartitionField {
  readonly name: string;
  /** The name before the `=`. */
  readonly directoryName: string;
}

/** The partition columns of rows that have no declared type. */
export interface UndeclaredColumns {
  readonly names: readonly string[];
  /** For each file, the value of each of `names`. */
  readonly valuesByPath: ReadonlyMap<string, readonly unknown[]>;
  /** The columns of the files, if they are known. */
  readonly storedNames?: readonly string[];
}

/** Opens a file, and calls `read` with a request for its start. An error gets the file's path. */
export type FileInspector = <Result>(path: string, read: (request: ReadRequest) => Promise<Result>) => Promise<Result>;

/** A byte range of one file, and the context needed to read it. */
export interface ReadRequest extends ReadSchema {
  readonly path: string;
  readonly file: ReadableFile;
  /** As in Hadoop, the range owns the records that start in `(start, end]`, and the one at offset 0 if `start` is 0. */
  readonly start: number;
  readonly end: number;
  /** The offset of the range's first record, if the previous range has been read. Otherwise the reader searches for it. */
  readonly resumeOffset?: number;
  /** Forbids a speculative record boundary, because `map` may have side effects. Ignored with `resumeOffset`. */
  readonly requiresExactStart?: boolean;
  /** The offset of any earlier record. The reader needs no bytes before it, other than the header. */
  readonly knownRecordStart?: number;
  /** True for the cached copy of a stream, of which only the first bytes and those near the range can be read. */
  readonly isStream?: boolean;
  /** The same object for consecutive ranges of a file, under which a reader may cache its schema. Default: `file`. */
  readonly cacheKey?: object;
  /** True if a job wrote the file. Set only if the record type has a `t.timestamp`: see output-timestamps.ts. */
  readonly isJobOutput?: boolean;
  /** The result of `readHeader` for the input's first file. */
  readonly header?: TableHeader;
  /** For `csv()` without a type: the columns of all files. Default: those of this one. */
  readonly columnNames?: readonly string[];
  /** A reader that can supply the `text` of one of these updates it for every record. */
  readonly cellRanges?: readonly CellRange[];
  /** Set if the input has partition columns or optional fields. */
  readonly layout?: TableLayout;
  /** The read buffer. The next reader reuses it, so records must not refer to it after the next `fill`. */
  readonly buffer: Buffer;
}

/** The kinds of row that are neither records nor bad records. Each has a counter. */
export type SkippedRowKind = "title" | "blank" | "header" | "comment" | "total" | "footer";

/** Reads the records of one range. Only `fill` does I/O, so the loop over `next` is synchronous. */
export interface RecordReader<Record> {
  /** Loads more input. Returns false at the end of the range. */
  fill(): Promise<boolean>;
  /** Returns the next record, or undefined if `fill` is needed. After a `BadRecordError`, continues with the next record. */
  next(): Record | undefined;
  /** The file offset of the current record. After the last record, that of the next range's first. */
  readonly offset: number;
  /** The offset of the first record, if it may be speculative. The scheduler compares it with the previous range's end. */
  readonly startOffset?: number;
  /** The number of rows of each kind that have been skipped so far. */
  readonly skippedRows?: ReadonlyMap<SkippedRowKind, number>;
  /** The number of valid records that `ReadSchema.predicate` has removed so far. */
  readonly filteredRecordCount?: number;
  /** The unit of `offset` in a binary format, whose errors have no line number. */
  readonly unit?: Failure["unit"];
  /** The approximate file offset of the current record, for progress. Default: `offset`. */
  getByteOffset?(): number;
  /** The unparsed text of the current record, for error messages. */
  getRawRecord(): string;
  /** The complete records at `offsets` (ascending), for a reader whose `getRawRecord` omits pruned columns. */
  readRawRecords?(offsets: readonly number[]): AsyncIterable<string>;
  /** The reader's fast path as code, for a fused map loop. Undefined if it has none. */
  getSource?(): RecordSource | undefined;
}

/** The members of `csv()`, `jsonl()` and `parquet()`, whose files have named columns. */
export interface TabularFormat {
  /** Returns the same format, with the same options, for another record type or for none. */
  withType?(type: Type<unknown> | undefined): InputFormat<unknown> & OutputFormat;
  /** True if, with a type, its reader and writer use `cellRanges`. */
  readonly acceptsCellRanges?: boolean;
}

/** Parses files into records: the value of a job's `input`, such as `lines()` or `csv(Sale)`. */
export interface InputFormat<Record> extends TabularFormat {
  readonly name: string;
  /** The record type, if there is one. A join shuffles records in its encoding. */
  readonly record?: Type<unknown>;
  /** If true, the reader gets the stored bytes. Otherwise it gets them decompressed and transcoded to UTF-8. */
  readonly isBinary?: boolean;
  /** True if its reader uses `ReadSchema.predicate`. */
  readonly acceptsPredicate?: boolean;
  /** For raw rows, which share one header across the input's files and the output. Returns undefined for an empty file. */
  readHeader?(request: ReadRequest): Promise<TableHeader | undefined>;
  /** In place of `readHeader`, for a header that depends on all files of the input. */
  resolveHeader?(
    files: readonly PartitionedFile[],
    inspectFile: FileInspector,
    fileSystems: FileSystemRegistry,
    layout?: TableLayout,
  ): Promise<TableHeader | undefined>;
  /** Those of the names for which the file has no column. Returns undefined for a file without rows. */
  findAbsentFields?(
    request: ReadRequest,
    partitionNames: readonly string[],
    optionalNames: readonly string[],
  ): Promise<readonly string[] | undefined>;
  /** For a format without a type, whose files have a header. Returns undefined for an empty file. */
  readColumnNames?(request: ReadRequest): Promise<readonly string[] | undefined>;
  /** True for a file of which the range at offset 0 reads all records, and any other range none. */
  readsEntireFile?(path: string): boolean;
  /** Estimates the bytes that a reader of `file` allocates in addition to `ReadRequest.buffer`. */
  estimateReaderMemory?(file: ReadableFile, schema: ReadSchema): Promise<number>;
  openReader(request: ReadRequest): Promise<RecordReader<Record>>;
}

export interface WriteRequest {
  /** The path of the file, relative to the output directory. Undefined if no task writes a file. */
  readonly fileName?: string;
  /** The value in each `name=value` directory of the file. */
  readonly partitionValues?: ReadonlyMap<string, string | null>;
  /** The output buffer. Its owner flushes it between records. */
  readonly sink: ByteSink;
  /** The format's own types if it has any, else the job's if it has no `reduce`. */
  readonly key: Type<unknown> | undefined;
  readonly value: Type<unknown> | undefined;
  /** False if the output is appended to that of another writer, which has written the file's header. */
  readonly startsFile: boolean;
  /** For a binary format: the codec of `--compress`. */
  readonly codec?: CompressionCodec;
  /** The header of the job's first raw-row input. */
  readonly header?: TableHeader;
  readonly cellRanges?: readonly CellRange[];
}

export interface RecordWriter {
  readonly write: (key: unknown, value: unknown) => void;
  /** Writes any buffered records and the footer. */
  readonly finish?: () => void;
  /** After `finish`, starts another file in the sink. Default: the bytes that opening the writer wrote are repeated. */
  readonly restart?: () => void;
  /** For a format that buffers records: an estimate of the bytes that `finish` would write, which errs on the high side. */
  readonly getPendingBytes?: () => number;
  /** Writes the buffered records, which makes their size known. */
  readonly flush?: () => void;
}

/** Follows the last bytes of each file in a sequence. */
export interface EndOfFile {
  readonly recordCount: number;
}

/** Serializes emitted pairs into a file: the value of a job's `output`, such as `text()` or `jsonl()`. */
export interface OutputFormat<Key = unknown, Value = unknown> extends TabularFormat {
  readonly name: string;
  /** The usual extension of its files, such as `.csv`. */
  readonly extension?: string;
  /** If true, part file names have `extension`. Default: they have none, as in Hadoop. */
  readonly usesExtension?: boolean;
  readonly key?: Type<Key>;
  readonly value?: Type<Value>;
  /** Whether each pair's bytes depend on that pair alone, so that the output of several writers can be concatenated. */
  readonly isConcatenable: boolean;
  /** The format that a file switches to if its first record requires it. Each file then has a single writer. */
  readonly alternateFormat?: OutputFormat;
  /** If true, the format compresses inside its files. Otherwise the entire file is compressed, and gets an extension. */
  readonly isBinary?: boolean;
  /** Names part files as Hadoop's old API does: `part-00000`, with no `m` or `r`. */
  readonly usesOldApiFileNames?: boolean;
  /** Creates no file for an empty partition, like Hadoop's LazyOutputFormat. */
  readonly isLazy?: boolean;
  /** The bytes that an open writer allocates in addition to `WriteRequest.sink`. */
  readonly writerMemoryBytes?: number;
  /** True if the format writes only the value of each pair. */
  readonly omitsKey?: boolean;
  /** For a format that is not concatenable: yields one file with the records of `files`, which its writers have written. */
  concatenateFiles?(files: AsyncIterable<ReadableFile>): ByteChunks;
  /** The same, as a sequence of files of at most `maxFileBytes`. Set if its files have row groups, which are not decoded. */
  repackFiles?(files: AsyncIterable<ReadableFile>, maxFileBytes: number): AsyncIterable<Buffer | EndOfFile>;
  /** Throws the error that `openWriter` would for the format's types and `codec`, so that a run fails before any task. */
  validateOutput?(codec: string | undefined): void | Promise<void>;
  openWriter(request: WriteRequest): RecordWriter | Promise<RecordWriter>;
}
