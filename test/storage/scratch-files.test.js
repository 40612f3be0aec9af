import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { createIntermediateFormat } from "../../src/formats/intermediate.ts";
import { ReduceResultStore } from "../../src/scheduler/reduce-phase.ts";
import { openSpool, Spool } from "../../src/storage/local/spool.ts";
import { openMemoryFile } from "../../src/storage/memory/memory-file-system.ts";
import { t } from "../../src/types/t.ts";
import { ByteSink } from "../../src/util/bytes.ts";
import { createTempDirectory } from "../support/jobs.js";

test("a spool returns any range, for any chunk boundaries in its stream", async () => {
  const stream = Buffer.from(Int32Array.from({ length: 600_000 }, (_, n) => n * 7919).buffer);
  const offset = fc.oneof(fc.nat(stream.length), fc.constantFrom(0, 1, 32_763, 32_764, 32_765, 32 * 32_764));
  const property = fc.property(
    fc.array(offset, { minLength: 1 }),
    fc.array(fc.tuple(offset, offset)),
    async (boundaries, ranges) => {
      const ends = boundaries.toSorted((a, b) => a - b);
      const spool = new Spool(
        join(createTempDirectory(), "spool"),
        ends.map((end, index) => stream.subarray(ends[index - 1] ?? 0, end)),
      );
      spool.requestBytes(Infinity);
      await spool.finished;
      expect(spool.size).toBe(ends.at(-1));
      for (const [start, length] of ranges) {
        const into = Buffer.alloc(length);
        const count = await openSpool(spool.handle).read(into, start);
        expect(into.subarray(0, count).equals(stream.subarray(start, Math.min(start + length, spool.size)))).toBe(true);
      }
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 30 });
});

test("an intermediate file is rejected with any bit flipped, or truncated at any byte", async () => {
  const format = createIntermediateFormat(t.text, t.bytes);
  const records = [[], [0xf6, 0xf7], [0xf7, 0], [1, 2, 3, 4, 5]].map((bytes, n) => ({
    key: `k${n}`,
    value: Uint8Array.from(bytes),
  }));
  const sink = new ByteSink();
  const writer = format.openWriter({ sink });
  for (const { key, value } of records) writer.write(key, value);
  const written = sink.getWrittenBytes();
  const readPairs = async (bytes) => {
    const pairs = [];
    for (const [start, end] of [
      [0, 17],
      [17, written.length],
    ]) {
      const reader = await format.openReader({
        file: openMemoryFile(bytes),
        path: "part",
        start,
        end,
        buffer: Buffer.alloc(256),
      });
      while (await reader.fill()) for (let pair = reader.next(); pair; pair = reader.next()) pairs.push(pair);
    }
    return pairs;
  };
  expect(await readPairs(written)).toEqual(records);
  for (const [index, byte] of written.entries()) {
    await expect(readPairs(written.subarray(0, index))).rejects.toThrow(/is corrupt/);
    for (let bit = 1; bit < 256; bit *= 2)
      await expect(readPairs(Buffer.from(written).fill(byte ^ bit, index, index + 1))).rejects.toThrow(/is corrupt/);
  }
});

test("task results that were spilled to disk are rejected if a digit has changed", () => {
  const scratch = createTempDirectory();
  const results = new ReduceResultStore(scratch);
  results.set(0, { partitions: Array(1000).fill({ partition: 1 }), files: [], counters: {} });
  const file = join(scratch, "result-0");
  writeFileSync(file, readFileSync(file, "utf8").replace("1", "2"));
  expect(() => [...results]).toThrow(/result-0 is corrupt/);
});
