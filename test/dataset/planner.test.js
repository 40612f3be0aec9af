import { join } from "node:path";
import { agg, csv, Dataset, jsonl, parquet, t } from "mapshard";
import { describe, expect, test } from "vitest";
import { createTempDirectory, generateLines, readFiles } from "../support/jobs.js";

const Item = t.record({ id: t.int, name: t.text, price: t.double });
const ITEMS = [
  { id: 1, name: "b", price: 2.5 },
  { id: 2, name: "a", price: 4 },
];
const range = (length) => Array.from({ length }, (_, index) => index);

function readItems(rows = ITEMS) {
  const text = `id,name,price\n${generateLines(rows.length, (index) => Object.values(rows[index]))}`;
  return Dataset.read(join(createTempDirectory({ "items.csv": text }), "items.csv"), csv(Item));
}

const explain = (dataset) => dataset.explain({ onLog() {} });
const describeRow = (row) => `${row.name}:${row.price}`;

describe("column pruning", () => {
  // Each callback returns a row with the column `value`, which is the only one that is read downstream.
  test.each([
    ["id", (row) => ({ value: row.id })],
    ["id, price", ({ id, price }) => ({ value: id * price })],
    ["name", (row) => ({ ...row, value: row.name })],
    [
      "price",
      (row) => {
        const { price } = row;
        return { value: price };
      },
    ],
    ["id, name, price", ({ id, ...rest }) => ({ value: rest.name + id })],
    ["id, name, price", ({ name = "none" }) => ({ value: name })],
    ["id, name, price", (row) => ({ value: describeRow(row) })],
    ["id, name, price", (row) => ({ value: row[["na", "me"].join("")] })],
    ["id, name, price", (row) => ({ value: JSON.stringify(row) })],
    ["id, name, price", (...rows) => ({ value: rows[0].name })],
    ["id, name, price", (row) => Object.assign(row, { value: row.id })],
    [
      "id, name, price",
      (row) => ({
        ...row,
        get value() {
          return this.name;
        },
      }),
    ],
  ])("reads %s for %s", async (columns, callback) => {
    const dataset = readItems()
      .sortBy(() => 0)
      .map(callback)
      .select("value");
    expect(await explain(dataset)).toMatch(new RegExp(`: columns ${columns}$`, "m"));
    expect(await dataset.toArray()).toEqual(structuredClone(ITEMS).map((row) => ({ value: callback(row).value })));
  });

  test("a spread passes on only the columns that are read later", async () => {
    const dataset = readItems()
      .map((row) => ({ ...row, total: row.price * 2 }))
      .filter((row) => row.total > 5)
      .select("name");
    expect(await explain(dataset)).toMatch(/: columns name, price$/m);
    expect(await dataset.toArray()).toEqual([{ name: "a" }]);
  });

  test("a default before a spread applies to a row that lacks the column", async () => {
    const dataset = Dataset.from([{ id: 1 }, { id: 2, score: 5 }])
      .sortBy("id")
      .map((row) => ({ score: 1, ...row }));
    expect(await dataset.select("score").toArray()).toEqual([{ score: 1 }, { score: 5 }]);
  });
});

describe("a callback that modifies a typed row", () => {
  const Order = t.record({ id: t.int, lines: t.array(t.record({ count: t.int })) });
  const createOrder = () => ({ id: 1, lines: [{ count: 2 }] });

  test.each([
    (row) => {
      row.id = "one";
      return row;
    },
    (row) => {
      delete row.id;
      return { ...row };
    },
    (row) => {
      const alias = row;
      alias.note = "new";
      return row;
    },
    (row) => {
      for (const line of row.lines) line.total = 3;
      return { id: row.id, lines: row.lines };
    },
    (row) => {
      row.lines.push({ count: 1, note: "new" });
      return row;
    },
    (row) => ({ note: Object.assign(row, { id: 1.5 }).note, ...row }),
  ])("keeps its changes through a shuffle: %s", async (callback) => {
    const path = join(createTempDirectory({ "orders.jsonl": JSON.stringify(createOrder()) }), "orders.jsonl");
    const orders = Dataset.read(path, jsonl(Order));
    const modifiedOrder = createOrder();
    expect(await orders.map(callback).shuffle().toArray()).toEqual([callback(modifiedOrder)]);
    expect(await orders.filter(callback).shuffle().toArray()).toEqual([modifiedOrder]);
  });
});

test("a union has the column order of its first input, with or without a stage boundary", async () => {
  const union = readItems().select("id", "name").union(readItems().select("name", "id"));
  expect(await union.map((row) => Object.keys(row).join()).toArray()).toEqual(Array(4).fill("id,name"));
});

describe("sample", () => {
  const rows = range(400).map((id) => ({ id, name: `n${id % 200}`, price: id % 7 }));

  test.each([
    ["a scan", (items) => items],
    ["flatMap and union", (items) => items.flatMap((row) => [row]).union(items.filter(() => false))],
    ["an aggregate", (items) => items.groupBy("id", "name").aggregate({ price: agg.sum("price") })],
    ["a join", (items) => items.join(items.select("id"), "id")],
    ["mapBatches", (items) => items.mapBatches((batch) => batch, { size: 7 })],
    ["partitionBy", (items) => items.partitionBy("name")],
  ])("after %s keeps the same rows under every action", async (_name, transform) => {
    const sample = transform(readItems(rows)).sample(0.25, { seed: 3 });
    const ids = (await sample.toArray()).map(({ id }) => id);
    // Four standard deviations.
    expect(Math.abs(ids.length - 100)).toBeLessThan(35);
    expect(ids.filter((id) => id < 200).length).toBeGreaterThan(25);
    expect(ids.filter((id) => id >= 200).length).toBeGreaterThan(25);
    expect(await sample.count({ splitSize: 500 })).toBe(ids.length);
    expect(await sample.map(({ id }) => id).toArray({ splitSize: 900 })).toEqual(ids);
    expect(
      await sample
        .union(sample)
        .map(({ id }) => id)
        .toArray(),
    ).toEqual([...ids, ...ids]);
    const path = join(createTempDirectory(), "sample.parquet");
    await sample.select("id").writeFile(path, parquet(t.record({ id: t.int })));
    expect(
      await Dataset.read(path)
        .map(({ id }) => id)
        .toArray(),
    ).toEqual(ids);
  });

  test("of a sample, or with another seed, is independent", async () => {
    const items = readItems(rows);
    const half = items.sample(0.5);
    const overlap = half.join(items.sample(0.5, { seed: 1 }), "id", { type: "semi" });
    for (const quarter of [half.sample(0.5), overlap]) expect(Math.abs((await quarter.count()) - 100)).toBeLessThan(35);
  });
});

test("a dataset with several consumers runs once", async () => {
  const directory = createTempDirectory();
  const path = join(directory, "calls");
  const shared = readItems().map((row) => {
    process.getBuiltinModule("node:fs").appendFileSync(path, `${row.id}\n`);
    return row;
  });
  const dataset = shared.select("id", "name").join(shared.union(shared).select("id", "price"), "id");
  expect(await dataset.toArray()).toEqual(ITEMS.flatMap((row) => [row, row]));
  expect(readFiles(directory)).toEqual({ calls: "1\n2\n" });
});
