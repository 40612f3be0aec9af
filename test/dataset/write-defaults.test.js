// The formats that `write` and `writeFile` choose if they are given none.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { Dataset } from "mapshard";
import { expect, test } from "vitest";
import { createTempDirectory } from "../support/jobs.js";
import { createApp, runNode } from "./capture-support.js";

test.each([
  ["out", "part-m-00000.jsonl"],
  ["out.log", "part-m-00000.jsonl"],
  ["out.csv", "part-m-00000.csv"],
  ["out.parquet", "part-m-00000.parquet"],
])("the directory %s gets %s", async (directoryName, fileName) => {
  const output = join(createTempDirectory(), directoryName);
  await Dataset.from([{ id: 1 }]).write(output);
  expect(readdirSync(output)).toContain(fileName);
});

test("writeFile prints JSON Lines to standard output", async () => {
  const source = 'import { Dataset } from "mapshard"; await Dataset.from([{ id: 1 }, { id: 2 }]).writeFile("-");';
  const { results } = await runNode(createApp({ "main.mjs": source }), "main.mjs");
  expect(results).toEqual([{ id: 1 }, { id: 2 }]);
});
