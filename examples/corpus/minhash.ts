// MinHash with locality-sensitive hashing.
import { createPerWorkerAsync } from "mapshard";
import xxhash from "xxhash-wasm";

const SHINGLE_WORD_COUNT = 5;
// Two texts of Jaccard similarity s share a band with probability 1 - (1 - s^8)^14: 5% at 0.5, and 92% at 0.8.
const BAND_COUNT = 14;
const HASHES_PER_BAND = 8;

// A WebAssembly instance cannot be copied to a worker, so each worker creates its own.
const getHasher = await createPerWorkerAsync(() => xxhash());

export const tokenize = (text: string): string[] => text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [];

/** Returns a 64-bit hash of each band of the MinHash signature of `text`. */
export function computeBandHashes(text: string): bigint[] {
  const { h32Raw, h64 } = getHasher();
  const words = tokenize(text);
  const signature = new Uint32Array(BAND_COUNT * HASHES_PER_BAND).fill(0xffffffff);
  for (let start = 0; start <= Math.max(0, words.length - SHINGLE_WORD_COUNT); start++) {
    const shingle = Buffer.from(words.slice(start, start + SHINGLE_WORD_COUNT).join(" "));
    for (const [seed, minimum] of signature.entries()) signature[seed] = Math.min(minimum, h32Raw(shingle, seed));
  }
  return Array.from({ length: BAND_COUNT }, (_, band) =>
    h64(`${band}:${signature.subarray(band * HASHES_PER_BAND, (band + 1) * HASHES_PER_BAND)}`),
  );
}
