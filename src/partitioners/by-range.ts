// Range partitioning, which gives a total order over the part files, as Hadoop's TotalOrderPartitioner does.
import { SplitterIndex } from "../shuffle/splitters.ts";
import { TypeMismatchError } from "../types/codec.ts";
import type { Type } from "../types/type.ts";
import { ByteSink } from "../util/bytes.ts";
import { createUsageError } from "../util/errors.ts";
import { formatValue, pluralize } from "../util/formatting.ts";
import { sumBy } from "../util/numbers.ts";
import { createKeyRanges, type KeyRanges, type KeySample } from "./key-sample.ts";
import { definePartitioner, type Partitioner, type PartitionerContext, type PartitionFunction } from "./partitioner.ts";

/**
 * Range partitioning, like Hadoop's TotalOrderPartitioner: the concatenated part files are sorted by key.
 * @param bounds The minimum key of each partition except the first, ascending. It sets `reducers` to
 * `bounds.length + 1`. Default: computed from a sample of the map output, for partitions of about equal size.
 */
export function byRange<Key, Value>(bounds?: readonly NoInfer<Key>[]): Partitioner<Key, Value> {
  if (bounds === undefined)
    return definePartitioner({
      name: "byRange()",
      planKeyRanges: planEvenRanges,
      createPartitionFunction: ({ keyRanges }) => createRangeFunction(keyRanges!),
    });
  if (!Array.isArray(bounds))
    throw createUsageError(`byRange's bounds must be an array of keys or undefined, not ${formatValue(bounds)}.`);
  return definePartitioner({
    name: `byRange(${formatValue(bounds)})`,
    impliedReducers: bounds.length + 1,
    validate: (context) => void encodeRanges(bounds, context),
    createPartitionFunction: (context) => createRangeFunction(encodeRanges(bounds, context)),
  });
}

export function createRangeFunction(ranges: KeyRanges): PartitionFunction {
  const bounds = new SplitterIndex(ranges.bounds);
  const partitions = Int32Array.from(ranges.partitions);
  return { by: "key", getPartition: ({ view, readOffset }, end) => partitions[bounds.getRank(view, readOffset, end)]! };
}

function encodeRanges(bounds: readonly unknown[], { key, reducers }: PartitionerContext): KeyRanges {
  if (reducers !== bounds.length + 1) {
    throw createUsageError(
      `byRange has ${pluralize(bounds.length, "bound")}, for ${pluralize(bounds.length + 1, "partition")}, but reducers is ${reducers}.`,
      "Omit reducers, or omit the bounds to have them sampled.",
    );
  }
  const encoded = bounds.map((bound) => encodeBound(bound, key));
  const unorderedIndex = encoded.findIndex((bound, index) => index > 0 && bound <= encoded[index - 1]!);
  if (unorderedIndex >= 0) {
    throw createUsageError(
      `byRange's bound ${formatValue(bounds[unorderedIndex])} does not come after ${formatValue(bounds[unorderedIndex - 1])}.`,
      `List each bound once, in the order of ${key.name}.`,
    );
  }
  return { bounds: encoded, partitions: Array.from({ length: reducers }, (_, partition) => partition) };
}

function encodeBound(bound: unknown, { codec }: Type<unknown>): string {
  const sink = new ByteSink();
  try {
    codec.writeKey(sink, bound);
  } catch (error) {
    throw error instanceof TypeMismatchError
      ? createUsageError(`byRange's bounds must be keys: ${error.message}.`)
      : error;
  }
  return sink.getWrittenBytes().toString("latin1");
}

/**
 * Binary-searches for the minimum capacity at which the keys, in order, fit in `reducers` partitions. A key whose weight
 * exceeds the capacity gets its own partition.
 */
function planEvenRanges(sample: KeySample, reducers: number): KeyRanges {
  const { weights } = sample;
  const partitions = new Int32Array(weights.length);
  /** Returns whether all keys fit. */
  const assignKeys = (capacity: number) => {
    let partition = 0;
    for (let index = 0, load = 0; index < weights.length && partition < reducers; index++) {
      const wouldLeaveEmptyPartition = weights.length - index < reducers - partition;
      if (load > 0 && (load + weights[index]! > capacity || wouldLeaveEmptyPartition)) {
        partition++;
        load = 0;
      }
      load += weights[index]!;
      partitions[index] = partition;
    }
    return partition < reducers;
  };
  let low = 0;
  for (let high = sumBy(weights, Number); low < high;) {
    const middle = Math.floor((low + high) / 2);
    if (assignKeys(middle)) high = middle;
    else low = middle + 1;
  }
  assignKeys(low);
  return createKeyRanges(sample, partitions);
}
