import * as fc from "fast-check";
import { byColumn, csv, defineJob, defineJoin, t, testJob } from "mapshard";
import { describe, expect, test } from "vitest";
import { DirectoryNamer, foldCase, hasUpperCaseOrNonAscii } from "../../src/partitioners/dynamic-partitions.ts";
import { decodeAsSpark } from "../model/compare.js";

describe("directory names", () => {
  /** Returns each value with its directory, in the order of the shuffle. */
  function nameDirectories(values, isCaseInsensitive) {
    const namer = new DirectoryNamer("k", isCaseInsensitive);
    const sorted = values.toSorted((a, b) => hasUpperCaseOrNonAscii(a) - hasUpperCaseOrNonAscii(b));
    return sorted.map((value) => ({ value, ...namer.getDirectory(value) }));
  }
  const getNames = (...parameters) => nameDirectories(...parameters).map(({ name }) => name);
  const unit = fc.constantFrom(..."aAkK\u212aéÉe\u0301ßẞsSıiIİσςΣ/%4. _~’😀\u00a0\u0085");
  const valueSets = fc.uniqueArray(fc.string({ unit, maxLength: 3 }), { size: "large" });

  test("escape only ASCII", () => {
    const values = ["L’Aquila", "😀", "5 €", "a\u00a0b"];
    expect(getNames(values, false)).toEqual(values.map((value) => `k=${value}`));
    expect(getNames(["évry", "Évry", "ÉVRY"], true)).toEqual(["k=évry", "k=É%76ry", "k=É%56%52%59"]);
  });

  test("decode to their values in Spark and in DuckDB, and no two files differ only in case", async () => {
    const property = fc.property(valueSets, (values) => {
      const directories = nameDirectories(values, false);
      for (const { name, value } of directories)
        expect([decodeAsSpark(name), decodeURIComponent(name)]).toEqual([`k=${value}`, `k=${value}`]);
      const paths = directories.map(({ name, fileIndex }) => foldCase(`${name}/${fileIndex}`));
      expect(new Set(paths).size).toBe(values.length);
    });
    await fc.assert(property, { seed: 1, numRuns: 300 });
  });

  test("are distinct on a case-insensitive file system", async () => {
    expect(getNames(["я", "Я"], true)).toEqual(["k=я", "k=%D0%AF"]);
    const property = fc.property(valueSets, (values) => {
      const directories = nameDirectories(values, true);
      for (const { name, value } of directories) expect(decodeURIComponent(name)).toBe(`k=${value}`);
      expect(new Set(directories.map(({ name }) => foldCase(name))).size).toBe(values.length);
    });
    await fc.assert(property, { seed: 2, numRuns: 300 });
  });
});

describe("a column that is not a field", () => {
  const Sale = t.record({ region: t.text, customerId: t.int, n: t.int });
  const defineSalesJob = (partition, value = Sale) =>
    defineJob({ input: csv(value), key: t.text, value, map: (sale, emit) => emit("tea", sale), partition });
  const INPUT = { text: "region,customerId,n\nnorth,1,2\n" };

  test.each(["regoin", "Region", "regions", "regon", "customer_id", "custmerID", "N"])("%s is a typo", (column) => {
    expect(() => defineSalesJob(byColumn(column))).toThrow(
      /fields are "region", "customerId", "n"\.\nDid you mean byColumn\("(region|customerId|n)"\)/,
    );
  });

  test.each([
    ["item", undefined],
    ["k", undefined],
    ["regions", (key) => key],
  ])("%s names the key", async (column, select) => {
    const { files } = await testJob(defineSalesJob(byColumn(column, select)), INPUT);
    expect(Object.keys(files)).toEqual([`${column}=tea/part-r-00000`]);
  });

  test("is checked against the columns of a t.row", async () => {
    await expect(testJob(defineSalesJob(byColumn("regoin"), t.row), INPUT)).rejects.toThrow(
      'Did you mean byColumn("region")',
    );
  });

  test("is an error if it is an input field that the job does not emit", async () => {
    const input = { input: csv(Sale), key: (sale) => sale.customerId };
    const runJoin = (column) =>
      testJob(defineJoin({ key: t.int, inputs: { a: input, b: input }, partition: byColumn(column), reduce() {} }), {
        a: INPUT,
        b: INPUT,
      });
    const map = (sale, emit) => emit(sale.customerId, sale.n);
    const runJob = (column) =>
      testJob(defineJob({ input: csv(Sale), key: t.int, value: t.int, map, partition: byColumn(column) }), INPUT);
    for (const run of [runJoin, runJob]) {
      await expect(run("region")).rejects.toThrow("names a field of the input that is not in the key");
      expect(Object.keys((await run("customerId")).files)).toEqual(["customerId=1/part-r-00000"]);
    }
  });

  test("is ambiguous if a t.json() value has it, and it is not the key", async () => {
    const map = (value, emit) => emit(value.item, value);
    const run = (column) =>
      testJob(defineJob({ key: t.text, value: t.json(), map, partition: byColumn(column) }), [
        { item: "tea", region: "north" },
      ]);
    await expect(run("region")).rejects.toThrow('byColumn("region") is ambiguous');
    expect(Object.keys((await run("item")).files)).toEqual(["item=tea/part-r-00000"]);
  });
});
