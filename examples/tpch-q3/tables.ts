// The columns that Q3 reads. They bind to the CSV header by name, so the files may have others.
import { t } from "mapshard";

export const Customer = t.record({ c_custkey: t.int, c_mktsegment: t.text });
export const Order = t.record({ o_orderkey: t.long, o_custkey: t.int, o_orderdate: t.date, o_shippriority: t.int });
export const LineItem = t.record({
  l_orderkey: t.long,
  l_extendedprice: t.decimal(2),
  l_discount: t.decimal(2),
  l_shipdate: t.date,
});
