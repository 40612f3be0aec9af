import { agg, csv, Dataset, jsonl, t } from "mapshard";

const Commit = t.record({ author: t.record({ email: t.text }), message: t.text, distinct: t.boolean });
const Event = t.record({ payload: t.record({ commits: t.array(Commit).optional() }) });
const [input, output] = process.argv.slice(2) as [string, string];

await Dataset.read(input, jsonl(Event))
  .flatMap((event) => event.payload.commits ?? [])
  .filter((commit) => commit.distinct)
  .groupBy({ email: (commit) => commit.author.email })
  .aggregate({ commits: agg.count(), multiline: agg.sum((commit) => (commit.message.includes("\n") ? 1 : 0)) })
  .write(output, csv());
