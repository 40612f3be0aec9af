// Validates the arguments of `Dataset`'s methods, since a script runs without a type check.
import type { InputFormat } from "../formats/format.ts";
import { Type } from "../types/type.ts";
import { checkFields, createUsageError } from "../util/errors.ts";
import { formatCount, formatValue } from "../util/formatting.ts";
import { Aggregator } from "./aggregators.ts";
import type { Expression, JoinType, LogicalNode, NamedExpression, SortKey } from "./logical-plan.ts";

const JOIN_TYPES: readonly JoinType[] = ["inner", "left", "right", "full", "semi", "anti"];

export function validateCallback<Callback>(callback: unknown, methodName: string): Callback {
  if (typeof callback === "function") return callback as Callback;
  throw createUsageError(`${methodName} needs a function, not ${formatValue(callback)}.`);
}

export function validateSyncCallback<Callback>(callback: unknown, methodName: string): Callback {
  if (validateCallback<object>(callback, methodName).constructor.name.startsWith("Async"))
    throw createUsageError(
      `The callback of ${methodName} cannot be async.`,
      "Do asynchronous work in mapAsync or mapBatches.",
    );
  return callback as Callback;
}

export function validateExpression(expression: unknown, methodName: string): Expression {
  if (typeof expression === "string") return expression;
  if (typeof expression === "function") return validateSyncCallback(expression, methodName);
  throw createUsageError(`${methodName} needs a column's name or a function, not ${formatValue(expression)}.`);
}

export function validateInteger(value: unknown, name: string, min: number, max = Number.MAX_SAFE_INTEGER): number {
  if (Number.isInteger(value) && (value as number) >= min && (value as number) <= max) return value as number;
  const range = max === Number.MAX_SAFE_INTEGER ? `of at least ${min}` : `from ${min} to ${formatCount(max)}`;
  throw createUsageError(`${name} must be an integer ${range}, not ${formatValue(value)}.`);
}

export function validateSeed(options: unknown, methodName: string): number {
  const { seed = 0 } = checkFields(options, ["seed"], `${methodName}'s options`);
  if (Number.isSafeInteger(seed)) return seed as number;
  throw createUsageError(`${methodName}'s seed must be an integer, not ${formatValue(seed)}.`);
}

/** Throws unless `format` is undefined or an input format for files. */
export function validateReadFormat(format: InputFormat<unknown> | undefined): void {
  if (format === undefined || (typeof format?.openReader === "function" && !("upstream" in format))) return;
  if (format instanceof Type)
    throw createUsageError(
      "Dataset.read needs a format, not a type.",
      "Pass the type to a format, as in csv(Record), jsonl(Record) or parquet(Record).",
    );
  throw createUsageError(`Dataset.read's format must be one such as csv(Record), not ${formatValue(format)}.`);
}

export function validateColumns(columns: readonly unknown[], methodName: string): string[] {
  if (columns.length === 0) throw createUsageError(`${methodName} needs at least one column.`);
  return columns.map((column, index) => {
    if (typeof column !== "string")
      throw createUsageError(
        `${methodName} needs the names of columns, not ${formatValue(column)}.`,
        Array.isArray(column) ? `Pass each name as an argument, as in ${methodName}(...names).` : undefined,
      );
    if (columns.indexOf(column) < index) throw createUsageError(`${methodName} names ${formatValue(column)} twice.`);
    return column;
  });
}

export function validateOrder(order: readonly unknown[], methodName: string): SortKey[] {
  if (order.length === 0)
    throw createUsageError(
      `${methodName} needs at least one column or function.`,
      "To sort by the row itself, pass (row) => row.",
    );
  return order.map((entry) => {
    const expression = validateExpression(entry, methodName);
    if (typeof expression === "function" && expression.length > 1)
      throw createUsageError(
        `${methodName} takes a function of one row, not a comparator.`,
        'Name the columns, as in "-total", "name".',
      );
    const isDescending = typeof expression === "string" && expression.startsWith("-");
    return { expression: isDescending ? expression.slice(1) : expression, isDescending };
  });
}

export function validateGroupKeys(keys: readonly unknown[]): NamedExpression[] {
  const [first] = keys;
  if (typeof first === "function")
    throw createUsageError("A computed key of groupBy needs a name.", "Write groupBy({ name: (row) => … }).");
  if (keys.length > 1 || typeof first !== "object" || first === null || Array.isArray(first))
    return validateColumns(keys, "groupBy").map((name) => ({ name, expression: name }));
  const names = validateColumns(Object.keys(first), "groupBy");
  return names.map((name) => ({
    name,
    expression: validateExpression(Reflect.get(first, name), `groupBy's key ${name}`),
  }));
}

export function validateAggregators(
  aggregators: unknown,
  keys: readonly NamedExpression[],
): LogicalNode<"aggregate">["aggregators"] {
  if (typeof aggregators !== "object" || aggregators === null || aggregators instanceof Aggregator)
    throw createUsageError(
      "aggregate needs its aggregators by name.",
      'For example, aggregate({ total: agg.sum("amount") }).',
    );
  return Object.entries(aggregators).map(([name, aggregator]) => {
    if (!(aggregator instanceof Aggregator))
      throw createUsageError(
        `aggregate's ${name} must be an aggregator such as agg.count(), not ${formatValue(aggregator)}.`,
      );
    if (keys.some((key) => key.name === name))
      throw createUsageError(`aggregate's ${name} has the name of a key of groupBy.`, "Rename one of them.");
    return { name, aggregator: aggregator.spec };
  });
}

export function validateJoin(on: unknown, options: unknown): Omit<LogicalNode<"join">, "kind" | "inputs"> {
  if (typeof options === "string")
    throw createUsageError(
      `join's third argument must be an object, not ${formatValue(options)}.`,
      `Write { type: ${formatValue(options)} }.`,
    );
  const { type = "inner", strategy } = checkFields(options, ["type", "strategy"], "join's options");
  if (!JOIN_TYPES.includes(type as JoinType))
    throw createUsageError(`join's type must be one of ${JOIN_TYPES.join(", ")}, not ${formatValue(type)}.`);
  if (strategy !== undefined && strategy !== "hash" && strategy !== "merge")
    throw createUsageError(`join's strategy must be hash or merge, not ${formatValue(strategy)}.`);
  if (strategy === "hash" && type === "full") throw createUsageError('A full join cannot use the strategy "hash".');
  const hasSides = typeof on === "object" && on !== null && !Array.isArray(on);
  const { left, right } = hasSides ? checkFields(on, ["left", "right"], "join's columns") : { left: on, right: on };
  const [leftColumns, rightColumns] = [validateColumns([left].flat(), "join"), validateColumns([right].flat(), "join")];
  if (leftColumns.length !== rightColumns.length)
    throw createUsageError(
      `join has ${leftColumns.length} left and ${rightColumns.length} right columns. They must pair up.`,
    );
  return { type: type as JoinType, leftColumns, rightColumns, ...(strategy && { strategy }) };
}
