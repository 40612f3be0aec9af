// Dynamic partitioning (`byColumn`): how a partition value is encoded in the shuffle key, and in a directory name.
import { posix } from "node:path";
import { crc32 } from "node:zlib";
import { HIVE_NULL_NAME } from "../storage/partition-paths.ts";
import type { Codec } from "../types/codec.ts";
import { hasCompleteKey } from "../types/modifiers.ts";
import { t } from "../types/t.ts";
import { ByteSink, type ByteSource } from "../util/bytes.ts";
import { createJobError } from "../util/errors.ts";
import { formatCount, formatValue } from "../util/formatting.ts";
import { MB } from "../util/numbers.ts";
import { getColumnTexts } from "./column-values.ts";

/** A value of the partition column, as text. */
export type PartitionValue = string | null;

/** One column, or the `PartitionerSpec.columns` of nested directories. */
type PartitionColumns = string | readonly string[];

/** The text of `value` in each of its directories. */
function getDirectoryValues(columns: PartitionColumns, value: PartitionValue): PartitionValue[] {
  return typeof columns === "string" ? [value] : getColumnTexts(value!);
}

const MAX_PARTITION_COUNT = 100_000;

export function checkDynamicPartitionCount(count: number): void {
  if (count <= MAX_PARTITION_COUNT) return;
  throw createJobError(
    `byColumn found more than ${formatCount(MAX_PARTITION_COUNT)} values, and each would need a directory.`,
    "Use a column with fewer distinct values, or select a coarser value, such as the month of a date.",
  );
}

// Shuffle keys

/** An encoded value starts with the hash of `foldCase(value)`, so values that differ only in case are adjacent. */
export const PARTITION_VALUE_HASH_BYTES = 4;
const LENGTH_PREFIX_BYTES = 4;
const MAX_CACHE_BYTES = 2 * MB;

let cachedCodec: ReturnType<typeof getCodec> | undefined;

/**
 * Orders values that differ only in case. The first gets the unescaped directory name: a value in lower-case ASCII if
 * there is one, and `Rome` before `ROME`. The codec is generated on first use, which keeps it out of start-up.
 */
function getCodec(): Codec<[hasUpperCaseOrNonAscii: boolean, value: PartitionValue]> {
  cachedCodec ??= t.tuple(t.boolean, t.text.optional().desc()).codec;
  return cachedCodec;
}

/** Decodes the value at `source.readOffset`, and advances past it. */
export function readPartitionValue(source: ByteSource): PartitionValue {
  source.readOffset += PARTITION_VALUE_HASH_BYTES;
  return getCodec().readKey(source)[1];
}

/** Like `readPartitionValue`, for a key that may be truncated at `end`. Returns whether the value ends before that. */
export function isPartitionValueComplete(source: ByteSource, end: number): boolean {
  return hasCompleteKey(getCodec(), source, end, source.readOffset + PARTITION_VALUE_HASH_BYTES);
}

/** Encodes the partition values of one map task, and caches their bytes. */
export class PartitionValueWriter {
  /** The offset in `cache` of each value's length prefix, which its bytes follow. */
  private readonly offsets = new Map<unknown, number>();
  private readonly cache = new ByteSink();
  private readonly hashes = new Set<number>();
  private readonly columns: PartitionColumns;

  constructor(columns: PartitionColumns) {
    this.columns = columns;
  }

  /** Appends the encoding of `selected` to `sink`, and returns its non-negative hash. */
  write(sink: ByteSink, selected: unknown): number {
    const start = (this.offsets.get(selected) ?? this.addToCache(selected)) + LENGTH_PREFIX_BYTES;
    const { cache } = this;
    sink.writeRange(cache, start, start + cache.view.getInt32(start - LENGTH_PREFIX_BYTES));
    return cache.view.getInt32(start);
  }

  private addToCache(selected: unknown): number {
    const { cache, offsets } = this;
    if (cache.length > MAX_CACHE_BYTES) {
      offsets.clear();
      cache.length = 0;
    }
    const value = toPartitionValue(selected);
    // Rejects a value that is too long in the map task, where the error has the input line.
    const values = getDirectoryValues(this.columns, value);
    joinNames(this.columns, values.map(escapePartitionValue), values);
    const hash = crc32(values.map(foldCase).join("/")) >>> 1;
    checkDynamicPartitionCount(this.hashes.add(hash).size);
    const offset = cache.length;
    cache.reserve(LENGTH_PREFIX_BYTES + PARTITION_VALUE_HASH_BYTES);
    cache.length += LENGTH_PREFIX_BYTES + PARTITION_VALUE_HASH_BYTES;
    getCodec().writeKey(cache, [hasUpperCaseOrNonAscii(value), value]);
    cache.view.setInt32(offset, cache.length - offset - LENGTH_PREFIX_BYTES);
    cache.view.setInt32(offset + LENGTH_PREFIX_BYTES, hash);
    // Copies the string, because a substring retains its entire input chunk.
    offsets.set(typeof selected === "string" ? Buffer.from(selected).toString() : selected, offset);
    return offset;
  }
}

function toPartitionValue(selected: unknown): PartitionValue {
  if (selected === null) return null;
  if (["number", "bigint", "boolean"].includes(typeof selected) || selected instanceof Temporal.Instant)
    return String(selected);
  if (typeof selected === "string" && selected.isWellFormed()) return selected;
  throw createJobError(
    `byColumn cannot use ${formatValue(selected)} as a partition value.`,
    "Select a well-formed string, a number, a boolean, an instant or null.",
  );
}

// Directory names. Spark and Hive decode each %XX as one character, and DuckDB decodes them as UTF-8. They agree only on
// ASCII, so other characters are not escaped.

/** Strings that at least one of those readers parses as null. */
const RESERVED = /^(null|__HIVE_DEFAULT_PARTITION__)$/i;
/** The limit of common local file systems and of HDFS. */
const MAX_NAME_BYTES = 255;
export const MAX_COLUMN_BYTES = 127;
/** Includes a trailing dot or space, which Windows removes. */
const UNSAFE = /[^\w .,+@\P{ASCII}-]|[ .]$/gu;
const IS_CASE_INSENSITIVE = process.platform === "darwin" || process.platform === "win32";
const UPPER_CASE = /[A-Z]/g;
const NON_ASCII = /\P{ASCII}/gu;
/** A character that is not part of an escape, and may be escaped. */
const ESCAPABLE = /(?<!%.?)[\w .,+@-]/g;
/** Limits the search for an unused name to 2 ** 10 candidates. */
const MAX_ESCAPE_BITS = 10;

/** Returns the form that a file system compares if it ignores case and Unicode normalization. */
export function foldCase(text: PartitionValue): string {
  return text === null ? HIVE_NULL_NAME : text.normalize("NFD").toLowerCase().toUpperCase().normalize("NFD");
}

/** Among values with the same `foldCase`, one for which this is false gets the unescaped name. */
export function hasUpperCaseOrNonAscii(value: PartitionValue): boolean {
  return value !== null && /[A-Z]|\P{ASCII}/u.test(value);
}

export function isValidPartitionColumn(column: string): boolean {
  return column !== "" && column.isWellFormed() && Buffer.byteLength(escapeColumn(column)) <= MAX_COLUMN_BYTES;
}

/**
 * `DirectoryNamer` separates entire paths. Outer directories that differ only in case are named by different tasks, and a
 * case-insensitive file system would merge them.
 */
export function assertDistinctDirectories(fileNames: Iterable<string>, isCaseInsensitive = IS_CASE_INSENSITIVE): void {
  if (!isCaseInsensitive) return;
  const directories = new Map<string, string>();
  for (const fileName of fileNames)
    for (let directory = posix.dirname(fileName); directory !== "."; directory = posix.dirname(directory)) {
      const other = directories.getOrInsert(foldCase(directory), directory);
      if (other === directory) continue;
      throw createJobError(
        `The directories ${other} and ${directory} differ only in case, which this file system ignores.`,
        "Convert the values of the partition columns to one case.",
      );
    }
}

export interface PartitionDirectory {
  readonly name: string;
  /** The index of its part file. It is 0 unless the name collides with another on a case-insensitive file system. */
  readonly fileIndex: number;
}

/**
 * Names the directories of one reduce task, so that no two files collide on a case-insensitive file system. Values with
 * the same `foldCase` must go to the same task, in a deterministic order.
 */
export class DirectoryNamer {
  private readonly columns: PartitionColumns;
  private readonly isCaseInsensitive: boolean;
  /** The number of directories for each `foldCase(name)`. */
  private readonly nameCounts = new Map<string, number>();

  constructor(columns: PartitionColumns, isCaseInsensitive = IS_CASE_INSENSITIVE) {
    this.columns = columns;
    this.isCaseInsensitive = isCaseInsensitive;
  }

  get directoryCount(): number {
    return this.nameCounts.size;
  }

  getDirectory(value: PartitionValue): PartitionDirectory {
    const { columns, nameCounts } = this;
    const values = getDirectoryValues(columns, value);
    const escaped = values.map(escapePartitionValue).join("/");
    const unused = getAlternativeNames(escaped).find((name) => !nameCounts.has(foldCase(name)));
    // "МОСКВА" and "Москва" have no ASCII to escape, so only UTF-8 escapes distinguish them if case is ignored.
    const name = unused ?? (this.isCaseInsensitive ? percentEncode(escapeUpperCase(escaped), NON_ASCII) : escaped);
    const fileIndex = nameCounts.get(foldCase(name)) ?? 0;
    nameCounts.set(foldCase(name), fileIndex + 1);
    return { name: joinNames(columns, name.split("/"), values), fileIndex };
  }
}

/** Yields `escaped`, then names that decode to the same value. */
function* getAlternativeNames(escaped: string): Generator<string> {
  yield escaped;
  yield escapeUpperCase(escaped);
  const bitCount = Math.min(escaped.match(ESCAPABLE)?.length ?? 0, MAX_ESCAPE_BITS);
  for (let mask = 1; mask < 2 ** bitCount; mask++) {
    let bit = 0;
    yield escaped.replace(ESCAPABLE, (character) =>
      bit < bitCount && mask & (1 << bit++) ? percentEncode(character, /./g) : character,
    );
  }
}

/** Returns the path of `column=value` directories. Throws if a name exceeds `MAX_NAME_BYTES`. */
function joinNames(columns: PartitionColumns, escapedValues: string[], values: PartitionValue[]): string {
  const names = [columns].flat().map((column, index) => joinName(column, escapedValues[index]!, values[index]!));
  return names.join("/");
}

function joinName(column: string, escapedValue: string, value: PartitionValue): string {
  const name = `${escapeColumn(column)}=${escapedValue}`;
  const byteCount = Buffer.byteLength(name);
  if (byteCount <= MAX_NAME_BYTES) return name;
  // Readers parse the value from the name, so truncating the name would change the value.
  throw createJobError(
    `The directory for ${formatValue(value)} would need a name of ${byteCount} bytes, and the limit is ${MAX_NAME_BYTES}.`,
    "Choose a column with shorter values, or select a prefix or a hash of each.",
  );
}

/** Hadoop skips a directory whose name starts with `_` or `.`, and so does mapshard. */
function escapeColumn(column: string): string {
  return percentEncode(percentEncode(column, UNSAFE), /^[_.]/g);
}

function escapePartitionValue(value: PartitionValue): string {
  if (value === null) return HIVE_NULL_NAME;
  return percentEncode(value, RESERVED.test(value) ? /^.|[A-Z]/g : UNSAFE);
}

function escapeUpperCase(escaped: string): string {
  return escaped.replace(ESCAPABLE, (character) => percentEncode(character, UPPER_CASE));
}

function percentEncode(text: string, characters: RegExp): string {
  return text.replace(characters, (found) => Buffer.from(found).toString("hex").toUpperCase().replace(/../g, "%$&"));
}
