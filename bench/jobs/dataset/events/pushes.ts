import { agg, csv, Dataset, jsonl, t } from "mapshard";

const Event = t.record({
  type: t.text,
  repo: t.record({ name: t.text }),
  payload: t.record({ size: t.int.optional() }),
});
const [input, output] = process.argv.slice(2) as [string, string];

await Dataset.read(input, jsonl(Event))
  .filter((event) => event.type === "PushEvent")
  .groupBy({ repository: (event) => event.repo.name })
  .aggregate({ pushes: agg.count(), commits: agg.sum((event) => event.payload.size) })
  .sortBy("-commits", "repository")
  .limit(100)
  .write(output, csv());
