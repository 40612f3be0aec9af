import { agg, t } from "mapshard";
import { readTable, writeAnswer } from "./tables.ts";

const Order = t.record({ o_orderkey: t.long, o_orderpriority: t.text });
const Item = t.record({
  l_orderkey: t.long,
  l_shipdate: t.date,
  l_commitdate: t.date,
  l_receiptdate: t.date,
  l_shipmode: t.text,
});
const isHighPriority = (priority: string) => priority === "1-URGENT" || priority === "2-HIGH";

const items = readTable("lineitem", Item).filter(
  (item) =>
    ["MAIL", "SHIP"].includes(item.l_shipmode) &&
    item.l_commitdate < item.l_receiptdate &&
    item.l_shipdate < item.l_commitdate &&
    item.l_receiptdate >= "1994-01-01" &&
    item.l_receiptdate < "1995-01-01",
);
await writeAnswer(
  readTable("orders", Order)
    .join(items, { left: "o_orderkey", right: "l_orderkey" })
    .groupBy("l_shipmode")
    .aggregate({
      high_line_count: agg.sum((row) => (isHighPriority(row.o_orderpriority) ? 1 : 0)),
      low_line_count: agg.sum((row) => (isHighPriority(row.o_orderpriority) ? 0 : 1)),
    })
    .sortBy("l_shipmode"),
);
