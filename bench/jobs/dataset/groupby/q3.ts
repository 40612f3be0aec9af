import { agg, csv } from "mapshard";
import { output, table } from "./table.ts";

await table
  .groupBy("id3")
  .aggregate({ v1: agg.sum("v1"), v3: agg.mean("v3") })
  .write(output, csv());
