// Protection against CSV injection: the writer prefixes a formula with an apostrophe, and the scanner removes it.
import type { ByteSource } from "../../util/bytes.ts";

/** A spreadsheet displays a cell with this prefix as text. */
export const APOSTROPHE = 0x27;

/**
 * Matches any text after `=`. After `+`, `-` or `@` it matches only an operator or a call, which excludes numbers, user
 * names and phone numbers. Leading apostrophes are part of the match, so adding and removing one is reversible.
 */
const FORMULA = /^'*\s*(?:=.|(?![-+][\d.]+e\+\d+$)[-+@].*(?:[+*^&|=]|[a-z_]\d*\())/is;
export const FORMULA_FIRST_BYTES = Uint8Array.from(
  { length: 256 },
  (_, byte) => +/['\s=+@-]/.test(String.fromCharCode(byte)),
);

export function looksLikeFormula({ view, bytes }: ByteSource, start: number, end: number): boolean {
  return FORMULA_FIRST_BYTES[view.getUint8(start)] === 1 && FORMULA.test(bytes.toString("latin1", start, end));
}
