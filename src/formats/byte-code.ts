// Byte constants and word-at-a-time (SWAR) expressions for generated scanners and writers. They are the inline forms of
// util/swar.ts, annotated for the debug output.
import { annotateNumber, type Code, joinCode, js } from "../codegen/code.ts";
import { ZERO } from "../util/ascii.ts";
import { broadcastByte, HIGH_BITS } from "../util/swar.ts";

/** `byte` is -1 for a character that the dialect does not have. */
export function generateByteLiteral(byte: number): Code {
  return annotateNumber(byte, formatByte(byte));
}

/** `byte - '0'`: the value with which a loop over digits stops at `byte`. */
export function generateDigitValue(byte: number): Code {
  return annotateNumber(byte - ZERO, `${formatByte(byte)} - "0"`);
}

export function generateBroadcastByte(byte: number): Code {
  return annotateNumber(broadcastByte(byte), `${formatByte(byte)} in each byte`);
}

export function generateHighBits(): Code {
  return annotateNumber(HIGH_BITS, "high bit of each byte");
}

/** The index of the first matching byte in the variable `flags`, which must not be 0. */
export function generateFirstMatch(flags: Code): Code {
  return js`(31 - Math.clz32(${flags} & (0 - ${flags}))) >> 3`;
}

/** An expression that compares the input at `offset` with `bytes`, a word at a time. The last two words may overlap. */
export function generateBytesMatch(bytes: Buffer): Code {
  const { length } = bytes;
  if (length < 4) {
    const expected = annotateNumber(bytes.readUintLE(0, length), bytes.toString());
    return js`(view.getInt32(offset, true) & ${2 ** (8 * length) - 1}) === ${expected}`;
  }
  const comparisons = Array.from({ length: Math.ceil(length / 4) }, (_, wordIndex) => {
    const start = Math.min(wordIndex * 4, length - 4);
    const expected = annotateNumber(bytes.readInt32LE(start), bytes.toString("latin1", start, start + 4));
    return js`view.getInt32(offset + ${start}, true) === ${expected}`;
  });
  return joinCode(comparisons, " && ");
}

function formatByte(byte: number): string {
  return byte < 0 ? "none" : JSON.stringify(String.fromCharCode(byte));
}
