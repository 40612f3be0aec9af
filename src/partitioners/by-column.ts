import { toShortestFloat } from "../types/floats.ts";
import { createColumnFinder, formatNameList, normalizeColumnName } from "../types/header.ts";
import { createNormalizer, getScalarTypes, type PairRole } from "../types/normalize.ts";
import { checkRow, RawRow } from "../types/row.ts";
import { type Field, getField, isComposite, isPlainObject, type Type } from "../types/type.ts";
import { TextSlice } from "../util/bytes.ts";
import { createJobError, createUsageError } from "../util/errors.ts";
import { formatValue } from "../util/formatting.ts";
import { isValidPartitionColumn, MAX_COLUMN_BYTES } from "./dynamic-partitions.ts";
import {
  definePartitioner,
  type Partitioner,
  type PartitionerContext,
  type Selector,
  validateSelector,
} from "./partitioner.ts";

type ColumnValue = string | number | bigint | boolean | Temporal.Instant | null;
type AnySelector = Selector<unknown, unknown>;

/**
 * Dynamic partitioning in Hive's layout: a directory `column=value`, with one part file, for each distinct value.
 * @param select Returns the partition value. Default: the key's field named `column`, or else the value's field, or else
 * the key itself.
 */
export function byColumn<Key, Value>(
  column: string,
  select?: Selector<Key, Value, ColumnValue>,
): Partitioner<Key, Value> {
  if (typeof column !== "string" || !isValidPartitionColumn(column))
    throw createUsageError(
      `byColumn's column must be a non-empty string of at most ${MAX_COLUMN_BYTES} bytes when escaped, not ${formatValue(column)}.`,
    );
  validateSelector(select, "byColumn");
  const createSelector = (context: PartitionerContext) =>
    select ? useShortestFloats(select as AnySelector, [context.key, context.value]) : resolveColumn(column, context);
  return definePartitioner({
    name: `byColumn(${formatValue(column)}${select ? ", select" : ""})`,
    column,
    userFunction: select,
    validate: (context) => void createSelector(context),
    // A `select` with one parameter is assumed to preserve the entire key.
    writesKey: ({ key, value }) =>
      select
        ? select.length === 1
        : isComposite(key.descriptor)
          ? getFields(key).every(({ name }) => name === column)
          : !getFields(value).some(({ name }) => name === column),
    createPartitionFunction: (context) => ({ by: "column", select: createSelector(context) }),
  });
}

function getFields({ descriptor }: Type<unknown>): readonly Field[] {
  return isComposite(descriptor) ? descriptor.fields : [];
}

function resolveColumn(column: string, { key, value }: PartitionerContext): AnySelector {
  const keyField = getFields(key).find(({ name }) => name === column);
  if (keyField) return createFieldSelector(keyField, "key");
  if (key.descriptor.kind === "row") return (row) => getCell(row, column);
  const valueField = getFields(value).find(({ name }) => name === column);
  if (valueField) return createFieldSelector(valueField, "value");

  const fieldNames = [key, value].flatMap((type) =>
    type.descriptor.kind === "record" ? type.descriptor.fields.map(({ name }) => name) : [],
  );
  const isKeyScalar = !isComposite(key.descriptor) && !["none", "array", "bytes"].includes(key.descriptor.kind);
  if (!isKeyScalar) {
    if (value.descriptor.kind === "row") return (_key, row) => getCell(row, column);
    throw createUsageError(
      `byColumn finds no field ${formatValue(column)} in the key or the value.` +
        (fieldNames.length > 0 ? ` Their fields are ${formatNameList(fieldNames)}.` : ""),
      `Pass a function that selects it: byColumn(${formatValue(column)}, (key, value) => …).`,
    );
  }
  rejectMisspelledField(column, fieldNames, createUsageError);
  const selectKey = createValueReader(key, "key");
  if (value.descriptor.kind === "row") return createCellOrKeySelector(column, selectKey);
  return value.descriptor.kind === "json" ? createJsonKeySelector(column, selectKey) : selectKey;
}

/** A `column` that matches no field refers to the key, unless it is similar to one of `fieldNames`. */
function rejectMisspelledField(
  column: string,
  fieldNames: readonly string[],
  createError: typeof createUsageError,
): void {
  const similarName = findSimilarName(column, fieldNames);
  if (similarName === undefined) return;
  throw createError(
    `byColumn finds no field ${formatValue(column)} in the value, whose fields are ${formatNameList(fieldNames)}.`,
    `Did you mean byColumn(${formatValue(similarName)})? To partition by the key, write byColumn(${formatValue(column)}, (key) => key).`,
  );
}

/** Returns a function that normalizes an emitted value of `type`. */
function createValueReader(type: Type<unknown>, role: PairRole): (value: unknown) => unknown {
  const normalize = createNormalizer(type, role);
  const read = (value: unknown) => {
    if (value instanceof TextSlice) return value.toString();
    return normalize ? normalize(value) : value;
  };
  return useShortestFloats(read, [type]) as typeof read;
}

function createFieldSelector({ name, type }: Field, role: PairRole): AnySelector {
  const readValue = createValueReader(type, role);
  const readField = (record: unknown) => (record == null ? null : readValue(getField(Object(record), name)));
  return role === "key" ? readField : (_key, value) => readField(value);
}

/** A `t.float` in a directory name has the same digits as in a file: 0.1, not 0.10000000149011612. */
function useShortestFloats(select: AnySelector, sourceTypes: readonly Type<unknown>[]): AnySelector {
  if (!sourceTypes.flatMap(getScalarTypes).some(({ descriptor }) => descriptor.kind === "float")) return select;
  return (key, value) => {
    const selected = select(key, value);
    const isFloat =
      typeof selected === "number" && !Number.isSafeInteger(selected) && Math.fround(selected) === selected;
    return isFloat ? toShortestFloat(selected) : selected;
  };
}

function getCell(row: unknown, column: string): string | null {
  return row == null ? null : checkRow(row).get(column);
}

/** The columns of a `t.row` are known only at run time. */
function createCellOrKeySelector(column: string, selectKey: (key: unknown) => unknown): AnySelector {
  let columns: readonly string[] = [];
  let hasColumn = false;
  return (key, row) => {
    if (!(row instanceof RawRow)) return selectKey(key);
    if (row.columns !== columns) {
      columns = row.columns;
      hasColumn = createColumnFinder(columns)(column).length > 0;
      if (!hasColumn) rejectMisspelledField(column, columns, createJobError);
    }
    return hasColumn ? row.get(column) : selectKey(key);
  };
}

/** A `t.json()` value declares no fields, so a field named `column` that differs from the key is detected at run time. */
function createJsonKeySelector(column: string, selectKey: (key: unknown) => unknown): AnySelector {
  return (key, value) => {
    const selected = selectKey(key);
    if (!isPlainObject(value) || !Object.hasOwn(value, column) || String(value[column]) === String(key))
      return selected;
    throw createJobError(
      `byColumn(${formatValue(column)}) is ambiguous: the key is ${formatValue(selected)}, and the t.json() value has ${formatValue(value[column])} in that field.`,
      `Write byColumn(${formatValue(column)}, (_key, value) => value[${formatValue(column)}]) or byColumn(${formatValue(column)}, (key) => key).`,
    );
  };
}

/** Returns the first of `candidates` that differs from `name` only in case, in separators or by a typo. */
function findSimilarName(name: string, candidates: readonly string[]): string | undefined {
  const normalizedName = normalizeColumnName(name);
  return candidates.find((candidate) => {
    const normalizedCandidate = normalizeColumnName(candidate);
    const length = Math.max(normalizedName.length, normalizedCandidate.length);
    return isWithinEditDistance(normalizedName, normalizedCandidate, length < 3 ? 0 : length < 7 ? 1 : 2);
  });
}

/** An edit inserts, deletes or replaces one character, or transposes two. */
function isWithinEditDistance(a: string, b: string, maxEdits: number): boolean {
  if (a === b || maxEdits === 0) return a === b;
  let index = 0;
  while (a[index] === b[index]) index++;
  const matchesAfter = (skipA: number, skipB: number) =>
    isWithinEditDistance(a.slice(index + skipA), b.slice(index + skipB), maxEdits - 1);
  const isTransposed = a[index] === b[index + 1] && a[index + 1] === b[index];
  return matchesAfter(1, 1) || matchesAfter(1, 0) || matchesAfter(0, 1) || (isTransposed && matchesAfter(2, 2));
}
