import { agg, t } from "mapshard";
import { readTable, writeAnswer } from "./tables.ts";

const Item = t.record({
  l_quantity: t.decimal(2),
  l_extendedprice: t.decimal(2),
  l_discount: t.decimal(2),
  l_shipdate: t.date,
});

await writeAnswer(
  readTable("lineitem", Item)
    .filter((item) => item.l_shipdate >= "1994-01-01" && item.l_shipdate < "1995-01-01")
    .filter((item) => item.l_discount >= 0.05 && item.l_discount <= 0.07 && item.l_quantity < 24)
    .aggregate({ revenue: agg.sum((item) => item.l_extendedprice * item.l_discount) }),
);
