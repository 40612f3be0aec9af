// The interfaces between the query planner and the operators. An `OperatorRule` turns one kind of logical node into row
// operators and shuffles, and the stage builder compiles those into `JobSpec`s.
import type { Code } from "../../codegen/code.ts";
import type { CellRange, InputFormat, OutputFormat } from "../../formats/format.ts";
import { createFieldProjection, type FieldPath, listFieldPaths, type Projection } from "../../formats/projection.ts";
import type { PredicateTerm } from "../../formats/scan-predicate.ts";
import type { Broadcast, JobSpec } from "../../plan/job-spec.ts";
import type { AnalyzedFunction } from "../../planner/analysis/syntax.ts";
import type { Field, Type } from "../../types/type.ts";
import type { LogicalNode, NodeKind, RowSchema } from "../logical-plan.ts";
import type { SizeEstimate } from "./size-estimates.ts";

/** The columns of a row that are used. `"all"` also covers a row that is not an object. */
export type ColumnSet = Projection | "all";

export function unionColumns(...sets: readonly ColumnSet[]): ColumnSet {
  return createFieldProjection(sets.flatMap((set) => (set === "all" ? [[]] : listFieldPaths(set)))) ?? "all";
}

/** What a node's consumers need of its rows. */
export interface Requirement {
  readonly columns: ColumnSet;
  /** True if a `sample` or `shuffle` downstream needs each row's id: see row-id.ts. */
  readonly needsId: boolean;
}

/** One row in generated code. */
export interface RowCode {
  /** A variable. Columns that are not required may be absent, or have any value. */
  readonly row: Code;
  /** A variable, if the row's id is needed. */
  readonly id?: Code;
}

/** Returns the statements of the rest of the pipeline, for one row. They never `return`, `break` or `continue`. */
export type Consumer = (output: RowCode) => Code;

/** True if the rest of the pipeline can take the text `column` as a `TextSlice` that is valid only for the current row. */
export type SlicePredicate = (column: string) => boolean;

/** Returns each path in an operator's output row that can hold the value at the non-empty `path` of its input row. */
export type PathMapping = (path: FieldPath) => FieldPath[];

/** A step that needs no shuffle. A stage's consecutive operators become one function, by the produce/consume model. */
export interface RowOperator {
  /** A line of `explain`. */
  readonly description: string;
  /** True if it is synchronous, may see a row twice, and calls `consume` at most once. It can then run in the reader's loop. */
  readonly isFusable?: boolean;
  /** True if its code waits for a promise, which it does with `yield` in place of `await`. */
  readonly isAsync?: boolean;
  /** True if it must see each row only once, which rules out key sampling and speculation. Only for a `MapStream`. */
  readonly hasSideEffects?: boolean;
  /** Set if its output has the input's columns unchanged: those that it reads. Other text need not become a string. */
  readonly inspectedColumns?: ColumnSet;
  /**
   * Set for a projection: it builds one row from each row, inspects no value, and uses no `ctx` or `state`. It can
   * therefore run before the shuffle that precedes it.
   */
  readonly mapPath?: PathMapping;
  /** Called at the start of each split or partition with the task's `ctx`, and awaited. */
  createState?(ctx: unknown): unknown;
  /** Set for a `filter`. `outputColumns` are those that the rest of the plan needs. */
  readonly filter?: { readonly callback: AnalyzedFunction; readonly outputColumns: ColumnSet };
  /** Set if it drops the rows whose `column` fails a test, and no other part of them matters to that. */
  readonly keyFilter?: KeyFilter;
  /** Set if all that it does is to drop rows that fail one of these. */
  readonly redundantTerms?: readonly PredicateTerm[];
  /**
   * Statements for one row. They may use `ctx`, and `state`, which is the result of `createState`. In the reader's loop,
   * the statement `fallBack` leaves the row to the unfused code, which may call `consume` several times.
   */
  generateCode(input: RowCode, consume: Consumer, state: Code, acceptsSlice: SlicePredicate, fallBack?: Code): Code;
  /**
   * Statements for the end of the split or partition. A `limit` can interrupt `consume` in a map task, and they then run
   * again, so they must remove each row from `state` before they pass it on.
   */
  generateFlush?(consume: Consumer, state: Code): Code;
  /** For a `MapStream`: see `JobSpec.validateCounters`. */
  readonly validateCounters?: JobSpec["validateCounters"];
}

/** A cheap test of one column, which a scan may apply before it decodes the others. */
export interface KeyFilter {
  readonly column: string;
  /** An expression that is false only if the operator drops every row whose `column` is the variable `value`. */
  generateTest(value: Code, state: Code): Code;
}

/** One input of a stage. */
export interface Branch {
  /** A line of `explain`. */
  readonly description: string;
  readonly format: InputFormat<unknown>;
  /** Either `inputName` or `upstream` is set. */
  readonly inputName?: string;
  readonly upstream?: JobSpec;
  /** The columns that a format other than the intermediate one must decode. */
  readonly columns?: ColumnSet;
  /** The first receives the format's records. */
  readonly operators: readonly RowOperator[];
}

/** Rows in the map phase of a stage that is not finished. A union has several branches, whose rows are concatenated. */
export interface MapStream {
  readonly kind: "map";
  readonly branches: readonly Branch[];
  /** What the stage's code reads with `ctx.getBroadcast`. */
  readonly broadcasts?: readonly Broadcast[];
}

/** Rows in the reduce phase of a stage that is not finished. */
export interface ReduceStream {
  readonly kind: "reduce";
  readonly shuffle: Shuffle;
  readonly operators: readonly RowOperator[];
  /** Whether the reducer's rows get ids. The planner sets it. */
  readonly needsId?: boolean;
}

export type RowStream = MapStream | ReduceStream;

/** The end of a map pipeline, which turns a row into pairs. */
export interface PairSink {
  /** `emit` returns the statement that emits two expressions. */
  generateCode(input: RowCode, emit: (key: Code, value: Code) => Code): Code;
  /** True if it may emit several pairs for one row, which rules out the reader's loop. */
  readonly emitsSeveral?: boolean;
  /** True for a text column that only ever goes to a field of type `t.text`, so that it can stay in the input buffer. */
  acceptsSlice?(column: string): boolean;
  /** The same for a row that is a string. */
  readonly acceptsRowSlice?: boolean;
}

/** Turns each key's values into rows. */
export interface RowReducer {
  /** Called at the start of each partition. A reducer with state is not divided among cores. */
  createState?(ctx: unknown): unknown;
  /** Statements for one key. They may use `key`, `values`, `ctx` and `state`. `consume` takes a variable. */
  generateCode(consume: (row: Code) => Code, state: Code, acceptsSlice: SlicePredicate): Code;
  /** Statements for the end of the partition, which run even if it is empty. */
  generateFlush?(consume: (row: Code) => Code, state: Code): Code;
}

export interface Shuffle {
  /** The stage's name. */
  readonly name: string;
  /** Lines of `explain`: each choice that the planner made. */
  readonly notes: readonly string[];
  readonly inputs: readonly { readonly stream: MapStream; readonly sink: PairSink }[];
  /** Default partitioner: `byHash()`. */
  readonly job: Pick<JobSpec, "reducers"> & { key: Type<unknown>; value: Type<unknown> } & Partial<JobSpec>;
  /** Default: each value is a row, which lets a final stage shuffle the output's own bytes. */
  readonly reducer?: RowReducer;
}

/** How rows cross a shuffle or a stage boundary. */
export interface RowEncoding {
  /** It has only the required columns. */
  readonly type: Type<unknown>;
  /** An expression of `type`, for the variable `row`. */
  generateValue(row: Code): Code;
  acceptsSlice(column: string): boolean;
}

/** Adjacent columns that a join prints once, and stores as CSV: see copied-cells.ts. */
export interface StoredCells {
  /** The index of the join's input that has `fields`. */
  readonly side: number;
  /** The join sets its `text` for each row. */
  readonly range: CellRange;
  readonly fields: readonly Field[];
  /** The ranges among `fields` that the input sets, and the columns of the input that are needed besides. */
  readonly inputRanges: readonly CellRange[];
  readonly readColumns: readonly string[];
}

/** The planner's services to a rule. */
export interface PlanContext {
  /** The index of `node` in the plan, which is the same on every worker. */
  getNodeId(node: LogicalNode): number;
  getSchema(node: LogicalNode): RowSchema;
  /** Not available in `inferSchema` or `getInputColumns`. */
  getRequirement(node: LogicalNode): Requirement;
  /** The stored size of the files upstream of `node`. It depends on nothing downstream, so row order may depend on it. */
  getSourceBytes(node: LogicalNode): number;
  /** The part of `getSourceBytes` that filters and aggregates are expected to leave: see size-estimates.ts. */
  getEstimate(node: LogicalNode): SizeEstimate;
  getStoredCells(node: LogicalNode<"join">): readonly StoredCells[];
  /** The number of partitions for a shuffle of the rows of `node`, from `getSourceBytes`. */
  getPartitionCount(node: LogicalNode): number;
  /** Plans `node`. Call one of the three planning methods once for each input of a rule's node. */
  plan(node: LogicalNode): Promise<RowStream>;
  /** Like `plan`, but finishes the stage if the rows are in a reduce phase, and reads its output. */
  planMapStream(node: LogicalNode): Promise<MapStream>;
  /** Plans `node` as a finished stage, whose files have the format `createRowFormat(type)`. It stores no ids. */
  materialize(node: LogicalNode): Promise<{ job: JobSpec; type: Type<unknown> }>;
  /** Finishes the stage of `stream`, which has the rows of `node`, and reads its output. */
  breakPipeline(stream: RowStream, node: LogicalNode): MapStream;
  /**
   * Finishes the stage of `stream` for a broadcast. Each of its rows is a value for `format`, in which the text columns
   * of `sourceType` may be slices. `name` is for a stage without a shuffle.
   */
  finishStream(stream: RowStream, name: string, format: OutputFormat, sourceType: Type<unknown>): JobSpec;
  /** Finishes the stage of a shuffle that has no reducer. Its files have the format `createRowFormat(shuffle.job.value)`. */
  finishShuffle(shuffle: Shuffle): JobSpec;
}

type MaybePromise<Value> = Value | Promise<Value>;

/** All that the planner knows of one kind of node. The three methods are called in this order, over the entire plan. */
export interface OperatorRule<Kind extends NodeKind> {
  /** From the sources down. It throws if the node names a column that its input cannot have. */
  inferSchema(node: LogicalNode<Kind>, context: PlanContext): MaybePromise<RowSchema>;
  /** From the root up: for each input, the columns that the node needs in order to produce `required`. */
  getInputColumns(node: LogicalNode<Kind>, required: ColumnSet, context: PlanContext): MaybePromise<ColumnSet[]>;
  /**
   * Whether the input at `inputIndex` must have ids. Default: never, which suits a node with a shuffle, because a
   * reducer numbers its own rows.
   */
  needsInputIds?(node: LogicalNode<Kind>, needsId: boolean, inputIndex: number, context: PlanContext): boolean;
  plan(node: LogicalNode<Kind>, context: PlanContext): Promise<RowStream>;
}

export function appendOperator<Stream extends RowStream>(stream: Stream, operator: RowOperator): Stream {
  if (stream.kind === "reduce") return { ...stream, operators: [...stream.operators, operator] };
  const branches = stream.branches.map((branch) => ({ ...branch, operators: [...branch.operators, operator] }));
  return { ...stream, branches };
}

export function hasSideEffects({ branches }: MapStream): boolean {
  return branches.some(({ operators }) => operators.some((operator) => operator.hasSideEffects));
}

/** True if `stream` reads only the files of a `partitionBy`, which its stage then keeps. */
export function hasUserPartitions({ branches }: MapStream): boolean {
  return branches.length === 1 && branches[0]!.upstream?.hasUserPartitions === true;
}

export function createReduceStream(shuffle: Shuffle): ReduceStream {
  return { kind: "reduce", shuffle, operators: [] };
}
