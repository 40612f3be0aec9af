import { agg, csv } from "mapshard";
import { output, table } from "./table.ts";

await table
  .groupBy("id1", "id2", "id3", "id4", "id5", "id6")
  .aggregate({ v3: agg.sum("v3"), count: agg.count() })
  .write(output, csv());
