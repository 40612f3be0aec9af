import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";
import { ROOT } from "../support/jobs.js";

/** Returns the value that `source` assigns to `result`, and the peak memory of its process in megabytes. */
function measureScript(source) {
  const script = `import { agg, Dataset } from "mapshard";
    let result = 0;
    ${source}
    console.log(JSON.stringify([result, process.resourceUsage().maxRSS / 1024]));`;
  // Without the shell in between, the script would inherit this process's peak.
  const args = ["-c", '"$@"; exit $?', "sh", process.execPath, "--input-type=module", "--eval", script];
  const { status, stdout, stderr } = spawnSync("sh", args, { cwd: ROOT, encoding: "utf8" });
  expect(status, stderr).toBe(0);
  return JSON.parse(stdout);
}

test("a small input whose rows multiply to 400 MB is sorted on the calling thread within its memory limit", () => {
  const [rows, peakMegabytes] = measureScript(`result = await Dataset.from([1, 2])
    .flatMap(function* (seed) {
      for (let index = 0; index < 200_000; index++) yield { key: (index * 7919 + seed) % 100_003, text: "x".repeat(1000) };
    })
    .sortBy("key")
    .map((row) => ({ key: row.key, length: row.text.length }))
    .aggregate({ length: agg.sum("length"), lastKey: agg.last("key") })
    .toArray({ memory: "160m" });`);
  expect(rows).toEqual([{ length: 400_000_000, lastKey: 100_002 }]);
  expect(peakMegabytes).toBeLessThan(160 * 1.1);
});

test("300 MB pass from a generator to a slow consumer without staying in the caller's memory", () => {
  const [length, peakMegabytes] = measureScript(`function* generateRows() {
      for (let id = 0; id < 300_000; id++) yield { id, text: "x".repeat(1000) };
    }
    for await (const { id, text } of Dataset.from(generateRows())) {
      if (id % 100_000 === 0) await new Promise((resolve) => setTimeout(resolve, 200));
      result += text.length;
    }`);
  expect(length).toBe(300_000_000);
  expect(peakMegabytes).toBeLessThan(200);
});
