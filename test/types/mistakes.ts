// Each line that ends in a comment must have a compile error that contains the comment. No other line may have one.
import { byHash, byList, csv, defineJob, defineJoin, first, from, max, sum, t, testJob, text } from "mapshard";

const Sale = t.record({ shop: t.text, amount: t.int });

defineJob({
  input: csv(Sale),
  key: t.text,
  value: t.int,
  params: { minAmount: t.int },
  outputs: { rejects: text(t.text, t.int) },
  map(sale, emit, ctx) {
    emit(sale.amount, 1); // 'number' is not assignable to parameter of type 'string'
    emit(sale.shop, sale.shop); // 'string' is not assignable to parameter of type 'number'
    emit(sale.shop); // Expected 2 arguments
    emit(sale.shpo, 1); // 'shpo' does not exist
    emit(sale.shop, ctx.params.maxAmount); // 'maxAmount' does not exist
    ctx.write.rejects(1, 1); // 'number' is not assignable to parameter of type 'string'
    ctx.write.others("a", 1); // 'others' does not exist
    ctx.count("part", ctx.partition); // 'partition' does not exist
  },
  output: text(t.text, t.int),
  reduce(shop, amounts, emit, ctx) {
    emit(shop, "many"); // 'string' is not assignable to parameter of type 'number'
    emit(shop, amounts.length); // 'length' does not exist
    emit(ctx.file, 1); // 'file' does not exist
  },
});

const job = { input: csv(Sale), key: t.text, value: t.int, map() {} };
const records = { ...job, value: Sale };

defineJob({ ...job, map: (sale) => [sale.shop, 1] }); // is not assignable to type 'CallbackResult'
defineJob({ ...job, *map() {} }); // Generator
defineJob({ ...job, map: { setup: () => 1 } }); // 'each' is missing
defineJob({ ...job, reduce: (shop) => ({ key: shop, value: 1 }) }); // is not assignable to type 'CallbackResult'
defineJob({ ...job, key: "text" }); // 'string' is not assignable to type 'Type<
defineJob({ ...job, input: "sales.csv" }); // 'string' is not assignable to type
defineJob({ ...job, reducer() {} }); // 'reducer' does not exist
defineJob({ ...job, partition: (shop) => shop }); // 'string' is not assignable to type 'number'
defineJob({ ...job, partition: byList([1, 2]) }); // 'number' is not assignable to type 'string'
defineJob({ ...job, partition: byList(["a"], (_shop, amount) => amount) }); // 'string' is not assignable to type 'number'
defineJob({ ...job, partition: byHash((_shop, amount) => amount.region) }); // 'region' does not exist
defineJob({ ...job, combine: (a, b) => `${a}${b}` }); // 'string' is not assignable to type 'number'
defineJob({ ...job, value: t.text, combine: sum }); // 'string' is not assignable to type 'number | bigint | null'
defineJob({ ...job, output: text(t.text, t.text) }); // MustTakeWhatMapEmits<string, number>
defineJob({ ...records, combine: { amount: sum } }); // 'shop' is missing
defineJob({ ...records, combine: { shop: sum, amount: sum } }); // 'string' is not assignable to type 'number | bigint | null'
defineJob({ ...records, combine: { shop: first, amount: sum, top: max } }); // 'top' does not exist
defineJob({ ...records, sortBy: ["-amuont"] }); // Did you mean '"-amount"'
defineJob({ ...records, sortBy: ["amount"], combine: first }); // NotWithCombine
defineJob({ map() {} }); // key, value
defineJob({ map() {}, reducers: 2 }); // key, value
defineJob({ key: t.text, value: t.int }); // 'map' is missing

t.int.default("none"); // 'string' is not assignable to parameter of type 'number'
t.record({ shop: "text" }); // 'string' is not assignable to type 'Type<unknown>'
testJob(defineJob(job), [{ shop: "north" }]); // 'amount' is missing

const totals = defineJob({ input: csv(Sale), key: t.text, value: t.int, map: (sale, emit) => emit(sale.shop, 1) });
const chain = defineJob({
  input: from(totals),
  key: t.text,
  value: t.text,
  map(pair, emit) {
    emit(pair.key, pair.value); // 'number' is not assignable to parameter of type 'string'
  },
});
testJob(chain, [{ key: "a", value: 1 }]); // 'key' does not exist

const join = defineJoin({
  key: t.text,
  inputs: {
    old: { input: csv(Sale), key: (sale) => sale.shop },
    now: {
      input: csv(Sale),
      key(sale) {
        return sale.shpo; // 'shpo' does not exist
      },
    },
  },
  reduce(shop, sides, emit) {
    emit(shop, sides.new.length); // 'new' does not exist
  },
});
testJob(join, { old: [] }); // 'now' is missing
const byAmount = { input: csv(Sale), key: (sale: { amount: number }) => sale.amount };
defineJoin({ key: t.text, inputs: { old: byAmount, now: byAmount }, reduce() {} }); // 'number' is not assignable to type 'string'
