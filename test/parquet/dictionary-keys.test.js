import { agg, Dataset, parquet, t } from "mapshard";
import { expect, test } from "vitest";
import { queryDuckDb } from "../support/formats.js";
import { MIN_MEMORY } from "../support/jobs.js";
import { writeWithDuckDb } from "./support.js";

const Row = t.record({ id: t.int, first: t.text.optional(), second: t.text, amount: t.decimal(2), note: t.text });
const sortRows = (rows) => rows.map((row) => JSON.stringify(row)).sort();

/** Each row group has its own dictionaries, in which an index stands for other text. */
const writeRows = (first, second) =>
  writeWithDuckDb(
    `select n::int as id, ${first} as first, ${second} as second, (n % 997 / 100)::decimal(9, 2) as amount,
      'note ' || hash(n) % 50 as note from range(60000) t(n)`,
    ", row_group_size 8192",
  );

test.each([
  ["few groups", "['a', 'b', null, ''][1 + (hash(n) % 4)::int]", "'é' || (n // 5000 + n % 2)"],
  ["rare groups", "if(hash(n) % 300 = 0, 'rare ' || hash(n, 1) % 40, 'common')", "repeat('x', n // 20000 * 20)"],
  [
    "groups that share cells and fill the table",
    "if(hash(n, 2) % 12 = 0, 'a' || hash(n) % 90, 'a')",
    "if(hash(n, 2) % 12 = 0, 'b' || hash(n, 1) % 900, 'b')",
  ],
  ["row groups without a dictionary", "if(n // 8192 % 2 = 0 and n % 8 > 0, 'unique ' || n, 'common')", "'b'"],
])("grouping by dictionary entries gives DuckDB's result for %s", async (_, first, second) => {
  const path = await writeRows(first, second);
  const expected = await queryDuckDb(
    `select first, second, count(*)::int as count, sum(amount)::double as total, min(id) as "firstId", max(id) as "lastId",
      count(distinct note)::int as "noteCount" from '${path}' group by all`,
  );
  const groups = Dataset.read(path, parquet(Row))
    .groupBy("first", "second")
    .aggregate({
      count: agg.count(),
      total: agg.sum("amount"),
      firstId: agg.first("id"),
      lastId: agg.last("id"),
      noteCount: agg.countDistinct("note"),
    });
  for (const options of [{}, { memory: MIN_MEMORY, workers: 1 }])
    expect(sortRows(await groups.toArray(options))).toEqual(sortRows(expected));
});

test("rows that the fused loop leaves to the unfused code are aggregated in input order", async () => {
  const path = await writeRows("'a'", "'b' || (100 + n // 600)");
  const matchesPath = await writeWithDuckDb("select 'note ' || n % 50 as note from range(51) t(n)");
  const matches = Dataset.read(matchesPath, parquet(Row.pick("note")));
  const groups = Dataset.read(path, parquet(Row))
    .join(matches, "note")
    .groupBy("second")
    .aggregate({ lastId: agg.last("id") });
  expect(await groups.toArray()).toEqual(
    Array.from({ length: 100 }, (_, n) => ({ second: `b${100 + n}`, lastId: 600 * n + 599 })),
  );
});
