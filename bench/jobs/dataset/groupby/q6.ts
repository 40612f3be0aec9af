import { agg, csv } from "mapshard";
import { output, table } from "./table.ts";

await table
  .groupBy("id4", "id5")
  .aggregate({ median: agg.median("v3"), stddev: agg.stddev("v3") })
  .write(output, csv());
