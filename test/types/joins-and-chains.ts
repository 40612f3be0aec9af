import { csv, defineJob, defineJoin, from, jsonl, type Side, sum, t, testJob, text, words } from "mapshard";
import { expectType } from "./expect-type.js";

export const count = defineJob({
  input: words(),
  key: t.text,
  value: t.long,
  params: { least: t.int.default(1) },
  map: (word, emit) => emit(word, 1),
  combine: sum,
});

export const typed = defineJob({
  input: from(count),
  key: t.long,
  value: t.text,
  params: { top: t.int },
  map(pair, emit) {
    expectType(pair.key).is<string>();
    expectType(pair.value).is<number>();
    emit(pair.value, pair.key);
  },
  reduce: (uses, all, emit) => emit(uses > 1, all.toArray()),
  output: text(t.boolean, t.array(t.text)),
});

export const untyped = defineJob({
  input: from(typed),
  key: t.boolean,
  value: t.none,
  map({ key, value }, emit) {
    expectType(value).is<string[]>();
    emit(key, null);
  },
  reduce: (key, _values, emit) => emit(key, 1),
});

defineJob({ input: from(untyped), reducers: 0, map: ({ value }) => expectType(value).is<unknown>() });

export const join = defineJoin({
  key: t.text,
  params: { shout: t.boolean },
  inputs: {
    shops: { input: csv(t.record({ name: t.text, staff: t.int })), key: (shop) => shop.name },
    sales: { input: jsonl(t.record({ shop: t.text })), key: ({ shop }, ctx) => (ctx.params.shout ? `${shop}!` : shop) },
    mentions: { input: from(count), key: (pair) => pair.key },
    closed: { key: (line) => line.trim() },
  },
  partition: (name, _value, reducers) => name.length % reducers,
  outputs: { idle: text(t.text, t.none) },
  reduce: {
    setup: () => ({ shops: 0 }),
    each(name, { shops, sales, mentions, closed }, emit, ctx) {
      expectType(name).is<string>();
      expectType(shops).is<Side<{ name: string; staff: number }>>();
      expectType(closed).is<Side<string>>();
      for (const mention of mentions) expectType(mention.value).is<number>();
      expectType(ctx.write.idle).is<(key: string, value: null) => void>();
      emit(name, sales.length + ctx.state.shops);
    },
  },
  output: text(t.text, t.int),
});

export async function tests() {
  const chained = await testJob(typed, ["a"], { params: { least: 1, top: 2 } });
  expectType(chained.parts).is<[boolean, string[]][][]>();
  const inputs = { shops: [{ name: "a", staff: 1 }], sales: { text: "" }, mentions: ["a"], closed: [] };
  const joined = await testJob(join, inputs, { params: { shout: true, least: 2 } });
  expectType(joined.parts).is<[string, number][][]>();

  const joinedAgain = defineJoin({
    key: t.text,
    inputs: { totals: { input: from(join), key: (pair) => pair.key }, owners: { key: (line) => line } },
    reduce() {},
  });
  await testJob(joinedAgain, { ...inputs, owners: ["a"] });
}
