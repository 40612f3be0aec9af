import { agg, csv } from "mapshard";
import { output, table } from "./table.ts";

await table
  .groupBy("id6")
  .aggregate({ v1: agg.sum("v1"), v2: agg.sum("v2"), v3: agg.sum("v3") })
  .write(output, csv());
