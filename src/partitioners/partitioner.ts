import type { Type } from "../types/type.ts";
import type { ByteSource } from "../util/bytes.ts";
import { createJobError, createUsageError, type MapshardError } from "../util/errors.ts";
import { formatValue, pluralize } from "../util/formatting.ts";
import type { KeyRanges, KeySample } from "./key-sample.ts";

/** Returns the partition of a pair: an integer from 0 to `reducers - 1`. It must be deterministic. */
export type Partitioner<Key, Value> = (key: Key, value: Value, reducers: number) => number;

/** Returns the value that a built-in partitioner uses instead of the key. */
export type Selector<Key, Value, Selected = unknown> = (key: Key, value: Value) => Selected;

/** A partitioner, bound to the types and reducers of one map task. */
export type PartitionFunction =
  /** Reads the encoded key, from `key.readOffset` to `end`. With `combine`, it runs once per key, not per pair. */
  | { readonly by: "key"; readonly getPartition: (key: ByteSource, end: number) => number }
  /** May be user code, so the caller validates the result. */
  | { readonly by: "pair"; readonly getPartition: Partitioner<unknown, unknown> }
  /** Dynamic partitioning: each selected value gets a part file. `reducers` only distributes the values over tasks. */
  | { readonly by: "column"; readonly select: Selector<unknown, unknown> };

export interface PartitionerContext {
  readonly key: Type<unknown>;
  readonly value: Type<unknown>;
  readonly reducers: number;
  /** The result of `planKeyRanges`. */
  readonly keyRanges?: KeyRanges;
}

/** The engine's description of a partitioner. */
export interface PartitionerSpec {
  /** For messages and metrics, as written in a job: `byHash()`. */
  readonly name: string;
  /** For diagnostics: `byHash()`, `byList` or a custom function. Undefined for the other built-in partitioners. */
  readonly kind?: "hash" | "list" | "own";
  /** The default of the job's `reducers`. */
  readonly impliedReducers?: number;
  /** The partition column. Defined only for dynamic partitioning. */
  readonly column?: string;
  /** For nested directories: all partition columns. A partition value is then a result of `ColumnValuesEncoder`. */
  readonly columns?: readonly string[];
  /**
   * The function that receives pairs. The fields that its source reads are normalized first. Other fields are passed as
   * emitted, so a text field may be a `TextSlice`.
   */
  readonly userFunction?: (key: never, value: never, reducers: number) => unknown;
  /** Throws a usage error if the partitioner does not match `context`. Called before any task runs. */
  validate?(context: PartitionerContext): void;
  /** Whether the path of a part file contains the entire key of its pairs. */
  writesKey?(types: Pick<PartitionerContext, "key" | "value">): boolean;
  /** If defined, the map output keys are sampled before the stage runs. */
  planKeyRanges?(sample: KeySample, reducers: number): KeyRanges | undefined;
  createPartitionFunction(context: PartitionerContext): PartitionFunction;
}

const builtInSpecs = new WeakMap<object, PartitionerSpec>();

/**
 * Returns the public function of a built-in partitioner.
 * @param getPartition What a custom partitioner gets by calling it directly. Default: a usage error.
 */
export function definePartitioner<Key, Value>(
  spec: PartitionerSpec,
  getPartition: Partitioner<Key, Value> = () => {
    throw createUsageError(`${spec.name} cannot be called directly.`, "Pass it as the partition field of a job.");
  },
): Partitioner<Key, Value> {
  builtInSpecs.set(getPartition, spec);
  return getPartition;
}

export function getPartitionerSpec(partitioner: Partitioner<never, never>): PartitionerSpec {
  const getPartition = partitioner as Partitioner<unknown, unknown>;
  return (
    builtInSpecs.get(partitioner) ?? {
      name: "the job's own function",
      kind: "own",
      userFunction: getPartition,
      createPartitionFunction: () => ({ by: "pair", getPartition }),
    }
  );
}

/** As in Hadoop, it is not called with one reducer. Dynamic partitioning applies to any positive `reducers`. */
export function isPartitionerCalled({ column }: PartitionerSpec, reducers: number): boolean {
  return reducers > (column === undefined ? 1 : 0);
}

export function needsKeySample(spec: PartitionerSpec, reducers: number): boolean {
  return spec.planKeyRanges !== undefined && isPartitionerCalled(spec, reducers);
}

export function validateSelector(select: unknown, partitionerName: string): void {
  if (select !== undefined && typeof select !== "function")
    throw createUsageError(
      `${partitionerName}'s select must be a function of the key and the value, not ${formatValue(select)}.`,
    );
}

export function isLegalPartition(index: unknown, reducers: number): index is number {
  return typeof index === "number" && (index | 0) === index && index >= 0 && index < reducers;
}

export function createIllegalPartitionError(key: unknown, index: unknown, reducers: number): MapshardError {
  const expected = `with ${pluralize(reducers, "reducer")} it must be an integer from 0 to ${reducers - 1}`;
  return createJobError(
    `Illegal partition ${formatValue(index)} for the key ${formatValue(key)}: ${expected}.`,
    getIllegalPartitionHint(index),
  );
}

function getIllegalPartitionHint(index: unknown): string {
  if (typeof index !== "number") return "Return a number on every path through the partitioner.";
  if (!Number.isFinite(index))
    return "Check the partitioner for an operand that is not a number, or a division by zero.";
  if (!Number.isInteger(index)) return "JavaScript's / keeps the fraction: wrap the division in Math.trunc().";
  if (index < 0) return "A negative number stays negative under %: use ((x % n) + n) % n, or byHash().";
  return `Run with at least ${index + 1} reducers, or take the index modulo the partitioner's third argument.`;
}
