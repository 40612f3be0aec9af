// The input of `describe` and `convert`: files of one format that can be read twice, and what the CSV sniffer finds in them.
import { createWriteStream } from "node:fs";
import { mkdir } from "node:fs/promises";
import { basename, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { createLosslessJsonFormat, csv, parquet } from "../../api/factories.ts";
import { listInputs } from "../../driver/input-listing.ts";
import type { CsvOptions } from "../../formats/csv/options.ts";
import { detectSchema, readCsvColumns } from "../../formats/csv/untyped.ts";
import { getFileType } from "../../formats/file-types.ts";
import type { InputFormat } from "../../formats/format.ts";
import { isJsonArrayFile } from "../../formats/jsonl/json-array.ts";
import { TextChunk } from "../../formats/text-chunk.ts";
import { normalizeEncoding } from "../../io/charsets.ts";
import { detectBinaryFormat } from "../../io/file-signatures.ts";
import { type FileStatus, type ReadableFile, STANDARD_STREAM } from "../../storage/file-system.ts";
import { FileSystemRegistry } from "../../storage/file-system-registry.ts";
import { toDiskError } from "../../storage/local/disk.ts";
import { readPipe } from "../../storage/local/pipe.ts";
import { PIPE_COPY_DIRECTORY } from "../../storage/output-layout.ts";
import { createColumnFinder } from "../../types/header.ts";
import { createUsageError } from "../../util/errors.ts";
import { formatPath } from "../../util/formatting.ts";
import type { ActionOptions } from "../action-options.ts";
import { resolveFileSource } from "../file-source.ts";
import type { LogicalNode } from "../logical-plan.ts";
import { createFilePeeker, type FilePeeker, PEEK_BYTES, readHead } from "../tables/file-peeking.ts";
import { createTemporaryDirectory } from "../temporary-files.ts";

const JSON_START = /^\s*(?:\{\s*["}]|\[\s*[{\]])/;

export type TableFormatName = "CSV" | "JSON" | "Parquet";

/** What a typed reader of the CSV files needs to know. */
export interface CsvStructure {
  /** The user's options, with those that the files require. */
  readonly options: CsvOptions;
  readonly ambiguousPointColumns: ReadonlySet<string>;
  readonly absentColumns: ReadonlySet<string>;
  readonly storedColumns: ReadonlySet<string>;
}

export class TableInput implements Disposable {
  formatName: TableFormatName = "CSV";
  /** The files that are one JSON array. */
  readonly jsonArrayPaths = new Set<string>();
  /** Reads the files without a type. */
  scan!: LogicalNode<"scan">;
  readonly csvOptions: CsvOptions;
  readonly options: ActionOptions;
  private paths: readonly string[] = [];
  private readonly fileSystems = new FileSystemRegistry();
  private readonly withFile: FilePeeker;
  private readonly resources = new DisposableStack();

  constructor(csvOptions: CsvOptions, options: ActionOptions) {
    this.csvOptions = csvOptions;
    this.options = options;
    this.withFile = createFilePeeker(this.fileSystems, options.encoding && normalizeEncoding(options.encoding));
  }

  async open(paths: readonly string[]): Promise<void> {
    this.paths = await Array.fromAsync(paths, (path) => this.copyIfPipe(path));
    await this.detectFormat((await listInputs(this.paths, this.fileSystems)).files);
    const createFormats = {
      CSV: () => csv(this.csvOptions),
      JSON: () => createLosslessJsonFormat(undefined, this.jsonArrayPaths),
      Parquet: () => parquet(),
    };
    this.scan = await this.createScan(createFormats[this.formatName]());
  }

  createScan(format: InputFormat<unknown>): Promise<LogicalNode<"scan">> {
    return resolveFileSource({ kind: "files", paths: this.paths, format }, "source0", this.fileSystems, this.options);
  }

  async sniffCsv(): Promise<CsvStructure> {
    const names = [...(this.scan.schema.columns?.keys() ?? [])];
    const findColumns = createColumnFinder(names);
    const [ambiguousPointColumns, absentColumns, storedColumns] = [
      new Set<string>(),
      new Set<string>(),
      new Set<string>(),
    ];
    const delimiters = new Set<string | undefined>();
    const buffer = Buffer.alloc(PEEK_BYTES);
    let options = this.csvOptions;
    for (const { path } of this.formatName === "CSV" ? this.scan.files : [])
      await this.withFile(path, false, async (file) => {
        const request = { path, file, start: 0, end: 0, buffer };
        const schema = await detectSchema(new TextChunk(request), this.csvOptions);
        if (schema === undefined) return;
        const { columns, dialect, dataStart } = schema;
        const hasDuplicates = new Set(columns).size < columns.length;
        const distinctColumns = hasDuplicates ? (await readCsvColumns(request, this.csvOptions))! : columns;
        const fileNames = distinctColumns.map((column) => names[findColumns(column)[0]!]!);
        for (const name of fileNames) storedColumns.add(name);
        for (const name of new Set(names).difference(new Set(fileNames))) absentColumns.add(name);
        for (const index of schema.ambiguousPointColumns) ambiguousPointColumns.add(fileNames[index]!);
        // The directives of a W3C log give its delimiter.
        delimiters.add(dialect.comment < 0 ? String.fromCharCode(dialect.delimiter) : undefined);
        if (schema.keepsTotal) options = { ...options, keepTotal: true };
        // Fields cannot bind to such a header by name.
        if (hasDuplicates) options = { ...options, header: false, skip: await countLines(file, dataStart) };
      });
    return {
      options: { ...options, delimiter: options.delimiter ?? (delimiters.size === 1 ? [...delimiters][0] : undefined) },
      ambiguousPointColumns,
      absentColumns: absentColumns.intersection(storedColumns),
      storedColumns,
    };
  }

  [Symbol.dispose](): void {
    this.resources.dispose();
  }

  private async copyIfPipe(path: string): Promise<string> {
    if (path !== STANDARD_STREAM && (await (await this.fileSystems.get(path)).stat(path))?.kind !== "pipe") return path;
    const { signal = new AbortController().signal, tmp } = this.options;
    const directory = join(this.resources.use(createTemporaryDirectory({ tmp })).path, PIPE_COPY_DIRECTORY);
    const copyPath = join(directory, path === STANDARD_STREAM ? "standard-input" : basename(path));
    await mkdir(directory);
    await pipeline(readPipe(path, signal), createWriteStream(copyPath)).catch((error) => {
      throw toDiskError(error, "write", copyPath);
    });
    return copyPath;
  }

  private async detectFormat(files: readonly FileStatus[]): Promise<void> {
    let firstPath: string | undefined;
    for (const { path, size } of files) {
      const formatName = size === 0 ? undefined : await this.detectFileFormat(path);
      if (formatName === undefined) continue;
      if (firstPath !== undefined && formatName !== this.formatName)
        throw createUsageError(
          `The files must have one format, but ${formatPath(firstPath)} is ${this.formatName} and ${formatPath(path)} is ${formatName}.`,
          "Select one kind with a glob such as *.csv.",
        );
      firstPath ??= path;
      this.formatName = formatName;
    }
  }

  /** By the extension or, if that implies no table, by the first bytes. Returns undefined if the file is blank. */
  private async detectFileFormat(path: string): Promise<TableFormatName | undefined> {
    const fileType = getFileType(path);
    if (fileType === "csv" || fileType === "tsv") return "CSV";
    if (fileType === "parquet" || detectBinaryFormat(await this.withFile(path, true, readHead)) === "parquet")
      return "Parquet";
    const text = (await this.withFile(path, false, readHead)).toString();
    if (text.trim() === "") return undefined;
    const isJson = fileType?.startsWith("json") || (this.csvOptions.delimiter === undefined && JSON_START.test(text));
    if (!isJson) return "CSV";
    if (await this.withFile(path, false, isJsonArrayFile)) this.jsonArrayPaths.add(path);
    return "JSON";
  }
}

async function countLines(file: ReadableFile, end: number): Promise<number> {
  return (await readHead(file, end)).toString("latin1").match(/\r\n?|\n/g)?.length ?? 1;
}
