// A CSV writer copies cells that reach it unchanged. With a declared type it prints each value, which is the reference.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { csv, Dataset, t } from "mapshard";
import { expect, test } from "vitest";
import { createTempDirectory } from "../support/jobs.js";

const SPELLINGS = {
  integer: ["0", "7", "-12", "1200", "007", "-0", "+5", " 3", "1e2", "10.0", '"8"', "123456789", "2147483647", ""],
  number: [
    ...[
      "0",
      "-0",
      "0.5",
      "-0.25",
      "10",
      "100.25",
      "1.50",
      "10.0",
      "00.5",
      "01.5",
      ".5",
      "5.",
      "1e3",
      "0.000001",
      "NaN",
    ],
    ...["0.0000001", "-0.0000005", "0.1000000000000000055", "123456789012345678", "9007199254740.993", '"1.5"', ""],
  ],
  date: ["2024-02-29", "2024-2-9", "2024/02/09", " 2024-2-09", '"2024-02-29"', ""],
  text: [
    "tea",
    "crème 北",
    "a b ",
    " a",
    'a"b',
    'abcdefgh"',
    '"a,b"',
    '"a"',
    '"a\nb"',
    "=1+1",
    "'=1+1",
    "-",
    "a\tb",
    "name",
    '""',
    "",
  ],
};
const FIELDS = {
  name: t.text.optional(),
  id: t.int,
  count: t.long.optional(),
  price: t.double.optional(),
  day: t.date.optional(),
  note: t.text.optional(),
};
const COLUMN_SPELLINGS = [
  SPELLINGS.text,
  ["1", "2", "3", "02", "4"],
  SPELLINGS.integer,
  SPELLINGS.number,
  SPELLINGS.date,
  SPELLINGS.text,
];
const PLAIN_ROW = ["milk", "1", "25", "2.5", "2024-01-31", "fresh"];
/** Each spelling in a row that could otherwise be copied. */
const ROWS = COLUMN_SPELLINGS.flatMap((spellings, column) =>
  spellings.map((spelling, index) => PLAIN_ROW.with(1, `${index % 5}`).with(column, spelling)),
);

function formatFile(rows, columnOrder = [0, 1, 2, 3, 4, 5]) {
  const lines = [Object.keys(FIELDS), PLAIN_ROW, ...rows].map((row) => columnOrder.map((column) => row[column]).join());
  return `${lines.join("\n")}\n`;
}

function readTable(files) {
  return Dataset.read(createTempDirectory(files), csv(t.record(FIELDS), { quote: '"', keepTotal: true }));
}

async function writeText(dataset, format) {
  const directory = join(createTempDirectory(), "out");
  await dataset.write(directory, format);
  const names = readdirSync(directory).filter((name) => name.startsWith("part-"));
  return names.map((name) => readFileSync(join(directory, name), "utf8")).join("");
}

/** `types` has the type of each column of `dataset`, in order. */
async function expectPrintedBytes(dataset, types) {
  const actual = await writeText(dataset, csv());
  expect(actual.split("\n").length).toBeGreaterThan(2);
  expect(actual).toBe(await writeText(dataset, csv(t.record(types))));
}

test("every spelling of a cell is written as its value is, in files with any column order", async () => {
  const table = readTable({ "a.csv": formatFile(ROWS), "b.csv": formatFile(ROWS, [1, 0, 3, 2, 4, 5]) });
  await expectPrintedBytes(table, FIELDS);
  const { count, price, day, note } = FIELDS;
  const renamed = table
    .filter((row) => row.id > 1)
    .map((row) => ({ a: row.price, b: row.day, c: row.note, d: row.count }));
  await expectPrintedBytes(renamed, { a: price, b: day, c: note, d: count });
});

test("any plain number is written as its value is", async () => {
  const numbers = await fc.sample(fc.stringMatching(/^-?[019]{1,9}(\.[0005]{1,9})?$/), { numRuns: 500, seed: 1 });
  await expectPrintedBytes(readTable({ "a.csv": formatFile(numbers.map((text) => PLAIN_ROW.with(3, text))) }), FIELDS);
});

test("a value that a filter's callback modifies is not copied", async () => {
  const doublePrice = (row) => {
    row.price *= 2;
    return true;
  };
  const table = readTable({ "a.csv": formatFile([]) }).filter((row) => doublePrice(row));
  expect(await writeText(table, csv())).toContain("milk,1,25,5,2024-01-31,fresh");
});

test.each([
  ["right", "hash"],
  ["left", "hash"],
  ["full", "merge"],
  ["anti", "merge"],
])("the cells of a %s %s join are written as their values are", async (type, strategy) => {
  const left = readTable({ "a.csv": formatFile(ROWS) }).filter((row) => row.id !== 3);
  const right = readTable({ "a.csv": formatFile(ROWS) })
    .filter((row) => row.id !== 4)
    .map((row) => ({
      id: row.id,
      name2: row.name,
      count2: row.count,
      price2: row.price,
      day2: row.day,
      note2: row.note,
    }));
  const { name, id, count, price, day, note } = FIELDS;
  const rightTypes = { name2: name, count2: count, price2: price, day2: day, note2: note };
  const joined = left.join(right, "id", { type, strategy });
  await expectPrintedBytes(joined, { ...FIELDS, ...(type !== "anti" && rightTypes) });
  if (type === "anti") return;
  const selected = joined.filter((row) => row.price2 !== 0.5).select("note2", "price2", "day2", "id", "count", "name2");
  await expectPrintedBytes(selected, { note2: note, price2: price, day2: day, id, count, name2: name });
  const chained = joined.join(Dataset.from([{ id: 1, rank: 2 }]).select("id", "rank"), "id");
  await expectPrintedBytes(chained, { ...FIELDS, ...rightTypes, rank: t.int });
  const stored = Dataset.from([{ rank: 1 }])
    .select("rank")
    .join(joined, { left: "rank", right: "id" });
  await expectPrintedBytes(stored, { rank: t.int, ...FIELDS, ...rightTypes });
});
