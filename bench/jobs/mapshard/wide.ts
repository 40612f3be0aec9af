import type { OutputFormat, Partitioner, Type } from "mapshard";
import { balanced, byColumn, csv, defineJob, type Infer, jsonl, parquet, sum, t } from "mapshard";

const Order = t.record({ id: t.int, customer: t.int, city: t.text, item: t.text, cents: t.int });
type Order = Infer<typeof Order>;

const createCsvFormat = <Row extends object>(type: Type<Row>) => csv(type, { header: false });
const orders = createCsvFormat(Order);
const sumOptions = { value: t.long, combine: sum };

const defineCopyJob = <Row extends object>(
  type: Type<Row>,
  output: OutputFormat<unknown, Row> = createCsvFormat(type),
) => defineJob({ input: createCsvFormat(type), map: (row, emit) => emit(null, row), reducers: 0, output });

const definePartitionJob = (partition: Partitioner<number, Order>) =>
  defineJob({
    input: orders,
    key: t.int,
    value: Order,
    map: (order, emit) => emit(order.customer, order),
    partition,
    reducers: 8,
    output: orders,
  });

const perCustomer = { input: orders, key: t.int, reducers: 8 };

function sumValues(values: Iterable<number>): number {
  let result = 0;
  for (const value of values) result += value;
  return result;
}

const jobs = {
  "split-words": () =>
    defineJob({
      key: t.text,
      ...sumOptions,
      map(line, emit) {
        for (const word of line.split(" ")) emit(word, 1);
      },
    }),
  "by-city": () =>
    defineJob({ input: orders, key: t.text, ...sumOptions, map: ({ city, cents }, emit) => emit(city, cents) }),
  "descending-keys": () =>
    defineJob({
      input: orders,
      key: t.tuple(t.int.desc(), t.text.desc()),
      value: t.int,
      map: ({ id, item, cents }, emit) => emit([cents, item], id),
    }),

  "own-combine": () =>
    defineJob({
      ...perCustomer,
      value: t.record({ count: t.int, top: t.int }),
      map: ({ customer, cents }, emit) => emit(customer, { count: 1, top: cents }),
      combine: (a, b) => ({ count: a.count + b.count, top: Math.max(a.top, b.top) }),
    }),
  reduce: () =>
    defineJob({
      ...perCustomer,
      value: t.int,
      map: ({ customer, cents }, emit) => emit(customer, cents),
      reduce: (customer, amounts, emit) => emit(customer, sumValues(amounts)),
    }),
  "record-values": () =>
    defineJob({
      ...perCustomer,
      value: Order,
      map: (order, emit) => emit(order.customer, order),
      reduce(customer, customerOrders, emit) {
        const all = customerOrders.toArray();
        for (const { city, item } of all) emit(customer, { city, item, orders: all.length });
      },
    }),

  "40-columns": () =>
    defineCopyJob(
      t.record(Object.fromEntries(Array.from({ length: 40 }, (_, i) => [`c${i}`, i % 4 === 0 ? t.text : t.int]))),
    ),
  timestamps: () => defineCopyJob(t.record({ day: t.date, at: t.timestamp, amount: t.int })),
  numbers: () => defineCopyJob(t.record({ serial: t.long, offset: t.int, level: t.double, drift: t.float })),

  "to-csv": () => defineCopyJob(Order),
  "to-jsonl": () => defineCopyJob(Order, jsonl(Order)),
  "to-parquet": () => defineCopyJob(Order, parquet(Order)),

  "by-column": () => definePartitionJob(byColumn("city")),
  balanced: () => definePartitionJob(balanced()),
  "async-map": () =>
    defineJob({
      input: orders,
      key: t.text,
      ...sumOptions,
      map: async ({ city, cents }, emit) => emit(city, await cents),
    }),
};

export default jobs[process.env.WORKLOAD as keyof typeof jobs]();
