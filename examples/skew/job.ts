import { balanced, csv, defineJob, sum, t } from "mapshard";

// Computes the same result as problem.ts, without its two causes of skew.
export default defineJob({
  input: csv(t.record({ shop: t.int, amount: t.int })),
  key: t.int,
  value: t.long,
  map: (order, emit) => emit(order.shop, order.amount),
  // The combiner sums the hot key's values in the map tasks, on all cores.
  combine: sum,
  // Assigns keys by record count. The default hash sends all multiples of 10 to even partitions.
  partition: balanced(),
  reducers: 4,
});
