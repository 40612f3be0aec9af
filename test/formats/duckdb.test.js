import { join } from "node:path";
import { DuckDBInstance } from "@duckdb/node-api";
import { expect, test } from "vitest";
import { runDefinition } from "../support/jobs.js";

const TEXTS = ["plain", "", null, 'a "b", c', "two\r\nlines", " padded ", "海\u2028😀", "back\\slash"];

const createJobSource = (format) => `
  const Item = t.record({
    text: t.text.optional(), big: t.bigint, price: t.decimal(2), ratio: t.double, ok: t.boolean, day: t.date, at: t.timestamp,
  });
  export default defineJob({
    input: jsonl(), key: t.int, value: Item, reducers: 16, output: ${format}(Item),
    map: ([n, text], emit) => emit(n, {
      text, big: 2n ** 63n - 1n, price: -0.05, ratio: 1e-7, ok: true, day: "1981-02-20", at: 1715940303007,
    }),
  });`;

test.each([
  ["csv", `read_csv($parts, quote = '"', allow_quoted_nulls = false)`],
  ["jsonl", "read_json($parts, format = 'newline_delimited')"],
])("DuckDB reads the part files that %s() writes, including empty ones", async (format, source) => {
  const { output } = await runDefinition(
    createJobSource(format),
    TEXTS.map((text, n) => `${JSON.stringify([n, text])}\n`).join(""),
  );
  const connection = await (await DuckDBInstance.create()).connect();
  const columns = `text, big::VARCHAR, price, ratio, ok, day::DATE::VARCHAR, epoch_ms("at"::TIMESTAMPTZ)::DOUBLE`;
  const result = await connection.runAndReadAll(`SELECT ${columns} FROM ${source}`, { parts: join(output, "part-*") });
  const otherColumns = ["9223372036854775807", -0.05, 1e-7, true, "1981-02-20", 1715940303007];
  expect(result.getRows()).toEqual(TEXTS.map((text) => [text, ...otherColumns]));
});
