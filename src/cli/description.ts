// The outputs of `mapshard describe`: a table, a TypeScript module, and JSON.
import type { ColumnDescription, TableDescription } from "../dataset/describe/describe.ts";
import type { CsvOptions } from "../formats/csv/options.ts";
import { formatTable, joinParagraphs } from "../report/terminal.ts";
import type { Field, Type } from "../types/type.ts";
import { createUsageError } from "../util/errors.ts";
import { escapeControlCharacters, formatCount, formatExcerpt, pluralize } from "../util/formatting.ts";

const NAME_WIDTH = 40;
/** Enough for a timestamp with nanoseconds. */
const EXTREME_WIDTH = 30;
const TEXT_EXTREME_WIDTH = 20;
const EXAMPLES_WIDTH = 40;
const FACTORY_NAMES = { CSV: "csv", JSON: "jsonl", Parquet: "parquet" } as const;

export async function formatDescription(description: TableDescription): Promise<string> {
  const { format, fileCount, rowCount, fields, csvOptions = {}, columns, notes } = description;
  const counts = [pluralize(fileCount, "file"), pluralize(rowCount, "row"), pluralize(fields.length, "column")];
  const headline = [format, ...counts, ...formatOptions(csvOptions)].join(", ");
  const header = ["column", "type", "nulls", "distinct", "min", "max", "examples"];
  const table = columns.length > 0 ? await formatTable([header, ...columns.map(formatColumn)], "llrrlll") : [];
  const hasEstimate = columns.some(({ isDistinctCountExact }) => isDistinctCountExact === false);
  const legend = hasEstimate ? ["~ marks an estimate, with a standard error of about 1%."] : [];
  return joinParagraphs([[headline], table, [...legend, ...notes]]);
}

function formatColumn(column: ColumnDescription): string[] {
  const { name, type, nullCount, distinctCount, isDistinctCountExact, min, max, examples = [] } = column;
  const isText = type.descriptor.kind === "text";
  const formatExtreme = (text: string | undefined) =>
    text === undefined ? "" : formatExcerpt(quoteIfUnclear(text), isText ? TEXT_EXTREME_WIDTH : EXTREME_WIDTH);
  return [
    formatExcerpt(quoteIfUnclear(name), NAME_WIDTH),
    getShortTypeName(type)
      .slice("t.".length)
      .replace(/\.\w+\("(\w+)"\)/g, (_, argument) => (argument === "microseconds" ? "" : ` (${argument})`)),
    formatCount(nullCount),
    distinctCount === undefined ? "" : (isDistinctCountExact ? "" : "~") + formatCount(distinctCount),
    formatExtreme(min),
    formatExtreme(max),
    formatExcerpt(examples.map(quoteIfUnclear).join(", "), EXAMPLES_WIDTH),
  ];
}

function quoteIfUnclear(text: string): string {
  return /^$|^\s|\s$|,/.test(text) ? `"${text}"` : text;
}

/** Omits `.optional()`, and the members of a record or an array, which have rows of their own. */
function getShortTypeName({ descriptor: { kind }, baseType }: Type<unknown>): string {
  return kind === "record" || kind === "array" || kind === "json" ? `t.${kind}` : baseType.name;
}

export function formatDescriptionJson({ fields: _fields, columns, ...description }: TableDescription): string {
  const namedColumns = columns.map((column) => ({ ...column, type: getShortTypeName(column.type) }));
  const json = JSON.stringify({ ...description, columns: namedColumns }, undefined, 2);
  return `${json.split("\n").map(escapeControlCharacters).join("\n")}\n`;
}

export function formatDeclaration({ format, fields, csvOptions = {}, notes }: TableDescription): string {
  if (fields.length === 0) throw createUsageError("--schema needs a column, but the input has none.");
  const factoryName = FACTORY_NAMES[format];
  const options = formatOptions(csvOptions);
  // Fields bind by position if there is no header, but JavaScript moves names such as 2024 to the front of an object.
  const isMoved = ({ name }: Field, index: number) =>
    csvOptions.header === false && /^\d+$/.test(name) && name !== String(index + 1);
  const orderedFields = fields.map((field, index) =>
    isMoved(field, index) ? { ...field, name: `_${field.name}` } : field,
  );
  return joinParagraphs([
    [`import { ${factoryName}, t } from "mapshard";`],
    [...notes.map((note) => `// ${note}`), `export const Row = ${formatRecord(orderedFields, "")};`],
    [`export const format = ${factoryName}(Row${options.length > 0 ? `, { ${options.join(", ")} }` : ""});`],
  ]);
}

function formatRecord(fields: readonly Field[], indent: string): string {
  const formatName = (name: string) => (/^[A-Za-z_$][\w$]*$/.test(name) ? name : formatLiteral(name));
  const lines = fields.map(({ name, type }) => `${indent}  ${formatName(name)}: ${formatType(type, `${indent}  `)},\n`);
  return `t.record({\n${lines.join("")}${indent}})`;
}

function formatType({ descriptor, modifiers, name }: Type<unknown>, indent: string): string {
  const suffix = modifiers.isNullable ? ".optional()" : "";
  if (descriptor.kind === "record") return formatRecord(descriptor.fields, indent) + suffix;
  return descriptor.kind === "array" ? `t.array(${formatType(descriptor.itemType, indent)})${suffix}` : name;
}

/** Omits the options that are undefined, and `header: true`, which is the default of the flag. */
function formatOptions({ header, ...options }: CsvOptions): string[] {
  return Object.entries({ ...options, header: header ? undefined : header })
    .filter(([, value]) => value !== undefined)
    .map(
      ([name, value]) =>
        `${name}: ${Array.isArray(value) ? `[${value.map(formatLiteral).join(", ")}]` : formatLiteral(value)}`,
    );
}

function formatLiteral(value: unknown): string {
  return escapeControlCharacters(JSON.stringify(value));
}
