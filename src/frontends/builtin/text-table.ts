// The input of a built-in command that is CSV or JSON Lines: detects which, and resolves the columns of all its files.
import { mergeColumnNames, reuseEqualHeaders } from "../../formats/column-union.ts";
import { guessHeaderBelowTitle } from "../../formats/csv/header-detection.ts";
import type { CsvOptions } from "../../formats/csv/options.ts";
import { appendHeaderColumns, readRawRowHeader } from "../../formats/csv/raw-rows.ts";
import { RowSampler } from "../../formats/csv/row-sampler.ts";
import type { FileInspector, OutputFormat, ReadRequest } from "../../formats/format.ts";
import { type LineParser, LineReader } from "../../formats/lines.ts";
import type { CommandHeader, Table } from "../../formats/table/cell.ts";
import { findColumn, openCsvCells } from "../../formats/table/csv-cells.ts";
import { openJsonCells, parseObject } from "../../formats/table/json-cells.ts";
import { TextChunk } from "../../formats/text-chunk.ts";
import type { FileSystemRegistry } from "../../storage/file-system-registry.ts";
import {
  getAllPartitionTexts,
  getPartitionTexts,
  listPartitionNames,
  type PartitionedFile,
} from "../../storage/partition-paths.ts";
import { getNestedField } from "../../types/field-path.ts";
import { createColumnFinder, formatNameList, type TableHeader } from "../../types/header.ts";
import { writeUtf8 } from "../../types/strings.ts";
import { t } from "../../types/t.ts";
import { isPlainObject } from "../../types/type.ts";
import { LF } from "../../util/ascii.ts";
import { addErrorLocation, BadRecordError, createUsageError } from "../../util/errors.ts";
import { formatValue } from "../../util/formatting.ts";

/** The part of `ReadRequest.header` that identifies a JSON Lines input. */
const JSON_LINES_HEADER = { columns: [], delimiter: -1, quote: -1 };
const JSON_PREFIX = /^\s*(\{\s*("|\}|$)|\[\s*(\{|$))/;
const SKIP_LINE_HINT = "To skip its first line, pipe it in: tail -n +2 FILE | mapshard … -";
const MAX_LISTED_FIELDS = 1000;

/** Writes each value, a line, below the input's header if it has one. */
const LINE_OUTPUT_FORMAT: OutputFormat = {
  name: "table",
  isConcatenable: true,
  openWriter({ sink, header, startsFile }) {
    const write = (_key: unknown, line: unknown) => {
      writeUtf8(sink, line);
      sink.writeByte(LF);
    };
    if (startsFile && header?.line !== undefined) write(null, header.line);
    return { write };
  },
};

/** Reads the columns `names`, and with `keepsRows` each entire line. The first file decides between CSV and JSON Lines. */
export function createTextTable(names: readonly string[], options: CsvOptions, keepsRows: boolean): Table {
  return {
    contentType: t.text,
    output: LINE_OUTPUT_FORMAT,
    input: {
      name: "table",
      async resolveHeader(files, inspectFile, fileSystems): Promise<CommandHeader | undefined> {
        const partitionNames = selectPartitionNames(files, names);
        const findPartitions = createColumnFinder(partitionNames);
        const resolver = new HeaderResolver(files, inspectFile, options);
        if (await resolver.isJsonLines()) {
          await resolver.checkFieldsOccur(names.filter((name) => !partitionNames.includes(name)));
          const partitionColumns = await inferJsonColumns(partitionNames, files, fileSystems);
          return { ...JSON_LINES_HEADER, partitionColumns, hintNames: [] };
        }
        const hintNames = names.filter((name) => findPartitions(name).length === 0);
        const header = await resolver.readCsvHeader(hintNames, keepsRows);
        const partitionColumns = partitionNames.map((name) => ({ name, isLiteral: false }));
        // Rows without a header keep their fields, since a reader finds them by position.
        return (
          header && {
            ...appendHeaderColumns(header, header.line === undefined ? [] : partitionNames),
            partitionColumns,
            hintNames,
          }
        );
      },
      openReader: (request) =>
        request.header?.delimiter === JSON_LINES_HEADER.delimiter
          ? openJsonCells(request, names, keepsRows)
          : openCsvCells(request, names, options, keepsRows),
    },
  };
}

/** The partition columns of the table, and those of the input paths themselves that are among `names`. */
function selectPartitionNames(files: readonly PartitionedFile[], names: readonly string[]): string[] {
  const partitionedFiles = files.filter((file) => file.baseDirectory);
  const tableNames = listPartitionNames(partitionedFiles.map(getPartitionTexts));
  const allNames = listPartitionNames(partitionedFiles.map(getAllPartitionTexts));
  const namedIndexes = names.flatMap(createColumnFinder(allNames));
  return allNames.filter((name, index) => tableNames.includes(name) || namedIndexes.includes(index));
}

async function inferJsonColumns(
  names: readonly string[],
  files: readonly PartitionedFile[],
  fileSystems: FileSystemRegistry,
): Promise<CommandHeader["partitionColumns"]> {
  if (names.length === 0) return [];
  const { findDirectoryColumns } = await import("../../planner/tables/partition-discovery.ts");
  const columns = await findDirectoryColumns({ name: "jsonl()" }, files, fileSystems, getAllPartitionTexts);
  const isLiteral = (value: unknown) => value === null || typeof value === "boolean" || Number.isFinite(value);
  return columns.flatMap(({ name, values }) =>
    names.includes(name) ? { name, isLiteral: values.every(isLiteral) } : [],
  );
}

class HeaderResolver {
  private readonly files: readonly PartitionedFile[];
  private readonly inspectFile: FileInspector;
  private readonly options: CsvOptions;

  constructor(files: readonly PartitionedFile[], inspectFile: FileInspector, options: CsvOptions) {
    this.files = files;
    this.inspectFile = inspectFile;
    this.options = options;
  }

  async isJsonLines(): Promise<boolean> {
    const { delimiter, skip } = this.options;
    for (const { path } of delimiter === undefined ? this.files : []) {
      const isJson = await this.inspectFile(path, async (request) => {
        const line = await readFirstLine(request, skip);
        if (JSON_PREFIX.test(line ?? "") && skip)
          throw createUsageError("this is JSON Lines, and --skip is for CSV", SKIP_LINE_HINT);
        return line === undefined ? undefined : JSON_PREFIX.test(line);
      });
      if (isJson !== undefined) return isJson;
    }
    return false;
  }

  /** Throws if one of `names` is in no line of any file. Any single line may lack a field. */
  async checkFieldsOccur(names: readonly string[]): Promise<void> {
    const missing = new Set(names);
    const seenNames = new Set<string>();
    let firstError: unknown;
    for (const file of this.files) {
      if (missing.size === 0) return;
      await this.inspectFile(file.path, async (request) => {
        const reader = await new LineReader({ ...request, end: Number.MAX_SAFE_INTEGER }, parseObject).open();
        while (missing.size > 0 && (await reader.fill())) {
          try {
            for (let object = reader.next(); object !== undefined && missing.size > 0; object = reader.next()) {
              for (const name of missing) if (getNestedField(object, name) !== undefined) missing.delete(name);
              addFieldNames(seenNames, object, missing);
            }
          } catch (error) {
            // The map task that reads this line applies `maxBadRecords` to it.
            if (!(error instanceof BadRecordError)) throw error;
            firstError ??= addErrorLocation(error, { file: file.path });
          }
        }
      });
    }
    const [name] = missing;
    if (name === undefined) return;
    if (seenNames.size === 0 && firstError) throw firstError;
    const [owner, location] = this.files.length > 1 ? ["input", {}] : ["file", { file: this.files[0]!.path }];
    const hint = `The ${owner}'s fields are ${formatNameList([...seenNames])}.`;
    throw addErrorLocation(createUsageError(`no line has the field ${formatValue(name)}`, hint), location);
  }

  /** The first header, with the other columns of later files. Unless `needsAllColumns`, it stops once it has `names`. */
  async readCsvHeader(names: readonly string[], needsAllColumns: boolean): Promise<TableHeader | undefined> {
    const { options } = this;
    const readHeader = reuseEqualHeaders(
      (request) => readCsvHeader(request, options, names),
      (header) => header.columns,
    );
    let union: TableHeader | undefined;
    let firstPath: string | undefined;
    const hasAllNames = () => names.map(createColumnFinder(union!.columns)).every(({ length }) => length === 1);
    for (const { path } of this.files) {
      await this.inspectFile(path, async (request) => {
        const header = await readHeader(request);
        if (header === undefined) return;
        union = union ? appendHeaderColumns(union, mergeColumnNames(union.columns, header.columns)) : header;
        firstPath ??= path;
      });
      if (union && (options.header === false || (!needsAllColumns && hasAllNames()))) break;
    }
    if (union === undefined || hasAllNames()) return union;
    const findColumns = createColumnFinder(union.columns);
    const invalidNames = names.filter((name) => findColumns(name).length !== 1);
    return this.inspectFile(firstPath!, (request) => readCsvHeader(request, options, names, invalidNames));
  }
}

/** Adds the names of `object`'s members, and those inside any member in which a `missing` name would be. */
function addFieldNames(
  names: Set<string>,
  object: Record<string, unknown>,
  missing: ReadonlySet<string>,
  prefix = "",
): void {
  for (const [member, value] of Object.entries(object)) {
    const name = prefix + member;
    if (names.size < MAX_LISTED_FIELDS) names.add(name);
    if (isPlainObject(value) && missing.values().some((each) => each.startsWith(`${name}.`)))
      addFieldNames(names, value, missing, `${name}.`);
  }
}

/** Returns the first non-blank line after the first `skipCount` lines: undefined if there is none, and "" if it is invalid. */
async function readFirstLine(request: ReadRequest, skipCount = 0): Promise<string | undefined> {
  let lineCount = 0;
  const parse: LineParser<string> = (chunk, start, end) =>
    lineCount++ < skipCount ? undefined : chunk.decodeUtf8(start, end).trim() || undefined;
  const reader = await new LineReader({ ...request, end: Number.MAX_SAFE_INTEGER }, parse).open();
  try {
    while (await reader.fill()) {
      const line = reader.next();
      if (line !== undefined) return line;
    }
    return undefined;
  } catch (error) {
    // The CSV reader reports this error later, with its location.
    if (!(error instanceof BadRecordError)) throw error;
    return "";
  }
}

/** Reads the header of one file, which `hintNames` locate below a title. Throws unless it has all of `requiredNames`. */
async function readCsvHeader(
  request: ReadRequest,
  options: CsvOptions,
  hintNames: readonly string[],
  requiredNames: readonly string[] = [],
): Promise<TableHeader | undefined> {
  try {
    const header = await readRawRowHeader(request, options, hintNames);
    if (header) for (const name of requiredNames) findColumn(name, header.columns, options);
    return header;
  } catch (error) {
    // The CSV error would suggest --skip, which JSON Lines does not support.
    if (options.delimiter === undefined && JSON_PREFIX.test((await readFirstLine(request, 1)) ?? ""))
      throw createUsageError("this is JSON Lines, but its first line is not JSON", SKIP_LINE_HINT);
    if (options.header === false) throw error;
    // If one of the names is misspelled, report that instead of the title.
    const guess = await guessHeaderBelowTitle(await new RowSampler(new TextChunk(request)).open(options), hintNames);
    if (guess) for (const name of hintNames) findColumn(name, guess.cells);
    throw error;
  }
}
