// Reads selected columns of CSV as byte ranges, with no allocation per row.
import { parsePartitionPath } from "../../storage/partition-paths.ts";
import { createColumnFinder, formatNameList, InternedHeader } from "../../types/header.ts";
import type { RawRow } from "../../types/row.ts";
import { textCodec } from "../../types/strings.ts";
import { type Field, Type } from "../../types/type.ts";
import { ByteSink } from "../../util/bytes.ts";
import { createUsageError } from "../../util/errors.ts";
import { formatValue } from "../../util/formatting.ts";
import { mergeColumnNames } from "../column-union.ts";
import type { CsvOptions } from "../csv/options.ts";
import { createConformingParser, getRowEnd } from "../csv/raw-rows.ts";
import { EMPTY_READER, openCsvReader } from "../csv/reader.ts";
import { compileRowParser, type RowParser } from "../csv/row-parser.ts";
import { getCsvSchema } from "../csv/sniffer.ts";
import type { ReadRequest, RecordReader } from "../format.ts";
import { TextChunk } from "../text-chunk.ts";
import { type Cell, type CommandHeader, createTableRow, type TableRow } from "./cell.ts";

/** With `keepsRows`, `TableRow.content` has the columns and the dialect of the input's header, as a `t.row` has. */
export async function openCsvCells(
  request: ReadRequest,
  names: readonly string[],
  options: CsvOptions,
  keepsRows: boolean,
): Promise<RecordReader<TableRow<Cell>>> {
  const chunk = TextChunk.acquire(request);
  const header = request.header as CommandHeader;
  const schema = await getCsvSchema(chunk, undefined, options, header?.hintNames);
  if (schema === undefined) return EMPTY_READER;
  const hasHeader = options.header !== false;
  if (hasHeader) mergeColumnNames(header.columns, schema.columns);
  const partitionTexts = parsePartitionPath(request.path);
  const findPartitions = createColumnFinder(header.partitionColumns.map(({ name }) => name));
  const getAbsentText = (name: string) =>
    partitionTexts.get(header.partitionColumns[findPartitions(name)[0]!]?.name as string) ?? "";
  const findStoredColumns = createColumnFinder(schema.columns);
  const isAbsent = (name: string) =>
    findStoredColumns(name).length === 0 && (hasHeader || findPartitions(name).length > 0);

  const [row, cells] = createTableRow(
    names.map((name) => (isAbsent(name) ? name : findColumn(name, schema.columns, options))),
    chunk,
  );
  for (const [column, cell] of cells) {
    if (typeof column === "string") cell.setText(getAbsentText(column));
    else cell.hasAmbiguousPoint = schema.ambiguousPointColumns.has(column);
  }
  const binding = schema.columns.map((_, column) =>
    cells.has(column) ? createCellField(column, cells.get(column)!) : undefined,
  );
  const getSlice = (column: string) => cells.get(Number(column));
  const { parse: scan } = compileRowParser(chunk, undefined, binding, schema, {}, { getSlice });
  const rewrite =
    keepsRows &&
    createConformingParser(schema, InternedHeader.intern(header), scan, hasHeader ? getAbsentText : undefined);
  // Only built-in commands read cells, and their `map` has no side effects.
  return openCsvReader({ ...request, requiresExactStart: false }, chunk, schema, {
    parse: rewrite ? createRewritingParser(row, rewrite) : createPassThroughParser(row, scan),
  });
}

/** Returns the index of the column `name`. With `options`, the error also suggests `--no-header` or `--skip`. */
export function findColumn(name: string, columns: readonly string[], options?: CsvOptions): number {
  const [column, ...others] = createColumnFinder(columns)(name);
  if (column !== undefined && others.length === 0) return column;
  const mayLackHeader = options?.header !== false && /^\d+$/.test(name);
  const optionHint = mayLackHeader ? " If it has no header, add --no-header." : " If that is a title, add --skip 1.";
  throw createUsageError(
    `there is ${column === undefined ? "no" : "more than one"} column ${formatValue(name)}`,
    `The file's columns are ${formatNameList(columns)}.${options ? optionHint : ""}`,
  );
}

/** A field whose parser points `cell` at the text. A `ByteSink` source is the scanner's buffer, and must be copied. */
function createCellField(column: number, cell: Cell): Field {
  const parse: (typeof textCodec)["parse"] = (source, start, end) => {
    if (source instanceof ByteSink) cell.copyRange(source, start, end);
    else cell.setRange(source, start, end);
    return "";
  };
  return { name: String(column), type: new Type("cell", { kind: "text" }, { ...textCodec, parse }) };
}

function createPassThroughParser(row: TableRow<Cell>, scan: RowParser<unknown>): RowParser<TableRow<Cell>> {
  return (scanner, chunk) => {
    const start = chunk.readOffset;
    scan(scanner, chunk);
    row.content.setRange(chunk, start, getRowEnd(chunk));
    return row;
  };
}

function createRewritingParser(row: TableRow<Cell>, rewrite: RowParser<RawRow>): RowParser<TableRow<Cell>> {
  return (scanner, chunk) => {
    const { source, start, end } = rewrite(scanner, chunk);
    row.content.setRange(source, start, end);
    return row;
  };
}
