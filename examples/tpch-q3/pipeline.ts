// TPC-H Q3: the 10 unshipped orders with the highest revenue. Usage: node pipeline.ts [SEGMENT] [DATE]
import { agg, csv, Dataset } from "mapshard";
import { Customer, LineItem, Order } from "./tables.ts";

const [segment = "BUILDING", date = "1995-03-15"] = process.argv.slice(2);

const customers = Dataset.read("customer.csv", csv(Customer)).filter((row) => row.c_mktsegment === segment);
const orders = Dataset.read("orders.csv", csv(Order)).filter((row) => row.o_orderdate < date);
const items = Dataset.read("lineitem.csv", csv(LineItem)).filter((row) => row.l_shipdate > date);

await items
  .join(orders.join(customers, { left: "o_custkey", right: "c_custkey" }), { left: "l_orderkey", right: "o_orderkey" })
  .groupBy("l_orderkey", "o_orderdate", "o_shippriority")
  .aggregate({ revenue: agg.sum((row) => row.l_extendedprice * (1 - row.l_discount)) })
  .sortBy("-revenue", "o_orderdate")
  .limit(10)
  .write("-");
