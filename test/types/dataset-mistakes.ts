// Each line that ends in a comment must have a short compile error that contains the comment. No other line may have one.
import { agg, byList, csv, Dataset, t } from "mapshard";

const Order = t.record({
  id: t.int,
  shop: t.text,
  note: t.text.optional(),
  day: t.date,
  total: t.double,
  tax: t.double,
});
const orders = Dataset.read("orders.csv", csv(Order));
const items = Dataset.from([{ id: 1, price: 2 }]);
const totals = Dataset.from([{ id: 1, total: 2 }]);
const groups = orders.groupBy("shop");
const counts = groups.aggregate({ count: agg.count() });

orders.map((order) => order.shpo); // 'shpo' does not exist
orders.filter((order) => order.note.length > 0); // possibly 'null'
orders.flatMap((order) => order.id); // 'number' is not assignable to type 'Iterable
orders.select("shpo"); // '"shpo"' is not assignable
orders.select("id").sortBy("shop"); // '"shop"' is not assignable
orders.sortBy("-totl"); // '"-totl"' is not assignable
orders.distinct("shpo"); // '"shpo"' is not assignable
orders.groupBy("shpo"); // '"shpo"' is not assignable
orders.groupBy({ size: (order) => order.shpo }); // 'shpo' does not exist
orders.partitionBy("shpo"); // '"shpo"' is not assignable
orders.partitionBy("shop", byList([1, 2])); // 'number' is not assignable to type 'string'
orders.mapAsync(async (order) => order.id, { concurency: 2 }); // Did you mean to write 'concurrency'
orders.mapBatches(async (batch) => batch.length); // Iterable
orders.validate((order: unknown) => order); // StandardSchema
groups.top(1, "shpo"); // '"shpo"' is not assignable
groups.mapGroups((key) => [key.id]); // 'id' does not exist
groups.mapGroups((key) => [key], { sortBy: "shpo" }); // '"shpo"' is not assignable
groups.aggregate({ count: 1 }); // 'number' has no properties in common with type 'Aggregator
counts.map((row) => row.total); // 'total' does not exist
orders.join(items, "shop"); // '"shop"' is not assignable
orders.join(items, ["id", "price"]); // '"price"' is not assignable
orders.join(items, { left: "id", right: "shop" }); // '"shop"' is not assignable
orders.join(totals, "id"); // Both sides have the column total
orders.join(items, { left: "total", right: "price" }); // Both sides have the column id
orders.join(items, "id", { type: "outer" }); // '"outer"' is not assignable
orders.join(items, "id", { type: "left" }).map((row) => row.price + 1); // possibly 'null'
orders.join(items, "id", { type: "semi" }).map((row) => row.price); // 'price' does not exist
orders.union(items).map((row) => row.price); // 'price' does not exist
orders.write("out", undefined, { partitionBy: "shpo" }); // '"shpo"' is not assignable
items.write("out", csv(t.record({ name: t.text }))); // The format's column name is not in the rows
items.writeFile("out", csv(t.record({ id: t.text }))); // The format's column id is not in the rows, or has another type
orders.toArray({ output: "out" }); // 'output' does not exist
items satisfies Dataset<{ id: string }>; // Types of property 'id' are incompatible
orders.node; // 'node' does not exist
