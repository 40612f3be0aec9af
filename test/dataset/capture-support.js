import { execFile } from "node:child_process";
import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { createTempDirectory, ROOT } from "../support/jobs.js";

/** A directory with `files`, in which mapshard and the packages in `linkedNames` are installed. */
export function createApp(files, linkedNames = []) {
  const directory = createTempDirectory(files);
  mkdirSync(join(directory, "node_modules"), { recursive: true });
  symlinkSync(ROOT, join(directory, "node_modules/mapshard"));
  for (const name of linkedNames) symlinkSync(join(ROOT, "node_modules", name), join(directory, "node_modules", name));
  return directory;
}

/** Runs Node in `directory`. Returns the JSON lines of its standard output, and its standard error. */
export async function runNode(directory, ...args) {
  const { stdout, stderr } = await promisify(execFile)(process.execPath, args, { cwd: directory });
  return {
    results: stdout
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line)),
    stderr,
  };
}

/**
 * The source of `check(callback)`, for scripts. It prints the result of `callback(2)`, then those of a pipeline on the
 * calling thread and on workers.
 */
export const CHECK_SOURCE = `async function check(callback) {
  const dataset = Dataset.from([2]).map(callback);
  const runs = [...(await dataset.toArray()), ...(await dataset.toArray({ workers: 2 }))];
  console.log(JSON.stringify([callback(2), ...runs]));
}`;
