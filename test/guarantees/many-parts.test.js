import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { serializeResult } from "../../src/driver/job-result.ts";
import { runDefinition } from "../support/jobs.js";

test("metrics that were spilled to disk are exact, and the 1,000 largest partitions list their keys", async () => {
  const getPairCount = (key) => (key % 11 === 0 ? 1 : 2);
  const job = `key: t.int, value: t.int, reducers: 1100, outputs: { seen: text() },
    map(line, emit) { for (let n = (${getPairCount})(line); n > 0; n--) emit(+line, n); },
    reduce(key, _values, emit, ctx) { ctx.count("keys"); emit(key, null); if (key === 1099) ctx.write.seen(key, null); }`;
  const { partitions, counters, files } = await runDefinition(job, [...Array(1100).keys()].join("\n"));
  expect([counters.keys, files.length, files.at(-1).name]).toEqual([1100, 1101, "_seen/part-r-01099"]);
  for (const [key, { index, records, heaviestKeys }] of partitions.entries())
    expect([index, records, heaviestKeys]).toEqual([
      key,
      getPairCount(key),
      getPairCount(key) > 1 ? [{ key: `${key}`, records: 2 }] : [],
    ]);
});

test("a result is written in chunks as JSON.stringify would write it", async () => {
  const first = "defineJob({ key: t.text, value: t.int, reducers: 2, map: (line, emit) => emit(line, 1) })";
  const job = `input: from(${first}), key: t.text, value: t.int, partition: byColumn("c"),
    map(pair, emit, ctx) { ctx.count("partitions"); emit(pair.key, 1); }`;
  const { output, text, lines, ...result } = await runDefinition(job, [...Array(300).keys()].join('"\n'), {
    saveKeys: true,
  });
  expect(readFileSync(join(output, "_job.json"), "utf8")).toBe(`${JSON.stringify(result)}\n`);
  expect([...serializeResult(result, "  ")].join("")).toBe(`${JSON.stringify(result, null, 2)}\n`);
});
