// Decides whether a large combine table would pay, from the keys that small ones hold in turn. If n keys are drawn from
// G equally frequent ones, about n² / 2G of them recur. Keys that are unique, or that arrive sorted, never do.
import { mixBits } from "../util/random.ts";

/** One hash in 2 to this power is sampled. */
const SAMPLING_BITS = 6;
const MIN_CELL_COUNT = 256;
/** Fewer recurrences could be chance, or the runs of equal keys that two tables share. */
const MIN_RECURRENCE_COUNT = 8;

export class CardinalityEstimator {
  /** A direct-mapped set of the sampled hashes. */
  private readonly cells: Int32Array;
  private readonly maxSampledKeyCount: number;
  private sampleCount = 0;
  private recurrenceCount = 0;

  constructor(maxKeyCount: number) {
    this.maxSampledKeyCount = maxKeyCount >> SAMPLING_BITS;
    this.cells = new Int32Array(Math.max(MIN_CELL_COUNT, 2 ** Math.floor(Math.log2(this.maxSampledKeyCount))));
  }

  /** Whether the keys so far seem to be drawn from at most `maxKeyCount`. */
  get hasFewKeys(): boolean {
    return this.recurrenceCount >= MIN_RECURRENCE_COUNT + this.sampleCount ** 2 / (2 * this.maxSampledKeyCount);
  }

  /** `hash` has 31 bits. */
  add(hash: number): void {
    if (hash >> (31 - SAMPLING_BITS) !== 1) return;
    const { cells } = this;
    // Starting again keeps the estimate responsive when the distribution of the keys changes.
    if (this.sampleCount === cells.length) this.clear();
    const cell = mixBits(hash) & (cells.length - 1);
    this.sampleCount++;
    if (cells[cell] === hash) this.recurrenceCount++;
    cells[cell] = hash;
  }

  clear(): void {
    this.cells.fill(0);
    this.sampleCount = this.recurrenceCount = 0;
  }
}
