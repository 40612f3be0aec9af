import { csv } from "mapshard";
import { Sale, sumByName } from "./sales.ts";

export default sumByName(csv(Sale));
