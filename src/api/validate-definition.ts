import { compileAggregate } from "../aggregate/aggregate-compiler.ts";
import { max, min, sum } from "../aggregate/combiners.ts";
import { csv } from "../formats/csv/csv.ts";
import { createDefaultOutputFormat } from "../formats/default-output.ts";
import type { InputFormat, OutputFormat } from "../formats/format.ts";
import { lines } from "../formats/lines.ts";
import { text } from "../formats/text.ts";
import { foldCase } from "../partitioners/dynamic-partitions.ts";
import { getPartitionerSpec, isPartitionerCalled, type Partitioner } from "../partitioners/partitioner.ts";
import type { Context, ParamTypes, SideOutputs } from "../plan/callbacks.ts";
import type { JobSpec, SortField, TaskCallbacks } from "../plan/job-spec.ts";
import { t } from "../types/t.ts";
import { assertType, isComposite, type Type } from "../types/type.ts";
import { checkFields, createUsageError } from "../util/errors.ts";
import { formatCount, formatValue } from "../util/formatting.ts";
import { balanced, byColumn, byHash, byList, byRange } from "./factories.ts";
import { getUpstream } from "./from.ts";

/** Part files are numbered with five digits. */
export const MAX_REDUCERS = 100_000;

const FIELD_NAMES =
  "name input key value map combine partition reducers sortBy reduce independentKeys output params outputs".split(" ");

/** Job files run without a type check, so this rejects every definition that the compiler would. */
export function validateDefinition(definition: object, joinInputs?: JobSpec["joinInputs"]): JobSpec {
  const fields = checkFields(definition, FIELD_NAMES, "defineJob");
  const {
    input = lines(),
    partition = byHash(),
    output = getDefaultOutput(fields, joinInputs),
    params = {},
    outputs = {},
  } = fields;
  if (typeof partition !== "function")
    throw createUsageError(`partition must be a function, not ${formatValue(partition)}.`);
  for (const [name, factory] of Object.entries({ balanced, byColumn, byHash, byList, byRange }))
    if (partition === factory)
      throw createUsageError(`${name} makes a partitioner.`, `Call it: partition: ${name}(…).`);
  const partitioner = getPartitionerSpec(partition as Partitioner<unknown, unknown>);
  const key = validateOptionalType(fields, "key");
  const value = validateOptionalType(fields, "value");
  const format = validateInputFormat(input, "input");
  const spec: JobSpec = {
    name: validateName(fields.name),
    inputs: [{ format, upstream: getUpstream(format), map: validateCallbacks(fields.map, "map") }],
    key,
    value,
    joinInputs,
    combine: fields.combine,
    partitioner,
    reducers: (fields.reducers ?? partitioner.impliedReducers ?? 1) as number,
    sortBy: validateSortBy(fields.sortBy, value),
    reduce: fields.reduce === undefined ? undefined : validateCallbacks(fields.reduce, "reduce"),
    independentKeys: fields.independentKeys === true,
    output: validateOutputFormat(output, "output"),
    params: params as ParamTypes,
    outputs: outputs as SideOutputs,
  };
  validateReducers(spec, spec.reducers);
  if (spec.combine !== undefined && value !== undefined) compileAggregate(value, spec.combine);
  assertKeyIsWritten(spec);
  if (spec.combine !== undefined && spec.sortBy.length > 0) {
    throw createUsageError(
      "A job cannot have both sortBy and combine: combine leaves one value for each key, so there is nothing to sort.",
    );
  }
  for (const [name, type] of Object.entries(spec.params)) assertType(type, `params.${name}`);
  for (const [name, format] of Object.entries(spec.outputs)) {
    validateSideOutputName(name, Object.keys(spec.outputs));
    validateOutputFormat(format, `outputs.${name}`);
  }
  return spec;
}

export function validateReducers({ key, value, joinInputs, partitioner }: JobSpec, reducers: number): void {
  if (!Number.isInteger(reducers) || reducers < 0 || reducers > MAX_REDUCERS) {
    throw createUsageError(
      `reducers must be an integer from 0 to ${formatCount(MAX_REDUCERS)}, not ${formatValue(reducers)}.`,
    );
  }
  if (reducers === 0 && joinInputs) throw createUsageError("A join needs at least one reducer, but reducers is 0.");
  if (reducers > 0 && (key === undefined || value === undefined)) {
    throw createUsageError(
      "A job with reducers needs the types that map emits.",
      "Add, for example, key: t.text, value: t.int; or reducers: 0.",
    );
  }
  if (reducers === 0 && partitioner.column !== undefined)
    throw createUsageError(
      `${partitioner.name} needs a shuffle, which reducers: 0 leaves out.`,
      "Do not set reducers.",
    );
  if (isPartitionerCalled(partitioner, reducers)) partitioner.validate?.({ key: key!, value: value!, reducers });
}

function validateName(name: unknown): string | undefined {
  if (name === undefined || (typeof name === "string" && /^[^\p{Cc}\p{Zl}\p{Zp}]+$/u.test(name))) return name;
  throw createUsageError(`name must be one line of text, not ${formatValue(name)}.`);
}

function validateSideOutputName(name: string, allNames: readonly string[]): void {
  const reason = `A side output cannot be called ${formatValue(name)}`;
  if (!/^[\p{L}\p{N}][\p{L}\p{N}_-]*$/u.test(name))
    throw createUsageError(`${reason}.`, "Its name becomes a directory's: use letters, digits, - and _.");
  if (/^(SUCCESS|temporary)$/i.test(name))
    throw createUsageError(`${reason}: _${name} is a reserved name in the output.`, "Rename the side output.");
  const otherName = allNames.find((other) => other !== name && foldCase(other) === foldCase(name));
  if (otherName !== undefined)
    throw createUsageError(
      `${reason}: macOS and Windows would give it the directory of ${formatValue(otherName)}.`,
      "Rename one of them.",
    );
}

/** Rejects aggregates without their keys: `csv()`, `jsonl()` and `parquet()` write only values. */
function assertKeyIsWritten({ key, value, combine, reduce, reducers, output, partitioner }: JobSpec): void {
  if (!output.omitsKey || reduce || reducers === 0 || key!.descriptor.kind === "none") return;
  if (!hasOnlyAggregates(value!, combine) || partitioner.writesKey?.({ key: key!, value: value! })) return;
  const [keyCode, valueCode] = [
    key!.descriptor.kind === "record" ? "...key" : "key",
    value!.descriptor.kind === "record" ? "...total" : "total",
  ];
  throw createUsageError(
    `${output.name} writes only values, and combine leaves only totals in them, so the output would not show which key each belongs to.`,
    `Add the key to the output's record type, and write it with reduce: (key, [total], emit) => emit(null, { ${keyCode}, ${valueCode} }). ` +
      "Or use output: text(), which writes keys. For one grand total, use key: t.none.",
  );
}

/** `min` or `max` of an entire record selects a record, which may identify its key. */
function hasOnlyAggregates({ descriptor }: Type<unknown>, combine: unknown): boolean {
  if (!isComposite(descriptor)) return combine === sum || combine === min || combine === max;
  return descriptor.fields.every(({ name, type }) => hasOnlyAggregates(type, Object(combine)[name]));
}

/** Raw rows (`t.row`) are written as the CSV that they were read from. */
function getDefaultOutput(
  { input, value, reduce }: Record<string, unknown>,
  joinInputs: JobSpec["joinInputs"],
): OutputFormat {
  if (value === t.row && reduce === undefined) return csv(t.row);
  const recordTypes = joinInputs?.map(({ type }) => type) ?? [
    value ?? (input as InputFormat<unknown> | undefined)?.record,
  ];
  return recordTypes.includes(t.row) ? createDefaultOutputFormat() : text();
}

/** A field that is present but undefined is most likely a type that does not exist, such as `t.string`. */
function validateOptionalType(fields: Record<string, unknown>, role: "key" | "value"): Type<unknown> | undefined {
  const type = fields[role];
  if (type === undefined && (fields.reducers === 0 || !(role in fields))) return undefined;
  assertType(type, role);
  return type;
}

export function validateInputFormat(format: unknown, role: string): InputFormat<unknown> {
  if (typeof (format as InputFormat<unknown>)?.openReader === "function") return format as InputFormat<unknown>;
  throw createUsageError(
    `${role} must be a format such as lines() or csv(Record), not ${formatValue(format)}.`,
    "Paths are given when the job is run.",
  );
}

function validateOutputFormat(format: unknown, role: string): OutputFormat {
  if (typeof (format as OutputFormat)?.openWriter === "function") return format as OutputFormat;
  throw createUsageError(`${role} must be a format such as text() or csv(Record), not ${formatValue(format)}.`);
}

function validateCallbacks<Each, CallbackContext extends Context>(
  definition: unknown,
  role: string,
): TaskCallbacks<Each, CallbackContext> {
  const isLongForm = typeof definition === "object" && definition !== null;
  const callbacks = isLongForm ? checkFields(definition, ["setup", "each", "cleanup"], role) : { each: definition };
  for (const [callbackName, callback] of Object.entries({ each: undefined, ...callbacks })) {
    const name = isLongForm ? `${role}.${callbackName}` : role;
    if (callback === undefined && callbackName !== "each") continue;
    if (typeof callback !== "function")
      throw createUsageError(`${name} must be a function, not ${formatValue(callback)}.`);
    if (/Generator/.test((callback as object).constructor.name)) {
      throw createUsageError(`${name} cannot be a generator.`, "Call emit(key, value) instead of yield.");
    }
  }
  return callbacks as unknown as TaskCallbacks<Each, CallbackContext>;
}

function validateSortBy(sortBy: unknown, value: Type<unknown> | undefined): SortField[] {
  if (sortBy === undefined) return [];
  const fields = value && isComposite(value.descriptor) && !value.modifiers.isNullable ? value.descriptor.fields : [];
  if (!Array.isArray(sortBy) || fields.length === 0)
    throw createUsageError('sortBy lists fields of a value that is a t.record, as in ["at", "-size"].');
  return sortBy.map((entry) => {
    const ascending = fields.find(({ name }) => name === entry);
    const descending = fields.find(({ name }) => `-${name}` === entry);
    if (ascending) return ascending;
    if (descending) return { name: descending.name, type: descending.type.desc() };
    const names = fields.map(({ name }) => name).join(", ");
    throw createUsageError(
      `sortBy names ${formatValue(entry)}, which is not a field of the value.`,
      `Its fields are ${names}.`,
    );
  });
}
