// job.ts as a Dataset: sales of each product, with a file for each of three products and a fourth for the rest.
import { agg, byList, csv, Dataset, t, text } from "mapshard";

const Sale = t.record({ product: t.text, count: t.int });

await Dataset.read("shops", csv(Sale, { header: false, delimiter: " " }))
  .groupBy("product")
  .aggregate({ total: agg.sum("count") })
  .partitionBy("product", byList(["shoes", "hat", "stockings"]))
  .write("out", text(), { overwrite: true });
