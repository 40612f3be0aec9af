import { jsonl } from "mapshard";
import { Sale, sumByName } from "./sales.ts";

export default sumByName(jsonl(Sale));
