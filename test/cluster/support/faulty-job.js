import { existsSync } from "node:fs";
import { join } from "node:path";
import { vi } from "vitest";
import { createHdfsDirectory, createLocalDirectory } from "./cluster.js";
import { generateRows, toPropertyFlags, writeJobFile } from "./runs.js";

export const WAIT_OPTIONS = { timeout: 300_000, interval: 100 };
export const NO_SPECULATION = toPropertyFlags({
  "mapreduce.map.speculative": false,
  "mapreduce.reduce.speculative": false,
});

/**
 * Creates a word count of `files` input files. On the cluster only, its tasks run the code in `map` and `reduce` in cleanup.
 * That code can call `createMarker(name)`, which returns true for the first caller, and `waitFor(name)`, which blocks until
 * the marker exists.
 */
export async function createFaultyJob({ map = "", reduce = "" }, files = 2) {
  const markerDirectory = createLocalDirectory();
  const inputs = Array.from({ length: files }, (_, file) => [
    `in/${file}`,
    generateRows(5000, (n) => `w${(n * file) % 97} ${n}`),
  ]);
  const directory = await createHdfsDirectory(Object.fromEntries(inputs));
  const job = writeJobFile(`import { existsSync, writeFileSync } from "node:fs";
    const markerDirectory = ${JSON.stringify(`${markerDirectory}/`)};
    const createMarker = (name) => !existsSync(markerDirectory + name) && (writeFileSync(markerDirectory + name, ""), true);
    const sleep = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
    const waitFor = (name) => { while (!existsSync(markerDirectory + name)) sleep(100); };
    export default defineJob({
      input: words(), key: t.text, value: t.int, reducers: 2, outputs: { ends: text() },
      map: {
        each: (word, emit) => emit(word, 1),
        cleanup(_, ctx) { ctx.write.ends(ctx.file, null); if (process.env.CONTAINER_ID) { ${map}; } },
      },
      reduce: {
        each: (word, ones, emit) => emit(word, ones.toArray().length),
        cleanup(_, ctx) { if (process.env.CONTAINER_ID) { ${reduce}; } },
      },
    });`);
  const waitForMarker = (name) => vi.waitUntil(() => existsSync(join(markerDirectory, name)), WAIT_OPTIONS);
  return { args: ["run", job, `${directory}/in`], directory, markerDirectory, waitForMarker };
}
