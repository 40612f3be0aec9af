// Generates the shuffle and reduce side of a job.
import { compile, REDUCERS } from "./job.js";
import { listTextExpressions } from "./maps.js";
import { createPartitionFunction, groupByKey } from "./model.js";
import { shuffleArray } from "./random.js";
import { SUMMABLE } from "./values.js";

const MAX_PARTITION_VALUES = 12;
/** Even with every byte escaped, this fits a directory name. */
const MAX_PARTITION_VALUE_BYTES = 80;

export function generateReduceSide(random, { value }) {
  const reducers = random.chance(0.003) ? random.between(256, 300) : random.pick([0, 1, 1, 1, 1, 2, 2, 3, 3, 4, 7, 16]);
  const combine = random.chance(0.35) ? generateCombiner(random, value) : undefined;
  const isSorted = !combine && value.fields && !value.optional && random.chance(0.6);
  const sortFields = isSorted && shuffleArray(random, value.fields).slice(0, random.between(1, 3));
  const reduce = reducers > 0 && random.chance(0.6) ? generateReducer(random, value) : undefined;
  const tables = value.kind === "record" && !value.optional ? ["csv", "parquet"] : [];
  const formats = [undefined, undefined, "text", "jsonl", ...tables];
  const output = reduce === "each" ? (random.pick(formats) ?? "text") : reduce ? undefined : random.pick(formats);
  // Without a reduce, totals in a format that omits keys are a definition error.
  const needsReduce = reducers > 0 && combine && output && output !== "text" && isAggregate(combine);
  return {
    reducers,
    combine,
    sortBy: isSorted ? sortFields.map(([name]) => `${random.pick(["", "-"])}${name}`) : undefined,
    reduce: needsReduce ? "each" : reduce,
    independentKeys: random.chance(0.5),
    output,
    sideOutput: reduce === "writesSideOutput" || random.chance(0.08) ? random.pick(["text", "jsonl"]) : undefined,
    isChained: random.chance(0.06),
  };
}

function isAggregate(combine) {
  return typeof combine === "object"
    ? Object.values(combine).every(isAggregate)
    : ["sum", "min", "max"].includes(combine);
}

function generateReducer(random, value) {
  const texts = listTextExpressions("value", value);
  if (texts.length === 0 || random.chance(0.8)) return random.pick(["each", ...Object.keys(REDUCERS)]);
  return `(key, values, emit) => { for (const value of values) emit(serializeValue(key), ${random.pick(texts)}); }`;
}

function generateCombiner(random, { kind, optional, fields }) {
  if (fields && !optional && random.chance(0.7)) {
    return Object.fromEntries(fields.map(([name, field]) => [name, generateCombiner(random, field)]));
  }
  if (SUMMABLE.includes(kind) && random.chance(0.7)) return "sum";
  if (kind === "text" && !optional && random.chance(0.4)) return "joinText";
  if (kind === "array" && !optional && random.chance(0.4)) return "joinArrays";
  return random.pick(["min", "max", "first", "last", "longest", "firstPresent"]);
}

/** Takes `pairs` because some partitioners list keys or values. */
export function generatePartitioner(random, job, pairs) {
  const { reducers } = job;
  const texts = [...listTextExpressions("key", job.key), ...listTextExpressions("value", job.value)];
  const fields = [...getFieldExpressions("key", job.key), ...getFieldExpressions("value", job.value)];
  const text =
    texts.length > 0 && random.chance(0.6)
      ? random.pick(texts)
      : `serializeValue(${random.pick(["key", "value", ...fields])})`;
  const select = `(key, value) => ${text}`;
  const examples = random.list(Math.min(pairs.length, random.between(1, 6)), () => random.pick(pairs));
  const withReducerCount = (partition) => ({ partition, reducers: partition.parameter.length + 1 });
  const choices = [
    ...Array(4).fill(() => ({ partition: { name: "byHash" } })),
    () => ({ partition: { name: "byHash", select } }),
    () => ({ partition: { name: "byHash", select: random.pick(["(key) => key", "(key, value) => [value, key]"]) } }),
    () => withReducerCount({ name: "byList", parameter: groupByKey(job, examples).map(([key]) => key) }),
    () => ({ partition: { name: "own", select: `(key, value, count) => ${text}.length % count` } }),
    () => ({ partition: { name: "own", select: "(key, value, count) => count - 1" } }),
    () => ({ partition: { name: "byRange" } }),
    () => ({ partition: { name: "balanced" } }),
    () => withReducerCount({ name: "byRange", parameter: groupByKey(job, examples).map(([key]) => key) }),
    () => {
      const parameter = [...new Set(examples.map((pair) => compile(select)(...pair)))];
      return withReducerCount({ name: "byList", parameter, select: text === "key" ? undefined : select });
    },
    ...Array(2).fill(() => ({ partition: generateColumnPartitioner(random, job, pairs, text) })),
  ];
  return (reducers === 0 || pairs.length === 0 ? choices[0] : random.pick(choices))();
}

function getFieldExpressions(variable, { fields = [], optional }) {
  return optional ? [] : fields.map(([name]) => `${variable}[${JSON.stringify(name)}]`);
}

/** Returns a `byColumn` partitioner that gives `pairs` a few short partition values. */
function generateColumnPartitioner(random, job, pairs, text) {
  const isPartitionable = ({ kind }) => ["text", "int", "boolean", "date", "decimal", "float", "double"].includes(kind);
  const fields = (job.key.fields ?? job.value.fields ?? []).filter(
    ([name, type]) => name.length && isPartitionable(type),
  );
  const candidates = [
    ...fields.map(([parameter]) => ({ parameter })),
    ...(isPartitionable(job.key) ? [{ parameter: "part" }] : []),
    { parameter: "part", select: `(key, value) => ${text}` },
    { parameter: "part", select: `(key, value) => [...${text}].at(-2) ?? null` },
  ];
  const last = { parameter: "part", select: `(key, value) => ${text}.length % ${MAX_PARTITION_VALUES}` };
  const partitions = [...shuffleArray(random, candidates), last].map((candidate) => ({
    name: "byColumn",
    ...candidate,
  }));
  return partitions.find((partition) => {
    const getPartition = createPartitionFunction({ ...job, partition });
    const values = [...new Set(pairs.map((pair) => getPartition(...pair)))];
    return (
      values.length <= MAX_PARTITION_VALUES &&
      values.every((partitionValue) => Buffer.byteLength(partitionValue ?? "") <= MAX_PARTITION_VALUE_BYTES)
    );
  });
}
