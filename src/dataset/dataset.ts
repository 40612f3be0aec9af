// The public API of pipelines. Each method validates its arguments and adds a node to the logical plan; only an action
// loads the planner and runs anything.
import { MAX_REDUCERS } from "../api/validate-definition.ts";
import type { JobResult } from "../driver/job-result.ts";
import type { Path } from "../driver/options.ts";
import type { InputFormat, OutputFormat } from "../formats/format.ts";
import type { Partitioner } from "../partitioners/partitioner.ts";
import { checkFields, createUsageError } from "../util/errors.ts";
import { formatValue } from "../util/formatting.ts";
import type { ActionOptions, WriteFileOptions, WriteOptions } from "./action-options.ts";
import type { Aggregator } from "./aggregators.ts";
import {
  validateAggregators,
  validateCallback,
  validateColumns,
  validateExpression,
  validateGroupKeys,
  validateInteger,
  validateJoin,
  validateOrder,
  validateReadFormat,
  validateSeed,
  validateSyncCallback,
} from "./arguments.ts";
import { prestartDriver } from "./early-driver.ts";
import type { DatasetSource, JoinType, LogicalNode, NamedExpression, NodeKind } from "./logical-plan.ts";
import type {
  CheckedFormat,
  CheckedJoinKeys,
  Column,
  ColumnKey,
  ColumnOrFunction,
  ColumnValue,
  ComputedKey,
  Flatten,
  JoinedRow,
  JoinKeys,
  OneOrMore,
  SelectedRow,
  SortOrder,
  UntypedRow,
} from "./row-types.ts";

const DEFAULT_ASYNC_CONCURRENCY = 16;
const DEFAULT_BATCH_SIZE = 1000;

/** A validator that implements https://standardschema.dev, such as a schema of Zod, Valibot or ArkType. */
export interface StandardSchema<Output> {
  readonly "~standard": {
    readonly validate: (value: unknown) => unknown;
    readonly types?: { readonly output: Output } | undefined;
  };
}

type Aggregators<Row> = Record<string, Aggregator<Row, unknown>>;
/** A group has rows, but an entire dataset may have none. */
type AggregateResults<Each, IsGrouped = true> = {
  [Name in keyof Each]: Each[Name] extends Aggregator<never, infer Result, infer EmptyResult>
    ? Result | (IsGrouped extends true ? never : EmptyResult)
    : never;
};

/** The build turns these two imports into calls of `require`, so an action reads its closures before it yields. */
async function capturePlan(node: LogicalNode, options: ActionOptions | undefined): Promise<LogicalNode> {
  prestartDriver(node, options ?? {});
  const root = (await import("./capture/snapshot.ts")).snapshotPlan(node);
  if (options?.checkpoint !== undefined) (await import("./plan-fingerprint.ts")).captureFingerprints(root);
  return root;
}

const loadActions = async () => await import("./actions.ts");

/**
 * A typed, lazy pipeline of rows. An action, such as `toArray` or `write`, runs it on all cores in bounded memory.
 *
 * @example
 * const totals = await Dataset.read("sales.csv", csv(Sale))
 *   .filter((sale) => sale.amount > 0)
 *   .groupBy("shop")
 *   .aggregate({ total: agg.sum("amount") })
 *   .toArray();
 */
export class Dataset<
  // biome-ignore lint/suspicious/noTsIgnore: the declarations must keep the directive, whether or not it is used there
  /** @ts-ignore The compiler cannot prove covariance through conditional types. Declaring it keeps errors short. */
  out Row,
> implements AsyncIterable<Row>
{
  /** @internal */
  readonly node: LogicalNode;

  /** @internal */
  constructor(node: LogicalNode) {
    this.node = node;
  }

  /** Reads files, directories or globs in `format`. */
  static read<Row>(paths: OneOrMore<Path>, format: InputFormat<Row>): Dataset<Row>;
  /** Reads files in the format of their extension, without types: the cells of a CSV file are strings. */
  static read<const Paths extends Path>(paths: OneOrMore<Paths>): Dataset<UntypedRow<Paths>>;
  /** Reads files in the format of their extension. `Row` is not checked at run time: `validate` does that. */
  static read<Row>(paths: OneOrMore<Path>): Dataset<Row>;
  static read(paths: OneOrMore<Path>, format?: InputFormat<unknown>): Dataset<unknown> {
    validateReadFormat(format);
    return createSource({ kind: "files", paths: [paths].flat(), format });
  }

  /** Takes rows from an array, an iterable, an async iterable or a stream. Each action iterates it once. */
  static from<Row>(rows: Iterable<Row> | AsyncIterable<Row>): Dataset<Row> {
    if (typeof rows !== "object" || rows === null || !(Symbol.iterator in rows || Symbol.asyncIterator in rows))
      throw createUsageError(
        `Dataset.from needs an iterable, an async iterable or a stream, not ${formatValue(rows)}.`,
        typeof rows === "string" ? "To read a file, call Dataset.read." : undefined,
      );
    // A readline `Interface` discards the lines that arrive before it has an iterator, and reuses its first one.
    if ("question" in rows && Symbol.asyncIterator in rows) rows[Symbol.asyncIterator]();
    return createSource({ kind: "iterable", rows });
  }

  /**
   * Replaces each row by the result of `callback`, which gets no index. It must be synchronous, and must not modify the
   * variables that it captures. It may be called twice for a row, so put side effects in `mapAsync`.
   */
  map<Output>(callback: (row: Row) => Output): Dataset<Output> {
    return this.append("map", { callback: validateSyncCallback(callback, "map") });
  }

  /** Replaces each row by any number of rows. `callback` may be a generator. */
  flatMap<Output>(callback: (row: Row) => Iterable<Output>): Dataset<Output> {
    return this.append("flatMap", { callback: validateSyncCallback(callback, "flatMap") });
  }

  /** Keeps the rows for which `predicate` is true, and narrows their type. */
  filter<Narrowed extends Row>(predicate: (row: Row) => row is Narrowed): Dataset<Narrowed>;
  /** Keeps the rows for which `predicate` is truthy. */
  filter(predicate: (row: Row) => unknown): Dataset<Row>;
  filter(predicate: (row: Row) => unknown): Dataset<Row> {
    return this.append("filter", { callback: validateSyncCallback(predicate, "filter") });
  }

  /** Keeps these columns, in this order. */
  select<Name extends Column<Row>>(...columns: Name[]): Dataset<SelectedRow<Row, Name>> {
    return this.append("select", { columns: validateColumns(columns, "select") });
  }

  /** Replaces each row by the output of `schema`. A row that fails is a bad record: see `maxBadRecords`. */
  validate<Output>(schema: StandardSchema<Output>): Dataset<Output> {
    if (typeof schema?.["~standard"]?.validate !== "function")
      throw createUsageError(`validate needs a Standard Schema, such as one of Zod's, not ${formatValue(schema)}.`);
    return this.append("validate", { schema });
  }

  /**
   * Replaces each row by the result of an async `callback`, and keeps their order. The first rejection fails the run.
   * Each action calls it once for each row, unless a worker is lost.
   * @param options.concurrency The maximum number of pending calls, over all workers of a local run. Default: 16.
   */
  mapAsync<Output>(
    callback: (row: Row) => Output | PromiseLike<Output>,
    options: { readonly concurrency?: number } = {},
  ): Dataset<Output> {
    const { concurrency = DEFAULT_ASYNC_CONCURRENCY } = checkFields(options, ["concurrency"], "mapAsync's options");
    return this.append("mapAsync", {
      callback: validateCallback(callback, "mapAsync"),
      concurrency: validateInteger(concurrency, "mapAsync's concurrency", 1),
      callSite: getCallerLocation(),
    });
  }

  /**
   * Replaces each batch of consecutive rows by the rows that `callback` returns, and keeps their order.
   * The last batch of each split may be smaller than `size`.
   * @param options.size The maximum number of rows in a batch. Default: 1000.
   * @param options.concurrency The maximum number of pending calls, over all workers of a local run. Default: 16.
   */
  mapBatches<Output>(
    callback: (rows: Row[]) => Iterable<Output> | Promise<Iterable<Output>>,
    options: { readonly size?: number; readonly concurrency?: number } = {},
  ): Dataset<Output> {
    const fields = checkFields(options, ["size", "concurrency"], "mapBatches's options");
    const { size = DEFAULT_BATCH_SIZE, concurrency = DEFAULT_ASYNC_CONCURRENCY } = fields;
    return this.append("mapBatches", {
      callback: validateCallback(callback, "mapBatches"),
      size: validateInteger(size, "mapBatches's size", 1),
      concurrency: validateInteger(concurrency, "mapBatches's concurrency", 1),
      callSite: getCallerLocation(),
    });
  }

  /** Groups the rows by named keys, each a function or a column. Null and undefined form one group, whose key is null. */
  groupBy<Keys extends Record<string, ColumnOrFunction<Row>>>(keys: Keys): GroupedDataset<Row, ComputedKey<Row, Keys>>;
  /** Groups the rows that have equal values in these columns. Null and undefined form one group, whose key is null. */
  groupBy<Name extends Column<Row>>(...columns: Name[]): GroupedDataset<Row, ColumnKey<Row, Name>>;
  groupBy(...keys: unknown[]): GroupedDataset<Row, unknown> {
    return new GroupedDataset(this.node, validateGroupKeys(keys));
  }

  /** Aggregates all rows into one, even for an empty input. A count is then 0, and other built-in results are null. */
  aggregate<Each extends Aggregators<Row>>(aggregators: Each): Dataset<Flatten<AggregateResults<Each, false>>> {
    return this.append("aggregate", { keys: [], aggregators: validateAggregators(aggregators, []) });
  }

  /**
   * Joins each row with the rows of `other` that have equal values in the columns `on`. Null matches nothing.
   * Keys match by value, so `1` matches `1n`. Join columns with no kind of value in common, such as text and numbers,
   * are an error. A join column with one name on both sides appears once, and any other such column is an error.
   * The columns of a missing side are null. The order of the rows is deterministic, but unspecified.
   * @param options.type Default: `"inner"`.
   * @param options.strategy `"hash"` gives every worker a hash table of one side, and `"merge"` shuffles and sorts both.
   * Default: chosen from the sizes of the source files.
   */
  join<Other, const On extends JoinKeys<`${Column<Row>}`, `${Column<Other>}`>, Type extends JoinType = "inner">(
    other: Dataset<Other>,
    on: CheckedJoinKeys<Row, Other, On, Type>,
    options: { readonly type?: Type; readonly strategy?: "hash" | "merge" } = {},
  ): Dataset<JoinedRow<Row, Other, On, Type>> {
    return new Dataset({ kind: "join", inputs: [this.node, getNode(other, "join")], ...validateJoin(on, options) });
  }

  /**
   * Sorts by these columns, descending for `"-name"`, or ascending by the results of functions of one row. The sort is
   * stable, nulls come last in both directions, and text is ordered by its UTF-8 bytes.
   */
  sortBy(...order: SortOrder<Row>[]): Dataset<Row> {
    return this.append("sort", { order: validateOrder(order, "sortBy") });
  }

  /** Keeps the first `count` rows. */
  limit(count: number): Dataset<Row> {
    return this.append("limit", { count: validateInteger(count, "limit's count", 0) });
  }

  /**
   * Of the rows with equal values of these columns or functions, keeps the first. Default: it compares entire rows.
   * The order of the result is deterministic, but unspecified.
   */
  distinct(...keys: ColumnOrFunction<Row>[]): Dataset<Row> {
    return this.append("distinct", { expressions: keys.map((key) => validateExpression(key, "distinct")) });
  }

  /** Appends the rows of `others`, and keeps duplicates, like SQL's `UNION ALL`. */
  union<Others extends unknown[]>(
    ...others: { [Index in keyof Others]: Dataset<Others[Index]> }
  ): Dataset<Row | Others[number]> {
    return new Dataset({ kind: "union", inputs: [this.node, ...others.map((other) => getNode(other, "union"))] });
  }

  /**
   * Keeps each row with the probability `fraction`. The same input and seed give the same rows.
   * @param options.seed Default: 0.
   */
  sample(fraction: number, options: { readonly seed?: number } = {}): Dataset<Row> {
    if (typeof fraction !== "number" || !(fraction >= 0 && fraction <= 1))
      throw createUsageError(`sample's fraction must be a number from 0 to 1, not ${formatValue(fraction)}.`);
    return this.append("sample", { fraction, seed: validateSeed(options, "sample") });
  }

  /**
   * Puts the rows in random order. The same input and seed give the same order.
   * @param options.seed Default: 0.
   */
  shuffle(options: { readonly seed?: number } = {}): Dataset<Row> {
    return this.append("shuffle", { seed: validateSeed(options, "shuffle") });
  }

  /**
   * Sends each row to a partition, which `write` makes one file of. A partition is sorted by `key`.
   * @param partitioner It gets the key, the row and `count`. Default: `byHash()` with `count`, or else one partition for each value.
   * @param count The number of partitions. Default: what `partitioner` implies.
   */
  partitionBy<Key>(key: (row: Row) => Key, partitioner?: Partitioner<NoInfer<Key>, Row>, count?: number): Dataset<Row>;
  /** Partitions by a column. See the form that takes a function. */
  partitionBy<Name extends Column<Row>>(
    key: Name,
    partitioner?: Partitioner<NoInfer<ColumnValue<Row, Name>>, Row>,
    count?: number,
  ): Dataset<Row>;
  partitionBy(key: unknown, partitioner?: unknown, count?: number): Dataset<Row> {
    return this.append("partition", {
      expression: validateExpression(key, "partitionBy"),
      partitioner:
        partitioner === undefined ? undefined : validateSyncCallback(partitioner, "partitionBy's partitioner"),
      count: count === undefined ? undefined : validateInteger(count, "partitionBy's count", 1, MAX_REDUCERS),
    });
  }

  /** Runs the pipeline, and returns all its rows. */
  async toArray(options?: ActionOptions): Promise<Row[]> {
    const root = await capturePlan(this.node, options);
    return (await loadActions()).collectRows(root, options) as Promise<Row[]>;
  }

  /** Runs the pipeline, and yields its rows in bounded memory. `for await` on the dataset does the same, without options. */
  async *rows(options?: ActionOptions): AsyncGenerator<Row, void> {
    const root = await capturePlan(this.node, options);
    yield* (await loadActions()).iterateRows(root, options) as AsyncIterable<Row>;
  }

  [Symbol.asyncIterator](): AsyncGenerator<Row, void> {
    return this.rows();
  }

  /** Runs the pipeline, and returns the number of its rows. */
  async count(options?: ActionOptions): Promise<number> {
    const root = await capturePlan(this.node, options);
    return (await loadActions()).countRows(root, options);
  }

  /**
   * Runs the pipeline, and commits its rows as part files in `directory`, atomically.
   * @param format Default: `jsonl()`, unless `directory` ends in `.csv`, `.tsv` or `.parquet`.
   */
  async write<Format extends OutputFormat = OutputFormat>(
    directory: Path,
    format?: CheckedFormat<Row, Format>,
    options?: WriteOptions<Row>,
  ): Promise<JobResult> {
    const root = await capturePlan(this.node, options);
    return (await import("./write.ts")).writeDirectory(root, directory, format as OutputFormat | undefined, options);
  }

  /**
   * Runs the pipeline, and writes its rows to one file, atomically.
   * @param format Default: that of the file's extension.
   */
  async writeFile<Format extends OutputFormat = OutputFormat>(
    path: Path,
    format?: CheckedFormat<Row, Format>,
    options?: WriteFileOptions,
  ): Promise<JobResult> {
    const root = await capturePlan(this.node, options);
    return (await import("./write.ts")).writeSingleFile(root, path, format as OutputFormat | undefined, options);
  }

  /** Prints the stages, the columns that they read and each choice of the planner, and returns that text. Nothing runs. */
  async explain(options?: ActionOptions): Promise<string> {
    return (await loadActions()).explainPlan(this.node, options);
  }

  /** Runs the pipeline, and keeps its rows on disk for later actions, until the result is disposed of. */
  async cache(options?: ActionOptions): Promise<CachedDataset<Row>> {
    const root = await capturePlan(this.node, options);
    return new CachedDataset(await (await loadActions()).cacheRows(root, options));
  }

  private append<Kind extends NodeKind, Output>(
    kind: Kind,
    fields: Omit<LogicalNode<Kind>, "kind" | "inputs">,
  ): Dataset<Output> {
    return new Dataset({ kind, inputs: [this.node], ...fields } as unknown as LogicalNode);
  }
}

/** The result of `cache`. Declare it with `using`, or call `dispose`, to remove its files before the process exits. */
export class CachedDataset<Row> extends Dataset<Row> implements Disposable {
  private readonly files: Disposable;

  /** @internal */
  constructor(cache: Disposable) {
    super({ kind: "source", inputs: [], source: { kind: "cache", cache } });
    this.files = cache;
  }

  /** Removes the cached rows. A later action on this dataset is an error. */
  dispose(): void {
    this.files[Symbol.dispose]();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}

/** The result of `groupBy`. */
export class GroupedDataset<Row, Key> {
  private readonly input: LogicalNode;
  private readonly keys: readonly NamedExpression[];

  /** @internal */
  constructor(input: LogicalNode, keys: readonly NamedExpression[]) {
    this.input = input;
    this.keys = keys;
  }

  /** Returns one row for each group: its key columns, then the result of each aggregator. */
  aggregate<Each extends Aggregators<Row>>(aggregators: Each): Dataset<Flatten<Key & AggregateResults<Each>>> {
    const { input, keys } = this;
    return new Dataset({
      kind: "aggregate",
      inputs: [input],
      keys,
      aggregators: validateAggregators(aggregators, keys),
    });
  }

  /** Keeps the first `count` rows of each group, in `order`. Default order: that of the input. */
  top(count: number, ...order: SortOrder<Row>[]): Dataset<Row> {
    return new Dataset({
      kind: "top",
      inputs: [this.input],
      keys: this.keys,
      count: validateInteger(count, "top's count", 0),
      order: order.length === 0 ? [] : validateOrder(order, "top"),
    });
  }

  /**
   * Replaces each group by the rows that `callback` returns. `rows` can be iterated once, and may be larger than memory.
   * It has the iterator helpers, such as `map`, `drop` and `toArray`.
   * @param options.sortBy The order of `rows`. Default: that of the input.
   */
  mapGroups<Output>(
    callback: (key: Key, rows: IteratorObject<Row, undefined>) => Iterable<Output>,
    options: { readonly sortBy?: OneOrMore<SortOrder<Row>> } = {},
  ): Dataset<Output> {
    const { sortBy } = checkFields(options, ["sortBy"], "mapGroups's options");
    return new Dataset({
      kind: "mapGroups",
      inputs: [this.input],
      keys: this.keys,
      callback: validateSyncCallback(callback, "mapGroups"),
      order: sortBy === undefined ? [] : validateOrder([sortBy].flat(), "mapGroups's sortBy"),
    });
  }
}

function createSource<Row>(source: DatasetSource): Dataset<Row> {
  return new Dataset({ kind: "source", inputs: [], source });
}

/** Returns `path:line:column` of the call of the method that calls this. */
function getCallerLocation(): string {
  // Unlike `getCallSites`, a stack trace has the source-mapped positions that the other frames of an error have.
  const frame = String(new Error().stack).split("\n")[3] ?? "";
  return /^ +at (?:.*? \((.*)\)|(.*))$/.exec(frame)?.slice(1).join("") ?? "";
}

function getNode(dataset: unknown, methodName: string): LogicalNode {
  if (dataset instanceof Dataset) return dataset.node;
  const hint = dataset instanceof Promise ? "Await it first." : "Dataset.from(rows) makes one of an array.";
  throw createUsageError(`${methodName} needs a Dataset, not ${formatValue(dataset)}.`, hint);
}
