// Chooses the type in which rows cross a shuffle or a stage boundary.

import { createIntermediateFormat } from "../../api/factories.ts";
import { js } from "../../codegen/code.ts";
import type { InputFormat, OutputFormat } from "../../formats/format.ts";
import { generateCompositeLiteral } from "../../types/composite-code.ts";
import { dynamicType } from "../../types/dynamic.ts";
import { createRecordType, t } from "../../types/t.ts";
import type { Type } from "../../types/type.ts";
import type { RowSchema } from "../logical-plan.ts";
import { generateColumn } from "./expressions.ts";
import type { ColumnSet, RowEncoding } from "./physical-plan.ts";

/** A record of the `required` columns, each in its declared type if it has one. Only unknown rows carry their column names. */
export function getRowEncoding({ rowType, columns }: RowSchema, required: ColumnSet): RowEncoding {
  const names = columns ? [...columns.keys()].filter((name) => required === "all" || required.has(name)) : required;
  if (names === "all" || (rowType && !columns))
    return { type: rowType ?? dynamicType, generateValue: (row) => row, acceptsSlice: () => false };
  const fields = Array.from(names, (name) => ({ name, type: columns?.get(name) ?? dynamicType }));
  return {
    type: createRecordType(fields),
    // An unknown row can be null, or a primitive.
    generateValue: (row) =>
      columns
        ? row
        : generateCompositeLiteral(
            { kind: "record", fields },
            ({ name }) => js`${row} == null ? undefined : ${generateColumn(row, name)}`,
          ),
    acceptsSlice: (column) => columns?.get(column)?.descriptor.kind === "text",
  };
}

/** The files of a stage boundary, a cache or a collected result. A record is `{ key: null, value: row }`; with `hasRowIds`, `value` is `[row, id]`. */
export function createRowFormat(type: Type<unknown>, hasRowIds = false): InputFormat<unknown> & OutputFormat {
  return createIntermediateFormat(t.none, type, hasRowIds);
}
