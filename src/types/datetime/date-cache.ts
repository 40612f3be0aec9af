// Reads an ISO 8601 date from bytes. A column has few distinct dates, so each is validated and allocated only once.
import type { ByteSource } from "../../util/bytes.ts";
import { isIsoDate } from "./iso-8601.ts";

export const ISO_DATE_BYTES = 10;
/** The cache is direct-mapped, and the dates of any 11 consecutive years of a century have distinct slots. */
const SLOT_COUNT = 4096;

/** The eight digits of each slot's date, in four bits each. */
const keys = new Int32Array(SLOT_COUNT);
const dates = new Array<string | undefined>(SLOT_COUNT).fill(undefined);

/** Returns the date that starts at `start`, or undefined if the next ten bytes are not a valid `YYYY-MM-DD`. */
export function scanIsoDate(source: ByteSource, start: number): string | undefined {
  const { view } = source;
  // XOR with "0000", "-00-" and "00" leaves the value of each digit.
  const year = view.getInt32(start, true) ^ 0x30303030;
  const month = view.getInt32(start + 4, true) ^ 0x2d30302d;
  const day = view.getUint16(start + 8, true) ^ 0x3030;
  if ((((year | day) & 0xf0f0f0f0) | (month & 0xfff0f0ff)) !== 0) return undefined;
  const key = year | (month << 4) | ((day & 0xf) << 4) | ((day & 0xf00) << 20);
  const slot =
    (372 * combineDigits(year >> 16) + 31 * combineDigits(month >> 8) + combineDigits(day)) & (SLOT_COUNT - 1);
  return keys[slot] === key ? dates[slot] : insertDate(slot, key, source.decodeUtf8(start, start + ISO_DATE_BYTES));
}

/** The number whose tens are the first byte of `pair`, and whose ones are the second. */
function combineDigits(pair: number): number {
  return 10 * (pair & 0xf) + (pair >> 8);
}

function insertDate(slot: number, key: number, text: string): string | undefined {
  if (!isIsoDate(text)) return undefined;
  keys[slot] = key;
  dates[slot] = text;
  return text;
}
