// Sales of each product over all shops: a file for each of three products, and a fourth for the rest.
import { byList, csv, defineJob, sum, t } from "mapshard";

const Sale = t.record({ product: t.text, count: t.int });

export default defineJob({
  input: csv(Sale, { header: false, delimiter: " " }),
  key: t.text,
  value: t.int,
  map: (sale, emit) => emit(sale.product, sale.count),
  combine: sum,
  partition: byList(["shoes", "hat", "stockings"]),
});
