// The map side of `describe`: adds the rows of one split to column statistics, and emits those at its end.
import { serialize } from "node:v8";
import { bind, type Code, createVariable, js, splitStatements } from "../../codegen/code.ts";
import { compileCode } from "../../codegen/compile.ts";
import type { InputFormat } from "../../formats/format.ts";
import { getTextParser, LineReader } from "../../formats/lines.ts";
import { EPOCH_NANOSECONDS } from "../../formats/parquet/epoch-nanoseconds.ts";
import { Cell } from "../../formats/table/cell.ts";
import type { MapContext } from "../../plan/callbacks.ts";
import { formatHex } from "../../types/strings.ts";
import { type Field, isNumeric, type Type } from "../../types/type.ts";
import { TextSlice } from "../../util/bytes.ts";
import { KB } from "../../util/numbers.ts";
import type { LogicalNode } from "../logical-plan.ts";
import { generateColumn } from "../planner/expressions.ts";
import type { Branch, RowOperator } from "../planner/physical-plan.ts";
import { createScanFormat } from "../tables/scan-format.ts";
import { ARRAY, BOOLEAN, ColumnStatistics, OBJECT, OTHER, STRING } from "./column-statistics.ts";
import { JsonScanner } from "./json-scanner.ts";

/** A split has one row for its counts and one for each column, so that no row grows with the width of the table. */
export type StatisticsRow =
  | { readonly name: string; readonly column: ColumnStatistics }
  | {
      readonly rowCount: number;
      /** Only for JSON, whose lines do not have the partition columns. */
      readonly rowCountsByPath: Map<string, number>;
    };

/** The most that a column's statistics occupy in a worker, and its share of those in the main thread. */
const COLUMN_BYTES = 32 * KB;

class Collector {
  readonly root = new ColumnStatistics();
  readonly rowCountsByPath = new Map<string, number>();
  /** The fields of `root`, in the order of the schema. */
  readonly columns: readonly ColumnStatistics[];
  private readonly nulls: ReadonlySet<string> | undefined;
  private readonly jsonScanner = new JsonScanner(this.root);
  private readonly cell = new Cell();
  private readonly scratch = new DataView(new ArrayBuffer(8));
  private path = "";
  /** The number of rows before those of `path`. */
  private earlierRowCount = 0;

  constructor({ valueKind, fields, nulls }: LogicalNode<"describe">) {
    this.root.mergeKinds(OBJECT);
    this.columns = fields.map(({ name }) => this.root.getField(name)!);
    // The extremes of typed text and dates are those of their bytes, so they need no parsing.
    if (valueKind === "typed") for (const { times } of this.columns) times.isValid = false;
    this.nulls = nulls && new Set(nulls);
  }

  addCell(column: ColumnStatistics, value: TextSlice | string | null): void {
    if (value === null || value === "" || this.nulls?.has(value.toString().trim())) return;
    const { source, start, end } = this.toSlice(value);
    column.addCell(source, start, end);
  }

  /** `row` is a line, or an element of a file that is one array. */
  addJson(row: unknown, { file }: MapContext): void {
    if (file !== this.path) this.switchFile(file);
    if (row instanceof TextSlice) this.jsonScanner.addLine(row);
    else this.jsonScanner.addValue(row);
  }

  addNumber(column: ColumnStatistics, value: number | null): void {
    if (value !== null) column.addNumber(value, this.scratch);
  }

  addText(column: ColumnStatistics, value: TextSlice | string | null, kind = STRING): void {
    if (value === null) return;
    const { source, start, end } = this.toSlice(value);
    column.addScalar(kind, source, start, end);
  }

  addValue(column: ColumnStatistics | undefined, { descriptor }: Type<unknown>, value: unknown): void {
    if (value === null || column === undefined) return;
    if (descriptor.kind === "json") column.addKind(OTHER);
    else if (descriptor.kind === "record") {
      column.addKind(OBJECT);
      for (const { name, type } of descriptor.fields)
        this.addValue(column.getField(name), type, (value as Record<string, unknown>)[name]);
    } else if (descriptor.kind === "array") {
      column.addKind(ARRAY);
      column.itemCount += (value as unknown[]).length;
      for (const item of value as unknown[]) this.addValue(column.getItem(), descriptor.itemType, item);
    } else if (typeof value === "number") this.addNumber(column, value);
    else if (typeof value === "bigint") column.addBigint(value, this.scratch);
    else if (typeof value === "boolean") this.addText(column, value ? "true" : "false", BOOLEAN);
    else if (value instanceof Temporal.Instant) column.addBigint(value.epochNanoseconds, this.scratch);
    else this.addText(column, value instanceof Uint8Array ? formatHex(value) : String(value));
  }

  /** Yields each `StatisticsRow` in Base64, which a row file need not escape. */
  *serializeRows(): Iterable<string> {
    const { root, rowCountsByPath } = this;
    const encode = (row: StatisticsRow) => serialize(row).toString("base64");
    this.switchFile("");
    yield encode({ rowCount: root.valueCount, rowCountsByPath });
    for (const [name, column] of root.fields ?? []) yield encode({ name, column });
  }

  private toSlice(value: TextSlice | string): TextSlice {
    if (typeof value !== "string") return value;
    this.cell.setText(value);
    return this.cell;
  }

  private switchFile(path: string): void {
    const { valueCount } = this.root;
    if (this.path !== "")
      this.rowCountsByPath.set(
        this.path,
        (this.rowCountsByPath.get(this.path) ?? 0) + valueCount - this.earlierRowCount,
      );
    this.path = path;
    this.earlierRowCount = valueCount;
  }
}

/** Returns `scan` with text left in the input buffer, and with the operator that collects its statistics. */
export function addCollector(scan: Branch, node: LogicalNode<"describe">): Branch {
  const addRow = compileCode(`describe ${node.valueKind}`, js`(collector, row, ctx) => { ${generateAddRow(node)} }`);
  const operator: RowOperator = {
    description: "collect the statistics of each column",
    createState: () => new Collector(node),
    // A row is seen twice only after an error, and a bad JSON line throws before it adds anything.
    isFusable: true,
    generateCode: ({ row }, _consume, state) => js`${bind(addRow, "addRow")}(${state}, ${row}, ctx);`,
    generateFlush(consume, state) {
      const row = createVariable("statistics");
      return js`for (const ${row} of ${state}.serializeRows()) ${consume({ row })}`;
    },
  };
  const format = node.valueKind === "typed" ? createParquetFormat(node.inputs[0] as LogicalNode<"scan">) : scan.format;
  const openReader: InputFormat<unknown>["openReader"] = (request) => {
    const sliceRequest = { ...request, acceptsSlice: () => true };
    return node.valueKind === "json" && !format.readsEntireFile?.(request.path)
      ? new LineReader(request, getTextParser(sliceRequest)).open()
      : format.openReader(node.valueKind === "json" ? request : sliceRequest);
  };
  const estimateReaderMemory: InputFormat<unknown>["estimateReaderMemory"] = async (file, schema) =>
    ((await format.estimateReaderMemory?.(file, schema)) ?? 0) + node.fields.length * COLUMN_BYTES;
  return { ...scan, format: { ...format, openReader, estimateReaderMemory }, operators: [...scan.operators, operator] };
}

function createParquetFormat({ format, layout }: LogicalNode<"scan">): InputFormat<unknown> {
  const replaceInstant = ({ name, type }: Field) => ({
    name,
    type: type.descriptor.kind === "instant" ? EPOCH_NANOSECONDS.optional() : type,
  });
  return createScanFormat(format, { ...layout, fields: layout?.fields?.map(replaceInstant) });
}

function generateAddRow({ valueKind, fields }: LogicalNode<"describe">): Code {
  if (valueKind === "json") return js`collector.addJson(row, ctx);`;
  const statements = fields.map(({ name, type }, index) => {
    const [column, value] = [js`collector.columns[${index}]`, generateColumn(js`row`, name)];
    const { kind } = type.descriptor;
    if (valueKind === "cells") return js`collector.addCell(${column}, ${value});`;
    if (kind === "text" || kind === "date") return js`collector.addText(${column}, ${value});`;
    if (isNumeric(type.descriptor) && kind !== "bigint") return js`collector.addNumber(${column}, ${value});`;
    return js`collector.addValue(${column}, ${bind(type, `type_${name}`)}, ${value});`;
  });
  return js`collector.root.valueCount++;
    ${splitStatements("addColumns", statements, js`collector, row`)}`;
}
