import { agg, csv, Dataset, t } from "mapshard";

const Sale = t.record({ region: t.text, product: t.text, amount: t.decimal(2) });
const excluded = new Set(["gift card"]);

const regions = await Dataset.read("sales.csv", csv(Sale))
  .filter((sale) => !excluded.has(sale.product))
  .groupBy("region")
  .aggregate({ revenue: agg.sum("amount"), products: agg.countDistinct("product") })
  .sortBy("-revenue")
  .toArray();
console.log(regions);
