import { csv, Dataset, t } from "mapshard";

const Row = t.record({
  id1: t.text,
  id2: t.text,
  id3: t.text,
  id4: t.int,
  id5: t.int,
  id6: t.int,
  v1: t.int,
  v2: t.int,
  v3: t.double,
});

export const [input, output] = process.argv.slice(2) as [string, string];
export const table = Dataset.read(input, csv(Row));
