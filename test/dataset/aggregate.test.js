import { join } from "node:path";
import { DuckDBInstance } from "@duckdb/node-api";
import { agg, csv, Dataset, t } from "mapshard";
import { describe, expect, test } from "vitest";
import { createSeededRandom } from "../../src/util/random.ts";
import { createTempDirectory, generateLines, MIN_MEMORY } from "../support/jobs.js";

const writeInput = (text) => join(createTempDirectory({ "input.csv": text }), "input.csv");
const sortByKey = (rows) => rows.toSorted((a, b) => (String(a.key) < String(b.key) ? -1 : 1));

/** The aggregators that take any value, and with `isNumeric` also those that need numbers. */
function createAggregators(operand, isNumeric = true) {
  const kinds = ["count", "countDistinct", "min", "max", "first", "last"];
  if (isNumeric) kinds.push("sum", "mean", "stddev", "median");
  return Object.fromEntries(kinds.map((kind) => [kind, agg[kind](operand)]));
}

async function aggregateValues(values, aggregators) {
  const rows = await Dataset.from(values.map((x) => ({ x })))
    .aggregate(aggregators)
    .toArray();
  expect(rows).toHaveLength(1);
  return rows[0];
}

describe("results equal DuckDB's", () => {
  const random = createSeededRandom(1);
  const COLUMNS = {
    int: [t.int, "INTEGER", () => Math.floor(random() * 2 ** 31)],
    long: [t.long, "BIGINT", () => Math.floor(random() * 40) - 20],
    bigint: [t.bigint, "BIGINT", () => BigInt(Math.floor(random() * 2 ** 40)) << 22n],
    double: [t.double, "DOUBLE", () => Math.floor((random() - 0.3) * 2 ** 30) / 1024],
    decimal: [t.decimal(2), "DECIMAL(15, 2)", () => (random() * 100).toFixed(2)],
    text: [
      t.text,
      "VARCHAR",
      () => ["a", "é", "\uff5e", "😀", "a text of more than thirteen bytes"][Math.floor(random() * 5)],
    ],
  };

  for (const [name, [type, sqlType, generateValue]] of Object.entries(COLUMNS))
    test.each([false, true])(`${name}, nullable: %s`, async (isNullable) => {
      const isNumeric = name !== "text";
      const lines = Array.from({ length: 300 }, (_, index) => {
        const key = Math.floor(random() ** 4 * 30);
        return `${index},${key},${isNullable && (key === 3 || random() < 0.3) ? "" : generateValue()}\n`;
      });
      const path = writeInput(`id,key,x\n${lines.join("")}`);
      const numericSql = `, sum(x) AS sum, avg(x) AS mean, stddev_samp(x) AS stddev, median(x::DOUBLE) AS median, quantile_cont(x::DOUBLE, 0.95) AS p95`;
      const instance = await DuckDBInstance.create(":memory:", { threads: "1" });
      const connection = await instance.connect();
      const reader = await connection.runAndReadAll(
        `SELECT key, count(x)::INTEGER AS count, count(DISTINCT x)::INTEGER AS countDistinct, min(x) AS min, max(x) AS max,
           first(x ORDER BY id) FILTER (x IS NOT NULL) AS first, last(x ORDER BY id) FILTER (x IS NOT NULL) AS last
           ${isNumeric ? numericSql : ""}
         FROM read_csv('${path}', columns = { id: 'INTEGER', key: 'INTEGER', x: '${sqlType}' }, header = true) GROUP BY key`,
      );
      connection.closeSync();
      instance.closeSync();
      const toExpected = (column, value) => {
        if (typeof value === "number" && ["mean", "stddev", "p95"].includes(column))
          return expect.toSatisfy((actual) => Math.abs(actual - value) <= Math.abs(value) * 1e-13);
        return typeof value === "bigint" && name !== "bigint" ? Number(value) : value;
      };
      const expected = sortByKey(reader.getRowObjectsJS()).map((row) =>
        Object.fromEntries(Object.entries(row).map(([column, value]) => [column, toExpected(column, value)])),
      );

      const dataset = Dataset.read(
        path,
        csv(t.record({ id: t.int, key: t.int, x: isNullable ? type.optional() : type })),
      );
      // A computed decimal is a double, whose sum differs.
      for (const operand of name === "decimal" ? ["x"] : ["x", (row) => row.x ?? undefined]) {
        const aggregators = {
          ...createAggregators(operand, isNumeric),
          ...(isNumeric && { p95: agg.quantile(operand, 0.95) }),
        };
        const rows = await dataset.groupBy("key").aggregate(aggregators).toArray({ splitSize: 1000 });
        expect(sortByKey(rows)).toEqual(expected);
      }
    });
});

describe("variance, covariance and correlation", () => {
  const createMoments = (x, y) => ({
    variance: agg.variance(x),
    covariance: agg.covariance(x, y),
    correlation: agg.correlation(x, y),
  });

  test("equal DuckDB's, and skip rows that lack either value", async () => {
    const random = createSeededRandom(2);
    const generateCell = (text) => (random() < 0.2 ? "" : text);
    const lines = Array.from({ length: 400 }, (_, index) => {
      const base = random();
      const cells = [Math.floor(base * 2 ** 31), (random() * 50 - base * 100).toFixed(2), base + random()];
      return `${index % 5},${cells.map(generateCell)}\n`;
    });
    const path = writeInput(`key,a,b,c\n${lines.join("")}`);
    const Row = t.record({ key: t.int, a: t.int.optional(), b: t.decimal(2).optional(), c: t.double.optional() });
    const groups = Dataset.read(path, csv(Row)).groupBy("key");
    const instance = await DuckDBInstance.create(":memory:", { threads: "1" });
    const connection = await instance.connect();
    for (const [x, y] of ["ab", "bc", "ca"]) {
      const reader = await connection.runAndReadAll(
        `SELECT var_samp(${x}) AS variance, covar_samp(${x}, ${y}) AS covariance, corr(${x}, ${y}) AS correlation
         FROM '${path}' GROUP BY key ORDER BY key`,
      );
      for (const operand of [x, (row) => row[x]]) {
        const rows = sortByKey(await groups.aggregate(createMoments(operand, y)).toArray({ splitSize: 1000 }));
        for (const [index, expected] of reader.getRowObjectsJS().entries())
          for (const name in expected) expect(rows[index][name] / expected[name]).toBeCloseTo(1, 11);
      }
    }
    connection.closeSync();
    instance.closeSync();
  });

  test.each([
    [[1e15 + 0.25, 1e15 + 0.5, 1e15 + 0.75], [3, 2, 1], { variance: 0.0625, covariance: -0.25, correlation: -1 }],
    [[2n ** 80n, 2n ** 80n + 1n, 2n ** 80n + 2n], [0.5, 1n, 1.5], { variance: 1, covariance: 0.5, correlation: 1 }],
    [
      [2 ** 600, 2 ** 601, 3 * 2 ** 600],
      [0, 2 ** -600, 2 ** -599],
      { variance: Infinity, covariance: 1, correlation: 1 },
    ],
    [[1, 2, 3], [0.1, 0.1, 0.1], { variance: 1, covariance: 0, correlation: null }],
    [[1, 2, null], [5, null, 6], { variance: 0.5, covariance: null, correlation: null }],
    [[1, 2, 3], [1, Infinity, 2], { variance: 1, covariance: NaN, correlation: NaN }],
  ])("of %o and %o", async (xValues, yValues, expected) => {
    const rows = Dataset.from(xValues.map((x, index) => ({ x, y: yValues[index] })));
    expect(await rows.aggregate(createMoments("x", "y")).toArray()).toEqual([expected]);
  });
});

describe("special values", () => {
  const NO_VALUES = {
    count: 0,
    countDistinct: 0,
    min: null,
    max: null,
    first: null,
    last: null,
    sum: null,
    mean: null,
    stddev: null,
    median: null,
  };

  test("no values give one row, but no group", async () => {
    expect(await aggregateValues([], createAggregators("x"))).toEqual(NO_VALUES);
    expect(await aggregateValues([null, undefined], createAggregators("x"))).toEqual(NO_VALUES);
    const empty = Dataset.read(writeInput("x\n"), csv(t.record({ x: t.int })));
    expect(await empty.aggregate(createAggregators("x")).toArray()).toEqual([NO_VALUES]);
    expect(await empty.groupBy("x").aggregate({ count: agg.count() }).toArray()).toEqual([]);
  });

  test("NaN is the greatest number, and equals itself", async () => {
    const aggregators = { ...createAggregators("x"), p10: agg.quantile("x", 0.1), p90: agg.quantile("x", 0.9) };
    expect(await aggregateValues([NaN, 1, 2, NaN, 3], aggregators)).toEqual({
      count: 5,
      countDistinct: 4,
      min: 1,
      max: NaN,
      first: NaN,
      last: 3,
      sum: NaN,
      mean: NaN,
      stddev: NaN,
      median: 3,
      p10: 1.4,
      p90: NaN,
    });
  });

  test.each([
    [[0.1, 0.2, 0.3], { sum: 0.6 }],
    [[1e100, 1, -1e100, 1e-100], { sum: 1, mean: 0.25 }],
    [[1e308, 1e308], { sum: Infinity, mean: 1e308, stddev: 0, median: 1e308 }],
    [[Infinity, 1, Infinity], { sum: Infinity, stddev: NaN, median: Infinity }],
    [[-0, 0, -0], { sum: 0, countDistinct: 1, min: -0, max: -0, median: 0 }],
    [[1e15 + 0.25, 1e15 + 0.5, 1e15 + 0.75], { stddev: 0.25 }],
    [[0.1, 0.1, 0.1], { stddev: 0 }],
    [[2 ** 600, 2 ** 601, 3 * 2 ** 600], { stddev: 2 ** 600 }],
    [[2 ** -600, 2 ** -599, 3 * 2 ** -600], { stddev: 2 ** -600 }],
    [[7], { stddev: null, median: 7 }],
    [[2n ** 80n, 2n ** 80n + 1n, 2n ** 80n + 2n], { sum: 3n * 2n ** 80n + 3n, stddev: 1, max: 2n ** 80n + 2n }],
    [[1, 2n ** 60n, 1n], { sum: 2n ** 60n + 2n, countDistinct: 3, min: 1, max: 2n ** 60n }],
    [[1n, 0.5], { sum: 1.5, mean: 0.75, min: 0.5 }],
  ])("numbers %o", async (values, expected) => {
    expect(await aggregateValues(values, createAggregators("x"))).toMatchObject(expected);
  });

  test.each([
    [[new Date(5), new Date(1), new Date(5)], { countDistinct: 2, min: new Date(1), max: new Date(5) }],
    [[false, 0, "", null], { count: 3, countDistinct: 3, first: false, last: "" }],
    [[2, "a", 1, true], { min: true, max: "a", last: true }],
    [
      [
        { a: 1, b: [2] },
        { b: [2], a: 1 },
      ],
      { countDistinct: 1, first: { a: 1, b: [2] } },
    ],
  ])("other values %o", async (values, expected) => {
    expect(await aggregateValues(values, createAggregators("x", false))).toMatchObject(expected);
  });

  test("any text names a column", async () => {
    const rows = await Dataset.from([{ "a b": 1, constructor: 2 }, { "a b": 1 }])
      .groupBy("a b")
      .aggregate({ ["__proto__"]: agg.sum("constructor"), toString: agg.count("valueOf"), 'é"': agg.count() })
      .toArray();
    expect(JSON.stringify(rows)).toBe('[{"a b":1,"__proto__":2,"toString":0,"é\\"":2}]');
  });

  test("a row that the callback reuses is aggregated as it was", async () => {
    const rows = await Dataset.from([3])
      .flatMap(function* (count) {
        const row = { items: [] };
        while (row.items.push(0) <= count) yield row;
      })
      .aggregate({
        first: agg.first("items"),
        total: agg.custom({ create: () => 0, add: (total, row) => total + row.items.length, merge: (a, b) => a + b }),
      })
      .toArray();
    expect(rows).toEqual([{ first: [0], total: 6 }]);
  });

  test("forty aggregators share one stage", async () => {
    const indexes = Array.from({ length: 40 }, (_, index) => index);
    const aggregators = Object.fromEntries(indexes.map((index) => [`sum${index}`, agg.sum((row) => row.x * index)]));
    expect(Object.values(await aggregateValues([1, 2], aggregators))).toEqual(indexes.map((index) => 3 * index));
  });
});

describe("agg.custom", () => {
  const collect = agg.custom({
    create: () => new Set(),
    add: (values, row) => void values.add(row.x),
    merge: (earlier, later) => earlier.union(later),
    finish: (values) => [...values].join(),
  });

  test("merges the states of splits in input order", async () => {
    const values = Array.from({ length: 2000 }, (_, index) => (index * 7) % 1500);
    const dataset = Dataset.read(writeInput(`x\n${values.join("\n")}\n`), csv(t.record({ x: t.int })));
    const rows = await dataset.aggregate({ collect, count: agg.count() }).toArray({ splitSize: 500, workers: 2 });
    expect(rows).toEqual([{ collect: [...new Set(values)].join(), count: 2000 }]);
  });

  test("finishes a new state for an empty input", async () => {
    expect(await aggregateValues([], { collect })).toEqual({ collect: "" });
  });

  test("an exception names the input record", async () => {
    const custom = agg.custom({
      create: () => 0,
      add: (total, row) => total + JSON.parse(row.x),
      merge: (a, b) => a + b,
    });
    const dataset = Dataset.read(writeInput("x\n1\noops\n3\n"), csv(t.record({ x: t.text })));
    await expect(dataset.aggregate({ custom }).toArray()).rejects.toThrow(/line 3: SyntaxError.*record: oops/s);
  });

  test.each([
    [{ create: () => [], add: (list, row) => list.push(row.x) }, /add returned 1, but create returns an object/],
    [{ create: () => new URL("file:///"), add() {} }, /state of agg.custom cannot be sent between tasks/],
    [{ create: () => ({}), add: (state) => Object.assign(state, { state }) }, /cycle/],
    [{ create: () => ({}), add: (state) => Promise.resolve(state) }, /returned a promise/],
  ])("rejects an invalid state %#", async (functions, message) => {
    await expect(aggregateValues([1], { custom: agg.custom({ merge() {}, ...functions }) })).rejects.toThrow(message);
  });
});

describe("errors", () => {
  test.each(["sum", "mean", "stddev", "median"])("agg.%s of text names the remedy", async (kind) => {
    const path = writeInput("x\n1\n2\n");
    for (const operand of ["x", (row) => row.x.trim()])
      await expect(
        Dataset.read(path)
          .aggregate({ result: agg[kind](operand) })
          .toArray(),
      ).rejects.toThrow(/needs numbers.*Number\(row/s);
  });

  test("the sum of a t.long is never rounded, but its mean is", async () => {
    const dataset = Dataset.read(writeInput(`x\n${2 ** 53 - 1}\n2\n`), csv(t.record({ x: t.long })));
    await expect(dataset.aggregate({ total: agg.sum("x") }).toArray()).rejects.toThrow(
      /"total".*too many digits.*BigInt/s,
    );
    const rows = await dataset.aggregate({ total: agg.sum((row) => BigInt(row.x)), mean: agg.mean("x") }).toArray();
    expect(rows).toEqual([{ total: 2n ** 53n + 1n, mean: 2 ** 52 }]);
  });

  test("invalid arguments are rejected at once", () => {
    expect(() => agg.sum()).toThrow("agg.sum needs a column's name or a function, not undefined.");
    expect(() => agg.min(async () => 1)).toThrow("cannot be async");
    expect(() => agg.quantile("x", 95)).toThrow("from 0 to 1, not 95");
    expect(() => agg.custom({ create() {}, add() {} })).toThrow("agg.custom's merge must be a function");
  });
});

test("an unused aggregator is not computed", async () => {
  const dataset = Dataset.from([{ key: 1, x: "text" }]).groupBy("key");
  expect(
    await dataset
      .aggregate({ total: agg.sum("x") })
      .select("key")
      .toArray(),
  ).toEqual([{ key: 1 }]);
});

test("results have the same bits for any splits and memory", async () => {
  const random = createSeededRandom(2);
  // Half of the rows are one group, whose lists span several shuffle records.
  const rows = Array.from({ length: 20_000 }, (_, index) => ({
    key: index % 2 === 0 ? 0 : index % 500,
    x: random() < 0.3 ? 5 : (random() - 0.5) * 10 ** (40 * random() - 20),
  }));
  const path = writeInput(`key,x\n${generateLines(rows.length, (index) => `${rows[index].key},${rows[index].x}`)}`);
  const dataset = Dataset.read(path, csv(t.record({ key: t.int, x: t.double })))
    .groupBy("key")
    .aggregate({ ...createAggregators("x"), p0: agg.quantile("x", 0), p100: agg.quantile("x", 1) });
  const results = await dataset.toArray({ memory: MIN_MEMORY, workers: 1, splitSize: "50k" });
  expect(results).toEqual(await dataset.toArray());
  const groups = Map.groupBy(rows, ({ key }) => key);
  expect(results).toHaveLength(groups.size);
  for (const { key, countDistinct, median, p0, p100 } of results) {
    const values = Float64Array.from(groups.get(key), ({ x }) => x).sort();
    const middle = (values[values.length >> 1] + values[(values.length - 1) >> 1]) / 2;
    expect([countDistinct, median, p0, p100]).toEqual([new Set(values).size, middle, values[0], values.at(-1)]);
  }
});
