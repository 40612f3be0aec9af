// Resolves `Dataset.read`: lists the files, and finds their format, their columns and their partition directories.
import { csv, jsonl, lines, parquet } from "../api/factories.ts";
import { listInputs } from "../driver/input-listing.ts";
import { toPathString } from "../driver/options.ts";
import { mergeColumnNames, reuseEqualHeaders } from "../formats/column-union.ts";
import { type FileType, getFileType, KNOWN_EXTENSIONS } from "../formats/file-types.ts";
import type { InputFormat, ReadRequest } from "../formats/format.ts";
import { isJsonArrayFile } from "../formats/jsonl/json-array.ts";
import { normalizeEncoding } from "../io/charsets.ts";
import { toCorruptionError } from "../io/compression/codecs.ts";
import { detectBinaryFormat } from "../io/file-signatures.ts";
import { type DirectoryColumn, findDirectoryColumns, inferValuesType } from "../planner/tables/partition-discovery.ts";
import type { PartitionFilter } from "../planner/tables/partition-pruning.ts";
import { resolveTable } from "../planner/tables/table-resolution.ts";
import type { FileStatus } from "../storage/file-system.ts";
import type { FileSystemRegistry } from "../storage/file-system-registry.ts";
import { createColumnFinder, InternedHeader, normalizeColumnName } from "../types/header.ts";
import { createRecordType, t } from "../types/t.ts";
import type { Field } from "../types/type.ts";
import { forEachConcurrently } from "../util/async.ts";
import { createUsageError } from "../util/errors.ts";
import { formatPath } from "../util/formatting.ts";
import type { ActionOptions } from "./action-options.ts";
import type { DatasetSource, LogicalNode, RowSchema } from "./logical-plan.ts";
import { createTypedSchema } from "./planner/expressions.ts";
import { createFilePeeker, type FilePeeker, PEEK_BYTES, readHead } from "./tables/file-peeking.ts";
import { createScanFormat } from "./tables/scan-format.ts";
import type { ScanLayout } from "./tables/scan-layout.ts";

const PEEK_CONCURRENCY = 4;
const FORMAT_HINT = "Pass a format to Dataset.read, such as csv(), jsonl(), text() or lines().";

/** The rows of a source, without the columns of its directories. */
interface StoredTable {
  readonly schema: RowSchema;
  readonly layout: ScanLayout;
}

/** `createFilter` gives the filter that prunes partitions. Default: all files are read. */
export async function resolveFileSource(
  source: Extract<DatasetSource, { kind: "files" }>,
  inputName: string,
  fileSystems: FileSystemRegistry,
  { encoding }: ActionOptions,
  createFilter?: () => Promise<PartitionFilter | undefined>,
): Promise<LogicalNode<"scan">> {
  const paths = source.paths.map(toPathString);
  const { files: allFiles, hiddenPaths } = await listInputs(paths, fileSystems);
  const inspector = new SourceInspector(allFiles, fileSystems, encoding && normalizeEncoding(encoding));
  const format = source.format ?? (await inspector.detectFormat());
  const stored = await inspector.readTable(format, source.format === undefined);
  const scanFormat = createScanFormat(format, stored.layout);
  const storedNames = stored.schema.columns && [...stored.schema.columns.keys()];
  const isUntyped = format.withType !== undefined && format.record === undefined;
  const undeclaredColumns = (isUntyped ? await findDirectoryColumns(format, allFiles, fileSystems) : []).filter(
    ({ name }) => !inspector.isStored(name, scanFormat.record ? storedNames : undefined),
  );
  const { layout: table, files } = scanFormat.findAbsentFields
    ? await resolveTable({
        format: scanFormat,
        files: allFiles,
        inspectFile: (path, read) => inspector.inspectFile(path, format.isBinary === true, read),
        undeclaredColumns,
        storedNames,
        createFilter,
      })
    : { layout: undefined, files: allFiles };
  inspector.assertReadable(files);
  const keptFiles = new Set(files);
  const fileIndexes = [...allFiles.keys()].filter((index) => keptFiles.has(allFiles[index]!));
  return {
    kind: "scan",
    inputs: [],
    inputName,
    label: paths.join(", "),
    format,
    layout: { ...stored.layout, table },
    isIntermediate: false,
    schema: addDirectoryColumns(stored.schema, undeclaredColumns),
    files,
    hiddenPaths,
    pruning: files.length < allFiles.length ? { fileCount: allFiles.length, fileIndexes } : undefined,
  };
}

function addDirectoryColumns(schema: RowSchema, columns: readonly DirectoryColumn[]): RowSchema {
  if (schema.columns === undefined || columns.length === 0) return schema;
  const types = new Map(schema.columns);
  for (const { name, values } of columns) types.getOrInsert(name, inferValuesType(values));
  return { columns: types };
}

/** Reads the headers, footers or first bytes of a source's files, in the calling process. */
class SourceInspector {
  private readonly files: readonly FileStatus[];
  /** Without the empty files, and without pipes, which can be read only once. */
  private readonly readableFiles: readonly FileStatus[];
  private readonly withFile: FilePeeker;
  private readonly buffer = Buffer.alloc(PEEK_BYTES);
  /** The errors of the files whose schema could not be read or merged, which matter only if pruning keeps them. */
  private readonly errorsByPath = new Map<string, unknown>();
  /** The normalized names of the columns that all CSV files have. */
  private commonNames: ReadonlySet<string> | undefined;

  constructor(files: readonly FileStatus[], fileSystems: FileSystemRegistry, encoding: string | undefined) {
    this.files = files;
    this.readableFiles = files.filter(({ kind, size }) => kind === "file" && size > 0);
    this.withFile = createFilePeeker(fileSystems, encoding);
  }

  async detectFormat(): Promise<InputFormat<unknown>> {
    let first: { path: string; format: InputFormat<unknown> } | undefined;
    const formats = { csv: csv(), jsonl: jsonl(), parquet: parquet(), lines: lines() };
    for (const file of this.files) {
      const type = getFileType(file.path) ?? (await this.detectFileType(file));
      if (type === undefined) continue;
      const format = formats[type === "tsv" ? "csv" : type === "json" ? "jsonl" : type];
      first ??= { path: file.path, format };
      if (format === first.format) continue;
      throw createUsageError(
        `The files of one Dataset.read must have one format, but ${formatPath(first.path)} is ${first.format.name} and ${formatPath(file.path)} is ${format.name}.`,
        "Select one kind with a glob such as *.csv, or read each kind separately and call union.",
      );
    }
    return first?.format ?? formats.jsonl;
  }

  /** By the signature of a file whose name implies no format. Returns undefined if it has no content. */
  private async detectFileType({ path, kind }: FileStatus): Promise<FileType | undefined> {
    const name = path === "-" ? "standard input" : formatPath(path);
    if (kind === "pipe") throw createUsageError(`Cannot detect the format of ${name}.`, FORMAT_HINT);
    const binaryFormat = detectBinaryFormat(await this.withFile(path, true, readHead));
    if (binaryFormat === "parquet") return binaryFormat;
    if (binaryFormat)
      throw createUsageError(`${name} is a SequenceFile.`, "Pass sequenceFile(Key, Value) to Dataset.read.");
    const text = (await this.withFile(path, false, readHead)).toString().trim();
    if (text === "") return undefined;
    const [firstLine] = text.split(/[\r\n]/, 1) as [string];
    // `text()` writes a tab after a key that is JSON, and JSON Lines rarely has one.
    if (/^\{\s*["}][^\t]*$/.test(firstLine)) return "jsonl";
    throw createUsageError(
      `Cannot detect the format of ${name}: its extension is not ${KNOWN_EXTENSIONS}.`,
      `${FORMAT_HINT} To exclude the file, use a glob.`,
    );
  }

  async readTable(format: InputFormat<unknown>, isDetected: boolean): Promise<StoredTable> {
    // The calling process decodes the `t.row`s that an action returns.
    const header = await this.readFirstHeader(format.readHeader);
    if (header) InternedHeader.intern(header);
    if (format.record) return { schema: createTypedSchema(format.record), layout: {} };
    if (format.name === "parquet()") {
      const fields = await this.readParquetFields();
      return {
        schema: fields?.length ? createTypedSchema(createRecordType(fields)) : {},
        layout: { fields: fields ?? [] },
      };
    }
    const columnNames = this.files.some(({ kind }) => kind === "pipe") ? undefined : await this.readCsvColumns(format);
    if (columnNames) {
      const rowType = createRecordType(columnNames.map((name) => ({ name, type: t.text })));
      return { schema: createTypedSchema(rowType), layout: { columnNames } };
    }
    return { schema: {}, layout: isDetected ? { jsonArrayPaths: await this.findJsonArrays() } : {} };
  }

  /** Whether the directories of `name` add no column. `typedNames` are fields, which `resolveTable` binds to directories. */
  isStored(name: string, typedNames: readonly string[] = []): boolean {
    return this.commonNames?.has(normalizeColumnName(name)) ?? createColumnFinder(typedNames)(name).length > 0;
  }

  assertReadable(files: readonly FileStatus[]): void {
    for (const { path } of files) if (this.errorsByPath.has(path)) throw this.errorsByPath.get(path);
  }

  inspectFile<Result>(
    path: string,
    isBinary: boolean,
    read: (request: ReadRequest) => Promise<Result>,
  ): Promise<Result> {
    return this.withFile(path, isBinary, (file) => read({ path, file, start: 0, end: 0, buffer: this.buffer }));
  }

  /** The union by name of all headers. */
  private async readCsvColumns({ readColumnNames }: InputFormat<unknown>): Promise<readonly string[] | undefined> {
    if (readColumnNames === undefined) return undefined;
    const readColumns = reuseEqualHeaders(readColumnNames, (columns) => columns);
    let union: readonly string[] | undefined;
    for (const { path } of this.readableFiles) {
      await this.inspectFile(path, false, async (request) => {
        const columns = await readColumns(request);
        if (columns === undefined) return;
        union = union ? mergeColumnNames(union, columns) : columns;
        const names = new Set(columns.map(normalizeColumnName));
        this.commonNames = this.commonNames?.intersection(names) ?? names;
      }).catch((error) => this.errorsByPath.set(path, error));
    }
    return union;
  }

  /** Returns the result of `read` for the first file that has a header. */
  private async readFirstHeader<Header>(
    read: ((request: ReadRequest) => Promise<Header | undefined>) | undefined,
  ): Promise<Header | undefined> {
    if (read === undefined) return undefined;
    for (const { path } of this.readableFiles) {
      const header = await this.inspectFile(path, false, read);
      if (header) return header;
    }
    return undefined;
  }

  /** Every footer is read, because the statistics of each file limit the types. */
  private async readParquetFields(): Promise<Field[] | undefined> {
    const { inferParquetFields, mergeParquetFields } = await import("../formats/parquet/read/type-inference.ts");
    let mergedFields: Field[] | undefined;
    for (const { path, kind } of this.files) {
      if (kind === "pipe")
        throw createUsageError("Cannot read the schema of Parquet from a pipe.", "Declare it: parquet(t.record(…)).");
      await this.withFile(path, true, async (file) => {
        const fields = await inferParquetFields(file).catch((error) =>
          Promise.reject(toCorruptionError(error, "Parquet", path)),
        );
        mergedFields = mergedFields ? mergeParquetFields(mergedFields, fields) : fields;
      }).catch((error) => this.errorsByPath.set(path, error));
    }
    return mergedFields;
  }

  private async findJsonArrays(): Promise<ReadonlySet<string> | undefined> {
    const paths = new Set<string>();
    const jsonFiles = this.readableFiles.filter(({ path }) => getFileType(path) === "json");
    await forEachConcurrently(jsonFiles, PEEK_CONCURRENCY, async ({ path }) => {
      if (await this.withFile(path, false, isJsonArrayFile)) paths.add(path);
    });
    return paths.size > 0 ? paths : undefined;
  }
}
