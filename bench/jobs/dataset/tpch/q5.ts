import { agg, t } from "mapshard";
import { readTable, writeAnswer } from "./tables.ts";

const Region = t.record({ r_regionkey: t.long, r_name: t.text });
const Nation = t.record({ n_nationkey: t.long, n_name: t.text, n_regionkey: t.long });
const Customer = t.record({ c_custkey: t.long, c_nationkey: t.long });
const Supplier = t.record({ s_suppkey: t.long, s_nationkey: t.long });
const Order = t.record({ o_orderkey: t.long, o_custkey: t.long, o_orderdate: t.date });
const Item = t.record({
  l_orderkey: t.long,
  l_suppkey: t.long,
  l_extendedprice: t.decimal(2),
  l_discount: t.decimal(2),
});

const regions = readTable("region", Region).filter((region) => region.r_name === "ASIA");
const nations = readTable("nation", Nation).join(regions, { left: "n_regionkey", right: "r_regionkey" });
const customers = readTable("customer", Customer).join(nations, { left: "c_nationkey", right: "n_nationkey" });
const orders = readTable("orders", Order)
  .filter((order) => order.o_orderdate >= "1994-01-01" && order.o_orderdate < "1995-01-01")
  .join(customers, { left: "o_custkey", right: "c_custkey" });
await writeAnswer(
  readTable("lineitem", Item)
    .join(orders, { left: "l_orderkey", right: "o_orderkey" })
    .join(readTable("supplier", Supplier), { left: ["l_suppkey", "c_nationkey"], right: ["s_suppkey", "s_nationkey"] })
    .groupBy("n_name")
    .aggregate({ revenue: agg.sum((row) => row.l_extendedprice * (1 - row.l_discount)) })
    .sortBy("-revenue"),
);
