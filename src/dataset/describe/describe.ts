// `mapshard describe`: runs the statistics query, infers the schema from its result, and describes each column.
import { deserialize } from "node:v8";
import type { CsvOptions } from "../../formats/csv/options.ts";
import { Cell } from "../../formats/table/cell.ts";
import { getPartitionTexts } from "../../storage/partition-paths.ts";
import { writeIsoTime } from "../../types/datetime/iso-8601.ts";
import { findFieldPath } from "../../types/field-path.ts";
import { toShortestFloat } from "../../types/floats.ts";
import { formatNameList } from "../../types/header.ts";
import { parseText } from "../../types/json.ts";
import { createRecordType, t } from "../../types/t.ts";
import { type Field, isDateTime, isNumeric, type Type } from "../../types/type.ts";
import { ByteSink } from "../../util/bytes.ts";
import { BadRecordError, createUsageError } from "../../util/errors.ts";
import { formatValue } from "../../util/formatting.ts";
import { clamp, KB, MB, sumBy } from "../../util/numbers.ts";
import type { ActionOptions } from "../action-options.ts";
import { iterateRows } from "../actions.ts";
import type { StatisticsRow } from "./collectors.ts";
import { CELL, ColumnStatistics, HAS_FALSE, HAS_TRUE, NUMBER, OBJECT } from "./column-statistics.ts";
import { type TableFormatName, TableInput } from "./table-input.ts";
import {
  type ColumnNote,
  type InferenceOptions,
  type InferredSchema,
  inferSchema,
  isNumberWord,
} from "./type-inference.ts";

/** Fewer than a job's default, because the statistics of each split start empty, and the main thread merges them. */
const SPLIT_COUNT = 16;
const SPLIT_BYTES_PER_COLUMN = 64 * KB;
const MAX_SPLIT_BYTES = 64 * MB;

export interface TableDescription {
  readonly format: TableFormatName;
  readonly fileCount: number;
  readonly rowCount: number;
  readonly fields: readonly Field[];
  /** For CSV: the options with which `fields` read the files. */
  readonly csvOptions?: CsvOptions;
  readonly columns: readonly ColumnDescription[];
  readonly notes: readonly string[];
}

/** A column, a nested field such as `repo.name`, or the items of an array such as `tags[]`. */
export interface ColumnDescription {
  readonly name: string;
  readonly type: Type<unknown>;
  readonly nullCount: number;
  /** The remaining members are only for scalar types. */
  readonly distinctCount?: number;
  readonly isDistinctCountExact?: boolean;
  readonly min?: string;
  readonly max?: string;
  readonly examples?: readonly string[];
}

/** `columnNames` default to all columns. */
export async function describeFiles(
  inputPaths: readonly string[],
  csvOptions: CsvOptions,
  options: ActionOptions,
  columnNames?: readonly string[],
): Promise<TableDescription> {
  using input = new TableInput(csvOptions, options);
  await input.open(inputPaths);
  const { formatName, scan } = input;
  const { root, fields, csv, notes } =
    formatName === "Parquet" ? await analyzeParquet(input, columnNames) : await analyzeText(input, "declaration");
  const paths = columnNames ? resolveColumns(fields, columnNames) : fields.map((field) => [field]);
  const describer = new ColumnDescriber(csv);
  const columns = paths.flatMap((path) => {
    const statistics = path.reduce<ColumnStatistics | undefined>((parent, { name }) => parent?.fields?.get(name), root);
    return describer.describe(joinPath(path), path.at(-1)!.type, statistics, root.valueCount);
  });
  const arrayNotes = input.jsonArrayPaths.size > 0 ? ["jsonl() does not read a JSON array: convert it to .jsonl."] : [];
  return {
    format: formatName,
    fileCount: scan.files.length,
    rowCount: root.valueCount,
    fields,
    csvOptions: formatName === "CSV" ? csv : undefined,
    columns,
    notes: [...selectNotes(notes, columnNames && paths), ...arrayNotes],
  };
}

/** Returns the fields that lead to each of `names`. */
export function resolveColumns(fields: readonly Field[], names: readonly string[]): Field[][] {
  const rowType = createRecordType(fields);
  const listNames = ({ name, type: { descriptor } }: Field): string[] =>
    descriptor.kind === "record" ? descriptor.fields.flatMap(listNames).map((rest) => `${name}.${rest}`) : [name];
  return names.map((name) => {
    const path = findFieldPath(rowType, name);
    if (path) return path;
    const hint = `The columns are ${formatNameList(fields.flatMap(listNames))}.`;
    throw createUsageError(`--columns names ${formatValue(name)}, but there is no such column.`, hint);
  });
}

export function joinPath(path: readonly Field[]): string {
  return path.map(({ name }) => name).join(".");
}

/** The notes on the columns of `paths`. Default: on all columns. */
export function selectNotes(notes: readonly ColumnNote[], paths?: readonly Field[][]): string[] {
  return notes.filter(({ column }) => paths?.some(([top]) => top!.name === column) ?? true).map(({ text }) => text);
}

export function getScanFields({ scan }: TableInput): Field[] {
  return Array.from(scan.schema.columns ?? [], ([name, type]) => ({ name, type: type ?? t.json() }));
}

type Analysis = InferredSchema & { readonly root: ColumnStatistics };

/** The footers have the types, so only the statistics of `columnNames` are needed. */
async function analyzeParquet(input: TableInput, columnNames?: readonly string[]): Promise<Analysis> {
  const allFields = getScanFields(input);
  const fields = columnNames ? [...new Set(resolveColumns(allFields, columnNames).map(([top]) => top!))] : allFields;
  const root = await collectStatistics(input, fields);
  return { root, fields: allFields, csv: {}, notes: [], emptyTextColumns: new Set(), readsJsonAsText: false };
}

/** Reads all rows of CSV or JSON, and infers their schema. */
export async function analyzeText(input: TableInput, target: InferenceOptions["target"]): Promise<Analysis> {
  const root = await collectStatistics(input, getScanFields(input));
  const { options, storedColumns, ...structure } = await input.sniffCsv();
  const isPartition = ([name, { kinds }]: [string, ColumnStatistics]) => kinds === CELL && !storedColumns.has(name);
  const partitionColumns = new Set([...(root.fields ?? [])].filter(isPartition).map(([name]) => name));
  const isCsv = input.formatName === "CSV";
  const schema = inferSchema(root, { ...structure, isCsv, csv: options, partitionColumns, target });
  const headerNotes = isCsv && input.csvOptions.header !== false ? checkHeader(schema.fields) : [];
  return { ...schema, root, notes: [...headerNotes, ...schema.notes] };
}

async function collectStatistics(input: TableInput, fields: readonly Field[]): Promise<ColumnStatistics> {
  const { scan, formatName, csvOptions, options } = input;
  const valueKind = ({ CSV: "cells", JSON: "json", Parquet: "typed" } as const)[formatName];
  const root = new ColumnStatistics();
  root.mergeKinds(OBJECT);
  const rowCountsByPath = new Map<string, number>();
  const targetBytes = Math.max(
    sumBy(scan.files, ({ size }) => size) / SPLIT_COUNT,
    fields.length * SPLIT_BYTES_PER_COLUMN,
  );
  const splitSize = options.splitSize ?? clamp(Math.ceil(targetBytes), MB, MAX_SPLIT_BYTES);
  const node = { kind: "describe", inputs: [scan], valueKind, fields, nulls: csvOptions.nulls } as const;
  for await (const text of iterateRows(node, { ...options, splitSize })) {
    const row: StatisticsRow = deserialize(Buffer.from(text as string, "base64"));
    if ("column" in row) root.getField(row.name)!.merge(row.column);
    else {
      root.valueCount += row.rowCount;
      for (const [path, count] of row.rowCountsByPath)
        rowCountsByPath.set(path, (rowCountsByPath.get(path) ?? 0) + count);
    }
  }
  if (formatName === "JSON") addPartitionColumns(root, input, rowCountsByPath);
  return root;
}

/** A member of the lines takes precedence over a directory of its name. */
function addPartitionColumns(
  root: ColumnStatistics,
  { scan }: TableInput,
  rowCounts: ReadonlyMap<string, number>,
): void {
  const storedNames = new Set(root.fields?.keys());
  const cell = new Cell();
  for (const file of scan.files)
    for (const [name, text] of getPartitionTexts(file)) {
      const rowCount = rowCounts.get(file.path) ?? 0;
      if (storedNames.has(name) || rowCount === 0) continue;
      const column = root.getField(name)!;
      if (!text) continue;
      cell.setText(text);
      column.addCell(cell.source, 0, cell.end);
      column.valueCount += rowCount - 1;
    }
}

/** A name that is a value of its own column suggests that the file has no header. Years name the columns of a pivot table. */
function checkHeader(fields: readonly Field[]): ColumnNote[] {
  const isValue = ({ name, type }: Field) => {
    if (!/\d/.test(name) || /^(?:19|20)\d\d$/.test(name) || type.descriptor.kind === "text") return false;
    try {
      return parseText(type, name) !== null;
    } catch (error) {
      if (error instanceof BadRecordError) return false;
      throw error;
    }
  };
  const column = fields.find(isValue)?.name;
  if (column === undefined) return [];
  return [
    { column, text: `The name ${formatValue(column)} looks like a value. If there is no header, add --no-header.` },
  ];
}

class ColumnDescriber {
  private readonly csv: CsvOptions;

  constructor(csv: CsvOptions) {
    this.csv = csv;
  }

  /** `slotCount` is the number of rows or array items, including those in which a parent is null. */
  describe(name: string, type: Type<unknown>, column = new ColumnStatistics(), slotCount: number): ColumnDescription[] {
    const { descriptor } = type;
    const nullWords = [...column.nullWordCounts].filter(([word]) => this.isNull(word, type));
    const valueCount = column.valueCount - sumBy(nullWords, ([, count]) => count);
    const counts = { name, type, nullCount: Math.max(slotCount - valueCount, 0) };
    if (descriptor.kind === "json") return [{ ...counts, examples: column.examples }];
    if (descriptor.kind === "array")
      return [counts, ...this.describe(`${name}[]`, descriptor.itemType, column.item, column.itemCount)];
    if (descriptor.kind === "record") {
      const describeField = (field: Field) =>
        this.describe(`${name}.${field.name}`, field.type, column.fields?.get(field.name), slotCount);
      return [counts, ...descriptor.fields.flatMap(describeField)];
    }
    const [min, max] = valueCount > 0 ? this.formatExtremes(type, column) : [];
    const { distinctValues, examples, nullWordCounts } = column;
    const formatExample = (text: string) =>
      descriptor.kind === "float"
        ? formatNumber(Number(text), type)
        : descriptor.kind === "instant" && column.kinds === NUMBER
          ? formatNumber(BigInt(text), type)
          : text;
    const distinctCount = Math.min(distinctValues.getCount() - nullWords.length, valueCount);
    return [
      {
        ...counts,
        distinctCount,
        isDistinctCountExact: distinctValues.isExact,
        min,
        max,
        examples: examples.length > 0 ? examples.map(formatExample) : [...nullWordCounts.keys()],
      },
    ];
  }

  private isNull(word: string, type: Type<unknown>): boolean {
    if (type.descriptor.kind === "text") return false;
    return !isNumberWord(word, type) || this.csv.nulls?.includes(word.trim()) === true;
  }

  private formatExtremes(type: Type<unknown>, column: ColumnStatistics): string[] {
    const { descriptor } = type;
    const { numbers, times, kinds, booleans } = column;
    if (kinds === NUMBER || isNumeric(descriptor)) {
      const range = kinds === CELL && this.csv.decimal === "," && numbers.comma.isValid ? numbers.comma : numbers.point;
      return range.getExtremes().map((value) => formatNumber(value, type));
    }
    if (descriptor.kind === "boolean") return [(booleans & HAS_FALSE) === 0, (booleans & HAS_TRUE) !== 0].map(String);
    if (!isDateTime(descriptor) || !times.isValid) return column.getTextExtremes() ?? [];
    const { min, minNanoseconds, max, maxNanoseconds } = times.getRange(descriptor.dateOrder);
    const texts = [formatTime(min, minNanoseconds), formatTime(max, maxNanoseconds)];
    return descriptor.kind === "date" ? texts.map((text) => text.slice(0, text.indexOf("T"))) : texts;
  }
}

/** An instant of a Parquet file is epoch nanoseconds. */
function formatNumber(value: number | bigint, { descriptor }: Type<unknown>): string {
  if (descriptor.kind === "instant") return String(new Temporal.Instant(BigInt(value)));
  if (descriptor.kind === "decimal") return Number(value).toFixed(descriptor.scale);
  return String(descriptor.kind === "float" ? toShortestFloat(Number(value)) : value);
}

function formatTime(milliseconds: number, nanoseconds: number): string {
  const sink = new ByteSink();
  writeIsoTime(sink, milliseconds, nanoseconds);
  return sink.getWrittenBytes().toString();
}
