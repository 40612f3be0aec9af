// The public types of a job's callbacks.
import type { OutputFormat } from "../formats/format.ts";
import type { Infer, Type } from "../types/type.ts";

/** Pairs go through `emit`, so a callback that returns its pair, or is a generator, does not compile. */
export type CallbackResult = void | Promise<void>;

/** Outputs one pair. It must be called before the callback returns, or before its promise settles. */
export type Emit<Key, Value> = (key: Key, value: Value) => void;

/** One key's values, in input order or in the order of `sortBy`. They can be iterated once, during that key's call. */
export interface Values<Value> extends Iterable<Value> {
  /** Reads all remaining values into memory. */
  toArray(): Value[];
}

export type ParamTypes = Record<string, Type<unknown>>;
export type SideOutputs = Record<string, OutputFormat>;

/** What `map` and `reduce` both receive as `ctx`. */
export interface Context<Params = unknown, Outputs = unknown, State = unknown> {
  /** The values of the job's `params`, from `-D name=value` or `options.params`. */
  readonly params: { readonly [Name in keyof Params]: Infer<Params[Name]> };
  /** An `emit` for each of the job's side `outputs`. */
  readonly write: {
    readonly [Name in keyof Outputs]: Outputs[Name] extends OutputFormat<infer Key, infer Value>
      ? Emit<Key, Value>
      : never;
  };
  /** The value that `setup` returned. */
  state: State;
  /**
   * Increments the counter `name`.
   * @param by Default: 1.
   */
  count(name: string, by?: number): void;
}

/** The last argument of `map`. */
export interface MapContext<Params = unknown, Outputs = unknown, State = unknown>
  extends Context<Params, Outputs, State> {
  /** The absolute path of the current input file. */
  readonly file: string;
  /** The value of each `name=value` directory in the path of that file. Hive's default partition is null. */
  readonly partitionValues: { readonly [name: string]: string | null };
  /** The byte offset of the current record in that file. */
  readonly offset: number;
  /** Marks the current record as bad. That fails the job, unless `maxBadRecords` allows it to be skipped. */
  skip(reason: string): never;
}

/** The last argument of `reduce`. */
export interface ReduceContext<Params = unknown, Outputs = unknown, State = unknown>
  extends Context<Params, Outputs, State> {
  /** The index of the current partition. */
  readonly partition: number;
}

/** The long form of `map` or `reduce`, for a task that has state. */
export interface LifecycleCallbacks<Each, Emitter, SetupContext, StatefulContext, State> {
  /** Called before a task's first record or key. Its result is `ctx.state`. */
  setup?(ctx: SetupContext): State | Promise<State>;
  /** Called for each record or key. */
  each: Each;
  /** Called after a task's last record or key. */
  cleanup?(emit: Emitter, ctx: StatefulContext): CallbackResult;
}

export type MapFunction<Input, Key, Value, Ctx> = (record: Input, emit: Emit<Key, Value>, ctx: Ctx) => CallbackResult;

export type Mapper<Input, Key, Value, Params, Outputs, State> =
  | MapFunction<Input, Key, Value, MapContext<Params, Outputs, undefined>>
  | LifecycleCallbacks<
      MapFunction<Input, Key, Value, MapContext<Params, Outputs, NoInfer<State>>>,
      Emit<Key, Value>,
      MapContext<Params, Outputs, undefined>,
      MapContext<Params, Outputs, NoInfer<State>>,
      State
    >;

export type ReduceFunction<Key, Group, Emitter, Ctx> = (
  key: Key,
  values: Group,
  emit: Emitter,
  ctx: Ctx,
) => CallbackResult;

export type Reducer<Key, Group, OutKey, OutValue, Params, Outputs, State> =
  | ReduceFunction<Key, Group, Emit<OutKey, OutValue>, ReduceContext<Params, Outputs, undefined>>
  | LifecycleCallbacks<
      ReduceFunction<Key, Group, Emit<OutKey, OutValue>, ReduceContext<Params, Outputs, NoInfer<State>>>,
      Emit<OutKey, OutValue>,
      ReduceContext<Params, Outputs, undefined>,
      ReduceContext<Params, Outputs, NoInfer<State>>,
      State
    >;
