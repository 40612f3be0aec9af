import { agg, csv, Dataset, t } from "mapshard";
import { getClient } from "../../user-functions.ts";

const Request = t.record({ path: t.text, bytes: t.int, agent: t.text });
const [input, output] = process.argv.slice(2) as [string, string];

await Dataset.read(input, csv(Request))
  .groupBy({ client: (request) => getClient(request.agent) })
  .aggregate({ requests: agg.count(), bytes: agg.sum("bytes") })
  .write(output, csv());
