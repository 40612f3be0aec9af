// Adds each order's city from an HTTP API, with at most 50 concurrent requests. The output keeps the input order.
// Usage: node server.js, then node pipeline.ts http://127.0.0.1:8080
import { csv, Dataset, t } from "mapshard";

const Order = t.record({ id: t.int, postcode: t.text });
const [apiUrl] = process.argv.slice(2);

async function fetchCity(postcode: string): Promise<string | null> {
  const response = await fetch(`${apiUrl}/postcodes/${encodeURIComponent(postcode)}`);
  if (!response.ok) throw new Error(`GET ${response.url} returned status ${response.status}.`);
  return ((await response.json()) as { city: string | null }).city;
}

await Dataset.read("orders.csv", csv(Order))
  .mapAsync(async (order) => ({ ...order, city: await fetchCity(order.postcode) }), { concurrency: 50 })
  .write("-");
