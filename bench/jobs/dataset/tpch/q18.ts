import { agg, t } from "mapshard";
import { readTable, writeAnswer } from "./tables.ts";

const Customer = t.record({ c_custkey: t.long, c_name: t.text });
const Order = t.record({ o_orderkey: t.long, o_custkey: t.long, o_totalprice: t.decimal(2), o_orderdate: t.date });
const Item = t.record({ l_orderkey: t.long, l_quantity: t.decimal(2) });

// The specification joins lineitem a second time, to compute the same sum. No engine does so here.
const largeOrders = readTable("lineitem", Item)
  .groupBy("l_orderkey")
  .aggregate({ quantity: agg.sum("l_quantity") })
  .filter((order) => order.quantity > 300);
await writeAnswer(
  readTable("orders", Order)
    .join(largeOrders, { left: "o_orderkey", right: "l_orderkey" })
    .join(readTable("customer", Customer), { left: "o_custkey", right: "c_custkey" })
    .select("c_name", "o_custkey", "o_orderkey", "o_orderdate", "o_totalprice", "quantity")
    .sortBy("-o_totalprice", "o_orderdate")
    .limit(100),
);
