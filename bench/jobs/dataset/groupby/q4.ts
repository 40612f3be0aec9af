import { agg, csv } from "mapshard";
import { output, table } from "./table.ts";

await table
  .groupBy("id4")
  .aggregate({ v1: agg.mean("v1"), v2: agg.mean("v2"), v3: agg.mean("v3") })
  .write(output, csv());
