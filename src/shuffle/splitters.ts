// The splitters of the sample sort: how they are chosen, shared between threads and searched.
// A splitter is the inclusive lower bound of a bucket's keys, as Latin-1.

import { compareBytes, createPaddedSource, readPaddedWord } from "../util/bytes.ts";
import { MAX_INDEX_KEY_BYTES } from "./sorted-run.ts";

/** With more buckets, scattering records would write to more pages at once than the TLB holds. */
export const MAX_BUCKET_COUNT = 1000;
export const SAMPLES_PER_BUCKET = 8;

/**
 * Returns the splitters that divide `sample` into buckets of equal size. Each is as short as possible, but has at least
 * `minLength` bytes. A key that fills a bucket gets a single-key bucket, which needs no sorting.
 */
export function chooseSplitters(sample: string[], minLength: number): string[] {
  const splitters = ["\0".repeat(minLength)];
  const add = (splitter: string) => splitter > splitters.at(-1)! && splitters.push(splitter);
  sample.sort();
  for (let index = SAMPLES_PER_BUCKET; index < sample.length; index += SAMPLES_PER_BUCKET) {
    const key = sample[index]!;
    const previousKey = sample[index - SAMPLES_PER_BUCKET]!;
    if (key !== previousKey) add(key.slice(0, Math.max(minLength, getCommonPrefixLength(key, previousKey) + 1)));
    else if (key.length < MAX_INDEX_KEY_BYTES - 1) for (const splitter of [key, `${key}\0`]) add(splitter);
  }
  return splitters;
}

/** `key + "\0"` is the successor of `key`, so a bucket between those splitters has only one key. */
export function isSingleKeyBucket(splitters: readonly string[], bucket: number): boolean {
  return splitters[bucket + 1] === `${splitters[bucket]}\0`;
}

/** Shared memory in which the map tasks of one stage publish their splitters. */
export type SharedSplitters = SharedArrayBuffer;

// The layout is these three int32 words, then each splitter as a length byte and its bytes.
const STATE = 0;
const LENGTH = 1;
const FREE_SORT_BYTES = 2;
const HEADER_BYTES = 12;
const [EMPTY, WRITING, PUBLISHED] = [0, 1, 2];
/** Publishing takes microseconds, so this expires only if the publishing thread has been terminated. */
const PUBLISH_TIMEOUT_MS = 100;

/** `sortBytes` is the memory in which a reduce task sorts one bucket of all runs. */
export function createSharedSplitters(sortBytes: number): SharedSplitters {
  const shared = new SharedArrayBuffer(HEADER_BYTES + 2 * (MAX_BUCKET_COUNT + 1) * (MAX_INDEX_KEY_BYTES + 1));
  getHeader(shared)[FREE_SORT_BYTES] = sortBytes;
  return shared;
}

/** Returns the first splitters that any task published. The output does not depend on which task that was. */
export function getOrPublishSplitters(
  shared: SharedSplitters,
  propose: () => string[] | undefined,
): string[] | undefined {
  const header = getHeader(shared);
  const body = Buffer.from(shared, HEADER_BYTES);
  const proposal = Atomics.load(header, STATE) === EMPTY && propose();
  if (proposal && Atomics.compareExchange(header, STATE, EMPTY, WRITING) === EMPTY) {
    const encoded = proposal.map((splitter) => String.fromCharCode(splitter.length) + splitter).join("");
    header[LENGTH] = body.write(encoded, "latin1");
    Atomics.store(header, STATE, PUBLISHED);
    Atomics.notify(header, STATE);
  }
  Atomics.wait(header, STATE, WRITING, PUBLISH_TIMEOUT_MS);
  if (Atomics.load(header, STATE) !== PUBLISHED) return undefined;
  const splitters: string[] = [];
  for (let offset = 0; offset < header[LENGTH]!; offset += 1 + body[offset]!)
    splitters.push(body.toString("latin1", offset + 1, offset + 1 + body[offset]!));
  return splitters;
}

/** Reserves `bytes` of `sortBytes` for a run's largest bucket. Returns false if fewer are free. */
export function reserveSortMemory(shared: SharedSplitters, bytes: number): boolean {
  if (Atomics.sub(getHeader(shared), FREE_SORT_BYTES, bytes) >= bytes) return true;
  Atomics.add(getHeader(shared), FREE_SORT_BYTES, bytes);
  return false;
}

function getHeader(shared: SharedSplitters): Int32Array {
  return new Int32Array(shared, 0, HEADER_BYTES / 4);
}

/** The key bytes in a search word. A double holds them exactly, with three more bits for their count. */
export const STEP_BYTES = 6;
export const HAS_MORE_BYTES = STEP_BYTES + 1;
const COMPARE_CHUNK_LENGTH = 256;

/**
 * A search tree over ascending splitters.
 *
 * It does a 4-ary search on the six bytes after the splitters' common prefix. The comparisons are unpredictable, so the
 * search is branchless. Longer splitters that are equal in those bytes get a child index.
 */
export class SplitterIndex {
  private readonly depth: number;
  private readonly prefix: DataView;
  private readonly prefixLength: number;
  private readonly count: number;
  /** The distinct search words of the splitters, from index 1. Padded with Infinity to a power of four. */
  private readonly words: Float64Array;
  /** By word: the number of splitters whose word is less than or equal to it. */
  private readonly ranks: Int32Array;
  private readonly children: (SplitterIndex | undefined)[] = [undefined];

  /** All keys and `splitters` share a prefix of `depth` bytes. */
  constructor(splitters: readonly string[], depth = 0) {
    const [first = "", last = first] = [splitters[0], splitters.at(-1)];
    const from = getCommonPrefixLength(first, last);
    this.depth = depth;
    this.prefix = toDataView(first.slice(depth, from));
    this.prefixLength = from - depth;
    this.count = splitters.length;
    const words = [-1];
    const ranks = [0];
    const getWordAt = (index: number) => readSearchWord(toDataView(splitters[index]!), from, splitters[index]!.length);
    for (let start = 0, end = 0; start < splitters.length; start = end) {
      const word = getWordAt(start);
      do end++;
      while (end < splitters.length && getWordAt(end) === word);
      words.push(word);
      ranks.push(end);
      this.children.push(
        word % 8 === HAS_MORE_BYTES ? new SplitterIndex(splitters.slice(start, end), from + STEP_BYTES) : undefined,
      );
    }
    this.words = new Float64Array(4 ** Math.ceil(Math.log2(words.length) / 2)).fill(Infinity);
    this.words.set(words);
    this.ranks = Int32Array.from(ranks);
  }

  /** Returns the number of splitters that are less than or equal to the key from `start` to `end` of `view`. */
  getRank(view: DataView, start: number, end: number): number {
    const { words, prefixLength } = this;
    const offset = start + this.depth;
    if (prefixLength > 0) {
      const order = compareBytes(view, offset, Math.min(prefixLength, end - offset), this.prefix, 0, prefixLength);
      if (order !== 0) return order < 0 ? 0 : this.count;
    }
    const word = readSearchWord(view, offset + prefixLength, end);
    let index = 0;
    for (let step = words.length >> 2; step > 0; step >>= 2) {
      const half = index | (step << 1);
      index |= Math.imul(
        step,
        +(words[index | step]! <= word) + +(words[half]! <= word) + +(words[half | step]! <= word),
      );
    }
    const child = words[index] === word ? this.children[index] : undefined;
    return child === undefined ? this.ranks[index]! : this.ranks[index - 1]! + child.getRank(view, start, end);
  }
}

/** Returns six bytes padded with zeros, followed by three bits: their count, or `HAS_MORE_BYTES`. */
export function readSearchWord(view: DataView, offset: number, end: number): number {
  const high = readPaddedWord(view, offset, end) >>> 0;
  const low = ((readPaddedWord(view, offset + 4, end) >>> 16) << 3) | Math.min(end - offset, HAS_MORE_BYTES);
  return high * 2 ** 19 + low;
}

function toDataView(latin1: string): DataView {
  return createPaddedSource(Buffer.from(latin1, "latin1")).view;
}

export function getCommonPrefixLength(a: string, b: string): number {
  let length = 0;
  // Comparing substrings is native, and much faster for a long prefix.
  while (
    length + COMPARE_CHUNK_LENGTH <= a.length &&
    a.slice(length, length + COMPARE_CHUNK_LENGTH) === b.slice(length, length + COMPARE_CHUNK_LENGTH)
  )
    length += COMPARE_CHUNK_LENGTH;
  while (length < Math.min(a.length, b.length) && a[length] === b[length]) length++;
  return length;
}
