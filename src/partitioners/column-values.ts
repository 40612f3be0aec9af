// The partition value of `Dataset.write`'s `partitionBy`: the values of several columns as one JSON array. It is saved in
// `_job.json`, from which `Dataset.read` restores the types that the directory names lack.
import { createJobError } from "../util/errors.ts";
import { formatValue } from "../util/formatting.ts";

/** A value that JSON cannot hold is the name of its type and its text. */
type EncodedValue = string | number | boolean | null | [type: keyof typeof PARSERS, text: string];

const PARSERS = {
  number: Number,
  bigint: BigInt,
  Date: (text: string) => new Date(text),
  Instant: (text: string) => Temporal.Instant.from(text),
  PlainDate: (text: string) => Temporal.PlainDate.from(text),
};

const MAX_CACHED_ENCODINGS = 10_000;

/** A trie with one level for each column, whose leaves are encodings. */
type EncodingCache = Map<unknown, EncodingCache | string>;

/** Caches its results, because few distinct values recur in many rows. */
export class ColumnValuesEncoder {
  private readonly cache: EncodingCache = new Map();
  private cachedCount = 0;

  encode(values: readonly unknown[]): string {
    let node: EncodingCache | string | undefined = this.cache;
    for (let index = 0; index < values.length && node !== undefined; index++)
      node = (node as EncodingCache).get(values[index] ?? null);
    return (node as string | undefined) ?? this.addToCache(values);
  }

  private addToCache(values: readonly unknown[]): string {
    const encoded = JSON.stringify(values.map(encodeValue));
    // A Map compares objects by identity.
    if (values.some((value) => typeof value === "object" && value !== null)) return encoded;
    if (this.cachedCount++ % MAX_CACHED_ENCODINGS === 0) this.cache.clear();
    // The keys are copies, because a substring retains its entire input chunk.
    const keys = decodeColumnValues(encoded);
    let node = this.cache;
    for (const key of keys.slice(0, -1)) node = node.getOrInsert(key, new Map()) as EncodingCache;
    node.set(keys.at(-1), encoded);
    return encoded;
  }
}

function encodeValue(value: unknown): EncodedValue {
  if (typeof value === "string" ? value.isWellFormed() : typeof value === "boolean") return value as string | boolean;
  if (value === null || value === undefined) return null;
  if (typeof value === "number") return Number.isFinite(value) ? value : ["number", String(value)];
  if (typeof value === "bigint") return ["bigint", String(value)];
  if (value instanceof Date && !Number.isNaN(value.getTime())) return ["Date", value.toISOString()];
  if (value instanceof Temporal.Instant) return ["Instant", value.toString()];
  if (value instanceof Temporal.PlainDate) return ["PlainDate", value.toString()];
  throw createJobError(
    `partitionBy cannot use ${formatValue(value)} in a directory name.`,
    "Partition by a column of well-formed strings, numbers, booleans, dates or nulls.",
  );
}

export function decodeColumnValues(encoded: string): unknown[] {
  const values: EncodedValue[] = JSON.parse(encoded);
  return values.map((value) => (Array.isArray(value) ? PARSERS[value[0]](value[1]) : value));
}

/** The text of each value, for its directory name. */
export function getColumnTexts(encoded: string): (string | null)[] {
  const values: EncodedValue[] = JSON.parse(encoded);
  return values.map((value) => (value === null ? null : Array.isArray(value) ? value[1] : String(value)));
}
