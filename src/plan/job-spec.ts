// The logical plan: a DAG of validated job definitions. Every front end (defineJob, defineJoin, the built-in commands
// and Streaming) builds one, and the planner compiles it into `StagePlan`s.
import type { Code } from "../codegen/code.ts";
import type { RemedyOverrides } from "../diagnostics/finding.ts";
import type { InputFormat, OutputFormat, ReadSchema } from "../formats/format.ts";
import type { ScanPredicate } from "../formats/scan-predicate.ts";
import type { PartitionerSpec } from "../partitioners/partitioner.ts";
import type { Field, Type } from "../types/type.ts";
import type { Context, Emit, MapContext, ParamTypes, ReduceContext, SideOutputs, Values } from "./callbacks.ts";

export type AnyEmit = Emit<unknown, unknown>;

/** The long form of `map` or `reduce`, with its types erased. */
export interface TaskCallbacks<Each, CallbackContext extends Context> {
  readonly setup?: (ctx: CallbackContext) => unknown;
  readonly each: Each;
  readonly cleanup?: (emit: AnyEmit, ctx: CallbackContext) => unknown;
}

export type MapCallback = (record: unknown, emit: AnyEmit, ctx: MapContext) => unknown;
export type ReduceCallback = (key: unknown, values: Values<unknown>, emit: AnyEmit, ctx: ReduceContext) => unknown;

/** One input of a job: its format, and the callbacks that map its records. */
export interface JobInput {
  /** In a join, the NAME of `--input NAME=PATH`. */
  readonly name?: string;
  readonly format: InputFormat<unknown>;
  /** An edge of the DAG: the job whose output this input reads. Undefined if it reads the run's files. */
  readonly upstream?: JobSpec;
  readonly map: TaskCallbacks<MapCallback, MapContext>;
  /** In a join, the only user code that reads a record before `map` emits it. */
  readonly getJoinKey?: (record: unknown, ctx: MapContext) => unknown;
  /** Set if a planner generated `map`. Otherwise these facts come from an analysis of its source. */
  readonly compiled?: CompiledMap;
}

export interface CompiledMap {
  readonly readSchema: ReadSchema;
  /** True if `map` may be called for a record whose result is discarded, as after a wrong speculative start. */
  readonly isRepeatable: boolean;
  /** Does what `map` does, within the reader's loop. */
  readonly fusedOperator?: MapOperator;
  /** `state` is the result of `setup`. */
  pushDownPredicate(state: unknown): Promise<PushedPredicate>;
}

/** The condition that `map` applies first, for a reader that can evaluate it. */
export interface PushedPredicate {
  readonly predicate: ScanPredicate;
  /** Replaces the fused operator if the source applies `predicate`. */
  readonly remainingOperator: MapOperator | undefined;
}

/** A step that turns each record into at most one. It must have no side effects, because it may see a record twice. */
export interface MapOperator {
  /** Distinguishes operators whose code is the same, but whose bound functions differ. */
  readonly label?: string;
  /** `input` is a variable. The statement `drop` discards the record, and `fallBack` leaves it to `map`. The code may use `ctx`. */
  generateCode(input: Code, drop: Code, fallBack: Code): OperatorCode;
}

export interface OperatorCode {
  readonly statements: Code;
  /** The variable that is the next operator's input or, from the last operator, those for the key and the value. */
  readonly outputs: readonly Code[];
}

/** An edge of the DAG: an earlier job, whose entire output each worker loads once for all of its tasks of a stage. */
export interface Broadcast<Value = unknown> {
  readonly job: JobSpec;
  /** The tasks that read it. Default: both kinds. */
  readonly phase?: "map" | "reduce";
  load(input: BroadcastInput): Promise<Value>;
}

/** The output of a broadcast job, and the storage that a worker has for it. That storage lasts as long as the phase. */
export interface BroadcastInput {
  /** The total size of the part files. */
  readonly byteLength: number;
  readonly recordCount: number;
  /** Reads the part files in order. */
  forEachRecord<Record>(format: InputFormat<Record>, callback: (record: Record) => void): Promise<void>;
  /** Returns `maxBytes`, or as much as the budget allows, but at least 1 KB. It is aligned, but not zeroed. Call it once. */
  allocateMemory(maxBytes: number): Buffer;
  /** Returns a path in the scratch directory. */
  allocateFile(): string;
}

/** A member of the `ctx` of `map` and `reduce` that only mapshard's own jobs use. */
export interface BroadcastContext {
  /** Returns the result of `load`. `broadcast` must be one of the job's, for the current phase. */
  getBroadcast<Value>(broadcast: Broadcast<Value>): Value;
}

export interface SortField {
  readonly name: string;
  readonly type: Type<unknown>;
}

/** A node of the logical plan: one validated job, with its defaults applied. */
export interface JobSpec {
  /** Identifies the job's stage in progress, results and errors. */
  readonly name?: string;
  readonly inputs: readonly JobInput[];
  readonly broadcasts?: readonly Broadcast[];
  /** Fails the stage for what no single task can see. It gets the totals of the internal counters of all stages so far. */
  readonly validateCounters?: (counters: ReadonlyMap<string, number>) => void;
  /** True if the job's rows do not depend on its splits, even where its tasks have state or write a file for each split. */
  readonly isSplitInvariant?: boolean;
  /** For a split-invariant job without reducers: its splits are few and large, and an empty one but the first has no file. */
  readonly coalescesFiles?: boolean;
  /**
   * True if the user chose the rows of each part file. Without reducers, the job then writes one file for each file of its
   * upstream job, under the same name.
   */
  readonly hasUserPartitions?: boolean;
  readonly key: Type<unknown> | undefined;
  readonly value: Type<unknown> | undefined;
  /** In a join, the name and record type of each input. `reduce` then receives one `Side` for each, in place of values. */
  readonly joinInputs?: readonly Field[];
  readonly combine: unknown;
  /**
   * For run-length encoded values: how many equal pairs `value` represents, which keeps the metrics exact. `reduce`
   * must then read every value.
   */
  readonly getMultiplicity?: (value: unknown) => number;
  readonly partitioner: PartitionerSpec;
  /** For a job that is not defined in the user's TypeScript: replacements for the findings' default remedies. */
  readonly hints?: RemedyOverrides;
  /** For a job with only one key: its display name in a partition's metrics, given the partition's `byColumn` value. */
  readonly formatKey?: (partitionValue?: string | null) => string;
  readonly reducers: number;
  readonly sortBy: readonly SortField[];
  readonly reduce: TaskCallbacks<ReduceCallback, ReduceContext> | undefined;
  /** Set if `reduce` reads at most this many values of each key, so that map tasks may drop the others. */
  readonly maxValuesPerKey?: number;
  /** True if `reduce` never reads its `key`, which is then not decoded. */
  readonly isKeyUnused?: boolean;
  /** True if `reduce` accepts a `TextSlice` for that text field of its key. A key that is not a tuple is its own field 0. */
  readonly acceptsKeySlice?: (fieldIndex: number) => boolean;
  readonly independentKeys: boolean;
  readonly output: OutputFormat;
  readonly params: ParamTypes;
  readonly outputs: SideOutputs;
}

/** What `defineJob` and `defineJoin` return. A job file exports one as its default. */
export class Job<Input = unknown, OutKey = unknown, OutValue = unknown, Params = unknown> {
  /** Never set: it carries the job's types to `testJob` and `from`. */
  declare readonly types?: { input: Input; key: OutKey; value: OutValue; params: Params };
  readonly spec: JobSpec;

  constructor(spec: JobSpec) {
    this.spec = spec;
  }
}

/**
 * Lists `root` and every job upstream of it, each once, in topological order. A job's index is its `jobId`: a worker
 * evaluates the same module, and finds the job's callbacks at the same index.
 */
export function listJobs(root: JobSpec): JobSpec[] {
  const jobs = new Set<JobSpec>();
  const visit = (job: JobSpec): void => {
    for (const { upstream } of job.inputs) if (upstream && !jobs.has(upstream)) visit(upstream);
    for (const broadcast of job.broadcasts ?? []) if (!jobs.has(broadcast.job)) visit(broadcast.job);
    jobs.add(job);
  };
  visit(root);
  return [...jobs];
}

/** Set if `reduce` reads only this many pairs from the start of the map output, so that the map phase can end early. */
export function getPairLimit({ key, sortBy, maxValuesPerKey }: JobSpec): number | undefined {
  return key?.descriptor.kind === "none" && sortBy.length === 0 ? maxValuesPerKey : undefined;
}

/** True if a planner generated the job's callbacks, so that no user code has an `emit`. */
export function isGenerated({ inputs }: JobSpec): boolean {
  return inputs.every(({ compiled }) => compiled !== undefined);
}

/** True if the job's `map` is known to call external services, and so must see each record only once. */
export function mapsWithSideEffects({ inputs }: JobSpec): boolean {
  return inputs.some(({ compiled }) => compiled?.isRepeatable === false);
}

/** True if a task has `setup` or `cleanup`, so that its output can depend on which records it is given together. */
export function isStateful({ setup, cleanup }: TaskCallbacks<unknown, never>): boolean {
  return setup !== undefined || cleanup !== undefined;
}

/**
 * True if pairs are serialized in the output format as they are emitted, so that the shuffle carries the output's bytes
 * and decodes nothing. No user code may read them again. A `t.json` key is excluded, since the shuffle normalizes it.
 */
export function preSerializesOutput({ reduce, combine, getMultiplicity, key, value, output }: JobSpec): boolean {
  const hasSameTypes = (output.key ?? key) === key && (output.value ?? value) === value;
  const isUnread = !reduce && !combine && !getMultiplicity;
  return isUnread && output.isConcatenable && hasSameTypes && !key!.name.includes("t.json");
}
