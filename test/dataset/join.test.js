import { hash } from "node:crypto";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { agg, csv, Dataset, jsonl, t } from "mapshard";
import { describe, expect, test } from "vitest";
import { createTempDirectory, generateLines, MIN_MEMORY } from "../support/jobs.js";

const JOIN_TYPES = ["inner", "left", "right", "full", "semi", "anti"];
const STRATEGIES = ["hash", "merge"];
const CASES = JOIN_TYPES.flatMap((type) => STRATEGIES.map((strategy) => ({ type, strategy }))).filter(
  ({ type, strategy }) => type !== "full" || strategy !== "hash",
);

const formatRow = (row) => JSON.stringify(row, (_name, value) => (typeof value === "bigint" ? `${value}n` : value));
/** The order of the rows is unspecified, but that of their columns is not. */
const sortRows = (rows) => rows.map(formatRow).sort();
const getPlan = (dataset) => dataset.explain({ onLog() {} });

function readRows(rows, fields) {
  const directory = createTempDirectory({ "rows.jsonl": rows.map((row) => `${JSON.stringify(row)}\n`).join("") });
  return Dataset.read(join(directory, "rows.jsonl"), jsonl(t.record(fields)));
}

function readCsv(text, fields) {
  return Dataset.read(join(createTempDirectory({ "rows.csv": text }), "rows.csv"), csv(t.record(fields)));
}

/** The planner knows nothing of what `flatMap` returns. */
const eraseSchema = (dataset) => dataset.flatMap((row) => [row]);
const createUntyped = (rows) => eraseSchema(Dataset.from(rows));

/** A nested-loop join on columns that have one name on both sides. */
function joinNaively(leftRows, rightRows, columns, type) {
  const isMatch = (left, right) => columns.every((name) => left[name] != null && left[name] === right[name]);
  const hasMatch = (left) => rightRows.some((right) => isMatch(left, right));
  if (type === "semi" || type === "anti") return leftRows.filter((left) => hasMatch(left) === (type === "semi"));
  const createNullRow = (rows) => Object.fromEntries(Object.keys(rows[0]).map((name) => [name, null]));
  const matches = leftRows.flatMap((left) =>
    rightRows.filter((right) => isMatch(left, right)).map((right) => ({ ...left, ...right })),
  );
  const leftOnly = leftRows.filter((left) => !hasMatch(left));
  const rightOnly = rightRows.filter((right) => !leftRows.some((left) => isMatch(left, right)));
  return [
    ...matches,
    ...(["left", "full"].includes(type)
      ? leftOnly.map((left) => ({ ...left, ...createNullRow(rightRows), ...left }))
      : []),
    ...(["right", "full"].includes(type) ? rightOnly.map((right) => ({ ...createNullRow(leftRows), ...right })) : []),
  ];
}

const ORDER_FIELDS = { item: t.text, id: t.int.optional(), shop: t.text.optional() };
const ORDERS = [
  { item: "tea", id: 1, shop: "北" },
  { item: "rice", id: 2, shop: "south" },
  { item: "salt", id: null, shop: "south" },
  { item: "crème", id: 1, shop: "south" },
  { item: "oil", id: -7, shop: null },
  { item: "flour", id: 0, shop: "北" },
];
const CUSTOMER_FIELDS = { id: t.long.optional(), shop: t.text.optional(), name: t.text };
const CUSTOMERS = [
  { id: 1, shop: "北", name: "Ann" },
  { id: null, shop: "south", name: "Bo" },
  { id: 1, shop: "北", name: "Çem" },
  { id: 2 ** 40, shop: "south", name: "Di" },
  { id: -7, shop: null, name: "Ed" },
  { id: 0, shop: "north", name: "Flo" },
];
const omitShop = ({ shop, ...row }) => row;

describe.each(CASES)("$type join by $strategy", (options) => {
  const { type } = options;

  test("agrees with a nested loop, with and without schemas", async () => {
    const orders = readRows(ORDERS, ORDER_FIELDS);
    const customers = readRows(CUSTOMERS, CUSTOMER_FIELDS);
    for (const [columns, right, rightRows] of [
      [["id"], customers.select("id", "name"), CUSTOMERS.map(omitShop)],
      [["shop", "id"], customers, CUSTOMERS],
    ]) {
      const expected = sortRows(joinNaively(ORDERS, rightRows, columns, type));
      expect(sortRows(await orders.join(right, columns, options).toArray())).toEqual(expected);
      expect(sortRows(await orders.join(eraseSchema(right), columns, options).toArray())).toEqual(expected);
      expect(sortRows(await eraseSchema(orders).join(right, columns, options).toArray())).toEqual(expected);
    }
  });

  test("pruning changes neither the values nor the order", async () => {
    const orders = createUntyped([...ORDERS.map(omitShop), { id: 9, note: "late" }, { item: "gum" }]);
    const joined = orders.join(createUntyped([...CUSTOMERS.map(omitShop), { id: 2 }, { age: 3 }]), "id", options);
    const expected = (await joined.toArray()).map(({ id, note, name, age }) => ({ id, note, name, age }));
    expect(await joined.select("id", "note", "name", "age").toArray()).toStrictEqual(expected);
    expect(await joined.map(() => 1).toArray()).toHaveLength(expected.length);
  });

  test("either side can be empty", async () => {
    const left = readRows([{ id: 1, a: 2 }], { id: t.int, a: t.int });
    const right = readRows([{ id: 1, b: 3 }], { id: t.int, b: t.int });
    const clear = (dataset) => dataset.filter(() => false);
    const leftOnly = { left: [{ id: 1, a: 2, b: null }], full: [{ id: 1, a: 2, b: null }], anti: [{ id: 1, a: 2 }] };
    const rightOnly = { right: [{ id: 1, a: null, b: 3 }], full: [{ id: 1, a: null, b: 3 }] };
    expect(await left.join(clear(right), "id", options).toArray()).toEqual(leftOnly[type] ?? []);
    expect(await clear(left).join(right, "id", options).toArray()).toEqual(rightOnly[type] ?? []);
    expect(await Dataset.from([]).join(Dataset.from([]), "id", options).toArray()).toEqual([]);
  });
});

describe.each(STRATEGIES)("by %s", (strategy) => {
  const listMatches = async (left, right) =>
    (await left.join(right, "id", { strategy }).toArray()).map(({ a, b }) => `${a}=${b}`).sort();

  test("numeric types match by value", async () => {
    const integers = readCsv("id,a\n1,one\n-2,minus\n3,three\n", { id: t.int, a: t.text });
    const text = "id,b\n1,one\n-2,minus\n4,four\n";
    for (const id of [t.long, t.bigint, t.decimal(2), t.double, t.float])
      expect(await listMatches(integers, readCsv(text, { id, b: t.text }))).toEqual(["minus=minus", "one=one"]);
    const decimals = readCsv("id,a\n0.1,tenth\n2.5,half\n", { id: t.decimal(1), a: t.text });
    const cents = readCsv("id,b\n0.10,tenth\n2.51,other\n", { id: t.decimal(2), b: t.text });
    expect(await listMatches(decimals, cents)).toEqual(["tenth=tenth"]);
  });

  test("computed keys match by value", async () => {
    const pairs = [
      [1, 1n],
      [-0, 0],
      [NaN, NaN],
      [2 ** 31, 2n ** 31n],
      [2n ** 60n, 2 ** 60],
      [2n ** 80n + 1n, 2n ** 80n + 1n],
      ["1", "1"],
      ["", ""],
      ["\ud800", "\ud800"],
      [true, true],
      [new Date(1), new Date(1)],
      [
        [1, null],
        [1n, null],
      ],
      [
        { x: 1, y: null },
        { y: null, x: 1 },
      ],
    ];
    const left = [...pairs.map(([id], a) => ({ id, a })), { id: 2 ** 53, a: "none" }, { id: undefined }, { id: null }];
    const right = [...pairs.map(([, id], b) => ({ id, b })), { id: 2n ** 53n + 1n }, { id: undefined }, { id: null }];
    expect(await listMatches(Dataset.from(left), Dataset.from(right))).toEqual(
      pairs.map((_, index) => `${index}=${index}`).sort(),
    );
  });

  test("text joined to numbers is an error", async () => {
    const numbers = readRows([{ id: 1 }], { id: t.int });
    const texts = readRows([{ id: "1" }], { id: t.text });
    const message = 'the left column "id" has numbers, but the right column "id" has text';
    await expect(getPlan(numbers.join(texts, "id", { strategy }))).rejects.toThrow(message);
    for (const [left, right] of [
      [eraseSchema(numbers), texts],
      [numbers, eraseSchema(texts)],
      [eraseSchema(numbers), eraseSchema(texts)],
    ])
      await expect(left.join(right, "id", { strategy }).toArray()).rejects.toThrow(message);
    const mixed = createUntyped([{ id: "1" }, { id: 1 }]);
    expect(await mixed.join(numbers, "id", { strategy }).toArray()).toEqual([{ id: 1 }]);
  });

  test("a column on both sides is an error", async () => {
    const people = readRows([{ id: 1, name: "Ann" }], { id: t.int, name: t.text });
    const message = 'Both sides of join have the column "name"';
    await expect(getPlan(people.join(people, "id", { strategy }).select("id"))).rejects.toThrow(message);
    const joined = people.join(eraseSchema(people), "id", { strategy });
    await expect(joined.toArray()).rejects.toThrow(message);
    await expect(joined.select("name").toArray()).rejects.toThrow(message);
    expect(await people.join(people, "id", { type: "semi", strategy }).toArray()).toEqual([{ id: 1, name: "Ann" }]);
  });

  test("a self-join on two names keeps both columns", async () => {
    const rows = [
      { id: 1, managerId: null },
      { id: 2, managerId: 1 },
    ];
    const people = readRows(rows, { id: t.int, managerId: t.int.optional() }).filter(({ id }) => id > 0);
    const managers = people.map(({ id }) => ({ manager: id }));
    const joined = people.join(managers, { left: "managerId", right: "manager" }, { type: "left", strategy });
    expect(sortRows(await joined.toArray())).toEqual(sortRows(rows.map((row) => ({ ...row, manager: row.managerId }))));
  });

  test("columns can have any name", async () => {
    const left = JSON.parse('[{"a b": 1, "__proto__": "x"}, {"a b": 2}, {"a b": 3}]');
    const right = JSON.parse('[{"a b": 1, "constructor": "y"}, {"a b": 2}]');
    const joined = createUntyped(left).join(createUntyped(right), "a b", { type: "left", strategy });
    const expected = ['{"a b":1,"__proto__":"x","constructor":"y"}', '{"a b":2}', '{"a b":3,"constructor":null}'];
    expect(sortRows(await joined.toArray())).toEqual(expected);
    expect(sortRows(await joined.select("a b", "__proto__", "constructor").toArray())).toEqual(expected);
  });

  test("a side without a schema that a filter leaves empty has the columns of its source", async () => {
    const directory = createTempDirectory({ "people.jsonl": '{"id":2,"name":"Bo"}\n' });
    const orders = Dataset.from([{ id: 1, item: "tea" }]);
    for (const people of [Dataset.from([{ id: 2, name: "Bo" }]), Dataset.read(join(directory, "people.jsonl"))]) {
      const joined = orders.join(
        people.filter(({ id }) => id > 2),
        "id",
        { type: "left", strategy },
      );
      expect(await joined.toArray()).toEqual([{ id: 1, item: "tea", name: null }]);
      expect(await joined.select("name").toArray()).toEqual([{ name: null }]);
    }
  });

  test("a side that a callback leaves empty has the columns of its literals, and those that later steps name", async () => {
    const orders = Dataset.from([{ id: 1, item: "tea" }]).select("id", "item");
    const people = createUntyped([{ id: 2, tags: [] }]);
    const joinLeft = (right) => orders.join(right, "id", { type: "left", strategy });
    const tagged = people.flatMap((person) => person.tags.map((tag) => ({ ...person, tag })));
    expect(await joinLeft(tagged).toArray()).toStrictEqual([{ id: 1, item: "tea", tags: null, tag: null }]);
    const generated = people.flatMap(function* ({ id, tags }) {
      for (const tag of tags) yield { id, tag };
    });
    expect(await joinLeft(generated).toArray()).toStrictEqual([{ id: 1, item: "tea", tag: null }]);
    const opaque = joinLeft(people.flatMap((person) => person.tags));
    expect(await opaque.select("item", "tag").toArray()).toStrictEqual([{ item: "tea", tag: null }]);
  });

  test("a bad record of a side without a schema counts once", async () => {
    const directory = createTempDirectory({ "people.jsonl": '{"id":2,"name":"Bo"}\n{"id":\n' });
    const people = Dataset.read(join(directory, "people.jsonl"));
    const joined = Dataset.from([{ id: 1 }]).join(people, "id", { type: "left", strategy });
    expect(await joined.toArray({ maxBadRecords: 1, onLog() {} })).toEqual([{ id: 1, name: null }]);
  });

  test("text that is only copied, and text that a callback reads, are unchanged by the join", async () => {
    const texts = ["", "plain", "crème 北 😀", 'a\t"b",\n\u0000\u0001', "x".repeat(20_000)];
    const leftRows = [0, 0, 1, 2, 3, 4, 9].map((id, index) => ({ index, id, item: texts[index % texts.length] }));
    const rightRows = [0, 0, 1, 2, 3, 4].map((id, index) => ({
      id,
      name: texts[index % texts.length],
      note: texts[index + 1] ?? null,
    }));
    const left = readRows(leftRows, { index: t.int, id: t.int, item: t.text });
    const right = readRows(rightRows, { id: t.int, name: t.text, note: t.text.optional() });
    const joined = left.join(right, "id", { type: "left", strategy });
    const expected = joinNaively(leftRows, rightRows, ["id"], "left");
    expect(sortRows(await joined.sortBy("index").toArray())).toEqual(sortRows(expected));
    const hasName = (row) => typeof row.name === "string" && row.name.length > 0;
    expect(sortRows(await joined.filter(hasName).sortBy("note").toArray())).toEqual(sortRows(expected.filter(hasName)));

    const rankRows = texts.map((name, rank) => ({ name, rank }));
    const ranked = joined.join(readRows(rankRows, { name: t.text, rank: t.int }), "name", { strategy });
    expect(sortRows(await ranked.sortBy("index").toArray())).toEqual(
      sortRows(joinNaively(expected, rankRows, ["name"], "inner")),
    );
  });

  test("a row that is not an object is an error", async () => {
    const joined = Dataset.from([1]).join(Dataset.from([{ id: 1 }]), "id", { strategy });
    await expect(joined.toArray()).rejects.toThrow("its left side has the row 1");
  });

  test("the matches of one row are sampled independently", async () => {
    const left = Dataset.from(Array.from({ length: 2 }, (_, a) => ({ id: 1, a })));
    const right = Dataset.from(Array.from({ length: 500 }, (_, b) => ({ id: 1, b })));
    const sample = left.join(right, "id", { strategy }).sample(0.5);
    const rows = await sample.toArray();
    for (const a of [0, 1]) expect(Math.abs(rows.filter((row) => row.a === a).length - 250)).toBeLessThan(50);
    expect(await sample.select("b").toArray()).toEqual(rows.map(({ b }) => ({ b })));
  });
});

test("explain shows the strategy, its reason and the columns of both sides", async () => {
  const orders = readRows(ORDERS, ORDER_FIELDS);
  const customers = readRows(CUSTOMERS.map(omitShop), { id: t.long.optional(), name: t.text, age: t.int.optional() });
  const plan = await getPlan(orders.join(customers, "id").select("name"));
  expect(plan).toMatch(
    /inner join on id: broadcast hash of the right side, because the estimated sizes are .* on the left/,
  );
  expect(plan).toMatch(/: columns id, name\n.*: columns id\n/s);
  expect(await getPlan(orders.join(customers, "id", { type: "full" }))).toContain("sort-merge, because a full join");
});

test("the smaller side of an inner join is hashed, and no side that keeps its unmatched rows", async () => {
  const small = readCsv("id\n1\n", { id: t.int });
  const large = readCsv(`id\n${"1234567\n".repeat(200_000)}`, { id: t.int });
  const huge = large.union(
    ...Array.from({ length: 24 }, () => readCsv(`id\n${"1234567\n".repeat(200_000)}`, { id: t.int })),
  );
  expect(await getPlan(small.join(large, "id"))).toContain("hash of the left side");
  expect(await getPlan(large.join(small, "id"))).toContain("hash of the right side");
  expect(await getPlan(small.join(huge, "id", { type: "left" }))).toContain("the right side is hashed only up to 32");
});

test("the build side is chosen by the size that filters, aggregates and joins are expected to leave", async () => {
  const readTable = (name, rowCount) =>
    readCsv(`id,${name}\n${"1234567,1\n".repeat(rowCount)}`, { id: t.int, [name]: t.int });
  const [orders, items] = [readTable("priority", 150_000), readTable("quantity", 400_000)];
  const getBuildSide = async (right) => (await getPlan(orders.join(right, "id"))).match(/hash of the (\w+)/g).at(-1);
  const parts = readCsv("id,kind\n1,2\n", { id: t.int, kind: t.int }).filter((part) => part.kind === 2);
  for (const right of [items, items.filter((item) => item.quantity !== 0)])
    expect(await getBuildSide(right)).toBe("hash of the left");
  for (const right of [
    items.filter((item) => item.quantity > 1 && item.quantity < 5),
    items.groupBy("id").aggregate({ total: agg.sum("quantity") }),
    items.join(parts, "id"),
    items.limit(10),
  ])
    expect(await getBuildSide(right)).toBe("hash of the right");
});

describe("a large side of a sort-merge join is first filtered by the keys of a small one", () => {
  function readTables() {
    const lines = generateLines(34_000, (index) => `${index % 5000},${index},${"x".repeat(1000)}`);
    const events = readCsv(`id,event,note\n${lines}`, { id: t.int, event: t.int, note: t.text });
    const userLines = "id,name\n7,Al\n,Bo\nbad,Cy\n7,Di\n9999,Ed\n42,Flo\n";
    return [readCsv(userLines, { id: t.int.optional(), name: t.text }), events.select("id", "event")];
  }

  test.each(["left", "semi", "anti", "right"])(
    "in a %s join, which keeps its rows and its one bad record",
    async (type) => {
      const [left, right] = type === "right" ? readTables().reverse() : readTables();
      const options = { maxBadRecords: 1, onLog() {} };
      const [reduced, merged] = [undefined, "merge"].map((strategy) => left.join(right, "id", { type, strategy }));
      expect(await getPlan(reduced)).toContain("rows that cannot match");
      expect(await getPlan(merged)).not.toContain("rows that cannot match");
      expect(sortRows(await reduced.toArray(options))).toEqual(sortRows(await merged.toArray(options)));
    },
  );

  test("and then hashed, if a filter of the small side leaves little of it", async () => {
    const [users, events] = readTables();
    const joined = users.filter((user) => user.name === "Flo").join(events, "id", { type: "left" });
    expect(await getPlan(joined)).toContain("left join on id: broadcast hash of the right side");
    expect(await joined.count({ maxBadRecords: 1, onLog() {} })).toBe(7);
  });

  test("also in an inner join, if only the keys of its filtered side are small enough to hash", async () => {
    const [, events] = readTables();
    const left = events.union(...Array(10).fill(events)).filter((row) => row.event === 42);
    const right = events.union(events).map(({ id, event }) => ({ id, other: event }));
    const [reduced, merged] = [undefined, "merge"].map((strategy) => left.join(right, "id", { strategy }));
    expect(await getPlan(reduced)).toContain("rows that cannot match");
    expect(sortRows(await reduced.toArray())).toEqual(sortRows(await merged.toArray()));
  });

  test("but not in a full join", async () => {
    const [users, events] = readTables();
    expect(await getPlan(users.join(events, "id", { type: "full" }))).not.toContain("rows that cannot match");
  });
});

test("the stage that aggregates a hashed side also stores it", async () => {
  const orders = readRows(ORDERS, ORDER_FIELDS);
  const joined = orders.join(orders.groupBy("shop").aggregate({ orderCount: agg.count() }), "shop");
  expect(await getPlan(joined)).toMatch(/^2 stages/);
  expect(await joined.map((row) => row.orderCount).toArray()).toEqual([2, 3, 3, 3, 2]);
});

describe("a filter after a join", () => {
  const readSides = () => [
    readRows(ORDERS.map(omitShop), { item: t.text, id: t.int.optional() }),
    readRows([...CUSTOMERS.map(omitShop), { id: 50, name: null }], { id: t.long.optional(), name: t.text.optional() }),
  ];

  test.each(CASES)("keeps the same rows of a $type join by $strategy, in the same order", async (options) => {
    const [orders, customers] = readSides();
    const joined = orders.join(customers, "id", options);
    const excluded = "Ann";
    const isKept = (row) => row.item !== "tea" && row.name !== excluded && row.id !== 0;
    expect(await joined.filter(isKept).toArray()).toEqual((await joined.toArray()).filter(isKept));
  });

  test("tests each side for what a disjunction implies of it", async () => {
    const [orders, customers] = readSides();
    const joined = orders.join(customers, "id");
    const isKept = ({ item, name }) => (item === "tea" && name === "Ann") || (name === "Ed" && item !== "tea");
    const { stages } = await joined.filter(isKept).write(join(createTempDirectory(), "out"), csv());
    expect(stages[0].counters.MAP_OUTPUT_RECORDS).toBe(2);
    for (const callback of [
      isKept,
      (row) => row.item === "tea" || row.name === "Ed",
      (row) => !(row.id > 0 && row.name < "B"),
    ])
      expect(await joined.filter(callback).toArray()).toEqual((await joined.toArray()).filter(callback));
  });

  test("shrinks the stored side, and does not fail on a row that matches nothing", async () => {
    const [orders, customers] = readSides();
    const joined = orders.join(customers, "id").filter((row) => row.name.length === 2 && row.item !== "oil");
    const { stages, counters } = await joined.write(join(createTempDirectory(), "out"), csv());
    // Di, Ed and the row on which the term throws. Bo has a null key.
    expect([stages[0].counters.MAP_OUTPUT_RECORDS, counters.MAP_OUTPUT_RECORDS]).toEqual([3, 0]);
  });
});

test("a semi join stores a repeated key once", async () => {
  const right = readCsv(`id\n${generateLines(1000, (index) => index % 3)}`, { id: t.int });
  const joined = readCsv("id\n2\n3\n", { id: t.int }).join(right, "id", { type: "semi" });
  const { stages, counters } = await joined.write(join(createTempDirectory(), "out"), csv());
  expect([stages[0].counters.MAP_OUTPUT_RECORDS, counters.MAP_OUTPUT_RECORDS]).toEqual([3, 1]);
});

test("the reader's loop leaves only the rows with several matches to the unfused code, in order", async () => {
  const probeRows = Array.from({ length: 300 }, (_, index) => ({ id: index % 7, index }));
  const buildRows = [1, 2, 2, 4, 5, 2, 5].map((id, rank) => ({ id, rank }));
  const [probe, build] = [
    readRows(probeRows, { id: t.int, index: t.int }),
    readRows(buildRows, { id: t.int, rank: t.int }),
  ];
  const probeCsv = readCsv(`id,index\n${generateLines(300, (index) => `${index % 7},${index}`)}`, {
    id: t.int,
    index: t.int,
  });
  for (const left of [probe, probeCsv])
    expect(await left.join(build, "id").toArray()).toEqual(joinNaively(probeRows, buildRows, ["id"], "inner"));
});

test("keys with equal hashes, and keys with many rows, keep their rows apart and in order", async () => {
  // 300,000 keys have about ten collisions of a 32-bit hash.
  const keys = Dataset.from([0]).flatMap(function* () {
    for (let index = 0; index < 300_000; index++) yield { id: index % 2 === 0 ? index : `key ${index}`, index };
  });
  const pairs = keys.join(
    keys.map(({ id, index }) => ({ id, other: index })),
    "id",
  );
  const distances = await pairs.map(({ index, other }) => index - other).toArray();
  expect([distances.length, distances.filter(Boolean)]).toEqual([300_000, []]);

  const repeats = Dataset.from(Array.from({ length: 40_000 }, (_, index) => ({ id: "hot", index })));
  const joined = Dataset.from([{ id: "hot" }]).join(repeats, "id", { type: "left" });
  expect(await joined.map(({ index }) => index).toArray()).toEqual([...Array(40_000).keys()]);
  expect(await joined.map(() => 1).toArray()).toHaveLength(40_000);
});

test("a table that spills gives the same rows in the same order", async () => {
  const build = readCsv("seed\n0\n", { seed: t.int }).flatMap(function* () {
    for (let index = 0; index < 40_000; index++)
      yield { id: index % 4 === 0 ? "hot" : index % 2 === 0 ? `key ${index}` : index, text: `é${index}`.repeat(20) };
    yield { id: "long", text: "x".repeat(200_000) };
  });
  const probeText = generateLines(3000, (index) =>
    JSON.stringify({ id: index % 2 ? index * 17 : `key ${index * 17}` }),
  );
  const directory = createTempDirectory({ "probe.jsonl": `${probeText}{"id":"hot"}\n{"id":"long"}\n` });
  const joined = Dataset.read(join(directory, "probe.jsonl")).join(build, "id", { type: "left" });
  const expected = await joined.toArray();
  expect(expected).toHaveLength(13_001);
  const tmp = createTempDirectory();
  expect(await joined.toArray({ memory: MIN_MEMORY, workers: 1, tmp })).toEqual(expected);
  expect(readdirSync(tmp)).toEqual([]);
});

test.each(STRATEGIES)(
  "text that is only copied is unchanged when one key of a %s join has megabytes of it",
  async (strategy) => {
    // Two rows exceed what the sort-merge join keeps in memory for one side of a key, and one exceeds a read of a spilled table.
    const createRows = (name, rowCount) =>
      Array.from({ length: rowCount }, (_, index) => ({ id: 1, [name]: `${name} é${index} `.repeat(60_000) }));
    const [leftRows, rightRows] = [createRows("item", 3), createRows("name", 5)];
    const left = readRows(leftRows, { id: t.int, item: t.text });
    const right = readRows(rightRows, { id: t.int, name: t.text });
    const rows = await left.join(right, "id", { type: "left", strategy }).toArray({ memory: MIN_MEMORY, workers: 1 });
    const hashRow = (row) => hash("sha1", formatRow(row));
    expect(rows.map(hashRow)).toEqual(joinNaively(leftRows, rightRows, ["id"], "left").map(hashRow));
  },
);
