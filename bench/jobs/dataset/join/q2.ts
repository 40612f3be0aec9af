import { csv } from "mapshard";
import { medium, output, x } from "./tables.ts";

const renamed = medium.map((row) => ({
  id2: row.id2,
  medium_id1: row.id1,
  medium_id4: row.id4,
  medium_id5: row.id5,
  v2: row.v2,
}));
await x.join(renamed, "id2").write(output, csv());
