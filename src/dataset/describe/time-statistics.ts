// Reads a column's values as dates and times, in every field order at once: one late value can rule an order out.
import { scanSubmilliseconds, scanTimestamp } from "../../types/datetime/iso-8601.ts";
import { DATE_ORDERS, type DateOrder, type DateTime, parseDateTime } from "../../types/datetime/parser.ts";
import { DOT } from "../../util/ascii.ts";
import type { ByteSource } from "../../util/bytes.ts";

const DATE_LENGTH = "2024-03-01".length;
const SECONDS_LENGTH = "2024-03-01T12:00:00".length;
const NANOSECONDS_LENGTH = "2024-03-01T12:00:00.123456789".length;
/** A number such as 20240301, a leap second, or a fraction beyond nanoseconds. The types would lose part of each. */
const INEXACT_TIME = /^\s*\d+(?:\.\d*)?\s*$|:\d\d:60|[.,]\d{10}/;

/** Each extreme is epoch milliseconds, and the nanoseconds after them. */
export class TimeRange {
  min = Infinity;
  minNanoseconds = 0;
  max = -Infinity;
  maxNanoseconds = 0;

  add(milliseconds: number, nanoseconds: number): void {
    if (milliseconds < this.min || (milliseconds === this.min && nanoseconds < this.minNanoseconds)) {
      this.min = milliseconds;
      this.minNanoseconds = nanoseconds;
    }
    if (milliseconds > this.max || (milliseconds === this.max && nanoseconds > this.maxNanoseconds)) {
      this.max = milliseconds;
      this.maxNanoseconds = nanoseconds;
    }
  }

  merge(other: TimeRange): this {
    if (other.min > other.max) return this;
    this.add(other.min, other.minNanoseconds);
    this.add(other.max, other.maxNanoseconds);
    return this;
  }
}

export class TimeStatistics {
  isValid = true;
  hasTimeOfDay = false;
  /** True if a value has a UTC offset other than 0, which a timestamp does not keep. */
  hasOffset = false;
  hasMicroseconds = false;
  hasNanoseconds = false;
  /** The values that need no date order. */
  private readonly range = new TimeRange();
  /** The other values, if there are any, for each order in which all of them are valid. */
  private rangesByOrder: Map<DateOrder, TimeRange> | undefined = undefined;

  add(source: ByteSource, start: number, end: number): void {
    const milliseconds = scanTimestamp(source, start, end);
    const length = end - start;
    if (Number.isNaN(milliseconds) || (length > NANOSECONDS_LENGTH && INEXACT_TIME.test(source.decodeUtf8(start, end))))
      return void this.addText(source.decodeUtf8(start, end));
    if (length > DATE_LENGTH) this.hasTimeOfDay = true;
    if (length <= SECONDS_LENGTH + 1) return void this.range.add(milliseconds, 0);
    if (!this.hasOffset && mayEndInOffset(source.view, end))
      this.hasOffset = scanTimestamp(source, start, start + SECONDS_LENGTH) !== Math.floor(milliseconds / 1000) * 1000;
    this.addTime(this.range, milliseconds, scanSubmilliseconds(source, start, end));
  }

  private addText(text: string): void {
    const result = INEXACT_TIME.test(text) ? undefined : parseDateTime(text);
    this.hasTimeOfDay ||= /\D\d\d?:\d\d/.test(text);
    if (result?.status === "valid") this.addParsed(this.range, result);
    else if (result?.status !== "ambiguous") this.isValid = false;
    else {
      this.rangesByOrder ??= createRangesByOrder();
      for (const [order, range] of this.rangesByOrder) {
        const ordered = parseDateTime(text, order);
        if (ordered?.status === "valid") this.addParsed(range, ordered);
        else this.rangesByOrder.delete(order);
      }
      this.isValid &&= this.rangesByOrder.size > 0;
    }
  }

  private addParsed(range: TimeRange, { epochSeconds, nanosecond, offsetSeconds, year }: DateTime): void {
    this.isValid &&= year >= 0 && year <= 9999;
    this.hasOffset ||= offsetSeconds !== 0;
    this.hasTimeOfDay ||= epochSeconds % 86_400 !== 0 || nanosecond !== 0 || offsetSeconds !== 0;
    this.addTime(range, epochSeconds * 1000 + Math.floor(nanosecond / 1e6), nanosecond % 1e6);
  }

  private addTime(range: TimeRange, milliseconds: number, nanoseconds: number): void {
    if (nanoseconds !== 0) this.hasMicroseconds = true;
    if (nanoseconds % 1000 !== 0) this.hasNanoseconds = true;
    range.add(milliseconds, nanoseconds);
  }

  /** `other` may be a structured clone, which has no methods. */
  merge(other: TimeStatistics): void {
    this.isValid &&= other.isValid;
    this.hasTimeOfDay ||= other.hasTimeOfDay;
    this.hasOffset ||= other.hasOffset;
    this.hasMicroseconds ||= other.hasMicroseconds;
    this.hasNanoseconds ||= other.hasNanoseconds;
    this.range.merge(other.range);
    if (other.rangesByOrder === undefined) return;
    this.rangesByOrder ??= createRangesByOrder();
    for (const [order, range] of this.rangesByOrder) {
      const otherRange = other.rangesByOrder.get(order);
      if (otherRange) range.merge(otherRange);
      else this.rangesByOrder.delete(order);
    }
    this.isValid &&= this.rangesByOrder.size > 0;
  }

  /** The orders in which every value is valid, or undefined if no value needs one. */
  getOrders(): DateOrder[] | undefined {
    return this.rangesByOrder && [...this.rangesByOrder.keys()];
  }

  getRange(order: DateOrder | undefined): TimeRange {
    const range = new TimeRange().merge(this.range);
    const orderedRange = order && this.rangesByOrder?.get(order);
    return orderedRange ? range.merge(orderedRange) : range;
  }
}

/** Tests for the sign of `+01`, `+0100` or `+01:00`. In ASCII, both signs precede the point and the digits. */
function mayEndInOffset(view: DataView, end: number): boolean {
  return view.getUint8(end - 3) < DOT || view.getUint8(end - 5) < DOT || view.getUint8(end - 6) < DOT;
}

function createRangesByOrder(): Map<DateOrder, TimeRange> {
  return new Map(DATE_ORDERS.map((order) => [order, new TimeRange()]));
}
