import { agg, csv } from "mapshard";
import { output, table } from "./table.ts";

await table
  .groupBy("id1", "id2")
  .aggregate({ v1: agg.sum("v1") })
  .write(output, csv());
