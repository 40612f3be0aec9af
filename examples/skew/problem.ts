import { csv, defineJob, t } from "mapshard";

// Revenue by shop. The result is correct, but every order is shuffled, and most go to one reducer.
export default defineJob({
  input: csv(t.record({ shop: t.int, amount: t.int })),
  key: t.int,
  value: t.long,
  map: (order, emit) => emit(order.shop, order.amount),
  reducers: 4,
  reduce(shop, amounts, emit) {
    let revenue = 0;
    for (const amount of amounts) revenue += amount;
    emit(shop, revenue);
  },
});
