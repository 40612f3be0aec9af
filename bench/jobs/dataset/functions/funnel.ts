import { csv, Dataset, t } from "mapshard";
import { countConversions } from "../../user-functions.ts";

const Click = t.record({ user: t.text, time: t.int, action: t.text });
const [input, output] = process.argv.slice(2) as [string, string];

await Dataset.read(input, csv(Click))
  .groupBy("user")
  .mapGroups(({ user }, clicks) => [{ user, conversions: countConversions(clicks) }], { sortBy: "time" })
  .write(output, csv());
