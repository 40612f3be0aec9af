// No callback here has an annotation: each type must be inferred.
import {
  byHash,
  byList,
  byRange,
  csv,
  defineJob,
  first,
  type Infer,
  last,
  max,
  min,
  runJob,
  sum,
  t,
  testJob,
  text,
  type Values,
  words,
} from "mapshard";
import { expectType } from "./expect-type.js";

const Sale = t.record({ shop: t.text, amount: t.int.default(0), note: t.text.optional() });
type Sale = { shop: string; amount: number; note: string | null };

const AllTypes = t.record({
  numbers: t.tuple(t.int, t.long.desc(), t.float, t.double, t.decimal(2), t.timestamp),
  big: t.bigint,
  flag: t.boolean.optional().default(true),
  days: t.array(t.date),
  bytes: t.bytes,
  nothing: t.none,
  json: t.json<{ tags: string[] }>(),
});
declare const everything: Infer<typeof AllTypes>;
expectType(everything).is<{
  numbers: [number, number, number, number, number, number];
  big: bigint;
  flag: boolean | null;
  days: string[];
  bytes: Uint8Array;
  nothing: null;
  json: { tags: string[] };
}>();

export const fullJob = defineJob({
  input: csv(Sale),
  key: t.tuple(t.text, t.int),
  value: Sale,
  params: { minAmount: t.int.default(0), only: t.text.optional() },
  outputs: { rejects: text(t.text, t.long) },
  map(sale, emit, ctx) {
    expectType(sale).is<Sale>();
    expectType(emit).is<(key: [string, number], value: Sale) => void>();
    expectType(ctx.params.minAmount).is<number>();
    expectType(ctx.params.only).is<string | null>();
    expectType(ctx.write.rejects).is<(key: string, value: number) => void>();
    expectType([ctx.file, ctx.offset] as const).is<readonly [string, number]>();
    emit([sale.shop, 1], sale);
  },
  partition(key, value, reducers) {
    expectType(key).is<[string, number]>();
    expectType(value).is<Sale>();
    expectType(reducers).is<number>();
    return 0;
  },
  sortBy: ["shop", "-amount"],
  output: text(t.text, t.double),
  async reduce(key, sales, emit, ctx) {
    expectType(key).is<[string, number]>();
    expectType(sales).is<Values<Sale>>();
    expectType(emit).is<(key: string, value: number) => void>();
    expectType(ctx.params.minAmount).is<number>();
    expectType(ctx.partition).is<number>();
  },
});

defineJob({ map: (line) => expectType(line).is<string>(), reducers: 0 });
defineJob({ input: words(), map: (word, emit) => emit(word.length, { word }), reducers: 0 });
defineJob({
  input: text(t.int, t.date),
  map: ({ key, value }) => expectType([key, value] as const).is<readonly [number, string]>(),
  reducers: 0,
});
defineJob({
  key: t.text,
  value: t.int,
  map: (_, emit) => expectType(emit).is<(key: string, value: number) => void>(),
  reducers: 0,
});
defineJob({
  output: text(t.text, t.int),
  map: (_, emit) => expectType(emit).is<(key: string, value: number) => void>(),
  reducers: 0,
});

// The order of the fields does not matter.
defineJob({
  reduce: (key, values) => expectType([key, values.toArray()] as const).is<readonly [string, number[]]>(),
  map: (sale, emit) => emit(sale.shop, sale.amount),
  value: t.int,
  key: t.text,
  input: csv(Sale),
});

const sales = { input: csv(Sale), key: t.text, value: Sale, map() {} };

defineJob({ ...sales, partition: byHash() });
defineJob({ ...sales, partition: byRange(), reducers: 4 });
defineJob({ ...sales, partition: byList(["north", "south"]) });
defineJob({
  ...sales,
  partition: byHash((shop, sale) => expectType([shop, sale] as const).is<readonly [string, Sale]>()),
});
defineJob({
  input: csv(Sale),
  key: t.text,
  value: Sale,
  map: (sale, emit) => emit(sale.shop, sale),
  partition: byList([1, 2], (shop, sale) => {
    expectType([shop, sale] as const).is<readonly [string, Sale]>();
    return sale.amount;
  }),
  reduce: (_, values) => expectType(values).is<Values<Sale>>(),
});

defineJob({ ...sales, combine: last });
defineJob({ ...sales, value: t.bigint.optional(), combine: sum });
defineJob({ ...sales, value: t.tuple(t.int, t.text), combine: [sum, max] });
defineJob({
  ...sales,
  value: t.record({ n: t.int, range: t.record({ low: t.date, high: t.date }) }),
  combine: { n: sum, range: { low: min, high: max } },
});
defineJob({
  ...sales,
  combine(a, b) {
    expectType([a, b]).is<Sale[]>();
    return a;
  },
});
defineJob({
  input: csv(Sale),
  key: t.text,
  value: Sale,
  map: (sale, emit) => emit(sale.shop, sale),
  combine: {
    shop: first,
    amount: sum,
    note(earlier, later) {
      expectType([earlier, later]).is<(string | null)[]>();
      return earlier ?? later;
    },
  },
});

defineJob({
  key: t.text,
  value: t.int,
  params: { stopWords: t.file },
  map: {
    setup: async (ctx) => new Set([ctx.params.stopWords]),
    each(line, emit, ctx) {
      expectType(ctx.state).is<Set<string>>();
      emit(line, 1);
    },
    cleanup: (emit, ctx) => emit("size", ctx.state.size),
  },
  reduce: {
    setup: () => ({ best: 0 }),
    each(word, counts, _emit, { state }) {
      expectType([word, counts, state] as const).is<readonly [string, Values<number>, { best: number }]>();
    },
    cleanup: (_emit, { state }) => expectType(state).is<{ best: number }>(),
  },
});

export async function running() {
  const tested = await testJob(fullJob, [{ shop: "north", amount: 1, note: null }], { params: { minAmount: 1 } });
  expectType(tested.parts).is<[string, number][][]>();
  const result = await runJob("job.ts", {
    input: ["a.csv"],
    output: "out",
    onProgress: ({ fraction }) => expectType(fraction).is<number>(),
  });
  expectType(result.partitions[0].records).is<number>();
}

const Derived = Sale.omit("shop").extend({ amount: t.bigint, day: t.date });
expectType(null! as Infer<typeof Derived>).is<{ note: string | null; amount: bigint; day: string }>();
const Picked = Derived.pick("day").optional();
expectType(null! as Infer<typeof Picked>).is<{ day: string } | null>();
// @ts-expect-error `shop` has been omitted.
Derived.pick("shop");
