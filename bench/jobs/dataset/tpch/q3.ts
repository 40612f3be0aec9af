import { agg, t } from "mapshard";
import { readTable, writeAnswer } from "./tables.ts";

const Customer = t.record({ c_custkey: t.long, c_mktsegment: t.text });
const Order = t.record({ o_orderkey: t.long, o_custkey: t.long, o_orderdate: t.date, o_shippriority: t.int });
const Item = t.record({
  l_orderkey: t.long,
  l_extendedprice: t.decimal(2),
  l_discount: t.decimal(2),
  l_shipdate: t.date,
});
const date = "1995-03-15";

const customers = readTable("customer", Customer).filter((customer) => customer.c_mktsegment === "BUILDING");
const orders = readTable("orders", Order)
  .filter((order) => order.o_orderdate < date)
  .join(customers, { left: "o_custkey", right: "c_custkey" });
await writeAnswer(
  readTable("lineitem", Item)
    .filter((item) => item.l_shipdate > date)
    .join(orders, { left: "l_orderkey", right: "o_orderkey" })
    .groupBy("l_orderkey", "o_orderdate", "o_shippriority")
    .aggregate({ revenue: agg.sum((row) => row.l_extendedprice * (1 - row.l_discount)) })
    .sortBy("-revenue", "o_orderdate")
    .limit(10),
);
