// Compares the built package with the model: the driver process, real threads, the real bundler, and the smallest budgets that it allows.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { serialize } from "node:v8";
import * as mapshard from "mapshard";
import { test } from "vitest";
import { generateCase } from "./cases.js";
import { checkCase, forEachSeed } from "./check.js";

const JOB = `import { readFileSync } from "node:fs";
import { deserialize } from "node:v8";
import * as mapshard from "mapshard";
import { createJob } from ${JSON.stringify(join(import.meta.dirname, "job.js"))};

export default createJob(mapshard, deserialize(readFileSync(new URL("case", import.meta.url))));`;

test("random jobs on real threads write what the model does", { timeout: 0 }, async () => {
  await forEachSeed(6, 0.005, async (seed) => {
    const testCase = await generateCase(seed, 30_000);
    const { random } = testCase;
    const budget = { workers: random.between(1, 4), memory: random.pick(["135m", "170m", "1g"]) };
    await checkCase(mapshard, testCase, 12, (directory, job, options) => {
      writeFileSync(join(directory, "case"), serialize(job));
      writeFileSync(join(directory, "job.js"), JOB);
      return mapshard.runJob(join(directory, "job.js"), { ...options, ...budget });
    });
  });
});
