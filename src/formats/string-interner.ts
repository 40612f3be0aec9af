import { bind, type Code, js } from "../codegen/code.ts";
import { markMutable, memoizeByOwner } from "../codegen/specialization.ts";
import { PREFIX_MASKS } from "../util/swar.ts";
import type { TextChunk } from "./text-chunk.ts";

const MAX_STRING_BYTES = 12;
const MAX_STRING_COUNT = 512;
const SLOT_BITS = 12;

/** An expression for the string from `start` to `end` of the variable `chunk`, which is a value of the column `name`. */
export function generateInternedString(chunk: TextChunk, name: string, start: Code, end: Code): Code {
  const interner = memoizeByOwner(chunk, `interner ${name}`, () => new StringInterner());
  return js`${bind(interner, `interner_${name}`)}.getString(chunk, ${start}, ${end})`;
}

/**
 * Interns the short strings of a low-cardinality column, such as a region or a status. They are identical to the string
 * literals in the job's code, so a comparison or a `Map` lookup is a pointer comparison.
 */
class StringInterner {
  /** A hash table with linear probing. A slot is four words: three of zero-padded bytes, then `index << 4 | length`. */
  private readonly slots = new Int32Array(4 << SLOT_BITS);
  private readonly strings = [""];
  /** Set to 0, which disables interning, once the column exceeds `MAX_STRING_COUNT` distinct values. */
  private maxBytes = MAX_STRING_BYTES;

  constructor() {
    markMutable(this, "maxBytes");
  }

  getString(chunk: TextChunk, start: number, end: number): string {
    const length = end - start;
    if (length > this.maxBytes) return chunk.decodeUtf8(start, end);
    const { view } = chunk;
    const maskIndex = length << 2;
    const a = view.getInt32(start, true) & PREFIX_MASKS[maskIndex]!;
    const b = view.getInt32(start + 4, true) & PREFIX_MASKS[maskIndex | 1]!;
    const c = view.getInt32(start + 8, true) & PREFIX_MASKS[maskIndex | 2]!;
    const slot = (Math.imul(a + Math.imul(b ^ (c << 3), 0x2c1b3c6d), -0x61c8864f) >>> (32 - SLOT_BITS)) << 2;
    const { slots } = this;
    const tag = slots[slot | 3]!;
    const difference = (slots[slot]! ^ a) | (slots[slot | 1]! ^ b) | (slots[slot | 2]! ^ c) | ((tag & 15) ^ length);
    return difference === 0 ? this.strings[tag >> 4]! : this.findOrInsert(slot, a, b, c, chunk, start, end);
  }

  private findOrInsert(
    firstSlot: number,
    a: number,
    b: number,
    c: number,
    chunk: TextChunk,
    start: number,
    end: number,
  ): string {
    const { slots, strings } = this;
    let slot = firstSlot;
    for (; slots[slot + 3] !== 0; slot = (slot + 4) % slots.length) {
      const hasSameWords = slots[slot] === a && slots[slot + 1] === b && slots[slot + 2] === c;
      if (hasSameWords && (slots[slot + 3]! & 15) === end - start) return strings[slots[slot + 3]! >> 4]!;
    }
    if (strings.length === MAX_STRING_COUNT) this.maxBytes = 0;
    slots.set([a, b, c, (strings.length << 4) | (end - start)], slot);
    // V8 internalizes property names, as it does string literals.
    strings.push(Object.keys({ [chunk.decodeUtf8(start, end)]: 0 })[0]!);
    return strings.at(-1)!;
  }
}
