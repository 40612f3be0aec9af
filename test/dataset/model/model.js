// A naive implementation of `Dataset` on arrays. Each result says how a real one may differ from it.

/** A real result has the same rows in the same order, in any order, or is a subsequence of them. */
export const [SAME_ORDER, ANY_ORDER, SUBSEQUENCE] = ["same order", "any order", "subsequence"];

const KIND_RANKS = { boolean: 0, number: 1, bigint: 1, string: 2, object: 3 };

/** Text that is equal for equal values. By default it ignores the order of fields, and those that are undefined. */
export function serialize(value, { isExact = false, isKey = false } = {}) {
  const visit = (each) => {
    if (each === undefined) return isExact ? "undefined" : "null";
    if (typeof each === "bigint") return `${each}n`;
    if (typeof each === "number")
      return Object.is(each, -0) && !isKey
        ? "-0"
        : String(isExact || Number.isInteger(each) ? each : +each.toPrecision(12));
    if (each instanceof Date) return `Date(${each.getTime()})`;
    if (Array.isArray(each)) return `[${each.map(visit)}]`;
    if (typeof each !== "object" || each === null) return JSON.stringify(each);
    const fields = Object.entries(each).filter(([, field]) => isExact || field !== undefined);
    const texts = fields.map(([name, field]) => `${JSON.stringify(name)}:${visit(field)}`);
    return `{${isExact ? texts : texts.sort()}}`;
  };
  return visit(value);
}

const serializeKey = (value) => serialize(value, { isKey: true });

/** Undefined and an absent column are null. */
function evaluate(expression, row) {
  if (typeof expression === "function") return expression(row) ?? null;
  return Object.hasOwn(row, expression) ? (row[expression] ?? null) : null;
}

/** For values that are not null. NaN is the largest number. */
function compareValues(a, b) {
  if (KIND_RANKS[typeof a] !== KIND_RANKS[typeof b]) return KIND_RANKS[typeof a] - KIND_RANKS[typeof b];
  if (typeof a === "string") return Buffer.compare(Buffer.from(a), Buffer.from(b));
  if (Number.isNaN(a) || Number.isNaN(b)) return Number.isNaN(a) - Number.isNaN(b);
  return a < b ? -1 : +(a > b);
}

function sortRows(rows, order) {
  return rows.toSorted((rowA, rowB) => {
    for (const entry of order) {
      const isDescending = typeof entry === "string" && entry.startsWith("-");
      const [a, b] = [rowA, rowB].map((row) => evaluate(isDescending ? entry.slice(1) : entry, row));
      const result =
        a === null || b === null ? (a === null) - (b === null) : compareValues(a, b) * (isDescending ? -1 : 1);
      if (result !== 0) return result;
    }
    return 0;
  });
}

/** An aggregator is a function of a group's rows. `reduce` gets the values that are not null, if there are any. */
const defineAggregator =
  (reduce, emptyResult = null) =>
  (expression, parameter) =>
  (rows) => {
    const values = rows.map((row) => evaluate(expression, row)).filter((value) => value !== null);
    return values.length === 0 ? emptyResult : reduce(values, parameter);
  };
const sumValues = (values) => values.reduce((a, b) => a + b, typeof values[0] === "bigint" ? 0n : 0);
const computeMean = (values) => Number(sumValues(values)) / values.length;

function computeQuantile(values, fraction) {
  const sorted = values.toSorted(compareValues);
  const position = fraction * (sorted.length - 1);
  const [lower, upper] = [sorted[Math.floor(position)], sorted[Math.ceil(position)]];
  return lower + (upper - lower) * (position % 1);
}

export const modelAggregators = {
  count: () => (rows) => rows.length,
  sum: defineAggregator(sumValues),
  mean: defineAggregator(computeMean),
  min: defineAggregator((values) => values.reduce((a, b) => (compareValues(b, a) < 0 ? b : a))),
  max: defineAggregator((values) => values.reduce((a, b) => (compareValues(b, a) > 0 ? b : a))),
  first: defineAggregator((values) => values[0]),
  last: defineAggregator((values) => values.at(-1)),
  countDistinct: defineAggregator((values) => new Set(values.map(serializeKey)).size, 0),
  median: defineAggregator((values) => computeQuantile(values, 0.5)),
  quantile: defineAggregator(computeQuantile),
  stddev: defineAggregator((values) => {
    const mean = computeMean(values);
    return values.length < 2
      ? null
      : Math.sqrt(sumValues(values.map((value) => (value - mean) ** 2)) / (values.length - 1));
  }),
  custom:
    ({ create, add, finish }) =>
    (rows) =>
      finish(rows.reduce((state, row) => add(state, row), create())),
};

function applyAggregators(aggregators, rows) {
  return Object.fromEntries(Object.entries(aggregators).map(([name, aggregate]) => [name, aggregate(rows)]));
}

export class ModelDataset {
  constructor(rows, comparison = SAME_ORDER) {
    this.rows = rows;
    this.comparison = comparison;
  }

  map(callback) {
    return new ModelDataset(this.rows.map((row) => callback(structuredClone(row))));
  }

  flatMap(callback) {
    return new ModelDataset(this.rows.flatMap((row) => [...callback(structuredClone(row))]));
  }

  filter(predicate) {
    return new ModelDataset(structuredClone(this.rows).filter((row) => predicate(row)));
  }

  select(...columns) {
    return this.map((row) =>
      Object.fromEntries(columns.map((name) => [name, Object.hasOwn(row, name) ? row[name] : undefined])),
    );
  }

  validate({ "~standard": { validate } }) {
    return this.flatMap((row) => (validate(row).issues ? [] : [validate(row).value]));
  }

  async mapAsync(callback) {
    return new ModelDataset(await Promise.all(this.map(callback).rows));
  }

  async mapBatches(callback) {
    return new ModelDataset(await callback(structuredClone(this.rows)));
  }

  sortBy(...order) {
    return new ModelDataset(sortRows(this.rows, order));
  }

  limit(count) {
    return new ModelDataset(this.rows.slice(0, count));
  }

  distinct(...keys) {
    const getKey = (row) =>
      keys.length > 0
        ? keys.map((key) => evaluate(key, row))
        : Object.fromEntries(Object.entries(row).filter(([, value]) => value !== null));
    const groups = Map.groupBy(this.rows, (row) => serializeKey(getKey(row)));
    return new ModelDataset(
      Array.from(groups.values(), ([row]) => row),
      ANY_ORDER,
    );
  }

  union(...others) {
    return new ModelDataset([this, ...others].flatMap(({ rows }) => rows));
  }

  sample() {
    return new ModelDataset(this.rows, SUBSEQUENCE);
  }

  shuffle() {
    return new ModelDataset(this.rows, ANY_ORDER);
  }

  partitionBy() {
    return new ModelDataset(this.rows, ANY_ORDER);
  }

  cache() {
    return this;
  }

  aggregate(aggregators) {
    return new ModelDataset([applyAggregators(aggregators, this.rows)]);
  }

  groupBy(...keys) {
    const entries = typeof keys[0] === "string" ? keys.map((name) => [name, name]) : Object.entries(keys[0]);
    const getValue = (expression, row) => (evaluate(expression, row) === 0 ? 0 : evaluate(expression, row));
    const getKey = (row) => Object.fromEntries(entries.map(([name, expression]) => [name, getValue(expression, row)]));
    const groups = [...Map.groupBy(this.rows, (row) => serializeKey(getKey(row))).values()];
    const mapGroups = (callback, { sortBy = [] } = {}) =>
      new ModelDataset(
        groups.flatMap((rows) => [...callback(getKey(rows[0]), sortRows(rows, [sortBy].flat()))]),
        ANY_ORDER,
      );
    return {
      mapGroups,
      top: (count, ...order) => mapGroups((_key, rows) => rows.slice(0, count), { sortBy: order }),
      aggregate: (aggregators) => mapGroups((key, rows) => [{ ...key, ...applyAggregators(aggregators, rows) }]),
    };
  }

  /** A missing side has no columns here, so the caller must compare nulls as absent columns. */
  join(other, on, { type }) {
    const [leftNames, rightNames] = [on.left ?? on, on.right ?? on].map((names) => [names].flat());
    const isMatch = (left, right) =>
      leftNames.every((name, index) => {
        const [a, b] = [evaluate(name, left), evaluate(rightNames[index], right)];
        return a !== null && b !== null && compareValues(a, b) === 0;
      });
    const mergedNames = leftNames.filter((name, index) => name === rightNames[index]);
    const rows = this.rows.flatMap((left) => {
      const matches = other.rows.filter((right) => isMatch(left, right));
      if (type === "semi" || type === "anti") return matches.length > 0 === (type === "semi") ? [left] : [];
      if (matches.length === 0) return type === "left" || type === "full" ? [left] : [];
      const leftKeys = type === "right" ? [] : mergedNames.map((name) => [name, left[name]]);
      return matches.map((right) => ({ ...left, ...right, ...Object.fromEntries(leftKeys) }));
    });
    if (type === "right" || type === "full")
      rows.push(...other.rows.filter((right) => !this.rows.some((left) => isMatch(left, right))));
    return Object.assign(new ModelDataset(rows, ANY_ORDER), { omitsNulls: true });
  }
}
