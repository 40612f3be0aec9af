import { csv } from "mapshard";
import { output, table } from "./table.ts";

await table.groupBy("id6").top(2, "-v3").select("id6", "v3").write(output, csv());
