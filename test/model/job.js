// The user code of a test case: its callbacks, which the model calls too, and the job for its description.
import { denormalize } from "./stored-form.js";

/** Serializes any value as ASCII. Different values give different text. */
export function serializeValue(value) {
  if (typeof value === "string") return `'${escape(value)}'`;
  if (typeof value !== "object" || value === null) return Object.is(value, -0) ? "-0" : `${value}:${(typeof value)[0]}`;
  if (value instanceof Uint8Array) return `<${Buffer.from(value).toString("hex")}>`;
  if (Array.isArray(value)) return `[${value.map(serializeValue)}]`;
  return `{${Object.entries(value).map(([name, field]) => `${escape(name)}=${serializeValue(field)}`)}}`;
}

/** All are associative, and none is commutative. */
export const CUSTOM_COMBINERS = {
  longest: (left, right) => (serializeValue(right).length >= serializeValue(left).length ? right : left),
  firstPresent: (left, right) => left ?? right,
  joinText: (left, right) => [...(left + right)].slice(-60).join(""),
  joinArrays(left, right) {
    left.push(...right);
    return left.slice(-20);
  },
};

export const REDUCERS = {
  each(key, values, emit) {
    for (const value of values) emit(key, value);
  },
  collectsValues: (key, values, emit) => void emit(serializeValue(key), serializeValue(values.toArray())),
  ignoresValues: (key, _values, emit, ctx) => void emit(serializeValue(key), ctx.partition),
  countsValues(key, values, emit) {
    let count = 0;
    for (const _ of values) count++;
    emit(serializeValue(key), count);
  },
  writesSideOutput(key, values, emit, ctx) {
    for (const value of values) ctx.write.sideOutput(key, value);
    emit(serializeValue(key), "noted");
  },
  breaksEarly(key, values, emit) {
    let count = 0;
    for (const value of values) {
      emit(serializeValue(key), serializeValue(value));
      if (++count === 2) break;
    }
  },
  async awaits(key, values, emit) {
    for (const value of values) emit(await serializeValue(key), serializeValue(value));
  },
  // It reads each key and its values only after the engine has advanced to the next key.
  retainsValues: {
    setup: () => ({ keys: 0, previous: null }),
    each(key, values, emit, { state }) {
      emit(state.keys++, serializeValue(state.previous));
      state.previous = [key, values.toArray()];
    },
    cleanup: (emit, { state }) => void emit("last", serializeValue(state.previous)),
  },
};

/** Evaluates `source` to a function, or to `{ setup, each, cleanup }`. */
export function compile(source, { key, value, keys, values } = {}) {
  const getKey = (index, variant) => denormalize(key, keys[index], true, variant);
  const getValue = (index, variant) => denormalize(value, values[index % values.length], false, variant);
  return new Function("serializeValue", "getKey", "getValue", `return ${source}`)(serializeValue, getKey, getValue);
}

export const getReducer = ({ reduce }) => reduce && (REDUCERS[reduce] ?? compile(reduce));

/** As in a job's file, a description that is used twice gives one type. */
export function createType(t, description, typeCache = new Map()) {
  if (typeCache.has(description)) return typeCache.get(description);
  const { kind, optional, desc, places, item, fields, fallback } = description;
  const fieldTypes = fields?.map(([name, field]) => [name, createType(t, field, typeCache)]);
  const factories = {
    record: () => t.record(Object.fromEntries(fieldTypes)),
    tuple: () => t.tuple(...fieldTypes.map(([, type]) => type)),
    array: () => t.array(createType(t, item, typeCache)),
    decimal: () => t.decimal(places),
    json: () => t.json(),
  };
  let type = factories[kind]?.() ?? t[kind];
  if (optional) type = type.optional();
  if (fallback !== undefined) type = type.default(fallback);
  if (desc) type = type.desc();
  typeCache.set(description, type);
  return type;
}

function createCombiner(mapshard, combine) {
  if (typeof combine !== "object") return combine && (CUSTOM_COMBINERS[combine] ?? mapshard[combine]);
  return Object.fromEntries(Object.entries(combine).map(([name, field]) => [name, createCombiner(mapshard, field)]));
}

export function createPartitioner(mapshard, { key, partition: { name, parameter, select } }) {
  if (name === "own") return compile(select);
  const listsKeys = Array.isArray(parameter) && select === undefined;
  const argument = listsKeys ? parameter.map((entry, index) => denormalize(key, entry, true, index + 1)) : parameter;
  return mapshard[name](...[argument, select && compile(select)].filter((argument) => argument !== undefined));
}

export function createJob(mapshard, job) {
  const typeCache = new Map();
  const [key, value, row] = [job.key, job.value, job.row].map((type) => createType(mapshard.t, type, typeCache));
  const { source, header, delimiter, quote, keepTotal } = job;
  const input =
    source === "csv"
      ? mapshard.csv(row, { header, delimiter, quote, keepTotal, decimal: delimiter === "," ? undefined : "." })
      : mapshard[source](...(job.isTable ? [row] : []));
  const createFormat = (name) => name && (name === "text" ? mapshard.text(key, value) : mapshard[name](value));
  const outputs = job.sideOutput && { sideOutput: createFormat(job.sideOutput) };
  const mapStage = { input, key, value, outputs, map: compile(job.map, job) };
  const createRelay = () => ({
    input: mapshard.from(mapshard.defineJob({ ...mapStage, reducers: 0 })),
    map: (pair, emit) => emit(pair.key, pair.value),
  });
  return mapshard.defineJob({
    ...mapStage,
    ...(job.isChained && createRelay()),
    combine: createCombiner(mapshard, job.combine),
    partition: createPartitioner(mapshard, job),
    reducers: job.reducers,
    sortBy: job.sortBy,
    reduce: getReducer(job),
    independentKeys: job.independentKeys,
    output: createFormat(job.output),
  });
}
