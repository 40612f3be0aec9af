// The types of aggregators. `tsc` checks this file, and nothing runs it.
import { agg, Dataset } from "mapshard";
import { expectType } from "./expect-type.js";

declare const sales: Dataset<{
  shop: string;
  price: number;
  rebate: number | null;
  units: bigint;
  note?: string;
  at: Date;
}>;
const shops = sales.groupBy("shop");

expectType(
  shops.aggregate({
    count: agg.count(),
    notes: agg.count("note"),
    days: agg.countDistinct((row) => row.at.getDay()),
    revenue: agg.sum((row) => row.price * (1 - (row.rebate ?? 0))),
    price: agg.sum("price"),
    rebate: agg.sum("rebate"),
    units: agg.sum("units"),
    flagged: agg.sum((row) => (row.note ? 1 : 0)),
    partial: agg.sum((row) => row.note?.length),
  }),
).is<
  Dataset<{
    shop: string;
    count: number;
    notes: number;
    days: number;
    revenue: number;
    price: number;
    rebate: number | null;
    units: bigint;
    flagged: number;
    partial: number | null;
  }>
>();

expectType(
  shops.aggregate({
    mean: agg.mean("units"),
    deviation: agg.stddev((row) => row.price),
    correlation: agg.correlation("units", (row) => row.price),
    median: agg.median("rebate"),
    p95: agg.quantile((row) => row.price, 0.95),
    min: agg.min("at"),
    max: agg.max((row) => row.shop.length),
    first: agg.first("note"),
    last: agg.last((row) => ({ price: row.price })),
  }),
).is<
  Dataset<{
    shop: string;
    mean: number;
    deviation: number | null;
    correlation: number | null;
    median: number | null;
    p95: number;
    min: Date;
    max: number;
    first: string | null;
    last: { price: number };
  }>
>();

expectType(
  shops.aggregate({
    prices: agg.custom({
      create: () => new Set<number>(),
      add: (prices, row) => prices.add(row.price),
      merge: (earlier, later) => new Set([...earlier, ...later]),
      finish: (prices) => [...prices],
    }),
    total: agg.custom({ create: () => 0, add: (total, row) => total + row.price, merge: (a, b) => a + b }),
    state: agg.custom({
      create: () => ({ count: 0 }),
      add(state) {
        state.count++;
      },
      merge(earlier, later) {
        earlier.count += later.count;
      },
    }),
  }),
).is<Dataset<{ shop: string; prices: number[]; total: number; state: { count: number } }>>();

const reusable = { total: agg.sum<{ price: number }>("price"), max: agg.max((row: { at: Date }) => row.at) };
expectType(shops.aggregate(reusable)).is<Dataset<{ shop: string; total: number | null; max: Date }>>();

// Untyped JSON is checked at run time.
expectType(Dataset.read("events.jsonl").aggregate({ total: agg.sum("size"), max: agg.max("size") })).is<
  Dataset<{ total: number | null; max: unknown }>
>();

shops.aggregate({
  // @ts-expect-error: there is no such column.
  misspelled: agg.sum("prize"),
  // @ts-expect-error: there is no such column.
  counted: agg.countDistinct("shops"),
  // @ts-expect-error: there is no such column.
  selected: agg.min("prize"),
  // @ts-expect-error: the column is not numeric.
  text: agg.mean("shop"),
  // @ts-expect-error: the result is not numeric.
  computed: agg.sum((row) => row.shop),
  // @ts-expect-error: there is no such column.
  read: agg.max((row) => row.prize),
  // @ts-expect-error: `push` does not return the state.
  pushed: agg.custom({ create: (): number[] => [], add: (list, row) => list.push(row.price), merge() {} }),
});

// @ts-expect-error: the cells of an untyped CSV file are strings.
Dataset.read("sales.csv").aggregate({ total: agg.sum("price") });
