// `mapshard convert`: a `Dataset` that reads the files with their inferred types, and writes them in another format.
import { createLosslessJsonFormat, csv, jsonl, parquet } from "../../api/factories.ts";
import type { JobResult } from "../../driver/job-result.ts";
import { type RunOptions, resolveRunOptions } from "../../driver/options.ts";
import { requestsSingleFile } from "../../driver/output-target.ts";
import type { CsvOptions } from "../../formats/csv/options.ts";
import { type FileType, getFileType } from "../../formats/file-types.ts";
import type { OutputFormat } from "../../formats/format.ts";
import { STANDARD_STREAM } from "../../storage/file-system.ts";
import { FileSystemRegistry } from "../../storage/file-system-registry.ts";
import { createRecordType, t } from "../../types/t.ts";
import type { Field } from "../../types/type.ts";
import { createUsageError } from "../../util/errors.ts";
import { formatPath, formatValue } from "../../util/formatting.ts";
import type { LogicalNode } from "../logical-plan.ts";
import { writeDirectory, writeSingleFile } from "../write.ts";
import { analyzeText, getScanFields, joinPath, resolveColumns, selectNotes } from "./describe.ts";
import { TableInput } from "./table-input.ts";
import type { ColumnNote } from "./type-inference.ts";

export type OutputType = Exclude<FileType, "lines">;

export interface ConvertOptions extends Omit<RunOptions, "input" | "params" | "reducers"> {
  readonly output: string;
  /** Default: by the extension of `output`. */
  readonly to?: OutputType;
  /** Default: all columns. */
  readonly columns?: readonly string[];
  readonly guardFormulas?: boolean;
}

interface TypedScan {
  readonly scan: LogicalNode<"scan">;
  readonly fields: readonly Field[];
  readonly notes?: readonly ColumnNote[];
  readonly emptyTextColumns?: ReadonlySet<string>;
}

function getOutputType(output: string, to: OutputType | undefined): OutputType {
  const fileType = to ?? (output === STANDARD_STREAM ? "jsonl" : getFileType(output));
  if (fileType !== undefined && fileType !== "lines") return fileType;
  throw createUsageError(
    `Cannot choose a format for ${formatPath(output)}: its extension is not .csv, .tsv, .jsonl, .json or .parquet.`,
    "Change the extension, or set --to.",
  );
}

export async function convertFiles(
  inputPaths: readonly string[],
  csvOptions: CsvOptions,
  { to: requestedType, columns, guardFormulas, ...runOptions }: ConvertOptions,
): Promise<JobResult> {
  const { output, singleFile = "auto", ...writeOptions } = runOptions;
  const to = getOutputType(output, requestedType);
  const resolvedOptions = resolveRunOptions({ ...runOptions, singleFile, input: [] });
  const isSingleFile = await requestsSingleFile(resolvedOptions, new FileSystemRegistry());
  const { workers, memory, splitSize, encoding, maxBadRecords, tmp, signal, onProgress, onLog } = runOptions;
  const scanOptions = { workers, memory, splitSize, encoding, maxBadRecords, tmp, signal, onProgress, onLog };
  using input = new TableInput(csvOptions, scanOptions);
  await input.open(inputPaths);
  const typedScan = await createTypedScan(input, to, columns !== undefined);
  const { fields, notes = [] } = typedScan;
  const paths = columns && resolveColumns(fields, columns);
  const write = isSingleFile ? writeSingleFile : writeDirectory;
  const format = createOutputFormat(to, guardFormulas);
  const result = await write(selectColumns(typedScan, paths), output, format, writeOptions);
  return { ...result, notes: [...selectNotes(notes, paths), ...result.notes] };
}

/** Returns undefined for `.json`, whose array `writeFile` chooses by the extension. */
function createOutputFormat(to: OutputType, guardFormulas: boolean | undefined): OutputFormat | undefined {
  if (to === "csv" || to === "tsv") return csv({ delimiter: to === "tsv" ? "\t" : ",", guardFormulas });
  return to === "json" ? undefined : to === "parquet" ? parquet() : jsonl();
}

/** Infers types only if the output has others than the input. */
async function createTypedScan(input: TableInput, to: OutputType, selectsColumns: boolean): Promise<TypedScan> {
  const { formatName, csvOptions, jsonArrayPaths } = input;
  const untyped = { scan: input.scan, fields: getScanFields(input) };
  if (formatName === "Parquet") return untyped;
  // The rows of a JSON array cross a shuffle, whose encoding has no `JSON.rawJSON`.
  if (formatName === "JSON" && to === "jsonl" && !selectsColumns) return untyped;
  if (formatName === "CSV" && untyped.fields.length === 0) return untyped;

  const { decimal, thousands, dateOrder } = csvOptions;
  if (formatName === "CSV" && to.endsWith("sv") && (decimal ?? thousands ?? dateOrder) === undefined) {
    // Unlike an untyped cell, optional text distinguishes an empty field from "".
    const fields = untyped.fields.map(({ name }) => ({ name, type: t.text.optional() }));
    return { fields, scan: await input.createScan(csv(createRecordType(fields), (await input.sniffCsv()).options)) };
  }
  const schema = await analyzeText(input, to === "parquet" ? to : "text");
  if (schema.fields.length === 0) return untyped;
  const rowType = createRecordType(schema.fields);
  const isLossless = schema.readsJsonAsText || jsonArrayPaths.size > 0;
  const jsonFormat = isLossless ? createLosslessJsonFormat(rowType, jsonArrayPaths) : jsonl(rowType);
  return { ...schema, scan: await input.createScan(formatName === "CSV" ? csv(rowType, schema.csv) : jsonFormat) };
}

/** `paths` default to all columns. */
function selectColumns({ scan, fields, emptyTextColumns }: TypedScan, paths?: readonly Field[][]): LogicalNode {
  const columns = (paths ?? fields.map((field) => [field])).map((path) => {
    const name = joinPath(path);
    const { type } = path.at(-1)!;
    const isEmptyNull = emptyTextColumns?.has(name) === true;
    const isNullable = isEmptyNull || path.some((field) => field.type.modifiers.isNullable);
    return { name, type: isNullable ? type.optional() : type, path: path.map((field) => field.name), isEmptyNull };
  });
  const names = columns.map(({ name }) => name);
  const repeatedName = paths && names.find((name, index) => names.indexOf(name) < index);
  if (repeatedName !== undefined) throw createUsageError(`--columns names ${formatValue(repeatedName)} twice.`);
  if (columns.some(({ path, isEmptyNull }) => path.length > 1 || isEmptyNull))
    return { kind: "flatten", inputs: [scan], columns };
  return paths ? { kind: "select", inputs: [scan], columns: names } : scan;
}
