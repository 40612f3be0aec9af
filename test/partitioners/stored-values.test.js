// Partitioners and combine functions get keys and values as their types store them.
import { dirname } from "node:path";
import { byColumn, byHash, byList, csv, defineJob, t, testJob } from "mapshard";
import { describe, expect, test } from "vitest";

/** Runs a job that emits `pairs`. */
function runPairs(definition, pairs) {
  const job = defineJob({ key: t.none, value: t.none, map: (pair, emit) => emit(...pair), ...definition });
  return testJob(job, pairs);
}

const toPairs = (keys) => keys.map((key) => [key, null]);
const getRecordCounts = ({ partitions }) => partitions.map(({ records }) => records);
const getDirectories = ({ files }) => Object.keys(files).map(dirname).sort();
const instant = (fraction) => Temporal.Instant.from(`2024-03-01T00:00:00.${fraction}Z`);

/** A type, an emitted value, and the stored key. */
const CASES = [
  [t.decimal(2), 0.1 + 0.2, 0.3],
  [t.float, 0.1, Math.fround(0.1)],
  [t.int, -0, 0],
  [t.double.desc(), -0, 0],
  [t.text.optional(), undefined, null],
  [t.none, undefined, null],
  [t.bytes, Buffer.of(1), Uint8Array.of(1)],
  [t.array(t.decimal(1).optional()), [0.1 + 0.2, undefined], [0.3, null]],
  [t.record({ a: t.text, b: t.text.optional() }), { extra: 1, a: "x" }, { a: "x", b: null }],
  [t.record({ constructor: t.text.optional(), a: t.text }), { a: "x" }, { constructor: null, a: "x" }],
  [t.json(), { b: { d: 1, c: -0 }, a: 1, z: undefined }, { a: 1, b: { c: 0, d: 1 } }],
].map(([type, emitted, stored]) => ({ name: type.name, type, emitted, stored }));

test.each(CASES)("a job's own partitioner gets the stored key of $name", async ({ type, emitted, stored }) => {
  const keys = [];
  await runPairs({ key: type, reducers: 2, partition: (key) => keys.push(key) % 2 }, toPairs([emitted]));
  expect(keys).toEqual([stored]);
  expect(JSON.stringify(keys)).toBe(JSON.stringify([stored]));
});

test.each(CASES)("byList matches the stored form of an entry of $name", async ({ type, emitted, stored }) => {
  for (const entry of [emitted, stored]) {
    const result = await runPairs({ key: type, partition: byList([entry]) }, toPairs([emitted, stored]));
    expect(getRecordCounts(result)).toEqual([2, 0]);
  }
});

test("the fused loop normalizes too, with and without combine", async () => {
  for (const combine of [undefined, (earlier) => earlier]) {
    const job = defineJob({
      input: csv(t.record({ a: t.decimal(2), b: t.decimal(2) })),
      key: t.decimal(2),
      value: t.record({ total: t.decimal(2) }),
      map: (row, emit) => emit(row.a + row.b, { total: row.a + row.b }),
      partition: (key, { total }) => (key === 0.3 && total === 0.3 ? 0 : 1),
      reducers: 2,
      combine,
    });
    expect(getRecordCounts(await testJob(job, { text: "a,b\n0.1,0.2\n0.3,0\n0.1,0.2\n" }))).toEqual([3, 0]);
  }
});

describe("byList", () => {
  const Price = t.record({ weight: t.float, price: t.decimal(2), note: t.text.optional(), ratio: t.double });
  const PAIRS = [[null, { weight: 0.1, price: 0.3, ratio: 0.1 }]];

  test.each([
    [0.1, (_key, value) => value.weight],
    [0.1, (_key, value) => value.ratio],
    [0.1 * 3, (_key, value) => value.price],
    [null, (_key, value) => value.note?.length],
    [[0.1, 0.3], (_key, value) => [value.weight, value.price]],
    [{ b: null, a: 0.1 }, (_key, value) => ({ a: value.weight, b: value.note })],
  ])("matches the entry %j with what select returns", async (entry, select) => {
    const result = await runPairs({ value: Price, partition: byList([0.5, entry], select) }, PAIRS);
    expect(getRecordCounts(result)).toEqual([0, 1, 0]);
  });

  test("distinguishes instants", async () => {
    const definition = { key: t.instant, partition: byList([instant("000001"), instant("000002")]) };
    const result = await runPairs(definition, toPairs(["000002", "000002", "000003"].map(instant)));
    expect(getRecordCounts(result)).toEqual([0, 2, 1]);
  });

  test.each([
    [t.int, ["10"], /lists "10", which is not a key of type t.int/],
    [t.date, ["2024-3-1"], /not a key of type t.date/],
    [t.decimal(2), [0.3, 0.1 + 0.2], /lists 0.3 twice/],
  ])("rejects an entry that can never match (%#)", (key, entries, message) => {
    expect(() => runPairs({ key, partition: byList(entries) }, [])).toThrow(message);
  });
});

test("byHash(select) hashes equal contents alike", async () => {
  const selected = [
    { a: 0, b: null, at: instant("1") },
    { at: instant("100"), b: undefined, a: -0 },
  ];
  const definition = { key: t.int, reducers: 101, partition: byHash((index) => selected[index]) };
  expect(getRecordCounts(await runPairs(definition, toPairs([0, 1]))).filter(Boolean)).toEqual([2]);
});

test.each([
  [t.decimal(2), [0.1 + 0.2, 0.3], "x=0.3"],
  [t.float, [0.1, Math.fround(0.1)], "x=0.1"],
  [t.text.optional(), [undefined, null], "x=__HIVE_DEFAULT_PARTITION__"],
  [t.instant, [instant("5"), instant("500")], "x=2024-03-01T00%3A00%3A00.5Z"],
])("byColumn gives equal values one directory (%#)", async (type, values, expected) => {
  const records = values.map((x) => [null, { x }]);
  for (const [definition, pairs] of [
    [{ key: type, partition: byColumn("x") }, toPairs(values)],
    [{ key: type, partition: byColumn("x", (key) => key) }, toPairs(values)],
    [{ value: t.record({ x: type }), partition: byColumn("x") }, records],
  ])
    expect(getDirectories(await runPairs(definition, pairs))).toEqual([expected]);
});

test.each([
  [t.decimal(2).optional(), (n) => n, (value) => value],
  [t.record({ n: t.decimal(2) }).optional(), (n) => ({ n }), (value) => value.n],
  [t.array(t.array(t.decimal(2))), (n) => [[n]], (value) => value[0][0]],
])("a combine function gets its own result as stored (%#)", async (value, wrap, unwrap) => {
  const received = [];
  const combine = (earlier, later) => {
    received.push([unwrap(earlier), unwrap(later)]);
    return wrap(unwrap(earlier) + unwrap(later));
  };
  const pairs = [0.1, 0.2, 1.1 * 3].map((n) => [null, wrap(n)]);
  await runPairs({ value, combine }, pairs);
  expect(received).toEqual([
    [0.1, 0.2],
    [0.3, 3.3],
  ]);
});
