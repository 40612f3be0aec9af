import { validateDefinition } from "../../api/validate-definition.ts";
import { Cell, type Table, type TableRow } from "../../formats/table/cell.ts";
import { byColumn } from "../../partitioners/by-column.ts";
import { type AnyEmit, Job } from "../../plan/job-spec.ts";
import { findFieldPath } from "../../types/field-path.ts";
import { t } from "../../types/t.ts";
import { formatValue } from "../../util/formatting.ts";
import type { SplitCommandSpec } from "./spec.ts";
import { composeCell } from "./unicode.ts";

/** `mapshard split`: one output directory for each value of the column `by`, with its rows in input order. */
export function createSplitJob({ by }: SplitCommandSpec, { input, contentType, output }: Table): Job {
  let partitionValue: string | null = null;
  const scratchCell = new Cell();
  // The directory replaces the column of a Parquet file, and so must have its exact value.
  const getValue = input.isBinary
    ? (cell: Cell) => (cell.isMissing ? null : cell.toString())
    : (cell: Cell) => composeCell(cell, scratchCell).toString() || null;
  const name =
    findFieldPath(contentType, by)
      ?.map((field) => field.name)
      .join(".") ?? by;
  const spec = validateDefinition({
    input,
    key: t.none,
    value: contentType,
    map(row: TableRow, emit: AnyEmit) {
      partitionValue = getValue(row.cells[0]!);
      emit(null, row.content);
    },
    partition: byColumn(name, () => partitionValue),
    output,
  });
  return new Job({ ...spec, formatKey: (value) => formatValue(value ?? "") });
}
