import { agg, csv } from "mapshard";
import { output, table } from "./table.ts";

await table
  .groupBy("id2", "id4")
  .aggregate({ r: agg.correlation("v1", "v2") })
  .map(({ id2, id4, r }) => ({ id2, id4, r2: r === null ? null : r ** 2 }))
  .write(output, csv());
