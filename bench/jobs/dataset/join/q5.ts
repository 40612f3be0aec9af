import { csv } from "mapshard";
import { big, output, x } from "./tables.ts";

const renamed = big.map((row) => ({
  id3: row.id3,
  big_id1: row.id1,
  big_id2: row.id2,
  big_id4: row.id4,
  big_id5: row.id5,
  big_id6: row.id6,
  v2: row.v2,
}));
await x.join(renamed, "id3").write(output, csv());
