import { agg, t } from "mapshard";
import { readTable, writeAnswer } from "./tables.ts";

const Part = t.record({ p_partkey: t.long, p_type: t.text });
const Item = t.record({
  l_partkey: t.long,
  l_extendedprice: t.decimal(2),
  l_discount: t.decimal(2),
  l_shipdate: t.date,
});

await writeAnswer(
  readTable("lineitem", Item)
    .filter((item) => item.l_shipdate >= "1995-09-01" && item.l_shipdate < "1995-10-01")
    .join(readTable("part", Part), { left: "l_partkey", right: "p_partkey" })
    .aggregate({
      promotion: agg.sum((row) => (row.p_type.startsWith("PROMO") ? row.l_extendedprice * (1 - row.l_discount) : 0)),
      total: agg.sum((row) => row.l_extendedprice * (1 - row.l_discount)),
    })
    .map(({ promotion, total }) => ({ promo_revenue: (100 * promotion!) / total! })),
);
