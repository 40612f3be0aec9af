import { validateDefinition } from "../../api/validate-definition.ts";
import { memoizeByOwner } from "../../codegen/specialization.ts";
import type { CsvOptions } from "../../formats/csv/options.ts";
import type { InputFormat, ReadRequest } from "../../formats/format.ts";
import type { Table, TableRow } from "../../formats/table/cell.ts";
import { byRange } from "../../partitioners/by-range.ts";
import { type AnyEmit, Job } from "../../plan/job-spec.ts";
import { getAllPartitionTexts, type PartitionedFile } from "../../storage/partition-paths.ts";
import { findFieldPath } from "../../types/field-path.ts";
import { createColumnFinder, type TableHeader } from "../../types/header.ts";
import { toHalfWidth } from "../../types/number-format.ts";
import { t } from "../../types/t.ts";
import { isNumeric, type Type } from "../../types/type.ts";
import { BadRecordError } from "../../util/errors.ts";
import { MB } from "../../util/numbers.ts";
import { type ColumnType, inferColumnType } from "./column-type.ts";
import { SortKeyParser, sortKeyType } from "./sort-key.ts";
import type { SortColumn, SortCommandSpec } from "./spec.ts";

interface TypedHeader extends TableHeader {
  readonly columnTypes: readonly ColumnType[];
}

// Sampling a column stops at either count of non-blank values, or at this byte offset in a file.
const MAX_DISTINCT_VALUES = 200;
const MAX_SAMPLE_VALUES = 1000;
const MAX_SAMPLE_BYTES = MB;
const MAX_SAMPLE_FILES = 16;

/** Carries the column types of Parquet, which has no header of its own. */
const EMPTY_HEADER: TableHeader = { columns: [], delimiter: -1, quote: -1 };

const SKEW_HINT =
  "Rows with equal keys stay in one file. For even file sizes, add another column to --by, or lower --reducers.";
const SORT_HINTS = Object.fromEntries(
  ["empty-parts", "shared-part", "hot-key", "uneven-parts"].map((kind) => [kind, SKEW_HINT]),
);

/** `mapshard sort`. It needs no `reduce`, because the shuffle is a stable sort. */
export function createSortJob({ by: columns, reducers, csv }: SortCommandSpec, table: Table): Job {
  const by = columns.map((column) => {
    const storedType = findFieldPath(table.contentType, column.name)?.at(-1)?.type;
    const isNumber = storedType !== undefined && isNumeric(storedType.descriptor);
    return { ...column, declaredType: column.declaredType ?? (isNumber ? "number" : undefined) };
  });
  // Each split evaluates the job again but uses the first instance's input format, whose `onOpen` configures the parsers.
  const parsers = memoizeByOwner(createSortJob, JSON.stringify([by, csv]), () =>
    by.map((column) => (column.declaredType === "text" && !csv.nulls ? undefined : new SortKeyParser(column, csv))),
  );
  const types = by.map(({ isDescending }, index) => {
    const type: Type<unknown> = parsers[index] ? sortKeyType : t.text;
    return isDescending ? type.desc() : type;
  });
  const key: unknown[] = by.map(() => null);
  const spec = validateDefinition({
    input: createTypedTable(table.input, by, csv, (columnTypes) => {
      for (const [index, type] of columnTypes.entries()) parsers[index]?.setType(type);
    }),
    key: by.length === 1 ? types[0] : t.tuple(...types),
    value: table.contentType,
    map(row: TableRow, emit: AnyEmit) {
      const { cells } = row;
      for (let index = 0; index < key.length; index++)
        key[index] = parsers[index]?.parseKey(cells[index]!) ?? cells[index];
      emit(key.length === 1 ? key[0] : key, row.content);
    },
    partition: reducers > 1 ? byRange() : undefined,
    reducers,
    output: table.output,
  });
  return new Job({ ...spec, hints: SORT_HINTS });
}

/** A table format whose header includes the inferred types of `columns`. Each reader first passes them to `onOpen`. */
function createTypedTable(
  format: InputFormat<TableRow>,
  columns: readonly SortColumn[],
  options: CsvOptions,
  onOpen: (columnTypes: readonly ColumnType[]) => void,
): InputFormat<TableRow> {
  return {
    ...format,
    async resolveHeader(files, inspectFile, fileSystems, layout): Promise<TypedHeader | undefined> {
      const header = format.resolveHeader ? await format.resolveHeader(files, inspectFile, fileSystems) : EMPTY_HEADER;
      if (header === undefined) return undefined;
      let samples: string[][] = columns.map(() => []);
      // The first file may lack a column, and the last is the most likely to have one that was added.
      for (const { path } of new Set([files[0]!, ...files.slice(-MAX_SAMPLE_FILES).reverse()])) {
        if (columns.every(({ declaredType }, index) => declaredType === "text" || samples[index]!.length > 0)) break;
        const fileSamples = await inspectFile(path, (request) =>
          sampleColumns(format, { ...request, header, layout, end: MAX_SAMPLE_BYTES }, columns.length, options.nulls),
        );
        samples = samples.map((sample, index) => (sample.length > 0 ? sample : fileSamples[index]!));
      }
      const columnTypes = columns.map(({ name, declaredType }, index) =>
        inferColumnType(name, samplePartitions(files, name, samples[index]!), declaredType),
      );
      return { ...header, columnTypes };
    },
    openReader(request) {
      onOpen((request.header as TypedHeader | undefined)?.columnTypes ?? []);
      return format.openReader(request);
    },
  };
}

/** If `sample` shows that the column `name` comes from directories, returns their values: one file has only one. */
function samplePartitions(files: readonly PartitionedFile[], name: string, sample: string[]): string[] {
  const values = new Set<string>();
  for (const file of files) {
    const texts = getAllPartitionTexts(file);
    const [index] = createColumnFinder([...texts.keys()])(name);
    const text = index === undefined ? null : [...texts.values()][index];
    if (text && values.add(text).size === MAX_DISTINCT_VALUES) break;
  }
  return sample.length <= 1 && sample.every((value) => values.has(value)) ? [...values] : sample;
}

/** Returns the distinct non-blank values of each column in the first rows. */
async function sampleColumns(
  format: InputFormat<TableRow>,
  request: ReadRequest,
  columnCount: number,
  nulls: readonly string[] = [],
): Promise<string[][]> {
  const samples = Array.from({ length: columnCount }, (_, index) => ({ index, count: 0, values: new Set<string>() }));
  let incomplete = samples;
  const reader = await format.openReader(request);
  while (incomplete.length > 0 && (await reader.fill())) {
    try {
      for (let row = reader.next(); row !== undefined && incomplete.length > 0; row = reader.next()) {
        for (const sample of incomplete) {
          const value = row.cells[sample.index]!.toString().trim();
          if (value === "" || nulls.includes(value)) continue;
          sample.values.add(toHalfWidth(value));
          sample.count++;
        }
        incomplete = incomplete.filter(
          ({ count, values }) => count < MAX_SAMPLE_VALUES && values.size < MAX_DISTINCT_VALUES,
        );
      }
    } catch (error) {
      // A map task will read this row too, and applies --max-bad-records to it.
      if (!(error instanceof BadRecordError)) throw error;
    }
  }
  return samples.map(({ values }) => [...values]);
}
