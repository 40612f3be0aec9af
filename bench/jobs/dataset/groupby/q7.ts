import { agg, csv } from "mapshard";
import { output, table } from "./table.ts";

await table
  .groupBy("id3")
  .aggregate({ maxV1: agg.max("v1"), minV2: agg.min("v2") })
  .map(({ id3, maxV1, minV2 }) => ({ id3, range: maxV1 - minV2 }))
  .write(output, csv());
