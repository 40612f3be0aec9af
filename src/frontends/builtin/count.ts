import { sum } from "../../aggregate/combiners.ts";
import { validateDefinition } from "../../api/validate-definition.ts";
import { createDialect } from "../../formats/csv/options.ts";
import { CellWriter } from "../../formats/csv/writer.ts";
import type { OutputFormat } from "../../formats/format.ts";
import { Cell, type Table, type TableRow } from "../../formats/table/cell.ts";
import type { Values } from "../../plan/callbacks.ts";
import { type AnyEmit, Job } from "../../plan/job-spec.ts";
import { t } from "../../types/t.ts";
import { LF } from "../../util/ascii.ts";
import { type Accumulator, ColumnAggregate } from "./column-aggregate.ts";
import type { CountCommandSpec } from "./spec.ts";
import { composeCell } from "./unicode.ts";

/** `mapshard count`: one CSV row for each distinct value of the columns `by`, ordered by the bytes of that value. */
export function createCountJob({ by, aggregations, csv }: CountCommandSpec, table: Table): Job {
  const accumulators: Accumulator[] = [[t.long, sum]];
  const aggregatedColumns = [...new Set(aggregations.map(({ column }) => column))];
  const aggregates = aggregatedColumns.map((column) => {
    const statistics = aggregations.filter((entry) => entry.column === column).map(({ statistic }) => statistic);
    return new ColumnAggregate(column, statistics, accumulators, csv);
  });
  const terms: unknown[] = accumulators.map(() => 1);
  const key: unknown[] = by.map(() => null);
  const scratchCells = by.map(() => new Cell());
  let hasRows = false;
  const reduce = (group: string | string[], values: Values<unknown[]>, emit: AnyEmit) => {
    const totals = values.toArray()[0]!;
    const cells = typeof group === "string" ? [group] : group;
    cells.push(String(totals[0]));
    for (const { statistic, column } of aggregations)
      cells.push(aggregates[aggregatedColumns.indexOf(column)]!.formatStatistic(statistic, totals));
    emit(null, cells);
    hasRows = true;
  };
  // As in SQL, an aggregate without groups has one row even if the input is empty.
  const emitEmptyTotals = (emit: AnyEmit) => {
    if (!hasRows) emit(null, ["0", ...aggregations.map(() => "")]);
  };
  const spec = validateDefinition({
    input: table.input,
    key: by.length === 1 ? t.text : t.tuple(...by.map(() => t.text)),
    value: t.tuple(...accumulators.map(([type]) => type)),
    map(row: TableRow, emit: AnyEmit) {
      const { cells } = row;
      for (let index = 0; index < aggregates.length; index++)
        aggregates[index]!.setTerms(terms, cells[key.length + index]!);
      if (key.length === 1) return emit(composeCell(cells[0]!, scratchCells[0]!), terms);
      for (let index = 0; index < key.length; index++) key[index] = composeCell(cells[index]!, scratchCells[index]!);
      emit(key, terms);
    },
    combine: accumulators.map(([, combine]) => combine),
    reduce: by.length > 0 ? reduce : { each: reduce, cleanup: emitEmptyTotals },
    independentKeys: true,
    output: createCsvOutputFormat(
      [...by, "count", ...aggregations.map(({ statistic, column }) => `${column}_${statistic}`)],
      csv.guardFormulas,
    ),
  });
  return new Job({ ...spec, formatKey: by.length === 0 ? () => "all rows" : undefined });
}

/** Writes each emitted value, an array of cells, as a CSV row. Every file starts with `header`. */
function createCsvOutputFormat(header: string[], guardFormulas: boolean | undefined): OutputFormat {
  return {
    name: "csv()",
    extension: ".csv",
    isConcatenable: true,
    openWriter({ sink, startsFile }) {
      const cellWriter = new CellWriter(sink, createDialect({ guardFormulas }));
      const write = (_key: unknown, cells: unknown) => {
        cellWriter.writeRow(cells as string[]);
        sink.writeByte(LF);
      };
      if (startsFile) write(null, header);
      return { write };
    },
  };
}
