// The model's combiners.
import { CUSTOM_COMBINERS } from "./job.js";
import { compare } from "./order.js";
import { normalize } from "./stored-form.js";
import { compose } from "./values.js";

const NUMBERS = ["int", "long", "timestamp", "decimal", "float", "double"];

/** Adds the terms as fractions, and leaves the one rounding to the parser of decimal numbers. */
export function sumExactly(terms) {
  if (!terms.every(Number.isFinite)) return terms.filter((term) => !Number.isFinite(term)).reduce((a, b) => a + b);
  if (terms.every((term) => Object.is(term, -0))) return -0;
  const fractions = terms.map((term) => {
    let [integer, doublings] = [term, 0];
    for (; !Number.isInteger(integer); doublings++) integer *= 2;
    return [BigInt(integer), doublings];
  });
  const max = fractions.reduce((found, [, doublings]) => Math.max(found, doublings), 0);
  const numerator = fractions.reduce((total, [integer, doublings]) => total + (integer << BigInt(max - doublings)), 0n);
  return Number(`${numerator * 5n ** BigInt(max)}e-${max}`);
}

export class OverflowError extends Error {}

function sumValues({ kind, places = 0 }, terms) {
  if (kind === "double") return sumExactly(terms);
  if (kind === "float") return Math.fround(sumExactly(terms));
  const total = terms.reduce((sum, term) => sum + BigInt(places ? Math.round(term * 10 ** places) : term), 0n);
  const max = { int: 2n ** 31n - 1n, long: 2n ** 53n - 1n, bigint: 2n ** 63n - 1n, decimal: 10n ** 15n - 1n }[kind];
  if (total > max || total < (kind === "int" || kind === "bigint" ? ~max : -max)) throw new OverflowError();
  return kind === "bigint" ? total : Number(total) / 10 ** places;
}

export function combineValues(type, combine, values) {
  if (typeof combine === "object") {
    const getColumn = (name) => values.map((value) => value[name]);
    return compose(type, (field, name) => combineValues(field, combine[name], getColumn(name)));
  }
  if (combine in CUSTOM_COMBINERS) {
    const fold = (left, right) => normalize(type, CUSTOM_COMBINERS[combine](left, right), false);
    return values.map((value) => structuredClone(value)).reduce(fold);
  }
  if (combine === "first" || combine === "last") return values.at(combine === "first" ? 0 : -1);
  const present = values.filter((value) => value !== null);
  if (present.length === 0) return null;
  if (combine === "sum") return sumValues(type, present);
  if (NUMBERS.includes(type.kind)) return present.reduce((a, b) => Math[combine](a, b));
  const direction = combine === "min" ? -1 : 1;
  return present.reduce((best, value) =>
    compare({ ...type, desc: false }, value, best) * direction > 0 ? value : best,
  );
}
