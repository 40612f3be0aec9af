// `runJob` runs the driver in a child process. These run it in the test's own, for a test that intercepts `node:fs`, or
// whose callbacks must see the disk exactly as it is at their event.
import { createRequire } from "node:module";
import { join } from "node:path";
import { createProject, ROOT, readFiles } from "../support/jobs.js";

export const { runJobInProcess } = createRequire(import.meta.url)(join(ROOT, "dist/engine.cjs"));

/** Runs `defineJob({ ...definition })` on `input`, and returns the text of each output file. */
export async function runDefinitionInProcess(definition, input, options = {}) {
  const directory = createProject(definition, input);
  const { output = join(directory, "out") } = options;
  await runJobInProcess(join(directory, "job.ts"), { input: join(directory, "in"), output, workers: 2, ...options });
  return readFiles(output);
}
