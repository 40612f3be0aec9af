import { agg, csv, Dataset, t } from "mapshard";
import { getFingerprint } from "../../user-functions.ts";

const Document = t.record({ id: t.int, text: t.text });
const [input, output] = process.argv.slice(2) as [string, string];

await Dataset.read(input, csv(Document))
  .groupBy({ fingerprint: (document) => getFingerprint(document.text) })
  .aggregate({ id: agg.min("id"), copies: agg.count() })
  .write(output, csv());
