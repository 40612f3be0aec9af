// The public aggregators. Each only describes its aggregate as plain data; operators/aggregate.ts compiles it.
import { checkFields, createUsageError } from "../util/errors.ts";
import { formatValue } from "../util/formatting.ts";

type Operand = string | ((row: unknown) => unknown);

/** The functions of `agg.custom`. They must be synchronous. */
export interface CustomAggregate<Row, State, Result> {
  /** Returns a new state, which represents no rows. It may hold plain data, Maps, Sets, Dates and typed arrays. */
  create(): State;
  /** Adds `row` to `state`. Returns the new state, or nothing if it has modified `state`. */
  // biome-ignore lint/suspicious/noConfusingVoidType: with `undefined`, a function without `return` would not compile.
  add(state: NoInfer<State>, row: Row): NoInfer<State> | void;
  /** Combines the states of consecutive rows. Returns the new state, or nothing if it has modified `earlier`. */
  // biome-ignore lint/suspicious/noConfusingVoidType: as for `add`.
  merge(earlier: NoInfer<State>, later: NoInfer<State>): NoInfer<State> | void;
  /** Returns the result for a group. Default: the state. */
  finish?(state: NoInfer<State>): Result;
}

export type AggregatorSpec =
  | { readonly kind: "count"; readonly operand?: Operand }
  | {
      readonly kind: "sum" | "mean" | "min" | "max" | "first" | "last" | "stddev" | "variance" | "countDistinct";
      readonly operand: Operand;
    }
  | { readonly kind: "covariance" | "correlation"; readonly operand: Operand; readonly secondOperand: Operand }
  | { readonly kind: "median" | "quantile"; readonly operand: Operand; readonly fraction: number }
  | { readonly kind: "custom"; readonly functions: CustomAggregate<unknown, unknown, unknown> };

/** Reduces a group of `Row`s to a `Result`. For no rows, as in `dataset.aggregate`, it may also give an `EmptyResult`. */
export class Aggregator<Row, Result, EmptyResult = null> {
  /** Never set: they carry the types to `aggregate`. */
  declare readonly types?: (row: Row) => Result;
  declare readonly emptyResult?: [EmptyResult];
  /** @internal */
  readonly spec: AggregatorSpec;

  /** @internal */
  constructor(spec: AggregatorSpec) {
    this.spec = spec;
  }
}

type Numeric = number | bigint | null | undefined;

/** The columns of `Row` whose values are assignable to `Value`, and those of type `unknown`, which are checked at run time. */
type ColumnOf<Row, Value> = Row extends object
  ? keyof { [Name in keyof Row as unknown extends Row[Name] ? Name : Row[Name] extends Value ? Name : never]: 0 } &
      string
  : never;

/**
 * The column `Name`, whose values must be `Allowed`, or a function that returns `Value`. As a union, it would make each
 * error print both alternatives, with all of `Row`. So it is one only if `Row` is explicit, and nothing is inferred.
 */
type OperandOf<Row, Name, Value = unknown, Allowed = unknown> = [Name] extends [string]
  ? [Name] extends [ColumnOf<Row, Allowed>]
    ? Name
    : [ColumnOf<Row, Allowed>] extends [never]
      ? "no column of Row has the required type"
      : NoInfer<ColumnOf<Row, Allowed>>
  : ((row: Row) => Value) | (unknown extends Name ? NoInfer<ColumnOf<Row, Value>> : never);

/** The values of an operand, which is the column `Name` or a function that returns `Value`. */
type OperandValue<Row, Name, Value> = [Name] extends [string] ? ColumnValue<Row, Name> : Value;
type ColumnValue<Row, Name> = Row extends unknown ? (Name extends keyof Row ? Row[Name] : undefined) : never;

/** A group has no value only if its operand can be null. */
type NullIfNullable<Value> = null extends Value ? null : undefined extends Value ? null : never;
type SelectedValue<Value> = unknown extends Value ? Value : NonNullable<Value> | NullIfNullable<Value>;
type SumOf<Value> = unknown extends Value
  ? number | null
  : Value extends number
    ? number
    : Value extends bigint
      ? bigint
      : null;

/** Like `NoInfer`, which would remain visible in the type of a row. */
type Uninferred<Value> = [Value][Value extends unknown ? 0 : never];

function validateOperand(operand: unknown, name: string): Operand {
  if (typeof operand === "string") return operand;
  if (typeof operand === "function") return validateFunction(operand, `The function of agg.${name}`);
  throw createUsageError(`agg.${name} needs a column's name or a function, not ${formatValue(operand)}.`);
}

function validateFunction<Callback>(callback: unknown, subject: string): Callback {
  if (typeof callback !== "function")
    throw createUsageError(`${subject} must be a function, not ${formatValue(callback)}.`);
  if (callback.constructor.name.startsWith("Async"))
    throw createUsageError(`${subject} cannot be async.`, "Do asynchronous work in mapAsync or mapBatches.");
  return callback as Callback;
}

function createAggregator<Row, Result, EmptyResult>(
  kind: Exclude<AggregatorSpec["kind"], "median" | "quantile" | "covariance" | "correlation" | "custom">,
  operand: unknown,
): Aggregator<Row, Result, EmptyResult> {
  return new Aggregator({ kind, operand: validateOperand(operand, kind) });
}

function createBinaryAggregator<Row>(
  kind: "covariance" | "correlation",
  x: unknown,
  y: unknown,
): Aggregator<Row, number | null> {
  return new Aggregator({ kind, operand: validateOperand(x, kind), secondOperand: validateOperand(y, kind) });
}

/**
 * The aggregators of `aggregate`. An operand is a column's name, or a function of the row.
 *
 * As in SQL, they skip null and undefined. The aggregate of no values is null, except that a count is 0. No result depends
 * on the number of workers, the memory or the splits.
 *
 * `Row` is inferred from the call of `aggregate`. Elsewhere, name it: `const total = agg.sum<Sale>("price")`.
 *
 * @example
 * sales.groupBy("shop").aggregate({ count: agg.count(), revenue: agg.sum((sale) => sale.price * sale.quantity) })
 */
export const agg = {
  /** The number of rows or, with `operand`, of those in which it is not null. False and 0 are counted. */
  count<Row, const Name = unknown>(operand?: OperandOf<Row, Name>): Aggregator<Row, number, never> {
    return operand === undefined ? new Aggregator({ kind: "count" }) : createAggregator("count", operand);
  },

  /** The exact number of distinct values, which are compared like the keys of `groupBy`. They may exceed memory. */
  countDistinct<Row, const Name = unknown>(operand: OperandOf<Row, Name>): Aggregator<Row, number, never> {
    return createAggregator("countDistinct", operand);
  },

  /**
   * The exact sum, rounded once if the values are doubles. An integer sum that includes a bigint is a bigint.
   * The sum of a `t.int`, `t.long` or `t.decimal` column is never rounded: it is an error if no number holds it.
   */
  sum<Row, const Name = unknown, Value extends Numeric = number | null | undefined>(
    operand: OperandOf<Row, Name, Value, Numeric>,
  ): Aggregator<Row, SumOf<OperandValue<Row, Name, Value>>> {
    return createAggregator("sum", operand);
  },

  /** The exact sum, rounded to a number, divided by the number of values. */
  mean<Row, const Name = unknown, Value extends Numeric = number | null | undefined>(
    operand: OperandOf<Row, Name, Value, Numeric>,
  ): Aggregator<Row, number | NullIfNullable<OperandValue<Row, Name, Value>>> {
    return createAggregator("mean", operand);
  },

  /** The sample standard deviation, from exact sums. It is null for fewer than two values. */
  stddev<Row, const Name = unknown>(operand: OperandOf<Row, Name, Numeric, Numeric>): Aggregator<Row, number | null> {
    return createAggregator("stddev", operand);
  },

  /** The sample variance, from exact sums. It is null for fewer than two values. */
  variance<Row, const Name = unknown>(operand: OperandOf<Row, Name, Numeric, Numeric>): Aggregator<Row, number | null> {
    return createAggregator("variance", operand);
  },

  /** The sample covariance of the rows that have both `x` and `y`, from exact sums. It is null for fewer than two. */
  covariance<Row, const XName = unknown, const YName = unknown>(
    x: OperandOf<Row, XName, Numeric, Numeric>,
    y: OperandOf<Row, YName, Numeric, Numeric>,
  ): Aggregator<Row, number | null> {
    return createBinaryAggregator("covariance", x, y);
  },

  /** Pearson's correlation of the rows that have both `x` and `y`, from exact sums. It is null if either is constant. */
  correlation<Row, const XName = unknown, const YName = unknown>(
    x: OperandOf<Row, XName, Numeric, Numeric>,
    y: OperandOf<Row, YName, Numeric, Numeric>,
  ): Aggregator<Row, number | null> {
    return createBinaryAggregator("correlation", x, y);
  },

  /** The value that `sortBy` puts first. Text is compared by its UTF-8 bytes, and NaN is the greatest number. */
  min<Row, const Name = unknown, Value = unknown>(
    operand: OperandOf<Row, Name, Value>,
  ): Aggregator<Row, SelectedValue<OperandValue<Row, Name, Value>>> {
    return createAggregator("min", operand);
  },

  /** The value that `sortBy` puts last, apart from nulls. */
  max<Row, const Name = unknown, Value = unknown>(
    operand: OperandOf<Row, Name, Value>,
  ): Aggregator<Row, SelectedValue<OperandValue<Row, Name, Value>>> {
    return createAggregator("max", operand);
  },

  /** The first value that is not null, in the order of the rows. */
  first<Row, const Name = unknown, Value = unknown>(
    operand: OperandOf<Row, Name, Value>,
  ): Aggregator<Row, SelectedValue<OperandValue<Row, Name, Value>>> {
    return createAggregator("first", operand);
  },

  /** The last value that is not null, in the order of the rows. */
  last<Row, const Name = unknown, Value = unknown>(
    operand: OperandOf<Row, Name, Value>,
  ): Aggregator<Row, SelectedValue<OperandValue<Row, Name, Value>>> {
    return createAggregator("last", operand);
  },

  /** The middle value, or the mean of the two middle values: `quantile(operand, 0.5)`. */
  median<Row, const Name = unknown, Value extends Numeric = number | null | undefined>(
    operand: OperandOf<Row, Name, Value, Numeric>,
  ): Aggregator<Row, number | NullIfNullable<OperandValue<Row, Name, Value>>> {
    return new Aggregator({ kind: "median", operand: validateOperand(operand, "median"), fraction: 0.5 });
  },

  /**
   * The exact quantile, interpolated linearly between the two nearest values, like SQL's `percentile_cont`. The values
   * may exceed memory. A bigint is rounded to a number.
   * @param fraction From 0 to 1: 0.95 is the 95th percentile.
   */
  quantile<Row, const Name = unknown, Value extends Numeric = number | null | undefined>(
    operand: OperandOf<Row, Name, Value, Numeric>,
    fraction: number,
  ): Aggregator<Row, number | NullIfNullable<OperandValue<Row, Name, Value>>> {
    if (typeof fraction !== "number" || !(fraction >= 0 && fraction <= 1))
      throw createUsageError(
        `agg.quantile's fraction must be a number from 0 to 1, not ${formatValue(fraction)}.`,
        'For the 95th percentile, write agg.quantile("column", 0.95).',
      );
    return new Aggregator({ kind: "quantile", operand: validateOperand(operand, "quantile"), fraction });
  },

  /**
   * An aggregate of your own. Tasks `add` consecutive rows to new states, and those are merged in the order of the rows.
   * So merging two states must equal adding their rows to one. The final state of one group must fit in memory.
   *
   * @example
   * agg.custom({
   *   create: () => new Set<string>(),
   *   add: (tags, row) => tags.add(row.tag),
   *   merge: (earlier, later) => earlier.union(later),
   *   finish: (tags) => [...tags].sort(),
   * })
   */
  custom<Row, State, Result = State>(
    functions: CustomAggregate<Row, State, Result>,
  ): Aggregator<Row, Uninferred<Result>, never> {
    checkFields(functions, ["create", "add", "merge", "finish"], "agg.custom");
    const { create, add, merge, finish } = functions;
    return new Aggregator({
      kind: "custom",
      functions: {
        create: validateFunction(create, "agg.custom's create"),
        add: validateFunction(add, "agg.custom's add"),
        merge: validateFunction(merge, "agg.custom's merge"),
        finish: finish === undefined ? undefined : validateFunction(finish, "agg.custom's finish"),
      },
    });
  },
};
