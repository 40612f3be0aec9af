import { createUsageError } from "./errors.ts";

export const KB = 1024;
export const MB = 1024 * 1024;
export const GB = 1024 * 1024 * 1024;

const UNITS = ["B", "KB", "MB", "GB", "TB"];

/** Parses a byte count, or a size in Hadoop's syntax: `64m`, `1.5g`, `512KB`, `2GiB`. Units are powers of 1024. */
export function parseSize(size: string | number, optionName: string): number {
  const [, amount, unit = ""] = /^(\d+(?:\.\d+)?) ?(?:([kmgt])i?)?b?$/i.exec(String(size).trim()) ?? [];
  const bytes = Math.floor(Number(amount) * 1024 ** (unit ? "kmgt".indexOf(unit.toLowerCase()) + 1 : 0));
  if (!(bytes >= 1)) throw createUsageError(`${optionName} must be a size such as 64m or 2g, not "${size}".`);
  return bytes;
}

export function formatSize(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), UNITS.length - 1);
  const amount = bytes / 1024 ** power;
  return `${amount.toFixed(power > 0 && amount < 100 ? 1 : 0)} ${UNITS[power]}`;
}

export function clamp(value: number, min: number, max: number): number {
  return Math.max(min, Math.min(max, value));
}

export function sumBy<Item>(items: Iterable<Item>, getValue: (item: Item) => number): number {
  let sum = 0;
  for (const item of items) sum += getValue(item);
  return sum;
}

/** The maximum of 0 and the values of `items`. */
export function maxOf<Item>(items: readonly Item[], getValue: (item: Item) => number): number {
  return items.reduce((max, item) => Math.max(max, getValue(item)), 0);
}

/** The first item with the maximum value. `items` must not be empty. */
export function maxBy<Item>(items: readonly Item[], getValue: (item: Item) => number): Item {
  return items.reduce((maxItem, item) => (getValue(item) > getValue(maxItem) ? item : maxItem));
}
