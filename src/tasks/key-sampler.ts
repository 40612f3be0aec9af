// Builds the weighted key sample of a sample task. Encoded keys are counted by sorting them in a sort buffer, so that only
// the keys that stay in the sample become strings.
import {
  compactEntries,
  compactSample,
  encodeKeys,
  mergeSamples,
  truncateKeys,
  type WeightedKeys,
} from "../partitioners/key-sample.ts";
import type { Arena } from "../shuffle/arena.ts";
import { SortBuffer } from "../shuffle/sort-buffer.ts";
import type { SortedRun } from "../shuffle/sorted-run.ts";
import { ByteSink, compareBytes } from "../util/bytes.ts";
import { collectGarbageIfNeeded } from "../util/gc.ts";
import { clamp, MB, sumBy } from "../util/numbers.ts";

/** Constant, because the sample must not depend on the memory budget. */
const BUFFER_BYTES = 2 * MB;
/** The heap overhead of a key that is stored as a string. */
const ENTRY_OVERHEAD_BYTES = 48;
const MAX_DECODED_BYTES = MB;
const MIN_KEY_COUNT = 512;

export interface KeySamplerResult extends WeightedKeys {
  readonly pairCount: number;
  /** The mean number of other pairs in the same buffer that have a pair's key, summed over all buffers. */
  readonly collisionCount: number;
  /** How often the keys changed between ascending and descending. In random order, two keys in three do. */
  readonly directionChangeCount: number;
}

export class KeySampler {
  private readonly buffer: SortBuffer;
  /** Allocated once, since growing it for each drain leaves megabytes of garbage. */
  private readonly distinctKeyBytes: ByteSink;
  private readonly maxKeyCount: number;
  private readonly maxBytes: number;
  private sample: WeightedKeys = encodeKeys([]);
  private pairCount = 0;
  private collisionCount = 0;
  private directionChangeCount = 0;
  private isAscending = true;
  /** The range of the previous key in `buffer`. */
  private previousStart = 0;
  private previousSize = 0;

  /** The sample has at most about `maxKeyCount` keys, whose strings take at most `maxBytes`. */
  constructor(maxKeyCount: number, maxBytes: number, arena: Arena) {
    this.buffer = new SortBuffer(arena.allocate(BUFFER_BYTES));
    this.distinctKeyBytes = new ByteSink(arena.allocate(BUFFER_BYTES));
    this.maxKeyCount = maxKeyCount;
    this.maxBytes = maxBytes;
  }

  add(key: ByteSink): void {
    const { buffer } = this;
    const size = key.length;
    const order = compareBytes(key.view, 0, size, buffer.sink.view, this.previousStart, this.previousSize);
    if (order !== 0 && order > 0 !== this.isAscending) {
      this.isAscending = !this.isAscending;
      this.directionChangeCount++;
    }
    this.previousSize = size;
    this.previousStart = buffer.begin();
    buffer.sink.writeRange(key, 0, size);
    buffer.finish(this.previousStart, this.previousStart + size);
    if (buffer.isFull) this.drain();
  }

  finish(): KeySamplerResult {
    if (this.buffer.count > 0) this.drain();
    const { sample, maxKeyCount, pairCount, collisionCount, directionChangeCount } = this;
    // The main thread decodes each key several times as it merges the samples, so long keys reduce the count.
    const meanPrefixBytes = sumBy(sample.prefixLengths, Number) / (sample.weights.length || 1);
    const keyCount = clamp(MAX_DECODED_BYTES / meanPrefixBytes, Math.min(MIN_KEY_COUNT, maxKeyCount), maxKeyCount);
    return {
      ...compactSample(sample, keyCount),
      pairCount,
      collisionCount,
      directionChangeCount,
    };
  }

  private drain(): void {
    const { buffer } = this;
    const { bytes, starts, weights } = countDistinctKeys(buffer.sort(), this.distinctKeyBytes);
    this.pairCount += buffer.count;
    this.collisionCount += sumBy(weights, (weight) => weight * (weight - 1)) / buffer.count;
    const entries = compactEntries(weights.entries(), weights, this.maxKeyCount);
    const bufferSample = encodeKeys(
      entries.map(([index, weight]) => [bytes.toString("latin1", starts[index], starts[index + 1]), weight]),
    );
    this.sample = fitInMemory(mergeSamples([this.sample, bufferSample]), this.maxBytes);
    buffer.clear();
    this.previousSize = 0;
    collectGarbageIfNeeded();
  }
}

/** Truncates long keys once they take a fraction of `maxBytes`, and drops keys only if they exceed it. */
function fitInMemory(sample: WeightedKeys, maxBytes: number): WeightedKeys {
  const getSize = ({ suffixes }: WeightedKeys) => sumBy(suffixes, (suffix) => suffix.length + ENTRY_OVERHEAD_BYTES);
  if (getSize(sample) <= maxBytes / 8) return sample;
  const truncated = truncateKeys(sample);
  const fraction = maxBytes / getSize(truncated);
  return fraction >= 1 ? truncated : compactSample(truncated, (truncated.weights.length * fraction) / 2);
}

/** Concatenates the distinct keys in `bytes`, and counts each. The last of `starts` is the end of the last key. */
function countDistinctKeys(sorted: SortedRun, sink: ByteSink): { bytes: Buffer; starts: number[]; weights: number[] } {
  sink.length = 0;
  const starts: number[] = [];
  const weights: number[] = [];
  let previous = -1;
  for (let record = sorted.next(); record !== undefined; record = sorted.next()) {
    const { view, keyStart, keyEnd } = record;
    if (
      previous >= 0 &&
      compareBytes(view, keyStart, keyEnd - keyStart, sink.view, previous, sink.length - previous) === 0
    ) {
      weights[weights.length - 1]!++;
      continue;
    }
    previous = sink.length;
    starts.push(previous);
    weights.push(1);
    sink.writeRange(record, keyStart, keyEnd);
  }
  starts.push(sink.length);
  return { bytes: sink.bytes, starts, weights };
}
