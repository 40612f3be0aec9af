// Adapts a user's output format to a dataset's rows, which are written as values with a null key.
import { bind, createVariable, joinCode, js, literal } from "../../codegen/code.ts";
import { compileCode } from "../../codegen/compile.ts";
import type { OutputFormat, RecordWriter, WriteRequest } from "../../formats/format.ts";
import { untypedFieldType } from "../../formats/text.ts";
import { dynamicType } from "../../types/dynamic.ts";
import { createRecordType, t } from "../../types/t.ts";
import { type Field, isPlainObject, type Type } from "../../types/type.ts";
import { LF } from "../../util/ascii.ts";
import { createJobError } from "../../util/errors.ts";
import { formatValue } from "../../util/formatting.ts";
import type { RowSchema } from "../logical-plan.ts";

/** Returns `format` with `write` of each of its writers replaced. */
function wrapWrite(
  format: OutputFormat,
  wrap: (write: RecordWriter["write"], request: WriteRequest) => RecordWriter["write"],
): OutputFormat {
  return {
    ...format,
    async openWriter(request) {
      const writer = await format.openWriter({ ...request, key: format.key, value: format.value });
      return { ...writer, write: wrap(writer.write, request) };
    },
  };
}

/** The types that `text()` writes exactly as it writes their values without a type. */
const PLAIN_TEXT_TYPES: readonly Type<unknown>[] = [t.text, t.int, t.long, t.boolean];

/** How `text()` or `sequenceFile()` writes rows. A type is undefined for values that are written without one. */
interface PairLayout {
  /** Whether each row is a `{ key, value }` pair or only a value. It is `"unknown"` if each row must be tested. */
  readonly shape: "pair" | "value" | "unknown";
  readonly key?: Type<unknown>;
  readonly value?: Type<unknown>;
}

function getPairLayout({ key, value }: OutputFormat, { columns }: RowSchema): PairLayout {
  if (columns === undefined) return { shape: "unknown", key, value };
  const getPlainType = (name: string) => {
    const type = columns.get(name);
    return type && PLAIN_TEXT_TYPES.includes(type.baseType) ? type : undefined;
  };
  if (columns.has("key") && columns.has("value") && (key !== undefined || columns.size === 2))
    return { shape: "pair", key: key ?? getPlainType("key"), value: value ?? getPlainType("value") };
  if (key !== undefined) return { shape: "unknown", key, value };
  const fields = Array.from(columns.keys(), (name) => ({ name, type: getPlainType(name) ?? untypedFieldType }));
  return { shape: "value", key: t.none, value: createRecordType(fields) };
}

/** The type by which `createPairFormat` writes a row, as far as it is declared or in `schema`. */
export function getPairRowType(format: OutputFormat, schema: RowSchema): Type<unknown> | undefined {
  const { shape, key = untypedFieldType, value = untypedFieldType } = getPairLayout(format, schema);
  return shape === "unknown" ? undefined : shape === "pair" ? t.record({ key, value }) : value;
}

/** For `text()` and `sequenceFile()`, which read rows as `{ key, value }`. Without types, any other row is a value. */
export function createPairFormat(format: OutputFormat, schema: RowSchema): OutputFormat {
  const { shape, key, value } = getPairLayout(format, schema);
  const isPair = (row: unknown) =>
    isPlainObject(row) && "key" in row && "value" in row && (key !== undefined || Object.keys(row).length === 2);
  const checkValue = (row: unknown) => {
    // `text()` would write no line for null.
    if (key === undefined && row !== null && row !== undefined) return row;
    throw createJobError(
      `${format.name} needs rows of the form { key, value }, not ${formatValue(row)}.`,
      "Add map((row) => ({ key: …, value: … })), or write another format.",
    );
  };
  const pairFormat = wrapWrite({ ...format, key, value }, (write) => {
    const writeRow = bind(write, "write");
    const writePair = js`${writeRow}(row.key ?? null, row.value ?? null)`;
    const writes = {
      pair: writePair,
      value: js`${writeRow}(null, row)`,
      unknown: js`${bind(isPair, "isPair")}(row) ? ${writePair} : ${writeRow}(null, ${bind(checkValue, "checkValue")}(row))`,
    };
    return compileCode(`${format.name} of rows`, js`(key, row) => ${writes[shape]}`);
  });
  return { ...pairFormat, key: undefined, value: schema.rowType ?? dynamicType, omitsKey: true };
}

/** For `jsonl()` of rows whose columns are unknown. */
export function omitColumns(format: OutputFormat, names: readonly string[]): OutputFormat {
  if (names.length === 0) return format;
  const patterns = joinCode(names.map((name) => js`[${literal(name)}]: ${createVariable("omitted")}`));
  return wrapWrite(format, (write) =>
    compileCode(`omit ${names}`, js`(key, { ${patterns}, ...rest }) => ${bind(write, "write")}(key, rest)`),
  );
}

/** Writes records of `fields` in `format`, which has no type of its own. */
export function createRecordFormat(
  format: OutputFormat,
  fields: readonly Field[],
  isSingleFile: boolean,
): OutputFormat {
  const typedFormat = format.withType!(createRecordType(fields));
  if (format.name === "jsonl()") return typedFormat;
  if (fields.length === 0) return createEmptyFormat(typedFormat);
  return isSingleFile && format.name === "csv()" ? quoteBlankRows(typedFormat, fields.length) : typedFormat;
}

/** Without columns, only a dataset without rows can be written. */
function createEmptyFormat(format: OutputFormat): OutputFormat {
  const write = () => {
    throw createJobError(`${format.name} needs at least one column, but the rows have none.`, "Write jsonl() instead.");
  };
  return format.isBinary
    ? { ...wrapWrite(format, () => write), validateOutput: undefined }
    : { ...format, openWriter: () => ({ write }) };
}

/** A reader skips a row of only delimiters, unless it is in a part file. With `""` as its first cell it is a record. */
function quoteBlankRows(format: OutputFormat, columnCount: number): OutputFormat {
  return wrapWrite(format, (write, { sink }) => (key, row) => {
    const start = sink.length;
    write(key, row);
    if (sink.length - start !== columnCount) return;
    const delimiters = Buffer.from(sink.bytes.subarray(start, sink.length - 1));
    sink.length = start;
    sink.writeAscii('""');
    sink.writeBytes(delimiters);
    sink.writeByte(LF);
  });
}
