import { defineInput } from "./define-input.js";
import { LOWER } from "./random.js";

const ORDER_COUNT = 16e6;
const ORDERS_PER_CUSTOMER = 16;

const customers = defineInput("customers.csv", ORDER_COUNT / ORDERS_PER_CUSTOMER, (random) => {
  const cities = random.generateWords(2000, LOWER, 5, 12);
  return (row) => `${row + 1},${random.generateText(LOWER, 12)},${random.pickItem(cities)}`;
});

const orders = defineInput("orders.csv", ORDER_COUNT, (random, rowCount) => {
  const items = random.generateWords(20_000, LOWER, 5, 12);
  return (row) =>
    `${row + 1},${random.nextInt(1, Math.ceil(rowCount / ORDERS_PER_CUSTOMER))},${random.pickItem(items)},${random.nextInt(1, 9999)}`;
});

/** `id,customer,item,cents`, with `customers.csv` (`id,name,city`) in the same directory. */
export const ordersAndCustomers = async (options) => (await customers(options)) && orders(options);
