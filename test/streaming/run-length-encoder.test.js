import * as fc from "fast-check";
import { expect, test } from "vitest";
import { LineBatch, PairReader } from "../../src/frontends/streaming/line-protocol.ts";
import { RunLengthEncoder } from "../../src/frontends/streaming/run-length-encoder.ts";

/** Encodes `lines` and decodes them again. Returns the decoded lines, and the number of encoded pairs. */
function encodeAndDecode(lines, memory) {
  const reader = new PairReader({ separator: "\t", keyFieldCount: 1 });
  const encoder = new RunLengthEncoder(reader, Buffer.alloc(memory));
  const batch = new LineBatch({ separator: "\t" });
  let text = "";
  let pairs = 0;
  const flush = () => {
    do text += batch.getBytes().toString("latin1");
    while (batch.reset());
  };
  const drainEncoder = () => {
    for (let pair = encoder.next(); pair; pair = encoder.next(), pairs++) if (batch.add(pair)) flush();
  };
  reader.push(Buffer.from(`${lines.join("\n")}\n`, "latin1"));
  drainEncoder();
  encoder.finish();
  drainEncoder();
  flush();
  return { lines: (text + batch.getBytes().toString("latin1")).split("\n").slice(0, -1), pairs };
}

const getKey = (line) => line.slice(0, line.indexOf("\t"));
const sortByKey = (lines) => lines.toSorted((a, b) => (getKey(a) < getKey(b) ? -1 : +(getKey(a) > getKey(b))));

test("encoding preserves each key's values and their order", async () => {
  const key = fc.oneof(
    fc.constantFrom("", "\0", "a", "a\0", "k".repeat(17), "k".repeat(18), "k".repeat(300)),
    fc.nat(200).map(String),
  );
  const value = fc.constantFrom("", "\0", "1", "1\0", "\xff\xfe\xfd\xfc", "12345", "12346");
  const runs = fc.array(fc.tuple(key, value, fc.integer({ min: 1, max: 4 })), {
    minLength: 1,
    maxLength: 300,
    size: "max",
  });
  const property = fc.property(runs, fc.constantFrom(2048, 65536), (generatedRuns, memory) => {
    const lines = generatedRuns.flatMap(([key, value, repeatCount]) => Array(repeatCount).fill(`${key}\t${value}`));
    expect(sortByKey(encodeAndDecode(lines, memory).lines)).toEqual(sortByKey(lines));
  });
  await fc.assert(property, { seed: 1, numRuns: 200 });
});

test("a run becomes one pair, which is decoded across many batches", () => {
  const lines = Array.from({ length: 100_001 }, (_, n) => (n % 4 ? "the\t1" : "a\t22"));
  const decoded = encodeAndDecode(lines, 65536);
  expect(decoded.pairs).toBe(2);
  expect(decoded.lines.sort().join() === lines.sort().join()).toBe(true);
});

test("order is preserved when a low hit rate bypasses the table", () => {
  const lines = Array.from({ length: 120_000 }, (_, n) => `${n % 3}\t${n % 1000}`);
  expect(sortByKey(encodeAndDecode(lines, 65536).lines).join() === sortByKey(lines).join()).toBe(true);
});
