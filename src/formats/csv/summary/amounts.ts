// Parses cells as amounts, to compare a row with column sums. Lenient on purpose: no job receives these values.

/** A cell's decimal separator is unknown, so it is parsed twice: with a point (index 0) and with a comma (index 1). */
export const NOTATION_COUNT = 2;

const AMOUNT =
  /^([-+−(]?)\s*(?:[A-Z]{0,3}\p{Sc}|[A-Z]{3} |(?:kr|Fr|Rs|Rp)\.? ?)?\s*([-−(]?)(\d[\d.,'’\s]*|[.,]\d+)(?:[eE]([-+]?\d+))?\s*(?:[%\p{Sc}]|\p{L}{1,3}\.?)?\s*([-)]?)$/u;
const UNFORMATTED = /^-?\d+(?:\.\d+)?$/;
const INTEGER = /^(?:\d*|\d{1,3}(?:\D\d{2,3})*\D\d{3})$/;
const DURATION = /^(\d+):([0-5]\d)(?::([0-5]\d))?$/;
const DATE = /^\d+[-/]\d|^\d\d?\.\d\d?\.\d{2,4}$/;
const MAX_AMOUNT_LENGTH = 40;
const PLACEHOLDER = /^(?:[-–—*]*|n\/a|null|\\N|\(?all\)?)$/i;

export function isBlank(cell: string | undefined): boolean {
  return cell === undefined || PLACEHOLDER.test(cell.trim());
}

/** The amounts in one row. Both arrays are indexed by `column * NOTATION_COUNT + notation`. */
export class RowAmounts {
  /** NaN where a cell is not an amount. */
  readonly values: Float64Array;
  /** The value of one unit in each amount's last digit, such as 0.01. */
  readonly units: Float64Array;

  constructor(columnCount: number) {
    this.values = new Float64Array(columnCount * NOTATION_COUNT);
    this.units = new Float64Array(columnCount * NOTATION_COUNT);
  }

  hasAmount(column: number): boolean {
    const index = column * NOTATION_COUNT;
    return Number.isFinite(this.values[index]) || Number.isFinite(this.values[index + 1]);
  }

  parse(cells: readonly string[]): this {
    this.values.fill(NaN);
    for (let column = 0; column < Math.min(cells.length, this.values.length / NOTATION_COUNT); column++)
      if (cells[column]!.length <= MAX_AMOUNT_LENGTH) this.parseCell(cells[column]!.trim(), column * NOTATION_COUNT);
    return this;
  }

  private parseCell(cell: string, index: number): void {
    const { values, units } = this;
    if (!/\d/.test(cell)) return;
    if (UNFORMATTED.test(cell)) {
      const point = cell.indexOf(".");
      values[index] = +cell;
      units[index] = point < 0 ? 1 : 10 ** (point + 1 - cell.length);
      // A point before three digits may also separate thousands.
      if (point >= 0 && point !== cell.length - 4) return;
      values[index + 1] = point < 0 ? +cell : Math.round(+cell * 1000);
      units[index + 1] = 1;
      return;
    }
    const duration = DURATION.exec(cell);
    if (duration) {
      const [, hours = 0, minutes = 0, seconds] = duration;
      values.fill(+hours * 3600 + +minutes * 60 + +(seconds ?? 0), index, index + NOTATION_COUNT);
      units.fill(seconds === undefined ? 60 : 1, index, index + NOTATION_COUNT);
      return;
    }
    const match = DATE.test(cell) ? null : AMOUNT.exec(cell);
    if (match === null) return;
    const [, before, inside, digits = "", exponent = "0", after] = match;
    const scale = (/[-−(]/.test(`${before}${inside}${after}`) ? -1 : 1) * 10 ** +exponent;
    for (let notation = 0; notation < NOTATION_COUNT; notation++) {
      const [integer = "", fraction = "", surplus] = digits.trimEnd().split(notation === 0 ? "." : ",");
      if (surplus !== undefined || !INTEGER.test(integer)) continue;
      values[index + notation] = Number(`${integer.replace(/\D/g, "")}.${fraction}`) * scale;
      units[index + notation] = Math.abs(scale) / 10 ** fraction.length;
    }
  }
}
