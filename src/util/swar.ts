// SWAR (SIMD within a register): comparisons of four bytes at a time. Words are little-endian, and a match mask has the
// high bit set in each matching byte. A borrow can also set bits after a true match, so only the first match is exact.

export const HIGH_BITS = 0x80808080 | 0;

/** A word with `byte` in each of its four bytes. */
export function broadcastByte(byte: number): number {
  return Math.imul(byte, 0x01010101);
}

/** `limits` is `broadcastByte(limit)`, where `limit` is at most 128. */
export function matchBytesBelow(word: number, limits: number): number {
  return (word - limits) & ~word & HIGH_BITS;
}

/** `pattern` is `broadcastByte(byte)`. */
export function matchBytesEqual(word: number, pattern: number): number {
  return matchBytesBelow(word ^ pattern, 0x01010101);
}

/** The index, 0 to 3, of the first matching byte. `matches` must not be 0. */
export function findFirstMatch(matches: number): number {
  return (31 - Math.clz32(matches & -matches)) >> 3;
}

/** The offset of the first byte below the limit, from `start` on. The buffer must have one, such as a sentinel. */
export function findByteBelow(view: DataView, start: number, limits: number): number {
  for (let offset = start; ; offset += 4) {
    const matches = matchBytesBelow(view.getInt32(offset, true), limits);
    if (matches !== 0) return offset + findFirstMatch(matches);
  }
}

/** Like `findByteBelow`, but branchless for a match in the first 16 bytes, whose offset is unpredictable. */
export function findNearbyByteBelow(view: DataView, start: number, limits: number): number {
  const matches = matchEightBytesBelow(view, start, limits) | (matchEightBytesBelow(view, start + 8, limits) << 8);
  return matches === 0 ? findByteBelow(view, start + 16, limits) : start + 31 - Math.clz32(matches & (0 - matches));
}

/** Returns one match bit for each of eight bytes. The multiplication gathers the bits in the top byte. */
function matchEightBytesBelow(view: DataView, start: number, limits: number): number {
  const first = matchBytesBelow(view.getInt32(start, true), limits);
  const second = matchBytesBelow(view.getInt32(start + 4, true), limits);
  return Math.imul((first >>> 7) | (second >>> 3), 0x01020408) >>> 24;
}

/** The four words at index `length * 4` mask the first `length` of 16 bytes, for `length` from 0 to 16. */
export const PREFIX_MASKS = new Int32Array(
  Uint8Array.from({ length: 16 * 17 }, (_, index) => (index % 16 < index >> 4 ? 0xff : 0)).buffer,
);

/** Whether any byte of the range is below the limit. */
export function hasByteBelow(view: DataView, start: number, end: number, limits: number): boolean {
  for (let offset = start; offset < end; offset += 4) {
    const matches = matchBytesBelow(view.getInt32(offset, true), limits);
    if (matches !== 0) return offset + findFirstMatch(matches) < end;
  }
  return false;
}

export function isAsciiRange(view: DataView, start: number, end: number): boolean {
  for (let offset = start; offset < end; offset += 4) {
    const matches = view.getInt32(offset, true) & HIGH_BITS;
    if (matches !== 0) return offset + findFirstMatch(matches) >= end;
  }
  return true;
}
