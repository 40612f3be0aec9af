import { agg, csv, Dataset, t } from "mapshard";

const Measurement = t.record({ station: t.text, temperature: t.decimal(1) });
const [input, output] = process.argv.slice(2) as [string, string];

await Dataset.read(input, csv(Measurement, { header: false, delimiter: ";" }))
  .groupBy("station")
  .aggregate({ min: agg.min("temperature"), mean: agg.mean("temperature"), max: agg.max("temperature") })
  .sortBy("station")
  .write(output, csv());
