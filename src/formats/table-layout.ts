// Reads the files of one input as one table: adds the columns of `name=value` directories, and the fields that a file
// lacks. The file's own reader gets a type without them, so no format has code for either.
import { bind, type Code, js } from "../codegen/code.ts";
import { compileCode } from "../codegen/compile.ts";
import { memoizeByOwner } from "../codegen/specialization.ts";
import { parsePartitionPath } from "../storage/partition-paths.ts";
import { generateComposite, generateFieldAccess } from "../types/composite-code.ts";
import { indexFields } from "../types/field-path.ts";
import { convertFromJson, parseText } from "../types/json.ts";
import { type Field, isPlainObject } from "../types/type.ts";
import { BadRecordError, createJobError } from "../util/errors.ts";
import { formatValue } from "../util/formatting.ts";
import { generateCompletion, omitFields } from "./absent-fields.ts";
import type { InputFormat, ReadRequest, RecordReader, TableLayout, UndeclaredColumns } from "./format.ts";
import { bindMilliseconds } from "./output-timestamps.ts";
import type { RecordSource } from "./record-source.ts";

/** Builds each row from a stored record and `values`. Its code serves all files, so each reader first sets its own. */
interface RowBuilder {
  readonly current: { values: readonly unknown[] };
  readonly build: (record: unknown) => unknown;
}

/** By `ReadRequest.cacheKey`. */
const absentNamesByFile = new WeakMap<object, readonly string[]>();

export async function openTableReader(
  format: InputFormat<unknown>,
  request: ReadRequest,
  layout: TableLayout,
): Promise<RecordReader<unknown>> {
  const reader = await openDeclaredFields(format, { ...request, layout: undefined }, layout);
  const { undeclaredColumns: columns } = layout;
  if (columns === undefined) return reader;
  const builder = memoizeByOwner(format, JSON.stringify([columns.names, columns.storedNames]), () =>
    compileRowBuilder(columns.names, (generateValue) => generateUndeclaredRow(columns, generateValue)),
  );
  return addColumns(reader, builder, columns.valuesByPath.get(request.path)!);
}

async function openDeclaredFields(
  format: InputFormat<unknown>,
  request: ReadRequest,
  { partitionFields, optionalFields }: TableLayout,
): Promise<RecordReader<unknown>> {
  if (partitionFields.length + optionalFields.length === 0) return format.openReader(request);
  const { file, cacheKey = file, path, isJobOutput } = request;
  if (!absentNamesByFile.has(cacheKey)) {
    const partitionNames = partitionFields.map(({ name }) => name);
    absentNamesByFile.set(cacheKey, (await format.findAbsentFields!(request, partitionNames, optionalFields)) ?? []);
  }
  const absentNames = absentNamesByFile.get(cacheKey)!;
  if (absentNames.length === 0) return format.openReader(request);

  const type = format.record!;
  const { storedFormat, builder, fieldsByKey } = memoizeByOwner(format, JSON.stringify(absentNames), () => ({
    storedFormat: format.withType!(omitFields(type, absentNames)),
    builder: compileRowBuilder(absentNames, (generateValue) => generateCompletion(type, absentNames, generateValue)),
    fieldsByKey: indexFields(type),
  }));
  const texts = parsePartitionPath(path);
  const values = absentNames.map((key) => {
    const partition = partitionFields.find(({ name }) => name === key);
    return parsePartitionValue(
      fieldsByKey.get(key)!,
      (partition && texts.get(partition.directoryName)) ?? null,
      isJobOutput,
    );
  });
  return addColumns(await storedFormat.openReader(request), builder, values);
}

/** Parses the text of a directory as the type of `field`. Null gives the field's default, if it has one. */
export function parsePartitionValue({ name, type }: Field, text: string | null, isJobOutput = false): unknown {
  try {
    if (text === null || type.descriptor.kind === "text") return convertFromJson(type, text);
    return parseText(isJobOutput ? bindMilliseconds(type) : type, text);
  } catch (error) {
    if (!(error instanceof BadRecordError)) throw error;
    const hint = text === null ? "If it may be null, add .optional() to its type." : error.hint;
    throw createJobError(`in the directory column ${formatValue(name)}, ${error.message}`, hint);
  }
}

function compileRowBuilder(
  names: readonly string[],
  generate: (generateValue: (name: string) => Code) => Code,
): RowBuilder {
  const current = { values: [] };
  const row = generate((name) => js`${bind(copyValue)}(${bind(current, "current")}.values[${names.indexOf(name)}])`);
  return { current, build: compileCode(`add columns ${names}`, js`(record) => ${row}`) };
}

/** A callback may modify its row, so rows must not share a Date, an array or a record. */
function copyValue(value: unknown): unknown {
  return typeof value === "object" && value !== null ? copyObject(value) : value;
}

function copyObject(value: object): unknown {
  if (value instanceof Date || value instanceof Uint8Array) return structuredClone(value);
  if (Array.isArray(value)) return value.map(copyValue);
  if (!isPlainObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([name, field]) => [name, copyValue(field)]));
}

function generateRow(names: readonly string[], generateField: (name: string) => Code): Code {
  const fields = names.map((name) => ({ name }));
  return generateComposite({ kind: "record", fields }, ({ name }) => generateField(name), js`record`);
}

function generateStoredField(name: string): Code {
  return generateFieldAccess(js`record`, { kind: "record", fields: [] }, { name });
}

/** A value in the stored record takes precedence. */
function generateUndeclaredRow({ names, storedNames }: UndeclaredColumns, generateValue: (name: string) => Code): Code {
  if (storedNames === undefined) {
    const columns = generateRow(names, (name) => js`${generateStoredField(name)} ?? ${generateValue(name)}`);
    return js`${bind(isPlainObject)}(record) ? { ...record, ...${columns} } : record`;
  }
  return generateRow([...new Set([...storedNames, ...names])], (name) => {
    if (!storedNames.includes(name)) return generateValue(name);
    const stored = generateStoredField(name);
    // The cell is empty in the CSV files that lack the column.
    return names.includes(name) ? js`${stored} || (${generateValue(name)} ?? "")` : stored;
  });
}

function addColumns(
  reader: RecordReader<unknown>,
  { current, build }: RowBuilder,
  values: readonly unknown[],
): RecordReader<unknown> {
  const buildRow = (record: unknown) => {
    current.values = values;
    return build(record);
  };
  return mapRecords(reader, buildRow, (source) => ({
    ...source,
    canScan() {
      current.values = values;
      return source.canScan();
    },
    generateCode(loop) {
      const code = source.generateCode(loop);
      return { ...code, record: js`${bind(build, "addColumns")}(${code.record})` };
    },
  }));
}

/** Returns a reader of the results of `convert`. `convertSource` must do the same in a fused loop. Default: no fused loop. */
export function mapRecords<From, To>(
  reader: RecordReader<From>,
  convert: (record: From) => To,
  convertSource?: (source: RecordSource) => RecordSource,
): RecordReader<To> {
  return {
    fill: () => reader.fill(),
    next() {
      const record = reader.next();
      return record === undefined ? undefined : convert(record);
    },
    get offset() {
      return reader.offset;
    },
    get filteredRecordCount() {
      return reader.filteredRecordCount;
    },
    getByteOffset: reader.getByteOffset?.bind(reader),
    startOffset: reader.startOffset,
    skippedRows: reader.skippedRows,
    unit: reader.unit,
    getRawRecord: () => reader.getRawRecord(),
    readRawRecords: reader.readRawRecords?.bind(reader),
    getSource() {
      const source = convertSource && reader.getSource?.();
      return source && convertSource!(source);
    },
  };
}
