// `-reducer aggregate`: Hadoop's ValueAggregatorReducer and its aggregators.

import type { ReduceCallback, SortField } from "../../plan/job-spec.ts";
import { formatJavaNumber } from "../../types/floats.ts";
import { writeRangeAsKey } from "../../types/strings.ts";
import { TAB } from "../../util/ascii.ts";
import { createJobError } from "../../util/errors.ts";
import { formatValue } from "../../util/formatting.ts";
import { sumBy } from "../../util/numbers.ts";
import { type Pair, PairBuilder } from "./pair.ts";
import { definePairType } from "./pair-types.ts";

const LOWER_CASE_BIT = 0x20;

/** Each input key has the form `AGGREGATOR:OUTPUT_KEY`. */
export function createAggregateReducer(maxUniqueValues = Infinity): ReduceCallback {
  const result = new PairBuilder();
  const createAggregator = (key: string): ValueAggregator => {
    const colon = key.indexOf(":");
    const create = AGGREGATORS_BY_LOWER_CASE_NAME.get(key.slice(0, Math.max(colon, 0)).toLowerCase());
    if (create === undefined) {
      const remedy = `Write each key as AGGREGATOR:KEY, with one of ${Object.keys(AGGREGATORS).join(", ")}.`;
      throw createJobError(`Unknown aggregator ${formatValue(key.slice(0, Math.max(colon, 0)))}.`, remedy);
    }
    result.startKey().writeBytes(Buffer.from(key.slice(colon + 1)));
    result.endKey();
    return create(maxUniqueValues);
  };
  return (_key, values, emit) => {
    let aggregator: ValueAggregator | undefined;
    for (const pair of values as Iterable<Pair>) {
      aggregator ??= createAggregator(pair.getKeyText());
      aggregator.add(getValueText(pair), pair.repeatCount);
    }
    result.startValue().writeBytes(Buffer.from(aggregator!.getReport()));
    emit(result.pair, result.endValue());
  };
}

/** Most values are one digit, for which this avoids a native call. */
function getValueText({ source, valueStart, end }: Pair): string {
  const isSingleAsciiByte = end === valueStart + 1 && source.bytes[valueStart]! < 0x80;
  return isSingleAsciiByte ? String.fromCharCode(source.bytes[valueStart]!) : source.decodeUtf8(valueStart, end);
}

/**
 * A secondary sort by value for UniqValueCount and ValueHistogram, which then count distinct values without storing
 * them. No other aggregator name starts with U or V.
 */
export const DISTINCT_VALUE_SORT_FIELD: SortField = {
  name: "self",
  type: definePairType("distinct value", {
    writeKey(sink, { source, start, valueStart, end }) {
      const initial = String.fromCharCode(source.bytes[start]! | LOWER_CASE_BIT);
      let distinctEnd = initial === "u" || initial === "v" ? end : valueStart;
      if (initial === "v")
        for (let offset = valueStart; offset < end; offset++) if (source.bytes[offset] === TAB) distinctEnd = offset;
      writeRangeAsKey(sink, source, valueStart, distinctEnd);
    },
  }),
};

/** Aggregates the values of one key. */
interface ValueAggregator {
  add(value: string, repeatCount: number): void;
  getReport(): string;
}

/** `update` receives an undefined `result` for the first value. */
function defineAggregator<Value>(
  parse: (text: string) => Value,
  update: (result: Value | undefined, value: Value, repeatCount: number) => Value,
  format: (result: Value) => string = String,
) {
  return (): ValueAggregator => {
    let result: Value | undefined;
    return {
      add(text, repeatCount) {
        result = update(result, parse(text), repeatCount);
      },
      getReport: () => format(result!),
    };
  };
}

/** Adds `term` repeatedly, because a multiplication would round differently from Hadoop. */
function addDoubles(start: number | undefined, term: number, repeatCount: number): number {
  let sum = start ?? 0;
  for (let remainingCount = repeatCount; remainingCount > 0; remainingCount--) sum += term;
  return sum;
}

const selectMax = <Value extends bigint | string>(a: Value | undefined, b: Value) => (a === undefined || b > a ? b : a);
const selectMin = <Value extends bigint | string>(a: Value | undefined, b: Value) => (a === undefined || b < a ? b : a);

/** The aggregators of `org.apache.hadoop.mapred.lib.aggregate`. */
const AGGREGATORS: Record<string, (maxUniqueValues: number) => ValueAggregator> = {
  LongValueSum: defineAggregator(parseLong, (sum = 0n, term, repeatCount) =>
    BigInt.asIntN(64, sum + term * BigInt(repeatCount)),
  ),
  LongValueMax: defineAggregator(parseLong, selectMax),
  LongValueMin: defineAggregator(parseLong, selectMin),
  DoubleValueSum: defineAggregator(parseDouble, addDoubles, formatJavaNumber),
  StringValueMax: defineAggregator<string>(String, selectMax),
  StringValueMin: defineAggregator<string>(String, selectMin),
  UniqValueCount: createUniqueCounter,
  ValueHistogram: createHistogram,
};

const AGGREGATORS_BY_LOWER_CASE_NAME = new Map(
  Object.entries(AGGREGATORS).map(([name, create]) => [name.toLowerCase(), create]),
);

function createUniqueCounter(maxUniqueValues: number): ValueAggregator {
  let previous: string | undefined;
  let count = 0;
  return {
    add(value) {
      if (value !== previous) count++;
      previous = value;
    },
    // Hadoop stops counting at `maxUniqueValues + 1`.
    getReport: () => String(Math.min(count, maxUniqueValues + 1)),
  };
}

/** Each value is `ITEM` or `ITEM<tab>COUNT`. The report has the statistics of the items' total counts. */
function createHistogram(): ValueAggregator {
  const itemsByCount = new Map<number, number>();
  let item: string | undefined;
  let count = 0;
  const endItem = () => item !== undefined && itemsByCount.set(count, (itemsByCount.get(count) ?? 0) + 1);
  return {
    add(value, repeatCount) {
      const tab = value.lastIndexOf("\t");
      const next = tab < 0 ? value : value.slice(0, tab);
      if (next !== item) {
        endItem();
        item = next;
        count = 0;
      }
      count += repeatCount * (tab < 0 ? 1 : Number(parseLong(value.slice(tab + 1))));
    },
    getReport() {
      endItem();
      return formatStatistics([...itemsByCount].sort(([a], [b]) => a - b));
    },
  };
}

/** Formats the number of items and the minimum, median, maximum, mean and standard deviation of the sorted `counts`. */
function formatStatistics(counts: [count: number, items: number][]): string {
  const size = sumBy(counts, ([, items]) => items);
  const mean = sumBy(counts, ([count, items]) => count * items) / size;
  let sumOfSquares = 0;
  let rank = 0;
  let median = 0;
  for (const [count, items] of counts) {
    if (rank <= size / 2) median = count;
    rank += items;
    sumOfSquares = addDoubles(sumOfSquares, (count - mean) * (count - mean), items);
  }
  const standardDeviation = Math.sqrt(sumOfSquares / size);
  return [
    size,
    counts[0]![0],
    median,
    counts.at(-1)![0],
    formatJavaNumber(mean),
    formatJavaNumber(standardDeviation),
  ].join("\t");
}

function parseLong(text: string): bigint {
  if (text === "1") return 1n;
  const long = /^[+-]?\d+$/.test(text) ? BigInt(text) : undefined;
  if (long !== undefined && long === BigInt.asIntN(64, long)) return long;
  throw createJobError(`The value ${formatValue(text)} is not a 64-bit integer.`);
}

function parseDouble(text: string): number {
  const [, number] =
    /^([+-]?(?:NaN|Infinity|(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?))[dDfF]?$/.exec(text.trim()) ?? [];
  if (number === undefined) throw createJobError(`The value ${formatValue(text)} is not a number.`);
  return Number(number);
}
