import { join, relative } from "node:path";
import { describe, expect, test } from "vitest";
import { listInputs } from "../../src/driver/input-listing.ts";
import { defineJob, lines } from "../../src/index.ts";
import { planSplits } from "../../src/planner/splits.ts";
import { FileSystemRegistry } from "../../src/storage/file-system-registry.ts";
import { createTempDirectory, HADOOP, readJson } from "../support/jobs.js";
import { readRange } from "../support/readers.js";

describe("lines()", () => {
  const { cases } = readJson(HADOOP, "vectors/TextInputFormat.json");
  const mapOnly = defineJob({ map() {}, reducers: 0 }).spec;

  test.each(cases.filter(({ delimiter }) => delimiter === null))(
    "$name",
    async ({ contentHex, records, bySplitSize }) => {
      const content = Buffer.from(contentHex, "hex");
      const readRecords = async (range) => (await readRange(lines(), content, range)).records;
      expect(await readRecords({ start: 0, end: content.length })).toEqual(records);
      for (const { splitSize, splits } of bySplitSize) {
        const planned = planSplits(mapOnly, 0, [[{ path: "input", size: content.length }]], splitSize);
        const ranges = planned.map((split) => split.ranges[0]);
        const actualSplits = ranges.map(async (range) => ({
          start: range.start,
          length: range.end - range.start,
          records: await readRecords(range),
        }));
        expect(await Promise.all(actualSplits)).toEqual(splits);
      }
    },
  );
});

describe("input paths", () => {
  const { tree, cases } = readJson(HADOOP, "vectors/input-paths.json");
  const FAILS = { error: true };
  const NESTED = ["nested/2023/jan.txt", "nested/2024/deep/mar.txt", "nested/2024/feb.txt", "nested/top.txt"];
  /** docs/from-hadoop.md lists these. */
  const INTENTIONAL_DIFFERENCES = {
    "flat/_notes.txt": ["flat/_notes.txt"],
    "flat/.hidden": ["flat/.hidden"],
    "flat/_*": ["flat/_SUCCESS", "flat/_logs/l.txt", "flat/_notes.txt"],
    "flat/_logs": ["flat/_logs/l.txt"],
    _private: ["_private/p.txt"],
    "odd/a,b.txt": ["odd/a,b.txt"],
    "odd/[x].txt": ["odd/[x].txt"],
    "nested/*/*.txt": ["nested/2023/jan.txt", "nested/2024/feb.txt"],
    "nested/**/*.txt": NESTED,
  };
  const isRecursive = ({ input, mode }) =>
    mode === "recursive" || (mode === "default" && cases.filter((other) => other.input === input).length === 1);

  test.each(cases.filter(isRecursive))("$input", async ({ input, files }) => {
    const directory = createTempDirectory(Object.fromEntries(tree.map((name) => [name, "x"])));
    // Hadoop takes its paths in one string, with commas between them.
    const paths = input === "odd/a,b.txt" ? [input] : input.split(/,(?![^{]*\})(?![^{]*\{[^{}]*\}\})/);
    const actualFiles = await listInputs(
      paths.map((path) => join(directory, path)),
      new FileSystemRegistry(),
    ).then(
      (listing) => listing.files.map(({ path }) => relative(directory, path)).sort(),
      (error) => (error.details.kind === "usage" ? FAILS : error),
    );
    expect(actualFiles).toEqual(INTENTIONAL_DIFFERENCES[input] ?? (files.error ? FAILS : files));
  });
});
