import type { Cell } from "../../formats/table/cell.ts";
import { NOT_ASCII } from "../../util/bytes.ts";

/**
 * Normalizes `cell` to NFC, so that é is one value whether it is precomposed or, as on macOS, decomposed. Returns `cell`
 * if it has no combining character, and otherwise writes the result to `scratchCell` and returns that.
 */
export function composeCell(cell: Cell, scratchCell: Cell): Cell {
  if ((cell.flags & NOT_ASCII) === 0 || !hasCombiningCharacter(cell)) return cell;
  scratchCell.setText(cell.toString().normalize());
  return scratchCell;
}

/** Finds the UTF-8 of diacritical marks (U+0300 to U+037F), Hangul jamo and kana voicing marks. */
function hasCombiningCharacter({ source: { view }, start, end }: Cell): boolean {
  for (let offset = start; offset < end; offset++) {
    const byte = view.getUint8(offset);
    if (byte < 0xcc) continue;
    const sequence = view.getUint32(offset) >>> 8;
    if (
      byte <= 0xcd ||
      (sequence >= 0xe18480 && sequence <= 0xe187bf) ||
      sequence === 0xe38299 ||
      sequence === 0xe3829a
    )
      return true;
  }
  return false;
}
