import { csv, Dataset, t } from "mapshard";

const [directory, outputPath] = process.argv.slice(2) as [string, string];
export const output = outputPath;

const Small = t.record({ id1: t.int, id4: t.text, v2: t.double });
const Medium = t.record({ id1: t.int, id2: t.int, id4: t.text, id5: t.text, v2: t.double });
const ids = { id1: t.int, id2: t.int, id3: t.int, id4: t.text, id5: t.text, id6: t.text };

export const x = Dataset.read(`${directory}/x.csv`, csv(t.record({ ...ids, v1: t.double })));
export const small = Dataset.read(`${directory}/small.csv`, csv(Small));
export const medium = Dataset.read(`${directory}/medium.csv`, csv(Medium));
export const big = Dataset.read(`${directory}/big.csv`, csv(t.record({ ...ids, v2: t.double })));
