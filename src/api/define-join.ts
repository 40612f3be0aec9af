import type { InputFormat } from "../formats/format.ts";
import { lines } from "../formats/lines.ts";
import type { Partitioner } from "../partitioners/partitioner.ts";
import type { MapContext, ParamTypes, SideOutputs } from "../plan/callbacks.ts";
import { Job, type JobInput } from "../plan/job-spec.ts";
import { dynamicType } from "../types/dynamic.ts";
import { t } from "../types/t.ts";
import { assertType, type Type } from "../types/type.ts";
import { checkFields, createUsageError } from "../util/errors.ts";
import { formatValue } from "../util/formatting.ts";
import type { CommonFields, ReduceStage } from "./define-job.ts";
import { getUpstream } from "./from.ts";
import { validateDefinition, validateInputFormat } from "./validate-definition.ts";

/** One input's records for one key, in input order. They can be iterated any number of times, during that key's call. */
export interface Side<Record> extends Iterable<Record> {
  /** 0 where the input has no record with this key. */
  readonly length: number;
  /** Reads all the records into memory. */
  toArray(): Record[];
}

/** The input type of a job whose inputs have names. */
export interface Named<Records> {
  readonly named: Records;
}

interface JoinInput<Format, Key, Params> {
  /** The format of its files, or `from(job)`. Default: `lines()`. */
  input?: Format;
  /** Returns a record's join key. */
  key: (record: NoInfer<RecordOf<Format>>, ctx: MapContext<Params>) => Key;
}

type RecordOf<Format> = Format extends InputFormat<infer Record> ? Record : string;
type Sides<Formats> = { readonly [Name in keyof Formats]: Side<RecordOf<Formats[Name]>> };
type Intersection<Union> = (Union extends unknown ? (each: Union) => void : never) extends (all: infer All) => void
  ? All
  : never;

/** The upstream job of an input or, if it reads files, a job with their record type. */
type UpstreamJob<Format> = Format extends { readonly upstream: infer Upstream }
  ? Upstream
  : Job<RecordOf<Format>, unknown, unknown, unknown>;

/** The record type of each input name of a run. An upstream join contributes its own names. */
type InputsByName<Formats> = Intersection<
  {
    [Name in keyof Formats]: UpstreamJob<Formats[Name]> extends Job<infer Input>
      ? [Input] extends [Named<infer Records>]
        ? Records
        : Record<Name, Input>
      : never;
  }[keyof Formats]
>;

type UpstreamParams<Formats> = Intersection<
  {
    [Name in keyof Formats]: UpstreamJob<Formats[Name]> extends Job<unknown, unknown, unknown, infer Params>
      ? Params & {}
      : never;
  }[keyof Formats]
>;

interface Join<Key, Formats, Params> {
  /** The type of the join key. A key that is or contains null matches no other. */
  key: Type<Key>;
  /** Two or more inputs, by name. Each gets its files from `--input NAME=PATH`. */
  inputs: { [Name in keyof Formats]: JoinInput<Formats[Name], NoInfer<Key>, NoInfer<Params>> };
  /** Assigns each key to a partition. It gets no value, so that it cannot separate a key's records. Default: `byHash()`. */
  partition?: Partitioner<NoInfer<Key>, unknown>;
  /** The number of partitions. Default: the number that `partition` implies, or 1. */
  reducers?: number;
}

const FIELD_NAMES = "name key inputs partition reducers reduce independentKeys output params outputs".split(" ");

/**
 * Defines a reduce-side join (a cogroup): `reduce` receives, for each key, the records of each input.
 *
 * @example
 * export default defineJoin({
 *   key: t.int,
 *   inputs: {
 *     customers: { input: csv(Customer), key: (customer) => customer.id },
 *     orders: { input: csv(Order), key: (order) => order.customerId },
 *   },
 *   reduce(_id, { customers, orders }, emit) {
 *     for (const customer of customers) emit(customer.name, orders.length);
 *   },
 * });
 */
export function defineJoin<
  Key,
  Formats,
  OutKey = unknown,
  OutValue = unknown,
  Params extends ParamTypes = Record<never, never>,
  Outputs extends SideOutputs = Record<never, never>,
  State = undefined,
>(
  definition: Join<Key, Formats, Params> &
    CommonFields<Params, Outputs> &
    ReduceStage<Key, Sides<Formats>, OutKey, OutValue, Params, Outputs, State>,
): Job<Named<InputsByName<Formats>>, OutKey, OutValue, Params & UpstreamParams<Formats>>;
export function defineJoin(definition: object): Job {
  const { inputs, ...rest } = checkFields(definition, FIELD_NAMES, "defineJoin");
  assertType(rest.key, "key");
  if (rest.reduce === undefined) throw createUsageError("A join needs a reduce, which receives each key's records.");
  const validatedInputs = validateJoinInputs(inputs);
  const joinInputs = validatedInputs.map(({ name, format }) => ({ name, type: format.record ?? dynamicType }));
  // The shuffled value has one field for each input, of which exactly one is not null.
  const value = t.tuple(...joinInputs.map(({ type }) => type.optional()));
  const jobInputs = validatedInputs.map(({ name, format, keyOf: getJoinKey }, index): JobInput => {
    const taggedValue: unknown[] = joinInputs.map(() => null);
    const each: JobInput["map"]["each"] = (record, emit, ctx) => {
      taggedValue[index] = record ?? ctx.skip("a record that is null cannot be joined");
      emit(getJoinKey(record, ctx), taggedValue);
    };
    return { name, format, upstream: getUpstream(format), map: { each }, getJoinKey };
  });
  const spec = validateDefinition({ ...rest, value, map: jobInputs[0]!.map }, joinInputs);
  return new Job({ ...spec, inputs: jobInputs });
}

function validateJoinInputs(inputs: unknown) {
  const entries = typeof inputs === "object" && !Array.isArray(inputs) ? Object.entries(inputs ?? {}) : [];
  if (entries.length < 2) {
    const example = "inputs: { customers: { input: csv(Customer), key: (c) => c.id }, orders: { … } }";
    throw createUsageError("A join needs two or more inputs, by name.", `For example, ${example}.`);
  }
  return entries.map(([name, inputDefinition]) => {
    if (!/^[^=]+$/.test(name) || name === "__proto__")
      throw createUsageError(`An input cannot be called ${formatValue(name)}.`);
    const { input = lines(), key } = checkFields(inputDefinition, ["input", "key"], `inputs.${name}`);
    if (typeof key !== "function")
      throw createUsageError(
        `inputs.${name}.key must be a function from a record to its key, not ${formatValue(key)}.`,
      );
    const getJoinKey = key as (record: unknown, ctx: MapContext) => unknown;
    return { name, format: validateInputFormat(input, `inputs.${name}.input`), keyOf: getJoinKey };
  });
}
