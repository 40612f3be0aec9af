// The input of a built-in command that is Parquet: typed records, whose named fields are also presented as cells.
import type { InputFormat, OutputFormat } from "../../formats/format.ts";
import { parquet } from "../../formats/parquet/parquet.ts";
import { Cell, type Table } from "../../formats/table/cell.ts";
import { mapRecords, openTableReader } from "../../formats/table-layout.ts";
import { findFieldPath } from "../../types/field-path.ts";
import { createRecordType, t } from "../../types/t.ts";
import { type Field, getField, isNumeric, type ScalarKind, type Type } from "../../types/type.ts";
import type { TypeSpec } from "./spec.ts";

/** Reads rows of the record type `spec`, which has a field for each of `names`. With `skipsNaN`, the cell of NaN is blank. */
export function createParquetTable(spec: TypeSpec, names: readonly string[], skipsNaN: boolean): Table {
  const rowType = createType(spec);
  const format: InputFormat<unknown> & OutputFormat = parquet().withType!(rowType);
  const row = { content: undefined as unknown, cells: names.map(() => new Cell()) };
  const setters = names.map((name, index) =>
    createCellSetter(row.cells[index]!, findFieldPath(rowType, name)!, skipsNaN),
  );
  const toRow = (record: unknown) => {
    row.content = record;
    for (const setCell of setters) setCell(record);
    return row;
  };
  return {
    contentType: rowType,
    output: format,
    input: {
      ...format,
      // The read schema describes the use of a `TableRow`, not of a record.
      estimateReaderMemory: (file) => format.estimateReaderMemory!(file, {}),
      async openReader({ requiredColumns: _requiredColumns, acceptsSlice: _acceptsSlice, ...request }) {
        const { layout } = request;
        return mapRecords(
          await (layout ? openTableReader(format, request, layout) : format.openReader(request)),
          toRow,
        );
      },
    },
  };
}

function createCellSetter(cell: Cell, path: readonly Field[], skipsNaN: boolean): (record: unknown) => void {
  const { descriptor, baseType } = path.at(-1)!.type;
  cell.isJsonLiteral = isNumeric(descriptor);
  return (record) => {
    let value = record;
    for (const { name } of path) value = value === null ? null : getField(value as object, name);
    cell.isMissing = value === null || (skipsNaN && Number.isNaN(value));
    if (cell.isMissing) cell.setText("");
    else if (typeof value === "string") cell.setText(value);
    else cell.setValue(baseType, value);
  };
}

/** The inverse of `createType`, for the types that are inferred from Parquet files. */
export function toTypeSpec({ descriptor, modifiers }: Type<unknown>): TypeSpec {
  const spec = { ...descriptor, isNullable: modifiers.isNullable };
  if (descriptor.kind === "array") return { ...spec, itemType: toTypeSpec(descriptor.itemType) } as TypeSpec;
  if (descriptor.kind !== "record") return spec as TypeSpec;
  return { ...spec, fields: descriptor.fields.map(({ name, type }) => ({ name, type: toTypeSpec(type) })) } as TypeSpec;
}

function createType(spec: TypeSpec): Type<unknown> {
  return spec.isNullable ? createBaseType(spec).optional() : createBaseType(spec);
}

function createBaseType({ kind, scale, epochUnit, itemType, fields }: TypeSpec): Type<unknown> {
  if (fields) return createRecordType(fields.map(({ name, type }) => ({ name, type: createType(type) })));
  if (itemType) return t.array(createType(itemType));
  if (kind === "decimal") return t.decimal(scale!);
  const type: Type<unknown> = kind === "json" ? t.json() : t[kind as Exclude<ScalarKind, "json">];
  return epochUnit ? type.epochUnit(epochUnit) : type;
}
