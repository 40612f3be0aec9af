import { RawRow } from "../types/row.ts";
import { isPlainObject } from "../types/type.ts";
import { inferType } from "../types/untyped.ts";
import { ByteSink } from "../util/bytes.ts";
import { definePartitioner, type Partitioner, type Selector, validateSelector } from "./partitioner.ts";

/**
 * Hash partitioning, identical to Hadoop's HashPartitioner. This is the default partitioner.
 * @param select Returns the value to hash. Arrays and objects are hashed by content. Default: the key.
 */
export function byHash<Key, Value>(select?: Selector<Key, Value>): Partitioner<Key, Value> {
  validateSelector(select, "byHash");
  const getPartition: Partitioner<Key, Value> = (key, value, reducers) =>
    getHashPartition(computeHashCode(select ? select(key, value) : key), reducers);
  return definePartitioner(
    select
      ? {
          name: "byHash(select)",
          userFunction: select,
          createPartitionFunction: () => ({ by: "pair", getPartition: getPartition as Partitioner<unknown, unknown> }),
        }
      : {
          name: "byHash()",
          kind: "hash",
          createPartitionFunction({ key: keyType, reducers }) {
            const { hashKey } = keyType.codec;
            return { by: "key", getPartition: (key) => getHashPartition(hashKey(key), reducers) };
          },
        },
    getPartition,
  );
}

/** Hadoop masks the sign bit. `Math.abs` would give other partitions, and overflow on -2^31. */
export function getHashPartition(hash: number, reducers: number): number {
  return (hash & 0x7fffffff) % reducers;
}

/** Holds nothing between calls of `computeHashCode`. */
const scratchSink = new ByteSink();

/** Returns the `hashCode` of the Hadoop Writable that corresponds to `value`. Equal contents have equal hashes. */
function computeHashCode(value: unknown): number {
  if (typeof value === "object" && value !== null) {
    // Recursion is faster than inferring a tuple or record type for each pair.
    if (Array.isArray(value))
      return value.reduce<number>((hash, item) => (Math.imul(hash, 31) + computeHashCode(item)) | 0, 1);
    if (value instanceof RawRow || value instanceof Temporal.Instant) return computeHashCode(value.toString());
    if (isPlainObject(value)) {
      const names = Object.keys(value).sort();
      return computeHashCode(names.map((name) => value[name]));
    }
  }
  const { codec } = inferType(value ?? null);
  scratchSink.readOffset = scratchSink.length = 0;
  codec.writeKey(scratchSink, value);
  return codec.hashKey(scratchSink);
}
