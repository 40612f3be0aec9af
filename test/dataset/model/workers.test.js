// Random pipelines on the built package. The last node also runs in a driver process, on threads.
import * as mapshard from "mapshard";
import { test } from "vitest";
import { forEachSeed } from "../../model/check.js";
import { createRandom } from "../../model/random.js";
import { checkPipeline } from "./check.js";

/** Keeps these cases apart from those of the inline test. */
const SEED_OFFSET = 1_000_000;

test("random pipelines return the same rows on worker threads", { timeout: 0 }, async () => {
  await forEachSeed(3, 0.005, async (seed) => {
    const random = createRandom(seed + SEED_OFFSET);
    const workerOptions = {
      workers: random.between(2, 3),
      memory: random.pick(["170m", "1g"]),
      splitSize: random.scaled(1000, 50_000),
    };
    await checkPipeline(mapshard, random, (isLast) => (isLast ? workerOptions : {}), 1500);
  });
});
