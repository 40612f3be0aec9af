/** A seeded generator (mulberry32), so that a case can be reproduced from its seed. */
export function createRandom(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b1);
  const fraction = () => {
    state = (state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(state ^ (state >>> 15), state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  };
  const below = (limit) => Math.floor(fraction() * limit);
  return {
    fraction,
    below,
    between: (min, max) => min + below(max - min + 1),
    /** Log-uniform. */
    scaled: (min, max) => Math.floor(min * ((max + 1) / min) ** fraction()),
    chance: (probability) => fraction() < probability,
    pick: (items) => items[below(items.length)],
    list: (length, make) => Array.from({ length }, (_, index) => make(index)),
  };
}

export function shuffleArray(random, items) {
  const ranked = items.map((item) => [random.fraction(), item]);
  return ranked.sort(([a], [b]) => a - b).map(([, item]) => item);
}
