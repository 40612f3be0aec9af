import { expect, test } from "vitest";
import { runDefinition } from "../support/jobs.js";

const ROW = "parquet(t.record({ n: t.int }))";

test.each([
  [`output: ${ROW}`, { compress: "deflate" }, "Parquet has no deflate codec"],
  [`output: ${ROW}`, { compress: "deflate", output: "-" }, "Parquet has no deflate codec"],
  [`outputs: { rejected: ${ROW} }`, { compress: "deflate" }, "Parquet has no deflate codec"],
  ["output: parquet(t.record({ rows: t.array(t.row) }))", {}, "parquet() does not support t.row"],
  ["output: parquet(t.record({ empty: t.record({}) }))", {}, "parquet() does not support t.record"],
  ["output: sequenceFile(t.int, t.row)", {}, "sequenceFile() does not support t.row"],
  ["output: sequenceFile(t.int, t.int, { valueClass: 5 })", {}, "does not accept valueClass: 5"],
])("%s with %j is rejected before map is called", async (outputs, options, message) => {
  const job = `${outputs}, key: t.int, value: t.int, map() { throw new Error("map was called"); }, reduce() {}`;
  await expect(runDefinition(job, "1\n", options)).rejects.toThrow(message);
});
