import { agg, Dataset, text, words } from "mapshard";

const [input, output] = process.argv.slice(2) as [string, string];

await Dataset.read(input, words())
  .groupBy({ word: (word) => word })
  .aggregate({ count: agg.count() })
  .write(output, text());
