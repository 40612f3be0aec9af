// No callback here has an annotation: each type must be inferred.
import { agg, byHash, byList, byRange, csv, Dataset, jsonl, lines, parquet, t } from "mapshard";
import * as v from "valibot";
import { expectType } from "./expect-type.js";

declare function expectRow<Row>(dataset: Dataset<Row>): ReturnType<typeof expectType<Row>>;

const Order = t.record({ id: t.int, shop: t.text, note: t.text.optional() });
type Order = { id: number; shop: string; note: string | null };
const orders = Dataset.read("orders.csv", csv(Order));
const items = Dataset.read("items.parquet", parquet(t.record({ id: t.int, price: t.double })));
const shops = Dataset.from([{ name: "north", isOpen: true }]);

type Event = { kind: "push"; size: number } | { kind: "fork"; target: string; label?: string };
declare const events: Dataset<Event>;

// Sources
expectRow(orders).is<Order>();
expectRow(Dataset.read("a.txt", lines())).is<string>();
expectRow(Dataset.read("a.csv.gz")).is<Record<string, string>>();
expectRow(Dataset.read(["a.tsv", "b.csv"])).is<Record<string, string>>();
expectRow(Dataset.read("a.jsonl")).is<Record<string, unknown>>();
expectRow(Dataset.read<Event>("a.jsonl")).is<Event>();
expectRow(Dataset.from(new Map([["a", 1]]))).is<[string, number]>();
expectRow(Dataset.from(orders)).is<Order>();

// Rows
expectRow(orders.map((order) => ({ size: order.shop.length }))).is<{ size: number }>();
expectRow(orders.flatMap((order) => order.shop.split(""))).is<string>();
expectRow(
  orders.flatMap(function* (order) {
    yield order.id;
  }),
).is<number>();
expectRow(orders.filter((order) => order.note)).is<Order>();
expectRow(orders.map((order) => order.note).filter((note) => note !== null)).is<string>();
expectRow(events.filter((event) => event.kind === "push")).is<{ kind: "push"; size: number }>();
expectRow(orders.select("shop", "id")).is<{ shop: string; id: number }>();
expectRow(Dataset.read("a.csv").select("a b")).is<{ "a b": string }>();
expectRow(events.select("kind", "label")).is<
  { kind: "push"; label: undefined } | { kind: "fork"; label: string | undefined }
>();
expectRow(
  orders.validate(
    v.pipe(
      v.object({ id: v.number() }),
      v.transform(({ id }) => `${id}`),
    ),
  ),
).is<string>();
expectRow(orders.mapAsync(async (order) => order.id, { concurrency: 50 })).is<number>();
expectRow(orders.mapAsync((order) => (order.id > 0 ? Promise.resolve("a") : null))).is<string | null>();
expectRow(orders.mapBatches(async (batch) => batch.map((order) => order.id), { size: 10 })).is<number>();

// Groups
expectRow(items.aggregate({ count: agg.count(), total: agg.sum("price") })).is<{
  count: number;
  total: number | null;
}>();
expectRow(orders.groupBy("shop", "note").aggregate({ count: agg.count() })).is<{
  shop: string;
  note: string | null;
  count: number;
}>();
expectRow(orders.groupBy({ size: (order) => order.shop.length, key: "id" }).aggregate({})).is<{
  size: number;
  key: number;
}>();
expectRow(events.groupBy("kind", "size").aggregate({})).is<{ kind: "push" | "fork"; size: number | null }>();
expectRow(orders.groupBy({ initial: (order) => order.note?.at(0) }).aggregate({})).is<{ initial: string | null }>();
expectRow(orders.groupBy("shop").top(3, "-id", (order) => order.note)).is<Order>();
expectRow(orders.groupBy("shop").mapGroups(({ shop }, rows) => [{ shop, rows: [...rows] }], { sortBy: "-id" })).is<{
  shop: string;
  rows: Order[];
}>();

// Joins
expectRow(orders.join(items, "id")).is<{ id: number; shop: string; note: string | null; price: number }>();
expectRow(orders.join(items, ["id"], { type: "left" })).is<{
  id: number;
  shop: string;
  note: string | null;
  price: number | null;
}>();
expectRow(orders.join(items, "id", { type: "right" })).is<{
  id: number;
  shop: string | null;
  note: string | null;
  price: number;
}>();
expectRow(orders.join(items, "id", { type: "full" })).is<{
  id: number;
  shop: string | null;
  note: string | null;
  price: number | null;
}>();
expectRow(orders.join(orders, "id", { type: "semi" })).is<Order>();
expectRow(orders.join(orders, "id", { type: "anti" })).is<Order>();
expectRow(orders.select("note").join(orders.select("note"), "note")).is<{ note: string }>();
expectRow(orders.select("shop").join(shops, { left: "shop", right: "name" })).is<{
  shop: string;
  name: string;
  isOpen: boolean;
}>();
expectRow(events.join(Dataset.from([{ kind: "push", weight: 1 }]), "kind").map((event) => event.weight)).is<number>();
expectRow(
  Dataset.read("a.csv")
    .join(shops, "name")
    .map((row) => [row.isOpen, row.other] as const),
).is<readonly [boolean, string]>();
expectRow(
  Dataset.read("a.csv")
    .join(Dataset.read("b.csv"), "id")
    .map((row) => row.name),
).is<string>();

// Order, sets and partitions
expectRow(
  orders
    .sortBy("-id", "shop", (order) => order.note)
    .limit(1)
    .distinct("id", (order) => order.shop),
).is<Order>();
expectRow(events.sortBy("-size", "label").sample(0.5).shuffle({ seed: 1 }).distinct()).is<Event>();
expectRow(orders.union(orders, orders)).is<Order>();
expectRow(orders.union(...[orders, orders])).is<Order>();
expectRow(orders.union(events, Dataset.from([1]))).is<Order | Event | number>();
expectRow(orders.partitionBy("shop", byList(["north"])).partitionBy("id", byRange(), 2)).is<Order>();
orders.partitionBy(
  (order) => order.shop.length,
  (size, order, count) => (size + order.id) % count,
  3,
);
orders.partitionBy(
  "shop",
  byHash((shop, order) => shop + order.note),
  3,
);

// A variable can take a dataset with the same columns, or with more.
let labels = Dataset.from([{ id: 1, count: 1 }]);
labels = labels.union(orders.groupBy("id").aggregate({ count: agg.count() }));
labels = labels.join(items, "id");
export const datasets: Dataset<Record<string, unknown>>[] = [labels, orders, events];

/** A generic function can name the columns of its constraint. */
export function keepLatest<Row extends { id: number }>(dataset: Dataset<Row>): Dataset<Row> {
  void dataset.write("out", jsonl());
  return dataset.sortBy("-id").distinct("id").groupBy("id").top(1).union(dataset);
}

export async function runActions(): Promise<void> {
  expectType(await orders.toArray({ workers: 2 })).is<Order[]>();
  expectType(await orders.count()).is<number>();
  for await (const order of orders) expectType(order).is<Order>();
  using cached = await orders.cache();
  expectRow(cached).is<Order>();
  expectRow(
    orders
      .join(cached.select("id"), "id")
      .union(cached)
      .select("id")
      .map(({ id }) => id),
  ).is<number>();
  await orders.write("out", parquet(Order), { partitionBy: "shop" });
  await orders.select("id", "shop").writeFile("out.csv", csv(Order));
  await Dataset.read("a.jsonl").write("out", csv(Order));
  await orders.writeFile("out.csv");
}
