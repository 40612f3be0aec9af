import { join } from "node:path";
import { byList, csv, Dataset, jsonl, lines, parquet, sequenceFile, t, text } from "mapshard";
import { describe, expect, test } from "vitest";
import { createTempDirectory, readFiles } from "../support/jobs.js";

const City = t.record({ id: t.int, name: t.text, note: t.text.optional() });

function readCities() {
  return Dataset.read(createTempDirectory({ "a.csv": "id,name,note\n2,Zürich,b\n1,Oslo,\n3,Lima,c\n" }), csv(City));
}

function readPairs() {
  return Dataset.read(createTempDirectory({ "a.txt": "b\t2\tx\né\t3\na\t1\n" }), text());
}

/** Returns the concatenated part files. */
async function writeToString(dataset, format) {
  const output = join(createTempDirectory(), "out");
  await dataset.write(output, format);
  const partFiles = Object.entries(readFiles(output)).filter(([name]) => !name.startsWith("_"));
  return partFiles.map(([, content]) => content).join("");
}

describe("text()", () => {
  test.each([
    ["no shuffle", (pairs) => pairs, "b\t2\tx\né\t3\na\t1\n"],
    ["sortBy", (pairs) => pairs.sortBy("key"), "a\t1\nb\t2\tx\né\t3\n"],
    ["partitionBy", (pairs) => pairs.partitionBy("key", undefined, 1), "a\t1\nb\t2\tx\né\t3\n"],
  ])("writes the pairs of text() after %s", async (_name, transform, expected) => {
    expect(await writeToString(transform(readPairs()), text())).toBe(expected);
  });

  test("writes typed, computed and absent columns", async () => {
    const rows = readCities().map((city) => ({ ...city, range: [city.id, city.id / 2], absent: city.absent }));
    expect(await writeToString(rows.limit(2), text())).toBe("2\tZürich\tb\t2\t1\t\n1\tOslo\t\t1\t0.5\t\n");
  });

  test("rejects a column that contains the separator", async () => {
    await expect(writeToString(readPairs().sortBy("key").select("value"), text())).rejects.toThrow(/the separator/);
  });
});

describe("a projection between a shuffle and write", () => {
  const getLength = (name) => name.length;
  test.each([
    ["no operator", (rows) => rows, text()],
    ["select", (rows) => rows.select("note", "name"), text()],
    ["select", (rows) => rows.select("name", "id"), csv()],
    ["a pair with the row", (rows) => rows.map((row) => ({ key: row.id, value: row })), text(t.int, City)],
    ["a pair with the row", (rows) => rows.map((row) => ({ key: row.name, value: row })), text()],
    ["a nullable value", (rows) => rows.map(({ name, note }) => ({ key: name, value: note })), text()],
    ["an array", (rows) => rows.map((row) => [row.name, 7, row]), text()],
    ["nested literals", (rows) => rows.map((row) => ({ ...row, nested: { names: [row.name] } })), jsonl()],
    ["a column", (rows) => rows.map((row) => row.name), lines()],
    ["a property of a column", (rows) => rows.map((row) => row.name).map((name) => [name.length]), jsonl()],
    ["a computed column", (rows) => rows.map((row) => ({ length: getLength(row.name) })), jsonl()],
    ["a default", (rows) => rows.map(({ name, size = name.length }) => ({ size })), jsonl()],
    ["another declared type", (rows) => rows, jsonl(t.record({ name: t.json() }))],
    ["a pair", (rows) => rows.map((row) => ({ key: row.name, value: row.id })), sequenceFile(t.text, t.int)],
  ])("%s writes the same bytes as in a reducer (%#)", async (_name, project, format) => {
    for (const rows of [readCities().sortBy("id"), readCities().partitionBy("id", (id) => id % 2, 2)]) {
      // A filter is no projection, so it keeps the operators after it in the reducer.
      const expected = await writeToString(project(rows.filter(() => true)), format);
      expect(await writeToString(project(rows), format)).toBe(expected);
    }
  });

  test("names the field that does not have the declared type", async () => {
    const rows = readCities().sortBy("id").select("name");
    await expect(writeToString(rows, csv(t.record({ name: t.int })))).rejects.toThrow(/name/);
  });
});

test.each([
  ["key", "name", (name) => Number(name === "Oslo"), 2],
  ["row", "id", (_id, row) => Number(row.name === "Oslo"), 2],
  ["selector", "id", byList(["Zürich", "Lima"], (_id, { name }) => (name === "Lima" ? "Zürich" : name)), undefined],
])("a partitioner gets strings in its %s", async (_name, key, partitioner, count) => {
  const rows = readCities().partitionBy(key, partitioner, count).select("name");
  expect(await writeToString(rows, text())).toMatch(/^(Lima\nZürich|Zürich\nLima)\nOslo\n$/);
});

test.each([text(), csv(), jsonl(), parquet()])("writes the text columns of a join as $name", async (format) => {
  const Country = t.record({ id: t.int, country: t.text });
  const countries = Dataset.read(createTempDirectory({ "a.csv": "id,country\n1,Norge\n3,Perú\n" }), csv(Country));
  for (const strategy of ["hash", "merge"]) {
    const rows = readCities().join(countries, "id", { strategy }).select("name", "country");
    const output = join(createTempDirectory(), "out");
    await rows.write(output, format);
    const writtenRows = await Dataset.read(output, format.name === "text()" ? format : undefined).toArray();
    expect(writtenRows.map(Object.values).sort()).toEqual([
      ["Lima", "Perú"],
      ["Oslo", "Norge"],
    ]);
  }
});
