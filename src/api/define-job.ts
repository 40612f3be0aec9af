import type { Combiner } from "../aggregate/combiners.ts";
import type { OutputFormat } from "../formats/format.ts";
import type { Partitioner } from "../partitioners/partitioner.ts";
import type { Mapper, ParamTypes, Reducer, SideOutputs, Values } from "../plan/callbacks.ts";
import { Job } from "../plan/job-spec.ts";
import type { Type } from "../types/type.ts";
import type { Chained, Source } from "./from.ts";
import { validateDefinition } from "./validate-definition.ts";

type None = Record<never, never>;

type FieldOf<Value> = Value extends readonly unknown[]
  ? Extract<keyof Value, `${number}`>
  : Value extends object
    ? Extract<keyof Value, string>
    : never;

/** Fields of the value, each with `-` before it for descending order. */
export type SortBy<Value> = readonly (FieldOf<Value> | `-${FieldOf<Value>}`)[];

export interface CommonFields<Params, Outputs> {
  /** Identifies this job's stage in progress, summaries, reports and errors. */
  name?: string;
  /** The types of the job's parameters, which are set with `-D name=value` and read as `ctx.params.name`. */
  params?: Params;
  /** Side outputs (Hadoop's `MultipleOutputs`): `ctx.write.name(key, value)` writes to `OUT/_name/`. */
  outputs?: Outputs;
}

interface MapStage<Input, Key, Value, Params, Outputs, State, Upstream> extends CommonFields<Params, Outputs> {
  /** The format of the input files, or `from(job)` to read what another job emits. Default: `lines()`. */
  input?: Source<Input, Upstream>;
  /** Called for each record, to emit any number of pairs. */
  map: Mapper<NoInfer<Input>, NoInfer<Key>, NoInfer<Value>, NoInfer<Params>, NoInfer<Outputs>, State>;
}

type Shuffle<Key, Value> = ShuffleFields<Key, Value> & (WithoutCombine | WithoutSortBy);

/** `combine` leaves one value for each key, so `sortBy` would have nothing to sort. */
interface WithoutCombine {
  combine?: undefined;
}

interface WithoutSortBy {
  sortBy?: NotWithCombine;
}

/** No array has this type. Its name serves as the compiler's error message. */
interface NotWithCombine {
  notWithCombine: never;
}

interface ShuffleFields<Key, Value> {
  /** The type of the keys that `map` emits. It defines their sort order and their hash. */
  key: Type<Key>;
  /** The type of the values that `map` emits. */
  value: Type<Value>;
  /** The combiner: aggregates each key's values into one, starting in the map task. It must be associative. */
  combine?: Combiner<NoInfer<Value>>;
  /** Assigns each pair to a partition. With one reducer it is not called. Default: `byHash()`. */
  partition?: Partitioner<NoInfer<Key>, NoInfer<Value>>;
  /** The number of partitions, each one part file. With 0, `map` writes the output. Default: what `partition` implies, or 1. */
  reducers?: number;
  /** A secondary sort: orders each key's values by these fields. Default: input order. */
  sortBy?: SortBy<NoInfer<Value>>;
}

export interface ReduceStage<Key, Group, OutKey, OutValue, Params, Outputs, State> {
  /** Called once for each key of a partition, in key order. */
  reduce: Reducer<
    NoInfer<Key>,
    NoInfer<Group>,
    NoInfer<OutKey>,
    NoInfer<OutValue>,
    NoInfer<Params>,
    NoInfer<Outputs>,
    State
  >;
  /** Declares that `reduce` has no state between keys, so that all cores can reduce a skewed partition. Default: false. */
  independentKeys?: boolean;
  /** The format of the part files. If it has types, they are those of `reduce`'s `emit`. Default: `text()`. */
  output?: OutputFormat<OutKey, OutValue>;
}

/** Without a `reduce`, the output receives what `map` emitted, so its types must accept those. */
interface Unreduced<Key, Value, OutKey, OutValue> {
  reduce?: undefined;
  independentKeys?: boolean;
  output?: OutputFormat<OutKey, OutValue> &
    NoInfer<[Key, Value] extends [OutKey, OutValue] ? unknown : MustTakeWhatMapEmits<Key, Value>>;
}

/** No format has this type. Its name serves as the compiler's error message. */
interface MustTakeWhatMapEmits<Key, Value> {
  takesWhatMapEmits: [Key, Value];
}

/** Without a shuffle, the types are optional. */
interface MapOnly<Key, Value> {
  reducers: 0;
  key?: Type<Key>;
  value?: Type<Value>;
  output?: OutputFormat<Key, Value>;
}

/** Defines a map-only job, which writes `part-m-NNNNN` files in input order. */
export function defineJob<
  Input = string,
  Key = unknown,
  Value = unknown,
  Params extends ParamTypes = None,
  Outputs extends SideOutputs = None,
  MapState = undefined,
  Upstream = undefined,
>(
  definition: MapStage<Input, Key, Value, Params, Outputs, MapState, Upstream> & MapOnly<Key, Value>,
): Chained<Upstream, Input, Key, Value, Params>;
/**
 * Defines a job without a `reduce`, which writes the pairs in key order, after any `combine`.
 *
 * @example
 * export default defineJob({ input: words(), key: t.text, value: t.long, map: (word, emit) => emit(word, 1), combine: sum });
 */
export function defineJob<
  Key,
  Value,
  Input = string,
  OutKey = unknown,
  OutValue = unknown,
  Params extends ParamTypes = None,
  Outputs extends SideOutputs = None,
  MapState = undefined,
  Upstream = undefined,
>(
  definition: MapStage<Input, Key, Value, Params, Outputs, MapState, Upstream> &
    Shuffle<Key, Value> &
    Unreduced<Key, Value, OutKey, OutValue>,
): Chained<Upstream, Input, Key, Value, Params>;
/** Defines a job with a `reduce`, which is called once for each key with all its values. */
export function defineJob<
  Key,
  Value,
  Input = string,
  OutKey = unknown,
  OutValue = unknown,
  Params extends ParamTypes = None,
  Outputs extends SideOutputs = None,
  MapState = undefined,
  ReduceState = undefined,
  Upstream = undefined,
>(
  definition: MapStage<Input, Key, Value, Params, Outputs, MapState, Upstream> &
    Shuffle<Key, Value> &
    // The compiler reports only the last overload, which must not report a wrong `output` as a missing `reduce`.
    (
      | ReduceStage<Key, Values<Value>, OutKey, OutValue, Params, Outputs, ReduceState>
      | Unreduced<Key, Value, OutKey, OutValue>
    ),
): Chained<Upstream, Input, OutKey, OutValue, Params>;
export function defineJob(definition: object): Job {
  return new Job(validateDefinition(definition));
}
