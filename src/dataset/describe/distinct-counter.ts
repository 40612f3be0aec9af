// Counts distinct values in bounded memory: a set of 64-bit hashes, which becomes a HyperLogLog sketch when it is full.
// Either state depends only on the set of values, so the count does not depend on the splits.
import { readPaddedWord } from "../../util/bytes.ts";
import { mixBits } from "../../util/random.ts";

export const MAX_EXACT_DISTINCT_COUNT = 1000;
/** 8 KB of registers give a standard error of 1.15%. */
const INDEX_BITS = 13;
const REGISTER_COUNT = 1 << INDEX_BITS;
const INITIAL_SLOT_COUNT = 8;

export class DistinctCounter {
  /** Open addressing, with two words in each slot. The second is odd, or 0 in an empty slot. */
  private slots = new Int32Array(2 * INITIAL_SLOT_COUNT);
  private hashCount = 0;
  private registers: Uint8Array | undefined = undefined;

  get isExact(): boolean {
    return this.registers === undefined;
  }

  /** Returns false if the bytes are known to have been added before. */
  add(view: DataView, start: number, end: number): boolean {
    let high = Math.imul(end - start, 0x9e3779b9);
    let low = ~high;
    for (let offset = start; offset < end; offset += 8) {
      const isWhole = offset + 8 <= end;
      high ^= isWhole ? view.getInt32(offset) : readPaddedWord(view, offset, end);
      low ^= isWhole ? view.getInt32(offset + 4) : readPaddedWord(view, offset + 4, end);
      high = Math.imul(high ^ (high >>> 15), 0x85ebca6b);
      low = Math.imul((low ^ (low >>> 13)) + high, 0xc2b2ae35);
      high ^= (low << 16) | (low >>> 16);
    }
    return this.addHash(mixBits(high), mixBits(low) | 1);
  }

  /** `other` may be a structured clone, which has no methods. */
  merge(other: DistinctCounter): void {
    this.addSlots(other.slots);
    if (other.registers === undefined) return;
    const registers = this.registers ?? this.convertToSketch();
    for (let index = 0; index < REGISTER_COUNT; index++)
      registers[index] = Math.max(registers[index]!, other.registers[index]!);
  }

  /** Uses Ertl's estimator, which needs no bias correction for small counts. */
  getCount(): number {
    if (this.registers === undefined) return this.hashCount;
    const emptyFraction = this.registers.filter((rank) => rank === 0).length / REGISTER_COUNT;
    let sigma = emptyFraction;
    for (let power = emptyFraction ** 2, weight = 1; power > 0; power **= 2, weight *= 2) sigma += power * weight;
    const sum = this.registers.reduce((total, rank) => total + (rank === 0 ? 0 : 2 ** -rank), REGISTER_COUNT * sigma);
    return Math.max(Math.round(REGISTER_COUNT ** 2 / (2 * Math.LN2 * sum)), MAX_EXACT_DISTINCT_COUNT + 1);
  }

  private addHash(high: number, low: number): boolean {
    const { registers, slots } = this;
    if (registers !== undefined) {
      const index = high >>> (32 - INDEX_BITS);
      const rank = Math.clz32(low) + 1;
      if (rank > registers[index]!) registers[index] = rank;
      return true;
    }
    const mask = slots.length - 2;
    let slot = high & mask;
    for (; slots[slot + 1] !== 0; slot = (slot + 2) & mask)
      if (slots[slot] === high && slots[slot + 1] === low) return false;
    slots[slot] = high;
    slots[slot + 1] = low;
    if (++this.hashCount > MAX_EXACT_DISTINCT_COUNT) this.convertToSketch();
    else if (4 * this.hashCount > slots.length) this.rehash(2 * slots.length);
    return true;
  }

  private convertToSketch(): Uint8Array {
    this.registers = new Uint8Array(REGISTER_COUNT);
    this.rehash(0);
    return this.registers;
  }

  private rehash(wordCount: number): void {
    const { slots } = this;
    this.slots = new Int32Array(wordCount);
    this.hashCount = 0;
    this.addSlots(slots);
  }

  private addSlots(slots: Int32Array): void {
    for (let slot = 0; slot < slots.length; slot += 2)
      if (slots[slot + 1] !== 0) this.addHash(slots[slot]!, slots[slot + 1]!);
  }
}
