// job.ts as a Dataset: total spending per person and region, partitioned into Shanghai, Beijing and all other regions.
import { agg, byList, csv, Dataset, t, text } from "mapshard";

const Purchase = t.record({ phone: t.text, address: t.text, name: t.text, consum: t.int });

await Dataset.read("purchases.txt", csv(Purchase, { delimiter: " " }))
  .groupBy("name", "address")
  .aggregate({ phone: agg.last("phone"), consum: agg.sum("consum") })
  .partitionBy(
    "name",
    byList(["sh", "bj"], (_name, { address }) => address),
  )
  .map(({ phone, address, name, consum }) => [
    name,
    `FlowBean [phone=${phone}, addr=${address}, name=${name}, consum=${consum}]`,
  ])
  .write("out", text(), { overwrite: true });
