import { agg, byList, csv, Dataset, t, text } from "mapshard";

const Payment = t.record({ phone: t.text, region: t.text, name: t.text, amount: t.int });
const [input, output] = process.argv.slice(2) as [string, string];

await Dataset.read(input, csv(Payment, { header: false, delimiter: " " }))
  .groupBy("name")
  .aggregate({ region: agg.first("region"), amount: agg.sum("amount") })
  .partitionBy(
    "name",
    byList(["sh", "bj"], (_name, { region }) => region),
  )
  .select("name", "amount")
  .write(output, text());
