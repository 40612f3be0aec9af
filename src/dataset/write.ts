// The actions `write` and `writeFile`. operators/write.ts plans their final stage.

import { csv, jsonl, lines, parquet } from "../api/factories.ts";
import type { JobResult } from "../driver/job-result.ts";
import { type Path, toPathString } from "../driver/options.ts";
import { type FileType, getFileType, KNOWN_EXTENSIONS } from "../formats/file-types.ts";
import type { OutputFormat } from "../formats/format.ts";
import { findCodecByPath } from "../io/compression/codecs.ts";
import { isValidPartitionColumn, MAX_COLUMN_BYTES } from "../partitioners/dynamic-partitions.ts";
import { STANDARD_STREAM } from "../storage/file-system.ts";
import { hasTrailingSeparator } from "../storage/paths.ts";
import { isPlainObject } from "../types/type.ts";
import { createUsageError } from "../util/errors.ts";
import { formatPath, formatValue } from "../util/formatting.ts";
import { parseSize } from "../util/numbers.ts";
import { validateActionOptions, type WriteFileOptions, type WriteOptions } from "./action-options.ts";
import { validateColumns } from "./arguments.ts";
import type { LogicalNode } from "./logical-plan.ts";
import { runQuery } from "./run-query.ts";

const FORMATS_BY_FILE_TYPE: Readonly<Record<FileType, () => OutputFormat>> = {
  csv: () => csv(),
  tsv: () => csv({ delimiter: "\t" }),
  jsonl: () => jsonl(),
  json: () => jsonl(),
  parquet: () => parquet(),
  lines: () => lines(),
};

export async function writeDirectory(
  root: LogicalNode,
  directory: Path,
  format: OutputFormat = createDirectoryFormat(directory),
  options: WriteOptions<never> = {},
): Promise<JobResult> {
  validateFormat(format, "write");
  validateActionOptions(options, "write", ["partitionBy", "maxFileSize", "overwrite", "compress", "saveKeys"]);
  const { partitionBy = [], ...runOptions } = options;
  const partitionColumns = validatePartitionColumns([partitionBy].flat());
  const isSingleFile = directory === STANDARD_STREAM;
  if (isSingleFile && partitionColumns.length > 0)
    throw createUsageError("write's partitionBy needs an output directory, not standard output.");
  const maxFileSize = options.maxFileSize === undefined ? undefined : parseSize(options.maxFileSize, "maxFileSize");
  const layout = { partitionColumns, maxFileSize, isSingleFile, isCompressed: options.compress !== undefined };
  return (await runQuery({ root, output: format, layout }, { ...runOptions, output: directory })).result;
}

export async function writeSingleFile(
  root: LogicalNode,
  path: Path,
  userFormat?: OutputFormat,
  options: WriteFileOptions = {},
): Promise<JobResult> {
  if (userFormat !== undefined) validateFormat(userFormat, "writeFile");
  validateActionOptions(options, "writeFile", ["overwrite", "compress"]);
  const output = toPathString(path);
  if (output === "" || hasTrailingSeparator(String(path)))
    throw createUsageError(
      `writeFile needs the path of a file, not ${formatValue(String(path))}.`,
      "For a directory, call write.",
    );
  const fileType = output === STANDARD_STREAM ? "jsonl" : getFileType(output);
  const format = userFormat ?? (fileType && FORMATS_BY_FILE_TYPE[fileType]());
  if (format === undefined)
    throw createUsageError(
      `Cannot choose a format for ${formatPath(output)}: its extension is not ${KNOWN_EXTENSIONS}.`,
      "Pass a format to writeFile, such as csv() or jsonl().",
    );
  const isCompressed = options.compress !== undefined || findCodecByPath(output) !== undefined;
  const isJsonArray = userFormat === undefined && fileType === "json";
  const layout = { isSingleFile: true, isCompressed, isJsonArray };
  return (await runQuery({ root, output: format, layout }, { ...options, output, singleFile: true })).result;
}

/** The table format that a name such as `sales.parquet` implies, or else JSON Lines. */
function createDirectoryFormat(directory: Path): OutputFormat {
  const fileType = getFileType(String(directory));
  return fileType === undefined || fileType === "lines" ? jsonl() : FORMATS_BY_FILE_TYPE[fileType]();
}

function validateFormat(format: OutputFormat, methodName: string): void {
  if (typeof format?.openWriter === "function") return;
  const isOptions = isPlainObject(format) && !("openReader" in format);
  throw createUsageError(
    `${methodName}'s format must be an output format such as csv() or parquet(), not ${isOptions ? formatValue(format) : (format?.name ?? formatValue(format))}.`,
    isOptions ? `The options are the third argument: ${methodName}(path, undefined, options).` : undefined,
  );
}

function validatePartitionColumns(columns: readonly unknown[]): string[] {
  const names = columns.length === 0 ? [] : validateColumns(columns, "write's partitionBy");
  const invalidName = names.find((name) => !isValidPartitionColumn(name));
  if (invalidName === undefined) return names;
  throw createUsageError(
    `write's partitionBy needs non-empty column names of at most ${MAX_COLUMN_BYTES} bytes when escaped, not ${formatValue(invalidName)}.`,
  );
}
