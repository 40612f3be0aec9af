import { agg, csv, Dataset, jsonl } from "mapshard";

interface Event {
  type: string;
  actor: { login: string };
  org?: { login: string };
}
const [input, output] = process.argv.slice(2) as [string, string];

await Dataset.read(input, jsonl<Event>())
  .groupBy("type")
  .aggregate({
    events: agg.count(),
    actors: agg.countDistinct((event) => event.actor.login),
    organizations: agg.countDistinct((event) => event.org?.login),
  })
  .write(output, csv());
