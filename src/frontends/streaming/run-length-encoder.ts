import { CombineTable, foundSlots, type KeyBatch, MAX_BATCH_KEYS } from "../../shuffle/combine-table.ts";
import { readPaddedWord } from "../../util/bytes.ts";
import { clamp } from "../../util/numbers.ts";
import { type Pair, PairBuilder, type PairIterator } from "./pair.ts";

const MAX_KEY_BYTES = 256;
const MAX_VALUE_BYTES = 4;
const MAX_REPEAT_COUNT = 2 ** 30;

// The slots of a key's table entry: its current value, encoded as a number, and the length of its buffered run.
const VALUE_SLOT = 0;
const COUNT_SLOT = 1;
const SLOT_COUNT = 2;
/** A value is encoded as `word * LENGTH_RADIX + length`, where `word` has its bytes. */
const LENGTH_RADIX = 8;
const NO_VALUE = 0.5;

/** The hit rate is checked at this interval. If it is low, the next `BYPASS_PAIRS` pairs bypass the table. */
const HIT_RATE_INTERVAL_PAIRS = 50_000;
const BYPASS_PAIRS = 20 * HIT_RATE_INTERVAL_PAIRS;

/**
 * Run-length encodes the values of each key. Most mappers repeat a few lines, such as `the<tab>1`. While a key's value
 * is unchanged its pairs are only counted, and then returned as one pair with a `repeatCount`. The shuffle sorts far
 * fewer records, and the reducer's input is identical.
 */
export class RunLengthEncoder implements PairIterator {
  private readonly source: PairIterator;
  private readonly table: CombineTable;
  /**
   * Keys are looked up in batches, so that their cache misses overlap. The bytes of a batch's pairs stay valid in
   * `source` until `next` returns undefined.
   */
  private readonly keys: KeyBatch;
  private readonly batchSize: number;
  private readonly pairOffsets = new Int32Array(4 * MAX_BATCH_KEYS);
  private readonly batchSlots = new Int32Array(MAX_BATCH_KEYS);
  /** The `Pair` instance of `source`, which is reused to iterate over the batch. */
  private pair!: Pair;
  /** Pairs of the batch that have been looked up but not yet encoded. */
  private remainingCount = 0;
  private readonly encoded = new PairBuilder();
  /** A pair to return next, after the buffered run of its key. */
  private queuedPair: Pair | undefined;
  /** While the table is drained, the slot of the last entry returned. Otherwise -1. */
  private drainSlot = -1;
  private bypassCount = 0;
  /** Pairs looked up in the current interval. */
  private lookupCount = 0;
  /** Pairs of the current interval that ended a run or could not be buffered. */
  private missCount = 0;
  /** Pairs that extended a run since the table was last cleared. */
  private hitCount = 0;

  constructor(source: PairIterator, memory: Buffer) {
    this.source = source;
    this.table = new CombineTable(memory, SLOT_COUNT);
    this.keys = this.table.batch;
    this.batchSize = clamp(Math.floor(memory.length / (64 * MAX_KEY_BYTES)), 1, MAX_BATCH_KEYS);
  }

  next(): Pair | undefined {
    const { queuedPair, source, keys } = this;
    this.queuedPair = undefined;
    if (queuedPair !== undefined) return queuedPair;
    for (;;) {
      const ready = this.remainingCount > 0 ? this.encodeBatch() : undefined;
      if (ready !== undefined) return ready;
      const drained = this.drainSlot < 0 ? undefined : this.drainNext();
      if (drained !== undefined) return drained;
      const pair = source.next();
      if (pair === undefined ? keys.count === 0 : this.shouldBypass(pair)) return pair;
      if (pair !== undefined) this.addToBatch(pair);
      if (pair === undefined || keys.count === this.batchSize) this.lookUpBatch();
    }
  }

  /** After this call, `next` also returns the buffered runs. */
  finish(): void {
    this.drainSlot = 0;
  }

  private shouldBypass({ start, keyEnd }: Pair): boolean {
    if (this.bypassCount === 0) return keyEnd - start > MAX_KEY_BYTES;
    this.bypassCount--;
    return true;
  }

  private addToBatch(pair: Pair): void {
    const { pairOffsets, keys } = this;
    const offset = 4 * keys.count;
    pairOffsets[offset] = pair.start;
    pairOffsets[offset + 1] = pair.keyEnd;
    pairOffsets[offset + 2] = pair.valueStart;
    pairOffsets[offset + 3] = pair.end;
    keys.add(0, pair.source, pair.start, pair.keyEnd);
    this.pair = pair;
  }

  private lookUpBatch(): void {
    this.table.lookUpBatch();
    this.batchSlots.set(foundSlots);
    this.remainingCount = this.keys.count;
  }

  /** Encodes pairs of the batch until one produces output. */
  private encodeBatch(): Pair | undefined {
    const { pairOffsets, keys, pair } = this;
    let output: Pair | undefined;
    while (this.remainingCount > 0 && output === undefined) {
      const index = keys.count - this.remainingCount--;
      const offset = 4 * index;
      output = this.encodePair(
        pair.set(pairOffsets[offset]!, pairOffsets[offset + 1]!, pairOffsets[offset + 2]!, pairOffsets[offset + 3]!),
        this.batchSlots[index]!,
      );
    }
    if (this.remainingCount === 0) this.endBatch();
    return output;
  }

  /** Returns the pair, if any, that must be output now to preserve the order of the key's values. */
  private encodePair(pair: Pair, foundSlot: number): Pair | undefined {
    const { source, start, keyEnd, valueStart, end } = pair;
    const { slots } = this.table;
    const length = end - valueStart;
    const value =
      length > MAX_VALUE_BYTES ? NO_VALUE : readPaddedWord(source.view, valueStart, end) * LENGTH_RADIX + length;
    const slot = Math.abs(foundSlot);
    const bufferedCount = foundSlot > 0 ? slots[slot + COUNT_SLOT]! : 0;
    if (bufferedCount > 0 && slots[slot + VALUE_SLOT] === value && bufferedCount < MAX_REPEAT_COUNT) {
      slots[slot + COUNT_SLOT] = bufferedCount + 1;
      this.hitCount++;
      return undefined;
    }
    if (bufferedCount > 0) this.encoded.startKey().writeRange(source, start, keyEnd);
    const previousRun = bufferedCount > 0 ? this.buildEncodedPair(slot) : undefined;
    const unbuffered = value === NO_VALUE ? pair : undefined;
    slots[slot + VALUE_SLOT] = value;
    slots[slot + COUNT_SLOT] = unbuffered ? 0 : 1;
    if (previousRun || unbuffered) this.missCount++;
    if (previousRun) this.queuedPair = unbuffered;
    return previousRun ?? unbuffered;
  }

  private endBatch(): void {
    const { table, keys, batchSize } = this;
    this.lookupCount += keys.count;
    keys.clear();
    const isFull = !table.hasCapacity(batchSize, batchSize * MAX_KEY_BYTES);
    if (!isFull && this.lookupCount < HIT_RATE_INTERVAL_PAIRS) return;
    const isHitRateLow = isFull ? this.hitCount < table.size / 2 : this.missCount > HIT_RATE_INTERVAL_PAIRS / 2;
    if (isHitRateLow) this.bypassCount = BYPASS_PAIRS;
    if (isHitRateLow || isFull) this.drainSlot = 0;
    this.lookupCount = this.missCount = 0;
  }

  private drainNext(): Pair | undefined {
    const { table } = this;
    for (let slot = table.getNextSlot(this.drainSlot); slot !== 0; slot = table.getNextSlot(slot)) {
      if (table.slots[slot + COUNT_SLOT] === 0) continue;
      this.drainSlot = slot;
      table.writeKey(slot, this.encoded.startKey());
      return this.buildEncodedPair(slot);
    }
    table.clear();
    this.drainSlot = -1;
    this.hitCount = 0;
    return undefined;
  }

  /** Adds the value and run length at `slot` to `encoded`, whose key must already be written. */
  private buildEncodedPair(slot: number): Pair {
    const { encoded } = this;
    const { slots } = this.table;
    const word = Math.floor(slots[slot + VALUE_SLOT]! / LENGTH_RADIX);
    encoded.endKey();
    const sink = encoded.startValue();
    sink.reserve(MAX_VALUE_BYTES);
    sink.view.setInt32(sink.length, word);
    sink.length += slots[slot + VALUE_SLOT]! - word * LENGTH_RADIX;
    encoded.pair.repeatCount = slots[slot + COUNT_SLOT]! | 0;
    return encoded.endValue();
  }
}
