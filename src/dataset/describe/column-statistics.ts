// The statistics of one column or nested field, over one split or, merged in input order, over the entire input. They
// keep every type that the values still allow, so that one pass is enough to choose among them.
import { NULL_WORD } from "../../types/number-format.ts";
import { ZERO } from "../../util/ascii.ts";
import { ByteSink, type ByteSource, compareBytes } from "../../util/bytes.ts";
import { createJobError } from "../../util/errors.ts";
import { formatCount } from "../../util/formatting.ts";
import { MAX_COLUMN_COUNT, MAX_STRUCT_FIELDS } from "../tables/schema-inference.ts";
import { DistinctCounter } from "./distinct-counter.ts";
import { NumberStatistics } from "./number-statistics.ts";
import { TimeStatistics } from "./time-statistics.ts";

// The kinds of value, as bits.
/** Text that may spell any type: a CSV cell, or the value in a directory's name. */
export const CELL = 1;
export const STRING = 2;
export const NUMBER = 4;
export const BOOLEAN = 8;
export const OBJECT = 16;
export const ARRAY = 32;
/** A value that only `t.json` holds, such as an object with too many names. */
export const OTHER = 64;

// The bits of `booleans`.
export const HAS_FALSE = 1;
export const HAS_TRUE = 2;
const HAS_NON_BOOLEAN = 4;

const MAX_EXAMPLE_COUNT = 3;
/** Of a longer value, examples and extremes keep a prefix. */
const MAX_TEXT_BYTES = 200;
/** Includes padding. */
const MAX_NULL_WORD_BYTES = 32;
const MAX_NULL_WORD_COUNT = 32;
/** For each byte: whether a cell that starts with it may match `NULL_WORD`, after trimming. 0xe2 starts a dash. */
const NULL_WORD_INITIALS = Uint8Array.from(
  { length: 256 },
  (_, byte) => +/[\snN#<\\?.\xe2-]/.test(String.fromCharCode(byte)),
);

export class ColumnStatistics {
  kinds = 0;
  /** The number of values that are neither null nor empty cells. It includes `nullWordCounts`. */
  valueCount = 0;
  readonly distinctValues = new DistinctCounter();
  /** The first distinct values, without null words. */
  readonly examples: string[] = [];
  /** The cells, such as `N/A` or only spaces, that are null unless the column is text. */
  readonly nullWordCounts = new Map<string, number>();
  readonly numbers = new NumberStatistics();
  readonly times = new TimeStatistics();
  booleans = 0;
  /** The first cell that left no type but text. */
  counterexample: string | undefined = undefined;
  /** Kept only while `kinds` is `OBJECT`. */
  fields: Map<string, ColumnStatistics> | undefined = undefined;
  /** Kept only while `kinds` is `ARRAY`. */
  item: ColumnStatistics | undefined = undefined;
  /** The number of items in all arrays, including nulls. */
  itemCount = 0;
  /** True if a value that was not divided into `fields` or `item` has an integer beyond ±2^53 inside it. */
  hasNestedLargeInteger = false;
  /** True if an object has this name twice, so that `valueCount` does not prove that it is never null. */
  isRepeated = false;
  private readonly minText = new ByteSink();
  private readonly maxText = new ByteSink();
  private hasText = false;
  /** Shared by a root and its descendants. A structured clone omits it, so a column can be cloned alone. */
  readonly #tree: { readonly root: ColumnStatistics; nestedFieldCount: number };

  constructor(parent?: ColumnStatistics) {
    this.#tree = parent ? parent.#tree : { root: this, nestedFieldCount: 0 };
  }

  get isBoolean(): boolean {
    return this.booleans < HAS_NON_BOOLEAN;
  }

  /** Counts a value of `kind`. The other `add` methods call it themselves. */
  addKind(kind: number): void {
    this.valueCount++;
    if (this.kinds !== kind) this.mergeKinds(kind);
  }

  /** An empty cell is null. */
  addCell(source: ByteSource, start: number, end: number): void {
    if (start === end) return;
    this.addKind(CELL);
    const isNew = this.distinctValues.add(source.view, start, end);
    if (isNew) this.addToTextRange(source, start, end);
    else if (this.nullWordCounts.size === 0) return;
    if ((mayBeNullWord(source.view, start, end) && this.countNullWord(source, start, end, isNew)) || !isNew) return;
    if (this.examples.length < MAX_EXAMPLE_COUNT) this.addExample(decodePrefix(source, start, end));
    if (this.counterexample !== undefined) return;
    const { numbers, times } = this;
    if (numbers.isValid) numbers.add(source, start, end);
    if (times.isValid) times.add(source, start, end);
    if (this.isBoolean) this.addBoolean(source.decodeUtf8(start, end));
    if (!numbers.isValid && !times.isValid && !this.isBoolean) this.counterexample = decodePrefix(source, start, end);
  }

  /** Adds the content of a `STRING`, or the JSON text of a `NUMBER` or a `BOOLEAN`. */
  addScalar(kind: number, source: ByteSource, start: number, end: number): void {
    this.addKind(kind);
    if (!this.distinctValues.add(source.view, start, end)) return;
    if (this.examples.length < MAX_EXAMPLE_COUNT) this.addExample(decodePrefix(source, start, end));
    if (kind === NUMBER) return void this.numbers.add(source, start, end);
    if (kind === BOOLEAN) return void this.addBoolean(source.decodeUtf8(start, end));
    this.addToTextRange(source, start, end);
    if (this.times.isValid) this.times.add(source, start, end);
  }

  /** Adds a number that a reader has decoded. `scratch` is overwritten. */
  addNumber(value: number, scratch: DataView): void {
    this.addKind(NUMBER);
    scratch.setFloat64(0, value + 0);
    if (!this.distinctValues.add(scratch, 0, 8)) return;
    if (this.examples.length < MAX_EXAMPLE_COUNT) this.addExample(String(value));
    this.numbers.point.add(value, 0);
  }

  /** Like `addNumber`. */
  addBigint(value: bigint, scratch: DataView): void {
    this.addKind(NUMBER);
    scratch.setBigInt64(0, value);
    if (!this.distinctValues.add(scratch, 0, 8)) return;
    if (this.examples.length < MAX_EXAMPLE_COUNT) this.addExample(String(value));
    if (!this.numbers.point.encloses(Number(value))) this.numbers.point.addInteger(value);
  }

  /** Returns undefined if the values are not, or no longer, all objects with few enough names. */
  getField(name: string): ColumnStatistics | undefined {
    const field = this.fields?.get(name);
    if (field !== undefined || this.kinds !== OBJECT) return field;
    const tree = this.#tree;
    this.fields ??= new Map();
    if (this === tree.root && this.fields.size >= MAX_COLUMN_COUNT)
      throw createJobError(`the rows have more than ${formatCount(MAX_COLUMN_COUNT)} columns`);
    if (this === tree.root || (this.fields.size < MAX_STRUCT_FIELDS && tree.nestedFieldCount++ < MAX_COLUMN_COUNT))
      return this.fields.getOrInsert(name, new ColumnStatistics(this));
    this.mergeKinds(OTHER);
    return undefined;
  }

  /** Returns undefined if the values are not all arrays. */
  getItem(): ColumnStatistics | undefined {
    if (this.kinds === ARRAY) this.item ??= new ColumnStatistics(this);
    return this.item;
  }

  mergeKinds(kinds: number): void {
    this.kinds |= kinds;
    if (this.kinds !== OBJECT && this.kinds !== ARRAY) this.hasNestedLargeInteger = hasLargeInteger(this);
    if (this.kinds !== OBJECT) this.fields = undefined;
    if (this.kinds !== ARRAY) this.item = undefined;
  }

  /** `other` has the later values. It may be a structured clone, which has no methods. */
  merge(other: ColumnStatistics): void {
    this.mergeKinds(other.kinds);
    this.valueCount += other.valueCount;
    this.itemCount += other.itemCount;
    this.distinctValues.merge(other.distinctValues);
    for (const example of other.examples) this.addExample(example);
    for (const [word, count] of other.nullWordCounts)
      this.nullWordCounts.set(word, (this.nullWordCounts.get(word) ?? 0) + count);
    this.numbers.merge(other.numbers);
    this.times.merge(other.times);
    this.isRepeated ||= other.isRepeated;
    this.booleans |= other.booleans;
    this.counterexample ??= other.counterexample;
    if (other.hasText) for (const text of [other.minText, other.maxText]) this.addToTextRange(text, 0, text.length);
    for (const [name, field] of other.fields ?? []) this.getField(name)?.merge(field);
    if (other.item) this.getItem()?.merge(other.item);
    if (this.kinds !== OBJECT && this.kinds !== ARRAY) this.hasNestedLargeInteger ||= hasLargeInteger(other);
  }

  /** The extremes in the order of UTF-8 bytes, or undefined if there is no text. */
  getTextExtremes(): string[] | undefined {
    return this.hasText ? [this.minText, this.maxText].map((text) => decodePrefix(text, 0, text.length)) : undefined;
  }

  private addToTextRange(source: ByteSource, start: number, end: number): void {
    const { minText, maxText, hasText } = this;
    const length = Math.min(end - start, MAX_TEXT_BYTES + 1);
    if (!hasText || compareBytes(source.view, start, length, minText.view, 0, minText.length) < 0) {
      minText.length = 0;
      minText.writeRange(source, start, start + length);
    }
    if (!hasText || compareBytes(source.view, start, length, maxText.view, 0, maxText.length) > 0) {
      maxText.length = 0;
      maxText.writeRange(source, start, start + length);
    }
    this.hasText = true;
  }

  private addBoolean(text: string): void {
    const word = text.trim().toLowerCase();
    this.booleans |= word === "true" ? HAS_TRUE : word === "false" ? HAS_FALSE : HAS_NON_BOOLEAN;
  }

  private addExample(text: string): void {
    if (this.examples.length < MAX_EXAMPLE_COUNT && !this.examples.includes(text)) this.examples.push(text);
  }

  /** Returns false if the cell is not a null word. */
  private countNullWord(source: ByteSource, start: number, end: number, isNew: boolean): boolean {
    const { nullWordCounts } = this;
    const text = source.decodeUtf8(start, end);
    const count = nullWordCounts.get(text);
    if (count !== undefined) nullWordCounts.set(text, count + 1);
    else if (isNew && nullWordCounts.size < MAX_NULL_WORD_COUNT && (NULL_WORD.test(text.trim()) || /^ +$/.test(text)))
      nullWordCounts.set(decodePrefix(source, start, end), 1);
    else return false;
    return true;
  }
}

/** True if a value is or contains an integer beyond ±2^53, which `t.json` rejects. */
export function hasLargeInteger({ numbers, hasNestedLargeInteger, fields, item }: ColumnStatistics): boolean {
  if (hasNestedLargeInteger || numbers.point.largeMax !== undefined) return true;
  return fields?.values().some(hasLargeInteger) ?? (item !== undefined && hasLargeInteger(item));
}

/** A fast filter, which spares most cells the decoding. */
function mayBeNullWord(view: DataView, start: number, end: number): boolean {
  if (NULL_WORD_INITIALS[view.getUint8(start)] === 0) return false;
  return (view.getUint8(end - 1) - ZERO) >>> 0 > 9 && end - start <= MAX_NULL_WORD_BYTES;
}

/** Returns a copy. `decodeUtf8` would return a substring, which keeps a window of the input in memory. */
function decodePrefix({ bytes }: ByteSource, start: number, end: number): string {
  if (end - start <= MAX_TEXT_BYTES) return bytes.toString("utf8", start, end);
  return `${bytes.toString("utf8", start, start + MAX_TEXT_BYTES).replace(/\ufffd$/, "")}…`;
}
