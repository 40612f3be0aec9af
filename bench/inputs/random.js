export const LOWER = "abcdefghijklmnopqrstuvwxyz";
export const UPPER = LOWER.toUpperCase();
export const ALPHANUMERIC = `0123456789${UPPER}${LOWER}`;

/** A seeded sfc32 generator. Its period exceeds the size of any input. */
export class Random {
  #state;

  constructor(seed) {
    this.#state = Int32Array.of(0, seed, 0, 1);
    for (let i = 0; i < 20; i++) this.nextFloat();
  }

  /** Returns a number in [0, 1). */
  nextFloat() {
    const s = this.#state;
    const result = s[0] + s[1] + s[3]++;
    s[0] = s[1] ^ (s[1] >>> 9);
    s[1] = s[2] + (s[2] << 3);
    s[2] = ((s[2] << 21) | (s[2] >>> 11)) + result;
    return (result >>> 0) / 2 ** 32;
  }

  /** Returns an integer in [`min`, `max`]. */
  nextInt(min, max) {
    return min + Math.floor(this.nextFloat() * (max - min + 1));
  }

  nextBoolean(probability) {
    return this.nextFloat() < probability;
  }

  pickItem(items) {
    return items[Math.floor(this.nextFloat() * items.length)];
  }

  /** Picks the k-th item with probability proportional to ln(1 + 1/k): continuous Zipf, which needs no lookup table. */
  pickZipf(items) {
    return items[Math.floor(Math.exp(this.nextFloat() * Math.log(items.length + 1))) - 1];
  }

  generateText(alphabet, length) {
    let result = "";
    for (let i = 0; i < length; i++) result += this.pickItem(alphabet);
    return result;
  }

  /** Returns `count` distinct words. */
  generateWords(count, alphabet, minLength, maxLength) {
    const words = new Set();
    while (words.size < count) words.add(this.generateText(alphabet, this.nextInt(minLength, maxLength)));
    return [...words];
  }
}
