import { readdirSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { planMemoryBudget } from "../../src/scheduler/memory-budget.ts";
import {
  BlockStore,
  createMemoryPool,
  readBlock,
  releaseBlock,
  releaseMemoryPool,
  reserveMemoryPool,
  SpillReferenceCounter,
  writeBlock,
} from "../../src/shuffle/block-store.ts";
import { runJobInProcess } from "../guarantees/support.js";
import { createProject, createTempDirectory } from "../support/jobs.js";

const KB = 1024;
const MB = KB * KB;
const isInMemory = (location) => typeof location !== "string";

test("live blocks keep their content, in any order of allocation and release", async () => {
  const action = fc.record({
    storeIndex: fc.nat(1),
    size: fc.integer({ min: 1, max: 3 * KB }),
    isRelease: fc.boolean(),
  });
  const property = fc.property(fc.array(action, { minLength: 20, maxLength: 60 }), (actions) => {
    const [pool, directory] = [reserveMemoryPool(8 * KB), createTempDirectory()];
    // Each worker gets a structured clone of the pool.
    const stores = ["a", "b"].map((name) => new BlockStore(structuredClone(pool), join(directory, name)));
    const liveBlocks = [];
    for (const [index, { storeIndex, size, isRelease }] of actions.entries()) {
      if (isRelease && liveBlocks.length > 0) releaseBlock(liveBlocks.splice(size % liveBlocks.length, 1)[0].location);
      else {
        const block = { location: stores[storeIndex].allocate(size), content: Buffer.alloc(size, index) };
        writeBlock(block.location, block.content, 0);
        liveBlocks.push(structuredClone(block));
      }
      for (const { location, content } of liveBlocks) {
        const buffer = Buffer.alloc(content.length + 1);
        expect(buffer.subarray(0, readBlock(location, buffer, 0)).equals(content)).toBe(true);
      }
    }
    expect(readdirSync(directory)).toHaveLength(liveBlocks.filter(({ location }) => !isInMemory(location)).length);
  });
  await fc.assert(property, { seed: 1, numRuns: 30 });
});

test.each([
  ["a reserved pool reuses", reserveMemoryPool, true],
  ["a pool that is not reserved does not reuse", createMemoryPool, false],
])("%s the memory of released blocks", (_name, createPool, isReused) => {
  const pool = createPool(4 * KB);
  const store = new BlockStore(pool, join(createTempDirectory(), "run"));
  const blocks = [2 * KB, 2 * KB, 1].map((size) => store.allocate(size));
  expect(blocks.map(isInMemory)).toEqual([true, true, false]);
  releaseBlock(blocks[1]);
  expect([store.allocate(2 * KB), store.allocate(1)].map(isInMemory)).toEqual([isReused, false]);
  releaseMemoryPool(pool);
  expect(isInMemory(store.allocate(4 * KB))).toBe(isReused);
});

test("a pool larger than the address space allocates each block separately", () => {
  expect(isInMemory(new BlockStore(reserveMemoryPool(2 ** 50), "").allocate(KB))).toBe(true);
});

test("a chunk of a spill file is deleted after its last reader", () => {
  const directory = createTempDirectory();
  const location = new BlockStore(createMemoryPool(0), join(directory, "run")).allocateFile();
  writeBlock(location, Buffer.alloc(3 * MB), 0);
  const ranges = [
    { location, start: 0, end: MB + 1 },
    { location, start: MB + 1, end: 3 * MB },
  ];
  const counter = new SpillReferenceCounter();
  counter.retain(ranges);
  counter.release([ranges[0]]);
  expect(readdirSync(directory).sort()).toEqual(["run-0.1", "run-0.2"]);
  counter.release([ranges[1]]);
  expect(readdirSync(directory)).toEqual([]);
});

test("each stage gets back the memory of the stage before", async () => {
  const createSource = (stageCount, recordCount) => `
    let job = defineJob({ key: t.int, value: t.text,
      map(_line, emit) { for (let n = 0; n < ${recordCount}; n++) emit(n, "x".repeat(1000)); } });
    for (let index = 1; index < ${stageCount}; index++)
      job = defineJob({ input: from(job), key: t.int, value: t.text, map: ({ key, value }, emit) => emit(key, value) });
    export default job;`;
  const planBudget = (...args) => ({ ...planMemoryBudget(...args), blockStoreBytes: 3 * MB });
  const getSpilledBytes = async (source) => {
    const directory = createProject(source, "a\n");
    const options = { input: join(directory, "in"), output: join(directory, "out"), workers: 2 };
    const result = await runJobInProcess(join(directory, "job.ts"), options, { planBudget });
    return [...(result.stages ?? []), result].map(({ shuffle }) => shuffle.spilledBytes);
  };
  // The pool has capacity for one stage of 2 MB, but not for two.
  expect((await getSpilledBytes(createSource(1, 2 * 2000)))[0]).toBeGreaterThan(0);
  expect(await getSpilledBytes(createSource(3, 2000))).toEqual([0, 0, 0]);
});
