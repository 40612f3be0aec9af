// Usage: node orders.js 100000 > orders.csv. Shop IDs are multiples of 10, and shop 10 has 60% of the orders.
const orderCount = Number(process.argv[2] ?? 100_000);
const BATCH_SIZE = 10_000;

console.log("shop,amount");
for (let first = 0; first < orderCount; first += BATCH_SIZE) {
  const orders = Array.from({ length: Math.min(BATCH_SIZE, orderCount - first) }, (_, index) => {
    const order = first + index;
    return `${order % 5 < 3 ? 10 : 20 + (order % 199) * 10},${1 + (order % 97)}`;
  });
  console.log(orders.join("\n"));
}
