import { join } from "node:path";
import { agg, csv, Dataset, t } from "mapshard";
import { describe, expect, test } from "vitest";
import { CardinalityEstimator } from "../../src/aggregate/cardinality-estimator.ts";
import { SortBuffer } from "../../src/shuffle/sort-buffer.ts";
import { ThresholdFilter } from "../../src/shuffle/threshold-filter.ts";
import { createSeededRandom, mixBits } from "../../src/util/random.ts";
import { createTempDirectory } from "../support/jobs.js";

const createRandomInteger = (seed) => {
  const random = createSeededRandom(seed);
  return (limit) => Math.floor(random() * limit);
};

describe("CardinalityEstimator", () => {
  const randomInteger = createRandomInteger(1);
  test.each([
    ["random among 10,000", () => randomInteger(10_000), true],
    ["cyclic among 50,000", (index) => index % 50_000, true],
    ["random among 10 million", () => randomInteger(10e6), false],
    ["unique", (index) => index, false],
  ])("keys that are %s", (_, getKey, expected) => {
    const estimator = new CardinalityEstimator(200_000);
    let hasFewKeys = false;
    for (let index = 0; index < 200_000; index++) {
      estimator.add(mixBits(getKey(index)) >>> 1);
      hasFewKeys ||= estimator.hasFewKeys;
    }
    expect(hasFewKeys).toBe(expected);
  });
});

describe("ThresholdFilter", () => {
  test.each([
    ["short keys", "", 1 << 20, true],
    ["keys that differ in the second word", "shared", 1 << 20, true],
    ["keys that differ after the prefix", "a shared prefix", 1 << 20, false],
    ["a table that fills up", "", 1 << 13, false],
  ])("keeps the first 3 records of each group, with %s", (_, prefix, tableBytes, dropsMost) => {
    const randomInteger = createRandomInteger(2);
    const records = Array.from({ length: 6000 }, (_, index) => ({
      group: `${randomInteger(100)};`,
      order: `${prefix}${randomInteger(200)}\0`,
      value: String(index),
    }));
    const buffer = new SortBuffer(Buffer.alloc(1 << 20));
    const filter = new ThresholdFilter(Buffer.alloc(tableBytes), 3);
    for (const { group, order, value } of records) {
      const start = buffer.begin();
      buffer.sink.writeAscii(group + order + value);
      buffer.finish(start, start + group.length + order.length);
      filter.addRecord(buffer, start, start + group.length);
    }
    filter.filterBatch(buffer);

    const kept = [];
    const run = buffer.sort();
    for (let record = run.next(); record; record = run.next())
      kept.push(records[record.bytes.toString("latin1", record.valueStart, record.valueEnd)]);
    const takeFirst = (sorted) => [...Map.groupBy(sorted, ({ group }) => group).values()].map((all) => all.slice(0, 3));
    const compare = (a, b) => (a > b) - (a < b);
    expect(takeFirst(kept)).toEqual(
      takeFirst(records.toSorted((a, b) => compare(a.group + a.order, b.group + b.order))),
    );
    expect(kept.length < records.length / 4).toBe(dropsMost);
  });
});

describe("a Dataset of 5,000 groups", () => {
  const randomInteger = createRandomInteger(3);
  const NAMES = ["a", "é", "x\u0001y", "tab\there", "more than sixteen bytes of text"];
  const rows = Array.from({ length: 20_000 }, (_, id) => {
    const group = randomInteger(5000);
    return { id, name: NAMES[group % NAMES.length], group, score: randomInteger(8) / 4 };
  });
  const groups = [...Map.groupBy(rows, ({ group }) => group).values()];
  const Row = t.record({ id: t.int, name: t.text, group: t.int, score: t.double });
  const createInput = () => {
    const lines = rows.map((row) => `${Object.values(row)}\n`);
    const directory = createTempDirectory({ "input.csv": `id,name,group,score\n${lines.join("")}` });
    return { directory, dataset: Dataset.read(join(directory, "input.csv"), csv(Row)) };
  };
  const sortById = (list) => list.toSorted((a, b) => a.id - b.id);

  test("top keeps the earliest of the rows that tie", async () => {
    const actual = await createInput().dataset.groupBy("name", "group").top(2, "-score").toArray();
    const expected = groups.flatMap((group) => group.toSorted((a, b) => b.score - a.score).slice(0, 2));
    expect(sortById(actual)).toEqual(sortById(expected));
  });

  test("distinct keeps the first row", async () => {
    const actual = await createInput().dataset.distinct("group").toArray();
    expect(sortById(actual)).toEqual(groups.map(([first]) => first));
  });

  test("aggregate merges the tables in order, and writes text keys unchanged", async () => {
    const { directory, dataset } = createInput();
    const output = join(directory, "output");
    await dataset
      .groupBy("name", "group")
      .aggregate({ id: agg.first("id"), score: agg.sum("score") })
      .write(output, csv());
    const expected = groups.map((group) => ({
      ...group[0],
      score: group.reduce((total, { score }) => total + score, 0),
    }));
    expect(sortById(await Dataset.read(output, csv(Row)).toArray())).toEqual(expected);
  });
});
