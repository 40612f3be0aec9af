import { csv, Dataset, t, text } from "mapshard";

const Visit = t.record({ user: t.text, time: t.long, page: t.text });
const SESSION_TIMEOUT_SECONDS = 1800;
const [input, output] = process.argv.slice(2) as [string, string];

await Dataset.read(input, csv(Visit, { header: false }))
  .groupBy("user")
  .mapGroups(
    ({ user }, visits) => {
      let sessions = 0;
      let previous = -Infinity;
      for (const { time } of visits) {
        if (time - previous > SESSION_TIMEOUT_SECONDS) sessions++;
        previous = time;
      }
      return [{ user, sessions }];
    },
    { sortBy: "time" },
  )
  .write(output, text());
