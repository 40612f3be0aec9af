import { Dataset, text } from "mapshard";

const [input, output] = process.argv.slice(2) as [string, string];

await Dataset.read(input, text()).sortBy("key").write(output, text());
