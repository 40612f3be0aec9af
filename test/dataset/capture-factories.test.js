// Every public format, type, partitioner and aggregator can be sent to workers. A value that cannot logs a warning.
import { join } from "node:path";
import * as mapshard from "mapshard";
import { describe, expect, test } from "vitest";
import { createTempDirectory } from "../support/jobs.js";

const { agg, balanced, byColumn, byHash, byList, byRange, csv, Dataset, jsonl } = mapshard;
const { lines, parquet, sequenceFile, t, text, words } = mapshard;

const Sale = t.record({ city: t.text, price: t.decimal(2) });
const getCity = (_key, row) => row.city;
const scalarTypes = Object.values(t).filter((member) => typeof member !== "function");
const types = [...scalarTypes, Sale, t.decimal(3), t.tuple(t.int, Sale), t.array(t.date), t.json()];

/** Results of each public factory, by its name. */
const VALUES = {
  csv: [csv(), csv({ delimiter: ";", nulls: ["NA"] }), csv(Sale), csv(Sale, { header: false }), csv(t.row)],
  jsonl: [jsonl(), jsonl(Sale)],
  lines: [lines()],
  parquet: [parquet(), parquet(Sale)],
  sequenceFile: [sequenceFile(t.text, t.int), sequenceFile(t.text, t.int, {})],
  text: [text(), text({ separator: "," }), text(t.int), text(t.text, Sale, { javaNumbers: true })],
  words: [words()],
  balanced: [balanced()],
  byColumn: [byColumn("city"), byColumn("city", getCity)],
  byHash: [byHash(), byHash(getCity)],
  byList: [byList(["Rome"]), byList(["Rome"], getCity)],
  byRange: [byRange(), byRange(["M"])],
  t: [...types, ...types.map((type) => type.optional()), t.int.default(1), t.text.desc(), Sale.desc()],
};
const OTHER_EXPORTS = [
  ...["agg", "createPerWorker", "createPerWorkerAsync", "Dataset", "MapshardError", "defineJob", "defineJoin", "from"],
  ...["explainJob", "runJob", "readOutput", "testJob", "first", "last", "max", "min", "sum"],
];

async function collectWithoutWarning(dataset, options = {}) {
  const warnings = [];
  const rows = await dataset.toArray({ ...options, onLog: (message) => warnings.push(message) });
  expect(warnings).toEqual([]);
  return rows;
}

describe("public values on workers", () => {
  test("the table covers every export", () => {
    expect([...Object.keys(VALUES), ...OTHER_EXPORTS].sort()).toEqual(Object.keys(mapshard).sort());
  });

  test("formats, types and partitioners", async () => {
    const values = Object.values(VALUES).flat();
    const listNames = () => values.map((value) => value.name);
    const rows = await collectWithoutWarning(Dataset.from([1]).map(listNames), { workers: 2 });
    expect(rows).toEqual([listNames()]);
  });

  test("aggregators", async () => {
    const { custom, ...factories } = agg;
    const aggregators = {
      rowCount: agg.count(),
      custom: custom({ create: () => 0, add: (sum, row) => sum + row.size, merge: (left, right) => left + right }),
    };
    for (const [name, create] of Object.entries(factories)) {
      const secondArgument = name === "quantile" ? 0.5 : "size";
      aggregators[`${name}OfColumn`] = create("size", secondArgument);
      aggregators[`${name}OfCallback`] = create((row) => row.size, secondArgument);
    }
    const dataset = Dataset.from([{ size: 1 }, { size: 3 }]).aggregate(aggregators);
    expect(await collectWithoutWarning(dataset, { workers: 2 })).toEqual(await dataset.toArray());
  });

  test("words(), and the formats that read detects", async () => {
    const directory = createTempDirectory({
      "a.csv": "a\n1\n",
      "a.tsv": "a\tb\n2\t3\n",
      "a.jsonl": '{"a":4}\n',
      "a.json": '[{"a":5}]',
      "a.txt": "six seven\n",
      "part-r-00000": '{"a":8}\n',
      "hive/year=2024/a.csv": "a\n9\n",
      "empty.csv": "",
    });
    await Dataset.from([{ a: 10 }]).writeFile(join(directory, "a.parquet"));
    const names = ["a.csv", "a.tsv", "a.jsonl", "a.json", "a.txt", "part-r-00000", "hive", "empty.csv", "a.parquet"];
    const dataset = names.reduce(
      (union, name) => union.union(Dataset.read(join(directory, name))),
      Dataset.read(join(directory, "a.txt"), words()),
    );
    expect(await collectWithoutWarning(dataset, { workers: 2 })).toEqual([
      ...["six", "seven", { a: "1" }, { a: "2", b: "3" }, { a: 4 }, { a: 5 }, "six seven", { a: 8 }],
      ...[{ a: "9", year: "2024" }, { a: 10 }],
    ]);
  });
});
