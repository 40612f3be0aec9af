export const TAB = 9;
export const LF = 10;
export const CR = 13;
export const SPACE = 32;
export const PLUS = 43;
export const COMMA = 44;
export const MINUS = 45;
export const DOT = 46;
export const ZERO = 48;

/** The `limits` for `matchBytesBelow` that match bytes 0 to 13, which include tab, LF and CR. */
export const CONTROL_BYTE_LIMITS = 0x0e0e0e0e;

/** The UTF-8 byte order mark, as the low three bytes of a little-endian word. */
export const BYTE_ORDER_MARK = 0xbfbbef;

export function startsWithByteOrderMark(bytes: Buffer): boolean {
  return bytes.length >= 3 && bytes.readUIntLE(0, 3) === BYTE_ORDER_MARK;
}
