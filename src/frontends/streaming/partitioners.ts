import { getHashPartition } from "../../partitioners/by-hash.ts";
import type { PartitionerSpec } from "../../partitioners/partitioner.ts";
import { type ByteSource, createPaddedSource } from "../../util/bytes.ts";
import { createJobError } from "../../util/errors.ts";
import { formatValue } from "../../util/formatting.ts";
import { KeyFieldSelector } from "./key-fields.ts";
import type { Pair } from "./pair.ts";
import type { KeyFieldsSpec, StreamingPartitionerSpec } from "./spec.ts";

type KeyHash = (pair: Pair) => number;

export function createStreamingPartitioner(spec: StreamingPartitionerSpec): PartitionerSpec {
  const hash = createKeyHash(spec);
  const getPartition = (pair: unknown, _value: unknown, reducers: number) =>
    getHashPartition(hash(pair as Pair), reducers);
  // Reports name HashPartitioner `byHash()`, as for other jobs.
  const name = { hash: "byHash()", fields: "KeyFieldBasedPartitioner", binary: "BinaryPartitioner" }[spec.kind];
  return {
    name,
    kind: spec.kind === "hash" ? "hash" : undefined,
    createPartitionFunction: () => ({ by: "pair", getPartition }),
  };
}

function createKeyHash(spec: StreamingPartitionerSpec): KeyHash {
  if (spec.kind === "binary") return createBinaryHash(spec.left, spec.right);
  if (spec.kind === "fields") return spec.fields.ranges.length > 0 ? createKeyFieldHash(spec.fields) : hashJavaString;
  return ({ source, start, keyEnd }) => hashBytes(1, source, start, keyEnd);
}

function hashBytes(seed: number, { view }: ByteSource, start: number, end: number): number {
  let hash = seed;
  for (let offset = start; offset < end; offset++) hash = (Math.imul(hash, 31) + view.getInt8(offset)) | 0;
  return hash;
}

/** BinaryPartitioner. `left` and `right` are taken modulo the key length, so negative offsets count from the end. */
function createBinaryHash(left: number, right: number): KeyHash {
  return (pair) => {
    const { source, start } = pair;
    const length = pair.keyEnd - start;
    const first = (left + length) % length;
    const last = (right + length) % length;
    if (length > 0 && (first >= 0 || last < first)) return hashBytes(1, source, start + first, start + last + 1);
    throw createJobError(
      `The key ${formatValue(pair.getKeyText())} is too short for BinaryPartitioner's offsets, ${left} and ${right}.`,
    );
  };
}

function createKeyFieldHash(spec: KeyFieldsSpec): KeyHash {
  const fields = new KeyFieldSelector(spec);
  const hashFields = (source: ByteSource, keyStart: number, keyEnd: number) => {
    fields.splitKey(source, keyStart, keyEnd);
    let hash = 0;
    for (const range of fields.ranges) {
      const start = fields.getStartOffset(range);
      if (start >= 0) hash = hashBytes(hash, source, start, fields.getEndOffset(range));
    }
    return hash;
  };
  return (pair) => {
    if (hasAsciiKey(pair)) return hashFields(pair.source, pair.start, pair.keyEnd);
    // Hadoop converts the key to a String and back, which replaces invalid UTF-8.
    const validKey = Buffer.from(pair.getKeyText());
    return hashFields(createPaddedSource(validKey), 0, validKey.length);
  };
}

/** Java's `String.hashCode` of the key, which KeyFieldBasedPartitioner uses if it has no options. */
function hashJavaString(pair: Pair): number {
  if (hasAsciiKey(pair)) return hashBytes(0, pair.source, pair.start, pair.keyEnd);
  const text = pair.getKeyText();
  let hash = 0;
  for (let offset = 0; offset < text.length; offset++) hash = (Math.imul(hash, 31) + text.charCodeAt(offset)) | 0;
  return hash;
}

function hasAsciiKey({ source: { view }, start, keyEnd }: Pair): boolean {
  let combinedBits = 0;
  for (let offset = start; offset < keyEnd; offset++) combinedBits |= view.getInt8(offset);
  return combinedBits >= 0;
}
