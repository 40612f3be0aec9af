import { agg, t } from "mapshard";
import { readTable, writeAnswer } from "./tables.ts";

const Item = t.record({
  l_quantity: t.decimal(2),
  l_extendedprice: t.decimal(2),
  l_discount: t.decimal(2),
  l_tax: t.decimal(2),
  l_returnflag: t.text,
  l_linestatus: t.text,
  l_shipdate: t.date,
});

await writeAnswer(
  readTable("lineitem", Item)
    .filter((item) => item.l_shipdate <= "1998-09-02")
    .groupBy("l_returnflag", "l_linestatus")
    .aggregate({
      sum_qty: agg.sum("l_quantity"),
      sum_base_price: agg.sum("l_extendedprice"),
      sum_disc_price: agg.sum((item) => item.l_extendedprice * (1 - item.l_discount)),
      sum_charge: agg.sum((item) => item.l_extendedprice * (1 - item.l_discount) * (1 + item.l_tax)),
      avg_qty: agg.mean("l_quantity"),
      avg_price: agg.mean("l_extendedprice"),
      avg_disc: agg.mean("l_discount"),
      count_order: agg.count(),
    })
    .sortBy("l_returnflag", "l_linestatus"),
);
