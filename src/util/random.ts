/** MurmurHash3's finalizer (`fmix32`): each bit of the result depends on every bit of `word`. */
export function mixBits(word: number): number {
  const firstRound = Math.imul(word ^ (word >>> 16), 0x85ebca6b);
  const secondRound = Math.imul(firstRound ^ (firstRound >>> 13), 0xc2b2ae35);
  return secondRound ^ (secondRound >>> 16);
}

/** A deterministic `Math.random` (SplitMix): the same `seed` gives the same sequence on every machine. */
export function createSeededRandom(seed: number): () => number {
  let state = mixBits(seed);
  return () => {
    state = (state + 0x9e3779b9) | 0;
    return (mixBits(state) >>> 0) / 2 ** 32;
  };
}
