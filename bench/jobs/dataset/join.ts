import { dirname, join } from "node:path";
import { csv, Dataset, t, text } from "mapshard";

const Customer = t.record({ customer: t.int, name: t.text, city: t.text });
const Order = t.record({ id: t.int, customer: t.int, item: t.text, cents: t.int });
const [input, output] = process.argv.slice(2) as [string, string];

const customers = Dataset.read(join(dirname(input), "customers.csv"), csv(Customer, { header: false }));
await Dataset.read(input, csv(Order, { header: false }))
  .join(customers, "customer")
  .select("id", "name", "city", "item", "cents")
  .write(output, text());
