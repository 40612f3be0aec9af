import { join } from "node:path";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { openMemoryFile } from "../../src/storage/memory/memory-file-system.ts";
import { createEntryOutput } from "../../src/tasks/join/hash-entries.ts";
import { buildHashTable } from "../../src/tasks/join/hash-table.ts";
import { t } from "../../src/types/t.ts";
import { writeRecords } from "../parquet/support.js";
import { createTempDirectory } from "../support/jobs.js";

const encodeKeys = (keys) =>
  writeRecords(
    createEntryOutput(t.int, t.int),
    keys.map((key, index) => [key, index]),
  );

function loadTable(bytes, recordCount, memoryBytes = Infinity) {
  return buildHashTable({
    byteLength: bytes.length,
    recordCount,
    allocateMemory: (maxBytes) => Buffer.allocUnsafeSlow(Math.min(maxBytes, memoryBytes)),
    allocateFile: () => join(createTempDirectory(), "entries"),
    async forEachRecord(format, callback) {
      const request = { path: "entries", file: openMemoryFile(bytes), start: 0, end: bytes.length };
      const reader = await format.openReader({ ...request, buffer: Buffer.alloc(1024) });
      while (await reader.fill()) callback(reader.next());
    },
  });
}

function findRows(table, key) {
  const rows = [];
  for (let hasRow = table.findInteger(key); hasRow; hasRow = table.nextRow())
    rows.push(t.int.codec.readValue(table.source));
  return rows;
}

test("a table has the rows of each integer key in input order, in memory or spilled", async () => {
  const progression = fc
    .tuple(fc.integer(), fc.constantFrom(0, 1, -1, 1000, 2 ** 16), fc.nat(2000))
    .map(([start, stride, length]) => Array.from({ length }, (_, index) => (start + index * stride) | 0));
  const keyLists = fc.array(progression, { maxLength: 3 }).map((lists) => lists.flat());
  const property = fc.asyncProperty(keyLists, fc.constantFrom(4096, Infinity), async (keys, memoryBytes) => {
    const table = await loadTable(await encodeKeys(keys), keys.length, memoryBytes);
    const expected = Map.groupBy(keys.keys(), (index) => keys[index]);
    const probes = [...expected.keys()].flatMap((key) => [key, key ^ 1, key ^ (1 << 30)]);
    expect(probes.map((key) => findRows(table, key)).join(";")).toBe(probes.map((key) => expected.get(key)).join(";"));
  });
  await fc.assert(property, { seed: 1, numRuns: 30 });
});

test.each([1, 2, 1000, 1024, 86_400])(
  "the Bloom filters reject most absent keys, at a stride of %d",
  async (stride) => {
    const keys = Array.from({ length: 20_000 }, (_, index) => (index * stride) | 0);
    const table = await loadTable(await encodeKeys(keys), keys.length);
    const absentKeys = keys.map((key) => (key + keys.length * stride) | 0);
    expect(absentKeys.filter((key) => table.mayContain(key)).length).toBeLessThan(keys.length / 10);
  },
);

test("entries with a changed bit, or truncated within a block, are rejected", async () => {
  const bytes = Buffer.from(await encodeKeys([5, 6]));
  for (const [index, byte] of bytes.entries()) {
    if (index > 0) await expect(loadTable(bytes.subarray(0, index), 2)).rejects.toThrow("is corrupt at byte 0");
    for (let bit = 1; bit < 256; bit *= 2)
      await expect(loadTable(Buffer.from(bytes).fill(byte ^ bit, index, index + 1), 2)).rejects.toThrow("is corrupt");
  }
});
