import { parquet } from "mapshard";
import { Sale, sumByName } from "./sales.ts";

export default sumByName(parquet(Sale));
