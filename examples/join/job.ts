// Order count and total per customer: a left outer join. Orders of unknown customers go to a side output.
import { csv, defineJoin, t, text } from "mapshard";

const Customer = t.record({ id: t.int, name: t.text });
const Order = t.record({ id: t.text, customerId: t.int, cents: t.long });

export default defineJoin({
  key: t.int,
  inputs: {
    customers: { input: csv(Customer), key: (customer) => customer.id },
    orders: { input: csv(Order), key: (order) => order.customerId },
  },
  outputs: { orphans: text(t.none, Order) },
  reduce(id, { customers, orders }, emit, ctx) {
    if (customers.length === 0) for (const order of orders) ctx.write.orphans(null, order);
    for (const { name } of customers) {
      let cents = 0;
      for (const order of orders) cents += order.cents;
      emit(id, [name, orders.length, cents]);
    }
  },
});
