// The reference model: a job's expected output, computed naively and without any code from src/.

import { combineValues } from "./combining.js";
import { compile, getReducer, serializeValue } from "./job.js";
import { compare, hash, inferType } from "./order.js";
import { normalize } from "./stored-form.js";
import { formatField, formatJson, formatTextLine } from "./text-form.js";

/** Returns the pairs, the side output and the counters of `map`. */
export async function mapRecords(job, records) {
  const map = compile(job.map, job);
  const mapped = { pairs: [], sideOutput: [], counters: {} };
  const createEmit = (list) => (key, value) => {
    const isShuffled = list === mapped.pairs && job.reducers > 0;
    list.push([normalize(job.key, key, isShuffled), normalize(job.value, value, false)]);
  };
  const count = (name) => {
    mapped.counters[name] = (mapped.counters[name] ?? 0) + 1;
  };
  const ctx = { state: map.setup?.(), write: { sideOutput: createEmit(mapped.sideOutput) }, count };
  for (const { record, offset } of records) {
    const pending = (map.each ?? map)(deepCopy(record), createEmit(mapped.pairs), Object.assign(ctx, { offset }));
    if (pending) await pending;
  }
  map.cleanup?.(createEmit(mapped.pairs), ctx);
  return mapped;
}

function deepCopy(value) {
  if (typeof value !== "object" || value === null || value instanceof Uint8Array) return value;
  if (Array.isArray(value)) return value.map(deepCopy);
  return Object.fromEntries(Object.entries(value).map(([name, field]) => [name, deepCopy(field)]));
}

/** The text of typed pairs. CSV and Parquet are read back, and compared as JSON Lines. */
export function formatPairs(job, format, pairs) {
  const formatLine = ([key, value]) =>
    format === "text" ? formatTextLine(job, key, value) : `${formatJson(job.value, value)}\n`;
  return pairs.map(formatLine).join("");
}

/** Returns the partition function: an index, or a value for `byColumn`. `sampled` has each key's index from a sample. */
export function createPartitionFunction({ partition, reducers, key: keyType, value: valueType }, sampled) {
  const { name, parameter } = partition;
  const select = partition.select ? compile(partition.select) : (key) => key;
  const getPartitionValue = (key, value) => {
    if (partition.select) return select(key, value)?.toString() ?? null;
    const findField = ({ fields }) => fields?.find(([field]) => field === parameter)?.[1];
    const [type, partitionValue] = findField(keyType)
      ? [findField(keyType), key?.[parameter]]
      : findField(valueType)
        ? [findField(valueType), value?.[parameter]]
        : [keyType, key];
    return partitionValue === undefined || partitionValue === null ? null : formatField(type, partitionValue);
  };
  const partitionFunctions = {
    own: (key, value) => select(key, value, reducers),
    byHash(key, value) {
      const selected = select(key, value);
      return (hash(partition.select ? inferType(selected) : keyType, selected) & 0x7fffffff) % reducers;
    },
    byList(key, value) {
      const selected = serializeValue(select(key, value));
      return (parameter.findIndex((entry) => serializeValue(entry) === selected) + reducers) % reducers;
    },
    byRange: (key) => parameter.filter((bound) => compare(keyType, bound, key) <= 0).length,
    byColumn: getPartitionValue,
  };
  if (reducers === 1 && name !== "byColumn") return () => 0;
  return sampled ? (key) => sampled.get(serializeValue(key)) : partitionFunctions[name];
}

export function groupByKey(job, pairs) {
  const groups = new Map();
  for (const [key, value] of pairs) {
    const name = serializeValue(key);
    if (!groups.has(name)) groups.set(name, [key, []]);
    groups.get(name)[1].push(value);
  }
  const order = (job.sortBy ?? []).map((entry) => {
    const [name, type] = job.value.fields.find(([name]) => String(name) === entry.replace(/^-/, ""));
    return [name, entry.startsWith("-") ? { ...type, desc: true } : type];
  });
  for (const [, values] of groups.values()) values.sort((a, b) => compare({ fields: order }, a, b));
  return [...groups.values()].sort(([a], [b]) => compare(job.key, a, b));
}

async function reduceGroups(job, groups, partition) {
  const [pairs, sideOutput] = [[], []];
  const emit = (...pair) => pairs.push(pair);
  const reduce = getReducer({ reduce: job.reduce ?? "each" });
  const ctx = { partition, state: reduce.setup?.(), write: { sideOutput: (...pair) => sideOutput.push(pair) } };
  for (const [key, all] of groups) {
    const values = job.combine ? [combineValues(job.value, job.combine, all)] : all;
    const pending = (reduce.each ?? reduce)(key, Object.assign(values, { toArray: () => values }), emit, ctx);
    if (pending) await pending;
  }
  reduce.cleanup?.(emit, ctx);
  const isTyped = job.reduce === undefined || job.reduce === "each";
  const text = isTyped
    ? formatPairs(job, job.output ?? "text", pairs)
    : pairs.map((pair) => `${pair.join("\t")}\n`).join("");
  return { text, sideOutput: formatPairs(job, job.sideOutput, sideOutput), outputRecords: pairs.length };
}

/** Returns the text and metrics of each partition, by its index or value. */
export async function getExpectedPartitions(job, pairs, getPartition) {
  const isDynamic = job.partition.name === "byColumn";
  const pairsByPartition = new Map(isDynamic ? [] : Array.from({ length: job.reducers }, (_, index) => [index, []]));
  for (const pair of pairs) {
    const partition = getPartition(...pair);
    pairsByPartition.get(partition)?.push(pair) ?? pairsByPartition.set(partition, [pair]);
  }
  const partitions = new Map();
  for (const [partition, partitionPairs] of pairsByPartition) {
    const groups = groupByKey(job, partitionPairs);
    const groupSizes = groups.map(([, values]) => values.length).sort((a, b) => b - a);
    const metrics = { records: partitionPairs.length, keys: groups.length, heaviest: groupSizes.slice(0, 5) };
    partitions.set(partition, { ...(await reduceGroups(job, groups, isDynamic ? 0 : partition)), ...metrics });
  }
  return partitions;
}
