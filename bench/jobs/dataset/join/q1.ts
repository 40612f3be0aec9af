import { csv } from "mapshard";
import { output, small, x } from "./tables.ts";

const renamed = small.map((row) => ({ id1: row.id1, small_id4: row.id4, v2: row.v2 }));
await x.join(renamed, "id1").write(output, csv());
