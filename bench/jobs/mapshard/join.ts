import { csv, defineJoin, t, text } from "mapshard";

const Customer = t.record({ id: t.int, name: t.text, city: t.text });
const Order = t.record({ id: t.int, customer: t.int, item: t.text, cents: t.int });

export default defineJoin({
  key: t.int,
  inputs: {
    customers: { input: csv(Customer, { header: false }), key: (customer) => customer.id },
    orders: { input: csv(Order, { header: false }), key: (order) => order.customer },
  },
  reduce(_id, { customers, orders }, emit) {
    for (const { name, city } of customers) {
      for (const { id, item, cents } of orders) emit(id, { name, city, item, cents });
    }
  },
  independentKeys: true,
  output: text(t.int, t.record({ name: t.text, city: t.text, item: t.text, cents: t.int })),
});
