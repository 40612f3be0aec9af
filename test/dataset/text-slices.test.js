// A text that only a key's codec reads stays in the input buffer. These results would differ if a callback saw a slice.
import { join } from "node:path";
import { agg, csv, Dataset, t, words } from "mapshard";
import { expect, test } from "vitest";
import { createTempDirectory } from "../support/jobs.js";

const read = (content, format) => Dataset.read(join(createTempDirectory({ input: content }), "input"), format);

test("words are counted with and without callbacks that read them", async () => {
  const dataset = read("é ab\nab b", words());
  const count = async (rows, aggregator) =>
    (
      await rows
        .groupBy({ word: (word) => word })
        .aggregate({ aggregator })
        .toArray()
    )
      .map(Object.values)
      .sort();
  expect((await count(dataset, agg.count())).join(" ")).toBe("ab,2 b,1 é,1");
  const startsWithA = agg.sum((word) => Number(word[0] === "a"));
  expect((await count(dataset, startsWithA)).join(" ")).toBe("ab,2 b,0 é,0");
  const filtered = dataset.filter((word) => word[0] === "a");
  expect(await count(filtered, agg.count())).toEqual([["ab", 2]]);
});

test("a key callback that also inspects its column gets a string", async () => {
  const getName = (row) => {
    if (typeof row.name !== "string") throw new TypeError("name is not a string");
    return row.name;
  };
  const rows = read("name\na\nb\na\n", csv(t.record({ name: t.text })));
  for (const name of [getName, (row) => row.name])
    expect(await rows.groupBy({ name }).aggregate({ count: agg.count() }).sortBy("name").toArray()).toEqual([
      { name: "a", count: 2 },
      { name: "b", count: 1 },
    ]);
});
